#include "tools/store/verdict.h"

#include "tools/common/errors.h"
#include "tools/common/json.h"
#include "tools/store/store.h"
#include <math.h>
#include <string.h>

static const double AT_RISK_SHARE = 0.1; // of a target, by which it may be missed

// Reads real_json's strings too.
static double number_in(const json_t *object, const char *name) {
  json_t *member = json_object_get(object, name);
  return json_is_string(member) ? strtod(json_string_value(member), NULL)
                                : json_number_value(member);
}

static bool is_true_in(const json_t *object, const char *name) {
  return json_is_true(json_object_get(object, name));
}

// ---- Results ----

static bool is_right(const json_t *outcome) {
  json_t *cases = json_object_get(outcome, "cases"), *parity = json_object_get(outcome, "parity");
  for (size_t n = 0; n < json_array_size(cases); n++)
    if (!is_true_in(json_array_get(cases, n), "passed")) return false;
  return json_array_size(cases) && (!parity || is_true_in(parity, "passed"));
}

// The element, of all cases and outputs, whose error is the largest share of what it is allowed.
static json_t *worst_error(const json_t *outcome) {
  json_t *cases = json_object_get(outcome, "cases"), *worst = json_null(), *entry, *output;
  double most = -1;
  size_t n, m;
  json_array_foreach(cases, n, entry) {
    json_array_foreach(json_object_get(entry, "outputs"), m, output) {
      json_t *element = json_object_get(output, "worst");
      if (!json_is_object(element) || number_in(element, "share_of_tolerance") <= most) continue;
      most = number_in(element, "share_of_tolerance");
      double error = most > 0 ? fabs(number_in(element, "got") - number_in(element, "want")) : 0;
      json_decref(worst);
      worst = json_pack("{s:s, s:s, s:o}", "case", member_text(entry, "name"), "output",
                        member_text(output, "name"), "abs", real_json(error));
      json_object_update(worst, element);
    }
  }
  return worst;
}

// ---- Targets ----

// `shortfall` is by how much the target was missed, and not above zero if it was met.
static json_t *rating_json(double target, double measured, double shortfall) {
  const char *rating = shortfall <= 0                        ? "met"
                       : shortfall <= AT_RISK_SHARE * target ? "at_risk"
                                                             : "violated";
  return json_pack("{s:o, s:o, s:s}", "target", real_json(target), "measured", real_json(measured),
                   "rating", rating);
}

static bool add_ratings(json_t *value, const Meta *meta, const json_t *outcome) {
  static const char *const copied[] = {"median_ns", "p95_ns", "latency_ns"};
  for (int n = 0; n < COUNT_OF(copied); n++)
    json_object_set(value, copied[n], json_object_get(outcome, copied[n]));
  json_t *messages = json_object_get(outcome, "messages");
  const json_t *rated = messages ? messages : outcome;
  json_object_set(value, "messages", messages);
  double latency = number_in(rated, "latency_ns") / 1e3;
  double throughput = 1e9 / number_in(rated, "median_ns");
  double late = latency - meta->target_latency_us, few = meta->expected_throughput - throughput;
  json_object_set_new(value, "latency_us", rating_json(meta->target_latency_us, latency, late));
  json_object_set_new(value, "throughput", rating_json(meta->expected_throughput, throughput, few));
  return late <= 0 && few <= 0;
}

// ---- Printing ----

static void print_cases(const json_t *report) {
  json_t *entry, *output;
  size_t n, m;
  json_array_foreach(json_object_get(report, "cases"), n, entry) {
    double compared = 0, exempt = 0;
    json_array_foreach(json_object_get(entry, "outputs"), m, output) {
      compared += number_in(output, "compared");
      exempt += number_in(output, "exempt");
    }
    printf("  %-15s %s, %.0f compared", member_text(entry, "name"),
           is_true_in(entry, "passed") ? "passed" : "FAILED", compared);
    if (exempt > 0) printf(", %.0f exempt", exempt);
    puts(is_true_in(entry, "sampled") ? " (a sample)" : "");
  }
  json_array_foreach(json_object_get(report, "skipped"), n, entry) {
    printf("  %-15s skipped: %s\n", member_text(entry, "name"), member_text(entry, "reason"));
  }
  const json_t *parity = json_object_get(report, "parity");
  if (parity) printf("  %-15s %s\n", "parity", is_true_in(parity, "passed") ? "passed" : "FAILED");
}

static void print_rating(const char *label, const json_t *rated, const char *unit) {
  if (!rated) return;
  const char *rating = member_text(rated, "rating");
  printf("  %-15s %.4g%s against a target of %.6g%s: %s\n", label, number_in(rated, "measured"),
         unit, number_in(rated, "target"), unit, strcmp(rating, "at_risk") ? rating : "at risk");
}

