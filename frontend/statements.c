// Checks the statements of a kernel, and appends them to its program. Calls are in calls.c.
#include "frontend/checker.h"
#include "frontend/limits.h"
#include "ir/algebra.h"
#include "ir/walk.h"

const char *definition_kind(const Stmt *stmt) {
  return stmt->kind == STMT_LET ? "a 'let'" : "a 'var'";
}

void declare_broken(Checker *c, const Stmt *stmt) {
  if (stmt->kind != STMT_LET && stmt->kind != STMT_VAR) return;
  FOR_EACH (target, stmt->targets)
    if (!(*target)->name->local) declare_local(c, *target, definition_kind(stmt));
}

bool check_one_target(Checker *c, const Stmt *stmt) {
  if (stmt->targets.count == 1) return true;
  const Expr *value = stmt->value;
  if (value->kind != EXPR_CALL || resolve_name(c, value)) {
    complain(c->problems, value->loc, "only a call of a kernel gives several values");
    advise(c->problems, "declare one name in each statement");
  }
  declare_broken(c, stmt);
  return false;
}

bool check_rank_limit(Checker *c, const Expr *tensor) {
  if (tensor->args.count <= MAX_RANK) return true;
  complain(c->problems, tensor->args.items[MAX_RANK]->loc, "a tensor has at most %d extents",
           MAX_RANK);
  advise(c->problems, "merge two of them");
  return false;
}

// ---- Definitions and assignments ---------------------------------------------------------------

static Node *defined_node(Checker *c, const Stmt *stmt, const Expr *target) {
  if (!check_rank_limit(c, target)) return NULL;
  Nodes indices;
  IndexResult declared = declare_indices(c, INDICES_OF_DEFINITION, target, stmt->value, &indices);
  if (declared == INDICES_REFUSED) return NULL;
  Node *value = value_alone(c->typing, check_expr(c, stmt->value));
  if (!value || declared != INDICES_VALID) return NULL;
  if (stmt->kind == STMT_LET && !indices.count && is_host_expression(&c->program, value))
    return value;
  return append_temporary(&c->program, lasting_name(c, target->name), value, indices, target->loc);
}

static void check_definition(Checker *c, const Stmt *stmt) {
  if (!check_one_target(c, stmt)) return;
  const Expr *target = stmt->targets.items[0];
  int scope = c->locals.count;
  Node *node = defined_node(c, stmt, target);
  leave_scope(c, scope);
  declare_node(c, target, definition_kind(stmt), node)->assignable = stmt->kind == STMT_VAR;
}

static void warn_of_constant_subscripts(Checker *c, const Expr *target) {
  FOR_EACH (subscript, target->args) {
    if ((*subscript)->kind != EXPR_NAME) continue;
    const Symbol *symbol = meaning_of((*subscript)->name);
    if (!symbol || symbol->kind != SYMBOL_CONST) continue;
    caution(c->problems, (*subscript)->loc, "'%s' is a constant here, not an index",
            symbol->name->text);
    advise(c->problems, "rename the index; or, if the constant is meant, write 'i64(%s)'",
           symbol->name->text);
  }
}

// Which of the statement's indices the node uses, a bit for each. What an index's own range uses
// does not count.
static uint64_t indices_in(const Node *node, Nodes indices, Map *known) {
  if (!node->free_count) return 0;
  int position = node->op == OP_INDEX ? position_in(indices, node) : -1;
  if (position >= 0) return (uint64_t)1 << position;
  uint64_t *used = map_get(known, node->id);
  if (used) return *used;
  used = NEW(known->arena, uint64_t, 1);
  FOR_ARGS (arg, node, 0) *used |= indices_in(*arg, indices, known);
  map_put(known, node->id, used);
  return *used;
}
_Static_assert(MAX_INDICES <= 64, "a set of indices is one word");

// Whether the subscript takes another value for each value of its one index.
static bool separates(Ir *ir, Node *subscript, Node *index) {
  Linear linear;
  return linear_in(ir, subscript, index, &linear) && is_const(linear.coefficient) &&
         !is_int(linear.coefficient, 0);
}

static bool check_written_once(Checker *c, const Expr *target, Nodes subscripts, Nodes indices) {
  Map known = {.arena = c->arena};
  uint64_t separated = 0;
  for (int axis = 0; axis < subscripts.count; axis++) {
    Node *subscript = subscripts.items[axis];
    uint64_t used = indices_in(subscript, indices, &known);
    separated |= used;
    if (!used) continue;
    bool several = used & (used - 1);
    if (!several && separates(c->ir, subscript, indices.items[__builtin_ctzll(used)])) continue;
    complain(c->problems, target->args.items[axis]->loc,
             "with '=', this subscript could write an element of '%s' twice", target->name->text);
    advise(c->problems, "use one index, times a non-zero constant, plus scalars; or scatter with "
                        "'+=', 'max=' or 'min='");
    return false;
  }
  for (int n = 0; n < indices.count; n++) {
    if (separated >> n & 1) continue;
    complain(c->problems, target->loc, "with '=', every value of '%s' writes the same element",
             indices.items[n]->name);
    advise(c->problems, "give the index a non-zero factor, or combine with '+=', 'max=' or 'min='");
    return false;
  }
  return true;
}

