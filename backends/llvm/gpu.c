// Stages for an NVIDIA GPU, as PTX entries with one block for each task, and the operations that
// only a GPU has. A ptr is an address in global memory. The `shared` arrays of a stage lie one
// after another in the block's dynamic shared memory.

#include "backends/llvm/emitter.h"
#include "ir/walk.h"
#include "runtime/abi.h"
#include <string.h>

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3 };
enum { WARP_THREADS = 32, SHARED_ALIGNMENT = 16, LONG_STAGE_NODES = 1000 };
#define SHARED_BLOCK "kiln_shared"

// The f32 instructions that stand for an op, each within about 2 ULP. The first two cover the
// whole range, subnormals included.
static const char *const approximations[OP_COUNT] = {
    [OP_DIV] = "llvm.nvvm.div.full",
    [OP_SQRT] = "llvm.nvvm.sqrt.approx.f",
    [OP_FAST_EXP2] = "llvm.nvvm.ex2.approx.ftz",
    [OP_FAST_RSQRT] = "llvm.nvvm.rsqrt.approx.ftz.f",
    [OP_FAST_RECIP] = "llvm.nvvm.rcp.approx.ftz.f",
};

static Value emit_approximation(Emitter *e, Node *node) {
  const char *name = approximations[node->op];
  bool overloaded = LLVMIntrinsicIsOverloaded(LLVMLookupIntrinsicID(name, strlen(name)));
  const LLVMTypeRef *overloads = OVERLOADS(overloaded ? llvm_type(e, T_F32, 1) : NULL);
  Value result = LLVMGetPoison(llvm_type(e, T_F32, node->lanes));
  for (int lane = 0; lane < node->lanes; lane++) {
    Value operands[2];
    for (int n = 0; n < node->count; n++)
      operands[n] = lane_at(e, value_for(e, node->args[n]), lane);
    Value value = call_intrinsic(e, name, overloads, operands, node->count);
    if (node->lanes == 1) return value;
    result = LLVMBuildInsertElement(e->builder, result, value,
                                    constant_bits(e, T_I32, 1, (uint64_t)lane), "");
  }
  return result;
}

// Reads a special register, whose value is known to be below `end`.
static Value read_register(Emitter *e, Node *node, const char *intrinsic, uint64_t end) {
  Value value = call_intrinsic(e, intrinsic, NULL, NULL, 0);
  set_metadata(e, value, "range",
               VALUES(constant_bits(e, T_I32, 1, 0), constant_bits(e, T_I32, 1, end)));
  return LLVMBuildZExtOrBitCast(e->builder, value, llvm_type(e, node->type, 1), "");
}

Value shared_block(Emitter *e) {
  Value memory = LLVMGetNamedGlobal(e->unit->module, SHARED_BLOCK);
  if (memory) return memory;
  memory = LLVMAddGlobalInAddressSpace(e->unit->module, LLVMArrayType2(llvm_type(e, T_U8, 1), 0),
                                       SHARED_BLOCK, SHARED_SPACE);
  LLVMSetAlignment(memory, SHARED_ALIGNMENT);
  return memory;
}

static Value place_shared(Emitter *e, Node *node) {
  Value address = map_get(&e->lasting, node->id); // a constant, and so good in any block
  if (address) return address;
  address = byte_offset(e, shared_block(e), constant_bits(e, T_I32, 1, (uint64_t)e->shared_bytes));
  int64_t bytes = node->imm * type_bytes(node->type);
  e->shared_bytes += (bytes + SHARED_ALIGNMENT - 1) / SHARED_ALIGNMENT * SHARED_ALIGNMENT;
  map_put(&e->lasting, node->id, address);
  return address;
}

