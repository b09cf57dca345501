// Gives contractions of bytes or 16-bit floats to the target's matrix unit, where their sizes and
// addresses allow it. An `online` fold whose score is a contraction, and whose weights feed a
// second one, becomes a single stage that never stores its scores, with or without such a unit.
#include "passes/matrix.h"
#include "passes/schedule.h"

#include <math.h>

// A unit's sums are not blocked, which holds for this many terms; its coordinates have 31 bits.
enum { MAX_TERMS = 1 << 20, MAX_EXTENT = 1 << 30, MAX_MAP_RANK = 5, MIN_SIDE = 16 };
// Tasks whose keys and values fit in the second cache together. Tuned on an H100.
enum { RUN_TASKS = 512 };

typedef struct {
  Scheduler *s;
  const MatrixPlan *plan;
  Type type;
  Node *fits;      // the condition on sizes and addresses
  Nodes describes; // statements that must run first
  Nodes from, to;  // the reads, and the same as staged
} Stager;

// The read of an operand that is one of f32, or only widens one of bytes or 16-bit floats; or NULL.
static Node *operand_read(Node *operand) {
  if (operand->op == OP_READ && operand->type == T_F32) return operand;
  Node *read = operand->op == OP_CAST ? operand->args[0] : NULL;
  if (!read || read->op != OP_READ) return NULL;
  bool is_byte = operand->type == T_I32 && (read->type == T_I8 || read->type == T_U8);
  return is_byte || (operand->type == T_F32 && (read->type == T_F16 || read->type == T_BF16))
             ? read
             : NULL;
}

static bool covers(Ir *ir, const Node *index, Node *extent) {
  return is_int(lo_of(index), 0) && same_value(ir, hi_of(index), extent);
}

static void demand(Stager *st, Node *condition) {
  st->fits = binary(st->s->ir, OP_AND, st->fits, condition);
}

// Marks an operand as coming through shared memory, in tiles of `side` by `level`. Whatever a tile
// holds past the end of the fold must be past the end of the tensor, where it is zero.
static bool stage(Stager *st, Node *operand, Node *side, int side_step, Node *level, int level_step,
                  bool is_conditional) {
  Ir *ir = st->s->ir;
  Node *read = operand_read(operand);
  if (!read || (read->kind != SAFE && is_conditional)) return false;
  Node *tensor = tensor_of(read), *last = read->args[read->count - 1];
  // Bytes may differ in sign, but no unit transposes them.
  if (is_integer(st->type) ? !is_integer(read->type) || last != level : read->type != st->type)
    return false;
  Nodes subscripts = subscripts_of(read), both = {(Node *[]){side, level}, 2, 2};
  int rows = row_dimension(read, last == level ? side : level), uses = 0;
  FOR_EACH (subscript, subscripts)
    uses +=
        (*subscript)->uses ? 3 : mentions(ir, *subscript, side) + mentions(ir, *subscript, level);
  if (uses != 2 || rows < 0 || position_in(both, last) < 0 || tensor->count > MAX_MAP_RANK)
    return false;
  if (!level->imm && !covers(ir, level, tensor->args[row_dimension(read, level)])) return false;
  Node *row = tensor->args[tensor->count - 1];
  int lanes = CHUNK_BYTES / type_bytes(st->type);
  if (known_divisor(ir, lo_of(last)) % lanes) return false; // tiles are copied in whole chunks
  demand(st, are_aligned(st->s, one_node(ir, read), lanes));
  demand(st, binary_imm(ir, OP_EQ, binary_imm(ir, OP_MOD, row, lanes), 0));
  FOR_ARGS (extent, tensor, 0) demand(st, binary_imm(ir, OP_LT, *extent, MAX_EXTENT));
  Nodes args = one_node(ir, read);
  if (st->plan->uses_maps) {
    Node *map = new_tensor(ir, "map", T_I64, ROLE_TEMP,
                           one_node(ir, index_const(ir, MAP_BYTES / 8)), tensor->loc);
    PUSH(&ir->arena, args, map);
    PUSH(&ir->arena, st->describes,
         make(ir, (Node){.op = OP_DESCRIBE,
                         ARGS(map, tensor, index_const(ir, rows),
                              index_const(ir, last == level ? side_step : level_step))}));
  }
  PUSH(&ir->arena, st->from, operand);
  PUSH(&ir->arena, st->to,
       convert(ir, operand->type,
               make(ir, (Node){.op = OP_STAGED,
                               .type = read->type,
                               .args = args.items,
                               .count = args.count})));
  return true;
}

static int threads_of(TileShape shape) {
  return WARP_THREADS * shape.row_warps * shape.column_warps;
}

