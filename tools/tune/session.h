// What the files of `kiln tune` share. A session tunes one build of one kernel on one adapter.
#ifndef KILN_TOOLS_TUNE_SESSION_H
#define KILN_TOOLS_TUNE_SESSION_H

#include "tools/common/race.h"
#include "tools/subject.h"
#include "tools/tune/plan.h"

typedef struct {
  Race race; // first, so that a pointer to it, or to its stand, is a pointer to the whole
  Driver *driver;
  const Kernel *kernel;
  const Kernel *open;   // the same with nothing fixed by `-D`
  Target target, rated; // the second has the measured rates
  Store *store;         // NULL if nothing is measured here
  Interpreter *interpreter;
  Values values;
  Expected expected;
  json_t *head; // of the tuning report
  Worker planner;
  Map loaded; // in the stand's process: code, by the hash of its schedule

  // The search. Both objects have schedules for keys.
  json_t *tried;    // candidates that have a status
  json_t *sketches; // see `sketch`
  Map idle;         // by the hash of a knob and its site: how many of its moves changed nothing
  int measured, resumed, pruned;
} Session;

// Functions that give bool or a pointer fail only after reporting an error.

// ---- session.c
// Fill in `driver`, `kernel`, `open`, `store` and the race's times, and zero the rest. With `like`,
// this is the fixed build of that session's kernel. Call `close_session` either way.
bool open_session(Session *s, const Session *like);
void close_session(Session *s);
// Asks the interpreter for the outputs.
bool consult_interpreter(Session *s);
// The sizes and scalars that `-D` took out of the entry kernel.
Settings fixed_settings(const Driver *driver);

// What the compiler makes of a schedule, short of machine code: its "schedule" without the moves
// that do nothing, its "signature", "modeled_ns", "stages", and the "moves" that lead on from it.
// Or a failure. The session keeps the object.
json_t *sketch(Session *s, const char *schedule);
// A new candidate, from a sketch.
json_t *new_candidate(Session *s, json_t *sketched);
// Gives the variants of a schedule, in this process.
bool compile_schedule(Session *s, const char *schedule, Variants *variants);

// ---- propose.c
// Reads what has been tried before on the adapter of that key.
bool recall_trials(Session *s, const Evidence *evidence, const Key *adapter);
// The fastest of those tried that has that status; or NULL.
json_t *best_tried(const Session *s, const char *status);
// An array of at most `count` untried candidates, the most promising first.
json_t *propose(Session *s, int count, double allowed_ns);

// ---- search.c
// Gives the best confirmed candidate, which the session keeps.
json_t *search(Session *s);
// Measures the default and that schedule alone, and gives the better likewise.
json_t *play_off(Session *s, const char *schedule);

// ---- pack.c
bool pack_candidates(Session *s);

#endif
