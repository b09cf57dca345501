#include "tools/tune/gauges.h"

// Enough independent sums to keep every arithmetic unit busy.
enum { CHAINS = 8 };

static Node *arithmetic_on(Ir *ir, Node *x) {
  Node *total = NULL;
  for (int chain = 1; chain <= CHAINS; chain++) {
    Node *value = real_const(ir, T_F32, chain);
    for (int n = 0; n < GAUGE_OPERATIONS / 2 / CHAINS; n++) value = fused(ir, value, x, x);
    total = total ? binary(ir, OP_ADD, total, value) : value;
  }
  return total;
}

const Kernel *gauge_kernel(Ir *ir, Gauge gauge) {
  Kernel *kernel = NEW(&ir->arena, Kernel, 1);
  const char *name = gauge == GAUGE_COPY ? "gauge_copy" : "gauge_arithmetic";
  *kernel = (Kernel){.ir = ir, .name = name, .meta = default_meta(name)};
  PUSH(&ir->arena, kernel->sizes, make(ir, (Node){.op = OP_SIZE, .type = T_I64, .name = "N"}));
  PUSH(&ir->arena, kernel->bindings, (Binding){0});
  Node *x = new_tensor(ir, "x", T_F32, ROLE_INPUT, kernel->sizes, kernel->loc),
       *y = new_tensor(ir, "y", T_F32, ROLE_RESULT, kernel->sizes, kernel->loc),
       *i = new_index(ir, "i", index_const(ir, 0), kernel->sizes.items[0]);
  PUSH(&ir->arena, kernel->params, x);
  PUSH(&ir->arena, kernel->params, y);
  Node *value = read_tensor(ir, x, &i, SAFE);
  if (gauge == GAUGE_ARITHMETIC) value = arithmetic_on(ir, value);
  Node *write =
      make(ir, (Node){.op = OP_WRITE, .imm = SAFE, ARGS(y, value, bool_const(ir, true), i)});
  Node *each = make(ir, (Node){.op = OP_EACH, ARGS(block(ir, (Nodes){&write, 1, 1}), i)});
  kernel->body = block(ir, (Nodes){&each, 1, 1});
  return kernel;
}