// The layout of passes/matrix.h, for the rows or the columns.
static Layout sums_layout(Ir *ir, TileShape shape, int columns, Spread spread) {
  Node *thread = make(ir, (Node){.op = OP_THREAD, .type = T_I64, .imm = threads_of(shape)});
  Node *warp = binary_imm(ir, OP_DIV, thread, WARP_THREADS), *eight = index_const(ir, 8),
       *four = index_const(ir, 4);
  if (!columns) {
    Node *block = times_imm(ir, binary_imm(ir, OP_MOD, warp, shape.row_warps), shape.warp_rows);
    return (Layout){
        plus(ir, block, binary_imm(ir, OP_DIV, binary_imm(ir, OP_MOD, thread, WARP_THREADS), 4)),
        eight,
        index_const(ir, (int64_t)shape.warp_rows * shape.row_warps),
        eight,
        four,
        shape.warp_rows / 8,
        1,
        spread};
  }
  Node *block = shape.column_warps == 1
                    ? index_const(ir, 0)
                    : times_imm(ir, binary_imm(ir, OP_DIV, warp, shape.row_warps), columns);
  return (Layout){plus(ir, block, times_imm(ir, binary_imm(ir, OP_MOD, thread, 4), 2)),
                  eight,
                  index_const(ir, (int64_t)columns * shape.column_warps),
                  four,
                  index_const(ir, 1),
                  columns / 8,
                  2,
                  spread};
}

static Layout slice_layout(Ir *ir, int slice) {
  Layout layout = register_layout(ir, 1, 1);
  layout.step = index_const(ir, slice);
  layout.spread = SPREAD_MATRIX;
  return layout;
}

static Nodes build(Stager *st, Group *g, TileShape shape, Node *row, Node *column, int columns) {
  Scheduler *s = st->s;
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Layout rows = sums_layout(ir, shape, 0, SPREAD_ONCE),
         across = sums_layout(ir, shape, columns, SPREAD_ONCE);
  choose_layout(ir, m, row, rows);
  choose_layout(ir, m, column, across);
  if (!g->fused.count) g->fused = one_node(ir, m->each);
  m->each = substitute(ir, m->each, st->from.count, st->from.items, st->to.items);
  g->threads = threads_of(shape);
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  for (int a = 0; a < g->axes.count; a++)
    g->tiles[a] = g->axes.items[a] == row      ? rows.step
                  : g->axes.items[a] == column ? across.step
                                               : index_const(ir, 1);
  note_move(ir, g,
            arena_printf(&ir->arena, "pipeline the operands through %d slot%s of shared memory",
                         shape.slots, shape.slots == 1 ? "" : "s"));
  note_move(ir, g,
            st->plan->product.slice
                ? arena_printf(&ir->arena, "use the matrix unit, on %s", type_name(st->type))
                : "multiply the tiles with fma");
  Nodes stages = {0};
  if (st->describes.count) {
    StageReport maps = {.loc = m->each->loc, .cost = price(s->c, (Work){.launches = 1})};
    PUSH(&ir->arena, maps.moves, "describe the operands to the unit that copies their tiles");
    const char *name = note_stage(s->c, "maps", maps, (Nodes){0});
    PUSH(&ir->arena, stages,
         make(ir, (Node){.op = OP_STAGE, .imm = 1, .name = name, ARGS(block(ir, st->describes))}));
  }
  PUSH(&ir->arena, stages, build_stage(s, g));
  return stages;
}

// Starts on a statement whose contraction has that operand. Pairs of results are stored at once.
static bool start(Stager *st, Scheduler *s, const Group *g, Node *operand) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each, *read = operand_read(operand);
  *st = (Stager){s, read ? matrix_plan(s->c, read->type) : NULL, read ? read->type : T_VOID,
                 bool_const(ir, true)};
  if (!st->plan || s->excluded & RULE_MATRICES || g->axes.count != indices_of(each).count ||
      first_write(each)->kind != COMBINE_SET)
    return false;
  Node *pairs = are_aligned(s, writes_of(each), 2);
  if (!is_int(pairs, 0)) demand(st, pairs);
  return true;
}

static bool plan_product(Stager *st, Scheduler *s, const Group *g, Contraction *c) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (!find_contraction(ir, each, innermost_first(ir, each), c) || !start(st, s, g, c->row_operand))
    return false;
  Node *level = c->site.chain.items[0];
  if (folds_in(ir, each).count != 1 || c->site.chain.count != 1 || level->imm) return false;
  TileShape shape = st->plan->product;
  if (!shape.slice) return false;
  demand(st, binary_imm(ir, OP_LE, hi_of(level), MAX_TERMS));
  demand(st, binary(ir, OP_LE, index_const(ir, MIN_SIDE),
                    lesser(ir, length_of(ir, c->row), length_of(ir, c->column))));
  return stage(st, c->row_operand, c->row, shape.warp_rows * shape.row_warps, level, shape.slice,
               c->site.is_conditional) &&
         stage(st, c->column_operand, c->column, shape.warp_columns * shape.column_warps, level,
               shape.slice, c->site.is_conditional);
}

