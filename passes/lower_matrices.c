// The loop that streams tiles through a matrix unit, and the lowering of a product to it.
#include "passes/matrix.h"

static TileShape choose_shape(const Compilation *c, const char *name, TileShape usual,
                              const TileShape *others) {
  static const int numbers[MAX_OTHER_SHAPES] = {1, 2, 3, 4, 5};
  int count = 0;
  while (count < MAX_OTHER_SHAPES && others[count].slice) count++;
  int number = count ? knob(c, name, NULL, 0, (Settables){numbers, count}) : 0;
  return number ? others[number - 1] : usual;
}

const MatrixPlan *matrix_plan(const Compilation *c, Type type) {
  static const MatrixPlan *const plans[] = {[MATRIX_WARP] = &warp_matrices,
                                            [MATRIX_WIDE] = &wide_matrices,
                                            [MATRIX_COOPERATIVE_16] = &cooperative_matrices_16,
                                            [MATRIX_COOPERATIVE_8] = &cooperative_matrices_8};
  if (is_integer(type) && c->target->matrix_unit != MATRIX_WARP &&
      c->target->matrix_unit != MATRIX_WIDE)
    return NULL;
  if (type == T_F32 || !c->target->matrix_unit) return plain_plan(c->target, type);
  MatrixPlan *plan = arena_copy(&c->kernel->ir->arena, plans[c->target->matrix_unit], sizeof *plan);
  plan->product = choose_shape(c, "product-shape", plan->product, plan->other_products);
  plan->product.slice *= packing_of(type);
  plan->attention = choose_shape(c, "attention-shape", plan->attention, plan->other_attentions);
  return plan;
}

int slot_bytes(const Matrices *m, const Ring *ring) {
  return ring->rows * (type_bytes(m->type) * ring->columns + m->plan->row_padding);
}

// Each 16 x 8 block is four cells in a row, as the instructions take them.
int cell_at(int columns, int row, int column, int lane) {
  return (row / 2 * (columns / 8) + column) * 4 + row % 2 * 2 + lane;
}

int row_dimension(Node *read, Node *row_index) {
  return position_in(subscripts_of(read), row_index);
}

Window window_of(Matrices *m, const Ring *ring) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Node *tensor = tensor_of(ring->read);
  int outer = row_dimension(ring->read, ring->along_fold ? ring->side : ring->level),
      last = tensor->count - 1;
  Node *stride = index_const(ir, 1), *room[2];
  for (int d = outer + 1; d <= last; d++)
    stride = times(ir, stride, lower_value(l, tensor->args[d]));
  for (int n = 0; n < 2; n++) {
    int d = n ? last : outer;
    room[n] = binary(ir, OP_SUB, convert(ir, T_I32, lower_value(l, tensor->args[d])),
                     convert(ir, T_I32, lower_value(l, subscripts_of(ring->read).items[d])));
  }
  return (Window){room[0], room[1], stride};
}

Node *unrounded(Node *weight, Type type) {
  if (type == T_F32) return weight;
  Node *half = weight->op == OP_CAST ? weight->args[0] : weight;
  return half->op == OP_CAST && half->type == type && half->args[0]->type == T_F32 ? half->args[0]
                                                                                   : NULL;
}

Node *under_casts(Node *value) {
  return value->op == OP_CAST ? under_casts(value->args[0]) : value;
}

int64_t step_of(Ir *ir, const Node *index) { return layout_of(ir, index).step->imm; }

Ring *add_ring(Matrices *m, Node *operand, Node *level, int slots) {
  Node *staged = under_casts(operand), *read = staged->args[0];
  Ring ring = {read,           staged->count > 1 ? staged->args[1] : NULL,
               NULL,           level,
               .slots = slots, .start = m->bytes};
  FOR_ARGS (subscript, read, 1)
    if ((*subscript)->op == OP_INDEX && (*subscript)->count == 3 && *subscript != level)
      ring.side = *subscript;
  if (!ring.side) bug("lower", "a staged operand has only one tiled index");
  ring.along_fold = read->args[read->count - 1] == level;
  ring.rows = (int)step_of(m->ir, ring.along_fold ? ring.side : level);
  ring.columns = (int)step_of(m->ir, ring.along_fold ? level : ring.side);
  m->bytes += slots * slot_bytes(m, &ring);
  m->rings[m->ring_count] = ring;
  return &m->rings[m->ring_count++];
}

Matrices start_matrices(Lowering *l, Node *product) {
  Type type = under_casts(product->args[1])->type;
  const MatrixPlan *plan = matrix_plan(l->c, type);
  if (!plan) bug("lower", "no matrix unit multiplies %s", type_name(type));
  return (Matrices){l, l->ir, plan, type, .thread = thread_number(l->ir, l->threads)};
}

Sums new_sums(Matrices *m, TileShape shape, int columns) {
  Ir *ir = m->ir;
  Node *warp = binary_imm(ir, OP_DIV, m->thread, WARP_THREADS);
  Sums sums = {shape.warp_rows, columns,
               times_imm(ir, binary_imm(ir, OP_MOD, warp, shape.row_warps), shape.warp_rows),
               shape.column_warps == 1
                   ? index_const(ir, 0)
                   : times_imm(ir, binary_imm(ir, OP_DIV, warp, shape.row_warps), columns)};
  for (int n = 0; n < sums.rows * columns / WARP_THREADS; n++)
    PUSH(m->l->arena, sums.cells,
         new_variable(m->l, int_const(ir, is_integer(m->type) ? T_I32 : T_F32, 0), 1));
  if (m->plan->clear) m->plan->clear(m, &sums);
  return sums;
}

