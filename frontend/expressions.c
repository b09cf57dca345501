// Checks expressions: names, accesses, calls and reductions. The typing of operators is in
// operations.c.
#include "frontend/checker.h"
#include "frontend/inliner.h"
#include "frontend/limits.h"
#include "frontend/operations.h"
#include "ir/algebra.h"
#include <math.h>
#include <string.h>

typedef struct {
  const char *spelling;
  Combiner combiner;
  unsigned takes;
} Reduction;

static const Reduction REDUCTIONS[] = {
    {"sum", COMBINE_SUM, TAKES_NUMBERS},       {"prod", COMBINE_PROD, TAKES_NUMBERS},
    {"max", COMBINE_MAX, TAKES_NUMBERS},       {"min", COMBINE_MIN, TAKES_NUMBERS},
    {"any", COMBINE_MAX, TAKES_BOOL},          {"all", COMBINE_MIN, TAKES_BOOL},
    {"argmax", COMBINE_ARGMAX, TAKES_NUMBERS}, {"argmin", COMBINE_ARGMIN, TAKES_NUMBERS},
};

static const Reduction *reduction_named(const Name *name) {
  for (int n = 0; n < COUNT_OF(REDUCTIONS); n++)
    if (strcmp(REDUCTIONS[n].spelling, name->text) == 0) return &REDUCTIONS[n];
  return NULL;
}

static Value failure(const Expr *expr) { return typed_value(NULL, expr->loc); }

static Value literal(Checker *c, const Expr *expr) {
  const Token *token = expr->token;
  switch (token->kind) {
  case TOKEN_INTEGER: return integer_value(token->integer, expr->loc);
  case TOKEN_REAL: return real_value(token->real, expr->loc);
  case TOKEN_INF: return real_value(INFINITY, expr->loc);
  case TOKEN_NAN: return real_value(NAN, expr->loc);
  case TOKEN_TRUE:
  case TOKEN_FALSE: return typed_value(bool_const(c->ir, token->kind == TOKEN_TRUE), expr->loc);
  default:
    complain(c->problems, expr->loc, "a string is not a value");
    advise(c->problems, "strings belong in 'import' and '@meta'");
    return failure(expr);
  }
}

// ---- Names and accesses ------------------------------------------------------------------------

bool check_rank(Checker *c, const Expr *access, const Symbol *symbol) {
  int rank = symbol->kind == SYMBOL_TENSOR ? symbol->node->count : 0, given = access->args.count;
  const char *name = access->name->text;
  if (given == rank) return true;
  if (!rank) {
    complain(c->problems, access->loc, "'%s' is a scalar, so it takes no subscripts", name);
    point_at(c->problems, symbol->loc, "it is declared here");
    return false;
  }
  complain(c->problems, access->loc, "'%s' needs %d subscript%s, but has %d", name, rank,
           plural_s(rank), given);
  advise(c->problems, "name an element, as in '%s[%.*s]'", name, 3 * rank - 2,
         "i, j, k, l, m, n, o, p");
  return false;
}

static bool is_scalar_or_tensor(Checker *c, const Expr *expr, const Symbol *symbol) {
  if (symbol->kind == SYMBOL_CONST || symbol->kind == SYMBOL_VALUE || symbol->kind == SYMBOL_TENSOR)
    return true;
  wrong_kind_of_name(c, expr, symbol, "a value");
  return false;
}

static Value access(Checker *c, const Expr *expr) {
  if (expr->args.count && !meaning_of(expr->name) && reduction_named(expr->name)) {
    complain(c->problems, expr->loc, "this reduction has no operand");
    advise(c->problems, "put it in parentheses, as in '%s[i](x[i])'", expr->name->text);
    return failure(expr);
  }
  const Symbol *symbol = resolve_name(c, expr);
  if (!symbol || !is_scalar_or_tensor(c, expr, symbol) || !check_rank(c, expr, symbol))
    return failure(expr);
  if (symbol->kind == SYMBOL_VALUE) return typed_value(symbol->node, expr->loc);
  if (symbol->kind == SYMBOL_CONST) {
    Value constant = symbol->constant;
    constant.loc = expr->loc;
    return constant;
  }
  Nodes subscripts;
  if (!check_subscripts(c, expr, &subscripts)) return failure(expr);
  const char *name = lasting_name(c, expr->name);
  return typed_value(written_read(c->ir, symbol->node, subscripts, name, expr->loc), expr->loc);
}

// The left side's own ranges were checked when their indices were declared.
static Value range_as_value(Checker *c, const Expr *range) {
  const Symbol *index = range->name->local;
  if (index && index->range == range) return typed_value(index->node, range->loc);
  complain(c->problems, range->loc, "'%s' cannot be given a range here", range->name->text);
  advise(c->problems, "an index gets one range, on the left side or in its reduction's brackets");
  return failure(range);
}

// ---- Operators and calls -----------------------------------------------------------------------