static Nodes tile_product(Scheduler *s, Group *g) {
  Stager st;
  Contraction c;
  if (!plan_product(&st, s, g, &c)) bug("schedule", "a product no longer fits its plan");
  TileShape shape = st.plan->product;
  choose_layout(s->ir, root_of(g), c.site.chain.items[0], slice_layout(s->ir, shape.slice));
  return build(&st, g, shape, c.row, c.column, shape.warp_columns);
}

// What an `online` multiplies: queries by keys, and then the rounded weights by values.
typedef struct {
  Node *online, *row, *column, *depth;
  Node *queries, *keys, *values;
  bool is_conditional;
  TileShape shape;
} Products;

static bool depends_only_on_score(Ir *ir, Node *term, Node *online) {
  Node *rest = replace(ir, term, online->args[1], online->args[2]);
  return rest->free_count == 1 && !rest->uses;
}

static bool find_products(Ir *ir, const Group *g, Products *p) {
  Node *each = root_of(g)->each;
  FoldSites sites = folds_in(ir, each);
  if (sites.count != 2 || sites.items[0].node->op != OP_ONLINE || sites.items[0].node->count != 5)
    return false;
  Node *online = sites.items[0].node, *key = online->args[0], *first = sites.items[1].operand,
       *second = online->args[4];
  if (first->op != OP_MUL || sites.items[1].chain.count != 1 ||
      sites.items[1].node->kind != COMBINE_SUM || second->op != OP_MUL)
    return false;
  bool keys_first = mentions(ir, first->args[0], key),
       values_first = operand_read(second->args[0]) != NULL;
  *p = (Products){online,
                  NULL,
                  NULL,
                  sites.items[1].chain.items[0],
                  first->args[keys_first],
                  first->args[!keys_first],
                  second->args[!values_first],
                  sites.items[0].is_conditional || sites.items[1].is_conditional};
  Node *weight = second->args[values_first];
  Node *values = operand_read(p->values);
  if (!values || !unrounded(weight, values->type) || online->args[1]->type != T_F32) return false;
  FOR_EACH (axis, g->axes) {
    if (mentions(ir, p->queries, *axis) && !mentions(ir, p->keys, *axis) &&
        !mentions(ir, p->values, *axis))
      p->row = *axis;
    if (mentions(ir, p->values, *axis) && !depends_on(online->args[1], *axis)) p->column = *axis;
  }
  return p->row && p->column && !mentions(ir, p->queries, key) &&
         depends_only_on_score(ir, weight, online) &&
         depends_only_on_score(ir, online->args[3], online);
}

