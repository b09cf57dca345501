// Lowers a fold at all its points at once: one loop, and accumulators for each point.
#include "passes/folds.h"
#include "passes/lower.h"

#include <math.h>

// With this many points, the points alone keep a processor's arithmetic units busy.
enum { ENOUGH_CHAINS = 8 };

typedef struct {
  Node *root;
  Reduction reduction;
  Nodes levels; // the folds of the chain
  Node *operand;
  Bundle points;
  int level, blocked_level, ways, lanes;
  bool is_scalar;
  Tuple *accumulators; // `ways` for each point
  Tuple *totals;       // for each point, the blocks so far
  Node *steps;         // since the last block ended
} Folding;

Node *run_after(Lowering *l, Node *after) {
  bool was_cold = l->is_cold;
  l->is_cold = false;
  push_frame(l, (Frame){.is_boundary = true});
  lower_statements(l, after->args[0]);
  pop_frame(l);
  l->is_cold = was_cold;
  return after->args[1];
}

// The place -1, which stands for none, is the last when taken as unsigned.
static Tuple merge_best(Ir *ir, const Reduction *r, Tuple a, Tuple b) {
  Type type = unsigned_type(type_bytes(a.parts[1]->type));
  Node *is_earlier =
      binary(ir, OP_LT, convert(ir, type, b.parts[1]), convert(ir, type, a.parts[1]));
  Node *ties =
      binary(ir, OP_AND, unary(ir, OP_NOT, is_better(ir, r->combiner, a.parts[0], b.parts[0])),
             is_earlier);
  Node *takes = binary(ir, OP_OR, is_better(ir, r->combiner, b.parts[0], a.parts[0]), ties);
  return (Tuple){
      {choose(ir, takes, b.parts[0], a.parts[0]), choose(ir, takes, b.parts[1], a.parts[1])}};
}

// While every score is -inf, there is nothing to scale by.
Node *usable_peak(Ir *ir, Node *peak) {
  return choose(ir, binary(ir, OP_EQ, peak, real_const(ir, peak->type, -INFINITY)),
                int_const(ir, peak->type, 0), peak);
}

Node *rescaling(Ir *ir, Node *old_peak, Node *peak) {
  return unary(ir, OP_EXP, binary(ir, OP_SUB, old_peak, usable_peak(ir, peak)));
}

static Tuple merge_online(Ir *ir, const Reduction *r, Tuple a, Tuple b) {
  Tuple both = {{binary(ir, OP_MAX, a.parts[0], b.parts[0])}};
  for (int n = 1; n < r->width; n++)
    both.parts[n] =
        binary(ir, OP_ADD, binary(ir, OP_MUL, a.parts[n], rescaling(ir, a.parts[0], both.parts[0])),
               binary(ir, OP_MUL, b.parts[n], rescaling(ir, b.parts[0], both.parts[0])));
  return both;
}

// Whether the term at the current point is one of the fold's.
static Node *term_counts(Lowering *l, const Folding *f) {
  Node *counts = bool_const(l->ir, true);
  FOR_EACH (level, f->levels)
    counts = binary(l->ir, OP_AND, counts, in_range(l, frame_of(l, (*level)->args[0])));
  return counts;
}

static Node *add_term(Lowering *l, Node *sum, Node *term) {
  if (term->op == OP_SELECT && !term->args[0]->uses && is_int(lower_value(l, term->args[0]), 1))
    term = term->args[1];
  // A GPU then skips the multiply-add, at no cost.
  if (term->op == OP_SELECT && l->threads > 1 && !(term->uses & USES_GUARD) &&
      term->args[1]->op == OP_MUL && term->args[2] == int_const(l->ir, term->type, 0) &&
      !(term->uses & USES_LOOP))
    return choose(l->ir, lower_value(l, term->args[0]), add_term(l, sum, term->args[1]), sum);
  if (term->op != OP_MUL || !is_float(term->type))
    return binary(l->ir, OP_ADD, sum, lower_value(l, term));
  Node *a = lower_value(l, term->args[0]);
  return fused(l->ir, a, lower_value(l, term->args[1]), sum);
}

