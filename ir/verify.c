// Walks a kernel in program order and checks where each node stands; verify_node.c has the rules
// for the nodes themselves. A node that has passed is not walked again while the innermost block
// whose values it uses is still open, which keeps the walk linear however nodes are shared.
#include "ir/verify.h"

#include "ir/print.h"
#include "ir/verify_node.h"
#include "ir/walk.h"

// One run of a block.
typedef struct Scope {
  struct Scope *parent;
  struct Scope *anchor; // the innermost scope so far, this or an outer one, that has given a value
  const Node *unit;     // the routine or the stage that it is in, if any
  int depth;
  bool open;
} Scope;

typedef struct {
  const Kernel *kernel;
  Arena arena;
  Map declared; // the signature's nodes, by id
  Map passed;   // by id: the scope for whose life a node is known to be right
  Map placed;   // by id: the scope in which a statement's value was last given, or a counter bound
  Scope *scope, everywhere;
  const char *wrong;
} Verifier;

static Scope *verify_value(Verifier *v, Node *node);
static void verify_statement(Verifier *v, Node *node);

static const char *complaint(const Kernel *kernel, Node *node, const char *wrong) {
  Arena *arena = &kernel->ir->arena;
  const char *where = "";
  if (node->loc.source) where = arena_printf(arena, " (line %d)", node->loc.line);
  return arena_printf(arena, "in kernel '%s', '%s' %s: %s%s", kernel->name,
                      op_info(node->op)->spelling, wrong, describe(arena, node), where);
}

// Keeps the first complaint, and returns whether there is one.
static bool reject(Verifier *v, Node *node, const char *wrong) {
  if (wrong && !v->wrong) v->wrong = complaint(v->kernel, node, wrong);
  return v->wrong;
}

// ---- Scopes -------------------------------------------------------------------------------------

static void open_scope(Verifier *v, const Node *unit) {
  Scope *outer = v->scope, *scope = v->scope = NEW(&v->arena, Scope, 1);
  *scope =
      (Scope){outer, unit == outer->unit ? outer->anchor : scope, unit, outer->depth + 1, true};
}

static void close_scope(Verifier *v) {
  v->scope->open = false;
  v->scope = v->scope->parent;
}

// A routine sees none of its launcher's values.
static bool is_visible(const Verifier *v, const Scope *scope) {
  return scope == &v->everywhere || (scope && scope->open && scope->unit == v->scope->unit);
}

static bool in_stage(const Verifier *v) {
  const Node *unit = v->scope->unit;
  return unit && (unit->op == OP_STAGE || unit->imm > 0);
}

static bool needs_stage(Op op) {
  return op == OP_TASK || op == OP_THREAD || op == OP_SUBGROUP || op == OP_SCRATCH ||
         op == OP_SHARED || op == OP_BARRIER || op == OP_SHUFFLE || op == OP_FAULT ||
         op == OP_FAULTED || op == OP_WORKERS || op == OP_ADVANCE || op == OP_OBSERVE;
}

static bool needs_host(const Node *node) {
  if (node->op == OP_WRITE) return node->args[0]->kind == ROLE_HOST;
  return node->op == OP_REQUIRE || node->op == OP_STAGE || node->op == OP_RESERVE ||
         node->op == OP_LAUNCH || node->op == OP_FETCH;
}

static bool belongs_in_signature(const Node *node) {
  if (node->op == OP_TENSOR) return node->kind >= ROLE_INPUT && node->kind <= ROLE_RESULT;
  return node->op == OP_SIZE || node->op == OP_SCALAR;
}

static const char *check_place(const Verifier *v, const Node *node) {
  if (needs_stage(node->op) && !in_stage(v)) return "stands outside any stage";
  bool in_megakernel = in_stage(v) && is_megakernel(v->scope->unit);
  if (node->op == OP_PHASE && !in_megakernel) return "stands outside any megakernel";
  if (is_megakernel(node) && in_megakernel) return "stands in another megakernel";
  // A stage of one task that sets the host's scalars is on its way into a megakernel.
  bool is_replicated = node->op == OP_WRITE && in_stage(v) && v->scope->unit->count == 1 &&
                       v->scope->unit->uses & (USES_MEMORY | USES_LOOP);
  if (needs_host(node) && in_stage(v) && !in_megakernel && !is_replicated)
    return "belongs on the host, not in a stage";
  if (belongs_in_signature(node) && !map_get(&v->declared, node->id))
    return "is not in the kernel's signature";
  return NULL;
}

static bool is_wrong(Verifier *v, Node *node) {
  return v->wrong || reject(v, node, check_node(&v->arena, node, v->kernel->level)) ||
         reject(v, node, check_place(v, node));
}

static void verify_closed(Verifier *v, const Node *node) {
  if (node->free_count) reject(v, node->free[0], "is used outside the node that binds it");
}

// ---- The walk -----------------------------------------------------------------------------------

static void verify_lines(Verifier *v, Node *body) {
  if (is_wrong(v, body)) return;
  FOR_ARGS (line, body, 0) verify_statement(v, *line);
}

static void verify_block(Verifier *v, Node *body, const Node *unit) {
  open_scope(v, unit);
  verify_lines(v, body);
  close_scope(v);
}

static Scope *inner_of(Scope *a, Scope *b) { return a->depth > b->depth ? a : b; }

// The variables in a tensor's extents are not among its own. Returns the scope that they need.
static Scope *verify_counters(Verifier *v, const Node *extent) {
  Scope *needed = &v->everywhere;
  for (int n = 0; n < extent->free_count; n++) {
    Scope *scope = map_get(&v->placed, extent->free[n]->id);
    if (is_visible(v, scope))
      needed = inner_of(needed, scope);
    else
      reject(v, extent->free[n], "is in an extent, outside any 'for' that binds it");
  }
  return needed;
}

