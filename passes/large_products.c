// Rules for a CPU's products with weights or windows, such as the layers of a network. Alone in a
// stage, such a product runs near the processor's peak: its weights are packed once, and its rows
// fill whole tiles of registers. That is worth more than any traffic that fusion would save.
#include "passes/schedule.h"

// With fewer terms, the traffic counts for more than the arithmetic.
enum { LEAST_TERMS = 16 };
// Tuned on ResNet-18 with AVX2.
enum { UNROLLED = 8, SHORT_FOLD = 4 };

static bool is_weights(Ir *ir, Node *operand) {
  Nodes read = tensors_read(&ir->arena, operand);
  FOR_EACH (tensor, read)
    if ((*tensor)->kind != ROLE_RESIDENT) return false;
  return read.count > 0;
}

// Whether one subscript has both one of those indices of the fold and one of those outside it.
static bool slides_along(Ir *ir, const Contraction *c, Nodes terms, Nodes points) {
  Nodes reads = nodes_with_op(&ir->arena, c->site.operand, OP_READ);
  FOR_EACH (read, reads)
    FOR_ARGS (subscript, *read, 1)
      FOR_EACH (point, points)
        if (!(*subscript)->uses && mentions(ir, *subscript, *point) && uses_any(*subscript, terms))
          return true;
  return false;
}

bool slides_with_window(Ir *ir, const Contraction *c, Node *index) {
  return slides_along(ir, c, c->site.chain, one_node(ir, index));
}

bool convolves_with_columns(Ir *ir, const Contraction *c) {
  return slides_with_window(ir, c, c->row) && !mentions(ir, c->row_operand, c->column) &&
         c->column_operand->free_count == c->site.chain.count + 1;
}

bool is_large_product(const Compilation *c, Node *each) {
  Ir *ir = c->kernel->ir;
  Contraction product;
  if (c->target->group_threads > 1 || each->op != OP_EACH || !(each->uses & USES_LOOP) ||
      !find_loose_contraction(ir, each, innermost_first(ir, each), &product))
    return false;
  return guess_points(ir, product.site.chain) >= LEAST_TERMS &&
         (is_weights(ir, product.column_operand) || is_weights(ir, product.row_operand) ||
          slides_with_window(ir, &product, product.row));
}

static bool is_row_like(Ir *ir, const Group *g, const Contraction *c, Node *index) {
  return position_in(g->axes, index) >= 0 && is_int(lo_of(index), 0) && is_const(hi_of(index)) &&
         hi_of(index)->imm > 0 && !mentions(ir, c->column_operand, index);
}

bool collapse_rows(Scheduler *s, Group *g, const Contraction *c) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (g->members.count > 1 || first_write(each)->kind != COMBINE_SET || each->uses & USES_GUARD ||
      g->axes.count != indices_of(each).count || !is_row_like(ir, g, c, c->row))
    return false;
  Nodes rows = {0};
  int64_t count = 1;
  FOR_ARGS (index, each, 1) {
    if (!is_row_like(ir, g, c, *index) || hi_of(*index)->imm > MAX_SIZE / count) continue;
    count *= hi_of(*index)->imm;
    PUSH(&ir->arena, rows, *index);
  }
  if (rows.count < 2) return false;
  Group collapsed = *g;
  collapse_axes(s, &collapsed, rows);
  bool is_product = find_loose_contraction(ir, root_of(&collapsed)->each, one_node(ir, c->column),
                                           &(Contraction){0});
  if (is_product) *g = collapsed;
  return is_product;
}

bool move_window_outward(Ir *ir, Member *m, const Contraction *c) {
  Nodes chain = c->site.chain, window = {0}, others = {0};
  FOR_EACH (index, chain) {
    if (!is_rectangular(*index, chain)) return false;
    bool is_masked = mask_of(c) && depends_on(mask_of(c), *index);
    bool is_window = !is_const(length_of(ir, *index)) &&
                     slides_along(ir, c, one_node(ir, *index), c->site.around);
    PUSH(&ir->arena, *(is_masked || is_window ? &window : &others), *index);
  }
  Nodes order = joined(ir, window, others);
  if (same_nodes(order, chain)) return false;
  Node *sum = c->site.operand;
  for (int n = order.count - 1; n >= 0; n--)
    sum = fold(ir, c->site.node->kind, order.items[n], sum);
  m->each = replace(ir, m->each, c->site.node, sum);
  return true;
}

// One row fewer still hides the latency of a multiply-add.
int fitted_height(Ir *ir, const Contraction *c, int height) {
  Node *rows = length_of(ir, c->row);
  if (!is_const(rows) || height < 6) return height;
  int64_t whole = (rows->imm + height - 1) / height * height,
          lower = (rows->imm + height - 2) / (height - 1) * (height - 1);
  return 25 * lower < 24 * whole ? height - 1 : height;
}

void unroll_terms(Scheduler *s, Member *m, const Contraction *c) {
  Node *index = c->site.chain.items[c->site.chain.count - 1], *terms = length_of(s->ir, index);
  if (!is_const(terms) || terms->imm < 2) return;
  int usual = terms->imm <= SHORT_FOLD ? (int)terms->imm : terms->imm % UNROLLED ? 1 : UNROLLED;
  int copies = knob(s->c, "unrolled-terms", m->each, usual, ONE_OF(1, 2, 4, 8));
  if (copies > 1) choose_layout(s->ir, m, index, register_layout(s->ir, copies, 1));
}
