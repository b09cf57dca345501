// A section is what the chip holds at one time: a pipeline of stages that each fire once for every
// tile of the data. It is built in steps, each in its own file:
//
//   graph.c    the stages and edges of a run of tasks, and their DRAM traffic
//   search.c   the size of a tile, and the copies of each stage
//   cost.c     each stage's terms and latency, each buffer's PMUs, and the cycles
//   banks.c    how a buffer is banked
//   tokens.c   start times, depths, and the II that the depths allow
//   netlist.c  units and nets;  place.c  their sites;  route.c  their paths
#ifndef KILN_BACKENDS_RDU_SECTION_H
#define KILN_BACKENDS_RDU_SECTION_H

#include "backends/rdu/chip.h"
#include "backends/rdu/tasks.h"

typedef enum {
  BANKING_AUTO,
  BANKING_FIFO,
  BANKING_STRIDED,
  BANKING_LINE_BUFFER,
  BANKING_DIAGONAL,
  BANKING_DUPLICATION,
  BANKING_COUNT
} Banking;

// Of equal terms, the first is said to bind.
typedef enum {
  TERM_DRAM,
  TERM_SYSTOLIC,
  TERM_SIMD,
  TERM_RECURRENCE,
  TERM_BANKS,
  TERM_NETWORK,
  TERM_COUNT
} Term;

// What the user fixes: a stage's copies, the depth of the edge to `reader`, or a cut after it.
typedef struct {
  const char *stage, *reader;
  int value;
} Pin;

typedef LIST(Pin) Pins;

typedef struct {
  const Chip *chip;
  Banking banking;
  bool declared; // credits count the declared latencies, and not hops alone
  Pins copies, depths, cuts;
  uint64_t seed;
} Design;

typedef enum { STAGE_COMPUTE, STAGE_LOAD, STAGE_STORE } StageKind;
typedef LIST(int) Numbers;

typedef struct {
  const char *name;
  StageKind kind;
  const Task *task;   // its own; for a load its first reader, and for a store its writer
  double bytes;       // that a load or a store passes on in a trip
  double dram_bytes;  // in a trip, or if it is `once`, in all
  bool once;          // it runs before the first trip of the loop, or after the last
  uint64_t region;    // of a load that more readers may share, or 0
  double setup_bytes; // that it moves before the pipeline starts, or after it ends
  int pinned_copies, inputs;

  bool is_systolic, has_combiner; // a combiner is a PCU that joins the copies' partial results
  int lanes, ops, copies, chain;  // a copy is a chain of PCUs
  int conflict;                   // the worst of its accesses
  double elements, tiles;         // in a firing; tiles are those of the systolic array
  double piece, halo; // the shares of its result that a reader needs before it can start
  Ratio terms[TERM_COUNT], ii;
  Term bound_by;

  // From its first input: until its first result is out, until its readers can start, and until
  // it has taken in the whole tile.
  int64_t transit, latency, span;
  int64_t start, path; // the second counts transits and hops alone
  int chain_hops, combine_hops;
  double sending_cycles; // of a firing, on links that carried nothing else
  Numbers units;         // copy by copy, then the combiner
} Stage;

// The buffer of an edge belongs to its reader.
typedef struct {
  int from, to;
  const Operand *operand;             // as the reader sees it; NULL if that is a store
  int port;                           // which of the reader's inputs it is
  bool is_carried;                    // into the next trip of the loop
  double bytes;                       // in a trip
  double pieces, halo, window, limit; // as in Operand; the buffer never needs more than `limit`
  int pinned_depth;

  Banking banking;
  int conflict;  // cycles for one vector access
  double stream; // vectors that one copy reads in a firing
  int streams;   // different ones, over the copies
  double held;   // bytes
  int pmus;

  int leg_hops[2], hops; // into its PMUs, and on to the reader
  int64_t forward, backward, slack, depth;
  Numbers units;
} Edge;

