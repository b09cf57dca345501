// Schedules for a GPU the folds over keys whose terms follow from a score, which is a contraction
// of a query with a key. The scores are never stored, with or without a matrix unit. A softmax and
// the product of its weights with values take one pass. If the weights are rounded only after they
// are normalised, a first pass finds each row's maximum and total, and a second finds the scores
// again.
#include "passes/stager.h"

#include <math.h>

// Tasks whose keys and values fit in the second cache together. Tuned on an H100.
enum { RUN_TASKS = 512 };
enum { MAX_SWEEPS = 2 };

// What a sweep over the keys multiplies: queries by keys, and then the rounded weights by values,
// if it has any.
typedef struct {
  Node *over_keys; // an `online`, or a plain sum
  Node *score, *row, *column, *depth;
  Node *queries, *keys, *values;
  bool is_conditional;
} Products;

typedef struct {
  Stager st;
  Group g;
  Products p;
  TileShape shape;
  Node *exact; // if not NULL, the statement to compute again where its result is NaN
} Sweep;

typedef struct {
  Sweep *items;
  int count;  // 0 if the group cannot be done so
  Node *fits; // the condition on sizes and addresses
} Sweeps;

static bool depends_only_on_score(Ir *ir, Node *term, Node *online) {
  Node *rest = replace(ir, term, online->args[1], online->args[2]);
  return rest->free_count == 1 && !rest->uses;
}

static bool find_values(Ir *ir, Products *p, Node *term) {
  Node *online = p->over_keys->op == OP_ONLINE ? p->over_keys : NULL;
  if (term->op != OP_MUL) return false;
  bool values_first = operand_read(term->args[0]) != NULL;
  Node *weight = term->args[values_first], *read = operand_read(term->args[!values_first]);
  if (!read || !unrounded(weight, read->type)) return false;
  p->values = term->args[!values_first];
  if (!online) p->score = weight;
  return online ? depends_only_on_score(ir, weight, online) : p->over_keys->kind == COMBINE_SUM;
}

static bool find_products(Ir *ir, const Group *g, Products *p) {
  FoldSites sites = folds_in(ir, root_of(g)->each);
  if (sites.count != 2 || nodes_with_op(&ir->arena, root_of(g)->each, OP_LOOP).count) return false;
  const FoldSite *outer = &sites.items[0], *inner = &sites.items[1];
  Node *key = outer->node->args[0], *first = inner->operand, *term = term_with_values(outer->node);
  if (first->op != OP_MUL || inner->chain.count != 1 || inner->node->op != OP_FOLD ||
      inner->node->kind != COMBINE_SUM || inner->is_shared || outer->node->count > 5 ||
      outer->operand->type != T_F32 || outer->chain.count != 1 || !depends_on(inner->node, key))
    return false;
  bool keys_first = mentions(ir, first->args[0], key);
  *p = (Products){outer->node,
                  outer->operand,
                  .depth = inner->chain.items[0],
                  .queries = first->args[keys_first],
                  .keys = first->args[!keys_first],
                  .is_conditional = outer->is_conditional || inner->is_conditional};
  if (term && !find_values(ir, p, term)) return false;
  FOR_EACH (axis, g->axes) {
    bool has_values = term && mentions(ir, p->values, *axis);
    if (mentions(ir, p->queries, *axis) && !mentions(ir, p->keys, *axis) && !has_values)
      p->row = *axis;
    if (has_values && !depends_on(p->score, *axis)) p->column = *axis;
  }
  return p->row && (p->column || !term) && !mentions(ir, p->queries, key) &&
         p->score->uses & USES_LOOP &&
         (outer->node->op == OP_FOLD ||
          depends_only_on_score(ir, outer->node->args[3], outer->node));
}

// A test for -inf does not count, since it only decides whether the sums are NaN.
static bool needs_true_peak(Ir *ir, Node *each, Node *online) {
  Node *peak = online_part(ir, online, 0);
  Node *test = binary(ir, OP_EQ, peak, real_const(ir, T_F32, -INFINITY));
  Nodes nodes = all_nodes(&ir->arena, each);
  FOR_EACH (node, nodes)
    if (*node != test && position_in(args_from(*node, 0), peak) >= 0) return true;
  return false;
}

