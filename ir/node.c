// The builder: folds, interns, and works out what each node uses.
#include "ir/node.h"

#include "ir/derive.h"
#include "ir/scalar.h"
#include "support/map.h"
#include <math.h>
#include <string.h>

bool has_trait(const Node *node, unsigned trait) {
  return (op_info(node->op)->traits & trait) == trait;
}

bool is_const(const Node *node) { return node->op == OP_CONST; }

bool is_int(const Node *node, int64_t value) {
  return is_const(node) && !is_float(node->type) && node->imm == value;
}

bool is_real(const Node *node, double value) {
  return is_const(node) && is_float(node->type) && node->real == value;
}

bool depends_on(const Node *node, const Node *variable) {
  for (int i = 0; i < node->free_count; i++)
    if (node->free[i] == variable) return true;
  return false;
}

bool binds_arg(const Node *node, int position) {
  switch (node->op) {
  case OP_FOLD:
  case OP_FOR: return position == 0;
  case OP_ONLINE: return position == 0 || position == 2;
  case OP_LOOP: return position >= 1 && position <= node->count / 2;
  case OP_EACH:
  case OP_STAGE: return position >= 1;
  default: return false;
  }
}

// Unites a node's free variables with an argument's, sharing either array where it can.
static void add_free(Ir *ir, Node *node, const Node *arg) {
  int missing = 0;
  for (int i = 0; i < arg->free_count; i++) missing += !depends_on(node, arg->free[i]);
  if (!missing) return;
  int count = node->free_count + missing;
  Node **merged = count == arg->free_count ? arg->free : NEW(&ir->arena, Node *, count);
  for (int n = 0, a = 0, b = 0; merged != arg->free && n < count; n++) {
    bool own =
        b == arg->free_count || (a < node->free_count && node->free[a]->id <= arg->free[b]->id);
    merged[n] = own ? node->free[a++] : arg->free[b];
    b += b < arg->free_count && arg->free[b] == merged[n];
  }
  node->free = merged;
  node->free_count = count;
}

static void remove_free(Ir *ir, Node *node, const Node *variable) {
  Node **kept = NEW(&ir->arena, Node *, node->free_count);
  int count = 0;
  for (int i = 0; i < node->free_count; i++)
    if (node->free[i] != variable) kept[count++] = node->free[i];
  node->free = kept;
  node->free_count = count;
}

static unsigned own_uses(const Node *node) {
  switch (node->op) {
  case OP_READ: return USES_MEMORY | (node->kind == SAFE ? 0 : USES_GUARD);
  case OP_FOLD:
  case OP_ONLINE:
  case OP_RUNNING: return USES_LOOP;
  case OP_LOOP: return USES_LOOP | USES_GUARD;
  case OP_FAIL: return USES_GUARD;
  case OP_THREAD:
  case OP_STAGED:
  case OP_AFTER: return USES_THREAD;
  default: return 0;
  }
}

static void derive(Ir *ir, Node *node) {
  node->range = derive_range(node);
  node->uses = own_uses(node);
  if (node->op == OP_TENSOR || node->op == OP_ROUTINE) return;
  FOR_ARGS (arg, node, 0) {
    if ((*arg)->depth >= node->depth) node->depth = (*arg)->depth + 1;
    // Evaluating a variable does not evaluate its bounds; that is its binder's work.
    node->uses |= has_trait(node, BOUND) ? 0 : (*arg)->uses;
    add_free(ir, node, *arg);
  }
  for (int i = 0; i < node->count; i++) {
    if (!binds_arg(node, i)) continue;
    remove_free(ir, node, node->args[i]);
    FOR_ARGS (bound, node->args[i], 0) node->uses |= (*bound)->uses;
  }
  // A scan does not bind its index, but needs all the threads that share it.
  if (node->op == OP_RUNNING && node->count && node->args[0]->count > 2)
    node->uses |= node->args[0]->args[2]->uses & USES_THREAD;
  if (has_trait(node, BOUND)) {
    Node self = {.free = arena_copy(&ir->arena, &node, sizeof(Node *)), .free_count = 1};
    add_free(ir, node, &self);
  }
}

static Node *create(Ir *ir, const Node *p) {
  Node *node = NEW(&ir->arena, Node, 1);
  *node = (Node){.id = ++ir->node_count,
                 .op = p->op,
                 .type = p->type,
                 .lanes = p->lanes,
                 .kind = p->kind,
                 .count = p->count,
                 .imm = p->imm,
                 .name = p->name,
                 .loc = p->loc};
  node->args = arena_copy(&ir->arena, p->args, sizeof(Node *) * (size_t)p->count);
  derive(ir, node);
  return node;
}

