// Schedules a group for a CPU: tasks of a few microseconds whose local tensors stay in cache, with
// versions for short rows and for thin products.
#include "ir/print.h"
#include "passes/schedule.h"

// Tuned on AVX2 cores with 32 KiB and 512 KiB caches.
enum {
  TASK_ELEMENTS = 8192,    // about two microseconds of streaming
  HALO_COLUMNS = 2048,     // long enough for the prefetchers
  HALO_ROWS = 16,          // three such tiles fit the second cache
  SEQUENCE_ELEMENTS = 512, // which stay in the first cache from one step of a loop to the next
  SQUARE_SIDE = 256,       // of a transposed tile, whose pages then all stay mapped
  SHORT_ROW = 8,   // below which a row's loop costs more than its work; twice that with folds
  NARROW_ROWS = 8, // of one vector each, which hide the latency of a multiply-add
};

Node *multiple_of(Ir *ir, Node *wanted, int64_t step, int64_t most) {
  return times_imm(
      ir, clamped(ir, floor_div(ir, wanted, index_const(ir, step)), 1, (most + step - 1) / step),
      step);
}

// Whether each lane of some access has a cache line of its own.
static bool has_far_lanes(Ir *ir, const Member *m) {
  Nodes nodes = m->choices.count ? all_nodes(&ir->arena, m->each) : (Nodes){0};
  FOR_EACH (node, nodes) {
    bool is_access = (*node)->op == OP_READ || (*node)->op == OP_WRITE;
    Node *spacing = is_access ? spacing_along(ir, *node, m->choices.items[0].index) : NULL;
    if (spacing && spacing->range.hi > MAX_NEAR_SPACING) return true;
  }
  return false;
}

// Of the members after the first, the one with most work that runs along its rows; or NULL.
static Member *busiest_member(Ir *ir, const Group *g) {
  Member *busiest = NULL;
  for (Member *m = g->members.items + 1; m <= root_of(g); m++) {
    Nodes at = subscripts_of(first_write(m->each));
    if (at.count < 2 || m->each->uses & USES_LOOP || !m->choices.count ||
        m->choices.items[0].index != at.items[at.count - 1] ||
        !tie_of(m, at.items[at.count - 2]).axis)
      continue;
    if (!busiest || work_in(ir, m->each) > work_in(ir, busiest->each)) busiest = m;
  }
  return busiest;
}

// A task's first member waits for memory, and the others leave it idle. So the busiest asks for
// what those before it will read in the tile below.
static void fetch_next_tile(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Member *m =
      s->target->can_prefetch && !s->is_fallback && !g->lane_axis ? busiest_member(ir, g) : NULL;
  if (!m || !switch_knob(s->c, "fetch-next", m->each, true)) return;
  Nodes at = joined(ir, subscripts_of(first_write(m->each)), (Nodes){0}), known = g->locals;
  Node **row = &at.items[at.count - 2];
  *row = plus(ir, *row, g->tiles[position_in(g->axes, tie_of(m, *row).axis)]);
  for (const Member *before = g->members.items; before < m; before++) {
    Nodes reads = nodes_with_op(&ir->arena, before->each, OP_READ);
    FOR_EACH (read, reads) {
      if (tensor_of(*read)->count != at.count || position_in(known, tensor_of(*read)) >= 0 ||
          operations_in(*read) > 1)
        continue;
      known = joined(ir, known, one_node(ir, tensor_of(*read)));
      Node *next = read_tensor(ir, tensor_of(*read), at.items, SAFE);
      PUSH(&ir->arena, m->hints, make(ir, (Node){.op = OP_EXPECT, ARGS(next)}));
    }
  }
}

