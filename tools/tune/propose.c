// Thinks of schedules near the best one so far. The static model drops those that are surely slow,
// and orders the rest.
#include "tools/common/timing.h"
#include "tools/tune/session.h"
#include <stdlib.h>
#include <string.h>

// A schedule that the model finds this much slower than the best is not measured.
static const double PRUNED_RATIO = 1.5;
enum { MOST_COMBINED = 5, PAIRS = 64, POOL_RATIO = 2 };
// After this many moves that change nothing, a knob is taken to be of a version that does not run.
enum { IDLE_MOVES = 2 };

// In the order that they are tried.
typedef enum {
  IDEA_COMBINED,   // the moves of the best trials together
  IDEA_EVERYWHERE, // one value for a knob at all its sites
  IDEA_NEW_MOVE,   // a move that no trial has had
  IDEA_OLD_MOVE,
  IDEA_PAIR, // two moves, which may gain only together
} IdeaKind;

typedef struct {
  IdeaKind kind;
  double rank; // within its kind
  const char *schedule;
  json_t *sketched;
  uint64_t knob; // of a single move, with its site
} Idea;

typedef LIST(Idea) Ideas;

typedef struct {
  Session *s;
  Arena *arena;
  Schedule best;
  Ideas ideas;
  Map signatures, old_moves; // of the trials, by the hash of a text
} Thinker;

static uint64_t hash_of(const char *text) { return hash_mix(hash_text(0, text, strlen(text)), 0); }

static Schedule schedule_of(Arena *arena, const char *text) {
  Schedule schedule = {0};
  parse_schedule(arena, text, &schedule);
  return schedule;
}

static Schedule merged(Arena *arena, Schedule schedule, Schedule over) {
  FOR_EACH (move, over) schedule = with_move(arena, schedule, *move);
  return schedule;
}

bool recall_trials(Session *s, const Evidence *evidence, const Key *adapter) {
  Records records = {0};
  Key wanted = {.op = member_text(s->head, "op"), .sizes = member_text(s->head, "size_class")};
  if (!find_records(evidence, RECORD_PROGRESS, &wanted, REACH_ALIKE, &records)) return false;
  FOR_EACH (record, records) {
    const Key *key = &record->key;
    bool matches = adapter ? !count_differences(key, adapter, OF_ADAPTER | OF_TOOLS)
                           : is_tuned_for(s->driver->options, key->name);
    if (!matches || !*key->schedule || json_object_get(s->tried, key->schedule) ||
        strcmp(key->tolerance, member_text(s->head, "tolerance")) != 0 ||
        strcmp(member_text(record->value, "default_revision"),
               member_text(s->head, "default_revision")) != 0)
      continue;
    json_t *trial = json_copy(record->value);
    forget_head(trial);
    json_object_set_new(trial, "schedule", json_string(key->schedule));
    json_object_set_new(s->tried, key->schedule, trial);
    s->resumed++;
  }
  return true;
}

json_t *best_tried(const Session *s, const char *status) {
  json_t *best = NULL, *trial;
  const char *schedule;
  json_object_foreach(s->tried, schedule, trial) {
    if (has_status(trial, status) &&
        member_number(trial, "speedup") > member_number(best, "speedup"))
      best = trial;
  }
  return best;
}

static int by_promise(const void *a, const void *b) {
  const Idea *first = a, *second = b;
  if (first->kind != second->kind) return first->kind < second->kind ? -1 : 1;
  if (first->rank != second->rank) return first->rank < second->rank ? -1 : 1;
  return strcmp(first->schedule, second->schedule);
}

static void sort_ideas(Ideas ideas) {
  if (ideas.count) qsort(ideas.items, (size_t)ideas.count, sizeof(Idea), by_promise);
}

static void add_idea(Thinker *t, IdeaKind kind, Schedule schedule) {
  const char *text = spell_schedule(t->arena, schedule);
  double rank = kind == IDEA_COMBINED ? t->ideas.count : (double)hash_of(text);
  PUSH(t->arena, t->ideas, (Idea){kind, rank, text, NULL});
}

static uint64_t knob_of(Move move) { return hash_mix(hash_of(move.knob), move.site); }

static bool is_idle(const Thinker *t, uint64_t knob) {
  return map_get_int(&t->s->idle, knob) >= IDLE_MOVES;
}

static void combine_trials(Thinker *t) {
  Ideas gains = {0};
  json_t *trial;
  const char *text;
  json_object_foreach(t->s->tried, text, trial) {
    Schedule schedule = schedule_of(t->arena, text);
    map_put(&t->signatures, hash_of(member_text(trial, "signature")), trial);
    FOR_EACH (move, schedule)
      map_put(&t->old_moves, hash_of(spell_schedule(t->arena, (Schedule){move, 1, 1})), trial);
    if (member_number(trial, "speedup") >= LEAST_SPEEDUP && !has_status(trial, "unconfirmed"))
      PUSH(t->arena, gains, (Idea){IDEA_COMBINED, -member_number(trial, "speedup"), text, NULL});
  }
  sort_ideas(gains);
  Schedule all = t->best;
  for (int n = 0, combined = 0; n < gains.count && combined < MOST_COMBINED; n++) {
    Schedule more = merged(t->arena, schedule_of(t->arena, gains.items[n].schedule), all);
    if (more.count == all.count) continue;
    add_idea(t, IDEA_COMBINED, all = more);
    combined++;
  }
}

