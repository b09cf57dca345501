// A contraction on a GPU, such as a product or a distance. A group computes a tile of rows and
// columns, each thread a block of it in registers. For each slice of the fold, the group first
// copies both operands' slices to shared memory, doing on the way whatever arithmetic they hold.
#include "passes/schedule.h"

// A tile's sums are not blocked, and a fold over its rows counts them in 32 bits.
enum { MAX_TERMS = 1 << 16, MAX_FOLDED_ROWS = 1 << 30, MIN_SIDE = 8 };
// A plain tile, and the points under which it would be nearly all padding.
enum { TILE_ROWS = 128, TILE_COLUMNS = 64, SLICE = 16, MIN_AREA = 1024 };
// Tuned on an H100. With fewer tiles, chunks of the fold make up the number, if each gets that many
// terms. With more, tiles twice as wide still keep it busy.
enum { FEW_TILES = 100, WANTED_TILES = 256, CHUNK_TERMS = 128, MANY_TILES = 512 };
// The elements in a load from shared memory, and the words that its banks hold side by side.
enum { LANES = 4, BANKS = 32 };

typedef struct {
  int row_shift;                 // the logarithm of the threads along the rows
  int row_copies, column_copies; // a thread has that many rows, and that many vectors of columns
  int slice, unroll;
  int lanes; // that each load of an operand takes
} Shape;

typedef struct {
  Scheduler *s;
  Shape shape;
  Node *level; // the index of the chain that is sliced
  Node *start; // of the slice
  Node *step;  // within it
  Nodes loads, stores;
} Slicer;

// Whether memory runs along the index in some read of the operand.
bool runs_along(Ir *ir, Node *operand, Node *index) {
  Nodes reads = nodes_with_op(&ir->arena, operand, OP_READ);
  FOR_EACH (read, reads)
    if ((*read)->count > 1 && mentions(ir, (*read)->args[(*read)->count - 1], index)) return true;
  return false;
}

// The index along which an operand's elements lie nearer to each other.
static Node *copies_along(Ir *ir, Node *operand, Node *side, Node *level) {
  if (runs_along(ir, operand, level)) return level;
  Nodes reads =
      runs_along(ir, operand, side) ? (Nodes){0} : nodes_with_op(&ir->arena, operand, OP_READ);
  FOR_EACH (read, reads)
    for (int n = (*read)->count - 1; n > 0 && depends_on(*read, side); n--) {
      if (mentions(ir, (*read)->args[n], side)) return side;
      if (mentions(ir, (*read)->args[n], level)) return level;
    }
  return side;
}

static Node *spread_loop(Ir *ir, Node *index, Node *body) {
  return make(ir,
              (Node){.op = OP_FOR, ARGS(index, block(ir, one_node(ir, body)), index_const(ir, 1))});
}

// Indices that cover a block of an operand in one step, with neighbouring threads along the first.
static void spread_block(Slicer *sl, Node *const like[2], const int extents[2], Node *indices[2]) {
  Ir *ir = sl->s->ir;
  int group = sl->s->target->group_threads, used = 1;
  for (int n = 0; n < 2; n++) {
    int lanes = n ? 1 : sl->shape.lanes, vectors = extents[n] / lanes;
    int threads = n || vectors > group ? group / used : vectors;
    Layout layout = thread_layout(ir, group, index_const(ir, __builtin_ctz((unsigned)threads)),
                                  index_const(ir, __builtin_ctz((unsigned)used)),
                                  (vectors + threads - 1) / threads, lanes);
    layout.spread = SPREAD_ONCE;
    indices[n] = laid_out(ir, like[n], index_const(ir, 0), index_const(ir, extents[n]), layout);
    used *= threads;
  }
}

// Neighbouring threads whose runs of rows lie a whole line of banks apart would wait for each
// other, so a gap follows each line. Gives the gaps before that place in a tile.
static Node *gaps_before(Ir *ir, Node *place, Layout layout) {
  if (!is_int(layout.spacing, 1) || layout.lanes > 1) return index_const(ir, 0);
  return times_imm(ir, floor_div(ir, place, index_const(ir, BANKS)), LANES);
}

