// Types, constants, and the values of pure nodes. A pure node is translated where it is first used,
// and its value is reused until the enclosing block ends.

#include "backends/llvm/emitter.h"
#include "ir/scalar.h"

static LLVMTypeRef scalar_type(Emitter *e, Type type) {
  LLVMContextRef context = e->unit->context;
  switch (type) {
  case T_VOID: return LLVMVoidTypeInContext(context);
  case T_BOOL: return LLVMInt1TypeInContext(context);
  case T_F32: return LLVMFloatTypeInContext(context);
  case T_F64: return LLVMDoubleTypeInContext(context);
  case T_PTR: return LLVMPointerTypeInContext(context, e->dialect->address_space);
  default: return LLVMIntTypeInContext(context, 8 * (unsigned)type_bytes(type));
  }
}

LLVMTypeRef llvm_type(Emitter *e, Type type, int lanes) {
  LLVMTypeRef scalar = scalar_type(e, type);
  return lanes > 1 ? LLVMVectorType(scalar, (unsigned)lanes) : scalar;
}

static bool is_vector(Value value) {
  return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

static Value lane_number(Emitter *e, int lane) {
  return LLVMConstInt(scalar_type(e, T_I32), (unsigned)lane, false);
}

Value splat(Emitter *e, Value scalar, int lanes) {
  if (lanes <= 1 || is_vector(scalar)) return scalar;
  Value empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), (unsigned)lanes));
  Value first = LLVMBuildInsertElement(e->builder, empty, scalar, lane_number(e, 0), "");
  return LLVMBuildShuffleVector(e->builder, first, empty, LLVMConstNull(llvm_type(e, T_I32, lanes)),
                                "");
}

Value lane_at(Emitter *e, Value value, int lane) {
  if (!is_vector(value)) return value;
  return LLVMBuildExtractElement(e->builder, value, lane_number(e, lane), "");
}

Value any_lane_set(Emitter *e, Value mask) {
  if (!is_vector(mask)) return mask;
  return call_intrinsic(e, "llvm.vector.reduce.or", OVERLOADS(LLVMTypeOf(mask)), VALUES(mask));
}

Value to_word(Emitter *e, Value value, Type type) {
  LLVMTypeRef word = scalar_type(e, T_U64);
  if (type == T_PTR) return LLVMBuildPtrToInt(e->builder, value, word, "");
  if (is_float(type))
    value =
        LLVMBuildBitCast(e->builder, value, scalar_type(e, unsigned_type(type_bytes(type))), "");
  return LLVMBuildZExtOrBitCast(e->builder, value, word, "");
}

Value from_word(Emitter *e, Value word, Type type) {
  if (type == T_PTR) return LLVMBuildIntToPtr(e->builder, word, scalar_type(e, type), "");
  LLVMTypeRef narrow = scalar_type(e, unsigned_type(type_bytes(type)));
  Value bits = LLVMBuildTruncOrBitCast(e->builder, word, narrow, "");
  if (type == T_BOOL) return LLVMBuildIsNotNull(e->builder, bits, "");
  return LLVMBuildBitCast(e->builder, bits, scalar_type(e, type), "");
}

// The builder folds instructions on constants, so this adds none.
Value constant_bits(Emitter *e, Type type, int lanes, uint64_t bits) {
  return splat(e, from_word(e, LLVMConstInt(scalar_type(e, T_U64), bits, false), type), lanes);
}

static Value emit_constant(Emitter *e, Node *node) {
  uint64_t bits = is_float(node->type) ? scalar_to_bits(node->type, (Scalar){.real = node->real})
                                       : (uint64_t)node->imm;
  return constant_bits(e, node->type, node->lanes, bits);
}

static Value emit_iota(Emitter *e, Node *node) {
  Value *lanes = NEW(e->unit->arena, Value, node->lanes);
  for (int n = 0; n < node->lanes; n++) {
    Scalar number = is_float(node->type) ? (Scalar){.real = n} : (Scalar){.imm = n};
    lanes[n] = constant_bits(e, node->type, 1, scalar_to_bits(node->type, number));
  }
  return node->lanes > 1 ? LLVMConstVector(lanes, (unsigned)node->lanes) : lanes[0];
}

static Value emit_vector(Emitter *e, Node *node) {
  if (node->count == 1) return widened(e, node->args[0], node->lanes);
  Value vector = LLVMGetPoison(llvm_type(e, node->type, node->lanes));
  for (int n = 0; n < node->count; n++)
    vector = LLVMBuildInsertElement(e->builder, vector, value_for(e, node->args[n]),
                                    lane_number(e, n), "");
  return vector;
}

