// A CPU's register tile takes its row operand one scalar at a time, so any work on it would be
// repeated for every two vectors of columns. These rules do it once, in a statement before.
// - Arithmetic is done, and half-width floats become f32.
// - An operand whose terms lie far apart is transposed.
// - Integers of up to 16 bits go in pairs, and one instruction multiplies and adds both.
#include "passes/schedule.h"

enum { LEAST_COLUMNS = 64, LEAST_TERMS = 16 }; // over which the extra statement pays
enum { FAR_APART = 64 };                       // elements, at which rows start to share cache sets

// The indices that the operand uses, if they are just the subscripts of one read in it.
static Nodes plain_indices(Ir *ir, Node *operand, Nodes all) {
  Nodes reads = nodes_with_op(&ir->arena, operand, OP_READ);
  FOR_EACH (read, reads) {
    Nodes used = {0};
    FOR_ARGS (subscript, *read, 1)
      if (position_in(all, *subscript) >= 0 && can_be_extent(*subscript, all) &&
          position_in(used, *subscript) < 0)
        PUSH(&ir->arena, used, *subscript);
    bool has_all = true;
    FOR_EACH (index, all) has_all &= !depends_on(operand, *index) || position_in(used, *index) >= 0;
    if (has_all) return used;
  }
  return (Nodes){0};
}

static bool is_short_integer(const Node *value) {
  return value->type == T_I32 && value->range.lo >= INT16_MIN && value->range.hi <= INT16_MAX;
}

static Node *pair_of(Ir *ir, Node *low, Node *high) {
  return binary(ir, OP_OR, binary_imm(ir, OP_AND, low, UINT16_MAX),
                binary_imm(ir, OP_SHL, high, 16));
}

// Past an odd end, the last term is read again, and one side of it is zero.
static Nodes multiply_pairs(Ir *ir, Node *each, const Contraction *c, Nodes used) {
  Node *term = c->site.chain.items[0], *length = length_of(ir, term), *two = index_const(ir, 2);
  Node *pair = new_index(ir, term->name, index_const(ir, 0), ceil_div(ir, length, two));
  Node *first = plus(ir, lo_of(term), times(ir, pair, two)), *next = plus_imm(ir, first, 1);
  Node *second = lesser(ir, next, plus_imm(ir, hi_of(term), -1)), *rows;
  if (known_divisor(ir, length) % 2 == 0) second = next;
  Node *high = choose(ir, binary(ir, OP_LE, next, second),
                      replace(ir, c->row_operand, term, second), int_const(ir, T_I32, 0));
  used.items[position_in(used, term)] = pair;
  Node *before =
      define_tensor(ir, "pairs", used, pair_of(ir, replace(ir, c->row_operand, term, first), high),
                    each->loc, &rows);
  Node *columns = pair_of(ir, replace(ir, c->column_operand, term, first),
                          replace(ir, c->column_operand, term, second));
  Node *sum = fold(ir, COMBINE_SUM, pair, binary(ir, OP_PAIR_DOT, rows, columns));
  return joined(ir, one_node(ir, before), one_node(ir, replace(ir, each, c->site.node, sum)));
}

// Narrow integers would take several times their memory, and weights would be staged at each
// launch.
static bool gains_by_staging(Ir *ir, const Contraction *c) {
  Node *operand = c->row_operand, *term = c->site.chain.items[c->site.chain.count - 1];
  Nodes reads = nodes_with_op(&ir->arena, operand, OP_READ);
  FOR_EACH (read, reads)
    if (mentions(ir, *read, term) && mentions(ir, *read, c->row) &&
        (tensor_of(*read)->kind == ROLE_RESIDENT ||
         (!is_float((*read)->type) && (*read)->type != operand->type)))
      return false;
  if (!mentions(ir, operand, term)) return false;
  if (operand->op != OP_READ) return true;
  Node *spacing = spacing_along(ir, operand, term);
  return spacing && guess_value(spacing) >= FAR_APART;
}

Nodes stage_operands(const Scheduler *s, Node *each, const Contraction *c) {
  Ir *ir = s->ir;
  Node *operand = c->row_operand, *read;
  if (c->product != c->site.operand || c->site.operand->uses & USES_GUARD || c->site.is_shared ||
      guess_length(ir, c->column) < LEAST_COLUMNS || guess_points(ir, c->site.chain) < LEAST_TERMS)
    return (Nodes){0};
  Nodes all = joined(ir, c->site.around, c->site.chain), used = plain_indices(ir, operand, all);
  if (!used.count) return (Nodes){0};
  if (s->target->has_pair_dot && c->is_plain && is_short_integer(operand) &&
      is_short_integer(c->column_operand) && c->site.chain.count == 1 &&
      position_in(used, c->site.chain.items[0]) >= 0)
    return multiply_pairs(ir, each, c, used);
  if (!gains_by_staging(ir, c)) return (Nodes){0};
  FOR_EACH (term, c->site.chain) used = moved_last(ir, used, *term);
  Node *before = define_tensor(ir, "staged", used, operand, each->loc, &read);
  Node *product = replace(ir, c->product, operand, read);
  return joined(ir, one_node(ir, before), one_node(ir, replace(ir, each, c->product, product)));
}
