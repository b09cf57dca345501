// Lowers a megakernel: who its workers are, how they wait, and how they share out tasks.
//
// Thread n of each worker looks after counter n. It knows what the counter must reach, and it polls
// when a phase names it, so a wait for any number of counters takes one trip to memory.
#include "ir/print.h"
#include "passes/lower.h"
#include "passes/narrow_indices.h"
#include "passes/phases.h"
#include <string.h>

// A poll takes a quarter of a microsecond, and a look at the fault word several. So a worker hears
// of a fault within some milliseconds, and gives up a wait after about a minute.
enum { POLLS_PER_LOOK = 1 << 16, MOST_LOOKS = 1 << 12 };
enum { ROLL_POLLS = 64, ROLL_CLOSED = 1 << 24 };

// The words that a worker's threads share.
enum { STOPPED, RANK, WORKERS, SHARED_WORDS = 4 };

typedef struct Worker {
  Node *counters, *shared, *thread;
  Node *count; // of workers
  // Variables. `next` is the number of the worker's next task, counted from the next stage's first.
  Node *alive, *next, *expected, *polls;
} Worker;

static Node *word(Ir *ir, uint32_t value) { return int_const(ir, T_U32, value); }

static void share(Lowering *l, int slot, Node *when, Node *value) {
  append(l, (Node){.op = OP_STORE, ARGS(l->worker->shared, index_const(l->ir, slot), when, value)});
}

static Node *shared_word(Lowering *l, int slot) {
  return append(l,
                (Node){.op = OP_LOAD,
                       .type = T_U32,
                       ARGS(l->worker->shared, index_const(l->ir, slot), bool_const(l->ir, true))});
}

static Node *observe(Lowering *l, Node *counter, Order order) {
  return append(
      l,
      (Node){.op = OP_OBSERVE, .type = T_U32, .kind = order, ARGS(l->worker->counters, counter)});
}

static Node *advance(Lowering *l, int counter, Node *amount, Order order) {
  return append(l, (Node){.op = OP_ADVANCE,
                          .type = T_U32,
                          .kind = order,
                          ARGS(l->worker->counters, index_const(l->ir, counter), amount)});
}

static Node *is_first_thread(Lowering *l) { return binary_imm(l->ir, OP_EQ, l->worker->thread, 0); }

static Node *next_task(Lowering *l) { return known_small(l->ir, get(l, l->worker->next)); }

// Ends the scope as a loop that repeats while the condition holds.
static void close_repeat(Lowering *l, Node *condition) {
  Node *head = close_scope(l);
  append(l, (Node){.op = OP_WHILE, ARGS(head, condition, block(l->ir, (Nodes){0}))});
}

// Polls until the counter reaches the goal, or the launch has failed. Counts may wrap.
static void spin(Lowering *l, Node *counter, Node *goal) {
  Ir *ir = l->ir;
  Worker *w = l->worker;
  Node *looks = new_variable(l, word(ir, 0), 1);
  open_scope(l);
  Node *lead = binary(ir, OP_SUB, observe(l, counter, ORDER_ACQUIRE), goal);
  Node *waits = new_variable(l, binary_imm(ir, OP_LT, bitcast(ir, T_I32, lead), 0), 1);
  Node *polls = binary_imm(ir, OP_ADD, get(l, w->polls), 1);
  set(l, w->polls, polls);
  open_scope(l);
  set(l, looks, binary_imm(ir, OP_ADD, get(l, looks), 1));
  Node *is_late = binary_imm(ir, OP_EQ, get(l, looks), MOST_LOOKS);
  append(l, (Node){.op = OP_FAULT,
                   .name = "a worker of the megakernel waited too long for another; compile with "
                           "--route dispatch",
                   .loc = l->c->kernel->loc,
                   ARGS(is_late)});
  Node *stops = binary(ir, OP_OR, is_late, append(l, (Node){.op = OP_FAULTED, .type = T_BOOL}));
  share(l, STOPPED, stops, word(ir, 1));
  set(l, waits, binary(ir, OP_AND, get(l, waits), unary(ir, OP_NOT, stops)));
  close_branch(l, binary_imm(ir, OP_EQ, binary_imm(ir, OP_AND, polls, POLLS_PER_LOOK - 1), 0));
  close_repeat(l, get(l, waits));
}

