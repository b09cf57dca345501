// Checks a node against its row of operators.def, and gives the row's function the node's settings.
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const Operator OPERATORS[] = {
#define OPERATOR(name, since, types, inputs, attributes, translate, ...)                           \
  {name, since, types, inputs, attributes, translate_##translate, __VA_ARGS__},
#include "frontend/onnx/operators.def"
#undef OPERATOR
};

// ---- Reading a row ----

// One word of a row's inputs or attributes.
typedef struct {
  const char *name;
  bool has_own_type, is_optional, repeats;
  int since;
  char kind;
  const char *fallback; // NULL if there is no default
  const char *choices;  // "|a|b|", or NULL if anything goes
} Slot;

static char kind_of_default(const char *value) {
  if (isalpha((unsigned char)*value)) return 's';
  return strpbrk(value, ".e") ? 'f' : 'i';
}

static bool next_slot(const Step *s, const char **at, Slot *slot) {
  *at += strspn(*at, " ");
  if (!**at) return false;
  const char *spec = text(s, "%.*s", (int)strcspn(*at, " "), *at);
  *at += strlen(spec);
  const char *name = spec + (*spec == '~'), *since = strchr(spec, '@'), *kind = strchr(spec, ':'),
             *value = strchr(spec, '=');
  *slot = (Slot){.name = text(s, "%.*s", (int)strcspn(name, "?*@:="), name),
                 .has_own_type = *spec == '~',
                 .is_optional = strchr(spec, '?'),
                 .repeats = strchr(spec, '*'),
                 .since = since ? (int)strtol(since + 1, NULL, 10) : 0};
  if (kind) slot->kind = kind[1];
  if (value && !kind) {
    slot->fallback = text(s, "%.*s", (int)strcspn(value + 1, "|"), value + 1);
    slot->kind = kind_of_default(slot->fallback);
  }
  if (value && strchr(value, '|')) slot->choices = text(s, "|%s|", value + 1);
  return true;
}

// Gives its position in the list, or -1.
static int find_slot(const Step *s, const char *list, const char *name, Slot *slot) {
  for (int n = 0; next_slot(s, &list, slot); n++)
    if (!strcmp(slot->name, name)) return n;
  return -1;
}

// ---- Checking a node ----

static const struct {
  char kind;
  Onnx__AttributeProto__AttributeType type;
  const char *words;
} KINDS[] = {
    {'i', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT, "an integer"},
    {'T', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT, "an integer"},
    {'f', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT, "a float"},
    {'s', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING, "a string"},
    {'I', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS, "a list of integers"},
    {'F', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS, "a list of floats"},
    {'t', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR, "a tensor"},
    {'g', ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH, "a graph"},
};

static const char *string_of(const Step *s, const Onnx__AttributeProto *given) {
  return given->s.len ? arena_strndup(s->im->arena, (char *)given->s.data, given->s.len) : "";
}

static bool check_attribute(const Step *s, const Onnx__AttributeProto *given) {
  const char *name = given->name ? given->name : "";
  Slot slot;
  if (find_slot(s, s->row->attributes, name, &slot) < 0 || slot.since > s->im->opset)
    return report(s, "the attribute '%s' is not supported in opset %" PRId64, name, s->im->opset);
  int row = 0;
  while (KINDS[row].kind != slot.kind) row++;
  if (given->type != KINDS[row].type || (slot.kind == 't' && !given->t) || given->ref_attr_name)
    return report(s, "the attribute '%s' must be %s", name, KINDS[row].words);
  if (slot.kind == 'T' && given->i && !element_type(s, given->i)) return false;
  if (slot.kind == 't' && !element_type(s, given->t->data_type)) return false;
  const char *value = slot.kind == 's' ? string_of(s, given) : text(s, "%" PRId64, given->i);
  if (slot.choices &&
      (strchr(value, '|') || !*value || !strstr(slot.choices, text(s, "|%s|", value))))
    return report(s, "the attribute %s = %s is not supported", name, value);
  return check_fields(s, &given->base);
}

static bool check_input_count(const Step *s) {
  const char *list = s->row->inputs;
  int n = 0;
  for (Slot slot; next_slot(s, &list, &slot);) {
    do {
      if (!slot.is_optional && (n >= s->input_count || !*s->node->input[n]))
        return report(s, "its input number %d is missing", n + 1);
    } while (++n < s->input_count && slot.repeats);
  }
  return s->input_count <= n ||
         report(s, "it has %d inputs, and takes at most %d", s->input_count, n);
}

static bool find_row(Step *s) {
  const char *name = s->node->op_type ? s->node->op_type : "", *domain = s->node->domain;
  if (domain && *domain && strcmp(domain, "ai.onnx") != 0)
    return report(s, "the operator %s of the domain %s is not supported", name, domain);
  int oldest = 0;
  for (const Operator *row = OPERATORS; row < OPERATORS + COUNT_OF(OPERATORS); row++) {
    if (strcmp(row->name, name) != 0) continue;
    if (!oldest) oldest = row->since;
    if (row->since <= s->im->opset) s->row = row;
  }
  if (!oldest) return report(s, "the operator %s is not supported", name);
  return s->row || report(s, "the operator %s is not supported before opset %d", name, oldest);
}

bool check_node(Step *s) {
  bool ok = check_fields(s, &s->node->base);
  if (!find_row(s)) return false;
  for (size_t n = 0; n < s->node->n_attribute; n++) ok &= check_attribute(s, s->node->attribute[n]);
  return check_input_count(s) && ok;
}

void check_input_types(Step *s) {
  const char *list = s->row->inputs;
  Slot slot = {0};
  for (int n = 0; n < s->input_count; n++) {
    if (!slot.repeats) next_slot(s, &list, &slot);
    if (!s->inputs[n] || slot.has_own_type) continue;
    Type type = s->inputs[n]->type;
    if (s->type && type != s->type)
      refuse(s, "its inputs have the types %s and %s", type_name(s->type), type_name(type));
    if (!(s->row->types >> type_class(type) & 1))
      refuse(s, "the type %s is not supported for %s", type_name(type), s->row->name);
    s->type = type;
  }
}

// ---- Settings ----

const Value *input(const Step *s, const char *name) {
  int position = find_slot(s, s->row->inputs, name, &(Slot){0});
  return position >= 0 && position < s->input_count ? s->inputs[position] : NULL;
}

const Onnx__AttributeProto *attribute(const Step *s, const char *name) {
  for (size_t n = 0; n < s->node->n_attribute; n++)
    if (!strcmp(s->node->attribute[n]->name, name)) return s->node->attribute[n];
  return NULL;
}

bool has(const Step *s, const char *name) { return input(s, name) || attribute(s, name); }

// A setting that the row lacks counts as zero, or as an empty string.
static const char *default_of(const Step *s, const char *name) {
  Slot slot;
  if (find_slot(s, s->row->attributes, name, &slot) < 0) return "";
  if (!slot.fallback) refuse(s, "it needs the attribute '%s'", name);
  return slot.fallback;
}

Nodes numbers(Step *s, const char *name) {
  if (input(s, name)) return fold_value(s, input(s, name), text(s, "'%s'", name));
  const Onnx__AttributeProto *given = attribute(s, name);
  Nodes list = {0};
  for (size_t n = 0; given && n < given->n_ints; n++)
    PUSH(s->im->arena, list, number(s, given->ints[n]));
  for (size_t n = 0; given && n < given->n_floats; n++)
    PUSH(s->im->arena, list, real_const(s->ir, T_F32, given->floats[n]));
  return list;
}

Integers integers(Step *s, const char *name) {
  Nodes nodes = numbers(s, name);
  Integers list = {0};
  FOR_EACH (node, nodes) PUSH(s->im->arena, list, known(s, *node, text(s, "'%s'", name)));
  return list;
}

int64_t integer(Step *s, const char *name) {
  if (attribute(s, name)) return attribute(s, name)->i;
  if (!input(s, name)) return strtoll(default_of(s, name), NULL, 10);
  Integers list = integers(s, name);
  if (list.count != 1) refuse(s, "'%s' must be a single number", name);
  return list.items[0];
}

double real(Step *s, const char *name) {
  const Onnx__AttributeProto *given = attribute(s, name);
  if (!given) return strtof(default_of(s, name), NULL);
  return given->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT ? (double)given->i : given->f;
}

const char *word(const Step *s, const char *name) {
  return attribute(s, name) ? string_of(s, attribute(s, name)) : default_of(s, name);
}

bool says(const Step *s, const char *name, const char *choice) {
  return !strcmp(word(s, name), choice);
}

bool wants_output(const Step *s, int position) {
  return position < s->output_count && *s->node->output[position];
}

void set_output(Step *s, int position, const Value *value) {
  if (wants_output(s, position)) s->outputs[position] = value;
}

int axis_in(const Step *s, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    refuse(s, "there is no axis %" PRId64 " at rank %d", axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

Axes axes_in(const Step *s, Integers axes, int rank) {
  if (rank > MAX_RANK) refuse(s, "a rank over %d is not supported", MAX_RANK);
  Axes set = 0;
  FOR_EACH (axis, axes) set |= 1U << axis_in(s, *axis, rank);
  return set;
}
