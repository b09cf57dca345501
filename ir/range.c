// Interval arithmetic on integer nodes. An operation that may wrap has its type's whole range.
#include "ir/algebra.h"
#include "ir/derive.h"

__extension__ typedef __int128 Wide;

static Range type_range(Type type) {
  int bits = 8 * type_bytes(type);
  if (type == T_BOOL) return (Range){0, 1};
  if (!is_integer(type) || bits == 64) return (Range){INT64_MIN, INT64_MAX};
  if (type_class(type) == CLASS_UNSIGNED) return (Range){0, ((int64_t)1 << bits) - 1};
  return (Range){-((int64_t)1 << (bits - 1)), ((int64_t)1 << (bits - 1)) - 1};
}

static Wide least(Wide a, Wide b) { return a < b ? a : b; }
static Wide most(Wide a, Wide b) { return a > b ? a : b; }

static Range fit(Type type, Wide lo, Wide hi) {
  Range all = type_range(type);
  if (lo < (type == T_U64 ? 0 : all.lo) || hi > all.hi) return all;
  return (Range){(int64_t)lo, (int64_t)hi};
}

static Range product_range(Type type, Range a, Range b) {
  Wide p = (Wide)a.lo * b.lo, q = (Wide)a.lo * b.hi, r = (Wide)a.hi * b.lo, s = (Wide)a.hi * b.hi;
  return fit(type, least(least(p, q), least(r, s)), most(most(p, q), most(r, s)));
}

static Range binary_range(Op op, Type type, Range a, Range b) {
  Range all = type_range(type);
  bool count_fits = b.lo >= 0 && b.hi < 8 * type_bytes(type);
  if (op == OP_AND && (a.lo >= 0 || b.lo >= 0))
    return fit(type, 0, least(a.lo >= 0 ? a.hi : all.hi, b.lo >= 0 ? b.hi : all.hi));
  if ((op == OP_MOD || op == OP_REMAINDER) && b.lo >= 0)
    return fit(type, 0, least(most(b.hi - 1, 0), a.lo >= 0 ? a.hi : all.hi));
  if (type == T_U64 && (a.lo < 0 || b.lo < 0)) return all;
  switch (op) {
  case OP_ADD: return fit(type, (Wide)a.lo + b.lo, (Wide)a.hi + b.hi);
  case OP_SUB: return fit(type, (Wide)a.lo - b.hi, (Wide)a.hi - b.lo);
  case OP_MUL: return product_range(type, a, b);
  case OP_MIN: return fit(type, least(a.lo, b.lo), least(a.hi, b.hi));
  case OP_MAX: return fit(type, most(a.lo, b.lo), most(a.hi, b.hi));
  case OP_DIV:
  case OP_QUOTIENT:
    if (b.lo < 0) return all;
    return fit(type,
               a.lo < 0 ? ((Wide)a.lo + 1) / most(b.lo, 1) - 1
               : b.lo   ? a.lo / b.hi
                        : 0,
               most(a.hi, 0) / most(b.lo, 1));
  case OP_SHR:
    if (!count_fits) return all;
    return fit(type, least(a.lo >> b.lo, a.lo >> b.hi), most(a.hi >> b.lo, a.hi >> b.hi));
  case OP_SHL:
    return count_fits && a.lo >= 0 ? fit(type, (Wide)a.lo << b.lo, (Wide)a.hi << b.hi) : all;
  case OP_OR:
  case OP_XOR: return a.lo >= 0 && b.lo >= 0 ? fit(type, 0, (Wide)a.hi + b.hi) : all;
  default: return all;
  }
}

Range derive_range(const Node *node) {
  Type type = node->type;
  Range all = type_range(type);
  if (node->op == OP_CONST && !is_float(type)) return fit(type, node->imm, node->imm);
  if (!is_integer(type)) return all;
  Range a = node->count > 0 ? node->args[0]->range : all;
  Range b = node->count > 1 ? node->args[1]->range : all;
  switch (node->op) {
  case OP_SIZE:
  case OP_TASK: return (Range){0, MAX_SIZE};
  case OP_WORKERS: return (Range){1, INT32_MAX};
  case OP_THREAD: return (Range){0, node->imm - 1};
  case OP_SUBGROUP: return (Range){1, 128};
  case OP_IOTA: return (Range){0, node->lanes - 1};
  case OP_INDEX: return fit(type, a.lo, most(a.lo, (Wide)b.hi - 1));
  case OP_NEG: return fit(type, -(Wide)a.hi, -(Wide)a.lo);
  case OP_ABS: return type == T_U64 ? a : fit(type, 0, most(a.hi, -(Wide)a.lo));
  case OP_CAST: return is_float(node->args[0]->type) ? all : fit(type, a.lo, a.hi);
  case OP_SELECT:
    return fit(type, least(b.lo, node->args[2]->range.lo), most(b.hi, node->args[2]->range.hi));
  default:
    return has_trait(node, ELEMENTWISE) && node->count == 2 ? binary_range(node->op, type, a, b)
                                                            : all;
  }
}

Range range_of(const Node *value) { return value->range; }
