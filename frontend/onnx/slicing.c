// Operators that choose elements: by position, as slices, padding and joining do, or by the
// subscripts in another tensor, as the gathers do.
#include "frontend/onnx/importer.h"

#include <inttypes.h>

// ---- Slices ----

// Along each axis, element n is the input's first + n * step.
typedef struct {
  Dims shape, first, step;
} Slice;

static Slice whole_slice(const Step *s, const Value *x) {
  Slice slice = {x->shape};
  for (int n = 0; n < x->shape.rank; n++) {
    add_dim(s, &slice.first, number(s, 0));
    add_dim(s, &slice.step, number(s, 1));
  }
  return slice;
}

static const Value *take_slice(Step *s, const Value *x, const Slice *slice) {
  Frame frame = new_frame(s, slice->shape, x);
  Dims at = frame.at;
  for (int n = 0; n < at.rank; n++)
    at.at[n] = plus(s->ir, slice->first.at[n], times(s->ir, at.at[n], slice->step.at[n]));
  return define(s, NULL, x->type, &frame, element(s, x, at));
}

// Counts a negative bound from the end, and keeps it between `least` and `most`.
static Node *slice_bound(const Step *s, Node *bound, Node *extent, Node *least, Node *most) {
  Ir *ir = s->ir;
  if (bound->range.lo >= MAX_SIZE) return most;
  if (bound->range.hi <= -MAX_SIZE) return lesser(ir, least, most);
  Node *place = choose(ir, binary_imm(ir, OP_LT, bound, 0), plus(ir, bound, extent), bound);
  return lesser(ir, greater(ir, place, least), most);
}

// The axis of each entry of a setting with `count` entries.
static Integers listed_axes(Step *s, int count) {
  int rank = s->inputs[0]->shape.rank;
  Integers axes = integers(s, "axes");
  for (int n = 0; !has(s, "axes") && n < count; n++) PUSH(s->im->arena, axes, n);
  if (axes.count != count || __builtin_popcount(axes_in(s, axes, rank)) != count)
    refuse(s, "'axes' must have %d different entries", count);
  FOR_EACH (axis, axes) *axis = axis_in(s, *axis, rank);
  return axes;
}

// Saying so in the extent lets it broadcast.
static bool takes_one(const Node *start, const Node *end) {
  if (!is_const(start) || !is_const(end)) return false;
  return start->imm == -1 ? end->imm >= 0 : end->imm > start->imm && end->imm - 1 == start->imm;
}

const Value *translate_slice(Step *s) {
  Ir *ir = s->ir;
  const Value *x = s->inputs[0];
  Dims starts = dims_of(s, numbers(s, "starts")), ends = dims_of(s, numbers(s, "ends"));
  Integers steps = integers(s, "steps"), axes = listed_axes(s, starts.rank);
  if (ends.rank != starts.rank || (steps.count && steps.count != starts.rank))
    refuse(s, "'starts', 'ends' and 'steps' must be equally long");
  Slice slice = whole_slice(s, x);
  for (int n = 0; n < axes.count; n++) {
    int64_t axis = axes.items[n], sign = steps.count && steps.items[n] < 0 ? -1 : 1;
    Node *step = clamped(ir, number(s, steps.count ? steps.items[n] : 1), -MAX_SIZE, MAX_SIZE);
    if (is_int(step, 0)) refuse(s, "a step is zero");
    Node *extent = x->shape.at[axis], *most = plus_imm(ir, extent, -(sign < 0));
    Node *first = slice_bound(s, starts.at[n], extent, number(s, 0), most);
    Node *end = slice_bound(s, ends.at[n], extent, number(s, -(sign < 0)), most);
    slice.shape.at[axis] = greater(
        ir, number(s, 0),
        ceil_div(ir, times_imm(ir, minus(ir, end, first), sign), times_imm(ir, step, sign)));
    if (sign > 0 && takes_one(starts.at[n], ends.at[n]))
      slice.shape.at[axis] = binary(ir, OP_MIN, slice.shape.at[axis], number(s, 1));
    slice.first.at[axis] = first;
    slice.step.at[axis] = step;
  }
  return take_slice(s, x, &slice);
}

// Without lengths, the parts are equal, but from opset 18 the last may be shorter.
const Value *translate_split(Step *s) {
  Ir *ir = s->ir;
  const Value *x = s->inputs[0];
  int axis = axis_in(s, integer(s, "axis"), x->shape.rank), parts = s->output_count;
  Nodes lengths = numbers(s, "split");
  if (!parts || (lengths.count && lengths.count != parts) ||
      (has(s, "num_outputs") && integer(s, "num_outputs") != parts))
    refuse(s, "it has %d outputs, and another number of parts", parts);
  Node *extent = x->shape.at[axis], *equal = ceil_div(ir, extent, number(s, parts));
  Slice slice = whole_slice(s, x);
  for (int n = 0; n < parts; n++) {
    Node **first = &slice.first.at[axis];
    slice.shape.at[axis] = lengths.count ? convert(ir, T_I64, lengths.items[n])
                           : n == parts - 1 && s->im->opset >= 18 ? minus(ir, extent, *first)
                                                                  : equal;
    set_output(s, n, take_slice(s, x, &slice));
    *first = plus(ir, *first, slice.shape.at[axis]);
  }
  equal_extent(s, extent, slice.first.at[axis]);
  return s->outputs[0];
}

