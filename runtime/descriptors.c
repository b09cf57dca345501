// Records a plan's launches as descriptors, and has the driver launch the workers that read them.
// The device keeps a copy of the descriptors, so a launch like the last one uploads nothing.
#include "runtime/descriptors.h"

#include "runtime/context.h"
#include <string.h>

enum {
  // A longer queue goes in parts. This holds 5,000 descriptors of ten arguments.
  QUEUE_WORDS = 1 << 16,
  // A large GPU runs about this many groups at once. More do no harm: they find no tickets left.
  GPU_WORKERS = 256,
  // Of a descriptor, for each worker: enough to even out tasks that differ.
  TICKETS_PER_WORKER = 4,
};

// The arguments of `launch_workers`. The last keeps a driver from replaying it for other words.
enum { FIRST, END, UPLOADS, REQUEST_WORDS };

struct KilnDescriptors {
  KilnQueue queue;
  KilnProgram *program;
  KilnBuffer copy; // on a GPU: the counters, and then the words
  size_t copied;   // so many of the first words are as in the copy
  uint64_t uploads;
  size_t first, end; // the words that have not been submitted
  size_t capacity;
  int32_t stage;                          // of the last descriptor
  int64_t tickets, widest, scratch_bytes; // of those: in all, and the most of one descriptor
  uint64_t *args;                         // room for any stage's
  uint64_t words[];
};

static bool is_on_cpu(const KilnProgram *program) {
  return program->variant->backend == KILN_ABI_CPU;
}

static int64_t workers_of(const KilnProgram *program) {
  return program->device->workers ? program->device->workers : GPU_WORKERS;
}

static size_t length_of(const KilnProgram *program, uint64_t stage) {
  return KILN_DESCRIPTOR_ARGS + (size_t)program->variant->stages[stage].arg_count;
}

// The plan that launches a GPU's workers, once for each run of descriptors for one interpreter. A
// driver that cuts long loops short cannot keep a worker alive, so there each descriptor is a
// launch, with a group for each task.
static int32_t launch_workers(KilnQueue *queue, const uint64_t *request) {
  const KilnProgram *program = (KilnProgram *)queue;
  const KilnDescriptors *recorded = program->descriptors;
  const uint64_t *words = recorded->words;
  uint64_t *args = recorded->args, counters = recorded->copy.address;
  bool is_direct = program->device->cuts_loops;
  int32_t status = KILN_OK;
  for (uint64_t at = request[FIRST], last; at < request[END] && !status;) {
    uint64_t stage = words[at + KILN_DESCRIPTOR_STAGE], groups = 0;
    args[KILN_INTERPRETER_QUEUE] = counters + KILN_COUNTERS_BYTES + at * sizeof *words;
    do {
      if (words[at + KILN_DESCRIPTOR_TASKS] > groups) groups = words[at + KILN_DESCRIPTOR_TASKS];
      last = at;
      at += length_of(program, stage);
    } while (!is_direct && at < request[END] && words[at + KILN_DESCRIPTOR_STAGE] == stage);
    args[KILN_INTERPRETER_COUNTERS] = counters;
    args[KILN_INTERPRETER_TICKETS] = is_direct ? 0 : words[last + KILN_DESCRIPTOR_END];
    if (!is_direct && groups > GPU_WORKERS) groups = GPU_WORKERS;
    status = queue->launch(queue, (int32_t)stage, (int64_t)groups, 0, args);
  }
  return status;
}

static KilnStatus submit_to_gpu(KilnDescriptors *recorded) {
  KilnDevice *device = recorded->program->device;
  if (recorded->copied < recorded->end) {
    size_t at = recorded->copied * sizeof(uint64_t);
    KilnStatus status = device->driver->upload(
        device, recorded->copy.address + KILN_COUNTERS_BYTES + at, (char *)recorded->words + at,
        (int64_t)(recorded->end * sizeof(uint64_t) - at));
    if (status) return status;
    recorded->copied = recorded->end;
    recorded->uploads++;
  }
  const uint64_t request[REQUEST_WORDS] = {recorded->first, recorded->end, recorded->uploads};
  return device->driver->run(recorded->program, launch_workers, request, REQUEST_WORDS);
}

static KilnStatus submit_to_cpu(KilnDescriptors *recorded) {
  KilnProgram *program = recorded->program;
  int64_t workers = workers_of(program) < recorded->widest ? workers_of(program) : recorded->widest;
  _Alignas(128) char counters[3 * 128] = {0};
  const uint64_t args[] = {(uintptr_t)&recorded->words[recorded->first],
                           (uintptr_t)program->variant->stages, (uint64_t)recorded->tickets,
                           (uintptr_t)counters};
  return (KilnStatus)program->queue.launch(&program->queue, KILN_CPU_INTERPRETER, workers,
                                           recorded->scratch_bytes, args);
}

static KilnStatus submit(KilnDescriptors *recorded) {
  if (!recorded->tickets) return KILN_OK;
  KilnStatus status = (is_on_cpu(recorded->program) ? submit_to_cpu : submit_to_gpu)(recorded);
  recorded->first = recorded->end;
  recorded->tickets = recorded->widest = recorded->scratch_bytes = 0;
  return status;
}