// A test for -inf does not count, since it only decides whether the sums are NaN.
static bool needs_true_peak(Ir *ir, Node *each, Node *online) {
  Node *peak = make(ir, (Node){.op = OP_PICK, .type = T_F32, ARGS(online)});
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

// A mask that data decides, such as each sequence's length, bounds the keys if a tile's rows agree.
static void skip_masked_keys(Scheduler *s, Group *g, Products *p) {
  Node *narrowed = without_masked_scores(s->ir, p->online, NODES(p->row, p->column));
  root_of(g)->each = replace(s->ir, root_of(g)->each, p->online, narrowed);
  if (!find_products(s->ir, g, p)) bug("schedule", "narrowed attention has lost its products");
}

// Fewer rows waste less at both ends of a window, and let more groups share a multiprocessor.
static TileShape attention_shape(const Stager *st, Node *each, const Products *p, int width) {
  TileShape shape = st->plan->attention;
  bool is_small = width == PANEL_COLUMNS || depends_on(lo_of(p->online->args[0]), p->row);
  if (st->plan->few_warps && switch_knob(st->s->c, "few-warps", each, is_small))
    shape.row_warps = st->plan->few_warps;
  return shape;
}

// Replaces the group by one of a single statement.
static bool plan_attention(Stager *st, Scheduler *s, Group *g, Products *p, int width) {
  Ir *ir = s->ir;
  Node *each = g->members.count > 1 ? fold_online(ir, g) : NULL;
  if (!each) return false;
  Group whole = single_group(s->c, each);
  whole.fused = statements_of(ir, g);
  whole.fused_locals = g->locals;
  *g = whole;
  if (!find_products(ir, g, p) || !start(st, s, g, p->values) || p->depth->imm) return false;
  if (st->plan->raise && needs_true_peak(ir, each, p->online)) return false;
  Node *key = p->online->args[0];
  if (!is_widest_at_ends(ir, lo_of(key), p->row) || !is_widest_at_ends(ir, hi_of(key), p->row))
    return false;
  skip_masked_keys(s, g, p);
  key = p->online->args[0];
  TileShape shape = p->shape = attention_shape(st, each, p, width);
  demand(st, binary_imm(ir, OP_LE, greater(ir, hi_of(p->depth), hi_of(p->column)), width));
  demand(st, binary(ir, OP_LE, index_const(ir, MIN_SIDE), hi_of(p->row)));
  return width <= shape.warp_columns &&
         stage(st, p->queries, p->row, shape.warp_rows * shape.row_warps, p->depth, width,
               p->is_conditional) &&
         stage(st, p->keys, key, shape.slice, p->depth, width, p->is_conditional) &&
         stage(st, p->values, p->column, width, key, shape.slice, p->is_conditional) &&
         is_int(lo_of(p->depth), 0);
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
  Node *total = make(ir, (Node){.op = OP_PICK, .type = T_F32, .imm = 1, ARGS(p->online)});
  Nodes quotients = nodes_with_op(&ir->arena, each, OP_DIV);
  FOR_EACH (quotient, quotients) {
    Node *divisor = (*quotient)->args[1];
    if (divisor->op != OP_ADD || position_in(args_from(divisor, 0), total) < 0) continue;
    Node *reciprocal = binary(ir, OP_DIV, real_const(ir, T_F32, 1), divisor);
    return replace(ir, each, *quotient, binary(ir, OP_MUL, (*quotient)->args[0], reciprocal));
  }
  return each;
}

static Nodes tile_attention(Scheduler *s, Group *g, int width) {
  Ir *ir = s->ir;
  Stager st;
  Products p;
  if (!plan_attention(&st, s, g, &p, width)) bug("schedule", "attention no longer fits its plan");
  TileShape shape = p.shape;
  Node *key = p.online->args[0];
  if (st.type != T_F32) root_of(g)->each = divide_once(ir, root_of(g)->each, &p);
  choose_layout(ir, root_of(g), p.depth, slice_layout(ir, width));
  choose_layout(ir, root_of(g), key, sums_layout(ir, shape, shape.slice, SPREAD_MATRIX));
  // Later rows of a causal mask take longest, and so go first.
  if (depends_on(hi_of(key), p.row)) g->reversed = p.row;
  Nodes stages = build(&st, g, shape, p.row, p.column, width);
  Node **stage = &stages.items[stages.count - 1], **tasks = (*stage)->args + 1, *head = NULL;
  for (int a = 0; a < g->axes.count; a++)
    if (g->axes.items[a] != p.row && g->axes.items[a] != p.column) head = tasks[a];
  if (g->reversed && head)
    *stage = interleave_heads(ir, *stage, tasks[position_in(g->axes, p.row)], head,
                              knob(s->c, "run-tasks", NULL, RUN_TASKS, ONE_OF(1, 256, 1024)));
  return stages;
}

static Nodes tile_narrow_attention(Scheduler *s, Group *g) {
  return tile_attention(s, g, PANEL_COLUMNS);
}
static Nodes tile_wide_attention(Scheduler *s, Group *g) {
  return tile_attention(s, g, 2 * PANEL_COLUMNS);
}

static Nodes tile_without_unit(Scheduler *s, Group *g) { return tile_without(s, g, RULE_MATRICES); }

static Nodes tile_unless_narrow(Scheduler *s, Group *g) {
  Stager st;
  Products p;
  Group trial = *g;
  if (!plan_attention(&st, s, &trial, &p, 2 * PANEL_COLUMNS)) return tile_without_unit(s, g);
  return branch_on_sizes(s, g, st.fits,
                         "there are 16 queries or more, aligned and at most 128 wide",
                         tile_wide_attention, tile_without_unit);
}

Nodes tile_matrices(Scheduler *s, Group *g) {
  Stager st;
  Contraction c;
  Products p;
  Group trial = *g;
  if (plan_attention(&st, s, &trial, &p, PANEL_COLUMNS))
    return branch_on_sizes(s, g, st.fits,
                           "there are 16 queries or more, aligned and at most 64 wide",
                           tile_narrow_attention, tile_unless_narrow);
  if (g->members.count == 1 && plan_product(&st, s, g, &c))
    return branch_on_sizes(s, g, st.fits, "rows are aligned, and the product has no side under 16",
                           tile_product, tile_without_unit);
  return (Nodes){0};
}
