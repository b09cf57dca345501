#include "tools/common/job.h"

#include "tools/common/compare.h"
#include "tools/common/devices.h"
#include "tools/common/results.h"
#include "tools/common/timing.h"

typedef struct {
  Arena *arena;
  Launcher *launcher;
  const Options *options;
  const Values *values;
  Comparisons comparisons;
  Timing timing; // with no samples if nothing was timed
  Examiner *examine;
  void *examiner;
  Findings findings;
} Job;

static Comparison *add_comparison(Job *job, int param) {
  PUSH(job->arena, job->comparisons,
       (Comparison){.param = &job->values->kernel->params[param],
                    .array = &job->values->arrays[param]});
  return &job->comparisons.items[job->comparisons.count - 1];
}

static bool check_with_reference(Job *job) {
  const KilnKernel *kernel = job->values->kernel;
  const Reference *reference = job->launcher->reference;
  Values wanted;
  Array *masks = NEW(job->arena, Array, kernel->param_count);
  uint8_t **exempt = NEW(job->arena, uint8_t *, kernel->param_count);
  bool ok = share_inputs(job->arena, job->values, &wanted);
  for (int n = 0; ok && n < kernel->param_count; n++) {
    if (!is_output(&kernel->params[n])) continue;
    masks[n] = (Array){wanted.arrays[n].name, {kDLUInt, 8, 1}, wanted.arrays[n].shape};
    ok = allocate_array(&masks[n]);
    exempt[n] = masks[n].data;
  }
  ok = ok && reference->run(reference, &wanted, exempt);
  for (int n = 0; n < kernel->param_count; n++) {
    if (ok && exempt[n]) compare_with_array(add_comparison(job, n), &wanted.arrays[n], exempt[n]);
    free_array(&masks[n]);
  }
  free_outputs(&wanted);
  return ok;
}

static bool check_with_files(Job *job) {
  const KilnKernel *kernel = job->values->kernel;
  for (int n = 0; n < kernel->param_count; n++) {
    if (!is_output(&kernel->params[n])) continue;
    const char *path = result_path(job->arena, job->options->expect, kernel->params[n].name);
    if (!compare_with_file(add_comparison(job, n), path)) return false;
  }
  return true;
}

static bool launch_and_check(Job *job) {
  return launch_and_wait(job->launcher, 1) && fetch_outputs(job->launcher) &&
         (!job->options->check || check_with_reference(job)) &&
         (!job->options->expect || check_with_files(job));
}

// Timing launches the kernel again, so the results are written before it, and kept after it.
static bool write_and_time(Job *job) {
  const Options *options = job->options;
  Outputs outputs = {job->arena, options->inputs};
  bool ok = (!options->out || write_results(job->values, options->out, &outputs)) &&
            (!options->bench || time_launches(job->launcher, (int)options->repeat, &job->timing));
  ok = ok && (!job->examine || job->examine(job->examiner, &outputs, &job->findings));
  return finish_outputs(&outputs, ok && !job->findings.failed) || (ok && job->findings.failed);
}

static void add_stored_route(json_t *report, const Launcher *launcher) {
  const char *promotion = launcher_variant(launcher)->promotion;
  json_object_set_new(report, "route", json_string(launcher_route(launcher)));
  if (promotion && *promotion)
    json_object_set_new(report, "promotion", json_loads(promotion, 0, NULL));
}

static json_t *job_json(const Job *job) {
  const KilnKernel *kernel = job->values->kernel;
  const KilnAdapter *adapter = launcher_adapter(job->launcher);
  json_t *report = new_report(), *sizes = json_object();
  for (int n = 0; n < kernel->size_count; n++)
    json_object_set_new(sizes, kernel->sizes[n], json_integer(job->values->sizes[n]));
  json_object_update_new(report, json_pack("{s:s, s:s, s:o?, s:o}", "kernel", kernel->name,
                                           "target", launcher_target(job->launcher), "adapter",
                                           adapter ? adapter_json(adapter) : NULL, "sizes", sizes));
  if (job->launcher->instance) add_stored_route(report, job->launcher);
  if (job->findings.parity) json_object_set(report, "parity", job->findings.parity);
  if (adapter && job->launcher->kernel->certificate_count)
    json_object_set_new(report, "certified",
                        json_boolean(kiln_is_certified(job->launcher->kernel, adapter)));
  if (!job->options->bench) json_object_set_new(report, "results", results_json(job->values));
  if (job->options->check || job->options->expect)
    json_object_set_new(report, "check", comparisons_json(job->comparisons));
  if (job->timing.samples) add_timing(report, &job->timing);
  return report;
}

static bool report_job(const Job *job) {
  bool json = job->options->json;
  if (!json && !job->options->bench) print_results(job->values);
  print_comparisons(job->comparisons, json);
  if (!json && job->timing.samples) print_timing(job->launcher, &job->timing);
  if (!json && job->timing.samples && job->launcher->instance)
    printf("  route     %s%s\n", launcher_route(job->launcher),
           job->findings.parity && !job->findings.failed
               ? "; the interpreter's outputs and the fused ones agree"
               : "");
  return !json || print_report(job_json(job));
}

bool run_examined_job(Launcher *launcher, const Options *options, Examiner *examine,
                      void *context) {
  Job job = {.arena = launcher->arena,
             .launcher = launcher,
             .options = options,
             .values = launcher->values,
             .examine = examine,
             .examiner = context};
  bool launched = open_launcher(launcher) && launch_and_check(&job);
  bool passed = all_pass(job.comparisons);
  bool ok = launched && (!passed || write_and_time(&job)) && report_job(&job) && passed;
  json_decref(job.findings.parity);
  close_launcher(launcher);
  return ok && !job.findings.failed;
}

bool run_job(Launcher *launcher, const Options *options) {
  return run_examined_job(launcher, options, NULL, NULL);
}
