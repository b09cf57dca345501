// The passes between a checked kernel and the emitters, and what they report about their choices.
#ifndef KILN_PASSES_PASSES_H
#define KILN_PASSES_PASSES_H

#include "ir/kernel.h"
#include "ir/target.h"
#include "passes/promotion.h"

// What became of the edge from a tensor to a statement that reads it.
typedef struct {
  const Node *producer, *consumer; // tensors
  bool fused;
  const char *reason;
} Decision;

typedef struct {
  double ns;
  const char *source; // "measured", or "static": modeled, at guessed values for open sizes
} Cost;

typedef LIST(const char *) Phrases;

typedef struct {
  const char *name;
  Loc loc;
  Phrases when, unless; // it runs if all of the first hold, and none of the second
  bool is_usual;        // it belongs to the version for large, aligned tensors
  Nodes computed;
  Nodes statements, locals; // what it is priced by
  Phrases tensors;          // the names of those
  Phrases moves;            // its schedule
  Cost cost;
} StageReport;

// A choice between two versions.
typedef struct {
  const Node *condition;
  const char *words;
  bool usually_holds;
} Branch;

typedef struct {
  LIST(Decision) decisions;
  LIST(StageReport) stages;
  LIST(Branch) branches;
  int stages_named;
} Report;

// A megakernel has one version of each stage, and conditions on the sizes for all of them together.
typedef struct {
  bool is_general; // it is to assume nothing
  bool is_compact; // its indices fit 32 bits
  Node *needs;     // to be right, or NULL
  Node *prefers;   // to be faster than the plainer form, or NULL; a CPU's time tiles have this too
} Residence;

// One kernel on its way to one target. Fill in the first group of fields and zero the rest.
typedef struct {
  Kernel *kernel;
  const Target *target;
  Diags *diags;
  bool verify; // after every pass
  FILE *trace; // if not NULL, gets the IR and the time taken after every pass
  RouteRequest asked;
  const Kernel *source; // the kernel before any pass, which `promote` makes other forms from

  Route route;      // the form that the passes are making; after `promote`, the route taken
  bool is_resident; // it is to be one megakernel
  Residence residence;
  Promotion promotion; // set by `promote`, and so known to every pass of a promoted form
  RouteChoice choice;

  struct Oracle *oracle; // NULL if nothing was measured
  struct Tuning *tuning; // NULL for the default schedule; see knobs.h
  Nodes apart;           // tensors that must be computed in a stage before their readers
  Report report;
} Compilation;

typedef struct {
  const char *name, *summary;
  Level level;                 // of the kernels that it takes
  bool (*run)(Compilation *c); // returns whether it changed anything
} Pass;

// The pipeline, in order.
const Pass *all_passes(int *count);
const Pass *find_pass(const char *name);

// Each returns false after reporting an error.
bool run_pass(Compilation *c, const Pass *pass);
// Takes an INDEX kernel to the LANE level, with only MACHINE ops left.
bool run_pipeline(Compilation *c);

// Sets `promotion` for a TILE kernel, as `promote` does.
void gather_evidence(Compilation *c);
// Reports evidence that is incomplete.
bool accept_evidence(Compilation *c);
// The trips that a price should assume of a loop whose bounds do not tell.
double assumed_trips(const Compilation *c);

#endif
