// Operators that give the same elements another shape, and those that make a tensor from nothing
// but shapes and constants.
#include "frontend/onnx/importer.h"

#include "ir/walk.h"
#include <inttypes.h>

// ---- Reshaping ----

// Gives NULL unless the shapes differ only in axes of extent 1.
static const Value *view_as(const Step *s, const Value *value, Dims shape) {
  int from[MAX_RANK], next = 0;
  for (int n = 0; n <= shape.rank; n++) {
    while (next < value->shape.rank && is_int(value->shape.at[next], 1)) next++;
    if (n == shape.rank) break;
    from[n] = is_int(shape.at[n], 1) ? NO_AXIS : next++;
    if (from[n] == NO_AXIS) continue;
    if (next > value->shape.rank || !same_value(s->ir, shape.at[n], value->shape.at[from[n]]))
      return NULL;
  }
  return next == value->shape.rank ? view(s, value, shape.rank, from) : NULL;
}

// Some axes of the old shape, and the axes of the new one that hold the same elements.
typedef struct {
  int old_first, old_end, new_first, new_end;
} Run;

// The shortest run after this one. If no extents are known to agree, it is all that is left.
static Run next_run(const Step *s, Dims old, Dims new, Run last) {
  for (int a = last.old_end + 1; a < old.rank; a++)
    for (int b = last.new_end + 1; b < new.rank; b++)
      if (same_value(s->ir, product(s, old, last.old_end, a), product(s, new, last.new_end, b)))
        return (Run){last.old_end, a, last.new_end, b};
  return (Run){last.old_end, old.rank, last.new_end, new.rank};
}

const Value *reshaped(Step *s, const Value *value, Dims shape) {
  Ir *ir = s->ir;
  const Value *same = view_as(s, value, shape);
  if (same) return same;
  Dims old = value->shape, at = old;
  Node *count = equal_extent(s, product(s, old, 0, old.rank), product(s, shape, 0, shape.rank));
  Frame frame = new_frame(s, shape, NULL);
  if (is_int(count, 0))
    return define(s, NULL, value->type, &frame, literal(s, int_const(ir, value->type, 0)));
  for (Run run = {0}; run.old_end < old.rank;) {
    run = next_run(s, old, shape, run);
    Node *flat = number(s, 0);
    for (int n = run.new_first; n < run.new_end; n++)
      flat = plus(ir, times(ir, flat, shape.at[n]), frame.at.at[n]);
    for (int n = run.old_first; n < run.old_end; n++) {
      at.at[n] = floor_div(ir, flat, product(s, old, n + 1, run.old_end));
      if (n > run.old_first) at.at[n] = canonical(ir, binary(ir, OP_MOD, at.at[n], old.at[n]));
    }
  }
  return define(s, NULL, value->type, &frame, element(s, value, at));
}

static void add_factors(const Step *s, Node *value, Nodes *factors, Node **constant) {
  if (is_const(value))
    *constant = times(s->ir, *constant, value);
  else if (value->op == OP_MUL)
    FOR_ARGS (factor, value, 0) add_factors(s, *factor, factors, constant);
  else
    PUSH(s->im->arena, *factors, value);
}

// The extent that a -1 stands for. Sizes that both shapes have cancel, so that it stays simple.
static Node *missing_extent(const Step *s, Dims old, Dims others) {
  Nodes above = {0}, below = {0};
  Node *over = number(s, 1), *under = over;
  for (int n = 0; n < old.rank; n++) add_factors(s, old.at[n], &above, &over);
  for (int n = 0; n < others.rank; n++) add_factors(s, others.at[n], &below, &under);
  if (is_int(under, 0)) refuse(s, "a shape with both -1 and 0 is ambiguous");
  if (under->imm > 0 && over->imm % under->imm == 0) {
    over = floor_div(s->ir, over, under);
    under = number(s, 1);
  }
  FOR_EACH (factor, below) {
    int twin = position_in(above, *factor);
    if (above.items && twin >= 0)
      above.items[twin] = number(s, 1);
    else
      under = times(s->ir, under, *factor);
  }
  FOR_EACH (factor, above) over = times(s->ir, over, *factor);
  return floor_div(s->ir, over, under);
}

const Value *translate_reshape(Step *s) {
  const Value *x = s->inputs[0];
  Dims shape = dims_of(s, numbers(s, "shape"));
  int open = NO_AXIS;
  for (int n = 0; n < shape.rank; n++) {
    if (is_int(shape.at[n], 0) && !integer(s, "allowzero")) {
      shape.at[n] = x->shape.at[axis_in(s, n, x->shape.rank)];
    } else if (is_int(shape.at[n], -1) && open == NO_AXIS) {
      shape.at[open = n] = number(s, 1);
    }
  }
  if (open != NO_AXIS) shape.at[open] = missing_extent(s, x->shape, shape);
  return reshaped(s, x, shape);
}

