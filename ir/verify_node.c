// The rules for single nodes. Tables say what each op takes; an op that they leave out takes any
// values. The functions after them hold what a table cannot say.
#include "ir/verify_node.h"

#include "ir/scalar.h"
#include "ir/syntax.h"

// ---- Arguments ----------------------------------------------------------------------------------

// A letter for each argument, explained in `describe_letter`. The last one repeats.
static const char *const SIGNATURES[OP_COUNT] = {
    [OP_TENSOR] = "i",     [OP_INDEX] = "ccL",   [OP_SELECT] = "mv",    [OP_READ] = "Ti",
    [OP_FOLD] = "xv",      [OP_RUNNING] = "xv",  [OP_LOOP] = "bv",      [OP_ONLINE] = "xv",
    [OP_PICK] = "U",       [OP_LAYOUT] = "i",    [OP_BLOCK] = "S",      [OP_EACH] = "Bx",
    [OP_WRITE] = "Tvbi",   [OP_FOR] = "xBc",     [OP_WHILE] = "BbB",    [OP_IF] = "bB",
    [OP_REQUIRE] = "bi",   [OP_SWAP] = "T",      [OP_STAGE] = "Bx",     [OP_ROUTINE] = "B",
    [OP_OFFSET] = "pi",    [OP_GET] = "V",       [OP_SET] = "Vv",       [OP_VECTOR] = "s",
    [OP_ANY] = "m",        [OP_LOAD] = "anm",    [OP_STORE] = "anmv",   [OP_ATOMIC] = "anbs",
    [OP_EXCHANGE] = "ans", [OP_PREFETCH] = "ac", [OP_SHUFFLE] = "si",   [OP_FAULT] = "m",
    [OP_AFTER] = "Bv",     [OP_STAGED] = "vT",   [OP_DESCRIBE] = "TTi", [OP_INSTRUCTION] = "o",
    [OP_ALIGNED] = "T",    [OP_RESERVE] = "i",   [OP_LAUNCH] = "Riis",  [OP_FETCH] = "p",
    [OP_ADVANCE] = "pns",  [OP_OBSERVE] = "pn",  [OP_PHASE] = "BTs",
};

static const char *describe_letter(char letter) {
  switch (letter) {
  case 'a': return "a ptr or a 'shared'";
  case 'b': return "a scalar bool";
  case 'c':
  case 'i': return "a scalar i64";
  case 'm': return "a bool";
  case 'n': return "an integer";
  case 'o': return "a variable, a 'shared' or a value";
  case 'p': return "a ptr";
  case 's': return "a scalar value";
  case 'x': return "an index";
  case 'B': return "a block";
  case 'L': return "a layout";
  case 'R': return "a routine";
  case 'S': return "a statement";
  case 'T': return "a tensor";
  case 'U': return "a 'loop' or an 'online'";
  case 'V': return "a variable";
  default: return "a value";
  }
}

static bool is_value(const Node *node) {
  return node->type != T_VOID && node->op != OP_TENSOR && node->op != OP_VARIABLE &&
         node->op != OP_SHARED && node->op != OP_LOOP && node->op != OP_ONLINE;
}

// At the TILE level, lanes belong to layouts and say nothing about values.
static bool fits_letter(const Node *arg, char letter, Level level) {
  Type type = is_value(arg) ? arg->type : T_VOID;
  Type scalar = arg->lanes == 1 || level == LEVEL_TILE ? type : T_VOID;
  switch (letter) {
  case 'a': return scalar == T_PTR || arg->op == OP_SHARED;
  case 'b': return scalar == T_BOOL;
  case 'c': return scalar == T_I64 || (scalar == T_I32 && level == LEVEL_LANE);
  case 'i': return scalar == T_I64;
  case 'm': return type == T_BOOL;
  case 'n': return is_integer(type);
  case 'o': return arg->type != T_VOID;
  case 'p': return scalar == T_PTR;
  case 's': return scalar != T_VOID;
  case 'x': return arg->op == OP_INDEX;
  case 'B': return arg->op == OP_BLOCK;
  case 'L': return arg->op == OP_LAYOUT;
  case 'R': return arg->op == OP_ROUTINE;
  case 'S': return has_trait(arg, STATEMENT);
  case 'T': return arg->op == OP_TENSOR;
  case 'U': return arg->op == OP_LOOP || arg->op == OP_ONLINE;
  case 'V': return arg->op == OP_VARIABLE;
  default: return type != T_VOID;
  }
}

static const char *check_signature(Arena *arena, const Node *node, Level level) {
  const char *letter = SIGNATURES[node->op] ? SIGNATURES[node->op] : "v";
  for (int n = 0; n < node->count; n++, letter += letter[1] != 0)
    if (!fits_letter(node->args[n], *letter, level))
      return arena_printf(arena, "needs %s as argument %d", describe_letter(*letter), n);
  return NULL;
}

