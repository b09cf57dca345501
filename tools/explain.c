// `kiln explain`: compiles the entry kernel as far as the emitters, and shows what the passes
// chose.
#include "passes/judge.h"
#include "tools/commands.h"
#include "tools/common/json.h"
#include "tools/driver.h"

static void print_place(Loc loc) {
  if (loc.source && loc.line) printf(" (%s:%d)", loc.source->path, loc.line);
}

static void print_lines(const char *label, Phrases lines) {
  FOR_EACH (line, lines) printf("\n  %-8s  %s", line == lines.items ? label : "", *line);
}

static void print_stage(const StageReport *stage) {
  printf("\nstage %s", stage->name);
  print_place(stage->loc);
  print_lines("when", stage->when);
  print_lines("unless", stage->unless);
  FOR_EACH (tensor, stage->tensors) {
    printf("%s%s", tensor == stage->tensors.items ? "\n  computes  " : ", ", *tensor);
  }
  print_lines("moves", stage->moves);
  printf("\n  cost      %.0f ns, modeled (%s)\n", stage->cost.ns, stage->cost.source);
}

static void print_heading(const Compilation *compilation, int usual, int others) {
  const Target *target = compilation->target;
  Nodes sizes = compilation->kernel->sizes;
  printf("kernel %s for %s", compilation->kernel->name, target->name);
  if (target->processor) printf(" (%s)", target->processor);
  printf(": %d stage%s", usual, usual == 1 ? "" : "s");
  if (others) printf(", and %d in other versions", others);
  FOR_EACH (size, sizes)
    printf("%s%s = ", size == sizes.items ? "\ncosts assume " : "", (*size)->name);
  if (sizes.count) printf("%d; -D gives a size its real value", TYPICAL_SIZE);
  putchar('\n');
}

static void print_explanation(const Compilation *compilation) {
  const Report *report = &compilation->report;
  int others = 0;
  FOR_EACH (stage, report->stages) others += !stage->is_usual;
  print_heading(compilation, report->stages.count - others, others);
  FOR_EACH (stage, report->stages)
    if (stage->is_usual) print_stage(stage);
  print_route(compilation);
  if (report->decisions.count) puts("\nfusion");
  FOR_EACH (decision, report->decisions) {
    printf("  %s -> %s: %s: %s", decision->producer->name, decision->consumer->name,
           decision->fused ? "fused" : "not fused", decision->reason);
    print_place(decision->producer->loc);
    putchar('\n');
  }
  if (others) puts("\nother versions");
  FOR_EACH (stage, report->stages)
    if (!stage->is_usual) print_stage(stage);
}

static json_t *place_json(Loc loc) {
  if (!loc.source || !loc.line) return json_null();
  return json_pack("{s:o?, s:i, s:i}", "file", json_string(loc.source->path), "line", loc.line,
                   "column", loc.column);
}

static json_t *words_json(Phrases words) { return strings_json(words.items, words.count); }

static json_t *stage_json(const StageReport *stage) {
  return json_pack("{s:s, s:o, s:b, s:o, s:o, s:o, s:o, s:{s:o, s:s?, s:b}}", "name", stage->name,
                   "location", place_json(stage->loc), "usual", stage->is_usual, "when",
                   words_json(stage->when), "unless", words_json(stage->unless), "tensors",
                   words_json(stage->tensors), "moves", words_json(stage->moves), "cost", "ns",
                   real_json(stage->cost.ns), "source", stage->cost.source, "modeled", true);
}

static json_t *explanation_json(const Compilation *compilation) {
  json_t *report = new_report(), *stages = json_array(), *decisions = json_array();
  FOR_EACH (stage, compilation->report.stages) json_array_append_new(stages, stage_json(stage));
  FOR_EACH (decision, compilation->report.decisions) {
    json_array_append_new(decisions,
                          json_pack("{s:s?, s:s?, s:b, s:s?, s:o}", "producer",
                                    decision->producer->name, "consumer", decision->consumer->name,
                                    "fused", decision->fused, "reason", decision->reason,
                                    "location", place_json(decision->producer->loc)));
  }
  json_object_update_new(report,
                         json_pack("{s:s, s:s, s:s?, s:i, s:o, s:o}", "kernel",
                                   compilation->kernel->name, "target", compilation->target->name,
                                   "processor", compilation->target->processor, "assumed_size",
                                   TYPICAL_SIZE, "stages", stages, "decisions", decisions));
  add_route(report, compilation);
  return report;
}

static bool explain_entry(Driver *driver) {
  Targets targets = {0};
  if (!choose_targets(driver, NULL, NULL, &targets)) return false;
  Compilation compilation = start_compilation(driver, entry_kernel(driver), &targets.items[0]);
  if (!finish_compilation(&compilation)) return false;
  if (driver->options->json) return print_report(explanation_json(&compilation));
  print_explanation(&compilation);
  return true;
}

bool explain_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ENTRY, explain_entry);
}