const Value *translate_flatten(Step *s) {
  Dims old = s->inputs[0]->shape;
  int axis = integer(s, "axis") == old.rank ? old.rank : axis_in(s, integer(s, "axis"), old.rank);
  return reshaped(s, s->inputs[0],
                  (Dims){2, {product(s, old, 0, axis), product(s, old, axis, old.rank)}});
}

const Value *translate_squeeze(Step *s) {
  Dims shape = s->inputs[0]->shape;
  Axes axes = axes_in(s, integers(s, "axes"), shape.rank);
  bool takes_all = !axes;
  for (int n = 0; n < shape.rank; n++) {
    if (takes_all && known(s, shape.at[n], "an extent to squeeze without 'axes'") == 1)
      axes |= 1U << n;
    if (axes >> n & 1) equal_extent(s, shape.at[n], number(s, 1));
  }
  return without_axes(s, s->inputs[0], axes);
}

const Value *translate_unsqueeze(Step *s) {
  Integers added = integers(s, "axes");
  int rank = s->inputs[0]->shape.rank + added.count, from[MAX_RANK], next = 0;
  Axes axes = axes_in(s, added, rank);
  if (__builtin_popcount(axes) != added.count) refuse(s, "'axes' has an axis twice");
  for (int n = 0; n < rank; n++) from[n] = axes >> n & 1 ? NO_AXIS : next++;
  return view(s, s->inputs[0], rank, from);
}

const Value *translate_transpose(Step *s) {
  int rank = s->inputs[0]->shape.rank, from[MAX_RANK];
  Integers order = integers(s, "perm");
  if (order.count && (order.count != rank || axes_in(s, order, rank) != axes_from(0, rank)))
    refuse(s, "'perm' must have each of the %d axes once", rank);
  for (int n = 0; n < rank; n++)
    from[n] = order.count ? axis_in(s, order.items[n], rank) : rank - 1 - n;
  return view(s, s->inputs[0], rank, from);
}

const Value *translate_expand(Step *s) {
  const Value *x = s->inputs[0];
  Frame frame = new_frame(s, broadcast_shape(s, x->shape, dims_of(s, numbers(s, "shape"))), x);
  return define(s, NULL, s->type, &frame, element(s, x, frame.at));
}

static Node *block_size(Step *s) {
  need_rank(s, s->inputs[0], 4, 4);
  int64_t size = integer(s, "blocksize");
  if (size < 1 || size > INT32_MAX) refuse(s, "blocksize = %" PRId64 " is impossible", size);
  return number(s, size);
}

const Value *translate_depth_to_space(Step *s) {
  Node *size = block_size(s), *const *old = s->inputs[0]->shape.at;
  Node *depth = floor_div(s->ir, old[1], times(s->ir, size, size));
  bool depth_first = says(s, "mode", "CRD");
  Dims parts = {
      6, {old[0], depth_first ? depth : size, size, depth_first ? size : depth, old[2], old[3]}};
  const Value *moved = view(s, reshaped(s, s->inputs[0], parts), 6,
                            depth_first ? (int[]){0, 1, 4, 2, 5, 3} : (int[]){0, 3, 4, 1, 5, 2});
  return reshaped(
      s, moved, (Dims){4, {old[0], depth, times(s->ir, old[2], size), times(s->ir, old[3], size)}});
}

const Value *translate_space_to_depth(Step *s) {
  Node *size = block_size(s), *const *old = s->inputs[0]->shape.at;
  Node *height = floor_div(s->ir, old[2], size), *width = floor_div(s->ir, old[3], size);
  const Value *parts =
      reshaped(s, s->inputs[0], (Dims){6, {old[0], old[1], height, size, width, size}});
  return reshaped(
      s, view(s, parts, 6, (int[]){0, 3, 5, 1, 2, 4}),
      (Dims){4, {old[0], times(s->ir, old[1], times(s->ir, size, size)), height, width}});
}

// ---- New tensors ----

const Value *translate_constant(Step *s) {
  if (s->node->n_attribute != 1) refuse(s, "it needs exactly one attribute");
  const Onnx__AttributeProto *given = s->node->attribute[0];
  OnnxTensor tensor = {NULL, T_I64, 1, {(int64_t)given->n_ints}, given->ints};
  if (has(s, "value")) tensor = read_stored_tensor(s, given->t);
  if (has(s, "value_int")) tensor = (OnnxTensor){NULL, T_I64, .data = &given->i};
  if (has(s, "value_float")) tensor = (OnnxTensor){NULL, T_F32, .data = &given->f};
  if (has(s, "value_floats"))
    tensor = (OnnxTensor){NULL, T_F32, 1, {(int64_t)given->n_floats}, given->floats};
  return constant(s, s->stem, tensor);
}

