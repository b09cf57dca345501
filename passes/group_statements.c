// Fusion through tiles. Going back from a statement, a producer joins its group if the region that
// a tile needs of it follows from the tile: the tile itself, with a halo, along some axes, and
// everything along the others. An axis that the producer does not follow stops being one, as the
// producer would otherwise be computed again for each of its tiles.
#include "passes/facts.h"
#include "passes/schedule.h"

enum { MAX_MEMBERS = 24, MAX_SKIPPED = 16, MAX_HALO = 32 };

Group single_group(const Compilation *c, Node *each) {
  Ir *ir = c->kernel->ir;
  Group g = {.has_atomics = c->target->group_threads > 1};
  Nodes indices = indices_of(each);
  Member root = {.each = each, .ties = NEW(&ir->arena, Tie, indices.count)};
  for (int n = 0; n < indices.count; n++) {
    Node *index = indices.items[n];
    if (!is_rectangular(index, indices) || !is_parallel(ir, &g, each, index)) continue;
    root.ties[n].axis = index;
    PUSH(&ir->arena, g.axes, index);
  }
  PUSH(&ir->arena, g.members, root);
  return g;
}

Tie tie_of(const Member *member, const Node *index) {
  int n = position_in(indices_of(member->each), index);
  return n < 0 ? (Tie){0} : member->ties[n];
}

Nodes statements_of(Ir *ir, const Group *g) {
  Nodes statements = {0};
  FOR_EACH (member, g->members) PUSH(&ir->arena, statements, member->each);
  return statements;
}

void stand_in_for(Ir *ir, Group *g, const Group *original) {
  bool is_rewritten = original->fused.count;
  g->fused = is_rewritten ? original->fused : statements_of(ir, original);
  g->fused_locals = is_rewritten ? original->fused_locals : original->locals;
}

bool has_halo(const Group *g) {
  FOR_EACH (member, g->members)
    for (int n = 0; n < indices_of(member->each).count; n++)
      if (member->ties[n].axis && (member->ties[n].before || member->ties[n].after)) return true;
  return false;
}

// How a subscript of one of a member's reads follows the group's tile.
static Tie tie_through(Ir *ir, const Member *reader, Node *subscript) {
  Nodes inner = {0};
  for (int i = 0; i < subscript->free_count; i++)
    if (!depends_on(reader->each, subscript->free[i]) && !tie_of(reader, subscript->free[i]).axis)
      PUSH(&ir->arena, inner, subscript->free[i]);
  FOR_ARGS (index, reader->each, 1) {
    Tie tie = tie_of(reader, *index);
    Linear form;
    if (!tie.axis || !linear_in(ir, subscript, *index, &form) || !is_int(form.coefficient, 1))
      continue;
    Node *least = bound_over(ir, form.rest, inner, false),
         *most = bound_over(ir, form.rest, inner, true);
    if (least && most && is_const(least) && is_const(most) && least->imm > -MAX_SIZE &&
        most->imm < MAX_SIZE)
      return (Tie){tie.axis, tie.before + least->imm, tie.after + most->imm};
  }
  return (Tie){0};
}

// Unites the regions of all the group's reads. Returns whether there are any.
static bool find_ties(Flow *flow, const Group *g, Member *producer) {
  bool is_read = false;
  FOR_EACH (reader, g->members) {
    Nodes reads = nodes_with_op(flow->arena, reader->each, OP_READ);
    FOR_EACH (read, reads) {
      FOR_ARGS (write, producer->each->args[0], 0) {
        if (tensor_of(*write) != tensor_of(*read)) continue;
        for (int d = 0; d < tensor_of(*read)->count; d++) {
          Tie tie = tie_through(flow->ir, reader, subscripts_of(*read).items[d]);
          Tie *all =
              &producer
                   ->ties[position_in(indices_of(producer->each), subscripts_of(*write).items[d])];
          if (!is_read) *all = tie;
          if (tie.axis != all->axis) all->axis = NULL;
          if (tie.before < all->before) all->before = tie.before;
          if (tie.after > all->after) all->after = tie.after;
        }
        is_read = true;
      }
    }
  }
  int running = position_in(indices_of(producer->each), running_index(flow->ir, producer->each));
  if (running >= 0) producer->ties[running].axis = NULL;
  return is_read;
}

typedef struct {
  Flow *flow;
  Group *group;
  Positions joined;
  Nodes skipped;
} Gathering;

// A scan writes all of a temporary of its own, block by block. A CPU's task can hold a row of it.
static bool is_near_scan(const Flow *flow, Node *each) {
  return flow->c->target->group_threads == 1 && running_index(flow->ir, each);
}

