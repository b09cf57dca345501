// Translates statements: blocks, branches, loops and variables. A variable is a stack slot, which
// LLVM then promotes to registers.

#include "backends/llvm/emitter.h"
#include <llvm-c/DebugInfo.h>
#include <string.h>

enum { USUAL_WEIGHT = 2000 }; // against 1, as Clang weighs __builtin_expect
enum { CROWDED_PHASES = 3 };  // whose invariants are as many as the registers hold

LLVMBasicBlockRef new_block(Emitter *e, const char *name) {
  return LLVMCreateBasicBlockInContext(e->unit->context, name);
}

void enter_block(Emitter *e, LLVMBasicBlockRef target) {
  LLVMAppendExistingBasicBlock(e->function, target);
  LLVMPositionBuilderAtEnd(e->builder, target);
}

static void weigh_branch(Emitter *e, Value branch, uint64_t if_true, uint64_t if_false) {
  static const char weights[] = "branch_weights";
  set_metadata(e, branch, "prof",
               VALUES(LLVMMDStringInContext(e->unit->context, weights, sizeof weights - 1),
                      constant_bits(e, T_I32, 1, if_true), constant_bits(e, T_I32, 1, if_false)));
}

LLVMBasicBlockRef branch_rarely(Emitter *e, Value condition) {
  LLVMBasicBlockRef rare = new_block(e, "rare"), usual = new_block(e, "usual");
  weigh_branch(e, LLVMBuildCondBr(e->builder, condition, rare, usual), 1, USUAL_WEIGHT);
  enter_block(e, rare);
  return usual;
}

CountedLoop begin_counted_loop(Emitter *e, const char *name, Value lo, Value hi, Value step) {
  LLVMBuilderRef b = e->builder;
  CountedLoop loop = {NULL, lo, hi, step, new_block(e, "loop"), new_block(e, "done")};
  LLVMBasicBlockRef before = LLVMGetInsertBlock(b);
  LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, lo, hi, ""), loop.body, loop.done);
  enter_block(e, loop.body);
  loop.index = LLVMBuildPhi(b, LLVMTypeOf(lo), name);
  LLVMAddIncoming(loop.index, &lo, &before, 1);
  return loop;
}

// A loop's metadata is a node that names itself first, and then its hints.
static void hint_loop(Emitter *e, Value branch, bool keeps_invariants) {
  static const char *const hints[] = {"llvm.loop.unroll.disable", "llvm.licm.disable"};
  LLVMContextRef context = e->unit->context;
  LLVMMetadataRef parts[1 + COUNT_OF(hints)] = {LLVMTemporaryMDNode(context, NULL, 0)};
  for (int n = 0; n < COUNT_OF(hints); n++) {
    LLVMMetadataRef text = LLVMMDStringInContext2(context, hints[n], strlen(hints[n]));
    parts[1 + n] = LLVMMDNodeInContext2(context, &text, 1);
  }
  LLVMMetadataRef self = LLVMMDNodeInContext2(context, parts, 2 + keeps_invariants);
  LLVMMetadataReplaceAllUsesWith(parts[0], self);
  LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, "llvm.loop", strlen("llvm.loop")),
                  LLVMMetadataAsValue(context, self));
}

// The last step may pass the largest integer, so each form of the test is one that stays exact.
void end_counted_loop(Emitter *e, CountedLoop loop) {
  LLVMBuilderRef b = e->builder;
  Value next, again;
  if (LLVMIsAConstantInt(loop.step) && LLVMConstIntGetSExtValue(loop.step) == 1) {
    next = LLVMBuildNSWAdd(b, loop.index, loop.step, "");
    again = LLVMBuildICmp(b, LLVMIntNE, next, loop.hi, ""); // LLVM can then drop the counter
  } else if (LLVMIsAConstantInt(loop.lo) && LLVMConstIntGetSExtValue(loop.lo) >= 0) {
    next = LLVMBuildNUWAdd(b, loop.index, loop.step, "");
    again = LLVMBuildICmp(b, LLVMIntULT, next, loop.hi, "");
  } else {
    next = LLVMBuildNSWAdd(b, loop.index, loop.step, ""); // unused if it overflows
    again = LLVMBuildICmp(b, LLVMIntUGT, LLVMBuildSub(b, loop.hi, loop.index, ""), loop.step, "");
  }
  LLVMBasicBlockRef last = LLVMGetInsertBlock(b);
  LLVMAddIncoming(loop.index, &next, &last, 1);
  Value branch = LLVMBuildCondBr(b, again, loop.body, loop.done);
  if (e->is_megakernel &&
      (loop.is_crowded || !LLVMIsAConstant(loop.lo) || !LLVMIsAConstant(loop.hi)))
    hint_loop(e, branch, loop.is_crowded);
  enter_block(e, loop.done);
}

