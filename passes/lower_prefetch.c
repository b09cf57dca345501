// Starts loading a task's part of the kernel's parameters before the task runs: for each read, the
// memory from its first element to its last. It is only a hint, so the ends need not be exact.
#include "passes/lower.h"

enum { LINE_BYTES = 128, MOST_SPANS = 8 };

// The read at the first or last value of each index that the task runs through; or NULL.
static Node *read_at_end(Ir *ir, Node *stage, Node *read, bool last) {
  for (int n = read->free_count - 1; n >= 0; n--) {
    Node *index = read->free[n];
    if (!depends_on(stage->args[0], index)) {
      if (index->op != OP_INDEX) return NULL;
      Layout layout = layout_of(ir, index);
      Node *end = hi_of(index);
      if (layout.spread == SPREAD_ONCE) end = lesser(ir, end, plus(ir, lo_of(index), layout.step));
      read = replace(ir, read, index, last ? plus_imm(ir, end, -1) : lo_of(index));
      n = read->free_count;
    }
  }
  FOR_ARGS (subscript, read, 1)
    if ((*subscript)->uses) return NULL;
  return read;
}

static void prefetch_span(Lowering *l, Node *first, Node *last, int most_bytes) {
  Ir *ir = l->ir;
  int size = type_bytes(first->type), line = LINE_BYTES / size;
  Node *start = element_offset(l, first), *span = minus(ir, element_offset(l, last), start);
  Node *thread = thread_number(ir, l->threads);
  Node *end = choose(ir, binary_imm(ir, OP_LT, span, most_bytes / size), plus_imm(ir, span, line),
                     index_const(ir, 0));
  Node *at = new_index(ir, "line", times_imm(ir, thread, line), end);
  open_scope(l);
  append(l, (Node){.op = OP_PREFETCH,
                   .imm = __builtin_ctz((unsigned)size),
                   ARGS(address_of(l, tensor_of(first)), plus(ir, start, at))});
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_FOR, ARGS(at, body, index_const(ir, (int64_t)l->threads * line))});
}

void prefetch_task(Lowering *l, Node *stage, Node *task, int most_bytes) {
  Ir *ir = l->ir;
  Nodes reads = nodes_with_op(l->arena, stage, OP_READ), firsts = {0}, lasts = {0};
  FOR_EACH (read, reads) {
    Role role = tensor_of(*read)->kind;
    if (role != ROLE_INPUT && role != ROLE_RESIDENT && role != ROLE_INOUT) continue;
    Node *first = read_at_end(ir, stage, *read, false), *last = read_at_end(ir, stage, *read, true);
    if (!first || !last || first == last || position_in(firsts, first) >= 0) continue;
    PUSH(l->arena, firsts, first);
    PUSH(l->arena, lasts, last);
  }
  if (!l->c->target->can_prefetch || !firsts.count || firsts.count > MOST_SPANS) return;
  Frame *outer = l->frame;
  Node *exists =
      binary(ir, OP_LT, convert(ir, T_U64, task), convert(ir, T_U64, tasks_of(l, stage)));
  open_scope(l);
  bind_task(l, stage, task);
  for (int n = 0; n < firsts.count; n++)
    prefetch_span(l, firsts.items[n], lasts.items[n], most_bytes);
  l->frame = outer;
  close_branch(l, exists);
}
