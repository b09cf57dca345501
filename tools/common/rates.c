// Measures what the static cost model needs to know of a device, by timing two gauge kernels.
#include "runtime/cpu/machine.h"
#include "tools/common/stand.h"
#include "tools/common/timing.h"
#include <math.h>
#include <string.h>

// Elements. A copy must overflow the last cache, and arithmetic must outlast a launch.
enum { CPU_COPY = 1 << 23, GPU_COPY = 1 << 25, CPU_ARITHMETIC = 1 << 17, GPU_ARITHMETIC = 1 << 23 };
enum { TINY = 64, TURNS = 3, GPU_WORKERS = 1024 };

typedef struct {
  double launch_ns, transfer_ns; // the second is for fetching `y`
  bool is_gpu;
} Reading;

static bool take_reading(Launcher *launcher, Reading *reading) {
  double turns[TURNS];
  int batch;
  if (!open_launcher(launcher) || !launch_and_wait(launcher, 1) || !choose_batch(launcher, &batch))
    return false;
  for (int n = 0; n < TURNS; n++)
    if (!time_turn(launcher, batch, &turns[n])) return false;
  double start = now_ns();
  if (!fetch_outputs(launcher)) return false;
  *reading = (Reading){median_in(turns, TURNS), fmax(now_ns() - start, 1),
                       strcmp(launcher_adapter(launcher)->device_type, "cpu") != 0};
  return true;
}

static bool read_gauge(Stand *stand, KilnContext *context, const KilnKernel *gauge,
                       int64_t elements, Reading *reading) {
  Array x = {.name = "x", .type = {kDLFloat, 32, 1}, .shape = {1, {elements}}}, arrays[] = {x, x};
  Values values = {.kernel = gauge, .sizes = &elements, .arrays = arrays};
  Launcher launcher = {
      .arena = stand->arena, .values = &values, .context = context, .kernel = gauge};
  bool ok = allocate_array(&arrays[0]) && allocate_array(&arrays[1]);
  if (ok) {
    for (int n = 0; n < 2; n++) memset(arrays[n].data, 0, array_bytes(&x));
    ok = take_reading(&launcher, reading);
    close_launcher(&launcher);
  }
  free_array(&arrays[0]);
  free_array(&arrays[1]);
  return ok;
}

static int workers_of(const Stand *stand, bool is_gpu) {
  if (is_gpu) return GPU_WORKERS;
  return stand->options->threads ? (int)stand->options->threads : kiln_cpu_default_threads();
}

json_t *measure_rates(Stand *stand, KilnContext *context) {
  const KilnKernel *copy = stand->load_gauge(stand, GAUGE_COPY),
                   *arithmetic = stand->load_gauge(stand, GAUGE_ARITHMETIC);
  Reading tiny, large, busy;
  if (!copy || !arithmetic || !read_gauge(stand, context, copy, TINY, &tiny)) return NULL;
  int copied = tiny.is_gpu ? GPU_COPY : CPU_COPY,
      computed = tiny.is_gpu ? GPU_ARITHMETIC : CPU_ARITHMETIC;
  if (!read_gauge(stand, context, copy, copied, &large) ||
      !read_gauge(stand, context, arithmetic, computed, &busy))
    return NULL;
  double bytes = (double)sizeof(float) * copied;
  return json_pack("{s:f, s:f, s:f, s:f, s:i}", "bytes_per_ns", 2 * bytes / large.launch_ns,
                   "ops_per_ns", (double)GAUGE_OPERATIONS * computed / busy.launch_ns, "launch_ns",
                   tiny.launch_ns, "transfer_bytes_per_ns",
                   stand->backend == KILN_BACKEND_CPU ? 0 : bytes / large.transfer_ns, "workers",
                   workers_of(stand, tiny.is_gpu));
}
