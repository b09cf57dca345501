#include "tools/observe.h"

#include "ir/walk.h"
#include "passes/record_timeline.h"
#include "runtime/context.h"
#include "tools/common/errors.h"
#include "tools/common/profile.h"
#include "tools/common/timing.h"
#include "tools/common/trace.h"
#include <time.h>

// ---- Profiles ----

typedef struct {
  KilnVariantDef variant; // first, so that a program which runs this variant leads to the whole
  KilnQueue queue;        // the driver's
  int64_t *runs;          // for each stage
} Counting;

static int32_t count_launch(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                            const uint64_t *args) {
  const Counting *counting = (const Counting *)((KilnProgram *)queue)->variant;
  counting->runs[stage] += tasks > 0;
  return counting->queue.launch(queue, stage, tasks, scratch_bytes, args);
}

// Only a loop runs a stage twice, and then its body is a window that ran at least as often.
static bool write_counts(const Counting *counting, const char *kernel, Output *output) {
  int64_t all = 0, most = 0;
  for (int n = 0; n < counting->variant.stage_count; n++) {
    all += counting->runs[n];
    if (counting->runs[n] > most) most = counting->runs[n];
  }
  write_profile(output->file, kernel, all, most, most > 1 ? most : 0);
  return close_output(output);
}

bool save_profile(const Original *original, const char *path, Outputs *outputs) {
  Trial trial = {0};
  Counting counting;
  Output *output = open_output(outputs, path);
  bool ok = output && open_trial(original, ROUTE_DISPATCH, false, &trial);
  if (ok) {
    KilnProgram *program = kiln_instance_program(trial.launcher.instance);
    counting = (Counting){*program->variant, program->queue,
                          NEW(outputs->arena, int64_t, program->variant->stage_count)};
    program->variant = &counting.variant;
    program->queue.launch = count_launch;
    ok = launch_and_wait(&trial.launcher, 1) &&
         write_counts(&counting, trial.launcher.kernel->name, output);
  }
  close_trial(&trial);
  return ok;
}

// ---- Timelines ----

// The device's clock is measured against the host's over this long, so that the time which a launch
// takes to start hardly counts.
enum { CALIBRATION_NS = 100 * 1000 * 1000 };

typedef struct {
  double host_ns; // when the launch began
  uint64_t tasks; // that ran, which may be more than there are spans
  Span *spans;
  int64_t count;
} Recording;

static bool moved(const KilnDevice *device, KilnStatus status) {
  return !status || fail_with("%s", kiln_context_message(device->context));
}

// Keeps up to `most` spans. The kernel has been launched before, so its pool is there.
static bool record(Launcher *launcher, int64_t most, Recording *out) {
  KilnProgram *program = kiln_instance_program(launcher->instance);
  KilnDevice *device = program->device;
  uint64_t pool = program->pools[KILN_POOL_TIMELINE].address;
  uint32_t tasks = 0;
  if (!restore_inouts(launcher) ||
      !moved(device, device->driver->upload(device, pool, &tasks, sizeof tasks)))
    return false;
  out->host_ns = now_ns();
  if (!launch_and_wait(launcher, 1) ||
      !moved(device, device->driver->download(device, pool, &tasks, sizeof tasks)))
    return false;
  out->tasks = tasks;
  out->count = tasks < most ? tasks : most;
  out->spans = NEW(launcher->arena, Span, out->count);
  return !out->count ||
         moved(device, device->driver->download(device, pool + TIMELINE_HEAD_BYTES, out->spans,
                                                out->count * (int64_t)sizeof(Span)));
}

// Both measured launches follow a pause, so that they are equally slow to start.
static bool measure_clock(Launcher *launcher, double *ns_per_tick) {
  Recording marks[2];
  for (int n = 0; n < 2; n++) {
    nanosleep(&(struct timespec){.tv_nsec = n ? CALIBRATION_NS : CALIBRATION_NS / 20}, NULL);
    if (!record(launcher, 1, &marks[n])) return false;
  }
  bool has_moved =
      marks[0].count && marks[1].count && marks[1].spans->start > marks[0].spans->start;
  *ns_per_tick = has_moved ? (marks[1].host_ns - marks[0].host_ns) /
                                 (double)(marks[1].spans->start - marks[0].spans->start)
                           : 1;
  return true;
}

static const char **opcode_names(Arena *arena, const Trial *trial, int *count) {
  const KilnVariantDef *loaded = launcher_variant(&trial->launcher);
  const Kernel *kernel = trial->variants.items[loaded - trial->launcher.kernel->variants].kernel;
  Nodes clocks = nodes_with_op(arena, kernel->body, OP_CLOCK);
  *count = 0;
  FOR_EACH (clock, clocks)
    if ((*clock)->imm >= *count) *count = (int)(*clock)->imm + 1;
  const char **names = NEW(arena, const char *, *count);
  FOR_EACH (clock, clocks) names[(*clock)->imm] = (*clock)->name;
  return names;
}

static bool write_timeline(Trial *trial, Route route, Output *output) {
  Launcher *launcher = &trial->launcher;
  Trace trace = {.kernel = launcher->kernel->name,
                 .target = launcher_target(launcher),
                 .route = route_name(route)};
  Recording recording;
  if (!launch_and_wait(launcher, 1) || !measure_clock(launcher, &trace.ns_per_tick) ||
      !record(launcher, TIMELINE_SPANS, &recording))
    return false;
  trace.names = opcode_names(launcher->arena, trial, &trace.name_count);
  trace.spans = recording.spans;
  trace.count = recording.count;
  trace.dropped = (int64_t)recording.tasks - recording.count;
  if (trace.dropped)
    fprintf(stderr, "%s: warning: the timeline holds only the first %d tasks\n", output->path,
            TIMELINE_SPANS);
  write_trace(launcher->arena, output->file, &trace);
  return close_output(output);
}

_Static_assert(sizeof(Span) == SPAN_WORDS * sizeof(uint64_t), "spans are read as they are written");

bool save_timeline(const Original *original, Route route, const char *path, Outputs *outputs) {
  Trial trial = {0};
  Output *output = open_output(outputs, path);
  bool ok =
      output && open_trial(original, route, true, &trial) && write_timeline(&trial, route, output);
  close_trial(&trial);
  return ok;
}
