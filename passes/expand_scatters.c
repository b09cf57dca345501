// Privatises scatters. Where many points combine into a small tensor, each chunk of the points gets
// a copy of its own, and a fold joins the copies. On a CPU the chunks are what can run in parallel.
// On a GPU a group holds its chunk's copy in shared memory, and copies too large for that still
// spread the atomic updates over more addresses. The number of chunks follows from the sizes alone,
// so results do not depend on the number of threads.
#include "passes/folds.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

// A chunk has at least this many points, and this many for each element of its copy.
enum { MAX_CHUNKS = 64, CHUNK_POINTS = 1 << 15, POINTS_PER_ELEMENT = 8 };
// The same for copies in shared memory, whose chunks must be many enough to fill a GPU.
enum { MAX_HELD_CHUNKS = 1024, HELD_CHUNK_POINTS = 1 << 12, HELD_BYTES = 16 << 10 };
// A subgroup's points share a copy, so that their atomics share cache lines.
enum { NEIGHBOUR_SHIFT = 5 };

typedef struct {
  Compilation *c;
  Ir *ir;
  Node *each, *write;
  Node *split;  // the index that is cut into chunks; or NULL, for one chunk
  Node *points; // of the indices whose ranges are known at the launch
  Type type;    // of the copies
  Node *chunks;
  Node *is_held; // whether the copies are in shared memory; NULL if they never are
  Node *parts;   // the copies, which are flat if they may be held
} Scatter;

// A GPU's atomics take 32 bits or more.
static Type atomic_type(Type type) {
  return type_bytes(type) >= 4 ? type : type_class(type) == CLASS_SIGNED ? T_I32 : T_U32;
}

static bool has_atomics(const Scatter *s) {
  return s->c->target->group_threads > 1 && has_any_order(s->write);
}

// The subscripts in `parts` of an element of one copy.
static Nodes in_copy(const Scatter *s, Node *copy, Nodes subscripts) {
  Ir *ir = s->ir;
  Node *flat = index_const(ir, 0);
  for (int d = 0; s->is_held && d < subscripts.count; d++)
    flat = plus(ir, times(ir, flat, tensor_of(s->write)->args[d]), subscripts.items[d]);
  return joined(ir, one_node(ir, copy), s->is_held ? one_node(ir, flat) : subscripts);
}

static Node *redirect(const Scatter *s, Node *each, Nodes first_indices, Node *copy) {
  Ir *ir = s->ir;
  Node prototype = *first_write(each);
  Nodes args = {(Node *[]){s->parts, convert(ir, s->type, value_of(&prototype)), prototype.args[2]},
                3, 3};
  args = joined(ir, args, in_copy(s, copy, subscripts_of(&prototype)));
  prototype.args = args.items;
  prototype.count = args.count;
  return new_each(ir, joined(ir, first_indices, indices_of(each)),
                  one_node(ir, make(ir, prototype)), each->loc);
}

// A chunk's points are a range, which one task runs.
static Node *scatter_by_ranges(const Scatter *s) {
  Ir *ir = s->ir;
  Node *chunk = new_index(ir, "chunk", index_const(ir, 0), s->chunks), *split = s->split;
  Node *length = ceil_div(ir, length_of(ir, split), s->chunks),
       *start = plus(ir, lo_of(split), times(ir, chunk, length));
  Node *range =
      new_index(ir, split->name, start, lesser(ir, plus(ir, start, length), hi_of(split)));
  return redirect(s, replace(ir, s->each, split, range), one_node(ir, chunk), chunk);
}

static Node *scatter_to_copies(const Scatter *s) {
  Ir *ir = s->ir;
  if (!s->split) return redirect(s, s->each, (Nodes){0}, index_const(ir, 0));
  if (!has_atomics(s)) return scatter_by_ranges(s);
  // With atomics any point may use any copy.
  Node *spread = redirect(s, s->each, (Nodes){0},
                          binary(ir, OP_AND, binary_imm(ir, OP_SHR, s->split, NEIGHBOUR_SHIFT),
                                 plus_imm(ir, s->chunks, -1)));
  if (!s->is_held) return spread;
  Node prototype = *scatter_by_ranges(s), *elements = s->parts->args[1];
  prototype.imm = is_const(elements) ? elements->imm : HELD_BYTES / type_bytes(s->type);
  Node *held = make(ir, prototype);
  if (is_const(s->is_held)) return held;
  note_versions(s->c, s->is_held, "a copy of the target fits in shared memory", true);
  return new_if(ir, s->is_held, one_node(ir, held), one_node(ir, spread));
}

