// Writes the resident kernel of runtime/ring/resident_abi.h. In outline, each thread runs:
//
//   until idle for too long, or dismissed:
//     poll: load the next `width` cells together, and keep in the window those that have arrived
//     for each whole request in the window:
//       copy its inputs to the frame
//       for each descriptor: switch on the opcode, and run its tasks with a barrier after each
//       write the reply
//
// A poll is one trip over the bus however much it fetches, but a wide one is slower. So it is just
// wider than a request while they come singly, and widens while they queue. All threads branch on
// values from shared memory, and so reach the same barriers. None waits for anything but the host.

#include "backends/llvm/resident.h"
#include "runtime/ring/resident_abi.h"
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

enum { POST, IDLE_NS }; // the kernel's parameters
enum { GLOBAL_SPACE = 1, WORD = 4, CELL = 8, WINDOW_WORDS = KILN_WINDOW_BYTES / WORD };
enum { WIDTH_STEP = 16, WIDENING = 4 }; // 16 cells are one read of 128 bytes

// The driver compiles the resident kernel as a ring starts, and took 18 s over 67 stages. A kernel
// with so many is seldom given small messages.
enum { MAX_STAGES = 32 };

#define INLINING "always-inline,function(sroa,infer-address-spaces)"

typedef LIST(const Variant *) Members;

// The fields from `read` on are variables.
typedef struct {
  Emitter e;
  Value thread, post;
  LLVMBasicBlockRef leave;
  Value read, written;   // i64 positions in the streams; `read` is that of the window's start
  Value width, turn;     // of the next poll, and which count of missing words it uses
  Value idle_since;      // i64; zero unless the last poll brought nothing
  Value at, last_length; // of the next request in the window, and of the latest one seen
} Server;

// ---- Shorthands, on i32 unless the operands say otherwise ----

static Value number(Server *s, int64_t value) {
  return constant_bits(&s->e, T_I32, 1, (uint64_t)value);
}

static Value apply(Server *s, LLVMOpcode op, Value a, int64_t b) {
  return LLVMBuildBinOp(s->e.builder, op, a, LLVMConstInt(LLVMTypeOf(a), (uint64_t)b, true), "");
}

static Value sum(Server *s, Value a, Value b) {
  return LLVMBuildAdd(s->e.builder, a, LLVMBuildZExtOrBitCast(s->e.builder, b, LLVMTypeOf(a), ""),
                      "");
}

static Value compare(Server *s, Value a, LLVMIntPredicate how, Value b) {
  return LLVMBuildICmp(s->e.builder, how, a, b, "");
}

static Value pick(Server *s, Value condition, Value then, Value otherwise) {
  return LLVMBuildSelect(s->e.builder, condition, then, otherwise, "");
}

static Value most(Server *s, Value a, Value b) {
  return pick(s, compare(s, a, LLVMIntSGT, b), a, b);
}

static Value low_half(Server *s, Value value) {
  return LLVMBuildTrunc(s->e.builder, value, llvm_type(&s->e, T_I32, 1), "");
}

static void set(Server *s, Value place, Value value) { LLVMBuildStore(s->e.builder, value, place); }

static Value variable(Server *s, Value initial) {
  Value slot = LLVMBuildAlloca(s->e.entry, LLVMTypeOf(initial), "");
  set(s, slot, initial);
  return slot;
}

static Value get(Server *s, Value slot) {
  return LLVMBuildLoad2(s->e.builder, LLVMGetAllocatedType(slot), slot, "");
}

// The word at an index, counted from a place in shared memory.
static Value word_at(Server *s, int bytes, Value index) {
  return byte_offset(&s->e, near_address(&s->e, bytes), apply(s, LLVMMul, index, WORD));
}

static Value load_word(Server *s, Value address) {
  return LLVMBuildLoad2(s->e.builder, llvm_type(&s->e, T_I32, 1), address, "");
}

static Value window_word(Server *s, Value start, int field) {
  return load_word(s, word_at(s, field * WORD, start));
}

static Value post_field(Server *s, size_t offset) {
  return byte_offset(&s->e, s->post, constant_bits(&s->e, T_I64, 1, offset));
}

static Value cell_at(Server *s, size_t stream, Value position) {
  Value index = apply(s, LLVMAnd, position, KILN_STREAM_WORDS - 1);
  return byte_offset(&s->e, post_field(s, stream), apply(s, LLVMMul, index, CELL));
}

