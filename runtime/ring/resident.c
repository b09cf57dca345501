// The host's side of the resident kernel: see resident_abi.h. A message's plan runs against a queue
// that only writes down its launches, as descriptors, and gives up if they are too much for a
// block.

#include "runtime/ring/cuda.h"
#include <string.h>

// The block runs a stage's tasks in turn. With this many more tasks than stages, that takes about
// as long as a launch.
enum { MAX_SERIAL_TASKS = 32 };
enum { FAR_WORKSPACE_BYTES = 256 << 10 };
enum { GIVES_UP = -1 }; // a plan passes on any status but zero

typedef struct {
  KilnQueue queue;
  const Resident *resident;
  Member *member;
  int64_t serial_tasks;
  uint32_t length;
  uint32_t words[WINDOW_WORDS];
} Recorder;

static int32_t reserve(KilnQueue *queue, int32_t pool, int64_t bytes, uint64_t *address) {
  const Recorder *recorder = (Recorder *)queue;
  bool is_workspace = pool == KILN_POOL_WORKSPACE;
  const KilnBuffer *buffer =
      is_workspace ? &recorder->resident->workspace : &recorder->member->program->pools[pool];
  bool is_near = is_workspace && (uint64_t)bytes <= KILN_NEAR_WORKSPACE_BYTES;
  *address = is_near ? KILN_NEAR_ADDRESS | KILN_NEAR_WORKSPACE_AT : buffer->address;
  return is_near || (uint64_t)bytes <= (uint64_t)buffer->bytes ? KILN_OK : GIVES_UP;
}

static int32_t launch(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                      const uint64_t *args) {
  (void)scratch_bytes;
  Recorder *recorder = (Recorder *)queue;
  const KilnVariantDef *variant = recorder->member->small;
  const KilnStageDef *def = &variant->stages[stage];
  uint32_t length = KILN_RING_DESCRIPTOR_HEADER + 2 * (uint32_t)def->arg_count;
  if (tasks <= 0) return KILN_OK;
  if (!(def->needs & KILN_CUDA_OPCODE) || tasks - 1 > MAX_SERIAL_TASKS - recorder->serial_tasks ||
      length > WINDOW_WORDS - recorder->length)
    return GIVES_UP;
  uint32_t *descriptor = recorder->words + recorder->length;
  descriptor[KILN_RING_DESCRIPTOR_OPCODE] = (uint32_t)(variant->first_opcode + stage);
  descriptor[KILN_RING_DESCRIPTOR_TASKS] = (uint32_t)tasks;
  memcpy(descriptor + KILN_RING_DESCRIPTOR_HEADER, args, (size_t)def->arg_count * sizeof *args);
  recorder->length += length;
  recorder->serial_tasks += tasks - 1;
  return KILN_OK;
}

static int32_t fetch(KilnQueue *queue, uint64_t address, int32_t bytes, uint64_t *value) {
  (void)queue, (void)address, (void)bytes, (void)value;
  return GIVES_UP;
}

// Enough of a program to describe a failure at one of the small variant's sites.
static KilnProgram small_program(const Member *member) {
  return (KilnProgram){.device = member->program->device, .variant = member->small};
}

static int32_t fail(KilnQueue *queue, int32_t site, int64_t a, int64_t b) {
  const Member *member = ((Recorder *)queue)->member;
  KilnProgram program = small_program(member);
  return member->program->queue.fail(&program.queue, site, a, b);
}

static uint64_t lap_of(uint64_t position) { return (position >> KILN_STREAM_SHIFT) + 1; }

static void write_request(Resident *resident, const uint32_t *words) {
  uint64_t *cells = resident->post->requests, at = resident->requests_written;
  for (uint32_t i = 0, length = words[KILN_REQUEST_WORDS]; i < length; i++, at++)
    __atomic_store_n(&cells[at % KILN_STREAM_WORDS], lap_of(at) << 32 | words[i], __ATOMIC_RELAXED);
  resident->requests_written = at;
}

static uint32_t words_in(int64_t bytes) { return (uint32_t)((uint64_t)bytes / sizeof(uint32_t)); }

static uint32_t result_words(const Message *message) {
  return words_in(message->bytes - message->results_at);
}

// Leaves room for any request, and for a dismissal after it.
static bool has_room(const Resident *resident, const Message *message) {
  return resident->requests_written - resident->requests_answered <=
             KILN_STREAM_WORDS - WINDOW_WORDS - KILN_REQUEST_HEADER &&
         resident->replies_promised - resident->replies_read + 1 + result_words(message) <=
             KILN_STREAM_WORDS;
}

static void count_stages(const Recorder *recorder) {
  const Member *member = recorder->member;
  for (uint32_t at = KILN_REQUEST_HEADER + recorder->words[KILN_REQUEST_INPUT_WORDS];
       at < recorder->length;) {
    uint32_t stage =
        recorder->words[at + KILN_RING_DESCRIPTOR_OPCODE] - (uint32_t)member->small->first_opcode;
    member->small_runs[stage]++;
    at += KILN_RING_DESCRIPTOR_HEADER + 2 * (uint32_t)member->small->stages[stage].arg_count;
  }
}

