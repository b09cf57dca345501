// To show that a polynomial is at least zero, replace its newest atom by the bound that makes it
// smallest, or subtract a fact that holds the atom, and go on with what is left.
#include "passes/facts.h"

#include "ir/algebra.h"
#include "ir/walk.h"

// Enough for guarded subscripts of four indices; a failed proof costs only a check at run time.
enum { PROOF_STEPS = 120, MAX_JUNCTIONS = 200 };

// A proof takes its polynomials for exact, so their coefficients must never wrap. Two with this sum
// can still be added.
static const double MAX_COEFFICIENTS = 0x1p61;

typedef struct {
  Ir *ir;
  const Facts *facts;
  int steps;
} Proof;

Node *slack_of(Ir *ir, Node *comparison, bool truth) {
  if (comparison->op != OP_LT && comparison->op != OP_LE) return NULL;
  Type type = comparison->args[0]->type;
  if (!is_integer(type) || type == T_U64) return NULL;
  Node *a = convert(ir, T_I64, comparison->args[!truth]);
  Node *b = convert(ir, T_I64, comparison->args[truth]);
  if (!is_exact(ir, a) || !is_exact(ir, b) ||
      coefficient_sum(ir, a) + coefficient_sum(ir, b) > MAX_COEFFICIENTS)
    return NULL;
  return plus_imm(ir, minus(ir, b, a), -((comparison->op == OP_LT) == truth));
}

static const Facts *add_fact(Ir *ir, const Facts *facts, Node *slack) {
  return slack ? arena_copy(&ir->arena, &(Facts){slack, facts}, sizeof(Facts)) : facts;
}

// Whether the condition is `a and b` (for OP_AND) or `a or b`, eager or lazy.
static bool is_junction(Node *condition, Op op, Node **a, Node **b) {
  bool lazy =
      condition->op == OP_SELECT && is_int(condition->args[op == OP_AND ? 2 : 1], op == OP_OR);
  if (condition->op != op && !lazy) return false;
  *a = condition->args[0];
  *b = condition->args[lazy && op == OP_OR ? 2 : 1];
  return true;
}

// Whether a walk through the condition's `and`s and `or`s, as a tree, stays within `*budget` nodes.
static bool fits_budget(const Node *condition, int *budget) {
  if (--*budget < 0) return false;
  bool joins = condition->type == T_BOOL && has_trait(condition, ELEMENTWISE) &&
               !has_trait(condition, COMPARES);
  for (int i = 0; joins && i < condition->count; i++)
    if (!fits_budget(condition->args[i], budget)) return false;
  return true;
}

static bool is_shallow(const Node *condition, int budget) {
  return fits_budget(condition, &budget);
}

static bool prove_slack(Proof *p, const Facts *facts, Node *slack);

// An index that differs from one end of its range lies inside that end.
static const Facts *assume_unequal(Proof *p, const Facts *facts, Node *a, Node *b) {
  Ir *ir = p->ir;
  Node *sides[] = {b, a};
  for (int low = 0; low < 2 && a->type == T_I64; low++) {
    Node *ordered = binary(ir, OP_LE, sides[low], sides[!low]);
    if (is_int(ordered, 1) || prove_slack(p, facts, slack_of(ir, ordered, true)))
      return add_fact(ir, facts, slack_of(ir, binary(ir, OP_LT, sides[low], sides[!low]), true));
  }
  return facts;
}

// Proofs make assumptions and assumptions need proofs, so they spend the same steps.
static const Facts *assume_in(Proof *p, const Facts *facts, Node *condition, bool truth) {
  Ir *ir = p->ir;
  Node *a, *b;
  if (!is_shallow(condition, MAX_JUNCTIONS)) return facts;
  if (condition->op == OP_NOT) return assume_in(p, facts, condition->args[0], !truth);
  if (is_junction(condition, truth ? OP_AND : OP_OR, &a, &b))
    return assume_in(p, assume_in(p, facts, a, truth), b, truth);
  if (condition->op != OP_EQ && condition->op != OP_NE)
    return add_fact(ir, facts, slack_of(ir, condition, truth));
  a = condition->args[0];
  b = condition->args[1];
  if (truth != (condition->op == OP_EQ)) return assume_unequal(p, facts, a, b);
  facts = add_fact(ir, facts, slack_of(ir, binary(ir, OP_LE, a, b), true));
  return add_fact(ir, facts, slack_of(ir, binary(ir, OP_LE, b, a), true));
}

