// Polynomials over i64, which wrap as i64 does, so that rearranging one never changes its value.
// A sum or product too large for a Poly stays as one atom.
#include "ir/algebra.h"

#include "ir/walk.h"
#include <math.h>
#include <stdlib.h>

enum { MAX_TERMS = 32, MAX_DEGREE = 9 };

typedef struct {
  uint64_t coefficient;
  int degree;
  Node *atoms[MAX_DEGREE]; // in atom order
} Term;

// Terms are in term order, and none is zero.
typedef struct {
  int count;
  Term terms[MAX_TERMS];
} Poly;

// Old atoms come first and vectors last, so that what is invariant or scalar is summed first.
static int compare_atoms(const Node *a, const Node *b) {
  return a->lanes != b->lanes ? a->lanes - b->lanes : (a->id > b->id) - (a->id < b->id);
}

static int term_class(const Term *t) {
  return !t->degree ? 1 : t->atoms[t->degree - 1]->lanes > 1 ? 2 : 0;
}

static int compare_terms(const Term *a, const Term *b) {
  if (term_class(a) != term_class(b)) return term_class(a) - term_class(b);
  for (int i = a->degree - 1, j = b->degree - 1; i >= 0 && j >= 0; i--, j--)
    if (a->atoms[i] != b->atoms[j]) return compare_atoms(a->atoms[i], b->atoms[j]);
  return a->degree - b->degree;
}

static bool add_term(Poly *p, Term term) {
  int at = 0;
  while (at < p->count && compare_terms(&p->terms[at], &term) < 0) at++;
  if (at < p->count && !compare_terms(&p->terms[at], &term)) {
    p->terms[at].coefficient += term.coefficient;
    if (p->terms[at].coefficient) return true;
    for (p->count--; at < p->count; at++) p->terms[at] = p->terms[at + 1];
    return true;
  }
  if (!term.coefficient) return true;
  if (p->count == MAX_TERMS) return false;
  for (int i = p->count++; i > at; i--) p->terms[i] = p->terms[i - 1];
  p->terms[at] = term;
  return true;
}

static bool multiply_by_atom(Term *term, Node *atom) {
  if (term->degree == MAX_DEGREE) return false;
  int at = term->degree++;
  for (; at > 0 && compare_atoms(term->atoms[at - 1], atom) > 0; at--)
    term->atoms[at] = term->atoms[at - 1];
  term->atoms[at] = atom;
  return true;
}

static bool is_ring_op(const Node *node) {
  return node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL || node->op == OP_NEG;
}

// Adds scale * node to the polynomial. `steps` bounds the walk, which sharing could make long.
static bool accumulate(Poly *p, Node *node, Term scale, int *steps) {
  if (--*steps < 0) return false;
  if (is_const(node)) {
    scale.coefficient *= (uint64_t)node->imm;
    return add_term(p, scale);
  }
  if (!is_ring_op(node)) return multiply_by_atom(&scale, node) && add_term(p, scale);
  if (node->op == OP_MUL) {
    Poly factor;
    factor.count = 0;
    if (!accumulate(&factor, node->args[1], scale, steps)) return false;
    for (int i = 0; i < factor.count; i++)
      if (!accumulate(p, node->args[0], factor.terms[i], steps)) return false;
    return true;
  }
  if (node->op != OP_NEG && !accumulate(p, node->args[0], scale, steps)) return false;
  if (node->op != OP_ADD) scale.coefficient = -scale.coefficient;
  return accumulate(p, node->args[node->count - 1], scale, steps);
}

static bool expand(Poly *p, Node *node) {
  int steps = 600;
  p->count = 0;
  if (accumulate(p, node, (Term){.coefficient = 1}, &steps)) return true;
  p->count = 1;
  p->terms[0] = (Term){.coefficient = 1, .degree = 1, .atoms = {node}};
  return false;
}

static Node *term_node(Ir *ir, const Term *term, uint64_t coefficient) {
  Node *product = index_const(ir, (int64_t)coefficient);
  for (int i = 0; i < term->degree; i++) product = binary(ir, OP_MUL, product, term->atoms[i]);
  return product;
}

static Node *poly_node(Ir *ir, const Poly *p) {
  Node *sum = index_const(ir, 0);
  for (const Term *t = p->terms; t < p->terms + p->count; t++) {
    bool subtract = (int64_t)t->coefficient < 0 && t > p->terms;
    Node *term = term_node(ir, t, subtract ? -t->coefficient : t->coefficient);
    sum = binary(ir, subtract ? OP_SUB : OP_ADD, sum, term);
  }
  return sum;
}

