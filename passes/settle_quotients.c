// A subscript such as `h / (H / G)` is in bounds or not by the sizes alone. But under a mask,
// `prove-bounds` must check it in place, since no point may reach it, and a checked read cannot be
// tiled. So the scheduler has the host test such subscripts, and schedules the group without
// checks.
#include "passes/facts.h"
#include "passes/schedule.h"

typedef struct {
  Ir *ir;
  Node *holds;
  bool drops_check;
} Settler;

// A quotient of an index by something positive rises with it, so its ends tell. Gives the condition
// for the comparison to hold throughout, or NULL.
static Node *holds_at_ends(Ir *ir, Node *condition) {
  if (condition->uses) return NULL;
  if (condition->op == OP_AND) {
    Node *a = holds_at_ends(ir, condition->args[0]), *b = holds_at_ends(ir, condition->args[1]);
    return a && b ? binary(ir, OP_AND, a, b) : NULL;
  }
  if (provably(ir, NULL, condition, true)) return bool_const(ir, true);
  if (condition->op != OP_LT && condition->op != OP_LE) return NULL;
  int side = condition->args[1]->free_count > 0;
  Node *quotient = condition->args[side],
       *index = quotient->op == OP_DIV ? quotient->args[0] : NULL;
  if (!index || index->op != OP_INDEX || condition->free_count != 1 ||
      condition->args[!side]->free_count || quotient->args[1]->free_count ||
      quotient->args[1]->range.lo < 0 || lo_of(index)->uses || hi_of(index)->uses)
    return NULL;
  return binary(ir, OP_AND, replace(ir, condition, index, lo_of(index)),
                replace(ir, condition, index, plus_imm(ir, hi_of(index), -1)));
}

static Node *settle(void *context, Node *node) {
  Settler *s = context;
  Ir *ir = s->ir;
  bool is_guarded = node->op == OP_READ && node->kind == GUARDED;
  if (!is_guarded && !is_check(node)) return node;
  Node *condition = is_guarded ? bool_const(ir, true) : node->args[0];
  for (int d = 0; is_guarded && d < tensor_of(node)->count; d++)
    condition =
        binary(ir, OP_AND, condition, within(ir, node->args[1 + d], tensor_of(node)->args[d]));
  Node *holds = holds_at_ends(ir, condition);
  if (!holds) return node;
  s->holds = binary(ir, OP_AND, s->holds, holds);
  s->drops_check |= !is_guarded;
  return is_guarded ? read_tensor(ir, tensor_of(node), node->args + 1, SAFE) : node->args[1];
}

Node *settle_quotients(Ir *ir, Group *g) {
  Settler s = {ir, bool_const(ir, true), false};
  FOR_EACH (m, g->members) {
    if (!(m->each->uses & USES_GUARD) || !(m->each->uses & USES_LOOP)) continue;
    Node *each = rewrite(ir, m->each, settle, &s);
    if (same_nodes(indices_of(each), indices_of(m->each))) m->each = each;
  }
  return s.drops_check ? s.holds : NULL;
}
