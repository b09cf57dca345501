// The `interpreter` route on a GPU. The stages that a launch runs become the opcodes of one
// resident stage, whose groups take tickets, read descriptors and switch on the opcode, as
// runtime/descriptors.h lays out. The host's routine keeps its shape, and each of its launches
// becomes a descriptor for that stage. A stage with another size of group, or whose shared memory
// or code does not fit beside the others', starts another interpreter.
#include "passes/lane_code.h"
#include "passes/pipeline.h"
#include "passes/statements.h"
#include "runtime/descriptors.h"

// A worker gives up once it has looked this often and seen no ticket end: minutes, on a GPU.
enum { MOST_IDLE_LOOKS = 1 << 28 };
// A driver's time to compile a shader grows faster than its length: lavapipe takes minutes at
// twice this.
enum { MOST_SHADER_SCALARS = 12000 };
// What a group's first thread tells the others.
enum { NOTE_TICKET, NOTE_CURSOR, NOTE_FIRST, NOTE_WORDS };

// Shared memory that each opcode may use for one array of its own. An emitter may lay out an array
// differently for atomics.
typedef struct {
  Type type;
  bool is_atomic;
  int64_t elements;
  Node *shared;
} Slot;

typedef LIST(Slot) Slots;

typedef struct {
  int64_t threads;
  int arg_count; // the most of any opcode, and one for the opcode itself
  int64_t weight;
  Nodes opcodes;
  Slots slots;
  Node *routine;
} Bank;

typedef struct {
  Ir *ir;
  Arena *arena;
  const Target *target;
  LIST(Bank *) banks;
  Map homes; // each stage's bank
} Interpreters;

// ---- Which stages share an interpreter ----

static bool is_atomic_array(Nodes nodes, const Node *shared) {
  FOR_EACH (node, nodes)
    if (((*node)->op == OP_ATOMIC || (*node)->op == OP_EXCHANGE) && (*node)->args[0] == shared)
      return true;
  return false;
}

// Gives each of the stage's arrays a slot of its own, adding and widening slots as it must.
static void place_arrays(Arena *arena, Node *stage, Slots *slots, Map *places) {
  Nodes nodes = all_nodes(arena, stage);
  Map taken = {.arena = arena};
  FOR_EACH (node, nodes) {
    if ((*node)->op != OP_SHARED) continue;
    Slot wanted = {(*node)->type, is_atomic_array(nodes, *node), (*node)->imm};
    int best = 0;
    while (best < slots->count && (slots->items[best].type != wanted.type ||
                                   slots->items[best].is_atomic != wanted.is_atomic ||
                                   map_get_int(&taken, (uint64_t)best + 1)))
      best++;
    if (best == slots->count) PUSH(arena, *slots, wanted);
    if (slots->items[best].elements < wanted.elements)
      slots->items[best].elements = wanted.elements;
    map_put_int(&taken, (uint64_t)best + 1, 1);
    if (places) map_put(places, (*node)->id, slots->items[best].shared);
  }
}

// The notes borrow an array of words, since a stage may leave no room for one more.
static Slot *slot_for_notes(Arena *arena, Slots *slots) {
  FOR_EACH (slot, *slots) {
    if (type_bytes(slot->type) != 4 || slot->is_atomic) continue;
    if (slot->elements < NOTE_WORDS) slot->elements = NOTE_WORDS;
    return slot;
  }
  PUSH(arena, *slots, (Slot){T_U32, false, NOTE_WORDS});
  return &slots->items[slots->count - 1];
}

static int64_t weight_of(Arena *arena, Node *stage) {
  Nodes nodes = all_nodes(arena, stage);
  int64_t scalars = 0;
  FOR_EACH (node, nodes) scalars += (*node)->lanes;
  return scalars;
}

