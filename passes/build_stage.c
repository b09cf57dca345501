// Writes a scheduled group as a TILE stage: a task for each tile, a loop nest for each member, and
// task-sized tensors in place of the local ones.
#include "ir/print.h"
#include "passes/facts.h"
#include "passes/schedule.h"

typedef struct {
  Scheduler *s;
  Ir *ir;
  Group *g;
  Nodes tasks, origins;
  Nodes nests; // of the members built so far, the last member's first
} Builder;

void choose_layout(Ir *ir, Member *member, Node *index, Layout layout) {
  PUSH(&ir->arena, member->choices, (Choice){index, layout});
}

void note_move(Ir *ir, Group *g, const char *move) { add_phrase(&ir->arena, &g->moves, move); }

static const Choice *choice_for(const Member *member, const Node *index) {
  FOR_EACH (choice, member->choices)
    if (choice->index == index) return choice;
  return NULL;
}

static Node *length_bound(Ir *ir, const Node *index, Nodes around) {
  if (is_rectangular(index, around)) return length_of(ir, index);
  Node *length = bound_over(ir, minus(ir, hi_of(index), lo_of(index)), around, true);
  if (length && !is_known_on_host(length, around)) length = NULL;
  // A chunk or a window ends at its own length, or with the whole.
  for (int side = 0; side < 2 && hi_of(index)->op == OP_MIN; side++) {
    Node *most = minus(ir, hi_of(index)->args[side], lo_of(index));
    if (is_known_on_host(most, around) && most->range.lo > INT64_MIN)
      length = length ? lesser(ir, length, most) : most;
  }
  return length;
}

bool is_exactly_bounded(Ir *ir, const Node *index, Nodes around) {
  return length_bound(ir, index, around) != NULL;
}

Node *longest_range(Ir *ir, const Node *index, Nodes around) {
  Node *length = length_bound(ir, index, around);
  return length ? clamped(ir, length, 1, 1 << 30)
                : index_const(ir, (int64_t)guess_length(ir, index));
}

static Node *saturated_product(Ir *ir, Node *a, Node *b) {
  return lesser(ir, binary(ir, OP_MUL, a, b), index_const(ir, 1 << 30));
}

Node *weight_of(Ir *ir, const Member *member) {
  Node *weight = index_const(ir, 1);
  FoldSites sites = folds_in(ir, member->each);
  FOR_EACH (site, sites) {
    Nodes all = joined(ir, site->around, site->chain);
    Node *steps = index_const(ir, 1);
    for (int n = indices_of(member->each).count; n < all.count; n++)
      steps = saturated_product(ir, steps, longest_range(ir, all.items[n], all));
    weight = greater(ir, weight, steps);
  }
  FOR_ARGS (index, member->each, 1)
    if (!tie_of(member, *index).axis)
      weight = saturated_product(ir, weight, longest_range(ir, *index, indices_of(member->each)));
  return weight;
}

// One end of what the members built so far read of the tensor along a dimension, or NULL.
static Node *end_read(Builder *b, const Node *tensor, int dimension, bool upper) {
  Ir *ir = b->ir;
  Node *end = NULL, *all = block(ir, b->nests);
  Nodes reads = nodes_with_op(&ir->arena, all, OP_READ);
  FOR_EACH (read, reads) {
    if (tensor_of(*read) != tensor) continue;
    Node *subscript = subscripts_of(*read).items[dimension];
    Nodes inner = {0};
    for (int i = 0; i < subscript->free_count; i++)
      if (!depends_on(all, subscript->free[i])) PUSH(&ir->arena, inner, subscript->free[i]);
    Node *own = bound_over(ir, subscript, inner, upper);
    if (!own || own->uses || uses_any(own, inner)) return NULL;
    end = !end ? own : upper ? greater(ir, end, own) : lesser(ir, end, own);
  }
  return end;
}

// A member that keeps an index's whole range need only cover what its readers' tile asks for. This
// is what skips the masked half of a causal attention.
static void narrow_to_readers(Builder *b, const Member *m, Node *index, Node **bounds) {
  Node *write = first_write(m->each);
  int dimension = position_in(subscripts_of(write), index);
  if (writes_of(m->each).count > 1 || dimension < 0 || index == running_index(b->ir, m->each) ||
      position_in(b->g->locals, tensor_of(write)) < 0)
    return;
  Node *first = end_read(b, tensor_of(write), dimension, false),
       *last = end_read(b, tensor_of(write), dimension, true);
  if (first && uses_any(first, b->tasks)) bounds[0] = greater(b->ir, bounds[0], first);
  if (last && uses_any(last, b->tasks))
    bounds[1] = lesser(b->ir, bounds[1], plus_imm(b->ir, last, 1));
}

