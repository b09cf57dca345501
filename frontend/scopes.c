// What names mean. A Name holds its own top-level and local meanings, so looking one up takes no
// search, and a scope is just the tail of the list of local symbols.
#include "frontend/checker.h"
#include "frontend/operations.h"
#include <string.h>

Symbol *meaning_of(const Name *name) { return name->local ? name->local : name->global; }

bool names_a_value(const Name *name) {
  const Symbol *global = name->global;
  return name->local || (global && (global->kind == SYMBOL_CONST || global->kind == SYMBOL_ERROR));
}

const char *lasting_name(Checker *c, const Name *name) {
  return arena_strndup(&c->ir->arena, name->text, strlen(name->text));
}

static const char *remedy_for_unknown(const Checker *c, const Expr *name) {
  const Expr *own = c->declaration ? c->declaration->name : NULL;
  if (own && own->name == name->name)
    return "a declaration cannot use itself: there is no recursion";
  if (element_type_named(name->name)) return "a type is not a value; a cast looks like 'f32(x)'";
  if (name->kind != EXPR_NAME || !own || c->declaration->kind != DECL_KERNEL)
    return "declare it before its first use";
  if (c->statement == c->declaration) return "a size is declared by an extent of an input";
  return "declare it first; an index is declared by the left side's subscripts, or by a reduction "
         "such as 'sum[i](...)'";
}

// Suggests a name in scope that is near the unknown one. Past the limit of errors it does not look.
static void advise_nearest(Checker *c, const Name *unknown, bool is_type) {
  if (c->problems->muted) return;
  Spelling spelling = {.typed = unknown->text};
  for (int n = is_type ? 0 : c->locals.count; n-- > 0;)
    offer_spelling(&spelling, c->locals.items[n]->name->text);
  FOR_EACH (symbol, c->globals)
    if (((*symbol)->kind == SYMBOL_TYPE) == is_type)
      offer_spelling(&spelling, (*symbol)->name->text);
  for (Type type = T_BOOL; is_type && type <= T_F64; type++)
    offer_spelling(&spelling, type_name(type));
  if (!is_type) offer_operations(&spelling);
  advise_spelling(c->problems, &spelling);
}

// The name may be in a file that could not be read, or be reported in this statement already.
static bool first_miss(Checker *c, Name *name) {
  bool first = name->missed_in != c->statement && !c->sources.incomplete;
  name->missed_in = c->statement;
  return first;
}

Symbol *resolve_name(Checker *c, const Expr *name) {
  Symbol *symbol = meaning_of(name->name);
  if (symbol) return symbol->kind == SYMBOL_ERROR ? NULL : symbol;
  if (first_miss(c, name->name)) {
    complain(c->problems, name->loc, "unknown name '%s'", name->name->text);
    advise_nearest(c, name->name, false);
    advise(c->problems, "%s", remedy_for_unknown(c, name));
  }
  return NULL;
}

static Symbol *new_symbol(Checker *c, const Expr *name, const char *what, const Symbol *earlier) {
  if (earlier) {
    complain(c->problems, name->loc, "'%s' is already declared", name->name->text);
    point_at(c->problems, earlier->loc, "it is %s, declared here; rename one of them",
             earlier->what);
  }
  Symbol *symbol = NEW(c->arena, Symbol, 1);
  *symbol = (Symbol){.name = name->name, .loc = name->loc, .what = what};
  return symbol;
}

Symbol *declare_global(Checker *c, const Expr *name, const char *what) {
  Symbol *symbol = new_symbol(c, name, what, name->name->global);
  PUSH(c->arena, c->globals, symbol);
  return symbol;
}

Symbol *declare_local(Checker *c, const Expr *name, const char *what) {
  Symbol *symbol = new_symbol(c, name, what, name->name->local);
  symbol->hidden = name->name->local;
  PUSH(c->arena, c->locals, symbol);
  return name->name->local = symbol;
}

Symbol *declare_node(Checker *c, const Expr *name, const char *what, Node *node) {
  Symbol *symbol = declare_local(c, name, what);
  symbol->node = node;
  if (node) symbol->kind = node->op == OP_TENSOR ? SYMBOL_TENSOR : SYMBOL_VALUE;
  return symbol;
}

void leave_scope(Checker *c, int count) {
  while (c->locals.count > count) {
    Symbol *symbol = c->locals.items[--c->locals.count];
    symbol->name->local = symbol->hidden;
  }
}

void wrong_kind_of_name(Checker *c, const Expr *name, const Symbol *symbol, const char *wanted) {
  complain(c->problems, name->loc, "'%s' is %s, not %s", name->name->text, symbol->what, wanted);
  point_at(c->problems, symbol->loc, "it is declared here");
}

Symbol *resolve_target(Checker *c, const Expr *name) {
  const char *text = name->name->text;
  if (!meaning_of(name->name)) {
    complain(c->problems, name->loc, "unknown name '%s'", text);
    advise_nearest(c, name->name, false);
    advise(c->problems, "to declare it, start the statement with 'let' or 'var'");
    declare_local(c, name, "assigned to");
  }
  Symbol *symbol = resolve_name(c, name);
  if (!symbol || symbol->assignable) return symbol;
  complain(c->problems, name->loc, "cannot change '%s', which is %s", text, symbol->what);
  point_at(c->problems, symbol->loc, "only a 'var', a result or an 'inout' parameter can change");
  return NULL;
}

Type element_type_named(const Name *name) {
  for (Type type = T_BOOL; type <= T_F64; type++)
    if (strcmp(type_name(type), name->text) == 0) return type;
  return T_VOID;
}

// Only a top-level name can be a type, so a size `W` does not get in the way of the type `W`.
Type resolve_type(Checker *c, const Expr *type) {
  const Symbol *symbol = type->name->global;
  if (symbol && symbol->kind == SYMBOL_TYPE) return symbol->type;
  Type builtin = element_type_named(type->name);
  if (builtin || (symbol && symbol->kind == SYMBOL_ERROR)) return builtin;
  if (symbol) {
    wrong_kind_of_name(c, type, symbol, "a type");
  } else if (first_miss(c, type->name)) {
    complain(c->problems, type->loc, "unknown type '%s'", type->name->text);
    advise_nearest(c, type->name, true);
    advise(c->problems, "the element types are bool, i8 to i64, u8 to u64, f16, bf16, f32 and f64");
  }
  return T_VOID;
}

Type resolve_scalar_type(Checker *c, const Expr *type) {
  if (type->kind == EXPR_NAME) return resolve_type(c, type);
  complain(c->problems, type->loc, "expected an element type");
  advise(c->problems, "only a kernel's parameters and results have extents in their types");
  return T_VOID;
}
