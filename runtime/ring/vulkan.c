// Vulkan's engine. A shader cannot rely on seeing what the host writes while it runs, so nothing
// stays resident but the state. Instead one submit takes all the messages that have gathered while
// the last ran: it copies their tensors to the device, dispatches their stages, and copies back.

#include "runtime/ring/ring.h"
#include "runtime/vulkan/program.h"
#include <string.h>

enum { BATCH_MESSAGES = 4096, MIN_STAGING_BYTES = 64 << 10 };

typedef struct {
  KilnQueue queue; // for the plans of the batch being recorded
  KilnRing *ring;
  Device *device;
  Commands commands;
  Buffer statuses; // a KilnShaderStatus for each message of the batch
  Buffer spills;   // arguments that are too many to push
  int64_t spill_slots;
  Buffer staging; // the batch's inputs and results; a message's ticket is its offset
  KilnBuffer mirror;
  uint64_t submitted; // the batch on the device is the messages from `answered` up to this

  uint64_t number; // of the message being recorded
  VkPipeline bound;
  int64_t dispatches, spilled;
  KilnStatus failure; // of the batch, and not just of that message
} Worker;

static Member *member_of(const Worker *worker) {
  return message_at(worker->ring, worker->number)->member;
}

static Program *program_of(const Worker *worker) { return (Program *)member_of(worker)->program; }

static size_t status_offset(const Worker *worker, uint64_t number) {
  return (size_t)(number - worker->ring->answered) * sizeof(KilnShaderStatus);
}

static KilnShaderStatus *status_of(const Worker *worker, uint64_t number) {
  return (KilnShaderStatus *)((char *)worker->statuses.mapped + status_offset(worker, number));
}

// The driver words a shader's status as it would for a launch.
static KilnStatus check_status(const Worker *worker, uint64_t number) {
  KilnShaderStatus status = *status_of(worker, number);
  if (status.fault == KILN_NO_FAULT && !status.loop_cut) return KILN_OK;
  Program *program = (Program *)message_at(worker->ring, number)->member->program;
  ((Mailbox *)program->mailbox.mapped)->status = status;
  return kiln_vk_wait(&program->base);
}

// ---- Recording ----

