// The instructions on cooperative matrices, which ir/instructions.def describes. A matrix is a
// variable of the function, which a driver's compiler keeps in registers.
#include "backends/spirv/emitter.h"
#include "runtime/vulkan/shader_abi.h"
#include <spirv/unified1/GLSL.std.450.h>

#ifdef KILN_HAS_COOPERATIVE_MATRICES

MatrixUnit spirv_best_matrix_unit(void) { return MATRIX_COOPERATIVE_16; }

static Id element_type(Emitter *e, Type type) {
  if (type != T_BF16) return type == T_F16 ? half_type(e->module) : type_id(e->module, type);
  return plain_type(e->module, SpvOpTypeFloat, WORDS(16, SpvFPEncodingBFloat16KHR));
}

typedef struct {
  Id type, pointer;
} Matrix;

// The instruction's argument at that position.
static Matrix matrix_of(Emitter *e, const Node *instruction, int position) {
  static const uint32_t uses[] = {[MATRIX_LEFT] = SpvCooperativeMatrixUseMatrixAKHR,
                                  [MATRIX_RIGHT] = SpvCooperativeMatrixUseMatrixBKHR,
                                  [MATRIX_SUMS] = SpvCooperativeMatrixUseMatrixAccumulatorKHR};
  const Node *variable = instruction->args[position];
  Matrix *matrix = map_get(&e->storage, variable->id);
  if (matrix) return *matrix;
  Module *m = e->module;
  bool is_large = instruction->imm == 16;
  if (variable->type == T_F16)
    m->needs |= is_large ? KILN_NEEDS_MATRIX16_F16 : KILN_NEEDS_MATRIX8_F16;
  if (variable->type == T_BF16)
    m->needs |= is_large ? KILN_NEEDS_MATRIX16_BF16 : KILN_NEEDS_MATRIX8_BF16;
  Id element = element_type(e, variable->type), scope = word_constant(m, SpvScopeSubgroup);
  Id side = word_constant(m, (uint32_t)instruction->imm);
  matrix = NEW(e->arena, Matrix, 1);
  matrix->type =
      plain_type(m, SpvOpTypeCooperativeMatrixKHR,
                 WORDS(element, scope, side, side, word_constant(m, uses[variable->imm])));
  Id pointer = pointer_type(m, SpvStorageClassFunction, matrix->type);
  matrix->pointer = new_id(m);
  append_instruction(m, &e->variables, SpvOpVariable,
                     WORDS(pointer, matrix->pointer, SpvStorageClassFunction));
  map_put(&e->storage, variable->id, matrix);
  return *matrix;
}

static Id read_matrix(Emitter *e, const Node *instruction, int position) {
  Matrix matrix = matrix_of(e, instruction, position);
  return emit_typed(e, SpvOpLoad, matrix.type, WORDS(matrix.pointer));
}

// Gives the instruction's first matrix the result of an op.
static void update(Emitter *e, const Node *instruction, SpvOp op, Words operands) {
  Matrix matrix = matrix_of(e, instruction, 0);
  emit_void(e, SpvOpStore, WORDS(matrix.pointer, emit_typed(e, op, matrix.type, operands)));
}

static void set_scalar(Emitter *e, const Node *variable, Id value) {
  emit_set(e, variable, (Value){1, &value});
}

static void emit_fill(Emitter *e, const Node *fill) {
  Type type = fill->args[0]->type;
  for (int n = 1; n < fill->count; n++) {
    Id element = scalar_of(e, fill->args[n]);
    if (type != T_F32) element = emit_typed(e, SpvOpBitcast, element_type(e, type), WORDS(element));
    if (n == 1)
      update(e, fill, SpvOpCompositeConstruct, WORDS(element));
    else
      update(e, fill, SpvOpCompositeInsert, WORDS(element, read_matrix(e, fill, 0), n - 1));
  }
}

static void emit_split(Emitter *e, const Node *split) {
  Type type = split->args[0]->type;
  Id matrix = read_matrix(e, split, 0);
  for (int n = 1; n < split->count; n++) {
    Id element = emit_typed(e, SpvOpCompositeExtract, element_type(e, type), WORDS(matrix, n - 1));
    if (type != T_F32) element = emit(e, SpvOpBitcast, type, WORDS(element));
    set_scalar(e, split->args[n], element);
  }
}

static void emit_move(Emitter *e, const Node *move) {
  Id pointer = shared_chunk(e, move->args[1], scalar_of(e, move->args[2]));
  Id stride = scalar_of(e, move->args[3]), access = SpvMemoryAccessNonPrivatePointerMask;
  Id layout = word_constant(e->module, move->args[4]->imm ? SpvCooperativeMatrixLayoutColumnMajorKHR
                                                          : SpvCooperativeMatrixLayoutRowMajorKHR);
  if (move->kind == INSTRUCTION_MATRIX_LOAD)
    update(e, move, SpvOpCooperativeMatrixLoadKHR, WORDS(pointer, layout, stride, access));
  else
    emit_void(e, SpvOpCooperativeMatrixStoreKHR,
              WORDS(pointer, read_matrix(e, move, 0), layout, stride, access));
}

static void emit_combination(Emitter *e, const Node *node) {
  Id sums = read_matrix(e, node, 0), first = read_matrix(e, node, 1);
  if (node->kind == INSTRUCTION_MATRIX_SCALE)
    update(e, node, SpvOpFMul, WORDS(sums, first));
  else
    update(e, node, SpvOpCooperativeMatrixMulAddKHR, WORDS(first, read_matrix(e, node, 2), sums));
}

void emit_matrix_instruction(Emitter *e, Node *node) {
  switch (node->kind) {
  case INSTRUCTION_MATRIX_FILL: emit_fill(e, node); break;
  case INSTRUCTION_MATRIX_SPLIT: emit_split(e, node); break;
  case INSTRUCTION_MATRIX_LOAD:
  case INSTRUCTION_MATRIX_STORE: emit_move(e, node); break;
  case INSTRUCTION_MATRIX_MULTIPLY:
  case INSTRUCTION_MATRIX_SCALE: emit_combination(e, node); break;
  case INSTRUCTION_MATRIX_LENGTH:
    set_scalar(e, node->args[1],
               emit(e, SpvOpCooperativeMatrixLengthKHR, T_U32, WORDS(matrix_of(e, node, 0).type)));
    break;
  case INSTRUCTION_NUMBER_MAX: {
    Id a = scalar_of(e, node->args[1]), b = scalar_of(e, node->args[2]);
    set_scalar(e, node->args[0],
               emit(e, SpvOpExtInst, T_F32, WORDS(e->module->glsl, GLSLstd450NMax, a, b)));
    break;
  }
  case INSTRUCTION_SUBGROUP_ALL: {
    Id condition = scalar_of(e, node->args[1]), scope = word_constant(e->module, SpvScopeSubgroup);
    set_scalar(e, node->args[0], emit(e, SpvOpGroupNonUniformAll, T_BOOL, WORDS(scope, condition)));
    break;
  }
  case INSTRUCTION_SUBGROUP_BARRIER: emit_barrier(e, SpvScopeSubgroup); break;
  default: bug("spirv", "Vulkan has no '%s'", op_info(node->op)->kinds[node->kind]);
  }
}

#else

MatrixUnit spirv_best_matrix_unit(void) { return MATRIX_NONE; }

void emit_matrix_instruction(Emitter *e, Node *node) {
  (void)e;
  bug("spirv", "this build's SPIR-V headers have no '%s'", op_info(node->op)->kinds[node->kind]);
}

#endif
