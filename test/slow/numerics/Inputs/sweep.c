// Holds compiled kernels to the error bounds of docs/numerics.md, against the C library at a higher
// precision, and prints the worst errors. Usage: sweep COUNT LIBRARY..., with each library made of
// functions.kiln for one target. Build it with -DWIDE for f64.
//
// In f32 the first arguments are COUNT bit patterns, evenly spread: 4294967296 is all of them. In
// f64 they are random, and most lie where the functions do their work.

#include <dlfcn.h>
#include <float.h>
#include <kiln/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h>

#ifdef WIDE
typedef double Real;
typedef long double Exact;
#define LIMIT(name) DBL_##name
#define ABSOLUTE_BOUND 1e-14
#else
typedef float Real;
typedef double Exact;
#define LIMIT(name) FLT_##name
#define ABSOLUTE_BOUND 1e-6
#endif

enum { BATCH = 1 << 18, MAX_LIBRARIES = 8 };
typedef enum { EXP, LOG, TANH, ERF, SIN, COS, SQRT, RSQRT, POW, DIV, FUNCTION_COUNT } Function;
static const char *const NAMES[] = {"exp", "log",  "tanh",  "erf", "sin",
                                    "cos", "sqrt", "rsqrt", "pow", "div"};

static bool is_periodic(Function f) { return f == SIN || f == COS; }
static double bound_of(Function f) { return is_periodic(f) ? ABSOLUTE_BOUND : f == POW ? 16 : 4; }

// ---- Arguments ----

static uint64_t scramble(uint64_t n) {
  n = (n + 1) * 0x9e3779b97f4a7c15;
  n = (n ^ n >> 31) * 0xbf58476d1ce4e5b9;
  return n ^ n >> 29;
}

