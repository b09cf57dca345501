// Tensors that a GPU's threads hold in registers. Each thread has the points that the layouts of
// the writing indices give it: some rows in a run, of one vector each. Before a statement reads a
// neighbour's points, the threads pass just those through shared memory.
#include "passes/lower.h"

enum { MOST_SLOTS = 16 }; // the border of 6 x 4 points

// One of a thread's points, as the thread `distance` away holds it.
typedef struct {
  Node *tensor;
  int row, lane;
  int64_t distance;
  Node *value;
} Point;

typedef struct {
  Lowering *l;
  LIST(Point) wanted;
  Nodes indices;
  Frame *rows; // NULL for a tensor of rank 1
  int lanes;
} Exchange;

static Node *register_of(Lowering *l, const Node *tensor, int row, int lanes) {
  uint64_t key = pair_key(l, tensor->id, (uint64_t)row);
  Node *variable = map_get(&l->runs, key);
  if (!variable)
    map_put(&l->runs, key,
            variable =
                make(l->ir, (Node){.op = OP_VARIABLE, .type = tensor->type, .lanes = lanes}));
  return variable;
}

static Exchange start_exchange(Lowering *l, const Node *write) {
  Nodes indices = subscripts_of(write);
  return (Exchange){l, .indices = indices,
                    .rows = indices.count > 1 ? frame_of(l, indices.items[0]) : NULL,
                    .lanes = frame_of(l, indices.items[indices.count - 1])->lanes};
}

static Node *own_point(Exchange *x, const Point *p) {
  return one_lane(x->l->ir, get(x->l, register_of(x->l, p->tensor, p->row, x->lanes)), p->lane);
}

// Splits a place into the thread that has it, counted from this one, and its place there.
static int64_t owner_of(int64_t place, int each, int *within) {
  *within = (int)((place % each + each) % each);
  return (place - *within) / each;
}

// The point that a read means at that lane of the current row.
static Point *point_of(Exchange *x, Node *read, int lane) {
  Ir *ir = x->l->ir;
  Point p = {tensor_of(read)};
  int last = x->indices.count - 1;
  p.distance = owner_of(lane + minus(ir, read->args[1 + last], x->indices.items[last])->imm,
                        x->lanes, &p.lane);
  if (x->rows)
    p.distance += layout_of(ir, x->indices.items[0]).spacing->imm *
                  owner_of(x->rows->at + minus(ir, read->args[1], x->indices.items[0])->imm,
                           x->rows->copies, &p.row);
  FOR_EACH (old, x->wanted)
    if (old->tensor == p.tensor && old->row == p.row && old->lane == p.lane &&
        old->distance == p.distance)
      return old;
  if (!p.distance) p.value = own_point(x, &p);
  PUSH(x->l->arena, x->wanted, p);
  return &x->wanted.items[x->wanted.count - 1];
}

// All types pass through one array of words, and a wide one takes two slots.
static int words_in(Type type) { return type_bytes(type) > 4 ? 2 : 1; }

static Node *slot_place(Lowering *l, Node *thread, int slot) {
  return plus_imm(l->ir, thread, (int64_t)slot * l->threads);
}

static void put_value(Lowering *l, Node *memory, Node *thread, int slot, Node *value) {
  Ir *ir = l->ir;
  Type type = value->type;
  Node *bits = type == T_BOOL ? convert(ir, T_U32, value)
                              : bitcast(ir, unsigned_type(type_bytes(type)), value);
  for (int n = 0; n < words_in(type); n++)
    append(l, (Node){.op = OP_STORE,
                     ARGS(memory, slot_place(l, thread, slot + n), bool_const(ir, true),
                          convert(ir, T_U32, binary_imm(ir, OP_SHR, bits, 32 * n)))});
}

static Node *take_value(Lowering *l, Node *memory, Node *thread, int slot, Type type) {
  Ir *ir = l->ir;
  Node *bits = int_const(ir, unsigned_type(type_bytes(type)), 0);
  for (int n = 0; n < words_in(type); n++) {
    Node *word =
        append(l, (Node){.op = OP_LOAD,
                         .type = T_U32,
                         ARGS(memory, slot_place(l, thread, slot + n), bool_const(ir, true))});
    bits = binary(ir, OP_OR, bits, binary_imm(ir, OP_SHL, convert(ir, bits->type, word), 32 * n));
  }
  return type == T_BOOL ? binary_imm(ir, OP_NE, bits, 0) : bitcast(ir, type, bits);
}

// Passes as many of the missing points as half the shared memory has room for. A thread at the
// tile's edge gets some other point, which only the halo ever sees.
static void pass_points(Exchange *x) {
  Lowering *l = x->l;
  Ir *ir = l->ir;
  int64_t room = l->c->target->near_bytes / 2 / l->threads / type_bytes(T_U32);
  int slots = room > MOST_SLOTS ? MOST_SLOTS : (int)room, used = 0;
  Node *memory = shared_array(l, T_U32, slots * l->threads, 0);
  Node *thread = thread_number(ir, l->threads);
  int *slot_of = NEW(l->arena, int, x->wanted.count); // counted from 1
  for (int n = 0; n < x->wanted.count; n++) {
    const Point *p = &x->wanted.items[n];
    if (p->value) continue;
    for (const Point *q = x->wanted.items; q < p; q++)
      if (q->tensor == p->tensor && q->row == p->row && q->lane == p->lane && !q->value)
        slot_of[n] = slot_of[q - x->wanted.items];
    if (slot_of[n] || used + words_in(p->tensor->type) > slots) continue;
    put_value(l, memory, thread, used, own_point(x, p));
    slot_of[n] = used + 1;
    used += words_in(p->tensor->type);
  }
  append(l, (Node){.op = OP_BARRIER});
  for (int n = 0; n < x->wanted.count; n++) {
    if (!slot_of[n]) continue;
    Point *p = &x->wanted.items[n];
    Node *owner = binary_imm(ir, OP_AND, plus_imm(ir, thread, p->distance), l->threads - 1);
    p->value = take_value(l, memory, owner, slot_of[n] - 1, p->tensor->type);
  }
  append(l, (Node){.op = OP_BARRIER});
}

static void visit_reads(Exchange *x, Nodes reads, bool remembers) {
  Lowering *l = x->l;
  Bundle bundle = bundle_of(l, NULL);
  Node **lanes = NEW(l->arena, Node *, x->lanes);
  for (int p = 0; visit_point(l, &bundle, p); p++) {
    FOR_EACH (read, reads) {
      for (int lane = 0; lane < x->lanes; lane++) lanes[lane] = point_of(x, *read, lane)->value;
      if (remembers) remember(l, *read, vector_of(l->ir, lanes, x->lanes));
    }
  }
}

void gather_held(Lowering *l, Nodes writes) {
  if (l->threads == 1) return;
  Nodes all = nodes_with_op(l->arena, block(l->ir, writes), OP_READ), reads = {0};
  FOR_EACH (read, all)
    if (tensor_of(*read)->kind == ROLE_HELD) PUSH(l->arena, reads, *read);
  if (!reads.count) return;
  Exchange x = start_exchange(l, writes.items[0]);
  visit_reads(&x, reads, false);
  FOR_EACH (point, x.wanted)
    if (!point->value) pass_points(&x);
  visit_reads(&x, reads, true);
}

Node *held_register(Lowering *l, const Node *write) {
  Exchange x = start_exchange(l, write);
  return register_of(l, tensor_of(write), x.rows ? x.rows->at : 0, x.lanes);
}
