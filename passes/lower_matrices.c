// Lowers the folds that the scheduler gave to a matrix unit: a product, or an `online` whose score
// is one product and whose last term is another.
#include "passes/folds.h"
#include "passes/matrix.h"

#include <math.h>

static TileShape choose_shape(const Compilation *c, const char *name, TileShape usual,
                              const TileShape *others) {
  static const int numbers[MAX_OTHER_SHAPES] = {1, 2, 3, 4, 5};
  int count = 0;
  while (count < MAX_OTHER_SHAPES && others[count].slice) count++;
  int number = count ? knob(c, name, NULL, 0, (Settables){numbers, count}) : 0;
  return number ? others[number - 1] : usual;
}

const MatrixPlan *matrix_plan(const Compilation *c, Type type) {
  static const MatrixPlan *const plans[] = {[MATRIX_WARP] = &warp_matrices,
                                            [MATRIX_WIDE] = &wide_matrices,
                                            [MATRIX_COOPERATIVE_16] = &cooperative_matrices_16,
                                            [MATRIX_COOPERATIVE_8] = &cooperative_matrices_8};
  if (is_integer(type) && c->target->matrix_unit != MATRIX_WARP &&
      c->target->matrix_unit != MATRIX_WIDE)
    return NULL;
  if (type == T_F32 || !c->target->matrix_unit) return plain_plan(c->target, type);
  MatrixPlan *plan = arena_copy(&c->kernel->ir->arena, plans[c->target->matrix_unit], sizeof *plan);
  plan->product = choose_shape(c, "product-shape", plan->product, plan->other_products);
  plan->product.slice *= 2 / type_bytes(type);
  plan->attention = choose_shape(c, "attention-shape", plan->attention, plan->other_attentions);
  return plan;
}

int slot_bytes(const Matrices *m, const Ring *ring) {
  return ring->rows * (type_bytes(m->type) * ring->columns + m->plan->row_padding);
}

// Each 16 x 8 block is four cells in a row, as the instructions take them.
int cell_at(int columns, int row, int column, int lane) {
  return (row / 2 * (columns / 8) + column) * 4 + row % 2 * 2 + lane;
}

int row_dimension(Node *read, Node *row_index) {
  return position_in(subscripts_of(read), row_index);
}

Window window_of(Matrices *m, const Ring *ring) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Node *tensor = tensor_of(ring->read);
  int outer = row_dimension(ring->read, ring->along_fold ? ring->side : ring->level),
      last = tensor->count - 1;
  Node *stride = index_const(ir, 1), *room[2];
  for (int d = outer + 1; d <= last; d++)
    stride = times(ir, stride, lower_value(l, tensor->args[d]));
  for (int n = 0; n < 2; n++) {
    int d = n ? last : outer;
    room[n] = binary(ir, OP_SUB, convert(ir, T_I32, lower_value(l, tensor->args[d])),
                     convert(ir, T_I32, lower_value(l, subscripts_of(ring->read).items[d])));
  }
  return (Window){room[0], room[1], stride};
}

Node *unrounded(Node *weight, Type type) {
  if (type == T_F32) return weight;
  Node *half = weight->op == OP_CAST ? weight->args[0] : weight;
  return half->op == OP_CAST && half->type == type && half->args[0]->type == T_F32 ? half->args[0]
                                                                                   : NULL;
}

static Node *under_casts(Node *value) {
  return value->op == OP_CAST ? under_casts(value->args[0]) : value;
}

static int64_t step_of(Ir *ir, const Node *index) { return layout_of(ir, index).step->imm; }

static Ring *add_ring(Matrices *m, Node *operand, Node *level, int slots) {
  Node *staged = under_casts(operand), *read = staged->args[0];
  Ring ring = {read,           staged->count > 1 ? staged->args[1] : NULL,
               NULL,           level,
               .slots = slots, .start = m->bytes};
  FOR_ARGS (subscript, read, 1)
    if ((*subscript)->op == OP_INDEX && (*subscript)->count == 3 && *subscript != level)
      ring.side = *subscript;
  if (!ring.side) bug("lower", "a staged operand has only one tiled index");
  ring.along_fold = read->args[read->count - 1] == level;
  ring.rows = (int)step_of(m->ir, ring.along_fold ? ring.side : level);
  ring.columns = (int)step_of(m->ir, ring.along_fold ? level : ring.side);
  m->bytes += slots * slot_bytes(m, &ring);
  m->rings[m->ring_count] = ring;
  return &m->rings[m->ring_count++];
}

static Matrices start_matrices(Lowering *l, Node *product) {
  Type type = under_casts(product->args[1])->type;
  const MatrixPlan *plan = matrix_plan(l->c, type);
  if (!plan) bug("lower", "no matrix unit multiplies %s", type_name(type));
  return (Matrices){l, l->ir, plan, type,
                    .thread =
                        make(l->ir, (Node){.op = OP_THREAD, .type = T_I64, .imm = l->threads})};
}