static Value lap_of(Server *s, Value position) {
  return apply(s, LLVMAdd, apply(s, LLVMLShr, position, KILN_STREAM_SHIFT), 1);
}

// A volatile access goes all the way to the host's memory.
static Value load_from_host(Server *s, Value address) {
  Value load = LLVMBuildLoad2(s->e.builder, llvm_type(&s->e, T_I64, 1), address, "");
  LLVMSetVolatile(load, true);
  return load;
}

static void store_to_host(Server *s, Value address, Value value) {
  LLVMSetVolatile(LLVMBuildStore(s->e.builder, value, address), true);
}

static void barrier(Server *s) {
  call_intrinsic(&s->e, "llvm.nvvm.barrier.cta.sync.aligned.all", NULL, VALUES(number(s, 0)));
}

// Goes on where the condition holds, and otherwise jumps to that block.
static void go_on_if(Server *s, Value condition, LLVMBasicBlockRef otherwise) {
  LLVMBasicBlockRef then = new_block(&s->e, "then");
  LLVMBuildCondBr(s->e.builder, condition, then, otherwise);
  enter_block(&s->e, then);
}

// Pass the result to `flow_into` at the end of the branch.
static LLVMBasicBlockRef begin_if(Server *s, Value condition) {
  LLVMBasicBlockRef done = new_block(&s->e, "done");
  go_on_if(s, condition, done);
  return done;
}

static LLVMBasicBlockRef flow_into(Server *s, LLVMBasicBlockRef target) {
  LLVMBuildBr(s->e.builder, target);
  enter_block(&s->e, target);
  return target;
}

static LLVMBasicBlockRef begin_first_threads(Server *s, int64_t count) {
  return begin_if(s, compare(s, s->thread, LLVMIntULT, number(s, count)));
}

static CountedLoop share_out(Server *s, Value count) {
  return begin_counted_loop(&s->e, "word", s->thread, count, number(s, KILN_RESIDENT_THREADS));
}

// ---- Polling ----

static Value missing_count(Server *s, Value turn) {
  return word_at(s, KILN_CONTROL_AT + MISSING_AT, turn);
}

// Loads up to `each` cells in every thread, all before it looks at any. Raises the variable to the
// distance from the first that has not arrived to the end of the poll.
static void fetch_cells(Server *s, int each, Value missing) {
  Value cells[WINDOW_WORDS / KILN_RESIDENT_THREADS], width = get(s, s->width);
  for (int n = 0; n < each; n++) {
    Value index = apply(s, LLVMAdd, s->thread, (int64_t)n * KILN_RESIDENT_THREADS);
    cells[n] = variable(s, constant_bits(&s->e, T_I64, 1, 0));
    LLVMBasicBlockRef done = begin_if(s, compare(s, index, LLVMIntULT, width));
    Value position = sum(s, get(s, s->read), index);
    set(s, cells[n], load_from_host(s, cell_at(s, offsetof(KilnPost, requests), position)));
    flow_into(s, done);
  }
  barrier(s); // all have finished with the window, and with the last poll's count
  for (int n = 0; n < each; n++) {
    Value index = apply(s, LLVMAdd, s->thread, (int64_t)n * KILN_RESIDENT_THREADS);
    Value cell = get(s, cells[n]), lap = lap_of(s, sum(s, get(s, s->read), index));
    set(s, word_at(s, 0, index), low_half(s, cell));
    Value has_arrived =
        compare(s, low_half(s, apply(s, LLVMLShr, cell, 32)), LLVMIntEQ, low_half(s, lap));
    Value rest = pick(s, has_arrived, number(s, 0), LLVMBuildSub(s->e.builder, width, index, ""));
    set(s, missing, most(s, get(s, missing), rest));
  }
}

static Value read_clock(Server *s) {
  return call_intrinsic(&s->e, "llvm.nvvm.read.ptx.sreg.globaltimer", NULL, NULL, 0);
}

// Any thread whose clock says so makes all of them leave, by claiming an impossible count.
static void note_idle_time(Server *s, Value missing) {
  Value since = get(s, s->idle_since);
  LLVMBasicBlockRef done = begin_if(s, LLVMBuildIsNotNull(s->e.builder, since, ""));
  Value idle = LLVMBuildSub(s->e.builder, read_clock(s), since, "");
  Value is_over = compare(s, idle, LLVMIntUGT, LLVMGetParam(s->e.function, IDLE_NS));
  set(s, missing, pick(s, is_over, number(s, WINDOW_WORDS + 1), number(s, 0)));
  flow_into(s, done);
}