const Facts *assume(Ir *ir, const Facts *facts, Node *condition, bool truth) {
  return assume_in(&(Proof){ir, facts, 2 * PROOF_STEPS}, facts, condition, truth);
}

static bool is_nonnegative(Proof *p, Node *value);

// Whether no coefficient of a * b + c wraps.
static bool keeps_coefficients(Ir *ir, Node *a, Node *b, Node *c) {
  return coefficient_sum(ir, a) * coefficient_sum(ir, b) + coefficient_sum(ir, c) <=
         MAX_COEFFICIENTS;
}

static bool holds_with(Proof *p, Linear form, Node *bound) {
  Ir *ir = p->ir;
  return is_exact(ir, bound) && keeps_coefficients(ir, form.coefficient, bound, form.rest) &&
         is_nonnegative(p, plus(ir, times(ir, form.coefficient, bound), form.rest));
}

static bool holds_for_quotient(Proof *p, Linear form, Node *atom, bool upper) {
  Ir *ir = p->ir;
  Node *a = atom->args[0], *b = atom->args[1];
  if (!is_exact(ir, a) || !keeps_coefficients(ir, plus_imm(ir, form.rest, 1), b, a)) return false;
  if (is_const(b) && b->imm > 0 && b->imm < 1 << 20) {
    // Multiplied through by b. The value is a whole number, so being above -b is enough.
    Linear scaled = {form.coefficient, plus_imm(ir, times(ir, form.rest, b), b->imm - 1)};
    return holds_with(p, scaled, upper ? a : plus_imm(ir, a, 1 - b->imm));
  }
  if (!is_exact(ir, b) || !is_nonnegative(p, a) || !is_nonnegative(p, b)) return false;
  if (!upper) return holds_with(p, form, index_const(ir, 0));
  // rest - a / b >= 0 when a < (rest + 1) * b.
  Node *room = plus_imm(ir, minus(ir, times(ir, plus_imm(ir, form.rest, 1), b), a), -1);
  return (is_int(form.coefficient, -1) && is_nonnegative(p, room)) || holds_with(p, form, a);
}

static bool holds_at_bound(Proof *p, Linear form, Node *atom, bool upper) {
  Ir *ir = p->ir;
  Node **args = atom->args;
  switch (atom->op) {
  case OP_INDEX: return holds_with(p, form, upper ? plus_imm(ir, args[1], -1) : args[0]);
  case OP_MIN:
  case OP_MAX:
    if (upper == (atom->op == OP_MIN))
      return holds_with(p, form, args[0]) || holds_with(p, form, args[1]);
    return holds_with(p, form, args[0]) && holds_with(p, form, args[1]);
  case OP_SELECT: {
    const Facts *outer = p->facts;
    bool holds = true;
    for (int arm = 1; holds && arm <= 2; arm++) {
      p->facts = assume_in(p, outer, args[0], arm == 1);
      holds = holds_with(p, form, args[arm]);
    }
    p->facts = outer;
    return holds;
  }
  case OP_DIV: return holds_for_quotient(p, form, atom, upper);
  case OP_MOD:
    if (!is_exact(ir, args[1]) || !is_nonnegative(p, plus_imm(ir, args[1], -upper))) return false;
    return holds_with(p, form, upper ? plus_imm(ir, args[1], -1) : index_const(ir, 0));
  default: return false;
  }
}

