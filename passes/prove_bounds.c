// Settles every access in the cheapest way that is exact: a proof; else a `require` before the
// statement, where the sizes decide; else a check beside the access. It runs first, so that a
// tensor that is later inlined is still checked against its own extents.
#include "passes/facts.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

#include <string.h>

enum { MAX_CORNER_INDICES = 4 };

// Where in a statement an expression stands.
typedef struct Place {
  const Facts *facts;
  Nodes indices;   // bound around it
  bool is_certain; // it is evaluated at every point of those indices
  Map done;
  struct Place *outer;
} Place;

typedef struct {
  Ir *ir;
  Arena *arena;
  Map anywhere; // results that hold in any place
  Nodes requires;
  int budget; // of places to tell apart, which nested conditions can double again and again
} Prover;

// Whether the value only rises or only falls with the index, whatever the other indices are.
static bool is_monotonic(Ir *ir, Node *value, Node *index) {
  if (value == index || !depends_on(value, index)) return true;
  if (!is_exact(ir, value) || value->type != T_I64) return false;
  Linear form;
  if (linear_in(ir, value, index, &form)) return true;
  if (value->count != 2 || (depends_on(value->args[0], index) && depends_on(value->args[1], index)))
    return false;
  bool keeps_order = value->op == OP_ADD || value->op == OP_SUB || value->op == OP_MUL ||
                     value->op == OP_MIN || value->op == OP_MAX ||
                     (value->op == OP_DIV && !depends_on(value->args[1], index));
  return keeps_order && is_monotonic(ir, value->args[0], index) &&
         is_monotonic(ir, value->args[1], index);
}

static bool is_host_value(const Node *value, Nodes indices) {
  return !value->uses && !uses_any(value, indices);
}

// A monotonic subscript is at its extremes in the corners of its box, and those are real accesses.
static bool require_at_corners(Prover *p, const Place *place, Node *access, Node *subscript,
                               Node *extent, const char *message) {
  Ir *ir = p->ir;
  Node *used[MAX_CORNER_INDICES], *empty = bool_const(ir, false);
  int count = 0;
  if (!place->is_certain || subscript->uses || !is_exact(ir, subscript)) return false;
  FOR_EACH (index, place->indices) {
    if (!is_host_value(lo_of(*index), place->indices) ||
        !is_host_value(hi_of(*index), place->indices))
      return false;
    empty = binary(ir, OP_OR, empty, unary(ir, OP_NOT, is_nonempty(ir, *index)));
    if (!depends_on(subscript, *index)) continue;
    if (count == MAX_CORNER_INDICES || !is_monotonic(ir, subscript, *index)) return false;
    used[count++] = *index;
  }
  for (int corner = 0; corner < 1 << count; corner++) {
    Node *ends[MAX_CORNER_INDICES];
    for (int i = 0; i < count; i++) {
      // No extent passes MAX_SIZE, so a longer range fails there, before it could overflow.
      Node *hi = lesser(ir, hi_of(used[i]), plus_imm(ir, lo_of(used[i]), 2 * MAX_SIZE));
      ends[i] = corner >> i & 1 ? plus_imm(ir, hi, -1) : lo_of(used[i]);
    }
    Node *at = canonical(ir, substitute(ir, subscript, count, used, ends));
    Node *holds = binary(ir, OP_OR, empty, within(ir, at, extent));
    const char *text =
        arena_printf(&ir->arena, "%s: subscript {} is outside its extent of {}", message);
    if (!is_int(holds, 1))
      PUSH(p->arena, p->requires,
           make(ir,
                (Node){
                    .op = OP_REQUIRE, ARGS(holds, at, extent), .name = text, .loc = access->loc}));
  }
  return true;
}

static const char *failure_message(Ir *ir, const Node *access) {
  const char *name = tensor_of(access)->name;
  const char *verb = access->op == OP_READ ? "read of" : "write to";
  if (!access->name || !strcmp(access->name, name))
    return arena_printf(&ir->arena, "%s '%s' is out of bounds", verb, name);
  return arena_printf(&ir->arena, "%s '%s' (the caller's '%s') is out of bounds", verb,
                      access->name, name);
}

// Gives the condition that is left to check as the access runs.
static Node *settle(Prover *p, const Place *place, Node *access, Safety *safety) {
  Ir *ir = p->ir;
  Node *check = bool_const(ir, true);
  *safety = SAFE;
  for (int axis = 0; axis < tensor_of(access)->count; axis++) {
    Node *subscript = canonical(ir, subscripts_of(access).items[axis]),
         *extent = tensor_of(access)->args[axis];
    Node *holds = within(ir, subscript, extent);
    if (provably(ir, NULL, holds, true)) continue;
    *safety = GUARDED;
    if (!provably(ir, place->facts, holds, true) &&
        !require_at_corners(p, place, access, subscript, extent, failure_message(ir, access)))
      check = binary(ir, OP_AND, check, holds);
  }
  return check;
}