typedef struct {
  UnitKind kind;
  int stage, site; // the site is -1 until it is placed
  int net;         // that it sends on, or -1
} Unit;

// A unit that a net serves. The edge is -1 within a stage.
typedef struct {
  int unit, edge, leg, hops;
  int64_t bytes; // in a firing
} End;

// A link of a route, in the direction of the data.
typedef struct {
  int from, to;
  int64_t bytes;
} Hop;

typedef LIST(Hop) Path;

// A tree from the hub out to its ends, or from those in to the hub.
typedef struct {
  int hub;
  bool is_inward;
  int64_t bytes; // through the hub in a firing
  LIST(End) ends;
  Path path;
} Net;

// Two units that the placer should keep close.
typedef struct {
  int a, b;
} Wire;

typedef struct {
  const Design *design;
  int first, end;     // its tasks
  const Region *loop; // that stays on the chip, or NULL
  double runs;        // how often the chip is set up for it
  const char *cut_reason;
  bool reconfigures;

  LIST(Stage) stages;    // writers before readers
  LIST(Edge) edges;      // in the order of their readers, then those that are carried
  int forward_edges;     // the others are carried
  double most_firings;   // in a trip, with the smallest tiles that its edges allow
  double largest_window; // of those that graph.c could make smaller
  double trip_bytes, once_bytes;

  int64_t firings; // in a trip
  Ratio stage_ii, ii;
  int needs[UNIT_KINDS];
  double steady_cycles, fill_cycles, trip_cycles, cycles; // the first two and the last are a run's

  bool is_routed;
  LIST(Unit) units;
  LIST(Net) nets;
  LIST(Wire) wires;
  int64_t greedy_wire, annealed_wire, least_wire; // no placement has less than the last
} Section;

static inline double trips_of(const Section *s) { return s->loop ? s->loop->trips : 1; }
static inline bool has_carried_edges(const Section *s) { return s->edges.count > s->forward_edges; }

// ---- graph.c
// Fills in the stages and edges. A window of a tensor in DRAM is tiled down to `window_limit`.
void build_graph(Arena *arena, const Workload *workload, double window_limit, Section *s);

// ---- search.c
typedef struct {
  int units[UNIT_KINDS]; // the most that it may take
  bool is_rough;         // try fewer designs
} Budget;

// Builds the graph and finds its fastest design. If none fits, gives false, and leaves the needs of
// the smallest.
bool design_section(Arena *arena, const Workload *workload, Budget budget, Section *s);

// ---- cost.c
// Sets the tile, with one copy of each stage.
void set_firings(Section *s, int64_t firings);
// Gives each stage the fewest copies that bring it down to that II, if any do.
void set_copies(Section *s, double target);
// Works out all that follows from the copies, and from the routes once there are some.
void cost_section(Section *s);

// ---- banks.c
const char *banking_name(Banking banking);

void choose_banking(const Design *design, Edge *edge);
// The PMUs that hold that many bytes in the edge's mode.
int pmus_to_hold(const Chip *chip, const Edge *edge, double bytes);

// ---- tokens.c
// From latencies and hops: the delays and the start times.
void find_starts(Section *s);
// From those and each stage's II: the depths, and the pipeline's II.
void find_depths(Section *s);
// The next trip waits for a carried edge firing by firing only if a trip is one firing.
static inline int timed_edges(const Section *s) {
  return s->firings == 1 ? s->edges.count : s->forward_edges;
}

// ---- simulate.c
typedef struct {
  double ii;
  int64_t firings, cycles;
} Simulation;

Simulation simulate_section(const Section *s);

// ---- netlist.c, place.c, route.c
// Makes the units that are missing, and all the nets.
void build_netlist(Arena *arena, Section *s);
// Puts each unit that has no site as near as it can to its neighbours.
void place_greedily(Section *s);
void anneal(Section *s);
// Sets the paths, the hops and the network terms. Gives -1, or a site whose links are overused.
int route_nets(Arena *arena, Section *s);

#endif
