// Compares a report with an older one. Stages are matched by name, and sections by position. Causes
// come first (the chip, the sizes, the options), then what they did to each section and stage.
#include "tools/rdu/reports.h"
#include <string.h>

typedef struct {
  Arena *arena;
  json_t *changes;
} Comparison;

typedef struct {
  const char *key, *label;
} Field;

#define NOTE(c, ...) json_array_append_new((c)->changes, json_sprintf(__VA_ARGS__))

static const char *spell(Arena *arena, const json_t *value) {
  if (json_is_string(value)) return json_string_value(value);
  if (json_is_number(value))
    return arena_printf(arena, json_is_real(value) ? "%.7g" : "%.0f", json_number_value(value));
  return json_is_true(value) ? "yes" : json_is_false(value) ? "no" : "none";
}

static bool differ(const json_t *a, const json_t *b) {
  if (json_is_number(a) && json_is_number(b)) return json_number_value(a) != json_number_value(b);
  return a != b && !json_equal(a, b);
}

// As in "II 2 -> 3, copies 1 -> 4"; empty if nothing differs. The list ends with a NULL key.
static const char *differences(Arena *arena, const json_t *old, const json_t *new,
                               const Field *fields) {
  const char *text = "";
  for (; fields->key; fields++) {
    const json_t *before = json_object_get(old, fields->key),
                 *after = json_object_get(new, fields->key);
    if (differ(before, after))
      text = arena_printf(arena, "%s%s%s %s -> %s", text, *text ? ", " : "",
                          fields->label ? fields->label : fields->key, spell(arena, before),
                          spell(arena, after));
  }
  return text;
}

static void compare_members(Comparison *c, const char *what, json_t *old, json_t *new) {
  const char *key;
  json_t *value;
  json_object_foreach(new, key, value) {
    json_t *before = json_object_get(old, key);
    if (json_is_object(value)) {
      before = json_object_get(before, "value");
      value = json_object_get(value, "value");
    }
    if (differ(before, value))
      NOTE(c, "%s %s: %s -> %s", what, key, spell(c->arena, before), spell(c->arena, value));
  }
  json_object_foreach(old, key, value) {
    if (new && !json_object_get(new, key))
      NOTE(c, "%s %s: %s -> none", what, key, spell(c->arena, value));
  }
}

static const json_t *stage_named(const json_t *section, const char *name) {
  FOR_ROWS (stage, section, "stages")
    if (!strcmp(member_text(stage, "name"), name)) return stage;
  return NULL;
}

static void compare_stages(Comparison *c, size_t number, const json_t *old, const json_t *new) {
  static const Field EFFECTS[] = {{"ii", "II"}, {"bound_by", "bound by"}, {"latency"}, {NULL}};
  static const Field CAUSES[] = {{"op"},
                                 {"ops"},
                                 {"elements", "elements a firing"},
                                 {"copies"},
                                 {"bank_conflict", "bank conflict"},
                                 {"dram_bytes", "DRAM bytes"},
                                 {"simd"},
                                 {"systolic"},
                                 {"recurrence"},
                                 {"banks"},
                                 {"dram"},
                                 {"network"},
                                 {NULL}};
  FOR_ROWS (stage, old, "stages")
    if (!stage_named(new, member_text(stage, "name")))
      NOTE(c, "section %zu, stage %s: removed", number, member_text(stage, "name"));
  FOR_ROWS (stage, new, "stages") {
    const char *name = member_text(stage, "name");
    const char *place = arena_printf(c->arena, "section %zu, stage %s (line %.0f)", number, name,
                                     member_number(stage, "line"));
    const json_t *before = stage_named(old, name);
    if (!before) {
      NOTE(c, "%s: added, with II %.7g, bound by %s", place, member_number(stage, "ii"),
           member_text(stage, "bound_by"));
      continue;
    }
    const char *effects = differences(c->arena, before, stage, EFFECTS);
    const char *causes = differences(c->arena, before, stage, CAUSES);
    if (*effects || *causes)
      NOTE(c, "%s: %s%s%s", place, effects, *effects && *causes ? "; because " : "", causes);
  }
}

static const char *edge_name(Arena *arena, const json_t *section, const json_t *edge) {
  return arena_printf(arena, "%s -> %s", member_text(stage_at(section, edge, "from"), "name"),
                      member_text(stage_at(section, edge, "to"), "name"));
}