static void put(KilnDescriptors *recorded, uint64_t word) {
  if (recorded->end < recorded->copied && recorded->words[recorded->end] != word)
    recorded->copied = recorded->end;
  recorded->words[recorded->end++] = word;
}

static int32_t record(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                      const uint64_t *args) {
  KilnDescriptors *recorded = (KilnDescriptors *)queue;
  const KilnProgram *program = recorded->program;
  if (tasks <= 0) return KILN_OK;
  if (tasks > INT32_MAX && !is_on_cpu(program))
    return kiln_fail(program->device->context, KILN_UNSUPPORTED,
                     "a stage has over %d tasks, which is the interpreter's limit", INT32_MAX);
  size_t length = length_of(program, (uint64_t)stage);
  if (recorded->end + length > recorded->capacity) {
    KilnStatus status = submit(recorded);
    if (status) return status;
    recorded->first = recorded->end = 0;
  }
  if (stage != recorded->stage && !is_on_cpu(program)) recorded->tickets = 0;
  recorded->stage = stage;

  int64_t tickets = workers_of(program) * TICKETS_PER_WORKER;
  if (tickets > tasks) tickets = tasks;
  if (tickets > recorded->widest) recorded->widest = tickets;
  if ((uint64_t)scratch_bytes > (uint64_t)recorded->scratch_bytes)
    recorded->scratch_bytes = scratch_bytes;
  put(recorded, (uint64_t)(recorded->tickets += tickets));
  put(recorded, (uint64_t)tasks);
  put(recorded, (uint64_t)stage);
  for (size_t i = KILN_DESCRIPTOR_ARGS; i < length; i++) put(recorded, *args++);
  return KILN_OK;
}

static int32_t fetch(KilnQueue *queue, uint64_t address, int32_t bytes, uint64_t *value) {
  KilnDescriptors *recorded = (KilnDescriptors *)queue;
  KilnDevice *device = recorded->program->device;
  KilnStatus status = submit(recorded);
  if (!status) status = device->driver->wait(recorded->program);
  *value = 0;
  return status ? status : device->driver->download(device, address, value, bytes);
}

static int32_t reserve(KilnQueue *queue, int32_t pool, int64_t bytes, uint64_t *address) {
  KilnQueue *inner = &((KilnDescriptors *)queue)->program->queue;
  return inner->reserve(inner, pool, bytes, address);
}

// The stages before a failed check still run, since one of them may fail first.
static int32_t fail(KilnQueue *queue, int32_t site, int64_t a, int64_t b) {
  KilnDescriptors *recorded = (KilnDescriptors *)queue;
  KilnQueue *inner = &recorded->program->queue;
  KilnStatus status = submit(recorded);
  return status ? (int32_t)status : inner->fail(inner, site, a, b);
}

static KilnStatus open_descriptors(KilnProgram *program) {
  KilnDevice *device = program->device;
  size_t longest = 0;
  for (int32_t i = 0; i < program->variant->stage_count; i++)
    if (length_of(program, (uint64_t)i) > longest) longest = length_of(program, (uint64_t)i);
  size_t capacity = QUEUE_WORDS + longest, bytes = capacity * sizeof(uint64_t);
  KilnDescriptors *recorded = program->descriptors =
      kiln_host_allocate(device->context, sizeof *recorded + bytes + longest * sizeof(uint64_t));
  if (!recorded) return KILN_OUT_OF_MEMORY;
  recorded->queue = (KilnQueue){reserve, record, fetch, fail};
  recorded->program = program;
  recorded->capacity = capacity;
  recorded->args = recorded->words + capacity;
  if (is_on_cpu(program)) return KILN_OK;
  KilnStatus status =
      kiln_buffer_reserve(device, &recorded->copy, KILN_COUNTERS_BYTES + (int64_t)bytes);
  if (!status)
    status = device->driver->upload(device, recorded->copy.address, recorded->words,
                                    KILN_COUNTERS_BYTES);
  if (status) kiln_descriptors_release(program);
  return status;
}

void kiln_descriptors_release(KilnProgram *program) {
  if (program->descriptors) kiln_buffer_release(program->device, &program->descriptors->copy);
  kiln_host_release(program->device->context, program->descriptors);
  program->descriptors = NULL;
}

KilnStatus kiln_program_run(KilnProgram *program, KilnPlan *plan, const uint64_t *args,
                            int32_t count) {
  const KilnVariantDef *variant = program->variant;
  if (variant->route != KILN_ABI_INTERPRETER || plan != variant->launch)
    return program->device->driver->run(program, plan, args, count);
  KilnStatus status = program->descriptors ? KILN_OK : open_descriptors(program);
  if (status) return status;
  KilnDescriptors *recorded = program->descriptors;
  recorded->first = recorded->end = 0;
  recorded->tickets = recorded->widest = recorded->scratch_bytes = 0;
  status = (KilnStatus)plan(&recorded->queue, args);
  return status ? status : submit(recorded);
}
