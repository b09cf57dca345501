// `kiln certify`: builds the entry kernel exactly as `kiln compile` would, and tries it on a few
// cases against the oracle. For another machine the work is cut in three: `--pack` writes the
// library and the cases, `kiln-run --certify` tries them there, and `--report` reads the outcome.
#include "tools/commands.h"
#include "tools/common/cases.h"
#include "tools/common/devices.h"
#include "tools/common/errors.h"
#include "tools/compile.h"
#include "tools/examine.h"
#include "tools/store/certificate.h"
#include "tools/store/edges.h"
#include "tools/store/store.h"
#include "tools/store/verdict.h"
#include "tools/targets.h"
#include <string.h>
#include <time.h>

// On a derived case the oracle gets this long, plus this many times what the given case took.
enum { ORACLE_SECONDS = 2, ORACLE_FACTOR = 10 };

typedef struct {
  Claim claim;
  Targets targets;
  Artifact artifact;
  Launcher launcher; // without values
  Outputs outputs;   // of a pack
  json_t *outcome;
  bool passed;
} Certifier;

static Variants variants_of(const Certifier *c) { return c->artifact.kernels.items[0]; }

// Completes a key that has an adapter's components.
static void claim_key(Certifier *c, Key key, const int64_t *open_sizes) {
  Claim *claim = &c->claim;
  Arena *arena = claim->driver->arena;
  add_work_to_key(arena, &claim->identity, variants_of(c), c->targets.items[0].backend, &key);
  claim->sizes = all_sizes(arena, &claim->identity, open_sizes);
  key.sizes = spell_sizes(arena, claim->sizes, claim->identity.size_count);
  claim->key = key;
}

// ---- Cases ----

// Each returns false after an error other than a wrong result.
typedef bool CaseUser(Certifier *c, Case *one, CaseKind kind, Expected *expected);

static bool use_derived_case(Certifier *c, const Case *given, CaseKind kind, CaseUser *use) {
  Arena scratch = {0};
  Case derived = {&scratch};
  Expected expected;
  bool ok = derive_case(given, kind, &derived);
  const char *reason = ok ? ask_about_derived(&derived, &expected) : NULL;
  if (reason)
    json_array_append_new(json_object_get(c->outcome, "skipped"),
                          json_pack("{s:s, s:s}", "name", case_name(kind), "reason", reason));
  else if (ok)
    ok = use(c, &derived, kind, &expected);
  free_values(&derived.values);
  arena_free(&scratch);
  return ok;
}

static bool use_cases(Certifier *c, Case *given, CaseUser *use) {
  Expected expected;
  clock_t start = clock();
  if (!make_expected(given->arena, given->interpreter, &given->values, false, &expected))
    return suggest("the oracle fails on these inputs; give valid ones as NAME=FILE.npy");
  given->oracle_seconds =
      ORACLE_SECONDS + (int)(ORACLE_FACTOR * (clock() - start) / CLOCKS_PER_SEC);
  bool ok = use(c, given, CASE_GIVEN, &expected);
  for (CaseKind kind = CASE_GIVEN + 1; ok && c->passed && kind < CASE_COUNT; kind++)
    ok = !case_applies(given, kind) || use_derived_case(c, given, kind, use);
  return ok;
}

// ---- On this machine ----

static bool try_case(Certifier *c, Case *one, CaseKind kind, Expected *expected) {
  Launcher launcher = c->launcher;
  launcher.values = &one->values;
  Comparisons comparisons = {0};
  bool ran = launch_case(launcher, expected, &comparisons);
  if (ran && kind != CASE_GIVEN && !all_pass(comparisons)) {
    if (!exempt_unstable(one, expected)) return false;
    comparisons.count = 0;
    ran = launch_case(launcher, expected, &comparisons);
  }
  c->passed &= add_case(c->outcome, case_name(kind), expected, ran ? &comparisons : NULL);
  return true;
}

static bool add_parity(Certifier *c, Launcher launcher) {
  Original original = {c->claim.driver, c->targets, &launcher};
  Findings findings = {0};
  bool ok = open_launcher(&launcher) && examine_routes(&original, NULL, &findings);
  close_launcher(&launcher);
  if (findings.parity) json_object_set_new(c->outcome, "parity", findings.parity);
  c->passed &= !findings.failed;
  return ok;
}

