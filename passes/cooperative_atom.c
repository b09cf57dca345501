// The matrix unit that Vulkan offers: square matrices that a subgroup holds between its threads.
//
// Vulkan does not say which thread holds which element. So sums stay in matrices, and cross to and
// from the cells of passes/matrix.h in *blocks*, through a patch of shared memory that each warp
// has. A block is 16 rows, and one matrix wide for each of the warp's subgroups. Where a subgroup
// is a whole warp, attention first sends a block of distinct numbers that way. If every thread gets
// its own back, row by row, its elements are its cells, and it takes a shortcut past the patch.
#include "passes/matrix.h"

enum { BLOCK_ROWS = 16, WARP_CELLS = 8 };

typedef struct Cooperation {
  Node *patches;
  Nodes queries; // matrices, by row and then by depth
} Cooperation;

static int side_of(const Matrices *m) { return m->plan->side; }
static int subgroups_of(const Matrices *m) { return WARP_THREADS / m->plan->subgroup_threads; }
static int block_columns(const Matrices *m) { return side_of(m) * subgroups_of(m); }
static Node *word_of(Matrices *m, int64_t value) { return int_const(m->ir, T_U32, value); }

// (thread / every) % count * scale
static Node *thread_digit(Matrices *m, int every, int count, int scale) {
  Node *number = binary_imm(m->ir, OP_QUOTIENT, as_word(m, m->thread), every);
  if (count == 1) return word_of(m, 0);
  return binary_imm(m->ir, OP_MUL, binary_imm(m->ir, OP_REMAINDER, number, count), scale);
}

// Where the subgroup's matrix starts in a block.
static Node *own_column(Matrices *m) {
  return thread_digit(m, m->plan->subgroup_threads, subgroups_of(m), side_of(m));
}

static void run(Matrices *m, Instruction kind, Nodes args) {
  append(m->l, (Node){.op = OP_INSTRUCTION,
                      .kind = kind,
                      .imm = side_of(m),
                      .args = args.items,
                      .count = args.count});
}

static Node *new_matrix(Matrices *m, MatrixUse use) {
  return make(m->ir,
              (Node){.op = OP_VARIABLE, .type = use == MATRIX_SUMS ? T_F32 : m->type, .imm = use});
}

static Node *plain_variable(Matrices *m, Type type) {
  return make(m->ir, (Node){.op = OP_VARIABLE, .type = type});
}

static Node *in_all_threads(Matrices *m, Node *condition) {
  Node *all = plain_variable(m, T_BOOL);
  run(m, INSTRUCTION_SUBGROUP_ALL, NODES(all, condition));
  return get(m->l, all);
}

// ---- Blocks, through a warp's patch ----

static void meet_warp(Matrices *m) {
  if (subgroups_of(m) == 1)
    run(m, INSTRUCTION_SUBGROUP_BARRIER, (Nodes){0});
  else
    append(m->l, (Node){.op = OP_BARRIER});
}

// In chunks. Eight spare columns keep the rows' pairs of cells on different banks.
static int patch_pitch(const Matrices *m, Type type) {
  return (block_columns(m) + 8) * type_bytes(type) / CHUNK_BYTES;
}

static Node *patch_start(Matrices *m) {
  return thread_digit(m, WARP_THREADS, m->l->threads / WARP_THREADS,
                      BLOCK_ROWS * patch_pitch(m, T_F32));
}

// The first word of the thread's pair of cells number `pair` of a block.
static Node *pair_word(Matrices *m, Type type, int pair) {
  Ir *ir = m->ir;
  int row_words = patch_pitch(m, type) * CHUNK_BYTES / 4, words = type_bytes(type) / 2;
  Node *own = binary(ir, OP_ADD, thread_digit(m, 4, 8, row_words), thread_digit(m, 1, 4, words));
  own = binary(ir, OP_ADD, own, binary_imm(ir, OP_MUL, patch_start(m), CHUNK_BYTES / 4));
  return binary_imm(ir, OP_ADD, own, pair % 2 * 8 * row_words + pair / 2 * 4 * words);
}

// A subgroup has one column of a block's matrices of sums, and all those of a left operand.
static int matrices_in_block(const Matrices *m, MatrixUse use) {
  return BLOCK_ROWS / side_of(m) * (use == MATRIX_SUMS ? 1 : subgroups_of(m));
}