// ---- Joining and padding ----

// Inputs from `first` to `end`, which begin at those places. Halving keeps a long list shallow.
static const char *concat_formula(const Step *s, const Frame *frame, int axis, Node **starts,
                                  int first, int end) {
  Dims at = frame->at;
  if (end - first == 1) {
    at.at[axis] = minus(s->ir, at.at[axis], starts[first]);
    return element(s, s->inputs[first], at);
  }
  int middle = (first + end) / 2;
  Node *is_early = binary(s->ir, OP_LT, at.at[axis], starts[middle]);
  bool has_early = !same_value(s->ir, starts[first], starts[middle]),
       has_late = !same_value(s->ir, starts[middle], starts[end]);
  const char *early = concat_formula(s, frame, axis, starts, first, middle),
             *late = concat_formula(s, frame, axis, starts, middle, end);
  if (!has_early || !has_late) return has_early ? early : late;
  return only_if(s, spell(s, is_early), middle - first > 1 ? text(s, "(%s)", early) : early, late);
}

const Value *translate_concat(Step *s) {
  Dims shape = s->inputs[0]->shape;
  int axis = axis_in(s, integer(s, "axis"), shape.rank);
  Node **starts = NEW(s->im->arena, Node *, s->input_count + 1);
  starts[0] = number(s, 0);
  for (int n = 0; n < s->input_count; n++) {
    const Value *x = s->inputs[n];
    need_rank(s, x, shape.rank, shape.rank);
    for (int other = 0; other < shape.rank; other++)
      if (other != axis) shape.at[other] = equal_extent(s, shape.at[other], x->shape.at[other]);
    starts[n + 1] = plus(s->ir, starts[n], x->shape.at[axis]);
  }
  shape.at[axis] = starts[s->input_count];
  Frame frame = new_frame(s, shape, s->inputs[0]);
  return define(s, NULL, s->type, &frame,
                concat_formula(s, &frame, axis, starts, 0, s->input_count));
}

const Value *translate_tile(Step *s) {
  const Value *x = s->inputs[0];
  Dims shape = dims_of(s, numbers(s, "repeats"));
  need_rank(s, x, shape.rank, shape.rank);
  for (int n = 0; n < shape.rank; n++) shape.at[n] = times(s->ir, shape.at[n], x->shape.at[n]);
  Frame frame = new_frame(s, shape, x);
  Dims at = frame.at;
  for (int n = 0; n < at.rank; n++)
    if (shape.at[n] != x->shape.at[n]) at.at[n] = binary(s->ir, OP_MOD, at.at[n], x->shape.at[n]);
  return define(s, NULL, s->type, &frame, element(s, x, at));
}

// Negative padding crops, and the other modes then draw on what is left.
static Node *padded_from(const Step *s, Node *index, Node *extent, Node *before, Node *after) {
  Ir *ir = s->ir;
  Node *zero = number(s, 0), *cropped = lesser(ir, before, zero);
  Node *length = plus(ir, extent, plus(ir, cropped, lesser(ir, after, zero))),
       *last = plus_imm(ir, length, -1);
  Node *place = minus(ir, index, greater(ir, before, zero));
  if (says(s, "mode", "edge")) {
    place = greater(ir, lesser(ir, place, last), zero);
  } else if (says(s, "mode", "wrap")) {
    place = binary(ir, OP_MOD, place, length);
  } else {
    Node *period = times_imm(ir, last, 2), *phase = binary(ir, OP_MOD, place, period);
    place = lesser(ir, phase, minus(ir, period, phase));
  }
  return minus(ir, place, cropped);
}

static const char *padding_value(Step *s) {
  const Value *given = input(s, "value");
  if (given && given->shape.rank && is_int(given->shape.at[0], 0)) given = NULL;
  if (!given)
    return literal(s, is_float(s->type) ? real_const(s->ir, s->type, real(s, "value"))
                                        : int_const(s->ir, s->type, 0));
  return element(s, reshaped(s, given, (Dims){0}), (Dims){0});
}

const Value *translate_pad(Step *s) {
  const Value *x = s->inputs[0];
  Nodes pads = numbers(s, "pads");
  int count = pads.count / 2;
  Integers axes = listed_axes(s, count);
  if (pads.count % 2 || (!has(s, "axes") && count != x->shape.rank))
    refuse(s, "'pads' needs two entries for each axis");
  Dims before = dims_of(s, (Nodes){pads.items, count}),
       after = dims_of(s, (Nodes){count ? pads.items + count : NULL, count}), shape = x->shape;
  for (int n = 0; n < count; n++)
    shape.at[axes.items[n]] =
        plus(s->ir, shape.at[axes.items[n]], plus(s->ir, before.at[n], after.at[n]));
  Frame frame = new_frame(s, shape, x);
  Dims at = frame.at;
  const char *inside = "";
  for (int n = 0; n < count; n++) {
    Node **place = &at.at[axes.items[n]], *extent = x->shape.at[axes.items[n]];
    if (is_int(before.at[n], 0) && is_int(after.at[n], 0)) continue;
    if (says(s, "mode", "constant")) {
      *place = minus(s->ir, *place, before.at[n]);
      inside = and_inside(s, inside, *place, extent);
    } else {
      *place = padded_from(s, *place, extent, before.at[n], after.at[n]);
    }
  }
  return define(s, NULL, s->type, &frame, only_if(s, inside, element(s, x, at), padding_value(s)));
}

