// The CPU driver. Device memory is host memory, and a plan's stages run as it launches them, so a
// launch is over when it returns.

#include "runtime/cpu/machine.h"
#include "runtime/cpu/workers.h"
#include "runtime/descriptors.h"
#include "runtime/tensor.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
  ALIGNMENT = 256,
  HUGE_PAGE = 2 << 20,
  // From this size, rounding up to whole huge pages wastes at most a third.
  HUGE_FROM = 2 * HUGE_PAGE,
};

typedef struct {
  KilnDevice base;
  uint64_t features;
  int32_t threads;
  Workers *workers; // started by the first stage that has two tasks
  char *scratch;
  int64_t scratch_stride;
  int32_t scratch_threads;
} Cpu;

typedef struct {
  KilnProgram base;
  uint32_t fault;
} CpuProgram;

static int32_t count_threads(const KilnContext *context) {
  int32_t asked = kiln_options(context)->threads;
  return asked ? asked : kiln_cpu_default_threads();
}

static void describe(KilnAdapter *adapter, int32_t threads) {
  *adapter = (KilnAdapter){.backend = KILN_BACKEND_CPU, .number = 1, .device_type = "cpu"};
  kiln_cpu_identify(adapter);
  snprintf(adapter->driver, sizeof adapter->driver, "kiln");
  snprintf(adapter->driver_info, sizeof adapter->driver_info, "%d thread%s", threads,
           threads == 1 ? "" : "s");
}

static KilnStatus list_cpu(KilnContext *context) {
  KilnAdapter adapter;
  describe(&adapter, count_threads(context));
  return kiln_add_adapter(context, &adapter);
}

static KilnStatus open_cpu(KilnContext *context, int32_t number, KilnDevice **device) {
  if (number > 1)
    return kiln_fail(context, KILN_UNAVAILABLE, "there is no cpu adapter %d, only 1", number);
  Cpu *cpu = kiln_host_allocate(context, sizeof *cpu);
  if (!cpu) return KILN_OUT_OF_MEMORY;
  cpu->base.context = context;
  cpu->features = kiln_cpu_features();
  cpu->base.workers = cpu->threads = count_threads(context);
  describe(&cpu->base.adapter, cpu->threads);
  *device = &cpu->base;
  return KILN_OK;
}

static void close_cpu(KilnDevice *device) {
  Cpu *cpu = (Cpu *)device;
  if (cpu->workers) kiln_workers_stop(cpu->workers);
  kiln_host_release(device->context, cpu->scratch);
  kiln_host_release(device->context, cpu);
}

// How the host's own allocator backs its memory is left to the host.
static KilnStatus allocate(KilnDevice *device, int64_t bytes, uint64_t *address) {
  bool huge = bytes >= HUGE_FROM && !kiln_options(device->context)->allocate;
  void *memory =
      kiln_host_allocate_aligned(device->context, (size_t)bytes, huge ? HUGE_PAGE : ALIGNMENT);
  if (!memory) return KILN_OUT_OF_MEMORY;
  if (huge) madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
  *address = (uintptr_t)memory;
  return KILN_OK;
}

static void release(KilnDevice *device, uint64_t address) {
  kiln_host_release(device->context, host_pointer(address));
}

static KilnStatus upload(KilnDevice *device, uint64_t address, const void *from, int64_t bytes) {
  (void)device;
  memmove(host_pointer(address), from, (size_t)bytes);
  return KILN_OK;
}

static KilnStatus download(KilnDevice *device, uint64_t address, void *to, int64_t bytes) {
  return upload(device, (uintptr_t)to, host_pointer(address), bytes);
}

static KilnStatus grow_scratch(Cpu *cpu, int64_t bytes, int32_t threads) {
  if (bytes < cpu->scratch_stride) bytes = cpu->scratch_stride;
  if (threads < cpu->scratch_threads) threads = cpu->scratch_threads;
  if (bytes > INT64_MAX / threads - ALIGNMENT)
    return kiln_fail(cpu->base.context, KILN_OUT_OF_MEMORY,
                     "out of host memory: the size of a stage's scratch memory overflows");
  int64_t stride = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
  uint64_t address;
  KilnStatus status = allocate(&cpu->base, stride * threads, &address);
  if (status) return status;
  kiln_host_release(cpu->base.context, cpu->scratch);
  cpu->scratch = host_pointer(address);
  cpu->scratch_stride = stride;
  cpu->scratch_threads = threads;
  return KILN_OK;
}

static int32_t launch_stage(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                            const uint64_t *args) {
  CpuProgram *program = (CpuProgram *)queue;
  Cpu *cpu = (Cpu *)program->base.device;
  if (tasks <= 0) return KILN_OK;
  int32_t threads = tasks == 1 ? 1 : cpu->threads;
  KilnStatus status = KILN_OK;
  if ((uint64_t)scratch_bytes > (uint64_t)cpu->scratch_stride || threads > cpu->scratch_threads)
    status = grow_scratch(cpu, scratch_bytes < 0 ? INT64_MAX : scratch_bytes, threads);
  if (!status && threads > 1 && !cpu->workers)
    status = kiln_workers_start(cpu->base.context, threads, &cpu->workers);
  if (status) return status;

  KilnCpuStage *run =
      stage == KILN_CPU_INTERPRETER ? kiln_cpu_interpret : program->base.variant->stages[stage].run;
  if (threads == 1) {
    run(args, 0, tasks, cpu->scratch, &program->fault);
  } else {
    Job job = {run, args, tasks, cpu->scratch, cpu->scratch_stride, &program->fault};
    kiln_workers_run(cpu->workers, &job);
  }
  uint32_t site = program->fault;
  if (site == KILN_NO_FAULT) return KILN_OK;
  program->fault = KILN_NO_FAULT;
  return kiln_fail_at(&program->base, site);
}

static int32_t fetch(KilnQueue *queue, uint64_t address, int32_t bytes, uint64_t *value) {
  (void)queue;
  *value = 0;
  memcpy(value, host_pointer(address), (size_t)bytes);
  return KILN_OK;
}

static KilnStatus load(KilnDevice *device, const KilnVariantDef *variant, KilnProgram **out) {
  KilnStatus status = kiln_cpu_check_features(device->context, ((Cpu *)device)->features, variant);
  if (status) return status;
  CpuProgram *program = kiln_host_allocate(device->context, sizeof *program);
  if (!program) return KILN_OUT_OF_MEMORY;
  program->base.queue.launch = launch_stage;
  program->base.queue.fetch = fetch;
  program->fault = KILN_NO_FAULT;
  *out = &program->base;
  return KILN_OK;
}

static void unload(KilnProgram *program) { kiln_host_release(program->device->context, program); }

static KilnStatus run_plan(KilnProgram *program, KilnPlan *plan, const uint64_t *args,
                           int32_t count) {
  (void)count;
  return (KilnStatus)plan(&program->queue, args);
}

static KilnStatus wait_for(KilnProgram *program) {
  (void)program;
  return KILN_OK;
}

const KilnDriver kiln_cpu_driver = {
    .backend = KILN_BACKEND_CPU,
    .memory = kDLCPU,
    .list = list_cpu,
    .open = open_cpu,
    .close = close_cpu,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .load = load,
    .unload = unload,
    .run = run_plan,
    .wait = wait_for,
};
