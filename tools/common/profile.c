#include "tools/common/profile.h"

#include "support/diag.h"
#include "tools/common/errors.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PROFILE_SCHEMA_VERSION = 1, MAX_JSON_BYTES = 16 << 20 };

static json_t *parse_json(const char *path, const char *text, size_t length) {
  size_t mark = length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
  json_error_t error;
  json_t *value = json_loadb(text + mark, length - mark, JSON_REJECT_DUPLICATES, &error);
  if (!value)
    diag_error(&(Diags){.out = stderr},
               (Loc){&(Source){path, NULL}, error.line > 0 ? error.line : 1,
                     error.column > 0 ? error.column : 1},
               "this is not JSON: %s", error.text);
  return value;
}

json_t *read_json_file(const char *path) {
  FILE *file = fopen(path, "rbe");
  char *text = file ? malloc(MAX_JSON_BYTES) : NULL;
  size_t length = text ? fread(text, 1, MAX_JSON_BYTES, file) : 0;
  json_t *value = NULL;
  if (!text || ferror(file))
    fail_in(path, "cannot read it: %s", strerror(errno));
  else if (length == MAX_JSON_BYTES)
    fail_in(path, "it must be less than %d MiB", MAX_JSON_BYTES >> 20);
  else
    value = parse_json(path, text, length);
  free(text);
  if (file) fclose(file);
  return value;
}

bool find_in_profile(json_t *profile, const char *kernel, int64_t *queue_len, int64_t *hot_opcode,
                     int64_t *hot_window) {
  json_int_t queue, opcode, window;
  if (json_unpack(profile, "{s:{s:{s:I, s:I, s:I}}}", "kernels", kernel, "queue_len", &queue,
                  "hot_opcode_count", &opcode, "hot_window_count", &window))
    return false;
  *queue_len = queue;
  *hot_opcode = opcode;
  *hot_window = window;
  return queue >= 0 && opcode >= 0 && window >= 0;
}

static bool check_profile(const char *path, json_t *profile) {
  json_t *kernels = json_object_get(profile, "kernels"), *entry;
  if (!json_is_object(kernels))
    return fail_in(path, "this is not a profile: it has no object 'kernels'") ||
           suggest("record one with 'kiln run FILE ARGS --save-profile PATH'");
  if (json_integer_value(json_object_get(profile, "schema_version")) != PROFILE_SCHEMA_VERSION)
    return fail_in(path, "a profile's schema_version must be %d", PROFILE_SCHEMA_VERSION);
  const char *name;
  int64_t count;
  json_object_foreach(kernels, name, entry) {
    if (!find_in_profile(profile, name, &count, &count, &count))
      return fail_in(path,
                     "kernel '%s' needs queue_len, hot_opcode_count and hot_window_count, as whole "
                     "numbers that are not negative",
                     name);
  }
  return true;
}

json_t *read_profile_file(const char *path) {
  json_t *profile = read_json_file(path);
  if (!profile || check_profile(path, profile)) return profile;
  json_decref(profile);
  return NULL;
}

void write_profile(FILE *out, const char *kernel, int64_t queue_len, int64_t hot_opcode,
                   int64_t hot_window) {
  json_t *profile =
      json_pack("{s:i, s:{s:{s:I, s:I, s:I}}}", "schema_version", PROFILE_SCHEMA_VERSION, "kernels",
                kernel, "queue_len", (json_int_t)queue_len, "hot_opcode_count",
                (json_int_t)hot_opcode, "hot_window_count", (json_int_t)hot_window);
  json_dumpf(profile, out, JSON_INDENT(2));
  fputc('\n', out);
  json_decref(profile);
}