// Gives the number of words at the start of the window that have arrived.
static Value poll(Server *s) {
  Emitter *e = &s->e;
  Value width = get(s, s->width), missing = variable(s, number(s, 0));
  note_idle_time(s, missing);
  LLVMBasicBlockRef wide = new_block(e, "wide"), fetched = new_block(e, "fetched");
  go_on_if(s, compare(s, width, LLVMIntULE, number(s, KILN_RESIDENT_THREADS)), wide);
  fetch_cells(s, 1, missing);
  LLVMBuildBr(e->builder, fetched);
  enter_block(e, wide);
  fetch_cells(s, WINDOW_WORDS / KILN_RESIDENT_THREADS, missing);
  flow_into(s, fetched);

  Value count = missing_count(s, get(s, s->turn));
  LLVMBasicBlockRef done = begin_if(s, LLVMBuildIsNotNull(e->builder, get(s, missing), ""));
  LLVMBuildAtomicRMWSyncScope(e->builder, LLVMAtomicRMWBinOpMax, count, get(s, missing),
                              LLVMAtomicOrderingMonotonic,
                              LLVMGetSyncScopeID(e->unit->context, "block", strlen("block")));
  flow_into(s, done);
  set(s, s->turn, apply(s, LLVMXor, get(s, s->turn), 1));
  done = begin_first_threads(s, 1);
  set(s, missing_count(s, get(s, s->turn)), number(s, 0));
  flow_into(s, done);
  barrier(s);
  return LLVMBuildSub(e->builder, width, load_word(s, count), "");
}

static void plan_next_poll(Server *s, Value arrived) {
  Emitter *e = &s->e;
  Value at = get(s, s->at), width = get(s, s->width), last = get(s, s->last_length);
  Value was_full = compare(s, arrived, LLVMIntEQ, width);
  Value queued = LLVMBuildSub(e->builder, apply(s, LLVMMul, arrived, 2), last, "");
  Value next = most(s, last, pick(s, was_full, apply(s, LLVMMul, width, WIDENING), queued));
  next = apply(s, LLVMAnd, apply(s, LLVMAdd, next, WIDTH_STEP), -WIDTH_STEP);
  Value whole = number(s, WINDOW_WORDS);
  set(s, s->width, pick(s, compare(s, next, LLVMIntULT, whole), next, whole));
  set(s, s->read, sum(s, get(s, s->read), at));

  Value since = get(s, s->idle_since), zero = LLVMConstNull(LLVMTypeOf(since));
  Value is_busy = LLVMBuildOr(e->builder, was_full, LLVMBuildIsNotNull(e->builder, at, ""), "");
  set(s, s->idle_since, pick(s, is_busy, zero, since));
  LLVMBasicBlockRef done = begin_if(s, LLVMBuildNot(e->builder, is_busy, ""));
  go_on_if(s, compare(s, since, LLVMIntEQ, zero), done);
  set(s, s->idle_since, read_clock(s));
  flow_into(s, done);
}

// ---- Requests ----

static void copy_inputs(Server *s, Value start, Value words) {
  LLVMBasicBlockRef done = begin_if(s, LLVMBuildIsNotNull(s->e.builder, words, ""));
  CountedLoop loop = share_out(s, words);
  set(s, word_at(s, KILN_FRAME_AT, loop.index),
      window_word(s, sum(s, start, loop.index), KILN_REQUEST_HEADER));
  end_counted_loop(&s->e, loop);
  barrier(s);
  flow_into(s, done);
}

static void run_tasks(Server *s, const Program *program, int stage, Value descriptor, Value tasks) {
  Emitter *e = &s->e;
  CountedLoop loop = begin_counted_loop(e, "task", number(s, 0), tasks, number(s, 1));
  LLVMBasicBlockRef done = begin_first_threads(s, program->stages.items[stage]->imm);
  Value arguments = word_at(s, KILN_RING_DESCRIPTOR_HEADER * WORD, descriptor);
  call_opcode(e, program, stage, arguments, loop.index, s->thread);
  flow_into(s, done);
  barrier(s);
  end_counted_loop(e, loop);
}

