// Matrix units, as atoms of the contraction rule.
//
// The scheduler sizes a contraction's tile from the unit's MatrixPlan, and marks the operands that
// come through shared memory. Lowering then runs one loop for every unit: tiles of those operands
// arrive in rings of slots some steps ahead of their use, and the atom multiplies them.
//
// Every atom leaves its sums in one layout, so that what follows is ordinary code. Of 32 threads
// with consecutive numbers, a *warp*, thread t holds rows t / 4 + 8 * r and columns
// 2 * (t % 4) + 8 * c + {0, 1} of the warp's block.
#ifndef KILN_PASSES_MATRIX_H
#define KILN_PASSES_MATRIX_H

#include "passes/lower.h"

enum { WARP_THREADS = 32, ATOM_DEPTH = 16, PANEL_COLUMNS = 64, MAP_BYTES = 128 };
enum { CHUNK_BYTES = 16, MAX_OTHER_SHAPES = 5 };

#define NODES(...) ((Nodes){(Node *[]){__VA_ARGS__}, COUNT_OF(((Node *[]){__VA_ARGS__})), 0})

// A warp's block, and how many warps stand along each side of the tile.
typedef struct {
  int warp_rows, warp_columns, row_warps, column_warps;
  int slice; // values of the fold in a step
  int slots;
} TileShape;

// The tiles of one operand. Their columns run along the tensor's last dimension.
typedef struct {
  Node *read, *map;
  Node *side, *level; // the indices that it has from the result and from the fold
  int rows, columns, slots;
  bool along_fold; // its columns are the fold's
  int start;       // in bytes
  Nodes fetched;   // variables that hold the thread's part of the next tile, if registers do
} Ring;

// What a tensor has from the start of a ring's current tile on.
typedef struct {
  Node *rows, *columns; // i32, and negative past the end
  Node *stride;         // in elements, from row to row
} Window;

// A warp's block of sums.
typedef struct {
  int rows, columns;
  Node *first_row, *first_column; // of the block in the tile
  Nodes cells;                    // f32 or i32 variables, in the order of `cell_at`
  Nodes held;                     // the atom's own
} Sums;

// The left operand: a slot of a ring, or f32 values in the order of `cell_at`, still to be rounded.
typedef struct {
  const Ring *ring;
  Node *slot;
  Nodes values;
} Factor;

typedef struct Matrices Matrices;

typedef struct {
  TileShape product;
  TileShape attention; // its columns are the most that the second product may have
  TileShape other_products[MAX_OTHER_SHAPES], other_attentions[MAX_OTHER_SHAPES]; // for a tuner
  int few_warps; // if not zero, attention's, for narrow heads and for windows
  int lag;       // products that may be unfinished when `multiply` returns
  bool uses_maps;
  int block_keys;             // if not zero, attention's sums are blocked by this many keys
  int row_padding;            // bytes after each row of a tile
  int side, subgroup_threads; // of cooperative matrices

  // Called once, when the rings have their places. Gives them memory.
  void (*open)(Matrices *m);
  // Starts copying a tile of each ring, at the current values of their indices, if `wanted`.
  void (*feed)(Matrices *m, Ring *const *rings, int count, Node *slot, Node *wanted);
  // Returns when that step's tiles have arrived. `pending` later steps have been fed.
  void (*await)(Matrices *m, Node *step, int slots, int pending);
  bool awaits_own_copies; // so that a barrier must follow `await`
  bool feeds_registers;   // so that one step is fed ahead, however many slots there are
  bool delays_values; // and attention's values are fed in their own step, behind the first product
  // If set, attention's loop is written twice: with `takes_shortcut` for where this holds, and
  // without.
  Node *(*has_shortcut)(Matrices *m);
  // If set, a cheaper maximum that passes over NaN. A row's sums still become NaN, but not its
  // peak.
  Node *(*raise)(Matrices *m, Node *peak, Node *score);
  // If set, the sums are the atom's own until they settle. This zeroes them, and `rescale`
  // multiplies each of the thread's rows by its scale.
  void (*clear)(Matrices *m, Sums *sums);
  void (*rescale)(Matrices *m, Sums *sums, Node *const *scales);
  // Adds a product over `depth` values of the fold to the sums, or with `is_first` replaces them.
  void (*multiply)(Matrices *m, Sums *sums, Factor a, Factor b, int depth, bool is_first);
  // Makes the cells hold all that has been multiplied.
  void (*settle)(Matrices *m, Sums *sums);
} MatrixPlan;

