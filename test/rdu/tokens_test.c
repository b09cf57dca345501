// Depths and IIs on graphs whose latencies and hops are given: the worked examples of docs/rdu.md,
// and seeded random graphs, on which the simulator must agree with the analysis.
#include "backends/rdu/section.h"
#include "support/map.h"

#include <setjmp.h>

#include <cmocka.h>

enum { MOST_STAGES = 12, MOST_EDGES = 3 * MOST_STAGES };

typedef struct {
  Chip chip;
  Design design;
  Stage stages[MOST_STAGES];
  Edge edges[MOST_EDGES];
  Section s;
} Graph;

static void start_graph(Graph *g, int stages, int latency) {
  *g = (Graph){.chip = {.hop_cycles = 1, .service_cycles = 4, .return_cycles = 8}};
  g->design.chip = &g->chip;
  g->s =
      (Section){&g->design, .stages = {g->stages, stages}, .edges = {g->edges}, .is_routed = true};
  FOR_EACH (stage, g->s.stages) *stage = (Stage){.ii = whole(1), .latency = latency};
}

static Edge *add_edge(Graph *g, int from, int to, int hops) {
  g->s.forward_edges++;
  g->edges[g->s.edges.count] = (Edge){from, to, .hops = hops};
  return &g->edges[g->s.edges.count++];
}

// Gives the pipeline's II, once the simulator has confirmed it.
static double analyse(Graph *g) {
  find_starts(&g->s);
  find_depths(&g->s);
  double ii = real_of(g->s.ii);
  assert_true(fabs(simulate_section(&g->s).ii - ii) <= 0.01 * ii);
  return ii;
}

static void one_edge(void **state) {
  (void)state;
  Graph g;
  start_graph(&g, 2, 6);
  Edge *edge = add_edge(&g, 0, 1, 3);
  assert_true(analyse(&g) == 1);
  assert_int_equal(edge->depth, 12);
  edge->pinned_depth = 4;
  assert_true(analyse(&g) == 3);
  edge->pinned_depth = 0;
  g.design.declared = true;
  analyse(&g);
  assert_int_equal(edge->depth, 24);
}

static void load_edge(void **state) {
  (void)state;
  Graph g;
  start_graph(&g, 2, 0);
  Edge *edge = add_edge(&g, 0, 1, 3);
  analyse(&g);
  assert_int_equal(edge->depth, 6);
  g.design.declared = true;
  g.stages[0].latency = 40;
  analyse(&g);
  assert_int_equal(edge->depth, 58);
}

static void chain_with_shortcut(void **state) {
  (void)state;
  Graph g;
  start_graph(&g, 4, 6);
  for (int n = 0; n < 3; n++) add_edge(&g, n, n + 1, 1);
  Edge *shortcut = add_edge(&g, 0, 3, 1);
  assert_true(analyse(&g) == 1);
  for (int n = 0; n < 3; n++) assert_int_equal(g.edges[n].depth, 8);
  assert_int_equal(shortcut->depth, 22);
  assert_int_equal(shortcut->slack, 14);
  shortcut->pinned_depth = 8;
  assert_true(analyse(&g) == 2.75);
}

static int below(uint64_t *seed, int limit) {
  *seed = hash_mix(*seed, 1);
  return (int)((*seed >> 16) % (uint64_t)limit);
}

static void make_random_graph(Graph *g, uint64_t seed) {
  start_graph(g, 2 + below(&seed, MOST_STAGES - 1), 0);
  g->design.declared = below(&seed, 2);
  for (int to = 0; to < g->s.stages.count; to++) {
    int denominator = 1 + below(&seed, 5);
    g->stages[to].ii = ratio(denominator + below(&seed, 12), denominator);
    g->stages[to].latency = below(&seed, 30);
    for (int inputs = to ? 1 + below(&seed, 3) : 0; inputs; inputs--) {
      int from = below(&seed, to);
      add_edge(g, from, to, 1 + below(&seed, 6));
    }
  }
}

// An edge without slack is critical: one credit fewer must slow the pipeline.
static void random_graphs(void **state) {
  (void)state;
  int cuts = 0;
  for (uint64_t seed = 1; seed <= 60; seed++) {
    Graph g;
    make_random_graph(&g, seed);
    double ii = analyse(&g);
    assert_true(ii == real_of(g.s.stage_ii));
    Edge *edge = &g.edges[seed % (uint64_t)g.s.edges.count];
    if (edge->depth == 1) continue;
    edge->pinned_depth = edge->slack ? 1 : (int)edge->depth - 1;
    double slower = analyse(&g);
    if (edge->slack) continue;
    assert_true(slower > ii && simulate_section(&g.s).ii > ii);
    cuts++;
  }
  assert_true(cuts >= 20);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(one_edge), cmocka_unit_test(load_edge),
                                     cmocka_unit_test(chain_with_shortcut),
                                     cmocka_unit_test(random_graphs)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