static void emit_scoped(Emitter *e, Node *statement) {
  int scope = e->defined.count;
  emit_statement(e, statement);
  forget_values(e, scope);
}

static void emit_for(Emitter *e, Node *node) {
  Node *index = node->args[0];
  Value lo = value_for(e, index->args[0]);
  Value hi = value_for(e, index->args[1]);
  Value step = value_for(e, node->args[2]);
  CountedLoop loop = begin_counted_loop(e, index->name ? index->name : "", lo, hi, step);
  int scope = e->defined.count;
  define_value(e, index, loop.index);
  int signals = e->signals;
  emit_statement(e, node->args[1]);
  forget_values(e, scope);
  loop.is_crowded = e->signals - signals > CROWDED_PHASES;
  end_counted_loop(e, loop);
}

// The condition and the body can use the values of the head.
static void emit_while(Emitter *e, Node *node) {
  LLVMBasicBlockRef head = new_block(e, "head"), body = new_block(e, "body");
  LLVMBasicBlockRef done = new_block(e, "done");
  LLVMBuildBr(e->builder, head);
  enter_block(e, head);
  int scope = e->defined.count;
  emit_statement(e, node->args[0]);
  LLVMBuildCondBr(e->builder, value_for(e, node->args[1]), body, done);
  enter_block(e, body);
  emit_statement(e, node->args[2]);
  forget_values(e, scope);
  LLVMBuildBr(e->builder, head);
  enter_block(e, done);
}

static void emit_if(Emitter *e, Node *node) {
  LLVMBasicBlockRef arms[] = {new_block(e, "then"), new_block(e, "else")};
  LLVMBasicBlockRef done = new_block(e, "done");
  Value branch = LLVMBuildCondBr(e->builder, value_for(e, node->args[0]), arms[0], arms[1]);
  if (node->imm == IS_LIKELY) weigh_branch(e, branch, USUAL_WEIGHT, 1);
  for (int n = 0; n < COUNT_OF(arms); n++) {
    enter_block(e, arms[n]);
    emit_scoped(e, node->args[1 + n]);
    LLVMBuildBr(e->builder, done);
  }
  enter_block(e, done);
}

static void emit_block(Emitter *e, Node *node) {
  FOR_ARGS (statement, node, 0) {
    if ((*statement)->op == OP_BLOCK)
      emit_scoped(e, *statement);
    else
      emit_statement(e, *statement);
  }
}

// A variable starts as zero, since LLVM gives no meaning to a branch on an undefined value.
Value variable_slot(Emitter *e, Node *variable) {
  Value slot = map_get(&e->lasting, variable->id);
  if (slot) return slot;
  LLVMTypeRef type = llvm_type(e, variable->type, variable->lanes);
  slot = LLVMBuildAlloca(e->entry, type, variable->name ? variable->name : "");
  LLVMBuildStore(e->entry, LLVMConstNull(type), slot);
  map_put(&e->lasting, variable->id, slot);
  return slot;
}

static Value emit_get(Emitter *e, Node *node) {
  Value slot = variable_slot(e, node->args[0]);
  return LLVMBuildLoad2(e->builder, LLVMGetAllocatedType(slot), slot, "");
}

static void emit_set(Emitter *e, Node *node) {
  Value value = widened(e, node->args[1], node->args[0]->lanes);
  LLVMBuildStore(e->builder, value, variable_slot(e, node->args[0]));
}

static Value emit_common(Emitter *e, Node *node) {
  switch (node->op) {
  case OP_GET: return emit_get(e, node);
  case OP_LOAD:
  case OP_STORE:
  case OP_ATOMIC: return emit_access(e, node);
  case OP_EXCHANGE: return build_exchange(e, node);
  case OP_ADVANCE:
  case OP_OBSERVE: return build_counting(e, node);
  case OP_FAULTED: return build_faulted(e);
  case OP_BLOCK: emit_block(e, node); break;
  case OP_FOR: emit_for(e, node); break;
  case OP_WHILE: emit_while(e, node); break;
  case OP_IF: emit_if(e, node); break;
  case OP_SET: emit_set(e, node); break;
  case OP_FAULT: build_fault(e, node); break;
  default: bug("llvm", "'%s' cannot run in this routine", op_info(node->op)->spelling);
  }
  return NULL;
}

// A block's values outlive this call: whoever ends its scope forgets them.
void emit_statement(Emitter *e, Node *node) {
  Value value = NULL;
  e->signals += node->op == OP_ADVANCE;
  if (!e->dialect->translate(e, node, &value)) value = emit_common(e, node);
  if (value) define_value(e, node, value);
}
