// Resize and Upsample, one axis at a time. Where an element falls in the input is a fraction of two
// integers, so that rounding it to the nearest element is exact on every target.
#include "frontend/onnx/importer.h"

#include <math.h>
#include <string.h>

enum { MAX_DENOMINATOR = 1 << 12, SCALE_BITS = 24 };

typedef struct {
  Node *over, *under;
} Fraction;

// One axis. The scale is the output's length over the input's, before any rounding.
typedef struct {
  int axis;
  Node *in, *out;
  Fraction scale;
  Node *inexact; // the scale as the model has it, if the fraction is only near to that
} Stretch;

// A scale of 0.7 is taken as 7 / 10, so that it makes 7 of 10 as a product in f32 does.
static Fraction simplest_fraction(const Step *s, Node *scale) {
  if (!is_const(scale) || !is_float(scale->type)) refuse(s, "its scales must be constant floats");
  double value = scale->real;
  if (!(value >= 1.0 / (1 << SCALE_BITS) && value <= 1 << SCALE_BITS))
    refuse(s, "the scale %g is not supported", value);
  int64_t under = 1;
  while (under <= MAX_DENOMINATOR &&
         (float)(round(value * (double)under) / (double)under) != (float)value)
    under++;
  if (under > MAX_DENOMINATOR) under = 1 << SCALE_BITS;
  return (Fraction){number(s, llround(value * (double)under)), number(s, under)};
}

static bool transforms(const Step *s, const char *mode) {
  return says(s, "coordinate_transformation_mode", mode);
}

// Where element `i` of the output falls in the input.
static Fraction source_of(const Step *s, const Stretch *t, Node *i) {
  Ir *ir = s->ir;
  Node *over = t->scale.over, *under = t->scale.under, *twice = times_imm(ir, over, 2);
  if (s->row->since < 11 || transforms(s, "asymmetric"))
    return (Fraction){times(ir, i, under), over};
  if (transforms(s, "align_corners"))
    return (Fraction){times(ir, i, plus_imm(ir, t->in, -1)),
                      greater(ir, plus_imm(ir, t->out, -1), number(s, 1))};
  Node *centre = times(ir, plus_imm(ir, times_imm(ir, i, 2), 1), under);
  if (transforms(s, "tf_half_pixel_for_nn")) return (Fraction){centre, twice};
  centre = minus(ir, centre, over);
  if (transforms(s, "half_pixel_symmetric"))
    centre = plus(ir, centre, minus(ir, times(ir, t->in, over), times(ir, t->out, under)));
  if (transforms(s, "pytorch_half_pixel"))
    centre = choose(ir, binary(ir, OP_LT, number(s, 1), t->out), centre, number(s, 0));
  return (Fraction){centre, twice};
}

static Node *within(const Step *s, Node *at, Node *extent) {
  return greater(s->ir, lesser(s->ir, at, plus_imm(s->ir, extent, -1)), number(s, 0));
}

// Before opset 11 there is no choice: enlarging rounds down, and shrinking up.
static const char *rounding_for(const Step *s, const Stretch *t) {
  if (s->row->since >= 11) return word(s, "nearest_mode");
  return t->scale.over->imm < t->scale.under->imm ? "ceil" : "floor";
}

static Node *nearest_to(const Step *s, const char *rounding, Fraction x) {
  Ir *ir = s->ir;
  if (!strcmp(rounding, "floor")) return floor_div(ir, x.over, x.under);
  if (!strcmp(rounding, "ceil")) return ceil_div(ir, x.over, x.under);
  Node *doubled = plus(ir, times_imm(ir, x.over, 2), x.under);
  return floor_div(ir, plus_imm(ir, doubled, -!strcmp(rounding, "round_prefer_floor")),
                   times_imm(ir, x.under, 2));
}

