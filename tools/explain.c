// `kiln explain`: compiles the entry kernel as far as the emitters, and shows what the passes
// chose.
#include "tools/commands.h"
#include "tools/common/json.h"
#include "tools/common/timing.h"
#include "tools/targets.h"
#include "tools/tune/plan.h"
#include <inttypes.h>

// Why a stage's cost is the static one although there were records, or NULL.
static const char *reason_for(const Plan *plan, const StageReport *stage) {
  if (is_measured(stage->cost)) return NULL;
  if (plan->tuned.count) return "it was not timed at the sizes that were measured";
  return plan->passed_over.count ? plan->passed_over.items[0] : NULL;
}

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
  printf("\n  cost      %.0f ns, %s\n", stage->cost.ns,
         is_measured(stage->cost) ? "measured" : "modeled (static)");
}

static void print_heading(const Plan *plan, int usual, int others) {
  const Compilation *compilation = plan->shown;
  const Target *target = compilation->target;
  Nodes sizes = compilation->kernel->sizes;
  printf("kernel %s for %s", compilation->kernel->name, target->name);
  if (target->processor) printf(" (%s)", target->processor);
  printf(": %d stage%s", usual, usual == 1 ? "" : "s");
  if (others) printf(", and %d in other versions", others);
  Assumptions assumed = assumptions_of(plan);
  if (assumed.count && sizes.count) {
    FOR_EACH (given, assumed)
      printf("%s%s = %" PRId64, given == assumed.items ? "\ncosts are for " : ", ", given->name,
             given->value);
    sizes.count = 0;
  }
  FOR_EACH (size, sizes)
    printf("%s%s = ", size == sizes.items ? "\ncosts assume " : "", (*size)->name);
  if (sizes.count) printf("%d; -D gives a size its real value", TYPICAL_SIZE);
  putchar('\n');
}

static void print_evidence(const Plan *plan) {
  if (!plan->driver->evidence) return;
  printf("\nevidence for %s\n", plan->has_adapter ? plan->key.name : "no adapter");
  if (plan->is_calibrated)
    printf("  rates        %.3g GB/s, %.3g operations a ns, %s a launch, measured\n",
           plan->rated.bytes_per_ns, plan->rated.ops_per_ns,
           spell_time(plan->rated.launch_ns).text);
  FOR_EACH (tuned, plan->tuned) {
    const Record *record = tuned->record;
    printf("  schedule     for sizes %s: %s, measured at %.2fx the default\n", record->key.sizes,
           tuned->schedule.count ? record->key.schedule : "the default",
           member_number(record->value, "speedup"));
  }
  if (!plan->tuned.count) puts("  schedule     the default: none was tuned that applies");
  FOR_EACH (reason, plan->passed_over) printf("  passed over  %s\n", *reason);
}

static void print_explanation(const Plan *plan) {
  const Compilation *compilation = plan->shown;
  const Report *report = &compilation->report;
  int others = 0;
  FOR_EACH (stage, report->stages) others += !stage->is_usual;
  print_heading(plan, report->stages.count - others, others);
  FOR_EACH (stage, report->stages)
    if (stage->is_usual) print_stage(stage);
  print_route(compilation);
  print_evidence(plan);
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

static json_t *cost_json(const Plan *plan, const StageReport *stage) {
  json_t *cost = json_pack("{s:o, s:s, s:b}", "ns", real_json(stage->cost.ns), "source",
                           stage->cost.source, "modeled", !is_measured(stage->cost));
  const char *reason = reason_for(plan, stage);
  if (reason) json_object_set_new(cost, "reason", json_string(reason));
  return cost;
}

static json_t *stage_json(const Plan *plan, const StageReport *stage) {
  CellKey cell = cell_of(plan->shown->kernel->ir, stage->statements, plan->target.backend);
  return json_pack("{s:s, s:o, s:b, s:o, s:o, s:o, s:o, s:o, s:{s:s, s:s, s:s}}", "name",
                   stage->name, "location", place_json(stage->loc), "usual", stage->is_usual,
                   "when", words_json(stage->when), "unless", words_json(stage->unless), "tensors",
                   words_json(stage->tensors), "moves", words_json(stage->moves), "cost",
                   cost_json(plan, stage), "cell", "op", cell.op, "dtype", cell.dtype, "sizes",
                   cell.size_class);
}

static void add_evidence(json_t *report, const Plan *plan, VariantCost cost) {
  json_t *schedules = json_array();
  FOR_EACH (tuned, plan->tuned) {
    json_array_append_new(schedules,
                          json_pack("{s:s, s:s, s:f}", "size_class", tuned->record->key.sizes,
                                    "schedule", tuned->record->key.schedule, "speedup",
                                    member_number(tuned->record->value, "speedup")));
  }
  json_object_update_new(
      report, json_pack("{s:{s:o, s:o, s:s}, s:b, s:o, s:o}", "cost", "ns", real_json(cost.ns),
                        "transfer_ns", real_json(cost.transfer_ns), "source",
                        plan->is_timed ? "measured" : "static", "calibrated", plan->is_calibrated,
                        "schedules", schedules, "passed_over", words_json(plan->passed_over)));
}

static json_t *explanation_json(const Plan *plan, VariantCost cost) {
  const Compilation *compilation = plan->shown;
  json_t *report = new_report(), *stages = json_array(), *decisions = json_array();
  FOR_EACH (stage, compilation->report.stages)
    json_array_append_new(stages, stage_json(plan, stage));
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
  add_evidence(report, plan, cost);
  return report;
}

// The passes priced the stages at typical sizes, and with a tuned schedule they asked no oracle.
static void price_again(Plan *plan) {
  Forecast forecast = forecast_launch(plan->shown, &plan->rated, assumptions_of(plan));
  FOR_EACH (stage, forecast.stages)
    if (stage->report) stage->report->cost = stage_cost(plan, stage);
}

static bool explain_entry(Driver *driver) {
  Targets targets = {0};
  if (!choose_targets(driver, NULL, NULL, &targets)) return false;
  Plan *plan = make_plan(driver, entry_kernel(driver), &targets.items[0]);
  Compilation joined;
  Variant variant = {0};
  if (!plan || !compile_plan(plan, &plan->target, &joined, &variant)) return false;
  if (plan->tuned.count) price_again(plan);
  if (plan->has_failed) return false;
  if (driver->options->json) return print_report(explanation_json(plan, variant.cost));
  print_explanation(plan);
  return true;
}

bool explain_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ENTRY, explain_entry);
}