// Whether the value never falls as the index grows; or without `rises`, whether it never rises.
static bool is_monotonic(Ir *ir, Node *value, Node *index, bool rises) {
  Node *varying, *rest;
  if (!is_tame(ir, value)) return false;
  split_terms(ir, value, one_node(ir, index), &varying, &rest);
  Nodes atoms = atoms_of(ir, varying);
  FOR_EACH (item, atoms) {
    Node *atom = *item, **args = atom->args;
    Linear form;
    if (!linear_in(ir, varying, atom, &form) || !is_const(form.coefficient)) return false;
    bool must_rise = rises == (form.coefficient->imm > 0);
    bool keeps_order = atom->op == OP_MIN || atom->op == OP_MAX ||
                       (atom->op == OP_DIV && is_const(args[1]) && args[1]->imm > 0);
    if (atom == index ? !must_rise : !keeps_order) return false;
    for (int n = 0; keeps_order && n < 2; n++)
      if (!is_monotonic(ir, args[n], index, must_rise)) return false;
  }
  return true;
}

// A tile takes its keys from the bounds at its first and last rows.
static bool is_widest_at_ends(Ir *ir, Node *bound, Node *row) {
  return !bound->uses &&
         (is_monotonic(ir, bound, row, true) || is_monotonic(ir, bound, row, false));
}

static void replace_in_sweep(Ir *ir, Sweep *w, Node *from, Node *to) {
  root_of(&w->g)->each = replace(ir, root_of(&w->g)->each, from, to);
  if (!find_products(ir, &w->g, &w->p)) bug("schedule", "attention has lost its products");
}

// A mask that data decides, such as each sequence's length, bounds the keys if a tile's rows agree.
static void skip_masked_keys(Ir *ir, Sweep *w) {
  Node *online = w->p.over_keys;
  Nodes own = w->p.column ? NODES(w->p.row, w->p.column) : NODES(w->p.row);
  if (online->op == OP_ONLINE)
    replace_in_sweep(ir, w, online, without_masked_scores(ir, online, own));
}

static bool is_nan_with(const Node *value, const Node *part, int depth) {
  Op op = value->op;
  bool passes_nan = op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_DIV || op == OP_FMA ||
                    op == OP_NEG || op == OP_CAST || op == OP_MAX || op == OP_MIN;
  for (int n = 0; depth && passes_nan && is_float(value->type) && n < value->count; n++)
    if (is_nan_with(value->args[n], part, depth - 1)) return true;
  return value == part;
}

// A tile multiplies the values beyond a row's range by zero, which gives NaN if one is not finite.
// The language allows that for a mask, but not for a range that the user wrote. There each result
// that is NaN is computed again, term by term. Returns false if the results would not show it.
static bool allow_for_range(Ir *ir, Sweep *w) {
  enum { MAX_DEPTH = 8 };
  Node *each = root_of(&w->g)->each, *write = first_write(each), *over_keys = w->p.over_keys,
       *key = over_keys->args[0], *read = operand_read(w->p.values);
  int d = row_dimension(read, key);
  if (d < 0 || key->imm || covers(ir, key, tensor_of(read)->args[d])) return d >= 0;
  Node *sum = over_keys->op == OP_FOLD ? over_keys : online_part(ir, over_keys, 2);
  if (writes_of(each).count > 1 || !is_nan_with(value_of(write), sum, MAX_DEPTH) ||
      !is_int(write->args[2], 1) || write->imm != SAFE ||
      position_in(tensors_read(&ir->arena, each), tensor_of(write)) >= 0)
    return false;
  FOR_ARGS (index, each, 1)
    if (!can_be_extent(*index, indices_of(each))) return false;
  w->exact = each;
  // An empty range may lie anywhere.
  Node *extent = tensor_of(read)->args[d], *zero = index_const(ir, 0);
  Node inside = *remake(ir, key,
                        (Node *[]){lesser(ir, greater(ir, lo_of(key), zero), extent),
                                   greater(ir, lesser(ir, hi_of(key), extent), zero)});
  inside.imm = IS_NARROWED;
  replace_in_sweep(ir, w, key, make(ir, inside));
  return true;
}