// Where nothing promises that all groups run at once, each takes a ticket as it starts. The first
// soon closes the roll. Only groups that are already running have a number then, so nobody waits
// for one that cannot start, and a single resident group does all the work.
static Node *enrol(Lowering *l, Node *offered) {
  Ir *ir = l->ir;
  Node *always = bool_const(ir, true), *enrolled = index_const(ir, ENROLLED_WORD);
  open_scope(l);
  Node *ticket = advance(l, ROLL_WORD, word(ir, 1), ORDER_RELAXED);
  open_scope(l);
  Node *rounds = new_variable(l, word(ir, 0), 1);
  open_scope(l);
  Node *round = binary_imm(ir, OP_ADD, get(l, rounds), 1);
  set(l, rounds, round);
  Node *present = observe(l, index_const(ir, ROLL_WORD), ORDER_RELAXED);
  close_repeat(l, binary(ir, OP_AND, binary_imm(ir, OP_LT, round, ROLL_POLLS),
                         binary(ir, OP_LT, present, convert(ir, T_U32, offered))));
  advance(l, ENROLLED_WORD, advance(l, ROLL_WORD, word(ir, ROLL_CLOSED), ORDER_RELAXED),
          ORDER_RELAXED);
  close_branch(l, binary_imm(ir, OP_EQ, ticket, 0));
  spin(l, enrolled, word(ir, 1));
  share(l, RANK, always, ticket);
  share(l, WORKERS, always, observe(l, enrolled, ORDER_RELAXED));
  close_branch(l, is_first_thread(l));
  append(l, (Node){.op = OP_BARRIER});
  l->worker->count = known_small(ir, shared_word(l, WORKERS));
  return known_small(ir, shared_word(l, RANK));
}

void lower_megakernel(Lowering *l, Node *stage) {
  Ir *ir = l->ir;
  Node *phase = nodes_with_op(l->arena, stage, OP_PHASE).items[0];
  Worker w = {
      address_of(l, phase->args[1]),
      make(ir, (Node){.op = OP_SHARED, .type = T_U32, .imm = SHARED_WORDS, .name = "worker"}),
      thread_number(ir, stage->imm),
      make(ir, (Node){.op = OP_WORKERS, .type = T_I64, .imm = IS_ALONE})};
  l->worker = &w;
  l->copied_nodes = 0;
  w.expected = new_variable(l, word(ir, 0), 1);
  w.polls = new_variable(l, word(ir, 0), 1);
  share(l, STOPPED, is_first_thread(l), word(ir, 0));
  append(l, (Node){.op = OP_BARRIER});
  Node *rank = make(ir, (Node){.op = OP_TASK, .type = T_I64}), *works = bool_const(ir, true);
  if (!l->c->target->launches_together) {
    rank = enrol(l, w.count);
    works = binary(ir, OP_LT, rank, w.count);
  }
  w.next = new_variable(l, convert(ir, T_I32, rank), 1);
  l->alive = w.alive = new_variable(l, bool_const(ir, true), 1);
  open_scope(l);
  lower_statements(l, stage->args[0]);
  close_branch(l, works);
  l->alive = NULL;
  l->worker = NULL;
}

Node *count_tasks(Lowering *l, Node *node) {
  Ir *ir = l->ir;
  Node *tasks = index_const(ir, 0);
  if (node->op == OP_BLOCK)
    FOR_ARGS (statement, node, 0) tasks = binary(ir, OP_ADD, tasks, count_tasks(l, *statement));
  if (node->op == OP_IF)
    tasks = choose(ir, lower_value(l, node->args[0]), count_tasks(l, node->args[1]),
                   count_tasks(l, node->args[2]));
  if (node->op == OP_STAGE && !is_replicated(l->arena, node)) tasks = tasks_of(l, node);
  return tasks;
}

static Node *needs_everyone(Lowering *l, Node *node) {
  Ir *ir = l->ir;
  if (node->op == OP_IF)
    return choose(ir, lower_value(l, node->args[0]), needs_everyone(l, node->args[1]),
                  needs_everyone(l, node->args[2]));
  if (node->op != OP_BLOCK)
    return bool_const(ir, is_replicated(l->arena, node) && reads_device(l->arena, node));
  Node *any = bool_const(ir, false);
  FOR_ARGS (statement, node, 0) any = binary(ir, OP_OR, any, needs_everyone(l, *statement));
  return any;
}

