// Finds the fastest of some candidate schedules by successive halving. `kiln tune` and `kiln-run`
// both use it, with a Stand in a Worker.
//
// A candidate is a JSON object, as in a tuning report (docs/tuning.md). It starts with its
// "schedule", and gains a "status" and times. Only one whose status is "confirmed" may be used.
#ifndef KILN_TOOLS_COMMON_RACE_H
#define KILN_TOOLS_COMMON_RACE_H

#include "tools/common/stand.h"
#include "tools/common/worker.h"

// A smaller gain is within what the placing of code and data in memory can do.
#define LEAST_SPEEDUP 1.02

// Fill in the first group of fields and zero the rest. End it with `stop_worker`.
typedef struct Race Race;
struct Race {
  Stand stand;
  double start_ns, budget_ns;
  // NULL, or told whenever a candidate has changed. False ends the race with an error.
  bool (*keep)(Race *race, json_t *candidate);

  Worker worker;
  double opening_ns;        // that the default's first check and timing took
  LIST(double) usual_times; // the default's, from every duel
};

// Gives the answer's member of that name, "adapter" or "rates"; or NULL after reporting an error.
json_t *ask_about_device(Race *race, const char *what);

// Each returns false after reporting an error, which a bad candidate is not.

// Checks and times the default.
bool start_race(Race *race);
// Times the candidates in order for about as long as is allowed, and then the better half of them
// for twice as long, and so on. `*best` is the last one left, if it seems to gain.
bool run_heats(Race *race, json_t *candidates, double allowed_ns, json_t **best);
// Checks and times it again, at length. It is confirmed only if it clearly beats the default.
bool confirm(Race *race, json_t *candidate);
// Gives the default the median of all its times.
bool end_race(Race *race);

bool has_status(json_t *candidate, const char *status);
double time_left(const Race *race);
// About how long `confirm` takes.
double time_to_confirm(const Race *race);
// Whether the command's `--shard` takes that schedule.
bool is_in_shard(const Options *options, const char *schedule);
// The options' budget.
double budget_ns(const Options *options);

#endif
