// Operators in which each element depends only on the elements at the same place: arithmetic,
// comparisons, activations, casts and quantisation.
#include "frontend/onnx/importer.h"

static const Value *map_to(Step *s, Type type, const char *formula) {
  Formula mapped = {NULL, type, formula};
  for (int n = 0; n < s->input_count; n++) mapped.with[n] = s->inputs[n];
  return apply_formula(s, mapped);
}

const Value *translate_map(Step *s) {
  const Operator *row = s->row;
  return map_to(s, s->type,
                is_integer(s->type) && row->for_integers ? row->for_integers : row->formula);
}

const Value *translate_test(Step *s) { return map_to(s, T_BOOL, s->row->formula); }
const Value *translate_identity(Step *s) { return s->inputs[0]; }

const Value *translate_chain(Step *s) {
  const Value *total = s->inputs[0];
  for (int n = 1; n < s->input_count; n++)
    total = APPLY(s, NULL, widened(s->type), s->row->formula, {total, s->inputs[n]});
  return s->row->translate == translate_chain ? cast_to(s, total, s->type) : total;
}

const Value *translate_mean(Step *s) {
  return APPLY(s, NULL, s->type, text(s, "$0 / %d.0", s->input_count), {translate_chain(s)});
}

const Value *translate_where(Step *s) {
  if (s->inputs[0]->type != T_BOOL) refuse(s, "its condition must be of type bool");
  return map_to(s, s->type, "if $0 then $1 else $2");
}

const Value *translate_clip(Step *s) {
  const Value *x = s->inputs[0];
  if (has(s, "min")) x = APPLY(s, NULL, s->type, "max($0, $1)", {x, input(s, "min")});
  return has(s, "max") ? APPLY(s, NULL, s->type, "min($0, $1)", {x, input(s, "max")}) : x;
}

const Value *translate_gelu(Step *s) {
  return map_to(s, s->type,
                says(s, "approximate", "tanh")
                    ? "0.5 * $0 * (1.0 + tanh(0.7978845608028654 * ($0 + 0.044715 * $0 * $0 * $0)))"
                    : "0.5 * $0 * (1.0 + erf(0.7071067811865476 * $0))");
}

const Value *translate_is_inf(Step *s) {
  static const char *const TESTS[] = {"false", "$0 == -inf", "$0 == inf", "abs($0) == inf"};
  return map_to(s, T_BOOL,
                TESTS[!!integer(s, "detect_negative") + 2 * !!integer(s, "detect_positive")]);
}

// The language would reduce the count modulo the width.
const Value *translate_shift(Step *s) {
  return map_to(s, s->type,
                text(s, "if $1 < %d then $0 %s $1 else 0", 8 * type_bytes(s->type),
                     says(s, "direction", "LEFT") ? "<<" : ">>"));
}

const Value *translate_mod(Step *s) {
  bool truncates = integer(s, "fmod");
  if (is_integer(s->type)) return map_to(s, s->type, truncates ? "@remainder($0, $1)" : "$0 % $1");
  if (!truncates) refuse(s, "the attribute fmod = 0 is not supported for floats");
  return map_to(s, s->type, "@fmod($0, $1)");
}

const Value *translate_pow(Step *s) {
  const Value *exponent = s->inputs[1];
  Node *single = literal_of(s, exponent);
  if (exponent->type == T_BOOL) refuse(s, "the type bool is not supported for an exponent");
  if (single && (is_int(single, 2) || is_real(single, 2))) return map_to(s, s->type, "$0 * $0");
  if (single && (is_int(single, 3) || is_real(single, 3)))
    return map_to(s, s->type, "$0 * $0 * $0");
  if (is_float(s->type))
    return map_to(s, s->type,
                  exponent->type == s->type
                      ? "pow($0, $1)"
                      : text(s, "pow($0, %s($1))", type_name(widened(s->type))));
  return map_to(s, s->type,
                is_integer(exponent->type) ? "@power($0, i64($1))" : "$T(pow(f64($0), f64($1)))");
}

