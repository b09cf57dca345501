// A fold of which one end moves with an outer index, while its operand does not, reads a scan. The
// scan runs in blocks, which are independent, and then once more over the blocks' totals; so it is
// linear, parallel, and as accurate as a blocked sum. A CPU keeps the blocks' scans in its cache. A
// GPU takes the totals first, so that the statement itself can run the scan and store none of it.
#include "passes/facts.h"
#include "passes/pipeline.h"
#include "passes/schedule.h"

enum { SCAN_BLOCK = 1024 };
// On a GPU: where a group shares a block, and where each thread has its own. Tuned on an H100.
enum { GROUP_BLOCK = 8192, THREAD_BLOCK = 256 };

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

static Node *mover_at(const Scan *s, Node *step) {
  return s->is_suffix ? minus(s->ir, plus_imm(s->ir, hi_of(s->mover), -1), step)
                      : plus(s->ir, lo_of(s->mover), step);
}

// The term that the fold gains at that step of its mover.
static Node *term_at(const Scan *s, Combiner combiner, Node *step) {
  Ir *ir = s->ir;
  Node *mover = mover_at(s, step);
  Node *place = s->is_suffix ? lo_of(s->index) : plus_imm(ir, hi_of(s->index), -1);
  Node *is_term = s->is_suffix ? binary(ir, OP_LT, place, hi_of(s->index))
                               : binary(ir, OP_LE, lo_of(s->index), place);
  Node *term = s->operand;
  if (!provably(ir, NULL, is_term, true))
    term = choose(ir, is_term, guard_reads(ir, term, one_node(ir, s->index)),
                  identity_of(ir, combiner, term->type));
  return replace(ir, replace(ir, term, s->index, place), s->mover, mover);
}

// Whether each point of the statement adds one term, to a fold that has at most one at the first.
static bool can_run_in_place(const Scan *s, const Node *each) {
  Ir *ir = s->ir;
  Nodes indices = indices_of(each);
  Linear end;
  if (s->site->is_conditional || s->site->around.count > indices.count ||
      s->operand->uses & USES_LOOP || writes_of(each).count > 1 ||
      first_write(each)->kind != COMBINE_SET ||
      !linear_in(ir, s->index->args[!s->is_suffix], s->mover, &end) ||
      !is_int(end.coefficient, 1) || !is_known_on_host(end.rest, indices))
    return false;
  FOR_EACH (index, indices)
    if (!can_be_extent(*index, indices) ||
        (*index != s->mover && !mentions(ir, s->operand, *index)))
      return false;
  Node *first = s->is_suffix ? plus_imm(ir, hi_of(s->mover), -1) : lo_of(s->mover);
  Node *terms = replace(ir, minus(ir, hi_of(s->index), lo_of(s->index)), s->mover, first);
  return is_exact(ir, terms) && provably_at_most(ir, NULL, terms, index_const(ir, 1));
}

// Pushes the statements that give each block the total of those before it, and gives that as read
// at `block`.
static Node *carry_into(const Scan *s, Node *node, Node *each, Node *block, int size, Nodes *out) {
  Ir *ir = s->ir;
  Node *zero = index_const(ir, 0), *totals, *carry;
  Node *full = new_index(ir, "block", zero, greater(ir, plus_imm(ir, hi_of(block), -1), zero));
  Node *start = times_imm(ir, full, size),
       *step = new_index(ir, "step", start, plus_imm(ir, start, size));
  Nodes batch = {0}, own = one_node(ir, full);
  FOR_ARGS (index, each, 1)
    if (*index != s->mover) PUSH(&ir->arena, batch, *index);
  batch = is_written_along(ir, each, s->mover) ? joined(ir, batch, own) : joined(ir, own, batch);
  Node *total = fold(ir, node->kind, step, term_at(s, node->kind, step));
  PUSH(&ir->arena, *out, define_tensor(ir, "totals", batch, total, each->loc, &totals));
  PUSH(&ir->arena, *out,
       define_tensor(ir, "carry", batch, running(ir, node->kind, full, totals), each->loc, &carry));
  carry = replace(ir, guard_reads(ir, carry, own), full, plus_imm(ir, block, -1));
  return choose(ir, binary(ir, OP_LT, zero, block), carry, identity_of(ir, node->kind, node->type));
}

// Gives the statement over blocks of its mover, with the scan running in each.
static Node *run_in_place(const Scan *s, Node *node, Node *each, Nodes *out) {
  Ir *ir = s->ir;
  int size = is_written_along(ir, each, s->mover) ? GROUP_BLOCK : THREAD_BLOCK;
  Node *length = length_of(ir, s->mover);
  Node *block =
      new_index(ir, "block", index_const(ir, 0), ceil_div(ir, length, index_const(ir, size)));
  Node *start = times_imm(ir, block, size);
  Node *step = new_index(ir, s->mover->name, start, lesser(ir, plus_imm(ir, start, size), length));
  Node *value = running(ir, node->kind, step, term_at(s, node->kind, step));
  if (hi_of(block)->range.hi > 1)
    value = combine(ir, node->kind, carry_into(s, node, each, block, size, out), value);
  Node *mover = mover_at(s, step);
  Node *writes =
      substitute(ir, each->args[0], 2, (Node *[]){node, s->mover}, (Node *[]){value, mover});
  Nodes indices = {0};
  FOR_ARGS (index, each, 1)
    if (*index != s->mover) PUSH(&ir->arena, indices, *index);
  return new_each(ir, joined(ir, indices, (Nodes){(Node *[]){block, step}, 2, 2}),
                  args_from(writes, 0), each->loc);
}

// Replaces one scan of the statement, the innermost first. Gives NULL if there is none.
static Node *expand_one(const Compilation *c, Node *each, Nodes *out) {
  Ir *ir = c->kernel->ir;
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
      if (c->target->group_threads > 1 && !c->is_resident && !is_arg && sites.count == 1 &&
          !nodes_with_op(&ir->arena, each, OP_LOOP).count && can_run_in_place(&scan, each))
        return run_in_place(&scan, level.node, each, out);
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
         statement->op == OP_EACH && (next = expand_one(flow->c, statement, &statements));)
      statement = next;
    PUSH(&flow->ir->arena, statements, statement);
  }
  return statements;
}

bool expand_scans(Compilation *c) { return rewrite_blocks(c, expand_block, NULL); }
