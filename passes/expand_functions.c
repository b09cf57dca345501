// exp, tanh, erf, sin and cos. Each reduces its argument to a short interval and evaluates one
// polynomial there, which is the shortest that keeps the language's bound whether `fma` rounds once
// or twice. The polynomials are minimax fits, with each coefficient rounded to its type before the
// later ones were fitted again. Errors of fit are given in units of 2^-24 and of 2^-53.
#include "passes/expand_floats.h"

#include <math.h>

// ---- exp ---------------------------------------------------------------------------------------

// (e^r - 1) / r for |r| <= 0.347, fitted for the relative error of e^r: 1.55 and 0.03.
static const Polynomial exp_fit = {
    COEFFICIENTS(0.9999997, 0.49999145, 0.16667649, 0.041898593, 0.008289748),
    COEFFICIENTS(1.0, 0.5000000000000011, 0.16666666666666446, 0.04166666666652774,
                 0.008333333333479303, 0.0013888888944123873, 0.00019841269531378747,
                 2.480149263593531e-05, 2.7557568549530395e-06, 2.7630410659578114e-07,
                 2.5004846534428587e-08)};

Pair ln2_pair(const Floats *f) {
  if (f->type == T_F32) return (Pair){number(f, 0x1.62e4p-1), number(f, 0x1.7f7d1cp-20)};
  return (Pair){number(f, 0x1.62e42fefa4p-1), number(f, -0x1.8432a1b0e2634p-43)};
}

// e^x = e^r * 2^n. The power of two is applied in two halves, so that overflow and subnormal
// results come from a multiplication. At the lower clamp both halves are exactly zero, so that very
// negative arguments meet no slow subnormal on the way. `x.lo` may be NULL.
Node *exp_of_pair(const Floats *f, Pair x) {
  Ir *ir = f->ir;
  double reach = 2 * f->bias * M_LN2;
  Node *clamped = at_most(f, at_least(f, x.hi, -reach), (f->bias + 2) * M_LN2);
  Node *shift = number(f, rounding_shift(f) + 2 * f->bias);
  Node *shifted = fused(ir, clamped, number(f, M_LOG2E), shift);
  Node *minus_n = sub(f, shift, shifted), *r;
  if (x.lo) {
    Pair ln2 = ln2_pair(f);
    Node *lo = choose(ir, below(f, magnitude(f, x.hi), number(f, reach)), x.lo, number(f, 0));
    r = add(f, fused(ir, minus_n, ln2.hi, clamped), fused(ir, minus_n, ln2.lo, lo));
  } else {
    r = fused(ir, minus_n, number(f, M_LN2), clamped);
  }
  Node *e_to_r = fused(ir, polynomial_at(f, &exp_fit, r), r, number(f, 1));
  Node *exponent = bitcast(ir, unsigned_type(type_bytes(f->type)), shifted);
  Node *half = binary_imm(ir, OP_SHR, exponent, 1), *rest = sub(f, exponent, half);
  return mul(f, mul(f, e_to_r, power_of_two(f, half)), power_of_two(f, rest));
}

// For a fast_exp2 whose error grows with its argument. It gets only the fraction, unless the result
// is out of range anyway.
static Node *exp_by_reduced_exp2(const Floats *f, Node *x) {
  Ir *ir = f->ir;
  double shift = rounding_shift(f);
  Node *log2e = number(f, M_LOG2E), *biased_shift = number(f, shift + f->bias);
  Node *exponent = to_bits(f, fused(ir, x, log2e, biased_shift));
  exponent = binary(ir, OP_MAX, exponent, to_bits(f, number(f, shift + 1)));
  exponent = binary(ir, OP_MIN, exponent, to_bits(f, number(f, shift + 2 * f->bias)));
  Node *fraction = fused(ir, x, log2e, sub(f, biased_shift, from_bits(f, exponent)));
  return mul(f, unary(ir, OP_FAST_EXP2, fraction), power_of_two(f, exponent));
}

Node *expand_exp(const Floats *f, Node *x) {
  if (!f->fast) return exp_of_pair(f, (Pair){x, NULL});
  if (!f->target->has_tight_exp2) return exp_by_reduced_exp2(f, x);
  return unary(f->ir, OP_FAST_EXP2, mul(f, x, number(f, M_LOG2E)));
}