// Stages the operand's slice for a tile of `side`, and gives it as read from there. What lies past
// an end is zero.
static Node *stage_operand(Slicer *sl, Node *operand, Node *side, Layout layout) {
  Ir *ir = sl->s->ir;
  Node *size = layout.step, *place = minus(ir, side, lo_of(side)), *indices[2];
  int tile = (int)size->imm, slice = sl->shape.slice;
  bool along_fold = copies_along(ir, operand, side, sl->level) == sl->level;
  spread_block(sl, along_fold ? (Node *[]){sl->level, side} : (Node *[]){side, sl->level},
               along_fold ? (int[]){slice, tile} : (int[]){tile, slice}, indices);
  Node *own_step = indices[!along_fold], *own_place = indices[along_fold];
  Node *from[] = {side, sl->level};
  Node *to[] = {
      plus(ir, plus(ir, lo_of(side), times(ir, floor_div(ir, place, size), size)), own_place),
      plus(ir, sl->start, own_step)};
  Node *inside = binary(ir, OP_AND, binary(ir, OP_LT, to[0], hi_of(side)),
                        binary(ir, OP_LT, to[1], hi_of(sl->level)));
  Node *value = substitute(ir, guard_reads(ir, operand, (Nodes){from, 2, 2}), 2, from, to);
  Node *pitch =
      plus_imm(ir, plus(ir, size, gaps_before(ir, plus_imm(ir, size, -1), layout)), LANES);
  Nodes shape = {(Node *[]){index_const(ir, slice), pitch}, 2, 2};
  Node *shared = new_tensor(ir, "slice", operand->type, ROLE_LOCAL, shape, (Loc){0});
  Node *stored_at = plus(ir, own_place, gaps_before(ir, own_place, layout));
  value = choose(ir, inside, value, int_const(ir, operand->type, 0));
  Node *keep = make(ir, (Node){.op = OP_KEEP, ARGS(value)});
  Node *write =
      new_write(ir, shared, value, (Nodes){(Node *[]){own_step, stored_at}, 2, 2}, (Loc){0});
  PUSH(&ir->arena, sl->loads, spread_loop(ir, indices[1], spread_loop(ir, indices[0], keep)));
  PUSH(&ir->arena, sl->stores, spread_loop(ir, indices[1], spread_loop(ir, indices[0], write)));
  Node *read_at = plus(ir, binary(ir, OP_MOD, place, size), gaps_before(ir, layout.offset, layout));
  return read_tensor(ir, shared, (Node *[]){sl->step, read_at}, SAFE);
}

static Node *sliced_index(Ir *ir, const Contraction *c) {
  Node *level = c->site.chain.items[0];
  FOR_EACH (index, c->site.chain)
    if (guess_length(ir, *index) > guess_length(ir, level)) level = *index;
  return level;
}

// The operand, as zero where the mask fails; unless the mask follows the other side.
static Node *under_mask(Ir *ir, const Contraction *c, Node *operand, Node *other_side) {
  Node *mask = mask_of(c);
  return mask && !mentions(ir, mask, other_side)
             ? choose(ir, mask, operand, int_const(ir, operand->type, 0))
             : operand;
}

static bool can_mask(Ir *ir, const Contraction *c) {
  Node *mask = mask_of(c);
  if (!mask) return true;
  Node *unmasked = mentions(ir, mask, c->row)      ? c->column_operand
                   : mentions(ir, mask, c->column) ? c->row_operand
                                                   : mask;
  return !(unmasked->uses & USES_GUARD) && !mentions(ir, mask, sliced_index(ir, c));
}

