// Works out the values that decide shapes, while importing. No operator has code for this: the
// front end lowers the formula that the operator wrote, and this file evaluates it at the elements
// that are needed. Sizes stay as they are, so `Shape` into `Concat` into `Reshape` gives extents
// such as N * 12.
#include "frontend/onnx/importer.h"

#include "ir/walk.h"
#include <string.h>

// Far more than any shape needs, and little enough to give up on quickly.
enum { MAX_ELEMENTS = 1 << 12, MAX_STEPS = 1 << 18 };

typedef struct {
  Step *s;
  const char *what;
  int steps;
} Folder;

// ---- From a formula to IR ----

static const Meaning *meaning_of(const Importer *im, const char *name) {
  return find_named(&im->meanings, name, strlen(name));
}

typedef struct {
  Map seen;
  const char *functions, *params;
} Declarations;

// Declares each new name in the text, after those that its own declaration uses.
static void declare_names(const Step *s, const char *at, bool functions_only, Declarations *d) {
  for (const Meaning *meaning; (meaning = next_meaning(s->im, &at));) {
    if ((functions_only && !meaning->function) || map_get(&d->seen, (uintptr_t)meaning)) continue;
    map_put(&d->seen, (uintptr_t)meaning, meaning);
    if (meaning->size) d->params = text(s, "%s%s: i64, ", d->params, meaning->size->name);
    if (meaning->function) {
      declare_names(s, meaning->function->text, true, d);
      d->functions = listed(s, d->functions, "", meaning->function->text);
    }
    if (!meaning->tensor) continue;
    declare_names(s, spell_dims(s, meaning->tensor->extents), false, d);
    d->params = text(s, "%s%s, ", d->params, declaration(s, meaning->tensor));
  }
}

// A kernel that computes one element, whose indices and sizes are its scalar inputs.
static const char *element_kernel(const Step *s, const Tensor *tensor) {
  Declarations d = {{.arena = s->im->arena}, "", ""};
  for (int n = 0; n < tensor->indices.rank; n++)
    if (!is_const(tensor->indices.at[n]))
      d.params = text(s, "%s%s: i64, ", d.params, tensor->indices.at[n]->name);
  declare_names(s, tensor->formula, false, &d);
  return text(s, "%skernel _element(%s) -> (%s: %s) {\n%s = %s\n}\n", d.functions, d.params,
              tensor->name, type_name(tensor->type), tensor->name, tensor->formula);
}

static Node *lowered_formula(const Step *s, Tensor *tensor) {
  if (tensor->lowered) return tensor->lowered;
  SpecRequest request = {.path = s->im->source.path, .text = element_kernel(s, tensor)};
  Spec spec;
  if (!load_spec(s->ir, &request, s->im->diags, &spec)) refuse(s, NULL);
  Nodes writes = nodes_with_op(s->im->arena, spec.kernels.items[0]->body, OP_WRITE);
  return tensor->lowered = writes.items[writes.count - 1]->args[1];
}

// ---- Evaluating ----

static Node *evaluate(Folder *f, Node *node);

typedef struct {
  const Tensor *tensor;
  Dims subscripts;
} Place;

static Node *bind_index(void *context, Node *node) {
  const Place *place = context;
  for (int n = 0; node->op == OP_SCALAR && n < place->subscripts.rank; n++) {
    const Node *index = place->tensor->indices.at[n];
    if (!is_const(index) && !strcmp(index->name, node->name)) return place->subscripts.at[n];
  }
  return node;
}

static void make_constant(const Folder *f, Tensor *input) {
  if (!input->data)
    refuse(f->s, "the input '%s' decides %s, so it needs a value: add -D '%s=VALUE'", input->label,
           f->what, input->label);
  input->kind = TENSOR_WEIGHT;
  PUSH(f->s->im->arena, f->s->im->spec->constants, input->label);
}

