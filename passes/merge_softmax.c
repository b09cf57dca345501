// Online softmax: a maximum, and a later sum of terms that are each proportional to
// exp(score - maximum), become one fold that reads the scores once. The pass does it for scalars.
// For rows the scheduler asks for it, in the versions that cannot keep a row on chip.
#include "passes/pipeline.h"
#include "passes/schedule.h"

#include <math.h>

enum { MAX_DISTANCE = 8, MAX_SUMS = 4 };

static bool reads_peak(Ir *ir, Node *node, Node *peak) {
  return position_in(tensors_read(&ir->arena, node), tensor_of(peak)) >= 0;
}

// Whether the term is exp(score - peak) times factors that do not use the peak.
static bool is_softmax_term(Ir *ir, Node *term, Node *score, Node *peak) {
  Node **args = term->args;
  switch (term->op) {
  case OP_EXP: return args[0] == binary(ir, OP_SUB, score, peak);
  case OP_CAST:
    return is_float(term->type) && is_float(args[0]->type) &&
           is_softmax_term(ir, args[0], score, peak);
  case OP_MUL:
    if (!reads_peak(ir, args[0], peak)) return is_softmax_term(ir, args[1], score, peak);
    __attribute__((fallthrough));
  case OP_DIV: return !reads_peak(ir, args[1], peak) && is_softmax_term(ir, args[0], score, peak);
  default: return false;
  }
}

// Puts one `online` in place of the statement's sums that follow from the maximum, which it reads
// as `peak`. Gives NULL if there are none, or if it has another use for the maximum's tensor.
static Node *take_sums(Ir *ir, Node *each, Node *maximum, Node *peak, Node **top) {
  Node *index = maximum->args[0], *zero = int_const(ir, maximum->type, 0);
  Node *state = make(ir, (Node){.op = OP_STATE, .type = maximum->type, .name = "peak", ARGS(zero)});
  Nodes from = one_node(ir, peak), terms = {0}, to = {0};
  Node shared = *index;
  shared.imm = IS_NARROWED;
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites) {
    Node *sum = site->node, *own = sum->args[0];
    if (sum->op != OP_FOLD || sum->kind != COMBINE_SUM || sum->type != maximum->type ||
        terms.count == MAX_SUMS)
      continue;
    if (site->is_conditional && sum->uses & USES_GUARD) continue;
    if (site->around.count > indices_of(each).count || !same_range(ir, own, index)) continue;
    Node *term = replace(ir, sum->args[1], own, index);
    if (!is_softmax_term(ir, term, maximum->args[1], peak)) continue;
    // The plain total goes first.
    bool is_total = term->op == OP_EXP;
    term = replace(ir, term, peak, state);
    terms =
        is_total ? joined(ir, one_node(ir, term), terms) : joined(ir, terms, one_node(ir, term));
    from = is_total ? joined(ir, (Nodes){(Node *[]){peak, sum}, 2, 2},
                             (Nodes){from.items + 1, from.count - 1, 0})
                    : joined(ir, from, one_node(ir, sum));
    shared.imm &= own->imm;
  }
  if (!terms.count) return NULL;
  Nodes args = joined(ir, (Nodes){(Node *[]){index, maximum->args[1], state}, 3, 3}, terms);
  Node *online =
      replace(ir, make(ir, (Node){.op = OP_ONLINE, .args = args.items, .count = args.count}), index,
              make(ir, shared));
  PUSH(&ir->arena, to, *top = online_part(ir, online, 0));
  // With every score at -inf, each term as written is NaN.
  Node *is_masked =
      binary(ir, OP_AND, binary(ir, OP_EQ, *top, real_const(ir, zero->type, -INFINITY)),
             is_nonempty(ir, index));
  Node *poison = choose(ir, is_masked, real_const(ir, zero->type, NAN), zero);
  for (int n = 1; n <= terms.count; n++)
    PUSH(&ir->arena, to, binary(ir, OP_ADD, online_part(ir, online, n), poison));
  each = substitute(ir, each, from.count, from.items, to.items);
  return reads_peak(ir, each, peak) ? NULL : each;
}