static bool never_wraps(const Node *node) {
  return node->range.lo > INT64_MIN / 2 && node->range.hi < INT64_MAX / 2;
}

static uint64_t gcd(uint64_t a, uint64_t b) { return b ? gcd(b, a % b) : a; }

// Takes out a dividend's vector terms, and gives them, if no multiple of the divisor can lie among
// its lanes. Else gives zero.
static Node *take_lanes(Ir *ir, Poly *p, int64_t divisor) {
  Poly lanes = {0}, scalars = {0};
  uint64_t grain = (uint64_t)divisor;
  for (const Term *t = p->terms; t < p->terms + p->count; t++) {
    add_term(term_class(t) == 2 ? &lanes : &scalars, *t);
    if (term_class(t) < 2)
      grain = gcd(grain, (int64_t)t->coefficient < 0 ? -t->coefficient : t->coefficient);
  }
  Node *taken = poly_node(ir, &lanes);
  if (taken->range.lo < 0 || taken->range.hi >= (int64_t)grain) return index_const(ir, 0);
  *p = scalars;
  return taken;
}

// (c * q + r) / c is q + r / c, and (c * q + r) % c is r % c.
static Node *simplify_division(Ir *ir, Node *node) {
  Node *divisor = node->args[1];
  if (!is_const(divisor) || divisor->imm <= 0 || !never_wraps(node->args[0])) return node;
  Poly all, whole = {0}, rest = {0};
  expand(&all, node->args[0]);
  for (Term *t = all.terms; t < all.terms + all.count; t++) {
    int64_t c = (int64_t)t->coefficient;
    // Of a constant, only the part under the divisor need stay.
    bool splits = !t->degree && c > 0;
    int64_t moved = splits || c % divisor->imm == 0 ? c / divisor->imm : 0;
    t->coefficient = (uint64_t)moved;
    add_term(&whole, *t);
    t->coefficient = (uint64_t)(c - moved * divisor->imm);
    add_term(&rest, *t);
  }
  Node *lanes = take_lanes(ir, &rest, divisor->imm), *r = poly_node(ir, &rest);
  if (!never_wraps(r)) return node;
  bool small = r->range.lo >= 0 && r->range.hi < divisor->imm;
  if (node->op == OP_MOD) {
    expand(&all, binary(ir, OP_ADD, small ? r : binary(ir, OP_MOD, r, divisor), lanes));
    return poly_node(ir, &all);
  }
  Node *part = small ? index_const(ir, 0) : binary(ir, OP_DIV, r, divisor);
  expand(&all, binary(ir, OP_ADD, poly_node(ir, &whole), part));
  return poly_node(ir, &all);
}

static Node *simplify_extreme(Ir *ir, Node *node) {
  Node *a = node->args[0], *b = node->args[1];
  if (!never_wraps(a) || !never_wraps(b)) return node;
  Range gap = minus(ir, a, b)->range;
  if (gap.hi <= 0) return node->op == OP_MIN ? a : b;
  if (gap.lo >= 0) return node->op == OP_MIN ? b : a;
  return node;
}

static Node *simplify_operation(Ir *ir, Node *node) {
  if (node->op == OP_DIV || node->op == OP_MOD) return simplify_division(ir, node);
  if (node->op == OP_MIN || node->op == OP_MAX) return simplify_extreme(ir, node);
  if (!is_ring_op(node)) return node;
  Poly p;
  return expand(&p, node) ? poly_node(ir, &p) : node;
}

Node *canonical(Ir *ir, Node *value) {
  bool algebraic = is_ring_op(value) || value->op == OP_DIV || value->op == OP_MOD ||
                   value->op == OP_MIN || value->op == OP_MAX;
  if (value->type != T_I64 || !algebraic) return value;
  if (value->canonical) return value->canonical;
  Node *args[2] = {canonical(ir, value->args[0]), canonical(ir, value->args[value->count - 1])};
  Node *result = simplify_operation(ir, remake(ir, value, args));
  return value->canonical = result->canonical = result;
}

Node *plus(Ir *ir, Node *a, Node *b) { return canonical(ir, binary(ir, OP_ADD, a, b)); }
Node *plus_imm(Ir *ir, Node *a, int64_t b) { return plus(ir, a, index_const(ir, b)); }
Node *minus(Ir *ir, Node *a, Node *b) { return canonical(ir, binary(ir, OP_SUB, a, b)); }
Node *times(Ir *ir, Node *a, Node *b) { return canonical(ir, binary(ir, OP_MUL, a, b)); }
Node *times_imm(Ir *ir, Node *a, int64_t b) { return times(ir, a, index_const(ir, b)); }
Node *lesser(Ir *ir, Node *a, Node *b) { return canonical(ir, binary(ir, OP_MIN, a, b)); }
Node *greater(Ir *ir, Node *a, Node *b) { return canonical(ir, binary(ir, OP_MAX, a, b)); }
Node *floor_div(Ir *ir, Node *a, Node *b) { return canonical(ir, binary(ir, OP_DIV, a, b)); }

