// Schedules a group for a CPU: vectors along the index that suits each member, tiles that fit the
// caches, and for a contraction a tile of registers fed from a packed panel.
#include "passes/schedule.h"

// Tuned on AVX2 cores with 32 KiB and 512 KiB caches.
enum {
  TASK_ELEMENTS = 8192,     // about two microseconds of streaming
  HALO_COLUMNS = 2048,      // long enough for the prefetchers
  HALO_ROWS = 16,           // three such tiles fit the second cache
  REGISTER_ROWS = 6,        // 6 x 2 accumulators, 2 operands and a broadcast fill 16 registers
  PANEL_ROW_BYTES = 2 << 20 // of the row operand, which every panel of a task's columns reads again
};

static int lanes_for(const Scheduler *s, Node *each) {
  Nodes nodes = all_nodes(&s->ir->arena, each);
  int widest = 4;
  FOR_EACH (node, nodes) {
    bool is_data = (*node)->type != T_I64 || (*node)->op == OP_READ || (*node)->op == OP_TENSOR;
    if (is_data && type_bytes((*node)->type) > widest) widest = type_bytes((*node)->type);
  }
  return s->target->vector_bytes / widest;
}

// Enough copies to hide latency and the loop's own cost, and few enough to stay in registers.
static int copies_for(const Scheduler *s, Node *body, Node *index, int lanes) {
  Ir *ir = s->ir;
  double work = 0;
  Nodes nodes = all_nodes(&ir->arena, body);
  bool has_math = false;
  FOR_EACH (node, nodes) {
    if (!depends_on(*node, index)) continue;
    work += operations_in(*node);
    has_math |= has_trait(*node, MATH);
  }
  int copies = work <= 12 ? 4 : work <= 48 ? 2 : 1;
  if (has_math && !(body->uses & USES_LOOP)) copies = work <= 48 ? 4 : work <= 200 ? 2 : 1;
  if (s->is_fallback) return 1;
  while (copies > 1 && guess_length(ir, index) < 4 * copies * lanes) copies /= 2;
  return knob(s->c, "vectors", body, copies, ONE_OF(1, 2, 4, 8));
}

Layout vector_layout(const Scheduler *s, Node *each, Node *index) {
  int lanes = lanes_for(s, each);
  return register_layout(s->ir, copies_for(s, each, index, lanes), lanes);
}

static Nodes moved_last(Ir *ir, Nodes order, Node *index) {
  Nodes others = {0};
  if (position_in(order, index) < 0) return order;
  FOR_EACH (other, order) {
    if (*other != index && depends_on(*other, index)) return order;
    if (*other != index) PUSH(&ir->arena, others, *other);
  }
  PUSH(&ir->arena, others, index);
  return others;
}

// Rows that share an operand, as those of a matrix times a vector do, load it once between them.
static void jam_rows(Scheduler *s, const Group *g, Member *m, Node *index) {
  Ir *ir = s->ir;
  Nodes reads = nodes_with_op(&ir->arena, m->each, OP_READ);
  Node *row = m->order.count ? m->order.items[m->order.count - 1] : NULL;
  bool shares = false;
  FOR_EACH (read, reads) shares |= row && depends_on(*read, index) && !depends_on(*read, row);
  if (!shares || s->is_fallback || depends_on(index, row) || !is_parallel(ir, g, m->each, row) ||
      m->choices.count > 2)
    return;
  if (work_in(ir, first_write(m->each)) > 16 * guess_length(ir, index) || guess_length(ir, row) < 8)
    return;
  int rows = knob(s->c, "jammed-rows", m->each, 4, ONE_OF(1, 2, 4, 8));
  if (rows == 1) return;
  FOR_EACH (choice, m->choices)
    choice->layout = register_layout(ir, 8 / rows, choice->layout.lanes);
  choose_layout(ir, m, row, register_layout(ir, rows, 1));
}