const Value *translate_dropout(Step *s) {
  if (integer(s, "training_mode")) refuse(s, "training_mode = true is not supported");
  Frame frame = new_frame(s, s->inputs[0]->shape, NULL);
  Type mask = s->im->opset < 10 ? s->type : T_BOOL;
  set_output(s, 1, define(s, "mask", mask, &frame, literal(s, int_const(s->ir, mask, 1))));
  return s->inputs[0];
}

const Value *translate_cast(Step *s) {
  Type type = has(s, "like") ? input(s, "like")->type : element_type(s, integer(s, "to"));
  if (!type) refuse(s, NULL);
  return cast_to(s, s->inputs[0], type);
}

// ---- Quantisation ----

// A scale or a zero point: one for the whole tensor, or one for each place on the axis.
static const Value *spread(Step *s, const Value *setting, int64_t axis, int rank) {
  need_rank(s, setting, 0, 1);
  if (!setting->shape.rank || is_int(setting->shape.at[0], 1)) return view(s, setting, 0, NULL);
  return along(s, setting, axis_in(s, axis, rank), rank);
}

const Value *less_zero_point(Step *s, const Value *x, const char *name, int64_t axis) {
  const Value *zero = input(s, name);
  if (!is_integer(x->type) || type_bytes(x->type) > 4 || (zero && zero->type != x->type))
    refuse(s, "the type %s is not supported for a quantised tensor",
           type_name(zero ? zero->type : x->type));
  if (!zero) return cast_to(s, x, T_I32);
  return APPLY(s, "centred", T_I32, "i32($0) - i32($1)", {x, spread(s, zero, axis, x->shape.rank)});
}

static const Value *scale_of(Step *s) {
  const Value *scale = input(s, "scale");
  if (!is_float(scale->type))
    refuse(s, "the type %s is not supported for a scale", type_name(scale->type));
  return spread(s, scale, integer(s, "axis"), s->inputs[0]->shape.rank);
}

static Type chosen_type(Step *s, Type fallback) {
  bool is_chosen = has(s, "output_dtype") && integer(s, "output_dtype");
  return is_chosen ? element_type(s, integer(s, "output_dtype")) : fallback;
}

const Value *translate_dequantize(Step *s) {
  const Value *scale = scale_of(s);
  Type type = chosen_type(s, scale->type);
  if (widened(type) != T_F32)
    refuse(s, "the type %s is not supported for its result", type_name(type));
  return APPLY(s, NULL, type, "f32($0) * f32($1)",
               {less_zero_point(s, s->inputs[0], "zero_point", integer(s, "axis")), scale});
}

// The cast to an integer saturates.
static const Value *quantized(Step *s, Type type, const Value *scale, const Value *zero) {
  if (!is_integer(type) || type_bytes(type) > 2)
    refuse(s, "the type %s is not supported for a quantised tensor", type_name(type));
  const char *ratio = type_bytes(scale->type) == 2
                          ? text(s, "%s(f32($0) / $1)", type_name(scale->type))
                          : "f32($0) / $1";
  return APPLY(s, NULL, type, text(s, "round(%s)%s", ratio, zero ? " + f32($2)" : ""),
               {s->inputs[0], scale, zero});
}

const Value *translate_quantize(Step *s) {
  const Value *zero = input(s, "zero_point");
  if (zero) zero = spread(s, zero, integer(s, "axis"), s->inputs[0]->shape.rank);
  return quantized(s, zero ? zero->type : chosen_type(s, T_U8), scale_of(s), zero);
}

const Value *translate_dynamic_quantize(Step *s) {
  const Value *x = cast_to(s, s->inputs[0], T_F32);
  Axes all = axes_from(0, x->shape.rank);
  const Value *low = without_axes(s, APPLY(s, "low", T_F32, "min(min$R($0), 0.0)", {x}, all), all);
  const Value *high =
      without_axes(s, APPLY(s, "high", T_F32, "max(max$R($0), 0.0)", {x}, all), all);
  const Value *scale =
      APPLY(s, "scale", T_F32, "if $0 == $1 then 1.0 else ($0 - $1) / 255.0", {high, low});
  const Value *zero = APPLY(s, "zero", T_U8, "round(-$0 / $1)", {low, scale});
  set_output(s, 1, scale);
  set_output(s, 2, zero);
  return quantized(s, T_U8, scale, zero);
}
