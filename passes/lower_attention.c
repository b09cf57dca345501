// Lowers a fold over keys whose scores are a product for the matrix unit, and stay in registers. It
// is an `online`, with or without a term that multiplies values, or a plain sum of such terms.
#include "passes/folds.h"
#include "passes/matrix.h"

#include <math.h>

typedef struct {
  Matrices m;
  Node *online; // NULL for a plain sum, whose scores are its weights
  Node *row, *key;
  Node *product_state, *score_state; // stand for the first product and for the score
  Node *score;                       // in terms of the first of those
  Node *total_term, *weight_term;    // and of the second
  int depth;                         // of the first product
  const Ring *values;                // or NULL, and then there are no results
  Sums scores, results;
  int rows;
  Node **peaks, **totals; // variables for each of the thread's rows
  Node **scales;          // of those rows in this step
} Attention;

static Node *new_state(Ir *ir, const char *name) {
  return make(ir,
              (Node){.op = OP_STATE, .type = T_F32, .name = name, ARGS(real_const(ir, T_F32, 0))});
}

// Turns the products in the cells into scores. Keys out of range get one that counts for nothing.
static void score_step(Lowering *l, void *context) {
  Attention *a = context;
  Ir *ir = l->ir;
  Bundle points = bundle_of(l, binary(ir, OP_ADD, a->row, a->key));
  for (int p = 0; visit_point(l, &points, p); p++) {
    int cell = current_cell(l, &a->scores, a->row, a->key);
    push_value(l, a->product_state, get_pair(l, &a->scores, cell));
    Node *score = choose(ir, in_range(l, frame_of(l, a->key)), lower_value(l, a->score),
                         real_const(ir, T_F32, a->online ? -INFINITY : 0));
    pop_frame(l);
    for (int lane = 0; lane < 2; lane++)
      set(l, a->scores.cells.items[cell + lane], one_lane(ir, score, lane));
  }
}

static Node *merge_in_row(Attention *a, Combiner combiner, Node *x, Node *y) {
  Matrices *m = &a->m;
  return combiner == COMBINE_MAX && m->plan->raise && a->values ? m->plan->raise(m, x, y)
                                                                : combine(m->ir, combiner, x, y);
}

static Node *across_row(Attention *a, Combiner combiner, Node *value) {
  Lowering *l = a->m.l;
  for (int distance = 1; distance <= 2; distance++)
    value = merge_in_row(
        a, combiner, value,
        append(l,
               (Node){.op = OP_SHUFFLE, .type = T_F32, ARGS(value, index_const(l->ir, distance))}));
  return value;
}

// Raises one row's peak, rescales what it has summed, and gives the second product its weights.
static void weigh_row(Attention *a, int row, Nodes weights) {
  Lowering *l = a->m.l;
  Ir *ir = l->ir;
  int count = a->scores.columns / 4;
  Node **scores = NEW(l->arena, Node *, count), *old = get(l, a->peaks[row]), *peak = old;
  for (int n = 0; n < count; n++) {
    scores[n] = get(l, a->scores.cells.items[cell_at(a->scores.columns, row, n / 2, n % 2)]);
    peak = merge_in_row(a, COMBINE_MAX, peak, scores[n]);
  }
  peak = across_row(a, COMBINE_MAX, peak);
  set(l, a->peaks[row], peak);
  Node *scale = rescaling(ir, old, peak),
       *total = binary(ir, OP_MUL, get(l, a->totals[row]), scale);
  a->scales[row] = scale;
  for (int n = 0; !a->m.plan->rescale && n < a->results.columns / 4; n++) {
    Node *cell = a->results.cells.items[cell_at(a->results.columns, row, n / 2, n % 2)];
    set(l, cell, binary(ir, OP_MUL, get(l, cell), scale));
  }
  push_value(l, a->online->args[2], usable_peak(ir, peak));
  for (int n = 0; n < count; n++) {
    push_value(l, a->score_state, scores[n]);
    total = binary(ir, OP_ADD, total, lower_value(l, a->total_term));
    if (a->values)
      weights.items[cell_at(a->scores.columns, row, n / 2, n % 2)] = lower_value(l, a->weight_term);
    pop_frame(l);
  }
  pop_frame(l);
  set(l, a->totals[row], total);
}

// The sums of the blocks of keys so far, and the peaks that they were scaled by.
typedef struct {
  Nodes peaks, totals, cells;
} Blocks;

static Nodes new_variables(Lowering *l, int count, double value) {
  Nodes variables = {NEW(l->arena, Node *, count), count, count};
  FOR_EACH (variable, variables) *variable = new_variable(l, real_const(l->ir, T_F32, value), 1);
  return variables;
}

static void move_sum(Lowering *l, Node *to, Node *scale, Node *from) {
  Node *old = get(l, to);
  set(l, to, fused(l->ir, old, scale, get(l, from)));
  set(l, from, real_const(l->ir, T_F32, 0));
}

