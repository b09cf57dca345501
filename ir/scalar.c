#include "ir/scalar.h"

#include <math.h>
#include <string.h>

int64_t wrap_integer(Type type, int64_t value) {
  if (type == T_BOOL) return value & 1;
  int unused = 64 - 8 * type_bytes(type);
  uint64_t raised = (uint64_t)value << unused;
  return type_class(type) == CLASS_SIGNED ? (int64_t)raised >> unused : (int64_t)(raised >> unused);
}

// The 16-bit floats, by their bits of fraction and their exponent's bias.
static int fraction_bits(Type type) { return type == T_F16 ? 10 : 7; }
static int exponent_bias(Type type) { return type == T_F16 ? 15 : 127; }

// Takes a long double, which holds any 64-bit integer, so that a cast rounds only once.
static double round_wide(Type type, long double value) {
  if (type == T_F64) return (double)value;
  if (type == T_F32 || !isfinite(value) || value == 0) return (float)value;
  int exponent = ilogbl(value), bias = exponent_bias(type);
  int unit = (exponent < 1 - bias ? 1 - bias : exponent) - fraction_bits(type);
  double rounded = ldexp((double)nearbyintl(ldexpl(value, -unit)), unit);
  return fabs(rounded) >= ldexp(2, bias) ? copysign(INFINITY, rounded) : rounded;
}

double round_to_type(Type type, double value) {
  return type == T_F64 ? value : type == T_F32 ? (float)value : round_wide(type, value);
}

static uint64_t half_to_bits(Type type, double value) {
  int fraction = fraction_bits(type), bias = exponent_bias(type);
  uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = (uint64_t)(2 * bias + 1) << fraction;
  if (isnan(value)) return sign | infinity | 1u << (fraction - 1);
  if (isinf(value)) return sign | infinity;
  int exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
  uint64_t units = (uint64_t)ldexp(fabs(value), fraction - exponent);
  return sign | (((uint64_t)(exponent + bias - 1) << fraction) + units);
}

static double half_from_bits(Type type, uint64_t bits) {
  int fraction = fraction_bits(type), bias = exponent_bias(type);
  int exponent = (int)(bits & 0x7fff) >> fraction, units = (int)bits & ((1 << fraction) - 1);
  double size = exponent == 2 * bias + 1 ? (units ? NAN : INFINITY)
                : exponent ? ldexp(units + (1 << fraction), exponent - bias - fraction)
                           : ldexp(units, 1 - bias - fraction);
  return bits & 0x8000 ? -size : size;
}

uint64_t scalar_to_bits(Type type, Scalar value) {
  if (type == T_F16 || type == T_BF16) return half_to_bits(type, value.real);
  if (type != T_F32) return (uint64_t)wrap_integer(unsigned_type(type_bytes(type)), value.imm);
  float narrow = (float)value.real;
  uint32_t bits;
  memcpy(&bits, &narrow, sizeof bits);
  return bits;
}

Scalar scalar_from_bits(Type type, uint64_t bits) {
  if (type == T_F16 || type == T_BF16) return (Scalar){.real = half_from_bits(type, bits)};
  if (type == T_BOOL) return (Scalar){.imm = (bits & 0xff) != 0};
  if (type != T_F32) return (Scalar){.imm = wrap_integer(type, (int64_t)bits)};
  uint32_t low = (uint32_t)bits;
  float narrow;
  memcpy(&narrow, &low, sizeof narrow);
  return (Scalar){.real = narrow};
}

static int64_t saturate(Type type, double value) {
  int bits = 8 * type_bytes(type);
  if (isnan(value)) return 0;
  if (type_class(type) == CLASS_UNSIGNED) {
    if (value >= ldexp(1, bits)) return wrap_integer(type, -1);
    return value > 0 ? (int64_t)(uint64_t)value : 0;
  }
  int64_t highest = INT64_MAX >> (64 - bits);
  double limit = ldexp(1, bits - 1);
  return value >= limit ? highest : value <= -limit ? -highest - 1 : (int64_t)value;
}

static Scalar cast_scalar(Type to, Type from, Scalar value) {
  if (to == T_BOOL) return (Scalar){.imm = is_float(from) ? value.real != 0 : value.imm != 0};
  if (!is_float(to))
    return (Scalar){.imm = is_float(from) ? saturate(to, value.real) : wrap_integer(to, value.imm)};
  if (is_float(from)) return (Scalar){.real = round_to_type(to, value.real)};
  long double exact = from == T_U64 ? (long double)(uint64_t)value.imm : (long double)value.imm;
  return (Scalar){.real = round_wide(to, exact)};
}

