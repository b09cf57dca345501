// `kiln tune`: searches for a faster schedule here, or packs candidates for another machine, or
// imports what was measured there.
#include "tools/commands.h"
#include "tools/common/errors.h"
#include "tools/common/timing.h"
#include "tools/store/identify.h"
#include "tools/tune/session.h"
#include <string.h>

// What a candidate's times come to.
static json_t *outcome_json(json_t *best) {
  double ns = member_number(best, "median_ns"), usual = member_number(best, "default_ns");
  return json_pack("{s:s, s:f, s:f, s:f}", "schedule", member_text(best, "schedule"), "default_ns",
                   usual ? usual : ns, "tuned_ns", ns, "speedup", member_number(best, "speedup"));
}

static void print_outcome(const char *build, json_t *outcome) {
  printf("  %-9s ", build);
  if (!*member_text(outcome, "schedule")) {
    printf("%s by default, and no schedule is clearly faster\n",
           spell_time(member_number(outcome, "default_ns")).text);
    return;
  }
  printf("%s, against %s by default: %.2fx\n            %s\n",
         spell_time(member_number(outcome, "tuned_ns")).text,
         spell_time(member_number(outcome, "default_ns")).text, member_number(outcome, "speedup"),
         member_text(outcome, "schedule"));
}

// Completes a tuning report, shows it, and releases it.
static bool conclude(const Options *options, Store *store, json_t *report) {
  json_t *best = json_object_get(report, "default"), *candidate;
  int dropped = 0;
  size_t count;
  json_array_foreach(json_object_get(report, "candidates"), count, candidate) {
    dropped += json_object_get(candidate, "problem") != NULL;
    if (has_status(candidate, "confirmed") &&
        member_number(candidate, "speedup") > member_number(best, "speedup"))
      best = candidate;
  }
  json_object_update_new(report, outcome_json(best));
  if (options->json) return print_report(report);
  printf("%s on %s (%s), for sizes %s\n", member_text(report, "kernel"),
         member_text(report, "target"), member_text(json_object_get(report, "adapter"), "name"),
         *member_text(report, "size_class") ? member_text(report, "size_class") : "as declared");
  print_outcome("tuned", report);
  if (json_object_get(report, "with_defines"))
    print_outcome("with -D", json_object_get(report, "with_defines"));
  printf("  tried     %zu candidates, of which %d were dropped\n", count, dropped);
  printf("  stored    in %s, for builds that name it with --db\n", store_path(store));
  json_decref(report);
  return true;
}

static json_t *search_report(const Session *s) {
  json_t *report = json_copy(s->head), *candidates = json_array(), *trial;
  const char *schedule;
  json_object_foreach(s->tried, schedule, trial) {
    if (*schedule) json_array_append(candidates, trial);
  }
  json_object_update_new(report,
                         json_pack("{s:O, s:o, s:i, s:i, s:b}", "default", s->race.stand.usual,
                                   "candidates", candidates, "pruned", s->pruned, "resumed",
                                   s->resumed, "sampled", s->expected.is_sampled));
  return report;
}

// Fixed sizes make other code, with other defaults, so that build must prove the gain for itself.
static bool tune_fixed_build(Session *open, const char *schedule, json_t *report) {
  Session s = {.race = {.start_ns = open->race.start_ns, .budget_ns = open->race.budget_ns},
               .driver = open->driver,
               .kernel = entry_kernel(open->driver),
               .open = open->open,
               .store = open->store};
  if (s.kernel == s.open) return true;
  stop_worker(&open->race.worker);
  fputs("measuring the build that -D fixes\n", stderr);
  json_t *best = open_session(&s, open) ? play_off(&s, schedule) : NULL;
  if (best) json_object_set_new(report, "with_defines", outcome_json(best));
  close_session(&s);
  return best;
}

static bool tune_here(Session *s) {
  fprintf(stderr, "tuning %s for up to %.3g s; after Ctrl-C, the same command resumes\n",
          s->kernel->name, s->race.budget_ns / 1e9);
  json_t *best = search(s), *report = best ? search_report(s) : NULL;
  if (best && tune_fixed_build(s, member_text(best, "schedule"), report))
    return conclude(s->driver->options, s->store, report);
  json_decref(report);
  return false;
}

static bool import_report(Arena *arena, const Options *options, json_t *report) {
  Store *store = open_store(arena, options->db, STORE_WRITE);
  bool ok = store && save_report(arena, store, report) &&
            (options->pack || conclude(options, store, json_copy(report)));
  close_store(store);
  return ok;
}

static bool tune_entry(Driver *driver) {
  const Options *options = driver->options;
  if (entry_kernel(driver)->level != LEVEL_INDEX)
    return fail_in(options->file, "only IR at the index level can be tuned");
  Session s = {.race = {.start_ns = now_ns(), .budget_ns = budget_ns(options)}, .driver = driver};
  s.kernel = s.open = with_open_inputs(driver, entry_kernel(driver), &driver->ir);
  if (options->report) {
    json_t *report = driver->evidence->report;
    if (strcmp(member_text(report, "op"), identify_kernel(driver, s.open).semantic_hash) != 0)
      return fail_in(options->report, "this report is about %s, which computes something else",
                     member_text(report, "label")) ||
             suggest("give the same -D for types and constants, or import it with no FILE");
    if (!import_report(driver->arena, options, report)) return false;
    if (!options->pack) return true;
  }
  if (!options->pack && !(s.store = open_store(driver->arena, options->db, STORE_WRITE)))
    return false;
  bool ok = open_session(&s, NULL) && (options->pack ? pack_candidates(&s) : tune_here(&s));
  close_session(&s);
  close_store(s.store);
  return ok;
}

bool tune_command(Arena *arena, const Options *given) {
  Options options = *given;
  options.random = options.bench = true;
  options.measured = options.report;
  if (options.pack && !options.db) options.db = default_store_path(arena);
  if (options.file) return with_kernels(arena, &options, WANT_ENTRY, tune_entry);
  json_t *report = read_report(arena, options.report);
  bool ok = report && import_report(arena, &options, report);
  json_decref(report);
  return ok;
}
