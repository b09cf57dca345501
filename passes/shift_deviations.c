// A sum of squared deviations from a mean has to wait for that mean, and so reads its terms twice.
// About any other pivot p, with d = x - p and e = p - mean, it is
//
//     sum(d * d) + 2 e sum(d) + n e * e,
//
// whose sums can run beside the mean's own. The pivot is the mean of the first sixteenth of the
// terms. Whatever they are, n e * e is then at most 16 times the result, so few bits cancel.
#include "passes/schedule.h"

#include <math.h>

enum { SAMPLED_SHARE = 16 };

static Node *sum_over(Ir *ir, Node *index, Node *hi, Node *term) {
  Node *own = new_index(ir, index->name, lo_of(index), hi);
  return fold(ir, COMBINE_SUM, own, replace(ir, term, index, own));
}

static bool is_mean_of(Ir *ir, Node *mean, Node *index, Node *term) {
  Node *count = convert(ir, term->type, length_of(ir, index));
  Node *reciprocal = binary(ir, OP_DIV, real_const(ir, term->type, 1), count);
  for (int n = 0; n < 2 && (mean->op == OP_DIV || mean->op == OP_MUL); n++) {
    Node *sum = mean->args[n], *own = is_plain_sum(sum) ? sum->args[0] : NULL;
    if (own && mean->args[!n] == (mean->op == OP_MUL ? reciprocal : count) &&
        (mean->op == OP_MUL || !n) && same_range(ir, own, index) &&
        replace(ir, sum->args[1], own, index) == term)
      return true;
  }
  return false;
}

static Node *shift(void *context, Node *node) {
  Ir *ir = context;
  Node *square = node->op == OP_FOLD && node->kind == COMBINE_SUM ? node->args[1] : NULL;
  if (!square || !is_float(node->type) || square->op != OP_MUL ||
      square->args[0] != square->args[1] || square->args[0]->op != OP_SUB)
    return node;
  Node *index = node->args[0], *term = square->args[0]->args[0], *mean = square->args[0]->args[1];
  if (term->uses & (USES_LOOP | USES_GUARD) || depends_on(mean, index) ||
      !is_mean_of(ir, mean, index, term))
    return node;
  Type type = node->type;
  Node *length = length_of(ir, index),
       *sampled = ceil_div(ir, length, index_const(ir, SAMPLED_SHARE));
  Node *pivot = binary(ir, OP_DIV, sum_over(ir, index, plus(ir, lo_of(index), sampled), term),
                       convert(ir, type, sampled));
  Node *d = binary(ir, OP_SUB, term, pivot), *e = binary(ir, OP_SUB, pivot, mean);
  Node *squares = sum_over(ir, index, hi_of(index), binary(ir, OP_MUL, d, d));
  Node *plain = sum_over(ir, index, hi_of(index), d), *zero = real_const(ir, type, 0);
  Node *rest = fused(ir, convert(ir, type, length), e, binary(ir, OP_ADD, plain, plain));
  Node *total = binary(ir, OP_MAX, fused(ir, rest, e, squares), zero);
  // Squares that overflow stay infinite, unless the mean is too.
  Node *overflowed = binary(ir, OP_ADD, squares, binary(ir, OP_SUB, mean, mean));
  total = choose(ir, binary(ir, OP_EQ, squares, real_const(ir, type, INFINITY)), overflowed, total);
  return choose(ir, is_nonempty(ir, index), total, zero);
}

Nodes shift_deviations_in(Compilation *c, Nodes statements) {
  Ir *ir = c->kernel->ir;
  Nodes out = {0};
  FOR_EACH (each, statements) {
    Node *shifted = rewrite(ir, *each, shift, ir);
    PUSH(&ir->arena, out,
         shifted != *each && switch_knob(c, "pivot", *each, true) ? shifted : *each);
  }
  return out;
}
