// Writes the spec's text, with only the statements, weights and functions that a result needs.
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 100 };

const char *declaration(const Step *s, const Tensor *tensor) {
  return text(s, "%s: %s%s", tensor->name, type_name(tensor->type), spell_dims(s, tensor->extents));
}

void mark_names(const Importer *im, const char *at) {
  for (const Meaning *meaning; (meaning = next_meaning(im, &at));) {
    if (meaning->tensor) meaning->tensor->is_needed = true;
    if (meaning->function) meaning->function->is_needed = true;
  }
}

// Each comes after all that it uses, so one pass from the end finds everything.
void mark_needed(const Importer *im) {
  for (int n = im->tensors.count - 1; n >= 0; n--) {
    const Tensor *tensor = im->tensors.items[n];
    if (tensor->is_needed && tensor->formula) mark_names(im, tensor->formula);
  }
  for (int n = im->functions.count - 1; n >= 0; n--) {
    const char *at = im->functions.items[n]->text;
    for (const Meaning *meaning;
         im->functions.items[n]->is_needed && (meaning = next_meaning(im, &at));)
      if (meaning->function) meaning->function->is_needed = true;
  }
}

// The model's own words may hold anything, and must not end the comment.
static const char *comment(const Step *s, const char *words) {
  char *line = arena_printf(s->im->arena, "# %.*s", 2 * LINE_WIDTH, words);
  for (char *at = line; *at; at++)
    if (!isprint((unsigned char)*at)) *at = '?';
  return line;
}

// ---- The signature ----

static const char *parameter(const Step *s, const Tensor *tensor) {
  bool is_weight = tensor->kind == TENSOR_WEIGHT;
  const char *label = is_weight ? tensor->name : tensor->label;
  if (strcmp(label, tensor->name) != 0)
    PUSH(s->im->arena, s->im->spec->labels, (Label){tensor->name, label});
  const char *note = strcmp(label, tensor->name) ? text(s, "  %s", comment(s, label)) : "";
  return text(s, "  %s%s,%s\n", is_weight ? "resident " : "", declaration(s, tensor), note);
}

static void add_weight(const Step *s, const Tensor *tensor) {
  OnnxTensor weight = {tensor->name, tensor->type, tensor->extents.rank, .data = tensor->data};
  for (int n = 0; n < weight.rank; n++) weight.extents[n] = tensor->extents.at[n]->imm;
  PUSH(s->im->arena, s->im->spec->weights, weight);
}

typedef LIST(const char *) Lines;

static void add_line(const Step *s, Lines *lines, const char *line) {
  PUSH(s->im->arena, *lines, line);
}

static void write_signature(const Step *s, Lines *out) {
  const Importer *im = s->im;
  add_line(s, out, text(s, "kernel %s(\n", im->kernel_name));
  FOR_EACH (tensor, im->tensors)
    if ((*tensor)->kind == TENSOR_INPUT) add_line(s, out, parameter(s, *tensor));
  FOR_EACH (tensor, im->tensors) {
    if ((*tensor)->kind != TENSOR_WEIGHT || !(*tensor)->is_needed) continue;
    add_line(s, out, parameter(s, *tensor));
    add_weight(s, *tensor);
  }
  add_line(s, out, ") -> (\n");
  FOR_EACH (result, im->results) add_line(s, out, parameter(s, *result));
  add_line(s, out, ") {\n");
}

// ---- The body ----

// A call compares extents, at launch if it cannot be sooner.
static void write_equalities(const Step *s, const char *checker, Lines *out) {
  FOR_EACH (equality, s->im->equalities) {
    const char *name = claim_name(s->im, "extent", (Meaning){0}), *a = spell(s, equality->a),
               *b = spell(s, equality->b);
    add_line(s, out,
             text(s, "  %s\n  let %s[%s < %s] = true\n  %s(%s, %s)\n",
                  comment(s, text(s, "%s needs %s to equal %s", equality->step->title, b, a)), name,
                  s->im->index_names[0], b, checker, a, name));
  }
}

static const char *statement(const Step *s, const Tensor *tensor) {
  const char *ranges = "";
  for (int n = 0; n < tensor->indices.rank; n++) {
    const Node *index = tensor->indices.at[n];
    ranges = listed(
        s, ranges, ", ",
        is_const(index) ? "0" : text(s, "%s < %s", index->name, spell(s, tensor->extents.at[n])));
  }
  const char *left = text(s, "  %s%s%s =", tensor->kind == TENSOR_LET ? "let " : "", tensor->name,
                          *ranges ? text(s, "[%s]", ranges) : "");
  bool fits = strlen(left) + strlen(tensor->formula) < LINE_WIDTH;
  return text(s, "%s%s%s\n", left, fits ? " " : "\n    ", tensor->formula);
}

static void write_statements(const Step *s, Lines *out) {
  const Step *last = NULL;
  FOR_EACH (item, s->im->tensors) {
    const Tensor *tensor = *item;
    if (!tensor->is_needed || !tensor->formula) continue;
    if (tensor->step != last) add_line(s, out, text(s, "  %s\n", comment(s, tensor->step->title)));
    last = tensor->step;
    add_line(s, out, statement(s, tensor));
  }
}

static const char *joined_lines(Arena *arena, Lines lines) {
  size_t length = 0;
  FOR_EACH (line, lines) length += strlen(*line);
  char *whole = arena_alloc(arena, length + 1), *end = whole;
  FOR_EACH (line, lines) end = stpcpy(end, *line);
  return whole;
}

void write_spec(Step *s) {
  Importer *im = s->im;
  FOR_EACH (result, im->results) (*result)->is_needed = true;
  mark_needed(im);
  Lines kernels = {0}, out = {0};
  const char *checker = claim_name(im, "check_extent", (Meaning){0});
  if (im->equalities.count)
    add_line(s, &kernels, text(s, "kernel %s(wanted: i64, extent: bool[wanted]) {}\n\n", checker));
  write_signature(s, &kernels);
  write_equalities(s, checker, &kernels);
  write_statements(s, &kernels);
  add_line(s, &kernels, "}\n");
  add_line(s, &out,
           text(s, "%s\n\n",
                comment(s, text(s, "Imported from %s, which uses ONNX opset %d.",
                                basename(im->source.path), (int)im->opset))));
  // Extents call functions too, and have only now been spelled.
  FOR_EACH (line, kernels) mark_names(im, *line);
  mark_needed(im);
  FOR_EACH (function, im->functions)
    if ((*function)->is_needed) add_line(s, &out, (*function)->text);
  add_line(s, &out, joined_lines(im->arena, kernels));
  im->spec->text = joined_lines(im->arena, out);
}
