// On the fused route, finds the loops that can be tiled in time, and puts them in the one form that
// stencil.h describes. The passes that follow leave a marked loop whole, for the scheduler.
#include "passes/facts.h"
#include "passes/pipeline.h"
#include "passes/stencil.h"

// A GPU's thread holds some points of every carried tensor in registers.
enum { MAX_CARRIED_BYTES = 16, MAX_STATEMENTS = 8, MAX_NODES = 600 };

static bool has_shape_of(Ir *ir, const Node *tensor, const Node *other) {
  for (int d = 0; d < tensor->count && tensor->count == other->count; d++)
    if (!same_value(ir, tensor->args[d], other->args[d])) return false;
  return tensor->count == other->count;
}

static bool find_carried(Ir *ir, Node *loop, Stencil *st) {
  int bytes = 0;
  st->carried = tensors_written(&ir->arena, loop);
  FOR_EACH (tensor, st->carried) {
    bytes += type_bytes((*tensor)->type) < 4 ? 4 : type_bytes((*tensor)->type);
    if (!(*tensor)->count || (*tensor)->count > MAX_STENCIL_RANK ||
        !has_shape_of(ir, *tensor, st->carried.items[0]))
      return false;
    FOR_ARGS (extent, *tensor, 0)
      if (depends_on(*extent, loop->args[0])) return false;
  }
  return bytes && bytes <= MAX_CARRIED_BYTES;
}

bool is_stencil_subscript(Ir *ir, Node *subscript, Node *index, Node *extent, int64_t *offset) {
  if (subscript->op != OP_MOD) return constant_difference(ir, subscript, index, offset);
  return same_value(ir, subscript->args[1], extent) &&
         (constant_difference(ir, subscript->args[0], index, offset) ||
          constant_difference(ir, subscript->args[0], plus(ir, index, extent), offset));
}

// Widens the margin by what a read of a carried tensor needs.
static bool add_read(Ir *ir, Stencil *st, Node *each, Node *read, Margin spoilt, Margin *margin) {
  for (int d = 0; d < tensor_of(read)->count; d++) {
    int64_t offset;
    Node *subscript = subscripts_of(read).items[d];
    st->wraps[d] |= subscript->op == OP_MOD;
    if (!is_stencil_subscript(ir, subscript, subscripts_of(first_write(each)).items[d],
                              tensor_of(read)->args[d], &offset) ||
        offset < -MAX_STENCIL_RADIUS || offset > MAX_STENCIL_RADIUS)
      return false;
    int64_t reach = spoilt.along[d] + (offset < 0 ? -offset : offset);
    if (reach > MAX_STENCIL_RADIUS) return false;
    if (reach > margin->along[d]) margin->along[d] = reach;
  }
  return true;
}

bool analyse_stencil(Ir *ir, Node *loop, Stencil *st) {
  *st = (Stencil){.statements = args_from(loop->args[1], 0)};
  if (!find_carried(ir, loop, st)) return false;
  st->margins = NEW(&ir->arena, Margin, st->statements.count);
  Margin **spoilt = NEW(&ir->arena, Margin *, st->carried.count);
  for (int n = 0; n < st->statements.count; n++) {
    Node *each = st->statements.items[n];
    Nodes reads = nodes_with_op(&ir->arena, each, OP_READ);
    FOR_EACH (read, reads) {
      int source = position_in(st->carried, tensor_of(*read));
      if (source < 0) continue;
      if (!spoilt[source] && position_in(st->live, tensor_of(*read)) < 0)
        PUSH(&ir->arena, st->live, tensor_of(*read));
      if (!add_read(ir, st, each, *read, spoilt[source] ? *spoilt[source] : (Margin){0},
                    &st->margins[n]))
        return false;
    }
    FOR_ARGS (write, each->args[0], 0) {
      if (!is_total(ir, each, *write) ||
          !same_nodes(subscripts_of(*write), subscripts_of(first_write(each))))
        return false;
      spoilt[position_in(st->carried, tensor_of(*write))] = &st->margins[n];
    }
    for (int d = 0; d < MAX_STENCIL_RANK; d++)
      if (st->margins[n].along[d] > st->radius.along[d])
        st->radius.along[d] = st->margins[n].along[d];
  }
  return true;
}

typedef struct {
  Ir *ir;
  Nodes carried, indices;
} Unclamping;

