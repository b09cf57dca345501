#include "passes/layout.h"

#include "ir/algebra.h"
#include "ir/print.h"

Layout register_layout(Ir *ir, int copies, int lanes) {
  Node *one = index_const(ir, 1);
  return (Layout){index_const(ir, 0),
                  index_const(ir, lanes),
                  index_const(ir, (int64_t)copies * lanes),
                  one,
                  one,
                  copies,
                  lanes,
                  SPREAD_STEPS};
}

Layout thread_layout(Ir *ir, int group, Node *thread_shift, Node *spacing_shift, int copies,
                     int lanes) {
  Node *one = index_const(ir, 1), *thread = thread_number(ir, group);
  Node *threads = binary(ir, OP_SHL, one, thread_shift), *stride = times_imm(ir, threads, lanes);
  Node *place =
      binary(ir, OP_AND, binary(ir, OP_SHR, thread, spacing_shift), plus_imm(ir, threads, -1));
  return (Layout){times_imm(ir, place, lanes),
                  stride,
                  times_imm(ir, stride, copies),
                  threads,
                  binary(ir, OP_SHL, one, spacing_shift),
                  copies,
                  lanes,
                  SPREAD_STEPS};
}

Layout in_runs(Ir *ir, Layout layout) {
  layout.offset = times_imm(ir, layout.offset, layout.copies);
  layout.stride = index_const(ir, 1);
  return layout;
}

Layout layout_of(Ir *ir, const Node *index) {
  if (index->count < 3) return register_layout(ir, 1, 1);
  const Node *node = index->args[2];
  Node **args = node->args;
  return (Layout){args[0], args[1],        args[2],     args[3],
                  args[4], (int)node->imm, node->lanes, node->kind};
}

Node *laid_out(Ir *ir, const Node *index, Node *lo, Node *hi, Layout l) {
  Node *layout = make(ir, (Node){.op = OP_LAYOUT,
                                 .lanes = l.lanes,
                                 .imm = l.copies,
                                 .kind = l.spread,
                                 ARGS(l.offset, l.stride, l.step, l.threads, l.spacing)});
  return make(ir, (Node){.op = OP_INDEX, .type = T_I64, .name = index->name, ARGS(lo, hi, layout)});
}

const char *describe_layout(Ir *ir, Layout l) {
  if (l.spread == SPREAD_MATRIX && is_int(l.threads, 1))
    return arena_printf(&ir->arena, "slices of %s", describe(&ir->arena, l.step));
  const char *threads =
      is_const(l.threads) ? describe(&ir->arena, l.threads) : "a size-fitted number of";
  return arena_printf(&ir->arena, "%s%s%d %s x %d %s", is_int(l.threads, 1) ? "" : threads,
                      is_int(l.threads, 1) ? "" : " threads x ", l.copies,
                      l.copies == 1 ? "register" : "registers", l.lanes,
                      l.lanes == 1 ? "lane" : "lanes");
}
