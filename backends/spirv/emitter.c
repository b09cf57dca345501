// Writes instructions into a function, and the blocks of SPIR-V's structured branches and loops.
#include "backends/spirv/emitter.h"

void emit_void(Emitter *e, SpvOp op, Words operands) {
  append_instruction(e->module, &e->code, op, operands);
}

static Id emit_as(Emitter *e, SpvOp op, Id type, Id id, Words operands) {
  uint32_t opcode = (uint32_t)(operands.count + 3) << SpvWordCountShift | op;
  append_words(e->module, &e->code, WORDS(opcode, type, id));
  append_words(e->module, &e->code, operands);
  return id;
}

Id emit_typed(Emitter *e, SpvOp op, Id type, Words operands) {
  return emit_as(e, op, type, new_id(e->module), operands);
}

Id emit(Emitter *e, SpvOp op, Type type, Words operands) {
  return emit_typed(e, op, type_id(e->module, type), operands);
}

static void start_block(Emitter *e, Id label) {
  emit_void(e, SpvOpLabel, WORDS(label));
  e->label = label;
}

static void jump_and_start(Emitter *e, Id target, Id label) {
  emit_void(e, SpvOpBranch, WORDS(target));
  start_block(e, label);
}

Id global_variable(Emitter *e, SpvStorageClass storage, Id type) {
  Id pointer = pointer_type(e->module, storage, type);
  Id id = new_id(e->module);
  add_to_section(e->module, SECTION_GLOBALS, SpvOpVariable, WORDS(pointer, id, storage));
  PUSH(e->arena, e->interface, id);
  return id;
}

Value new_value(Emitter *e, int lanes) { return (Value){lanes, NEW(e->arena, Id, lanes)}; }

Id lane_of(Value value, int lane) { return value.ids[value.lanes == 1 ? 0 : lane]; }

Id combine_lanes(Emitter *e, SpvOp op, Value value) {
  Id result = value.ids[0];
  for (int lane = 1; lane < value.lanes; lane++)
    if (value.ids[lane] != value.ids[lane - 1])
      result = emit(e, op, T_BOOL, WORDS(result, value.ids[lane]));
  return result;
}

Branch begin_then(Emitter *e, Id condition) {
  Id then = new_id(e->module);
  Branch branch = {.otherwise = new_id(e->module)};
  branch.merge = new_id(e->module);
  emit_void(e, SpvOpSelectionMerge, WORDS(branch.merge, SpvSelectionControlMaskNone));
  emit_void(e, SpvOpBranchConditional, WORDS(condition, then, branch.otherwise));
  start_block(e, then);
  return branch;
}

void begin_else(Emitter *e, Branch *branch) {
  branch->then_end = e->label;
  jump_and_start(e, branch->merge, branch->otherwise);
}

void end_branch(Emitter *e, Branch *branch) {
  if (!branch->then_end) begin_else(e, branch);
  branch->else_end = e->label;
  jump_and_start(e, branch->merge, branch->merge);
}

Id merged(Emitter *e, const Branch *branch, Type type, Id then, Id otherwise) {
  return emit(e, SpvOpPhi, type, WORDS(then, branch->then_end, otherwise, branch->else_end));
}

Loop begin_loop(Emitter *e, Type type, Id first_value) {
  Id before = e->label, test = new_id(e->module);
  Loop loop = {.type = type, .header = new_id(e->module)};
  loop.next = new_id(e->module);
  loop.merge = new_id(e->module);
  loop.next_value = new_id(e->module);
  jump_and_start(e, loop.header, loop.header);
  loop.value = emit(e, SpvOpPhi, type, WORDS(first_value, before, loop.next_value, loop.next));
  // Matrices leave no registers to unroll with.
  SpvLoopControlMask control =
      e->has_matrices ? SpvLoopControlDontUnrollMask : SpvLoopControlMaskNone;
  emit_void(e, SpvOpLoopMerge, WORDS(loop.merge, loop.next, control));
  jump_and_start(e, test, test);
  e->has_loop = true;
  return loop;
}

void leave_unless(Emitter *e, const Loop *loop, Id condition) {
  Id body = new_id(e->module);
  emit_void(e, SpvOpBranchConditional, WORDS(condition, body, loop->merge));
  start_block(e, body);
}

void end_loop(Emitter *e, const Loop *loop, SpvOp op, Words operands) {
  jump_and_start(e, loop->next, loop->next);
  emit_as(e, op, type_id(e->module, loop->type), loop->next_value, operands);
  jump_and_start(e, loop->header, loop->merge);
}

Loop begin_counting(Emitter *e, Type type, Id from, Id below) {
  Loop loop = begin_loop(e, type, from);
  SpvOp less = type_class(type) == CLASS_SIGNED ? SpvOpSLessThan : SpvOpULessThan;
  leave_unless(e, &loop, emit(e, less, T_BOOL, WORDS(loop.value, below)));
  return loop;
}

void end_counting(Emitter *e, const Loop *loop, Id step) {
  end_loop(e, loop, SpvOpIAdd, WORDS(loop->value, step));
}