// From the innermost axis out, each takes as much as leaves the task its share of elements.
static Nodes tile_with_vectors(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *volume = index_const(ir, 1);
  FOR_EACH (m, g->members) {
    if (!m->choices.count) vectorise(s, g, m);
    volume = greater(ir, volume, weight_of(ir, m));
  }
  Member *root = root_of(g);
  int elements = g->locals.count ? (int)s->target->near_bytes / 8 : TASK_ELEMENTS, rows = HALO_ROWS;
  if (has_halo(g)) {
    elements = knob(s->c, "halo-columns", root->each, HALO_COLUMNS, ONE_OF(128, 256, 512, 4096));
    rows = knob(s->c, "halo-rows", root->each, rows, ONE_OF(4, 8, 32, 64));
  } else {
    elements = knob(s->c, "task-elements", root->each, elements, ONE_OF(1 << 11, 1 << 15, 1 << 17));
  }
  if (g->chunk) elements *= 4; // so that a chunk of columns has long rows
  if (g->sequence) elements = has_far_lanes(ir, root) ? 1 : SEQUENCE_ELEMENTS;
  if (elements == 1 && root->choices.count == 1)
    root->choices.items[0].layout = register_layout(ir, 1, root->choices.items[0].layout.lanes);
  bool has_squares = false;
  FOR_EACH (choice, root->choices)
    has_squares |= choice->layout.lanes == 1 && choice->layout.copies > MAX_NEAR_SPACING;
  if (has_squares && !has_halo(g))
    elements = rows = knob(s->c, "square-side", root->each, SQUARE_SIDE, ONE_OF(64, 128, 512));
  int64_t budget = elements, longest = elements > TASK_ELEMENTS ? elements : TASK_ELEMENTS;
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  for (int n = root->order.count - 1; n >= 0; n--) {
    Node *axis = root->order.items[n];
    int a = position_in(g->axes, axis);
    int64_t step = 1, halo = 0;
    FOR_EACH (m, g->members) {
      FOR_ARGS (index, m->each, 1) {
        Tie tie = tie_of(m, *index);
        if (tie.axis == axis && tie.after - tie.before > halo) halo = tie.after - tie.before;
      }
      FOR_EACH (choice, m->choices)
        if (tie_of(m, choice->index).axis == axis && choice->layout.step->imm > step)
          step = choice->layout.step->imm;
    }
    if (a < 0) continue;
    Node *wanted = floor_div(ir, index_const(ir, budget), volume);
    if (halo) wanted = greater(ir, wanted, index_const(ir, halo > HALO_ROWS / 4 ? 4 * halo : rows));
    Node *enough = plus_imm(ir, length_of(ir, axis), step - 1);
    g->tiles[a] = multiple_of(ir, lesser(ir, wanted, enough), step, axis == g->chunk ? 1 : longest);
    volume = clamped(ir, times(ir, volume, g->tiles[a]), 1, 1 << 30);
    if (has_halo(g) || has_squares) budget = (int64_t)elements * rows;
  }
  fetch_next_tile(s, g);
  return one_node(ir, build_stage(s, g));
}

// The root's innermost axis that is not short, and along which its locals can lie side by side.
static Node *row_axis(Ir *ir, const Group *g, const Node *short_length) {
  Nodes order = innermost_first(ir, root_of(g)->each);
  FOR_EACH (axis, order)
    if (position_in(g->axes, *axis) >= 0 && length_of(ir, *axis) != short_length &&
        guess_length(ir, *axis) >= 2 * SHORT_ROW)
      return *axis;
  return NULL;
}

static bool may_be_short(Ir *ir, const Group *g, Node *index, bool has_folds) {
  Node *length = index ? length_of(ir, index) : NULL;
  return length && !length->uses && !length->free_count && (has_folds || !is_const(length)) &&
         position_in(g->long_lengths, length) < 0 && row_axis(ir, g, length);
}

// The length of an index that the usual version takes to be long, if lanes could run elsewhere.
static Node *doubtful_length(Ir *ir, const Group *g, bool has_folds) {
  const Member *m = root_of(g);
  Nodes laned = choose_lanes(ir, g, m->each, SHORT_ROW), nodes = all_nodes(&ir->arena, m->each);
  for (; m > g->members.items && overlap(laned, g->axes) && indices_of(m->each).count == 1; m--)
    laned = choose_lanes(ir, g, m[-1].each, SHORT_ROW);
  if (!laned.count || has_halo(g)) return NULL;
  if (may_be_short(ir, g, laned.items[0], has_folds)) return length_of(ir, laned.items[0]);
  FOR_EACH (node, nodes) {
    bool is_access = (*node)->op == OP_READ || (*node)->op == OP_WRITE;
    Node *crossing = is_access ? crossing_index(ir, g, m->each, *node, laned.items[0]) : NULL;
    if (may_be_short(ir, g, crossing, has_folds)) return length_of(ir, crossing);
  }
  return NULL;
}

static Nodes tile_across_rows(Scheduler *s, Group *g) {
  g->lane_axis = row_axis(s->ir, g, g->short_length);
  return tile_with_vectors(s, g);
}

// If a local tensor ends in a window of a few elements, the axis that the root's lanes follow. With
// that innermost, its producer and its readers both have whole vectors.
static Node *axis_inside_windows(Ir *ir, const Group *g) {
  Nodes laned = g->locals.count ? choose_lanes(ir, g, root_of(g)->each, SHORT_ROW) : (Nodes){0};
  FOR_EACH (local, g->locals) {
    Node *last = (*local)->count > 1 ? (*local)->args[(*local)->count - 1] : NULL;
    if (overlap(laned, g->axes) && last && is_const(last) && last->imm < 2 * SHORT_ROW &&
        last != length_of(ir, laned.items[0]))
      return laned.items[0];
  }
  return NULL;
}

static Nodes tile_by_lengths(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  bool has_folds = block(ir, statements_of(ir, g))->uses & USES_LOOP;
  g->short_length = NULL;
  Node *length = s->is_fallback || g->chunk || g->long_lengths.count == 2
                     ? NULL
                     : doubtful_length(ir, g, has_folds);
  if (!length) {
    g->lane_axis = axis_inside_windows(ir, g);
    return tile_with_vectors(s, g);
  }
  g->short_length = length;
  g->long_lengths = joined(ir, g->long_lengths, one_node(ir, length));
  int least = SHORT_ROW << has_folds;
  Node *rows = length_of(ir, row_axis(ir, g, length));
  return branch_on_rare_sizes(
      s, g,
      binary(ir, OP_AND, binary_imm(ir, OP_LT, length, least), binary(ir, OP_LT, length, rows)),
      arena_printf(&ir->arena, "%s is under %d", describe(&ir->arena, length), least),
      tile_across_rows, tile_by_lengths);
}

