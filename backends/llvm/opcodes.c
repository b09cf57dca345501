// Stages as opcodes of the resident kernel. The code is that of a PTX entry, but for three things.
// The task is an argument. A ptr may point to shared memory too. And no load takes the path for
// constant data, because what one stage only reads, the next may write within the same launch.

#include "backends/llvm/resident.h"
#include "ir/walk.h"
#include "runtime/ring/resident_abi.h"

enum { ARGUMENTS, TASK, THREAD }; // an opcode's parameters
enum { SHARED_ALIGNMENT = 16 };

// Anything else may need a grid, or tasks that run at once, or a ptr to global memory.
static bool runs_in_any_block(const Node *node, int64_t threads) {
  switch (node->op) {
  case OP_BARRIER:
  case OP_SHUFFLE: return threads == KILN_RESIDENT_THREADS;
  case OP_INSTRUCTION: return node->kind == INSTRUCTION_FOLLOW;
  case OP_LOAD:
  case OP_STORE: return node->kind <= ACCESS_STREAM;
  case OP_CONST:
  case OP_INDEX:
  case OP_BLOCK:
  case OP_FOR:
  case OP_WHILE:
  case OP_IF:
  case OP_ROUTINE:
  case OP_PARAM:
  case OP_TASK:
  case OP_THREAD:
  case OP_SUBGROUP:
  case OP_SHARED:
  case OP_OFFSET:
  case OP_VARIABLE:
  case OP_GET:
  case OP_SET:
  case OP_IOTA:
  case OP_VECTOR:
  case OP_EXTRACT:
  case OP_PERMUTE:
  case OP_ANY:
  case OP_ATOMIC:
  case OP_EXCHANGE:
  case OP_PREFETCH:
  case OP_FAULT:
  case OP_FAULTED: return true;
  default: return has_trait(node, ELEMENTWISE);
  }
}

bool is_opcode(Arena *arena, Node *routine) {
  Nodes nodes = all_nodes(arena, routine);
  int64_t shared_bytes = 0;
  FOR_EACH (node, nodes) {
    if (!runs_in_any_block(*node, routine->imm)) return false;
    if ((*node)->op == OP_SHARED)
      shared_bytes += (*node)->imm * type_bytes((*node)->type) + SHARED_ALIGNMENT;
  }
  return routine->imm <= KILN_RESIDENT_THREADS && shared_bytes <= KILN_OPCODE_SHARED_BYTES;
}

Value near_address(Emitter *e, int bytes) {
  return byte_offset(e, shared_block(e), constant_bits(e, T_I32, 1, (uint64_t)bytes));
}

static Value generic_address(Emitter *e, int bytes) {
  return LLVMBuildAddrSpaceCast(e->builder, near_address(e, bytes), llvm_type(e, T_PTR, 1), "");
}

static Value emit_argument(Emitter *e, Node *node) {
  Value argument = load_param(e, node, ARGUMENTS);
  if (node->type != T_PTR) return argument;
  LLVMBuilderRef b = e->builder;
  Value word = to_word(e, argument, T_PTR);
  Value place = LLVMBuildAnd(b, word, constant_bits(e, T_U64, 1, ~KILN_NEAR_ADDRESS), "");
  return LLVMBuildSelect(b, LLVMBuildICmp(b, LLVMIntEQ, word, place, ""), argument,
                         byte_offset(e, generic_address(e, 0), place), "");
}

static Value emit_number(Emitter *e, Node *node, unsigned parameter) {
  return LLVMBuildZExtOrBitCast(e->builder, LLVMGetParam(e->function, parameter),
                                llvm_type(e, node->type, 1), "");
}

static bool translate_opcode(Emitter *e, Node *node, Value *result) {
  Node plain = *node;
  plain.kind = ACCESS_PLAIN;
  switch (node->op) {
  case OP_PARAM: *result = emit_argument(e, node); return true;
  case OP_TASK: *result = emit_number(e, node, TASK); return true;
  case OP_THREAD: *result = emit_number(e, node, THREAD); return true;
  case OP_LOAD:
  case OP_STORE: *result = emit_access(e, &plain); return true;
  case OP_INSTRUCTION:
  case OP_PREFETCH: return true;
  default: return translate_gpu(e, node, result);
  }
}

static const Dialect opcode_dialect = {
    .translate = translate_opcode, .atomic_scope = "device", .splits_lanes = true};

Value emit_opcode(Unit *unit, const Program *program, int stage) {
  Node *routine = program->stages.items[stage];
  Emitter e = {.unit = unit,
               .program = program,
               .dialect = &opcode_dialect,
               .has_fma = true,
               .has_rounding = true,
               .threads = (int)routine->imm,
               .shared_bytes = KILN_OPCODE_SHARED_AT};
  LLVMTypeRef i32 = llvm_type(&e, T_I32, 1), params[] = {LLVMTypeOf(shared_block(&e)), i32, i32};
  begin_function(&e, "opcode", llvm_type(&e, T_VOID, 1), params, COUNT_OF(params));
  static const char *const attributes[] = {"convergent", "alwaysinline"};
  for (int n = 0; n < COUNT_OF(attributes); n++)
    LLVMAddAttributeAtIndex(e.function, LLVMAttributeFunctionIndex,
                            known_attribute(&e, attributes[n], 0));
  e.fault = generic_address(&e, KILN_CONTROL_AT + FAULT_AT);
  emit_statement(&e, routine->args[0]);
  end_function(&e, NULL);
  return e.function;
}