// Whether the term is a product of loads that each give zero past the end of the fold.
static bool vanishes_past_end(Lowering *l, const Folding *f, Node *term) {
  if (term->op == OP_MUL)
    return vanishes_past_end(l, f, term->args[0]) && vanishes_past_end(l, f, term->args[1]);
  if (term->op == OP_CAST) term = term->args[0];
  bool vanishes = term->op == OP_READ && term->kind == SAFE && tensor_of(term)->kind != ROLE_HOST;
  FOR_EACH (level, f->levels)
    vanishes = vanishes && depends_on(term, (*level)->args[0]) &&
               !frame_of(l, (*level)->args[0])->is_clamped;
  return vanishes;
}

static void accumulate(Lowering *l, Folding *f, Tuple into) {
  Ir *ir = l->ir;
  Combiner combiner = f->reduction.combiner;
  Node *counts = term_counts(l, f), *old = get(l, into.parts[0]), *next;
  if (combiner == COMBINE_SUM) {
    next = add_term(l, old, f->operand);
    if (l->worker && !l->loads_freely && counts->lanes == 1 && vanishes_past_end(l, f, f->operand))
      counts = bool_const(ir, true);
  } else if (combiner < COMBINE_ARGMAX) {
    next = combine(ir, combiner, old, lower_value(l, f->operand));
  } else {
    Node *index = f->root->args[0];
    next = lower_value(l, f->operand);
    counts = binary(ir, OP_AND, counts, is_better(ir, combiner, next, old));
    Node *place = minus(ir, lower_value(l, index), lower_value(l, lo_of(index)));
    place = convert(ir, into.parts[1]->type, place);
    set(l, into.parts[1], choose(ir, counts, place, get(l, into.parts[1])));
  }
  set(l, into.parts[0], choose(ir, counts, next, old));
}

// One step raises the peak over all the copies, and so rescales the sums only once.
static void accumulate_online(Lowering *l, Folding *f, Bundle *copies, Tuple into) {
  Ir *ir = l->ir;
  Node *old = get(l, into.parts[0]), *peak = old, *sums[MAX_PARTS];
  for (int c = 0; visit_point(l, copies, c); c++)
    peak =
        choose(ir, term_counts(l, f), binary(ir, OP_MAX, peak, lower_value(l, f->operand)), peak);
  for (int n = 1; n < f->reduction.width; n++)
    sums[n] = binary(ir, OP_MUL, get(l, into.parts[n]), rescaling(ir, old, peak));
  push_value(l, f->root->args[2], usable_peak(ir, peak));
  for (int c = 0; visit_point(l, copies, c); c++)
    for (int n = 1; n < f->reduction.width; n++)
      sums[n] = choose(ir, term_counts(l, f), add_term(l, sums[n], f->root->args[2 + n]), sums[n]);
  pop_frame(l);
  set(l, into.parts[0], peak);
  for (int n = 1; n < f->reduction.width; n++) set(l, into.parts[n], sums[n]);
}

static Bundle copies_of_chain(Lowering *l, const Folding *f) {
  Bundle copies = {.count = 1};
  FOR_EACH (level, f->levels) {
    Frame *frame = frame_of(l, (*level)->args[0]);
    if (frame->copies == 1) continue;
    copies.frames[copies.frame_count++] = frame;
    copies.count *= frame->copies;
  }
  return copies;
}

static void run_level(Lowering *l, Folding *f);

static void fold_step(Lowering *l, void *context) {
  Folding *f = context;
  Node *inner = f->levels.items[f->level]->args[1];
  if (f->level + 1 < f->levels.count) {
    if (inner->op == OP_AFTER) run_after(l, inner);
    f->level++;
    run_level(l, f);
    f->level--;
    return;
  }
  Bundle copies = copies_of_chain(l, f);
  if (f->root->op == OP_ONLINE) {
    for (int p = 0; visit_point(l, &f->points, p); p++)
      accumulate_online(l, f, &copies, f->accumulators[p]);
    return;
  }
  for (int c = 0; visit_point(l, &copies, c); c++)
    for (int p = 0; visit_point(l, &f->points, p); p++)
      accumulate(l, f, f->accumulators[p * f->ways + c % f->ways]);
}

