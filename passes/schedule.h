// What the files of the `schedule` pass share.
//
// A *group* is the statements of one stage. Its *axes* are indices of its last statement, the root,
// and each task takes one tile of them. Every other member computes just the region that the tile
// needs. A schedule is then a tile size for each axis and a layout for each index.
#ifndef KILN_PASSES_SCHEDULE_H
#define KILN_PASSES_SCHEDULE_H

#include "passes/folds.h"
#include "passes/judge.h"
#include "passes/layout.h"
#include "passes/statements.h"

// An index covers its axis's tile, from `before` its start to `after` its end.
typedef struct {
  Node *axis; // NULL if the index keeps its whole range
  int64_t before, after;
} Tie;

typedef struct {
  Node *index;
  Layout layout;
} Choice;

typedef struct {
  Node *each;
  Tie *ties;   // for each of its indices
  Nodes order; // of its loops, outermost first; empty for the order written
  LIST(Choice) choices;
  Nodes hints;   // TILE statements that follow its writes
  Nodes prelude; // TILE statements that stand inside the loops over the axes, before the others
} Member;

typedef struct {
  LIST(Member) members; // in the order they run
  Nodes axes;
  Nodes locals; // tensors that only the members use
  bool has_atomics;
  // If the members were rewritten into one, their statements and locals as they were.
  Nodes fused, fused_locals;

  // The schedule.
  Node **tiles;       // for each axis
  Node *lane_axis;    // if set, local tensors have it innermost
  Node *short_length; // if set, indices of this length are too short for lanes
  Nodes long_lengths; // that a version has ruled out as such
  Node *sequence;     // if set, the counter of a loop that each task runs around its members
  Node *chunk;        // if set, each task takes one value of this axis
  Node *reversed;     // if set, the tasks take this axis from its end
  int threads;
  bool wants_narrow; // on a GPU, it spends enough on indices to be worth a form with narrow ones
  Nodes laned;  // on a GPU, the axis along which neighbouring threads run, if they run along one
  Nodes shared; // and the indices, such as those of its folds, that a point's threads share out
  Phrases moves;
} Group;

typedef enum { RULE_MATRICES = 1 << 0, RULE_SLICES = 1 << 1 } Rule;

typedef struct {
  Compilation *c;
  Ir *ir;
  const Target *target;
  bool is_fallback;  // a version for unusual sizes, where small code matters more than speed
  unsigned excluded; // the Rules that this version's sizes do not suit
  bool is_whole;     // in a megakernel, a version for a scalar whose folds are short
  Nodes prepare;
  Nodes swapped; // scalars that exchange their memory
} Scheduler;

// Whether the stages become opcodes of one kernel, which has one size of group and should stay
// small.
static inline bool makes_opcodes(const Scheduler *s) {
  return s->c->route == ROUTE_INTERPRETER || s->c->kernel->meta.ring;
}

static inline Member *root_of(const Group *g) { return &g->members.items[g->members.count - 1]; }

// group_statements.c
Group single_group(const Compilation *c, Node *each);
// Notes that `g` computes what `original` did, so that it is reported and priced as that.
void stand_in_for(Ir *ir, Group *g, const Group *original);
// Takes the statement at that position, and the producers that should join it, out of the block.
Group gather_group(Flow *flow, int position);
Tie tie_of(const Member *member, const Node *index);
Nodes statements_of(Ir *ir, const Group *g);
// The members, with each local tensor that needs no fold computed where it is read.
Nodes inline_plain_locals(Ir *ir, const Group *g);
// Past this, a statement that other members are inlined into takes too long to compile.
enum { MAX_GROUP_NODES = 2000 };
// Puts the values of those writes in place of the reads of their tensors.
Node *inline_writes(Ir *ir, Node *node, Nodes writes);
bool has_halo(const Group *g);

// choose_lanes.c
// The dimension of a tensor along which its elements lie side by side.
int fast_dimension(const Group *g, const Node *tensor);
// The indices along which vectors, or neighbouring threads, run best: one of the statement's, or
// the innermost of each of its innermost folds.
Nodes choose_lanes(Ir *ir, const Group *g, Node *each, int width);
// If the access strides far along `index`, another of the statement's along which it is
// consecutive.
Node *crossing_index(Ir *ir, const Group *g, Node *each, Node *access, Node *index);
// Whether it reads at a constant distance from the index.
bool has_neighbours(Ir *ir, Node *each, Node *index);
Node *running_index(Ir *ir, Node *each);
// Whether its target's last subscript follows the index.
bool is_written_along(Ir *ir, const Node *each, const Node *index);
// Whether different values of the index may run at once.
bool is_parallel(Ir *ir, const Group *g, Node *each, Node *index);
// The statement's indices, from that of its target's last dimension back.
Nodes innermost_first(Ir *ir, const Node *each);