static Real from_bits(uint64_t bits) {
  Real value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static double signed_unit(uint64_t bits) { return (double)(int64_t)bits * 0x1p-63; }

static Real first_argument(uint64_t n, uint64_t count) {
  static const Real SPECIAL[] = {0, INFINITY, NAN, 1, 2, 0.5, LIMIT(MAX), LIMIT(MIN)};
  uint64_t bits = scramble(n), stride = ((uint64_t)1 << 32) / count;
  if (sizeof(Real) == 4 && stride == 1) return from_bits(n);
  if (n < 2 * sizeof SPECIAL / sizeof *SPECIAL) return n % 2 ? -SPECIAL[n / 2] : SPECIAL[n / 2];
  if (sizeof(Real) == 4) return from_bits((n << 32) / count + bits % stride);
  if (n % 4 == 0) return from_bits(bits);
  if (n % 4 == 1) return 1 + ldexp(signed_unit(bits), -(int)(n / 4 % 40));
  return ldexp(signed_unit(bits), 17 - (int)(n / 4 % (n % 4 == 2 ? 20 : 70)));
}

// An exponent mostly keeps the power within the type's range, and is whole for most negative bases.
static Real second_argument(Function f, Real x, uint64_t n) {
  uint64_t bits = scramble(~n);
  if (f != POW || n % 8 == 0) return from_bits(bits);
  Real y = (Real)signed_unit(bits) * (LIMIT(MAX_EXP) + LIMIT(MANT_DIG)) / log2(fabs(x));
  return n % 8 == 1 || (x < 0 && n % 8 > 2) ? rint(y) : y;
}

// ---- Errors ----

static Exact exact_value(Function f, Exact x, Exact y) {
  switch (f) {
  case EXP: return x > 12000 ? INFINITY : x < -12000 ? 0 : exp(x);
  case LOG: return x < 0 ? NAN : log(x);
  case TANH: return tanh(x);
  case ERF: return erf(x);
  case SIN: return fabs(x) > 1e5 && isfinite(x) ? 0 : sin(x);
  case COS: return fabs(x) > 1e5 && isfinite(x) ? 0 : cos(x);
  case SQRT: return x < 0 ? NAN : sqrt(x);
  case RSQRT: return x < 0 ? NAN : 1 / sqrt(x);
  case POW: return pow(x, y);
  default: return x / y;
  }
}

// Infinity counts as the next power of two, so that an overflow may come a little early or late.
static Exact within_range(Exact value) {
  const Exact end = (Exact)LIMIT(MAX) / (1 - (Exact)LIMIT(EPSILON) / 2);
  return value > end ? end : value < -end ? -end : value;
}

// What an error is measured in, for a result that should be `want`.
static Exact unit_of(Function f, Real x, Exact want) {
  if (is_periodic(f)) return 1;
  Real nearest = fabs((Real)want);
  nearest = nearest > LIMIT(MAX) ? LIMIT(MAX) : nearest < LIMIT(MIN) ? LIMIT(MIN) : nearest;
  uint64_t bits = 0;
  memcpy(&bits, &nearest, sizeof nearest);
  Exact ulp = (Exact)from_bits(bits >> (LIMIT(MANT_DIG) - 1) << (LIMIT(MANT_DIG) - 1));
  return ulp * LIMIT(EPSILON) * (f == EXP && fabs(x) < 1000 ? 1 + fabs(x) / 2 : 1);
}

typedef struct {
  Real x[BATCH], y[BATCH], got[BATCH];
  Exact want[BATCH], unit[BATCH];
} Batch;

static bool is_subnormal(Real value) { return value != 0 && fabs(value) < LIMIT(MIN); }

static double error_of(Function f, const Batch *b, int n, bool may_flush) {
  Exact want = b->want[n], got = b->got[n];
  if (may_flush && (is_subnormal(b->x[n]) || (f >= POW && is_subnormal(b->y[n])))) return 0;
  if (isnan(want) || isnan(got)) return isnan(want) && isnan(got) ? 0 : INFINITY;
  if (is_periodic(f) && fabs(got) > 1) return INFINITY;
  if (is_periodic(f) && fabs(b->x[n]) > 1e5) return 0;
  if (!is_periodic(f) && (isinf(want) || want == 0)) return got == want ? 0 : INFINITY;
  // A result that is subnormal within the bound may be flushed.
  if (may_flush && got == 0 && fabs(want) - bound_of(f) * b->unit[n] < LIMIT(MIN)) return 0;
  return (double)(fabs(within_range(got) - within_range(want)) / b->unit[n]);
}

// ---- The sweep ----

typedef struct {
  const char *path;
  const KilnLibrary *library;
  KilnInstance *instance;
  double worst;
  Real x, y, got; // where that was
} Subject;

static void check(KilnContext *context, KilnStatus status) {
  if (!status) return;
  fprintf(stderr, "error: %s\n", kiln_context_message(context));
  exit(1);
}

static void try_batch(KilnContext *context, Subject *s, Function f, Batch *b, int64_t length) {
  DLTensor x = {b->x, {kDLCPU, 0}, 1, {kDLFloat, 8 * sizeof(Real), 1}, &length, NULL, 0};
  DLTensor y = x, z = x;
  y.data = b->y, z.data = memset(b->got, 0x5a, sizeof b->got);
  check(context, kiln_instance_launch(s->instance, (const DLTensor *[]){&x, &y, &z}, 3));
  bool may_flush = kiln_instance_adapter(s->instance)->backend != KILN_BACKEND_CPU;
  for (int n = 0; n < length; n++) {
    double error = error_of(f, b, n, may_flush);
    if (!(error <= s->worst)) s->worst = error, s->x = b->x[n], s->y = b->y[n], s->got = b->got[n];
  }
}

static bool sweep(KilnContext *context, Subject *subjects, Function f, uint64_t count) {
  static Batch b;
  for (Subject *s = subjects; s->library; s++) {
    const KilnKernel *kernel = kiln_library_find(s->library, NAMES[f]);
    check(context, kiln_instance_create(context, kernel, NULL, 0, &s->instance));
    s->worst = 0;
  }
  for (uint64_t done = 0; done < count;) {
    int length = 0;
    for (; length < BATCH && done < count; length++, done++) {
      Real x = b.x[length] = first_argument(done, count);
      Real y = b.y[length] = f >= POW ? second_argument(f, x, done) : 0;
      b.unit[length] = unit_of(f, x, b.want[length] = exact_value(f, x, y));
    }
    for (Subject *s = subjects; s->library; s++) try_batch(context, s, f, &b, length);
  }
  bool ok = true;
  for (Subject *s = subjects; s->library; s++) {
    bool holds = s->worst <= bound_of(f);
    printf("%-5s %-14s %-9.3g (%a, %a) gives %a%s\n", NAMES[f], s->path, s->worst, s->x, s->y,
           s->got, holds ? "" : ": PAST THE BOUND");
    kiln_instance_destroy(s->instance);
    ok &= holds;
  }
  return !fflush(stdout) && ok;
}

int main(int argc, char **argv) {
  Subject subjects[MAX_LIBRARIES + 1] = {0};
  if (argc < 3 || argc - 2 > MAX_LIBRARIES) return 2;
  for (int n = 2; n < argc; n++) {
    void *handle = dlopen(argv[n], RTLD_NOW);
    subjects[n - 2] = (Subject){argv[n], handle ? dlsym(handle, "kiln_library") : NULL};
    if (!subjects[n - 2].library) return fprintf(stderr, "error: %s\n", dlerror()), 1;
  }
  KilnContext *context;
  KilnOptions options = KILN_OPTIONS_INIT;
  options.threads = 1;
  KilnStatus status = kiln_context_create(&options, &context);
  check(context, status);
  bool ok = true;
  for (Function f = EXP; f < FUNCTION_COUNT; f++)
    ok &= sweep(context, subjects, f, strtoull(argv[1], NULL, 0));
  kiln_context_destroy(context);
  return !ok;
}
