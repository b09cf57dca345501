#include "tools/tune/evidence.h"

#include "passes/knobs.h"
#include "tools/common/errors.h"
#include "tools/common/race.h"
#include <math.h>
#include <string.h>

enum { KEPT_READINGS = 5 }; // of an adapter's rates

// What a record repeats of the head, so that a plan can be made from the record alone.
static const char *const REPEATED[] = {"adapter", "processor",        "sizes",
                                       "scalars", "default_revision", "fixed"};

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
  if (!json_is_object(rates) || !key_of_head(arena, head, &key)) return;
  Record record = {RECORD_CALIBRATION, key_parts(key, OF_ADAPTER | OF_TOOLS), json_incref(rates),
                   key.name, now_ms()};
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

// Other work can only make a device look slower, so each rate is the best of its latest readings.
static json_t *best_rates(json_t *earlier, json_t *latest) {
  static const char *const SPEEDS[] = {"bytes_per_ns", "ops_per_ns", "transfer_bytes_per_ns"};
  json_t *best = json_copy(latest), *readings = json_array(), *reading;
  json_object_del(best, "readings");
  json_array_append_new(readings, json_copy(best));
  json_array_extend(readings, json_object_get(earlier, "readings"));
  while (json_array_size(readings) > KEPT_READINGS) json_array_remove(readings, KEPT_READINGS);
  size_t at;
  json_array_foreach(readings, at, reading) {
    for (int n = 0; n < COUNT_OF(SPEEDS); n++)
      json_object_set_new(
          best, SPEEDS[n],
          json_real(fmax(member_number(best, SPEEDS[n]), member_number(reading, SPEEDS[n]))));
    double launch = member_number(reading, "launch_ns");
    if (launch > 0 && launch < member_number(best, "launch_ns"))
      json_object_set_new(best, "launch_ns", json_real(launch));
  }
  json_object_set_new(best, "readings", readings);
  return best;
}

static bool put_rates(Arena *arena, Store *store, json_t *head) {
  Records records = {0}, earlier = {0};
  add_rates(arena, head, &records);
  if (!records.count) return true;
  Record *record = records.items;
  bool ok = store_records(store, RECORD_CALIBRATION, &record->key, REACH_EXACT, &earlier);
  json_t *latest = record->value;
  record->value = best_rates(earlier.count ? earlier.items[0].value : NULL, latest);
  json_decref(latest);
  ok = ok && store_put(store, record);
  release(records);
  return ok;
}

bool save_rates(Arena *arena, Store *store, json_t *head) {
  return begin_batch(store) && end_batch(store, put_rates(arena, store, head));
}

// The default, and then the others; NULL past the last.
static json_t *candidate_of(json_t *report, size_t n) {
  return n ? json_array_get(json_object_get(report, "candidates"), n - 1)
           : json_object_get(report, "default");
}

bool save_report(Arena *arena, Store *store, json_t *report) {
  if (!begin_batch(store)) return false;
  bool ok = put_rates(arena, store, report);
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
    return fail_in(path, "this is not a tuning report") ||
           suggest("write one with 'kiln-run LIB.so --tune PATH'");
  if (!is_current) return fail_in(path, "its schema_version is not one that this Kiln reads");
  for (size_t n = 0; candidate_of(report, n); n++)
    if (!is_candidate(arena, candidate_of(report, n)))
      return fail_in(path, "candidate %zu lacks a schedule, a revision, a status or its times", n);
  return true;
}

json_t *read_report(Arena *arena, const char *path) {
  json_t *report = read_json_file(path, TO_STDERR);
  if (!report || check_report(arena, path, report)) return report;
  json_decref(report);
  return NULL;
}

bool is_tuned_for(const Options *options, const char *adapter) {
  return options->tuned_for && strcasestr(adapter, options->tuned_for);
}

static bool check_tuned_for(const Evidence *evidence, const Options *options) {
  if (!options->tuned_for) return true;
  Words names = {0};
  Store *store = evidence->store;
  if (store && !(store_adapter_names(store, RECORD_CALIBRATION, &names) &&
                 store_adapter_names(store, RECORD_SCHEDULE, &names)))
    return false;
  if (evidence->reported.count) PUSH(evidence->arena, names, evidence->reported.items[0].key.name);
  FOR_EACH (name, names)
    if (is_tuned_for(options, *name)) return true;
  fail_with("--tuned-for '%s' is in the name of no adapter that was tuned", options->tuned_for);
  if (!store) suggest("name a store with --db");
  if (store && !names.count) suggest("%s has no tuning records", store_path(store));
  FOR_EACH (name, names) suggest("there are records for '%s'", *name);
  return false;
}

bool open_evidence(Arena *arena, const Options *options, Evidence *evidence) {
  *evidence = (Evidence){.arena = arena};
  if (options->db && !(evidence->store = open_store(arena, options->db, STORE_READ))) return false;
  if (!options->measured) return check_tuned_for(evidence, options);
  json_t *report = evidence->report = read_report(arena, options->measured);
  if (report) add_rates(arena, report, &evidence->reported);
  for (size_t n = 0; candidate_of(report, n); n++)
    add_candidate(arena, report, candidate_of(report, n), &evidence->reported);
  return report && check_tuned_for(evidence, options);
}

void close_evidence(Evidence *evidence) {
  release(evidence->reported);
  json_decref(evidence->report);
  close_store(evidence->store);
}

static bool is_within(const Key *stored, const Key *key, Reach reach) {
  for (int n = 0; n < KEY_COMPONENTS; n++) {
    bool counts = reach == REACH_EXACT || (reach == REACH_ALIKE && has_component(key, n));
    if (counts && strcmp(get_component(stored, n), get_component(key, n)) != 0) return false;
  }
  return !strcmp(stored->op ? stored->op : "", key->op ? key->op : "");
}

bool find_records(const Evidence *evidence, RecordKind kind, const Key *key, Reach reach,
                  Records *records) {
  if (evidence->store && !store_records(evidence->store, kind, key, reach, records)) return false;
  FOR_EACH (record, evidence->reported)
    if (record->kind == kind && is_within(&record->key, key, reach))
      PUSH(evidence->arena, *records, *record);
  return true;
}