static Sums new_sums(Matrices *m, TileShape shape, int columns) {
  Ir *ir = m->ir;
  Node *warp = binary_imm(ir, OP_DIV, m->thread, WARP_THREADS);
  Sums sums = {shape.warp_rows, columns,
               times_imm(ir, binary_imm(ir, OP_MOD, warp, shape.row_warps), shape.warp_rows),
               shape.column_warps == 1
                   ? index_const(ir, 0)
                   : times_imm(ir, binary_imm(ir, OP_DIV, warp, shape.row_warps), columns)};
  for (int n = 0; n < sums.rows * columns / WARP_THREADS; n++)
    PUSH(m->l->arena, sums.cells,
         new_variable(m->l, int_const(ir, is_integer(m->type) ? T_I32 : T_F32, 0), 1));
  if (m->plan->clear) m->plan->clear(m, &sums);
  return sums;
}

// A loop over slices of `index`, each of which needs a tile of the rings first..end. The rings
// before those are filled once.
typedef struct {
  Matrices *m;
  Node *index, *lo, *steps;
  int first, end, slots, ahead;
  Node *counter;
} Stream;

static Node *slot_of(const Stream *s, Node *step) {
  return convert(s->m->ir, T_I64,
                 binary_imm(s->m->ir, OP_REMAINDER, convert(s->m->ir, T_U32, step), s->slots));
}

static Node *start_of(const Stream *s, Node *step) {
  return plus(s->m->ir, s->lo, times_imm(s->m->ir, step, step_of(s->m->ir, s->index)));
}

static void feed(Stream *s, Node *step, int first, int end) {
  Matrices *m = s->m;
  Lowering *l = m->l;
  Frame *outer = l->frame;
  Ring *rings[COUNT_OF(m->rings)];
  int count = 0;
  for (int n = first; n < end; n++) {
    Ring *ring = rings[count++] = &m->rings[n];
    Node *indices[] = {ring->side, ring->level};
    for (int i = 0; i < 2; i++) {
      const Frame *frame = frame_of(l, indices[i]);
      push_value(l, indices[i],
                 indices[i] == s->index ? start_of(s, step)
                 : frame                ? frame->start
                                        : index_const(m->ir, 0));
    }
  }
  m->plan->feed(m, rings, count, slot_of(s, step), binary(m->ir, OP_LT, step, s->steps));
  l->frame = outer;
}

// Opens the loop's body, with its step's tiles in place.
static Stream open_stream(Matrices *m, Node *index, Node *lo, Node *hi, int first, int end,
                          int lag) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Node *span = greater(ir, minus(ir, hi, lo), index_const(ir, 0));
  Stream s = {m,
              index,
              lo,
              ceil_div(ir, span, index_const(ir, step_of(ir, index))),
              first,
              end,
              m->rings[first].slots};
  s.ahead = m->plan->feeds_registers ? 1 : s.slots - 1 - lag;
  for (int step = 0; step < s.ahead; step++) feed(&s, index_const(ir, step), step ? first : 0, end);
  s.counter = new_index(ir, "slice", index_const(ir, 0), s.steps);
  open_scope(l);
  if (m->plan->awaits_own_copies && s.ahead) m->plan->await(m, s.counter, s.slots, s.ahead - 1);
  append(l, (Node){.op = OP_BARRIER}); // everyone is done with the slot that is fed next
  feed(&s, plus_imm(ir, s.counter, s.ahead), first, end);
  if (!m->plan->awaits_own_copies || !s.ahead) m->plan->await(m, s.counter, s.slots, s.ahead);
  return s;
}

static void close_stream(Stream *s) {
  Node *body = close_scope(s->m->l);
  append(s->m->l, (Node){.op = OP_FOR, ARGS(s->counter, body, index_const(s->m->ir, 1))});
}

static Node *pair_of(Ir *ir, Node *low, Node *high) {
  return make(ir, (Node){.op = OP_VECTOR, .type = low->type, .lanes = 2, ARGS(low, high)});
}

static int current_cell(Lowering *l, const Sums *sums, const Node *row, const Node *column) {
  return cell_at(sums->columns, frame_of(l, row)->at, frame_of(l, column)->at, 0);
}

static Node *get_pair(Lowering *l, const Sums *sums, int cell) {
  Node *low = get(l, sums->cells.items[cell]);
  return pair_of(l->ir, low, get(l, sums->cells.items[cell + 1]));
}