const Value *translate_trilu(Step *s) {
  const Value *x = s->inputs[0], *k = input(s, "k");
  need_rank(s, x, 2, MAX_RANK);
  if (k && k->type != T_I64) refuse(s, "'k' must be of type i64");
  Frame frame = new_frame(s, x->shape, x);
  Node *diagonal = minus(s->ir, frame.at.at[x->shape.rank - 1], frame.at.at[x->shape.rank - 2]);
  const char *is_kept = text(s, "%s %s %s", spell(s, diagonal), integer(s, "upper") ? ">=" : "<=",
                             k ? element(s, reshaped(s, k, (Dims){0}), (Dims){0}) : "0");
  return define(
      s, NULL, s->type, &frame,
      only_if(s, is_kept, element(s, x, frame.at), literal(s, int_const(s->ir, s->type, 0))));
}

// ---- Gathers ----

// The subscript that `indices` holds at that place, which counts from the end if it is negative.
static Node *gathered(Step *s, Dims at, Node *extent) {
  const Value *indices = input(s, "indices");
  if (type_class(indices->type) != CLASS_SIGNED) refuse(s, "its indices must be signed integers");
  Node *single = literal_of(s, indices);
  if (!single)
    return verbatim(s, text(s, "%s(%s, %s)", use_function(s, "from_end", T_I64),
                            element(s, indices, at), spell(s, extent)));
  Node *place = single->imm < 0 ? plus_imm(s->ir, extent, single->imm) : number(s, single->imm);
  if (place->range.hi < 0 || place->range.lo >= extent->range.hi)
    refuse(s, "the index %" PRId64 " is outside an axis of extent %s", single->imm,
           spell(s, extent));
  return place;
}

static void add_dims(const Step *s, Dims *to, Dims from, int first, int end) {
  for (int n = first; n < end; n++) add_dim(s, to, from.at[n]);
}

const Value *translate_gather(Step *s) {
  const Value *x = s->inputs[0];
  Dims indices = s->inputs[1]->shape, shape = {0}, at = {0}, in_indices = {0};
  int axis = axis_in(s, integer(s, "axis"), x->shape.rank);
  add_dims(s, &shape, x->shape, 0, axis);
  add_dims(s, &shape, indices, 0, indices.rank);
  add_dims(s, &shape, x->shape, axis + 1, x->shape.rank);
  Frame frame = new_frame(s, shape, NULL);
  add_dims(s, &in_indices, frame.at, axis, axis + indices.rank);
  add_dims(s, &at, frame.at, 0, axis);
  add_dim(s, &at, gathered(s, in_indices, x->shape.at[axis]));
  add_dims(s, &at, frame.at, axis + indices.rank, shape.rank);
  return define(s, NULL, s->type, &frame, element(s, x, at));
}

const Value *translate_gather_elements(Step *s) {
  const Value *x = s->inputs[0];
  need_rank(s, s->inputs[1], x->shape.rank, x->shape.rank);
  int axis = axis_in(s, integer(s, "axis"), x->shape.rank);
  Frame frame = new_frame(s, s->inputs[1]->shape, NULL);
  Dims at = frame.at;
  at.at[axis] = gathered(s, frame.at, x->shape.at[axis]);
  return define(s, NULL, s->type, &frame, element(s, x, at));
}

const Value *translate_gather_nd(Step *s) {
  const Value *x = s->inputs[0];
  Dims indices = s->inputs[1]->shape, shape = {0}, at = {0};
  int last = axis_in(s, -1, indices.rank),
      batch = axis_in(s, integer(s, "batch_dims"), indices.rank);
  int64_t depth = known(s, indices.at[last], "the last extent of 'indices'");
  if (depth > x->shape.rank - batch)
    refuse(s, "its indices have more subscripts than its data has axes");
  add_dims(s, &shape, indices, 0, last);
  add_dims(s, &shape, x->shape, batch + (int)depth, x->shape.rank);
  for (int n = 0; n < batch; n++) shape.at[n] = equal_extent(s, shape.at[n], x->shape.at[n]);
  Frame frame = new_frame(s, shape, NULL);
  add_dims(s, &at, frame.at, 0, batch);
  for (int n = 0; n < depth; n++) {
    Dims in_indices = {0};
    add_dims(s, &in_indices, frame.at, 0, last);
    add_dim(s, &in_indices, number(s, n));
    add_dim(s, &at, gathered(s, in_indices, x->shape.at[batch + n]));
  }
  add_dims(s, &at, frame.at, last, shape.rank);
  return define(s, NULL, s->type, &frame, element(s, x, at));
}