Node *clamped(Ir *ir, Node *value, int64_t lo, int64_t hi) {
  return greater(ir, lesser(ir, value, index_const(ir, hi)), index_const(ir, lo));
}

Node *ceil_div(Ir *ir, Node *a, Node *b) {
  return floor_div(ir, plus_imm(ir, plus(ir, a, b), -1), b);
}

bool constant_difference(Ir *ir, Node *a, Node *b, int64_t *difference) {
  Node *gap = minus(ir, a, b);
  *difference = gap->imm;
  return is_const(gap);
}

bool same_value(Ir *ir, Node *a, Node *b) {
  return a == b || (a->type == T_I64 && b->type == T_I64 && is_int(minus(ir, a, b), 0));
}

// An iota is the one atom that is no variable, yet that others vary with.
static bool varies_with(const Node *node, const Node *atom) {
  return atom->op == OP_IOTA ? node->lanes > 1 : depends_on(node, atom);
}

bool linear_in(Ir *ir, Node *value, Node *atom, Linear *out) {
  Poly all, coefficient = {0}, rest = {0};
  expand(&all, canonical(ir, value));
  for (const Term *t = all.terms; t < all.terms + all.count; t++) {
    Term others = {.coefficient = t->coefficient};
    for (int i = 0; i < t->degree; i++) {
      if (t->atoms[i] == atom) continue;
      if (varies_with(t->atoms[i], atom)) return false;
      others.atoms[others.degree++] = t->atoms[i];
    }
    if (t->degree - others.degree > 1) return false;
    add_term(others.degree < t->degree ? &coefficient : &rest, others);
  }
  *out = (Linear){poly_node(ir, &coefficient), poly_node(ir, &rest)};
  return true;
}

void split_terms(Ir *ir, Node *value, Nodes variables, Node **using, Node **rest) {
  Poly all, parts[2] = {{0}, {0}};
  expand(&all, canonical(ir, value));
  for (const Term *t = all.terms; t < all.terms + all.count; t++) {
    bool uses = false;
    for (int i = 0; i < t->degree; i++)
      FOR_EACH (variable, variables) uses |= varies_with(t->atoms[i], *variable);
    add_term(&parts[uses], *t);
  }
  *using = poly_node(ir, &parts[1]);
  *rest = poly_node(ir, &parts[0]);
}

Nodes atoms_of(Ir *ir, Node *value) {
  Poly p;
  expand(&p, canonical(ir, value));
  Nodes atoms = {0};
  for (const Term *t = p.terms + p.count; t-- > p.terms;)
    for (int i = t->degree; i-- > 0;)
      if (position_in(atoms, t->atoms[i]) < 0) PUSH(&ir->arena, atoms, t->atoms[i]);
  return atoms;
}

static uint64_t divisor_of(Ir *ir, Node *value, int depth) {
  Poly p;
  expand(&p, canonical(ir, value));
  uint64_t divisor = 0;
  for (const Term *t = p.terms; t < p.terms + p.count; t++) {
    uint64_t own = (int64_t)t->coefficient < 0 ? -t->coefficient : t->coefficient;
    // The lesser of two multiples is one.
    Node *atom = t->degree == 1 && own == 1 && depth ? t->atoms[0] : NULL;
    if (atom && (atom->op == OP_MIN || atom->op == OP_MAX))
      own = gcd(divisor_of(ir, atom->args[0], depth - 1), divisor_of(ir, atom->args[1], depth - 1));
    if (atom) own &= -own; // which holds even if they wrap
    divisor = gcd(divisor, own);
  }
  return divisor;
}

int64_t known_divisor(Ir *ir, Node *value) {
  uint64_t divisor = divisor_of(ir, value, 2);
  return divisor > INT64_MAX ? 1 : (int64_t)divisor;
}

double coefficient_sum(Ir *ir, Node *value) {
  Poly p;
  expand(&p, canonical(ir, value));
  double sum = 0;
  for (const Term *t = p.terms; t < p.terms + p.count; t++)
    sum += fabs((double)(int64_t)t->coefficient);
  return sum;
}

