// What the files of the `lower` pass share.
//
// Lowering evaluates TILE expressions at a *point*: one copy of each index that is bound around
// them. It remembers each value by the node and the values of its indices, so what two points have
// in common is computed once. That alone turns a layout of 6 x 2 registers into a register tile.
// Conditions become masks. A loop tests once a step whether all its masks are full, and then runs a
// copy of its body in which they are known to be.
#ifndef KILN_PASSES_LOWER_H
#define KILN_PASSES_LOWER_H

#include "passes/facts.h"
#include "passes/layout.h"
#include "passes/statements.h"

// A block of LANE statements under construction.
typedef struct Scope {
  Nodes statements;
  const Facts *facts; // about LANE values
  bool is_open;
  struct Scope *outer;
} Scope;

// One thing that holds around the expression being lowered: a bound variable, or a condition.
typedef struct Frame {
  Node *variable;
  Node **values;    // for each copy
  Node **unclamped; // the same, but they may lie past the end
  Node *start;      // of the step, for all threads
  int copies, lanes, at;
  bool is_exact;    // every value is in the range
  bool is_clamped;  // values past the end repeat the last one, so that loads need no mask
  bool is_ragged;   // the range differs from point to point
  bool has_borders; // some steps inside the range may take the general copy of the body
  bool is_boundary; // the masks of outer frames do not apply

  Node *condition;
  bool truth;

  Node *mask; // of this frame and those around it, as of `mask_stamp`
  uint64_t mask_stamp;
  struct Frame *outer;
} Frame;

// Where a task of a megakernel first needs what other workers wrote: see lower_gates.c.
typedef struct {
  Node *write; // the first; NULL if the task has no gate
  Node *fold;  // if not NULL, the gate is in its first step
  Nodes chain; // the fold's indices
} Gate;

typedef struct {
  Compilation *c;
  Ir *ir;
  Arena *arena;
  Scope *scope;
  Frame *frame;
  uint64_t stamp; // changes with the point and with the scope
  Map memo, pairs;
  uint32_t pair_count;
  int epoch;     // changes when memory does
  bool can_fail; // some access is checked as it runs

  Map places;     // tensors to their addresses or variables; sizes and scalars to their values
  Map read;       // the tensors that the program reads
  Map aligned;    // the tensors whose addresses a branch around here has tested
  Map origins;    // for a tensor that swaps, the address that the first of its pair started with
  Map host_nodes; // the statements and loop counters of the host's routine

  // In a stage:
  Scope *host;
  Node *stage;
  Nodes folds;
  int threads;
  Nodes task_places; // the values of its indices, from the last
  Map written, volatility, runs;
  Map arrays;        // the shared memory that its parts take turns to use
  Map variables;     // the host's, to their values at the launch; and its own, to themselves
  Map failures;      // each `fail` whose report waits for the task's end, to its flag
  bool loads_freely; // on a GPU, in a stage without folds
  bool forwards;     // in a round of several steps, where each point has its elements to itself
  bool is_cold;      // in the general copy of a loop's body

  // In a megakernel:
  struct Worker *worker;
  Node *alive; // outside its tasks, a variable that turns false once the launch has failed
  struct Opening *opening; // in a phase whose tasks have gates
  int64_t copied_nodes;    // of openings, in the gates so far
  Gate gate;               // of the task, until it is passed
} Lowering;

// lower_values.c
Node *append(Lowering *l, Node prototype);
void open_scope(Lowering *l);
Node *close_scope(Lowering *l);
// Ends a scope as the `then` block of a branch.
void close_branch(Lowering *l, Node *condition);
Node *new_variable(Lowering *l, Node *initial, int lanes);
Node *get(Lowering *l, Node *variable);
void set(Lowering *l, Node *variable, Node *value);
Node *any_lane(Ir *ir, Node *mask);
Node *one_lane(Ir *ir, Node *value, int lane);
Node *vector_of(Ir *ir, Node **lanes, int count);
Node *iota(Ir *ir, Type type, int lanes);
Node *lower_value(Lowering *l, Node *node);
void report_failure(Lowering *l, const Node *failure, Node *reached);
void remember(Lowering *l, Node *node, Node *value);
uint64_t pair_key(Lowering *l, uint64_t a, uint64_t b);
// For the f32s of a LANE value, where they are known better than by a cast.
uint64_t widened_key(Lowering *l, const Node *value);
Node *recall(Lowering *l, uint64_t key);
void memorise(Lowering *l, uint64_t key, Node *value, bool is_volatile);
bool is_volatile(Lowering *l, Node *node);