static void add_moves(Thinker *t, json_t *sketched) {
  Schedule moves = {0}; // not a schedule, as a knob has several
  json_t *value;
  const char *text;
  json_object_foreach(json_object_get(sketched, "moves"), text, value) {
    Move move = schedule_of(t->arena, text).items[0];
    if (is_idle(t, knob_of(move))) continue;
    PUSH(t->arena, moves, move);
    add_idea(t, map_get(&t->old_moves, hash_of(text)) ? IDEA_OLD_MOVE : IDEA_NEW_MOVE,
             with_move(t->arena, t->best, move));
    t->ideas.items[t->ideas.count - 1].knob = knob_of(move);
  }
  Map spread = {.arena = t->arena};
  FOR_EACH (move, moves) {
    uint64_t setting = hash_mix(hash_of(move->knob), (uint64_t)move->value);
    if (map_get(&spread, setting)) continue;
    map_put(&spread, setting, move);
    Schedule alike = {0};
    FOR_EACH (other, moves)
      if (other->value == move->value && !strcmp(other->knob, move->knob))
        PUSH(t->arena, alike, *other);
    if (alike.count > 1) add_idea(t, IDEA_EVERYWHERE, merged(t->arena, t->best, alike));
  }
  uint64_t bits = hash_of(member_text(sketched, "schedule"));
  for (int n = 0; moves.count && n < PAIRS; n++) {
    Schedule pair = t->best;
    for (int m = 0; m < 2; m++)
      pair = with_move(t->arena, pair,
                       moves.items[(bits = hash_mix(bits, 1)) % (uint64_t)moves.count]);
    add_idea(t, IDEA_PAIR, pair);
  }
}

// Sketches the idea, unless that was done, and says whether it is worth measuring.
static bool is_worthy(Thinker *t, Idea *idea, json_t *best) {
  Session *s = t->s;
  const Options *options = s->driver->options;
  // Any shard may try what its own view of the trials suggests.
  bool is_own = idea->kind == IDEA_COMBINED || is_in_shard(options, idea->schedule);
  if (!is_own || is_idle(t, idea->knob) || json_object_get(s->tried, idea->schedule)) return false;
  bool is_new = !json_object_get(s->sketches, idea->schedule);
  idea->sketched = sketch(s, idea->schedule);
  if (json_object_get(idea->sketched, "status")) return true; // to be reported
  uint64_t signature = hash_of(member_text(idea->sketched, "signature"));
  if (is_new && idea->knob && signature == hash_of(member_text(best, "signature")))
    map_put_int(&s->idle, idea->knob, map_get_int(&s->idle, idea->knob) + 1);
  if (map_get(&t->signatures, signature) ||
      json_object_get(s->tried, member_text(idea->sketched, "schedule")))
    return false;
  map_put(&t->signatures, signature, idea);
  if (idea->kind == IDEA_COMBINED) return true;
  idea->rank = member_number(idea->sketched, "modeled_ns");
  if (idea->kind == IDEA_EVERYWHERE) idea->kind = IDEA_NEW_MOVE;
  bool is_pruned = idea->rank > PRUNED_RATIO * member_number(best, "modeled_ns");
  s->pruned += is_new && is_pruned;
  return !is_pruned;
}

json_t *propose(Session *s, int count, double allowed_ns) {
  Arena scratch = {0};
  double deadline = now_ns() + allowed_ns;
  const char *best = member_text(best_tried(s, "confirmed"), "schedule");
  Thinker t = {
      s, &scratch, schedule_of(&scratch, best), {0}, {.arena = &scratch}, {.arena = &scratch}};
  map_put(&t.signatures, hash_of(member_text(s->race.stand.usual, "signature")), s);
  json_t *sketched = sketch(s, best), *candidates = json_array();
  combine_trials(&t);
  add_moves(&t, sketched);
  sort_ideas(t.ideas);
  Ideas pool = {0};
  FOR_EACH (idea, t.ideas) {
    if (pool.count == POOL_RATIO * count || (pool.count && now_ns() > deadline)) break;
    if (is_worthy(&t, idea, sketched)) PUSH(&scratch, pool, *idea);
  }
  sort_ideas(pool);
  for (int n = 0; n < pool.count && n < count; n++)
    json_array_append_new(candidates, new_candidate(s, pool.items[n].sketched));
  arena_free(&scratch);
  return candidates;
}