// After every block's last step, starts the sums afresh, so that they never dwarf their terms.
static void end_block(Attention *a, const Stream *s, const Blocks *blocks) {
  Lowering *l = a->m.l;
  Ir *ir = l->ir;
  open_scope(l);
  for (int row = 0; row < a->rows; row++) {
    Node *scale = real_const(ir, T_F32, 1);
    if (a->online) {
      Node *peak = get(l, a->peaks[row]);
      scale = rescaling(ir, get(l, blocks->peaks.items[row]), peak);
      set(l, blocks->peaks.items[row], peak);
      move_sum(l, blocks->totals.items[row], scale, a->totals[row]);
    }
    for (int n = 0; n < a->results.columns / 4; n++) {
      int cell = cell_at(a->results.columns, row, n / 2, n % 2);
      move_sum(l, blocks->cells.items[cell], scale, a->results.cells.items[cell]);
    }
  }
  Node *left = plus_imm(ir, minus(ir, s->steps, s->counter), -1);
  int steps = a->m.plan->block_keys / a->scores.columns;
  close_branch(l, binary_imm(ir, OP_EQ, binary_imm(ir, OP_MOD, left, steps), 0));
}

// Beside the rounding of a weight to 16 bits, even a loose `fast_exp2` is exact.
static Node *loosen_exp(void *ir, Node *node) {
  if (node->op != OP_EXP || node->type != T_F32) return node;
  return unary(ir, OP_FAST_EXP2, binary(ir, OP_MUL, node->args[0], real_const(ir, T_F32, M_LOG2E)));
}

static Node *loosened(const Attention *a, Node *term) {
  bool loosens = a->values && a->m.type != T_F32 && !a->m.l->c->target->has_tight_exp2;
  return loosens ? rewrite(a->m.ir, term, loosen_exp, a->m.ir) : term;
}

// The keys that any row of the tile takes.
static Node *key_bound(Attention *a, bool upper) {
  Lowering *l = a->m.l;
  Ir *ir = l->ir;
  Node *start = frame_of(l, a->row)->start, *bound = a->key->args[upper], *ends[2];
  Node *last = plus_imm(
      ir, lesser(ir, plus_imm(ir, start, step_of(ir, a->row)), lower_value(l, hi_of(a->row))), -1);
  for (int n = 0; n < 2; n++) {
    push_value(l, a->row, n ? last : start);
    ends[n] = lower_value(l, bound);
    pop_frame(l);
  }
  return upper ? greater(ir, ends[0], ends[1]) : lesser(ir, ends[0], ends[1]);
}

static Node *current_results(Attention *a) {
  Lowering *l = a->m.l;
  return get_pair(l, &a->results, current_cell(l, &a->results, a->row, a->values->side));
}

static void remember_online(Attention *a) {
  Lowering *l = a->m.l;
  Node **parts = NEW(l->arena, Node *, 2 * a->rows);
  for (int row = 0; row < a->rows; row++) {
    parts[row] = get(l, a->peaks[row]);
    parts[a->rows + row] = across_row(a, COMBINE_SUM, get(l, a->totals[row]));
  }
  Bundle points = bundle_of(l, a->online);
  for (int p = 0; visit_point(l, &points, p); p++)
    for (int n = 0; n < 2 + (a->values != NULL); n++)
      remember(l, online_part(l->ir, a->online, n),
               n < 2 ? parts[n * a->rows + frame_of(l, a->row)->at] : current_results(a));
}

static bool delays_values(const Attention *a) { return a->values && a->m.plan->delays_values; }

static void attend_step(Attention *a, Stream *s, Node *hi) {
  Matrices *m = &a->m;
  Lowering *l = m->l;
  Ir *ir = l->ir;
  Node *slot = slot_of(s, s->counter);
  const Ring *queries = &m->rings[0], *keys = &m->rings[1];
  if (delays_values(a)) feed_rings(s, s->counter, 2, 3);
  m->plan->multiply(m, &a->scores, (Factor){queries, index_const(ir, 0)}, (Factor){keys, slot},
                    a->depth, true);
  if (delays_values(a)) {
    store_tile(m, a->values, slot);
    append(l, (Node){.op = OP_BARRIER});
  }
  m->plan->settle(m, &a->scores);
  run_one_step(l, (Loop){a->key, one_node(ir, a->score), true, .step = score_step, .context = a},
               start_of(s, s->counter), hi);
  Nodes weights = {NEW(l->arena, Node *, a->scores.cells.count), a->scores.cells.count, 0};
  for (int row = 0; a->online && row < a->rows; row++) weigh_row(a, row, weights);
  for (int n = 0; !a->online && n < weights.count; n++)
    weights.items[n] = get(l, a->scores.cells.items[n]);
  if (!a->values) return;
  if (a->online && m->plan->rescale) m->plan->rescale(m, &a->results, a->scales);
  m->plan->multiply(m, &a->results, (Factor){.values = weights}, (Factor){a->values, slot},
                    a->scores.columns, false);
  if (!m->plan->rescale) m->plan->settle(m, &a->results);
}

