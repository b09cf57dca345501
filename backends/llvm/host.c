// The host's routines, as functions of type KilnPlan. They talk to the device through a KilnQueue,
// and use only baseline instructions, so that they run wherever the object loads.

#include "backends/llvm/emitter.h"

enum { QUEUE, ARGUMENTS };    // a plan's parameters
enum { MOST_QUEUE_ARGS = 5 }; // of `launch`

// LLVM's optimiser takes time that grows faster than a function does. A plan this long spends its
// own time in the queue, so it goes without.
enum { MOST_OPTIMISED_INSTRUCTIONS = 20000 };

// Calls the queue's function at that offset. `args` leaves out the queue itself.
static Value call_queue(Emitter *e, size_t offset, const Value *args, int count) {
  Value values[MOST_QUEUE_ARGS] = {LLVMGetParam(e->function, QUEUE)};
  LLVMTypeRef types[MOST_QUEUE_ARGS] = {LLVMTypeOf(values[0])};
  for (int n = 0; n < count; n++) {
    values[n + 1] = args[n];
    types[n + 1] = LLVMTypeOf(args[n]);
  }
  Value field = byte_offset(e, values[0], constant_bits(e, T_I64, 1, offset));
  Value callee = LLVMBuildLoad2(e->builder, llvm_type(e, T_PTR, 1), field, "");
  LLVMTypeRef type = LLVMFunctionType(llvm_type(e, T_I32, 1), types, (unsigned)count + 1, false);
  return LLVMBuildCall2(e->builder, type, callee, values, (unsigned)count + 1, "status");
}

static void return_if_failed(Emitter *e, Value status) {
  LLVMBasicBlockRef succeeded = branch_rarely(e, LLVMBuildIsNotNull(e->builder, status, ""));
  LLVMBuildRet(e->builder, status);
  enter_block(e, succeeded);
}

static Value number_of(Emitter *e, Node *node) {
  return constant_bits(e, T_I32, 1, (uint64_t)map_get_int(&e->program->numbers, node->id));
}

// Calls `reserve` or `fetch`, which give their answer through a pointer.
static Value ask_queue(Emitter *e, size_t offset, Value a, Value b, Type type) {
  LLVMTypeRef word = llvm_type(e, T_U64, 1);
  Value answer = LLVMBuildAlloca(e->entry, word, "answer");
  return_if_failed(e, call_queue(e, offset, VALUES(a, b, answer)));
  return from_word(e, LLVMBuildLoad2(e->builder, word, answer, ""), type);
}

static Value emit_reserve(Emitter *e, Node *node) {
  return ask_queue(e, offsetof(KilnQueue, reserve), constant_bits(e, T_I32, 1, (uint64_t)node->imm),
                   value_for(e, node->args[0]), T_PTR);
}

static Value emit_fetch(Emitter *e, Node *node) {
  Value bytes = constant_bits(e, T_I32, 1, (uint64_t)type_bytes(node->type));
  return ask_queue(e, offsetof(KilnQueue, fetch), to_word(e, value_for(e, node->args[0]), T_PTR),
                   bytes, node->type);
}

static void emit_launch(Emitter *e, Node *node) {
  Value tasks = value_for(e, node->args[1]);
  Value scratch_bytes = value_for(e, node->args[2]);
  uint64_t offset = 0;
  FOR_ARGS (arg, node, 3) {
    Value word = to_word(e, value_for(e, *arg), (*arg)->type);
    Value slot = byte_offset(e, e->launch_args, constant_bits(e, T_I64, 1, offset));
    LLVMBuildStore(e->builder, word, slot);
    offset += sizeof(uint64_t);
  }
  Value stage = number_of(e, node->args[0]);
  return_if_failed(e, call_queue(e, offsetof(KilnQueue, launch),
                                 VALUES(stage, tasks, scratch_bytes, e->launch_args)));
}

static void emit_require(Emitter *e, Node *node) {
  Value broken = LLVMBuildNot(e->builder, value_for(e, node->args[0]), "");
  LLVMBasicBlockRef holds = branch_rarely(e, broken);
  int scope = e->defined.count;
  Value a = value_for(e, node->args[1]);
  Value b = value_for(e, node->args[2]);
  forget_values(e, scope);
  LLVMBuildRet(e->builder,
               call_queue(e, offsetof(KilnQueue, fail), VALUES(number_of(e, node), a, b)));
  enter_block(e, holds);
}

static bool translate_host(Emitter *e, Node *node, Value *result) {
  switch (node->op) {
  case OP_PARAM: *result = load_param(e, node, ARGUMENTS); return true;
  case OP_RESERVE: *result = emit_reserve(e, node); return true;
  case OP_FETCH: *result = emit_fetch(e, node); return true;
  case OP_LAUNCH: emit_launch(e, node); return true;
  case OP_REQUIRE: emit_require(e, node); return true;
  default: return false;
  }
}

static int count_instructions(Value function) {
  int count = 0;
  for (LLVMBasicBlockRef in = LLVMGetFirstBasicBlock(function); in; in = LLVMGetNextBasicBlock(in))
    for (Value at = LLVMGetFirstInstruction(in); at; at = LLVMGetNextInstruction(at)) count++;
  return count;
}

static void leave_unoptimised(Emitter *e) {
  LLVMAddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex,
                          known_attribute(e, "noinline", 0));
  LLVMAddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex,
                          known_attribute(e, "optnone", 0));
}

static const Dialect host_dialect = {.translate = translate_host, .atomic_scope = ""};

Value emit_plan(Unit *unit, const Program *program, Node *routine, const char *name) {
  Emitter e = {.unit = unit, .program = program, .dialect = &host_dialect};
  LLVMTypeRef ptr = llvm_type(&e, T_PTR, 1), params[] = {ptr, ptr};
  begin_function(&e, name, llvm_type(&e, T_I32, 1), params, COUNT_OF(params));
  set_function_attribute(&e, "target-cpu", unit->processor);

  int most_args = 1;
  for (int n = 0; n < program->stages.count; n++)
    if (program->arg_counts[n] > most_args) most_args = program->arg_counts[n];
  e.launch_args = LLVMBuildAlloca(
      e.entry, LLVMArrayType2(llvm_type(&e, T_U64, 1), (uint64_t)most_args), "launch_args");

  emit_statement(&e, routine->args[0]);
  end_function(&e, constant_bits(&e, T_I32, 1, 0));
  if (count_instructions(e.function) > MOST_OPTIMISED_INSTRUCTIONS) leave_unoptimised(&e);
  return e.function;
}
