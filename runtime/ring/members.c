// A ring's kernels: loading each with its state, and turning its messages' arguments into records.

#include "runtime/ring/ring.h"
#include "runtime/tensor.h"
#include <string.h>

// Vector accesses want the first, and a long tensor gains from starting a cache line.
enum { TENSOR_ALIGNMENT = 16, LONG_TENSOR_BYTES = 256 };
static const int64_t MAX_RECORD_BYTES = (int64_t)1 << 38;

// ---- State ----

// Compares a state tensor with the first `count` parameters of a kernel, and takes the address of
// one that is the same tensor. Only resident inputs may overlap in any other way.
static KilnStatus find_twin(Call *call, int32_t param, const Call *other, int32_t count,
                            bool *has_twin) {
  for (int32_t i = 0; i < count; i++) {
    if (!has_role(other, i, STATE) || !overlaps(call, param, other, i)) continue;
    bool is_written = !has_role(call, param, RESIDENTS) || !has_role(other, i, RESIDENTS);
    bool is_twin = other != call && other->bytes[i] == call->bytes[param] &&
                   address_of(other->args[i]) == address_of(call->args[param]) &&
                   other->kernel->params[i].role == call->kernel->params[param].role;
    if (is_written && !is_twin)
      return kiln_fail(call->context, KILN_INVALID_ARGUMENT,
                       "argument '%s' overlaps '%s' of kernel '%s': two kernels may share a whole "
                       "'inout' tensor, and nothing else that is written",
                       call->kernel->params[param].name, other->kernel->params[i].name,
                       other->kernel->name);
    if (is_twin) call->values[param] = other->values[i];
    *has_twin |= is_twin;
  }
  return KILN_OK;
}

static KilnStatus place_state(const KilnRing *ring, Member *member, int32_t param) {
  Call *call = &member->call;
  KilnDevice *device = ring->device;
  const DLTensor *arg = call->args[param];
  int64_t bytes = call->bytes[param];
  const char *problem = kiln_check_memory(device, arg, bytes);
  if (problem) return kiln_call_refuse(call, param, problem);

  StateTensor *state = &member->state[param];
  kiln_call_keep(call, param, &state->kept);
  call->values[param] = address_of(arg);

  bool has_twin = false;
  KilnStatus status = find_twin(call, param, call, param, &has_twin);
  for (const Member *other = ring->members; other && !status; other = other->next)
    status = find_twin(call, param, &other->call, other->kernel->param_count, &has_twin);
  if (status || has_twin || !bytes || !is_on_host(arg) || device->driver->memory == kDLCPU)
    return status;
  status = kiln_buffer_reserve(device, &state->copy, bytes);
  if (status) return status;
  call->values[param] = state->copy.address;
  return device->driver->upload(device, state->copy.address, host_pointer(address_of(arg)), bytes);
}

KilnStatus kiln_member_save_state(const KilnRing *ring, const Member *member) {
  KilnStatus status = KILN_OK;
  for (int32_t i = 0; i < member->kernel->param_count && !status; i++) {
    const StateTensor *state = &member->state[i];
    if (!state->copy.bytes || has_role(&member->call, i, RESIDENTS)) continue;
    status = ring->device->driver->download(ring->device, state->copy.address,
                                            host_pointer(address_of(&state->kept.tensor)),
                                            state->copy.bytes);
  }
  return status;
}

// ---- Loading ----

static int32_t count_launch(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                            const uint64_t *args) {
  const char *variant = (const char *)((KilnProgram *)queue)->variant;
  const Member *member = (const Member *)(variant - offsetof(Member, variant));
  if (stage >= 0) member->stage_runs[stage] += tasks > 0; // the CPU's interpreter is no stage
  return member->launch(queue, stage, tasks, scratch_bytes, args);
}

// A later member must run where the first does, whatever would be best for it alone.
static KilnStatus load(KilnRing *ring, Member *member) {
  KilnContext *context = ring->context;
  KilnBackend asked = context->options.backend;
  if (ring->device) context->options.backend = ring->device->driver->backend;
  KilnStatus status = kiln_program_load(context, member->kernel, NULL, &member->program);
  context->options.backend = asked;
  if (!status) ring->device = member->program->device;
  return status;
}