// They are counted down the rows first.
static void move_matrices(Matrices *m, Instruction kind, Node *const *matrices) {
  Ir *ir = m->ir;
  MatrixUse use = matrices[0]->imm;
  Type type = matrices[0]->type;
  int side = side_of(m), down = BLOCK_ROWS / side, pitch = patch_pitch(m, type),
      per_chunk = CHUNK_BYTES / type_bytes(type);
  Node *start = patch_start(m);
  if (use == MATRIX_SUMS)
    start = binary(ir, OP_ADD, start, binary_imm(ir, OP_QUOTIENT, own_column(m), per_chunk));
  for (int n = 0; n < matrices_in_block(m, use); n++) {
    Node *at = binary_imm(ir, OP_ADD, start, n % down * side * pitch + n / down * side / per_chunk);
    run(m, kind, NODES(matrices[n], m->own->patches, at, word_of(m, pitch), word_of(m, false)));
  }
}

static void send_cells(Matrices *m, Node *const *values, Node *const *matrices) {
  Ir *ir = m->ir;
  Type type = matrices[0]->type;
  int per_word = 4 / type_bytes(type);
  for (int n = 0; n < block_columns(m) / 2; n += per_word) {
    Node *word = word_of(m, 0);
    for (int k = 0; k < per_word; k++) {
      Node *bits = bitcast(ir, unsigned_type(type_bytes(type)), convert(ir, type, values[n + k]));
      word = binary(ir, OP_OR, word, binary_imm(ir, OP_SHL, as_word(m, bits), 16 * k));
    }
    Node *at = binary_imm(ir, OP_ADD, pair_word(m, type, n / 2), n % 2);
    append(m->l, (Node){.op = OP_STORE, ARGS(m->own->patches, at, bool_const(ir, true), word)});
  }
  meet_warp(m);
  move_matrices(m, INSTRUCTION_MATRIX_LOAD, matrices);
  meet_warp(m);
}

static void receive_cells(Matrices *m, Node *const *cells, Node *const *matrices) {
  Ir *ir = m->ir;
  move_matrices(m, INSTRUCTION_MATRIX_STORE, matrices);
  meet_warp(m);
  for (int n = 0; n < block_columns(m) / 2; n++) {
    Node *at = binary_imm(ir, OP_ADD, pair_word(m, T_F32, n / 2), n % 2);
    Node *word = append(
        m->l,
        (Node){.op = OP_LOAD, .type = T_U32, ARGS(m->own->patches, at, bool_const(ir, true))});
    set(m->l, cells[n], bitcast(ir, T_F32, word));
  }
  meet_warp(m);
}

// ---- Blocks, where elements are cells ----

// Elements go along the rows, and cells down the columns of pairs.
static int cell_of_element(int n) { return cell_at(16, n / 4, n / 2 % 2, n % 2); }

static Node *probe(Matrices *m, MatrixUse use) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Node *matrix = new_matrix(m, use), *numbers[WARP_CELLS], *length = plain_variable(m, T_U32);
  Nodes args = one_node(ir, matrix);
  for (int n = 0; n < WARP_CELLS; n++) { // below 256, and so exact as a bf16
    numbers[n] =
        convert(ir, T_F32, binary_imm(ir, OP_ADD, thread_digit(m, 1, WARP_THREADS, WARP_CELLS), n));
    PUSH(l->arena, args, plain_variable(m, matrix->type));
  }
  send_cells(m, numbers, &matrix);
  run(m, INSTRUCTION_MATRIX_LENGTH, NODES(matrix, length));
  Node *fits = binary_imm(ir, OP_EQ, get(l, length), WARP_CELLS), *same = bool_const(ir, true);
  Node *result = new_variable(l, bool_const(ir, false), 1);
  open_scope(l);
  run(m, INSTRUCTION_MATRIX_SPLIT, args);
  for (int n = 0; n < WARP_CELLS; n++) {
    Node *element = convert(ir, T_F32, get(l, args.items[1 + n]));
    same = binary(ir, OP_AND, same, binary(ir, OP_EQ, element, numbers[cell_of_element(n)]));
  }
  set(l, result, in_all_threads(m, same));
  close_branch(l, fits);
  return get(l, result);
}

static Node *elements_are_cells(Matrices *m) {
  Node *of_sums = probe(m, MATRIX_SUMS);
  return binary(m->ir, OP_AND, of_sums, probe(m, MATRIX_LEFT));
}

static void cross_directly(Matrices *m, Node *const *cells, Node *matrix, bool to_matrix) {
  Nodes args = one_node(m->ir, matrix);
  for (int n = 0; n < WARP_CELLS; n++) {
    Node *cell = cells[cell_of_element(n)];
    PUSH(m->l->arena, args, to_matrix ? convert(m->ir, matrix->type, cell) : cell);
  }
  run(m, to_matrix ? INSTRUCTION_MATRIX_FILL : INSTRUCTION_MATRIX_SPLIT, args);
}