// Leaves the sums over all the keys in the cells and totals.
static void attend(Attention *a) {
  Matrices *m = &a->m;
  Blocks blocks = {0};
  bool is_blocked = m->plan->block_keys;
  if (is_blocked) {
    blocks.peaks = new_variables(m->l, a->rows, -INFINITY);
    blocks.totals = new_variables(m->l, a->rows, 0);
    blocks.cells = new_variables(m->l, a->results.cells.count, 0);
  }
  Node *lo = key_bound(a, false), *hi = key_bound(a, true);
  Stream s = open_stream(m, a->key, lo, hi, 1, m->ring_count - delays_values(a), 0);
  attend_step(a, &s, hi);
  if (is_blocked) end_block(a, &s, &blocks);
  close_stream(&s);
  if (is_blocked) {
    a->totals = blocks.totals.items;
    a->results.cells = blocks.cells;
  }
  if (a->values && m->plan->rescale) m->plan->settle(m, &a->results);
}

// A branch inside the loop would cost a copy of every sum in every step.
static void attend_either_way(Attention *a) {
  Lowering *l = a->m.l;
  Node *has_shortcut = a->m.plan->has_shortcut(&a->m), *arms[2];
  for (int arm = 0; arm < 2; arm++) {
    a->m.takes_shortcut = arm == 0;
    open_scope(l);
    attend(a);
    arms[arm] = close_scope(l);
  }
  append(l, (Node){.op = OP_IF, .imm = IS_LIKELY, ARGS(has_shortcut, arms[0], arms[1])});
}

// Computes before the loop the score's reads, quotients and math functions that need no key.
static void hoist_invariants(Lowering *l, Node *score) {
  Nodes nodes = all_nodes(l->arena, score);
  FOR_EACH (entry, nodes) {
    Node *node = *entry;
    bool is_costly = has_trait(node, MATH) || node->op == OP_READ || node->op == OP_DIV;
    if (!is_costly || !is_float(node->type) || node->uses & USES_GUARD || !is_bound(l, node))
      continue;
    Bundle points = bundle_of(l, node);
    for (int p = 0; visit_point(l, &points, p); p++)
      remember(l, node, get(l, new_variable(l, lower_value(l, node), 1)));
  }
}

static void start_online(Attention *a, Node *weight) {
  Lowering *l = a->m.l;
  Node *score = a->online->args[1];
  a->peaks = new_variables(l, a->rows, -INFINITY).items;
  a->totals = new_variables(l, a->rows, 0).items;
  a->scales = NEW(l->arena, Node *, a->rows);
  a->total_term = loosened(a, replace(l->ir, a->online->args[3], score, a->score_state));
  if (weight) a->weight_term = loosened(a, replace(l->ir, weight, score, a->score_state));
}

void lower_attention(Lowering *l, Node *over_keys) {
  Ir *ir = l->ir;
  Node *first = nodes_with_op(l->arena, over_keys->args[1], OP_FOLD).items[0], *operands[2],
       *second = term_with_values(over_keys), *weight = NULL;
  Attention a = {start_matrices(l, first->args[1]),
                 over_keys->op == OP_ONLINE ? over_keys : NULL,
                 NULL,
                 over_keys->args[0],
                 new_state(ir, "product"),
                 new_state(ir, "score")};
  Matrices *m = &a.m;
  TileShape shape = m->plan->attention;
  shape.row_warps = l->threads / WARP_THREADS;
  m->has_queries = true;
  sort_operands(ir, first->args[1], operands);
  a.row = add_ring(m, operands[0], first->args[0], 1)->side;
  add_ring(m, operands[1], first->args[0], shape.slots);
  a.rows = shape.warp_rows / 8;
  a.depth = (int)step_of(ir, first->args[0]);
  a.scores = new_sums(m, shape, shape.slice);
  if (second) {
    bool values_first = under_casts(second->args[0])->op == OP_STAGED;
    a.values = add_ring(m, second->args[!values_first], a.key, shape.slots);
    a.results = new_sums(m, shape, (int)step_of(ir, a.values->side));
    weight = unrounded(second->args[values_first], m->type);
  }
  if (a.online) start_online(&a, weight);
  a.score = replace(ir, a.online ? a.online->args[1] : weight, first, a.product_state);
  hoist_invariants(l, a.score);
  m->plan->open(m);
  (m->plan->has_shortcut ? attend_either_way : attend)(&a);
  if (a.online) {
    remember_online(&a);
    return;
  }
  Bundle points = bundle_of(l, over_keys);
  for (int p = 0; visit_point(l, &points, p); p++) remember(l, over_keys, current_results(&a));
}
