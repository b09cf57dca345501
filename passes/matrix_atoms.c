// The two matrix units that take their operands from swizzled shared memory: a warp's, fed by each
// thread's own copies, and the wide one of four warps, fed by copies of whole boxes.
//
// A tile is a row of panels, 64 columns each; two bytes count as one column. A panel's rows are 128
// bytes, whose 16-byte chunks stand at their number XOR the row's number modulo 8, so that no
// access meets a bank twice.
#include "passes/matrix.h"

enum {
  ROW_BYTES = 2 * PANEL_COLUMNS,
  CHUNK = 8,
  SWIZZLE_BYTES = 8 * ROW_BYTES,
  SIGNAL_BYTES = 8,
  WIDE_ROWS = 64
};

static void issue(Matrices *m, Instruction kind, int64_t imm, Nodes variables, Nodes inputs) {
  Nodes args = joined(m->ir, variables, inputs);
  append(
      m->l,
      (Node){
          .op = OP_INSTRUCTION, .kind = kind, .imm = imm, .args = args.items, .count = args.count});
}

#define NONE ((Nodes){0})

static Node *word(Matrices *m, Node *value) { return convert(m->ir, T_U32, value); }
static Node *word_const(Matrices *m, int64_t value) { return int_const(m->ir, T_U32, value); }
static Node *offset_by(Matrices *m, Node *address, int64_t bytes) {
  return binary_imm(m->ir, OP_ADD, address, bytes);
}

// Issues an instruction that sets `count` words, and gives them.
static Nodes words_from(Matrices *m, Instruction kind, int count, Nodes inputs) {
  Nodes words = {0};
  for (int n = 0; n < count; n++)
    PUSH(m->l->arena, words, make(m->ir, (Node){.op = OP_VARIABLE, .type = T_U32}));
  issue(m, kind, m->type, words, inputs);
  FOR_EACH (variable, words) *variable = get(m->l, *variable);
  return words;
}

static int signs_of(Factor a, Factor b) {
  return (a.ring->read->type == T_I8) | (b.ring->read->type == T_I8) << 1;
}

// The signals follow the rings.
static void open_memory(Matrices *m) {
  int bytes = m->bytes + SWIZZLE_BYTES + 8 * SIGNAL_BYTES;
  m->memory =
      make(m->ir, (Node){.op = OP_SHARED, .type = T_U32, .imm = bytes / 4, .name = "tiles"});
  Node *address = words_from(m, INSTRUCTION_ADDRESS, 1, NODES(m->memory)).items[0];
  m->base = binary_imm(m->ir, OP_AND, offset_by(m, address, SWIZZLE_BYTES - 1), -SWIZZLE_BYTES);
}

static Node *slot_address(Matrices *m, const Ring *ring, Node *slot) {
  Node *within = ring->slots == 1 ? word_const(m, 0)
                                  : binary_imm(m->ir, OP_MUL, word(m, slot), slot_bytes(m, ring));
  return offset_by(m, binary(m->ir, OP_ADD, m->base, within), ring->start);
}

// Of a chunk in a tile. The row is `row + rows` and the chunk `chunk ^ chunks`: what differs
// between threads stays apart from what is constant, so that one address serves many accesses.
static Node *chunk_address(Matrices *m, const Ring *ring, Node *slot, Node *row, int rows,
                           Node *chunk, int chunks) {
  Ir *ir = m->ir;
  Node *panel = binary_imm(ir, OP_MUL, binary_imm(ir, OP_SHR, chunk, 3), ring->rows * ROW_BYTES);
  Node *place =
      binary_imm(ir, OP_XOR, binary_imm(ir, OP_AND, binary(ir, OP_XOR, chunk, row), 7), chunks % 8);
  Node *own = binary(ir, OP_ADD, binary(ir, OP_ADD, panel, binary_imm(ir, OP_MUL, row, ROW_BYTES)),
                     binary_imm(ir, OP_MUL, place, 16));
  return offset_by(m, binary(ir, OP_ADD, slot_address(m, ring, slot), own),
                   (chunks / 8 * ring->rows + rows) * ROW_BYTES);
}