// Neighbouring rows of a stencil share loads, and several rows keep several streams in flight.
static void unroll_rows(Scheduler *s, const Group *g, Member *m, Node *index) {
  Node *row = m->order.count > 1 ? m->order.items[m->order.count - 2] : NULL;
  if (!row || s->is_fallback || m->each->uses & USES_LOOP || depends_on(index, row) ||
      first_write(m->each)->kind != COMBINE_SET || !tie_of(m, row).axis || g->lane_axis)
    return;
  int rows = knob(s->c, "rows", m->each, 1, ONE_OF(1, 2, 4));
  if (rows > 1) choose_layout(s->ir, m, row, register_layout(s->ir, rows, 1));
}

static void vectorise(Scheduler *s, Group *g, Member *m) {
  Ir *ir = s->ir;
  int lanes = lanes_for(s, m->each);
  Nodes laned = choose_lanes(ir, g, m->each, lanes);
  m->order = indices_of(m->each);
  FOR_EACH (index, laned) {
    int copies = copies_for(s, m->each, *index, lanes);
    bool is_panel = g->lane_axis && tie_of(m, *index).axis == g->lane_axis;
    if (is_panel) copies = (int)g->tiles[position_in(g->axes, g->lane_axis)]->imm / lanes;
    if (!copies || (is_panel && !m->each->args[0]->uses)) copies = 1;
    choose_layout(ir, m, *index, register_layout(ir, copies, lanes));
    m->order = moved_last(ir, m->order, *index);
  }
  if (laned.count && !overlap(laned, m->order)) jam_rows(s, g, m, laned.items[0]);
  if (overlap(laned, m->order)) unroll_rows(s, g, m, laned.items[0]);
  m->order = moved_last(ir, m->order, running_index(ir, m->each));
}

static bool is_resident(const Kernel *kernel, Node *value) {
  Nodes nodes = all_nodes(&kernel->ir->arena, value);
  FOR_EACH (node, nodes) {
    bool is_bound = false;
    FOR_EACH (binding, kernel->bindings)
      is_bound |= kernel->sizes.items[binding->size] == *node &&
                  kernel->params.items[binding->param]->kind == ROLE_RESIDENT;
    if ((*node)->op == OP_SCALAR || ((*node)->op == OP_SIZE && !is_bound)) return false;
    if ((*node)->op == OP_TENSOR && (*node)->kind != ROLE_RESIDENT) return false;
  }
  return !(value->uses & USES_GUARD);
}

// Packs all panels once, when the resident inputs are bound. Gives the operand as read from them.
static Node *pack_ahead(Scheduler *s, const Contraction *c, int width, Loc loc) {
  Ir *ir = s->ir;
  Node *zero = index_const(ir, 0), *size = index_const(ir, width), *column = c->column;
  Node *panel = new_index(ir, "panel", zero, ceil_div(ir, length_of(ir, column), size));
  Node *lane = new_index(ir, column->name, zero, size),
       *at = plus(ir, plus(ir, lo_of(column), times(ir, panel, size)), lane);
  Node *value =
      choose(ir, binary(ir, OP_LT, at, hi_of(column)),
             replace(ir, guard_reads(ir, c->column_operand, one_node(ir, column)), column, at),
             int_const(ir, c->column_operand->type, 0));
  Node *read, *each = define_tensor(
                  ir, "panels",
                  joined(ir, joined(ir, one_node(ir, panel), c->site.chain), one_node(ir, lane)),
                  value, loc, &read);
  Node prototype = *tensor_of(read);
  prototype.kind = ROLE_PREPARED;
  Node *prepared = make(ir, prototype), *place = minus(ir, column, lo_of(column));
  Scheduler once = *s;
  once.is_fallback = true;
  s->prepare = joined(ir, s->prepare,
                      schedule_statement(&once, replace(ir, each, tensor_of(read), prepared)));
  return substitute(
      ir, read, 3, (Node *[]){tensor_of(read), panel, lane},
      (Node *[]){prepared, floor_div(ir, place, size), binary(ir, OP_MOD, place, size)});
}

