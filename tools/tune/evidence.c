#include "tools/tune/evidence.h"

#include "passes/knobs.h"
#include "tools/common/errors.h"
#include "tools/common/profile.h"
#include "tools/common/race.h"
#include <string.h>

// What a record repeats of the head, so that a plan can be made from the record alone.
static const char *const REPEATED[] = {"adapter", "processor",        "sizes",
                                       "scalars", "default_revision", "fixed"};

static Key adapter_part(Key key) {
  for (int n = 0; n < KEY_COMPONENTS; n++)
    if (key_component(n)->part == OF_WORK) set_component(&key, n, NULL);
  return key;
}

bool key_of_head(Arena *arena, json_t *head, Key *key) {
  // The tools are those that compiled the candidates, which may not be the ones at work now.
  return key_for_reported_adapter(arena, json_object_get(head, "adapter"), key) &&
         !json_unpack(head, "{s:s, s:s, s:s, s:s, s:{s:s, s:s, s:s}}", "op", &key->op, "dtype",
                      &key->dtype, "size_class", &key->sizes, "tolerance", &key->tolerance,
                      "versions", "kiln", &key->kiln, "llvm", &key->llvm, "spirv_tools",
                      &key->spirv_tools);
}

void forget_head(json_t *value) {
  for (int n = 0; n < COUNT_OF(REPEATED); n++) json_object_del(value, REPEATED[n]);
}

static void add_record(Arena *arena, json_t *head, Records *records, Record record) {
  record.label = member_text(head, "label");
  record.written_ms = now_ms();
  PUSH(arena, *records, record);
}

static void add_cell(Arena *arena, json_t *head, Records *records, Key key, json_t *timed) {
  double ns = member_number(timed, "median_ns");
  if (ns > 0)
    add_record(arena, head, records,
               (Record){RECORD_COST, key, json_pack("{s:f}", "median_ns", ns)});
}

static void add_rates(Arena *arena, json_t *head, Records *records) {
  Key key;
  json_t *rates = json_object_get(head, "rates");
  if (!rates || !key_of_head(arena, head, &key)) return;
  Record record = {RECORD_CALIBRATION, adapter_part(key), json_incref(rates), key.name, now_ms()};
  PUSH(arena, *records, record);
}

static Key add_candidate(Arena *arena, json_t *head, json_t *candidate, Records *records) {
  Key key;
  key_of_head(arena, head, &key);
  key.schedule = member_text(candidate, "schedule");
  key.revision = member_text(candidate, "revision");
  json_t *value = json_copy(candidate), *stages = json_object_get(candidate, "stages"), *stage;
  for (int n = 0; n < COUNT_OF(REPEATED); n++)
    json_object_set(value, REPEATED[n], json_object_get(head, REPEATED[n]));
  json_object_del(value, "stages");
  json_object_del(value, "number");
  add_record(arena, head, records, (Record){RECORD_PROGRESS, key, value});
  if (has_status(candidate, "confirmed"))
    add_record(arena, head, records, (Record){RECORD_SCHEDULE, key, json_incref(value)});
  add_cell(arena, head, records, key, candidate);
  size_t at;
  json_array_foreach(stages, at, stage) {
    Key own = key;
    own.op = member_text(stage, "op");
    own.dtype = member_text(stage, "dtype");
    own.sizes = member_text(stage, "size_class");
    add_cell(arena, head, records, own, stage);
  }
  return key;
}

static void release(Records records) {
  FOR_EACH (record, records) json_decref(record->value);
}

static bool put_all(Store *store, Records records) {
  bool ok = true;
  FOR_EACH (record, records) ok = ok && store_put(store, record);
  release(records);
  return ok;
}

// A schedule that was confirmed once loses that when it fails to be again.
static bool put_candidate(Arena *arena, Store *store, json_t *head, json_t *candidate) {
  Records records = {0};
  Key key = add_candidate(arena, head, candidate, &records);
  return put_all(store, records) &&
         (has_status(candidate, "confirmed") || has_status(candidate, "timed") ||
          store_remove(store, RECORD_SCHEDULE, &key));
}

bool save_candidate(Arena *arena, Store *store, json_t *head, json_t *candidate) {
  return begin_batch(store) && end_batch(store, put_candidate(arena, store, head, candidate));
}

bool save_rates(Arena *arena, Store *store, json_t *head) {
  Records records = {0};
  add_rates(arena, head, &records);
  return put_all(store, records);
}

// The default, and then the others; NULL past the last.
static json_t *candidate_of(json_t *report, size_t n) {
  return n ? json_array_get(json_object_get(report, "candidates"), n - 1)
           : json_object_get(report, "default");
}

bool save_report(Arena *arena, Store *store, json_t *report) {
  if (!begin_batch(store)) return false;
  bool ok = save_rates(arena, store, report);
  for (size_t n = 0; ok && candidate_of(report, n); n++)
    ok = put_candidate(arena, store, report, candidate_of(report, n));
  return end_batch(store, ok);
}

static bool is_candidate(Arena *arena, json_t *candidate) {
  const char *text, *revision, *status;
  Schedule schedule;
  if (json_unpack(candidate, "{s:s, s:s, s:s}", "schedule", &text, "revision", &revision, "status",
                  &status) ||
      !parse_schedule(arena, text, &schedule))
    return false;
  return !has_status(candidate, "confirmed") ||
         (member_number(candidate, "median_ns") > 0 && member_number(candidate, "speedup") >= 1);
}

static bool check_report(Arena *arena, const char *path, json_t *report) {
  Key key;
  json_t *current = new_report();
  bool is_current = json_equal(json_object_get(current, "schema_version"),
                               json_object_get(report, "schema_version"));
  json_decref(current);
  if (!key_of_head(arena, report, &key) || !candidate_of(report, 0))
    return fail_in(path, "this is not a profile report") ||
           suggest("write one with 'kiln-run LIB.so --tune PATH'");
  if (!is_current) return fail_in(path, "its schema_version is not one that this Kiln reads");
  for (size_t n = 0; candidate_of(report, n); n++)
    if (!is_candidate(arena, candidate_of(report, n)))
      return fail_in(path, "candidate %zu lacks a schedule, a revision, a status or its times", n);
  return true;
}

json_t *read_report(Arena *arena, const char *path) {
  json_t *report = read_json_file(path);
  if (!report || check_report(arena, path, report)) return report;
  json_decref(report);
  return NULL;
}

bool open_evidence(Arena *arena, const Options *options, Evidence *evidence) {
  *evidence = (Evidence){.arena = arena};
  if (options->db && !(evidence->store = open_store(arena, options->db, STORE_READ))) return false;
  if (!options->measured) return true;
  json_t *report = evidence->report = read_report(arena, options->measured);
  if (report) add_rates(arena, report, &evidence->reported);
  for (size_t n = 0; candidate_of(report, n); n++)
    add_candidate(arena, report, candidate_of(report, n), &evidence->reported);
  return report;
}

void close_evidence(Evidence *evidence) {
  release(evidence->reported);
  json_decref(evidence->report);
  close_store(evidence->store);
}

bool find_records(const Evidence *evidence, RecordKind kind, const char *op, Records *records) {
  if (evidence->store && !store_records_of(evidence->store, kind, op, records)) return false;
  FOR_EACH (record, evidence->reported)
    if (record->kind == kind && !strcmp(record->key.op ? record->key.op : "", op))
      PUSH(evidence->arena, *records, *record);
  return true;
}