// ---- Arithmetic ---------------------------------------------------------------------------------

enum { BOOLS = 1, SIGNED = 2, UNSIGNED = 4, REALS = 8, HALVES = 16, POINTERS = 32 };
enum { INTEGERS = SIGNED | UNSIGNED, NUMBERS = INTEGERS | REALS };

static unsigned family_of(Type type) {
  switch (type_class(type)) {
  case CLASS_BOOL: return BOOLS;
  case CLASS_SIGNED: return SIGNED;
  case CLASS_UNSIGNED: return UNSIGNED;
  case CLASS_FLOAT: return type_bytes(type) > 2 ? REALS : HALVES;
  default: return type == T_PTR ? POINTERS : 0;
  }
}

static unsigned operand_families(Op op) {
  switch (op) {
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV:
  case OP_NEG:
  case OP_ABS: return NUMBERS;
  case OP_MOD:
  case OP_SHL:
  case OP_SHR: return INTEGERS;
  case OP_QUOTIENT:
  case OP_REMAINDER: return UNSIGNED;
  case OP_AND:
  case OP_OR:
  case OP_XOR:
  case OP_NOT: return INTEGERS | BOOLS;
  case OP_MIN:
  case OP_MAX:
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE: return NUMBERS | BOOLS;
  case OP_FMA:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_SQRT:
  case OP_TRUNCATE:
  case OP_FAST_EXP2:
  case OP_FAST_RSQRT:
  case OP_FAST_RECIP: return REALS;
  default: return op_info(op)->traits & MATH ? REALS : ~0u;
  }
}

const char *check_arithmetic(const Node *node) {
  Type type = node->args[node->count - 1]->type;
  if (node->op == OP_SELECT && node->args[0]->type != T_BOOL) return "needs a bool as argument 0";
  FOR_ARGS (arg, node, node->op == OP_SELECT)
    if ((*arg)->type != type) return "has operands of different types";
  if (!(operand_families(node->op) & family_of(type))) return "does not take operands of that type";
  switch (node->op) {
  case OP_CAST: return node->type == T_VOID ? "has no type" : NULL;
  case OP_PAIR_DOT: return type == T_I32 && node->type == T_I32 ? NULL : "needs two i32s";
  case OP_TRUNCATE: return is_integer(node->type) ? NULL : "must give an integer";
  case OP_BITCAST:
    if (type == T_BOOL || node->type == T_BOOL) return "cannot take or give a bool";
    return type_bytes(type) == type_bytes(node->type) ? NULL : "changes the width";
  default: return node->type == implied_type(node) ? NULL : "has the wrong type for its operands";
  }
}

// ---- Other ops ----------------------------------------------------------------------------------

static const char *check_constant(const Node *node) {
  if (!is_float(node->type))
    return wrap_integer(node->type, node->imm) == node->imm ? NULL : "does not fit its type";
  bool rounded = node->real != node->real || round_to_type(node->type, node->real) == node->real;
  return rounded ? NULL : "is not rounded to its type";
}

static const char *check_write(const Node *node) {
  const Node *tensor = node->args[0], *value = node->args[1];
  if (node->count - 3 != tensor->count) return "needs one subscript for each extent";
  if (is_input(tensor)) return "changes an input";
  if (node->imm < UNCHECKED || node->imm > GUARDED) return "has no valid safety";
  if (node->kind >= COMBINE_ARGMAX) return "cannot combine by argmax or argmin";
  bool fits = node->kind == COMBINE_SET ? value->type == tensor->type
                                        : type_class(value->type) == type_class(tensor->type);
  return fits ? NULL : "has a value of the wrong type for its tensor";
}

static const char *check_fold(const Node *node) {
  if (node->kind == COMBINE_SET) return "needs a combiner other than 'set'";
  unsigned families = node->kind <= COMBINE_PROD ? NUMBERS : NUMBERS | BOOLS;
  return family_of(node->args[1]->type) & families ? NULL : "cannot accumulate in that type";
}

static const char *check_loop(const Node *node) {
  if (node->count % 2 == 0) return "needs one next value for each state";
  for (int n = 1, states = node->count / 2; n <= states; n++) {
    if (node->args[n]->op != OP_STATE) return "needs its states before its next values";
    if (node->args[n]->type != node->args[n + states]->type) return "changes a state's type";
  }
  return NULL;
}

static const char *check_online(const Node *node) {
  const Node *score = node->args[1], *peak = node->args[2];
  if (peak->op != OP_STATE || peak->type != score->type) return "needs a state of the score's type";
  if (depends_on(score, peak)) return "has a score that uses its peak";
  FOR_ARGS (arg, node, 1)
    if (family_of((*arg)->type) != REALS) return "works only on f32 and f64";
  return NULL;
}

