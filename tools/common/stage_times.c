// Times each stage of a kernel, by standing between its plan and the driver's queue and waiting
// after every launch. Those waits slow a GPU down, so the times only share out the kernel's own.
#include "runtime/driver.h"
#include "tools/common/stand.h"
#include "tools/common/timing.h"
#include <math.h>

enum { ROUNDS = 3 };

typedef struct {
  double ns, launches;
  bool prepares;
} StageTime;

typedef struct {
  KilnVariantDef variant; // first: a queue leads to it, and so to the whole
  KilnPlan *prepare, *launch;
  KilnQueue driver;
  uint64_t word; // on a GPU, an address to fetch from
  double wait_ns;
  StageTime *times; // by stage
} Watch;

static Watch *watch_of(const KilnQueue *queue) {
  return (Watch *)((const KilnProgram *)queue)->variant;
}

static int32_t wait_for_device(KilnQueue *queue) {
  const Watch *watch = watch_of(queue);
  uint64_t value;
  return watch->word ? queue->fetch(queue, watch->word, sizeof value, &value) : 0;
}

static int32_t watched_launch(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                              const uint64_t *args) {
  Watch *watch = watch_of(queue);
  double start = now_ns();
  int32_t status = watch->driver.launch(queue, stage, tasks, scratch_bytes, args);
  if (!status) status = wait_for_device(queue);
  double taken = now_ns() - start;
  watch->times[stage].ns += fmax(taken - watch->wait_ns, taken / 10);
  watch->times[stage].launches++;
  return status;
}

static int32_t watch_plan(KilnPlan *plan, KilnQueue *queue, const uint64_t *args) {
  Watch *watch = watch_of(queue);
  int32_t status = wait_for_device(queue);
  double start = now_ns();
  if (status || (status = wait_for_device(queue))) return status;
  watch->wait_ns = now_ns() - start;
  watch->driver = *queue;
  queue->launch = watched_launch;
  status = plan(queue, args);
  queue->launch = watch->driver.launch;
  return status;
}

static int32_t watched_prepare(KilnQueue *queue, const uint64_t *args) {
  Watch *watch = watch_of(queue);
  int32_t status = watch_plan(watch->prepare, queue, args);
  for (int n = 0; n < watch->variant.stage_count; n++)
    watch->times[n].prepares = watch->times[n].launches > 0;
  return status;
}

static int32_t watched_launch_plan(KilnQueue *queue, const uint64_t *args) {
  return watch_plan(watch_of(queue)->launch, queue, args);
}

// The first round only warms up.
static bool run_watched(Launcher *launcher, Watch *watch) {
  KilnStatus status = kiln_instance_create(launcher->context, launcher->kernel, launcher->args,
                                           launcher->kernel->param_count, &launcher->instance);
  bool ok = !status;
  for (int round = 0; ok && round <= ROUNDS; round++) {
    for (int n = 0; round == 1 && n < watch->variant.stage_count; n++)
      if (!watch->times[n].prepares) watch->times[n] = (StageTime){0};
    ok = restore_inouts(launcher) && launch_and_wait(launcher, 1);
  }
  kiln_instance_destroy(launcher->instance);
  return ok || status == KILN_UNSUPPORTED;
}

static void share_out(const Watch *watch, double total_ns, json_t *stages) {
  double sum = 0;
  for (int n = 0; n < watch->variant.stage_count; n++)
    sum += watch->times[n].prepares ? 0 : watch->times[n].ns / ROUNDS;
  json_t *stage;
  size_t at;
  json_array_foreach(stages, at, stage) {
    double number = member_number(stage, "number");
    if (number < 0 || number >= watch->variant.stage_count) continue;
    StageTime time = watch->times[(int)number];
    if (time.ns)
      json_object_set_new(
          stage, "median_ns",
          json_real(time.ns / time.launches * (time.prepares ? 1 : total_ns / sum)));
  }
}

bool time_stages(const Launcher *launcher, double total_ns, json_t *stages) {
  KilnKernel kernel = *launcher->kernel;
  Watch watch = {kernel.variants[0], kernel.variants[0].prepare, kernel.variants[0].launch};
  if (watch.variant.route == KILN_ABI_INTERPRETER) return true;
  DLTensor word = {.dtype = {kDLUInt, 64, 1}};
  if (launches_on_gpu(launcher) &&
      kiln_tensor_allocate(launcher->context, launcher_adapter(launcher)->backend, &word))
    return false;
  watch.word = (uintptr_t)word.data;
  watch.times = NEW(launcher->arena, StageTime, watch.variant.stage_count);
  watch.variant.launch = watched_launch_plan;
  if (watch.prepare) watch.variant.prepare = watched_prepare;
  kernel.variants = &watch.variant;
  kernel.variant_count = 1;
  Launcher own = *launcher;
  own.kernel = &kernel;
  bool ok = run_watched(&own, &watch);
  kiln_tensor_free(launcher->context, &word);
  if (ok) share_out(&watch, total_ns, stages);
  return ok;
}