// Empties the point's accumulators of their sums, and gives its totals with those added. An online
// fold's totals are scaled by the peak of their last block.
static Tuple drain(Lowering *l, const Folding *f, int point) {
  Ir *ir = l->ir;
  const Tuple *accumulators = &f->accumulators[(ptrdiff_t)point * f->ways];
  bool is_online = f->root->op == OP_ONLINE;
  Tuple totals = get_tuple(l, &f->reduction, f->totals[point]);
  Node *old_peak = totals.parts[0];
  if (is_online) totals.parts[0] = get(l, accumulators->parts[0]);
  for (int n = is_online; n < f->reduction.width; n++) {
    Node *block = NULL;
    for (int way = 0; way < f->ways; way++) {
      Node *variable = accumulators[way].parts[n], *part = get(l, variable);
      block = block ? binary(ir, OP_ADD, block, part) : part;
      set(l, variable, int_const(ir, variable->type, 0));
    }
    if (is_online)
      totals.parts[n] =
          binary(ir, OP_MUL, totals.parts[n], rescaling(ir, old_peak, totals.parts[0]));
    totals.parts[n] = binary(ir, OP_ADD, totals.parts[n], block);
  }
  return totals;
}

// Float sums are blocked, so that a long one does not add small terms to a large total.
static void end_block(Lowering *l, void *context, Node *steps) {
  Folding *f = context;
  Ir *ir = l->ir;
  Node *is_due = bool_const(ir, true);
  if (f->blocked_level > 0) {
    steps = plus(ir, get(l, f->steps), steps);
    is_due = binary(ir, OP_LE, index_const(ir, BLOCK_STEPS), steps);
    set(l, f->steps, choose(ir, is_due, index_const(ir, 0), steps));
  }
  open_scope(l);
  for (int p = 0; p < f->points.count; p++)
    set_tuple(l, &f->reduction, f->totals[p], drain(l, f, p));
  close_branch(l, is_due);
}

static Loop loop_of(Lowering *l, Folding *f) {
  Node *level = f->levels.items[f->level];
  Nodes contents = level->op == OP_ONLINE
                       ? joined(l->ir, one_node(l->ir, f->operand), args_from(level, 3))
                       : args_from(level, 1);
  bool is_last = f->level == f->levels.count - 1;
  // Most steps of a range that data decides are its last, so they are all masked.
  Spread spread = layout_of(l->ir, level->args[0]).spread;
  bool is_masked = spread == SPREAD_ONCE || spread == SPREAD_MASKED || hi_of(level->args[0])->uses;
  return (Loop){level->args[0],
                contents,
                is_last && !is_masked,
                f->is_scalar,
                false,
                fold_step,
                f->level == f->blocked_level ? end_block : NULL,
                f};
}

static void run_level(Lowering *l, Folding *f) { run_loop(l, loop_of(l, f)); }

// The innermost level that may take many steps, or -1 if the whole chain is short.
static int find_blocked_level(Lowering *l, const Folding *f) {
  double steps = 1;
  if (f->root->op == OP_FOLD && (f->root->kind != COMBINE_SUM || !is_float(f->root->type)))
    return -1;
  // Totals would double a tile's registers, so the scheduler tiles only sums of a moderate length.
  FOR_EACH (level, f->levels)
    if ((*level)->args[1]->op == OP_AFTER) return -1;
  for (int level = f->levels.count - 1; level >= 0; level--) {
    Node *index = f->levels.items[level]->args[0];
    Layout layout = layout_of(l->ir, index);
    if (layout.spread == SPREAD_ONCE || layout.spread == SPREAD_FEW) continue;
    steps *= ceil((double)length_of(l->ir, index)->range.hi / (double)layout.step->range.lo);
    if (steps > 2 * BLOCK_STEPS || steps < 0) return level;
  }
  return -1;
}

static Tuple *new_tuples(Lowering *l, const Folding *f, Tuple initial, int count) {
  Tuple *tuples = NEW(l->arena, Tuple, count);
  for (int t = 0; t < count; t++)
    for (int n = 0; n < f->reduction.width; n++)
      tuples[t].parts[n] = new_variable(l, initial.parts[n], f->lanes);
  return tuples;
}

