#include "passes/threads.h"

int group_shift(const Scheduler *s) { return __builtin_ctz((unsigned)s->target->group_threads); }

Node *shift_for(Scheduler *s, Node *length, int each, Node *room) {
  Ir *ir = s->ir;
  Node *shift = index_const(ir, 0);
  for (int bit = 0; bit < group_shift(s); bit++)
    shift = choose(ir, binary(ir, OP_LT, index_const(ir, (int64_t)each << bit), length),
                   index_const(ir, bit + 1), shift);
  return lesser(ir, shift, room);
}

Node *room_in(Threads *t) {
  Ir *ir = t->s->ir;
  Node *taken = t->kept ? plus(ir, t->used, t->kept) : t->used;
  return clamped(ir, minus(ir, index_const(ir, group_shift(t->s)), taken), 0, group_shift(t->s));
}

Layout take_threads(Threads *t, Node *shift, int copies, int lanes, Spread spread) {
  Ir *ir = t->s->ir;
  Layout layout = thread_layout(ir, t->s->target->group_threads, shift, t->used, copies, lanes);
  layout.spread = spread;
  t->used = clamped(ir, plus(ir, t->used, shift), 0, group_shift(t->s));
  return layout;
}

static Node *everything_in(Ir *ir, const Member *m) {
  return block(ir, joined(ir, m->prelude, one_node(ir, m->each)));
}

Nodes indices_in(Ir *ir, const Member *m) {
  Node *all = everything_in(ir, m);
  Nodes indices = joined(ir, (Nodes){0}, indices_of(m->each));
  Nodes met = nodes_with_op(&ir->arena, all, OP_INDEX);
  FOR_EACH (index, met)
    if (!depends_on(all, *index) && position_in(indices, *index) < 0)
      PUSH(&ir->arena, indices, *index);
  return indices;
}

Nodes accesses_along(Ir *ir, const Member *m, Nodes indices) {
  Nodes nodes = all_nodes(&ir->arena, everything_in(ir, m)), found = {0};
  FOR_EACH (node, nodes) {
    if (((*node)->op != OP_READ && (*node)->op != OP_WRITE) || !tensor_of(*node)->count) continue;
    Node *last = (*node)->args[(*node)->count - 1];
    FOR_EACH (index, indices) {
      Linear form;
      if (linear_in(ir, last, *index, &form) && is_int(form.coefficient, 1) && !form.rest->uses)
        PUSH(&ir->arena, found, *node);
    }
  }
  return found;
}

int widest_lanes(const Scheduler *s, Nodes accesses) {
  int narrowest = s->target->vector_bytes;
  FOR_EACH (access, accesses)
    if (type_bytes(tensor_of(*access)->type) < narrowest)
      narrowest = type_bytes(tensor_of(*access)->type);
  return s->target->vector_bytes / (narrowest < 2 ? 2 : narrowest);
}

Node *are_aligned(const Scheduler *s, Nodes accesses, int lanes) {
  Ir *ir = s->ir;
  Node *all = bool_const(ir, true);
  Nodes tests = {0};
  FOR_EACH (access, accesses) {
    Node *tensor = tensor_of(*access), *row = tensor->args[tensor->count - 1];
    Nodes atoms = atoms_of(ir, row);
    if (is_const(row) && row->imm % lanes) return bool_const(ir, false);
    FOR_EACH (atom, atoms)
      if ((*atom)->op == OP_SIZE)
        PUSH(&ir->arena, tests, binary_imm(ir, OP_EQ, binary_imm(ir, OP_MOD, *atom, lanes), 0));
    PUSH(&ir->arena, tests,
         make(ir,
              (Node){
                  .op = OP_ALIGNED, .type = T_BOOL, .imm = s->target->vector_bytes, ARGS(tensor)}));
  }
  FOR_EACH (test, tests)
    if (position_in(tests, *test) == test - tests.items) all = binary(ir, OP_AND, all, *test);
  return all;
}

void spread_axes(Scheduler *s, Group *g, Threads *t, Nodes order, int lanes, const int copies[2]) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  m->order = (Nodes){0};
  int n = 0;
  FOR_EACH (axis, order) {
    if (position_in(g->axes, *axis) < 0) continue;
    int own_copies = n < 2 ? copies[n] : 1, own_lanes = n ? 1 : lanes;
    Node *shift = ++n == g->axes.count
                      ? room_in(t)
                      : shift_for(s, length_of(ir, *axis), own_copies * own_lanes, room_in(t));
    Layout layout = take_threads(t, shift, own_copies, own_lanes, SPREAD_ONCE);
    if (n > 1) layout = in_runs(ir, layout);
    g->tiles[position_in(g->axes, *axis)] = layout.step;
    if (!is_int(layout.step, 1)) choose_layout(ir, m, *axis, layout);
    m->order = joined(ir, one_node(ir, *axis), m->order);
  }
  FOR_ARGS (index, m->each, 1)
    if (position_in(g->axes, *index) < 0) PUSH(&ir->arena, m->order, *index);
}

Node *only_when(Ir *ir, Node *statement, Node *condition) {
  if (statement->op == OP_WRITE && tensor_of(statement)->kind != ROLE_HOST)
    return with_arg(ir, statement, 2, binary(ir, OP_AND, statement->args[2], condition));
  if (statement->op == OP_EACH)
    return with_arg(ir, statement, 0, only_when(ir, statement->args[0], condition));
  if (statement->op != OP_BLOCK) return statement;
  Nodes parts = {0};
  FOR_ARGS (part, statement, 0) PUSH(&ir->arena, parts, only_when(ir, *part, condition));
  return block(ir, parts);
}

Nodes shared_folds(Ir *ir, Node *each) {
  Nodes indices = {0};
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites) {
    bool is_uniform = !site->is_conditional && site->around.count == indices_of(each).count;
    if (is_uniform) PUSH(&ir->arena, indices, site->chain.items[site->chain.count - 1]);
  }
  return indices;
}
