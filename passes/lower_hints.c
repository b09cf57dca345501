// Hints to the caches. A CPU gets prefetches in the loops whose next addresses its own prefetchers
// cannot foresee, and a GPU is told which loads not to keep.
#include "passes/lower.h"

// Short rows of a matrix that a fold reads side by side hide from a CPU's prefetchers that the
// whole is one stream. So each step asks for its share of the next rows, in the order of their
// addresses.
static void prefetch_next_rows(Lowering *l, Node *read, Place p) {
  enum { LONGEST_ROW_BYTES = 16 << 10 };
  Ir *ir = l->ir;
  int rank = p.tensor->count, size = type_bytes(p.tensor->type);
  Node *extent = p.tensor->args[rank - 1], **subscripts = subscripts_of(read).items;
  Frame *row = frame_of(l, subscripts[rank - 2]), *column = frame_of(l, subscripts[rank - 1]);
  if (!row || column != l->frame || row->copies == 1 || row->lanes > 1 || column->lanes == 1 ||
      row->at || column->at || !p.spacing || length_of(ir, column->variable) != extent)
    return;
  Node *length = lower_value(l, extent);
  Node *ahead =
      plus(ir, times_imm(ir, column->start, row->copies - 1), times_imm(ir, length, row->copies));
  ahead = choose(ir, binary_imm(ir, OP_LE, length, LONGEST_ROW_BYTES / size), ahead,
                 index_const(ir, 0));
  Node *first = times_imm(ir, plus(ir, p.offset, ahead), size);
  for (int n = 0; n < row->copies * column->copies * column->lanes * size; n += CPU_LINE_BYTES)
    append(l, (Node){.op = OP_PREFETCH, ARGS(p.base, plus_imm(ir, first, n))});
}

// Nor do they follow a fold down a chunk of rows. So each term asks for its share of the next.
static void prefetch_next_chunk(Lowering *l, Node *read, Place p) {
  enum { LONGEST_CHUNK = 64 };
  Ir *ir = l->ir;
  Node *row = l->frame->variable;
  if (!row || l->frame->lanes > 1 || !lo_of(row)->free_count || !p.spacing || !is_int(p.spacing, 1))
    return;
  int size = type_bytes(p.tensor->type);
  const Frame *column = frame_of(l, read->args[read->count - 1]);
  Node *end = hi_of(row), *rows = NULL, *pitch = spacing_along(ir, read, row);
  for (int side = 0; side < 2; side++) {
    Node *length = minus(ir, end->op == OP_MIN ? end->args[side] : end, lo_of(row));
    if (is_const(length)) rows = length;
  }
  if (!column || column->at * p.lanes * size % CPU_LINE_BYTES || !pitch || pitch->free_count ||
      !rows || rows->imm > LONGEST_CHUNK)
    return;
  Node *done = minus(ir, lower_value(l, row), lower_value(l, lo_of(row)));
  Node *ahead = plus(ir, times(ir, lower_value(l, pitch), minus(ir, rows, done)),
                     plus(ir, times_imm(ir, column->start, rows->imm - 1),
                          times_imm(ir, done, (int64_t)column->copies * p.lanes)));
  ahead = plus(ir, p.offset, ahead);
  append(l, (Node){.op = OP_PREFETCH, ARGS(p.base, times_imm(ir, ahead, size))});
}

// A sparse row's end is mispredicted, so the processor never runs ahead to the next row's gathers.
// In a table that outgrows the second cache, each term asks for what a later entry of the list
// names.
static void prefetch_gathered(Lowering *l, Node *read, Place p) {
  Ir *ir = l->ir;
  Node *entry = p.tensor->count == 1 && p.lanes == 1 ? read->args[1] : NULL;
  while (entry && (entry->op == OP_CAST || is_check(entry)))
    entry = entry->args[entry->op == OP_SELECT];
  Node *term = entry && entry->op == OP_READ && entry->count == 2 ? entry->args[1] : NULL;
  if (!term || term->op != OP_INDEX || !hi_of(term)->uses) return;
  Node *is_large =
      binary(ir, OP_LT, index_const(ir, l->c->target->cache_bytes / type_bytes(p.tensor->type)),
             lower_value(l, p.tensor->args[0]));
  Node *list = tensor_of(entry);
  int ahead = knob(l->c, "gather-ahead", NULL, 48, ONE_OF(0, 16, 128));
  if (!ahead || is_int(is_large, 0) || !is_input(list)) return;
  Node *later = plus_imm(ir, lower_value(l, term), ahead);
  Node *is_listed = binary(
      ir, OP_LT, convert(ir, T_U64, later),
      convert(ir, T_U64, choose(ir, is_large, lower_value(l, list->args[0]), index_const(ir, 0))));
  Node *named = load_place(l, (Place){list, address_of(l, list), later, is_listed, .lanes = 1});
  append(l, (Node){.op = OP_PREFETCH,
                   ARGS(p.base,
                        times_imm(ir, convert(ir, T_I64, named), type_bytes(p.tensor->type)))});
}

void prefetch_ahead(Lowering *l, Node *read, Place p) {
  if (!l->c->target->can_prefetch || l->threads > 1 || l->is_cold || !l->frame) return;
  prefetch_gathered(l, read, p);
  if (p.tensor->count < 2 || (!is_input(p.tensor) && p.tensor->kind != ROLE_INOUT)) return;
  prefetch_next_rows(l, read, p);
  prefetch_next_chunk(l, read, p);
}

void prefetch_read(Lowering *l, Node *read) {
  Bundle bundle = bundle_of(l, read);
  int size = type_bytes(read->type);
  for (int n = 0; !l->is_cold && visit_point(l, &bundle, n); n++) {
    Place p = locate_read(l, read);
    int start = l->frame->at * p.lanes * size;
    for (int at = -start & (CPU_LINE_BYTES - 1); p.spacing && at < p.lanes * size;
         at += CPU_LINE_BYTES)
      append(l, (Node){.op = OP_PREFETCH,
                       ARGS(p.base, plus_imm(l->ir, times_imm(l->ir, p.offset, size), at))});
  }
}

// Whether the stage reads no element twice there: each index around the read is a subscript of it,
// or picks the tile of one.
static bool reads_once(const Lowering *l, const Node *read) {
  for (const Frame *frame = l->frame; frame; frame = frame->outer) {
    Node *index = frame->variable;
    if (!index || depends_on(l->stage, index) || position_in(subscripts_of(read), index) >= 0)
      continue;
    if (position_in(indices_of(l->stage), index) < 0 || !depends_on(read, index)) return false;
  }
  return true;
}

// In a matrix times a vector, the matrix would push the vector out.
bool is_streamed(Lowering *l, Node *read, Place p) {
  bool is_vector = p.alignment >= 8 && p.alignment == p.lanes * type_bytes(p.tensor->type);
  if (!l->c->target->has_streamed_loads || !is_vector || !is_input(p.tensor) ||
      !reads_once(l, read))
    return false;
  FOR_EACH (fold, l->folds) {
    Node *index = (*fold)->args[0];
    if (index != read->args[read->count - 1]) continue;
    Nodes reads = nodes_with_op(l->arena, (*fold)->args[1], OP_READ);
    FOR_EACH (other, reads)
      if (depends_on(*other, index) && !reads_once(l, *other)) return true;
  }
  return false;
}
