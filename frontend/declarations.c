// Checks a file, one declaration at a time, and follows its imports where they stand.
#include "frontend/checker.h"
#include "frontend/parser.h"

// An override is a literal like any other, but a float constant stays a float, and one that was
// given a type by a cast keeps it.
static Value overridden(Checker *c, const Symbol *symbol, Value declared, const Expr *text) {
  Value value = check_constant(c, text);
  if (declared.kind == VALUE_REAL && value.kind == VALUE_INTEGER)
    return real_value((double)value.integer, value.loc);
  bool is_flag = value.kind == VALUE_TYPED && value.node->type == T_BOOL;
  if (declared.kind != VALUE_TYPED && !is_flag) return value;
  const char *place = arena_printf(c->arena, "'%s'", symbol->name->text);
  return typed_value(stored_value(c->typing, value, type_alone(declared), place), value.loc);
}

static void check_const(Checker *c, const Decl *decl, Symbol *symbol) {
  Value value = check_constant(c, decl->value);
  const Expr *text = defined_value(c, symbol->name->text);
  if (text && value.kind != VALUE_ERROR) value = overridden(c, symbol, value, text);
  symbol->constant = value;
  if (value.kind != VALUE_ERROR) symbol->kind = SYMBOL_CONST;
}

static void check_type(Checker *c, const Decl *decl, Symbol *symbol) {
  if (element_type_named(symbol->name)) {
    complain(c->problems, symbol->loc, "'%s' is a built-in type", symbol->name->text);
    advise(c->problems, "choose another name");
    return;
  }
  symbol->type = resolve_scalar_type(c, decl->value);
  const Expr *text = defined_value(c, symbol->name->text);
  if (text) symbol->type = resolve_scalar_type(c, text);
  if (symbol->type) symbol->kind = SYMBOL_TYPE;
}

static const struct {
  const char *what;
  void (*check)(Checker *c, const Decl *decl, Symbol *symbol);
} DECLARATIONS[] = {
    [DECL_CONST] = {"a constant", check_const},
    [DECL_TYPE] = {"a type", check_type},
    [DECL_FN] = {"a function", check_function},
    [DECL_KERNEL] = {"a kernel", check_kernel},
};

static void check_import(Checker *c, const Decl *decl) {
  c->sources.incomplete |= decl->broken;
  if (decl->broken) return;
  const Source *source =
      read_imported_file(&c->sources, decl->value->token->text, decl->value->loc);
  if (source) check_file(c, source);
}

static void check_declaration(Checker *c, const Decl *decl) {
  c->statement = c->declaration = decl;
  c->index_count = 0;
  if (decl->attributes.count && decl->kind != DECL_KERNEL && !decl->broken) {
    complain(c->problems, decl->attributes.items[0].name->loc, "only a kernel can have attributes");
    advise(c->problems, "move them to just before a kernel");
  }
  if (decl->kind == DECL_IMPORT) check_import(c, decl);
  if (!decl->name) return;
  Symbol *symbol = declare_global(c, decl->name, DECLARATIONS[decl->kind].what);
  if (!decl->broken) DECLARATIONS[decl->kind].check(c, decl, symbol);
  leave_scope(c, 0);
  symbol->name->global = symbol;
  if (symbol->kernel) PUSH(c->arena, c->kernels, symbol);
}

void check_file(Checker *c, const Source *source) {
  SpecParser parser = {.arena = c->arena,
                       .problems = c->problems,
                       .next = tokenize_source(c->arena, &c->names, source)};
  for (const Decl *decl; !has_given_up(c->problems) && (decl = parse_spec_declaration(&parser));)
    check_declaration(c, decl);
  c->declaration = NULL;
}
