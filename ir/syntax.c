// The defaults of IR text. An op that is not named here needs nothing: the text then spells out
// whatever differs from these guesses.
#include "ir/syntax.h"

#include "ir/scalar.h"
#include "ir/walk.h"
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static Type picked_type(const Node *tuple, int64_t which) {
  int64_t position = which + (tuple->op == OP_ONLINE ? 2 : 1);
  return which >= 0 && position < tuple->count ? tuple->args[position]->type : T_VOID;
}

Type implied_type(const Node *node) {
  unsigned traits = op_info(node->op)->traits;
  if (traits & COMPARES) return T_BOOL;
  switch (node->op) {
  case OP_FAULTED:
  case OP_ANY: return T_BOOL;
  case OP_SIZE:
  case OP_TASK:
  case OP_WORKERS:
  case OP_THREAD:
  case OP_SUBGROUP:
  case OP_IOTA: return T_I64;
  case OP_CLOCK: return T_U64;
  case OP_ADVANCE:
  case OP_OBSERVE: return T_U32;
  case OP_SCRATCH:
  case OP_OFFSET:
  case OP_RESERVE: return T_PTR;
  case OP_INDEX:
  case OP_STATE:
  case OP_READ:
  case OP_GET:
  case OP_VECTOR:
  case OP_EXTRACT:
  case OP_PERMUTE:
  case OP_MIX:
  case OP_SHUFFLE: return node->args[0]->type;
  case OP_SELECT: return node->args[1]->type;
  case OP_EXCHANGE: return node->args[3]->type;
  case OP_FOLD:
  case OP_RUNNING: return node->kind >= COMBINE_ARGMAX ? T_I64 : node->args[1]->type;
  case OP_PICK: return node->imm < INT32_MAX ? picked_type(node->args[0], node->imm) : T_VOID;
  default: return traits & ELEMENTWISE && node->count ? node->args[0]->type : T_VOID;
  }
}

int implied_lanes(const Node *node) {
  if (node->op == OP_VECTOR) return node->count;
  bool follows = op_info(node->op)->traits & ELEMENTWISE || node->op == OP_GET ||
                 node->op == OP_PERMUTE || node->op == OP_LOAD || node->op == OP_STORE;
  int lanes = 1;
  for (int n = 0; follows && n < node->count; n++)
    if (node->args[n]->lanes > lanes) lanes = node->args[n]->lanes;
  return lanes;
}

int body_position(Op op) { return op == OP_EACH || op == OP_STAGE ? 0 : op == OP_FOR ? 1 : -1; }

bool label_gives_name(const Node *node) {
  unsigned traits = op_info(node->op)->traits;
  return traits & DECLARED || (traits & STATEMENT && node->type != T_VOID);
}

bool is_label_character(char c) { return isalnum((unsigned char)c) || c == '_' || c == '.'; }

size_t name_length(const char *label, size_t length) {
  if (!length || isdigit((unsigned char)label[0])) return 0;
  size_t digits = length;
  while (isdigit((unsigned char)label[digits - 1])) digits--;
  return digits < length && label[digits - 1] == '.' ? digits - 1 : length;
}

const char *spell_real(Arena *arena, Type type, double value) {
  if (isnan(value)) return "nan";
  char text[32];
  for (int digits = 1; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    bool needless_exponent = strchr(text, '+') && fabs(value) < 1e9;
    if (!needless_exponent && round_to_type(type, strtod(text, NULL)) == value) break;
  }
  return arena_printf(arena, "%s%s", text, strpbrk(text, ".ei") ? "" : ".0");
}

const char *spell_constant(Arena *arena, const Node *node) {
  if (is_float(node->type)) return spell_real(arena, node->type, node->real);
  if (node->type == T_BOOL) return node->imm ? "true" : "false";
  if (type_class(node->type) == CLASS_SIGNED) return arena_printf(arena, "%" PRId64, node->imm);
  return arena_printf(arena, "%" PRIu64, (uint64_t)node->imm);
}

const char *level_name(Level level) {
  static const char *const NAMES[] = {"index", "tile", "lane"};
  return NAMES[level];
}

// Splits an extent into a constant, and the rest that it returns.
static Node *without_offset(Node *extent, int64_t *offset) {
  if (extent->op != OP_ADD && extent->op != OP_SUB) return extent;
  Node *a = extent->args[0], *b = extent->args[1];
  if (is_const(b)) {
    *offset = extent->op == OP_ADD ? b->imm : (int64_t)(0 - (uint64_t)b->imm);
    return a;
  }
  if (!is_const(a) || extent->op == OP_SUB) return extent;
  *offset = a->imm;
  return b;
}

Kernel with_implied_bindings(Arena *arena, const Kernel *kernel) {
  Kernel copy = *kernel;
  copy.bindings.count = copy.bindings.capacity = 0;
  for (int param = 0; param < kernel->params.count; param++) {
    Node *tensor = kernel->params.items[param];
    if (tensor->op != OP_TENSOR || tensor->kind == ROLE_RESULT) continue;
    for (int axis = 0; axis < tensor->count; axis++) {
      Binding binding = {.param = param, .axis = axis};
      Node *size = without_offset(tensor->args[axis], &binding.offset);
      binding.size = position_in(kernel->sizes, size);
      if (binding.size >= 0) PUSH(arena, copy.bindings, binding);
    }
  }
  return copy;
}

const MetaField META_FIELDS[] = {
    {"id", FIELD_TEXT, offsetof(Meta, id)},
    {"domain", FIELD_TEXT, offsetof(Meta, domain)},
    {"description", FIELD_TEXT, offsetof(Meta, description)},
    {"ring", FIELD_FLAG, offsetof(Meta, ring)},
    {"requires_gpu_native", FIELD_FLAG, offsetof(Meta, requires_gpu_native)},
    {"expected_throughput", FIELD_REAL, offsetof(Meta, expected_throughput)},
    {"target_latency_us", FIELD_REAL, offsetof(Meta, target_latency_us)},
    {"version", FIELD_INTEGER, offsetof(Meta, version)},
    {0},
};