static Node *evaluate_element(Folder *f, Tensor *tensor, Dims subscripts) {
  const Step *s = f->s;
  if (tensor->kind == TENSOR_INPUT) make_constant(f, tensor);
  Node *position = number(s, 0);
  for (int n = 0; n < subscripts.rank; n++) {
    Node *at = subscripts.at[n], *extent = tensor->extents.at[n];
    if (at->range.hi < 0 || at->range.lo >= extent->range.hi)
      refuse(s, "%s needs element %s of a tensor of shape %s", f->what, spell_dims(s, subscripts),
             spell_dims(s, tensor->extents));
    position = plus(s->ir, times(s->ir, position, extent), at);
  }
  if (tensor->kind == TENSOR_WEIGHT)
    return stored_element(s, tensor, known(s, position, "a subscript that decides a shape"));
  Place place = {tensor, subscripts};
  return evaluate(f, rewrite(s->ir, lowered_formula(s, tensor), bind_index, &place));
}

static Node *evaluate_read(Folder *f, Node *read) {
  Dims subscripts = {0};
  FOR_ARGS (subscript, read, 1) add_dim(f->s, &subscripts, evaluate(f, *subscript));
  return evaluate_element(f, meaning_of(f->s->im, read->args[0]->name)->tensor, subscripts);
}

static Node *evaluate_fold(Folder *f, Node *fold) {
  static const Op OPS[] = {[COMBINE_SUM] = OP_ADD,
                           [COMBINE_PROD] = OP_MUL,
                           [COMBINE_MAX] = OP_MAX,
                           [COMBINE_MIN] = OP_MIN};
  Ir *ir = f->s->ir;
  Node *index = fold->args[0], *total = identity_of(ir, fold->kind, fold->type);
  int64_t lo = known(f->s, evaluate(f, index->args[0]), "a range that decides a shape"),
          hi = known(f->s, evaluate(f, index->args[1]), "a range that decides a shape");
  for (int64_t n = lo; n < hi; n++) {
    Node *term = evaluate(f, replace(ir, fold->args[1], index, number(f->s, n)));
    total = binary(ir, OPS[fold->kind], total, term);
  }
  return total;
}

static Node *evaluate_afresh(Folder *f, Node *node) {
  Step *s = f->s;
  if (node->op == OP_READ) return evaluate_read(f, node);
  if (node->op == OP_FOLD && node->kind <= COMBINE_MIN) return evaluate_fold(f, node);
  if (node->op == OP_SCALAR) {
    const Meaning *meaning = meaning_of(s->im, node->name);
    return meaning->size ? meaning->size : evaluate_element(f, meaning->tensor, (Dims){0});
  }
  if (!has_trait(node, ELEMENTWISE)) refuse(s, "%s cannot be worked out before a launch", f->what);
  Node *args[3] = {evaluate(f, node->args[0])};
  if (node->op == OP_SELECT && is_const(args[0])) return evaluate(f, node->args[2 - args[0]->imm]);
  for (int n = 1; n < node->count; n++) args[n] = evaluate(f, node->args[n]);
  return remake(s->ir, node, args);
}

static Node *evaluate(Folder *f, Node *node) {
  if (++f->steps > MAX_STEPS) refuse(f->s, "%s takes too long to work out", f->what);
  if (is_const(node) || node->op == OP_SIZE) return node;
  Node *result = map_get(&f->s->im->folded, node->id);
  if (!result) result = canonical(f->s->ir, evaluate_afresh(f, node));
  map_put(&f->s->im->folded, node->id, result);
  return result;
}

Nodes fold_value(Step *s, const Value *value, const char *what) {
  Folder folder = {s, what};
  Dims at = value->shape;
  int64_t count = known(s, product(s, at, 0, at.rank), text(s, "the length of %s", what));
  if (count > MAX_ELEMENTS) refuse(s, "%s has more than %d elements", what, MAX_ELEMENTS);
  Nodes elements = {0};
  for (int64_t position = 0; position < count; position++) {
    int64_t rest = position;
    for (int axis = at.rank - 1; axis >= 0; rest /= value->shape.at[axis--]->imm)
      at.at[axis] = number(s, rest % value->shape.at[axis]->imm);
    PUSH(s->im->arena, elements,
         evaluate_element(&folder, value->tensor, stored_subscripts(s, value, at)));
  }
  return elements;
}