static void print_verdict(const Claim *claim, const json_t *report) {
  printf("%s on %s (%s, %s)\n", member_text(report, "kernel"), claim->key.backend, claim->key.name,
         claim->key.driver_info);
  print_cases(report);
  const json_t *worst = json_object_get(report, "worst_error");
  if (json_is_object(worst))
    printf("  %-15s %.3g, or %.3g of the tolerance, in '%s' of the case '%s'\n", "worst error",
           number_in(worst, "abs"), number_in(worst, "share_of_tolerance"),
           member_text(worst, "output"), member_text(worst, "case"));
  bool is_ring = json_object_get(report, "messages");
  print_rating("latency", json_object_get(report, "latency_us"), " us");
  print_rating("throughput", json_object_get(report, "throughput"), is_ring ? " messages/s" : "/s");
  printf("  %-15s %s\n", "level", member_text(report, "level"));
  printf("  %-15s %s\n", "cache key", member_text(report, "cache_key"));
  if (is_true_in(report, "certified"))
    printf("certified, in %s\n", claim->driver->options->db);
  else
    puts("not certified");
}

static bool report_verdict(const Claim *claim, json_t *value, const json_t *outcome,
                           bool certified) {
  json_t *report = new_report(), *sizes = json_object();
  for (int n = 0; n < claim->identity.size_count; n++)
    json_object_set_new(sizes, claim->identity.size_names[n], json_integer(claim->sizes[n]));
  json_object_update_new(report,
                         json_pack("{s:s, s:s, s:b, s:s, s:o, s:O, s:o}", "kernel",
                                   entry_kernel(claim->driver)->name, "target", claim->key.backend,
                                   "certified", certified, "cache_key", cache_key(&claim->key).hex,
                                   "key", key_json(&claim->key), "adapter",
                                   json_object_get(outcome, "adapter"), "sizes", sizes));
  json_object_update(report, value);
  if (claim->driver->options->json) return print_report(report);
  print_verdict(claim, report);
  json_decref(report);
  return true;
}

// ---- The store ----

// Code with open sizes may be certified at several, and any one of those would let a build pass.
// The withdrawal is a record, so that an older export or copy cannot bring them back. It is dated
// no earlier than they are, as they may come from a machine whose clock is ahead.
static bool withdraw_at_all_sizes(Store *store, Record withdrawal) {
  withdrawal.kind = RECORD_WITHDRAWAL;
  withdrawal.key.sizes = NULL;
  withdrawal.written_ms = now_ms();
  if (!begin_batch(store)) return false;
  Records records = {0};
  bool ok = store_records(store, RECORD_CERTIFICATE, &withdrawal.key, REACH_ALIKE, &records);
  FOR_EACH (record, records)
    if (record->written_ms > withdrawal.written_ms) withdrawal.written_ms = record->written_ms;
  return end_batch(store, ok && store_merge(store, &withdrawal, &(bool){0}) &&
                              store_apply_withdrawals(store, &(int64_t){0}));
}

// A wrong result takes back the code's earlier certificates. A missed target does not: it may be a
// busy hour.
static bool update_store(const Claim *claim, json_t *value, bool right, bool passes) {
  if (right && !passes) return true;
  Store *store = open_store(claim->driver->arena, claim->driver->options->db, STORE_WRITE);
  Record record = {RECORD_CERTIFICATE, claim->key, value, claim->identity.label};
  bool ok = store && (right ? store_put(store, &record) : withdraw_at_all_sizes(store, record));
  close_store(store);
  return ok;
}

bool conclude(const Claim *claim, json_t *outcome) {
  static const char *const copied[] = {"cases", "skipped", "parity"};
  const Options *options = claim->driver->options;
  const Kernel *kernel = entry_kernel(claim->driver);
  bool right = is_right(outcome), timed = right && number_in(outcome, "median_ns") > 0;
  json_t *worst = worst_error(outcome);
  if (right && json_is_null(worst))
    return fail_in(options->file, "no element was compared, so there is nothing to certify") ||
           suggest("give sizes at which kernel '%s' has outputs", kernel->name);
  json_t *value = json_pack("{s:s, s:o, s:b}", "level",
                            timed   ? "timed"
                            : right ? "checked"
                                    : "validated",
                            "worst_error", worst, "from_report", !!options->report);
  bool on_target = timed && add_ratings(value, &kernel->meta, outcome);
  for (int n = 0; n < COUNT_OF(copied); n++)
    json_object_set(value, copied[n], json_object_get(outcome, copied[n]));
  bool passes = right && (on_target || !options->strict);
  bool certified = update_store(claim, value, right, passes) && passes;
  bool reported = report_verdict(claim, value, outcome, certified);
  json_decref(value);
  fflush(stdout);
  if (!passes)
    diag_error(&claim->driver->diags, kernel->loc, "kernel '%s' is not certified: %s", kernel->name,
               right ? "it missed a target, and --strict is given" : "it gave a wrong result");
  return certified && reported;
}
