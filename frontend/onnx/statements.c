// Builds the statements of the spec: the indices on the left, and the text on the right.
#include "frontend/onnx/importer.h"

#include "ir/syntax.h"
#include <ctype.h>
#include <string.h>

// ---- The left side ----

static void check_shape(const Step *s, Dims shape) {
  double count = 1;
  for (int n = 0; n < shape.rank; n++) {
    if (!is_const(shape.at[n])) continue;
    count *= shape.at[n]->imm ? (double)shape.at[n]->imm : 1;
    if (shape.at[n]->imm < 0 || count > (double)MAX_SIZE)
      refuse(s, "a result would have the shape %s", spell_dims(s, shape));
  }
}

Frame ordered_frame(const Step *s, Dims shape, const int *order) {
  check_shape(s, shape);
  Frame frame = {shape, shape};
  const char *const *name = s->im->index_names;
  for (int n = 0; n < shape.rank; n++) {
    Node *extent = shape.at[frame.order[n] = order[n]], *zero = number(s, 0);
    frame.at.at[order[n]] = is_int(extent, 1) ? zero : new_index(s->ir, *name++, zero, extent);
  }
  return frame;
}

// The axes that `like` stores take their own places in its order, and the others stay put.
Frame new_frame(const Step *s, Dims shape, const Value *like) {
  int order[MAX_RANK], stored[MAX_RANK], count = 0;
  Axes moved = 0;
  for (int n = 0; like && n < like->tensor->extents.rank; n++) {
    if (like->axis_of[n] == NO_AXIS) continue;
    stored[count] = like->axis_of[n] + shape.rank - like->shape.rank;
    moved |= 1U << stored[count++];
  }
  for (int n = shape.rank - 1; n >= 0; n--)
    order[n] = count && moved >> n & 1 ? stored[--count] : n;
  return ordered_frame(s, shape, order);
}

// Whether arithmetic on the type may give a wider one.
static bool is_narrow(Type type) { return type != T_BOOL && type_bytes(type) < 4; }

Value *define(const Step *s, const char *role, Type type, const Frame *frame, const char *formula) {
  Tensor tensor = {.kind = TENSOR_LET, .type = type, .formula = formula};
  if (is_narrow(type)) tensor.formula = text(s, "%s(%s)", type_name(type), formula);
  Value value = {type, frame->shape};
  for (int n = 0; n < frame->shape.rank; n++) {
    int axis = frame->order[n];
    if (is_int(frame->shape.at[axis], 1)) continue;
    value.axis_of[tensor.extents.rank] = axis;
    add_dim(s, &tensor.extents, frame->shape.at[axis]);
    add_dim(s, &tensor.indices, frame->at.at[axis]);
  }
  value.tensor = add_tensor(s, role ? text(s, "%s_%s", s->stem, role) : s->stem, tensor);
  return arena_copy(s->im->arena, &value, sizeof value);
}

// ---- The right side ----

static const char *typed_literal(const Step *s, Node *constant) {
  const char *digits = spell_constant(s->im->arena, constant);
  return constant->type == T_BOOL ? digits : text(s, "%s(%s)", type_name(constant->type), digits);
}

// Where nothing lends a literal a type, it is an f32 or an i64.
const char *literal(const Step *s, Node *constant) {
  if (constant->type != T_F32 && constant->type != T_I64) return typed_literal(s, constant);
  const char *digits = spell_constant(s->im->arena, constant);
  return *digits == '-' ? text(s, "(%s)", digits) : digits;
}

const char *element(const Step *s, const Value *value, Dims subscripts) {
  Dims stored = stored_subscripts(s, value, subscripts);
  Node *single = literal_of(s, value);
  return single ? literal(s, single) : text(s, "%s%s", value->tensor->name, spell_dims(s, stored));
}

Node *verbatim(const Step *s, const char *operand) {
  return make(s->ir, (Node){.op = OP_SCALAR, .type = T_I64, .name = operand});
}

const char *only_if(const Step *s, const char *condition, const char *a, const char *b) {
  return *condition ? text(s, "if %s then %s else %s", condition, a, b) : a;
}