// With an inexact scale its rounding decides the ties, so this works in f32 as other runtimes do.
static Node *nearest_in_floats(const Step *s, const char *rounding, const Stretch *t, Node *i) {
  Ir *ir = s->ir;
  Node *half = real_const(ir, T_F32, 0.5), *x = convert(ir, T_F32, i);
  bool is_centred = s->row->since >= 11 && !transforms(s, "asymmetric");
  x = binary(ir, OP_DIV, is_centred ? binary(ir, OP_ADD, x, half) : x, t->inexact);
  if (is_centred && !transforms(s, "tf_half_pixel_for_nn")) x = binary(ir, OP_SUB, x, half);
  bool goes_up = !strcmp(rounding, "ceil") || !strcmp(rounding, "round_prefer_floor");
  if (strstr(rounding, "prefer")) x = binary(ir, goes_up ? OP_SUB : OP_ADD, x, half);
  Node *place = convert(ir, T_I64, unary(ir, goes_up ? OP_CEIL : OP_FLOOR, x));
  if (!transforms(s, "pytorch_half_pixel")) return place;
  return choose(ir, binary(ir, OP_LT, number(s, 1), t->out), place, number(s, 0));
}

static Frame stretched_frame(const Step *s, const Value *x, const Stretch *t) {
  Dims shape = x->shape;
  shape.at[t->axis] = t->out;
  return new_frame(s, shape, x);
}

static const Value *pick_nearest(Step *s, const Value *x, const Stretch *t) {
  Frame frame = stretched_frame(s, x, t);
  Dims at = frame.at;
  const char *rounding = rounding_for(s, t);
  bool in_floats =
      t->inexact && !transforms(s, "align_corners") && !transforms(s, "half_pixel_symmetric");
  Node *i = at.at[t->axis];
  at.at[t->axis] = within(s,
                          in_floats ? nearest_in_floats(s, rounding, t, i)
                                    : nearest_to(s, rounding, source_of(s, t, i)),
                          t->in);
  return define(s, NULL, x->type, &frame, element(s, x, at));
}

// The input's element for one of an output's taps, of which half come after where it falls.
static Node *tap_place(const Step *s, Fraction x, Node *tap, int64_t taps) {
  return plus_imm(s->ir, plus(s->ir, floor_div(s->ir, x.over, x.under), tap), 1 - taps / 2);
}

// The weight of each tap of each element. Antialiasing widens the filter of an axis that shrinks.
static const Value *tap_weights(Step *s, const Stretch *t) {
  Ir *ir = s->ir;
  bool is_cubic = says(s, "mode", "cubic"), widens = integer(s, "antialias");
  double width = !widens ? 1
                         : fmax(1, (double)known(s, t->scale.under, "a length to antialias") /
                                       (double)known(s, t->scale.over, "a length to antialias"));
  int64_t taps = 2 * (int64_t)ceil(fmin((1 + is_cubic) * width, INT32_MAX));
  Frame frame = new_frame(s, (Dims){2, {t->out, number(s, taps)}}, NULL);
  Fraction x = source_of(s, t, frame.at.at[0]);
  Type type = widened(s->type);
  const char *name = type_name(type);
  Node *ahead = minus(ir, times(ir, plus_imm(ir, frame.at.at[1], 1 - taps / 2), x.under),
                      binary(ir, OP_MOD, x.over, x.under));
  const char *distance =
      text(s, "%s(abs(%s)) / %s(%s)", name, spell(s, ahead), name, spell(s, x.under));
  if (width > 1) distance = text(s, "%s / %s", distance, literal(s, real_const(ir, type, width)));
  const char *weight = is_cubic ? text(s, "%s(%s, %s)", use_function(s, "cubic", type), distance,
                                       literal(s, real_const(ir, type, real(s, "cubic_coeff_a"))))
                                : text(s, "max(1.0 - %s, 0.0)", distance);
  bool excludes = integer(s, "exclude_outside");
  if (excludes)
    weight =
        only_if(s, and_inside(s, "", tap_place(s, x, frame.at.at[1], taps), t->in), weight, "0.0");
  const Value *weights = define(s, "weights", type, &frame, weight);
  if (!excludes && !widens) return weights;
  return APPLY(s, "shares", type, "$0 / $1",
               {weights, APPLY(s, "total", type, "sum$R($0)", {weights}, 1U << 1)});
}

