// MatMul, Gemm and Einsum. Each gives a label to every axis of its operands, and sums over the
// labels that its result lacks.
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <string.h>

enum { LABELS = 128 };

// The axes that an ellipsis stands for have the labels of this string's end.
static const char BATCH[] = "01234567";

typedef struct {
  const Value *value;
  const char *labels;
} Operand;

static const char *batch_labels(int count) { return BATCH + MAX_RANK - count; }

// `b` may have no value.
static Operand contract(Step *s, Type type, Operand a, Operand b, const char *kept) {
  Node *extents[LABELS] = {0}, *indices[LABELS] = {0};
  const Operand operands[] = {a, b}, *end = operands + 1 + (b.value != NULL);
  for (const Operand *x = operands; x < end; x++) {
    for (int axis = 0; x->labels[axis]; axis++) {
      Node **extent = &extents[(int)x->labels[axis]], *own = x->value->shape.at[axis];
      *extent = *extent ? broadcast_extent(s, *extent, own) : own;
    }
  }
  Dims shape = {0};
  for (const char *label = kept; *label; label++) {
    if (!extents[(int)*label] || strchr(label + 1, *label))
      refuse(s, "its result cannot have the label '%c'", *label);
    add_dim(s, &shape, extents[(int)*label]);
  }
  Frame frame = new_frame(s, shape, NULL);
  for (int axis = 0; axis < shape.rank; axis++) indices[(int)kept[axis]] = frame.at.at[axis];
  Summed summed = {0};
  const char *term = "";
  for (const Operand *x = operands; x < end; x++) {
    Dims at = {0};
    for (const char *label = x->labels; *label; label++) {
      Node **index = &indices[(int)*label];
      if (!*index) *index = summed_index(s, &summed, extents[(int)*label]);
      add_dim(s, &at, *index);
    }
    term = listed(s, term, " * ", element(s, x->value, at));
  }
  if (summed.count) term = text(s, "sum%s(%s)", brackets(s, summed), term);
  return (Operand){define(s, NULL, type, &frame, term), kept};
}

static const Value *matrix_product(Step *s, Type type, const Value *a, const Value *b) {
  need_rank(s, a, 1, MAX_RANK);
  need_rank(s, b, 1, MAX_RANK);
  int left = a->shape.rank, right = b->shape.rank, most = left > right ? left : right;
  equal_extent(s, a->shape.at[left - 1], b->shape.at[right > 1 ? right - 2 : 0]);
  return contract(s, type, (Operand){a, left > 1 ? text(s, "%sik", batch_labels(left - 2)) : "k"},
                  (Operand){b, right > 1 ? text(s, "%skj", batch_labels(right - 2)) : "k"},
                  text(s, "%s%s%s", batch_labels(most > 2 ? most - 2 : 0), left > 1 ? "i" : "",
                       right > 1 ? "j" : ""))
      .value;
}

const Value *translate_matmul(Step *s) {
  return matrix_product(s, s->type, s->inputs[0], s->inputs[1]);
}

const Value *translate_matmul_integer(Step *s) {
  return matrix_product(s, T_I32, less_zero_point(s, s->inputs[0], "a_zero_point", -2),
                        less_zero_point(s, s->inputs[1], "b_zero_point", -1));
}

static const Value *gemm_operand(Step *s, const char *name, const char *transposed) {
  need_rank(s, input(s, name), 2, 2);
  return integer(s, transposed) ? view(s, input(s, name), 2, (int[]){1, 0}) : input(s, name);
}

const Value *translate_gemm(Step *s) {
  const Value *y = matrix_product(s, widened(s->type), gemm_operand(s, "a", "transA"),
                                  gemm_operand(s, "b", "transB"));
  const char *formula = real(s, "alpha") == 1 ? "$0" : "$alpha * $0";
  const Value *c = real(s, "beta") == 0 ? NULL : input(s, "c");
  if (c) need_rank(s, c, 0, 2);
  if (c) formula = text(s, "%s + %s$1", formula, real(s, "beta") == 1 ? "" : "$beta * ");
  return strcmp(formula, "$0") ? APPLY(s, NULL, s->type, formula, {y, c}) : cast_to(s, y, s->type);
}

// ---- Einsum ----

// Reads one term of the equation, with `batch` in place of an ellipsis.
static const char *read_term(const Step *s, const char **at, const char *batch) {
  const char *labels = "";
  for (; **at && !strchr(",-", **at) && strlen(labels) <= (size_t)2 * MAX_RANK; ++*at) {
    if (!strncmp(*at, "...", 3) && batch) {
      labels = listed(s, labels, "", batch);
      batch = NULL;
      *at += 2;
    } else if (isalpha((unsigned char)**at)) {
      labels = text(s, "%s%c", labels, **at);
    } else if (**at != ' ') {
      refuse(s, "the equation '%s' is malformed", word(s, "equation"));
    }
  }
  return labels;
}

static Operand read_operand(const Step *s, const char **at, const Value *value) {
  const char *again = *at;
  int unnamed = value->shape.rank - (int)strlen(read_term(s, at, ""));
  const char *labels = read_term(s, &again, batch_labels(unnamed > 0 ? unnamed : 0));
  if ((int)strlen(labels) != value->shape.rank)
    refuse(s, "the equation '%s' does not fit an input of rank %d", word(s, "equation"),
           value->shape.rank);
  return (Operand){value, labels};
}

// Without an arrow, the result has the ellipsis, and then the letters that appear once, in order.
static const char *read_result(const Step *s, const char *at, const int *uses) {
  int batch = 0;
  while (batch < MAX_RANK && uses[(int)*batch_labels(batch + 1)]) batch++;
  const char *labels = batch_labels(batch);
  if (!strncmp(at, "->", 2)) {
    at += 2;
    labels = read_term(s, &at, labels);
  } else {
    for (int label = 'A'; label <= 'z'; label++)
      if (uses[label] == 1) labels = text(s, "%s%c", labels, label);
  }
  if (*at) refuse(s, "the equation '%s' does not fit its inputs", word(s, "equation"));
  return labels;
}

static void count_uses(int *uses, const char *labels, int change) {
  for (; *labels; labels++) uses[(int)*labels] += change;
}

// Operands are multiplied from the left, and a label is summed as soon as no later one has it.
const Value *translate_einsum(Step *s) {
  const char *at = word(s, "equation");
  Operand *operands = NEW(s->im->arena, Operand, s->input_count + 1);
  int uses[LABELS] = {0};
  for (int n = 0; n < s->input_count; n++) {
    if (n && *at++ != ',') refuse(s, "the equation '%s' has too few terms", word(s, "equation"));
    operands[n] = read_operand(s, &at, s->inputs[n]);
    count_uses(uses, operands[n].labels, 1);
  }
  const char *result = read_result(s, at, uses);
  count_uses(uses, result, 1);
  count_uses(uses, operands[0].labels, -1);
  Operand total = operands[0];
  for (int n = 1; n < s->input_count - 1; n++) {
    count_uses(uses, operands[n].labels, -1);
    const char *kept = "";
    for (const char *label = listed(s, total.labels, "", operands[n].labels); *label; label++)
      if (uses[(int)*label] && !strchr(kept, *label)) kept = text(s, "%s%c", kept, *label);
    total = contract(s, widened(s->type), total, operands[n], kept);
  }
  return contract(s, s->type, total, operands[s->input_count > 1 ? s->input_count - 1 : 1], result)
      .value;
}