static bool is_nonnegative(Proof *p, Node *value) {
  Ir *ir = p->ir;
  value = canonical(ir, value);
  if (value->range.lo >= 0) return true;
  if (is_const(value) || --p->steps < 0) return false;
  for (const Facts *f = p->facts; f; f = f->next)
    if (minus(ir, value, f->slack)->range.lo >= 0) return true;
  Nodes atoms = atoms_of(ir, value);
  Node *atom = atoms.items[0];
  FOR_EACH (other, atoms)
    if (atom->op == OP_SIZE || (atom->op == OP_INDEX && depends_on(*other, atom))) atom = *other;
  Linear form, known;
  if (!linear_in(ir, value, atom, &form)) return false;
  bool upper = !is_nonnegative(p, form.coefficient);
  if (upper && !is_nonnegative(p, times_imm(ir, form.coefficient, -1))) return false;
  if (holds_at_bound(p, form, atom, upper)) return true;
  for (const Facts *f = p->facts; f; f = f->next) {
    if (!linear_in(ir, f->slack, atom, &known) || !is_int(known.coefficient, upper ? -1 : 1))
      continue;
    if (holds_with(p, form, times_imm(ir, known.rest, upper ? 1 : -1))) return true;
  }
  int64_t end = upper ? atom->range.hi : atom->range.lo;
  return end > -MAX_SIZE && end < MAX_SIZE && holds_with(p, form, index_const(ir, end));
}

static bool prove_slack(Proof *p, const Facts *facts, Node *slack) {
  Ir *ir = p->ir;
  if (!slack) return false;
  // An index in its range shows that the range is not empty.
  for (int i = 0; i < slack->free_count; i++) {
    Node *index = slack->free[i];
    if (index->op == OP_INDEX)
      facts = assume(ir, facts, binary(ir, OP_LT, index->args[0], index->args[1]), true);
  }
  Proof inner = {ir, facts, p->steps};
  bool holds = is_nonnegative(&inner, slack);
  p->steps = inner.steps;
  return holds;
}

bool provably(Ir *ir, const Facts *facts, Node *condition, bool truth) {
  Node *a, *b;
  if (is_const(condition)) return condition->imm == truth;
  if (!is_shallow(condition, MAX_JUNCTIONS)) return false;
  if (condition->op == OP_NOT) return provably(ir, facts, condition->args[0], !truth);
  if (is_junction(condition, truth ? OP_AND : OP_OR, &a, &b))
    return provably(ir, facts, a, truth) && provably(ir, facts, b, truth);
  if (is_junction(condition, truth ? OP_OR : OP_AND, &a, &b))
    return provably(ir, facts, a, truth) || provably(ir, facts, b, truth);
  return prove_slack(&(Proof){ir, facts, PROOF_STEPS}, facts, slack_of(ir, condition, truth));
}

bool provably_at_most(Ir *ir, const Facts *facts, Node *a, Node *b) {
  return provably(ir, facts, binary(ir, OP_LE, a, b), true);
}

static Node *bound_atom(Ir *ir, Node *atom, Nodes indices, bool upper) {
  Node **args = atom->args;
  if (atom->op == OP_INDEX) {
    if (position_in(indices, atom) < 0) return NULL;
    return bound_over(ir, upper ? plus_imm(ir, args[1], -1) : args[0], indices, upper);
  }
  if (atom->op == OP_DIV && is_const(args[1]) && args[1]->imm > 0) {
    Node *a = bound_over(ir, args[0], indices, upper);
    return a ? floor_div(ir, a, args[1]) : NULL;
  }
  if (atom->op != OP_MIN && atom->op != OP_MAX) return NULL;
  Node *a = bound_over(ir, args[0], indices, upper), *b = bound_over(ir, args[1], indices, upper);
  if (a && b) return canonical(ir, binary(ir, atom->op, a, b));
  return upper == (atom->op == OP_MIN) ? (a ? a : b) : NULL;
}

Node *bound_over(Ir *ir, Node *value, Nodes indices, bool upper) {
  if (!is_tame(ir, value)) return NULL; // the scheduler's own tile ends are only that
  Node *varying, *bound;
  split_terms(ir, value, indices, &varying, &bound);
  Nodes atoms = atoms_of(ir, varying);
  FOR_EACH (atom, atoms) {
    Linear form;
    if (!linear_in(ir, varying, *atom, &form) || !is_const(form.coefficient)) return NULL;
    Node *end = bound_atom(ir, *atom, indices, upper == (form.coefficient->imm > 0));
    if (!end) return NULL;
    bound = plus(ir, bound, times(ir, form.coefficient, end));
    varying = form.rest;
  }
  return bound;
}
