// The tuner's records: made from a tuning report, written to the store, and read from either.
//
// A report's head says what was tuned, and on which "adapter". Each of its candidates gives
//   - a progress record, so that no search tries it again;
//   - cost cells, for the whole kernel and for each stage that was timed;
//   - a schedule record, if it was confirmed. The default always is.
#ifndef KILN_TOOLS_TUNE_EVIDENCE_H
#define KILN_TOOLS_TUNE_EVIDENCE_H

#include "tools/common/options.h"
#include "tools/store/store.h"

// Functions that give bool or a pointer fail only after reporting an error.

// Where a command reads records from.
typedef struct Evidence {
  Arena *arena;
  Store *store;     // or NULL
  json_t *report;   // or NULL
  Records reported; // the report's
} Evidence;

// Reads `--db` and `--report`, whichever are given, and refuses a `--tuned-for` that names nothing
// in them. Call `close_evidence` either way.
bool open_evidence(Arena *arena, const Options *options, Evidence *evidence);
void close_evidence(Evidence *evidence);
// Those of the report come last.
bool find_records(const Evidence *evidence, RecordKind kind, const Key *key, Reach reach,
                  Records *records);
// Whether `--tuned-for` names the adapter.
bool is_tuned_for(const Options *options, const char *adapter);

// The key of the head's whole kernel, with no schedule or revision. False if the head is not whole.
bool key_of_head(Arena *arena, json_t *head, Key *key);
// Takes out of a record's value what it repeats of the head, which leaves the candidate.
void forget_head(json_t *value);
json_t *read_report(Arena *arena, const char *path);

// Each writes together, or not at all.
bool save_candidate(Arena *arena, Store *store, json_t *head, json_t *candidate);
bool save_rates(Arena *arena, Store *store, json_t *head);
bool save_report(Arena *arena, Store *store, json_t *report);

#endif