static bool try_compiled(Certifier *c, Case *given) {
  Driver *driver = c->claim.driver;
  Launcher launcher = c->launcher;
  launcher.values = &given->values;
  Key key;
  // The first call shows that the device takes the code at all.
  if (!add_measurements(c->outcome, launcher, driver->options, false) ||
      !use_cases(c, given, try_case) || (c->passed && !add_parity(c, launcher)) ||
      (c->passed && !add_measurements(c->outcome, launcher, driver->options, true)))
    return false;
  if (!key_for_reported_adapter(driver->arena, json_object_get(c->outcome, "adapter"), &key))
    return fail_with("the adapter's identity is not UTF-8");
  claim_key(c, key, given->values.sizes);
  return conclude(&c->claim, c->outcome);
}

static bool certify_here(Certifier *c, Case *given) {
  Driver *driver = c->claim.driver;
  if (driver->options->triple)
    return fail_with("--triple builds for another machine") || suggest("use --pack, then --report");
  KilnContext *context = open_context(backend_named(c->targets.items[0].name), driver->options);
  if (!context) return suggest("to certify for another machine, use --pack");
  LlvmJit *jit = llvm_jit(&c->artifact, &driver->diags);
  c->launcher = (Launcher){.arena = driver->arena, .context = context};
  if (jit) c->launcher.kernel = llvm_jit_library(jit)->kernels[0];
  bool ok = jit && try_compiled(c, given);
  kiln_context_destroy(context);
  llvm_jit_free(jit);
  return ok;
}

// ---- `--pack` ----

// The other machine has no oracle to ask after a failure, so unstable elements are exempted now.
static bool add_to_pack(Certifier *c, Case *one, CaseKind kind, Expected *expected) {
  json_array_append_new(json_object_get(c->outcome, "cases"), json_string(case_name(kind)));
  return (kind == CASE_GIVEN || exempt_unstable(one, expected)) &&
         pack_case(&c->outputs, one->options->pack, case_name(kind), &one->values, expected);
}

static bool pack_manifest(Certifier *c, const Values *values, const char *checksum) {
  Driver *driver = c->claim.driver;
  const char *target = c->targets.items[0].name;
  claim_key(c, key_for_backend(driver->arena, backend_named(target)), values->sizes);
  json_t *sizes = json_array();
  for (int n = 0; n < values->kernel->size_count; n++)
    json_array_append_new(sizes, json_integer(values->sizes[n]));
  json_object_update_new(c->outcome,
                         json_pack("{s:s, s:s, s:o, s:o}", "target", target, "checksum", checksum,
                                   "open_sizes", sizes, "key", key_json(&c->claim.key)));
  return pack_json(&c->outputs,
                   arena_printf(driver->arena, "%s/" PACK_MANIFEST, driver->options->pack),
                   json_incref(c->outcome));
}

static bool write_pack(Certifier *c, Case *given) {
  const Options *options = given->options;
  bool ok = use_cases(c, given, add_to_pack) && write_library(c->claim.driver, c->artifact);
  const char *checksum = ok ? pack_checksum(given->arena, options->pack) : NULL;
  if (!finish_outputs(&c->outputs, checksum && pack_manifest(c, &given->values, checksum)))
    return false;
  if (options->json) return print_report(json_incref(c->outcome));
  printf("packed %zu cases in %s\n"
         "there:  kiln-run %s --certify > report.json\n"
         "here:   this command again, with --report report.json in place of --pack\n",
         json_array_size(json_object_get(c->outcome, "cases")), options->pack, options->pack);
  return true;
}

// ---- `--report` ----

static bool read_open_sizes(const json_t *list, int count, int64_t *sizes) {
  for (int n = 0; n < count; n++) sizes[n] = json_integer_value(json_array_get(list, (size_t)n));
  return json_array_size(list) == (size_t)count;
}

// `kiln-run` tries them from last to first. This gives the outcome the manifest's order.
static bool take_cases(json_t *outcome, const json_t *names, const json_t *tried) {
  size_t count = json_array_size(names);
  for (size_t n = 0; n < count; n++) {
    json_t *entry = json_array_get(tried, count - 1 - n);
    if (!json_equal(json_object_get(entry, "name"), json_array_get(names, n))) return false;
    json_array_append(json_object_get(outcome, "cases"), entry);
  }
  return count && count == json_array_size(tried);
}

