#include "tools/store/edges.h"

#include "ir/walk.h"
#include "tools/common/random.h"
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

// In ULP. Rounding may swallow the smaller one whole, where the kernel is nearly flat at first.
static const int NUDGES[] = {4, 64};

static const char *const CASE_NAMES[CASE_COUNT] = {
    [CASE_GIVEN] = "given",
    [CASE_RESEEDED] = "reseeded",
    [CASE_ZEROS] = "zeros",
    [CASE_UNITS] = "units",
    [CASE_NAN] = "nan",
    [CASE_INFINITIES] = "infinities",
    [CASE_INTEGER_LIMITS] = "integer-limits",
};

const char *case_name(CaseKind kind) { return CASE_NAMES[kind]; }

// ---- Inputs ----

// Scalars may shape tensors, and integers that the user gave are likely to be subscripts.
static bool changes(const Case *c, CaseKind kind, int n) {
  const KilnParamDef *param = &c->values.kernel->params[n];
  if (param->role == KILN_ABI_SCALAR || param->role == KILN_ABI_RESULT) return false;
  Kind element = kind_of(param_type(param));
  if (element == KIND_FLOAT) return kind != CASE_INTEGER_LIMITS;
  if (kind == CASE_INTEGER_LIMITS) return element == KIND_INTEGER;
  return kind <= CASE_ZEROS && !find_setting(c->options->arguments, param->name);
}

// Huge floats cancel with errors far past any tolerance, however right the code is.
static bool makes_floats_of_integers(const Kernel *kernel) {
  Arena scratch = {0};
  Nodes casts = nodes_with_op(&scratch, kernel->body, OP_CAST);
  bool found = false;
  FOR_EACH (cast, casts) {
    const Node *from = (*cast)->args[0];
    found |= is_float((*cast)->type) && is_integer(from->type) && from->uses & USES_MEMORY;
  }
  arena_free(&scratch);
  return found;
}

bool case_applies(const Case *given, CaseKind kind) {
  if (kind == CASE_INTEGER_LIMITS && makes_floats_of_integers(given->interpreter->kernel))
    return false;
  for (int n = 0; n < given->values.kernel->param_count; n++)
    if (changes(given, kind, n) && shape_count(given->values.arrays[n].shape)) return true;
  return false;
}

static void set_real(Array *array, int64_t position, double value) {
  set_element(array->type, array->data, position, (Number){.real = value});
}

// The small value is far enough from the subnormals, which a GPU may flush, for its cube to be too.
static double small_value(DLDataType type) {
  return type.code == kDLFloat && type.bits == 16 ? 0x1p-12 : 0x1p-40;
}

// Replaces about half of the elements.
static void mix_in_edges(Array *array, uint64_t seed) {
  DLDataType type = array->type;
  __int128 most = ((__int128)1 << (type.bits - (type.code == kDLInt))) - 1;
  __int128 least = type.code == kDLInt ? -most - 1 : 0;
  const Number integers[] = {{least}, {most}, {least + 1}, {most - 1}, {0}, {least ? -1 : 1}};
  const double reals[COUNT_OF(integers)] = {0, -0.0, 1, -1, small_value(type), -small_value(type)};
  for (int64_t n = 0, count = shape_count(array->shape); n < count; n++) {
    int pick = (int)(hash_mix(seed, (uint64_t)n) % (uint64_t)(2 * COUNT_OF(integers)));
    if (pick >= COUNT_OF(integers)) continue;
    if (kind_of(type) == KIND_FLOAT)
      set_real(array, n, reals[pick]);
    else
      set_element(type, array->data, n, integers[pick]);
  }
}

// NaN and the infinities are few, so that most outputs stay finite, and some are at the corners,
// which a sampled check looks at. Tensors take turns, so that one's do not hide another's.
static void change_input(Array *array, CaseKind kind, uint64_t seed, int turn) {
  int64_t count = shape_count(array->shape), ends[] = {0, count - 1};
  if (!count) return;
  int64_t anywhere = (int64_t)(hash_mix(seed, (uint64_t)turn) % (uint64_t)count);
  switch (kind) {
  case CASE_RESEEDED: fill_random(array, seed + 1); break;
  case CASE_ZEROS: memset(array->data, 0, array_bytes(array)); break;
  case CASE_NAN: set_real(array, turn < COUNT_OF(ends) ? ends[turn] : anywhere, NAN); break;
  case CASE_INFINITIES:
    set_real(array, anywhere, turn % 2 ? -INFINITY : INFINITY);
    set_real(array, ends[turn % 2], turn % 2 ? INFINITY : -INFINITY);
    break;
  default: mix_in_edges(array, hash_mix(seed, (uint64_t)turn));
  }
}

// Where a launch takes parameter number `n` from.
static Array *input_of(const Values *values, int n) {
  bool is_inout = values->kernel->params[n].role == KILN_ABI_INOUT;
  return is_inout ? &values->starts[n] : &values->arrays[n];
}

static bool copy_case(const Case *from, Arena *arena, Case *to) {
  int count = from->values.kernel->param_count;
  *to = *from;
  to->arena = arena;
  to->values.weights = (Weights){0}; // the files stay the original's, which alone may close them
  to->values.arrays = NEW(arena, Array, count);
  to->values.starts = NEW(arena, Array, count);
  for (int n = 0; n < count; n++) {
    if (!copy_array(&from->values.arrays[n], &to->values.arrays[n])) return false;
    if (from->values.kernel->params[n].role != KILN_ABI_INOUT) continue;
    if (!copy_array(&from->values.arrays[n], &to->values.starts[n])) return false;
    restore_inout(&from->values, n, &to->values.starts[n]);
  }
  return true;
}

