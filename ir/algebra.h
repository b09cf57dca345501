// Index algebra. An i64 expression is a polynomial over atoms: sizes, indices, and anything that is
// not a sum or a product, such as a quotient or a value read from a tensor.
#ifndef KILN_IR_ALGEBRA_H
#define KILN_IR_ALGEBRA_H

#include "ir/node.h"

// The one spelling of an i64 expression's polynomial. Any other node is returned as it is.
Node *canonical(Ir *ir, Node *value);
bool same_value(Ir *ir, Node *a, Node *b);
// Whether a - b is a constant, and which.
bool constant_difference(Ir *ir, Node *a, Node *b, int64_t *difference);

// Whether value = coefficient * atom + rest, with neither of those using the atom.
typedef struct {
  Node *coefficient, *rest;
} Linear;
bool linear_in(Ir *ir, Node *value, Node *atom, Linear *out);

// The largest constant known to divide the value; 0 if the value is 0. Of a value that wraps, it is
// true only as far as it is a power of two.
int64_t known_divisor(Ir *ir, Node *value);

// The sum of the magnitudes of its coefficients, which tells whether arithmetic on them may wrap.
double coefficient_sum(Ir *ir, Node *value);

// An expression's terms that use any of the variables, and the rest.
void split_terms(Ir *ir, Node *value, Nodes variables, Node **using, Node **rest);
// The atoms of an expression, newest first.
Nodes atoms_of(Ir *ir, Node *value);
// Whether the expression is of a form that we take not to overflow: no huge constant, no 64-bit
// datum but on its own, and at most two indices or narrower data in any product.
bool is_tame(Ir *ir, Node *value);
// Whether it is tame, and no data can make it overflow while each size and index is under 2^30, and
// a product of different ones under 2^48. A proof about what a user wrote needs this.
bool is_exact(Ir *ir, Node *value);

// Arithmetic on i64 that gives canonical results.
Node *plus(Ir *ir, Node *a, Node *b);
Node *plus_imm(Ir *ir, Node *a, int64_t b);
Node *minus(Ir *ir, Node *a, Node *b);
Node *times(Ir *ir, Node *a, Node *b);
Node *times_imm(Ir *ir, Node *a, int64_t b);
Node *lesser(Ir *ir, Node *a, Node *b);
Node *greater(Ir *ir, Node *a, Node *b);
Node *clamped(Ir *ir, Node *value, int64_t lo, int64_t hi);
Node *floor_div(Ir *ir, Node *a, Node *b);
Node *ceil_div(Ir *ir, Node *a, Node *b);

// Constants that an integer value lies between. A u64 that may pass INT64_MAX has the range of i64.
Range range_of(const Node *value);

#endif