static Node *slice_fold(Scheduler *s, const Contraction *c, Shape shape, Layout rows,
                        Layout columns) {
  Ir *ir = s->ir;
  Nodes chain = c->site.chain;
  Node *level = sliced_index(ir, c), *zero = index_const(ir, 0),
       *size = index_const(ir, shape.slice);
  Node *slice = new_index(ir, "slice", zero, ceil_div(ir, length_of(ir, level), size));
  Layout steps = register_layout(ir, shape.unroll, 1);
  steps.spread = SPREAD_MASKED;
  Node *start = plus(ir, lo_of(level), times(ir, slice, size));
  // Only a sum of products may run on through the zeros past the fold's end.
  Node *end = c->is_plain ? size : clamped(ir, minus(ir, hi_of(level), start), 0, shape.slice);
  Slicer sl = {s, shape, level, start, laid_out(ir, level, zero, end, steps)};
  Node *a = stage_operand(&sl, under_mask(ir, c, c->row_operand, c->column), c->row, rows);
  Node *b = stage_operand(&sl, under_mask(ir, c, c->column_operand, c->row), c->column, columns);
  // All loads are under way while the group waits for the last slice to be done with.
  PUSH(&ir->arena, sl.loads, make(ir, (Node){.op = OP_BARRIER}));
  PUSH(&ir->arena, sl.stores, make(ir, (Node){.op = OP_BARRIER}));
  Node *copies = block(ir, joined(ir, sl.loads, sl.stores));
  Node *term = c->is_plain ? binary(ir, OP_MUL, a, b)
                           : substitute(ir, c->product, 3,
                                        (Node *[]){c->row_operand, c->column_operand, level},
                                        (Node *[]){a, b, plus(ir, start, sl.step)});
  if (mask_of(c)) term = with_arg(ir, c->site.operand, 1, term);
  Node *inner = fold(ir, c->site.node->kind, sl.step, term);
  Node *sum = make(ir, (Node){.op = OP_AFTER, .type = inner->type, ARGS(copies, inner)});
  // A window's places read much the same memory, so they follow each other within a slice.
  int sliced = position_in(chain, level);
  for (int n = chain.count - 1; n >= 0; n--)
    sum = fold(ir, inner->kind, n == sliced ? slice : chain.items[n], sum);
  return sum;
}

// A product, or else a distance or the like whose operands are as wide as its terms.
static bool find_any_contraction(Ir *ir, Node *each, Contraction *c) {
  Nodes columns = innermost_first(ir, each);
  if (find_masked_contraction(ir, each, columns, c)) return true;
  return find_loose_contraction(ir, each, columns, c) && !mask_of(c) &&
         type_bytes(c->row_operand->type) == type_bytes(c->product->type) &&
         type_bytes(c->column_operand->type) == type_bytes(c->product->type);
}

// Every thread of the group must reach the copies, with the same values of all other indices.
static bool find_sliceable(Scheduler *s, const Group *g, Contraction *c) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (g->axes.count != indices_of(each).count || first_write(each)->kind != COMBINE_SET)
    return false;
  if (!find_any_contraction(ir, each, c) || type_bytes(c->site.node->type) < 4 || !can_mask(ir, c))
    return false;
  Nodes all = c->site.chain;
  FOR_EACH (index, c->site.around)
    if (*index != g->chunk) all = joined(ir, all, one_node(ir, *index));
  FOR_EACH (index, all)
    if (!is_rectangular(*index, all)) return false;
  if (c->row == g->chunk || c->column == g->chunk) return false;
  bool row_is_fold = position_in(g->axes, c->row) < 0;
  if (row_is_fold && c->site.around.count != g->axes.count + 1) return false;
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites)
    if (row_is_fold && position_in(site->chain, c->row) >= 0 &&
        (site->is_conditional || site->node->op != OP_FOLD))
      return false;
  return !(c->site.is_conditional && c->site.node->uses & USES_GUARD);
}

