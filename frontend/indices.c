// Declares the indices of a statement's left side or of a reduction. An index's node holds its
// range, so the range is found first: it is written out, or it is inferred by searching the syntax
// for the accesses in which the index stands alone as a subscript.
#include "frontend/checker.h"
#include "frontend/limits.h"
#include "ir/algebra.h"
#include "ir/print.h"
#include "ir/walk.h"

typedef struct {
  const Expr *first; // where the name first appears
  const Expr *range; // NULL if it is inferred
  bool started;
  Node *node; // once it is declared, unless it is faulty
} NewIndex;

typedef struct {
  Checker *c;
  IndexPlace place;
  const Expr *owner, *operand;
  LIST(NewIndex) found;
  Nodes declared;
  bool valid;
} IndexSet;

// The names that the reductions around a place bind.
typedef struct Enclosing {
  const Expr *reduction;
  const struct Enclosing *outer;
  int depth;
} Enclosing;

// ---- Finding the new names ---------------------------------------------------------------------

static NewIndex *find_index(const IndexSet *set, const Name *name) {
  FOR_EACH (index, set->found)
    if (index->first->name == name) return index;
  return NULL;
}

static void add_index(IndexSet *set, const Expr *expr) {
  if (set->found.count > MAX_INDICES) return;
  PUSH(set->c->arena, set->found, (NewIndex){expr, expr->kind == EXPR_RANGE ? expr : NULL});
}

static bool bound_by(const Enclosing *enclosing, const Name *name) {
  for (; enclosing; enclosing = enclosing->outer) {
    Exprs args = enclosing->reduction->args;
    for (int n = 0; n < args.count - 1 && n < MAX_INDICES; n++)
      if (args.items[n]->name == name) return true;
  }
  return false;
}

// On the left of an assignment, any undeclared name is an index, at any depth.
static void find_undeclared(IndexSet *set, const Expr *expr, const Enclosing *enclosing) {
  if (expr->kind == EXPR_NAME || expr->kind == EXPR_RANGE) {
    if (bound_by(enclosing, expr->name)) return;
    NewIndex *known = find_index(set, expr->name);
    if (known && !known->range && expr->kind == EXPR_RANGE) known->range = expr;
    if (!known && (expr->kind == EXPR_RANGE || !names_a_value(expr->name))) add_index(set, expr);
    return;
  }
  Enclosing inner = {expr, enclosing, enclosing ? enclosing->depth + 1 : 1};
  if (expr->kind == EXPR_REDUCE && inner.depth > MAX_INDICES) return;
  FOR_EACH (arg, expr->args)
    find_undeclared(set, *arg, expr->kind == EXPR_REDUCE ? &inner : enclosing);
}

// Elsewhere, each item in the brackets must be one new index.
static bool find_listed(IndexSet *set) {
  Problems *problems = set->c->problems;
  bool defines = set->place == INDICES_OF_DEFINITION;
  for (int n = 0; n < set->owner->args.count - !defines; n++) {
    const Expr *item = set->owner->args.items[n];
    if (item->kind != EXPR_NAME && item->kind != EXPR_RANGE) {
      complain(problems, item->loc, "expected the name of a new index");
      advise(problems, defines ? "to set part of a tensor, declare it with 'var' and then assign"
                               : "write it as 'i', 'i < n' or 'i in a..b'");
      return false;
    }
    if (defines && item->args.count == 2) {
      complain(problems, item->loc, "the indices of a new tensor start at 0");
      advise(problems, "write '%s < n', and add the offset on the right side", item->name->text);
      return false;
    }
    add_index(set, item);
  }
  return true;
}

// ---- Inferring a range -------------------------------------------------------------------------

typedef struct {
  const Name *name;
  Node *extent;
  const Expr *access; // that gave the extent
  bool uncertain;     // it is a subscript of something that is an error itself
  bool conflict;
} Inference;

// Widening takes no note of shared operands, so it stops at a depth that people do not write.
enum { MAX_WIDENED_DEPTH = 8 };

static Node *widen_sums(void *context, Node *node) {
  Ir *ir = context;
  if (node->op != OP_CAST || node->type != T_I64 || !is_integer(node->args[0]->type)) return node;
  Node *inner = node->args[0];
  if (inner->depth > MAX_WIDENED_DEPTH) return node;
  if (inner->op != OP_ADD && inner->op != OP_SUB && inner->op != OP_MUL) return node;
  return binary(ir, inner->op, widen_sums(ir, convert(ir, T_I64, inner->args[0])),
                widen_sums(ir, convert(ir, T_I64, inner->args[1])));
}

// With an i32 `n`, the extents `n + 1` and `i64(n) + 1` are one polynomial. They differ only if the
// narrow sum wraps, and then the launch fails.
static bool equal_unless_wrapped(Checker *c, Node *a, Node *b, const Expr *subscript) {
  if (!same_value(c->ir, rewrite(c->ir, a, widen_sums, c->ir),
                  rewrite(c->ir, b, widen_sums, c->ir)))
    return false;
  const char *message =
      arena_printf(&c->ir->arena, "index '%s' covers both {} and {}", subscript->name->text);
  return append_demand(&c->program, (Demand){NEED_EQUAL, a, b, message, subscript->loc});
}

