// An RDU report as plain text: the verdict, then each section's stages and edges, then what was
// assumed.
#include "tools/rdu/reports.h"
#include <string.h>

static const char *const TERMS[] = {"simd", "systolic", "recurrence", "banks", "dram", "network"};

// Whole numbers in full, and others to three decimals at most.
static const char *spell(Arena *arena, double value) {
  char *text = arena_printf(arena, "%.3f", value), *end = text + strlen(text);
  while (end[-1] == '0') *--end = 0;
  if (end[-1] == '.') end[-1] = 0;
  return text;
}

static const char *spell_at(Arena *arena, const json_t *object, const char *key) {
  return spell(arena, member_number(object, key));
}

static const char *spell_time(Arena *arena, double seconds) {
  static const char *const UNITS[] = {"s", "ms", "us", "ns"};
  int unit = 0;
  for (; seconds < 1 && unit + 1 < COUNT_OF(UNITS); unit++) seconds *= 1000;
  return arena_printf(arena, "%s %s", spell(arena, seconds), UNITS[unit]);
}

static const char *spell_bottleneck(Arena *arena, const json_t *section) {
  const json_t *bottleneck = json_object_get(section, "bottleneck");
  const json_t *stage = stage_at(section, bottleneck, "stage");
  const json_t *step = json_object_get(bottleneck, "slowest_step");
  const char *within =
      !step ? ""
            : arena_printf(arena, ", in which %s at %s takes %s", member_text(step, "term"),
                           member_text(stage_at(section, step, "stage"), "name"),
                           spell_at(arena, step, "cycles"));
  return arena_printf(arena, "pipeline II %s, bound by %s at %s (line %.0f)%s",
                      spell_at(arena, section, "pipeline_ii"), member_text(bottleneck, "term"),
                      member_text(stage, "name"), member_number(stage, "line"), within);
}

const char *verdict_of(Arena *arena, const json_t *report) {
  size_t count = json_array_size(json_object_get(report, "sections")), number = 0;
  const json_t *longest = NULL;
  FOR_ROWS (section, report, "sections") {
    if (longest && member_number(section, "cycles") <= member_number(longest, "cycles")) continue;
    longest = section;
    number = section_number + 1;
  }
  const char *total =
      arena_printf(arena, "%.0f cycles, %s, modeled", member_number(report, "total_cycles"),
                   spell_time(arena, member_number(report, "total_seconds")));
  if (!longest) return arena_printf(arena, "%s; it has no work at these sizes", total);
  if (count == 1) return arena_printf(arena, "%s; %s", total, spell_bottleneck(arena, longest));
  return arena_printf(arena, "%s; the longest of %zu sections is %zu, with %s", total, count,
                      number, spell_bottleneck(arena, longest));
}

// ---- Tables ----

typedef struct {
  Arena *arena;
  const char *sides; // for each column, '<' or '>'
  LIST(const char *) cells;
} Table;

static void add_cell(Table *table, const char *text) { PUSH(table->arena, table->cells, text); }

static void add_numbers(Table *table, const json_t *row, const char *const *keys, int count) {
  for (int n = 0; n < count; n++)
    add_cell(table, json_object_get(row, keys[n]) ? spell_at(table->arena, row, keys[n]) : "-");
}

static Table start_table(Arena *arena, const char *sides, const char *headings) {
  Table table = {arena, sides};
  char *rest = arena_printf(arena, "%s", headings);
  for (const char *heading; (heading = strsep(&rest, " "));) add_cell(&table, heading);
  return table;
}

static void write_table(FILE *out, const Table *table) {
  int columns = (int)strlen(table->sides), *widths = NEW(table->arena, int, columns);
  for (int n = 0; n < table->cells.count; n++) {
    int width = (int)strlen(table->cells.items[n]);
    if (width > widths[n % columns]) widths[n % columns] = width;
  }
  for (int n = 0; n < table->cells.count; n++) {
    int column = n % columns;
    fprintf(out, "%s  %*s", column ? "" : "\n",
            table->sides[column] == '<' ? -widths[column] : widths[column], table->cells.items[n]);
  }
  fputc('\n', out);
}

static void write_stages(Arena *arena, FILE *out, const json_t *section) {
  Table table = start_table(arena, "<<>><>>>>>>>>>>>",
                            "stage op line II bound_by simd systolic recurrence banks dram network "
                            "latency copies PCUs PMUs AGs");
  FOR_ROWS (stage, section, "stages") {
    add_cell(&table, member_text(stage, "name"));
    add_cell(&table, member_text(stage, "op"));
    add_numbers(&table, stage, (const char *[]){"line", "ii"}, 2);
    add_cell(&table, member_text(stage, "bound_by"));
    for (int n = 0; n < COUNT_OF(TERMS); n++)
      add_cell(&table, member_number(stage, TERMS[n]) ? spell_at(arena, stage, TERMS[n]) : "-");
    add_numbers(&table, stage, (const char *[]){"latency", "copies"}, 2);
    const char *const kinds[] = {"pcu", "pmu", "ag"};
    for (int n = 0; n < COUNT_OF(kinds); n++) {
      int count = 0;
      FOR_ROWS (unit, stage, "units") count += !strcmp(member_text(unit, "kind"), kinds[n]);
      add_cell(&table, count ? spell(arena, count) : "-");
    }
  }
  write_table(out, &table);
}

