// Operators that combine the elements along some axes: the reductions, scans, softmax and losses.
#include "frontend/onnx/importer.h"

static Axes reduced_axes(Step *s) {
  int rank = s->inputs[0]->shape.rank;
  Integers axes = integers(s, "axes");
  if (axes.count) return axes_in(s, axes, rank);
  return integer(s, "noop_with_empty_axes") ? 0 : axes_from(0, rank);
}

static const Value *keep_or_drop(Step *s, const Value *y, Axes axes) {
  return integer(s, "keepdims") ? y : without_axes(s, y, axes);
}

// Narrow floats are reduced as f32, so that a count stays exact, and bools as bytes.
static const Value *reduce_by_row(Step *s, Axes axes) {
  Type type = s->type == T_BOOL ? T_U8 : widened(s->type);
  const char *formula =
      is_integer(type) && s->row->for_integers ? s->row->for_integers : s->row->formula;
  if (is_integer(type) && type_bytes(type) < 4 && s->row->for_integers) type = T_I32;
  const Value *x = type == widened(s->type) ? s->inputs[0] : cast_to(s, s->inputs[0], type);
  return cast_to(s, APPLY(s, NULL, type, formula, {x}, axes), s->type);
}

const Value *translate_reduce(Step *s) {
  Axes axes = reduced_axes(s);
  return keep_or_drop(s, reduce_by_row(s, axes), axes);
}

const Value *translate_global_pool(Step *s) {
  need_rank(s, s->inputs[0], 2, MAX_RANK);
  return reduce_by_row(s, axes_from(2, s->inputs[0]->shape.rank));
}

const Value *translate_log_sum_exp(Step *s) {
  const Value *x = s->inputs[0];
  Axes axes = reduced_axes(s);
  const Value *peak = APPLY(s, "peak", widened(s->type), "max$R($0)", {x}, axes);
  peak = APPLY(s, "shift", peak->type, "if abs($0) == inf then 0.0 else $0", {peak});
  const Value *total = APPLY(s, "total", peak->type, "sum$R(exp($0 - $1))", {x, peak}, axes);
  return keep_or_drop(s, APPLY(s, NULL, s->type, "log($0) + $1", {total, peak}), axes);
}

static const Value *reversed(Step *s, const Value *x, int axis) {
  Frame frame = new_frame(s, x->shape, x);
  Dims at = frame.at;
  at.at[axis] = plus_imm(s->ir, minus(s->ir, x->shape.at[axis], at.at[axis]), -1);
  return define(s, "reversed", x->type, &frame, element(s, x, at));
}

const Value *translate_position(Step *s) {
  const Value *x = s->inputs[0];
  int axis = axis_in(s, integer(s, "axis"), x->shape.rank);
  bool takes_last = integer(s, "select_last_index");
  const char *formula = text(s, "%s%s$R($0)", takes_last ? "$N - 1 - " : "", s->row->formula);
  const Value *y =
      APPLY(s, NULL, T_I64, formula, {takes_last ? reversed(s, x, axis) : x}, 1U << axis);
  return keep_or_drop(s, y, 1U << axis);
}

// Only a prefix takes linear time, so a scan from the end reverses its input and its result.
const Value *translate_scan(Step *s) {
  const Value *x = s->inputs[0];
  int axis = axis_in(s, integer(s, "axis"), x->shape.rank);
  if (integer(s, "reverse")) x = reversed(s, x, axis);
  Frame frame = new_frame(s, x->shape, x);
  Dims at = frame.at;
  Summed summed = {0};
  at.at[axis] = summed_index(s, &summed, plus_imm(s->ir, at.at[axis], !integer(s, "exclusive")));
  const Value *y =
      define(s, NULL, s->type, &frame,
             text(s, "%s%s(%s)", s->row->formula, brackets(s, summed), element(s, x, at)));
  return integer(s, "reverse") ? reversed(s, y, axis) : y;
}

// ---- Softmax ----

// Before opset 13, all the axes from `axis` on are one.
static Axes softmax_axes(Step *s) {
  int rank = s->inputs[0]->shape.rank, axis = axis_in(s, integer(s, "axis"), rank);
  return s->row->since < 13 ? axes_from(axis, rank) : 1U << axis;
}

