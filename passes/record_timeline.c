// For `kiln bench --trace`: makes each task read the clock before and after its work, and append a
// span to a pool. A stage that runs many tasks in each group marks where each begins, with a
// `clock` whose operand is the task, and the span ends with that block. Any other stage is one
// span.
#include "passes/record_timeline.h"

#include "ir/walk.h"
#include "passes/lane_code.h"
#include "passes/pipeline.h"
#include "passes/statements.h"
#include "runtime/abi.h"

typedef struct {
  Compilation *c;
  Ir *ir;
  int64_t opcodes;
  // Of the stage in hand:
  int64_t threads;
  Node *pool, *worker;
} Recorder;

static void append_span(Recorder *r, Code *code, Node *start, Node *task) {
  Ir *ir = r->ir;
  Code first = {ir}, kept = {ir};
  Node *words[SPAN_WORDS] = {
      [SPAN_START] = start,
      [SPAN_END] = code_add(
          &first, (Node){.op = OP_CLOCK, .type = T_U64, .imm = start->imm, .name = start->name}),
      [SPAN_OPCODE] = int_const(ir, T_U64, start->imm),
      [SPAN_TASK] = convert(ir, T_U64, task),
      [SPAN_WORKER] = r->worker};
  Node *number = code_advance(&first, ORDER_RELAXED, r->pool, 0, int_const(ir, T_U32, 1));
  Node *at = binary_imm(ir, OP_MUL, convert(ir, T_I64, number), SPAN_WORDS);
  for (int n = 0; n < SPAN_WORDS; n++)
    code_store(&kept, r->pool, binary_imm(ir, OP_ADD, at, TIMELINE_HEAD_BYTES / 8 + n), words[n]);
  code_if(&first, binary_imm(ir, OP_LT, number, TIMELINE_SPANS), kept);
  if (r->threads > 1) code_add(code, (Node){.op = OP_BARRIER});
  code_if(code, is_first_thread(ir, r->threads), first);
}

static Node *close_spans(void *context, Node *node) {
  Recorder *r = context;
  if (node->op != OP_BLOCK) return node;
  Code code = {r->ir};
  Node *start = NULL, *task = NULL;
  FOR_ARGS (statement, node, 0) {
    if ((*statement)->op != OP_CLOCK || !(*statement)->count) {
      PUSH(&r->ir->arena, code.statements, *statement);
      continue;
    }
    if (start) append_span(r, &code, start, task);
    task = (*statement)->args[0];
    start = code_add(
        &code,
        (Node){.op = OP_CLOCK, .type = T_U64, .imm = r->opcodes++, .name = (*statement)->name});
  }
  if (!start) return node;
  append_span(r, &code, start, task);
  return code_block(code);
}

// Time spent waiting for the stage before is not the task's.
static Node *mark_whole(Ir *ir, const Node *routine) {
  Nodes statements = args_from(routine->args[0], 0);
  int waits = statements.count && statements.items[0]->op == OP_INSTRUCTION &&
              statements.items[0]->kind == INSTRUCTION_FOLLOW;
  Code code = {ir, {statements.items, waits, waits}};
  code_add(&code, (Node){.op = OP_CLOCK,
                         .type = T_U64,
                         .name = routine->name,
                         ARGS(make(ir, (Node){.op = OP_TASK, .type = T_I64}))});
  return block(ir, joined(ir, code.statements, args_from(routine->args[0], waits)));
}

// A CPU's threads are known by their scratch memory, and persistent groups by their numbers.
static Node *worker_in(const Recorder *r, Node *routine) {
  Ir *ir = r->ir;
  if (r->c->target->group_threads == 1)
    return convert(ir, T_U64, make(ir, (Node){.op = OP_SCRATCH, .type = T_PTR}));
  if (r->c->route != ROUTE_INTERPRETER && !nodes_with_op(&ir->arena, routine, OP_WORKERS).count)
    return int_const(ir, T_U64, 0);
  Node *group = make(ir, (Node){.op = OP_TASK, .type = T_I64, .imm = IS_GROUP});
  return convert(ir, T_U64, binary_imm(ir, OP_ADD, group, 1));
}

static Node *timed_launch(Recorder *r, Node *launch, Node *routine, Node *pool) {
  Ir *ir = r->ir;
  r->threads = routine->imm;
  r->pool = make(ir, (Node){.op = OP_PARAM, .type = T_PTR, .imm = args_from(launch, 3).count});
  r->worker = worker_in(r, routine);
  bool is_marked = nodes_with_op(&ir->arena, routine, OP_CLOCK).count > 0;
  Node *body = rewrite(ir, is_marked ? routine->args[0] : mark_whole(ir, routine), close_spans, r);
  Nodes args = joined(ir, args_from(launch, 0), one_node(ir, pool));
  args.items[0] = with_arg(ir, routine, 0, body);
  return make(ir, (Node){.op = OP_LAUNCH, .args = args.items, .count = args.count});
}

typedef struct {
  Recorder recorder;
  Node *pool;
} Host;

static Node *time_launch(void *context, Node *node) {
  Host *host = context;
  return node->op == OP_LAUNCH ? timed_launch(&host->recorder, node, node->args[0], host->pool)
                               : node;
}

bool record_timeline(Compilation *c) {
  if (!c->asked.records_timeline) return false;
  Kernel *kernel = c->kernel;
  Ir *ir = kernel->ir;
  Code code = {ir};
  Node *bytes = index_const(ir, TIMELINE_HEAD_BYTES + (int64_t)TIMELINE_SPANS * SPAN_WORDS * 8);
  Host host = {
      {c, ir},
      code_add(&code,
               (Node){.op = OP_RESERVE, .type = T_PTR, .imm = KILN_POOL_TIMELINE, ARGS(bytes)})};
  Node *body = rewrite(ir, kernel->body->args[0], time_launch, &host);
  kernel->body =
      with_arg(ir, kernel->body, 0, block(ir, joined(ir, code.statements, args_from(body, 0))));
  return true;
}
