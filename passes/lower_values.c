// Lowers an expression at one point, and remembers the result for as long as it stays valid.
#include "passes/matrix.h"

typedef struct {
  Node *value;
  Scope *scope;
  int epoch; // -1 if no store can change it
} Entry;

Node *append(Lowering *l, Node prototype) {
  Node *statement = make(l->ir, prototype);
  PUSH(l->arena, l->scope->statements, statement);
  if (!l->host) map_put(&l->host_nodes, statement->id, statement);
  return statement;
}

void open_scope(Lowering *l) {
  Scope scope = {.facts = l->scope ? l->scope->facts : NULL, .is_open = true, .outer = l->scope};
  l->scope = arena_copy(l->arena, &scope, sizeof scope);
  l->stamp++;
}

Node *close_scope(Lowering *l) {
  Scope *scope = l->scope;
  scope->is_open = false;
  l->scope = scope->outer;
  l->stamp++;
  return block(l->ir, scope->statements);
}

void close_branch(Lowering *l, Node *condition) {
  Node *then = close_scope(l);
  if (is_int(condition, 1))
    FOR_ARGS (statement, then, 0) PUSH(l->arena, l->scope->statements, *statement);
  if (!is_const(condition))
    append(l, (Node){.op = OP_IF, ARGS(condition, then, block(l->ir, (Nodes){0}))});
}

Node *new_variable(Lowering *l, Node *initial, int lanes) {
  Node *variable = make(l->ir, (Node){.op = OP_VARIABLE, .type = initial->type, .lanes = lanes});
  set(l, variable, initial);
  return variable;
}

Node *get(Lowering *l, Node *variable) {
  return append(
      l, (Node){.op = OP_GET, .type = variable->type, .lanes = variable->lanes, ARGS(variable)});
}

void set(Lowering *l, Node *variable, Node *value) {
  append(l, (Node){.op = OP_SET, ARGS(variable, value)});
}

Node *any_lane(Ir *ir, Node *mask) {
  return make(ir, (Node){.op = OP_ANY, .type = T_BOOL, ARGS(mask)});
}

Node *one_lane(Ir *ir, Node *value, int lane) {
  if (value->op == OP_VECTOR) return value->args[lane % value->count];
  return make(ir, (Node){.op = OP_EXTRACT, .type = value->type, .imm = lane, ARGS(value)});
}

Node *vector_of(Ir *ir, Node **lanes, int count) {
  if (count == 1) return lanes[0];
  return make(
      ir,
      (Node){
          .op = OP_VECTOR, .type = lanes[0]->type, .lanes = count, .args = lanes, .count = count});
}

Node *iota(Ir *ir, Type type, int lanes) {
  return lanes == 1 ? int_const(ir, type, 0)
                    : make(ir, (Node){.op = OP_IOTA, .type = type, .lanes = lanes});
}

// Numbers each distinct pair, so that keys are exact. Node ids lie below the numbers.
uint64_t pair_key(Lowering *l, uint64_t a, uint64_t b) {
  int64_t number = map_get_int(&l->pairs, a << 32 | b);
  if (!number) map_put_int(&l->pairs, a << 32 | b, number = (int64_t)1 << 31 | ++l->pair_count);
  return (uint64_t)number;
}

// No node has the id 0.
uint64_t widened_key(Lowering *l, const Node *value) { return pair_key(l, value->id, 0); }

Node *recall(Lowering *l, uint64_t key) {
  const Entry *entry = map_get(&l->memo, key);
  return entry && entry->scope->is_open && (entry->epoch < 0 || entry->epoch == l->epoch)
             ? entry->value
             : NULL;
}

void memorise(Lowering *l, uint64_t key, Node *value, bool changes) {
  Entry entry = {value, l->scope, changes ? l->epoch : -1};
  map_put(&l->memo, key, arena_copy(l->arena, &entry, sizeof entry));
}

bool is_volatile(Lowering *l, Node *node) {
  if (!(node->uses & USES_MEMORY)) return false;
  if (!l->host || (node->op == OP_READ && map_get(&l->written, tensor_of(node)->id))) return true;
  int64_t known = map_get_int(&l->volatility, node->id);
  if (known) return known > 0;
  bool changes = false;
  for (int i = 0; i < node->count && !changes; i++) {
    changes = is_volatile(l, node->args[i]);
    for (int end = 0; binds_arg(node, i) && end < node->args[i]->count; end++)
      changes |= is_volatile(l, node->args[i]->args[end]);
  }
  map_put_int(&l->volatility, node->id, changes ? 1 : -1);
  return changes;
}

static uint64_t key_of(Lowering *l, const Node *node) {
  uint64_t key = node->id;
  for (int i = 0; i < node->free_count; i++) {
    const Frame *frame = frame_of(l, node->free[i]);
    if (!frame) bug("lower", "'%s' is used outside its loop", node->free[i]->name);
    key = pair_key(l, key, frame->values[frame->at]->id);
  }
  return key;
}