Offer kiln_resident_offer(Resident *resident, uint64_t number) {
  KilnRing *ring = resident->ring;
  Message *message = message_at(ring, number);
  Member *member = message->member;
  if (!member->small || member->small->resident != resident->code ||
      message->bytes - message->inputs_at > KILN_FRAME_BYTES)
    return OFFER_TOO_BIG;
  if (!has_room(resident, message)) return OFFER_LATER;

  Recorder recorder; // its words are too many to clear for each message
  uint32_t *words = recorder.words,
           input_words = words_in(message->results_at - message->inputs_at);
  recorder.queue = (KilnQueue){.reserve = reserve, .launch = launch, .fetch = fetch, .fail = fail};
  recorder.resident = resident;
  recorder.member = member;
  recorder.serial_tasks = 0;
  recorder.length = KILN_REQUEST_HEADER + input_words;
  int32_t status = member->small->launch(
      &recorder.queue, kiln_member_args(message, KILN_NEAR_ADDRESS | KILN_FRAME_AT));
  if (status == GIVES_UP) return OFFER_TOO_BIG;
  ++*member->messages_run;
  if (status) {
    kiln_ring_fail_message(ring, number, (KilnStatus)status, ring->context);
    return OFFER_TAKEN;
  }
  words[KILN_REQUEST_WORDS] = recorder.length;
  words[KILN_REQUEST_INPUT_WORDS] = input_words;
  words[KILN_REQUEST_RESULT_WORDS] = result_words(message);
  words[KILN_REQUEST_DISMISSES] = false;
  memcpy(words + KILN_REQUEST_HEADER, message->record + message->inputs_at,
         input_words * sizeof *words);
  write_request(resident, words);
  count_stages(&recorder);
  resident->replies_promised += 1 + result_words(message);
  message->ticket = resident->requests_written;
  return OFFER_TAKEN;
}

static bool read_word(const Resident *resident, uint64_t at, uint32_t *word) {
  uint64_t cell =
      __atomic_load_n(&resident->post->replies[at % KILN_STREAM_WORDS], __ATOMIC_RELAXED);
  *word = (uint32_t)cell;
  return cell >> 32 == (uint32_t)lap_of(at);
}

bool kiln_resident_collect(Resident *resident, uint64_t number) {
  KilnRing *ring = resident->ring;
  const Message *message = message_at(ring, number);
  uint32_t fault, count = result_words(message);
  uint32_t *results = (uint32_t *)(message->record + message->results_at);
  if (!read_word(resident, resident->replies_read, &fault)) return false;
  for (uint32_t i = 0; i < count; i++)
    if (!read_word(resident, resident->replies_read + 1 + i, &results[i])) return false;
  resident->replies_read += 1 + count;
  resident->requests_answered = message->ticket;
  if (fault == KILN_NO_FAULT) return true;
  KilnProgram program = small_program(message->member);
  kiln_ring_fail_message(ring, number, kiln_fail_at(&program, fault), ring->context);
  return true;
}

static bool is_running(const Resident *resident) {
  return resident->post && __atomic_load_n(&resident->post->is_running, __ATOMIC_ACQUIRE);
}

// If the kernel has just ended by itself, its next run meets this at once, and is woken again.
void kiln_resident_dismiss(Resident *resident) {
  static const uint32_t dismissal[KILN_REQUEST_HEADER] = {
      [KILN_REQUEST_WORDS] = KILN_REQUEST_HEADER, [KILN_REQUEST_DISMISSES] = true};
  if (is_running(resident) && !resident->is_dismissed) write_request(resident, dismissal);
  resident->is_dismissed = true;
}

KilnStatus kiln_resident_wake(Resident *resident) {
  if (is_running(resident)) return KILN_OK;
  Cuda *cuda = resident->cuda;
  uint64_t idle_ns = (uint64_t)resident->ring->options.idle_us * 1000;
  void *params[] = {&resident->post_address, &idle_ns};
  __atomic_store_n(&resident->post->is_running, true, __ATOMIC_RELEASE);
  resident->is_dismissed = false;
  resident->ring->counters.wakes++;
  CUresult result = kiln_cuda_enter(cuda);
  if (!result) {
    result = cuda->api.cuLaunchKernel(resident->function, 1, 1, 1, KILN_RESIDENT_THREADS, 1, 1,
                                      KILN_RESIDENT_SHARED_BYTES, cuda->stream, params, NULL);
    kiln_cuda_leave(cuda);
  }
  return kiln_cuda_check(cuda, result, "start the ring's resident kernel");
}

KilnStatus kiln_resident_load(Resident *resident, const char *code) {
  const CudaApi *api = &resident->cuda->api;
  CUmodule module;
  void *memory;
  CUresult result = api->cuModuleLoadDataEx(&module, code, 0, NULL, NULL);
  if (!result) resident->module = module;
  if (!result) result = api->cuModuleGetFunction(&resident->function, module, KILN_RESIDENT_ENTRY);
  if (!result) result = api->cuMemHostAlloc(&memory, sizeof(KilnPost), CU_MEMHOSTALLOC_DEVICEMAP);
  if (!result) resident->post = memset(memory, 0, sizeof(KilnPost));
  if (!result) result = api->cuMemHostGetDevicePointer_v2(&resident->post_address, memory, 0);
  KilnStatus status = kiln_cuda_check(resident->cuda, result, "load the ring's resident kernel");
  if (!status)
    status = kiln_buffer_reserve(&resident->cuda->base, &resident->workspace, FAR_WORKSPACE_BYTES);
  if (status)
    kiln_resident_unload(resident);
  else
    resident->code = code;
  return status;
}

void kiln_resident_unload(Resident *resident) {
  kiln_buffer_release(&resident->cuda->base, &resident->workspace);
  if (resident->post) resident->cuda->api.cuMemFreeHost(resident->post);
  if (resident->module) resident->cuda->api.cuModuleUnload(resident->module);
  *resident = (Resident){resident->ring, resident->cuda};
}
