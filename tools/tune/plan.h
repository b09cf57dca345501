// A plan is what the evidence says about one kernel on one target: its tuned schedules, the
// adapter's rates, and an oracle of measured costs. Every build makes its plans afresh, for the
// adapters that there are then, and uses a record only if it matches them and the code emitted now.
#ifndef KILN_TOOLS_TUNE_PLAN_H
#define KILN_TOOLS_TUNE_PLAN_H

#include "passes/forecast.h"
#include "passes/knobs.h"
#include "passes/report.h"
#include "tools/driver.h"
#include "tools/tune/evidence.h"

typedef struct {
  Schedule schedule;
  const Record *record; // of the schedule; NULL for a candidate
} Tuned;

typedef struct Plan {
  Oracle oracle; // first, so that a pointer to it is a pointer to the whole
  Driver *driver;
  const Kernel *kernel, *open; // the second has nothing fixed by `-D`
  Target target; // the one asked for, or the processor that was tuned if none was named
  // One for each size class, the largest gain first. With open sizes, other classes get the
  // default.
  LIST(Tuned) tuned;
  Phrases passed_over; // why records were

  bool has_adapter, is_calibrated, has_failed;
  Key key;      // the adapter, the tools and the tolerance
  Target rated; // `target`, with the adapter's own rates if they were measured
  double transfer_bytes_per_ns;
  OracleMap cells;
  Map loaded; // the cells that have been looked for, and the ops whose misses have been explained

  // Set by compile_plan: the first schedule's own compilation, for the first target.
  Compilation *shown;
  bool is_timed; // its cost is a measured one
} Plan;

// Functions that give bool or a pointer fail only after reporting an error.

// With no evidence.
Plan *default_plan(Driver *driver, const Kernel *kernel, const Target *target);
// The same with one schedule for all sizes.
Plan *scheduled_plan(Driver *driver, const Kernel *kernel, const Target *target, Schedule schedule);
// From the driver's evidence, if it has any.
Plan *make_plan(Driver *driver, const Kernel *kernel, const Target *target);
// Gives the target those of a calibration record. False, with nothing reported, if some are
// missing.
bool take_rates(json_t *rates, Target *target);
// The values that `-D` has fixed in a kernel, as in "4,9". Names are in no record.
const char *spell_fixed(const Driver *driver, const Kernel *kernel);

// apply.c
// `target` is the plan's, or that with a lesser matrix unit. Sets the variant's schedule and costs.
bool compile_plan(Plan *plan, const Target *target, Compilation *compilation, Variant *variant);
// The sizes and scalars at which the first schedule was measured.
Assumptions assumptions_of(const Plan *plan);
Assumptions assumptions_in(Arena *arena, const Kernel *open, json_t *head);
// Of one launch of a stage of `shown`.
Cost stage_cost(Plan *plan, const StageForecast *stage);

#endif
