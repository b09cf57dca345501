// Whatever the prover claims, and whatever `prove-bounds` leaves unchecked, must hold at every
// point. Data take any value of their types. Sizes stay where `is_exact` assumes that they do.
#include "passes/facts.h"
#include "passes/pipeline.h"
#include "passes/statements.h"
#include "test/ir/samples.h"

enum { TRIALS = 1500, SAMPLES = 8, LARGEST = 1 << 12 };

// One that has some chance of following from the guard, or from the indices' ranges.
static Sample random_claim(Generator *g, Sample a, Sample b) {
  Sample other = random_sample(g, T_I64, below(g, 3));
  static const Op OPS[] = {OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_MUL, OP_DIV, OP_MIN, OP_MAX};
  Op op = ANY_OF(g, OPS);
  switch (below(g, 4)) {
  case 0: return random_condition(g, 2);
  case 1: return join(g, OP_LE, constant_sample(g, T_I64, 0), random_sample(g, T_I64, 3));
  case 2: return join(g, OP_LE, join(g, op, a, other), b);
  default: return join(g, OP_LE, join(g, op, a, other), join(g, op, b, other));
  }
}

static void proofs_hold(void **state) {
  Generator g = {.ir = *state, .seed = 2};
  int proved = 0, needed_the_guard = 0;
  for (int trial = 0; trial < trials(TRIALS); trial++) {
    start_trial(&g, LARGEST);
    Sample a = random_sample(&g, T_I64, 2), b = random_sample(&g, T_I64, 1);
    Sample guard = join(&g, OP_AND, join(&g, OP_LT, a, b), random_condition(&g, 1));
    bool is_taken = below(&g, 8);
    const Facts *facts = assume(g.ir, NULL, guard.node, is_taken);
    for (int n = 0; n < SAMPLES; n++) {
      Sample claim = random_claim(&g, a, b);
      for (int truth = 0; truth < 2 && !is_const(claim.node); truth++) {
        if (!provably(g.ir, facts, claim.node, truth)) continue;
        proved++;
        needed_the_guard += !provably(g.ir, NULL, claim.node, truth);
        Node *both = binary(g.ir, OP_XOR, guard.node, claim.node); // only to show them
        FOR_POINTS (point, &g)
          require_at(&g, point, guard.at[point] != is_taken || claim.at[point] == truth,
                     truth ? "wrongly proved" : "wrongly refuted", both);
      }
    }
  }
  assert_true(proved > trials(TRIALS) / 2 && needed_the_guard > trials(TRIALS) / 10);
}

static void bounds_over_indices_hold(void **state) {
  Generator g = {.ir = *state, .seed = 3};
  int found = 0;
  for (int trial = 0; trial < trials(TRIALS); trial++) {
    start_trial(&g, LARGEST);
    Node *both[] = {g.variables[J].node, g.variables[I].node};
    for (int n = 0; n < SAMPLES; n++) {
      Sample s = random_sample(&g, T_I64, 1 + n % 3);
      bool upper = n % 2;
      Nodes indices = {both, 1 + below(&g, 2), 2};
      Node *bound = bound_over(g.ir, s.node, indices, upper);
      if (!bound) continue;
      found += uses_any(s.node, indices);
      require_at(&g, 0, !uses_any(bound, indices), "the bound uses an index", s.node);
      FOR_POINTS (point, &g) {
        if (g.is_endless[point]) continue;
        int64_t end = evaluate(&g, bound, point);
        require_at(&g, point, upper ? s.at[point] <= end : s.at[point] >= end, "wrong bound",
                   s.node);
      }
    }
  }
  assert_true(found > trials(TRIALS) / 2);
}

// Those that random trials take long to meet.
static void known_traps_are_avoided(void **state) {
  Generator g = {.ir = *state, .seed = 1};
  start_trial(&g, LARGEST);
  Ir *ir = g.ir;
  Node *zero = index_const(ir, 0), *n = g.variables[N].node, *i = new_index(ir, "i", zero, n);
  Node *word = convert(ir, T_I64, g.variables[FIRST_SCALAR + 2].node);
  Node *hash = convert(ir, T_I64, binary_imm(ir, OP_SHR, g.variables[FIRST_SCALAR + 4].node, 3));
  Node *wrapping[] = {times(ir, word, word), times_imm(ir, hash, 16),
                      times_imm(ir, times(ir, i, i), 1000003),
                      times_imm(ir, times(ir, i, word), 1000)};
  for (int k = 0; k < COUNT_OF(wrapping); k++)
    assert_false(provably_at_most(ir, NULL, zero, wrapping[k]));
  assert_true(provably_at_most(ir, NULL, zero, times(ir, i, word)));
  assert_false(provably_at_most(ir, NULL, times(ir, i, word), g.variables[M].node));

  // Assuming that i != N asks about the end of i, and so about the choice that assumes it.
  Node *end = choose(ir, binary(ir, OP_NE, i, n), n, zero), *j = new_index(ir, "j", zero, end);
  const Facts *facts = assume(ir, NULL, binary(ir, OP_LT, end, i), true);
  assert_false(provably_at_most(ir, facts, g.variables[M].node, binary(ir, OP_SUB, end, j)));
}