static Node *checked(Ir *ir, Node *check, Node *value, const Node *access) {
  if (is_int(check, 1)) return value;
  Node *failure = make(ir, (Node){.op = OP_FAIL,
                                  .type = value->type,
                                  .name = failure_message(ir, access),
                                  .loc = access->loc});
  return choose(ir, check, value, failure);
}

static Node *visit(Prover *p, Place *place, Node *node);

static Place inner_place(Prover *p, Place *outer) {
  return (Place){outer->facts, outer->indices, outer->is_certain, {.arena = p->arena}, outer};
}

// Binds an index in the place, with its own bounds settled.
static Node *enter_index(Prover *p, Place *place, Node *index) {
  Node *bounds[] = {visit(p, place, lo_of(index)), visit(p, place, hi_of(index))};
  Node *settled = remake(p->ir, index, bounds);
  map_put(&place->done, index->id, settled);
  place->indices = joined(p->ir, place->indices, one_node(p->ir, settled));
  place->facts = assume(p->ir, place->facts, is_nonempty(p->ir, settled), true);
  return settled;
}

static Node *visit_select(Prover *p, Place *place, Node *node) {
  Node *args[] = {visit(p, place, node->args[0]), NULL, NULL};
  Nodes common = common_to_arms(p->arena, node);
  FOR_EACH (shared, common) visit(p, place, *shared);
  for (int arm = 1; arm <= 2; arm++) {
    Place inner = inner_place(p, place);
    inner.is_certain = false;
    bool distinct = place->is_certain || --p->budget > 0;
    if (distinct && node->args[arm]->uses & USES_GUARD)
      inner.facts = assume(p->ir, inner.facts, args[0], arm == 1);
    args[arm] = visit(p, distinct ? &inner : place, node->args[arm]);
  }
  return remake(p->ir, node, args);
}

static Node *visit_parts(Prover *p, Place *place, Node *node) {
  Place inner = inner_place(p, place);
  Node **args = NEW(p->arena, Node *, node->count);
  bool binds = false;
  for (int i = 0; i < node->count; i++) {
    if (!binds_arg(node, i)) continue;
    binds = true;
    if (node->args[i]->op == OP_INDEX) {
      enter_index(p, &inner, node->args[i]);
    } else {
      Node *state = node->args[i];
      map_put(&inner.done, state->id, with_arg(p->ir, state, 0, visit(p, place, state->args[0])));
    }
  }
  inner.is_certain &= node->op != OP_LOOP;
  for (int i = 0; i < node->count; i++) args[i] = visit(p, binds ? &inner : place, node->args[i]);
  return remake(p->ir, node, args);
}

static Node *visit(Prover *p, Place *place, Node *node) {
  Ir *ir = p->ir;
  Node *result = map_get(&p->anywhere, node->id);
  for (Place *at = place; at && !result; at = at->outer) result = map_get(&at->done, node->id);
  if (result) return result;
  if (has_trait(node, DECLARED)) return node;
  result = node->op == OP_SELECT ? visit_select(p, place, node) : visit_parts(p, place, node);
  Safety safety;
  if (node->op == OP_READ && node->kind == UNCHECKED) {
    Node *check = settle(p, place, result, &safety);
    result = checked(ir, check, read_tensor(ir, tensor_of(result), result->args + 1, safety), node);
  } else if (node->op == OP_WRITE && node->imm == UNCHECKED) {
    Node *when = checked(ir, settle(p, place, result, &safety), result->args[2], node);
    Node prototype = *with_arg(ir, result, 2, when);
    prototype.imm = safety;
    result = make(ir, prototype);
  }
  map_put(result == node ? &p->anywhere : &place->done, node->id, result);
  return result;
}

static Nodes settle_block(void *context, Flow *flow) {
  (void)context;
  Nodes statements = {0};
  FOR_EACH (statement, flow->statements) {
    Prover p = {flow->ir, flow->arena, .anywhere = {.arena = flow->arena}, .budget = 2000};
    Place top = {.is_certain = true, .done = {.arena = flow->arena}};
    Node *settled = (*statement)->op == OP_EACH ? visit(&p, &top, *statement) : *statement;
    FOR_EACH (require, p.requires) PUSH(flow->arena, statements, *require);
    PUSH(flow->arena, statements, settled);
  }
  return statements;
}

bool prove_bounds(Compilation *c) { return rewrite_blocks(c, settle_block, NULL); }