void remember(Lowering *l, Node *node, Node *value) {
  uint64_t key = key_of(l, node);
  if (node->uses & USES_GUARD) key = pair_key(l, key, mask_at(l, l->frame)->id);
  memorise(l, key, value, is_volatile(l, node));
}

// A value that was computed under an outer mask holds under any inner one.
static Node *remembered(Lowering *l, Node *node) {
  uint64_t key = key_of(l, node);
  if (!(node->uses & USES_GUARD)) return recall(l, key);
  for (Frame *frame = l->frame;; frame = frame->outer) {
    Node *value = recall(l, pair_key(l, key, mask_at(l, frame)->id));
    if (value || !frame) return value;
  }
}

static Node *lower_arm(Lowering *l, Node *select, int arm) {
  if (!(select->args[arm]->uses & USES_GUARD)) return lower_value(l, select->args[arm]);
  push_frame(l, (Frame){.condition = select->args[0], .truth = arm == 1});
  Node *value = lower_value(l, select->args[arm]);
  pop_frame(l);
  return value;
}

// Evaluates an arm that holds a loop at all points, behind a branch that skips it if none takes it.
static Node **lower_arm_everywhere(Lowering *l, Node *select, int arm, Bundle *bundle) {
  Ir *ir = l->ir;
  Node **values = NEW(l->arena, Node *, bundle->count), *taken = bool_const(ir, false);
  for (int p = 0; visit_point(l, bundle, p); p++) {
    Node *condition = lower_value(l, select->args[0]);
    taken =
        binary(ir, OP_OR, taken, any_lane(ir, arm == 1 ? condition : unary(ir, OP_NOT, condition)));
  }
  unsigned uses = select->args[arm]->uses;
  bool branches = uses & USES_LOOP && !(uses & USES_THREAD) && !is_const(taken);
  Node *zero = int_const(ir, select->type, 0);
  for (int p = 0; branches && p < bundle->count; p++)
    values[p] = new_variable(l, zero, bundle->lanes);
  if (branches) open_scope(l);
  for (int p = 0; visit_point(l, bundle, p); p++) {
    Node *value = is_int(taken, 0) ? zero : lower_arm(l, select, arm);
    if (branches) set(l, values[p], value);
    if (!branches) values[p] = value;
  }
  if (branches) close_branch(l, taken);
  for (int p = 0; branches && p < bundle->count; p++) values[p] = get(l, values[p]);
  return values;
}

static Node *lower_select(Lowering *l, Node *node) {
  Node *condition = lower_value(l, node->args[0]);
  if (is_const(condition)) return lower_value(l, node->args[condition->imm ? 1 : 2]);
  Nodes common = common_to_arms(l->arena, node);
  FOR_EACH (shared, common) lower_value(l, *shared);
  if (!((node->args[1]->uses | node->args[2]->uses) & USES_LOOP)) {
    Node *then = lower_arm(l, node, 1);
    return choose(l->ir, condition, then, lower_arm(l, node, 2));
  }
  Bundle bundle = bundle_of(l, node);
  Node **then = lower_arm_everywhere(l, node, 1, &bundle),
       **otherwise = lower_arm_everywhere(l, node, 2, &bundle);
  for (int p = 0; visit_point(l, &bundle, p); p++)
    remember(l, node, choose(l->ir, lower_value(l, node->args[0]), then[p], otherwise[p]));
  return remembered(l, node);
}

static bool fits_i32(const Node *value) {
  return value->range.lo >= INT32_MIN && value->range.hi <= INT32_MAX;
}

// Vectors of i64 are slow to compare, and a checked subscript has mostly come from 32 bits.
static Node *lower_comparison(Lowering *l, Node *node) {
  Ir *ir = l->ir;
  Node *slack = node->args[0]->type == T_I64 && node->free_count && !node->uses
                    ? slack_of(ir, node, true)
                    : NULL;
  if (slack && is_tame(ir, slack)) return at_least_zero(l, lower_value(l, slack));
  Node *a = lower_value(l, node->args[0]), *b = lower_value(l, node->args[1]);
  if (a->type != T_I64 || a->lanes + b->lanes == 2 || !fits_i32(a))
    return binary(ir, node->op, a, b);
  if (fits_i32(b)) return binary(ir, node->op, convert(ir, T_I32, a), convert(ir, T_I32, b));
  if (b->lanes > 1 || b->range.lo <= INT32_MIN) return binary(ir, node->op, a, b);
  Node *last = lesser(ir, plus_imm(ir, b, -(node->op == OP_LT)), index_const(ir, INT32_MAX));
  return binary(ir, OP_LE, convert(ir, T_I32, a), convert(ir, T_I32, last));
}

// Away from the borders, clamping and wrapping a subscript do nothing.
static Node *lower_border(Lowering *l, Node *node, Node *a, Node *b) {
  Ir *ir = l->ir;
  if (!l->scope->facts || !node->free_count || !is_tame(ir, node->args[0]) ||
      !is_tame(ir, minus(ir, node->args[0], node->args[1])))
    return NULL;
  if (node->op != OP_MOD) {
    if (is_known(l, minus(ir, a, b))) return node->op == OP_MAX ? a : b;
    return is_known(l, minus(ir, b, a)) ? (node->op == OP_MAX ? b : a) : NULL;
  }
  for (int turns = 0; turns < 2; turns++, a = minus(ir, a, b))
    if (is_known(l, a) && is_known(l, plus_imm(ir, minus(ir, b, a), -1))) return a;
  return NULL;
}