static Node *merge(Ir *ir, Node *first, Node *second) {
  Nodes indices = indices_of(first);
  Node *write = first_write(first), *top;
  if (second->op != OP_EACH || !same_domain(ir, indices, indices_of(second)) ||
      first_write(second)->kind != COMBINE_SET)
    return NULL;
  if (overlap(tensors_written(&ir->arena, second), tensors_read(&ir->arena, first))) return NULL;
  Node *writes = substitute(ir, second->args[0], indices.count, second->args + 1, indices.items);
  Node *peak = read_tensor(ir, tensor_of(write), subscripts_of(write).items, SAFE);
  Node *rest = take_sums(ir, new_each(ir, indices, args_from(writes, 0), second->loc),
                         value_of(write), peak, &top);
  return rest ? new_each(ir, indices,
                         joined(ir, one_node(ir, with_arg(ir, write, 1, top)), writes_of(rest)),
                         second->loc)
              : NULL;
}

static bool is_maximum(Ir *ir, const Node *each) {
  if (!each || each->op != OP_EACH || writes_of(each).count != 1) return false;
  Node *value = value_of(first_write(each));
  return value->op == OP_FOLD && value->kind == COMBINE_MAX && is_float(value->type) &&
         !(value->args[1]->uses & USES_LOOP) && is_total(ir, each, first_write(each));
}

Node *fold_online(Ir *ir, const Group *g) {
  Nodes definitions = {0};
  Node *maximum = NULL, *each = NULL, *top;
  FOR_EACH (member, g->members) {
    each = inline_writes(ir, member->each, definitions);
    if (all_nodes(&ir->arena, each).count > MAX_GROUP_NODES) return NULL;
    for (int n = 0; member != root_of(g) && n < writes_of(each).count; n++) {
      Node *write = writes_of(each).items[n];
      if (position_in(g->locals, tensor_of(write)) < 0) return NULL;
      Node *own = block(ir, one_node(ir, writes_of(member->each).items[n]));
      if (!maximum && is_maximum(ir, with_arg(ir, member->each, 0, own))) {
        maximum = write;
        continue;
      }
      // A statement that was merged with the maximum's has the fold itself in place of a read.
      if (maximum)
        write = replace(ir, write, value_of(maximum),
                        read_tensor(ir, tensor_of(maximum), subscripts_of(maximum).items, SAFE));
      PUSH(&ir->arena, definitions, write);
    }
  }
  Nodes reads = maximum && !has_halo(g) ? nodes_with_op(&ir->arena, each, OP_READ) : (Nodes){0};
  FOR_EACH (read, reads)
    if (tensor_of(*read) == tensor_of(maximum))
      return take_sums(ir, rewrite(ir, each, move_factors, ir),
                       rewrite(ir, value_at(ir, maximum, *read), move_factors, ir), *read, &top);
  return NULL;
}

// Replaces the maximum at that position, and the sum that it takes in by NULL.
static void merge_from(Compilation *c, Nodes statements, int at) {
  Ir *ir = c->kernel->ir;
  Node **list = statements.items;
  for (int next = at + 1; next < statements.count && next <= at + MAX_DISTANCE; next++) {
    if (!list[next]) continue;
    if (list[next]->op != OP_EACH) return;
    Node *both = merge(ir, list[at], list[next]);
    for (int between = at + 1; both && between < next; between++)
      if (list[between] && must_follow(&ir->arena, list[between], list[next])) both = NULL;
    if (!both) continue;
    if (!indices_of(both).count)
      decide(c, tensor_of(first_write(both)), tensor_of(first_write(list[next])), true,
             "one online fold keeps a running maximum");
    list[at] = both;
    list[next] = NULL;
    return;
  }
}

Nodes merge_softmax_in(Compilation *c, Nodes statements) {
  Ir *ir = c->kernel->ir;
  Nodes kept = {0};
  statements = joined(ir, (Nodes){0}, statements);
  for (int at = 0; at < statements.count; at++) {
    if (is_maximum(ir, statements.items[at])) merge_from(c, statements, at);
    if (statements.items[at]) PUSH(&ir->arena, kept, statements.items[at]);
  }
  return kept;
}

static Nodes merge_block(void *context, Flow *flow) {
  (void)context;
  for (int at = 0; at < flow->statements.count; at++) {
    Node *each = flow->statements.items[at];
    if (is_maximum(flow->ir, each) && !indices_of(each).count)
      merge_from(flow->c, flow->statements, at);
  }
  return flow->statements;
}

bool merge_softmax(Compilation *c) { return rewrite_blocks(c, merge_block, NULL); }
