// Fuzzes the reader behind `kiln db import`. A record that it accepts must be exported as a line
// that it accepts again, with the same contents.
#include "test/readers/target.h"
#include "tools/store/lines.h"
#include <stdlib.h>

static bool read_bytes(const void *data, size_t size, RecordVisitor *visit, void *context) {
  FILE *in = fmemopen((void *)data, size, "rb");
  MUST(in);
  bool ok = read_lines(in, "input.jsonl", visit, context);
  fclose(in);
  return ok;
}

static bool is_same_record(void *exported, const Record *record) {
  json_t *line = record_json(record);
  bool is_same = json_equal(line, exported);
  json_decref(line);
  return is_same;
}

static bool export_and_import(void *context, const Record *record) {
  (void)context;
  Record stored = *record;
  if (!stored.label) stored.label = ""; // as the store keeps it
  json_t *line = record_json(&stored);
  char *text = json_dumps(line, JSON_COMPACT);
  MUST(text);
  MUST(read_bytes(text, strlen(text), is_same_record, line));
  free(text);
  json_decref(line);
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size) read_bytes(data, size, export_and_import, NULL);
  return 0;
}