static void place(Verifier *v, const Node *node) {
  if (is_visible(v, map_get(&v->placed, node->id))) return;
  map_put(&v->placed, node->id, v->scope);
  v->scope->anchor = v->scope;
}

// Returns the innermost scope that the value needs.
static Scope *verify_value(Verifier *v, Node *node) {
  Scope *needed = map_get(has_trait(node, STATEMENT) ? &v->placed : &v->passed, node->id);
  if (is_visible(v, needed)) return needed;
  if (has_trait(node, STATEMENT)) reject(v, node, "is used before it, or outside its block");
  if (is_wrong(v, node)) return &v->everywhere;
  needed = needs_stage(node->op) ? v->scope->anchor : &v->everywhere;
  if (node->op == OP_ROUTINE) {
    verify_block(v, node->args[0], node);
    verify_closed(v, node->args[0]);
  } else if (node->op == OP_AFTER) {
    verify_block(v, node->args[0], v->scope->unit);
    needed = inner_of(needed, verify_value(v, node->args[1]));
  } else {
    FOR_ARGS (arg, node, 0) {
      needed = inner_of(needed, verify_value(v, *arg));
      if (node->op == OP_TENSOR && v->kernel->level == LEVEL_INDEX)
        needed = inner_of(needed, verify_counters(v, *arg));
    }
  }
  map_put(&v->passed, node->id, needed);
  return needed;
}

// A `while`'s condition sees the values of its head, and a stage's indices see its threads.
static void verify_parts(Verifier *v, Node *node) {
  int first = 0;
  open_scope(v, node->op == OP_STAGE && !in_stage(v) ? node : v->scope->unit);
  if (node->op == OP_FOR) place(v, node->args[0]);
  if (node->op == OP_WHILE) {
    open_scope(v, v->scope->unit);
    verify_lines(v, node->args[first++]);
    verify_value(v, node->args[first++]);
    close_scope(v);
  }
  FOR_ARGS (arg, node, first) {
    if ((*arg)->op == OP_BLOCK)
      verify_block(v, *arg, v->scope->unit);
    else
      verify_value(v, *arg);
  }
  close_scope(v);
}

static void verify_statement(Verifier *v, Node *node) {
  Scope *earlier = map_get(&v->passed, node->id);
  if (!is_visible(v, earlier) && !is_wrong(v, node)) {
    if (node->op == OP_BLOCK)
      verify_block(v, node, v->scope->unit);
    else
      verify_parts(v, node);
    map_put(&v->passed, node->id, v->scope->anchor);
  }
  if (node->type != T_VOID) place(v, node);
}

// ---- Kernels ------------------------------------------------------------------------------------

static void declare(Verifier *v, Node *node, bool fits) {
  if (!fits || !belongs_in_signature(node)) reject(v, node, "has no such place in a signature");
  if (map_get(&v->declared, node->id)) reject(v, node, "is in the signature twice");
  map_put(&v->declared, node->id, node);
}

static bool binding_fits(const Kernel *kernel, Binding b) {
  if (b.param < 0 || b.param >= kernel->params.count) return false;
  return b.size >= 0 && b.size < kernel->sizes.count && b.axis >= 0 &&
         b.axis < kernel->params.items[b.param]->count;
}

static void verify_signature(Verifier *v) {
  const Kernel *kernel = v->kernel;
  FOR_EACH (size, kernel->sizes) declare(v, *size, (*size)->op == OP_SIZE);
  FOR_EACH (param, kernel->params) declare(v, *param, (*param)->op != OP_SIZE);
  FOR_EACH (param, kernel->params) {
    verify_value(v, *param);
    FOR_ARGS (extent, *param, 0) verify_closed(v, *extent);
  }
  FOR_EACH (binding, kernel->bindings)
    if (!v->wrong && !binding_fits(kernel, *binding))
      v->wrong = arena_printf(&kernel->ir->arena, "in kernel '%s', binding %d is out of range",
                              kernel->name, (int)(binding - kernel->bindings.items));
}

static void verify_root(Verifier *v, Node *root) {
  if (!root) return;
  if (v->kernel->level == LEVEL_LANE) {
    if (root->op != OP_ROUTINE || root->imm) reject(v, root, "stands where a host routine should");
    verify_value(v, root);
  } else if (!reject(v, root, root->op == OP_BLOCK ? NULL : "stands where a block should")) {
    verify_statement(v, root);
    verify_closed(v, root);
  }
}

const char *verify_kernel(const Kernel *kernel) {
  if (!kernel->body) return "the kernel has no body";
  Verifier v = {.kernel = kernel};
  v.declared.arena = v.passed.arena = v.placed.arena = &v.arena;
  Scope outermost = {.anchor = &outermost, .depth = 1, .open = true};
  v.scope = &outermost;
  verify_signature(&v);
  verify_root(&v, kernel->prepare);
  verify_root(&v, kernel->body);
  verify_root(&v, kernel->shapes);
  arena_free(&v.arena);
  return v.wrong;
}

const char *verify_machine(const Kernel *kernel) {
  if (kernel->level != LEVEL_LANE) return "the kernel is not at the lane level";
  const char *wrong = verify_kernel(kernel);
  Arena arena = {0};
  Node *roots[] = {kernel->prepare, kernel->body, kernel->shapes};
  for (int n = 0; n < COUNT_OF(roots) && !wrong; n++) {
    Nodes nodes = roots[n] ? all_nodes(&arena, roots[n]) : (Nodes){0};
    for (int at = 0; at < nodes.count && !wrong; at++) {
      const char *form = check_machine_form(nodes.items[at]);
      if (form) wrong = complaint(kernel, nodes.items[at], form);
    }
  }
  arena_free(&arena);
  return wrong;
}
