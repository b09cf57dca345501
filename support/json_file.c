#include "support/json_file.h"

#include "support/text_file.h"

enum { MAX_JSON_MIB = 16 };

json_t *read_json_file(const char *path, Diags *diags) {
  Arena arena = {0};
  FileBytes text = read_text_at(&arena, path, MAX_JSON_MIB, diags);
  json_error_t error;
  json_t *json =
      text.data ? json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, &error) : NULL;
  if (text.data && !json) {
    Loc loc = {&(Source){path}, error.line > 0 ? error.line : 1,
               error.column > 0 ? error.column : 1};
    diag_error(diags, loc, "this is not JSON: %s", error.text);
  }
  arena_free(&arena);
  return json;
}

const char *member_text(const json_t *object, const char *name) {
  const char *text = json_string_value(json_object_get(object, name));
  return text ? text : "";
}

double member_number(const json_t *object, const char *name) {
  return json_number_value(json_object_get(object, name));
}