static bool judge_report(Certifier *c, json_t *report) {
  Driver *driver = c->claim.driver;
  const char *path = driver->options->report;
  json_t *adapter, *tried, *names, *skipped, *open_sizes, *packed_key;
  Key key, packed;
  if (json_unpack(report, "{s:o, s:o, s:{s:o, s:o, s:o, s:o}}", "adapter", &adapter, "cases",
                  &tried, "pack", "cases", &names, "skipped", &skipped, "open_sizes", &open_sizes,
                  "key", &packed_key) ||
      !key_for_reported_adapter(driver->arena, adapter, &key) ||
      key_from_json(packed_key, &packed) || !take_cases(c->outcome, names, tried))
    return fail_in(path, "this is not a whole report from 'kiln-run --certify'") ||
           suggest("'kiln certify --pack DIR' writes what that takes");
  if (strcmp(key.backend, c->targets.items[0].name) != 0)
    return fail_in(path, "this report is for another target") ||
           suggest("add --target %s", key.backend);
  int count = entry_kernel(driver)->sizes.count;
  int64_t *sizes = NEW(driver->arena, int64_t, count);
  bool sizes_fit = read_open_sizes(open_sizes, count, sizes);
  claim_key(c, key, sizes);
  packed.cuda = key.cuda; // which was not known when it was packed
  const char *differences =
      describe_differences(driver->arena, &packed, &c->claim.key, OF_WORK | OF_TOOLS);
  if (differences || !sizes_fit)
    return fail_in(path, "this report is about other code: %s",
                   differences ? differences : "other sizes were left open") ||
           suggest("give the options that --pack had, or pack it again");
  json_object_set(c->outcome, "skipped", skipped);
  json_object_update_missing(c->outcome, report);
  return conclude(&c->claim, c->outcome);
}

static bool certify_from_report(Certifier *c) {
  const char *path = c->claim.driver->options->report;
  json_t *report = read_json_file(path, TO_STDERR);
  bool ok = report && check_report_version(path, report) && judge_report(c, report);
  json_decref(report);
  return ok;
}

// ---- The command ----

static bool certify_with_inputs(Certifier *c) {
  Driver *driver = c->claim.driver;
  Interpreter *interpreter = new_interpreter(driver->arena, entry_kernel(driver));
  Case given = {driver->arena, driver->options, interpreter};
  bool ok = gather_values(driver, interpreter, (Settings){0}, &given.values) &&
            (driver->options->pack ? write_pack : certify_here)(c, &given);
  free_values(&given.values);
  return ok;
}

static bool certify_entry(Driver *driver) {
  if (entry_kernel(driver)->level != LEVEL_INDEX)
    return fail_in(driver->options->file, "the oracle runs only IR at the index level");
  Certifier c = {.claim = {driver},
                 .artifact = {.is_library = true},
                 .outputs = {driver->arena, driver->options->inputs},
                 .passed = true};
  driver->routes.request.is_certified = true; // so that `auto` takes the route that it would like
  if (!choose_targets(driver, NULL, NULL, &c.targets) ||
      !build_artifact(driver, c.targets, &c.artifact))
    return false;
  c.claim.identity = identify_kernel(driver, entry_kernel(driver));
  c.outcome = new_outcome();
  json_object_set_new(c.outcome, "skipped", json_array());
  bool ok = driver->options->report ? certify_from_report(&c) : certify_with_inputs(&c);
  json_decref(c.outcome);
  return ok;
}

bool check_certify_usage(Arena *arena, Options *options) {
  (void)arena;
  return !(options->pack && options->report) || fail_with("give --pack or --report, and not both");
}

// The store is named even when it is the default one, so that its tuned schedules are what is
// certified, and it is opened now so that a bad one is refused before the work.
bool certify_command(Arena *arena, const Options *given) {
  Store *store = open_store(arena, given->db, STORE_READ);
  if (!store) return false;
  Options options = *given;
  options.db = store_path(store);
  options.random = options.check = options.verify = true;
  if (options.pack) options.output = arena_printf(arena, "%s/" PACK_LIBRARY, options.pack);
  close_store(store);
  return with_kernels(arena, &options, WANT_ENTRY, certify_entry);
}
