// Lays out one member of a CPU's stage: which index takes the lanes, how many vectors a step has,
// and which other indices are unrolled around them.
#include "passes/schedule.h"

static int lanes_for(const Scheduler *s, Node *each) {
  Nodes nodes = all_nodes(&s->ir->arena, each);
  int widest = 4;
  FOR_EACH (node, nodes) {
    bool is_data = (*node)->type != T_I64 || (*node)->op == OP_READ || (*node)->op == OP_TENSOR;
    if (is_data && type_bytes((*node)->type) > widest) widest = type_bytes((*node)->type);
  }
  return s->target->vector_bytes / widest;
}

// Enough copies to hide latency and the loop's own cost, and few enough to stay in registers.
static int copies_for(const Scheduler *s, Node *body, Node *index, int lanes) {
  Ir *ir = s->ir;
  double work = 0;
  Nodes nodes = all_nodes(&ir->arena, body);
  bool has_math = false;
  FOR_EACH (node, nodes) {
    if (!depends_on(*node, index)) continue;
    work += operations_in(*node);
    has_math |= has_trait(*node, MATH);
  }
  int copies = work <= 12 ? 4 : work <= 48 ? 2 : 1;
  if (has_math && !(body->uses & USES_LOOP)) copies = work <= 48 ? 4 : work <= 200 ? 2 : 1;
  if (has_narrow_data(&ir->arena, body, index) && !(body->uses & USES_LOOP) && work <= 200)
    copies = 4;
  if (s->is_fallback) return 1;
  while (copies > 1 && guess_length(ir, index) < 4 * copies * lanes) copies /= 2;
  return knob(s->c, "vectors", body, copies, ONE_OF(1, 2, 4, 8));
}

Layout vector_layout(const Scheduler *s, Node *each, Node *index) {
  int lanes = lanes_for(s, each);
  return register_layout(s->ir, copies_for(s, each, index, lanes), lanes);
}

Nodes moved_last(Ir *ir, Nodes order, Node *index) {
  Nodes others = {0};
  if (position_in(order, index) < 0) return order;
  FOR_EACH (other, order) {
    if (*other != index && depends_on(*other, index)) return order;
    if (*other != index) PUSH(&ir->arena, others, *other);
  }
  PUSH(&ir->arena, others, index);
  return others;
}

// Rows that share an operand, as those of a matrix times a vector do, load it once between them.
static void jam_rows(Scheduler *s, const Group *g, Member *m, Node *index) {
  Ir *ir = s->ir;
  Nodes reads = nodes_with_op(&ir->arena, m->each, OP_READ);
  Node *row = m->order.count ? m->order.items[m->order.count - 1] : NULL;
  bool shares = false;
  FOR_EACH (read, reads) shares |= row && depends_on(*read, index) && !depends_on(*read, row);
  if (!shares || s->is_fallback || depends_on(index, row) || !is_parallel(ir, g, m->each, row) ||
      m->choices.count > 2)
    return;
  if (work_in(ir, first_write(m->each)) > 16 * guess_length(ir, index) || guess_length(ir, row) < 8)
    return;
  int rows = knob(s->c, "jammed-rows", m->each, 4, ONE_OF(1, 2, 4, 8));
  if (rows == 1) return;
  FOR_EACH (choice, m->choices)
    choice->layout = register_layout(ir, 8 / rows, choice->layout.lanes);
  choose_layout(ir, m, row, register_layout(ir, rows, 1));
}

// Neighbouring rows of a stencil share loads, and several rows keep several streams in flight.
static void unroll_rows(Scheduler *s, const Group *g, Member *m, Node *index) {
  Node *row = m->order.count > 1 ? m->order.items[m->order.count - 2] : NULL;
  if (!row || s->is_fallback || m->each->uses & USES_LOOP || depends_on(index, row) ||
      first_write(m->each)->kind != COMBINE_SET || !tie_of(m, row).axis || g->lane_axis)
    return;
  int rows = knob(s->c, "rows", m->each, has_halo(g) && has_neighbours(s->ir, m->each, row) ? 2 : 1,
                  ONE_OF(1, 2, 4));
  Layout *vectors = &m->choices.items[0].layout;
  if (rows > 1 && vectors->copies > 1 && !has_narrow_data(&s->ir->arena, m->each, index))
    *vectors = register_layout(s->ir, vectors->copies / 2, vectors->lanes);
  Layout layout = register_layout(s->ir, rows, 1);
  layout.spread = SPREAD_MASKED;
  if (rows > 1) choose_layout(s->ir, m, row, layout);
}