static void advise_range(IndexSet *set, const Name *name, const char *extent) {
  advise(set->c->problems, "give it a range, as in '%s[%s < %s]'", set->owner->name->text,
         name->text, extent);
}

static void observe(IndexSet *set, Inference *inference, const Expr *access, int axis) {
  Checker *c = set->c;
  const Symbol *tensor = meaning_of(access->name);
  if (!tensor || tensor->kind != SYMBOL_TENSOR || tensor->node->count != access->args.count) {
    inference->uncertain = true;
    return;
  }
  Node *extent = tensor->node->args[axis];
  const Expr *subscript = access->args.items[axis];
  if (!inference->extent) {
    inference->extent = extent;
    inference->access = access;
  } else if (!inference->conflict && !same_value(c->ir, extent, inference->extent) &&
             !equal_unless_wrapped(c, extent, inference->extent, subscript)) {
    const char *first = describe(c->arena, inference->extent);
    complain(c->problems, subscript->loc, "index '%s' covers %s here but %s in '%s'",
             inference->name->text, describe(c->arena, extent), first,
             inference->access->name->text);
    advise_range(set, inference->name, first);
    inference->conflict = true;
  }
}

static void search(IndexSet *set, Inference *inference, const Expr *expr) {
  bool is_access =
      expr->kind == EXPR_ACCESS && (expr != set->owner || set->place == INDICES_OF_ASSIGNMENT);
  for (int n = 0; n < expr->args.count; n++) {
    const Expr *arg = expr->args.items[n];
    if (is_access && arg->kind == EXPR_NAME && arg->name == inference->name)
      observe(set, inference, expr, n);
    search(set, inference, arg);
  }
}

static Node *infer_extent(IndexSet *set, const Expr *index) {
  Inference inference = {.name = index->name};
  search(set, &inference, set->owner);
  if (set->place != INDICES_OF_REDUCTION) search(set, &inference, set->operand);
  if (inference.extent) return inference.conflict ? NULL : inference.extent;
  if (inference.uncertain) return NULL;
  complain(set->c->problems, index->loc,
           "index '%s' has no range, since it never stands alone as a subscript",
           index->name->text);
  advise_range(set, index->name, "n");
  return NULL;
}

// ---- Declaring ---------------------------------------------------------------------------------

static void declare_index(IndexSet *set, NewIndex *index);

// A range may use an index that comes later in the brackets, which then becomes the outer one.
static void declare_used_by(IndexSet *set, const Expr *expr) {
  NewIndex *used = expr->kind == EXPR_NAME ? find_index(set, expr->name) : NULL;
  if (used) declare_index(set, used);
  FOR_EACH (arg, expr->args) declare_used_by(set, *arg);
}

static Node *range_bound(IndexSet *set, const Expr *bound) {
  Checker *c = set->c;
  declare_used_by(set, bound);
  if (set->place != INDICES_OF_DEFINITION) {
    Node *value = check_integer(c, bound, "the bound of a range");
    return value ? canonical(c->ir, value) : NULL;
  }
  Node *extent = check_extent(c, bound);
  if (!extent) return NULL;
  Demand demand = extent_demand(&c->program, extent, set->owner->name->text, bound->loc);
  return enforce_demand(&c->program, demand) ? extent : NULL;
}

static void declare_index(IndexSet *set, NewIndex *index) {
  if (index->started) return;
  index->started = true;
  Checker *c = set->c;
  Node *lo = index_const(c->ir, 0), *hi = NULL;
  if (index->range) {
    Exprs bounds = index->range->args;
    if (bounds.count == 2) lo = range_bound(set, bounds.items[0]);
    hi = range_bound(set, bounds.items[bounds.count - 1]);
  } else if (!index->first->name->local) {
    hi = infer_extent(set, index->first);
  }
  Node *node = lo && hi ? new_index(c->ir, lasting_name(c, index->first->name), lo, hi) : NULL;
  declare_node(c, index->first, "an index", node)->range = index->range;
  index->node = node;
  if (node) PUSH(c->arena, set->declared, node);
  set->valid &= node != NULL;
}

// A new tensor's axes are as written, even if an extent names a later index that folds away.
static Nodes in_written_order(const IndexSet *set) {
  Nodes indices = {0};
  FOR_EACH (index, set->found)
    if (index->node) PUSH(set->c->arena, indices, index->node);
  return indices;
}

IndexResult declare_indices(Checker *c, IndexPlace place, const Expr *owner, const Expr *operand,
                            Nodes *indices) {
  IndexSet set = {.c = c, .place = place, .owner = owner, .operand = operand, .valid = true};
  *indices = (Nodes){0};
  if (place == INDICES_OF_ASSIGNMENT) {
    FOR_EACH (subscript, owner->args) find_undeclared(&set, *subscript, NULL);
  } else if (!find_listed(&set)) {
    return INDICES_REFUSED;
  }
  if (c->index_count + set.found.count > MAX_INDICES) {
    complain(c->problems, owner->loc, "this passes the limit of %d indices at once", MAX_INDICES);
    advise(c->problems, "name inner parts with 'let'");
    return INDICES_REFUSED;
  }
  c->index_count += set.found.count;
  FOR_EACH (index, set.found) declare_index(&set, index);
  *indices = place == INDICES_OF_DEFINITION ? in_written_order(&set) : set.declared;
  return set.valid ? INDICES_VALID : INDICES_FAULTY;
}