// Makes matrices of f32 values, or sets f32 variables from matrices. Both go block by block.
static void cross(Matrices *m, Nodes cells, Nodes matrices, bool to_matrices) {
  int each = matrices_in_block(m, matrices.items[0]->imm), block_cells = block_columns(m) / 2;
  for (int n = 0; n < matrices.count / each; n++) {
    Node **block = cells.items + n * block_cells;
    if (m->takes_shortcut)
      cross_directly(m, block, matrices.items[n], to_matrices);
    else
      (to_matrices ? send_cells : receive_cells)(m, block, matrices.items + n * each);
  }
}

// ---- The atom ----

static Nodes new_matrices(Matrices *m, MatrixUse use, int rows, int columns) {
  int count = rows / BLOCK_ROWS * (columns / block_columns(m)) * matrices_in_block(m, use);
  Nodes matrices = {NEW(m->l->arena, Node *, count), count, 0};
  FOR_EACH (matrix, matrices) *matrix = new_matrix(m, use);
  return matrices;
}

// Of matrices in the order of their blocks, with `across` side by side.
static Node *matrix_at(const Matrices *m, Nodes matrices, int across, int row, int column) {
  int down = BLOCK_ROWS / side_of(m);
  return matrices.items[(row / down * across + column) * down + row % down];
}

static void clear_sums(Matrices *m, Sums *sums) {
  if (!sums->held.count) sums->held = new_matrices(m, MATRIX_SUMS, sums->rows, sums->columns);
  FOR_EACH (matrix, sums->held)
    run(m, INSTRUCTION_MATRIX_FILL, NODES(*matrix, real_const(m->ir, T_F32, 0)));
}

// Loads the matrix that starts at `first + side` along the result, and at `k` along the fold.
static void load_matrix(Matrices *m, Node *matrix, Factor f, Node *first, int side, int k) {
  Ir *ir = m->ir;
  const Ring *ring = f.ring;
  int per_chunk = CHUNK_BYTES / type_bytes(m->type), pitch = row_chunks(m, ring);
  Node *zero = word_of(m, 0);
  Node *start = ring->along_fold ? tile_chunk(m, ring, f.slot, first, zero)
                                 : tile_chunk(m, ring, f.slot, zero,
                                              binary_imm(ir, OP_QUOTIENT, first, per_chunk));
  int further = ring->along_fold ? side * pitch + k / per_chunk : k * pitch + side / per_chunk;
  bool by_columns = ring->along_fold == (matrix->imm == MATRIX_RIGHT);
  run(m, INSTRUCTION_MATRIX_LOAD,
      NODES(matrix, m->memory, binary_imm(ir, OP_ADD, start, further), word_of(m, pitch),
            word_of(m, by_columns)));
}

static bool holds_queries(const Matrices *m, const Ring *ring) {
  return m->has_queries && ring == m->rings;
}

// Queries only pass through shared memory, before the other rings need it.
static void open_cooperation(Matrices *m) {
  Ir *ir = m->ir;
  int passing = holds_queries(m, m->rings) ? m->rings[1].start : 0, bytes = m->bytes - passing;
  for (int n = 1; n < m->ring_count; n++) m->rings[n].start -= passing;
  if (bytes < passing) bytes = passing;
  int patches = m->l->threads / WARP_THREADS * BLOCK_ROWS * patch_pitch(m, T_F32) * CHUNK_BYTES;
  m->memory = make(ir, (Node){.op = OP_SHARED, .type = T_U32, .imm = bytes / 4, .name = "tiles"});
  m->own = NEW(m->l->arena, Cooperation, 1);
  m->own->patches =
      make(ir, (Node){.op = OP_SHARED, .type = T_U32, .imm = patches / 4, .name = "patches"});
}

static void hold_queries(Matrices *m, const Ring *ring) {
  TileShape shape = m->plan->attention;
  int side = side_of(m), depth = ring->along_fold ? ring->columns : ring->rows;
  Node *first = thread_digit(m, WARP_THREADS, shape.row_warps, shape.warp_rows);
  m->own->queries = new_matrices(m, MATRIX_LEFT, shape.warp_rows, depth);
  copy_tile(m, ring);
  append(m->l, (Node){.op = OP_BARRIER});
  for (int row = 0; row < shape.warp_rows; row += side)
    for (int k = 0; k < depth; k += side)
      load_matrix(m, matrix_at(m, m->own->queries, depth / side, row / side, k / side),
                  (Factor){ring}, first, row, k);
  append(m->l, (Node){.op = OP_BARRIER});
}