// A product's operands, the one with the rows first.
static void sort_operands(Ir *ir, Node *product, Node *operands[2]) {
  bool first_has_rows = false;
  FOR_ARGS (subscript, under_casts(product->args[0])->args[0], 1)
    first_has_rows |= (*subscript)->op == OP_INDEX && (*subscript)->count == 3 &&
                      layout_of(ir, *subscript).lanes == 1 &&
                      !is_int(layout_of(ir, *subscript).threads, 1);
  operands[0] = product->args[!first_has_rows];
  operands[1] = product->args[first_has_rows];
}

void lower_matrix_product(Lowering *l, Node *fold) {
  Node *index = fold->args[0], *operands[2];
  Matrices m = start_matrices(l, fold->args[1]);
  TileShape shape = m.plan->product;
  sort_operands(l->ir, fold->args[1], operands);
  const Ring *a = add_ring(&m, operands[0], index, shape.slots),
             *b = add_ring(&m, operands[1], index, shape.slots);
  Sums sums = new_sums(&m, shape, shape.warp_columns);
  Node *lo = lower_value(l, lo_of(index));
  m.plan->open(&m);
  Stream s = open_stream(&m, index, lo, lower_value(l, hi_of(index)), 0, 2, m.plan->lag);
  Node *slot = slot_of(&s, s.counter);
  m.plan->multiply(&m, &sums, (Factor){a, slot}, (Factor){b, slot}, shape.slice, false);
  close_stream(&s);
  m.plan->settle(&m, &sums);
  Bundle points = bundle_of(l, fold);
  for (int p = 0; visit_point(l, &points, p); p++)
    remember(l, fold, get_pair(l, &sums, current_cell(l, &sums, a->side, b->side)));
}

typedef struct {
  Matrices m;
  Node *online, *row, *key;
  Node *product_state, *score_state; // stand for the first product and for the score
  Node *score;                       // in terms of the first of those
  Node *total_term, *weight_term;    // and of the second
  int depth;                         // of the first product
  Sums scores, results;
  int rows;
  Node **peaks, **totals; // variables for each of the thread's rows
  Node **scales;          // of those rows in this step
} Attention;

static Node *new_state(Ir *ir, const char *name) {
  return make(ir,
              (Node){.op = OP_STATE, .type = T_F32, .name = name, ARGS(real_const(ir, T_F32, 0))});
}

// Turns the products in the cells into scores, and those of keys out of range into -inf.
static void score_step(Lowering *l, void *context) {
  Attention *a = context;
  Ir *ir = l->ir;
  Bundle points = bundle_of(l, binary(ir, OP_ADD, a->row, a->key));
  for (int p = 0; visit_point(l, &points, p); p++) {
    int cell = current_cell(l, &a->scores, a->row, a->key);
    push_value(l, a->product_state, get_pair(l, &a->scores, cell));
    Node *score = choose(ir, in_range(l, frame_of(l, a->key)), lower_value(l, a->score),
                         real_const(ir, T_F32, -INFINITY));
    pop_frame(l);
    for (int lane = 0; lane < 2; lane++)
      set(l, a->scores.cells.items[cell + lane], one_lane(ir, score, lane));
  }
}