static const Value *log_softmax_over(Step *s, Axes axes) {
  const Value *x = s->inputs[0], *peak = APPLY(s, "peak", widened(s->type), "max$R($0)", {x}, axes);
  const Value *total = APPLY(s, "total", peak->type, "sum$R(exp($0 - $1))", {x, peak}, axes);
  return APPLY(s, NULL, s->type, "$0 - $1 - log($2)", {x, peak, total});
}

const Value *translate_log_softmax(Step *s) { return log_softmax_over(s, softmax_axes(s)); }

const Value *translate_softmax(Step *s) {
  Axes axes = softmax_axes(s);
  const Value *x = s->inputs[0], *peak = APPLY(s, "peak", widened(s->type), "max$R($0)", {x}, axes);
  const Value *term = APPLY(s, "term", peak->type, "exp($0 - $1)", {x, peak});
  const Value *total = APPLY(s, "total", peak->type, "sum$R($0)", {term}, axes);
  return APPLY(s, NULL, s->type, "$0 / $1", {term, total});
}

const Value *translate_hardmax(Step *s) {
  const Value *x = s->inputs[0];
  int axis = __builtin_ctz(softmax_axes(s));
  if (s->row->since < 13) {
    Dims rows = x->shape;
    rows.at[axis] = product(s, rows, axis, rows.rank);
    rows.rank = axis + 1;
    x = reshaped(s, x, rows);
  }
  const Value *best = APPLY(s, "best", T_I64, "argmax$R($0)", {x}, 1U << axis);
  Frame frame = new_frame(s, x->shape, x);
  const char *formula = text(s, "%s(%s == %s)", type_name(s->type), spell(s, frame.at.at[axis]),
                             element(s, best, frame.at));
  return reshaped(s, define(s, NULL, s->type, &frame, formula), s->inputs[0]->shape);
}

// ---- Losses ----

// The term for each target, or else its weight.
static const Value *per_target(Step *s, const Value *scores) {
  const Value *target = input(s, "target"), *weight = input(s, "weight");
  Frame frame = new_frame(s, target->shape, NULL);
  Node *class = verbatim(s, text(s, "i64(%s)", element(s, target, frame.at)));
  Type type = widened(s->type);
  const char *term =
      weight ? element(s, weight, (Dims){1, {class}}) : literal(s, int_const(s->ir, type, 1));
  if (scores) {
    Dims at = {2, {frame.at.at[0], class}};
    for (int n = 1; n < frame.at.rank; n++) add_dim(s, &at, frame.at.at[n]);
    term = text(s, "-%s%s%s", element(s, scores, at), weight ? " * " : "", weight ? term : "");
  }
  const char *counts =
      has(s, "ignore_index")
          ? text(s, "%s != %s", class->name, literal(s, number(s, integer(s, "ignore_index"))))
          : "";
  return define(s, scores ? "term" : "weight", type, &frame, only_if(s, counts, term, "0.0"));
}

static const Value *likelihood_loss(Step *s, const Value *scores) {
  const Value *target = input(s, "target");
  int rank = target->shape.rank;
  need_rank(s, target, 1, MAX_RANK);
  need_rank(s, scores, rank + 1, rank + 1);
  if (!is_integer(target->type)) refuse(s, "its targets must be integers");
  for (int n = 0; n < rank; n++)
    equal_extent(s, target->shape.at[n], scores->shape.at[n + (n > 0)]);
  const Value *terms = per_target(s, scores);
  if (says(s, "reduction", "none")) return cast_to(s, terms, s->type);
  Axes all = axes_from(0, rank);
  const Value *loss =
      says(s, "reduction", "sum")
          ? APPLY(s, NULL, s->type, "sum$R($0)", {terms}, all)
          : APPLY(s, NULL, s->type, "sum$R($0) / sum$R($1)", {terms, per_target(s, NULL)}, all);
  return without_axes(s, loss, all);
}

const Value *translate_likelihood_loss(Step *s) { return likelihood_loss(s, s->inputs[0]); }

const Value *translate_cross_entropy_loss(Step *s) {
  need_rank(s, s->inputs[0], 2, MAX_RANK);
  const Value *scores = log_softmax_over(s, 1U << 1);
  set_output(s, 1, scores);
  return likelihood_loss(s, scores);
}
