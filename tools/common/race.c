#include "tools/common/race.h"

#include "support/map.h"
#include "tools/common/errors.h"
#include "tools/common/timing.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_PAIRS = 3, LEAST_FINAL_PAIRS = 9, MOST_FINAL_PAIRS = 101, USUAL_BUDGET_S = 60 };
// After its first turns, a slower candidate gets no more.
static const double HOPELESS_SPEEDUP = 0.95;
// The first heat's share of the time, and a confirmation's share of the budget.
static const double FIRST_HEAT_SHARE = 0.7, FINAL_SHARE = 0.03;
// A candidate hangs if it takes this many times as long as the default would, and this much more.
static const double PATIENCE = 10, SPARE_PATIENCE_NS = 4e9;

bool has_status(json_t *candidate, const char *status) {
  return !strcmp(member_text(candidate, "status"), status);
}

double budget_ns(const Options *options) {
  return 1e9 * (options->budget ? options->budget : USUAL_BUDGET_S);
}

double time_left(const Race *race) { return race->start_ns + race->budget_ns - now_ns(); }

bool is_in_shard(const Options *options, const char *schedule) {
  uint64_t count = (uint64_t)options->shard[1];
  return !count || hash_mix(hash_text(0, schedule, strlen(schedule)), 0) % count ==
                       (uint64_t)options->shard[0] % count;
}

static double pair_ns(const Race *race) {
  return 2 * (TURN_NS + member_number(race->stand.usual, "median_ns"));
}

static int final_pairs(const Race *race) {
  return (int)fmin(fmax(FINAL_SHARE * race->budget_ns / pair_ns(race), LEAST_FINAL_PAIRS),
                   MOST_FINAL_PAIRS) |
         1;
}

double time_to_confirm(const Race *race) { return (final_pairs(race) + 4) * pair_ns(race); }

static json_t *ask(Race *race, json_t *request, double patience_ns) {
  if (!race->worker.serve) race->worker = (Worker){serve_stand, &race->stand, 0, 0};
  json_t *answer = ask_worker(&race->worker, request, patience_ns);
  // Code that went wrong may have written anywhere.
  if (!has_status(answer, "timed")) stop_worker(&race->worker);
  return answer;
}

json_t *ask_about_device(Race *race, const char *what) {
  json_t *answer = ask(race, json_pack("{s:s}", "verb", what), INFINITY);
  json_t *wanted = json_incref(json_object_get(answer, what));
  if (!wanted && !has_status(answer, "failed"))
    fail_with("cannot measure on the device: %s", member_text(answer, "problem"));
  json_decref(answer);
  return wanted;
}

// Each knob and value once, without the sites.
static const char *shortened_schedule(Arena *arena, const char *schedule) {
  const char *text = "";
  while (*schedule) {
    int length = (int)strcspn(schedule, " "), name = (int)strcspn(schedule, "@ ");
    const char *equals = memchr(schedule, '=', (size_t)length);
    int value = equals ? length - (int)(equals - schedule) : 0;
    const char *move =
        arena_printf(arena, " %.*s%.*s ", name, schedule, value, equals ? equals : "");
    if (!strstr(arena_printf(arena, "%s ", text), move))
      text = arena_printf(arena, "%s%.*s", text, name + value + 1, move);
    schedule += length + (schedule[length] == ' ');
  }
  return text + (*text == ' ');
}

static void show_progress(const Race *race, json_t *candidate) {
  const char *schedule = shortened_schedule(race->stand.arena, member_text(candidate, "schedule"));
  fprintf(stderr, "[%3.0f s] ", (now_ns() - race->start_ns) / 1e9);
  if (json_object_get(candidate, "problem"))
    fprintf(stderr, "dropped %s: %s: %s\n", member_text(candidate, "schedule"),
            member_text(candidate, "status"), member_text(candidate, "problem"));
  else if (!*schedule)
    fprintf(stderr, "%-9s the default\n", spell_time(member_number(candidate, "median_ns")).text);
  else
    fprintf(stderr, "%-9s %.2fx %s%s\n", spell_time(member_number(candidate, "median_ns")).text,
            member_number(candidate, "speedup"), schedule,
            has_status(candidate, "confirmed")     ? ": confirmed"
            : has_status(candidate, "unconfirmed") ? ": no clear gain"
                                                   : "");
}

static bool keep(Race *race, json_t *candidate) {
  return !race->keep || race->keep(race, candidate);
}

