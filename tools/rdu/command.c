// `kiln rdu`: maps a kernel onto a dataflow chip, writes the reports that were asked for, and then
// applies the limits that can fail a build. Given a saved report, it checks that instead.
#include "backends/rdu/rdu.h"
#include "tools/commands.h"
#include "tools/common/errors.h"
#include "tools/common/json.h"
#include "tools/common/outputs.h"
#include "tools/driver.h"
#include "tools/rdu/reports.h"
#include <stdlib.h>
#include <string.h>

enum { MOST_COPIES = 65536, MOST_DEPTH = 8192 };
#define SIMULATION_TOLERANCE 0.01

// None of these asks about the target. Producers are not inlined: on this chip, fusion is a wire
// between two stages, and a stage keeps its statement's name and line.
static const char *const PASSES[] = {"prove-bounds",    "unroll-folds",    "simplify",
                                     "fuse-arithmetic", "split-versions",  "drop-dead-writes",
                                     "tighten-ranges",  "simplify",        "expand-scans",
                                     "outline-folds",   "drop-dead-writes"};

// ---- Options ----

static bool read_limit(const char *flag, const char *text, const char *unit, double *limit) {
  *limit = INFINITY;
  if (!text) return true;
  char *end;
  *limit = strtod(text, &end);
  if (end != text && (!*end || !strcmp(end, unit)) && *limit >= 0) return true;
  return fail_with("%s takes a number that is not negative, not '%s'", flag, text);
}

static bool read_pins(Arena *arena, const char *flag, Settings settings, int most, Pins *pins) {
  FOR_EACH (setting, settings) {
    char *end;
    long value = strtol(setting->value, &end, 10);
    if (*end || value < 1 || value > most)
      return fail_with("%s takes a whole number from 1 to %d, not '%s'", flag, most,
                       setting->value);
    PUSH(arena, *pins, (Pin){setting->name, NULL, (int)value});
  }
  return true;
}

static bool read_design(Arena *arena, const Options *options, Design *design) {
  const RduOptions *rdu = &options->rdu;
  *design = (Design){.declared = rdu->credits && !strcmp(rdu->credits, "declared"),
                     .seed = (uint64_t)options->seed};
  while (rdu->banking && strcmp(rdu->banking, banking_name(design->banking)) != 0)
    design->banking++;
  FOR_EACH (stage, rdu->cuts) PUSH(arena, design->cuts, (Pin){*stage});
  if (!read_pins(arena, "--copies", rdu->copies, MOST_COPIES, &design->copies) ||
      !read_pins(arena, "--depth", rdu->depths, MOST_DEPTH, &design->depths))
    return false;
  FOR_EACH (pin, design->depths) {
    const char *colon = strchr(pin->stage, ':');
    if (!colon) return fail_with("--depth takes WRITER:READER=N, but '%s' has no ':'", pin->stage);
    pin->stage = arena_strndup(arena, pin->stage, (size_t)(colon - pin->stage));
    pin->reader = colon + 1;
  }
  return true;
}

static bool is_saved_report(const Options *options) {
  const char *suffix = strrchr(options->file, '.');
  return suffix && !strcmp(suffix, ".json");
}

bool check_rdu_usage(Arena *arena, Options *options) {
  const RduOptions *rdu = &options->rdu;
  if (rdu->max_regression && !rdu->baseline) return fail_with("--max-regression needs --baseline");
  bool shapes_mapping = rdu->chip || rdu->banking || rdu->credits || rdu->copies.count ||
                        rdu->depths.count || rdu->cuts.count || options->defines.count ||
                        options->seed;
  bool asks_for_output =
      options->json || rdu->html || rdu->sdf3 || rdu->simulate || rdu->baseline || rdu->max_ii;
  if (is_saved_report(options) && (!options->check || shapes_mapping || asks_for_output))
    return fail_with("a saved report takes --check, and no other option");
  return read_limit("--max-ii", rdu->max_ii, "", &(double){0}) &&
         read_limit("--max-regression", rdu->max_regression, "%", &(double){0}) &&
         read_design(arena, options, &(Design){0});
}

// ---- Files ----

// The first section goes to the path itself, and the second to NAME.2.EXTENSION.
static const char *section_path(Arena *arena, const char *path, int number) {
  if (number == 1) return path;
  const char *dot = strrchr(basename(path), '.');
  int stem = dot ? (int)(dot - path) : (int)strlen(path);
  return arena_printf(arena, "%.*s.%d%s", stem, path, number, path + stem);
}

