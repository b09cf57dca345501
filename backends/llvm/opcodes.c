// Stages as opcodes of the resident kernel. The code is that of a PTX entry, but for three things.
// The task is an argument. A ptr may point to shared memory too. And no load takes the path for
// constant data, because what one stage only reads, the next may write within the same launch.

#include "backends/llvm/resident.h"
#include "ir/walk.h"
#include "runtime/ring/resident_abi.h"

enum { TASK, THREAD, FIRST_ARGUMENT }; // an opcode's parameters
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

static Value emit_argument(Emitter *e, Node *node) {
  Value argument = LLVMGetParam(e->function, FIRST_ARGUMENT + (unsigned)node->imm);
  bool is_address = LLVMTypeOf(argument) == llvm_type(e, T_PTR, 1);
  return is_address ? argument : from_word(e, argument, node->type);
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
  case OP_INSTRUCTION: return true;
  default: return translate_gpu(e, node, result);
  }
}

static const Dialect opcode_dialect = {
    .translate = translate_opcode, .atomic_scope = "device", .splits_lanes = true};

// ---- Arguments ----

// Where a ptr points, as far as the plan shows it. Knowing saves a choice, and slow generic
// accesses.
typedef enum { NO_ADDRESS, NEAR, FAR, EITHER, UNKNOWN } Space;

// All but UNKNOWN also mean that no other such argument of the stage overlaps it.
static Space space_of(const Kernel *kernel, const Node *address) {
  if (address->op == OP_PARAM) {
    Role role = (Role)kernel->params.items[address->imm - kernel->sizes.count]->kind;
    return role == ROLE_INPUT || role == ROLE_RESULT ? NEAR : FAR;
  }
  const Node *pool = address->op == OP_OFFSET ? address->args[0] : address;
  if (pool->op != OP_RESERVE) return UNKNOWN;
  if (pool->imm != KILN_POOL_WORKSPACE) return FAR;
  if (!is_const(pool->args[0])) return EITHER;
  return (uint64_t)pool->args[0]->imm <= KILN_NEAR_WORKSPACE_BYTES ? NEAR : FAR;
}

// Fills in, for each ptr, what all the stage's launches agree on.
static void survey_arguments(Arena *arena, const Kernel *kernel, Node *routine, Space *spaces) {
  Nodes launches = nodes_with_op(arena, kernel->body, OP_LAUNCH);
  FOR_EACH (launch, launches) {
    Nodes args = args_from(*launch, 3);
    for (int n = 0; (*launch)->args[0] == routine && n < args.count; n++) {
      if (args.items[n]->type != T_PTR) continue;
      Space space = space_of(kernel, args.items[n]);
      spaces[n] = spaces[n] == NO_ADDRESS || spaces[n] == space ? space : UNKNOWN;
    }
  }
}

static Value decode_address(Emitter *e, Value word, Space space) {
  LLVMBuilderRef b = e->builder;
  LLVMTypeRef generic = LLVMPointerTypeInContext(e->unit->context, 0);
  Value place = LLVMBuildTrunc(b, word, llvm_type(e, T_I32, 1), "");
  Value near = LLVMBuildAddrSpaceCast(b, byte_offset(e, shared_block(e), place), generic, "");
  Value far = LLVMBuildAddrSpaceCast(b, from_word(e, word, T_PTR), generic, "");
  if (space == NEAR || space == FAR) return space == NEAR ? near : far;
  Value mark = LLVMBuildAnd(b, word, constant_bits(e, T_U64, 1, KILN_NEAR_ADDRESS), "");
  return LLVMBuildSelect(b, LLVMBuildIsNull(b, mark, ""), far, near, "");
}

// ---- Calls ----

// One thread's arguments may be marked as apart, which keeps its temporaries in registers. Many
// threads' may not, since LLVM would then move their accesses across barriers.
static Value add_function(Unit *unit, const Program *program, Node *routine, Value *args, int count,
                          bool are_apart) {
  Emitter e = {.unit = unit,
               .program = program,
               .dialect = &opcode_dialect,
               .has_fma = true,
               .has_rounding = true,
               .threads = (int)routine->imm,
               .shared_bytes = KILN_OPCODE_SHARED_AT};
  LLVMTypeRef *params = NEW(unit->arena, LLVMTypeRef, count);
  for (int n = 0; n < count; n++) params[n] = LLVMTypeOf(args[n]);
  begin_function(&e, "opcode", llvm_type(&e, T_VOID, 1), params, count);
  LLVMAddAttributeAtIndex(e.function, LLVMAttributeFunctionIndex,
                          known_attribute(&e, "convergent", 0));
  LLVMAddAttributeAtIndex(e.function, LLVMAttributeFunctionIndex,
                          known_attribute(&e, "alwaysinline", 0));
  for (int n = 0; n < count && are_apart && routine->imm == 1; n++)
    if (params[n] == llvm_type(&e, T_PTR, 1))
      LLVMAddAttributeAtIndex(e.function, (unsigned)n + 1, known_attribute(&e, "noalias", 0));
  e.fault = LLVMBuildAddrSpaceCast(e.builder, near_address(&e, KILN_CONTROL_AT + FAULT_AT),
                                   llvm_type(&e, T_PTR, 1), "");
  emit_statement(&e, routine->args[0]);
  end_function(&e, NULL);
  return e.function;
}

void call_opcode(Emitter *e, const Program *program, int stage, Value arguments, Value task,
                 Value thread) {
  Arena *arena = e->unit->arena;
  Node *routine = program->stages.items[stage];
  int count = program->arg_counts[stage];
  Space *spaces = NEW(arena, Space, count);
  Value *args = NEW(arena, Value, FIRST_ARGUMENT + count);
  survey_arguments(arena, program->kernel, routine, spaces);
  args[TASK] = task;
  args[THREAD] = thread;
  bool are_apart = true;
  for (int n = 0; n < count; n++) {
    Value slot = byte_offset(e, arguments, constant_bits(e, T_I32, 1, n * sizeof(uint64_t)));
    Value word = LLVMBuildLoad2(e->builder, llvm_type(e, T_U64, 1), slot, "");
    args[FIRST_ARGUMENT + n] = spaces[n] == NO_ADDRESS ? word : decode_address(e, word, spaces[n]);
    are_apart &= spaces[n] != UNKNOWN;
  }
  Value function = add_function(e->unit, program, routine, args, FIRST_ARGUMENT + count, are_apart);
  LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, args,
                 (unsigned)(FIRST_ARGUMENT + count), "");
}
