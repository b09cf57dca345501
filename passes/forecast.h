// Predicts a launch of a lowered kernel at given sizes: which stages run, how often, and how long
// they take. It counts the instructions of the code itself, so unlike the judge's early estimates
// it can tell two schedules of one stage apart.
#ifndef KILN_PASSES_FORECAST_H
#define KILN_PASSES_FORECAST_H

#include "passes/judge.h"

typedef struct {
  int number;          // its place in stages_of
  StageReport *report; // or NULL
  CellKey cell;        // untracked
  Work written;        // of its statements, as the judge prices them
  double launches, ns; // the time is for one launch
} StageForecast;

typedef struct {
  LIST(StageForecast) stages; // those that run, or that prepare the resident inputs
  double ns;
  int64_t moved_bytes; // of the tensor arguments that are not resident, with an inout twice
  uint64_t signature;  // equal for two schedules that do the same at these sizes
} Forecast;

// A size or an integer scalar input, by name.
typedef struct {
  const char *name;
  int64_t value;
} Assumption;

typedef LIST(Assumption) Assumptions;

// The compilation is finished. `rated` gives the rates, and other open sizes are typical ones.
Forecast forecast_launch(const Compilation *c, const Target *rated, Assumptions assumed);

#endif