static Value operate(Checker *c, const Expr *expr, const Operation *operation) {
  Value operands[MAX_OPERANDS];
  for (int n = 0; n < expr->args.count; n++) operands[n] = check_expr(c, expr->args.items[n]);
  return apply_operation(c->typing, operation, operands, expr->loc);
}

static Value conditional(Checker *c, const Expr *expr) {
  Node *condition = check_condition(c, expr->args.items[0]);
  Value arms[2];
  for (int n = 0; n < 2; n++) arms[n] = check_expr(c, expr->args.items[1 + n]);
  return apply_choice(c->typing, condition, arms, expr->loc);
}

bool check_argument_count(Checker *c, const Expr *call, int wanted) {
  if (call->args.count == wanted) return true;
  complain(c->problems, call->loc, "'%s' takes %d argument%s, but has %d", call->name->text, wanted,
           plural_s(wanted), call->args.count);
  const Symbol *callee = meaning_of(call->name);
  if (callee)
    point_at(c->problems, callee->loc, "it is declared here");
  else if (reduction_named(call->name))
    advise(c->problems, "a reduction names its indices, as in '%s[i](x[i])'", call->name->text);
  else
    advise(c->problems, "write it as in '%s(%.*s)'", call->name->text, 3 * wanted - 2, "x, y, z");
  return false;
}

static Value cast(Checker *c, const Expr *call, Type type) {
  if (!check_argument_count(c, call, 1)) return failure(call);
  return typed_value(cast_value(c->typing, check_expr(c, call->args.items[0]), type), call->loc);
}

static Value call_function(Checker *c, const Expr *call, const Symbol *function) {
  if (!check_argument_count(c, call, function->params.count)) return failure(call);
  Nodes args = {0};
  bool valid = function->node != NULL;
  for (int n = 0; n < call->args.count; n++) {
    const Node *param = function->params.items[n];
    const char *place = arena_printf(c->arena, "parameter '%s'", param->name);
    Node *arg = stored_value(c->typing, check_expr(c, call->args.items[n]), param->type, place);
    PUSH(c->arena, args, arg);
    valid &= arg != NULL;
  }
  if (!valid) return failure(call);
  Inliner in;
  start_inlining(&in, &c->program, call->name->text, call->loc);
  for (int n = 0; n < args.count; n++) bind_argument(&in, function->params.items[n], args.items[n]);
  Node *result = inline_value(&in, function->node);
  return typed_value(finish_inlining(&in) ? result : NULL, call->loc);
}

static Value call_builtin(Checker *c, const Expr *call) {
  Type type = element_type_named(call->name);
  if (type) return cast(c, call, type);
  const Operation *operation = operation_spelled(call->name->text, 0);
  if (operation)
    return check_argument_count(c, call, operation->arity) ? operate(c, call, operation)
                                                           : failure(call);
  if (reduction_named(call->name)) {
    complain(c->problems, call->loc, "this reduction has no indices");
    advise(c->problems, "name them, as in '%s[i](x[i])'", call->name->text);
  } else {
    resolve_name(c, call);
  }
  return failure(call);
}

static Value call_by_name(Checker *c, const Expr *call) {
  const Symbol *callee = meaning_of(call->name);
  if (!callee) return call_builtin(c, call);
  if (callee->kind == SYMBOL_FUNCTION) return call_function(c, call, callee);
  if (callee->kind == SYMBOL_TYPE) return cast(c, call, callee->type);
  if (callee->kind == SYMBOL_KERNEL) {
    complain(c->problems, call->loc, "the kernel '%s' cannot be called in an expression",
             call->name->text);
    advise(c->problems, "call it in a statement of a kernel, as in 'let y = %s(x)'",
           call->name->text);
  } else if (callee->kind != SYMBOL_ERROR) {
    wrong_kind_of_name(c, call, callee, "a function");
  }
  return failure(call);
}

// ---- Reductions --------------------------------------------------------------------------------

static Node *reduced_operand(Checker *c, const Expr *expr, const Reduction *reduction) {
  Value operand = check_expr(c, expr->args.items[expr->args.count - 1]);
  Type type = common_type(c->typing, reduction->spelling, reduction->takes, &operand, 1, expr->loc);
  if (!type) return NULL;
  bool accumulates = reduction->combiner == COMBINE_SUM || reduction->combiner == COMBINE_PROD;
  if (accumulates && type_bytes(type) < 4) type = type_class(type) == CLASS_SIGNED ? T_I32 : T_U32;
  return value_as(c->typing, operand, type);
}