struct Matrices {
  Lowering *l;
  Ir *ir;
  const MatrixPlan *plan;
  Type type; // of the operands
  Ring rings[3];
  int ring_count, bytes;
  Node *memory, *base; // the atom's own
  Node *thread;
  bool has_queries; // the first ring is filled once, and stays
  bool takes_shortcut;
  struct Cooperation *own;
};

// For bytes, f16, bf16 or f32. Where the target has no matrix unit for the type, the plan is a
// plain one, whose `product` is all zero; or, for bytes, NULL.
const MatrixPlan *matrix_plan(const Compilation *c, Type type);
// The elements in 16 bits.
static inline int packing_of(Type type) { return 2 / type_bytes(type); }
int slot_bytes(const Matrices *m, const Ring *ring);
// The position in `cells` of a thread's element: its copy of the row and of the column, and its
// lane.
int cell_at(int columns, int row, int column, int lane);
// The dimension of the tensor that the tile's rows follow.
int row_dimension(Node *read, Node *row_index);
// The f32 value that a weight rounds to that type and widens again, or NULL if it does not.
Node *unrounded(Node *weight, Type type);
// The term of a fold over keys that multiplies values, or NULL.
static inline Node *term_with_values(const Node *over_keys) {
  return over_keys->op == OP_FOLD ? over_keys->args[1]
         : over_keys->count == 5  ? over_keys->args[4]
                                  : NULL;
}
Window window_of(Matrices *m, const Ring *ring);

// A loop over slices of `index`, each of which needs a tile of the rings first..end. The rings
// before those are filled once.
typedef struct {
  Matrices *m;
  Node *index, *lo, *steps;
  int first, end, slots, ahead;
  Node *counter;
} Stream;

// lower_matrices.c
Node *under_casts(Node *value);
int64_t step_of(Ir *ir, const Node *index);
// A product's operands, the one with the rows first.
void sort_operands(Ir *ir, Node *product, Node *operands[2]);
Matrices start_matrices(Lowering *l, Node *product);
Ring *add_ring(Matrices *m, Node *operand, Node *level, int slots);
Sums new_sums(Matrices *m, TileShape shape, int columns);
// The first of the two cells at the point that is being lowered, and their values.
int current_cell(Lowering *l, const Sums *sums, const Node *row, const Node *column);
Node *get_pair(Lowering *l, const Sums *sums, int cell);
// Opens the loop's body, with its step's tiles in place.
Stream open_stream(Matrices *m, Node *index, Node *lo, Node *hi, int first, int end, int lag);
void close_stream(Stream *s);
Node *slot_of(const Stream *s, Node *step);
Node *start_of(const Stream *s, Node *step);
void feed_rings(Stream *s, Node *step, int first, int end);

// These two, of which the second is lower_attention.c, remember their value at every point.
void lower_matrix_product(Lowering *l, Node *fold);
void lower_attention(Lowering *l, Node *over_keys);

// matrix_atoms.c
extern const MatrixPlan warp_matrices, wide_matrices;
void lower_describe(Lowering *l, Node *describe);

// register_feed.c
Node *as_word(Matrices *m, Node *value);
int row_chunks(const Matrices *m, const Ring *ring);
// The number in `memory`, as a u32, of a chunk of a tile's row.
Node *tile_chunk(Matrices *m, const Ring *ring, Node *slot, Node *row, Node *chunk);
// Copies the current tile to the ring's first slot.
void copy_tile(Matrices *m, const Ring *ring);
// Loads it into registers, and stores it from them. The last is a plan's `await`, for all such
// tiles.
void fetch_tile(Matrices *m, Ring *ring, Node *wanted);
void store_tile(Matrices *m, const Ring *ring, Node *slot);
void store_fetched(Matrices *m, Node *step, int slots, int pending);

// cooperative_atom.c
extern const MatrixPlan cooperative_matrices_16, cooperative_matrices_8;

// plain_atom.c
const MatrixPlan *plain_plan(const Target *target, Type type);

#endif
