// Makes a scheduled kernel one megakernel, as phases.h describes. Between two loops or branches of
// the program, each stage goes into the earliest phase that what it depends on allows. So
// independent stages share a phase, wherever they were written. A few then move later again.
#include "passes/judge.h"
#include "passes/layout.h"
#include "passes/phases.h"
#include "passes/pipeline.h"

// Workers to ask for. A device that launches them together cuts this down to what it runs at once;
// on any other, those that start too late to enrol leave again.
enum { WORKERS_TOGETHER = 1024, WORKERS_ENROLLED = 128 };

enum { LAST_LEVEL = 1 << 30 };

// The last levels, counted from 1, at which a tensor has been read and written.
typedef struct {
  int read, written;
} Touch;

// The touches in one arm of a branch, over those before it.
typedef struct Touches {
  Map own;
  Nodes tensors;
  const struct Touches *before;
} Touches;

typedef struct {
  Ir *ir;
  Arena *arena;
  Node *counters;
  Map levels; // of the statements
  Map yields; // the statements that go a level later if they can
} Former;

static Touch touch_of(const Touches *touches, const Node *tensor) {
  for (; touches; touches = touches->before) {
    const Touch *touch = map_get(&touches->own, tensor->id);
    if (touch) return *touch;
  }
  return (Touch){0, 0};
}

static int later(int a, int b) { return a > b ? a : b; }

static void note_touch(Former *f, Touches *touches, Node *tensor, Touch touch) {
  Touch old = touch_of(touches, tensor);
  touch = (Touch){later(old.read, touch.read), later(old.written, touch.written)};
  if (!map_get(&touches->own, tensor->id)) PUSH(f->arena, touches->tensors, tensor);
  map_put(&touches->own, tensor->id, arena_copy(f->arena, &touch, sizeof touch));
}

// A worker's own scalars and addresses need only keep their order. Memory needs a wait between.
//
// Forwards, a statement gets the earliest level that it can have. Backwards, with levels counted
// down from the last, one that sets scalars sinks to the phase that needs them, and one that
// yields sinks a level.
static void place_statement(Former *f, Touches *touches, Node *statement, bool backwards) {
  Nodes read = tensors_read(f->arena, statement), written = tensors_written(f->arena, statement);
  bool is_swap = statement->op == OP_SWAP;
  int level = !backwards;
  for (int writes = 0; writes < 2; writes++) {
    FOR_EACH (tensor, *(writes ? &written : &read)) {
      Touch touch = touch_of(touches, *tensor);
      int last = writes ? later(touch.read, touch.written) : touch.written;
      if (last) level = later(level, last + (is_contended(*tensor) && !is_swap));
    }
  }
  if (backwards && (!level || !is_replicated(f->arena, statement))) {
    int own = LAST_LEVEL - (int)map_get_int(&f->levels, statement->id);
    level = own - (level < own && map_get(&f->yields, statement->id));
  }
  map_put_int(&f->levels, statement->id, backwards ? LAST_LEVEL - level : level);
  level -= backwards && is_swap;
  FOR_EACH (tensor, read) note_touch(f, touches, *tensor, (Touch){.read = level});
  FOR_EACH (tensor, written) note_touch(f, touches, *tensor, (Touch){.written = level});
}

// A block among the statements is one statement, of several writes.
static void place(Former *f, Touches *touches, Nodes statements, bool backwards) {
  for (int at = 0; at < statements.count; at++) {
    Node *statement = statements.items[backwards ? statements.count - 1 - at : at];
    if (statement->op != OP_IF) {
      place_statement(f, touches, statement, backwards);
      continue;
    }
    Touches arms[2];
    for (int n = 0; n < 2; n++) {
      arms[n] = (Touches){.own = {.arena = f->arena}, .before = touches};
      place(f, &arms[n], args_from(statement->args[1 + n], 0), backwards);
    }
    for (int n = 0; n < 2; n++)
      FOR_EACH (tensor, arms[n].tensors)
        note_touch(f, touches, *tensor, touch_of(&arms[n], *tensor));
  }
}

typedef LIST(Nodes) Levels;

static Nodes *level_in(Former *f, Levels *levels, int level) {
  while (levels->count <= level) PUSH(f->arena, *levels, (Nodes){0});
  return &levels->items[level];
}

// Sorts the statements by level. A branch is repeated at each level that its arms have.
static void sort_into(Former *f, Levels *levels, Nodes statements) {
  FOR_EACH (statement, statements) {
    if ((*statement)->op != OP_IF) {
      Nodes *level = level_in(f, levels, (int)map_get_int(&f->levels, (*statement)->id));
      PUSH(f->arena, *level, *statement);
      continue;
    }
    Levels arms[2] = {0};
    for (int n = 0; n < 2; n++) sort_into(f, &arms[n], args_from((*statement)->args[1 + n], 0));
    for (int at = later(arms[0].count, arms[1].count) - 1; at > 0; at--) {
      Nodes then = *level_in(f, &arms[0], at), otherwise = *level_in(f, &arms[1], at);
      if (!then.count && !otherwise.count) continue;
      Nodes *level = level_in(f, levels, at);
      PUSH(f->arena, *level, new_if(f->ir, (*statement)->args[0], then, otherwise));
    }
  }
}

