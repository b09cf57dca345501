// Translates elementwise operations. None of them can trap or call a library, so both arms of a
// `select` and the masked lanes of a vector are simply computed.

#include "backends/llvm/emitter.h"
#include "ir/scalar.h"

// The choices for one op, by the class of its operands. A bool counts as unsigned.
enum { ON_FLOATS, ON_SIGNED, ON_UNSIGNED, CHOICES };

static const LLVMOpcode instructions[OP_COUNT][CHOICES] = {
    [OP_ADD] = {LLVMFAdd, LLVMAdd, LLVMAdd},  [OP_SUB] = {LLVMFSub, LLVMSub, LLVMSub},
    [OP_MUL] = {LLVMFMul, LLVMMul, LLVMMul},  [OP_DIV] = {LLVMFDiv},
    [OP_AND] = {0, LLVMAnd, LLVMAnd},         [OP_OR] = {0, LLVMOr, LLVMOr},
    [OP_XOR] = {0, LLVMXor, LLVMXor},         [OP_SHL] = {0, LLVMShl, LLVMShl},
    [OP_SHR] = {0, LLVMAShr, LLVMLShr},       [OP_QUOTIENT] = {0, LLVMUDiv, LLVMUDiv},
    [OP_REMAINDER] = {0, LLVMURem, LLVMURem},
};

static const char *const intrinsics[OP_COUNT][CHOICES] = {
    [OP_MIN] = {"llvm.minimum", "llvm.smin", "llvm.umin"},
    [OP_MAX] = {"llvm.maximum", "llvm.smax", "llvm.umax"},
    [OP_ABS] = {"llvm.fabs"},
    [OP_FMA] = {"llvm.fma"},
    [OP_FLOOR] = {"llvm.floor"},
    [OP_CEIL] = {"llvm.ceil"},
    [OP_ROUND] = {"llvm.roundeven"},
    [OP_SQRT] = {"llvm.sqrt"},
};

