// Cuts long folds into chunks, for when a statement has too few points to keep a device busy. The
// chunks follow from the sizes alone, so results do not depend on the number of threads.
#include "passes/schedule.h"

// Terms in a chunk at least, and chunks of all points together at most. A chunk of a single fold is
// a whole number of vectors.
enum {
  CPU_TERMS = 1 << 13,
  CPU_CHUNKS = 256,
  CPU_ROWS = 32, // in a chunk of columns, which lowering prefetches
  CPU_PRODUCT_TERMS = 512,
  GPU_TERMS = 1 << 9,
  GPU_CHUNKS = 1 << 10,
  WORKER_TERMS = 1 << 10,
  WORKER_CHUNKS = 128, // which every worker of a megakernel joins, with one load for each thread
  CHUNK_MULTIPLE = 64
};

typedef struct {
  Ir *ir;
  Nodes indices, writes; // of the statement that computes the chunks
  Node *each;
} Partial;

// Stores a value for each chunk, and gives it back as read at `chunk`.
static Node *store_partial(Partial *p, Node *value, Node *chunk) {
  Ir *ir = p->ir;
  Nodes extents = {0}, subscripts = {0};
  FOR_EACH (index, p->indices) {
    PUSH(&ir->arena, extents, length_of(ir, *index));
    PUSH(&ir->arena, subscripts, minus(ir, *index, lo_of(*index)));
  }
  const char *name = arena_printf(&ir->arena, "%s_chunks", tensor_of(first_write(p->each))->name);
  Node *tensor = new_tensor(ir, name, value->type, ROLE_TEMP, extents, p->each->loc);
  PUSH(&ir->arena, p->writes, new_write(ir, tensor, value, subscripts, p->each->loc));
  return replace(ir,
                 read_tensor(ir, tensor, subscripts.items, chunk->op == OP_INDEX ? SAFE : GUARDED),
                 p->indices.items[0], chunk);
}

// Gives what joins the chunks of `part`, a fold over one chunk.
static Node *join_chunks(Partial *p, Node *part) {
  Ir *ir = p->ir;
  Node *chunk = new_index(ir, "chunk", lo_of(p->indices.items[0]), hi_of(p->indices.items[0]));
  if (part->op == OP_ONLINE) {
    Node *peak = store_partial(p, online_part(ir, part, 0), chunk), *state = part->args[2];
    Nodes args = {(Node *[]){chunk, peak, state}, 3, 3};
    Node *scale = unary(ir, OP_EXP, binary(ir, OP_SUB, peak, state));
    for (int n = 1; n < part->count - 2; n++)
      PUSH(&ir->arena, args,
           binary(ir, OP_MUL, store_partial(p, online_part(ir, part, n), chunk), scale));
    return remake(ir, part, args.items);
  }
  if (part->kind < COMBINE_ARGMAX)
    return fold(ir, part->kind, chunk, store_partial(p, part, chunk));
  Node *best = fold(ir, part->kind == COMBINE_ARGMAX ? COMBINE_MAX : COMBINE_MIN, part->args[0],
                    part->args[1]);
  Node *winner = fold(ir, part->kind, chunk, store_partial(p, best, chunk));
  return choose(ir, binary(ir, OP_LE, index_const(ir, 0), winner), store_partial(p, part, winner),
                index_const(ir, -1));
}

bool is_plain_product(const Scheduler *s, Node *each, Contraction *c) {
  Ir *ir = s->ir;
  return s->target->group_threads == 1 && !is_large_product(s->c, each) &&
         find_loose_contraction(ir, each, innermost_first(ir, each), c) &&
         c->site.chain.count == 1 && position_in(indices_of(each), c->row) >= 0 &&
         is_rectangular(c->row, c->site.around) && is_rectangular(c->column, c->site.around);
}

bool folds_columns(const Scheduler *s, Node *each) {
  Ir *ir = s->ir;
  if (s->target->group_threads > 1 || !(each->uses & USES_LOOP) || running_index(ir, each))
    return false;
  Group g = single_group(s->c, each);
  Nodes laned = choose_lanes(ir, &g, each, 8);
  FoldSites sites = overlap(laned, g.axes) ? folds_in(ir, each) : (FoldSites){0};
  FOR_EACH (site, sites) {
    Nodes reads = nodes_with_op(&ir->arena, site->operand, OP_READ);
    FOR_EACH (read, reads) {
      Node *across = spacing_along(ir, *read, laned.items[0]);
      if (across && is_int(across, 1) && site->chain.count == 1 &&
          position_in(subscripts_of(*read), site->chain.items[0]) >= 0)
        return true;
    }
  }
  return false;
}

Node *in_chunks_of(Ir *ir, Node *producer, Node *fold, Node *chunks) {
  Nodes indices = indices_of(producer), written = tensors_written(&ir->arena, producer);
  Nodes reads = nodes_with_op(&ir->arena, fold, OP_READ);
  if (!indices.count ||
      !same_domain(ir, one_node(ir, indices.items[0]), one_node(ir, fold->args[0])))
    return NULL;
  FOR_ARGS (write, producer->args[0], 0)
    if (!is_total(ir, producer, *write) || subscripts_of(*write).items[0] != indices.items[0])
      return NULL;
  FOR_EACH (read, reads)
    if (position_in(written, tensor_of(*read)) >= 0 && (*read)->args[1] != fold->args[0])
      return NULL;
  Node *part = folds_in(ir, chunks).items[0].chain.items[0];
  Node *cut = replace(ir, producer, indices.items[0],
                      new_index(ir, indices.items[0]->name, lo_of(part), hi_of(part)));
  return new_each(ir, joined(ir, indices_of(chunks), indices_of(cut)), writes_of(cut), cut->loc);
}

