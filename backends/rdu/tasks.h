// What the mapper needs to know of an INDEX kernel whose sizes are fixed. A task is one loop nest:
// a statement, or a reduction taken out of one. Counts are doubles, since a range that depends on
// another index counts at its mean length.
#ifndef KILN_BACKENDS_RDU_TASKS_H
#define KILN_BACKENDS_RDU_TASKS_H

#include "ir/kernel.h"

// What is taken for a count that data decides.
enum { ASSUMED_TRIPS = 16 };
enum { MAX_TASKS = 4096 };

enum {
  ASSUMES_GATHER = 1 << 0,
  ASSUMES_SCATTER = 1 << 1,
  ASSUMES_RAGGED = 1 << 2,
  ASSUMES_MEAN_RANGE = 1 << 3,
  ASSUMES_TRIPS = 1 << 4,
  ASSUMES_BOTH_ARMS = 1 << 5,
  ASSUMES_SYSTOLIC = 1 << 6,
};

typedef struct {
  Node *index;
  double length;
} Loop;

// A task's accesses to one tensor, at subscripts that differ only by constants.
typedef struct {
  Node *tensor;
  LIST(Nodes) taps; // the subscripts of each
  int tap_rows;     // how many differ before the last subscript
  bool updates;     // it is the target of `+=`, `max=` or `min=`

  double elements;   // distinct ones, in one run of the task
  double visits;     // elements that each tap asks for
  double dram_bytes; // the bursts that cover those elements
  uint64_t region;   // equal for operands that cover the same elements

  // The task goes through the tensor's memory in this many pieces, in order, and needs `halo`
  // more of them at a time than one. The window is the bytes that it must have at hand.
  double pieces, halo, window;
  Node *first_loop; // the outermost index within a piece, or NULL

  int64_t stride, diagonal_stride; // from lane to lane, in elements
  bool is_indirect;                // data picks the elements
  bool has_random_lanes;           // and a different place for each lane
  bool moves;                      // it is another region on each trip of the loop around
  bool is_shared;                  // the task's copies all read the same elements
} Operand;

typedef struct {
  const char *name, *op;
  Loc loc;
  const Node *write; // NULL for a reduction that was taken out
  LIST(Loop) loops;  // outermost first; lanes take the last
  int outer_loops;   // the others are reduced
  double points;
  double serial_steps; // at each point, of loops inside scalar functions; 0 if there are none
  int ops, functions;  // a function is a division, a root, or the like of `exp`
  int value_bytes;     // of its widest operand
  bool reduces, is_fill;
  unsigned assumptions;

  LIST(Operand) inputs;
  Operand output;
  bool covers_output; // no older value of the tensor is left
  int last_reader;    // of what it writes; INT_MAX if a later trip of a loop may read it
  int overwriter;     // the next task that covers its tensor; INT_MAX if none does

  // A contraction is `batches` products of m x k and k x n. Otherwise m is 0.
  double batches, m, n, k;
  Node *split; // the index that its copies share out, or NULL
  double split_length;
} Task;

// The tasks first..end: the whole program, or a loop's body.
typedef struct Region {
  Loc loc;
  double trips;
  int first, end;
  LIST(struct Region *) loops;
} Region;

typedef struct {
  LIST(Task) tasks;
  Region whole;
  unsigned assumptions; // about its control flow
} Workload;

// Returns false after reporting an error, such as a size that is left open.
bool find_tasks(Arena *arena, const Kernel *kernel, int burst_bytes, Diags *diags, Workload *out);

// ---- operands.c
// Fills in what follows from a task's loops and its operands' taps.
void study_operands(Ir *ir, Task *task, int burst_bytes);
// Whether a subscript names the index.
bool operand_uses(Arena *arena, const Operand *operand, const Node *index);

// ---- lengths.c
// The mean of an integer expression over its indices; NaN if data decides it. `open` gets a scalar
// input that it needs.
double mean_value(Node *value, Node **open);
double mean_length(Node *index, Node **open);
double mean_extent(Node *tensor, int axis);

#endif