const Value *translate_constant_of_shape(Step *s) {
  Node *fill =
      has(s, "value")
          ? literal_of(s, constant(s, "fill", read_stored_tensor(s, attribute(s, "value")->t)))
          : int_const(s->ir, T_F32, 0);
  if (!fill) refuse(s, "'value' must have one element");
  Frame frame = new_frame(s, dims_of(s, numbers(s, "shape")), NULL);
  return define(s, NULL, fill->type, &frame, literal(s, fill));
}

static int bound_in(int64_t bound, int rank) {
  return (int)(bound < -rank ? 0 : bound < 0 ? bound + rank : bound > rank ? rank : bound);
}

const Value *translate_shape(Step *s) {
  Dims shape = s->inputs[0]->shape;
  int first = bound_in(integer(s, "start"), shape.rank),
      end = has(s, "end") ? bound_in(integer(s, "end"), shape.rank) : shape.rank;
  Frame frame = new_frame(s, (Dims){1, {number(s, end > first ? end - first : 0)}}, NULL);
  const char *formula = end > first ? spell(s, shape.at[end - 1]) : "0";
  for (int n = end - 2; n >= first; n--)
    formula = only_if(s, text(s, "%s == %d", spell(s, frame.at.at[0]), n - first),
                      spell(s, shape.at[n]), formula);
  return define(s, NULL, T_I64, &frame, formula);
}

const Value *translate_size(Step *s) {
  Dims shape = s->inputs[0]->shape;
  return define(s, NULL, T_I64, &(Frame){0}, spell(s, product(s, shape, 0, shape.rank)));
}

static Node *single_number(Step *s, const char *name, Type type) {
  Nodes list = numbers(s, name);
  if (list.count != 1) refuse(s, "'%s' must be a single number", name);
  return convert(s->ir, type, list.items[0]);
}

const Value *translate_range(Step *s) {
  Ir *ir = s->ir;
  Type type = is_float(s->type) ? widened(s->type) : T_I64;
  Node *start = single_number(s, "start", type), *delta = single_number(s, "delta", type);
  if (is_int(delta, 0) || is_real(delta, 0)) refuse(s, "'delta' is zero");
  // Other runtimes count in f64, which can give one element more than f32 would.
  Type wide = is_float(type) ? T_F64 : T_I64;
  Node *span = binary(ir, OP_SUB, single_number(s, "limit", wide), convert(ir, wide, start)),
       *count = span;
  if (is_float(type))
    count =
        convert(ir, T_I64, unary(ir, OP_CEIL, binary(ir, OP_DIV, span, convert(ir, wide, delta))));
  else if (!is_int(delta, 1))
    count = times_imm(ir, floor_div(ir, times_imm(ir, span, -1), delta), -1);
  Frame frame = new_frame(s, (Dims){1, {greater(ir, count, number(s, 0))}}, NULL);
  const char *name = type_name(type);
  return define(s, NULL, s->type, &frame,
                text(s, "%s(%s(%s) + %s(%s) * (%s))", type_name(s->type), name, spell(s, start),
                     name, spell(s, frame.at.at[0]), spell(s, delta)));
}

const Value *translate_eye(Step *s) {
  need_rank(s, s->inputs[0], 2, 2);
  Type type = has(s, "dtype") ? element_type(s, integer(s, "dtype")) : s->type;
  if (!type) refuse(s, NULL);
  Frame frame = new_frame(s, s->inputs[0]->shape, NULL);
  return define(s, NULL, type, &frame,
                text(s, "%s(%s == %" PRId64 ")", type_name(type),
                     spell(s, minus(s->ir, frame.at.at[1], frame.at.at[0])), integer(s, "k")));
}

const Value *translate_one_hot(Step *s) {
  const Value *indices = s->inputs[0], *values = input(s, "values");
  need_rank(s, values, 1, 1);
  equal_extent(s, values->shape.at[0], number(s, 2));
  int axis = axis_in(s, integer(s, "axis"), indices->shape.rank + 1);
  Node *depth = single_number(s, "depth", T_I64);
  Dims shape = {0}, at = {0};
  for (int n = 0; n <= indices->shape.rank; n++)
    add_dim(s, &shape, n == axis ? depth : indices->shape.at[n - (n > axis)]);
  Frame frame = new_frame(s, shape, NULL);
  for (int n = 0; n < shape.rank; n++)
    if (n != axis) add_dim(s, &at, frame.at.at[n]);
  const char *place = text(s, "i64(%s)", element(s, indices, at));
  if (s->im->opset >= 11)
    place = text(s, "%s(%s, %s)", use_function(s, "from_end", T_I64), place, spell(s, depth));
  const char *is_on = text(s, "%s == %s", place, spell(s, frame.at.at[axis]));
  return define(s, NULL, s->type, &frame,
                only_if(s, is_on, element(s, values, (Dims){1, {number(s, 1)}}),
                        element(s, values, (Dims){1, {number(s, 0)}})));
}