static bool has_room(const Interpreters *all, const Bank *bank, Node *stage) {
  if (all->target->backend == BACKEND_VULKAN &&
      bank->weight + weight_of(all->arena, stage) > MOST_SHADER_SCALARS)
    return false;
  Slots slots = {0};
  FOR_EACH (slot, bank->slots) PUSH(all->arena, slots, *slot);
  place_arrays(all->arena, stage, &slots, NULL);
  slot_for_notes(all->arena, &slots);
  int64_t bytes = 0;
  FOR_EACH (slot, slots) bytes += (slot->elements * type_bytes(slot->type) + 15) / 16 * 16;
  return bytes <= all->target->near_bytes;
}

// A stage of one thread runs in the first thread of a full group.
static void admit(Interpreters *all, const Node *launch) {
  Node *stage = launch->args[0];
  if (map_get(&all->homes, stage->id)) return;
  int64_t threads = stage->imm > 1 ? stage->imm : all->target->group_threads;
  Bank *home = NULL;
  FOR_EACH (bank, all->banks)
    if (!home && (*bank)->threads == threads && has_room(all, *bank, stage)) home = *bank;
  if (!home) {
    home = arena_copy(all->arena, &(Bank){threads, KILN_INTERPRETER_ARGS}, sizeof *home);
    PUSH(all->arena, all->banks, home);
  }
  place_arrays(all->arena, stage, &home->slots, NULL);
  PUSH(all->arena, home->opcodes, stage);
  home->weight += weight_of(all->arena, stage);
  int count = 1 + args_from(launch, 3).count;
  if (count > home->arg_count) home->arg_count = count;
  map_put(&all->homes, stage->id, home);
}

// ---- One opcode ----

typedef struct {
  Ir *ir;
  Arena *arena;
  Bank *bank;
  Node *queue, *counters, *tickets, *notes;
  Node *is_direct; // each group runs its own task, and nothing is counted
  Node *is_leader; // the thread that counts for its group
} Worker;

static Node *descriptor_word(const Worker *w, Code *code, Type type, Node *cursor, int64_t word) {
  Node *at = binary_imm(w->ir, OP_ADD, convert(w->ir, T_I64, cursor), word);
  return code_load(code, type, ACCESS_READONLY, w->queue, at);
}

static Node *descriptor_count(const Worker *w, Code *code, Node *cursor, int64_t word) {
  return convert(w->ir, T_U32, descriptor_word(w, code, T_U64, cursor, word));
}

static Node *load_argument(const Worker *w, Code *code, Node *cursor, const Node *param) {
  Ir *ir = w->ir;
  Type type = param->type;
  int64_t word = KILN_DESCRIPTOR_ARGS + 1 + param->imm;
  if (type_bytes(type) == 8) return descriptor_word(w, code, type, cursor, word);
  Node *bits = descriptor_count(w, code, cursor, word);
  if (type == T_BOOL) return binary_imm(ir, OP_NE, binary_imm(ir, OP_AND, bits, UINT8_MAX), 0);
  return bitcast(ir, type, convert(ir, unsigned_type(type_bytes(type)), bits));
}

// What a stage only reads, an earlier opcode may have written.
static Node *forget_readonly(void *ir, Node *node) {
  if (node->op != OP_LOAD || node->kind != ACCESS_READONLY) return node;
  Node plain = *node;
  plain.kind = ACCESS_PLAIN;
  return make(ir, plain);
}

static Node *run_opcode(const Worker *w, Node *stage, Node *cursor, Node *task) {
  Ir *ir = w->ir;
  Code code = {ir};
  Map replacements = {.arena = w->arena};
  place_arrays(w->arena, stage, &w->bank->slots, &replacements);
  bool copies = false;
  Nodes nodes = all_nodes(w->arena, stage);
  FOR_EACH (item, nodes) {
    Node *node = *item, *replacement = NULL;
    if (node->op == OP_PARAM) replacement = load_argument(w, &code, cursor, node);
    if (node->op == OP_TASK && node->imm != IS_GROUP) replacement = task;
    if (stage->imm == 1 && node->op == OP_THREAD) replacement = index_const(ir, 0);
    if (stage->imm == 1 && node->op == OP_BARRIER) replacement = code_block((Code){ir});
    if (replacement) map_put(&replacements, node->id, replacement);
    copies |= node->op == OP_INSTRUCTION && node->kind == INSTRUCTION_COPY;
  }
  Node *body = rewrite_with(ir, stage->args[0], &replacements, forget_readonly, ir);
  Code alone = {ir, args_from(body, 0)};
  if (stage->imm == 1)
    code_if(&code, is_first_thread(ir, w->bank->threads), alone);
  else
    PUSH(&ir->arena, code.statements, body);
  // A copy in the background must not land in the next task's arrays.
  if (copies)
    code_add(
        &code,
        (Node){.op = OP_INSTRUCTION, .kind = INSTRUCTION_COPY_WAIT, ARGS(int_const(ir, T_U32, 0))});
  return code_block(code);
}

