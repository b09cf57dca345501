#include "tools/common/profile.h"

#include "tools/common/errors.h"

enum { PROFILE_SCHEMA_VERSION = 1 };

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
  json_t *profile = read_json_file(path, TO_STDERR);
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