static Node *merge_in_row(Attention *a, Combiner combiner, Node *x, Node *y) {
  Matrices *m = &a->m;
  return combiner == COMBINE_MAX && m->plan->raise ? m->plan->raise(m, x, y)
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
  Nodes variables = {0};
  for (int n = 0; n < count; n++)
    PUSH(l->arena, variables, new_variable(l, real_const(l->ir, T_F32, value), 1));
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
    Node *peak = get(l, a->peaks[row]),
         *scale = rescaling(ir, get(l, blocks->peaks.items[row]), peak);
    set(l, blocks->peaks.items[row], peak);
    move_sum(l, blocks->totals.items[row], scale, a->totals[row]);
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

static void remember_results(Attention *a, Node *column) {
  Lowering *l = a->m.l;
  Node **parts = NEW(l->arena, Node *, 2 * a->rows);
  for (int row = 0; row < a->rows; row++) {
    parts[row] = get(l, a->peaks[row]);
    parts[a->rows + row] = across_row(a, COMBINE_SUM, get(l, a->totals[row]));
  }
  Bundle points = bundle_of(l, a->online);
  for (int p = 0; visit_point(l, &points, p); p++) {
    for (int n = 0; n < 3; n++) {
      Node *value = n < 2 ? parts[n * a->rows + frame_of(l, a->row)->at]
                          : get_pair(l, &a->results, current_cell(l, &a->results, a->row, column));
      remember(l, make(l->ir, (Node){.op = OP_PICK, .type = T_F32, .imm = n, ARGS(a->online)}),
               value);
    }
  }
}

static void attend_step(Attention *a, Stream *s, Node *hi) {
  Matrices *m = &a->m;
  Lowering *l = m->l;
  Ir *ir = l->ir;
  Node *slot = slot_of(s, s->counter);
  const Ring *queries = &m->rings[0], *keys = &m->rings[1], *values = &m->rings[2];
  if (m->plan->delays_values) feed(s, s->counter, 2, 3);
  m->plan->multiply(m, &a->scores, (Factor){queries, index_const(ir, 0)}, (Factor){keys, slot},
                    a->depth, true);
  if (m->plan->delays_values) {
    store_tile(m, values, slot);
    append(l, (Node){.op = OP_BARRIER});
  }
  m->plan->settle(m, &a->scores);
  run_one_step(l, (Loop){a->key, one_node(ir, a->score), true, .step = score_step, .context = a},
               start_of(s, s->counter), hi);
  Nodes weights = {NEW(l->arena, Node *, a->scores.cells.count), a->scores.cells.count, 0};
  for (int row = 0; row < a->rows; row++) weigh_row(a, row, weights);
  if (m->plan->rescale) m->plan->rescale(m, &a->results, a->scales);
  m->plan->multiply(m, &a->results, (Factor){.values = weights}, (Factor){values, slot},
                    a->scores.columns, false);
  if (!m->plan->rescale) m->plan->settle(m, &a->results);
}

// Leaves the sums over all the keys in the cells and totals.
static void attend(Attention *a) {
  Matrices *m = &a->m;
  Blocks blocks = {0};
  if (m->plan->block_keys) {
    blocks.peaks = new_variables(m->l, a->rows, -INFINITY);
    blocks.totals = new_variables(m->l, a->rows, 0);
    blocks.cells = new_variables(m->l, a->results.cells.count, 0);
  }
  Node *lo = key_bound(a, false), *hi = key_bound(a, true);
  Stream s = open_stream(m, a->key, lo, hi, 1, 3 - m->plan->delays_values, 0);
  attend_step(a, &s, hi);
  if (blocks.cells.count) end_block(a, &s, &blocks);
  close_stream(&s);
  if (blocks.cells.count) {
    a->totals = blocks.totals.items;
    a->results.cells = blocks.cells;
  }
  if (m->plan->rescale) m->plan->settle(m, &a->results);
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

// Computes the score's math functions of sizes and scalars before the loop.
static void hoist_invariants(Lowering *l, Node *score) {
  Nodes nodes = all_nodes(l->arena, score);
  FOR_EACH (node, nodes)
    if (has_trait(*node, MATH) && !(*node)->free_count && !(*node)->uses)
      remember(l, *node, get(l, new_variable(l, lower_value(l, *node), 1)));
}

void lower_matrix_attention(Lowering *l, Node *online) {
  Ir *ir = l->ir;
  Node *first = nodes_with_op(l->arena, online->args[1], OP_FOLD).items[0],
       *second = online->args[4], *operands[2];
  Attention a = {start_matrices(l, first->args[1]),
                 online,
                 NULL,
                 online->args[0],
                 new_state(ir, "product"),
                 new_state(ir, "score")};
  Matrices *m = &a.m;
  TileShape shape = m->plan->attention;
  shape.row_warps = l->threads / WARP_THREADS;
  sort_operands(ir, first->args[1], operands);
  bool values_first = under_casts(second->args[0])->op == OP_STAGED;
  const Ring *queries = add_ring(m, operands[0], first->args[0], 1);
  add_ring(m, operands[1], first->args[0], shape.slots);
  const Ring *values = add_ring(m, second->args[!values_first], a.key, shape.slots);
  a.row = queries->side;
  a.rows = shape.warp_rows / 8;
  a.score = replace(ir, online->args[1], first, a.product_state);
  a.scores = new_sums(m, shape, shape.slice);
  a.results = new_sums(m, shape, (int)step_of(ir, values->side));
  a.peaks = NEW(l->arena, Node *, a.rows);
  a.scales = NEW(l->arena, Node *, a.rows);
  a.totals = NEW(l->arena, Node *, a.rows);
  for (int row = 0; row < a.rows; row++) {
    a.peaks[row] = new_variable(l, real_const(ir, T_F32, -INFINITY), 1);
    a.totals[row] = new_variable(l, real_const(ir, T_F32, 0), 1);
  }
  a.depth = (int)step_of(ir, first->args[0]);
  a.total_term = replace(ir, online->args[3], online->args[1], a.score_state);
  a.weight_term =
      replace(ir, unrounded(second->args[values_first], m->type), online->args[1], a.score_state);
  if (m->type != T_F32 && !l->c->target->has_tight_exp2) {
    a.total_term = rewrite(ir, a.total_term, loosen_exp, ir);
    a.weight_term = rewrite(ir, a.weight_term, loosen_exp, ir);
  }
  hoist_invariants(l, a.score);
  m->plan->open(m);
  (m->plan->has_shortcut ? attend_either_way : attend)(&a);
  remember_results(&a, values->side);
}