static Folding start_folding(Lowering *l, Node *root, Reduction reduction) {
  Ir *ir = l->ir;
  Folding f = {root, reduction, .operand = root, .points = bundle_of(l, root), .ways = 1};
  do {
    PUSH(l->arena, f.levels, f.operand);
    f.operand = f.operand->args[1];
    if (f.operand->op == OP_AFTER && continues_chain(root, f.operand->args[1]))
      f.operand = f.operand->args[1];
  } while (continues_chain(root, f.operand));
  Layout last = layout_of(ir, f.levels.items[f.levels.count - 1]->args[0]);
  // A value has the lanes of one index at most.
  f.is_scalar = f.points.lanes > 1;
  f.lanes = f.is_scalar ? f.points.lanes : last.lanes;
  if (root->op == OP_FOLD && l->threads == 1 && f.points.count * last.copies <= ENOUGH_CHAINS &&
      !reduction.merge)
    f.ways = last.copies;
  Type place = length_of(ir, root->args[0])->range.hi <= INT32_MAX ? T_I32 : T_I64;
  Tuple empty = {{identity_of(ir, reduction.combiner, f.operand->type)}};
  for (int n = 1; n < reduction.width; n++)
    empty.parts[n] =
        root->op == OP_FOLD ? int_const(ir, place, -1) : int_const(ir, f.operand->type, 0);
  f.accumulators = new_tuples(l, &f, empty, f.points.count * f.ways);
  f.blocked_level = find_blocked_level(l, &f);
  if (f.blocked_level > 0) f.steps = new_variable(l, index_const(ir, 0), 1);
  if (f.blocked_level >= 0) f.totals = new_tuples(l, &f, empty, f.points.count);
  return f;
}

// The threads agree on the peak first, so that each rescales its sums only once.
static void merge_online_threads(Lowering *l, const Folding *f, Layout layout, Tuple *results) {
  int count = f->points.count, width = f->reduction.width - 1;
  Tuple *peaks = arena_copy(l->arena, results, sizeof *results * (size_t)count);
  Tuple *sums = NEW(l->arena, Tuple, count);
  merge_threads(l, &(Reduction){1, COMBINE_MAX, NULL}, layout, peaks, count);
  for (int p = 0; p < count; p++)
    for (int n = 0; n < width; n++)
      sums[p].parts[n] = binary(l->ir, OP_MUL, results[p].parts[1 + n],
                                rescaling(l->ir, results[p].parts[0], peaks[p].parts[0]));
  merge_threads(l, &(Reduction){width, COMBINE_SUM, NULL}, layout, sums, count);
  for (int p = 0; p < count; p++)
    for (int n = 0; n <= width; n++)
      results[p].parts[n] = n ? sums[p].parts[n - 1] : peaks[p].parts[0];
}

static Node *shift_of(Ir *ir, const Node *power) {
  return is_const(power)       ? index_const(ir, __builtin_ctzll((uint64_t)power->imm))
         : power->op == OP_SHL ? power->args[1]
                               : NULL;
}

// If the outer index's threads lie next to the inner one's, makes its layout stand for them all.
static bool join_layouts(Ir *ir, Layout *outer, Layout inner) {
  Node *a = shift_of(ir, outer->threads), *b = shift_of(ir, inner.threads);
  if (!a || !b || !is_int(inner.spacing, 1) || outer->spacing != inner.threads) return false;
  outer->threads = binary(ir, OP_SHL, inner.spacing, plus(ir, a, b));
  outer->spacing = inner.spacing;
  return true;
}

// What the thread has found at each point.
static Tuple *own_results(Lowering *l, Folding *f) {
  Tuple *results = NEW(l->arena, Tuple, f->points.count);
  for (int p = 0; p < f->points.count; p++) {
    Node **parts = results[p].parts;
    if (f->blocked_level >= 0) {
      results[p] = f->blocked_level ? drain(l, f, p) : get_tuple(l, &f->reduction, f->totals[p]);
    } else {
      results[p] = get_tuple(l, &f->reduction, f->accumulators[(ptrdiff_t)p * f->ways]);
      for (int way = 1; way < f->ways; way++)
        parts[0] = combine(l->ir, f->reduction.combiner, parts[0],
                           get(l, f->accumulators[p * f->ways + way].parts[0]));
    }
    if (!f->is_scalar) results[p] = merge_lanes(l->ir, &f->reduction, results[p]);
  }
  return results;
}