static bool only_group_reads(Gathering *ga, const Node *tensor) {
  Positions writers = usage_of(ga->flow, tensor)->writers;
  bool is_scan =
      writers.count == 1 && is_near_scan(ga->flow, ga->flow->statements.items[writers.items[0]]);
  if (!is_scan && !sole_definition(ga->flow, tensor)) return false;
  FOR_EACH (reader, usage_of(ga->flow, tensor)->readers)
    if (!any_between(ga->joined, *reader - 1, *reader + 1)) return false;
  return true;
}

// Whether the tiles, between them, compute each element once.
static bool is_partitioned(Ir *ir, const Member *m) {
  FOR_ARGS (index, m->each, 1) {
    Tie tie = tie_of(m, *index);
    if (tie.axis && (tie.before || tie.after || !is_int(lo_of(tie.axis), 0) ||
                     !same_value(ir, hi_of(tie.axis), hi_of(*index))))
      return false;
  }
  return true;
}

static const char *check_order(Gathering *ga, Node *each) {
  Arena *arena = ga->flow->arena;
  FOR_EACH (other, ga->skipped)
    if (must_follow(arena, each, *other)) return "another stage needs it first";
  Nodes touched = joined(ga->flow->ir, tensors_read(arena, each), tensors_written(arena, each));
  FOR_EACH (member, ga->group->members)
    if (overlap(touched, tensors_written(arena, member->each)))
      return "the stage overwrites what it is computed from";
  return NULL;
}

// Whether a task would hold more than a row of what the member writes, given those axes.
static bool is_too_large(Ir *ir, const Member *m, Nodes axes) {
  int whole = 0;
  FOR_ARGS (index, m->each, 1)
    whole += position_in(axes, tie_of(m, *index).axis) < 0 && guess_length(ir, *index) > MAX_HALO;
  return whole > 1;
}

// One group of a GPU's threads can fold a vector to scalars and then apply them, in one launch.
static bool is_one_row(Gathering *ga, const Member *m) {
  const Compilation *c = ga->flow->c;
  const Node *root = root_of(ga->group)->each;
  return c->target->group_threads > 1 && !c->is_resident && !indices_of(m->each).count &&
         m->each->uses & USES_LOOP && indices_of(root).count == 1 && !(root->uses & USES_LOOP) &&
         first_write(root)->kind == COMBINE_SET && !has_halo(ga->group);
}

static const char *check_region(Gathering *ga, const Member *m, Nodes *axes) {
  Ir *ir = ga->flow->ir;
  FOR_EACH (axis, ga->group->axes) {
    int count = 0;
    FOR_ARGS (index, m->each, 1) count += tie_of(m, *index).axis == *axis;
    if (count > 1) return "it is read along a diagonal";
    if (count) PUSH(&ir->arena, *axes, *axis);
  }
  FOR_ARGS (index, m->each, 1) {
    Tie tie = tie_of(m, *index);
    if (tie.axis && tie.after - tie.before > MAX_HALO) return "its halo would be too wide";
  }
  if (!axes->count && !is_one_row(ga, m)) return "every tile of the stage needs all of it";
  for (const Member *other = ga->group->members.items; other < root_of(ga->group); other++)
    if (is_too_large(ir, other, *axes)) return "the stage's tiles would grow too large";
  return is_too_large(ir, m, *axes) ? "each tile of the stage would need too much of it" : NULL;
}

static const char *check_cost(Gathering *ga, const Member *m, Nodes axes, Nodes locals) {
  Ir *ir = ga->flow->ir;
  Compilation *c = ga->flow->c;
  Nodes members = statements_of(ir, ga->group), alone = one_node(ir, m->each);
  Work together = work_of_statements(ir, joined(ir, alone, members), locals),
       rest = work_of_statements(ir, members, ga->group->locals);
  // A GPU's threads share the work of a task; a CPU's do not.
  double sharing = c->target->group_threads > 1 ? 16 : 1;
  together.parallelism = guess_points(ir, axes) * sharing;
  rest.parallelism = guess_points(ir, ga->group->axes) * sharing;
  bool has_product = is_large_product(c, m->each) || is_large_product(c, root_of(ga->group)->each);
  Cost fused = price_stage(c, joined(ir, alone, members), together),
       first = price_stage(c, alone, work_of_statements(ir, alone, (Nodes){0})),
       second = price_stage(c, members, rest);
  // A megakernel spreads each member over its workers anyway, so the group's tasks do not count.
  bool pays = !has_product && (c->is_resident || fused.ns <= first.ns + second.ns);
  if (switch_knob(c, "group", m->each, pays)) return NULL;
  if (has_product) return "a large product is faster in a stage of its own";
  if (!pays && (is_measured(fused) || is_measured(first) || is_measured(second)))
    return "by the measured costs, two stages are faster";
  return pays ? "the tuned schedule gives it a stage" : "the fused stage would have too few tasks";
}