static double patience_for(const Race *race, int pairs) {
  return SPARE_PATIENCE_NS + PATIENCE * (race->opening_ns + pairs * pair_ns(race));
}

static void add_stage_times(Race *race, json_t *candidate) {
  json_t *answer = ask(race, json_pack("{s:s, s:O}", "verb", "stages", "candidate", candidate),
                       PATIENCE * patience_for(race, FIRST_PAIRS));
  if (has_status(answer, "timed"))
    json_object_set(candidate, "stages", json_object_get(answer, "stages"));
  json_decref(answer);
}

bool start_race(Race *race) {
  json_t *usual = race->stand.usual;
  double start = now_ns();
  json_object_update_new(usual, ask(race, json_pack("{s:s}", "verb", "default"), INFINITY));
  race->opening_ns = now_ns() - start;
  if (!has_status(usual, "timed"))
    return fail_with("there is nothing to tune against, as the default schedule %s: %s",
                     has_status(usual, "wrong") ? "fails its check" : "does not run",
                     member_text(usual, "problem"));
  add_stage_times(race, usual);
  json_object_update_new(usual, json_pack("{s:s, s:f}", "status", "confirmed", "speedup", 1.0));
  show_progress(race, usual);
  return keep(race, usual);
}

static void duel(Race *race, json_t *candidate, int pairs, bool check) {
  json_t *request = json_pack("{s:s, s:O, s:i, s:b}", "verb", "duel", "candidate", candidate,
                              "pairs", pairs, "check", check);
  // One that the compiler failed on has its problem already.
  if (json_object_get(candidate, "problem"))
    json_decref(request);
  else
    json_object_update_new(candidate, ask(race, request, patience_for(race, pairs)));
  if (has_status(candidate, "timed")) {
    PUSH(race->stand.arena, race->usual_times, member_number(candidate, "default_ns"));
    json_object_set_new(race->stand.usual, "median_ns",
                        json_real(median_in(race->usual_times.items, race->usual_times.count)));
    return;
  }
  json_object_del(candidate, "median_ns");
  json_object_del(candidate, "speedup");
}

static int fastest_first(const void *a, const void *b) {
  double first = member_number(*(json_t *const *)a, "speedup"),
         second = member_number(*(json_t *const *)b, "speedup");
  return (first < second) - (first > second);
}

bool run_heats(Race *race, json_t *candidates, double allowed_ns, json_t **best) {
  double start = now_ns();
  int count = (int)json_array_size(candidates);
  json_t **field = NEW(race->stand.arena, json_t *, count);
  for (int n = 0; n < count; n++) field[n] = json_array_get(candidates, (size_t)n);
  *best = NULL;
  for (int pairs = FIRST_PAIRS; count; pairs = 2 * pairs + 1) {
    bool is_first = pairs == FIRST_PAIRS;
    double deadline = start + allowed_ns * (is_first ? FIRST_HEAT_SHARE : 1);
    int done = 0;
    for (; done < count && (now_ns() < deadline || (is_first && !done)); done++) {
      duel(race, field[done], pairs, is_first);
      if (is_first || !has_status(field[done], "timed")) show_progress(race, field[done]);
      if (!keep(race, field[done])) return false;
    }
    if (!done) break;
    qsort(field, (size_t)done, sizeof(json_t *), fastest_first);
    *best = has_status(field[0], "timed") ? field[0] : NULL;
    count = (done + 1) / 2;
    while (count && member_number(field[count - 1], "speedup") < HOPELESS_SPEEDUP) count--;
    if (count == 1 && !is_first) break;
  }
  if (*best && member_number(*best, "speedup") < LEAST_SPEEDUP) *best = NULL;
  return true;
}

bool confirm(Race *race, json_t *candidate) {
  int pairs = final_pairs(race);
  duel(race, candidate, pairs, true);
  if (has_status(candidate, "timed")) {
    // Two standard deviations more wins than a schedule as fast as the default would have.
    bool is_clear = member_number(candidate, "wins") >= pairs / 2.0 + sqrt(pairs) &&
                    member_number(candidate, "speedup") >= LEAST_SPEEDUP;
    if (is_clear) add_stage_times(race, candidate);
    json_object_set_new(candidate, "status", json_string(is_clear ? "confirmed" : "unconfirmed"));
  }
  show_progress(race, candidate);
  return keep(race, candidate);
}

bool end_race(Race *race) {
  if (!race->usual_times.count) return true;
  add_stage_times(race, race->stand.usual);
  return keep(race, race->stand.usual);
}
