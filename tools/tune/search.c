// The search goes in rounds: propose some candidates, race them, and confirm the winner if it seems
// to beat the best so far. Every result is in the store before the next is measured, so a search
// that is stopped goes on from there, and shards learn from each other.
#include "tools/tune/session.h"
#include <math.h>
#include <string.h>

enum { ROUND_CANDIDATES = 10 };
// Of the time left, for thinking of a round's candidates.
static const double PROPOSING_SHARE = 0.1;
// A challenger must seem this much faster than the best.
static const double MARGIN = 1.01;

static bool recall(Session *s) {
  Key adapter;
  return key_of_head(s->driver->arena, s->head, &adapter) &&
         recall_trials(s, &(Evidence){.arena = s->driver->arena, .store = s->store}, &adapter);
}

// The candidate is made afresh, as a recalled one has no stages and may be of older code.
static bool confirm_schedule(Session *s, const char *schedule) {
  schedule = arena_printf(s->driver->arena, "%s", schedule);
  json_t *candidate = new_candidate(s, sketch(s, schedule));
  bool is_default =
      !strcmp(member_text(candidate, "signature"), member_text(s->race.stand.usual, "signature"));
  json_t *old = json_object_get(s->tried, schedule);
  if (old && *schedule) json_object_set_new(old, "status", json_string("unconfirmed"));
  bool ok = is_default || confirm(&s->race, candidate);
  json_decref(candidate);
  return ok;
}

static bool challenge(Session *s) {
  json_t *challenger = best_tried(s, "timed");
  double bar = fmax(LEAST_SPEEDUP, MARGIN * member_number(best_tried(s, "confirmed"), "speedup"));
  return member_number(challenger, "speedup") < bar ||
         confirm_schedule(s, member_text(challenger, "schedule"));
}

// Confirming the last winner, and then the build that `-D` fixes.
static double time_to_finish(const Session *s) {
  double confirming = time_to_confirm(&s->race);
  return confirming + (s->driver->spec.fixed.count ? confirming + 2 * s->race.opening_ns : 0);
}

// `*count` becomes the number of candidates that there were.
static bool run_round(Session *s, int *count) {
  double allowed = time_left(&s->race) - time_to_finish(s);
  json_t *candidates = propose(s, *count, PROPOSING_SHARE * allowed), *best;
  *count = (int)json_array_size(candidates);
  bool ok = run_heats(&s->race, candidates, time_left(&s->race) - time_to_finish(s), &best);
  json_decref(candidates);
  return ok && recall(s) && challenge(s);
}

json_t *search(Session *s) {
  int64_t most = s->driver->options->candidates ? s->driver->options->candidates : INT32_MAX;
  if (!recall(s)) return NULL;
  int resumed = s->resumed;
  if (resumed) fprintf(stderr, "resuming: %d candidates were tried before\n", resumed);
  if (!consult_interpreter(s) || !start_race(&s->race)) return NULL;
  const char *earlier = member_text(best_tried(s, "confirmed"), "schedule");
  if ((*earlier && !confirm_schedule(s, earlier)) || !challenge(s)) return NULL;
  // However short the budget, one candidate is tried.
  for (int count = 1;
       count && s->measured < most && (!s->measured || time_left(&s->race) > time_to_finish(s));) {
    count = most - s->measured < ROUND_CANDIDATES ? (int)(most - s->measured) : ROUND_CANDIDATES;
    if (!run_round(s, &count)) return NULL;
  }
  s->resumed = resumed;
  return end_race(&s->race) ? best_tried(s, "confirmed") : NULL;
}

json_t *play_off(Session *s, const char *schedule) {
  return start_race(&s->race) && confirm_schedule(s, schedule) && end_race(&s->race)
             ? best_tried(s, "confirmed")
             : NULL;
}