// A phase whose tasks exist only at some sizes costs no wait at the others, unless a stage that
// could as well run later keeps it alive.
static void mark_yielding(Former *f, Nodes run) {
  Levels levels = {0};
  sort_into(f, &levels, run);
  for (int at = 0; at < levels.count - 1; at++) {
    bool may_vanish = false;
    FOR_EACH (statement, levels.items[at]) {
      Node **args = (*statement)->args;
      may_vanish |=
          (*statement)->op == OP_IF && has_tasks(f->arena, args[1]) != has_tasks(f->arena, args[2]);
    }
    FOR_EACH (statement, levels.items[at])
      if (may_vanish && (*statement)->op == OP_STAGE) map_put(&f->yields, (*statement)->id, f);
  }
}

// Ends a run of statements with no loop among them.
static void close_run(Former *f, Nodes *run, Nodes *out) {
  Ir *ir = f->ir;
  Levels levels = {0};
  f->yields = (Map){.arena = f->arena};
  place(f, &(Touches){.own = {.arena = f->arena}}, *run, false);
  mark_yielding(f, *run);
  place(f, &(Touches){.own = {.arena = f->arena}}, *run, true);
  sort_into(f, &levels, *run);
  FOR_EACH (level, levels) {
    Node *work = block(ir, *level);
    if (nodes_with_op(f->arena, work, OP_STAGE).count || reads_device(f->arena, work))
      PUSH(f->arena, *out,
           make(ir, (Node){.op = OP_PHASE, ARGS(work, f->counters, int_const(ir, T_U32, 0))}));
    else
      FOR_EACH (statement, *level) PUSH(f->arena, *out, *statement);
  }
  *run = (Nodes){0};
}

// Whether a phase can hold it: a branch on the sizes is no bound to the phases in its arms.
static bool is_straight(const Node *node) {
  if (node->op == OP_FOR || node->op == OP_WHILE || node->op == OP_REQUIRE) return false;
  if (node->op == OP_IF && node->args[0]->uses) return false;
  for (int n = 0; (node->op == OP_IF || node->op == OP_BLOCK) && n < node->count; n++)
    if (has_trait(node->args[n], STATEMENT) && !is_straight(node->args[n])) return false;
  return true;
}

// Control may depend only on scalars that each worker holds, so the run gains a copy of any other.
static Node *with_own_scalars(Former *f, Node *node, Nodes *run) {
  Ir *ir = f->ir;
  Nodes reads = nodes_with_op(f->arena, node, OP_READ);
  FOR_EACH (read, reads) {
    Node *tensor = tensor_of(*read);
    if (tensor->kind == ROLE_HOST) continue;
    Node *own = new_tensor(ir, tensor->name, tensor->type, ROLE_HOST, (Nodes){0}, tensor->loc);
    PUSH(f->arena, *run, new_write(ir, own, *read, (Nodes){0}, tensor->loc));
    node = replace(ir, node, *read, read_tensor(ir, own, NULL, SAFE));
  }
  return node;
}

static Node *form_block(Former *f, Node *statements, Node **condition);

// A last phase that only sets scalars joins the first phase of the next round, and follows the loop
// once more. Gives the loop, and leaves that last run in `run`.
static Node *rotate_scalars(Former *f, Node *loop, Nodes *run) {
  Ir *ir = f->ir;
  Node *counter = loop->args[0], *body = loop->args[1];
  Node *last = body->count > 1 ? body->args[body->count - 1] : NULL;
  if (!last || last->op != OP_PHASE || has_tasks(f->arena, last) || depends_on(last, counter) ||
      lo_of(counter)->uses || hi_of(counter)->uses || !is_straight(last->args[0]))
    return loop;
  Nodes scalars = args_from(last->args[0], 0);
  Nodes rotated =
      one_node(ir, new_if(ir, binary(ir, OP_LT, lo_of(counter), counter), scalars, (Nodes){0}));
  for (Node **part = body->args; part < body->args + body->count - 1; part++) {
    Node *work = (*part)->op == OP_PHASE ? (*part)->args[0] : *part;
    if (!is_straight(work)) return loop;
    rotated = joined(ir, rotated, work == *part ? one_node(ir, work) : args_from(work, 0));
  }
  PUSH(f->arena, *run, new_if(ir, is_nonempty(ir, counter), scalars, (Nodes){0}));
  return with_arg(ir, loop, 1, form_block(f, block(ir, rotated), NULL));
}