static void assign(Checker *c, const Stmt *stmt, const Expr *target, const Symbol *symbol) {
  warn_of_constant_subscripts(c, target);
  Nodes indices, subscripts;
  IndexResult declared = declare_indices(c, INDICES_OF_ASSIGNMENT, target, stmt->value, &indices);
  if (declared == INDICES_REFUSED) return;
  bool valid = check_subscripts(c, target, &subscripts) && declared == INDICES_VALID && symbol;
  if (valid && stmt->combiner == COMBINE_SET)
    valid = check_written_once(c, target, subscripts, indices);
  Value value = check_expr(c, stmt->value);
  if (!symbol) return;
  const char *quoted = arena_printf(c->arena, "'%s'", target->name->text);
  Node *node = assigned_value(c->typing, value, stmt->combiner, symbol->node->type, quoted);
  if (!node || !valid) return;
  Place place = {symbol->node, subscripts, lasting_name(c, target->name), target->loc};
  append_write(&c->program, place, stmt->combiner, node, indices);
}

static void check_assignment(Checker *c, const Stmt *stmt) {
  const Expr *target = stmt->targets.items[0];
  const Symbol *symbol = resolve_target(c, target);
  if (symbol && !check_rank(c, target, symbol)) return;
  int scope = c->locals.count;
  assign(c, stmt, target, symbol);
  leave_scope(c, scope);
}

// ---- Control -----------------------------------------------------------------------------------

static Node *nested_block(Checker *c, Stmts body) {
  OpenBlock open = open_block(&c->program);
  check_kernel_body(c, body);
  return close_block(&c->program, open);
}

static Node *captured(Checker *c, const char *name, Node *value, Loc loc) {
  return value ? capture_value(&c->program, name, value, loc) : NULL;
}

static void check_for(Checker *c, const Stmt *stmt) {
  const Expr *range = stmt->value;
  Node *lo = check_integer(c, range->args.items[0], "the bound of a range");
  Node *hi = check_integer(c, range->args.items[1], "the bound of a range");
  lo = captured(c, "first", lo, stmt->loc);
  hi = captured(c, "end", hi, stmt->loc);
  Node *counter = lo && hi ? new_counter(&c->program, lasting_name(c, range->name), lo, hi) : NULL;
  int scope = c->locals.count;
  declare_node(c, range, "a 'for' counter", counter);
  Node *body = nested_block(c, stmt->body);
  leave_scope(c, scope);
  if (counter) append_for(&c->program, counter, body, stmt->loc);
}

static void check_while(Checker *c, const Stmt *stmt) {
  Node *condition = check_condition(c, stmt->value);
  OpenBlock open = open_block(&c->program);
  condition = captured(c, "condition", condition, stmt->loc);
  Node *head = close_block(&c->program, open);
  Node *body = nested_block(c, stmt->body);
  if (condition) append_while(&c->program, head, condition, body, stmt->loc);
}

static void check_if(Checker *c, const Stmt *stmt) {
  Node *condition = captured(c, "condition", check_condition(c, stmt->value), stmt->loc);
  Node *then = nested_block(c, stmt->body);
  Node *otherwise = nested_block(c, stmt->otherwise);
  if (condition) append_if(&c->program, condition, then, otherwise, stmt->loc);
}

void check_unused_value(Checker *c, const Stmt *stmt) {
  if (check_expr(c, stmt->value).kind == VALUE_ERROR) return;
  complain(c->problems, stmt->loc, "this value is not used");
  advise(c->problems, "name it with 'let', or assign it");
}

static void check_statement(Checker *c, const Stmt *stmt) {
  switch (stmt->kind) {
  case STMT_LET:
  case STMT_VAR: check_definition(c, stmt); break;
  case STMT_ASSIGN: check_assignment(c, stmt); break;
  case STMT_CALL: check_unused_value(c, stmt); break;
  case STMT_FOR: check_for(c, stmt); break;
  case STMT_WHILE: check_while(c, stmt); break;
  case STMT_IF: check_if(c, stmt); break;
  case STMT_RETURN:
    complain(c->problems, stmt->loc, "a kernel has no 'return'");
    advise(c->problems, "assign to its results instead");
    break;
  }
}

void check_kernel_body(Checker *c, Stmts body) {
  int scope = c->locals.count;
  FOR_EACH (stmt, body) {
    if (has_given_up(c->problems)) break;
    c->statement = *stmt;
    c->index_count = 0;
    if ((*stmt)->broken)
      declare_broken(c, *stmt);
    else if (is_kernel_call(*stmt))
      check_kernel_call(c, *stmt);
    else
      check_statement(c, *stmt);
  }
  leave_scope(c, scope);
}