// find_contraction.c
// A sum of products whose one operand uses `column` and not `row`, and the other the reverse.
typedef struct {
  FoldSite site;
  Node *column, *row;
  Node *column_operand, *row_operand;
  Node *product; // the site's operand, or the one arm of it that is not zero
  bool is_plain; // it is a sum, and `product` is just the one operand times the other
} Contraction;

// The condition under which the product counts, or NULL.
static inline Node *mask_of(const Contraction *c) {
  return c->product == c->site.operand ? NULL : c->site.operand->args[0];
}

// `columns` are the indices that may be the column, best first.
bool find_contraction(Ir *ir, Node *each, Nodes columns, Contraction *out);
// The same, where the terms may stand under a condition on the row or on the column.
bool find_masked_contraction(Ir *ir, Node *each, Nodes columns, Contraction *out);
// The same, for a CPU. The fold may be of any plain kind, its operands joined by other arithmetic
// than a product, and its terms under a condition that is alike for all columns.
bool find_loose_contraction(Ir *ir, Node *each, Nodes columns, Contraction *out);

// large_products.c
// Whether it is a product that a CPU runs best with nothing but elementwise work beside it.
bool is_large_product(const Compilation *c, Node *each);
// Whether it slides a window over one operand, and the other is weights that have the column.
bool convolves_with_columns(Ir *ir, const Contraction *c);
// Whether one subscript has both that index and one of the fold's.
bool slides_with_window(Ir *ir, const Contraction *c, Node *index);
// Makes the group that of its statement with one index in place of those, named as the last is.
void collapse_axes(Scheduler *s, Group *g, Nodes axes);
// Makes one index of all that serve a CPU's contraction as rows, such as an image's two, if it can.
bool collapse_rows(Scheduler *s, Group *g, const Contraction *c);
// Puts outermost in the chain the indices of a window, so that the inner loop is long and needs no
// test. A fixed window without a mask stays, to be unrolled.
bool move_window_outward(Ir *ir, Member *m, const Contraction *c);
// The rows of a register tile: `height`, or fewer if the last tile would be much emptier with it.
int fitted_height(Ir *ir, const Contraction *c, int height);
// Takes several terms in each step of a fold of fixed length, to save on the loop itself.
void unroll_terms(Scheduler *s, Member *m, const Contraction *c);

// build_stage.c
void choose_layout(Ir *ir, Member *member, Node *index, Layout layout);
void note_move(Ir *ir, Group *g, const char *move);
Node *build_stage(Scheduler *s, Group *g);
// The longest that the range gets, or else a guess at its usual length.
Node *longest_range(Ir *ir, const Node *index, Nodes around);
bool is_exactly_bounded(Ir *ir, const Node *index, Nodes around);
// How many times the statement's innermost operations run for one value of the axes.
Node *weight_of(Ir *ir, const Member *member);

// split_folds.c
// Statements that compute the same, with each long fold cut into chunks that run in parallel.
Nodes split_folds(const Scheduler *s, Node *each);
// The same, with that many terms in a chunk.
Nodes split_folds_by(const Scheduler *s, Node *each, Node *terms);
// Whether a CPU has a contraction in it, over one index, of operands that are not weights.
bool is_plain_product(const Scheduler *s, Node *each, Contraction *c);
// Whether a CPU would take vectors across the statement's points, and stride through its folds.
bool folds_columns(const Scheduler *s, Node *each);
// The producer, cut into the chunks of a fold over its rows; or NULL if a chunk needs other rows.
Node *in_chunks_of(Ir *ir, Node *producer, Node *fold, Node *chunks);

// outline_folds.c
Nodes outline_folds_in(Ir *ir, Nodes statements);

// tighten_ranges.c
// The `online`, over only the terms whose score no comparison with data makes -inf. That comparison
// must not use the indices.
Node *without_masked_scores(Ir *ir, Node *online, Nodes indices);