// Whether an atom is of the size of an index, rather than any 64 bits.
static bool is_modest(Ir *ir, Node *atom) {
  if (never_wraps(atom)) return true;
  if (atom->op != OP_INDEX && atom->op != OP_DIV && atom->op != OP_MIN && atom->op != OP_MAX)
    return false;
  // No loop gets far enough from its start to overflow, wherever it ends.
  for (int i = 0; i < (atom->op == OP_INDEX ? 1 : 2); i++) {
    Node *arg = canonical(ir, atom->args[i]);
    if (!(is_ring_op(arg) ? is_tame(ir, arg) : is_modest(ir, arg))) return false;
  }
  return true;
}

bool is_tame(Ir *ir, Node *value) {
  value = canonical(ir, value);
  if (never_wraps(value) || !is_ring_op(value)) return true;
  Poly p;
  if (!expand(&p, value)) return false;
  for (const Term *t = p.terms; t < p.terms + p.count; t++) {
    int64_t c = (int64_t)t->coefficient, limit = t->degree ? 1 << 20 : MAX_SIZE;
    int varying = 0;
    for (int i = 0; i < t->degree; i++) {
      if (!is_modest(ir, t->atoms[i])) return false;
      varying += t->atoms[i]->op != OP_SIZE;
    }
    if (varying > 2 || c > limit || c < -limit) return false;
  }
  return true;
}

// ---- Magnitudes ----

// A size or an index counts for the first, and a product of different ones for at most the second.
static const double USUAL_SIZE = 0x1p30, USUAL_PRODUCT = 0x1p48;

// How far from zero a value gets for any data, while sizes and indices are usual.
typedef struct {
  double most;
  bool is_size; // it is made of sizes, indices and modest constants alone
} Magnitude;

static Magnitude magnitude(Ir *ir, Node *value, int *steps);

static Magnitude magnitude_of_terms(Ir *ir, const Poly *p, int *steps) {
  Magnitude sum = {0, true};
  for (const Term *t = p->terms; t < p->terms + p->count; t++) {
    double sizes = 1, cap = USUAL_PRODUCT, others = fabs((double)(int64_t)t->coefficient);
    sum.is_size &= others <= USUAL_SIZE;
    for (int i = 0; i < t->degree; i++) {
      Magnitude factor = magnitude(ir, t->atoms[i], steps);
      bool is_repeated = i && t->atoms[i] == t->atoms[i - 1];
      *(factor.is_size && !is_repeated ? &sizes : &others) *= factor.most;
      sum.is_size &= factor.is_size;
      cap = fmax(cap, factor.most);
    }
    sum.most += others * fmin(sizes, cap);
  }
  return sum;
}

static Magnitude either(Ir *ir, Node *const *two, int *steps) {
  Magnitude a = magnitude(ir, two[0], steps), b = magnitude(ir, two[1], steps);
  return (Magnitude){fmax(a.most, b.most), a.is_size && b.is_size};
}

static Magnitude magnitude_by_op(Ir *ir, Node *value, int *steps) {
  Poly p;
  switch (value->op) {
  case OP_CONST: return (Magnitude){INFINITY, fabs((double)value->imm) <= USUAL_SIZE};
  case OP_SIZE:
  case OP_TASK:
  case OP_WORKERS: return (Magnitude){USUAL_SIZE, true};
  case OP_INDEX: {
    Magnitude start = magnitude(ir, value->args[0], steps);
    return (Magnitude){USUAL_SIZE + (start.is_size ? 0 : start.most), start.is_size};
  }
  case OP_DIV:
  case OP_SHR: return magnitude(ir, value->args[0], steps);
  case OP_MOD: return magnitude(ir, value->args[1], steps);
  case OP_MIN:
  case OP_MAX:
  case OP_SELECT: return either(ir, value->args + value->count - 2, steps);
  default:
    if (is_ring_op(value) && expand(&p, value)) return magnitude_of_terms(ir, &p, steps);
    return (Magnitude){INFINITY, false};
  }
}

static Magnitude magnitude(Ir *ir, Node *value, int *steps) {
  value = canonical(ir, value);
  Magnitude m = --*steps < 0 ? (Magnitude){INFINITY} : magnitude_by_op(ir, value, steps);
  m.most = fmin(m.most, fmax(-(double)value->range.lo, (double)value->range.hi));
  return m;
}

bool is_exact(Ir *ir, Node *value) {
  value = canonical(ir, value);
  int steps = 400;
  if (never_wraps(value) || !is_ring_op(value)) return true;
  return is_tame(ir, value) && magnitude(ir, value, &steps).most < 0x1p63;
}