// Two stages may have several edges between them, which pair off in order.
static void compare_edges(Comparison *c, size_t number, const json_t *old, const json_t *new) {
  static const Field EFFECTS[] = {{"depth"}, {"banking"}, {"pmus", "PMUs"}, {NULL}};
  static const Field CAUSES[] = {{"pinned"}, {"slack"}, {"hops"}, {NULL}};
  json_t *unpaired = json_object();
  FOR_ROWS (edge, old, "credit_depths") {
    const char *name = edge_name(c->arena, old, edge);
    if (!json_object_get(unpaired, name)) json_object_set_new(unpaired, name, json_array());
    json_array_append(json_object_get(unpaired, name), edge);
  }
  FOR_ROWS (edge, new, "credit_depths") {
    const char *name = edge_name(c->arena, new, edge);
    const json_t *before = json_array_get(json_object_get(unpaired, name), 0);
    if (!before) continue;
    const char *effects = differences(c->arena, before, edge, EFFECTS);
    const char *causes = differences(c->arena, before, edge, CAUSES);
    if (*effects)
      NOTE(c, "section %zu, edge %s: %s%s%s", number, name, effects, *causes ? "; with " : "",
           causes);
    json_array_remove(json_object_get(unpaired, name), 0);
  }
  json_decref(unpaired);
}

static const char *bottleneck_of(Arena *arena, const json_t *section) {
  const json_t *bottleneck = json_object_get(section, "bottleneck");
  return arena_printf(arena, "%s at %s", member_text(bottleneck, "term"),
                      member_text(stage_at(section, bottleneck, "stage"), "name"));
}

static void compare_sections(Comparison *c, size_t number, const json_t *old, const json_t *new) {
  static const Field FIELDS[] = {{"pipeline_ii", "pipeline II"}, {"cycles"}, {"firings"}, {"runs"},
                                 {"dram_bytes", "DRAM bytes"},   {NULL}};
  if (!old || !new) {
    const json_t *only = old ? old : new;
    NOTE(c, "section %zu: %s, with %.0f cycles%s%s", number, old ? "removed" : "added",
         member_number(only, "cycles"), *member_text(only, "cut_reason") ? "; cut because " : "",
         member_text(only, "cut_reason"));
    return;
  }
  const char *changed = differences(c->arena, old, new, FIELDS);
  const char *before = bottleneck_of(c->arena, old), *after = bottleneck_of(c->arena, new);
  if (strcmp(before, after) != 0)
    NOTE(c, "section %zu: %s%snow bound by %s, and was by %s", number, changed,
         *changed ? "; " : "", after, before);
  else if (*changed)
    NOTE(c, "section %zu: %s; still bound by %s", number, changed, after);
  compare_stages(c, number, old, new);
  compare_edges(c, number, old, new);
}

void compare_with_baseline(Arena *arena, json_t *report, const json_t *old) {
  Comparison c = {arena, json_array()};
  const json_t *before = json_object_get(old, "sections"),
               *after = json_object_get(report, "sections");
  const json_t *old_first = json_array_get(before, 0), *first = json_array_get(after, 0);
  const char *setup = differences(
      arena, old_first, first,
      (Field[]){
          {"program"}, {"chip"}, {"banking"}, {"credit_declared", "declared credits"}, {NULL}});
  if (old_first && first && *setup) NOTE(&c, "%s", setup);
  if (old_first)
    compare_members(&c, "chip figure", json_object_get(old_first, "unit_model"),
                    json_object_get(first, "unit_model"));
  compare_members(&c, "-D", json_object_get(old, "defines"), json_object_get(report, "defines"));
  for (size_t n = 0; n < json_array_size(before) || n < json_array_size(after); n++)
    compare_sections(&c, n + 1, json_array_get(before, n), json_array_get(after, n));

  double was = member_number(old, "total_cycles"), is = member_number(report, "total_cycles");
  double percent = 100 * (is - was) / (was > 1 ? was : 1);
  const char *summary =
      is == was && !json_array_size(c.changes)
          ? "no change"
          : arena_printf(arena, "%.0f -> %.0f cycles (%+.2f%%)", was, is, percent);
  json_object_set_new(report, "baseline",
                      json_pack("{s:s, s:O, s:f, s:o}", "summary", summary, "total_cycles",
                                json_object_get(old, "total_cycles"), "regression_percent", percent,
                                "changes", c.changes));
}