static bool compare(Op op, Type type, Scalar a, Scalar b) {
  bool equal = is_float(type) ? a.real == b.real : a.imm == b.imm;
  bool less = is_float(type)  ? a.real < b.real
              : type == T_U64 ? (uint64_t)a.imm < (uint64_t)b.imm
                              : a.imm < b.imm;
  return op == OP_EQ ? equal : op == OP_NE ? !equal : op == OP_LT ? less : less || equal;
}

// Floor division and its remainder, as the language defines them.
static uint64_t divide(Type type, int64_t a, int64_t b, bool want_remainder) {
  if (b == 0) return 0;
  if (type_class(type) == CLASS_UNSIGNED)
    return want_remainder ? (uint64_t)a % (uint64_t)b : (uint64_t)a / (uint64_t)b;
  if (b == -1) return want_remainder ? 0 : -(uint64_t)a;
  bool adjust = a % b != 0 && (a < 0) != (b < 0);
  return (uint64_t)(want_remainder ? a % b + (adjust ? b : 0) : a / b - adjust);
}

static uint64_t integer_op(Op op, Type type, const Scalar *x) {
  uint64_t a = (uint64_t)x[0].imm;
  if (op == OP_NEG) return -a;
  if (op == OP_NOT) return ~a;
  if (op == OP_ABS) return type_class(type) == CLASS_SIGNED && x[0].imm < 0 ? -a : a;
  uint64_t b = (uint64_t)x[1].imm, count = b & (uint64_t)(8 * type_bytes(type) - 1);
  switch (op) {
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_PAIR_DOT:
    return (int64_t)(int16_t)x[0].imm * (int16_t)x[1].imm + (x[0].imm >> 16) * (x[1].imm >> 16);
  case OP_DIV:
  case OP_QUOTIENT: return divide(type, x[0].imm, x[1].imm, false);
  case OP_MOD:
  case OP_REMAINDER: return divide(type, x[0].imm, x[1].imm, true);
  case OP_MIN: return compare(OP_LT, type, x[0], x[1]) ? a : b;
  case OP_MAX: return compare(OP_LT, type, x[0], x[1]) ? b : a;
  case OP_AND: return a & b;
  case OP_OR: return a | b;
  case OP_XOR: return a ^ b;
  case OP_SHL: return a << count;
  case OP_SHR: return type_class(type) == CLASS_SIGNED ? (uint64_t)(x[0].imm >> count) : a >> count;
  default: bug("apply_op", "'%s' does not apply to %s", op_info(op)->spelling, type_name(type));
  }
}

static double float_op(Op op, Type type, const Scalar *x) {
  double a = x[0].real;
  switch (op) {
  case OP_ADD: return a + x[1].real;
  case OP_SUB: return a - x[1].real;
  case OP_MUL: return a * x[1].real;
  case OP_DIV: return a / x[1].real;
  case OP_MIN: return isnan(a) || a < x[1].real ? a : x[1].real;
  case OP_MAX: return isnan(a) || a > x[1].real ? a : x[1].real;
  case OP_NEG: return -a;
  case OP_ABS: return fabs(a);
  case OP_FMA:
    if (type == T_F64) return fma(a, x[1].real, x[2].real);
    return fmaf((float)a, (float)x[1].real, (float)x[2].real);
  case OP_FLOOR: return floor(a);
  case OP_CEIL: return ceil(a);
  case OP_ROUND: return nearbyint(a);
  case OP_SQRT: return sqrt(a);
  case OP_RSQRT:
  case OP_FAST_RSQRT: return 1 / sqrt(a);
  case OP_FAST_RECIP: return 1 / a;
  case OP_FAST_EXP2: return exp2(a);
  case OP_EXP: return exp(a);
  case OP_LOG: return log(a);
  case OP_POW: return pow(a, x[1].real);
  case OP_SIN: return sin(a);
  case OP_COS: return cos(a);
  case OP_TANH: return tanh(a);
  case OP_ERF: return erf(a);
  default: bug("apply_op", "'%s' does not apply to %s", op_info(op)->spelling, type_name(type));
  }
}

Scalar apply_op(Op op, Type type, Type operand_type, const Scalar *operands) {
  switch (op) {
  case OP_SELECT: return operands[operands[0].imm ? 1 : 2];
  case OP_CAST:
  case OP_TRUNCATE: return cast_scalar(type, operand_type, operands[0]);
  case OP_BITCAST: return scalar_from_bits(type, scalar_to_bits(operand_type, operands[0]));
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE: return (Scalar){.imm = compare(op, operand_type, operands[0], operands[1])};
  default:
    if (is_float(type)) return (Scalar){.real = round_to_type(type, float_op(op, type, operands))};
    return (Scalar){.imm = wrap_integer(type, (int64_t)integer_op(op, type, operands))};
  }
}