// A block that runs whichever of the opcodes first..end it is given.
static Node *switch_on(const Worker *w, Node *opcode, int first, int end, Node *cursor,
                       Node *task) {
  if (end - first == 1) return run_opcode(w, w->bank->opcodes.items[first], cursor, task);
  int middle = first + (end - first) / 2;
  Node *lower = switch_on(w, opcode, first, middle, cursor, task);
  Node *upper = switch_on(w, opcode, middle, end, cursor, task);
  Code code = {w->ir};
  code_add(&code,
           (Node){.op = OP_IF, ARGS(binary_imm(w->ir, OP_LT, opcode, middle), lower, upper)});
  return code_block(code);
}

// ---- The worker's loop ----

static void await_done(const Worker *w, Code *code, Node *least) {
  Ir *ir = w->ir;
  Node *zero = int_const(ir, T_U32, 0);
  Node *idle = code_variable(code, zero), *last = code_variable(code, zero);
  Code head = {ir}, body = {ir};
  Node *done = code_add(&head, (Node){.op = OP_OBSERVE,
                                      .type = T_U32,
                                      .kind = ORDER_ACQUIRE,
                                      ARGS(w->counters, index_const(ir, KILN_COUNTER_DONE))});
  Node *is_same = binary(ir, OP_EQ, done, code_get(&head, last));
  Node *looks = choose(ir, is_same, binary_imm(ir, OP_ADD, code_get(&head, idle), 1), zero);
  code_set(&head, idle, looks);
  code_set(&head, last, done);
  Node *goes_on = binary(ir, OP_AND, binary(ir, OP_LT, done, least),
                         binary_imm(ir, OP_LT, looks, MOST_IDLE_LOOKS));
  code_add(code, (Node){.op = OP_WHILE, ARGS(code_block(head), goes_on, code_block(body))});
  Node *is_stuck = binary(ir, OP_LT, code_get(code, last), least);
  code_add(code, (Node){.op = OP_FAULT,
                        .name = "a worker of the interpreter gave up waiting for an earlier stage",
                        .loc = w->bank->opcodes.items[0]->loc,
                        ARGS(is_stuck)});
}

// Moves the cursor on to the ticket's descriptor, and `first` to that one's first ticket.
static void find_descriptor(const Worker *w, Code *code, Node *ticket, Node *cursor, Node *first) {
  Ir *ir = w->ir;
  Code head = {ir}, body = {ir};
  Node *at = code_get(&head, cursor);
  Node *end = descriptor_count(w, &head, at, KILN_DESCRIPTOR_END);
  at = code_get(&body, cursor);
  code_set(&body, first, descriptor_count(w, &body, at, KILN_DESCRIPTOR_END));
  code_set(&body, cursor, binary_imm(ir, OP_ADD, at, KILN_DESCRIPTOR_ARGS + w->bank->arg_count));
  code_add(code, (Node){.op = OP_WHILE,
                        ARGS(code_block(head), binary(ir, OP_LE, end, ticket), code_block(body))});
}