// Copies the tile's part of the column operand so that the register tile reads it in order. Any
// arithmetic in the operand is done on the way.
static void pack(Scheduler *s, Group *g, Member *m, const Contraction *c, int width,
                 Member *packer) {
  Ir *ir = s->ir;
  Node *operand = c->column_operand, *read;
  Nodes all = joined(ir, c->site.around, c->site.chain), used = {0}, extents = {0},
        subscripts = {0};
  if (operand->op == OP_READ && position_in(g->locals, tensor_of(operand)) >= 0) return;
  if (operand->uses & USES_GUARD &&
      (c->site.is_conditional || c->site.around.count > indices_of(m->each).count))
    return;
  FOR_EACH (index, all) {
    if (!depends_on(operand, *index)) continue;
    if (!is_rectangular(*index, all) || used.count == MAX_RANK) return;
    PUSH(&ir->arena, used, *index);
  }
  if (operand->free_count == used.count && used.count == c->site.chain.count + 1 &&
      g->members.count == 1 &&
      is_resident(s->c->kernel, block(ir, joined(ir, used, one_node(ir, operand)))) &&
      !overlap(c->site.around, (Nodes){used.items + 1, used.count - 1, 0})) {
    read = pack_ahead(s, c, width, m->each->loc);
    note_move(ir, g, "pack the resident operand once, when it is bound");
  } else {
    *packer = (Member){.ties = NEW(&ir->arena, Tie, used.count)};
    FOR_EACH (index, used) {
      Tie tie = packer->ties[index - used.items] = tie_of(m, *index);
      PUSH(&ir->arena, extents, length_of(ir, *index));
      PUSH(&ir->arena, subscripts, tie.axis ? *index : minus(ir, *index, lo_of(*index)));
    }
    Node *panel = new_tensor(ir, "panel", operand->type, ROLE_TEMP, extents, m->each->loc);
    packer->each =
        new_each(ir, used, one_node(ir, new_write(ir, panel, operand, subscripts, m->each->loc)),
                 m->each->loc);
    read = read_tensor(ir, panel, subscripts.items, SAFE);
    g->locals = joined(ir, g->locals, one_node(ir, panel));
    note_move(ir, g, arena_printf(&ir->arena, "pack the operand that uses %s", c->column->name));
  }
  m->each = replace(ir, m->each, c->site.operand, binary(ir, OP_MUL, c->row_operand, read));
}

// The member's contraction, if its column follows that axis; with NULL, any axis.
static bool contraction_along(Ir *ir, const Member *m, const Node *axis, Contraction *c) {
  Nodes indices = innermost_first(ir, m->each), columns = {0};
  FOR_EACH (index, indices) {
    Tie tie = tie_of(m, *index);
    if (tie.axis && (!axis || tie.axis == axis) && !tie.before && !tie.after)
      PUSH(&ir->arena, columns, *index);
  }
  return find_contraction(ir, m->each, columns, c);
}

static Member *first_contraction(Scheduler *s, const Group *g, Contraction *c) {
  for (Member *m = root_of(g); m >= g->members.items && !s->is_fallback && !has_halo(g); m--)
    if (contraction_along(s->ir, m, NULL, c)) return m;
  return NULL;
}

static Node *multiple_of(Ir *ir, Node *wanted, int64_t step, int64_t most) {
  return times_imm(
      ir, clamped(ir, floor_div(ir, wanted, index_const(ir, step)), 1, (most + step - 1) / step),
      step);
}