static const char *try_joining(Gathering *ga, Member *m) {
  Ir *ir = ga->flow->ir;
  Group *g = ga->group;
  Nodes axes = {0}, locals = g->locals;
  const char *reason =
      g->members.count == MAX_MEMBERS ? "the stage would be too large" : check_order(ga, m->each);
  if (!reason) reason = check_region(ga, m, &axes);
  if (reason) return reason;
  FOR_ARGS (write, m->each->args[0], 0) {
    if (only_group_reads(ga, tensor_of(*write)))
      locals = joined(ir, locals, one_node(ir, tensor_of(*write)));
    else if (!is_partitioned(ir, m))
      return "it is needed elsewhere too, and the stage's tiles do not cover it exactly";
  }
  if ((reason = check_cost(ga, m, axes, locals))) return reason;
  g->axes = axes;
  g->locals = locals;
  PUSH(&ir->arena, g->members, *m);
  for (int n = g->members.count - 1; n > 0; n--) g->members.items[n] = g->members.items[n - 1];
  g->members.items[0] = *m;
  FOR_EACH (member, g->members)
    for (int n = 0; n < indices_of(member->each).count; n++)
      if (position_in(axes, member->ties[n].axis) < 0) member->ties[n].axis = NULL;
  return NULL;
}

static void report(Gathering *ga, Node *producer, const char *reason) {
  Nodes tensors = tensors_written(ga->flow->arena, producer);
  FOR_EACH (reader, ga->group->members) {
    Nodes read = tensors_read(ga->flow->arena, reader->each);
    FOR_EACH (tensor, tensors)
      if (reader->each != producer && position_in(read, *tensor) >= 0)
        decide(ga->flow->c, *tensor, tensor_of(first_write(reader->each)), !reason,
               reason ? reason : "computed tile by tile in the same stage");
  }
}

static bool is_definition(Ir *ir, const Node *each) {
  FOR_ARGS (write, each->args[0], 0)
    if (!is_total(ir, each, *write) || tensor_of(*write)->kind == ROLE_HOST) return false;
  return true;
}

Group gather_group(Flow *flow, int position) {
  Ir *ir = flow->ir;
  Node **statements = flow->statements.items;
  Group g = single_group(flow->c, statements[position]);
  Gathering ga = {flow, &g, {0}, {0}};
  PUSH(flow->arena, ga.joined, position);
  statements[position] = NULL;
  for (int at = position - 1;
       at >= 0 && ga.skipped.count < MAX_SKIPPED && position - at < 8 * MAX_SKIPPED; at--) {
    Node *each = statements[at];
    if (!each || each->op == OP_REQUIRE) continue;
    if (each->op != OP_EACH) break;
    if (flow->c->apart.count && overlap(tensors_written(flow->arena, each), flow->c->apart)) {
      PUSH(flow->arena, ga.skipped, each);
      continue;
    }
    Member m = {.each = each, .ties = NEW(&ir->arena, Tie, indices_of(each).count)};
    const char *reason = "it is not written whole by one statement";
    if (is_definition(ir, each) || is_near_scan(flow, each))
      reason = find_ties(flow, &g, &m) ? try_joining(&ga, &m) : "a scatter combines into it";
    report(&ga, each, reason);
    if (reason) PUSH(flow->arena, ga.skipped, each);
    if (!reason) PUSH(flow->arena, ga.joined, at);
    if (!reason) statements[at] = NULL;
  }
  return g;
}

typedef struct {
  Ir *ir;
  Nodes writes;
} Inliner;

static Node *inline_definition(void *context, Node *node) {
  Inliner *in = context;
  FOR_EACH (write, in->writes)
    if (node->op == OP_READ && tensor_of(node) == tensor_of(*write))
      return value_at(in->ir, *write, node);
  return node;
}

Node *inline_writes(Ir *ir, Node *node, Nodes writes) {
  return rewrite(ir, node, inline_definition, &(Inliner){ir, writes});
}

Nodes inline_plain_locals(Ir *ir, const Group *g) {
  Nodes statements = {0}, plain = {0};
  FOR_EACH (member, g->members) {
    Node *each = inline_writes(ir, member->each, plain);
    if (all_nodes(&ir->arena, each).count > MAX_GROUP_NODES) return statements_of(ir, g);
    Nodes kept = {0}, written = tensors_written(&ir->arena, each);
    FOR_ARGS (write, each->args[0], 0) {
      bool is_plain = position_in(g->locals, tensor_of(*write)) >= 0 &&
                      !((*write)->uses & USES_LOOP) &&
                      !overlap(tensors_read(&ir->arena, *write), written);
      PUSH(&ir->arena, *(is_plain ? &plain : &kept), *write);
    }
    if (kept.count) PUSH(&ir->arena, statements, new_each(ir, indices_of(each), kept, each->loc));
  }
  return statements;
}