// ---- The pass ----

typedef enum { FINE, CAUGHT, ESCAPED } Outcome;

// Evaluates reads and the choices between them.
static Outcome outcome_at(const Generator *g, const Node *node, int point) {
  if (node->op == OP_FAIL) return CAUGHT;
  if (node->op == OP_SELECT)
    return outcome_at(g, node->args[evaluate(g, node->args[0], point) ? 1 : 2], point);
  if (node->op != OP_READ) return FINE;
  int64_t subscript = evaluate(g, node->args[1], point);
  if (subscript >= 0 && subscript < evaluate(g, node->args[0]->args[0], point)) return FINE;
  return node->kind == UNCHECKED ? CAUGHT : ESCAPED;
}

// Whether the value fails for any i and j, with the point's other variables; or may, if they are
// too many to try.
static bool may_fail_anywhere(Generator g, const Node *value, int point) {
  int64_t *i = &g.variables[I].at[point], *j = &g.variables[J].at[point];
  const Node *outer = g.variables[I].node, *inner = g.variables[J].node;
  int steps = 200;
  for (*i = evaluate(&g, lo_of(outer), point); *i < evaluate(&g, hi_of(outer), point); ++*i) {
    for (*j = evaluate(&g, lo_of(inner), point); *j < evaluate(&g, hi_of(inner), point); ++*j)
      if (--steps < 0 || outcome_at(&g, value, point)) return true;
    if (--steps < 0) return true;
  }
  return false;
}

// Gives the statements that `y += value`, over i and j, becomes.
static Node *settled(Generator *g, Node *value) {
  Ir *ir = g->ir;
  Node *y = new_tensor(ir, "y", T_F32, ROLE_RESULT, (Nodes){0}, (Loc){0});
  Node *write =
      make(ir, (Node){.op = OP_WRITE, .kind = COMBINE_SUM, ARGS(y, value, bool_const(ir, true))});
  Node *each = make(
      ir, (Node){.op = OP_EACH,
                 ARGS(block(ir, one_node(ir, write)), g->variables[I].node, g->variables[J].node)});
  Kernel kernel = {.ir = ir, .body = block(ir, one_node(ir, each))};
  prove_bounds(&(Compilation){.kernel = &kernel});
  return kernel.body;
}

static Node *random_access(Generator *g) {
  Ir *ir = g->ir;
  Node *extent = g->variables[below(g, 2)].node, *zero = real_const(ir, T_F32, 0);
  Node *subscript = random_sample(g, T_I64, 1 + below(g, 3)).node;
  Node *x = new_tensor(ir, "x", T_F32, ROLE_INPUT, one_node(ir, extent), (Loc){0});
  Node *read = read_tensor(ir, x, &subscript, UNCHECKED);
  Node *guards[] = {binary(ir, OP_LT, subscript, extent),
                    binary(ir, OP_LE, index_const(ir, 0), subscript), random_condition(g, 1).node};
  for (int n = 0, choice = below(g, 2) * below(g, 8); n < COUNT_OF(guards); n++)
    if (choice >> n & 1) read = choose(ir, guards[n], read, zero);
  return read;
}

static void every_bad_access_is_caught_and_no_other(void **state) {
  Generator g = {.ir = *state, .seed = 4};
  int proved = 0, required = 0;
  for (int trial = 0; trial < trials(2 * TRIALS); trial++) {
    start_trial(&g, LARGEST);
    Node *before = random_access(&g), *body = settled(&g, before);
    Node *after = body->args[body->count - 1]->args[0]->args[0]->args[1];
    bool has_check = nodes_with_op(&g.ir->arena, after, OP_FAIL).count;
    proved += body->count == 1 && !has_check;
    required += body->count > 1;
    for (int point = 0; point < POINTS; point++) {
      bool is_refused = false;
      for (int n = 0; n < body->count - 1; n++)
        is_refused |= !evaluate(&g, body->args[n]->args[0], point);
      if (is_refused)
        require_at(&g, point, may_fail_anywhere(g, before, point), "wrongly refused", before);
      else if (g.is_inside[point])
        require_at(&g, point, outcome_at(&g, after, point) == outcome_at(&g, before, point),
                   "another outcome", before);
    }
  }
  assert_true(proved > trials(TRIALS) / 10 && required > trials(TRIALS) / 10);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(proofs_hold),
      IR_TEST(known_traps_are_avoided),
      IR_TEST(bounds_over_indices_hold),
      IR_TEST(every_bad_access_is_caught_and_no_other),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
