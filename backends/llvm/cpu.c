// Stages for a CPU, as functions of type KilnCpuStage: a loop over tasks, run by a group of one
// thread. Only these functions use the target's features.

#include "backends/llvm/emitter.h"

enum { ARGUMENTS, FIRST_TASK, END_TASK, SCRATCH, FAULT }; // a stage's parameters
enum { SCRATCH_ALIGNMENT = 64 };

static void emit_prefetch(Emitter *e, Node *node) {
  enum { FOR_READING = 0, EVERY_CACHE = 3, DATA_CACHE = 1 };
  Value base = value_for(e, node->args[0]);
  Value address = byte_offset(e, base, value_for(e, node->args[1]));
  call_intrinsic(e, "llvm.prefetch", OVERLOADS(LLVMTypeOf(address)),
                 VALUES(address, constant_bits(e, T_I32, 1, FOR_READING),
                        constant_bits(e, T_I32, 1, EVERY_CACHE),
                        constant_bits(e, T_I32, 1, DATA_CACHE)));
}

static bool translate_cpu(Emitter *e, Node *node, Value *result) {
  switch (node->op) {
  case OP_PARAM: *result = load_param(e, node, ARGUMENTS); return true;
  case OP_TASK: *result = e->task; return true;
  case OP_SCRATCH: *result = LLVMGetParam(e->function, SCRATCH); return true;
  case OP_THREAD: *result = constant_bits(e, node->type, 1, 0); return true;
  case OP_SUBGROUP: *result = constant_bits(e, node->type, 1, 1); return true;
  case OP_SHUFFLE: *result = value_for(e, node->args[0]); return true;
  case OP_PREFETCH: emit_prefetch(e, node); return true;
  case OP_CLOCK: *result = call_intrinsic(e, "llvm.readcyclecounter", NULL, NULL, 0); return true;
  case OP_BARRIER: return true;
  default: return false;
  }
}

static const Dialect cpu_dialect = {
    .translate = translate_cpu, .atomic_scope = "", .pins_divisions = true};

// Naming the processor only for tuning keeps out the features that the runtime does not check.
static void set_processor(Emitter *e, const Target *target) {
  const char *features = target->features ? target->features : "";
  // Without this LLVM gathers a lane at a time, with a branch for each masked lane.
  if (target_has_feature(target, "avx2"))
    features = arena_printf(e->unit->arena, "%s,+fast-gather", features);
  set_function_attribute(e, "target-cpu", e->unit->processor);
  set_function_attribute(e, "tune-cpu", target->processor);
  set_function_attribute(e, "target-features", features);
  set_function_attribute(e, "prefer-vector-width",
                         arena_printf(e->unit->arena, "%d", 8 * target->vector_bytes));
}

Value emit_cpu_stage(Unit *unit, const Program *program, int stage, const char *name) {
  const Target *target = program->target;
  bool has_neon = target_has_feature(target, "neon");
  Emitter e = {.unit = unit,
               .program = program,
               .dialect = &cpu_dialect,
               .has_fma = target->has_fma,
               .has_rounding = has_neon || target_has_feature(target, "sse4.1")};
  LLVMTypeRef ptr = llvm_type(&e, T_PTR, 1), i64 = llvm_type(&e, T_I64, 1);
  LLVMTypeRef params[] = {ptr, i64, i64, ptr, ptr};
  begin_function(&e, name, llvm_type(&e, T_VOID, 1), params, COUNT_OF(params));
  set_processor(&e, target);
  // LLVM counts parameters from 1 here.
  LLVMAddAttributeAtIndex(e.function, SCRATCH + 1, known_attribute(&e, "noalias", 0));
  LLVMAddAttributeAtIndex(e.function, SCRATCH + 1, known_attribute(&e, "align", SCRATCH_ALIGNMENT));
  e.fault = LLVMGetParam(e.function, FAULT);

  CountedLoop tasks =
      begin_counted_loop(&e, "task", LLVMGetParam(e.function, FIRST_TASK),
                         LLVMGetParam(e.function, END_TASK), constant_bits(&e, T_I64, 1, 1));
  e.task = tasks.index;
  emit_statement(&e, program->stages.items[stage]->args[0]);
  end_counted_loop(&e, tasks);
  // Only x86 lets a streamed store pass the release that ends a task.
  if (e.streamed && !has_neon) call_intrinsic(&e, "llvm.x86.sse.sfence", NULL, NULL, 0);
  end_function(&e, NULL);
  return e.function;
}