static Nodes privatise(Scatter *s) {
  Ir *ir = s->ir;
  Node *tensor = tensor_of(s->write);
  Type narrow = value_of(s->write)->type;
  Combiner combiner = s->write->kind;
  Loc loc = s->each->loc;
  Nodes extents = s->is_held ? one_node(ir, elements_of(ir, tensor)) : args_from(tensor, 0);
  s->parts = new_tensor(ir, arena_printf(&ir->arena, "%s_parts", tensor->name), s->type, ROLE_TEMP,
                        joined(ir, one_node(ir, s->chunks), extents), loc);
  Node *chunk = new_index(ir, "chunk", index_const(ir, 0), s->chunks);
  Nodes own = indices_over(ir, tensor, subscripts_of(s->write)), out = {0};
  Nodes all = indices_over(ir, s->parts, in_copy(s, chunk, own));
  Node *identity = convert(ir, s->type, identity_of(ir, combiner, narrow));
  PUSH(&ir->arena, out,
       new_each(ir, all, one_node(ir, new_write(ir, s->parts, identity, all, loc)), loc));
  PUSH(&ir->arena, out, scatter_to_copies(s));

  Node *part = read_tensor(ir, s->parts, in_copy(s, chunk, own).items, SAFE);
  Node *old = convert(ir, narrow, read_tensor(ir, tensor, own.items, SAFE));
  Node *value = combine(ir, combiner, old, convert(ir, narrow, fold(ir, combiner, chunk, part)));
  Node *join = new_write(ir, tensor, convert(ir, tensor->type, value), own, loc);
  PUSH(&ir->arena, out, new_each(ir, own, one_node(ir, join), loc));
  return out;
}

// A power of two.
static Node *count_chunks(const Scatter *s, int most, int chunk_points) {
  Ir *ir = s->ir;
  Node *least = greater(ir, times_imm(ir, elements_of(ir, tensor_of(s->write)), POINTS_PER_ELEMENT),
                        index_const(ir, chunk_points));
  Node *chunks = index_const(ir, 1);
  for (int count = 2; s->split && count <= most; count *= 2)
    chunks = choose(ir, binary(ir, OP_LE, index_const(ir, count), floor_div(ir, s->points, least)),
                    index_const(ir, count), chunks);
  return chunks;
}

// Only the chunks run side by side then, so each must have some of the split index.
static void consider_holding(Scatter *s) {
  Ir *ir = s->ir;
  if (!has_atomics(s) || s->c->is_resident || s->each->uses & USES_LOOP ||
      !switch_knob(s->c, "shared-scatter", s->each, true))
    return;
  int most = knob(s->c, "shared-chunks", s->each, MAX_HELD_CHUNKS, ONE_OF(256, 512, 2048));
  Node *chunks = count_chunks(s, most, HELD_CHUNK_POINTS);
  Node *elements = elements_of(ir, tensor_of(s->write));
  Node *is_held =
      binary(ir, OP_AND, binary_imm(ir, OP_LE, elements, HELD_BYTES / type_bytes(s->type)),
             binary(ir, OP_LE, chunks, length_of(ir, s->split)));
  if (is_int(is_held, 0) || is_int(elements, 0)) return;
  s->is_held = is_held;
  s->chunks = choose(ir, is_held, chunks, s->chunks);
}

static Nodes expand_scatter(Compilation *c, Node *each) {
  Ir *ir = c->kernel->ir;
  Node *write = first_write(each), *one = index_const(ir, 1);
  Scatter s = {c, ir, each, write, .points = one, .type = atomic_type(value_of(write)->type)};
  FOR_ARGS (index, each, 1) {
    if (!can_be_extent(*index, indices_of(each))) continue;
    if (!s.split && !owns_index(ir, each, write, *index)) s.split = *index;
    s.points = times(ir, s.points, length_of(ir, *index));
  }
  int most = s.split ? knob(c, "chunks", each, MAX_CHUNKS, ONE_OF(8, 16, 256)) : 1;
  s.chunks = count_chunks(&s, most, CHUNK_POINTS);
  Node *has_chunks = binary(ir, OP_LT, one, s.chunks);
  if (!is_int(has_chunks, 0)) consider_holding(&s);
  bool is_narrow = type_bytes(tensor_of(write)->type) < 4;
  if (is_narrow && c->target->group_threads > 1) return privatise(&s);
  // Each step of a sum into a 16-bit float rounds, and copies would round elsewhere.
  if (is_int(has_chunks, 0) || (is_narrow && is_float(tensor_of(write)->type)))
    return one_node(ir, each);
  if (is_const(has_chunks)) return privatise(&s);
  note_versions(
      c, has_chunks,
      arena_printf(&ir->arena,
                   "the scatter has at least %d points, and %d for each element of its target",
                   2 * CHUNK_POINTS, 2 * POINTS_PER_ELEMENT),
      true);
  return one_node(ir, new_if(ir, has_chunks, privatise(&s), one_node(ir, each)));
}

static Nodes expand_block(void *context, Flow *flow) {
  (void)context;
  Nodes out = {0};
  FOR_EACH (statement, flow->statements) {
    bool scatters = (*statement)->op == OP_EACH && first_write(*statement)->kind != COMBINE_SET;
    Nodes parts = scatters ? expand_scatter(flow->c, *statement) : (Nodes){statement, 1, 1};
    FOR_EACH (part, parts) PUSH(flow->arena, out, *part);
  }
  return out;
}

bool expand_scatters(Compilation *c) { return rewrite_blocks(c, expand_block, NULL); }