static Node *tiled_index(Builder *b, const Member *m, Node *index, Node **bounds) {
  Ir *ir = b->ir;
  const Choice *choice = choice_for(m, index);
  Layout layout = choice ? choice->layout : register_layout(ir, 1, 1);
  Tie tie = tie_of(m, index);
  if (tie.axis) {
    int a = position_in(b->g->axes, tie.axis);
    if (a < 0 || a >= b->origins.count) bug("schedule", "an index is tied to no axis of its group");
    Node *origin = b->origins.items[a], *tile = b->g->tiles[a];
    Node *end = layout.spread == SPREAD_ONCE ? hi_of(tie.axis)
                                             : lesser(ir, plus(ir, origin, tile), hi_of(tie.axis));
    bool is_axis =
        !tie.before && !tie.after && lo_of(tie.axis) == bounds[0] && hi_of(tie.axis) == bounds[1];
    if (is_axis && is_int(tile, 1) && is_int(layout.step, 1)) return origin;
    bounds[0] = is_axis ? origin : greater(ir, bounds[0], plus_imm(ir, origin, tie.before));
    bounds[1] = is_axis ? end : lesser(ir, bounds[1], plus_imm(ir, end, tie.after));
  } else if (position_in(indices_of(m->each), index) >= 0) {
    narrow_to_readers(b, m, index, bounds);
  } else if (!choice) {
    return remake(ir, index,
                  index->count == 2 ? bounds : (Node *[]){bounds[0], bounds[1], index->args[2]});
  }
  return laid_out(ir, index, bounds[0], bounds[1], layout);
}

static Node *build_nest(Builder *b, const Member *m) {
  Ir *ir = b->ir;
  Map tiled = {.arena = &ir->arena};
  Node *all = block(ir, joined(ir, m->prelude, one_node(ir, m->each)));
  Nodes indices = nodes_with_op(&ir->arena, all, OP_INDEX),
        order = m->order.count ? m->order : indices_of(m->each);
  FOR_EACH (index, indices) {
    if (depends_on(m->each, *index)) continue; // a counter of the program's own loops
    Node *bounds[2];
    for (int end = 0; end < 2; end++)
      bounds[end] = rewrite_with(ir, (*index)->args[end], &tiled, NULL, NULL);
    map_put(&tiled, (*index)->id, tiled_index(b, m, *index, bounds));
  }
  Node *body =
      m->hints.count ? block(ir, joined(ir, writes_of(m->each), m->hints)) : m->each->args[0];
  body = rewrite_with(ir, body, &tiled, NULL, NULL);
  for (int n = order.count; n >= 0; n--) {
    if (n == b->g->axes.count && m->prelude.count)
      body = block(
          ir, joined(ir, args_from(rewrite_with(ir, block(ir, m->prelude), &tiled, NULL, NULL), 0),
                     args_from(body, 0)));
    Node *index = n ? map_get(&tiled, order.items[n - 1]->id) : NULL;
    if (index && index->op == OP_INDEX && index->count == 3)
      body = block(
          ir, one_node(ir, make(ir, (Node){.op = OP_FOR, ARGS(index, body, index_const(ir, 1))})));
  }
  return body;
}

// A local tensor as a task holds it: cut to the tile, with its fast dimension last.
typedef struct {
  Node *tensor, *shifts[MAX_RANK + 2];
  int order[MAX_RANK + 2];
} Local;

typedef struct {
  Ir *ir;
  Map locals;
} Localiser;

static Local *plan_local(Builder *b, const Member *m, Node *write) {
  Ir *ir = b->ir;
  Node *tensor = tensor_of(write);
  Local *local = NEW(&ir->arena, Local, 1);
  Nodes extents = {0};
  int fast = fast_dimension(b->g, tensor);
  for (int n = 0; n < tensor->count; n++) {
    int d = local->order[n] = n == tensor->count - 1 ? fast : n + (n >= fast);
    Tie tie = tie_of(m, subscripts_of(write).items[d]);
    int a = position_in(b->g->axes, tie.axis);
    local->shifts[n] = a < 0 ? index_const(ir, 0) : plus_imm(ir, b->origins.items[a], tie.before);
    // A CPU's rows stay aligned to its vectors.
    int64_t halo = tie.after - tie.before;
    int lanes =
        b->g->threads == 1 && d == fast ? b->s->target->vector_bytes / type_bytes(tensor->type) : 1;
    PUSH(&ir->arena, extents,
         a < 0 ? tensor->args[d]
               : plus_imm(ir, b->g->tiles[a], (halo + lanes - 1) / lanes * lanes));
  }
  local->tensor = new_tensor(ir, tensor->name, tensor->type, ROLE_LOCAL, extents, tensor->loc);
  return local;
}

static Node *localise(void *context, Node *node) {
  Localiser *l = context;
  const Local *local =
      node->op == OP_READ || node->op == OP_WRITE ? map_get(&l->locals, tensor_of(node)->id) : NULL;
  if (!local) return node;
  Node **args = arena_copy(&l->ir->arena, node->args, sizeof(Node *) * (size_t)node->count);
  int rank = local->tensor->count;
  args[0] = local->tensor;
  for (int n = 0; n < rank; n++)
    args[node->count - rank + n] =
        minus(l->ir, subscripts_of(node).items[local->order[n]], local->shifts[n]);
  return remake(l->ir, node, args);
}

