// Shapes, constants and views: all that the importer can do to a value without a statement.
#include "frontend/onnx/importer.h"

#include "ir/scalar.h"
#include <string.h>

// ---- Extents ----

Node *number(const Step *s, int64_t value) { return index_const(s->ir, value); }

const char *spell_dims(const Step *s, Dims dims) {
  const char *list = "";
  for (int n = 0; n < dims.rank; n++) list = listed(s, list, ", ", spell(s, dims.at[n]));
  return dims.rank ? text(s, "[%s]", list) : "";
}

void add_dim(const Step *s, Dims *dims, Node *dim) {
  if (dims->rank == MAX_RANK) refuse(s, "a rank over %d is not supported", MAX_RANK);
  dims->at[dims->rank++] = dim;
}

Dims dims_of(const Step *s, Nodes list) {
  Dims dims = {0};
  FOR_EACH (item, list) {
    if (!is_integer((*item)->type)) refuse(s, "a shape must hold integers");
    add_dim(s, &dims, convert(s->ir, T_I64, *item));
  }
  return dims;
}

Node *product(const Step *s, Dims dims, int first, int end) {
  Node *result = number(s, 1);
  for (int n = first; n < end; n++) result = times(s->ir, result, dims.at[n]);
  return result;
}

int64_t known(const Step *s, Node *node, const char *what) {
  if (!is_const(node))
    refuse(s, "%s must be a constant, but is %s; fix that with -D NAME=VALUE", what,
           spell(s, node));
  if (is_float(node->type)) refuse(s, "%s must be an integer", what);
  return node->imm;
}

void need_rank(const Step *s, const Value *value, int least, int most) {
  int rank = value->shape.rank;
  if (rank < least || rank > most)
    refuse(s, "an input has rank %d, where %s %d is needed", rank,
           least == most  ? "rank"
           : rank < least ? "at least"
                          : "at most",
           rank < least ? least : most);
}

Node *equal_extent(const Step *s, Node *a, Node *b) {
  int64_t difference;
  if (constant_difference(s->ir, a, b, &difference)) {
    if (difference) refuse(s, "the extents %s and %s do not match", spell(s, a), spell(s, b));
    return a;
  }
  Equality equality = {a, b, s};
  if (is_const(b) || (!is_const(a) && b->depth < a->depth)) equality = (Equality){b, a, s};
  FOR_EACH (earlier, s->im->equalities)
    if (earlier->a == equality.a && earlier->b == equality.b) return equality.a;
  PUSH(s->im->arena, s->im->equalities, equality);
  return equality.a;
}

// As the length of x[-1:] is, when that of x is open.
static bool is_one_unless_empty(const Node *extent) {
  return !is_const(extent) && extent->range.hi == 1;
}

Node *broadcast_extent(const Step *s, Node *a, Node *b) {
  if (is_int(a, 1) || is_int(b, 1)) return is_int(a, 1) ? b : a;
  if (is_one_unless_empty(a) == is_one_unless_empty(b)) return equal_extent(s, a, b);
  equal_extent(s, is_one_unless_empty(a) ? a : b, number(s, 1));
  return is_one_unless_empty(a) ? b : a;
}

Dims broadcast_shape(const Step *s, Dims a, Dims b) {
  if (a.rank < b.rank) return broadcast_shape(s, b, a);
  Node **last = a.at + a.rank - b.rank;
  for (int n = 0; n < b.rank; n++) last[n] = broadcast_extent(s, last[n], b.at[n]);
  return a;
}

// ---- Tensors ----

Tensor *add_tensor(const Step *s, const char *wish, Tensor tensor) {
  Tensor *added = arena_copy(s->im->arena, &tensor, sizeof tensor);
  added->name = claim_name(s->im, wish, (Meaning){.tensor = added});
  added->step = s;
  PUSH(s->im->arena, s->im->tensors, added);
  return added;
}

Value *whole_tensor(const Step *s, Tensor *tensor) {
  Value value = {tensor->type, tensor->extents, tensor};
  for (int n = 0; n < value.shape.rank; n++)
    value.axis_of[n] = is_int(value.shape.at[n], 1) ? NO_AXIS : n;
  return arena_copy(s->im->arena, &value, sizeof value);
}

