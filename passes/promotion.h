// How a kernel's stages reach the device, and the evidence for that choice. An *opcode* is a
// compiled stage, a *descriptor* is an opcode with its arguments, a launch is a *queue* of
// descriptors, and a *window* is a run of descriptors that recurs. See docs/megakernels.md.
#ifndef KILN_PASSES_PROMOTION_H
#define KILN_PASSES_PROMOTION_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { ROUTE_DISPATCH, ROUTE_INTERPRETER, ROUTE_FUSED, ROUTE_COUNT } Route;

const char *route_name(Route route);

// What one launch does, or the thresholds for the same three figures.
typedef struct {
  int64_t queue_len, hot_opcode, hot_window;
} Counts;

enum { PROMOTION_SCHEMA_VERSION = 1 };
enum { QUEUE_LEN_THRESHOLD = 4096, HOT_OPCODE_THRESHOLD = 8, HOT_WINDOW_THRESHOLD = 4 };
// The trips of a loop that neither the spec nor a profile says anything about.
enum { GUESSED_TRIPS = 64 };

// The evidence. All but the first three fields follow from the counts and the thresholds.
typedef struct {
  int64_t schema_version;
  Counts counts, thresholds;
  const char *execution_mode, *promotion_route;
  bool promote_hot_opcodes, promote_hot_windows;
  bool fused_descriptor_window_required, output_parity_required;
} Promotion;

// The policy.
Promotion weigh_promotion(Counts counts, Counts thresholds);
bool is_promoted(const Promotion *evidence);
// NULL if the evidence is complete, or else what is wrong with it.
const char *flaw_in_promotion(const Promotion *evidence);

// What the user asks for. Zeroed, it is `auto` with the default thresholds.
typedef struct {
  bool is_forced;
  Route route; // if it is forced
  Counts thresholds;
  const Counts *profile;     // recorded from this kernel, or NULL
  const Promotion *evidence; // to use in place of counting, or NULL
  bool is_certified;         // the kernel's megakernel has been, on the device that will run it
  bool records_timeline;     // see passes/record_timeline.h
} RouteRequest;

// How `promote` came to the route taken.
typedef struct {
  const char *counted_from; // "trip counts", "profile", "guess" or "given"
  const char *reason;
  double dispatch_ns, promoted_ns; // modeled; the second is 0 if that form was not priced
} RouteChoice;

#endif
