// Reads and writes a store's records. The table is ordered by kind, op and cache key, so a lookup
// touches only the rows of its own op, however many others there are.
#include "support/json_file.h"
#include "tools/store/database.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *const KIND_NAMES[RECORD_KINDS] = {
    [RECORD_CALIBRATION] = "calibration",
    [RECORD_CERTIFICATE] = "certificate",
    [RECORD_COST] = "cost",
    [RECORD_PROGRESS] = "progress",
    [RECORD_SCHEDULE] = "schedule",
    [RECORD_WITHDRAWAL] = "withdrawal",
};

// The table's columns. A query's parameter number n + 1 is for column n.
enum { KIND, CACHE_KEY, VALUE, LABEL, WRITTEN, FIRST_COMPONENT };

#define COLUMNS "(?,?,?,?,?, ?,?,?,?,?,?, ?,?,?,?,?,?,?, ?,?,?,?,?)"
#define OF_OP " FROM records WHERE kind = ?1 AND op = ?6"
// The components after `op`, each with its parameter, but for the sizes.
// clang-format off
#define EACH_BUT_SIZES(X) \
  X(dtype, 7) X(schedule, 9) X(revision, 10) X(tolerance, 11) \
  X(backend, 12) X(name, 13) X(vendor, 14) X(device, 15) X(device_type, 16) X(driver, 17) \
  X(driver_info, 18) X(kiln, 19) X(llvm, 20) X(spirv_tools, 21) X(vulkan, 22) X(cuda, 23)
// clang-format on
#define AND_IF_GIVEN(column, n) " AND (?" #n " IS NULL OR " #column " = ?" #n ")"
#define AND_SAME(column, n) " AND w." #column " = records." #column

static const char *const QUERIES[QUERY_COUNT] = {
    [PUT] = "REPLACE INTO records VALUES " COLUMNS,
    [MERGE] = "INSERT INTO records VALUES " COLUMNS " ON CONFLICT (kind, op, cache_key) DO UPDATE"
              " SET value = ?3, label = ?4, written_ms = ?5 WHERE written_ms <= ?5",
    [REMOVE] = "DELETE" OF_OP " AND cache_key = ?2",
    [FIND] = "SELECT *" OF_OP " AND cache_key = ?2",
    [WITHDRAW] =
        "DELETE FROM records WHERE kind = 'certificate' AND EXISTS (SELECT 1 FROM records w"
        " WHERE w.kind = 'withdrawal' AND w.op = records.op"
        " AND w.written_ms >= records.written_ms" EACH_BUT_SIZES(AND_SAME) ")",
    [ALIKE] =
        "SELECT *" OF_OP AND_IF_GIVEN(sizes, 8) EACH_BUT_SIZES(AND_IF_GIVEN) " ORDER BY cache_key",
    [SAMPLE] = "SELECT *" OF_OP " ORDER BY cache_key LIMIT 100",
    [NAMES] = "SELECT DISTINCT name FROM records WHERE kind = ?1 ORDER BY name",
    [VISIT] = "SELECT * FROM records ORDER BY kind, op, cache_key",
};

const char *record_kind_name(RecordKind kind) { return KIND_NAMES[kind]; }

bool find_record_kind(const char *name, RecordKind *kind) {
  for (*kind = 0; *kind < RECORD_KINDS; ++*kind)
    if (!strcmp(name, KIND_NAMES[*kind])) return true;
  return false;
}

int64_t now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

// ---- Queries ----

// Parameters past a query's last are refused by SQLite, harmlessly.
static void bind_text(sqlite3_stmt *query, int column, const char *text) {
  sqlite3_bind_text(query, column + 1, text, -1, SQLITE_STATIC);
}

// Prepares the query for a record's kind and key. `digest` must outlast its steps.
static sqlite3_stmt *start_query(Store *store, Query which, const Record *record, Digest *digest) {
  sqlite3_stmt **query = &store->queries[which];
  if (!*query && sqlite3_prepare_v2(store->db, QUERIES[which], -1, query, NULL) != SQLITE_OK) {
    if (sqlite3_errcode(store->db) == SQLITE_ERROR)
      report_corrupt(store, sqlite3_errmsg(store->db));
    else
      store_failed(store);
    return NULL;
  }
  *digest = cache_key(&record->key);
  bind_text(*query, KIND, KIND_NAMES[record->kind]);
  bind_text(*query, CACHE_KEY, digest->hex);
  for (int n = 0; n < KEY_COMPONENTS; n++)
    bind_text(*query, FIRST_COMPONENT + n,
              which == ALIKE && !has_component(&record->key, n) ? NULL
                                                                : get_component(&record->key, n));
  return *query;
}

// ---- Writing ----

static bool change(Store *store, Query which, const Record *record, int64_t written_ms) {
  Digest digest;
  sqlite3_stmt *query = start_query(store, which, record, &digest);
  if (!query) return false;
  char *value = json_dumps(record->value, JSON_COMPACT | JSON_SORT_KEYS);
  bind_text(query, VALUE, value);
  bind_text(query, LABEL, record->label ? record->label : "");
  sqlite3_bind_int64(query, WRITTEN + 1, written_ms);
  bool ok = sqlite3_step(query) == SQLITE_DONE || store_failed(store);
  sqlite3_reset(query);
  free(value);
  return ok;
}