static const char *check_pick(const Node *node) {
  const Node *tuple = node->args[0];
  int parts = tuple->op == OP_LOOP ? tuple->count / 2 : tuple->count - 2;
  return node->imm >= 0 && node->imm < parts ? NULL : "names a part that is not there";
}

static const char *check_each(const Node *node) {
  FOR_ARGS (statement, node->args[0], 0)
    if ((*statement)->op != OP_WRITE) return "may hold only writes";
  return NULL;
}

static const char *check_swap(const Node *node) {
  const Node *a = node->args[0], *b = node->args[1];
  FOR_ARGS (tensor, node, 0)
    if (is_input(*tensor)) return "changes an input";
  return a->type == b->type && a->count == b->count ? NULL : "needs tensors of one type and rank";
}

static const char *check_tensor(const Node *node, Level level) {
  if (node->count > (node->kind == ROLE_TEMP || level > LEVEL_INDEX ? MAX_TEMP_RANK : MAX_RANK))
    return "has too many extents";
  FOR_ARGS (extent, node, 0)
    if (level == LEVEL_INDEX && (*extent)->uses & USES_MEMORY) return "has an extent that reads";
  return NULL;
}

static const char *check_atomic(const Node *node) {
  Type type = node->args[3]->type;
  if (node->args[1]->lanes != 1) return "needs a scalar offset";
  if (node->op == OP_EXCHANGE)
    return node->args[2]->type == type && (type == T_U32 || type == T_U64)
               ? NULL
               : "needs two u32s or two u64s";
  bool orders = node->kind == COMBINE_MAX || node->kind == COMBINE_MIN;
  return node->kind == COMBINE_SUM || orders ? NULL : "must be a sum, a max or a min";
}

static const char *check_lane_choice(const Node *node) {
  int lanes = node->args[0]->lanes;
  if (node->imm < 0 || node->imm >= lanes) return "names a lane that is not there";
  for (int lane = 0; node->op == OP_PERMUTE && lane < lanes; lane++)
    if ((lane ^ node->imm) >= lanes) return "names a lane that is not there";
  return NULL;
}

static const char *check_mix(const Node *node) {
  int vectors = node->count - node->lanes, lanes = node->args[0]->lanes;
  if (vectors < 1 || lanes == 1) return "needs vectors, and then a constant for each lane";
  for (int n = 0; n < node->count; n++) {
    const Node *arg = node->args[n];
    if (n < vectors && (arg->type != node->type || arg->lanes != lanes))
      return "has vectors of different types";
    if (n >= vectors && (!is_const(arg) || arg->type != T_I64 || arg->imm < 0 ||
                         arg->imm >= (int64_t)vectors * lanes))
      return "names a lane that is not there";
  }
  return NULL;
}

static const char *check_op(const Node *node, Level level) {
  switch (node->op) {
  case OP_CONST: return check_constant(node);
  case OP_TENSOR: return check_tensor(node, level);
  case OP_INDEX: return node->count > 3 ? "has too many arguments" : NULL;
  case OP_READ:
    return node->count - 1 == node->args[0]->count ? NULL : "needs one subscript for each extent";
  case OP_WRITE: return check_write(node);
  case OP_FOLD:
  case OP_RUNNING: return check_fold(node);
  case OP_LOOP: return check_loop(node);
  case OP_ONLINE: return check_online(node);
  case OP_PICK: return check_pick(node);
  case OP_EACH: return check_each(node);
  case OP_FOR: return is_const(node->args[2]) && node->args[2]->imm < 1 ? "must step up" : NULL;
  case OP_SWAP: return check_swap(node);
  case OP_SET: return node->args[0]->type == node->args[1]->type ? NULL : "changes the type";
  case OP_VECTOR:
    FOR_ARGS (arg, node, 0)
      if ((*arg)->type != node->type) return "has operands of different types";
    return NULL;
  case OP_EXTRACT:
  case OP_PERMUTE: return check_lane_choice(node);
  case OP_MIX: return check_mix(node);
  case OP_ATOMIC:
  case OP_EXCHANGE: return check_atomic(node);
  case OP_PHASE:
    return node->args[2]->type == T_U32 && is_const(node->args[2]) && node->imm >= 0 &&
                   node->imm < 32
               ? NULL
               : "needs a counter below 32, and a constant u32";
  case OP_ADVANCE: return node->args[2]->type == T_U32 ? NULL : "must add a u32";
  case OP_OBSERVE: return node->kind == ORDER_RELEASE ? "cannot release" : NULL;
  case OP_LAUNCH: return node->args[0]->imm > 0 ? NULL : "needs a routine with threads";
  default: return has_trait(node, ELEMENTWISE) ? check_arithmetic(node) : NULL;
  }
}

// ---- Types and lanes ----------------------------------------------------------------------------

