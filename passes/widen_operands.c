// A CPU's register tile takes its row operand one scalar at a time, so any conversion of it would
// be repeated for every two vectors of columns. These rules convert it once, in a statement before.
// - Half-width floats become f32.
// - Integers of up to 16 bits go in pairs, and one instruction multiplies and adds both.
#include "passes/schedule.h"

enum { LEAST_COLUMNS = 64, LEAST_TERMS = 16 }; // over which the extra statement pays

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

Nodes widen_operands(const Scheduler *s, Node *each, const Contraction *c) {
  Ir *ir = s->ir;
  Node *operand = c->row_operand, *read;
  if (c->site.operand->op != OP_MUL || c->site.operand->uses & USES_GUARD || c->site.is_shared ||
      guess_length(ir, c->column) < LEAST_COLUMNS || guess_points(ir, c->site.chain) < LEAST_TERMS)
    return (Nodes){0};
  Nodes all = joined(ir, c->site.around, c->site.chain), used = plain_indices(ir, operand, all);
  if (!used.count) return (Nodes){0};
  if (s->target->has_pair_dot && is_short_integer(operand) && is_short_integer(c->column_operand) &&
      c->site.chain.count == 1 && position_in(used, c->site.chain.items[0]) >= 0)
    return multiply_pairs(ir, each, c, used);
  if (operand->op != OP_CAST || operand->args[0]->op != OP_READ || operand->type != T_F32 ||
      !is_float(operand->args[0]->type) || type_bytes(operand->args[0]->type) != 2 ||
      tensor_of(operand->args[0])->kind == ROLE_RESIDENT)
    return (Nodes){0};
  Node *before = define_tensor(ir, "wide", used, operand, each->loc, &read);
  Node *product = binary(ir, OP_MUL, read, c->column_operand);
  return joined(ir, one_node(ir, before), one_node(ir, replace(ir, each, c->product, product)));
}