static void copy_chunks(Matrices *m, const Ring *ring, Node *slot) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Node *tensor = tensor_of(ring->read), *base = address_of(l, tensor),
       *origin = element_offset(l, ring->read);
  int each = CHUNK * packing_of(m->type), across = ring->columns / each, down = l->threads / across;
  Node *row = binary_imm(ir, OP_DIV, m->thread, across),
       *chunk = binary_imm(ir, OP_MOD, m->thread, across);
  Window window = window_of(m, ring);
  Node *has_column =
      binary(ir, OP_LT, convert(ir, T_I32, times_imm(ir, chunk, each)), window.columns);
  for (int rows = 0; rows < ring->rows; rows += down) {
    Node *own_row = plus_imm(ir, row, rows);
    Node *inside =
        binary(ir, OP_AND, has_column, binary(ir, OP_LT, convert(ir, T_I32, own_row), window.rows));
    Node *element = binary(ir, OP_ADD, origin,
                           plus(ir, times(ir, own_row, window.stride), times_imm(ir, chunk, each)));
    Node *from = make(ir, (Node){.op = OP_OFFSET,
                                 .type = T_PTR,
                                 ARGS(base, binary_imm(ir, OP_MUL, element, type_bytes(m->type)))});
    Node *to = chunk_address(m, ring, slot, word(m, row), rows, word(m, chunk), 0);
    issue(m, INSTRUCTION_COPY, 0, NONE,
          NODES(to, from, choose(ir, inside, word_const(m, 16), word_const(m, 0))));
  }
}

static void feed_chunks(Matrices *m, Ring *const *rings, int count, Node *slot, Node *wanted) {
  open_scope(m->l);
  for (int n = 0; n < count; n++) copy_chunks(m, rings[n], slot);
  close_branch(m->l, wanted);
  issue(m, INSTRUCTION_COPY_COMMIT, 0, NONE, NONE);
}

static void await_chunks(Matrices *m, Node *step, int slots, int pending) {
  (void)step, (void)slots;
  issue(m, INSTRUCTION_COPY_WAIT, 0, NONE, NODES(word_const(m, pending)));
}

// A 16 x 16 block as four 8 x 8 ones. For the left operand the side varies first, and for the right
// one the fold.
static Nodes load_block(Matrices *m, Factor f, Node *first, int side, int k, bool is_left) {
  Ir *ir = m->ir;
  Node *lane = word(m, binary_imm(ir, OP_MOD, m->thread, WARP_THREADS)),
       *within = binary_imm(ir, OP_AND, lane, 7);
  Node *low = binary_imm(ir, OP_AND, binary_imm(ir, OP_SHR, lane, 3), 1),
       *high = binary_imm(ir, OP_SHR, lane, 4);
  Node *side_half = is_left ? low : high, *fold_half = is_left ? high : low, *address;
  if (f.ring->along_fold) {
    Node *row = binary(ir, OP_ADD, binary(ir, OP_ADD, word(m, first), within),
                       binary_imm(ir, OP_MUL, side_half, 8));
    address = chunk_address(m, f.ring, f.slot, row, side, fold_half, k / CHUNK);
  } else {
    Node *chunk = binary(ir, OP_ADD, binary_imm(ir, OP_SHR, word(m, first), 3), side_half);
    address = chunk_address(m, f.ring, f.slot,
                            binary(ir, OP_ADD, within, binary_imm(ir, OP_MUL, fold_half, 8)), k,
                            chunk, side / CHUNK);
  }
  return words_from(m, f.ring->along_fold ? INSTRUCTION_FRAGMENTS : INSTRUCTION_FRAGMENTS_T, 4,
                    NODES(address));
}

// The same block of a left operand that is held in registers.
static Nodes pack_block(Matrices *m, Factor f, int depth, int side, int k) {
  Nodes words = {0};
  for (int n = 0; n < 4; n++) {
    Node **pair = f.values.items + cell_at(depth, side / 8 + n % 2, k / 8 + n / 2, 0);
    words = joined(m->ir, words, words_from(m, INSTRUCTION_PACK, 1, NODES(pair[0], pair[1])));
  }
  return words;
}

static void multiply_in_warp(Matrices *m, Sums *sums, Factor a, Factor b, int depth,
                             bool is_first) {
  for (int n = 0; is_first && n < sums->cells.count; n++)
    set(m->l, sums->cells.items[n], int_const(m->ir, sums->cells.items[n]->type, 0));
  Nodes *left = NEW(m->l->arena, Nodes, sums->rows / 16);
  bool has_bytes = is_integer(m->type);
  for (int k = 0; k < depth / packing_of(m->type); k += ATOM_DEPTH) {
    for (int row = 0; row < sums->rows; row += 16)
      left[row / 16] = a.ring ? load_block(m, a, sums->first_row, row, k, true)
                              : pack_block(m, a, depth, row, k);
    for (int column = 0; column < sums->columns; column += 16) {
      Nodes right = load_block(m, b, sums->first_column, column, k, false);
      for (int n = 0; n < sums->rows / 8; n++) {
        Nodes cells = {sums->cells.items + cell_at(sums->columns, n / 2 * 2, column / 8 + n % 2, 0),
                       4, 0};
        issue(m, has_bytes ? INSTRUCTION_MULTIPLY_BYTES : INSTRUCTION_MULTIPLY,
              has_bytes ? signs_of(a, b) : (int)m->type, cells,
              joined(m->ir, left[n / 2], (Nodes){right.items + n % 2 * 2, 2, 0}));
      }
    }
  }
}

