// Makes one index of two, where every access that uses either has them as its last two subscripts
// and the second covers its rows whole. A CPU's vectors then run on from one row into the next, so
// rows of any length are as good as long ones.
//
// The new index stands as the last subscript, and passes that extent. So no pass that proves or
// moves accesses may follow. Lowering knows that rows lie one after another.
#include "passes/schedule.h"

typedef struct {
  Ir *ir;
  Nodes locals; // which a task holds in another shape
  Node *outer, *inner, *both;
} Flattening;

static Node *flatten_access(void *context, Node *node) {
  Flattening *f = context;
  Ir *ir = f->ir;
  if ((node->op != OP_READ && node->op != OP_WRITE) || node->args[node->count - 1] != f->inner)
    return node;
  if (position_in(f->locals, tensor_of(node)) >= 0) return node;
  // Subscripts that an earlier round has made constant lie between the two.
  Node *tensor = tensor_of(node), *row = index_const(ir, 1);
  for (int d = tensor->count - 1, at = node->count - 2; d > 0; d--, at--) {
    row = times(ir, row, tensor->args[d]);
    Linear form;
    if (!mentions(ir, node->args[at], f->outer)) continue;
    if (!same_value(ir, row, hi_of(f->inner)) || !linear_in(ir, node->args[at], f->outer, &form) ||
        !is_int(form.coefficient, 1))
      break;
    return with_arg(ir, with_arg(ir, node, at, form.rest), node->count - 1, f->both);
  }
  return node;
}

// Gives the body over the new index, or NULL if it needs the two apart.
static Node *flatten_pair(Flattening *f, Node *body) {
  Ir *ir = f->ir;
  Node *length = hi_of(f->inner), *lo = lo_of(f->outer), *hi = hi_of(f->outer);
  if (!is_int(lo_of(f->inner), 0) || length->free_count || length->uses || lo->uses || hi->uses ||
      body->uses & USES_GUARD || !is_tame(ir, times(ir, length, minus(ir, hi, lo))))
    return NULL;
  f->both = new_index(ir, f->inner->name, times(ir, lo, length), times(ir, hi, length));
  body = rewrite(ir, body, flatten_access, f);
  return depends_on(body, f->both) && !depends_on(body, f->outer) && !depends_on(body, f->inner)
             ? body
             : NULL;
}

static Node *flatten_chain(void *context, Node *node) {
  Node *inner = node->op == OP_FOLD ? node->args[1] : NULL;
  if (!inner || !continues_chain(node, inner)) return node;
  Flattening f = *(Flattening *)context;
  f.outer = node->args[0];
  f.inner = inner->args[0];
  Node *operand = flatten_pair(&f, inner->args[1]);
  return operand ? fold(f.ir, node->kind, f.both, operand) : node;
}

Node *flatten_indices(Ir *ir, Node *each, int kept, Nodes locals) {
  Flattening f = {.ir = ir, .locals = locals};
  if (each->uses & USES_LOOP) return rewrite(ir, each, flatten_chain, &f);
  while (indices_of(each).count >= kept + 2 && first_write(each)->kind == COMBINE_SET) {
    Nodes indices = indices_of(each);
    f.outer = indices.items[indices.count - 2];
    f.inner = indices.items[indices.count - 1];
    Node *writes = flatten_pair(&f, each->args[0]);
    if (!writes) break;
    indices.count -= 2;
    each = new_each(ir, joined(ir, indices, one_node(ir, f.both)), args_from(writes, 0), each->loc);
  }
  return each;
}

void collapse_axes(Scheduler *s, Group *g, Nodes axes) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each, *one = index_const(ir, 1), *count = one;
  FOR_EACH (axis, axes) count = times(ir, count, length_of(ir, *axis));
  Node *all = new_index(ir, axes.items[axes.count - 1]->name, index_const(ir, 0), count),
       *rest = all;
  Nodes indices = one_node(ir, all), places = joined(ir, axes, (Nodes){0});
  for (int n = axes.count - 1; n >= 0; n--) {
    Node *length = greater(ir, length_of(ir, axes.items[n]), one),
         *outer = floor_div(ir, rest, length);
    places.items[n] = plus(ir, lo_of(axes.items[n]), n ? binary(ir, OP_MOD, rest, length) : rest);
    rest = outer;
  }
  FOR_ARGS (index, each, 1)
    if (position_in(axes, *index) < 0) PUSH(&ir->arena, indices, *index);
  Node *writes = substitute(ir, each->args[0], axes.count, axes.items, places.items);
  Group collapsed = single_group(s->c, new_each(ir, indices, args_from(writes, 0), each->loc));
  FOR_EACH (move, g->moves) note_move(ir, &collapsed, *move);
  note_move(ir, &collapsed, arena_printf(&ir->arena, "take %d indices as one row", axes.count));
  collapsed.threads = g->threads;
  stand_in_for(ir, &collapsed, g);
  *g = collapsed;
}
