// A scatter on a GPU, into a copy of its target that one group has to itself. The group holds the
// copy in shared memory, where colliding updates cost far less than in the second cache.
// expand_scatters.c makes such statements.
#include "passes/threads.h"

// Points that a thread loads before it combines any. Tuned on an H100.
enum { POINT_COPIES = 4 };

// Masks leave a step's addresses evenly spaced, which clamps would not.
static Layout masked_layout(Ir *ir, const Group *g, Node *shift, Node *spacing, int copies) {
  Layout layout = thread_layout(ir, g->threads, shift, spacing, copies, 1);
  layout.spread = SPREAD_MASKED;
  return layout;
}

// Adds a statement whose first index is the group's one axis.
static void add_member(Ir *ir, Group *g, Node *each) {
  Member member = {.each = each, .ties = NEW(&ir->arena, Tie, indices_of(each).count)};
  member.ties[0].axis = g->axes.items[0];
  PUSH(&ir->arena, g->members, member);
}

// Moves the chunk's copy to shared memory, or back.
static void add_move(Scheduler *s, Group *g, Node *parts, Node *held, bool is_back) {
  Ir *ir = s->ir;
  Node *zero = index_const(ir, 0), *element = new_index(ir, "element", zero, parts->args[1]);
  Nodes both = joined(ir, g->axes, one_node(ir, element)), own = one_node(ir, element);
  Node *write =
      is_back ? new_write(ir, parts, read_tensor(ir, held, &element, SAFE), both, parts->loc)
              : new_write(ir, held, read_tensor(ir, parts, both.items, SAFE), own, parts->loc);
  add_member(ir, g, new_each(ir, both, one_node(ir, write), parts->loc));
  Node *all = index_const(ir, __builtin_ctz((unsigned)g->threads));
  choose_layout(ir, root_of(g), element, masked_layout(ir, g, all, zero, 1));
}

// Neighbouring threads take the last index, as far as it goes, and the rest take the chunk's range.
// That is the innermost loop, unless other ranges depend on it.
static void spread_chunk(Scheduler *s, Group *g, int copies) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Nodes indices = indices_of(m->each), others = {0};
  Node *zero = index_const(ir, 0), *last = indices.items[indices.count - 1], *split = NULL;
  Node *all = index_const(ir, __builtin_ctz((unsigned)g->threads));
  bool is_innermost = true;
  FOR_EACH (index, indices) {
    is_innermost &= !split || !depends_on(*index, split);
    if (!split && index != indices.items && depends_on(*index, indices.items[0]))
      split = *index;
    else
      PUSH(&ir->arena, others, *index);
  }
  if (is_innermost) m->order = joined(ir, others, one_node(ir, split));
  if (last == split) {
    choose_layout(ir, m, split, masked_layout(ir, g, all, zero, copies));
    return;
  }
  Node *used = shift_for(s, longest_range(ir, last, indices), 1, all);
  Node *left = clamped(ir, minus(ir, all, used), 0, all->imm);
  choose_layout(ir, m, last, masked_layout(ir, g, used, zero, 1));
  choose_layout(ir, m, split, in_runs(ir, masked_layout(ir, g, left, used, copies)));
}

Nodes tile_scatter(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each, *write = first_write(each), *parts = tensor_of(write);
  Node *held = new_tensor(ir, parts->name, parts->type, ROLE_LOCAL,
                          one_node(ir, index_const(ir, each->imm)), parts->loc);
  Node *one = index_const(ir, 1), prototype = *write;
  prototype.args = (Node *[]){held, value_of(write), write->args[2], write->args[4]};
  prototype.count = 4;
  Group chunks = {
      .axes = one_node(ir, indices_of(each).items[0]), .tiles = &one, .threads = g->threads};
  stand_in_for(ir, &chunks, g);
  add_move(s, &chunks, parts, held, false);
  Node *scatter = with_arg(ir, each, 0, block(ir, one_node(ir, make(ir, prototype))));
  add_member(ir, &chunks, scatter);
  spread_chunk(s, &chunks, knob(s->c, "scatter-points", each, POINT_COPIES, ONE_OF(2, 8, 16)));
  add_move(s, &chunks, parts, held, true);
  note_move(ir, &chunks, "combine each chunk's points in shared memory");
  return one_node(ir, build_stage(s, &chunks));
}
