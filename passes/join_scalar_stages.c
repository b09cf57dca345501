// Suits a ring kernel's stages to small messages, whose time goes on passing from stage to stage.
//
// - A check on the host moves ahead of the stages before it. A message that fails it then changes
//   no state, and the check no longer stands between two stages.
// - Neighbouring stages that are each one task of one thread become one stage.
#include "passes/schedule.h"

#include <string.h>

// Checks keep their order, so that the same one fails first.
static Nodes hoist_checks(Flow *flow) {
  Nodes out = {0}, passed = {0};
  FOR_EACH (statement, flow->statements) {
    if ((*statement)->op == OP_REQUIRE && !((*statement)->uses & USES_MEMORY)) {
      PUSH(flow->arena, out, *statement);
      continue;
    }
    PUSH(flow->arena, passed, *statement);
    if (!nodes_with_op(flow->arena, *statement, OP_REQUIRE).count) continue;
    FOR_EACH (earlier, passed) PUSH(flow->arena, out, *earlier);
    passed.count = 0;
  }
  FOR_EACH (earlier, passed) PUSH(flow->arena, out, *earlier);
  return out;
}

// A stage that can fail stands alone, so that on a CPU nothing runs after its failure.
static bool is_scalar_stage(Arena *arena, Node *node) {
  return node->op == OP_STAGE && node->imm == 1 && !indices_of(node).count &&
         !nodes_with_op(arena, node, OP_FAIL).count;
}

static const StageReport *report_on(const Compilation *c, const Node *stage) {
  const StageReport *report = c->report.stages.items;
  while (strcmp(report->name, stage->name) != 0) report++;
  return report;
}

static Node *join(Compilation *c, Nodes stages) {
  Ir *ir = c->kernel->ir;
  Nodes bodies = {0}, computed = {0};
  FOR_EACH (stage, stages) {
    PUSH(&ir->arena, bodies, (*stage)->args[0]);
    FOR_EACH (tensor, report_on(c, *stage)->computed)
      if (position_in(computed, *tensor) < 0) PUSH(&ir->arena, computed, *tensor);
  }
  StageReport report = {.loc = stages.items[0]->loc, .cost = report_on(c, stages.items[0])->cost};
  PUSH(&ir->arena, report.moves,
       arena_printf(&ir->arena, "run %d stages in turn, in one thread", stages.count));
  const char *name = note_stage(c, "scalars", report, computed);
  return make(
      ir,
      (Node){.op = OP_STAGE, .imm = 1, .name = name, .loc = report.loc, ARGS(block(ir, bodies))});
}

static Nodes join_in_block(void *context, Flow *flow) {
  Nodes statements = hoist_checks(flow), out = {0};
  for (int first = 0, end; first < statements.count; first = end) {
    end = first;
    while (end < statements.count && is_scalar_stage(flow->arena, statements.items[end])) end++;
    if (end == first) end++;
    Nodes run = {statements.items + first, end - first};
    PUSH(flow->arena, out, run.count > 1 ? join(context, run) : run.items[0]);
  }
  return out;
}

void join_scalar_stages(Compilation *c) { rewrite_blocks(c, join_in_block, c); }
