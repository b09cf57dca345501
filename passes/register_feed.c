// Feeds rings by way of registers, where nothing copies to shared memory in the background. Each
// thread loads its 16-byte chunks of the next step before a product, and stores them after it.
//
// A tile's rows lie one after another. Padding makes each an odd number of chunks long, so that
// eight rows cover all the banks.
#include "passes/matrix.h"

enum { CHUNK_WORDS = CHUNK_BYTES / 4 };

Node *as_word(Matrices *m, Node *value) { return convert(m->ir, T_U32, value); }

int row_chunks(const Matrices *m, const Ring *ring) {
  return slot_bytes(m, ring) / ring->rows / CHUNK_BYTES;
}

Node *tile_chunk(Matrices *m, const Ring *ring, Node *slot, Node *row, Node *chunk) {
  Ir *ir = m->ir;
  Node *at = binary(ir, OP_ADD, binary_imm(ir, OP_MUL, as_word(m, row), row_chunks(m, ring)),
                    as_word(m, chunk));
  if (ring->slots > 1)
    at = binary(ir, OP_ADD, at,
                binary_imm(ir, OP_MUL, as_word(m, slot), slot_bytes(m, ring) / CHUNK_BYTES));
  return binary_imm(ir, OP_ADD, at, ring->start / CHUNK_BYTES);
}

// A thread's chunks of a tile: at one place in every `down`th row, from `row` on.
typedef struct {
  Node *row, *chunk;
  int down, count;
} Share;

static Share share_of(Matrices *m, const Ring *ring) {
  Ir *ir = m->ir;
  int across = ring->columns * type_bytes(m->type) / CHUNK_BYTES, down = m->l->threads / across;
  if (!down || ring->rows % down) bug("lower", "a tile does not divide among the threads");
  Node *thread = as_word(m, m->thread), *row = binary_imm(ir, OP_QUOTIENT, thread, across);
  if (across == 4) { // eight threads store at once, and rows four apart have no bank in common
    Node *turned = binary(ir, OP_OR, binary_imm(ir, OP_SHL, binary_imm(ir, OP_AND, row, 1), 2),
                          binary_imm(ir, OP_AND, binary_imm(ir, OP_SHR, row, 1), 3));
    row = binary(ir, OP_OR, binary_imm(ir, OP_AND, row, ~7), turned);
  }
  return (Share){row, binary_imm(ir, OP_REMAINDER, thread, across), down, ring->rows / down};
}

// Chunks past the end of the tensor are zero.
static Nodes load_chunks(Matrices *m, const Ring *ring, Node *wanted) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Share share = share_of(m, ring);
  int bytes = type_bytes(m->type);
  Window window = window_of(m, ring);
  Node *column = binary_imm(ir, OP_MUL, share.chunk, CHUNK_BYTES / bytes);
  Node *has_column = binary(ir, OP_LT, convert(ir, T_I32, column), window.columns);
  Node *rows_left = choose(ir, binary(ir, OP_AND, wanted, has_column),
                           binary(ir, OP_SUB, window.rows, convert(ir, T_I32, share.row)),
                           int_const(ir, T_I32, 0));
  Node *own = binary(ir, OP_ADD, binary(ir, OP_MUL, convert(ir, T_I64, share.row), window.stride),
                     convert(ir, T_I64, column));
  Node *from = address_of(l, tensor_of(ring->read)),
       *leap = binary(ir, OP_ADD, element_offset(l, ring->read), own);
  Nodes chunks = {0};
  for (int n = 0; n < share.count; n++, leap = times_imm(ir, window.stride, share.down)) {
    from = make(
        ir,
        (Node){.op = OP_OFFSET, .type = T_PTR, ARGS(from, binary_imm(ir, OP_MUL, leap, bytes))});
    Node *inside = binary(ir, OP_LT, int_const(ir, T_I32, (int64_t)n * share.down), rows_left);
    PUSH(l->arena, chunks,
         append(l, (Node){.op = OP_LOAD,
                          .type = T_U32,
                          .lanes = CHUNK_WORDS,
                          .imm = CHUNK_BYTES,
                          .kind = access_to(l, tensor_of(ring->read)),
                          ARGS(from, index_const(ir, 0), inside)}));
  }
  return chunks;
}

static void store_chunk(Matrices *m, const Ring *ring, Node *slot, int n, Node *value) {
  Ir *ir = m->ir;
  Share share = share_of(m, ring);
  Node *at = binary_imm(ir, OP_ADD, tile_chunk(m, ring, slot, share.row, share.chunk),
                        (int64_t)n * share.down * row_chunks(m, ring));
  append(m->l, (Node){.op = OP_STORE,
                      .lanes = CHUNK_WORDS,
                      .imm = CHUNK_BYTES,
                      ARGS(m->memory, binary_imm(ir, OP_MUL, at, CHUNK_WORDS), bool_const(ir, true),
                           value)});
}

void copy_tile(Matrices *m, const Ring *ring) {
  Nodes chunks = load_chunks(m, ring, bool_const(m->ir, true));
  for (int n = 0; n < chunks.count; n++)
    store_chunk(m, ring, index_const(m->ir, 0), n, chunks.items[n]);
}

void fetch_tile(Matrices *m, Ring *ring, Node *wanted) {
  Nodes chunks = load_chunks(m, ring, wanted);
  for (int n = 0; n < chunks.count; n++) {
    if (n < ring->fetched.count)
      set(m->l, ring->fetched.items[n], chunks.items[n]);
    else
      PUSH(m->l->arena, ring->fetched, new_variable(m->l, chunks.items[n], CHUNK_WORDS));
  }
}

void store_tile(Matrices *m, const Ring *ring, Node *slot) {
  for (int n = 0; n < ring->fetched.count; n++)
    store_chunk(m, ring, slot, n, get(m->l, ring->fetched.items[n]));
}

void store_fetched(Matrices *m, Node *step, int slots, int pending) {
  (void)pending;
  // The last step's tiles must be done with. Keys are, since delayed values have a barrier of their
  // own.
  bool is_staggered = m->ring_count == 3 && m->plan->delays_values;
  if (slots == 1 && !is_staggered) append(m->l, (Node){.op = OP_BARRIER});
  for (const Ring *ring = m->rings; ring < m->rings + m->ring_count - is_staggered; ring++)
    store_tile(m, ring, binary_imm(m->ir, OP_REMAINDER, as_word(m, step), slots));
}