// A convolution's images are small, so all the axes of its sliding operand make one side.
static bool find_with_images_joined(Scheduler *s, Group *g, Contraction *c) {
  Ir *ir = s->ir;
  if (!find_sliceable(s, g, c)) return false;
  bool columns_slide = slides_with_window(ir, c, c->column);
  Node *side = columns_slide ? c->column : c->row,
       *weights = columns_slide ? c->row_operand : c->column_operand;
  Nodes axes = {0};
  FOR_EACH (axis, g->axes)
    if (!mentions(ir, weights, *axis) && depends_on(c->product, *axis))
      PUSH(&ir->arena, axes, *axis);
  if (axes.count < 2 || position_in(axes, side) < 0 || !slides_with_window(ir, c, side))
    return true;
  Group joined = *g;
  Contraction same;
  collapse_axes(s, &joined, axes);
  if (find_sliceable(s, &joined, &same)) *g = joined, *c = same;
  return true;
}

// Tuned on an H100. A fold over the rows ends in shuffles, so it has few threads with many rows
// each.
static Shape choose_shape(Scheduler *s, Node *each, const Contraction *c, bool row_is_fold,
                          int lanes, int vectors) {
  int bytes = type_bytes(c->site.node->type);
  // With wide terms, a whole slice would leave no shared memory for a fold over the rows.
  int slice = row_is_fold && bytes > 4 ? SLICE / 2 : SLICE;
  Shape plain = {4 - row_is_fold, 8, 1, .slice = slice, .unroll = 4, .lanes = lanes}, shape = plain;
  if (lanes == 1 || bytes > 4) return plain;
  bool is_long = row_is_fold && guess_length(s->ir, c->row) > BANKS;
  shape.row_shift = knob(s->c, "row-shift", each, row_is_fold ? 2 : 4, ONE_OF(2, 3, 4));
  shape.row_copies = knob(s->c, "tile-rows", each, is_long ? 16 : 8, ONE_OF(4, 8, 16));
  shape.column_copies = knob(s->c, "tile-vectors", each, vectors, ONE_OF(1, 2));
  shape.slice = knob(s->c, "slice", each, SLICE, ONE_OF(8, 32));
  shape.unroll = knob(s->c, "slice-unroll", each, 4, ONE_OF(2, 8));
  int64_t rows = shape.row_copies << shape.row_shift,
          columns =
              (int64_t)(s->target->group_threads >> shape.row_shift) * shape.column_copies * LANES;
  // Twice the rows covers their gaps, and what a fold over them exchanges.
  return (2 * rows + columns + BANKS) * shape.slice * bytes <= s->target->near_bytes ? shape
                                                                                     : plain;
}

static Nodes tile_through_shared(Scheduler *s, Group *g, int lanes, int vectors) {
  Ir *ir = s->ir;
  Contraction c;
  Member *m = root_of(g);
  find_sliceable(s, g, &c);
  g->fused = g->fused.count ? g->fused : one_node(ir, m->each);
  bool row_is_fold = position_in(g->axes, c.row) < 0;
  Shape shape = choose_shape(s, m->each, &c, row_is_fold, lanes, vectors);
  Node *down = index_const(ir, shape.row_shift), *zero = index_const(ir, 0),
       *across = index_const(ir, __builtin_ctz((unsigned)g->threads) - shape.row_shift);
  Layout rows = in_runs(
      ir, thread_layout(ir, g->threads, down, row_is_fold ? zero : across, shape.row_copies, 1));
  Layout columns =
      thread_layout(ir, g->threads, across, row_is_fold ? down : zero, shape.column_copies, LANES);
  rows.spread = row_is_fold ? SPREAD_MASKED : SPREAD_ONCE;
  columns.spread = SPREAD_ONCE;
  m->each = replace(ir, m->each, c.site.node, slice_fold(s, &c, shape, rows, columns));
  if (row_is_fold) {
    Node *lo = lo_of(c.row), *hi = lesser(ir, hi_of(c.row), plus_imm(ir, lo, MAX_FOLDED_ROWS));
    Node *row = new_index(ir, c.row->name, lo, hi);
    m->each =
        only_when(ir, replace(ir, m->each, c.row, row), binary_imm(ir, OP_EQ, rows.offset, 0));
    c.row = row;
  }
  choose_layout(ir, m, c.row, rows);
  choose_layout(ir, m, c.column, columns);
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  for (int a = 0; a < g->axes.count; a++)
    g->tiles[a] = g->axes.items[a] == c.row      ? rows.step
                  : g->axes.items[a] == c.column ? columns.step
                                                 : index_const(ir, 1);
  g->wants_narrow = c.site.chain.count > 1;
  note_move(ir, g, "pack slices of both operands in shared memory");
  return one_node(ir, build_stage(s, g));
}

