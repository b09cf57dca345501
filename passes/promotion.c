// The promotion policy, and the test of whether a piece of evidence follows it.
#include "passes/promotion.h"

#include <string.h>

const char *route_name(Route route) {
  static const char *const names[ROUTE_COUNT] = {"dispatch", "interpreter", "fused"};
  return names[route];
}

Promotion weigh_promotion(Counts counts, Counts thresholds) {
  bool opcodes = counts.hot_opcode >= thresholds.hot_opcode;
  bool windows = counts.hot_window >= thresholds.hot_window;
  bool queue = counts.queue_len >= thresholds.queue_len;
  return (Promotion){.schema_version = PROMOTION_SCHEMA_VERSION,
                     .counts = counts,
                     .thresholds = thresholds,
                     .execution_mode = opcodes || windows || queue ? "jit" : "interpreter",
                     .promotion_route = opcodes && windows ? "opcode_and_window_jit"
                                        : opcodes          ? "opcode_jit"
                                        : windows          ? "window_jit"
                                        : queue            ? "queue_jit"
                                                           : "interpreter",
                     .promote_hot_opcodes = opcodes,
                     .promote_hot_windows = windows,
                     .fused_descriptor_window_required = windows,
                     .output_parity_required = true};
}

static bool says(const char *text, const char *wanted) { return text && !strcmp(text, wanted); }

bool is_promoted(const Promotion *evidence) { return says(evidence->execution_mode, "jit"); }

const char *flaw_in_promotion(const Promotion *evidence) {
  Counts counts = evidence->counts, thresholds = evidence->thresholds;
  if (evidence->schema_version != PROMOTION_SCHEMA_VERSION) return "its schema_version is unknown";
  if (thresholds.queue_len <= 0) return "jit_queue_len_threshold is not positive";
  if (thresholds.hot_opcode <= 0) return "hot_opcode_threshold is not positive";
  if (thresholds.hot_window <= 0) return "hot_window_threshold is not positive";
  if (counts.queue_len < 0 || counts.hot_opcode < 0 || counts.hot_window < 0)
    return "a count is negative";
  Promotion due = weigh_promotion(counts, thresholds);
  if (evidence->promote_hot_opcodes != due.promote_hot_opcodes)
    return "promote_hot_opcodes disagrees with its count and threshold";
  if (evidence->promote_hot_windows != due.promote_hot_windows)
    return "promote_hot_windows disagrees with its count and threshold";
  if (!says(evidence->execution_mode, due.execution_mode))
    return "execution_mode disagrees with the flags and the queue's length";
  if (!says(evidence->promotion_route, due.promotion_route))
    return "promotion_route disagrees with the flags and the queue's length";
  if (evidence->fused_descriptor_window_required != due.fused_descriptor_window_required)
    return "fused_descriptor_window_required differs from promote_hot_windows";
  return evidence->output_parity_required ? NULL : "output_parity_required is not set";
}
