// The builder's identities, its ranges and the index algebra against brute force, on random
// expressions of every integer type. All of them must hold however the arithmetic wraps.
#include "test/ir/samples.h"

enum { TRIALS = 600, SAMPLES = 8 };

typedef void Property(Generator *g, Sample s, int *interesting);

// The property must have had something to say about one sample in `rarity`.
static void check(Ir *ir, Property *property, bool is_index, int rarity) {
  Generator g = {.ir = ir, .seed = 1};
  int interesting = 0;
  for (int trial = 0; trial < trials(TRIALS); trial++) {
    start_trial(&g, MAX_SIZE);
    for (int n = 0; n < SAMPLES; n++)
      property(&g, random_sample(&g, is_index || n % 2 ? T_I64 : random_type(&g), 2 + n % 3),
               &interesting);
  }
  assert_true(interesting > trials(TRIALS) * SAMPLES / rarity);
}

static void require_equal(Generator *g, Node *node, const char *what, const Sample *s) {
  FOR_POINTS (point, g)
    require_at(g, point, evaluate(g, node, point) == s->at[point], what, s->node);
}

static void keeps_its_value(Generator *g, Sample s, int *changed) {
  Node *tidy = canonical(g->ir, s.node);
  require_equal(g, s.node, "the builder changed a value", &s);
  require_equal(g, tidy, "canonical changed a value", &s);
  require_at(g, 0, canonical(g->ir, tidy) == tidy, "canonical is not settled", s.node);
  Sample condition = random_condition(g, 2);
  require_equal(g, condition.node, "the builder changed a truth", &condition);
  *changed += tidy != s.node;
}

static void stays_in_range(Generator *g, Sample s, int *bounded) {
  Range ranges[] = {range_of(s.node), range_of(canonical(g->ir, s.node))};
  for (int n = 0; n < 2; n++)
    FOR_POINTS (point, g)
      require_at(g, point, ranges[n].lo <= s.at[point] && s.at[point] <= ranges[n].hi,
                 "a value is outside the range", s.node);
  *bounded += !is_const(s.node) && ranges[0].lo > -100 && ranges[0].hi < 100;
}

// Wrapping keeps only a divisor's power of two.
static void has_its_divisor(Generator *g, Sample s, int *divisible) {
  int64_t divisor = known_divisor(g->ir, s.node);
  bool never_wraps = range_of(canonical(g->ir, s.node)).lo > INT64_MIN;
  if (!never_wraps) divisor &= -divisor;
  FOR_POINTS (point, g)
    require_at(g, point, !(divisor ? s.at[point] % divisor : s.at[point]), "wrong divisor", s.node);
  *divisible += !is_const(s.node) && divisor > 1;
}

static void is_the_sum_of_its_parts(Generator *g, Sample s, int *linear) {
  Node *j = g->variables[J].node, *using, *rest;
  split_terms(g->ir, s.node, (Nodes){&j, 1, 1}, &using, &rest);
  require_at(g, 0, !depends_on(rest, j), "the rest uses the variable", s.node);
  require_equal(g, binary(g->ir, OP_ADD, using, rest), "the terms do not add up", &s);
  Linear parts;
  if (!linear_in(g->ir, s.node, j, &parts)) return;
  *linear += depends_on(s.node, j);
  require_at(g, 0, !depends_on(parts.coefficient, j) && !depends_on(parts.rest, j),
             "a part uses the atom", s.node);
  Node *sum = binary(g->ir, OP_ADD, binary(g->ir, OP_MUL, parts.coefficient, j), parts.rest);
  require_equal(g, sum, "the parts do not add up", &s);
}

static void has_true_differences(Generator *g, Sample s, int *found) {
  Sample a = random_sample(g, T_I64, 1), b = random_sample(g, T_I64, 1), c = random_leaf(g, T_I64);
  Sample folded = join(g, OP_MUL, a, join(g, OP_SUB, b, c));
  Sample spread = join(g, OP_SUB, join(g, OP_MUL, b, a), join(g, OP_MUL, a, c));
  require_at(g, 0, same_value(g->ir, folded.node, spread.node), "not the same", folded.node);
  int64_t difference = 0;
  Node *above = binary_imm(g->ir, OP_ADD, folded.node, 3);
  require_at(g, 0, constant_difference(g->ir, above, spread.node, &difference) && difference == 3,
             "wrong difference", folded.node);
  if (!constant_difference(g->ir, s.node, b.node, &difference)) return;
  require_equal(g, binary_imm(g->ir, OP_ADD, b.node, difference), "false difference", &s);
  ++*found;
}

static void rewriting_keeps_values(void **state) { check(*state, keeps_its_value, false, 20); }
static void ranges_hold(void **state) { check(*state, stays_in_range, false, 100); }
static void divisors_hold(void **state) { check(*state, has_its_divisor, true, 100); }
static void parts_add_up(void **state) { check(*state, is_the_sum_of_its_parts, true, 50); }
static void differences_hold(void **state) { check(*state, has_true_differences, true, 100); }

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(rewriting_keeps_values), IR_TEST(ranges_hold),      IR_TEST(divisors_hold),
      IR_TEST(parts_add_up),           IR_TEST(differences_hold),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