// The instruction moves 32 bits, so a wider value goes in halves.
static Value emit_shuffle(Emitter *e, Node *node) {
  LLVMBuilderRef b = e->builder;
  LLVMTypeRef i32 = llvm_type(e, T_I32, 1);
  Type type = node->args[0]->type;
  Value word = to_word(e, value_for(e, node->args[0]), type);
  Value distance = LLVMBuildTruncOrBitCast(b, value_for(e, node->args[1]), i32, "");
  Value all_threads = LLVMConstAllOnes(i32), last = constant_bits(e, T_I32, 1, WARP_THREADS - 1);
  Value result = constant_bits(e, T_U64, 1, 0);
  for (int bit = 0; bit < 8 * type_bytes(type); bit += 32) {
    Value shift = constant_bits(e, T_U64, 1, (uint64_t)bit);
    Value half = LLVMBuildTrunc(b, LLVMBuildLShr(b, word, shift, ""), i32, "");
    half = call_intrinsic(e, "llvm.nvvm.shfl.sync.bfly.i32", NULL,
                          VALUES(all_threads, half, distance, last));
    result = LLVMBuildOr(b, result, LLVMBuildShl(b, to_word(e, half, T_U32), shift, ""), "");
  }
  return from_word(e, result, type);
}

// Inline assembly, because LLVM 22 writes every `atom.add` as relaxed, whatever its ordering.
static Value emit_release(Emitter *e, Node *node) {
  Assembly add = {"atom.release.gpu.global.add.u32 $0, [$1], $2;", "=r,l,r,~{memory}",
                  llvm_type(e, T_U32, 1)};
  Value address = element_address(e, node, T_U32);
  return call_assembly(e, add, VALUES(address, value_for(e, node->args[2])));
}

// LLVM has no way to ask for this hint.
static Value load_streamed(Emitter *e, Value address, int words) {
  LLVMTypeRef word = llvm_type(e, T_U32, 1), parts[] = {word, word, word, word};
  Assembly load = {"ld.global.L1::no_allocate.v2.b32 {$0, $1}, [$2];", "=r,=r,l",
                   LLVMStructTypeInContext(e->unit->context, parts, (unsigned)words, false)};
  if (words == 4) {
    load.text = "ld.global.L1::no_allocate.v4.b32 {$0, $1, $2, $3}, [$4];";
    load.constraints = "=r,=r,=r,=r,l";
  }
  Value all = call_assembly(e, load, VALUES(address));
  Value vector = LLVMGetPoison(llvm_type(e, T_U32, words));
  for (int n = 0; n < words; n++)
    vector = LLVMBuildInsertElement(e->builder, vector,
                                    LLVMBuildExtractValue(e->builder, all, (unsigned)n, ""),
                                    constant_bits(e, T_I32, 1, (uint64_t)n), "");
  return vector;
}

bool translate_gpu(Emitter *e, Node *node, Value *result) {
  switch (node->op) {
  case OP_PARAM:
    *result = from_word(e, LLVMGetParam(e->function, 1 + (unsigned)node->imm), node->type);
    return true;
  case OP_TASK:
    *result = read_register(e, node, "llvm.nvvm.read.ptx.sreg.ctaid.x", INT32_MAX);
    return true;
  case OP_WORKERS:
    *result = read_register(e, node, "llvm.nvvm.read.ptx.sreg.nctaid.x", INT32_MAX);
    return true;
  case OP_THREAD:
    *result = read_register(e, node, "llvm.nvvm.read.ptx.sreg.tid.x", (uint64_t)e->threads);
    return true;
  case OP_SUBGROUP: *result = constant_bits(e, node->type, 1, WARP_THREADS); return true;
  case OP_SHARED: *result = place_shared(e, node); return true;
  case OP_SHUFFLE: *result = emit_shuffle(e, node); return true;
  case OP_INSTRUCTION: emit_instruction(e, node); return true;
  case OP_PREFETCH: return true; // on an H100 it gains nothing over loading early
  case OP_ADVANCE:
    if (node->kind == ORDER_ACQUIRE) bug("llvm", "a GPU's `advance` cannot acquire");
    if (node->kind == ORDER_RELEASE) *result = emit_release(e, node);
    return node->kind == ORDER_RELEASE;
  case OP_CLOCK:
    *result = call_intrinsic(e, "llvm.nvvm.read.ptx.sreg.globaltimer", NULL, NULL, 0);
    return true;
  case OP_BARRIER:
    call_intrinsic(e, "llvm.nvvm.barrier.cta.sync.aligned.all", NULL,
                   VALUES(constant_bits(e, T_I32, 1, 0)));
    return true;
  default:
    if (node->type != T_F32 || !approximations[node->op]) return false;
    *result = emit_approximation(e, node);
    return true;
  }
}

