// Operators that scale elements by the statistics of their neighbours. Statistics are in f32 at
// least, and a variance is the mean of squared differences, which cannot cancel.
#include "frontend/onnx/importer.h"

#include <inttypes.h>

enum { CHANNELS = 1 }; // the axis

typedef struct {
  const Value *mean, *inverse; // of the standard deviation
} Moments;

static Moments moments_of(Step *s, const Value *x, Axes axes, const char *inverse) {
  Type type = widened(s->type);
  const Value *mean = APPLY(s, "mean", type, "sum$R($0) / $T($N)", {x}, axes);
  const Value *variance =
      APPLY(s, "variance", type, "sum$R(($0 - $1) * ($0 - $1)) / $T($N)", {x, mean}, axes);
  return (Moments){mean, APPLY(s, "inverse", type, inverse, {variance})};
}

static const Value *normalised(Step *s, const Value *x, Moments m, const Value *scale,
                               const Value *bias) {
  return APPLY(s, NULL, s->type, bias ? "($0 - $1) * $2 * $3 + $4" : "($0 - $1) * $2 * $3",
               {x, m.mean, m.inverse, scale, bias});
}

static const char INVERSE[] = "1.0 / sqrt($0 + $epsilon)";

static const Value *float_input(const Step *s, const char *name) {
  if (!is_float(input(s, name)->type)) refuse(s, "'%s' must hold floats", name);
  return input(s, name);
}

static const Value *by_channel(Step *s, const char *name, const Value *x) {
  need_rank(s, x, 2, MAX_RANK);
  return along(s, float_input(s, name), CHANNELS, x->shape.rank);
}

const Value *translate_batch_norm(Step *s) {
  const Value *x = s->inputs[0];
  Type type = widened(s->type);
  const Value *gain = APPLY(s, "gain", type, "$T($0) / sqrt($T($1) + $epsilon)",
                            {by_channel(s, "scale", x), by_channel(s, "var", x)});
  return APPLY(s, NULL, s->type, "($0 - $1) * $2 + $3",
               {x, cast_to(s, by_channel(s, "mean", x), type), gain,
                cast_to(s, by_channel(s, "bias", x), type)});
}

const Value *translate_instance_norm(Step *s) {
  const Value *x = s->inputs[0], *scale = by_channel(s, "scale", x);
  return normalised(s, x, moments_of(s, x, axes_from(2, x->shape.rank), INVERSE), scale,
                    by_channel(s, "bias", x));
}

// Before opset 21 the scale and the bias are for groups, and from then on for channels.
const Value *translate_group_norm(Step *s) {
  const Value *x = s->inputs[0];
  need_rank(s, x, 2, MAX_RANK);
  int64_t groups = integer(s, "num_groups");
  if (groups < 1) refuse(s, "num_groups = %" PRId64 " is impossible", groups);
  Node *count = number(s, groups);
  Dims grouped = {3, {x->shape.at[0], count, floor_div(s->ir, x->shape.at[CHANNELS], count)}};
  for (int n = 2; n < x->shape.rank; n++) add_dim(s, &grouped, x->shape.at[n]);
  const Value *parts = reshaped(s, x, grouped);
  Moments m = moments_of(s, parts, axes_from(2, grouped.rank), INVERSE);
  if (s->im->opset < 21)
    return reshaped(
        s, normalised(s, parts, m, by_channel(s, "scale", parts), by_channel(s, "bias", parts)),
        x->shape);
  parts = APPLY(s, "plain", m.mean->type, "($0 - $1) * $2", {parts, m.mean, m.inverse});
  return APPLY(s, NULL, s->type, "$0 * $1 + $2",
               {reshaped(s, parts, x->shape), by_channel(s, "scale", x), by_channel(s, "bias", x)});
}

static Axes trailing_axes(Step *s) {
  int rank = s->inputs[0]->shape.rank;
  return axes_from(axis_in(s, integer(s, "axis"), rank), rank);
}

const Value *translate_layer_norm(Step *s) {
  Moments m = moments_of(s, s->inputs[0], trailing_axes(s), INVERSE);
  set_output(s, 1, cast_to(s, m.mean, T_F32));
  set_output(s, 2, cast_to(s, m.inverse, T_F32));
  return normalised(s, s->inputs[0], m, input(s, "scale"), input(s, "bias"));
}

const Value *translate_rms_norm(Step *s) {
  const Value *x = s->inputs[0], *scale = float_input(s, "scale");
  const Value *inverse =
      APPLY(s, "inverse", widened(s->type), "1.0 / sqrt(sum$R($0 * $0) / $T($N) + $epsilon)", {x},
            trailing_axes(s));
  return APPLY(s, NULL, scale->type, scale->type == s->type ? "$0 * $1 * $2" : "$T($0 * $1) * $2",
               {x, inverse, scale});
}

const Value *translate_mean_variance_norm(Step *s) {
  const Value *x = s->inputs[0];
  Integers axes = has(s, "axes") ? integers(s, "axes") : (Integers){(int64_t[]){0, 2, 3}, 3};
  Moments m = moments_of(s, x, axes_in(s, axes, x->shape.rank), "1.0 / (sqrt($0) + 1e-9)");
  return APPLY(s, NULL, s->type, "($0 - $1) * $2", {x, m.mean, m.inverse});
}

const Value *translate_lp_norm(Step *s) {
  const Value *x = s->inputs[0];
  const Value *norm = APPLY(s, "norm", widened(s->type),
                            integer(s, "p") == 1 ? "sum$R(abs($0))" : "sqrt(sum$R($0 * $0))", {x},
                            1U << axis_in(s, integer(s, "axis"), x->shape.rank));
  return APPLY(s, NULL, s->type, "if $1 == 0.0 then 0.0 else $0 / $1", {x, norm});
}

const Value *translate_response_norm(Step *s) {
  const Value *x = s->inputs[0];
  need_rank(s, x, 2, MAX_RANK);
  int64_t size = integer(s, "size");
  if (size < 1) refuse(s, "size = %" PRId64 " is impossible", size);
  Frame frame = new_frame(s, x->shape, x);
  Dims at = frame.at;
  Summed summed = {0};
  Node *offset = plus_imm(s->ir, summed_index(s, &summed, number(s, size)), -((size - 1) / 2));
  at.at[CHANNELS] = plus(s->ir, at.at[CHANNELS], offset);
  const char *near = element(s, x, at);
  const char *term = only_if(s, and_inside(s, "", at.at[CHANNELS], x->shape.at[CHANNELS]),
                             text(s, "%s * %s", near, near), "0.0");
  const Value *squares = define(s, "squares", widened(s->type), &frame,
                                text(s, "sum%s(%s)", brackets(s, summed), term));
  return APPLY(s, NULL, s->type, "$0 / pow($bias + $alpha / $size * $1, $beta)", {x, squares});
}
