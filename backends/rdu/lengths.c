// The mean values of ranges and extents, found by standing each index at the middle of its range.
// That is exact for linear bounds, such as those of a triangle.
#include "backends/rdu/tasks.h"
#include <math.h>

// A larger expression is taken to depend on data.
enum { MAX_STEPS = 10000 };

static double mean_within(Node *value, Node **open, int *steps) {
  if (is_const(value)) return is_float(value->type) ? value->real : (double)value->imm;
  if (value->op == OP_SCALAR) *open = value;
  if (--*steps < 0 || (value->op != OP_INDEX && !has_trait(value, ELEMENTWISE))) return NAN;
  int first = value->op == OP_SELECT;
  double a = mean_within(value->args[first], open, steps);
  double b = value->count > 1 ? mean_within(value->args[first + 1], open, steps) : 0;
  if (isnan(a + b)) return NAN;
  switch (value->op) {
  case OP_INDEX: return (a + b - 1) / 2;
  case OP_SELECT: return (a + b) / 2;
  case OP_CAST: return a;
  case OP_NEG: return -a;
  case OP_ABS: return fabs(a);
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_SHL: return a * exp2(b);
  case OP_SHR: return a / exp2(b);
  case OP_DIV:
  case OP_QUOTIENT: return b ? a / b : 0;
  case OP_MOD:
  case OP_REMAINDER: return fmin(a, (b - 1) / 2);
  case OP_MIN: return fmin(a, b);
  case OP_MAX: return fmax(a, b);
  default: return NAN;
  }
}

double mean_value(Node *value, Node **open) { return mean_within(value, open, &(int){MAX_STEPS}); }

double mean_length(Node *index, Node **open) {
  Node *lo = index->args[0], *hi = index->args[1];
  double length = mean_value(hi, open) - mean_value(lo, open);
  return isnan(length) ? length : fmax(length, is_const(lo) && is_const(hi) ? 0 : 1);
}

double mean_extent(Node *tensor, int axis) {
  double extent = mean_value(tensor->args[axis], &(Node *){NULL});
  return isnan(extent) ? ASSUMED_TRIPS : fmax(ceil(extent), 1);
}
