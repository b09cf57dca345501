// Which index a statement's vectors should run along. That follows from which access uses which
// index, and from nothing else.
#include "passes/schedule.h"

#include <math.h>

enum { MIN_SCATTER_WORK = 6 }; // for each point, at which vectors repay taking their lanes apart

int fast_dimension(const Group *g, const Node *tensor) {
  if (!g->lane_axis || position_in(g->locals, tensor) < 0) return tensor->count - 1;
  FOR_EACH (member, g->members)
    FOR_ARGS (write, member->each->args[0], 0)
      for (int d = 0; tensor_of(*write) == tensor && d < tensor->count; d++)
        if (tie_of(member, subscripts_of(*write).items[d]).axis == g->lane_axis) return d;
  return tensor->count - 1;
}

bool has_neighbours(Ir *ir, Node *each, Node *index) {
  Nodes reads = nodes_with_op(&ir->arena, each, OP_READ);
  FOR_EACH (read, reads)
    FOR_ARGS (subscript, *read, 1) {
      int64_t shift;
      if (constant_difference(ir, *subscript, index, &shift) && shift) return true;
    }
  return false;
}

Node *running_index(Ir *ir, Node *each) {
  Nodes all = each->uses & USES_LOOP ? nodes_with_op(&ir->arena, each, OP_RUNNING) : (Nodes){0};
  return all.count ? all.items[0]->args[0] : NULL;
}

bool is_written_along(Ir *ir, const Node *each, const Node *index) {
  Nodes subscripts = subscripts_of(first_write(each));
  return subscripts.count && mentions(ir, subscripts.items[subscripts.count - 1], index);
}

bool is_parallel(Ir *ir, const Group *g, Node *each, Node *index) {
  Node *write = first_write(each);
  if (write->kind == COMBINE_SET) return index != running_index(ir, each);
  return (g->has_atomics && has_any_order(write)) || owns_index(ir, each, write, index);
}

static bool is_contiguous(Ir *ir, const Group *g, Node *access, Node *index) {
  for (int d = 0; d < tensor_of(access)->count; d++) {
    Node *subscript = subscripts_of(access).items[d];
    Linear form;
    if (!mentions(ir, subscript, index)) continue;
    if (d != fast_dimension(g, tensor_of(access))) return false;
    if (linear_in(ir, subscript, index, &form) ? !is_int(form.coefficient, 1) : subscript->uses)
      return false;
  }
  return true;
}

static bool is_near(Ir *ir, const Node *access, Node *index) {
  Node *spacing = spacing_along(ir, access, index);
  return spacing && is_const(spacing) && spacing->imm >= -MAX_NEAR_SPACING &&
         spacing->imm <= MAX_NEAR_SPACING;
}

Node *crossing_index(Ir *ir, const Group *g, Node *each, Node *access, Node *index) {
  Node *spacing = spacing_along(ir, access, index);
  if (!spacing || spacing->free_count || is_near(ir, access, index) || each->uses & USES_LOOP ||
      first_write(each)->kind != COMBINE_SET || position_in(g->locals, tensor_of(access)) >= 0)
    return NULL;
  FOR_ARGS (other, each, 1) {
    spacing = spacing_along(ir, access, *other);
    if (spacing && is_int(spacing, 1) && is_rectangular(*other, indices_of(each)) &&
        is_rectangular(index, indices_of(each)) && guess_length(ir, *other) >= 8 &&
        length_of(ir, *other) != g->short_length)
      return *other;
  }
  return NULL;
}

// What an access whose lanes are not consecutive costs, in instructions.
static double scattered_cost(Ir *ir, const Group *g, Node *each, Node *access, Node *index,
                             int width) {
  bool is_mixed =
      !g->has_atomics && (is_near(ir, access, index) || crossing_index(ir, g, each, access, index));
  return is_mixed ? 3 + operations_in(access) : width * 1.5;
}

static double steps_of(Ir *ir, Node *index, Nodes laned, int width) {
  double length = guess_length(ir, index);
  // A range of unknown length ends in a part of a vector.
  double slack = is_const(length_of(ir, index)) ? 0 : 0.5;
  return position_in(laned, index) >= 0 ? ceil(length / width) + slack : length;
}

// Instructions for the whole statement, with vectors along those indices.
static double cost_with(Ir *ir, const Group *g, Node *each, Nodes nodes, Nodes laned, int width) {
  double cost = 0;
  FOR_EACH (entry, nodes) {
    Node *node = *entry, *along = NULL;
    double count = operations_in(node);
    bool is_term = false;
    for (int i = 0; count && i < node->free_count; i++) {
      Node *index = node->free[i];
      if (index->op != OP_INDEX || depends_on(each, index)) continue;
      count *= steps_of(ir, index, laned, width);
      is_term |= position_in(indices_of(each), index) < 0;
      if (position_in(laned, index) >= 0) along = index;
    }
    // A CPU computes a fold's terms anew at every point, whichever of its indices they use.
    FOR_ARGS (index, each, 1)
      if (is_term && !g->has_atomics && !depends_on(node, *index))
        count *= steps_of(ir, *index, laned, width);
    if (along && (node->op == OP_READ || node->op == OP_WRITE) &&
        !is_contiguous(ir, g, node, along))
      count *= scattered_cost(ir, g, each, node, along, width) / operations_in(node);
    if (node->op == OP_FOLD && position_in(laned, node->args[0]) >= 0) count *= 2 * log2(width) + 4;
    cost += count;
  }
  return cost;
}