// The least distance that the subscript provably stays within, on one side of the index; or -1.
static int reach_of(Ir *ir, Node *subscript, Node *index, bool above) {
  for (int reach = 0; reach <= MAX_STENCIL_RADIUS; reach++)
    if (above ? provably_at_most(ir, NULL, subscript, plus_imm(ir, index, reach))
              : provably_at_most(ir, NULL, plus_imm(ir, index, -reach), subscript))
      return reach;
  return -1;
}

// A choice between a neighbour and, at the edge, the element on the far side, as a modulus; or
// NULL.
static Node *as_modulus(Ir *ir, Node *subscript, Node *index, Node *extent) {
  for (int arm = 1; arm <= 2 && subscript->op == OP_SELECT && !subscript->uses; arm++) {
    int64_t offset;
    Node *near = subscript->args[arm], *far = subscript->args[3 - arm];
    if (!constant_difference(ir, near, index, &offset)) continue;
    const Facts *facts = assume(ir, NULL, subscript->args[0], arm == 2);
    Node *around = offset < 0 ? plus(ir, near, extent) : minus(ir, near, extent);
    if (provably_at_most(ir, facts, far, around) && provably_at_most(ir, facts, around, far))
      return binary(ir, OP_MOD, near, extent);
  }
  return NULL;
}

// A subscript that is clamped at the border becomes a choice among constant distances.
static Node *unclamp_from(const Unclamping *u, Node *read, int first_axis) {
  Ir *ir = u->ir;
  for (int d = first_axis; read->op == OP_READ && d < u->indices.count; d++) {
    Node *subscript = read->args[1 + d], *index = u->indices.items[d], *value = NULL;
    Node *extent = tensor_of(read)->args[d], *modulus = as_modulus(ir, subscript, index, extent);
    if (modulus) return unclamp_from(u, with_arg(ir, read, 1 + d, modulus), d + 1);
    if (is_stencil_subscript(ir, subscript, index, extent, &(int64_t){0})) continue;
    int below = reach_of(ir, subscript, index, false), above = reach_of(ir, subscript, index, true);
    if (below < 0 || above < 0) return read;
    Node guarded = *read;
    guarded.kind = GUARDED;
    for (int offset = -below; offset <= above; offset++) {
      Node *place = plus_imm(ir, index, offset);
      Node *one = unclamp_from(u, with_arg(ir, make(ir, guarded), 1 + d, place), d + 1);
      value = value ? choose(ir, binary(ir, OP_EQ, subscript, place), one, value) : one;
    }
    return value;
  }
  return read;
}

static Node *unclamp(void *context, Node *read) {
  const Unclamping *u = context;
  bool is_carried = read->op == OP_READ && position_in(u->carried, tensor_of(read)) >= 0;
  return is_carried && tensor_of(read)->count == u->indices.count ? unclamp_from(u, read, 0) : read;
}

static Node *normalised(Ir *ir, Node *loop) {
  Nodes statements = {0}, carried = tensors_written(&ir->arena, loop);
  FOR_ARGS (each, loop->args[1], 0) {
    if ((*each)->op != OP_EACH) return NULL;
    Node *plain =
        rewrite(ir, *each, unclamp, &(Unclamping){ir, carried, subscripts_of(first_write(*each))});
    Node *whole = over_whole_tensors(ir, plain);
    if (!whole) return NULL;
    PUSH(&ir->arena, statements, whole);
  }
  return with_arg(ir, loop, 1, block(ir, statements));
}

static Node *mark(void *context, Node *loop) {
  Compilation *c = context;
  Ir *ir = c->kernel->ir;
  if (loop->op != OP_FOR || loop->imm || loop->uses & USES_LOOP ||
      loop->args[1]->count > MAX_STATEMENTS || lo_of(loop->args[0])->uses ||
      hi_of(loop->args[0])->uses)
    return loop;
  Node *form = normalised(ir, loop);
  if (!form || all_nodes(&ir->arena, form).count > MAX_NODES ||
      nodes_with_op(&ir->arena, form, OP_FAIL).count || !analyse_stencil(ir, form, &(Stencil){0}) ||
      !switch_knob(c, "time-tiles", form->args[1]->args[0], true))
    return loop;
  Node marked = *form;
  marked.imm = IS_STENCIL;
  return make(ir, marked);
}

bool mark_stencil_loops(Compilation *c) {
  return c->route == ROUTE_FUSED && set_body(c, rewrite(c->kernel->ir, c->kernel->body, mark, c));
}