static Tuple *run_folding(Lowering *l, Folding *f) {
  run_level(l, f);
  Tuple *results = own_results(l, f);
  for (int level = 0; level < f->levels.count; level++) {
    Layout layout = layout_of(l->ir, f->levels.items[level]->args[0]);
    if (level + 1 < f->levels.count &&
        join_layouts(l->ir, &layout, layout_of(l->ir, f->levels.items[level + 1]->args[0])))
      level++;
    if (f->root->op == OP_ONLINE && !is_int(layout.threads, 1))
      merge_online_threads(l, f, layout, results);
    else
      merge_threads(l, &f->reduction, layout, results, f->points.count);
  }
  return results;
}

typedef struct {
  LIST(Folding) sums;
} Together;

static void step_together(Lowering *l, void *context) {
  FOR_EACH (f, ((Together *)context)->sums) fold_step(l, f);
}

static void end_blocks(Lowering *l, void *context, Node *steps) {
  FOR_EACH (f, ((Together *)context)->sums) end_block(l, f, steps);
}

// Sums that share an index run in one loop, which loads their terms once and together. One
// that reads what the stage writes must wait for its turn.
static bool lower_sums_together(Lowering *l, Node *first) {
  Ir *ir = l->ir;
  Nodes sums = {0};
  FOR_EACH (sum, l->folds)
    if ((*sum)->args[0] == first->args[0] && is_plain_sum(*sum) && sums.count < MAX_PARTS &&
        !is_volatile(l, *sum) &&
        same_nodes((Nodes){(*sum)->free, (*sum)->free_count, 0},
                   (Nodes){first->free, first->free_count, 0}))
      PUSH(l->arena, sums, *sum);
  if (sums.count < 2 || position_in(sums, first) < 0) return false;
  Together all = {0};
  FOR_EACH (sum, sums)
    PUSH(l->arena, all.sums, start_folding(l, *sum, (Reduction){1, COMBINE_SUM, NULL}));
  Loop loop = loop_of(l, all.sums.items);
  for (int n = 1; n < sums.count; n++)
    loop.contents = joined(ir, loop.contents, args_from(sums.items[n], 1));
  loop.step = step_together;
  loop.end_block = loop.end_block ? end_blocks : NULL;
  loop.context = &all;
  run_loop(l, loop);
  Bundle points = bundle_of(l, first);
  Tuple *totals = NEW(l->arena, Tuple, points.count);
  for (int n = 0; n < sums.count; n++) {
    Tuple *own = own_results(l, &all.sums.items[n]);
    for (int p = 0; p < points.count; p++) totals[p].parts[n] = own[p].parts[0];
  }
  merge_threads(l, &(Reduction){sums.count, COMBINE_SUM, NULL}, layout_of(ir, first->args[0]),
                totals, points.count);
  for (int p = 0; visit_point(l, &points, p); p++)
    for (int n = 0; n < sums.count; n++) remember(l, sums.items[n], totals[p].parts[n]);
  return true;
}

void lower_fold(Lowering *l, Node *node) {
  Ir *ir = l->ir;
  if (lower_sums_together(l, node)) return;
  bool finds_place = node->kind >= COMBINE_ARGMAX;
  Folding f = start_folding(
      l, node, (Reduction){1 + finds_place, node->kind, finds_place ? merge_best : NULL});
  Tuple *results = run_folding(l, &f);
  for (int p = 0; visit_point(l, &f.points, p); p++) {
    Node *value = results[p].parts[finds_place], *index = node->args[0];
    if (finds_place) {
      value = convert(ir, T_I64, value);
      // If nothing beat the identity, the first is as good as any.
      Node *place = plus(ir, greater(ir, value, index_const(ir, 0)), lower_value(l, lo_of(index)));
      value = choose(ir, lower_value(l, is_nonempty(ir, index)), place, index_const(ir, -1));
    }
    remember(l, node, value);
  }
}

void lower_online(Lowering *l, Node *online) {
  Ir *ir = l->ir;
  Folding f = start_folding(l, online, (Reduction){online->count - 2, COMBINE_MAX, merge_online});
  Tuple *results = run_folding(l, &f);
  for (int p = 0; visit_point(l, &f.points, p); p++)
    for (int n = 0; n < f.reduction.width; n++)
      remember(l, online_part(ir, online, n), results[p].parts[n]);
}