// Fewer rows waste less at both ends of a window, and let more groups share a multiprocessor.
static TileShape attention_shape(const Stager *st, Node *each, const Products *p, int width) {
  TileShape shape = st->plan->attention;
  bool is_small = width == PANEL_COLUMNS || depends_on(lo_of(p->over_keys->args[0]), p->row);
  if (st->plan->few_warps && switch_knob(st->s->c, "few-warps", each, is_small))
    shape.row_warps = st->plan->few_warps;
  return shape;
}

static bool plan_sweep(Scheduler *s, Sweep *w, int width) {
  Ir *ir = s->ir;
  Stager *st = &w->st;
  Products *p = &w->p;
  Node *each = root_of(&w->g)->each;
  if (!find_products(ir, &w->g, p) || !start_staging(st, s, &w->g, p->keys) || p->depth->imm ||
      is_integer(st->type) || !is_int(lo_of(p->depth), 0))
    return false;
  if (st->plan->raise && p->values && p->over_keys->op == OP_ONLINE &&
      needs_true_peak(ir, each, p->over_keys))
    return false;
  Node *key = p->over_keys->args[0];
  if (!is_widest_at_ends(ir, lo_of(key), p->row) || !is_widest_at_ends(ir, hi_of(key), p->row) ||
      (p->values && (depends_on(key, p->column) || !allow_for_range(ir, w))))
    return false;
  skip_masked_keys(ir, w);
  key = p->over_keys->args[0];
  TileShape shape = w->shape = attention_shape(st, each, p, width);
  demand(st, binary_imm(ir, OP_LE, hi_of(p->depth), width));
  demand(st, binary(ir, OP_LE, index_const(ir, MIN_STAGED_SIDE), hi_of(p->row)));
  if (p->values) {
    demand(st, binary_imm(ir, OP_LE, hi_of(p->column), width));
    demand_pairs(st, each);
  }
  return width <= shape.warp_columns &&
         stage_tiles(st, p->queries, p->row, shape.warp_rows * shape.row_warps, p->depth, width,
                     p->is_conditional) &&
         stage_tiles(st, p->keys, key, shape.slice, p->depth, width, p->is_conditional) &&
         (!p->values ||
          stage_tiles(st, p->values, p->column, width, key, shape.slice, p->is_conditional));
}

// The group's statements, with what has more than a value for each row computed where it is read.
static Nodes without_scores(Scheduler *s, const Group *g) {
  Ir *ir = s->ir;
  Node *each = g->members.count > 1 ? fold_online(ir, g) : NULL;
  if (each) return one_node(ir, each);
  if (g->members.count == 1) return statements_of(ir, g);
  Nodes apart = merge_softmax_in(s->c, outline_folds_in(ir, inline_plain_locals(ir, g))),
        scores = {0}, statements = {0};
  FOR_EACH (statement, apart) {
    each = inline_writes(ir, *statement, scores);
    if (all_nodes(&ir->arena, each).count > MAX_GROUP_NODES) return (Nodes){0};
    if (statement == &apart.items[apart.count - 1] || indices_of(each).count <= g->axes.count) {
      PUSH(&ir->arena, statements, each);
      continue;
    }
    FOR_ARGS (write, each->args[0], 0) {
      if (position_in(g->locals, tensor_of(*write)) < 0) return (Nodes){0};
      PUSH(&ir->arena, scores, *write);
    }
  }
  return statements;
}

