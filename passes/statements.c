#include "passes/statements.h"

#include "passes/facts.h"

Nodes one_node(Ir *ir, Node *node) {
  return (Nodes){arena_copy(&ir->arena, &node, sizeof(Node *)), 1, 1};
}

Nodes joined(Ir *ir, Nodes a, Nodes b) {
  Nodes both = {NEW(&ir->arena, Node *, a.count + b.count), a.count + b.count, a.count + b.count};
  for (int n = 0; n < both.count; n++)
    both.items[n] = n < a.count ? a.items[n] : b.items[n - a.count];
  return both;
}

bool same_nodes(Nodes a, Nodes b) {
  for (int i = 0; i < a.count && a.count == b.count; i++)
    if (a.items[i] != b.items[i]) return false;
  return a.count == b.count;
}

bool overlap(Nodes a, Nodes b) {
  FOR_EACH (node, a)
    if (position_in(b, *node) >= 0) return true;
  return false;
}

bool uses_any(const Node *node, Nodes variables) {
  FOR_EACH (variable, variables)
    if (depends_on(node, *variable)) return true;
  return false;
}

Node *length_of(Ir *ir, const Node *index) {
  return minus(ir, greater(ir, hi_of(index), lo_of(index)), lo_of(index));
}

Node *is_nonempty(Ir *ir, const Node *index) {
  return binary(ir, OP_LT, lo_of(index), hi_of(index));
}

Node *within(Ir *ir, Node *subscript, Node *extent) {
  return binary(ir, OP_AND, binary(ir, OP_LE, index_const(ir, 0), subscript),
                binary(ir, OP_LT, subscript, extent));
}

Node *elements_of(Ir *ir, const Node *tensor) {
  Node *count = index_const(ir, 1);
  FOR_ARGS (extent, tensor, 0) count = times(ir, count, *extent);
  return count;
}

Node *new_write(Ir *ir, Node *tensor, Node *value, Nodes subscripts, Loc loc) {
  Nodes args =
      joined(ir, (Nodes){(Node *[]){tensor, value, bool_const(ir, true)}, 3, 3}, subscripts);
  return make(
      ir, (Node){.op = OP_WRITE, .imm = SAFE, .args = args.items, .count = args.count, .loc = loc});
}

Node *new_each(Ir *ir, Nodes indices, Nodes writes, Loc loc) {
  Nodes args = joined(ir, one_node(ir, block(ir, writes)), indices);
  return make(ir, (Node){.op = OP_EACH, .args = args.items, .count = args.count, .loc = loc});
}

Node *new_if(Ir *ir, Node *condition, Nodes then, Nodes otherwise) {
  return make(ir, (Node){.op = OP_IF, ARGS(condition, block(ir, then), block(ir, otherwise))});
}

Nodes indices_over(Ir *ir, Node *tensor, Nodes like) {
  Nodes indices = {0};
  for (int n = 0; n < tensor->count; n++) {
    const char *name = n < like.count && like.items[n]->op == OP_INDEX
                           ? like.items[n]->name
                           : arena_printf(&ir->arena, "axis%d", n);
    PUSH(&ir->arena, indices, new_index(ir, name, index_const(ir, 0), tensor->args[n]));
  }
  return indices;
}

Node *copy_statement(Ir *ir, Node *to, Node *from, Loc loc) {
  Nodes indices = indices_over(ir, to, (Nodes){0});
  Node *value = convert(ir, to->type, read_tensor(ir, from, indices.items, SAFE));
  return new_each(ir, indices, one_node(ir, new_write(ir, to, value, indices, loc)), loc);
}

Node *define_tensor(Ir *ir, const char *name, Nodes indices, Node *value, Loc loc, Node **read) {
  Nodes extents = {0}, subscripts = {0}, own = {0}, places = {0};
  FOR_EACH (index, indices) {
    Node *length = length_of(ir, *index);
    Node *fresh = new_index(ir, (*index)->name, index_const(ir, 0), length);
    PUSH(&ir->arena, extents, length);
    PUSH(&ir->arena, subscripts, minus(ir, *index, lo_of(*index)));
    PUSH(&ir->arena, own, fresh);
    PUSH(&ir->arena, places, plus(ir, fresh, lo_of(*index)));
  }
  Node *tensor = new_tensor(ir, name, value->type, ROLE_TEMP, extents, loc);
  *read = read_tensor(ir, tensor, subscripts.items, SAFE);
  value = substitute(ir, value, indices.count, indices.items, places.items);
  return new_each(ir, own, one_node(ir, new_write(ir, tensor, value, own, loc)), loc);
}