static const Value *interpolate(Step *s, const Value *x, const Stretch *t) {
  if (!is_float(s->type))
    refuse(s, "the type %s is not supported for interpolation", type_name(s->type));
  const Value *weights = tap_weights(s, t);
  Frame frame = stretched_frame(s, x, t);
  Dims at = frame.at;
  Summed summed = {0};
  Node *i = at.at[t->axis], *taps = weights->shape.at[1], *tap = summed_index(s, &summed, taps);
  at.at[t->axis] = within(s, tap_place(s, source_of(s, t, i), tap, taps->imm), t->in);
  return define(s, NULL, weights->type, &frame,
                text(s, "sum%s(%s * %s)", brackets(s, summed),
                     element(s, weights, (Dims){2, {i, tap}}), element(s, x, at)));
}

// Gives all the axes the least or the greatest of their scales.
static void keep_aspect_ratio(Step *s, Stretch *stretches, int count) {
  Ir *ir = s->ir;
  Fraction scale = stretches[0].scale;
  for (Stretch *t = stretches; t < stretches + count; t++) {
    Node *excess =
        minus(ir, times(ir, t->scale.over, scale.under), times(ir, scale.over, t->scale.under));
    if ((known(s, excess, "an aspect ratio") > 0) ==
        says(s, "keep_aspect_ratio_policy", "not_smaller"))
      scale = t->scale;
  }
  for (Stretch *t = stretches; t < stretches + count; t++) {
    t->scale = scale;
    t->out = floor_div(ir, plus(ir, times_imm(ir, times(ir, t->in, scale.over), 2), scale.under),
                       times_imm(ir, scale.under, 2));
  }
}

static int read_stretches(Step *s, Stretch *stretches) {
  Dims shape = s->inputs[0]->shape, sizes = dims_of(s, numbers(s, "sizes"));
  Nodes scales = numbers(s, "scales");
  Integers axes = integers(s, "axes");
  int count = axes.count ? axes.count : shape.rank;
  if (count > shape.rank || sizes.rank + scales.count != count || (sizes.rank && scales.count))
    refuse(s, "it needs either 'scales' or 'sizes', with %d entries", count);
  for (int n = 0; n < count; n++) {
    int axis = axes.count ? axis_in(s, axes.items[n], shape.rank) : n;
    Node *in = shape.at[axis];
    Fraction scale =
        sizes.rank ? (Fraction){sizes.at[n], in} : simplest_fraction(s, scales.items[n]);
    Node *out =
        sizes.rank ? sizes.at[n] : floor_div(s->ir, times(s->ir, in, scale.over), scale.under);
    stretches[n] = (Stretch){axis, in, out, scale};
    if (!sizes.rank && scales.items[n]->real * (double)scale.under->imm != (double)scale.over->imm)
      stretches[n].inexact = convert(s->ir, T_F32, scales.items[n]);
  }
  const char *policy = "keep_aspect_ratio_policy";
  if (sizes.rank && has(s, policy) && !says(s, policy, "stretch"))
    keep_aspect_ratio(s, stretches, count);
  return count;
}

// ONNX's tests for opset 13 align the corners of the length before it is rounded, and its later
// tests and ONNX Runtime those of the rounded one.
static void check_corners(const Step *s, const Stretch *t) {
  if (s->im->opset >= 18 || !transforms(s, "align_corners")) return;
  Node *exact = times(s->ir, t->in, t->scale.over), *rounded = times(s->ir, t->out, t->scale.under);
  if (is_const(exact) && is_const(rounded) && exact != rounded)
    refuse(
        s,
        "align_corners with a scale that gives no whole length is not supported before opset 18");
  equal_extent(s, exact, rounded);
}

const Value *translate_resize(Step *s) {
  const Value *x = s->inputs[0];
  Stretch stretches[MAX_RANK];
  int count = read_stretches(s, stretches);
  for (const Stretch *t = stretches; t < stretches + count; t++) {
    if (same_value(s->ir, t->scale.over, t->scale.under)) continue;
    check_corners(s, t);
    x = (says(s, "mode", "nearest") ? pick_nearest : interpolate)(s, x, t);
  }
  return cast_to(s, x, s->type);
}
