// A fold of which one end moves with an outer index, while its operand does not, reads a scan. The
// scan runs in blocks, which are independent, and then once more over the blocks' totals; so it is
// linear, parallel, and as accurate as a blocked sum.
#include "passes/facts.h"
#include "passes/folds.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

enum { SCAN_BLOCK = 1024 };

typedef struct {
  Ir *ir;
  const FoldSite *site;
  Node *index, *operand;
  Node *mover; // the outer index that moves the end
  bool is_suffix;
} Scan;

// The same index, over every value that it takes in the statement.
static Node *widen(Ir *ir, Node *index, Nodes around) {
  if (lo_of(index)->uses || hi_of(index)->uses) return NULL;
  Node *lo = bound_over(ir, lo_of(index), around, false),
       *hi = bound_over(ir, hi_of(index), around, true);
  Node *wide = lo && hi ? new_index(ir, index->name, lo, hi) : NULL;
  return wide && can_be_extent(wide, around) ? wide : NULL;
}

// Whether some point of the statement asks for the whole of the scan, if it has any points.
static bool is_all_asked_for(const Scan *s, const Node *whole) {
  Nodes around = s->site->around;
  if (s->site->is_shared) return false;
  Node *end = s->index->args[!s->is_suffix], *wanted = whole->args[!s->is_suffix];
  FOR_EACH (outer, around) {
    if (!can_be_extent(*outer, around)) return false;
    Node *first = replace(s->ir, end, *outer, lo_of(*outer));
    Node *bound = bound_over(s->ir, first, around, !s->is_suffix);
    end = bound && same_value(s->ir, bound, wanted)
              ? first
              : replace(s->ir, end, *outer, plus_imm(s->ir, hi_of(*outer), -1));
  }
  return same_value(s->ir, end, wanted);
}

// Whether the operand may be evaluated at terms that no point asks for.
static bool is_safe_throughout(const Scan *s, Node *whole) {
  Ir *ir = s->ir;
  if (s->operand->uses & USES_GUARD) return false;
  Nodes from = one_node(ir, s->index), to = one_node(ir, whole);
  FOR_EACH (outer, s->site->around) {
    if (!mentions(ir, s->operand, *outer)) continue;
    PUSH(&ir->arena, from, *outer);
    PUSH(&ir->arena, to, widen(ir, *outer, s->site->around));
  }
  Node *term = substitute(ir, s->operand, from.count, from.items, to.items);
  Nodes reads = nodes_with_op(&ir->arena, term, OP_READ);
  FOR_EACH (read, reads)
    for (int axis = 0; axis < tensor_of(*read)->count; axis++) {
      Node *holds = within(ir, subscripts_of(*read).items[axis], tensor_of(*read)->args[axis]);
      if (!provably(ir, NULL, holds, true)) return false;
    }
  return true;
}

static bool find_scan(Ir *ir, const FoldSite *site, Node *node, Scan *scan) {
  Node *index = node->args[0];
  *scan = (Scan){ir, site, index, node->args[1], NULL, uses_any(lo_of(index), site->around)};
  if (scan->is_suffix && uses_any(hi_of(index), site->around)) return false;
  if (scan->operand->uses & USES_GUARD && site->is_conditional) return false;
  if (uses_state(node)) return false;
  int rank = 1;
  FOR_EACH (outer, site->around) {
    if (!mentions(ir, scan->operand, *outer)) {
      if (mentions(ir, index->args[!scan->is_suffix], *outer)) scan->mover = *outer;
      continue;
    }
    if (++rank > MAX_RANK || depends_on(index, *outer) || !widen(ir, *outer, site->around))
      return false;
    FOR_EACH (other, site->around)
      if (other != outer && depends_on(*outer, *other) && mentions(ir, scan->operand, *other))
        return false;
  }
  Node *whole = scan->mover ? widen(ir, index, site->around) : NULL;
  return whole && (is_all_asked_for(scan, whole) || is_safe_throughout(scan, whole));
}

// The first best of a prefix is the last element that beats all before it; that of a suffix is the
// first that none after it beats. Both are plain scans.
static Node *spell_arg_scan(const Scan *s, Combiner combiner) {
  Ir *ir = s->ir;
  Node *j = s->index, *none = index_const(ir, -1);
  Node *k = s->is_suffix ? new_index(ir, "k", plus_imm(ir, j, 1), hi_of(j))
                         : new_index(ir, "k", lo_of(j), j);
  bool is_max = combiner == COMBINE_ARGMAX;
  Node *others = fold(ir, is_max ? COMBINE_MAX : COMBINE_MIN, k, replace(ir, s->operand, j, k));
  Node *a = s->is_suffix ? others : s->operand, *b = s->is_suffix ? s->operand : others;
  Node *wins = is_better(ir, combiner, a, b);
  Node *found = s->is_suffix ? fold(ir, COMBINE_MIN, j, choose(ir, wins, hi_of(j), j))
                             : fold(ir, COMBINE_MAX, j, choose(ir, wins, j, lo_of(j)));
  return choose(ir, is_nonempty(ir, j), found, none);
}

static Node *running(Ir *ir, Combiner combiner, Node *index, Node *operand) {
  return make(
      ir, (Node){.op = OP_RUNNING, .type = operand->type, .kind = combiner, ARGS(index, operand)});
}

static Nodes with_item(Ir *ir, Nodes list, int position, Node *item) {
  list.items = arena_copy(&ir->arena, list.items, sizeof(Node *) * (size_t)list.count);
  list.capacity = list.count;
  list.items[position] = item;
  return list;
}