static void settle_in_warp(Matrices *m, Sums *sums) { (void)m, (void)sums; }

// All fit the 99 KiB that every such GPU can give a group.
const MatrixPlan warp_matrices = {
    .product = {64, 64, 2, 2, .slice = 64, .slots = 3},
    .attention = {16, 128, 4, 1, .slice = 64, .slots = 2},
    .other_products = {{64, 64, 2, 2, 64, 2}, {64, 64, 2, 4, 64, 2}},
    .other_attentions = {{16, 128, 8, 1, 64, 2}},
    .open = open_memory,
    .feed = feed_chunks,
    .await = await_chunks,
    .awaits_own_copies = true,
    .multiply = multiply_in_warp,
    .settle = settle_in_warp,
};

static Node *signal_address(Matrices *m, Node *slot) {
  return offset_by(
      m, binary(m->ir, OP_ADD, m->base, binary_imm(m->ir, OP_MUL, word(m, slot), SIGNAL_BYTES)),
      m->bytes);
}

static Node *is_first_thread(Matrices *m) { return binary_imm(m->ir, OP_EQ, m->thread, 0); }

static void open_signals(Matrices *m) {
  open_memory(m);
  open_scope(m->l);
  for (int slot = 0; slot < m->rings[m->ring_count - 1].slots; slot++)
    issue(m, INSTRUCTION_SIGNAL_START, 0, NONE, NODES(signal_address(m, index_const(m->ir, slot))));
  for (int n = 0; n < m->ring_count; n++)
    issue(m, INSTRUCTION_MAP_ACQUIRE, 0, NONE, NODES(address_of(m->l, m->rings[n].map)));
  close_branch(m->l, is_first_thread(m));
}

static void feed_boxes(Matrices *m, Ring *const *rings, int count, Node *slot, Node *wanted) {
  Lowering *l = m->l;
  int bytes = 0;
  for (int n = 0; n < count; n++) bytes += slot_bytes(m, rings[n]);
  open_scope(l);
  issue(m, INSTRUCTION_SIGNAL_EXPECT, 0, NONE,
        NODES(signal_address(m, slot), word_const(m, bytes)));
  for (int n = 0; n < count; n++) {
    const Ring *ring = rings[n];
    Nodes subscripts = subscripts_of(ring->read);
    for (int column = 0; column < ring->columns; column += PANEL_COLUMNS * packing_of(m->type)) {
      Nodes inputs = NODES(offset_by(m, slot_address(m, ring, slot),
                                     (int64_t)type_bytes(m->type) * column * ring->rows),
                           address_of(l, ring->map), signal_address(m, slot));
      for (int d = subscripts.count - 1; d >= 0; d--) {
        Node *at = plus_imm(m->ir, lower_value(l, subscripts.items[d]),
                            d == subscripts.count - 1 ? column : 0);
        inputs = joined(m->ir, inputs, NODES(convert(m->ir, T_I32, at)));
      }
      issue(m, INSTRUCTION_COPY_BOX, subscripts.count, NONE, inputs);
    }
  }
  close_branch(l, binary(m->ir, OP_AND, wanted, is_first_thread(m)));
}

static void await_boxes(Matrices *m, Node *step, int slots, int pending) {
  (void)pending;
  Node *turn = binary_imm(m->ir, OP_QUOTIENT, word(m, step), slots),
       *slot = binary_imm(m->ir, OP_REMAINDER, word(m, step), slots);
  issue(m, INSTRUCTION_SIGNAL_WAIT, 0, NONE,
        NODES(signal_address(m, slot), binary_imm(m->ir, OP_AND, turn, 1)));
}

// The unit's name for 16 values of the fold in a tile: the address, the bytes from panel to panel
// and from 8 rows to the next 8, each in units of 16, and the kind of swizzle.
static Node *descriptor(Matrices *m, Factor f, Node *first, int k) {
  Ir *ir = m->ir;
  const Ring *ring = f.ring;
  int panel = ring->rows * ROW_BYTES;
  Node *side =
      binary_imm(ir, OP_MUL, word(m, first), ring->along_fold ? ROW_BYTES : panel / PANEL_COLUMNS);
  Node *start = binary_imm(
      ir, OP_SHR,
      binary_imm(ir, OP_AND, binary(ir, OP_ADD, slot_address(m, ring, f.slot), side), 0x3ffff), 4);
  int64_t along =
      ring->along_fold ? k / PANEL_COLUMNS * panel + k % PANEL_COLUMNS * 2 : k * ROW_BYTES;
  int64_t fields = (int64_t)(ring->along_fold ? 1 : panel / 16) << 16 |
                   (int64_t)(SWIZZLE_BYTES / 16) << 32 | (int64_t)1 << 62;
  return binary_imm(ir, OP_OR,
                    convert(ir, T_U64, offset_by(m, start, along / 16 + (fields & UINT32_MAX))),
                    fields & ~(int64_t)UINT32_MAX);
}