static Sweeps plan_sweeps(Scheduler *s, const Group *g, int width) {
  Ir *ir = s->ir;
  if (s->excluded & RULE_MATRICES || has_halo(g) || g->chunk) return (Sweeps){0};
  Nodes statements = without_scores(s, g);
  if (statements.count < 1 || statements.count > MAX_SWEEPS) return (Sweeps){0};
  Sweeps all = {NEW(&ir->arena, Sweep, statements.count), statements.count, bool_const(ir, true)};
  for (int n = 0; n < all.count; n++) {
    Sweep *w = &all.items[n];
    w->g = single_group(s->c, statements.items[n]);
    if (!plan_sweep(s, w, width)) return (Sweeps){0};
    all.fits = binary(ir, OP_AND, all.fits, w->st.fits);
  }
  // Two plain products have tiles of their own, which are faster, unless the keys follow the row.
  const Products *p = &all.items[0].p;
  if (p->over_keys->op == OP_FOLD && !depends_on(p->over_keys->args[0], p->row)) return (Sweeps){0};
  stand_in_for(ir, &all.items[all.count - 1].g, g);
  return all;
}

// Cuts the tasks into runs of whole heads, and orders each run by row first. Its longest tasks then
// start first, and the stage does not end with one long task running alone.
static Node *interleave_heads(Ir *ir, Node *stage, Node *row, Node *head, int run_tasks) {
  Node *rows = hi_of(row), *heads = hi_of(head), *one = index_const(ir, 1);
  Node *task = new_index(ir, "task", index_const(ir, 0), times(ir, rows, heads));
  Node *most =
      clamped(ir, floor_div(ir, index_const(ir, run_tasks), greater(ir, rows, one)), 1, run_tasks);
  Node *number = convert(ir, T_U32, task), *width = convert(ir, T_U32, most);
  Node *length = convert(ir, T_U32, greater(ir, times(ir, most, rows), one));
  Node *first = binary(ir, OP_MUL, binary(ir, OP_QUOTIENT, number, length), width);
  Node *place = binary(ir, OP_REMAINDER, number, length);
  width = binary(ir, OP_MIN, width, binary(ir, OP_SUB, convert(ir, T_U32, heads), first));
  Node *to[] = {
      convert(ir, T_I64, binary(ir, OP_QUOTIENT, place, width)),
      convert(ir, T_I64, binary(ir, OP_ADD, first, binary(ir, OP_REMAINDER, place, width)))};
  Nodes args = one_node(ir, substitute(ir, stage->args[0], 2, (Node *[]){row, head}, to));
  FOR_ARGS (index, stage, 1)
    if (*index != head) PUSH(&ir->arena, args, *index == row ? task : *index);
  Node prototype = *stage;
  prototype.args = args.items;
  prototype.count = args.count;
  return make(ir, prototype);
}

// A row's results share one division by its total. Beside weights of 16 bits, that loses nothing.
static Node *divide_once(Ir *ir, Node *each, const Products *p) {
  Node *total = online_part(ir, p->over_keys, 1);
  Nodes quotients = nodes_with_op(&ir->arena, each, OP_DIV);
  FOR_EACH (quotient, quotients) {
    Node *divisor = (*quotient)->args[1];
    if (divisor->op != OP_ADD || position_in(args_from(divisor, 0), total) < 0) continue;
    return replace(ir, each, *quotient, times_reciprocal(ir, (*quotient)->args[0], divisor));
  }
  return each;
}

// A score's quotient by what is alike for all scores becomes a product.
static Node *use_reciprocal(void *ir, Node *node) {
  if (node->op != OP_DIV || node->type != T_F32 || node->args[1]->free_count ||
      !(node->args[0]->uses & USES_LOOP))
    return node;
  return times_reciprocal(ir, node->args[0], node->args[1]);
}

static Node *is_nan_at(Ir *ir, Node *write, Safety safety) {
  Node *old = read_tensor(ir, tensor_of(write), subscripts_of(write).items, safety);
  return binary(ir, OP_NE, convert(ir, T_F32, old), convert(ir, T_F32, old));
}