const char *and_inside(const Step *s, const char *condition, Node *subscript, Node *extent) {
  // "1 <= i" reads better than "0 <= i - 1".
  bool is_shifted = subscript->op == OP_SUB && is_const(subscript->args[1]);
  Node *shift = is_shifted ? subscript->args[1] : number(s, 0),
       *moved = plus(s->ir, subscript, shift);
  Node *tests[] = {binary(s->ir, OP_LE, shift, moved),
                   binary(s->ir, OP_LT, moved, plus(s->ir, extent, shift))};
  for (int n = 0; n < COUNT_OF(tests); n++)
    if (!is_int(tests[n], 1)) condition = listed(s, condition, " and ", spell(s, tests[n]));
  return condition;
}

Node *summed_index(const Step *s, Summed *summed, Node *extent) {
  if (is_int(extent, 1)) return number(s, 0);
  if (summed->count == MAX_SUMMED)
    refuse(s, "a sum over more than %d axes is too deep", MAX_SUMMED);
  const char *name = s->im->index_names[MAX_RANK + summed->count];
  const char *range = text(s, "%s < %s", name, spell(s, extent));
  summed->ranges = summed->count++ ? listed(s, summed->ranges, ", ", range) : range;
  return new_index(s->ir, name, number(s, 0), extent);
}

const char *brackets(const Step *s, Summed summed) {
  return summed.count ? text(s, "[%s]", summed.ranges)
                      : text(s, "[%s < 1]", s->im->index_names[MAX_RANK]);
}

// ---- Formulas ----

Type widened(Type type) { return type == T_F16 || type == T_BF16 ? T_F32 : type; }

typedef struct {
  Formula formula;
  Dims at;
  Summed summed;
  Node *terms;
  bool is_all_literals;
} Expansion;

// Literals alone would be folded more precisely than their type allows, so those get a cast.
static const char *operand(const Step *s, const Expansion *e, const Value *value) {
  Node *single = literal_of(s, value);
  bool needs_type = e->is_all_literals || value->type != s->type;
  return single && needs_type ? typed_literal(s, single) : element(s, value, e->at);
}

static const char *attribute_literal(Step *s, const char **at, Type type) {
  const char *start = *at;
  while (islower((unsigned char)**at) || **at == '_') ++*at;
  double value = real(s, arena_strndup(s->im->arena, start, (size_t)(*at - start)));
  return literal(s, real_const(s->ir, type == T_F64 ? T_F64 : T_F32, value));
}

static const char *expand_next(Step *s, const Expansion *e, const char **at) {
  const char *start = *at, *typed = expand_typed(s, at, e->formula.type);
  if (typed) return typed;
  if (*start != '$') {
    *at += strcspn(start, "$@");
    return text(s, "%.*s", (int)(*at - start), start);
  }
  char letter = *++*at;
  if (islower((unsigned char)letter)) return attribute_literal(s, at, e->formula.type);
  ++*at;
  if (letter == 'R') return brackets(s, e->summed);
  return letter == 'N' ? spell(s, e->terms) : operand(s, e, e->formula.with[letter - '0']);
}

static int long_axes(const Value *value) {
  int count = 0;
  for (int n = 0; n < value->shape.rank; n++) count += !is_int(value->shape.at[n], 1);
  return count;
}

const Value *apply_formula(Step *s, Formula formula) {
  Expansion e = {formula, .terms = number(s, 1), .is_all_literals = true};
  Dims whole = {0};
  const Value *like = NULL;
  for (int n = 0; n < COUNT_OF(formula.with) && formula.with[n]; n++) {
    const Value *value = formula.with[n];
    whole = broadcast_shape(s, whole, value->shape);
    e.is_all_literals &= literal_of(s, value) != NULL;
    if (!like || long_axes(value) > long_axes(like)) like = value;
  }
  Dims shape = whole;
  for (int axis = 0; axis < shape.rank; axis++)
    if (formula.reduced >> axis & 1) shape.at[axis] = number(s, 1);
  Frame frame = new_frame(s, shape, like);
  e.at = frame.at;
  for (int n = 0; n < shape.rank; n++) {
    int axis = frame.order[n];
    if (!(formula.reduced >> axis & 1)) continue;
    e.at.at[axis] = summed_index(s, &e.summed, whole.at[axis]);
    e.terms = times(s->ir, e.terms, whole.at[axis]);
  }
  const char *expanded = "";
  for (const char *at = formula.text; *at;)
    expanded = listed(s, expanded, "", expand_next(s, &e, &at));
  return define(s, formula.role, formula.type, &frame, expanded);
}

const Value *cast_to(Step *s, const Value *value, Type type) {
  if (value->type == type) return value;
  return APPLY(s, type_name(type), type, is_narrow(type) ? "$0" : "$T($0)", {value});
}