// 0 <= a and a < b is one unsigned comparison.
static Node *lower_within(Lowering *l, Node *node) {
  Ir *ir = l->ir;
  for (int n = 0; n < 2 && node->op == OP_AND && node->args[0]->type == T_BOOL; n++) {
    Node *above = node->args[n], *below = node->args[!n];
    if (above->op != OP_LE || below->op != OP_LT || !is_int(above->args[0], 0) ||
        above->args[1] != below->args[0])
      continue;
    if (below->args[0]->type != T_I64 || below->args[1]->range.lo < 0) continue;
    Node *a = lower_value(l, below->args[0]), *b = lower_value(l, below->args[1]);
    // Comparisons of indices alone have cheaper forms, and may be known already.
    if (!(node->uses & USES_MEMORY) && (a->lanes > 1 || is_known(l, a))) return NULL;
    Type type = fits_i32(a) ? T_U32 : T_U64;
    return binary(
        ir, OP_LT, convert(ir, type, a),
        convert(ir, type,
                fits_i32(a) ? lesser(ir, b, index_const(ir, (int64_t)INT32_MAX + 1)) : b));
  }
  return NULL;
}

static Node *lower_elementwise(Lowering *l, Node *node) {
  Node *within = lower_within(l, node);
  if (within) return within;
  Node *args[3] = {0};
  for (int i = 0; i < node->count; i++) args[i] = lower_value(l, node->args[i]);
  bool widens = args[0] && node->op == OP_CAST && node->type == T_F32;
  Node *widened = widens ? recall(l, widened_key(l, args[0])) : NULL;
  if (widened) return widened;
  bool at_border =
      node->type == T_I64 && (node->op == OP_MIN || node->op == OP_MAX || node->op == OP_MOD);
  Node *plain = at_border ? lower_border(l, node, args[0], args[1]) : NULL;
  return plain ? plain : canonical(l->ir, remake(l->ir, node, args));
}

void report_failure(Lowering *l, const Node *failure, Node *reached) {
  if (!is_int(reached, 0))
    append(l, (Node){.op = OP_FAULT, .name = failure->name, .loc = failure->loc, ARGS(reached)});
}

static bool is_for_matrix_unit(Ir *ir, const Node *fold) {
  return layout_of(ir, fold->args[0]).spread == SPREAD_MATRIX;
}

static Node *lower_new_value(Lowering *l, Node *node) {
  Ir *ir = l->ir;
  switch (node->op) {
  case OP_READ: return lower_read(l, node);
  case OP_SELECT: return lower_select(l, node);
  case OP_LT:
  case OP_LE: return lower_comparison(l, node);
  case OP_FOLD:
    if (layout_of(ir, node->args[0]).spread == SPREAD_BALANCED)
      lower_balanced(l, node);
    else if (!is_for_matrix_unit(ir, node))
      lower_fold(l, node);
    else
      (node->args[1]->uses & USES_LOOP ? lower_attention : lower_matrix_product)(l, node);
    return remembered(l, node);
  case OP_PICK:
    if (node->args[0]->op == OP_LOOP) return lower_loop(l, node);
    (is_for_matrix_unit(ir, node->args[0]) ? lower_attention : lower_online)(l, node->args[0]);
    return remembered(l, node);
  case OP_RUNNING: return lower_running(l, node);
  case OP_AFTER: return lower_value(l, run_after(l, node));
  case OP_ALIGNED: {
    // A twin starts aligned, so this answer holds for both of a pair, however often they swap.
    Node *address = map_get(&l->origins, node->args[0]->id);
    if (!address) address = address_of(l, node->args[0]);
    return binary_imm(ir, OP_EQ, binary_imm(ir, OP_AND, convert(ir, T_U64, address), node->imm - 1),
                      0);
  }
  case OP_FAIL: {
    Node *reached = any_lane(ir, mask_at(l, l->frame)), *flag = map_get(&l->failures, node->id);
    if (flag && !is_int(reached, 0)) set(l, flag, binary(ir, OP_OR, get(l, flag), reached));
    if (!flag) report_failure(l, node, reached);
    return int_const(ir, node->type, 0);
  }
  default: return lower_elementwise(l, node);
  }
}

Node *lower_value(Lowering *l, Node *node) {
  if (is_const(node) || node->op == OP_THREAD) return node;
  if (node->op == OP_SIZE || node->op == OP_SCALAR) return map_get(&l->places, node->id);
  if (has_trait(node, BOUND)) {
    const Frame *frame = frame_of(l, node);
    if (!frame) bug("lower", "'%s' is used outside its loop", node->name);
    return frame->values[frame->at];
  }
  Node *value = remembered(l, node);
  if (!value) remember(l, node, value = lower_new_value(l, node));
  return value;
}
