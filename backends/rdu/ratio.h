// Exact fractions, for initiation intervals, and the rounding of counts that are held as doubles.
#ifndef KILN_BACKENDS_RDU_RATIO_H
#define KILN_BACKENDS_RDU_RATIO_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

// Doubles count exactly up to here. A design that takes as many cycles is refused.
#define MAX_COUNT 0x1p52

// Never negative, and in lowest terms.
typedef struct {
  int64_t numerator, denominator;
} Ratio;

static inline __int128 common_divisor(__int128 a, __int128 b) {
  while (b) {
    __int128 rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// Rounds only if the lowest terms do not fit.
static inline Ratio ratio(__int128 numerator, __int128 denominator) {
  if (!numerator) return (Ratio){0, 1};
  __int128 divisor = common_divisor(numerator, denominator);
  numerator /= divisor;
  denominator /= divisor;
  while (numerator > INT64_MAX || denominator > INT64_MAX) {
    numerator >>= 1;
    denominator = (denominator + 1) >> 1;
  }
  return (Ratio){(int64_t)numerator, (int64_t)denominator};
}

static inline int64_t round_up(double count) {
  return (int64_t)ceil(count < MAX_COUNT ? count : MAX_COUNT);
}

static inline Ratio whole(double count) { return (Ratio){round_up(count), 1}; }
static inline double real_of(Ratio r) { return (double)r.numerator / (double)r.denominator; }

static inline bool exceeds(Ratio a, Ratio b) {
  return (__int128)a.numerator * b.denominator > (__int128)b.numerator * a.denominator;
}

// ceil(count / r) and ceil(count * r)
static inline int64_t ceil_over(int64_t count, Ratio r) {
  return (int64_t)(((__int128)count * r.denominator + r.numerator - 1) / r.numerator);
}

static inline double ceil_times(int64_t count, Ratio r) {
  __int128 product = ((__int128)count * r.numerator + r.denominator - 1) / r.denominator;
  return (double)product;
}

static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

#endif
