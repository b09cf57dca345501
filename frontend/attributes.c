// Checks `@meta` and `@tolerance`, and fills in a kernel's fields from them.
#include "frontend/checker.h"
#include "support/spelling.h"
#include <math.h>
#include <stddef.h>
#include <string.h>

typedef enum {
  FIELD_TEXT,
  FIELD_ID,
  FIELD_WORD,
  FIELD_MODE,
  FIELD_FLAG,
  FIELD_AMOUNT,
  FIELD_COUNT,
} FieldKind;

static const char *const FIELD_FORMS[] = {
    [FIELD_TEXT] = "a string",
    [FIELD_ID] = "a string that is not empty",
    [FIELD_WORD] = "a name, without quotes",
    [FIELD_MODE] = "'batch' or 'ring', without quotes",
    [FIELD_FLAG] = "'true' or 'false'",
    [FIELD_AMOUNT] = "a finite number that is not negative",
    [FIELD_COUNT] = "an integer that is not negative",
};

typedef struct {
  const char *attribute, *name;
  FieldKind kind;
  size_t offset; // in a Kernel
} Field;

static const Field FIELDS[] = {
    {"meta", "id", FIELD_ID, offsetof(Kernel, meta.id)},
    {"meta", "mode", FIELD_MODE, offsetof(Kernel, meta.ring)},
    {"meta", "domain", FIELD_WORD, offsetof(Kernel, meta.domain)},
    {"meta", "description", FIELD_TEXT, offsetof(Kernel, meta.description)},
    {"meta", "expected_throughput", FIELD_AMOUNT, offsetof(Kernel, meta.expected_throughput)},
    {"meta", "target_latency_us", FIELD_AMOUNT, offsetof(Kernel, meta.target_latency_us)},
    {"meta", "requires_gpu_native", FIELD_FLAG, offsetof(Kernel, meta.requires_gpu_native)},
    {"meta", "version", FIELD_COUNT, offsetof(Kernel, meta.version)},
    {"tolerance", "abs", FIELD_AMOUNT, offsetof(Kernel, tolerance.abs)},
    {"tolerance", "rel", FIELD_AMOUNT, offsetof(Kernel, tolerance.rel)},
};

// An amount that was not given, whose default depends on other things.
static const double UNSET = -1;
static const double RING_THROUGHPUT = 100000, RING_LATENCY_US = 1;

// Each of these returns whether the value has the field's form.
static bool read_text_field(Checker *c, FieldKind kind, const Expr *expr, void *field) {
  if (kind == FIELD_TEXT || kind == FIELD_ID) {
    if (expr->token->kind != TOKEN_STRING || (kind == FIELD_ID && !*expr->token->text))
      return false;
    *(const char **)field = arena_printf(&c->ir->arena, "%s", expr->token->text);
    return true;
  }
  if (expr->kind != EXPR_NAME) return false;
  if (kind == FIELD_WORD) {
    *(const char **)field = lasting_name(c, expr->name);
    return true;
  }
  *(bool *)field = strcmp(expr->name->text, "ring") == 0;
  return *(bool *)field || strcmp(expr->name->text, "batch") == 0;
}

static bool read_constant_field(Checker *c, FieldKind kind, const Expr *expr, void *field) {
  if (expr->token->kind == TOKEN_STRING) return false;
  Value value = check_constant(c, expr);
  if (value.kind == VALUE_ERROR) return true;
  if ((type_alone(value) == T_BOOL) != (kind == FIELD_FLAG)) return false;
  double amount = cast_value(c->typing, value, T_F64)->real;
  if (!isfinite(amount) || amount < 0) return false;
  if (kind == FIELD_FLAG) *(bool *)field = amount != 0;
  if (kind == FIELD_AMOUNT) *(double *)field = amount;
  if (kind != FIELD_COUNT) return true;
  *(int64_t *)field = cast_value(c->typing, value, T_I64)->imm;
  return is_integer(type_alone(value)) && amount < 0x1p63;
}

static const Field *find_field(Checker *c, const char *attribute, const Expr *name) {
  const char *names = "";
  Spelling spelling = {.typed = name->name->text};
  for (const Field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
    if (strcmp(field->attribute, attribute) != 0) continue;
    if (strcmp(field->name, name->name->text) == 0) return field;
    offer_spelling(&spelling, field->name);
    names = arena_printf(c->arena, "%s%s%s", names, *names ? ", " : "", field->name);
  }
  complain(c->problems, name->loc, "'@%s' has no field '%s'", attribute, name->name->text);
  advise_spelling(c->problems, &spelling);
  advise(c->problems, "its fields are %s", names);
  return NULL;
}

