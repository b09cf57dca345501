#include "tools/routes.h"

#include "tools/common/errors.h"
#include "tools/common/profile.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// ---- The evidence as JSON ----

typedef struct {
  const char *key;
  json_type type; // JSON_TRUE stands for either truth value
  size_t offset;
} Field;

#define FIELD(key, type, member)                                                                   \
  { key, type, offsetof(Promotion, member) }

static const Field FIELDS[] = {
    FIELD("schema_version", JSON_INTEGER, schema_version),
    FIELD("queue_len", JSON_INTEGER, counts.queue_len),
    FIELD("jit_queue_len_threshold", JSON_INTEGER, thresholds.queue_len),
    FIELD("hot_opcode_count", JSON_INTEGER, counts.hot_opcode),
    FIELD("hot_opcode_threshold", JSON_INTEGER, thresholds.hot_opcode),
    FIELD("hot_window_count", JSON_INTEGER, counts.hot_window),
    FIELD("hot_window_threshold", JSON_INTEGER, thresholds.hot_window),
    FIELD("execution_mode", JSON_STRING, execution_mode),
    FIELD("promote_hot_opcodes", JSON_TRUE, promote_hot_opcodes),
    FIELD("promote_hot_windows", JSON_TRUE, promote_hot_windows),
    FIELD("promotion_route", JSON_STRING, promotion_route),
    FIELD("fused_descriptor_window_required", JSON_TRUE, fused_descriptor_window_required),
    FIELD("output_parity_required", JSON_TRUE, output_parity_required),
};

static json_t *promotion_json(const Promotion *evidence) {
  json_t *object = json_object();
  for (const Field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
    const void *at = (const char *)evidence + field->offset;
    json_object_set_new(object, field->key,
                        field->type == JSON_INTEGER  ? json_integer(*(const int64_t *)at)
                        : field->type == JSON_STRING ? json_string(*(const char *const *)at)
                                                     : json_boolean(*(const bool *)at));
  }
  return object;
}

const char *promotion_text(Arena *arena, const Promotion *evidence) {
  json_t *object = promotion_json(evidence);
  size_t length = json_dumpb(object, NULL, 0, JSON_COMPACT);
  char *text = NEW(arena, char, length + 1);
  json_dumpb(object, text, length, JSON_COMPACT);
  json_decref(object);
  return text;
}

bool is_promoted_text(const char *text) {
  json_t *object = json_loads(text, 0, NULL);
  Promotion evidence = {.execution_mode =
                            json_string_value(json_object_get(object, "execution_mode"))};
  bool promoted = is_promoted(&evidence);
  json_decref(object);
  return promoted;
}

static bool read_field(Arena *arena, const json_t *value, const Field *field, void *at) {
  if (field->type == JSON_INTEGER && json_is_integer(value))
    *(int64_t *)at = json_integer_value(value);
  else if (field->type == JSON_STRING && json_is_string(value))
    *(const char **)at = arena_printf(arena, "%s", json_string_value(value));
  else if (field->type == JSON_TRUE && json_is_boolean(value))
    *(bool *)at = json_is_true(value);
  else
    return false;
  return true;
}

// The file holds the evidence, or a report that has it. Whether it is complete is for the lowerer.
static bool read_evidence(Arena *arena, const char *path, Promotion *evidence) {
  json_t *file = read_json_file(path, TO_STDERR);
  const json_t *inner = json_object_get(file, "promotion"), *object = inner ? inner : file;
  bool ok = file != NULL;
  for (const Field *field = FIELDS; ok && field < FIELDS + COUNT_OF(FIELDS); field++)
    ok = read_field(arena, json_object_get(object, field->key), field,
                    (char *)evidence + field->offset) ||
         fail_in(path, "the promotion evidence is incomplete: '%s' is missing, or is not %s",
                 field->key,
                 field->type == JSON_INTEGER  ? "a whole number"
                 : field->type == JSON_STRING ? "a string"
                                              : "true or false");
  json_decref(file);
  return ok;
}

// ---- Requests ----

static bool read_profile(Arena *arena, const char *path, Kernels kernels, RouteOptions *out) {
  json_t *file = read_profile_file(path);
  if (!file) return false;
  FOR_EACH (kernel, kernels) {
    Counts counts;
    if (find_in_profile(file, (*kernel)->name, &counts.queue_len, &counts.hot_opcode,
                        &counts.hot_window))
      PUSH(arena, out->profile, (Profiled){(*kernel)->name, counts});
  }
  json_decref(file);
  return out->profile.count || fail_in(path, "this profile has no counts for kernel '%s'",
                                       kernels.items[kernels.count - 1]->name);
}

bool read_route_options(Arena *arena, const Options *options, Kernels kernels, RouteOptions *out) {
  RouteRequest *request = &out->request;
  request->thresholds = (Counts){options->queue_len_threshold, options->hot_opcode_threshold,
                                 options->hot_window_threshold};
  for (Route route = 0; options->route && route < ROUTE_COUNT; route++) {
    if (strcmp(options->route, route_name(route)) != 0) continue;
    request->is_forced = true;
    request->route = route;
  }
  if (options->promotion) {
    Promotion *evidence = NEW(arena, Promotion, 1);
    request->evidence = evidence;
    if (!read_evidence(arena, options->promotion, evidence)) return false;
  }
  return !options->profile || read_profile(arena, options->profile, kernels, out);
}

RouteRequest request_for(const RouteOptions *options, const Kernel *kernel) {
  RouteRequest request = options->request;
  FOR_EACH (entry, options->profile)
    if (!strcmp(entry->kernel, kernel->name)) request.profile = &entry->counts;
  return request;
}

// ---- Reports ----

static const char *asked_name(const Compilation *compilation) {
  return compilation->asked.is_forced ? route_name(compilation->asked.route) : "auto";
}

void add_route(json_t *report, const Compilation *compilation) {
  const RouteChoice *choice = &compilation->choice;
  json_object_set_new(report, "route", json_string(route_name(compilation->route)));
  if (!choice->reason) return; // the kernel came already lowered
  json_object_set_new(report, "route_choice",
                      json_pack("{s:s, s:s, s:s, s:o, s:o?, s:b}", "asked", asked_name(compilation),
                                "reason", choice->reason, "counted_from", choice->counted_from,
                                "dispatch_ns", real_json(choice->dispatch_ns), "promoted_ns",
                                choice->promoted_ns ? real_json(choice->promoted_ns) : NULL,
                                "modeled", true));
  json_object_set_new(report, "promotion", promotion_json(&compilation->promotion));
}

static void print_count(const char *label, int64_t count, int64_t threshold) {
  printf("  %-9s %" PRId64 ", %s the threshold of %" PRId64 "\n", label, count,
         count >= threshold ? "at or over" : "under", threshold);
}

void print_route(const Compilation *compilation) {
  const Promotion *evidence = &compilation->promotion;
  const RouteChoice *choice = &compilation->choice;
  if (!choice->reason) return;
  printf("\nroute %s: %s\n", route_name(compilation->route), choice->reason);
  printf("  promotion %s, in mode %s (counts: %s)\n", evidence->promotion_route,
         evidence->execution_mode, choice->counted_from);
  print_count("opcode", evidence->counts.hot_opcode, evidence->thresholds.hot_opcode);
  print_count("window", evidence->counts.hot_window, evidence->thresholds.hot_window);
  print_count("queue", evidence->counts.queue_len, evidence->thresholds.queue_len);
  printf("  price     %.0f ns by dispatch", choice->dispatch_ns);
  if (choice->promoted_ns) printf(", %.0f ns as a megakernel", choice->promoted_ns);
  puts(", modeled");
}