// Pushes the statements of the scan, and gives the fold's value as read from them.
static Node *expand_scan(const Scan *s, Node *node, Loc loc, Nodes *out) {
  Ir *ir = s->ir;
  Node *zero = index_const(ir, 0), *size = index_const(ir, SCAN_BLOCK);
  Node *whole = widen(ir, s->index, s->site->around), *length = length_of(ir, whole);
  Nodes batch = {0}, from = {0}, to = {0}, extents = {0}, own = {0}, asked = {0};
  int axis = 0;
  FOR_EACH (outer, s->site->around) {
    if (!s->site->is_shared && can_be_extent(*outer, s->site->around))
      length = choose(ir, is_nonempty(ir, *outer), length, zero);
    if (*outer == s->mover) axis = own.count;
    if (*outer != s->mover && !mentions(ir, s->operand, *outer)) continue;
    Node *wide = *outer == s->mover ? whole : widen(ir, *outer, s->site->around);
    Node *fresh = new_index(ir, (*outer)->name, zero, length_of(ir, wide));
    PUSH(&ir->arena, extents, hi_of(fresh));
    PUSH(&ir->arena, own, fresh);
    PUSH(&ir->arena, asked, minus(ir, *outer, lo_of(wide)));
    if (*outer == s->mover) continue;
    PUSH(&ir->arena, batch, fresh);
    PUSH(&ir->arena, from, *outer);
    PUSH(&ir->arena, to, plus(ir, fresh, lo_of(wide)));
  }
  Node *blocks = ceil_div(ir, length, size), *full = greater(ir, plus_imm(ir, blocks, -1), zero);
  Node *b = new_index(ir, "block", zero, blocks), *start = times(ir, b, size);
  Node *t = new_index(ir, "step", start, lesser(ir, plus(ir, start, size), length));
  PUSH(&ir->arena, from, s->index);
  PUSH(&ir->arena, to,
       s->is_suffix ? minus(ir, plus_imm(ir, hi_of(whole), -1), t) : plus(ir, lo_of(whole), t));
  Node *term = substitute(ir, s->operand, from.count, from.items, to.items);
  Node *inner =
      new_tensor(ir, "scan", node->type, ROLE_TEMP, with_item(ir, extents, axis, length), loc);
  Node *write =
      new_write(ir, inner, running(ir, node->kind, t, term), with_item(ir, own, axis, t), loc);
  PUSH(&ir->arena, *out,
       new_each(ir, joined(ir, batch, (Nodes){(Node *[]){b, t}, 2, 2}), one_node(ir, write), loc));

  Node *c = new_index(ir, "block", zero, full);
  Node *last = plus_imm(ir, times(ir, c, size), SCAN_BLOCK - 1);
  Node *total = read_tensor(ir, inner, with_item(ir, own, axis, last).items, SAFE);
  Node *carry =
      new_tensor(ir, "carry", node->type, ROLE_TEMP, with_item(ir, extents, axis, full), loc);
  write = new_write(ir, carry, running(ir, node->kind, c, total), with_item(ir, own, axis, c), loc);
  PUSH(&ir->arena, *out,
       new_each(ir, joined(ir, batch, one_node(ir, c)), one_node(ir, write), loc));

  Node *identity = identity_of(ir, node->kind, node->type);
  Node *at = plus_imm(ir, minus(ir, hi_of(s->index), lo_of(s->index)), -1);
  Node *before = read_tensor(
      ir, carry, with_item(ir, asked, axis, plus_imm(ir, floor_div(ir, at, size), -1)).items,
      GUARDED);
  Node *value = combine(ir, node->kind, choose(ir, binary(ir, OP_LE, size, at), before, identity),
                        read_tensor(ir, inner, with_item(ir, asked, axis, at).items, GUARDED));
  return choose(ir, is_nonempty(ir, s->index), value, identity);
}

// Replaces one scan of the statement, the innermost first. Gives NULL if there is none.
static Node *expand_one(Ir *ir, Node *each, Nodes *out) {
  FoldSites sites = folds_in(ir, each);
  for (int n = sites.count - 1; n >= 0; n--) {
    FoldSite *site = &sites.items[n];
    for (int depth = site->chain.count - 1; depth >= 0; depth--) {
      FoldSite level = *site;
      level.around = joined(ir, site->around, (Nodes){site->chain.items, depth, depth});
      for (int i = 0; i < depth; i++) level.node = level.node->args[1];
      Scan scan;
      if (level.node->op != OP_FOLD || !find_scan(ir, &level, level.node, &scan)) continue;
      bool is_arg = level.node->kind >= COMBINE_ARGMAX;
      if (is_arg && scan.operand->uses & USES_GUARD) continue;
      return replace(ir, each, level.node,
                     is_arg ? spell_arg_scan(&scan, level.node->kind)
                            : expand_scan(&scan, level.node, each->loc, out));
    }
  }
  return NULL;
}

static Nodes expand_block(void *context, Flow *flow) {
  (void)context;
  Nodes statements = {0};
  FOR_EACH (old, flow->statements) {
    Node *statement = *old;
    for (Node *next;
         statement->op == OP_EACH && (next = expand_one(flow->ir, statement, &statements));)
      statement = next;
    PUSH(&flow->ir->arena, statements, statement);
  }
  return statements;
}

bool expand_scans(Compilation *c) { return rewrite_blocks(c, expand_block, NULL); }
