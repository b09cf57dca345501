#include "tools/store/lines.h"

#include "support/diag.h"
#include "tools/common/errors.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINE_BYTES = 16 << 20 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

json_t *record_json(const Record *record) {
  json_t *line = json_pack("{s:i, s:s, s:s?, s:s}", "schema_version", STORE_SCHEMA_VERSION, "kind",
                           record_kind_name(record->kind), "op", record->key.op, "cache_key",
                           cache_key(&record->key).hex);
  json_object_update_new(line, key_json(&record->key));
  json_object_set_new(line, "label", json_string(record->label));
  json_object_set_new(line, "written_ms", json_integer(record->written_ms));
  json_object_set(line, "value", record->value);
  return line;
}

typedef struct {
  Diags diags;
  Loc loc;
  int64_t now_ms;
  RecordVisitor *visit;
  void *context;
} Reader;

#define REFUSE(reader, ...) (diag_error(&(reader)->diags, (reader)->loc, __VA_ARGS__), false)

static bool check_version(Reader *reader, json_t *line) {
  json_int_t version = json_integer_value(json_object_get(line, "schema_version"));
  if (version < 1)
    return REFUSE(reader, "this is not a record: it needs a whole number for 'schema_version'");
  return version <= STORE_SCHEMA_VERSION ||
         REFUSE(reader, "this record is from a newer Kiln: its schema is version %lld, and not %d",
                version, STORE_SCHEMA_VERSION);
}

// `rest` is a copy of the line, from which this takes all but the key's components.
static bool read_record(Reader *reader, json_t *line, json_t *rest) {
  static const char *const others[] = {"schema_version", "kind",       "cache_key",
                                       "label",          "written_ms", "value"};
  Record record = {0};
  const char *kind, *claimed_key = NULL;
  json_int_t written_ms = reader->now_ms;
  json_error_t error;
  if (json_unpack_ex(line, &error, 0, "{s:s, s:s, s?s, s?s, s?I, s:o}", "kind", &kind, "op",
                     &record.key.op, "cache_key", &claimed_key, "label", &record.label,
                     "written_ms", &written_ms, "value", &record.value))
    return REFUSE(reader, "this is not a record: %s", error.text);
  if (!find_record_kind(kind, &record.kind))
    return REFUSE(reader, "'%s' is not a kind of record", kind);
  for (int n = 0; n < COUNT_OF(others); n++) json_object_del(rest, others[n]);
  const char *stray = key_from_json(rest, &record.key), *problem = problem_with_record(&record);
  if (stray) return REFUSE(reader, "'%s' is not a component of a key, or is not a string", stray);
  if (problem) return REFUSE(reader, "%s", problem);
  if (written_ms < 0) return REFUSE(reader, "'written_ms' is negative");
  if (claimed_key && strcmp(claimed_key, cache_key(&record.key).hex) != 0)
    return REFUSE(reader, "'cache_key' is not the hash of this record's components") ||
           suggest("if you changed them on purpose, delete 'cache_key', and it is worked out anew");
  record.written_ms = written_ms;
  return reader->visit(reader->context, &record);
}

static bool read_line(Reader *reader, const char *text, size_t length) {
  if (strspn(text, " \t") == length) return true;
  json_error_t error;
  json_t *line = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
  reader->loc.column = line || error.column < 1 ? 1 : error.column;
  if (!line) return REFUSE(reader, "this is not JSON: %s", error.text);
  json_t *rest = json_copy(line);
  bool ok = check_version(reader, line) && read_record(reader, line, rest);
  json_decref(rest);
  json_decref(line);
  return ok;
}

// Gives MAX_LINE_BYTES for a line that is too long.
static size_t next_line(FILE *in, char *text) {
  size_t length = 0;
  int byte = 0;
  while (length < MAX_LINE_BYTES && (byte = getc_unlocked(in)) != EOF && byte != '\n' &&
         byte != '\r')
    text[length++] = (char)byte;
  if (byte == '\r' && (byte = getc_unlocked(in)) != '\n') ungetc(byte, in);
  text[length] = '\0';
  return length;
}

bool read_lines(FILE *in, const char *path, RecordVisitor *visit, void *context) {
  Reader reader = {{.out = stderr}, {&(Source){.path = path}}, now_ms(), visit, context};
  char *text = malloc(MAX_LINE_BYTES + 1); // only the pages that are read into cost anything
  bool ok = text || fail_with("out of memory");
  while (ok && !feof(in)) {
    size_t length = next_line(in, text), mark = strlen(BYTE_ORDER_MARK);
    if (strncmp(text, BYTE_ORDER_MARK, mark) != 0) mark = 0;
    reader.loc.line++;
    reader.loc.column = 1;
    if (ferror(in))
      ok = fail_in(path, "cannot read it: %s", strerror(errno));
    else if (length == MAX_LINE_BYTES)
      ok = REFUSE(&reader, "a line must be shorter than %d MiB", MAX_LINE_BYTES >> 20);
    else
      ok = read_line(&reader, text + mark, length - mark);
  }
  free(text);
  return ok;
}