void wait_for_phase(Lowering *l, const Node *phase) {
  Ir *ir = l->ir;
  Worker *w = l->worker;
  Node *bit = binary_imm(ir, OP_AND, convert(ir, T_U32, w->thread), PHASE_COUNTERS - 1);
  Node *is_named = binary_imm(ir, OP_AND, binary(ir, OP_SHR, word(ir, waits_of(phase)), bit), 1);
  open_scope(l);
  spin(l, w->thread, get(l, w->expected));
  close_branch(l, binary(ir, OP_AND, binary_imm(ir, OP_LT, w->thread, PHASE_COUNTERS),
                         binary_imm(ir, OP_NE, is_named, 0)));
  append(l, (Node){.op = OP_BARRIER});
}

void lower_phase(Lowering *l, Node *phase) {
  Ir *ir = l->ir;
  Worker *w = l->worker;
  Node *work = phase->args[0], *is_alive = get(l, w->alive);
  open_scope(l);
  Node *next = next_task(l), *tasks = count_tasks(l, work), *everyone = needs_everyone(l, work);
  Node *attends = binary(ir, OP_OR, everyone, binary(ir, OP_LT, next, tasks));
  lower_work(l, phase, next, attends);
  open_scope(l);
  append(l, (Node){.op = OP_BARRIER});
  // Here it holds nobody up, and no thread can be polling.
  set(l, w->alive, binary_imm(ir, OP_EQ, shared_word(l, STOPPED), 0));
  // The others wait for the signal to be sent. Their next loads would delay it, and where a thread
  // that spins can keep another from running, so would their polls.
  open_scope(l);
  advance(l, (int)phase->imm, word(ir, 1), ORDER_RELEASE);
  close_branch(l, binary_imm(ir, OP_EQ, w->thread, w->thread->imm - 1));
  append(l, (Node){.op = OP_BARRIER});
  close_branch(l, attends);
  Node *signals = convert(ir, T_U32, choose(ir, everyone, w->count, lesser(ir, tasks, w->count)));
  Node *own = choose(ir, binary_imm(ir, OP_EQ, w->thread, phase->imm), signals, word(ir, 0));
  set(l, w->expected, binary(ir, OP_ADD, get(l, w->expected), own));
  close_branch(l, is_alive);
}

void lower_share_of(Lowering *l, Node *stage) {
  Ir *ir = l->ir;
  Worker *w = l->worker;
  if (is_replicated(l->arena, stage)) {
    lower_task(l, stage, index_const(ir, 0));
    return;
  }
  Node *tasks = tasks_of(l, stage);
  open_scope(l);
  Node *remains = binary(ir, OP_LT, next_task(l), tasks), *head = close_scope(l);
  open_scope(l);
  Node *task = next_task(l);
  if (l->c->asked.records_timeline)
    append(l, (Node){.op = OP_CLOCK, .type = T_U64, .name = stage->name, ARGS(task)});
  open_scope(l);
  if (l->opening) l->gate = find_gate(ir, stage);
  lower_task(l, stage, task);
  close_branch(l, stage->imm == 1 ? is_first_thread(l) : bool_const(ir, true));
  set(l, w->next, convert(ir, T_I32, binary(ir, OP_ADD, task, w->count)));
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_WHILE, ARGS(head, remains, body)});
  set(l, w->next, binary(ir, OP_SUB, get(l, w->next), convert(ir, T_I32, tasks)));
}

// A fault carries no values, so the message has their expressions.
void lower_check(Lowering *l, Node *require) {
  Ir *ir = l->ir;
  const char *message = require->name;
  for (int n = 1; n < 3 && strstr(message, "{}"); n++) {
    const char *gap = strstr(message, "{}");
    message = arena_printf(&ir->arena, "%.*s%s%s", (int)(gap - message), message,
                           describe(&ir->arena, require->args[n]), gap + strlen("{}"));
  }
  Node *holds = lower_value(l, require->args[0]), *is_alive = get(l, l->alive);
  append(l, (Node){.op = OP_FAULT,
                   .name = message,
                   .loc = require->loc,
                   ARGS(binary(ir, OP_AND, is_alive, unary(ir, OP_NOT, holds)))});
  set(l, l->alive, binary(ir, OP_AND, is_alive, holds));
}
