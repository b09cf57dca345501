// Gives contractions of bytes or 16-bit floats to the target's matrix unit, where their sizes and
// addresses allow it.
#include "passes/stager.h"

// A unit's sums are not blocked, which holds for this many terms; its coordinates have 31 bits.
enum { MAX_TERMS = 1 << 20, MAX_EXTENT = 1 << 30, MAX_MAP_RANK = 5 };
// Tuned on an H100. With few tiles, chunks of a long fold make up the number of its
// multiprocessors.
enum { FEW_TILES = 22, WANTED_TILES = 132, LONG_FOLD = 2048, CHUNK_SLICES = 4 };

Node *operand_read(Node *operand) {
  if (operand->op == OP_READ && operand->type == T_F32) return operand;
  Node *read = operand->op == OP_CAST ? operand->args[0] : NULL;
  if (!read || read->op != OP_READ) return NULL;
  bool is_byte = operand->type == T_I32 && (read->type == T_I8 || read->type == T_U8);
  return is_byte || (operand->type == T_F32 && (read->type == T_F16 || read->type == T_BF16))
             ? read
             : NULL;
}

bool covers(Ir *ir, const Node *index, Node *extent) {
  return is_int(lo_of(index), 0) && same_value(ir, hi_of(index), extent);
}

void demand(Stager *st, Node *condition) {
  st->fits = binary(st->s->ir, OP_AND, st->fits, condition);
}

bool stage_tiles(Stager *st, Node *operand, Node *side, int side_step, Node *level, int level_step,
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
  if (!level->imm && !st->is_chunked &&
      !covers(ir, level, tensor->args[row_dimension(read, level)]))
    return false;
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

Layout sums_layout(Ir *ir, TileShape shape, int columns, Spread spread) {
  Node *thread = thread_number(ir, threads_of(shape));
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

Layout slice_layout(Ir *ir, int slice) {
  Layout layout = register_layout(ir, 1, 1);
  layout.step = index_const(ir, slice);
  layout.spread = SPREAD_MATRIX;
  return layout;
}

Nodes build_staged(Stager *st, Group *g, TileShape shape, Node *row, Node *column, int columns) {
  Scheduler *s = st->s;
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Layout rows = sums_layout(ir, shape, 0, SPREAD_ONCE),
         across = sums_layout(ir, shape, columns, SPREAD_ONCE);
  choose_layout(ir, m, row, rows);
  if (column) choose_layout(ir, m, column, across);
  if (!column) m->each = only_when(ir, m->each, binary_imm(ir, OP_EQ, across.offset, 0));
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

bool start_staging(Stager *st, Scheduler *s, const Group *g, Node *operand) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each, *read = operand_read(operand);
  *st = (Stager){s, read ? matrix_plan(s->c, read->type) : NULL, read ? read->type : T_VOID,
                 bool_const(ir, true), g->chunk != NULL};
  return st->plan && !(s->excluded & RULE_MATRICES) && g->axes.count == indices_of(each).count &&
         first_write(each)->kind == COMBINE_SET;
}

void demand_pairs(Stager *st, Node *each) {
  Node *pairs = are_aligned(st->s, writes_of(each), 2);
  if (!is_int(pairs, 0)) demand(st, pairs);
}

static bool plan_product(Stager *st, Scheduler *s, const Group *g, Contraction *c) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (!find_contraction(ir, each, innermost_first(ir, each), c) ||
      !start_staging(st, s, g, c->row_operand))
    return false;
  Node *level = c->site.chain.items[0];
  if (folds_in(ir, each).count != 1 || c->site.chain.count != 1 || level->imm) return false;
  TileShape shape = st->plan->product;
  if (!shape.slice) return false;
  demand_pairs(st, each);
  demand(st, binary_imm(ir, OP_LE, hi_of(level), MAX_TERMS));
  demand(st, binary(ir, OP_LE, index_const(ir, MIN_STAGED_SIDE),
                    lesser(ir, length_of(ir, c->row), length_of(ir, c->column))));
  return stage_tiles(st, c->row_operand, c->row, shape.warp_rows * shape.row_warps, level,
                     shape.slice, c->site.is_conditional) &&
         stage_tiles(st, c->column_operand, c->column, shape.warp_columns * shape.column_warps,
                     level, shape.slice, c->site.is_conditional);
}

static Nodes tile_product(Scheduler *s, Group *g) {
  Stager st;
  Contraction c;
  if (!plan_product(&st, s, g, &c)) return (Nodes){0};
  TileShape shape = st.plan->product;
  choose_layout(s->ir, root_of(g), c.site.chain.items[0], slice_layout(s->ir, shape.slice));
  return build_staged(&st, g, shape, c.row, c.column, shape.warp_columns);
}

static Node *count_unit_tiles(const Stager *st, const Group *g, const Contraction *c) {
  TileShape shape = st->plan->product;
  return count_tiles(st->s->ir, g, c, shape.warp_rows * shape.row_warps,
                     shape.warp_columns * shape.column_warps);
}

static Nodes tile_product_in_chunks(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Stager st;
  Contraction c;
  if (!plan_product(&st, s, g, &c)) bug("schedule", "a product no longer fits its plan");
  int slice = st.plan->product.slice;
  Node *chunks = floor_div(ir, index_const(ir, WANTED_TILES), count_unit_tiles(&st, g, &c));
  Node *slices = ceil_div(ir, length_of(ir, c.site.chain.items[0]),
                          times_imm(ir, clamped(ir, chunks, 1, WANTED_TILES), slice));
  return tile_chunks(s, g, times_imm(ir, clamped(ir, slices, CHUNK_SLICES, MAX_TERMS), slice),
                     tile_product);
}

static Nodes tile_by_count(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Stager st;
  Contraction c;
  if (!plan_product(&st, s, g, &c)) bug("schedule", "a product no longer fits its plan");
  Node *is_few = binary_imm(ir, OP_LE, count_unit_tiles(&st, g, &c),
                            knob(s->c, "few-tiles", root_of(g)->each, FEW_TILES, ONE_OF(0, 44)));
  Node *is_long = binary(ir, OP_LE, index_const(ir, LONG_FOLD), hi_of(c.site.chain.items[0]));
  return branch_on_rare_sizes(s, g, binary(ir, OP_AND, is_few, is_long),
                              "there are few tiles, of many terms", tile_product_in_chunks,
                              tile_product);
}

Nodes tile_without_unit(Scheduler *s, Group *g) { return tile_without(s, g, RULE_MATRICES); }

Nodes tile_matrices(Scheduler *s, Group *g) {
  Stager st;
  Contraction c;
  if (g->members.count > 1 || g->chunk || !plan_product(&st, s, g, &c)) return tile_attention(s, g);
  return branch_on_sizes(s, g, st.fits, "rows are aligned, and the product has no side under 16",
                         tile_by_count, tile_without_unit);
}