static Node *chunk_length(const Scheduler *s, Node *each, const FoldSite *site) {
  Ir *ir = s->ir;
  bool is_gpu = s->target->group_threads > 1;
  if (is_plain_product(s, each, &(Contraction){0})) return index_const(ir, CPU_PRODUCT_TERMS);
  if (folds_columns(s, each) && !(site->operand->uses & USES_LOOP))
    return index_const(ir, knob(s->c, "chunk-rows", each, CPU_ROWS, ONE_OF(8, 16, 64)));
  Node *one = index_const(ir, 1), *inner = one, *points = one,
       *length = length_of(ir, site->chain.items[0]);
  for (int n = 1; n < site->chain.count; n++)
    if (can_be_extent(site->chain.items[n], joined(ir, site->around, site->chain)))
      inner = clamped(
          ir, times(ir, inner, clamped(ir, length_of(ir, site->chain.items[n]), 1, 1 << 20)), 1,
          1 << 20);
  FOR_EACH (index, site->around)
    points =
        clamped(ir, times(ir, points, clamped(ir, length_of(ir, *index), 1, 1 << 20)), 1, 1 << 20);
  // Points that lie side by side run as one.
  Node *tasks = ceil_div(ir, points, index_const(ir, CHUNK_MULTIPLE));
  int terms = s->c->is_resident ? WORKER_TERMS : is_gpu ? GPU_TERMS : CPU_TERMS;
  int most = s->c->is_resident ? WORKER_CHUNKS : is_gpu ? GPU_CHUNKS : CPU_CHUNKS;
  terms = knob(s->c, "chunk-terms", each, terms, ONE_OF(terms / 4, 2 * terms, 4 * terms));
  Node *chunks = ceil_div(ir, index_const(ir, most), tasks);
  Node *least = ceil_div(ir, index_const(ir, terms),
                         times(ir, inner, lesser(ir, points, index_const(ir, 16))));
  Node *wanted = greater(
      ir, greater(ir, ceil_div(ir, lesser(ir, length, index_const(ir, MAX_SIZE)), chunks), least),
      one);
  int multiple = site->chain.count > 1 ? 1 : is_gpu ? CHUNK_MULTIPLE / 4 : CHUNK_MULTIPLE;
  return times_imm(ir, ceil_div(ir, wanted, index_const(ir, multiple)), multiple);
}

static bool can_split(Ir *ir, Node *each, const FoldSite *site) {
  if (site->around.count > indices_of(each).count || site->around.count > MAX_RANK ||
      (site->is_conditional && site->node->uses & USES_GUARD))
    return false;
  FOR_ARGS (index, each, 1)
    if (!can_be_extent(*index, site->around)) return false;
  if (uses_state(site->node)) return false;
  return can_be_extent(site->chain.items[0], site->around) &&
         length_of(ir, site->chain.items[0])->range.hi > 1;
}

static bool runs_beside(Ir *ir, const FoldSite *site, const FoldSite *other) {
  return is_plain_sum(site->node) && is_plain_sum(other->node) &&
         same_range(ir, site->chain.items[0], other->chain.items[0]);
}

// Plain sums over one range share their chunks and their index, and so their loads.
Nodes split_folds_by(const Scheduler *s, Node *each, Node *terms) {
  Ir *ir = s->ir;
  Nodes out = {0}, from = {0}, to = {0};
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites) {
    if (position_in(from, site->node) >= 0 || !can_split(ir, each, site)) continue;
    Node *index = site->chain.items[0], *length = terms ? terms : chunk_length(s, each, site);
    Node *count = ceil_div(ir, length_of(ir, index), length);
    if (s->c->is_resident) count = lesser(ir, count, index_const(ir, WORKER_CHUNKS)); // as it is
    Node *chunk = new_index(ir, "chunk", index_const(ir, 0), count);
    Node *start = plus(ir, lo_of(index), times(ir, chunk, length));
    Node *range =
        new_index(ir, index->name, start, lesser(ir, plus(ir, start, length), hi_of(index)));
    Partial p = {ir, joined(ir, one_node(ir, chunk), site->around), {0}, each};
    for (const FoldSite *other = site; other < sites.items + sites.count; other++) {
      if (other != site && !(runs_beside(ir, site, other) && can_split(ir, each, other))) continue;
      PUSH(&ir->arena, from, other->node);
      PUSH(&ir->arena, to, join_chunks(&p, replace(ir, other->node, other->chain.items[0], range)));
    }
    PUSH(&ir->arena, out, new_each(ir, p.indices, p.writes, each->loc));
  }
  PUSH(&ir->arena, out, substitute(ir, each, from.count, from.items, to.items));
  return out;
}

Nodes split_folds(const Scheduler *s, Node *each) { return split_folds_by(s, each, NULL); }