static Nodes tile_widely(Scheduler *s, Group *g) { return tile_through_shared(s, g, LANES, 2); }
static Nodes tile_plainly(Scheduler *s, Group *g) { return tile_through_shared(s, g, LANES, 1); }
static Nodes tile_by_elements(Scheduler *s, Group *g) { return tile_through_shared(s, g, 1, 1); }
static Nodes tile_thin(Scheduler *s, Group *g) { return tile_without(s, g, RULE_SLICES); }

Node *count_tiles(Ir *ir, const Group *g, const Contraction *c, int rows, int columns) {
  Node *tiles = index_const(ir, 1);
  FOR_EACH (axis, g->axes) {
    int side = *axis == c->row ? rows : *axis == c->column ? columns : 1;
    Node *own =
        clamped(ir, ceil_div(ir, length_of(ir, *axis), index_const(ir, side)), 1, MANY_TILES);
    tiles = clamped(ir, times(ir, tiles, own), 1, MANY_TILES);
  }
  return position_in(g->axes, c->row) < 0 ? NULL : tiles;
}

static Nodes tile_by_vectors(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  find_sliceable(s, g, &c);
  Node *tiles = count_tiles(ir, g, &c, TILE_ROWS, TILE_COLUMNS);
  if (!tiles || type_bytes(c.site.node->type) > 4 || folds_in(ir, root_of(g)->each).count > 1)
    return tile_plainly(s, g);
  Node *is_large =
      binary(ir, OP_AND, binary_imm(ir, OP_EQ, tiles, MANY_TILES),
             binary(ir, OP_LT, index_const(ir, TILE_COLUMNS), length_of(ir, c.column)));
  return branch_on_sizes(s, g, is_large,
                         arena_printf(&ir->arena, "there are %d tiles or more", MANY_TILES),
                         tile_widely, tile_plainly);
}

// Adds the operand's reads that its copies would make by vectors. Returns whether they all can be.
static bool add_vector_reads(Ir *ir, Node *operand, Node *side, Node *level, Nodes *found) {
  Node *fast = copies_along(ir, operand, side, level);
  Nodes reads = nodes_with_op(&ir->arena, operand, OP_READ);
  FOR_EACH (read, reads) {
    if (!depends_on(*read, fast)) continue;
    if ((*read)->args[(*read)->count - 1] != fast || !is_int(lo_of(fast), 0)) return false;
    PUSH(&ir->arena, *found, *read);
  }
  return true;
}

static Nodes tile_whole_folds(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  find_sliceable(s, g, &c);
  Node *level = sliced_index(ir, &c);
  Nodes reads = {0};
  // Beside a matrix unit, this version is for the rows that are not aligned.
  bool can_widen = !(s->excluded & RULE_MATRICES) &&
                   add_vector_reads(ir, c.row_operand, c.row, level, &reads) &&
                   add_vector_reads(ir, c.column_operand, c.column, level, &reads);
  return branch_on_sizes(s, g, can_widen ? are_aligned(s, reads, LANES) : bool_const(ir, false),
                         "rows are aligned", tile_by_vectors, tile_by_elements);
}