static const char *check_type(const Node *node) {
  switch (node->op) {
  case OP_IOTA: return is_integer(node->type) ? NULL : "must give integers";
  case OP_CONST:
  case OP_SCALAR:
  case OP_TENSOR:
  case OP_FAIL:
  case OP_PARAM:
  case OP_SHARED:
  case OP_VARIABLE:
  case OP_LOAD:
  case OP_FETCH: return node->type == T_VOID ? "has no type" : NULL;
  default:;
    Type implied = has_trait(node, ELEMENTWISE) ? T_VOID : implied_type(node);
    return implied == T_VOID || implied == node->type ? NULL : "has the wrong type";
  }
}

static const char *check_lanes(const Node *node) {
  static const char *const WRONG = "has lanes that do not match its operands'";
  int lanes = node->op == OP_SET ? node->args[0]->lanes : node->lanes;
  switch (node->op) {
  case OP_VECTOR: return node->count == 1 || node->count == lanes ? NULL : WRONG;
  case OP_GET:
  case OP_PERMUTE: return node->args[0]->lanes == lanes ? NULL : WRONG;
  case OP_EXTRACT:
  case OP_ANY: return lanes == 1 ? NULL : "must give a scalar";
  case OP_SET:
  case OP_LOAD:
  case OP_STORE: break;
  default:
    if (!has_trait(node, ELEMENTWISE)) return NULL;
    if (implied_lanes(node) != lanes) return WRONG;
  }
  FOR_ARGS (arg, node, 0)
    if ((*arg)->lanes != 1 && (*arg)->lanes != lanes) return WRONG;
  return NULL;
}

// Indices are bound in order, and a loop's states all at once.
static const char *check_binder(const Node *node) {
  for (int n = 0; n < node->count; n++) {
    const Node *variable = node->args[n];
    for (int k = 0; binds_arg(node, n) && k < variable->free_count; k++)
      for (int other = node->op == OP_LOOP ? 0 : n; other < node->count; other++)
        if (other != n && binds_arg(node, other) && node->args[other] == variable->free[k])
          return "binds a variable twice, or after one that needs it";
  }
  return NULL;
}

static bool has_kind(const Node *node) {
  const char *const *kinds = op_info(node->op)->kinds;
  int count = 0;
  while (kinds && kinds[count]) count++;
  return node->kind == 0 || (node->kind > 0 && node->kind < count);
}

const char *check_node(Arena *arena, const Node *node, Level level) {
  const OpInfo *info = op_info(node->op);
  if (!(info->levels & 1u << level))
    return arena_printf(arena, "is not legal at the %s level", level_name(level));
  if (node->count < info->min_args || node->count > info->max_args)
    return "has the wrong number of arguments";
  if (!has_kind(node)) return "has no such kind";
  if (level == LEVEL_INDEX && node->lanes != 1) return "is a vector at the index level";
  const char *wrong = check_signature(arena, node, level);
  if (!wrong) wrong = check_op(node, level);
  if (!wrong) wrong = check_binder(node);
  if (!wrong) wrong = check_type(node);
  if (!wrong && level == LEVEL_LANE) wrong = check_lanes(node);
  return wrong;
}

// ---- What emitters are promised -----------------------------------------------------------------

static bool is_machine_cast(Type to, Type from) {
  if (is_integer(from)) return family_of(to) & NUMBERS;
  if (from == T_F32) return to == T_F64 || to == T_F16;
  return from == T_PTR ? to == T_U64 : to == T_F32 && (from == T_F64 || from == T_F16);
}

static bool is_machine_atomic(const Node *node) {
  Type type = node->args[3]->type;
  return type_bytes(type) >= 4 &&
         (is_integer(type) || (is_float(type) && node->kind == COMBINE_SUM));
}

const char *check_machine_form(const Node *node) {
  static const char *const TYPED = "cannot reach an emitter with that type";
  switch (node->op) {
  case OP_DIV: return is_float(node->type) ? NULL : TYPED;
  case OP_MIN:
  case OP_MAX: return is_integer(node->type) || node->type == T_F32 ? NULL : TYPED;
  case OP_CAST: return is_machine_cast(node->type, node->args[0]->type) ? NULL : TYPED;
  case OP_ATOMIC: return is_machine_atomic(node) ? NULL : TYPED;
  case OP_FAST_EXP2:
  case OP_FAST_RSQRT:
  case OP_FAST_RECIP: return node->type == T_F32 ? NULL : TYPED;
  case OP_SHL:
  case OP_SHR:;
    const Node *count = node->args[1];
    bool too_far = is_const(count) && (uint64_t)count->imm >= 8u * (unsigned)type_bytes(node->type);
    return too_far ? "has a count that is not below the width" : NULL;
  default: return has_trait(node, MACHINE) ? NULL : "is not a machine op";
  }
}
