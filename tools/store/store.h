// The store of evidence: one SQLite file of records, each a JSON value under a kind and a key.
// Every function that returns bool gives false after reporting an error that names the file.
#ifndef KILN_TOOLS_STORE_STORE_H
#define KILN_TOOLS_STORE_STORE_H

#include "tools/common/options.h"
#include "tools/store/key.h"

typedef enum {
  RECORD_CALIBRATION, // an adapter's measured rates
  RECORD_CERTIFICATE,
  RECORD_COST,       // a cell of the oracle; its value has a positive "median_ns"
  RECORD_PROGRESS,   // of a search that may be resumed
  RECORD_SCHEDULE,   // the winner of a search
  RECORD_WITHDRAWAL, // of code that gave a wrong result; its key is a certificate's, less the sizes
  RECORD_KINDS
} RecordKind;

const char *record_kind_name(RecordKind kind);
bool find_record_kind(const char *name, RecordKind *kind);

typedef struct {
  RecordKind kind;
  Key key;
  json_t *value;      // an object
  const char *label;  // names and lines, for people: "softmax (nn.kiln:3)". Not hashed. May be NULL
  int64_t written_ms; // since 1970; the store sets it
} Record;

typedef LIST(Record) Records;
typedef struct Store Store;

// NULL if the value has the form that its kind needs.
const char *problem_with_record(const Record *record);

typedef enum {
  STORE_READ,  // a missing file is an empty store, and stays missing
  STORE_WRITE, // creates the file and its folders, and first checks all of it for damage
  STORE_DRAFT, // an empty store that only errors call by the path, and that is lost on closing
} StoreAccess;

// `path` is what `--db` gave, or NULL for the file under the XDG cache folder. Gives NULL after
// reporting an error, such as a corrupt or newer store, which is left as it was.
Store *open_store(Arena *arena, const char *path, StoreAccess access);
// Releases the values of all records that lookups gave; their texts are in the arena. Accepts NULL.
void close_store(Store *store);
const char *store_path(const Store *store);
// NULL if the environment names no home.
const char *default_store_path(Arena *arena);

// Replaces any record of that kind and key, and is on the disk when it returns, unless it is part
// of a batch. Borrows the value.
bool store_put(Store *store, const Record *record);
bool store_remove(Store *store, RecordKind kind, const Key *key);
// The writes between these two are kept together or not at all. Other writers wait meanwhile, so
// measure first. `end_batch` returns whether they were kept.
bool begin_batch(Store *store);
bool end_batch(Store *store, bool keep);

// Which of the records of one kind and op to read. No rows of another are touched.
typedef enum {
  REACH_EXACT,  // the one with that key
  REACH_ALIKE,  // those that agree with it in every component that is not NULL
  REACH_SAMPLE, // a few of any key: enough to explain a miss, and quick however many there are
} Reach;

// Adds them in a fixed order. Sift them with count_differences and describe_differences.
bool store_records(Store *store, RecordKind kind, const Key *key, Reach reach, Records *records);
// Adds the name of each adapter that has records of that kind.
bool store_adapter_names(Store *store, RecordKind kind, Words *names);

// ---- Whole stores ----

// The record lasts only for the call. False stops the visit, and makes it fail.
typedef bool RecordVisitor(void *context, const Record *record);
// In order of kind, op and cache key.
bool store_visit(Store *store, RecordVisitor *visit, void *context);
// Like store_put, but keeps the record's time, and leaves in place a record written after it.
bool store_merge(Store *store, const Record *record, bool *taken);
// The same for every record of a draft.
bool store_merge_draft(Store *store, Store *draft);
// Removes, and counts, the certificates that are no newer than a withdrawal of their code. A batch
// that may have added either ends with this.
bool store_apply_withdrawals(Store *store, int64_t *removed);
// Gives the room of removed records back to the file system.
bool store_compact(Store *store);
int64_t now_ms(void);

#endif