static void multiply_wide(Matrices *m, Sums *sums, Factor a, Factor b, int depth, bool is_first) {
  Ir *ir = m->ir;
  Nodes *held = NEW(m->l->arena, Nodes, depth / ATOM_DEPTH);
  for (int k = 0; !a.ring && k < depth; k += ATOM_DEPTH)
    held[k / ATOM_DEPTH] = pack_block(m, a, depth, 0, k);
  Node *first_row = binary_imm(ir, OP_AND, sums->first_row, -WIDE_ROWS);
  issue(m, INSTRUCTION_WIDE_FENCE, 0, is_first ? NONE : sums->cells, NONE);
  for (int k = 0; k < depth / packing_of(m->type); k += ATOM_DEPTH) {
    Node *keeps = word_const(m, k || !is_first), *right = descriptor(m, b, sums->first_column, k),
         *turned = word_const(m, !b.ring->along_fold);
    if (a.ring && is_integer(m->type))
      issue(m, INSTRUCTION_WIDE_MULTIPLY_BYTES, signs_of(a, b), sums->cells,
            NODES(descriptor(m, a, first_row, k), right, keeps));
    else if (a.ring)
      issue(m, INSTRUCTION_WIDE_MULTIPLY, m->type, sums->cells,
            NODES(descriptor(m, a, first_row, k), right, keeps, word_const(m, !a.ring->along_fold),
                  turned));
    else
      issue(m, INSTRUCTION_WIDE_MULTIPLY_HELD, m->type, sums->cells,
            joined(ir, held[k / ATOM_DEPTH], NODES(right, keeps, turned)));
  }
  issue(m, INSTRUCTION_WIDE_COMMIT, 0, NONE, NONE);
  issue(m, INSTRUCTION_WIDE_WAIT, 0, sums->cells, NODES(word_const(m, m->plan->lag)));
}

static void settle_wide(Matrices *m, Sums *sums) {
  issue(m, INSTRUCTION_WIDE_WAIT, 0, sums->cells, NODES(word_const(m, 0)));
}

// Tuned on an H100, whose groups may share 227 KiB.
const MatrixPlan wide_matrices = {
    .product = {16, 256, 8, 1, .slice = 64, .slots = 4},
    .attention = {16, 128, 8, 1, .slice = 64, .slots = 2},
    .other_products = {{16, 256, 8, 1, 64, 3},
                       {16, 128, 8, 1, 64, 3},
                       {16, 128, 4, 1, 64, 4},
                       {16, 64, 4, 1, 64, 4}},
    .other_attentions = {{16, 128, 8, 1, 128, 2}, {16, 128, 8, 1, 128, 3}, {16, 128, 4, 1, 64, 2}},
    .few_warps = 4,
    .lag = 1,
    .uses_maps = true,
    .open = open_signals,
    .feed = feed_boxes,
    .await = await_boxes,
    .multiply = multiply_wide,
    .settle = settle_wide,
};

void lower_describe(Lowering *l, Node *describe) {
  Ir *ir = l->ir;
  Matrices m = {l, ir};
  Node *tensor = describe->args[1], *map = address_of(l, describe->args[0]),
       *bytes = index_const(ir, type_bytes(tensor->type));
  for (int n = 0; n < MAP_BYTES / 8; n++)
    append(l, (Node){.op = OP_STORE,
                     ARGS(map, index_const(ir, n), bool_const(ir, true), index_const(ir, 0))});
  issue(&m, INSTRUCTION_MAP_START, 0, NONE,
        NODES(map, address_of(l, tensor), word_const(&m, tensor->count - 1),
              word_const(&m, bytes->imm - 1)));
  for (int n = 0; n < tensor->count; n++) {
    int d = tensor->count - 1 - n;
    Node *extent = greater(ir, lower_value(l, tensor->args[d]), index_const(ir, 1));
    int64_t box = !n                            ? PANEL_COLUMNS * packing_of(tensor->type)
                  : d == describe->args[2]->imm ? describe->args[3]->imm
                                                : 1;
    issue(&m, INSTRUCTION_MAP_EXTENT, 0, NONE,
          NODES(map, word_const(&m, n), word(&m, extent), word_const(&m, box)));
    if (n) issue(&m, INSTRUCTION_MAP_STRIDE, 0, NONE, NODES(map, word_const(&m, n - 1), bytes));
    bytes = times(ir, bytes, extent);
  }
  issue(&m, INSTRUCTION_MAP_RELEASE, 0, NONE, NONE);
}