// Only a reduction has this shape, so a local name such as `max` does not hide one.
static Value reduce(Checker *c, const Expr *expr) {
  const Reduction *reduction = reduction_named(expr->name);
  if (!reduction) {
    complain(c->problems, expr->loc, "'%s' is not a reduction", expr->name->text);
    Spelling spelling = {.typed = expr->name->text};
    for (int n = 0; n < COUNT_OF(REDUCTIONS); n++)
      offer_spelling(&spelling, REDUCTIONS[n].spelling);
    advise_spelling(c->problems, &spelling);
    advise(c->problems, "the reductions are sum, prod, max, min, any, all, argmax and argmin");
    return failure(expr);
  }
  Combiner combiner = reduction->combiner;
  if ((combiner == COMBINE_ARGMAX || combiner == COMBINE_ARGMIN) && expr->args.count > 2) {
    complain(c->problems, expr->args.items[1]->loc, "'%s' takes one index", reduction->spelling);
    advise(c->problems, "join them, as in '%s[k < M * N](x[k / N, k %% N])'", reduction->spelling);
    return failure(expr);
  }
  int scope = c->locals.count, outer_indices = c->index_count;
  Nodes indices;
  const Expr *operand = expr->args.items[expr->args.count - 1];
  IndexResult declared = declare_indices(c, INDICES_OF_REDUCTION, expr, operand, &indices);
  Node *result = declared == INDICES_REFUSED ? NULL : reduced_operand(c, expr, reduction);
  if (declared != INDICES_VALID) result = NULL;
  for (int n = indices.count - 1; result && n >= 0; n--)
    result = fold(c->ir, combiner, indices.items[n], result);
  leave_scope(c, scope);
  c->index_count = outer_indices;
  return typed_value(result, expr->loc);
}

// ---- Expressions in their places ---------------------------------------------------------------

static Value check_by_kind(Checker *c, const Expr *expr) {
  switch (expr->kind) {
  case EXPR_LITERAL: return literal(c, expr);
  case EXPR_NAME:
  case EXPR_ACCESS: return access(c, expr);
  case EXPR_RANGE: return range_as_value(c, expr);
  case EXPR_IF: return conditional(c, expr);
  case EXPR_CALL: return call_by_name(c, expr);
  case EXPR_REDUCE: return reduce(c, expr);
  case EXPR_UNARY:
  case EXPR_BINARY: break;
  }
  return operate(c, expr, operation_spelled(token_spelling(expr->token->kind), expr->args.count));
}

// Names of scalars stand for their expressions, so depth builds up from statement to statement.
Value check_expr(Checker *c, const Expr *expr) {
  Value value = check_by_kind(c, expr);
  if (value.kind != VALUE_TYPED || value.node->depth <= MAX_INLINED_DEPTH) return value;
  complain(c->problems, expr->loc, "this value nests operations past the limit of %d levels",
           MAX_INLINED_DEPTH);
  advise(c->problems, "write repeated steps as a 'for' loop");
  return failure(expr);
}

Node *check_integer(Checker *c, const Expr *expr, const char *what) {
  Value value = check_expr(c, expr);
  if (value.kind == VALUE_ERROR || is_integer(type_alone(value)))
    return value_as(c->typing, value, T_I64);
  complain(c->problems, expr->loc, "%s must be an integer, but this is %s", what,
           value_description(value));
  advise(c->problems, "cast it, as in 'i64(x)'");
  return NULL;
}

bool check_subscripts(Checker *c, const Expr *access, Nodes *subscripts) {
  *subscripts = (Nodes){0};
  FOR_EACH (arg, access->args) {
    Node *subscript = check_integer(c, *arg, "a subscript");
    if (subscript) PUSH(c->arena, *subscripts, subscript);
  }
  return subscripts->count == access->args.count;
}

Node *check_condition(Checker *c, const Expr *expr) {
  Value value = check_expr(c, expr);
  if (value.kind == VALUE_ERROR || type_alone(value) == T_BOOL) return value.node;
  complain(c->problems, expr->loc, "a condition must be bool, but this is %s",
           value_description(value));
  advise(c->problems, "compare it, as in 'x != 0'");
  return NULL;
}

Node *check_extent(Checker *c, const Expr *expr) {
  Node *extent = check_integer(c, expr, "an extent");
  if (!extent) return NULL;
  if (is_host_expression(&c->program, extent)) return canonical(c->ir, extent);
  complain(c->problems, expr->loc, "an extent cannot depend on %s",
           extent->uses & USES_MEMORY ? "a tensor's contents or a 'var'"
           : extent->uses             ? "a reduction or a loop"
                                      : "an index, or on a counter whose bounds depend on data");
  advise(c->problems, "use sizes, constants, scalar inputs, 'for' counters and 'let's of those");
  return NULL;
}

Value check_constant(Checker *c, const Expr *expr) {
  Value value = check_expr(c, expr);
  if (value.kind == VALUE_ERROR || is_literal(value)) return value;
  if (value.kind == VALUE_TYPED && is_const(value.node)) return value;
  complain(c->problems, expr->loc, "this is not a literal expression");
  advise(c->problems, "use literals, constants, operators and built-in functions");
  return failure(expr);
}