Nodes tile_chunks(Scheduler *s, Group *g, Node *terms, Version *tile) {
  Nodes parts = split_folds_by(s, root_of(g)->each, terms), stages = {0};
  Scheduler rare = *s;
  rare.is_fallback = true;
  FOR_EACH (part, parts) {
    Group alone = single_group(s->c, *part);
    bool is_last = part == &parts.items[parts.count - 1];
    alone.threads = g->threads;
    alone.chunk = is_last ? NULL : alone.axes.items[0];
    if (is_last) alone.fused = g->fused, alone.fused_locals = g->fused_locals;
    Nodes own = !is_last || parts.count == 1 ? tile(s, &alone) : (Nodes){0};
    stages = joined(s->ir, stages, own.count ? own : tile_for_gpu(&rare, &alone));
  }
  return stages;
}

static Nodes tile_if_sliceable(Scheduler *s, Group *g) {
  return find_sliceable(s, g, &(Contraction){0}) ? tile_by_elements(s, g) : (Nodes){0};
}

static Nodes tile_in_chunks(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  find_sliceable(s, g, &c);
  Node *chunks =
      ceil_div(ir, index_const(ir, WANTED_TILES), count_tiles(ir, g, &c, TILE_ROWS, TILE_COLUMNS));
  Node *slices = ceil_div(ir, length_of(ir, c.site.chain.items[0]), times_imm(ir, chunks, SLICE));
  slices = clamped(ir, slices, CHUNK_TERMS / SLICE, MAX_TERMS);
  return tile_chunks(s, g, times_imm(ir, slices, SLICE), tile_if_sliceable);
}

static Nodes tile_thick(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  find_with_images_joined(s, g, &c);
  Node *tiles = count_tiles(ir, g, &c, TILE_ROWS, TILE_COLUMNS);
  if (!tiles || c.site.chain.count > 1 || s->excluded & RULE_MATRICES)
    return tile_whole_folds(s, g);
  Node *is_long =
      binary(ir, OP_LE, index_const(ir, 2 * CHUNK_TERMS), length_of(ir, c.site.chain.items[0]));
  return branch_on_rare_sizes(
      s, g, binary(ir, OP_AND, binary_imm(ir, OP_LT, tiles, FEW_TILES), is_long),
      arena_printf(&ir->arena, "there are under %d tiles, of %d terms or more", FEW_TILES,
                   2 * CHUNK_TERMS),
      tile_in_chunks, tile_whole_folds);
}

static Node *weight_of_chain(Ir *ir, Nodes chain) {
  Node *terms = index_const(ir, 1);
  FOR_EACH (index, chain)
    terms = clamped(ir, times(ir, terms, clamped(ir, length_of(ir, *index), 0, 2 * MAX_TERMS)), 0,
                    2 * MAX_TERMS);
  return terms;
}

Nodes tile_contraction(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  Group trial = *g;
  if (s->excluded & RULE_SLICES || !find_with_images_joined(s, &trial, &c)) return (Nodes){0};
  // Of chunks, only those of a fold over the rows still hold whole contractions.
  if (g->chunk && (!depends_on(c.row, g->chunk) || !is_exactly_bounded(ir, c.row, g->axes)))
    return (Nodes){0};
  Node *rows = g->chunk ? longest_range(ir, c.row, g->axes) : length_of(ir, c.row),
       *columns = length_of(ir, c.column);
  Node *area = times(ir, clamped(ir, rows, 0, MIN_AREA), clamped(ir, columns, 0, MIN_AREA));
  Node *is_thin = binary(ir, OP_OR, binary_imm(ir, OP_LT, lesser(ir, rows, columns), MIN_SIDE),
                         binary_imm(ir, OP_LT, area, MIN_AREA));
  is_thin =
      binary(ir, OP_OR, is_thin,
             binary(ir, OP_LT, index_const(ir, MAX_TERMS), weight_of_chain(ir, c.site.chain)));
  if (position_in(trial.axes, c.row) < 0)
    is_thin = binary(ir, OP_OR, is_thin, binary(ir, OP_LT, index_const(ir, MAX_FOLDED_ROWS), rows));
  return branch_on_rare_sizes(
      s, g, is_thin,
      arena_printf(&ir->arena, "the product has a side under %d, under %d points or over %d terms",
                   MIN_SIDE, MIN_AREA, MAX_TERMS),
      tile_thin, tile_thick);
}