// settle_quotients.c
// Drops the checks that a test of the sizes can stand for, and gives that test; or NULL if none.
Node *settle_quotients(Ir *ir, Group *g);

// shift_deviations.c
// The statements, with each sum of squared deviations made to run beside its mean's sum.
Nodes shift_deviations_in(Compilation *c, Nodes statements);

// join_scalar_stages.c
void join_scalar_stages(Compilation *c);

// merge_softmax.c
Nodes merge_softmax_in(Compilation *c, Nodes statements);
// The group's root, with all its locals computed in one `online` fold; or NULL.
Node *fold_online(Ir *ir, const Group *g);

// schedule.c
// One version, or the other, or a branch between them. `then` is the usual version for the first
// function, and `otherwise` for the second.
typedef Nodes Version(Scheduler *s, Group *g);
Nodes branch_on_sizes(Scheduler *s, Group *g, Node *condition, const char *words, Version *then,
                      Version *otherwise);
Nodes branch_on_rare_sizes(Scheduler *s, Group *g, Node *condition, const char *words,
                           Version *then, Version *otherwise);
// Whether the statement has a fold for each element of a row, and so many more than the group has
// rows.
bool folds_along_row(const Group *g, const Node *each);
// The usual version, and one for few long rows.
Nodes tile_by_rows(Scheduler *s, Group *g);
Nodes schedule_statement(Scheduler *s, Node *each);
Nodes schedule_apart(Scheduler *s, Nodes statements);

// flatten_indices.c
// The statement, with one index for each two that run through all its tensors as one. Its first
// `kept` indices stay.
Node *flatten_indices(Ir *ir, Node *each, int kept, Nodes locals);

// vectorise.c
void vectorise(Scheduler *s, Group *g, Member *m);
// Vectors along an index of the statement, as many at once as suit it.
Layout vector_layout(const Scheduler *s, Node *each, Node *index);
// The statement's last index, if that is so short that a step should take all of it; or NULL.
Node *channel_of(Ir *ir, const Node *each);
// The order, with that index innermost if it can be.
Nodes moved_last(Ir *ir, Nodes order, Node *index);

// stage_operands.c
// Two statements that do the work of this one faster, or none.
Nodes stage_operands(const Scheduler *s, Node *each, const Contraction *c);

// tile_registers.c
// The last member that holds a contraction, or NULL.
Member *first_contraction(Scheduler *s, const Group *g, Contraction *c);
Nodes tile_with_registers(Scheduler *s, Group *g);

// tile_for_cpu.c and tile_for_gpu.c
Nodes tile_for_cpu(Scheduler *s, Group *g);
// A tile's length: `wanted` in whole steps, of which there is at least one, up to about `most`.
Node *multiple_of(Ir *ir, Node *wanted, int64_t step, int64_t most);
Nodes tile_for_gpu(Scheduler *s, Group *g);
Nodes tile_without(Scheduler *s, Group *g, Rule rule);
// Whether the accesses' tensors, and each of their rows, start at a whole vector.
Node *are_aligned(const Scheduler *s, Nodes accesses, int lanes);
// The statement, with its writes made only where the condition holds.
Node *only_when(Ir *ir, Node *statement, Node *condition);

// tile_for_worker.c
Nodes tile_for_worker(Scheduler *s, Group *g);
// Makes the megakernel need the condition, if it may. Returns whether the condition then holds.
bool assume_of_sizes(Scheduler *s, Node *condition);
// Makes `auto` take the form that is being scheduled only where the condition holds.
void prefer_sizes(Scheduler *s, Node *condition);

// tile_matrices.c
// Stages that use the matrix unit; empty if it has nothing to do in the group.
Nodes tile_matrices(Scheduler *s, Group *g);

// tile_contraction.c
// A stage for a GPU that takes the operands through shared memory; empty if there is none.
Nodes tile_contraction(Scheduler *s, Group *g);
// The tiles of that shape, as far as some hundreds; or NULL if the rows are a fold's.
Node *count_tiles(Ir *ir, const Group *g, const Contraction *c, int rows, int columns);
// Cuts the folds into chunks of that many terms. `tile` gives no stages for one that it cannot
// take.
Nodes tile_chunks(Scheduler *s, Group *g, Node *terms, Version *tile);
bool runs_along(Ir *ir, Node *operand, Node *index);

// tile_scatter.c
// For a statement with an `imm`.
Nodes tile_scatter(Scheduler *s, Group *g);

#endif
