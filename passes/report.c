// Passes decide edges and make stages in whatever order suits them, and a later pass may undo what
// an earlier one said. So the report is settled at the end, from the scheduled program itself.
#include "passes/report.h"

#include "ir/print.h"
#include "passes/statements.h"
#include <string.h>

// Deeper chains of inlined tensors keep the verdicts that the passes gave.
enum { MAX_CHAIN = 64 };

static Decision *decision_on(Compilation *c, const Node *producer, const Node *consumer) {
  enum { RECENT = 256 }; // an edge comes up again soon or never, in any kernel that a person reads
  int count = c->report.decisions.count;
  for (int i = count - 1; i >= 0 && i >= count - RECENT; i--) {
    Decision *old = &c->report.decisions.items[i];
    if (old->producer->name == producer->name && old->consumer->name == consumer->name &&
        old->producer->loc.line == producer->loc.line)
      return old;
  }
  PUSH(&c->kernel->ir->arena, c->report.decisions, (Decision){producer, consumer});
  return &c->report.decisions.items[count];
}

void decide(Compilation *c, const Node *producer, const Node *consumer, bool fused,
            const char *reason) {
  Decision *decision = decision_on(c, producer, consumer);
  if (decision->fused) return;
  decision->fused = fused;
  decision->reason = reason;
}

void overrule(Compilation *c, const Node *producer, const Node *consumer, const char *reason) {
  decision_on(c, producer, consumer)->fused = false;
  decide(c, producer, consumer, false, reason);
}

void note_versions(Compilation *c, const Node *condition, const char *words, bool usually_holds) {
  PUSH(&c->kernel->ir->arena, c->report.branches, (Branch){condition, words, usually_holds});
}

const char *note_stage(Compilation *c, const char *stem, StageReport stage, Nodes tensors) {
  Arena *arena = &c->kernel->ir->arena;
  stage.name = arena_printf(arena, "%s_%d", stem, c->report.stages_named++);
  stage.computed = tensors;
  FOR_EACH (tensor, tensors) add_phrase(arena, &stage.tensors, (*tensor)->name);
  PUSH(arena, c->report.stages, stage);
  return stage.name;
}

void add_phrase(Arena *arena, Phrases *words, const char *phrase) {
  FOR_EACH (old, *words)
    if (!strcmp(*old, phrase)) return;
  PUSH(arena, *words, phrase);
}

// The branches around a statement, innermost first.
typedef struct Path {
  const char *words;
  bool holds, is_usual;
  const struct Path *outer;
} Path;

typedef struct {
  Arena *arena, *scratch;
  Report *report;
  Map stages, branches; // by the hash of a name, and by a condition
  // By tensor, over the usual stages: how many compute it, the last of those, and whether it is
  // read outside them.
  Map writers, homes, crosses;
} Survey;

static uint64_t key_of(const char *name) { return hash_text(0, name, strlen(name)); }

static void add_conditions(Arena *arena, StageReport *stage, const Path *path) {
  if (!path) return;
  add_conditions(arena, stage, path->outer);
  add_phrase(arena, path->holds ? &stage->when : &stage->unless, path->words);
}

static void note_reads(Survey *s, Node *node, Nodes computed) {
  Nodes read = tensors_read(s->scratch, node);
  FOR_EACH (tensor, read)
    if (position_in(computed, *tensor) < 0) map_put(&s->crosses, (*tensor)->id, *tensor);
}

static void survey_stage(Survey *s, Node *node, const Path *path) {
  StageReport stage = *(StageReport *)map_get(&s->stages, key_of(node->name));
  stage.is_usual = !path || path->is_usual;
  add_conditions(s->arena, &stage, path);
  PUSH(s->arena, s->report->stages, stage);
  if (!stage.is_usual) return;
  note_reads(s, node, stage.computed);
  FOR_EACH (tensor, stage.computed) {
    uint32_t id = (*tensor)->id;
    map_put_int(&s->writers, id, map_get_int(&s->writers, id) + 1);
    map_put(&s->homes, id, node);
  }
}

static void survey(Survey *s, Node *node, const Path *path) {
  bool is_usual = !path || path->is_usual;
  if (node->op == OP_STAGE) {
    survey_stage(s, node, path);
  } else if (node->op == OP_IF) {
    const Branch *branch = map_get(&s->branches, node->args[0]->id);
    const char *words = branch ? branch->words : describe(s->arena, node->args[0]);
    survey(s, node->args[0], path);
    for (int side = 1; side < 3; side++) {
      bool holds = side == 1, is_taken = !branch || branch->usually_holds == holds;
      survey(s, node->args[side], &(Path){words, holds, is_usual && is_taken, path});
    }
  } else if (node->op == OP_BLOCK || node->op == OP_FOR || node->op == OP_WHILE) {
    FOR_ARGS (part, node, 0) survey(s, *part, path);
  } else if (is_usual) {
    note_reads(s, node, (Nodes){0});
  }
}

static void settle(Survey *s, const Map *inlined_into, Decision *edge) {
  uint32_t producer = edge->producer->id, consumer = edge->consumer->id;
  int64_t writers = map_get_int(&s->writers, producer);
  if (writers > 1) return;
  bool fused = !map_get(&s->crosses, producer);
  if (!fused) {
    for (int n = 0; n < MAX_CHAIN && map_get_int(inlined_into, consumer); n++)
      consumer = (uint32_t)map_get_int(inlined_into, consumer);
    if (!writers || map_get_int(&s->writers, consumer) != 1) return;
    fused = map_get(&s->homes, producer) == map_get(&s->homes, consumer);
  }
  if (fused == edge->fused) return;
  edge->fused = fused;
  edge->reason = !fused    ? "this version computes it in an earlier stage"
                 : writers ? "computed in the same stage"
                           : "it is never stored";
}

void finish_report(Compilation *c) {
  Arena scratch = {0};
  Map empty = {.arena = &scratch}, inlined_into = empty;
  Report made = c->report;
  Survey s = {&c->kernel->ir->arena, &scratch, &c->report, empty, empty, empty, empty, empty};
  FOR_EACH (stage, made.stages) map_put(&s.stages, key_of(stage->name), stage);
  FOR_EACH (branch, made.branches) map_put(&s.branches, branch->condition->id, branch);
  c->report = (Report){.decisions = made.decisions, .stages_named = made.stages_named};
  if (c->kernel->prepare)
    survey(&s, c->kernel->prepare, &(Path){"the resident inputs are bound", true, true, NULL});
  survey(&s, c->kernel->body, NULL);
  FOR_EACH (edge, made.decisions)
    if (edge->fused && !map_get_int(&s.writers, edge->producer->id))
      map_put_int(&inlined_into, edge->producer->id, edge->consumer->id);
  FOR_EACH (edge, made.decisions) settle(&s, &inlined_into, edge);
  arena_free(&scratch);
}
