#include "tools/common/element.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Kind kind_of(DLDataType type) {
  if (type.code == KILN_DL_BOOL) return KIND_BOOL;
  return type.code == kDLInt || type.code == kDLUInt ? KIND_INTEGER : KIND_FLOAT;
}

size_t element_bytes(DLDataType type) { return type.bits / 8; }

bool same_element_type(DLDataType a, DLDataType b) { return a.code == b.code && a.bits == b.bits; }

ShortText spell_element_type(DLDataType type) {
  static const char *const prefixes[] = {
      [kDLInt] = "i", [kDLUInt] = "u", [kDLFloat] = "f", [kDLBfloat] = "bf"};
  ShortText name = {"bool"};
  if (kind_of(type) != KIND_BOOL)
    snprintf(name.text, sizeof name.text, "%s%d", prefixes[type.code], type.bits);
  return name;
}

// ---- 16-bit floats. f16 and bf16 differ only in how they divide their bits. ----

typedef union {
  double real;
  uint64_t bits;
} DoubleBits;

enum { BF16_FRACTION = 7, F16_FRACTION = 10 };

static int fraction_bits(DLDataType type) {
  return type.code == kDLBfloat ? BF16_FRACTION : F16_FRACTION;
}

static int exponent_bias(int fraction) { return (1 << (14 - fraction)) - 1; }
static unsigned infinity_bits(int fraction) { return 0x7fffU >> fraction << fraction; }

static double power_of_two(int exponent) {
  return (DoubleBits){.bits = (uint64_t)(exponent + 1023) << 52}.real;
}

static inline double widen_half(uint16_t bits, int fraction) {
  unsigned magnitude = bits & 0x7fffU, unit = 1U << fraction;
  int exponent = (int)(magnitude >> fraction);
  exponent += !exponent; // subnormals have the least normal one, and no leading digit
  int digits = (int)magnitude - ((exponent - 1) << fraction);
  double value = digits * power_of_two(exponent - exponent_bias(fraction) - fraction);
  if (magnitude >= infinity_bits(fraction)) value = magnitude % unit ? NAN : INFINITY;
  return (DoubleBits){.bits = (DoubleBits){value}.bits | (uint64_t)(bits >> 15) << 63}.real;
}

static inline uint16_t narrow_to_half(double value, int fraction) {
  DoubleBits wide = {value};
  unsigned sign = (unsigned)(wide.bits >> 63) << 15;
  int exponent = (int)(wide.bits >> 52 & 0x7ff) - 1023, bias = exponent_bias(fraction);
  if (isnan(value)) return (uint16_t)(infinity_bits(fraction) | 1U << (fraction - 1));
  if (exponent > bias) return (uint16_t)(sign | infinity_bits(fraction));
  if (exponent < 1 - bias) exponent = 1 - bias;
  // The leading digit, and any carry from rounding, add themselves to the exponent's field.
  // Adding 2^52 rounds to a whole number, and leaves it in the low bits.
  unsigned digits =
      (unsigned)(DoubleBits){fabs(value) * power_of_two(fraction - exponent) + 0x1p52}.bits;
  return (uint16_t)(sign | (((unsigned)(exponent + bias - 1) << fraction) + digits));
}

// ---- Any type ----

static uint64_t get_bits(DLDataType type, const void *data, int64_t position) {
  switch (type.bits) {
  case 8: return ((const uint8_t *)data)[position];
  case 16: return ((const uint16_t *)data)[position];
  case 32: return ((const uint32_t *)data)[position];
  default: return ((const uint64_t *)data)[position];
  }
}

static void set_bits(DLDataType type, void *data, int64_t position, uint64_t bits) {
  switch (type.bits) {
  case 8: ((uint8_t *)data)[position] = (uint8_t)bits; break;
  case 16: ((uint16_t *)data)[position] = (uint16_t)bits; break;
  case 32: ((uint32_t *)data)[position] = (uint32_t)bits; break;
  default: ((uint64_t *)data)[position] = bits;
  }
}

Number get_element(DLDataType type, const void *data, int64_t position) {
  if (kind_of(type) == KIND_FLOAT) {
    if (type.bits == 64) return (Number){.real = ((const double *)data)[position]};
    if (type.bits == 32) return (Number){.real = ((const float *)data)[position]};
    return (Number){.real = widen_half(((const uint16_t *)data)[position], fraction_bits(type))};
  }
  __int128 value = get_bits(type, data, position);
  if (type.code == kDLInt && value >> (type.bits - 1)) value -= (__int128)1 << type.bits;
  return (Number){.integer = kind_of(type) == KIND_BOOL ? value != 0 : value};
}

