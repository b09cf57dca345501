// Gives a statement of its own to a fold that some index around it would repeat. Then
// `x[i, j] / sum[k](x[i, k])` is scheduled just as if the user had named the sum.
#include "passes/pipeline.h"
#include "passes/schedule.h"

static Node *outline(Ir *ir, Node *each, const FoldSite *site, Node **read) {
  Nodes used = {0};
  Node *value = site->node, *runs = bool_const(ir, true);
  bool needs_guard = value->uses & USES_GUARD;
  if (needs_guard && (site->is_conditional || site->is_shared)) return NULL;
  if (uses_state(value)) return NULL;
  FOR_EACH (index, site->around) {
    bool is_used = depends_on(value, *index);
    if (is_used && !can_be_extent(*index, site->around)) return NULL;
    if (needs_guard && !is_rectangular(*index, site->around)) return NULL;
    if (is_used) PUSH(&ir->arena, used, *index);
    if (!is_used && needs_guard) runs = binary(ir, OP_AND, runs, is_nonempty(ir, *index));
  }
  if ((used.count == site->around.count && !site->is_shared) || used.count > MAX_RANK) return NULL;
  const char *name = arena_printf(&ir->arena, "%s_%s", tensor_of(first_write(each))->name,
                                  op_info(OP_FOLD)->kinds[value->kind]);
  return define_tensor(ir, name, used, choose(ir, runs, value, int_const(ir, value->type, 0)),
                       each->loc, read);
}

static void outline_statement(Ir *ir, Node *statement, Nodes *out) {
  FoldSites sites = statement->op == OP_EACH ? folds_in(ir, statement) : (FoldSites){0};
  for (int i = 0; i < sites.count; i++) {
    Node *read, *definition = outline(ir, statement, &sites.items[i], &read);
    if (!definition) continue;
    outline_statement(ir, definition, out);
    statement = replace(ir, statement, sites.items[i].node, read);
    sites = folds_in(ir, statement);
    i = -1;
  }
  PUSH(&ir->arena, *out, statement);
}

Nodes outline_folds_in(Ir *ir, Nodes statements) {
  Nodes out = {0};
  FOR_EACH (statement, statements) outline_statement(ir, *statement, &out);
  return out;
}

static Nodes outline_block(void *context, Flow *flow) {
  (void)context;
  return outline_folds_in(flow->ir, flow->statements);
}

bool outline_folds(Compilation *c) { return rewrite_blocks(c, outline_block, NULL); }