// A step covers a square of whole cache lines, which lowering transposes in registers.
static bool block_transposed(Scheduler *s, const Group *g, Member *m, Node *index, int lanes) {
  Ir *ir = s->ir;
  Nodes nodes = all_nodes(&ir->arena, m->each);
  FOR_EACH (node, nodes) {
    bool is_access = (*node)->op == OP_READ || (*node)->op == OP_WRITE;
    Node *row = is_access ? crossing_index(ir, g, m->each, *node, index) : NULL;
    if (!row || s->is_fallback) continue;
    int squares = work_in(ir, first_write(m->each)) < 12 && guess_length(ir, row) >= 64 ? 2 : 1;
    squares = knob(s->c, "squares", m->each, squares, ONE_OF(1, 2));
    Layout rows = register_layout(ir, squares * lanes, 1);
    rows.spread = SPREAD_MASKED;
    m->choices.items[0].layout = register_layout(ir, squares, lanes);
    choose_layout(ir, m, row, rows);
    m->order = moved_last(ir, moved_last(ir, m->order, row), index);
    return true;
  }
  return false;
}

Node *channel_of(Ir *ir, const Node *each) {
  Node *channel = each->count > 2 ? innermost_first(ir, each).items[0] : NULL;
  Node *length = channel ? length_of(ir, channel) : NULL;
  bool is_short = length && is_const(length) && length->imm > 1 && length->imm <= MAX_NEAR_SPACING;
  return is_short && first_write(each)->kind == COMBINE_SET ? channel : NULL;
}

// A step takes all of a short last index, such as a pixel's colours. They then share their work,
// and their stores fill whole vectors.
static bool unroll_channels(Scheduler *s, const Group *g, Member *m, Nodes laned) {
  Ir *ir = s->ir;
  Node *channel = channel_of(ir, m->each);
  if (!channel || position_in(laned, channel) >= 0 || !is_parallel(ir, g, m->each, channel) ||
      g->tiles)
    return false;
  FOR_EACH (index, laned)
    if (depends_on(*index, channel)) return false;
  FOR_EACH (choice, m->choices) choice->layout = register_layout(ir, 1, choice->layout.lanes);
  choose_layout(ir, m, channel, register_layout(ir, (int)length_of(ir, channel)->imm, 1));
  return true;
}

void vectorise(Scheduler *s, Group *g, Member *m) {
  Ir *ir = s->ir;
  int lanes = lanes_for(s, m->each);
  Nodes laned = choose_lanes(ir, g, m->each, lanes);
  m->order = indices_of(m->each);
  FOR_EACH (index, laned) {
    int copies = copies_for(s, m->each, *index, lanes);
    bool is_panel = g->tiles && tie_of(m, *index).axis == g->lane_axis;
    if (is_panel) copies = (int)g->tiles[position_in(g->axes, g->lane_axis)]->imm / lanes;
    if (!copies || g->short_length || (is_panel && !m->each->args[0]->uses)) copies = 1;
    choose_layout(ir, m, *index, register_layout(ir, copies, lanes));
    m->order = moved_last(ir, m->order, *index);
  }
  if (laned.count && !unroll_channels(s, g, m, laned)) {
    if (!overlap(laned, m->order))
      jam_rows(s, g, m, laned.items[0]);
    else if (g->short_length || !block_transposed(s, g, m, laned.items[0], lanes))
      unroll_rows(s, g, m, laned.items[0]);
  }
  m->order = moved_last(ir, m->order, running_index(ir, m->each));
}