// The wait is also for the context's earlier launches, which may write the state.
static KilnStatus prepare(Member *member) {
  KilnProgram *program = member->program;
  const KilnDriver *driver = program->device->driver;
  KilnPlan *plan = program->variant->prepare;
  KilnStatus status =
      plan ? kiln_program_run(program, plan, member->call.slots, member->slot_count) : KILN_OK;
  return status ? status : driver->wait(program);
}

// Only the variant that is loaded has been prepared.
static const KilnVariantDef *small_variant(const KilnKernel *kernel, const KilnVariantDef *loaded) {
  if (loaded->resident) return loaded;
  const KilnVariantDef *next = loaded + 1;
  bool is_paired = next < kernel->variants + kernel->variant_count && next->resident &&
                   !strcmp(next->processor, loaded->processor);
  return is_paired && !next->prepare ? next : NULL;
}

static KilnStatus start_counting(Member *member) {
  KilnProgram *program = member->program;
  member->small = small_variant(member->kernel, program->variant);
  bool has_two = member->small && member->small != program->variant;
  member->variant = *program->variant;
  program->variant = &member->variant;
  member->launch = program->queue.launch;
  program->queue.launch = count_launch;

  member->counted_stages = member->variant.stage_count + (has_two ? member->small->stage_count : 0);
  size_t words = (size_t)member->slot_count + 1 + (size_t)member->counted_stages;
  // The CPU's thread writes these, so they share no pair of lines with what the sender writes.
  member->args =
      kiln_host_allocate_aligned(member->call.context, words * sizeof(uint64_t), LINE_PAIR);
  if (!member->args) return KILN_OUT_OF_MEMORY;
  memset(member->args, 0, words * sizeof(uint64_t));
  member->messages_run = member->args + member->slot_count;
  member->stage_runs = member->messages_run + 1;
  member->small_runs = member->stage_runs + (has_two ? member->variant.stage_count : 0);
  return KILN_OK;
}

static KilnStatus lay_out(Member *member) {
  const KilnKernel *kernel = member->kernel;
  member->results =
      kiln_host_allocate(member->call.context, (size_t)kernel->param_count * sizeof(DLTensor));
  if (!member->results) return KILN_OUT_OF_MEMORY;
  while (member->first_result < kernel->param_count &&
         !has_role(&member->call, member->first_result, RESULTS))
    member->first_result++;
  int64_t header_words = member->slot_count;
  for (int32_t i = member->first_result; i < kernel->param_count; i++) {
    const KilnParamDef *param = &kernel->params[i];
    header_words += param->rank;
    member->results[i - member->first_result] =
        (DLTensor){.device = {kDLCPU, 0},
                   .ndim = param->rank,
                   .dtype = {(uint8_t)param->type_code, (uint8_t)param->type_bits, 1}};
  }
  member->header_bytes = round_up(header_words * (int64_t)sizeof(uint64_t), TENSOR_ALIGNMENT);
  return KILN_OK;
}

KilnStatus kiln_member_create(KilnRing *ring, const KilnKernel *kernel, const DLTensor *const *args,
                              int32_t count, Member **out) {
  KilnContext *context = ring->context;
  KilnStatus status = kiln_check_kernel(context, kernel);
  if (status) return status;
  if (!kernel->ring)
    return kiln_fail(context, KILN_INVALID_ARGUMENT,
                     "kernel '%s' is not a ring kernel: give it @meta(mode = ring)", kernel->name);
  size_t bytes = sizeof(Member) + (size_t)kernel->param_count * sizeof(StateTensor);
  Member *member = *out = kiln_host_allocate(context, bytes);
  if (!member) return KILN_OUT_OF_MEMORY;
  member->kernel = kernel;
  member->state = (StateTensor *)(member + 1);
  member->slot_count = kernel->size_count + kernel->param_count;

  Call *call = &member->call;
  status = kiln_call_init(call, context, kernel);
  if (!status) status = kiln_call_take(call, args, count, STATE);
  if (!status) status = kiln_call_bind_residents(call);
  if (!status) status = load(ring, member);
  for (int32_t i = 0; i < kernel->param_count && !status; i++)
    if (has_role(call, i, STATE)) status = place_state(ring, member, i);
  if (!status) status = prepare(member);
  if (!status) status = start_counting(member);
  return status ? status : lay_out(member);
}