// ---- tanh and erf ------------------------------------------------------------------------------

// (1 - e^-r - r) / r^2 for |r| <= 0.347, fitted for the relative error of 1 - e^-r: 0.23 and 0.17.
static const Polynomial rise_fit = {
    COEFFICIENTS(-0.49999997, 0.16666546, -0.041667435, 0.008366281, -0.0013870734),
    COEFFICIENTS(-0.5000000000000006, 0.16666666666666635, -0.041666666666575355,
                 0.008333333333367382, -0.0013888888931781688, 0.00019841269757306856,
                 -2.4801505089547347e-05, 2.755737909741676e-06, -2.7626107087903367e-07,
                 2.5061509202160786e-08)};

// 1 - e^-t for t in 0..80, with a small relative error even near zero.
static Node *rise(const Floats *f, Node *t) {
  Ir *ir = f->ir;
  Node *shift = number(f, rounding_shift(f) + f->bias);
  Node *shifted = fused(ir, t, number(f, -M_LOG2E), shift);
  Node *r = fused(ir, sub(f, shifted, shift), number(f, M_LN2), t);
  Node *rise_of_r = fused(ir, mul(f, polynomial_at(f, &rise_fit, r), r), r, r);
  Node *scale = power_of_two(f, to_bits(f, shifted));
  return fused(ir, scale, rise_of_r, sub(f, number(f, 1), scale));
}

// (tanh(x) - x) / x^3 in x^2, for |x| <= 1.25, fitted for the relative error of tanh: 0.17.
static const Polynomial tanh_fit = {.f32 = COEFFICIENTS(-0.33333266, 0.13331892, -0.05386141,
                                                        0.021477852, -0.00804056, 0.0025218048,
                                                        -0.0005479146, 5.8129077e-05)};

// Past 1.25, 2 / (e^2x + 1) is small enough beside 1 to hide the errors of the fast instructions.
static Node *fast_tanh(const Floats *f, Node *size) {
  Ir *ir = f->ir;
  Node *square = mul(f, size, size), *one = number(f, 1);
  Node *near = fused(ir, mul(f, polynomial_at(f, &tanh_fit, square), square), size, size);
  Node *growth = unary(ir, OP_FAST_EXP2, mul(f, size, number(f, 2 * M_LOG2E)));
  Node *far = fused(ir, unary(ir, OP_FAST_RECIP, add(f, growth, one)), number(f, -2), one);
  return choose(ir, below(f, number(f, 1.25), size), far, near);
}

// A function that rises from -1 to 1 as s / sqrt(s^2 + base), where s = x + x^3 P(x^2). The larger
// s is, the less its error counts, so one short polynomial serves up to `limit`, where the result
// rounds to 1. It needs a division and a square root that round correctly.
static Node *saturate(const Floats *f, Node *x, double limit, const Polynomial *fit, double base) {
  Ir *ir = f->ir;
  x = at_most(f, at_least(f, x, -limit), limit);
  Node *square = mul(f, x, x), *s = fused(ir, polynomial_at(f, fit, square), mul(f, x, square), x);
  return binary(ir, OP_DIV, s, unary(ir, OP_SQRT, fused(ir, s, s, number(f, base))));
}

static bool can_saturate(const Floats *f) {
  return f->type == T_F32 && !f->fast && f->target->has_exact_divide;
}

// The P of `saturate`, fitted for the relative error of tanh, 0.07, and of erf, 0.67.
static const Polynomial saturated_tanh_fit = {.f32 = COEFFICIENTS(0.16666663, 0.008333442,
                                                                  0.00019834054, 2.7731576e-06,
                                                                  2.3331737e-08, 2.2812248e-10)};
static const Polynomial saturated_erf_fit = {
    .f32 = COEFFICIENTS(0.30328494, 0.07132255, 0.011157672, 0.0012949697, 8.1982624e-05,
                        2.2491367e-05, -1.4420059e-06, 1.9539128e-07)};