static void note_binding(Ir *ir, Group *g, const Member *m, const Node *index) {
  const Choice *choice = choice_for(m, index);
  if (!choice || is_int(choice->layout.step, 1)) return;
  note_move(ir, g,
            arena_printf(&ir->arena, "bind %s for %s: %s", index->name,
                         tensor_of(first_write(m->each))->name,
                         describe_layout(ir, choice->layout)));
}

// The member's own indices, outermost first, and then those of its folds.
static void note_member(Ir *ir, Group *g, const Member *m) {
  Nodes order = m->order.count ? m->order : indices_of(m->each);
  FOR_EACH (index, order) note_binding(ir, g, m, *index);
  FOR_EACH (choice, m->choices) note_binding(ir, g, m, choice->index);
  FOR_ARGS (write, m->each->args[0], 0)
    if (position_in(g->locals, tensor_of(*write)) >= 0)
      note_move(ir, g, arena_printf(&ir->arena, "place %s in the task", tensor_of(*write)->name));
}

// For pricing a masked fold: it skips terms, and its rows share their reads as they would unmasked.
static Node *at_mean_length(Ir *ir, Node *each, Node *index) {
  Node *length = index_const(ir, (int64_t)guess_length(ir, index));
  return replace(ir, each, index, new_index(ir, index->name, index_const(ir, 0), length));
}

static const char *report_stage(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *root = root_of(g)->each;
  Nodes statements = g->fused.count ? g->fused : statements_of(ir, g), tensors = {0};
  Nodes locals = g->fused.count ? g->fused_locals : g->locals;
  FOR_EACH (each, statements)
    FOR_ARGS (write, (*each)->args[0], 0) PUSH(&ir->arena, tensors, tensor_of(*write));
  FOR_EACH (m, g->members) note_member(ir, g, m);
  Nodes onlines = nodes_with_op(&ir->arena, root, OP_ONLINE);
  if (g->fused.count && onlines.count && g->members.count == 1 && !root_of(g)->prelude.count)
    statements = one_node(ir, at_mean_length(ir, root, onlines.items[0]->args[0]));
  Work work = work_of_statements(ir, statements, locals);
  if (g->sequence) {
    Node *trips = length_of(ir, g->sequence);
    work.operations *= is_const(trips) ? (double)trips->imm : assumed_trips(s->c);
    note_move(ir, g,
              arena_printf(&ir->arena, "run the loop over %s in each task", g->sequence->name));
  }
  StageReport stage = {.loc = root->loc,
                       .moves = g->moves,
                       .statements = g->sequence ? (Nodes){0} : statements,
                       .locals = locals,
                       .cost =
                           g->sequence ? price(s->c, work) : price_stage(s->c, statements, work)};
  return note_stage(s->c, tensor_of(first_write(root))->name, stage, tensors);
}

Node *build_stage(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Builder b = {s, ir, g, {0}, {0}, {0}};
  for (int a = 0; a < g->axes.count; a++) {
    Node *axis = g->axes.items[a], *tile = g->tiles[a];
    Node *task = new_index(ir, arena_printf(&ir->arena, "%s_tile", axis->name), index_const(ir, 0),
                           ceil_div(ir, length_of(ir, axis), tile));
    PUSH(&ir->arena, b.tasks, task);
    Node *place = axis == g->reversed ? minus(ir, plus_imm(ir, hi_of(task), -1), task) : task;
    PUSH(&ir->arena, b.origins, plus(ir, lo_of(axis), times(ir, place, tile)));
    note_move(
        ir, g,
        arena_printf(&ir->arena, "split %s into tasks of %s", axis->name,
                     is_const(tile) ? describe(&ir->arena, tile) : "a length fitted to the sizes"));
  }
  Localiser localiser = {ir, {.arena = &ir->arena}};
  for (const Member *m = root_of(g); m >= g->members.items; m--) {
    PUSH(&ir->arena, b.nests, build_nest(&b, m));
    FOR_ARGS (write, m->each->args[0], 0)
      if (position_in(g->locals, tensor_of(*write)) >= 0)
        map_put(&localiser.locals, tensor_of(*write)->id, plan_local(&b, m, *write));
  }
  Nodes body = {0};
  for (int n = b.nests.count - 1; n >= 0; n--) {
    PUSH(&ir->arena, body, b.nests.items[n]);
    if (n && g->threads > 1) PUSH(&ir->arena, body, make(ir, (Node){.op = OP_BARRIER}));
  }
  if (g->sequence)
    body = one_node(ir, make(ir, (Node){.op = OP_FOR,
                                        .imm = IS_SUNK,
                                        ARGS(g->sequence, block(ir, body), index_const(ir, 1))}));
  Nodes args =
      joined(ir, one_node(ir, rewrite(ir, block(ir, body), localise, &localiser)), b.tasks);
  bool narrows =
      g->wants_narrow && !makes_opcodes(s) && switch_knob(s->c, "narrow", root_of(g)->each, true);
  return make(ir, (Node){.op = OP_STAGE,
                         .kind = narrows ? STAGE_NARROW : STAGE_TASKS,
                         .imm = g->threads,
                         .args = args.items,
                         .count = args.count,
                         .name = report_stage(s, g),
                         .loc = root_of(g)->each->loc});
}
