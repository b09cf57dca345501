// `kiln db`: lists, prunes, merges, exports and imports the records of a store. Each verb streams
// the records, and one that writes does so in a single batch, so a failure changes nothing.
#include "tools/commands.h"
#include "tools/common/errors.h"
#include "tools/common/json.h"
#include "tools/common/outputs.h"
#include "tools/store/lines.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MS_PER_DAY = 24 * 60 * 60 * 1000 };

typedef struct {
  Arena *arena;
  const Options *options;
  Store *store;
  FILE *out;
  Key tools[KILN_BACKEND_CUDA + 1]; // today's versions, for each back end
  bool is_missing;                  // the store's file, when the command began
  int64_t seen, changed, withdrawn;
} Task;

static bool is_selected(const Options *options, const Record *record) {
  if (options->kind && strcmp(options->kind, record_kind_name(record->kind)) != 0) return false;
  if (options->targets.count && !has_word(options->targets, record->key.backend)) return false;
  size_t length = strcspn(record->label, " ");
  return !options->kernel ||
         (strlen(options->kernel) == length && !memcmp(options->kernel, record->label, length));
}

static bool report_counts(const Task *task, const char *changed, const char *unchanged) {
  int64_t others = task->seen - task->changed;
  if (!task->options->json) {
    printf("%s: %" PRId64 " %s, %" PRId64 " %s\n", store_path(task->store), task->changed, changed,
           others, unchanged);
    if (task->withdrawn)
      printf("certificates dropped for a later wrong result: %" PRId64 "\n", task->withdrawn);
    return true;
  }
  json_t *report = new_report();
  json_object_set_new(report, changed, json_integer(task->changed));
  json_object_set_new(report, unchanged, json_integer(others));
  if (task->withdrawn) json_object_set_new(report, "withdrawn", json_integer(task->withdrawn));
  return print_report(report);
}

// ---- list and export ----

static bool write_record(FILE *out, const Record *record) {
  json_t *line = record_json(record);
  char *text = json_dumps(line, JSON_COMPACT);
  if (text) fputs(text, out);
  json_decref(line);
  free(text);
  return text || fail_with("a record of the store is not UTF-8");
}

static void print_record(const Record *record) {
  char when[32] = "";
  struct tm parts;
  if (gmtime_r(&(time_t){record->written_ms / 1000}, &parts))
    strftime(when, sizeof when, "%F %TZ", &parts);
  const Key *key = &record->key;
  printf("%-11s  %.12s  %s  %s %s  %s", record_kind_name(record->kind), cache_key(key).hex, when,
         key->backend, key->name, *record->label ? record->label : key->op);
  if (*key->sizes) printf("  [%s]", key->sizes);
  if (*key->schedule) printf("  '%s'", key->schedule);
  json_t *level = json_object_get(record->value, "level");
  json_t *median = json_object_get(record->value, "median_ns");
  if (json_is_string(level)) printf("  %s", json_string_value(level));
  if (json_is_number(median)) printf("  %.0f ns", json_number_value(median));
  putchar('\n');
}

static bool list_record(void *context, const Record *record) {
  Task *task = context;
  if (!is_selected(task->options, record)) return true;
  if (task->options->json) {
    fputs(task->seen++ ? ",\n    " : "\n    ", stdout);
    return write_record(stdout, record);
  }
  task->seen++;
  print_record(record);
  return true;
}

static bool list_records(Task *task) {
  bool json = task->options->json;
  if (json) printf("{\n  \"schema_version\": %d,\n  \"records\": [", STORE_SCHEMA_VERSION);
  if (!store_visit(task->store, list_record, task)) return false;
  if (json)
    puts("\n  ]\n}");
  else
    printf("%s: %" PRId64 " record%s\n", store_path(task->store), task->seen,
           task->seen == 1 ? "" : "s");
  return true;
}

static bool export_record(void *context, const Record *record) {
  const Task *task = context;
  if (!is_selected(task->options, record)) return true;
  bool ok = write_record(task->out, record);
  fputc('\n', task->out);
  return ok;
}

static bool export_records(Task *task) {
  const Options *options = task->options;
  const char *path = options->operands.count ? options->operands.items[0] : options->output;
  if (!path || !strcmp(path, "-")) return store_visit(task->store, export_record, task);
  Outputs outputs = {task->arena};
  PUSH(task->arena, outputs.inputs, store_path(task->store));
  Output *output = open_output(&outputs, path);
  if (output) task->out = output->file;
  return finish_outputs(&outputs, output && store_visit(task->store, export_record, task));
}

// ---- import and merge ----

static bool take_record(void *context, const Record *record) {
  Task *task = context;
  bool taken;
  if (!store_merge(task->store, record, &taken)) return false;
  task->seen++;
  task->changed += taken;
  return true;
}

static bool import_file(Task *task, const char *path) {
  if (!strcmp(path, "-")) return read_lines(stdin, "<stdin>", take_record, task);
  FILE *in = fopen(path, "rbe");
  if (!in) return fail_in(path, "cannot open it: %s", strerror(errno));
  bool ok = read_lines(in, path, take_record, task);
  fclose(in);
  return ok;
}