static bool write_files(const Driver *driver, const Mapping *mapping, const json_t *report) {
  Arena *arena = driver->arena;
  const RduOptions *rdu = &driver->options->rdu;
  Outputs outputs = {arena, driver->options->inputs};
  bool ok = true;
  if (rdu->html) {
    Output *page = open_output(&outputs, rdu->html);
    if (page) write_page(arena, page->file, report, mapping->kernel->loc.source);
    ok = page != NULL;
  }
  if (rdu->sdf3 && !mapping->sections.count)
    ok = fail_with("--sdf3 has no graph to write: there is no work at these sizes");
  for (int n = 0; ok && rdu->sdf3 && n < mapping->sections.count; n++) {
    Output *graph = open_output(&outputs, section_path(arena, rdu->sdf3, n + 1));
    if (graph) write_sdf3(graph->file, mapping->sections.items[n], n + 1);
    ok = graph && close_output(graph);
  }
  return finish_outputs(&outputs, ok);
}

// ---- Limits ----

static bool meets_limits(const RduOptions *rdu, const json_t *report) {
  double max_ii, max_regression;
  bool ok = read_limit("--max-ii", rdu->max_ii, "", &max_ii);
  ok &= read_limit("--max-regression", rdu->max_regression, "%", &max_regression);
  FOR_ROWS (section, report, "sections") {
    double ii = member_number(section, "pipeline_ii");
    const json_t *bottleneck = json_object_get(section, "bottleneck");
    const json_t *simulation = json_object_get(section, "simulation");
    if (ii > max_ii)
      ok = fail_with(
          "section %zu has a modeled II of %.10g, over --max-ii %s; it is bound by %s at %s",
          section_number + 1, ii, rdu->max_ii, member_text(bottleneck, "term"),
          member_text(stage_at(section, bottleneck, "stage"), "name"));
    if (simulation && fabs(member_number(simulation, "ii") - ii) > SIMULATION_TOLERANCE * ii)
      ok = fail_with(
          "section %zu simulates at II %.10g, which is not within 1%% of the model's %.10g",
          section_number + 1, member_number(simulation, "ii"), ii);
  }
  const json_t *baseline = json_object_get(report, "baseline");
  if (member_number(baseline, "regression_percent") > max_regression)
    ok = fail_with("the modeled time regressed by more than --max-regression %g%%: %s",
                   max_regression, member_text(baseline, "summary"));
  return ok;
}

// ---- The command ----

static bool map_entry(Driver *driver, const Design *design, Mapping *mapping) {
  const Kernel *kernel = entry_kernel(driver);
  if (kernel->level != LEVEL_INDEX) {
    diag_error(&driver->diags, kernel->loc, "'kiln rdu' takes a spec, or IR at the index level");
    return false;
  }
  Target target = default_target(BACKEND_CPU);
  Compilation compilation = start_compilation(driver, kernel, &target);
  for (int n = 0; n < COUNT_OF(PASSES); n++)
    if (!run_pass(&compilation, find_pass(PASSES[n]))) return false;
  return map_kernel(driver->arena, compilation.kernel, design, &driver->diags, mapping);
}

static bool deliver(Driver *driver, const Mapping *mapping, json_t *report) {
  const Options *options = driver->options;
  if (!write_files(driver, mapping, report)) return false;
  if (options->json && !print_report(json_incref(report))) return false;
  if (!options->json) write_text(driver->arena, stdout, report);
  bool is_legal = !options->check || check_legality(options->file, report);
  if (options->check && is_legal && !options->json) puts("\nthe mapping is legal");
  fflush(stdout);
  return meets_limits(&options->rdu, report) && is_legal;
}

static bool report_on_entry(Driver *driver) {
  const Options *options = driver->options;
  const RduOptions *rdu = &options->rdu;
  Arena *arena = driver->arena;
  Chip chip;
  Design design;
  Mapping mapping = {0};
  if (!read_design(arena, options, &design) ||
      !load_chip(arena, rdu->chip ? rdu->chip : "plasticine", &driver->diags, &chip))
    return false;
  design.chip = &chip;
  json_t *old = rdu->baseline ? load_report(rdu->baseline) : NULL;
  if ((rdu->baseline && !old) || !map_entry(driver, &design, &mapping)) {
    json_decref(old);
    return false;
  }
  json_t *report = new_report(), *defines = json_object();
  FOR_EACH (define, options->defines)
    json_object_set_new(defines, define->name, json_string(define->value));
  json_object_set_new(report, "defines", defines);
  report_mapping(arena, &mapping, rdu->simulate, report);
  if (old) compare_with_baseline(arena, report, old);
  bool ok = deliver(driver, &mapping, report);
  json_decref(report);
  json_decref(old);
  return ok;
}

bool rdu_command(Arena *arena, const Options *options) {
  if (!is_saved_report(options)) return with_kernels(arena, options, WANT_ENTRY, report_on_entry);
  json_t *report = load_report(options->file);
  bool is_legal = report && check_legality(options->file, report);
  if (is_legal) puts("the mapping is legal");
  json_decref(report);
  return is_legal;
}