Node *combine(Ir *ir, Combiner combiner, Node *a, Node *b) {
  static const Op ops[] = {[COMBINE_SUM] = OP_ADD,
                           [COMBINE_PROD] = OP_MUL,
                           [COMBINE_MAX] = OP_MAX,
                           [COMBINE_MIN] = OP_MIN};
  if (a->type == T_BOOL) return binary(ir, combiner == COMBINE_MAX ? OP_OR : OP_AND, a, b);
  return binary(ir, ops[combiner], a, b);
}

bool is_total(Ir *ir, const Node *each, const Node *write) {
  Nodes subscripts = subscripts_of(write);
  if (write->kind != COMBINE_SET || !is_int(write->args[2], 1)) return false;
  for (int axis = 0; axis < subscripts.count; axis++) {
    Node *index = subscripts.items[axis], *extent = tensor_of(write)->args[axis];
    if (position_in(indices_of(each), index) < 0 || position_in(subscripts, index) != axis)
      return false;
    // No extent is negative, so one that is clamped at zero is the same.
    Node *zero = index_const(ir, 0);
    if (!is_int(lo_of(index), 0)) return false;
    if (!same_value(ir, greater(ir, hi_of(index), zero), greater(ir, extent, zero))) return false;
  }
  return subscripts.count == indices_of(each).count;
}

bool owns_index(Ir *ir, const Node *each, const Node *write, Node *index) {
  Nodes subscripts = subscripts_of(write);
  FOR_EACH (subscript, subscripts) {
    Linear form;
    if (linear_in(ir, *subscript, index, &form) && is_const(form.coefficient) &&
        form.coefficient->imm != 0 && !uses_any(form.rest, indices_of(each)))
      return true;
  }
  return false;
}

// Whether along some axis the read stays to one side of a subscript that is the same at all points.
static bool reads_elsewhere(Ir *ir, const Node *each, const Node *write, const Node *read) {
  for (int axis = 0; axis < tensor_of(write)->count; axis++) {
    Node *to = subscripts_of(write).items[axis], *from = subscripts_of(read).items[axis];
    if (uses_any(to, indices_of(each)) && uses_any(from, indices_of(each))) continue;
    if (provably(ir, NULL, binary(ir, OP_LT, from, to), true)) return true;
    if (provably(ir, NULL, binary(ir, OP_LT, to, from), true)) return true;
  }
  return false;
}

bool has_hazard(Ir *ir, Node *each, const Node *write) {
  Nodes reads = indices_of(each).count ? nodes_with_op(&ir->arena, each, OP_READ) : (Nodes){0};
  FOR_EACH (read, reads) {
    if (tensor_of(*read) != tensor_of(write) || reads_elsewhere(ir, each, write, *read)) continue;
    if (write->kind != COMBINE_SET || !same_nodes(subscripts_of(*read), subscripts_of(write)))
      return true;
  }
  return false;
}

typedef struct {
  Ir *ir;
  Nodes indices;
} Guarding;

static Node *guard_read(void *context, Node *node) {
  Guarding *g = context;
  if (node->op != OP_READ || node->kind != SAFE || !uses_any(node, g->indices)) return node;
  return read_tensor(g->ir, tensor_of(node), node->args + 1, GUARDED);
}

Node *guard_reads(Ir *ir, Node *value, Nodes indices) {
  Arena scratch = {0};
  Map kept = {.arena = &scratch};
  FOR_EACH (index, indices) map_put(&kept, (*index)->id, *index);
  value = rewrite_with(ir, value, &kept, guard_read, &(Guarding){ir, indices});
  arena_free(&scratch);
  return value;
}

Node *value_at(Ir *ir, const Node *write, const Node *read) {
  Nodes indices = subscripts_of(write);
  Node *value = read->kind == SAFE ? value_of(write) : guard_reads(ir, value_of(write), indices);
  return substitute(ir, value, indices.count, indices.items, read->args + 1);
}

// Marks what evaluating the node always evaluates, and lists those that `other` has marked too.
static void mark_strict(Map *marks, const Map *other, Nodes *common, Node *node) {
  if (!(node->uses & USES_GUARD) || map_get(marks, node->id)) return;
  map_put(marks, node->id, node);
  if (other && map_get(other, node->id)) {
    PUSH(marks->arena, *common, node);
    return;
  }
  int strict = node->op == OP_SELECT                                 ? 1
               : has_trait(node, ELEMENTWISE) || node->op == OP_READ ? node->count
                                                                     : 0;
  for (int i = 0; i < strict; i++) mark_strict(marks, other, common, node->args[i]);
}