static bool first_mention(Checker *c, const Expr *name, bool *mentioned) {
  if (!*mentioned) return *mentioned = true;
  complain(c->problems, name->loc, "'%s' is given twice", name->name->text);
  advise(c->problems, "remove one");
  return false;
}

static void read_fields(Checker *c, const AttributeSyntax *attribute, Kernel *kernel) {
  bool given[COUNT_OF(FIELDS)] = {0};
  FOR_EACH (item, attribute->fields) {
    const Field *field = find_field(c, attribute->name->name->text, item->name);
    if (!field || !first_mention(c, item->name, &given[field - FIELDS])) continue;
    void *place = (char *)kernel + field->offset;
    bool valid = field->kind < FIELD_FLAG ? read_text_field(c, field->kind, item->value, place)
                                          : read_constant_field(c, field->kind, item->value, place);
    if (!valid)
      complain(c->problems, item->value->loc, "'%s' must be %s", field->name,
               FIELD_FORMS[field->kind]);
  }
}

static void claim_id(Checker *c, Symbol *symbol, const char *id) {
  uintptr_t key = (uintptr_t)intern_name(&c->names, id, strlen(id));
  const Symbol *owner = map_get(&c->ids, key);
  if (!owner) {
    map_put(&c->ids, key, symbol);
  } else if (owner->name != symbol->name) {
    complain(c->problems, symbol->loc, "'%s' has the id \"%s\", which is taken", symbol->name->text,
             id);
    point_at(c->problems, owner->loc, "'%s' has it too; give each its own in '@meta'",
             owner->name->text);
  }
}

static void refuse_attribute(Checker *c, const Expr *name) {
  Spelling spelling = {.typed = name->name->text};
  for (int n = 0; n < COUNT_OF(FIELDS); n++) offer_spelling(&spelling, FIELDS[n].attribute);
  complain(c->problems, name->loc, "unknown attribute '@%s'", spelling.typed);
  if (spelling.meant)
    advise(c->problems, "did you mean '@%s'?", spelling.meant);
  else
    advise(c->problems, "the attributes are '@meta' and '@tolerance'");
}

void check_attributes(Checker *c, const Decl *decl, Symbol *symbol, Kernel *kernel) {
  Meta *meta = &kernel->meta, batch = default_meta(kernel->name);
  *meta = batch;
  meta->expected_throughput = meta->target_latency_us = UNSET;
  kernel->tolerance.abs = kernel->tolerance.rel = UNSET;
  FOR_EACH (attribute, decl->attributes) {
    const char *name = attribute->name->name->text;
    bool is_meta = strcmp(name, "meta") == 0;
    if (!is_meta && strcmp(name, "tolerance") != 0) {
      refuse_attribute(c, attribute->name);
    } else if (first_mention(c, attribute->name,
                             is_meta ? &symbol->exported : &kernel->tolerance.given)) {
      read_fields(c, attribute, kernel);
    }
  }
  if (meta->expected_throughput == UNSET)
    meta->expected_throughput = meta->ring ? RING_THROUGHPUT : batch.expected_throughput;
  if (meta->target_latency_us == UNSET)
    meta->target_latency_us = meta->ring ? RING_LATENCY_US : batch.target_latency_us;
  if (symbol->exported) claim_id(c, symbol, meta->id);
}

void complete_tolerance(Kernel *kernel) {
  Tolerance *own = &kernel->tolerance, loosest = {0};
  if (own->abs == UNSET && own->rel == UNSET) *own = (Tolerance){0};
  FOR_EACH (param, kernel->params) {
    bool is_output = (*param)->kind == ROLE_RESULT || (*param)->kind == ROLE_INOUT;
    if (!is_output || !is_float((*param)->type)) continue;
    Tolerance usual = tolerance_for(&(Kernel){0}, (*param)->type);
    if (usual.abs > loosest.abs) loosest = usual;
  }
  if (own->abs == UNSET) own->abs = loosest.abs;
  if (own->rel == UNSET) own->rel = loosest.rel;
}