Node *expand_tanh(const Floats *f, Node *x) {
  if (can_saturate(f)) return saturate(f, x, 9.1, &saturated_tanh_fit, 1);
  Node *size = at_most(f, magnitude(f, x), 20); // tanh(20) rounds to 1
  if (f->fast) return times_sign(f, fast_tanh(f, size), x);
  Node *u = rise(f, add(f, size, size));
  return times_sign(f, binary(f->ir, OP_DIV, u, sub(f, number(f, 2), u)), x);
}

// -ln(erfc(x)) / x - 1 for x in 0..4 and 0..6, past which erf rounds to 1. Fitted for the relative
// error of erf: 0.65 and 0.81.
static const Polynomial erf_fit = {
    COEFFICIENTS(0.12837921, 0.63661623, 0.10281739, -0.01933354, 0.00022703374, 0.001232863,
                 -0.0003730308, 3.943393e-05),
    COEFFICIENTS(0.12837916709551248, 0.6366197723676189, 0.10277260329962173, -0.01912844695291468,
                 -0.00020919535270473772, 0.0016962114211203539, -0.0005901510908581024,
                 2.5969549059695782e-05, 6.425505950755817e-05, -2.92598401980755e-05,
                 2.7072527158756872e-06, 3.6601481411081334e-06, -2.510222835600021e-06,
                 9.069981271179202e-07, -2.0190028649548702e-07, 1.9774473030776645e-08,
                 4.133611728091599e-09, -2.2538998548651465e-09, 5.140541250992176e-10,
                 -7.289570419758097e-11, 6.625951362061938e-12, -3.564218724421489e-13,
                 8.677647798066999e-15)};

Node *expand_erf(const Floats *f, Node *x) {
  if (can_saturate(f)) return saturate(f, x, 4, &saturated_erf_fit, M_PI_4);
  Node *size = at_most(f, magnitude(f, x), f->type == T_F32 ? 4 : 6);
  return times_sign(f, rise(f, fused(f->ir, polynomial_at(f, &erf_fit, size), size, size)), x);
}

// ---- sin and cos -------------------------------------------------------------------------------

// sin(r) / r in r^2, for |r| <= 1.59 and 1.571, fitted for the absolute error of sin: 0.09 and 4.
// The last f64 term is raised a little, so that cos(0) reaches 1.
static const Polynomial sin_fit = {
    COEFFICIENTS(1, -0.16666657, 0.008333004, -0.0001980548, 2.5972881e-06),
    COEFFICIENTS(1, -0.1666666666666581, 0.008333333333262787, -0.0001984126982007039,
                 2.7557316074111004e-06, -2.505185131699555e-08, 1.6047295659059573e-10,
                 -7.364575e-13)};

// Pi as a sum. In the split forms, every part but the last has an exact product with a number of
// 16 bits, which covers the half turns up to 1e5.
static const Coefficients pi_fused_f32 = COEFFICIENTS(0x1.921fb6p+1, -0x1.777a5cp-24);
static const Coefficients pi_split_f32 = COEFFICIENTS(0x1.92p+1, 0x1.fcp-11, -0x1.5777a6p-20);
static const Coefficients pi_split_f64 = COEFFICIENTS(0x1.921fb544p+1, 0x1.0b4611a626331p-33);

// sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi).
Node *expand_sin_cos(const Floats *f, Op op, Node *x) {
  Ir *ir = f->ir;
  Node *shift = number(f, rounding_shift(f)), *half = number(f, 0.5), *per_pi = number(f, M_1_PI);
  Node *shifted =
      op == OP_SIN ? fused(ir, x, per_pi, shift) : add(f, fused(ir, x, per_pi, half), shift);
  Node *turns = sub(f, shifted, shift), *r = x;
  if (op == OP_COS) turns = sub(f, turns, half);
  Coefficients pi = f->type == T_F64     ? pi_split_f64
                    : f->target->has_fma ? pi_fused_f32
                                         : pi_split_f32;
  for (int i = 0; i < pi.count; i++) r = fused(ir, turns, number(f, -pi.items[i]), r);
  Node *sine = mul(f, polynomial_at(f, &sin_fit, mul(f, r, r)), r);
  Node *odd = binary_imm(ir, OP_SHL, to_bits(f, shifted), 8 * type_bytes(f->type) - 1);
  return times_sign(f, at_most(f, at_least(f, sine, -1), 1), odd);
}
