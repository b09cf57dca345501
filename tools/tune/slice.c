// Goes through the statements backwards, with a box around the elements of each tensor that are
// needed so far. A statement's indices shrink to its target's box, and its reads then widen the
// boxes of their tensors. Loops and branches are kept whole.
#include "tools/tune/slice.h"

#include "passes/statements.h"

// Numbers past this are not followed, so no sum of two overflows.
static const int64_t FAR = (int64_t)1 << 60;
enum { MAX_STEPS = 1000 };

typedef struct {
  const Kernel *kernel;
  const Arguments *arguments;
  Ir *ir;
  Arena *arena;
  Map needed, touched; // boxes, by tensor
  Map cropped;         // the tensors that take the places of temporaries
} Slicer;

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static Range hull(Range a, Range b) { return (Range){least(a.lo, b.lo), most(a.hi, b.hi)}; }
static bool is_near(Range r) { return r.lo > -FAR && r.hi < FAR; }
static bool is_host(const Node *value) { return !value->free_count && !value->uses; }

static Range product_of(Range a, Range b) {
  int64_t corners[4];
  Range all = {INT64_MAX, INT64_MIN};
  for (int n = 0; n < 4; n++) {
    if (__builtin_mul_overflow(n & 1 ? a.lo : a.hi, n & 2 ? b.lo : b.hi, &corners[n]))
      return (Range){-FAR, FAR};
    all = hull(all, (Range){corners[n], corners[n]});
  }
  return all;
}

static Range values_of(const Slicer *s, Node *value, int *steps) {
  const Range any = {-FAR, FAR};
  if (--*steps < 0 || value->type != T_I64) return any;
  if (is_host(value)) {
    int64_t known = evaluate_host(s->kernel, s->arguments, value);
    return (Range){known, known};
  }
  if (value->count < 2 || (value->op != OP_INDEX && !has_trait(value, ELEMENTWISE))) return any;
  Range a = values_of(s, value->args[value->count - 2], steps),
        b = values_of(s, value->args[value->count - 1], steps);
  if (!is_near(a) || !is_near(b)) return any;
  switch (value->op) {
  case OP_INDEX: return (Range){a.lo, most(a.lo, b.hi - 1)};
  case OP_SELECT: return hull(a, b);
  case OP_ADD: return (Range){a.lo + b.lo, a.hi + b.hi};
  case OP_SUB: return (Range){a.lo - b.hi, a.hi - b.lo};
  case OP_MUL: return product_of(a, b);
  case OP_DIV: return a.lo >= 0 && b.lo > 0 ? (Range){a.lo / b.hi, a.hi / b.lo} : any;
  case OP_MIN: return (Range){least(a.lo, b.lo), least(a.hi, b.hi)};
  case OP_MAX: return (Range){most(a.lo, b.lo), most(a.hi, b.hi)};
  default: return any;
  }
}

static void widen(Slicer *s, Map *boxes, const Node *tensor, const Box *more) {
  Box *box = map_get(boxes, tensor->id);
  if (!box) map_put(boxes, tensor->id, arena_copy(s->arena, more, sizeof *more));
  for (int d = 0; box && d < tensor->count; d++) box->axes[d] = hull(box->axes[d], more->axes[d]);
}

static void note_accesses(Slicer *s, Node *statement, bool whole) {
  Nodes nodes = all_nodes(s->arena, statement);
  FOR_EACH (access, nodes) {
    if ((*access)->op != OP_READ && (*access)->op != OP_WRITE) continue;
    Nodes subscripts = subscripts_of(*access);
    Box box = {0};
    for (int d = 0; d < subscripts.count; d++)
      box.axes[d] =
          whole ? (Range){-FAR, FAR} : values_of(s, subscripts.items[d], &(int){MAX_STEPS});
    if ((*access)->op == OP_READ) widen(s, &s->needed, tensor_of(*access), &box);
    widen(s, &s->touched, tensor_of(*access), &box);
  }
}

