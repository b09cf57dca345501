// A contraction on a CPU: a tile of registers, fed from a packed panel of one operand.
#include "passes/schedule.h"

// Tuned on AVX2 cores with 32 KiB and 512 KiB caches.
enum {
  REGISTER_ROWS = 6,        // 6 x 2 accumulators, 2 operands and a broadcast fill 16 registers
  OUTER_ROWS = 8,           // such as an image's, which share one packing of the panel
  PANEL_ROW_BYTES = 2 << 20 // of the row operand, which every panel of a task's columns reads again
};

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

// Whether the statement evaluates the operand at every value of the indices that it uses. A guarded
// read may be in bounds only there.
static bool is_always_evaluated(Ir *ir, const Member *m, const Contraction *c, Nodes all) {
  if (c->site.is_conditional || c->product != c->site.operand ||
      c->site.around.count > indices_of(m->each).count)
    return false;
  FOR_EACH (index, all) {
    Node *axis = tie_of(m, *index).axis; // which no task finds empty
    bool is_axis = axis && lo_of(axis) == lo_of(*index) && hi_of(axis) == hi_of(*index);
    if (!is_axis && !depends_on(c->column_operand, *index) && !is_int(is_nonempty(ir, *index), 1))
      return false;
  }
  return true;
}

// The operand's one read, without the check around it; or NULL if there is more to it.
static Node *bare_read(Node *operand) {
  if (is_check(operand)) operand = operand->args[1];
  FOR_ARGS (subscript, operand, 1)
    if ((*subscript)->uses) return NULL;
  return operand->op == OP_READ ? operand : NULL;
}

// Zero where the read would be out of bounds.
static Node *read_if_inside(Ir *ir, Node *read) {
  Node *is_inside = bool_const(ir, true);
  for (int d = 0; d < tensor_of(read)->count; d++)
    is_inside =
        binary(ir, OP_AND, is_inside, within(ir, read->args[1 + d], tensor_of(read)->args[d]));
  return choose(ir, is_inside, read, int_const(ir, read->type, 0));
}

// Copies the tile's part of the column operand so that the register tile reads it in order. Any
// arithmetic in the operand is done on the way.
static void pack(Scheduler *s, Group *g, Member *m, const Contraction *c, int width,
                 Member *packer) {
  Ir *ir = s->ir;
  Node *operand = c->column_operand, *read;
  Nodes all = joined(ir, c->site.around, c->site.chain), used = {0}, extents = {0},
        subscripts = {0};
  bool may_be_outside = operand->uses & USES_GUARD && !is_always_evaluated(ir, m, c, all);
  if (may_be_outside && !(operand = bare_read(operand))) return;
  if (operand->op == OP_READ && position_in(g->locals, tensor_of(operand)) >= 0) return;
  Nodes unchunked = {0};
  FOR_EACH (index, all)
    if (*index != g->chunk) PUSH(&ir->arena, unchunked, *index);
  FOR_EACH (index, all) {
    if (!depends_on(operand, *index)) continue;
    if (!is_rectangular(*index, unchunked) || !is_exactly_bounded(ir, *index, all) ||
        used.count == MAX_RANK)
      return;
    PUSH(&ir->arena, used, *index);
  }
  if (!may_be_outside && operand->free_count == used.count &&
      used.count == c->site.chain.count + 1 && g->members.count == 1 &&
      is_resident(s->c->kernel, block(ir, joined(ir, used, one_node(ir, operand)))) &&
      !overlap(c->site.around, (Nodes){used.items + 1, used.count - 1, 0})) {
    read = pack_ahead(s, c, width, m->each->loc);
    note_move(ir, g, "pack the resident operand once, when it is bound");
  } else {
    *packer = (Member){.ties = NEW(&ir->arena, Tie, used.count)};
    FOR_EACH (index, used) {
      Tie tie = packer->ties[index - used.items] = tie_of(m, *index);
      bool in_chunk = g->chunk && *index != g->chunk && depends_on(*index, g->chunk);
      PUSH(&ir->arena, extents, in_chunk ? longest_range(ir, *index, all) : length_of(ir, *index));
      PUSH(&ir->arena, subscripts, tie.axis ? *index : minus(ir, *index, lo_of(*index)));
    }
    Node *panel = new_tensor(ir, "panel", operand->type, ROLE_TEMP, extents, m->each->loc);
    Node *value = may_be_outside ? read_if_inside(ir, operand) : operand;
    packer->each =
        new_each(ir, used, one_node(ir, new_write(ir, panel, value, subscripts, m->each->loc)),
                 m->each->loc);
    read = read_tensor(ir, panel, subscripts.items, SAFE);
    g->locals = joined(ir, g->locals, one_node(ir, panel));
    note_move(ir, g, arena_printf(&ir->arena, "pack the operand that uses %s", c->column->name));
  }
  m->each = replace(ir, m->each, c->product, replace(ir, c->product, operand, read));
}