static bool merge_store(Task *task, const char *path) {
  // A store that is merged into itself adds nothing, even if it is yet to be made.
  if (!strcmp(path, store_path(task->store))) return true;
  if (access(path, F_OK)) return fail_in(path, "cannot open it: %s", strerror(errno));
  if (is_same_file(path, store_path(task->store))) return true;
  Store *other = open_store(task->arena, path, STORE_READ);
  if (!other) return suggest("'merge' takes stores, and 'kiln db import' takes JSON Lines");
  bool ok = store_visit(other, take_record, task);
  close_store(other);
  return ok;
}

// Another process may have made the store by now.
static bool publish_draft(const Task *task) {
  Store *store = open_store(task->arena, store_path(task->store), STORE_WRITE);
  bool ok = store && begin_batch(store) &&
            end_batch(store, store_merge_draft(store, task->store) &&
                                 store_apply_withdrawals(store, &(int64_t){0}));
  close_store(store);
  return ok;
}

static bool take_from_all(Task *task, bool (*take_from)(Task *task, const char *path)) {
  if (!begin_batch(task->store)) return false;
  bool ok = true;
  FOR_EACH (path, task->options->operands) ok = ok && take_from(task, *path);
  return end_batch(task->store, ok && store_apply_withdrawals(task->store, &task->withdrawn)) &&
         (!task->is_missing || publish_draft(task)) && report_counts(task, "written", "superseded");
}

static bool import_records(Task *task) { return take_from_all(task, import_file); }
static bool merge_records(Task *task) { return take_from_all(task, merge_store); }

// ---- prune ----

// CUDA's version is its driver's, and so a fact about another machine, which this one cannot judge.
static bool is_from_other_tools(const Task *task, const Record *record) {
  Key today = task->tools[backend_named(record->key.backend)];
  today.cuda = record->key.cuda;
  return count_differences(&record->key, &today, OF_TOOLS);
}

static bool prune_record(void *context, const Record *record) {
  Task *task = context;
  const Options *options = task->options;
  task->seen++;
  // The older a withdrawal is, the older are the exports that it guards against.
  bool is_old = record->kind != RECORD_WITHDRAWAL && options->older_than &&
                record->written_ms < now_ms() - options->older_than * MS_PER_DAY;
  if (!is_selected(options, record) ||
      !(options->all || is_old || is_from_other_tools(task, record)))
    return true;
  task->changed++;
  return store_remove(task->store, record->kind, &record->key);
}

static bool prune_records(Task *task) {
  for (KilnBackend backend = KILN_BACKEND_BEST; backend <= KILN_BACKEND_CUDA; backend++)
    task->tools[backend] = key_for_backend(task->arena, backend);
  return begin_batch(task->store) &&
         end_batch(task->store, store_visit(task->store, prune_record, task)) &&
         (!task->changed || store_compact(task->store)) && report_counts(task, "removed", "kept");
}

// ---- The command ----

typedef struct {
  const char *name;
  StoreAccess access;
  bool (*run)(Task *task);
} Verb;

static const Verb VERBS[] = {
    {"list", STORE_READ, list_records},      {"export", STORE_READ, export_records},
    {"import", STORE_WRITE, import_records}, {"merge", STORE_WRITE, merge_records},
    {"prune", STORE_WRITE, prune_records},
};

static const Verb *chosen_verb(const Options *options) {
  for (const Verb *verb = VERBS; options->file && verb < VERBS + COUNT_OF(VERBS); verb++)
    if (!strcmp(verb->name, options->file)) return verb;
  return NULL;
}

bool check_db_usage(Arena *arena, Options *options) {
  (void)arena;
  const Verb *verb = chosen_verb(options);
  if (!verb) return fail_with("'kiln db' needs one of list|prune|merge|export|import");
  Words files = options->operands;
  bool exports = verb->run == export_records;
  bool adds = verb->run == import_records || verb->run == merge_records;
  if (adds && !files.count) return fail_with("'kiln db %s' needs a file", verb->name);
  if (!adds && files.count > (exports && !options->output))
    return fail_with("unexpected argument '%s'", files.items[files.count - 1]);
  if (adds && (options->kind || options->kernel || options->targets.count))
    return fail_with("'kiln db %s' takes every record, and no filter", verb->name);
  if (options->output && !exports) return fail_with("-o is for 'kiln db export'");
  return !(options->all || options->older_than) || verb->run == prune_records ||
         fail_with("--all and --older-than are for 'kiln db prune'");
}

// A missing store is drafted elsewhere, so that a failure or a prune leaves no file.
bool db_command(Arena *arena, const Options *options) {
  const Verb *verb = chosen_verb(options);
  const char *path = options->db ? options->db : default_store_path(arena);
  Task task = {arena, options, .out = stdout};
  task.is_missing = path && access(path, F_OK) && errno == ENOENT;
  bool is_draft = task.is_missing && verb->access == STORE_WRITE;
  task.store = open_store(arena, path, is_draft ? STORE_DRAFT : verb->access);
  bool ok = task.store && verb->run(&task);
  close_store(task.store);
  return ok;
}