static Node *narrow(Slicer *s, Node *each, const Box *box) {
  Ir *ir = s->ir;
  for (int d = 0; d < subscripts_of(first_write(each)).count; d++) {
    Node *subscript = subscripts_of(first_write(each)).items[d];
    Node *index = subscript->free_count == 1 ? subscript->free[0] : NULL;
    int64_t shift;
    if (!index || !is_near(box->axes[d]) || !constant_difference(ir, subscript, index, &shift) ||
        !is_near((Range){shift, shift}))
      continue;
    Node *lo = binary(ir, OP_MAX, lo_of(index), index_const(ir, box->axes[d].lo - shift)),
         *hi = binary(ir, OP_MIN, hi_of(index), index_const(ir, box->axes[d].hi - shift + 1));
    each = replace(ir, each, index, new_index(ir, index->name, lo, hi));
  }
  return each;
}

// NULL if nothing needs it.
static Node *slice_statement(Slicer *s, Node *statement) {
  if (statement->op == OP_BLOCK) {
    Node **parts = NEW(s->arena, Node *, statement->count);
    Nodes kept = {0};
    for (int n = statement->count - 1; n >= 0; n--)
      parts[n] = slice_statement(s, statement->args[n]);
    for (int n = 0; n < statement->count; n++)
      if (parts[n]) PUSH(s->arena, kept, parts[n]);
    return block(s->ir, kept);
  }
  bool is_simple = statement->op == OP_EACH && writes_of(statement).count == 1;
  const Box *box = is_simple ? map_get(&s->needed, tensor_of(first_write(statement))->id) : NULL;
  if (is_simple && !box) return NULL;
  if (is_simple) statement = narrow(s, statement, box);
  note_accesses(s, statement, !is_simple);
  return statement;
}

// The part of an axis of the tensor that is touched.
static Range touched_part(Slicer *s, const Node *tensor, int d) {
  Range part = ((const Box *)map_get(&s->touched, tensor->id))->axes[d];
  int64_t extent = evaluate_host(s->kernel, s->arguments, tensor->args[d]);
  return (Range){most(part.lo, 0), least(part.hi, extent - 1)};
}

// A temporary keeps only the box that is touched.
static Node *crop(void *context, Node *access) {
  Slicer *s = context;
  if (access->op != OP_READ && access->op != OP_WRITE) return access;
  Node *tensor = tensor_of(access);
  if (tensor->kind != ROLE_TEMP || tensor->free_count || !map_get(&s->touched, tensor->id))
    return access;
  Node **args = arena_copy(s->arena, access->args, sizeof(Node *) * (size_t)access->count);
  Nodes extents = {0};
  for (int d = 0; d < tensor->count; d++) {
    Range part = touched_part(s, tensor, d);
    Node **subscript = &args[access->count - tensor->count + d];
    *subscript = binary_imm(s->ir, OP_SUB, *subscript, part.lo);
    PUSH(s->arena, extents, index_const(s->ir, most(part.hi - part.lo + 1, 0)));
  }
  if (!map_get(&s->cropped, tensor->id))
    map_put(&s->cropped, tensor->id,
            new_tensor(s->ir, tensor->name, tensor->type, ROLE_TEMP, extents, tensor->loc));
  args[0] = map_get(&s->cropped, tensor->id);
  return remake(s->ir, access, args);
}

Kernel slice_kernel(const Kernel *kernel, const Arguments *arguments, const Box *const *wanted) {
  Arena scratch = {0};
  Map empty = {.arena = &scratch};
  Slicer s = {kernel, arguments, kernel->ir, &scratch, empty, empty, empty};
  for (int n = 0; n < kernel->params.count; n++)
    if (wanted[n]) widen(&s, &s.needed, kernel->params.items[n], wanted[n]);
  Kernel slice = *kernel;
  slice.body = rewrite(s.ir, slice_statement(&s, kernel->body), crop, &s);
  arena_free(&scratch);
  return slice;
}