static KilnStatus begin_commands(Worker *worker) {
  worker->bound = VK_NULL_HANDLE;
  worker->dispatches = worker->spilled = 0;
  return kiln_vk_begin(worker->device, &worker->commands,
                       VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
}

// Runs what is recorded so far, waits for it, and goes on recording.
static KilnStatus flush(Worker *worker) {
  if (!worker->failure) worker->failure = kiln_vk_finish(worker->device, &worker->commands);
  if (!worker->failure) worker->failure = begin_commands(worker);
  return worker->failure;
}

static KilnStatus dispatch(Worker *worker, int32_t stage, int64_t first, uint32_t groups,
                           const uint64_t *args) {
  Device *device = worker->device;
  const Program *program = program_of(worker);
  int32_t count = program->base.variant->stages[stage].arg_count;
  int32_t pushed = count < KILN_PUSHED_ARGS ? count : KILN_PUSHED_ARGS, spilling = count - pushed;
  if (worker->dispatches == BATCH_DISPATCHES || worker->spilled + spilling > worker->spill_slots)
    TRY(flush(worker));

  uint64_t slots[KILN_SLOT_COUNT] = {
      [KILN_SLOT_STATUS] = worker->statuses.address + status_offset(worker, worker->number),
      [KILN_SLOT_FIRST_TASK] = (uint64_t)first,
      [KILN_SLOT_SPILL] = worker->spills.address + (uint64_t)worker->spilled * sizeof *args};
  for (int32_t i = 0; i < pushed; i++) slots[KILN_SLOT_ARGS + i] = args[i];
  for (int32_t i = pushed; i < count; i++)
    ((uint64_t *)worker->spills.mapped)[worker->spilled++] = args[i];

  VkCommandBuffer handle = worker->commands.handle;
  if (worker->dispatches++ > 0 && first == 0)
    kiln_vk_barrier(device, &worker->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
  if (worker->bound != program->pipelines[stage])
    device->api.CmdBindPipeline(handle, VK_PIPELINE_BIND_POINT_COMPUTE, program->pipelines[stage]);
  worker->bound = program->pipelines[stage];
  device->api.CmdPushConstants(handle, device->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof slots,
                               slots);
  device->api.CmdDispatch(handle, groups, 1, 1);
  return KILN_OK;
}

static int32_t launch(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                      const uint64_t *args) {
  (void)scratch_bytes;
  Worker *worker = (Worker *)queue;
  Program *program = program_of(worker);
  member_of(worker)->stage_runs[stage] += tasks > 0;
  if (tasks > 0 && !program->pipelines[stage]) TRY(kiln_vk_create_pipeline(program, stage));
  int64_t most = worker->device->physical.core.properties.limits.maxComputeWorkGroupCount[0];
  for (int64_t first = 0; first < tasks; first += most)
    TRY(dispatch(worker, stage, first, (uint32_t)(tasks - first < most ? tasks - first : most),
                 args));
  return KILN_OK;
}

// A pool that grows is freed, so the messages that use it must run first.
static int32_t reserve(KilnQueue *queue, int32_t pool, int64_t bytes, uint64_t *address) {
  Worker *worker = (Worker *)queue;
  KilnProgram *program = &program_of(worker)->base;
  if (bytes > program->pools[pool].bytes && worker->dispatches) TRY(flush(worker));
  return program->queue.reserve(&program->queue, pool, bytes, address);
}

static int32_t fetch(KilnQueue *queue, uint64_t address, int32_t bytes, uint64_t *value) {
  Worker *worker = (Worker *)queue;
  Program *program = program_of(worker);
  kiln_vk_barrier(worker->device, &worker->commands, VK_PIPELINE_STAGE_TRANSFER_BIT);
  kiln_vk_copy_out(worker->device, &worker->commands, address, &program->mailbox,
                   offsetof(Mailbox, fetched), (uint64_t)bytes);
  TRY(flush(worker));
  *value = 0;
  memcpy(value, &((Mailbox *)program->mailbox.mapped)->fetched, (size_t)bytes);
  return check_status(worker, worker->number);
}

static int32_t fail(KilnQueue *queue, int32_t site, int64_t a, int64_t b) {
  KilnQueue *own = &program_of((Worker *)queue)->base.queue;
  return own->fail(own, site, a, b);
}

// ---- Batches ----

static int64_t staged_bytes(const Message *message) {
  return message->status ? 0 : round_up(message->bytes - message->inputs_at, CACHE_LINE);
}

static KilnStatus reserve_staging(Worker *worker, int64_t bytes) {
  if (bytes <= worker->mirror.bytes) return KILN_OK;
  bytes = bytes < MIN_STAGING_BYTES ? MIN_STAGING_BYTES : bytes + bytes / 2;
  kiln_vk_destroy_buffer(worker->device, &worker->staging);
  kiln_buffer_release(&worker->device->base, &worker->mirror);
  TRY(kiln_vk_create_buffer(worker->device, MEMORY_STAGING, (uint64_t)bytes, &worker->staging));
  return kiln_buffer_reserve(&worker->device->base, &worker->mirror, bytes);
}

static void copy_inputs_in(Worker *worker, int64_t bytes) {
  Device *device = worker->device;
  kiln_vk_copy_in(device, &worker->commands, &worker->staging, worker->mirror.address,
                  (uint64_t)bytes);
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                             .dstAccessMask =
                                 VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  device->api.CmdPipelineBarrier(worker->commands.handle, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                 VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                                     VK_PIPELINE_STAGE_TRANSFER_BIT,
                                 0, 1, &barrier, 0, NULL, 0, NULL);
}

// Gives each message its place in the staging buffer, with its inputs. Returns whether any has one.
static bool stage_inputs(Worker *worker, uint64_t end) {
  int64_t used = 0, input_bytes = 0;
  for (uint64_t number = worker->submitted; number != end; number++) {
    Message *message = message_at(worker->ring, number);
    if (message->status) continue;
    *status_of(worker, number) = (KilnShaderStatus){.fault = KILN_NO_FAULT};
    memcpy((char *)worker->staging.mapped + used, message->record + message->inputs_at,
           (size_t)(message->results_at - message->inputs_at));
    message->ticket = (uint64_t)used;
    used += staged_bytes(message);
    input_bytes += message->results_at - message->inputs_at;
  }
  return input_bytes > 0;
}

// A megakernel has its own way to be submitted, so it runs between two parts of the batch.
static KilnStatus run_plan(Worker *worker, const Member *member, const uint64_t *args) {
  if (member->variant.route == KILN_ABI_DISPATCH)
    return (KilnStatus)member->variant.launch(&worker->queue, args);
  TRY(flush(worker));
  KilnStatus status =
      kiln_program_run(member->program, member->variant.launch, args, member->slot_count);
  if (status) kiln_program_settle(member->program);
  return status ? status : kiln_vk_wait(member->program);
}

static KilnStatus record_messages(Worker *worker, uint64_t end) {
  KilnRing *ring = worker->ring;
  for (worker->number = worker->submitted; worker->number != end; worker->number++) {
    const Message *message = message_at(ring, worker->number);
    if (message->status) continue;
    ++*message->member->messages_run;
    const uint64_t *args = kiln_member_args(message, worker->mirror.address + message->ticket);
    KilnStatus status = run_plan(worker, message->member, args);
    if (worker->failure) return worker->failure;
    if (status) kiln_ring_fail_message(ring, worker->number, status, ring->context);
  }
  return KILN_OK;
}

static KilnStatus submit_batch(Worker *worker) {
  KilnRing *ring = worker->ring;
  uint64_t first = worker->submitted, end = ring->counters.sent;
  if (end - first > BATCH_MESSAGES) end = first + BATCH_MESSAGES;
  int64_t bytes = 0;
  for (uint64_t number = first; number != end; number++)
    bytes += staged_bytes(message_at(ring, number));
  KilnStatus status = reserve_staging(worker, bytes ? bytes : 1);
  if (status && status != KILN_OUT_OF_MEMORY) return status;
  for (uint64_t number = first; status && number != end; number++)
    if (!message_at(ring, number)->status)
      kiln_ring_fail_message(ring, number, status, ring->context);

  TRY(begin_commands(worker));
  if (stage_inputs(worker, end)) copy_inputs_in(worker, bytes);
  TRY(record_messages(worker, end));
  kiln_vk_barrier(worker->device, &worker->commands, VK_PIPELINE_STAGE_TRANSFER_BIT);
  if (bytes && !status)
    kiln_vk_copy_out(worker->device, &worker->commands, worker->mirror.address, &worker->staging, 0,
                     (uint64_t)bytes);
  worker->submitted = end;
  ring->counters.submits++;
  return kiln_vk_finish(worker->device, &worker->commands);
}

static void collect_batch(Worker *worker) {
  KilnRing *ring = worker->ring;
  for (uint64_t number = ring->answered; number != worker->submitted; number++) {
    const Message *message = message_at(ring, number);
    if (message->status) continue;
    KilnStatus status = check_status(worker, number);
    if (status) kiln_ring_fail_message(ring, number, status, ring->context);
    const char *inputs = (const char *)worker->staging.mapped + message->ticket;
    memcpy(message->record + message->results_at, inputs + message->results_at - message->inputs_at,
           (size_t)(message->bytes - message->results_at));
  }
  ring->answered = worker->submitted;
}

// ---- The engine ----

static KilnStatus post(KilnRing *ring) {
  Worker *worker = ring->worker;
  bool has_work = worker->submitted != ring->counters.sent;
  return has_work && worker->submitted == ring->answered ? submit_batch(worker) : KILN_OK;
}

// A batch is on the device whenever a message is unanswered.
static KilnStatus advance(KilnRing *ring, bool wait) {
  Worker *worker = ring->worker;
  Device *device = worker->device;
  uint64_t reached = 0;
  if (!wait)
    TRY(CALL(device, GetSemaphoreCounterValue, device->handle, device->timeline, &reached));
  if (!wait && reached < worker->commands.serial) return KILN_OK;
  TRY(kiln_vk_wait_for(device, worker->commands.serial));
  collect_batch(worker);
  return post(ring);
}

static KilnStatus open_engine(KilnRing *ring) {
  Worker *worker = ring->worker = kiln_host_allocate(ring->context, sizeof *worker);
  if (!worker) return KILN_OUT_OF_MEMORY;
  worker->queue = (KilnQueue){.reserve = reserve, .launch = launch, .fetch = fetch, .fail = fail};
  worker->ring = ring;
  worker->device = (Device *)ring->device;
  TRY(kiln_vk_create_commands(worker->device, &worker->commands));
  return kiln_vk_create_buffer(worker->device, MEMORY_STAGING,
                               BATCH_MESSAGES * sizeof(KilnShaderStatus), &worker->statuses);
}

static KilnStatus adopt(KilnRing *ring, Member *member) {
  Worker *worker = ring->worker;
  int64_t slots = ((Program *)member->program)->spill_slots;
  if (slots <= worker->spill_slots) return KILN_OK;
  Buffer larger;
  TRY(kiln_vk_create_buffer(worker->device, MEMORY_CONSTANT, (uint64_t)slots * sizeof(uint64_t),
                            &larger));
  kiln_vk_destroy_buffer(worker->device, &worker->spills);
  worker->spills = larger;
  worker->spill_slots = slots;
  return KILN_OK;
}

static KilnStatus halt(KilnRing *ring) {
  kiln_vk_drain(((Worker *)ring->worker)->device);
  return KILN_OK;
}

static void close_engine(KilnRing *ring) {
  Worker *worker = ring->worker;
  Device *device = worker->device;
  device->api.FreeCommandBuffers(device->handle, device->command_pool, 1, &worker->commands.handle);
  kiln_vk_destroy_buffer(device, &worker->statuses);
  kiln_vk_destroy_buffer(device, &worker->spills);
  kiln_vk_destroy_buffer(device, &worker->staging);
  kiln_buffer_release(&device->base, &worker->mirror);
  kiln_host_release(ring->context, worker);
}

const Engine kiln_ring_vulkan_engine = {open_engine, adopt, post, advance, halt, close_engine};