bool derive_case(const Case *given, CaseKind kind, Case *derived) {
  if (!copy_case(given, derived->arena, derived)) return false;
  for (int n = 0, turn = 0; n < given->values.kernel->param_count; n++)
    if (changes(given, kind, n))
      change_input(input_of(&derived->values, n), kind, (uint64_t)given->options->seed, turn++);
  return true;
}

// ---- The oracle, in a child process, so that a loop that never ends can be stopped ----

static _Noreturn void answer_in_child(const Case *c, int pipe_end) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGPROF, SIG_DFL);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = c->oracle_seconds}, NULL);
  close(STDERR_FILENO); // a fault here is the case's, and not the user's
  FILE *out = fdopen(pipe_end, "wb");
  Expected expected;
  if (!out || !make_expected(c->arena, c->interpreter, &c->values, false, &expected))
    _exit(EXIT_FAILURE);
  fwrite(&expected, sizeof expected, 1, out);
  for (const ExpectedParam *param = expected.params;
       param < expected.params + c->values.kernel->param_count; param++) {
    fwrite(param, sizeof *param, 1, out);
    FOR_EACH (sample, param->samples) fwrite(sample, sizeof *sample, 1, out);
  }
  _exit(fclose(out) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static bool read_answer(const Case *c, FILE *in, Expected *expected) {
  if (fread(expected, sizeof *expected, 1, in) != 1) return false;
  int count = c->values.kernel->param_count;
  expected->params = NEW(c->arena, ExpectedParam, count);
  for (ExpectedParam *param = expected->params; param < expected->params + count; param++) {
    if (fread(param, sizeof *param, 1, in) != 1) return false;
    size_t samples = (size_t)(param->samples.capacity = param->samples.count);
    param->samples.items = NEW(c->arena, Sample, samples);
    if (samples && fread(param->samples.items, sizeof(Sample), samples, in) != samples)
      return false;
  }
  return true;
}

const char *ask_about_derived(const Case *derived, Expected *expected) {
  int ends[2], status = 0;
  if (pipe(ends)) return "the oracle could not be started";
  pid_t child = fork();
  if (!child) answer_in_child(derived, ends[1]);
  close(ends[1]);
  FILE *in = fdopen(ends[0], "rb");
  if (!in) bug("certify", "there is no memory for a stream");
  bool answered = read_answer(derived, in, expected);
  fclose(in);
  if (child < 0) return "the oracle could not be started";
  waitpid(child, &status, 0);
  if (answered) return NULL;
  if (!WIFSIGNALED(status)) return "the kernel faults on these inputs in the oracle too";
  return WTERMSIG(status) == SIGPROF ? "the kernel does not end on these inputs in the oracle"
                                     : "the oracle was killed";
}

// ---- Ill-conditioned elements ----

// Whole numbers stay, or a wrong answer at one would pass for a discontinuity. So do 16-bit floats,
// which are computed with as f32.
static void nudge(Array *array, int ulps, uint64_t seed) {
  if (kind_of(array->type) != KIND_FLOAT || array->type.bits == 16) return;
  double step = ulps * (array->type.bits == 32 ? 0x1p-24 : 0x1p-53);
  for (int64_t n = 0, count = shape_count(array->shape); n < count; n++) {
    double value = get_element(array->type, array->data, n).real;
    if (value != rint(value))
      set_real(array, n, value * (hash_mix(seed, (uint64_t)n) & 1 ? 1 + step : 1 - step));
  }
}

static bool is_steady(const KilnParamDef *param, const Sample *sample, const Sample *nudged) {
  if (!nudged) return false;
  if (sample->bits == nudged->bits) return true;
  if (kind_of(param_type(param)) != KIND_FLOAT) return false;
  double a = get_element(param_type(param), &sample->bits, 0).real;
  double b = get_element(param_type(param), &nudged->bits, 0).real;
  return (isnan(a) && isnan(b)) ||
         2 * fabs(a - b) <= param->abs_tolerance + param->rel_tolerance * fabs(a);
}

static void keep_steady(Arena *scratch, const KilnParamDef *param, ExpectedParam *own,
                        const ExpectedParam *nudged) {
  Map at = {.arena = scratch};
  FOR_EACH (sample, nudged->samples) map_put(&at, (uint64_t)sample->position, sample);
  int kept = 0;
  FOR_EACH (sample, own->samples) {
    if (is_steady(param, sample, map_get(&at, (uint64_t)sample->position)))
      own->samples.items[kept++] = *sample;
  }
  own->exempt += own->samples.count - kept;
  own->samples.count = kept;
}

bool exempt_unstable(const Case *derived, Expected *expected) {
  const KilnKernel *kernel = derived->values.kernel;
  bool ok = true;
  for (int run = 0; ok && run < COUNT_OF(NUDGES); run++) {
    Arena scratch = {0};
    Case nudged;
    Expected other;
    ok = copy_case(derived, &scratch, &nudged);
    for (int n = 0; ok && n < kernel->param_count; n++)
      if (changes(derived, CASE_UNITS, n))
        nudge(input_of(&nudged.values, n), NUDGES[run], hash_mix((uint64_t)run, (uint64_t)n));
    if (ok && !ask_about_derived(&nudged, &other))
      for (int n = 0; n < kernel->param_count; n++)
        keep_steady(&scratch, &kernel->params[n], &expected->params[n], &other.params[n]);
    free_values(&nudged.values);
    arena_free(&scratch);
  }
  return ok;
}
