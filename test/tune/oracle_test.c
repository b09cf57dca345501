// The hash-map oracle, and the text of schedules.
#include "passes/knobs.h"
#include "passes/oracle.h"
#include "test/ir/harness.h"

static double cost_in(OracleMap *map, CellKey key) {
  double ns = -1;
  map->oracle.find(&map->oracle, &key, &ns);
  return ns;
}

static void every_component_tells_cells_apart(void **state) {
  (void)state;
  Arena arena = {0};
  OracleMap map = new_oracle_map(&arena);
  const CellKey keys[] = {
      {"a", "f32", "2^9,2^3", BACKEND_CPU, "", ""},  {"b", "f32", "2^9,2^3", BACKEND_CPU, "", ""},
      {"a", "f16", "2^9,2^3", BACKEND_CPU, "", ""},  {"a", "f32", "2^3,2^9", BACKEND_CPU, "", ""},
      {"a", "f32", "2^9,2^3", BACKEND_CUDA, "", ""}, {"a", "f32", "2^9,2^3", BACKEND_CPU, "s", ""},
      {"a", "f32", "2^9,2^3", BACKEND_CPU, "", "s"},
  };
  for (int n = 0; n < COUNT_OF(keys); n++) {
    assert_true(cost_in(&map, keys[n]) == -1);
    put_cell(&map, &keys[n], n + 1);
  }
  for (int n = 0; n < COUNT_OF(keys); n++) assert_true(cost_in(&map, keys[n]) == n + 1);
  CellKey untracked = keys[0];
  untracked.revision = "0";
  put_cell(&map, &untracked, 50);
  assert_true(cost_in(&map, keys[0]) == 50);
  arena_free(&arena);
}

static void schedules_have_one_spelling(void **state) {
  (void)state;
  Arena arena = {0};
  Schedule schedule;
  assert_true(parse_schedule(&arena, "rows@2=4 inline@ff=0 rows@2=8", &schedule));
  assert_string_equal(spell_schedule(&arena, schedule), "inline@000000ff=0 rows@00000002=8");
  const char *const wrong[] = {"rows", "rows@2", "@2=1", "rows@2=4x", "rows@2=4  rows@3=1"};
  for (int n = 0; n < COUNT_OF(wrong); n++)
    assert_false(parse_schedule(&arena, wrong[n], &schedule));
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_component_tells_cells_apart),
                                     cmocka_unit_test(schedules_have_one_spelling)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
