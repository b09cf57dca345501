// Proves a megakernel free of deadlock, and of conflicting accesses that nothing orders.
//
// No deadlock: only scalars that every worker computes alike steer the plan, so all workers meet
// the same phases in the same order. A wait is only for runs of phases that come earlier in that
// order, so the earliest unfinished run can always go on.
//
// No race: all memory is used inside phases. The stages of one phase do not conflict, and a phase
// waits for every counter whose phases conflict with it, and for its own.
#include "passes/phases.h"
#include "passes/pipeline.h"

typedef struct {
  Compilation *c;
  Arena arena;
  const Node *megakernel;
  uint32_t conflicts[PHASE_COUNTERS];
} Prover;

// What the statements so far of one phase, or of one arm in it, have used.
typedef struct Used {
  Map how; // by tensor
  Nodes tensors;
  const struct Used *before;
} Used;

enum { READS = 1, WRITES = 2 };

static bool refuse(Prover *p, const Node *where, const char *flaw) {
  diag_error(p->c->diags, where->loc.source ? where->loc : p->c->kernel->loc,
             "the megakernel of '%s' is not safe: %s", p->c->kernel->name, flaw);
  return false;
}

static void add_use(Prover *p, Used *used, Node *tensor, int64_t how) {
  int64_t old = map_get_int(&used->how, tensor->id);
  if (!old) PUSH(&p->arena, used->tensors, tensor);
  map_put_int(&used->how, tensor->id, old | how);
}

// A swap moves no data, so it needs no wait, but it hides what came before from later names.
static bool check_uses(Prover *p, Used *used, Node *statement) {
  Nodes lists[] = {tensors_read(&p->arena, statement), tensors_written(&p->arena, statement)};
  for (int writes = 0; writes < 2 && statement->op != OP_SWAP; writes++)
    FOR_EACH (tensor, lists[writes])
      for (const Used *u = used; u && is_contended(*tensor); u = u->before)
        if (map_get_int(&u->how, (*tensor)->id) & (writes ? READS | WRITES : WRITES))
          return refuse(p, statement,
                        arena_printf(&p->arena, "two stages of one phase conflict over '%s'",
                                     (*tensor)->name));
  for (int writes = 0; writes < 2; writes++)
    FOR_EACH (tensor, lists[writes]) add_use(p, used, *tensor, writes ? WRITES : READS);
  return true;
}

static bool check_stage(Prover *p, Node *stage) {
  bool is_whole = is_replicated(&p->arena, stage);
  Nodes written = tensors_written(&p->arena, stage);
  FOR_EACH (tensor, written)
    if (((*tensor)->kind == ROLE_HOST) != is_whole || (is_whole && stage->count > 1))
      return refuse(p, stage, "a stage sets a scalar that only some workers would see");
  if (nodes_with_op(&p->arena, stage, OP_PHASE).count)
    return refuse(p, stage, "a task would wait for other workers");
  return stage->imm == 1 || stage->imm == p->megakernel->imm ||
         refuse(p, stage, "only some threads of a worker would reach a stage's barriers");
}

static bool is_uniform(Prover *p, Node *node) {
  return !reads_device(&p->arena, node) && !(node->uses & USES_THREAD);
}

static bool check_work(Prover *p, Used *used, Node *node) {
  switch (node->op) {
  case OP_BLOCK:
    FOR_ARGS (statement, node, 0)
      if (!check_work(p, used, *statement)) return false;
    return true;
  case OP_IF:
    if (node->args[0]->uses) return refuse(p, node, "a phase's tasks depend on data");
    Used arms[2];
    for (int n = 0; n < 2; n++) {
      arms[n] = (Used){.how = {.arena = &p->arena}, .before = used};
      if (!check_work(p, &arms[n], node->args[1 + n])) return false;
    }
    for (int n = 0; n < 2; n++)
      FOR_EACH (tensor, arms[n].tensors)
        add_use(p, used, *tensor, map_get_int(&arms[n].how, (*tensor)->id));
    return true;
  case OP_STAGE: return check_stage(p, node) && check_uses(p, used, node);
  case OP_WRITE:
    if (tensor_of(node)->kind != ROLE_HOST || node->uses & USES_THREAD)
      return refuse(p, node, "every worker would write the same memory");
    return check_uses(p, used, node);
  case OP_SWAP: return check_uses(p, used, node);
  default: return refuse(p, node, "a phase holds a loop, a check or another phase");
  }
}

static bool check_phase(Prover *p, Node *phase) {
  uint32_t missing = (p->conflicts[phase->imm] | 1u << phase->imm) & ~waits_of(phase);
  if (missing)
    return refuse(p, phase,
                  arena_printf(&p->arena, "the phase on counter %d does not wait for counter %d",
                               (int)phase->imm, __builtin_ctz(missing)));
  return check_work(p, &(Used){.how = {.arena = &p->arena}}, phase->args[0]);
}

static bool check_plan(Prover *p, Node *node) {
  if (node->op == OP_PHASE) return check_phase(p, node);
  if (node->op == OP_STAGE || (node->op == OP_WRITE && tensor_of(node)->kind != ROLE_HOST))
    return refuse(p, node, "memory is written outside any phase");
  FOR_ARGS (part, node, 0) {
    if (has_trait(*part, STATEMENT) && !check_plan(p, *part)) return false;
    if (!has_trait(*part, STATEMENT) && !is_uniform(p, *part))
      return refuse(p, node, "workers might see different values, and part ways");
  }
  return true;
}

bool verify_phases(Compilation *c) {
  Prover p = {.c = c};
  Nodes stages = nodes_with_op(&p.arena, c->kernel->body, OP_STAGE);
  FOR_EACH (stage, stages) {
    if (!is_megakernel(*stage)) continue;
    p.megakernel = *stage;
    find_conflicts(&p.arena, *stage, p.conflicts);
    check_plan(&p, (*stage)->args[0]);
  }
  arena_free(&p.arena);
  return false;
}