static uint32_t hash_node(const Node *n) {
  uint64_t hash = hash_mix(n->op | n->type << 8 | n->kind << 16, (uint64_t)n->lanes << 32);
  hash = hash_mix(hash_mix(hash, (uint64_t)n->imm), (uint64_t)n->loc.line << 20 ^ n->loc.column);
  for (int i = 0; i < n->count; i++) hash = hash_mix(hash + 1, n->args[i]->id);
  return (uint32_t)hash;
}

static bool same_node(const Node *a, const Node *b) {
  return a->op == b->op && a->type == b->type && a->lanes == b->lanes && a->kind == b->kind &&
         a->imm == b->imm && a->count == b->count && a->loc.source == b->loc.source &&
         a->loc.line == b->loc.line && a->loc.column == b->loc.column &&
         (a->name == b->name || (a->name && b->name && !strcmp(a->name, b->name))) &&
         (!a->count || !memcmp(a->args, b->args, sizeof(Node *) * (size_t)a->count));
}

static Node **intern_slot(Ir *ir, const Node *p) {
  uint32_t last = ir->interned_capacity - 1, at = hash_node(p) & last;
  while (ir->interned[at] && !same_node(ir->interned[at], p)) at = (at + 1) & last;
  return &ir->interned[at];
}

static Node *intern(Ir *ir, const Node *p) {
  if (ir->interned_count * 2 >= ir->interned_capacity) {
    Node **old = ir->interned;
    uint32_t old_capacity = ir->interned_capacity;
    ir->interned_capacity = old_capacity ? old_capacity * 4 : 1024;
    ir->interned = NEW(&ir->arena, Node *, ir->interned_capacity);
    for (uint32_t i = 0; i < old_capacity; i++)
      if (old[i]) *intern_slot(ir, old[i]) = old[i];
  }
  Node **slot = intern_slot(ir, p);
  if (!*slot) {
    *slot = create(ir, p);
    ir->interned_count++;
  }
  return *slot;
}

Node *make(Ir *ir, Node p) {
  bool from_operands = has_trait(&p, ELEMENTWISE) || p.op == OP_PERMUTE;
  if (from_operands || !p.lanes) p.lanes = 1;
  for (int i = 0; from_operands && i < p.count; i++)
    if (p.args[i]->lanes > p.lanes) p.lanes = p.args[i]->lanes;
  if (!has_trait(&p, PURE)) return create(ir, &p);
  // Constants go last, and other operands by age, so that a + b and b + a are one node.
  Node *swapped[2];
  if (p.count == 2 && has_trait(&p, COMMUTES)) {
    Node *a = p.args[0], *b = p.args[1];
    bool swap = is_const(a) != is_const(b) ? is_const(a) : a->id > b->id;
    swapped[swap] = a;
    swapped[!swap] = b;
    p.args = swapped;
  }
  Node *simpler = fold_prototype(ir, &p);
  return simpler ? simpler : intern(ir, &p);
}

Node *remake(Ir *ir, Node *node, Node *const *args) {
  if (!node->count || !memcmp(args, node->args, sizeof(Node *) * (size_t)node->count)) return node;
  Node prototype = *node;
  prototype.args = (Node **)args;
  if (node->op != OP_MIX) return make(ir, prototype);
  // A mix numbers its operands' lanes, so one that has folded to a scalar must get them back.
  prototype.args = arena_copy(&ir->arena, args, sizeof(Node *) * (size_t)node->count);
  for (int n = 0; n < node->count; n++)
    if (args[n]->lanes == 1) prototype.args[n] = in_all_lanes(ir, args[n], node->args[n]->lanes);
  return make(ir, prototype);
}

Node *with_arg(Ir *ir, Node *node, int position, Node *arg) {
  if (node->args[position] == arg) return node;
  Node **args = arena_copy(&ir->arena, node->args, sizeof(Node *) * (size_t)node->count);
  args[position] = arg;
  return remake(ir, node, args);
}

Node *real_const(Ir *ir, Type type, double value) {
  return make(ir, (Node){.op = OP_CONST, .type = type, .real = round_to_type(type, value)});
}