// `*condition`, if there is one, is what follows the block.
static Node *form_block(Former *f, Node *statements, Node **condition) {
  Ir *ir = f->ir;
  Nodes out = {0}, run = {0};
  FOR_ARGS (entry, statements, 0) {
    Node *node = *entry;
    if (node->op == OP_REQUIRE || is_straight(node)) {
      PUSH(f->arena, *(node->op == OP_REQUIRE ? &out : &run), node);
      continue;
    }
    Node *args[3] = {node->args[0], node->args[1], node->args[2]};
    if (node->op != OP_WHILE) args[0] = with_own_scalars(f, args[0], &run);
    if (node->op == OP_FOR) args[1] = replace(ir, args[1], node->args[0], args[0]);
    close_run(f, &run, &out);
    for (int n = 0; n < 3; n++)
      if (args[n]->op == OP_BLOCK) args[n] = form_block(f, args[n], n ? NULL : &args[1]);
    node = remake(ir, node, args);
    PUSH(f->arena, out, node->op == OP_FOR ? rotate_scalars(f, node, &run) : node);
  }
  if (condition) *condition = with_own_scalars(f, *condition, &run);
  close_run(f, &run, &out);
  return block(ir, out);
}

// Takes out of the block the checks that the host can make before the launch, in copies of their
// loops and branches. The workers make the others.
static Nodes take_checks(Ir *ir, Node **statements) {
  Nodes checks = {0}, rest = {0};
  FOR_ARGS (entry, *statements, 0) {
    Node *node = *entry;
    if (node->op == OP_FOR && !lo_of(node->args[0])->uses && !hi_of(node->args[0])->uses) {
      Node *body = node->args[1];
      Nodes inner = take_checks(ir, &body);
      if (inner.count) PUSH(&ir->arena, checks, with_arg(ir, node, 1, block(ir, inner)));
      node = with_arg(ir, node, 1, body);
    } else if (node->op == OP_IF && !node->args[0]->uses) {
      Node *args[] = {node->args[0], node->args[1], node->args[2]};
      Nodes then = take_checks(ir, &args[1]), otherwise = take_checks(ir, &args[2]);
      if (then.count || otherwise.count)
        PUSH(&ir->arena, checks, new_if(ir, args[0], then, otherwise));
      node = remake(ir, node, args);
    }
    PUSH(&ir->arena, *(node->op == OP_REQUIRE ? &checks : &rest), node);
  }
  *statements = block(ir, rest);
  return checks;
}

typedef struct {
  Ir *ir;
  int phase_count;
  uint32_t conflicts[PHASE_COUNTERS];
} Waits;

static Node *give_counter(void *context, Node *node) {
  Waits *w = context;
  if (node->op != OP_PHASE) return node;
  Node phase = *node;
  phase.imm = w->phase_count++ % PHASE_COUNTERS;
  return make(w->ir, phase);
}

// A counter's own phases come one after another too, or an early arrival at the next could stand in
// for a late one at the last.
static Node *set_waits(void *context, Node *node) {
  Waits *w = context;
  if (node->op != OP_PHASE) return node;
  return with_arg(w->ir, node, 2,
                  int_const(w->ir, T_U32, w->conflicts[node->imm] | 1u << node->imm));
}

static Node *named_stage(Compilation *c, const char *stem, const char *move, Node stage) {
  StageReport report = {
      .loc = c->kernel->loc, .is_usual = true, .cost = price(c, (Work){.launches = 1})};
  add_phrase(&c->kernel->ir->arena, &report.moves, move);
  stage.op = OP_STAGE;
  stage.loc = report.loc;
  stage.name = note_stage(c, stem, report, (Nodes){0});
  return make(c->kernel->ir, stage);
}

bool form_phases(Compilation *c) {
  if (!c->is_resident) return false;
  Ir *ir = c->kernel->ir;
  Arena scratch = {0};
  Node *plan = c->kernel->body, *words = index_const(ir, COUNTER_WORDS);
  Node *counters =
      new_tensor(ir, "counters", T_U32, ROLE_TEMP, one_node(ir, words), c->kernel->loc);
  Nodes body = take_checks(ir, &plan);
  Former f = {ir, &scratch, counters, .levels = {.arena = &scratch}};
  Waits waits = {ir, 0, {0}};
  plan = rewrite(ir, form_block(&f, plan, NULL), give_counter, &waits);
  find_conflicts(&scratch, plan, waits.conflicts);
  plan = rewrite(ir, plan, set_waits, &waits);
  arena_free(&scratch);
  if (!waits.phase_count) return false;

  Node *thread = thread_number(ir, COUNTER_WORDS);
  Node *clear =
      new_write(ir, counters, int_const(ir, T_U32, 0), one_node(ir, thread), counters->loc);
  PUSH(&ir->arena, body,
       named_stage(c, "counters", "clear the megakernel's counters",
                   (Node){.imm = COUNTER_WORDS, ARGS(block(ir, one_node(ir, clear)))}));
  int workers = c->target->launches_together ? WORKERS_TOGETHER : WORKERS_ENROLLED;
  Node *worker = new_index(ir, "worker", index_const(ir, 0), index_const(ir, workers));
  PUSH(
      &ir->arena, body,
      named_stage(c, "megakernel",
                  arena_printf(&ir->arena, "run the other stages on resident workers, in %d phases",
                               waits.phase_count),
                  (Node){.kind = c->residence.is_compact ? STAGE_COMPACT : STAGE_RESIDENT,
                         .imm = c->target->resident_threads,
                         ARGS(plan, worker)}));
  return set_body(c, block(ir, body));
}