static const int predicates[OP_COUNT][CHOICES] = {
    [OP_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
    [OP_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
    [OP_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
    [OP_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
};

static int choice_for(Type type) {
  if (is_float(type)) return ON_FLOATS;
  return type_class(type) == CLASS_SIGNED ? ON_SIGNED : ON_UNSIGNED;
}

static _Noreturn void unexpanded(Node *node) {
  bug("llvm", "'%s' from %s to %s was not expanded for this machine", op_info(node->op)->spelling,
      type_name(node->args[0]->type), type_name(node->type));
}

static Value real_constant(Emitter *e, Node *like, double value) {
  return constant_bits(e, like->type, like->lanes,
                       scalar_to_bits(like->type, (Scalar){.real = value}));
}

// Adding the first number with no fraction bits, and taking it away again, rounds to even.
static Value round_by_adding(Emitter *e, Node *node, Value x) {
  LLVMBuilderRef b = e->builder;
  const LLVMTypeRef *type = OVERLOADS(LLVMTypeOf(x));
  Value whole = real_constant(e, node, node->type == T_F32 ? 0x1p23 : 0x1p52);
  Value size = call_intrinsic(e, "llvm.fabs", type, VALUES(x));
  Value rounded = LLVMBuildFSub(b, LLVMBuildFAdd(b, size, whole, ""), whole, "");
  rounded = call_intrinsic(e, "llvm.copysign", type, VALUES(rounded, x));
  rounded = LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOLT, size, whole, ""), rounded, x, "");
  if (node->op == OP_ROUND) return rounded;

  bool down = node->op == OP_FLOOR;
  Value overshot = LLVMBuildFCmp(b, down ? LLVMRealOGT : LLVMRealOLT, rounded, x, "");
  Value stepped = LLVMBuildFAdd(b, rounded, real_constant(e, node, down ? -1 : 1), "");
  return LLVMBuildSelect(b, overshot, stepped, rounded, "");
}

static Value cast_f16(Emitter *e, Node *node, Value x) {
  LLVMBuilderRef b = e->builder;
  LLVMTypeRef half = LLVMHalfTypeInContext(e->unit->context);
  if (node->lanes > 1) half = LLVMVectorType(half, (unsigned)node->lanes);
  LLVMTypeRef to = llvm_type(e, node->type, node->lanes);
  if (node->type == T_F16) return LLVMBuildBitCast(b, LLVMBuildFPTrunc(b, x, half, ""), to, "");
  return LLVMBuildFPExt(b, LLVMBuildBitCast(b, x, half, ""), to, "");
}

static Value emit_cast(Emitter *e, Node *node, Value x) {
  LLVMBuilderRef b = e->builder;
  Type from = node->args[0]->type, to = node->type;
  LLVMTypeRef type = llvm_type(e, to, node->lanes);
  bool is_signed = type_class(from) == CLASS_SIGNED;
  if (from == to) return x;
  if (from == T_PTR) return LLVMBuildPtrToInt(b, x, type, "");
  if (!is_float(from) && to == T_BOOL) return LLVMBuildIsNotNull(b, x, "");
  if (!is_float(from) && is_integer(to)) return LLVMBuildIntCast2(b, x, type, is_signed, "");
  if ((from == T_F16 && to == T_F32) || (from == T_F32 && to == T_F16)) return cast_f16(e, node, x);
  if (to != T_F32 && to != T_F64) unexpanded(node);
  if (from == T_F32 || from == T_F64) return LLVMBuildFPCast(b, x, type, "");
  if (is_float(from)) unexpanded(node);
  return LLVMBuildCast(b, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type, "");
}

static Value emit_bitcast(Emitter *e, Node *node, Value x) {
  Type from = node->args[0]->type;
  if (from == T_PTR || node->type == T_PTR) return from_word(e, to_word(e, x, from), node->type);
  return LLVMBuildBitCast(e->builder, x, llvm_type(e, node->type, node->lanes), "");
}

// LLVM makes a value that does not fit poison, which `freeze` turns into some integer.
static Value emit_truncate(Emitter *e, Node *node, Value x) {
  LLVMOpcode cast = type_class(node->type) == CLASS_SIGNED ? LLVMFPToSI : LLVMFPToUI;
  Value result = LLVMBuildCast(e->builder, cast, x, llvm_type(e, node->type, node->lanes), "");
  return LLVMBuildFreeze(e->builder, result, "");
}

// In the form that LLVM turns into one instruction, on machines that have it.
static Value emit_pair_dot(Emitter *e, Node *node, Value *x) {
  LLVMBuilderRef b = e->builder;
  Value *numbers = NEW(e->unit->arena, Value, node->lanes), parts[2];
  for (int n = 0; n < 2; n++)
    x[n] = LLVMBuildSExt(b, LLVMBuildBitCast(b, x[n], llvm_type(e, T_I16, 2 * node->lanes), ""),
                         llvm_type(e, T_I32, 2 * node->lanes), "");
  Value products = LLVMBuildMul(b, x[0], x[1], "");
  for (int odd = 0; odd < 2; odd++) {
    for (int n = 0; n < node->lanes; n++)
      numbers[n] = constant_bits(e, T_I32, 1, 2 * (uint64_t)n + odd);
    parts[odd] = LLVMBuildShuffleVector(b, products, products,
                                        LLVMConstVector(numbers, (unsigned)node->lanes), "");
  }
  return LLVMBuildBitCast(b, LLVMBuildAdd(b, parts[0], parts[1], ""),
                          llvm_type(e, T_I32, node->lanes), "");
}

static Value emit_from_tables(Emitter *e, Node *node, Value *x) {
  int choice = choice_for(node->args[0]->type);
  if (instructions[node->op][choice])
    return LLVMBuildBinOp(e->builder, instructions[node->op][choice], x[0], x[1], "");
  if (intrinsics[node->op][choice])
    return call_intrinsic(e, intrinsics[node->op][choice], OVERLOADS(LLVMTypeOf(x[0])), x,
                          node->count);
  if (!has_trait(node, COMPARES)) unexpanded(node);
  int predicate = predicates[node->op][choice];
  if (choice == ON_FLOATS)
    return LLVMBuildFCmp(e->builder, (LLVMRealPredicate)predicate, x[0], x[1], "");
  return LLVMBuildICmp(e->builder, (LLVMIntPredicate)predicate, x[0], x[1], "");
}

// The same value, but of unknown origin. Else LLVM's strength reduction may compute a division
// again inside a loop, from where nothing moves it out.
static Value pinned(Emitter *e, Value value) {
  static const char constraints[] = "=r,0";
  LLVMTypeRef word = LLVMTypeOf(value), type = LLVMFunctionType(word, &word, 1, false);
  Value code = LLVMGetInlineAsm(type, "", 0, constraints, sizeof constraints - 1, false, false,
                                LLVMInlineAsmDialectATT, false);
  Value call = LLVMBuildCall2(e->builder, type, code, &value, 1, "");
  static const char *const pure[] = {"memory", "nounwind", "willreturn"};
  for (int n = 0; n < COUNT_OF(pure); n++)
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, known_attribute(e, pure[n], 0));
  return call;
}

Value build_arithmetic(Emitter *e, Node *node) {
  LLVMBuilderRef b = e->builder;
  Value x[3] = {0};
  for (int n = 0; n < node->count; n++)
    x[n] = widened(e, node->args[n], node->op == OP_SELECT && n == 0 ? 1 : node->lanes);

  switch (node->op) {
  case OP_SELECT: return LLVMBuildSelect(b, x[0], x[1], x[2], "");
  case OP_CAST: return emit_cast(e, node, x[0]);
  case OP_BITCAST: return emit_bitcast(e, node, x[0]);
  case OP_TRUNCATE: return emit_truncate(e, node, x[0]);
  case OP_PAIR_DOT: return emit_pair_dot(e, node, x);
  case OP_NOT: return LLVMBuildNot(b, x[0], "");
  case OP_NEG: return is_float(node->type) ? LLVMBuildFNeg(b, x[0], "") : LLVMBuildNeg(b, x[0], "");
  case OP_ABS:
    if (is_float(node->type)) break;
    if (type_class(node->type) != CLASS_SIGNED) return x[0];
    return call_intrinsic(e, "llvm.abs", OVERLOADS(LLVMTypeOf(x[0])),
                          VALUES(x[0], constant_bits(e, T_BOOL, 1, false)));
  case OP_FMA:
    if (e->has_fma) break;
    return LLVMBuildFAdd(b, LLVMBuildFMul(b, x[0], x[1], ""), x[2], "");
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
    if (e->has_rounding) break;
    return round_by_adding(e, node, x[0]);
  case OP_QUOTIENT:
  case OP_REMAINDER:
    // The divisor may be zero where the result goes unused.
    x[1] = call_intrinsic(e, "llvm.umax", OVERLOADS(LLVMTypeOf(x[1])),
                          VALUES(x[1], constant_bits(e, node->type, node->lanes, 1)));
    if (!e->dialect->pins_divisions || node->lanes > 1 || is_const(node->args[1])) break;
    return pinned(e, emit_from_tables(e, node, x));
  default: break;
  }
  return emit_from_tables(e, node, x);
}