static void run_descriptors(Server *s, Members members, Value first, Value end) {
  Emitter *e = &s->e;
  Value cursor = variable(s, first);
  LLVMBasicBlockRef next = flow_into(s, new_block(e, "descriptor")), done = new_block(e, "done");
  Value descriptor = get(s, cursor);
  go_on_if(s, compare(s, descriptor, LLVMIntULT, end), done);
  Value tasks = window_word(s, descriptor, KILN_RING_DESCRIPTOR_TASKS);
  set_metadata(e, tasks, "range", VALUES(number(s, 1), number(s, INT32_MAX)));
  Value choice =
      LLVMBuildSwitch(e->builder, window_word(s, descriptor, KILN_RING_DESCRIPTOR_OPCODE), done, 0);
  int opcode = 0;
  FOR_EACH (member, members) {
    Program program = number_program(e->unit->arena, *member);
    for (int stage = 0; stage < program.stages.count; stage++, opcode++) {
      if (!is_opcode(e->unit->arena, program.stages.items[stage])) continue;
      LLVMBasicBlockRef arm = new_block(e, "opcode");
      LLVMAddCase(choice, number(s, opcode), arm);
      enter_block(e, arm);
      run_tasks(s, &program, stage, descriptor, tasks);
      int words = KILN_RING_DESCRIPTOR_HEADER + 2 * program.arg_counts[stage];
      set(s, cursor, apply(s, LLVMAdd, descriptor, words));
      LLVMBuildBr(e->builder, next);
    }
  }
  enter_block(e, done);
}

static void write_reply(Server *s, Value input_words, Value result_words) {
  Emitter *e = &s->e;
  Value fault = near_address(e, KILN_CONTROL_AT + FAULT_AT), start = get(s, s->written);
  Value words = apply(s, LLVMAdd, result_words, 1);
  CountedLoop loop = share_out(s, words);
  Value is_fault = LLVMBuildIsNull(e->builder, loop.index, "");
  Value result = word_at(s, KILN_FRAME_AT - WORD, sum(s, input_words, loop.index));
  Value position = sum(s, start, loop.index);
  Value place = pick(s, is_fault, fault, result), word = load_word(s, place);
  Value cell = sum(s, apply(s, LLVMShl, lap_of(s, position), 32), word);
  store_to_host(s, cell_at(s, offsetof(KilnPost, replies), position), cell);
  set(s, place, number(s, KILN_NO_FAULT)); // only the fault word needs it, but this takes no branch
  end_counted_loop(e, loop);
  set(s, s->written, sum(s, start, words));
  barrier(s);
}

// The rest of a header counts only once the length has shown that the whole request has arrived.
static void serve_window(Server *s, Members members, Value arrived) {
  Emitter *e = &s->e;
  LLVMBasicBlockRef next = flow_into(s, new_block(e, "request")), done = new_block(e, "served");
  Value start = get(s, s->at), header[KILN_REQUEST_HEADER];
  go_on_if(s, compare(s, start, LLVMIntULT, arrived), done);
  for (int field = 0; field < KILN_REQUEST_HEADER; field++) {
    header[field] = window_word(s, start, field);
    LLVMSetVolatile(header[field], true); // so that they are loaded together, and not on demand
  }
  Value end = sum(s, start, header[KILN_REQUEST_WORDS]), inputs = header[KILN_REQUEST_INPUT_WORDS];
  set(s, s->last_length, header[KILN_REQUEST_WORDS]);
  go_on_if(s, compare(s, end, LLVMIntULE, arrived), done);
  set(s, s->at, end);
  go_on_if(s, LLVMBuildIsNull(e->builder, header[KILN_REQUEST_DISMISSES], ""), s->leave);
  copy_inputs(s, start, inputs);
  run_descriptors(s, members, apply(s, LLVMAdd, sum(s, start, inputs), KILN_REQUEST_HEADER), end);
  write_reply(s, inputs, header[KILN_REQUEST_RESULT_WORDS]);
  LLVMBuildBr(e->builder, next);
  enter_block(e, done);
}

// ---- The kernel ----