static void add_edges(Table *table, const json_t *section, const char *list, const char *note) {
  FOR_ROWS (edge, section, list) {
    add_cell(table,
             arena_printf(table->arena, "%s -> %s%s",
                          member_text(stage_at(section, edge, "from"), "name"),
                          member_text(stage_at(section, edge, "to"), "name"),
                          json_is_true(json_object_get(edge, "pinned")) ? " (pinned)" : note));
    add_numbers(table, edge,
                (const char *[]){"hops", "forward_latency", "backward_latency", "slack", "depth"},
                5);
    add_cell(table, member_text(edge, "banking"));
    add_numbers(table, edge, (const char *[]){"bank_conflict", "bytes", "pmus"}, 3);
  }
}

// ---- Sections ----

static void write_summary(FILE *out, const json_t *section) {
  const json_t *loop = json_object_get(section, "loop"), *wire = json_object_get(section, "wire");
  const json_t *used = json_object_get(section, "utilisation");
  if (*member_text(section, "cut_reason"))
    fprintf(out, "  cut:      %s\n", member_text(section, "cut_reason"));
  fprintf(out, "  firings:  %.0f", member_number(section, "firings"));
  if (json_is_object(loop))
    fprintf(out, " in each of %.0f trips of the loop at line %.0f, on chip, at %.0f cycles a trip",
            member_number(loop, "trips"), member_number(loop, "line"),
            member_number(loop, "cycles_per_trip"));
  if (member_number(section, "runs") > 1)
    fprintf(out, ", run %.0f times", member_number(section, "runs"));
  fprintf(out, "\n  cycles:   %.0f = %.0f steady + %.0f fill + %.0f to reconfigure\n",
          member_number(section, "cycles"), member_number(section, "steady_cycles"),
          member_number(section, "fill_cycles"), member_number(section, "reconfigure_cycles"));
  fprintf(out, "  DRAM:     %.0f bytes, %.0f cycles\n", member_number(section, "dram_bytes"),
          member_number(section, "dram_cycles"));
  fprintf(out, "  used:     PCUs %.1f%%, PMUs %.1f%%, AGs %.1f%%, SRAM %.1f%%, links %.1f%%\n",
          100 * member_number(used, "pcu"), 100 * member_number(used, "pmu"),
          100 * member_number(used, "ag"), 100 * member_number(used, "sram"),
          100 * member_number(used, "links"));
  fprintf(out, "  wire:     %.0f annealed, from %.0f greedy; no placement has under %.0f\n",
          member_number(wire, "annealed"), member_number(wire, "greedy"),
          member_number(wire, "lower_bound"));
  fprintf(out, "  credits:  %s\n  banking:  %s\n",
          json_is_true(json_object_get(section, "credit_declared"))
              ? "with declared latencies"
              : "by hops alone, a lower bound",
          member_text(section, "banking"));
}

static void write_section(Arena *arena, FILE *out, const json_t *section, size_t number) {
  fprintf(out, "\nsection %zu: %s\n", number, spell_bottleneck(arena, section));
  write_summary(out, section);
  if (member_number(section, "slowest_stage_ii") < member_number(section, "pipeline_ii"))
    fprintf(out, "  the pinned depths fall short of the stages' II of %s\n",
            spell_at(arena, section, "slowest_stage_ii"));
  const json_t *simulation = json_object_get(section, "simulation");
  if (simulation)
    fprintf(out, "  simulated II %s, over %.0f firings\n", spell_at(arena, simulation, "ii"),
            member_number(simulation, "firings"));
  write_stages(arena, out, section);
  Table edges = start_table(arena, "<>>>>><>>>",
                            "edge hops forward backward slack depth banking conflict bytes PMUs");
  add_edges(&edges, section, "credit_depths", "");
  add_edges(&edges, section, "carried", " (next trip)");
  write_table(out, &edges);
}

// Each once, however many sections make it.
static void write_assumptions(FILE *out, const json_t *report) {
  json_t *seen = json_object();
  int column = 0;
  FOR_ROWS (section, report, "sections")
    FOR_ROWS (name, section, "assumed") {
      const char *text = json_string_value(name);
      if (json_object_get(seen, text)) continue;
      json_object_set(seen, text, name);
      if (!column) column = fprintf(out, "\nassumed chip figures:");
      if (column > 76) column = fprintf(out, "\n ");
      column += fprintf(out, " %s=%.0f", text, figure_at(section, text));
    }
  if (column) fputc('\n', out);
  FOR_ROWS (section, report, "sections")
    FOR_ROWS (assumption, section, "assumptions") {
      const char *text = json_string_value(assumption);
      if (!json_object_get(seen, text)) fprintf(out, "assumed for a %s\n", text);
      json_object_set(seen, text, assumption);
    }
  json_decref(seen);
}

static void write_changes(FILE *out, const json_t *baseline) {
  fprintf(out, "\nagainst the baseline: %s\n", member_text(baseline, "summary"));
  FOR_ROWS (change, baseline, "changes") fprintf(out, "  %s\n", json_string_value(change));
}

void write_text(Arena *arena, FILE *out, const json_t *report) {
  fprintf(out, "%s\n%s on %s: %s\n", member_text(report, "provenance"),
          member_text(report, "program"), member_text(report, "chip"), verdict_of(arena, report));
  if (json_object_get(report, "baseline")) write_changes(out, json_object_get(report, "baseline"));
  FOR_ROWS (section, report, "sections") write_section(arena, out, section, section_number + 1);
  write_assumptions(out, report);
}
