// The static cost model: a launch, plus the time for the operations, plus the time for the bytes.
#include "passes/judge.h"

#include "ir/scalar.h"
#include "passes/statements.h"
#include <math.h>
#include <string.h>

// A range that data decides is taken to be like a sparse row.
enum { TYPICAL_RAGGED = 16 };

Cost price(const Compilation *c, Work work) {
  const Target *target = c->target;
  double share = work.parallelism > 0 ? fmin(1, work.parallelism / target->workers) : 1;
  double busy = work.operations / target->ops_per_ns + work.bytes / target->bytes_per_ns;
  return (Cost){work.launches * target->launch_ns + busy / share, "static"};
}

Cost price_stage(const Compilation *c, Nodes statements, Work work) {
  Cost cost = price(c, work);
  if (!c->oracle) return cost;
  CellKey cell = cell_of(c->kernel->ir, statements, c->target->backend);
  if (c->oracle->find(c->oracle, &cell, &cost.ns)) cost.source = "measured";
  return cost;
}

bool is_measured(Cost cost) { return !strcmp(cost.source, "measured"); }

static double guess_within(Node *value, int *steps) {
  if (is_const(value)) return (double)value->imm;
  if (--*steps < 0 || value->type != T_I64 || value->count < 2) return TYPICAL_SIZE;
  if (value->op == OP_SELECT)
    return fmax(guess_within(value->args[1], steps), guess_within(value->args[2], steps));
  double a = guess_within(value->args[0], steps), b = guess_within(value->args[1], steps);
  switch (value->op) {
  case OP_INDEX: return (a + b) / 2;
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_DIV: return b ? floor(a / b) : 0;
  case OP_MIN: return fmin(a, b);
  case OP_MAX: return fmax(a, b);
  default: return TYPICAL_SIZE;
  }
}

double guess_value(Node *value) { return guess_within(value, &(int){200}); }

double guess_length(Ir *ir, const Node *index) {
  Node *span = minus(ir, hi_of(index), lo_of(index));
  // Only the last of a row of chunks is cut short.
  for (int side = 0; side < 2 && hi_of(index)->op == OP_MIN && lo_of(index)->free_count; side++) {
    Node *uncut = minus(ir, hi_of(index)->args[side], lo_of(index));
    if (!uncut->free_count) span = uncut;
  }
  if (span->uses & USES_MEMORY) return TYPICAL_RAGGED;
  if (is_const(span)) return fmax((double)span->imm, 1);
  // Sizes that cancel, as in H - R + 1, are not likely to be equal.
  double guess = guess_value(span);
  Nodes atoms = guess < TYPICAL_RAGGED && !span->free_count ? atoms_of(ir, span) : (Nodes){0};
  bool cancels = atoms.count == 2 && atoms.items[0]->op == OP_SIZE && atoms.items[1]->op == OP_SIZE;
  return cancels ? TYPICAL_SIZE / 4.0 : fmax(guess, TYPICAL_RAGGED);
}

double guess_points(Ir *ir, Nodes indices) {
  double points = 1;
  FOR_EACH (index, indices) points *= guess_length(ir, *index);
  return points;
}

double guess_bytes(Ir *ir, const Node *tensor) {
  double bytes = type_bytes(tensor->type);
  FOR_ARGS (extent, tensor, 0)
    bytes *= guess_length(ir, &(Node){ARGS(index_const(ir, 0), *extent)});
  return bytes;
}

double operations_in(const Node *node) {
  switch (node->op) {
  case OP_READ: {
    bool gathers = false;
    FOR_ARGS (subscript, node, 1) gathers |= (*subscript)->uses & USES_MEMORY;
    return gathers ? 8 : 1;
  }
  case OP_WRITE: return 2;
  case OP_FOLD: return 1;
  case OP_LOOP: return 500;
  case OP_DIV:
  case OP_MOD:
  case OP_SQRT:
  case OP_RSQRT: return 8;
  case OP_POW: return 60;
  case OP_ADD:
  case OP_SUB:
  case OP_MUL: return node->type != T_I64; // addresses are nearly free
  default: return has_trait(node, MATH) ? 20 : has_trait(node, ELEMENTWISE);
  }
}

// Extents and the bounds of indices are not part of the work.
static double add_work(Ir *ir, Map *seen, const Node *root, Node *node) {
  if (has_trait(node, DECLARED) || map_get(seen, node->id)) return 0;
  map_put(seen, node->id, node);
  double work = operations_in(node);
  if (node->op == OP_FOLD) work *= guess_length(ir, node->args[0]);
  for (int i = 0; work && i < node->free_count; i++) {
    Node *index = node->free[i];
    if (index->op == OP_INDEX && !depends_on(root, index)) work *= guess_length(ir, index);
  }
  FOR_ARGS (arg, node, 0) work += add_work(ir, seen, root, *arg);
  return work;
}

double work_in(Ir *ir, Node *value) {
  Arena scratch = {0};
  double work = add_work(ir, &(Map){.arena = &scratch}, value, value);
  arena_free(&scratch);
  return work;
}

Work work_of_statements(Ir *ir, Nodes statements, Nodes locals) {
  Work work = {.launches = 1};
  Nodes tensors = nodes_with_op(&ir->arena, block(ir, statements), OP_TENSOR);
  FOR_EACH (each, statements) work.operations += work_in(ir, *each);
  FOR_EACH (tensor, tensors)
    if (position_in(locals, *tensor) < 0) work.bytes += guess_bytes(ir, *tensor);
  return work;
}