// Whether neighbouring values of the index give some other index ranges that hardly overlap.
static bool makes_ragged(Ir *ir, Nodes nodes, Node *index) {
  FOR_EACH (node, nodes) {
    Linear start;
    if ((*node)->op != OP_INDEX || *node == index || !depends_on(*node, index)) continue;
    if (lo_of(*node)->uses || hi_of(*node)->uses) return true;
    if (linear_in(ir, lo_of(*node), index, &start) &&
        (start.coefficient->range.hi > 1 || start.coefficient->range.lo < -1))
      return true;
  }
  return false;
}

// A CPU can work out the places and values of a scatter in vectors, and then combine the lanes in
// turn. Along the last index, that keeps the order of the points.
static bool scatters_in_order(Ir *ir, const Group *g, Node *each, Node *index) {
  return !g->has_atomics && first_write(each)->kind != COMBINE_SET && !(each->uses & USES_LOOP) &&
         index == each->args[each->count - 1] && work_in(ir, first_write(each)) > MIN_SCATTER_WORK;
}

// A CPU can scan within a vector.
static bool can_take_lanes(Ir *ir, const Group *g, Node *each, Nodes nodes, Node *index) {
  bool is_scanned = !g->has_atomics && index == running_index(ir, each);
  return (is_scanned || scatters_in_order(ir, g, each, index) || is_parallel(ir, g, each, index)) &&
         !makes_ragged(ir, nodes, index) && length_of(ir, index) != g->short_length;
}

// A fold in the operand that uses none of the chain's indices runs before the chain does.
static bool is_innermost(Ir *ir, const FoldSite *site) {
  Nodes inner = nodes_with_op(&ir->arena, site->operand, OP_FOLD);
  FOR_EACH (fold, inner)
    if (uses_any(*fold, site->chain)) return false;
  return true;
}

// Over a sparse row, a CPU's masked gathers are slower than plain loads.
static bool gathers_ragged(Ir *ir, const FoldSite *site) {
  Node *index = site->chain.items[site->chain.count - 1];
  Nodes reads = hi_of(index)->uses ? nodes_with_op(&ir->arena, site->operand, OP_READ) : (Nodes){0};
  FOR_EACH (read, reads)
    if (depends_on(*read, index) && operations_in(*read) > 1) return true;
  return false;
}

// Whether a window moves one element with each step of the index. It is likely to be short, and its
// points are as good for lanes as its terms.
static bool slides_with(Ir *ir, Nodes nodes, Node *index, Nodes terms) {
  FOR_EACH (read, nodes) {
    Node *spacing = (*read)->op == OP_READ ? spacing_along(ir, *read, index) : NULL;
    if (spacing && is_int(spacing, 1) && uses_any((*read)->args[(*read)->count - 1], terms))
      return true;
  }
  return false;
}

Nodes choose_lanes(Ir *ir, const Group *g, Node *each, int width) {
  Nodes nodes = all_nodes(&ir->arena, each), best = {0}, of_folds = {0},
        indices = innermost_first(ir, each);
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites) {
    Node *index = site->chain.items[site->chain.count - 1];
    if (is_innermost(ir, site) && (g->has_atomics || !gathers_ragged(ir, site)) &&
        length_of(ir, index) != g->short_length)
      PUSH(&ir->arena, of_folds, index);
  }
  double least = cost_with(ir, g, each, nodes, best, width);
  for (int n = 0; n <= indices.count; n++) {
    Nodes option = n < indices.count ? one_node(ir, indices.items[n]) : of_folds;
    if (n < indices.count && !can_take_lanes(ir, g, each, nodes, option.items[0])) continue;
    if (n == indices.count && best.count && !g->has_atomics &&
        slides_with(ir, nodes, best.items[0], option))
      break;
    double cost = cost_with(ir, g, each, nodes, option, width);
    if (cost < least) best = option, least = cost;
  }
  return best;
}

Nodes innermost_first(Ir *ir, const Node *each) {
  Nodes order = {0}, subscripts = subscripts_of(first_write(each)), indices = indices_of(each);
  for (int d = subscripts.count - 1; d >= -1; d--) {
    for (int n = indices.count - 1; n >= 0; n--) {
      Node *index = indices.items[n];
      if (position_in(order, index) < 0 && (d < 0 || mentions(ir, subscripts.items[d], index)))
        PUSH(&ir->arena, order, index);
    }
  }
  return order;
}