// Each worker takes one ticket too many. Whoever takes the very last leaves the counters at zero.
static void take_ticket(const Worker *w, Code *code, Node *cursor, Node *first) {
  Ir *ir = w->ir;
  Code leader = {ir}, found = {ir}, last = {ir};
  Node *one = int_const(ir, T_U32, 1);
  Node *ticket = code_advance(&leader, ORDER_RELAXED, w->counters, KILN_COUNTER_TAKEN, one);
  Node *is_real = binary(ir, OP_LT, ticket, w->tickets);
  find_descriptor(w, &found, ticket, cursor, first);
  code_if(&leader, is_real, found);

  Node *workers = convert(ir, T_U32, make(ir, (Node){.op = OP_WORKERS, .type = T_I64}));
  Node *taken = binary(ir, OP_ADD, w->tickets, workers);
  Node *is_last = binary(ir, OP_EQ, binary(ir, OP_ADD, ticket, one), taken);
  Node *notes[NOTE_WORDS] = {ticket, code_get(&leader, cursor), code_get(&leader, first)};
  Code waits = {ir};
  await_done(w, &waits, choose(ir, is_real, notes[NOTE_FIRST], w->tickets));
  code_if(&leader, binary(ir, OP_OR, is_real, is_last), waits);
  code_advance(&last, ORDER_RELAXED, w->counters, KILN_COUNTER_TAKEN, unary(ir, OP_NEG, taken));
  code_advance(&last, ORDER_RELAXED, w->counters, KILN_COUNTER_DONE, unary(ir, OP_NEG, w->tickets));
  code_if(&leader, is_last, last);

  for (int n = 0; n < NOTE_WORDS; n++)
    code_store(&leader, w->notes, index_const(ir, n), bitcast(ir, w->notes->type, notes[n]));
  code_if(code, w->is_leader, leader);
}

// A ticket's tasks are as far apart as its descriptor has tickets.
static void run_ticket(const Worker *w, Code *code, Node *const *notes) {
  Ir *ir = w->ir;
  Node *cursor = notes[NOTE_CURSOR], *first = notes[NOTE_FIRST];
  Node *tasks = descriptor_count(w, code, cursor, KILN_DESCRIPTOR_TASKS);
  Node *end = descriptor_count(w, code, cursor, KILN_DESCRIPTOR_END);
  Node *opcode = descriptor_count(w, code, cursor, KILN_DESCRIPTOR_ARGS);
  Node *own = make(ir, (Node){.op = OP_TASK, .type = T_I64, .imm = IS_GROUP});
  Node *from = choose(ir, w->is_direct, own,
                      convert(ir, T_I64, binary(ir, OP_SUB, notes[NOTE_TICKET], first)));
  Node *step = choose(ir, w->is_direct, tasks, binary(ir, OP_SUB, end, first));
  Node *task = new_index(ir, "task", from, convert(ir, T_I64, tasks));

  Code body = {ir}, leader = {ir};
  PUSH(&ir->arena, body.statements, switch_on(w, opcode, 0, w->bank->opcodes.count, cursor, task));
  code_add(&body, (Node){.op = OP_BARRIER});
  code_add(code, (Node){.op = OP_FOR, ARGS(task, code_block(body), convert(ir, T_I64, step))});
  code_advance(&leader, ORDER_RELEASE, w->counters, KILN_COUNTER_DONE, int_const(ir, T_U32, 1));
  code_if(code, w->is_leader, leader);
}

static Node *worker_loop(const Worker *w) {
  Ir *ir = w->ir;
  Code code = {ir}, round = {ir}, work = {ir}, head = {ir};
  Node *zero = int_const(ir, T_U32, 0);
  Node *cursor = code_variable(&code, zero), *first = code_variable(&code, zero);
  Node *goes_on = code_variable(&code, bool_const(ir, true));

  take_ticket(w, &round, cursor, first);
  code_add(&round, (Node){.op = OP_BARRIER});
  Node *notes[NOTE_WORDS];
  for (int n = 0; n < NOTE_WORDS; n++) {
    Node *word = code_load(&round, w->notes->type, ACCESS_PLAIN, w->notes, index_const(ir, n));
    notes[n] = choose(ir, w->is_direct, zero, bitcast(ir, T_U32, word));
  }
  code_add(&round, (Node){.op = OP_BARRIER});
  Node *is_real = binary(ir, OP_LT, notes[NOTE_TICKET], w->tickets);
  run_ticket(w, &work, notes);
  code_if(&round, binary(ir, OP_OR, is_real, w->is_direct), work);
  code_set(&round, goes_on, is_real);

  Node *condition = code_get(&head, goes_on);
  code_add(&code, (Node){.op = OP_WHILE, ARGS(code_block(head), condition, code_block(round))});
  return code_block(code);
}