// One stage finds the rows that hold a NaN. In the next a thread takes a row, and mostly finds
// nothing to do, which is what it is priced by.
static Nodes tile_repair(Scheduler *s, Node *each, Node *column) {
  Ir *ir = s->ir;
  Node *write = first_write(each), *is_spoilt, *zero = int_const(ir, value_of(write)->type, 0);
  Nodes rows = {0};
  FOR_ARGS (index, each, 1)
    if (*index != column) PUSH(&ir->arena, rows, *index);
  Node *term = new_index(ir, column->name, lo_of(column), hi_of(column));
  Node *any = fold(ir, COMBINE_MAX, term, replace(ir, is_nan_at(ir, write, SAFE), column, term));
  Group find = single_group(s->c, define_tensor(ir, "has_nan", rows, any, each->loc, &is_spoilt));
  Node *is_nan = choose(ir, is_spoilt, is_nan_at(ir, write, GUARDED), bool_const(ir, false));
  Node *again =
      only_when(ir, with_arg(ir, write, 1, choose(ir, is_nan, value_of(write), zero)), is_nan);
  Group g = single_group(s->c, with_arg(ir, each, 0, block(ir, one_node(ir, again))));
  g.axes = rows;
  root_of(&g)->ties[position_in(indices_of(each), column)].axis = NULL;
  g.fused = one_node(ir, replace(ir, root_of(&g)->each, value_of(again), zero));
  note_move(ir, &g, "compute again, term by term, each result that is NaN");
  Scheduler rare = *s;
  rare.is_fallback = true;
  Nodes stages = tile_for_gpu(s, &find);
  return joined(ir, stages, tile_for_gpu(&rare, &g));
}

static Nodes build_sweep(Scheduler *s, Sweep *w, int width) {
  Ir *ir = s->ir;
  Group *g = &w->g;
  Products *p = &w->p;
  Node *key = p->over_keys->args[0];
  if (w->st.type != T_F32 && p->values && p->over_keys->op == OP_ONLINE)
    root_of(g)->each = divide_once(ir, root_of(g)->each, p);
  root_of(g)->each =
      replace(ir, root_of(g)->each, p->score, rewrite(ir, p->score, use_reciprocal, ir));
  choose_layout(ir, root_of(g), p->depth, slice_layout(ir, width));
  choose_layout(ir, root_of(g), key, sums_layout(ir, w->shape, w->shape.slice, SPREAD_MATRIX));
  // Later rows of a causal mask take longest, and so go first.
  if (depends_on(hi_of(key), p->row)) g->reversed = p->row;
  Nodes stages = build_staged(&w->st, g, w->shape, p->row, p->column, width);
  Node **stage = &stages.items[stages.count - 1], **tasks = (*stage)->args + 1, *head = NULL;
  for (int a = 0; a < g->axes.count; a++)
    if (g->axes.items[a] != p->row && g->axes.items[a] != p->column) head = tasks[a];
  if (g->reversed && head)
    *stage = interleave_heads(ir, *stage, tasks[position_in(g->axes, p->row)], head,
                              knob(s->c, "run-tasks", NULL, RUN_TASKS, ONE_OF(1, 256, 1024)));
  return w->exact ? joined(ir, stages, tile_repair(s, w->exact, p->column)) : stages;
}

static Nodes tile_sweeps(Scheduler *s, Group *g, int width) {
  Sweeps all = plan_sweeps(s, g, width);
  Nodes stages = {0};
  if (!all.count) bug("schedule", "attention no longer fits its plan");
  FOR_EACH (w, all) stages = joined(s->ir, stages, build_sweep(s, w, width));
  return stages;
}

static Nodes tile_narrow(Scheduler *s, Group *g) { return tile_sweeps(s, g, PANEL_COLUMNS); }
static Nodes tile_wide(Scheduler *s, Group *g) { return tile_sweeps(s, g, 2 * PANEL_COLUMNS); }

static Nodes tile_unless_narrow(Scheduler *s, Group *g) {
  Node *fits = plan_sweeps(s, g, 2 * PANEL_COLUMNS).fits;
  if (!fits) return tile_without_unit(s, g);
  return branch_on_sizes(s, g, fits, "there are 16 queries or more, aligned and at most 128 wide",
                         tile_wide, tile_without_unit);
}

Nodes tile_attention(Scheduler *s, Group *g) {
  Node *fits = plan_sweeps(s, g, PANEL_COLUMNS).fits;
  if (!fits) return (Nodes){0};
  return branch_on_sizes(s, g, fits, "there are 16 queries or more, aligned and at most 64 wide",
                         tile_narrow, tile_unless_narrow);
}