static const Dialect gpu_dialect = {.translate = translate_gpu,
                                    .address_space = GLOBAL_SPACE,
                                    .atomic_scope = "device",
                                    .splits_lanes = true,
                                    .load_streamed = load_streamed};

static bool has_instruction(Arena *arena, Node *routine, Instruction kind) {
  Nodes instructions = nodes_with_op(arena, routine, OP_INSTRUCTION);
  FOR_EACH (instruction, instructions)
    if ((*instruction)->kind == (int)kind) return true;
  return false;
}

int32_t cuda_needs(Arena *arena, Node *routine) {
  Nodes asking = nodes_with_op(arena, routine, OP_WORKERS);
  if (asking.count) return KILN_CUDA_RESIDENT | (asking.items[0]->imm ? KILN_CUDA_ALONE : 0);
  return has_instruction(arena, routine, INSTRUCTION_FOLLOW) ? KILN_CUDA_FOLLOWS : 0;
}

static bool loads_steps_ahead(Arena *arena, Node *routine) {
  Nodes loops = nodes_with_op(arena, routine, OP_FOR);
  FOR_EACH (loop, loops)
    if ((*loop)->imm == IS_SUNK) return true;
  return false;
}

static int64_t scalar_count(Arena *arena, Node *routine) {
  Nodes nodes = all_nodes(arena, routine);
  int64_t count = 0;
  FOR_EACH (node, nodes) count += (*node)->lanes;
  return count;
}

int32_t emit_gpu_stage(Unit *unit, const Program *program, int stage, const char *name) {
  Node *routine = program->stages.items[stage];
  Emitter e = {.unit = unit,
               .program = program,
               .dialect = &gpu_dialect,
               .has_fma = true,
               .has_rounding = true,
               .threads = (int)routine->imm};
  int count = 1 + program->arg_counts[stage];
  LLVMTypeRef *params = NEW(unit->arena, LLVMTypeRef, count);
  for (int n = 0; n < count; n++) params[n] = llvm_type(&e, T_U64, 1);
  begin_function(&e, name, llvm_type(&e, T_VOID, 1), params, count);
  LLVMSetLinkage(e.function, LLVMExternalLinkage);
  LLVMSetFunctionCallConv(e.function, LLVMPTXKernelCallConv);
  LLVMAddAttributeAtIndex(e.function, LLVMAttributeFunctionIndex,
                          known_attribute(&e, "convergent", 0));
  set_function_attribute(&e, "nvvm.reqntid", arena_printf(unit->arena, "%d", e.threads));
  // Left alone, a long stage takes so many registers that only one group fits a multiprocessor. And
  // a loop gets so few that its early loads are put off again.
  if ((scalar_count(unit->arena, routine) > LONG_STAGE_NODES ||
       loads_steps_ahead(unit->arena, routine)) &&
      !has_instruction(unit->arena, routine, INSTRUCTION_ADDRESS) &&
      e.threads <= program->target->group_threads)
    set_function_attribute(&e, "nvvm.minctasm", "2");
  e.is_megakernel = cuda_needs(unit->arena, routine) & KILN_CUDA_ALONE;
  if (e.is_megakernel) set_function_attribute(&e, "nvvm.minctasm", "1"); // and so all its registers
  e.fault = from_word(&e, LLVMGetParam(e.function, 0), T_PTR);

  emit_statement(&e, routine->args[0]);
  end_function(&e, NULL);
  if (e.shared_bytes > INT32_MAX) bug("llvm", "%s shares more memory than any GPU has", name);
  return (int32_t)e.shared_bytes;
}