void set_element(DLDataType type, void *data, int64_t position, Number value) {
  if (kind_of(type) != KIND_FLOAT)
    set_bits(type, data, position, (uint64_t)value.integer);
  else if (type.bits == 64)
    ((double *)data)[position] = value.real;
  else if (type.bits == 32)
    ((float *)data)[position] = (float)value.real;
  else
    set_bits(type, data, position, narrow_to_half(value.real, fraction_bits(type)));
}

// Each type has loops of its own, in which its shifts are constants.
enum { RUN = 512 };

static void widen_run(DLDataType type, const void *source, double *reals, int count) {
  union {
    double doubles[RUN];
    float singles[RUN];
    uint16_t halves[RUN];
  } in;
  memcpy(&in, source, (size_t)count * element_bytes(type));
  if (type.bits == 64)
    for (int n = 0; n < count; n++) reals[n] = in.doubles[n];
  else if (type.bits == 32)
    for (int n = 0; n < count; n++) reals[n] = in.singles[n];
  else if (type.code == kDLBfloat)
    for (int n = 0; n < count; n++) reals[n] = widen_half(in.halves[n], BF16_FRACTION);
  else
    for (int n = 0; n < count; n++) reals[n] = widen_half(in.halves[n], F16_FRACTION);
}

static void narrow_run(DLDataType type, const double *reals, void *data, int count) {
  uint16_t *halves = data;
  if (type.bits == 64)
    memcpy(data, reals, (size_t)count * sizeof *reals);
  else if (type.bits == 32)
    for (int n = 0; n < count; n++) ((float *)data)[n] = (float)reals[n];
  else if (type.code == kDLBfloat)
    for (int n = 0; n < count; n++) halves[n] = narrow_to_half(reals[n], BF16_FRACTION);
  else
    for (int n = 0; n < count; n++) halves[n] = narrow_to_half(reals[n], F16_FRACTION);
}

void convert_reals(DLDataType from, const void *source, DLDataType to, void *data, int64_t count) {
  double reals[RUN];
  for (int64_t first = 0; first < count; first += RUN) {
    int run = count - first < RUN ? (int)(count - first) : RUN;
    widen_run(from, (const char *)source + (size_t)first * element_bytes(from), reals, run);
    narrow_run(to, reals, (char *)data + (size_t)first * element_bytes(to), run);
  }
}

Number rounded_element(DLDataType type, Number value) {
  if (kind_of(type) != KIND_FLOAT || type.bits == 64) return value;
  if (type.bits == 32) return (Number){.real = (float)value.real};
  int fraction = fraction_bits(type);
  return (Number){.real = widen_half(narrow_to_half(value.real, fraction), fraction)};
}

bool integer_fits(DLDataType type, __int128 value) {
  __int128 span = (__int128)1 << (kind_of(type) == KIND_BOOL ? 1 : type.bits);
  __int128 lowest = type.code == kDLInt ? -span / 2 : 0;
  return value >= lowest && value < lowest + span;
}

// The fewest digits that read back. A 16-bit float is spelled as the f32 that it equals.
static ShortText spell_real(double value, bool is_double) {
  ShortText out = {"nan"};
  if (isnan(value)) return out;
  if (fabs(value) < 1e9 && value == trunc(value)) {
    snprintf(out.text, sizeof out.text, "%.0f", value);
    return out;
  }
  for (int digits = 1; digits <= 17; digits++) {
    snprintf(out.text, sizeof out.text, "%.*g", digits, value);
    double back = strtod(out.text, NULL);
    if ((is_double ? back : (float)back) == value) break;
  }
  return out;
}

ShortText spell_element(DLDataType type, Number value) {
  if (kind_of(type) == KIND_FLOAT) return spell_real(value.real, type.bits == 64);
  if (kind_of(type) == KIND_BOOL) return value.integer ? (ShortText){"true"} : (ShortText){"false"};
  ShortText out;
  bool negative = value.integer < 0;
  snprintf(out.text, sizeof out.text, "%s%" PRIu64, negative ? "-" : "",
           (uint64_t)(negative ? -value.integer : value.integer));
  return out;
}