// The member's contraction, if its column follows that axis; with NULL, any axis.
static bool contraction_along(Ir *ir, const Member *m, const Node *axis, Contraction *c) {
  Nodes indices = innermost_first(ir, m->each), columns = {0};
  FOR_EACH (index, indices) {
    Tie tie = tie_of(m, *index);
    if (tie.axis && (!axis || tie.axis == axis) && !tie.before && !tie.after)
      PUSH(&ir->arena, columns, *index);
  }
  // A window's pixels make poor columns: a row of them is short, and may be strided.
  FOR_EACH (column, columns)
    if (find_loose_contraction(ir, m->each, one_node(ir, *column), c) &&
        convolves_with_columns(ir, c))
      return true;
  return find_loose_contraction(ir, m->each, columns, c);
}

Member *first_contraction(Scheduler *s, const Group *g, Contraction *c) {
  for (Member *m = root_of(g); m >= g->members.items && !s->is_fallback && !has_halo(g); m--)
    if (contraction_along(s->ir, m, NULL, c)) return m;
  return NULL;
}

// The index just outside the row, or NULL.
static Node *outer_row(const Member *m, const Contraction *c) {
  int row = position_in(indices_of(m->each), c->row);
  return row > 0 && m->each->args[row] != c->column ? m->each->args[row] : NULL;
}

Nodes tile_with_registers(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Contraction first, c;
  Member *main = first_contraction(s, g, &first);
  if (!main) bug("schedule", "a register tile has no contraction");
  int lanes = s->target->vector_bytes / type_bytes(first.site.node->type),
      copies = s->target->vector_registers / 8;
  while (copies > 1 && 2 * guess_length(ir, first.column) <= copies * lanes) copies /= 2;
  copies = knob(s->c, "register-vectors", main->each, copies, ONE_OF(1, 2, 3, 4));
  int spare = s->target->vector_registers - copies - 1,
      height = copies > 2 && spare / copies < REGISTER_ROWS ? spare / copies : REGISTER_ROWS;
  if (first.product->op != OP_MUL && first.product->op != OP_PAIR_DOT)
    height--; // for what joins them
  height = fitted_height(ir, &first, height);
  height = knob(s->c, "register-rows", main->each, height, ONE_OF(2, 3, 4, 5, 6, 8, 12));
  int row_bytes = knob(s->c, "panel-row-bytes", main->each, PANEL_ROW_BYTES,
                       ONE_OF(32 << 10, 128 << 10, 512 << 10, 8 << 20));
  int least_rows = knob(s->c, "least-rows", main->each, 256, ONE_OF(48, 96, 512));
  g->lane_axis = tie_of(main, first.column).axis;
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  for (int a = 0; a < g->axes.count; a++) {
    Node *axis = g->axes.items[a];
    g->tiles[a] = index_const(ir, axis == g->lane_axis ? copies * lanes : 1);
    if (g->members.count == 1 && axis != g->chunk && !mentions(ir, first.column_operand, axis) &&
        !is_resident(s->c->kernel, first.column_operand) && axis == outer_row(main, &first))
      g->tiles[a] = index_const(ir, OUTER_ROWS);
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