static void begin_server(Server *s) {
  Emitter *e = &s->e;
  LLVMTypeRef word = llvm_type(e, T_U64, 1);
  begin_function(e, KILN_RESIDENT_ENTRY, llvm_type(e, T_VOID, 1), (LLVMTypeRef[]){word, word}, 2);
  LLVMSetLinkage(e->function, LLVMExternalLinkage);
  LLVMSetFunctionCallConv(e->function, LLVMPTXKernelCallConv);
  LLVMAddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex,
                          known_attribute(e, "convergent", 0));
  set_function_attribute(e, "nvvm.reqntid",
                         arena_printf(e->unit->arena, "%d", KILN_RESIDENT_THREADS));
  set_function_attribute(e, "nvvm.minctasm", "1");
  s->thread = call_intrinsic(e, "llvm.nvvm.read.ptx.sreg.tid.x", NULL, NULL, 0);
  s->post = from_word(e, LLVMGetParam(e->function, POST), T_PTR);
  s->leave = new_block(e, "leave");
  s->read = variable(s, load_from_host(s, post_field(s, offsetof(KilnPost, requests_read))));
  s->written = variable(s, load_from_host(s, post_field(s, offsetof(KilnPost, replies_written))));
  s->width = variable(s, number(s, KILN_RESIDENT_THREADS));
  s->turn = variable(s, number(s, 0));
  s->idle_since = variable(s, LLVMConstNull(word));
  s->at = variable(s, number(s, 0));
  s->last_length = variable(s, number(s, 0));
  LLVMBasicBlockRef done = begin_first_threads(s, 1);
  set(s, near_address(e, KILN_CONTROL_AT + FAULT_AT), number(s, KILN_NO_FAULT));
  set(s, missing_count(s, number(s, 0)), number(s, 0));
  flow_into(s, done);
}

static void end_server(Server *s) {
  enter_block(&s->e, s->leave);
  LLVMBasicBlockRef done = begin_first_threads(s, 1);
  store_to_host(s, post_field(s, offsetof(KilnPost, requests_read)),
                sum(s, get(s, s->read), get(s, s->at)));
  store_to_host(s, post_field(s, offsetof(KilnPost, replies_written)), get(s, s->written));
  store_to_host(s, post_field(s, offsetof(KilnPost, is_running)),
                constant_bits(&s->e, T_U64, 1, false));
  flow_into(s, done);
  end_function(&s->e, NULL);
}

bool llvm_stays_resident(const Variant *variant) {
  return variant->kernel->meta.ring && variant->target->backend == BACKEND_CUDA &&
         variant->route == KILN_ABI_DISPATCH && stages_of(variant->kernel).count <= MAX_STAGES;
}

static Members members_for(Arena *arena, const Artifact *artifact, const Target *target) {
  Members members = {0};
  FOR_EACH (variants, artifact->kernels)
    FOR_EACH (variant, *variants)
      if (llvm_stays_resident(variant) && !strcmp(variant->target->processor, target->processor))
        PUSH(arena, members, variant);
  return members;
}

void emit_resident(Unit *gpu, const Artifact *artifact, const Target *target) {
  static const Dialect dialect = {.address_space = GLOBAL_SPACE};
  Members members = members_for(gpu->arena, artifact, target);
  if (!members.count) return;
  Server s = {.e = {.unit = gpu, .dialect = &dialect}};
  begin_server(&s);
  LLVMBasicBlockRef again = flow_into(&s, new_block(&s.e, "poll"));
  set(&s, s.at, number(&s, 0));
  Value arrived = poll(&s);
  go_on_if(&s, compare(&s, arrived, LLVMIntSGE, number(&s, 0)), s.leave);
  serve_window(&s, members, arrived);
  plan_next_poll(&s, arrived);
  LLVMBuildBr(s.e.builder, again);
  end_server(&s);

  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(gpu->module, INLINING, gpu->machine, options);
  if (error) bug("llvm", "%s", LLVMGetErrorMessage(error));
  LLVMDisposePassBuilderOptions(options);
}

static Value shared_ptx(Unit *host, const Artifact *artifact, const Target *target) {
  const char *name = arena_printf(host->arena, "resident.%s", target->processor);
  Value text = LLVMGetNamedGlobal(host->module, name);
  if (text) return text;
  Unit gpu = open_unit(host->arena, target);
  emit_resident(&gpu, artifact, target);
  LlvmBytes ptx = compile_unit(&gpu, LLVM_PTX);
  close_unit(&gpu);
  return add_constant(host, name,
                      LLVMConstStringInContext2(host->context, ptx.data, ptx.size, false), 1);
}

void attach_resident(Unit *host, const Artifact *artifact, BuiltVariant *built) {
  const Program *program = &built->program;
  if (!llvm_stays_resident(built->source)) return;
  built->resident = shared_ptx(host, artifact, program->target);
  Members members = members_for(host->arena, artifact, program->target);
  for (int n = 0; n < members.count && members.items[n] != built->source; n++)
    built->first_opcode += stages_of(members.items[n]->kernel).count;
  for (int n = 0; n < program->stages.count; n++)
    if (is_opcode(host->arena, program->stages.items[n]))
      built->stages[n].needs |= KILN_CUDA_OPCODE;
}