Nodes common_to_arms(Arena *arena, Node *select) {
  Map then = {.arena = arena}, otherwise = {.arena = arena};
  Nodes common = {0};
  if (!(select->args[1]->uses & select->args[2]->uses & USES_GUARD)) return common;
  mark_strict(&then, NULL, &common, select->args[1]);
  mark_strict(&otherwise, &then, &common, select->args[2]);
  return common;
}

Node *temporary_like(Ir *ir, const Node *tensor, const char *suffix) {
  const char *name = arena_printf(&ir->arena, "%s_%s", tensor->name, suffix);
  return new_tensor(ir, name, tensor->type, ROLE_TEMP, args_from(tensor, 0), tensor->loc);
}

// Whether the write leaves out no more than a border of constant width.
static bool covers_interior(Ir *ir, const Node *each, const Node *write) {
  Nodes subscripts = subscripts_of(write);
  if (write->kind != COMBINE_SET || !is_int(write->args[2], 1) || write->imm != SAFE) return false;
  for (int axis = 0; axis < subscripts.count; axis++) {
    Node *index = subscripts.items[axis];
    int64_t border;
    if (position_in(indices_of(each), index) < 0 || position_in(subscripts, index) != axis)
      return false;
    if (!is_const(lo_of(index)) ||
        !constant_difference(ir, tensor_of(write)->args[axis], hi_of(index), &border))
      return false;
  }
  return subscripts.count == indices_of(each).count;
}

Node *over_whole_tensors(Ir *ir, Node *each) {
  Node *first = first_write(each), *inside = bool_const(ir, true);
  Nodes old = subscripts_of(first), writes = {0};
  FOR_ARGS (write, each->args[0], 0) {
    if (!covers_interior(ir, each, *write) || !same_nodes(subscripts_of(*write), old)) return NULL;
    for (int axis = 0; axis < old.count; axis++)
      if (!same_value(ir, tensor_of(*write)->args[axis], tensor_of(first)->args[axis])) return NULL;
  }
  Nodes all = indices_over(ir, tensor_of(first), old);
  for (int axis = 0; axis < all.count; axis++) {
    Node *index = all.items[axis], *hi = hi_of(old.items[axis]);
    inside = binary(ir, OP_AND, inside, binary(ir, OP_LE, lo_of(old.items[axis]), index));
    if (hi != hi_of(index)) inside = binary(ir, OP_AND, inside, binary(ir, OP_LT, index, hi));
  }
  FOR_ARGS (write, each->args[0], 0) {
    Node *value = is_int(inside, 1) ? value_of(*write) : guard_reads(ir, value_of(*write), old);
    value = choose(ir, inside, substitute(ir, value, old.count, old.items, all.items),
                   read_tensor(ir, tensor_of(*write), all.items, SAFE));
    PUSH(&ir->arena, writes, new_write(ir, tensor_of(*write), value, all, (*write)->loc));
  }
  return new_each(ir, all, writes, each->loc);
}

bool is_scalar_loop(Arena *arena, Node *statement) {
  if ((statement->op != OP_FOR && statement->op != OP_WHILE) || statement->uses & USES_LOOP)
    return false;
  Nodes nodes = all_nodes(arena, statement);
  FOR_EACH (node, nodes)
    if ((*node)->op == OP_REQUIRE || ((*node)->op == OP_EACH && indices_of(*node).count))
      return false;
  return true;
}

bool has_any_order(const Node *write) {
  FOR_ARGS (subscript, write, 3)
    if ((*subscript)->uses & USES_MEMORY) return true;
  return write->kind != COMBINE_SUM || !is_float(value_of(write)->type);
}

bool has_narrow_data(Arena *arena, Node *node, const Node *index) {
  Nodes nodes = all_nodes(arena, node);
  bool is_narrow = false;
  FOR_EACH (access, nodes) {
    if (((*access)->op != OP_READ && (*access)->op != OP_WRITE) || !depends_on(*access, index))
      continue;
    Nodes subscripts = subscripts_of(*access);
    FOR_EACH (subscript, subscripts)
      if ((*subscript)->uses) return false;
    is_narrow |= !is_float(tensor_of(*access)->type) && type_bytes(tensor_of(*access)->type) < 4;
  }
  return is_narrow;
}

Node *spacing_along(Ir *ir, const Node *access, Node *index) {
  Node *offset = index_const(ir, 0);
  Linear form;
  for (int d = 0; d < tensor_of(access)->count; d++)
    offset =
        plus(ir, times(ir, offset, tensor_of(access)->args[d]), subscripts_of(access).items[d]);
  return linear_in(ir, offset, index, &form) ? form.coefficient : NULL;
}