static Value emit_permute(Emitter *e, Node *node) {
  Value vector = value_for(e, node->args[0]);
  if (!is_vector(vector)) return splat(e, vector, node->lanes);
  Value *sources = NEW(e->unit->arena, Value, node->lanes);
  for (int n = 0; n < node->lanes; n++) sources[n] = lane_number(e, n ^ (int)node->imm);
  return LLVMBuildShuffleVector(e->builder, vector, LLVMGetPoison(LLVMTypeOf(vector)),
                                LLVMConstVector(sources, (unsigned)node->lanes), "");
}

// LLVM shuffles two vectors of one length, so this joins a power of two of them by halves.
static Value join_vectors(Emitter *e, Node *mix, int first, int count) {
  int lanes = mix->args[0]->lanes * count;
  if (first >= mix->count - mix->lanes) return LLVMGetPoison(llvm_type(e, mix->type, lanes));
  if (count == 1) return value_for(e, mix->args[first]);
  Value low = join_vectors(e, mix, first, count / 2),
        high = join_vectors(e, mix, first + count / 2, count / 2);
  return LLVMBuildShuffleVector(e->builder, low, high,
                                emit_iota(e, &(Node){.type = T_I32, .lanes = lanes}), "");
}

static Value emit_mix(Emitter *e, Node *node) {
  int vectors = node->count - node->lanes, half = 1;
  while (2 * half < vectors) half *= 2;
  Value *sources = NEW(e->unit->arena, Value, node->lanes);
  for (int n = 0; n < node->lanes; n++)
    sources[n] = lane_number(e, (int)node->args[vectors + n]->imm);
  Value low = join_vectors(e, node, 0, half), high = join_vectors(e, node, half, half);
  return LLVMBuildShuffleVector(e->builder, low, high,
                                LLVMConstVector(sources, (unsigned)node->lanes), "");
}

static Value emit_pure(Emitter *e, Node *node) {
  Value result = NULL;
  if (e->dialect->translate(e, node, &result)) return result;
  if (has_trait(node, ELEMENTWISE)) return build_arithmetic(e, node);
  switch (node->op) {
  case OP_CONST: return emit_constant(e, node);
  case OP_IOTA: return emit_iota(e, node);
  case OP_VECTOR: return emit_vector(e, node);
  case OP_PERMUTE: return emit_permute(e, node);
  case OP_MIX: return emit_mix(e, node);
  case OP_EXTRACT: return lane_at(e, value_for(e, node->args[0]), (int)node->imm);
  case OP_ANY: return any_lane_set(e, value_for(e, node->args[0]));
  case OP_OFFSET: {
    Value base = value_for(e, node->args[0]);
    return byte_offset(e, base, value_for(e, node->args[1]));
  }
  default: bug("llvm", "'%s' has no value in this routine", op_info(node->op)->spelling);
  }
}

Value value_for(Emitter *e, Node *node) {
  Value value = map_get(&e->values, node->id);
  if (value) return value;
  if (has_trait(node, STATEMENT))
    bug("llvm", "a '%s' is used outside its block", op_info(node->op)->spelling);
  value = emit_pure(e, node);
  define_value(e, node, value);
  return value;
}

Value widened(Emitter *e, Node *node, int lanes) { return splat(e, value_for(e, node), lanes); }

void define_value(Emitter *e, Node *node, Value value) {
  map_put(&e->values, node->id, value);
  PUSH(e->unit->arena, e->defined, node);
}

void forget_values(Emitter *e, int count) {
  while (e->defined.count > count)
    map_put(&e->values, e->defined.items[--e->defined.count]->id, NULL);
}

Value load_param(Emitter *e, Node *node, unsigned array) {
  Value value = map_get(&e->lasting, node->id);
  if (value) return value;
  Value position = constant_bits(e, T_I64, 1, (uint64_t)node->imm);
  Value slot = LLVMBuildInBoundsGEP2(e->entry, scalar_type(e, T_U64),
                                     LLVMGetParam(e->function, array), &position, 1, "");
  bool is_bool = node->type == T_BOOL;
  value = LLVMBuildLoad2(e->entry, scalar_type(e, is_bool ? T_U8 : node->type), slot, "param");
  if (is_bool) value = LLVMBuildIsNotNull(e->entry, value, "");
  map_put(&e->lasting, node->id, value);
  return value;
}