Value *constant(const Step *s, const char *wish, OnnxTensor data) {
  Tensor tensor = {.kind = TENSOR_WEIGHT, .type = data.type, .data = data.data};
  for (int n = 0; n < data.rank; n++) add_dim(s, &tensor.extents, number(s, data.extents[n]));
  return whole_tensor(s, add_tensor(s, wish, tensor));
}

Node *stored_element(const Step *s, const Tensor *tensor, int64_t position) {
  uint64_t bits = 0;
  int width = type_bytes(tensor->type);
  memcpy(&bits, (const char *)tensor->data + position * width, (size_t)width);
  if (tensor->type == T_BOOL) return bool_const(s->ir, bits != 0);
  return make(s->ir, (Node){.op = OP_CONST,
                            .type = tensor->type,
                            .imm = scalar_from_bits(tensor->type, bits).imm});
}

Node *literal_of(const Step *s, const Value *value) {
  const Tensor *tensor = value->tensor;
  bool is_single = tensor->kind == TENSOR_WEIGHT &&
                   is_int(product(s, tensor->extents, 0, tensor->extents.rank), 1);
  return is_single ? stored_element(s, tensor, 0) : NULL;
}

// ---- Views ----

Value *view(const Step *s, const Value *value, int rank, const int *from) {
  Value result = {.type = value->type, .tensor = value->tensor};
  for (int n = 0; n < MAX_RANK; n++) result.axis_of[n] = NO_AXIS;
  for (int axis = 0; axis < rank; axis++) {
    add_dim(s, &result.shape, from[axis] == NO_AXIS ? number(s, 1) : value->shape.at[from[axis]]);
    for (int n = 0; n < value->tensor->extents.rank && from[axis] != NO_AXIS; n++)
      if (value->axis_of[n] == from[axis]) result.axis_of[n] = axis;
  }
  return arena_copy(s->im->arena, &result, sizeof result);
}

Value *along(const Step *s, const Value *vector, int axis, int rank) {
  need_rank(s, vector, 0, 1);
  int from[MAX_RANK];
  for (int n = 0; n < rank; n++) from[n] = n == axis && vector->shape.rank ? 0 : NO_AXIS;
  return view(s, vector, rank, from);
}

Value *without_axes(const Step *s, const Value *value, Axes axes) {
  int from[MAX_RANK], rank = 0;
  for (int n = 0; n < value->shape.rank; n++)
    if (!(axes >> n & 1)) from[rank++] = n;
  return view(s, value, rank, from);
}

Dims stored_subscripts(const Step *s, const Value *value, Dims subscripts) {
  int skipped = subscripts.rank - value->shape.rank;
  if (skipped < 0) refuse(s, "an input has rank %d, which is too high", value->shape.rank);
  Dims stored = {value->tensor->extents.rank};
  for (int n = 0; n < stored.rank; n++) {
    int axis = value->axis_of[n];
    bool is_single = axis == NO_AXIS || is_one_unless_empty(value->tensor->extents.at[n]);
    stored.at[n] = is_single ? number(s, 0) : subscripts.at[skipped + axis];
  }
  return stored;
}

const Value *with_first_axis_innermost(const Step *s, const Value *value) {
  const Tensor *tensor = value->tensor;
  int rank = tensor->extents.rank, from[MAX_RANK];
  if (tensor->kind != TENSOR_WEIGHT || rank != value->shape.rank || value->axis_of[0] != 0)
    return value;
  OnnxTensor moved = {.type = tensor->type, .rank = rank};
  for (int n = 0; n < rank; n++) {
    if (value->axis_of[n] != n && value->axis_of[n] != NO_AXIS) return value;
    if (value->shape.at[n] != tensor->extents.at[n]) return value;
    from[n] = (n + rank - 1) % rank;
    moved.extents[from[n]] = tensor->extents.at[n]->imm;
  }
  int64_t rows = tensor->extents.at[0]->imm, columns = product(s, tensor->extents, 1, rank)->imm,
          width = type_bytes(tensor->type);
  char *data = arena_alloc(s->im->arena, (size_t)(rows * columns * width) + 1);
  for (int64_t n = 0; n < rows * columns; n++)
    memcpy(data + (n % columns * rows + n / columns) * width,
           (const char *)tensor->data + n * width, (size_t)width);
  moved.data = data;
  return view(s, constant(s, text(s, "%s_transposed", tensor->name), moved), rank, from);
}