Node *slot_of(const Stream *s, Node *step) {
  return convert(s->m->ir, T_I64,
                 binary_imm(s->m->ir, OP_REMAINDER, convert(s->m->ir, T_U32, step), s->slots));
}

Node *start_of(const Stream *s, Node *step) {
  return plus(s->m->ir, s->lo, times_imm(s->m->ir, step, step_of(s->m->ir, s->index)));
}

void feed_rings(Stream *s, Node *step, int first, int end) {
  Matrices *m = s->m;
  Lowering *l = m->l;
  Frame *outer = l->frame;
  Ring *rings[COUNT_OF(m->rings)];
  int count = 0;
  for (int n = first; n < end; n++) {
    Ring *ring = rings[count++] = &m->rings[n];
    Node *indices[] = {ring->side, ring->level};
    for (int i = 0; i < 2; i++) {
      const Frame *frame = frame_of(l, indices[i]);
      push_value(l, indices[i],
                 indices[i] == s->index ? start_of(s, step)
                 : frame                ? frame->start
                                        : index_const(m->ir, 0));
    }
  }
  m->plan->feed(m, rings, count, slot_of(s, step), binary(m->ir, OP_LT, step, s->steps));
  l->frame = outer;
}

Stream open_stream(Matrices *m, Node *index, Node *lo, Node *hi, int first, int end, int lag) {
  Ir *ir = m->ir;
  Lowering *l = m->l;
  Node *span = greater(ir, minus(ir, hi, lo), index_const(ir, 0));
  Stream s = {m,
              index,
              lo,
              ceil_div(ir, span, index_const(ir, step_of(ir, index))),
              first,
              end,
              m->rings[first].slots};
  s.ahead = m->plan->feeds_registers ? 1 : s.slots - 1 - lag;
  for (int step = 0; step < s.ahead; step++)
    feed_rings(&s, index_const(ir, step), step ? first : 0, end);
  s.counter = new_index(ir, "slice", index_const(ir, 0), s.steps);
  open_scope(l);
  if (m->plan->awaits_own_copies && s.ahead) m->plan->await(m, s.counter, s.slots, s.ahead - 1);
  append(l, (Node){.op = OP_BARRIER}); // everyone is done with the slot that is fed next
  feed_rings(&s, plus_imm(ir, s.counter, s.ahead), first, end);
  if (!m->plan->awaits_own_copies || !s.ahead) m->plan->await(m, s.counter, s.slots, s.ahead);
  return s;
}

void close_stream(Stream *s) {
  Node *body = close_scope(s->m->l);
  append(s->m->l, (Node){.op = OP_FOR, ARGS(s->counter, body, index_const(s->m->ir, 1))});
}

static Node *pair_of(Ir *ir, Node *low, Node *high) {
  return make(ir, (Node){.op = OP_VECTOR, .type = low->type, .lanes = 2, ARGS(low, high)});
}

int current_cell(Lowering *l, const Sums *sums, const Node *row, const Node *column) {
  return cell_at(sums->columns, frame_of(l, row)->at, frame_of(l, column)->at, 0);
}

Node *get_pair(Lowering *l, const Sums *sums, int cell) {
  Node *low = get(l, sums->cells.items[cell]);
  return pair_of(l->ir, low, get(l, sums->cells.items[cell + 1]));
}

void sort_operands(Ir *ir, Node *product, Node *operands[2]) {
  bool first_has_rows = false;
  FOR_ARGS (subscript, under_casts(product->args[0])->args[0], 1)
    first_has_rows |= (*subscript)->op == OP_INDEX && (*subscript)->count == 3 &&
                      layout_of(ir, *subscript).lanes == 1 &&
                      !is_int(layout_of(ir, *subscript).threads, 1);
  operands[0] = product->args[!first_has_rows];
  operands[1] = product->args[first_has_rows];
}

void lower_matrix_product(Lowering *l, Node *fold) {
  Node *index = fold->args[0], *operands[2];
  Matrices m = start_matrices(l, fold->args[1]);
  TileShape shape = m.plan->product;
  sort_operands(l->ir, fold->args[1], operands);
  const Ring *a = add_ring(&m, operands[0], index, shape.slots),
             *b = add_ring(&m, operands[1], index, shape.slots);
  Sums sums = new_sums(&m, shape, shape.warp_columns);
  Node *lo = lower_value(l, lo_of(index));
  m.plan->open(&m);
  Stream s = open_stream(&m, index, lo, lower_value(l, hi_of(index)), 0, 2, m.plan->lag);
  Node *slot = slot_of(&s, s.counter);
  m.plan->multiply(&m, &sums, (Factor){a, slot}, (Factor){b, slot}, shape.slice, false);
  close_stream(&s);
  m.plan->settle(&m, &sums);
  Bundle points = bundle_of(l, fold);
  for (int p = 0; visit_point(l, &points, p); p++)
    remember(l, fold, get_pair(l, &sums, current_cell(l, &sums, a->side, b->side)));
}
