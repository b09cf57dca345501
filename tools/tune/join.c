// The host routines go behind branches on the sizes. The resident inputs are bound before the other
// sizes are known, so every version prepares them, each distinct form in its own part of the pool.
#include "tools/tune/join.h"

#include "ir/structure.h"
#include "passes/statements.h"
#include "runtime/abi.h"

typedef struct {
  Ir *ir;
  Node *base; // of the pool
  Node *place;
} Mover;

static bool reserves_prepared(const Node *node) {
  return node->op == OP_RESERVE && node->imm == KILN_POOL_PREPARED;
}

static Node *move_pool(void *context, Node *node) {
  const Mover *m = context;
  if (reserves_prepared(node))
    return make(m->ir, (Node){.op = OP_OFFSET, .type = T_PTR, ARGS(m->base, m->place)});
  if (node->op != OP_BLOCK) return node;
  Nodes kept = {0};
  FOR_ARGS (part, node, 0)
    if (has_trait(*part, STATEMENT) && *part != m->base) PUSH(&m->ir->arena, kept, *part);
  return kept.count == node->count ? node : block(m->ir, kept);
}

static Node *prepared_bytes(Ir *ir, Node *prepare) {
  Nodes nodes = nodes_with_op(&ir->arena, prepare, OP_RESERVE);
  FOR_EACH (node, nodes)
    if (reserves_prepared(*node)) return (*node)->args[0];
  return index_const(ir, 0);
}

static Node *is_in_class(const ClassVersion *version) {
  Ir *ir = version->kernel->ir;
  Node *all = bool_const(ir, true);
  for (int n = 0; n < version->kernel->sizes.count; n++) {
    uint64_t example = (uint64_t)version->sizes[n];
    int shift = example ? 63 - __builtin_clzll(example) : 0;
    Node *size = make(ir, (Node){.op = OP_PARAM, .type = T_I64, .imm = n});
    all = binary(ir, OP_AND, all,
                 binary_imm(ir, OP_EQ, binary_imm(ir, OP_SHR, size, shift), !!example));
  }
  return all;
}

static Node *reserve(Ir *ir, Node *bytes) {
  return make(ir, (Node){.op = OP_RESERVE, .type = T_PTR, .imm = KILN_POOL_PREPARED, ARGS(bytes)});
}

void join_versions(Kernel *general, const ClassVersion *versions, int count) {
  Ir *ir = general->ir;
  Node **places = NEW(&ir->arena, Node *, count + 1), *total = index_const(ir, 0);
  Map forms = {.arena = &ir->arena};
  Nodes prepares = {0}, starts = {0};
  for (int n = 0; n <= count; n++) {
    Node *prepare = n < count ? versions[n].kernel->prepare : general->prepare;
    uint64_t form = prepare ? structural_hash(one_node(ir, prepare), WITH_EXTENTS) : 0;
    places[n] = map_get(&forms, form);
    if (places[n] || !prepare) continue;
    map_put(&forms, form, places[n] = total);
    PUSH(&ir->arena, prepares, prepare);
    PUSH(&ir->arena, starts, total);
    total = binary(ir, OP_ADD, total, prepared_bytes(ir, prepare));
  }
  Node *base = reserve(ir, total), *body = NULL;
  for (int n = count; n >= 0; n--) {
    Node *own = (n < count ? versions[n].kernel : general)->body->args[0];
    own = rewrite(ir, own, move_pool, &(Mover){ir, base, places[n]});
    body =
        n == count
            ? own
            : block(ir, one_node(ir, make(ir, (Node){.op = OP_IF,
                                                     ARGS(is_in_class(&versions[n]), own, body)})));
  }
  if (prepares.count) body = block(ir, joined(ir, one_node(ir, base), args_from(body, 0)));
  general->body = with_arg(ir, general->body, 0, body);
  if (!prepares.count) return;
  Nodes steps = one_node(ir, base = reserve(ir, total));
  for (int n = 0; n < prepares.count; n++)
    PUSH(&ir->arena, steps,
         rewrite(ir, prepares.items[n]->args[0], move_pool, &(Mover){ir, base, starts.items[n]}));
  general->prepare = with_arg(ir, prepares.items[0], 0, block(ir, steps));
}
