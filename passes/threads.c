#include "passes/threads.h"

int group_shift(const Scheduler *s) { return __builtin_ctz((unsigned)s->target->group_threads); }

Scheduler *with_threads(Scheduler *s, Group *g, int usual) {
  Arena *arena = &s->ir->arena;
  Scheduler *own = arena_copy(arena, s, sizeof *s);
  Target *target = arena_copy(arena, s->target, sizeof *target);
  own->target = target;
  if (makes_opcodes(s)) usual = target->group_threads;
  g->threads = target->group_threads =
      knob(s->c, "threads", root_of(g)->each, usual, ONE_OF(64, 128, 256, 512));
  return own;
}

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

Node *everything_in(Ir *ir, const Member *m) {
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

Node *points_of(Ir *ir, Nodes indices) {
  Node *points = index_const(ir, 1);
  FOR_EACH (index, indices)
    points =
        clamped(ir, times(ir, points, clamped(ir, length_of(ir, *index), 1, 1 << 30)), 1, 1 << 30);
  return points;
}

Node *longest_of(Ir *ir, const Member *m, Nodes indices) {
  Node *length = index_const(ir, 1);
  FOR_EACH (index, indices)
    length = greater(ir, length, longest_range(ir, *index, indices_in(ir, m)));
  return length;
}

Nodes order_of_axes(Ir *ir, const Group *g) {
  Nodes order = joined(ir, g->laned, (Nodes){0}), rest = innermost_first(ir, root_of(g)->each);
  FOR_EACH (index, rest)
    if (position_in(order, *index) < 0 && position_in(g->axes, *index) >= 0)
      PUSH(&ir->arena, order, *index);
  return order;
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
  int lanes = s->target->vector_bytes / (narrowest < 2 ? 2 : narrowest);
  // Rows of N and of N - 4 elements are both aligned only to 4.
  FOR_EACH (access, accesses) {
    Node *border = tensor_of(*access)->args[tensor_of(*access)->count - 1];
    Nodes atoms = atoms_of(s->ir, border);
    FOR_EACH (atom, atoms) border = replace(s->ir, border, *atom, index_const(s->ir, 0));
    if (lanes > 4 && is_const(border) && border->imm % lanes) lanes = 4;
  }
  return lanes;
}

static Node *starts_aligned(const Scheduler *s, Node *tensor) {
  return make(
      s->ir,
      (Node){.op = OP_ALIGNED, .type = T_BOOL, .imm = s->target->vector_bytes, ARGS(tensor)});
}

Node *are_aligned(const Scheduler *s, Nodes accesses, int lanes) {
  enum { MAX_SHARES = 4 }; // of a size, such as the K / 2 bytes that hold K half-bytes
  Ir *ir = s->ir;
  Node *all = bool_const(ir, true);
  Nodes tests = {0};
  FOR_EACH (access, accesses) {
    Node *tensor = tensor_of(*access), *row = tensor->args[tensor->count - 1];
    Nodes atoms = atoms_of(ir, row);
    if (is_const(row) && row->imm % lanes) return bool_const(ir, false);
    FOR_EACH (atom, atoms) {
      bool is_share = (*atom)->op == OP_DIV && is_const((*atom)->args[1]) &&
                      (*atom)->args[1]->imm > 0 && (*atom)->args[1]->imm <= MAX_SHARES;
      Node *size = is_share ? (*atom)->args[0] : *atom;
      int64_t grain = is_share ? lanes * (*atom)->args[1]->imm : lanes;
      if (size->op == OP_SIZE)
        PUSH(&ir->arena, tests, binary_imm(ir, OP_EQ, binary_imm(ir, OP_MOD, size, grain), 0));
    }
    PUSH(&ir->arena, tests, starts_aligned(s, tensor));
  }
  FOR_EACH (test, tests)
    if (position_in(tests, *test) == test - tests.items) all = binary(ir, OP_AND, all, *test);
  return all;
}

// A read that follows an index by a small stride, or by a quotient, is cut from aligned vectors
// too.
static bool is_near_read(Ir *ir, Node *read, Node *index) {
  Node *last = read->args[read->count - 1], *spacing = spacing_along(ir, read, index);
  FOR_ARGS (subscript, read, 1)
    if ((*subscript)->uses) return false;
  if (!spacing) return last->op == OP_DIV && is_const(last->args[1]) && mentions(ir, last, index);
  return is_const(spacing) && spacing->imm > 1 && spacing->imm <= MAX_NEAR_SPACING;
}

Node *are_aligned_along(const Scheduler *s, const Member *m, Nodes indices, int lanes) {
  Ir *ir = s->ir;
  Node *all = are_aligned(s, accesses_along(ir, m, indices), lanes);
  Nodes reads = nodes_with_op(&ir->arena, everything_in(ir, m), OP_READ), tested = {0};
  FOR_EACH (read, reads)
    FOR_EACH (index, indices) {
      if (position_in(tested, tensor_of(*read)) >= 0 || !is_near_read(ir, *read, *index)) continue;
      PUSH(&ir->arena, tested, tensor_of(*read));
      all = binary(ir, OP_AND, all, starts_aligned(s, tensor_of(*read)));
    }
  return all;
}

bool shares_operand(Ir *ir, const Group *g, Nodes order) {
  Node *each = root_of(g)->each;
  Nodes folds = shared_folds(ir, each), reads = nodes_with_op(&ir->arena, each, OP_READ);
  FOR_EACH (index, folds)
    if (!is_rectangular(*index, g->axes)) return false;
  FOR_EACH (read, reads)
    if (order.count && uses_any(*read, folds) && !depends_on(*read, order.items[0])) return true;
  return false;
}

void write_once(Ir *ir, Group *g, Node *is_first) {
  Member *m = root_of(g);
  m->prelude = args_from(only_when(ir, block(ir, m->prelude), is_first), 0);
  if (!overlap(g->shared, indices_of(m->each))) m->each = only_when(ir, m->each, is_first);
}

void spread_axes(Scheduler *s, Group *g, Threads *t, Nodes order, int lanes, const int copies[2]) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  m->order = (Nodes){0};
  int n = 0, count = 0;
  FOR_EACH (axis, order) count += position_in(g->axes, *axis) >= 0;
  FOR_EACH (axis, order) {
    if (position_in(g->axes, *axis) < 0) continue;
    int own_copies = n < 2 ? copies[n] : 1, own_lanes = n ? 1 : lanes;
    Node *shift = ++n == count ? room_in(t)
                  : n == 1 && t->first
                      ? t->first
                      : shift_for(s, length_of(ir, *axis), own_copies * own_lanes, room_in(t));
    Layout layout = take_threads(t, shift, own_copies, own_lanes, SPREAD_ONCE);
    if (n > 1) layout = in_runs(ir, layout);
    g->tiles[position_in(g->axes, *axis)] = layout.step;
    if (!is_int(layout.step, 1)) choose_layout(ir, m, *axis, layout);
    m->order = joined(ir, one_node(ir, *axis), m->order);
  }
  FOR_EACH (axis, g->axes) {
    if (position_in(order, *axis) >= 0) continue;
    g->tiles[axis - g->axes.items] = index_const(ir, 1);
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

// A plain sum that a tensor's extent bounds is harmless in an arm that is not taken.
static bool can_always_run(Ir *ir, const FoldSite *site) {
  Nodes reads =
      is_plain_sum(site->node) ? nodes_with_op(&ir->arena, site->operand, OP_READ) : (Nodes){0};
  FOR_EACH (read, reads)
    if (position_in(subscripts_of(*read), site->chain.items[0]) >= 0) return true;
  return false;
}

Nodes shared_folds(Ir *ir, Node *each) {
  Nodes indices = {0};
  FoldSites sites = folds_in(ir, each);
  bool loops = nodes_with_op(&ir->arena, each, OP_LOOP).count;
  FOR_EACH (site, sites) {
    bool is_uniform = (!site->is_conditional || (!loops && can_always_run(ir, site))) &&
                      site->around.count == indices_of(each).count;
    if (is_uniform) PUSH(&ir->arena, indices, site->chain.items[site->chain.count - 1]);
  }
  return indices;
}