Node *int_const(Ir *ir, Type type, int64_t value) {
  Scalar converted = apply_op(OP_CAST, type, T_I64, &(Scalar){.imm = value});
  return make(ir, (Node){.op = OP_CONST, .type = type, .imm = converted.imm});
}

Node *index_const(Ir *ir, int64_t value) { return int_const(ir, T_I64, value); }
Node *bool_const(Ir *ir, bool value) { return int_const(ir, T_BOOL, value); }

Node *unary(Ir *ir, Op op, Node *a) { return make(ir, (Node){.op = op, .type = a->type, ARGS(a)}); }

Node *binary(Ir *ir, Op op, Node *a, Node *b) {
  Type type = op_info(op)->traits & COMPARES ? T_BOOL : a->type;
  return make(ir, (Node){.op = op, .type = type, ARGS(a, b)});
}

Node *binary_imm(Ir *ir, Op op, Node *a, int64_t b) {
  return binary(ir, op, a, int_const(ir, a->type, b));
}

Node *fused(Ir *ir, Node *a, Node *b, Node *c) {
  return make(ir, (Node){.op = OP_FMA, .type = a->type, ARGS(a, b, c)});
}

Node *times_reciprocal(Ir *ir, Node *a, Node *b) {
  return binary(ir, OP_MUL, a, binary(ir, OP_DIV, int_const(ir, b->type, 1), b));
}

Node *in_all_lanes(Ir *ir, Node *value, int lanes) {
  if (value->lanes == lanes) return value;
  return make(ir, (Node){.op = OP_VECTOR, .type = value->type, .lanes = lanes, ARGS(value)});
}

Node *choose(Ir *ir, Node *condition, Node *then, Node *otherwise) {
  return make(ir, (Node){.op = OP_SELECT, .type = then->type, ARGS(condition, then, otherwise)});
}

Node *convert(Ir *ir, Type type, Node *value) {
  return make(ir, (Node){.op = OP_CAST, .type = type, ARGS(value)});
}

Node *bitcast(Ir *ir, Type type, Node *value) {
  return make(ir, (Node){.op = OP_BITCAST, .type = type, ARGS(value)});
}

Node *new_tensor(Ir *ir, const char *name, Type type, Role role, Nodes extents, Loc loc) {
  return make(ir, (Node){.op = OP_TENSOR,
                         .type = type,
                         .kind = role,
                         .args = extents.items,
                         .count = extents.count,
                         .name = name,
                         .loc = loc});
}

Node *new_index(Ir *ir, const char *name, Node *lo, Node *hi) {
  return make(ir, (Node){.op = OP_INDEX, .type = T_I64, .name = name, ARGS(lo, hi)});
}

Node *read_tensor(Ir *ir, Node *tensor, Node *const *subscripts, Safety safety) {
  Node **args = NEW(&ir->arena, Node *, 1 + tensor->count);
  args[0] = tensor;
  for (int axis = 0; axis < tensor->count; axis++) args[1 + axis] = subscripts[axis];
  return make(ir, (Node){.op = OP_READ,
                         .type = tensor->type,
                         .kind = safety,
                         .args = args,
                         .count = 1 + tensor->count});
}

Node *fold(Ir *ir, Combiner combiner, Node *index, Node *operand) {
  Type type = combiner == COMBINE_ARGMAX || combiner == COMBINE_ARGMIN ? T_I64 : operand->type;
  return make(ir, (Node){.op = OP_FOLD, .type = type, .kind = combiner, ARGS(index, operand)});
}

Node *identity_of(Ir *ir, Combiner combiner, Type type) {
  if (combiner <= COMBINE_PROD) return int_const(ir, type, combiner == COMBINE_PROD);
  bool lowest = combiner == COMBINE_MAX || combiner == COMBINE_ARGMAX;
  if (type == T_BOOL) return bool_const(ir, !lowest);
  return convert(ir, type, real_const(ir, T_F64, lowest ? -INFINITY : INFINITY));
}

Node *block(Ir *ir, Nodes statements) {
  return make(ir, (Node){.op = OP_BLOCK, .args = statements.items, .count = statements.count});
}

Nodes args_from(const Node *node, int first) {
  return (Nodes){node->args + first, node->count - first, node->count - first};
}

bool is_input(const Node *tensor) {
  return tensor->kind == ROLE_INPUT || tensor->kind == ROLE_RESIDENT;
}

bool is_megakernel(const Node *node) {
  return node->op == OP_STAGE && node->kind >= STAGE_RESIDENT;
}