// lower_points.c
enum { MAX_BUNDLE_FRAMES = 8 };

// The points over which an expression varies.
typedef struct {
  Frame *frames[MAX_BUNDLE_FRAMES];
  int saved[MAX_BUNDLE_FRAMES];
  int frame_count, count, lanes;
} Bundle;

// Of the node, or of everything if it is NULL.
Bundle bundle_of(Lowering *l, const Node *node);
// Moves to that point. Past the last, returns false and goes back to where the bundle was made.
bool visit_point(Lowering *l, Bundle *bundle, int point);
Frame *push_frame(Lowering *l, Frame frame);
Frame *push_value(Lowering *l, Node *variable, Node *value);
void pop_frame(Lowering *l);
Frame *frame_of(Lowering *l, const Node *variable);
// Whether each variable that the node uses has a frame.
bool is_bound(Lowering *l, const Node *node);
// What must be at least zero for the frame's value to be in its range. Gives how many there are.
int range_slacks(Lowering *l, Frame *frame, Node *slacks[2]);
Node *in_range(Lowering *l, Frame *frame);
// Where the program evaluates what stands in the frame.
Node *mask_at(Lowering *l, Frame *frame);
Node *store_mask(Lowering *l);
// A scalar that no lane is below, or above; NULL unless the lanes follow from their numbers.
Node *extreme_lane(Ir *ir, Node *value, bool greatest);
bool is_known(Lowering *l, Node *slack);
Node *at_least_zero(Lowering *l, Node *slack);

enum { CPU_LINE_BYTES = 64 };

// Where the lanes of one access lie.
typedef struct {
  Node *tensor, *base, *offset, *mask;
  Node *spacing; // between lanes; NULL for a gather
  int lanes, alignment;
  bool is_free;     // it may load anything inside the tensor
  bool is_streamed; // it stays out of the first cache
} Place;

// lower_memory.c
Place locate_read(Lowering *l, Node *read);
Access access_to(const Lowering *l, const Node *tensor);
Node *load_place(Lowering *l, Place p);
Node *address_of(Lowering *l, Node *tensor);
Node *element_offset(Lowering *l, Node *access);
Node *lower_read(Lowering *l, Node *read);
void lower_writes(Lowering *l, Nodes writes);

// lower_hints.c
// Asks for what follows a read, where the processor would not guess it.
void prefetch_ahead(Lowering *l, Node *read, Place p);
void prefetch_read(Lowering *l, Node *read);
// Whether what it loads should stay out of a GPU's first cache.
bool is_streamed(Lowering *l, Node *read, Place p);

// lower_strided.c. The loads give NULL where they do not apply.
Node *mix_lanes(Ir *ir, Nodes vectors, const int *numbers, int lanes);
Node *load_near_lanes(Lowering *l, Place p);
Node *load_transposed(Lowering *l, Node *read, Place p);
// Turns stores that between them fill whole vectors into stores of those vectors.
void join_strided_stores(Lowering *l, Place *places, Node **values, int total);

// lower_loops.c
typedef struct Loop {
  Node *index;
  Nodes contents; // what the steps evaluate
  bool is_innermost, is_scalar;
  bool interleaves; // its copies run as one long vector
  void (*step)(Lowering *l, void *context);
  // If set, it is called after each block of steps, with their number.
  void (*end_block)(Lowering *l, void *context, Node *steps);
  void *context;
} Loop;

enum { BLOCK_STEPS = 128 };

void run_loop(Lowering *l, Loop loop);
// The step from `start` of a loop that the caller runs, up to `hi` at most.
void run_one_step(Lowering *l, Loop loop, Node *start, Node *hi);