void kiln_member_destroy(KilnRing *ring, Member *member) {
  if (!member) return;
  if (member->program) {
    kiln_program_settle(member->program);
    for (int32_t i = 0; i < member->kernel->param_count; i++)
      kiln_buffer_release(ring->device, &member->state[i].copy);
    kiln_program_unload(member->program);
  }
  kiln_call_release(&member->call);
  kiln_host_release(ring->context, member->args);
  kiln_host_release(ring->context, member->results);
  kiln_host_release(ring->context, member);
}

// ---- Messages ----

// Gives NULL, or what is wrong with an input or a result. It leaves the size in `call->bytes`.
static const char *check_tensor(const Member *member, int32_t param, int64_t *extents) {
  const Call *call = &member->call;
  const DLTensor *arg = call->args[param];
  if (arg && !is_on_host(arg)) return "is part of a message, and must be in host memory";
  if (arg) return kiln_check_memory(NULL, arg, call->bytes[param]);
  DLTensor result = member->results[param - member->first_result];
  result.shape = extents;
  return kiln_measure_tensor(&result, &call->bytes[param]);
}

KilnStatus kiln_member_bind(Member *member, const DLTensor *const *args, int32_t count,
                            Message *message) {
  Call *call = &member->call;
  const KilnKernel *kernel = member->kernel;
  KilnStatus status = kiln_call_take(call, args, count, 1 << KILN_ABI_SCALAR | PLAIN_INPUTS);
  if (!status) status = kiln_call_bind(call);
  if (status) return status;
  int64_t used = 0, inputs = 0, *extents = call->extents;
  for (int32_t i = 0; i < kernel->param_count; extents += kernel->params[i++].rank) {
    if (!has_role(call, i, PLAIN_INPUTS | RESULTS)) continue;
    const char *problem = check_tensor(member, i, extents);
    int64_t bytes = call->bytes[i];
    if (!problem && bytes > MAX_RECORD_BYTES - used)
      problem = "is too large: a message and its reply may have 2^38 bytes";
    if (problem) return kiln_call_refuse(call, i, problem);
    int64_t alignment = kernel->params[i].rank ? TENSOR_ALIGNMENT : kernel->params[i].type_bits / 8;
    used = round_up(used, bytes < LONG_TENSOR_BYTES ? alignment : CACHE_LINE);
    call->values[i] = (uint64_t)used;
    used += bytes;
    if (has_role(call, i, PLAIN_INPUTS)) inputs = used = round_up(used, sizeof(uint64_t));
  }
  // Long tensors are aligned from the start of the inputs, which then start a line themselves.
  message->inputs_at = round_up(member->header_bytes, used < LONG_TENSOR_BYTES ? 1 : CACHE_LINE);
  message->results_at = message->inputs_at + inputs;
  message->bytes = message->inputs_at + round_up(used, sizeof(uint32_t));
  return KILN_OK;
}

void kiln_member_write(const Message *message) {
  const Member *member = message->member;
  const Call *call = &member->call;
  const KilnKernel *kernel = member->kernel;
  uint64_t *words = (uint64_t *)message->record;
  for (int32_t i = 0; i < member->slot_count; i++) *words++ = call->slots[i];
  const int64_t *extents = call->extents;
  for (int32_t i = 0; i < kernel->param_count; extents += kernel->params[i++].rank) {
    if (has_role(call, i, PLAIN_INPUTS) && call->bytes[i])
      memcpy(message->record + message->inputs_at + call->values[i],
             host_pointer(address_of(call->args[i])), (size_t)call->bytes[i]);
    for (int axis = 0; i >= member->first_result && axis < kernel->params[i].rank; axis++)
      *words++ = (uint64_t)extents[axis];
  }
}

const uint64_t *kiln_member_args(const Message *message, uint64_t inputs) {
  const Member *member = message->member;
  const KilnKernel *kernel = member->kernel;
  memcpy(member->args, message->record, (size_t)member->slot_count * sizeof *member->args);
  for (int32_t i = 0; i < kernel->param_count; i++)
    if (has_role(&member->call, i, PLAIN_INPUTS | RESULTS))
      member->args[kernel->size_count + i] += inputs;
  return member->args;
}

void kiln_member_show_results(const Message *message) {
  const Member *member = message->member;
  const KilnKernel *kernel = member->kernel;
  int64_t *words = (int64_t *)message->record, *extents = words + member->slot_count;
  DLTensor *result = member->results;
  for (int32_t i = member->first_result; i < kernel->param_count; i++, extents += result++->ndim) {
    result->data = message->record + message->inputs_at + words[kernel->size_count + i];
    result->shape = extents;
  }
}