static void flatten(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (g->members.count > 1) {
    FOR_EACH (m, g->members) {
      int axes = 0;
      for (int n = 0; n < indices_of(m->each).count; n++) axes = m->ties[n].axis ? n + 1 : axes;
      m->each = flatten_indices(ir, m->each, axes, g->locals);
    }
    return;
  }
  Node *flat = flatten_indices(ir, each, 0, (Nodes){0});
  if (flat == each) return;
  Group flattened = single_group(s->c, flat);
  flattened.moves = g->moves;
  flattened.threads = g->threads;
  flattened.chunk = g->chunk;
  flattened.sequence = g->sequence;
  flattened.fused = one_node(s->ir, each);
  *g = flattened;
  note_move(s->ir, g, "take rows that follow each other as one");
}

// Sums over one range that alone read the group's locals run in one loop, and share them in
// registers.
static void run_sums_together(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  if (g->members.count == 1 || has_halo(g)) return;
  Nodes statements = inline_plain_locals(ir, g);
  if (statements.count > 1) return;
  Node *each = with_sums_together(ir, statements.items[0]);
  if (each == statements.items[0] || !switch_knob(s->c, "sums-together", each, true)) return;
  Group alone = single_group(s->c, each);
  alone.threads = g->threads;
  stand_in_for(ir, &alone, g);
  *g = alone;
}

// One vector of columns is not worth packing, and a task takes as many small products as fill it.
static Nodes tile_narrow(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  Member *m = first_contraction(s, g, &c);
  int lanes = s->target->vector_bytes / type_bytes(c.site.node->type);
  choose_layout(ir, m, c.column, register_layout(ir, 1, lanes));
  choose_layout(ir, m, c.row, register_layout(ir, NARROW_ROWS, 1));
  m->order = moved_last(ir, moved_last(ir, indices_of(m->each), c.row), c.column);
  return tile_with_vectors(s, g);
}

static Nodes tile_wide(Scheduler *s, Group *g) {
  Contraction c;
  Member *m = first_contraction(s, g, &c);
  Nodes parts = g->members.count == 1 ? stage_operands(s, m->each, &c) : (Nodes){0};
  Group product = parts.count ? single_group(s->c, parts.items[1]) : *g;
  if (!parts.count || !first_contraction(s, &product, &c)) return tile_with_registers(s, g);
  Group operand = single_group(s->c, parts.items[0]);
  operand.threads = product.threads = 1;
  product.fused = one_node(s->ir, m->each);
  flatten(s, &operand);
  Nodes stages = tile_with_vectors(s, &operand);
  return joined(s->ir, stages, tile_with_registers(s, &product));
}

// Alone, a product with few rows or columns is a matrix times a few vectors, and common.
static Nodes tile_thin(Scheduler *s, Group *g) {
  Scheduler rare = *s;
  rare.is_fallback = true;
  return g->members.count == 1 ? tile_by_lengths(s, g) : tile_with_vectors(&rare, g);
}

static Nodes tile_by_sides(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  first_contraction(s, g, &c);
  Node *is_thin = binary_imm(ir, OP_LT, length_of(ir, c.column), 4);
  if (g->members.count == 1 && is_rectangular(c.row, c.site.around))
    is_thin = binary(ir, OP_OR, is_thin, binary_imm(ir, OP_LT, length_of(ir, c.row), 4));
  return branch_on_rare_sizes(s, g, is_thin, "the product has a side under 4", tile_thin,
                              tile_wide);
}

static bool may_be_narrow(Ir *ir, const Group *g, const Member *m, const Contraction *c) {
  Node *operand = c->column_operand;
  Node *spacing = operand->op == OP_READ ? spacing_along(ir, operand, c->column) : NULL;
  return g->members.count == 1 && !g->chunk && tie_of(m, c->row).axis && spacing &&
         is_int(spacing, 1);
}

Nodes tile_for_cpu(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  g->threads = 1;
  Member *main = first_contraction(s, g, &c);
  if (!main) {
    if (!g->chunk) run_sums_together(s, g);
    flatten(s, g);
    return tile_by_lengths(s, g);
  }
  if (move_window_outward(ir, main, &c) || collapse_rows(s, g, &c)) return tile_for_cpu(s, g);
  if (!may_be_narrow(ir, g, main, &c)) return tile_by_sides(s, g);
  Node *columns = length_of(ir, c.column);
  g->long_lengths = one_node(ir, columns);
  Node *is_narrow =
      binary_imm(ir, OP_LE, columns, s->target->vector_bytes / type_bytes(c.site.node->type));
  return branch_on_rare_sizes(s, g, is_narrow, "the product has one vector of columns", tile_narrow,
                              tile_by_sides);
}