static Nodes tile_with_registers(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction first, c;
  Member *main = first_contraction(s, g, &first);
  int lanes = s->target->vector_bytes / type_bytes(first.site.node->type),
      copies = s->target->vector_registers / 8;
  while (copies > 1 && 2 * guess_length(ir, first.column) <= copies * lanes) copies /= 2;
  copies = knob(s->c, "register-vectors", main->each, copies, ONE_OF(1, 2, 3, 4));
  int spare = s->target->vector_registers - copies - 1,
      height = copies > 2 && spare / copies < REGISTER_ROWS ? spare / copies : REGISTER_ROWS;
  height = fitted_height(ir, &first, height);
  height = knob(s->c, "register-rows", main->each, height, ONE_OF(2, 3, 4, 5, 6, 8, 12));
  int row_bytes = knob(s->c, "panel-row-bytes", main->each, PANEL_ROW_BYTES,
                       ONE_OF(32 << 10, 128 << 10, 512 << 10, 8 << 20));
  int least_rows = knob(s->c, "least-rows", main->each, 96, ONE_OF(24, 48, 192));
  g->lane_axis = tie_of(main, first.column).axis;
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  for (int a = 0; a < g->axes.count; a++) {
    Node *axis = g->axes.items[a];
    g->tiles[a] = index_const(ir, axis == g->lane_axis ? copies * lanes : 1);
    if (axis != tie_of(main, first.row).axis) continue;
    Node *rows = floor_div(ir, index_const(ir, row_bytes / type_bytes(first.site.node->type)),
                           weight_of(ir, main));
    // Equal tiles, so that the last is not a sliver that still pays for its packing.
    Node *count = ceil_div(ir, greater(ir, length_of(ir, axis), index_const(ir, 1)),
                           clamped(ir, rows, least_rows, 1024));
    g->tiles[a] = multiple_of(
        ir, plus_imm(ir, ceil_div(ir, length_of(ir, axis), count), height - 1), height, 1024);
  }
  Group packed = *g;
  packed.members.items = NULL;
  packed.members.count = packed.members.capacity = 0;
  FOR_EACH (m, g->members) {
    Member packer = {0};
    if (contraction_along(ir, m, g->lane_axis, &c) && c.site.node->type == first.site.node->type) {
      pack(s, g, m, &c, copies * lanes, &packer);
      choose_layout(ir, m, c.column, register_layout(ir, copies, lanes));
      choose_layout(ir, m, c.row, register_layout(ir, height, 1));
      if (g->members.count == 1) unroll_terms(s, m, &c);
      m->order = moved_last(ir, moved_last(ir, indices_of(m->each), c.column), c.row);
    }
    if (packer.each) PUSH(&ir->arena, packed.members, packer);
    PUSH(&ir->arena, packed.members, *m);
  }
  g->members = packed.members;
  FOR_EACH (m, g->members)
    if (!m->choices.count) vectorise(s, g, m);
  return one_node(ir, build_stage(s, g));
}

// From the innermost axis out, each takes as much as leaves the task its share of elements.
static Nodes tile_with_vectors(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *volume = index_const(ir, 1);
  FOR_EACH (m, g->members) {
    vectorise(s, g, m);
    volume = greater(ir, volume, weight_of(ir, m));
  }
  const Member *root = root_of(g);
  int elements = g->locals.count ? (int)s->target->near_bytes / 8 : TASK_ELEMENTS, rows = HALO_ROWS;
  if (has_halo(g)) {
    elements = knob(s->c, "halo-columns", root->each, HALO_COLUMNS, ONE_OF(128, 256, 512, 4096));
    rows = knob(s->c, "halo-rows", root->each, rows, ONE_OF(4, 8, 32, 64));
  } else {
    elements = knob(s->c, "task-elements", root->each, elements, ONE_OF(1 << 11, 1 << 15, 1 << 17));
  }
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
    g->tiles[a] = multiple_of(ir, lesser(ir, wanted, enough), step, longest);
    volume = clamped(ir, times(ir, volume, g->tiles[a]), 1, 1 << 30);
    if (has_halo(g)) budget = (int64_t)elements * rows;
  }
  return one_node(ir, build_stage(s, g));
}

Nodes tile_for_cpu(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction c;
  g->threads = 1;
  Member *main = first_contraction(s, g, &c);
  if (!main) return tile_with_vectors(s, g);
  if (collapse_rows(s, g, &c)) return tile_for_cpu(s, g);
  Node *is_thin = binary_imm(ir, OP_LT, length_of(ir, c.column), 4);
  if (g->members.count == 1 && is_rectangular(c.row, c.site.around))
    is_thin = binary(ir, OP_OR, is_thin, binary_imm(ir, OP_LT, length_of(ir, c.row), 4));
  return branch_on_rare_sizes(s, g, is_thin, "the product has a side under 4", tile_with_vectors,
                              tile_with_registers);
}