static void feed_matrices(Matrices *m, Ring *const *rings, int count, Node *slot, Node *wanted) {
  (void)slot;
  for (int n = count - 1; n >= 0; n--) {
    if (holds_queries(m, rings[n]))
      hold_queries(m, rings[n]);
    else
      fetch_tile(m, rings[n], wanted);
  }
}

static void multiply_matrices(Matrices *m, Sums *sums, Factor a, Factor b, int depth,
                              bool is_first) {
  int side = side_of(m), across = sums->columns / block_columns(m), deep = depth / side;
  bool is_held = holds_queries(m, a.ring);
  Nodes left = is_held ? m->own->queries : new_matrices(m, MATRIX_LEFT, sums->rows, depth);
  if (!a.ring) cross(m, a.values, left, true);
  if (is_first) clear_sums(m, sums);
  Node *first_column = binary(m->ir, OP_ADD, as_word(m, sums->first_column), own_column(m));
  for (int k = 0; k < deep; k++) {
    for (int row = 0; a.ring && !is_held && row < sums->rows / side; row++)
      load_matrix(m, matrix_at(m, left, deep, row, k), a, as_word(m, sums->first_row), row * side,
                  k * side);
    for (int column = 0; column < across; column++) {
      Node *right = new_matrix(m, MATRIX_RIGHT);
      load_matrix(m, right, b, first_column, column * block_columns(m), k * side);
      for (int row = 0; row < sums->rows / side; row++)
        run(m, INSTRUCTION_MATRIX_MULTIPLY,
            NODES(matrix_at(m, sums->held, across, row, column), matrix_at(m, left, deep, row, k),
                  right));
    }
  }
}

static void settle_matrices(Matrices *m, Sums *sums) { cross(m, sums->cells, sums->held, false); }

static void rescale_matrices(Matrices *m, Sums *sums, Node *const *scales) {
  int width = block_columns(m), across = sums->columns / width, rows = sums->rows / 8;
  Nodes values = {NEW(m->l->arena, Node *, rows * width / 4), rows * width / 4, 0};
  for (int row = 0; row < rows; row++)
    for (int n = 0; n < width / 4; n++)
      values.items[cell_at(width, row, n / 2, n % 2)] = scales[row];
  Nodes factors = new_matrices(m, MATRIX_SUMS, sums->rows, width);
  cross(m, values, factors, true);
  for (int row = 0; row < sums->rows / side_of(m); row++)
    for (int column = 0; column < across; column++)
      run(m, INSTRUCTION_MATRIX_SCALE,
          NODES(matrix_at(m, sums->held, across, row, column), factors.items[row]));
}

static Node *raise_peak(Matrices *m, Node *peak, Node *score) {
  Node *greater = plain_variable(m, T_F32);
  run(m, INSTRUCTION_NUMBER_MAX, NODES(greater, peak, score));
  return get(m->l, greater);
}

#define COOPERATIVE_HOOKS                                                                          \
  .row_padding = CHUNK_BYTES, .open = open_cooperation, .feed = feed_matrices,                     \
  .await = store_fetched, .awaits_own_copies = true, .feeds_registers = true,                      \
  .delays_values = true, .raise = raise_peak, .clear = clear_sums, .multiply = multiply_matrices,  \
  .rescale = rescale_matrices, .settle = settle_matrices

// Each fits in 48 KiB. Tuned on an H100.
const MatrixPlan cooperative_matrices_16 = {
    .product = {64, 64, 2, 2, .slice = 64, .slots = 1},
    .attention = {16, 128, 8, 1, .slice = 64, .slots = 1},
    .other_products = {{64, 64, 2, 2, 32, 1}, {64, 64, 2, 4, 32, 1}, {64, 32, 2, 2, 64, 1}},
    .other_attentions = {{16, 128, 4, 1, 64, 1}},
    .side = 16,
    .subgroup_threads = 32,
    .has_shortcut = elements_are_cells,
    COOPERATIVE_HOOKS,
};

// Each fits in 32 KiB.
const MatrixPlan cooperative_matrices_8 = {
    .product = {32, 32, 2, 2, .slice = 32, .slots = 2},
    .attention = {16, 128, 4, 1, .slice = 32, .slots = 1},
    .side = 8,
    .subgroup_threads = 8,
    COOPERATIVE_HOOKS,
};