bool store_put(Store *store, const Record *record) { return change(store, PUT, record, now_ms()); }

bool store_merge(Store *store, const Record *record, bool *taken) {
  bool ok = change(store, MERGE, record, record->written_ms);
  *taken = ok && sqlite3_changes(store->db);
  return ok;
}

bool store_remove(Store *store, RecordKind kind, const Key *key) {
  return change(store, REMOVE, &(Record){kind, *key}, 0);
}

// Its rows were checked on their way in, so they are copied as they are.
bool store_merge_draft(Store *store, Store *draft) {
  Digest digest;
  sqlite3_stmt *from = start_query(draft, VISIT, &(Record){0}, &digest),
               *to = from ? start_query(store, MERGE, &(Record){0}, &digest) : NULL;
  bool ok = to;
  for (int step; ok && (step = sqlite3_step(from)) != SQLITE_DONE; sqlite3_reset(to)) {
    for (int n = 0; n < sqlite3_data_count(from); n++)
      sqlite3_bind_value(to, n + 1, sqlite3_column_value(from, n));
    ok = step != SQLITE_ROW ? store_failed(draft)
                            : sqlite3_step(to) == SQLITE_DONE || store_failed(store);
  }
  sqlite3_reset(from);
  return ok;
}

bool store_apply_withdrawals(Store *store, int64_t *removed) {
  bool ok = change(store, WITHDRAW, &(Record){0}, 0);
  *removed = ok ? sqlite3_changes(store->db) : 0;
  return ok;
}

// ---- Reading ----

static const char *text_at(sqlite3_stmt *row, int column) {
  const unsigned char *text = sqlite3_column_text(row, column);
  return text ? (const char *)text : "";
}

static bool visit_row(Store *store, sqlite3_stmt *row, RecordVisitor *visit, void *context) {
  Record record = {.value = json_loads(text_at(row, VALUE), 0, NULL),
                   .label = text_at(row, LABEL),
                   .written_ms = sqlite3_column_int64(row, WRITTEN)};
  for (int n = 0; n < KEY_COMPONENTS; n++)
    set_component(&record.key, n, text_at(row, FIRST_COMPONENT + n));
  const char *problem = find_record_kind(text_at(row, KIND), &record.kind)
                            ? problem_with_record(&record)
                            : "a record's kind is unknown";
  bool ok = problem ? report_corrupt(store, problem) : visit(context, &record);
  json_decref(record.value);
  return ok;
}

static bool visit_rows(Store *store, Query which, const Record *pattern, RecordVisitor *visit,
                       void *context) {
  if (!store->db) return true;
  Digest digest;
  sqlite3_stmt *query = start_query(store, which, pattern, &digest);
  if (!query) return false;
  bool ok = true;
  for (int step; ok && (step = sqlite3_step(query)) != SQLITE_DONE;)
    ok = step == SQLITE_ROW ? visit_row(store, query, visit, context) : store_failed(store);
  sqlite3_reset(query);
  return ok;
}

const char *problem_with_record(const Record *record) {
  if (!json_is_object(record->value)) return "a record's value is not a JSON object";
  if (record->kind == RECORD_COST && !(member_number(record->value, "median_ns") > 0))
    return "a cost's 'median_ns' is not a positive number";
  if (record->kind == RECORD_CERTIFICATE &&
      !json_is_string(json_object_get(record->value, "level")))
    return "a certificate has no 'level'";
  return NULL;
}

typedef struct {
  Store *store;
  Records *records;
} Collector;

static bool collect(void *context, const Record *record) {
  const Collector *collector = context;
  Arena *arena = collector->store->arena;
  Record kept = *record;
  for (int n = 0; n < KEY_COMPONENTS; n++) {
    const char *text = get_component(&record->key, n);
    set_component(&kept.key, n, arena_strndup(arena, text, strlen(text)));
  }
  kept.label = arena_strndup(arena, record->label, strlen(record->label));
  json_array_append(collector->store->values, record->value);
  PUSH(arena, *collector->records, kept);
  return true;
}

bool store_records(Store *store, RecordKind kind, const Key *key, Reach reach, Records *records) {
  static const Query BY_REACH[] = {
      [REACH_EXACT] = FIND, [REACH_ALIKE] = ALIKE, [REACH_SAMPLE] = SAMPLE};
  return visit_rows(store, BY_REACH[reach], &(Record){kind, *key}, collect,
                    &(Collector){store, records});
}

bool store_adapter_names(Store *store, RecordKind kind, Words *names) {
  if (!store->db) return true;
  Digest digest;
  sqlite3_stmt *query = start_query(store, NAMES, &(Record){kind}, &digest);
  if (!query) return false;
  int step;
  while ((step = sqlite3_step(query)) == SQLITE_ROW)
    if (!has_word(*names, text_at(query, 0)))
      PUSH(store->arena, *names, arena_printf(store->arena, "%s", text_at(query, 0)));
  bool ok = step == SQLITE_DONE || store_failed(store);
  sqlite3_reset(query);
  return ok;
}

bool store_visit(Store *store, RecordVisitor *visit, void *context) {
  return visit_rows(store, VISIT, &(Record){0}, visit, context);
}