// find_interior.c
typedef struct {
  Nodes slacks;     // scalars that are all at least zero there; none if there is no interior
  bool has_borders; // some steps inside the range lie outside it
} Interior;

// For the step that is bound.
Interior find_interior(Lowering *l, const Loop *loop);

// lower_statements.c
void lower_statements(Lowering *l, Node *block);
Node *lower_loop(Lowering *l, Node *pick);

// lower_scans.c
// Comes before the `for` whose index the scans in it run along.
void start_running(Lowering *l, Node *loop);
// Lowers the scans in the writes at every point, in order, since each may advance only once.
void advance_scans(Lowering *l, Nodes writes);
Node *lower_running(Lowering *l, Node *running);

// lower_folds.c. The first two remember their value at every point.
void lower_fold(Lowering *l, Node *fold);
void lower_online(Lowering *l, Node *online);
// The peak to scale by, and the factor that takes a sum from an old peak to it.
Node *usable_peak(Ir *ir, Node *peak);
Node *rescaling(Ir *ir, Node *old_peak, Node *peak);
// Runs an `after`'s block, and gives its value's node.
Node *run_after(Lowering *l, Node *after);

// lower_balanced.c
void lower_balanced(Lowering *l, Node *fold);

// lower_reductions.c
enum { MAX_PARTS = 8, MAX_SUBGROUP = 128 };

// The state of a reduction at one point.
typedef struct {
  Node *parts[MAX_PARTS];
} Tuple;

typedef struct Reduction {
  int width;
  Combiner combiner;
  // NULL if each part is combined with its like.
  Tuple (*merge)(Ir *ir, const struct Reduction *reduction, Tuple a, Tuple b);
} Reduction;

// For a tuple of variables.
Tuple get_tuple(Lowering *l, const Reduction *r, Tuple variables);
void set_tuple(Lowering *l, const Reduction *r, Tuple variables, Tuple values);
Tuple merge_lanes(Ir *ir, const Reduction *reduction, Tuple tuple);
// Leaves every thread that shares the layout with the merged tuples.
void merge_threads(Lowering *l, const Reduction *reduction, Layout layout, Tuple *tuples,
                   int count);

Node *subgroup_size(Lowering *l);
// Shared memory that all who ask for the same may use, each between barriers of its own.
Node *shared_array(Lowering *l, Type type, int elements, int number);

// lower_held.c
// Remembers every read of a held tensor in the writes, at every point.
void gather_held(Lowering *l, Nodes writes);
Node *held_register(Lowering *l, const Node *write);

// lower_phases.c
void lower_megakernel(Lowering *l, Node *stage);
void lower_phase(Lowering *l, Node *phase);
// The worker's tasks of a stage.
void lower_share_of(Lowering *l, Node *stage);
void lower_check(Lowering *l, Node *require);
// Of the stages in a phase's statement that the workers share out.
Node *count_tasks(Lowering *l, Node *statement);
void wait_for_phase(Lowering *l, const Node *phase);

// lower_gates.c
// The wait and the statements of a phase, for a worker whose next task is that.
void lower_work(Lowering *l, Node *phase, Node *task, Node *attends);
Gate find_gate(Ir *ir, Node *stage);
// Each comes before the thing is lowered, and passes the task's gate if that is there.
void meet_writes(Lowering *l, Nodes writes);
void meet_step(Lowering *l, const Loop *loop);

// lower.c
Node *tasks_of(Lowering *l, Node *stage);
// Pushes a frame for each of the stage's indices.
void bind_task(Lowering *l, Node *stage, Node *task);
void lower_task(Lowering *l, Node *stage, Node *task);
// Goes back to the task, or the place between tasks, at which that copy was made.
void resume(Lowering *l, const Lowering *earlier);
// Lowers a block of the host's that runs when the condition holds, knowing what that says about the
// alignment of tensors and sizes.
Node *lower_knowing(Lowering *l, Node *condition, Node *statements);
void lower_host_statement(Lowering *l, Node *statement);

// plan_workspace.c
// Gives each tensor of that role that the program uses a place in the pool.
void plan_workspace(Lowering *l, Node *program, Role role, int pool);

#endif