static Node *parameter(Ir *ir, int slot, Type type) {
  return make(ir, (Node){.op = OP_PARAM, .type = type, .imm = slot});
}

static void write_interpreter(const Interpreters *all, Bank *bank, int number) {
  Ir *ir = all->ir;
  const Slot *notes = slot_for_notes(all->arena, &bank->slots);
  FOR_EACH (slot, bank->slots)
    slot->shared = make(
        ir, (Node){.op = OP_SHARED, .type = slot->type, .imm = slot->elements, .name = "slot"});
  Worker w = {ir,
              all->arena,
              bank,
              parameter(ir, KILN_INTERPRETER_QUEUE, T_PTR),
              parameter(ir, KILN_INTERPRETER_COUNTERS, T_PTR),
              parameter(ir, KILN_INTERPRETER_TICKETS, T_U32),
              notes->shared};
  w.is_direct =
      all->target->launches_together ? bool_const(ir, false) : binary_imm(ir, OP_EQ, w.tickets, 0);
  w.is_leader =
      binary(ir, OP_AND, is_first_thread(ir, bank->threads), unary(ir, OP_NOT, w.is_direct));
  bank->routine = make(ir, (Node){.op = OP_ROUTINE,
                                  .imm = bank->threads,
                                  .name = arena_printf(&ir->arena, "interpreter_%d", number),
                                  .loc = bank->opcodes.items[0]->loc,
                                  ARGS(worker_loop(&w))});
}

// ---- The host ----

// All of an interpreter's descriptors have one length.
static Node *describe_launch(void *context, Node *node) {
  const Interpreters *all = context;
  if (node->op != OP_LAUNCH) return node;
  Ir *ir = all->ir;
  const Bank *bank = map_get(&all->homes, node->args[0]->id);
  Node *head[] = {bank->routine, node->args[1], node->args[2],
                  index_const(ir, position_in(bank->opcodes, node->args[0]))};
  Nodes args = joined(ir, (Nodes){head, COUNT_OF(head), COUNT_OF(head)}, args_from(node, 3));
  while (args.count < 3 + bank->arg_count) PUSH(&ir->arena, args, index_const(ir, 0));
  return make(ir, (Node){.op = OP_LAUNCH, .args = args.items, .count = args.count});
}

static bool is_usual(const Compilation *c, const Node *stage) {
  FOR_EACH (report, c->report.stages)
    if (report->name == stage->name) return report->is_usual;
  return false;
}

// A CPU's interpreter is part of the runtime, and calls the stages as they are.
bool interpret_descriptors(Compilation *c) {
  if (c->route != ROUTE_INTERPRETER || c->target->group_threads == 1) return false;
  Kernel *kernel = c->kernel;
  Arena scratch = {0};
  Interpreters all = {kernel->ir, &scratch, c->target, .homes = {.arena = &scratch}};
  Nodes launches = nodes_with_op(&scratch, kernel->body, OP_LAUNCH);
  for (int usual = 1; usual >= 0; usual--) // so that the usual version's stages stay together
    FOR_EACH (launch, launches)
      if (!usual || is_usual(c, (*launch)->args[0])) admit(&all, *launch);
  for (int n = 0; n < all.banks.count; n++) write_interpreter(&all, all.banks.items[n], n);
  kernel->body = rewrite(kernel->ir, kernel->body, describe_launch, &all);
  arena_free(&scratch);
  return launches.count > 0;
}
