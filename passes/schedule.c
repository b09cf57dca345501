// INDEX to TILE: cuts each block into groups, and makes each group a stage. Where the best schedule
// depends on sizes that are left open, it emits a version for each case behind a branch on the
// host.
#include "passes/schedule.h"

#include "passes/narrow_indices.h"
#include "passes/pipeline.h"
#include "passes/stencil.h"

// With fewer rows than this, each of more terms than that, the folds are split instead.
enum { CPU_FEW_ROWS = 8, CPU_LONG_ROW = 1 << 16, GPU_FEW_ROWS = 128, GPU_LONG_ROW = 1 << 14 };
// Columns of more terms than this outgrow a CPU's first cache and its address translations, and a
// GPU's second cache.
enum { LONG_COLUMN = 256 };
// With more terms a panel outgrows the second cache, and with shorter sides there are few tasks.
enum { CPU_LONG_PRODUCT = 4096, CPU_SMALL_SIDE = 128 };
// A CPU shares out a single fold from this many terms, so that they stay with the core that wrote
// them.
enum { CPU_LONG_FOLD = 1 << 13 };

static Group copy_group(Ir *ir, const Group *g) {
  Group copy = *g;
  copy.members.count = copy.members.capacity = copy.moves.count = copy.moves.capacity = 0;
  FOR_EACH (member, g->members) PUSH(&ir->arena, copy.members, *member);
  return copy;
}

static Nodes branch(Scheduler *s, Group *g, Node *condition, Version *then, Version *otherwise) {
  if (is_const(condition)) return (condition->imm ? then : otherwise)(s, g);
  Group copy = copy_group(s->ir, g);
  Nodes general = otherwise(s, g);
  return one_node(s->ir, new_if(s->ir, condition, then(s, &copy), general));
}

Nodes branch_on_sizes(Scheduler *s, Group *g, Node *condition, const char *words, Version *then,
                      Version *otherwise) {
  note_versions(s->c, condition, words, true);
  return branch(s, g, condition, then, otherwise);
}

Nodes branch_on_rare_sizes(Scheduler *s, Group *g, Node *condition, const char *words,
                           Version *then, Version *otherwise) {
  note_versions(s->c, condition, words, false);
  return branch(s, g, condition, then, otherwise);
}

static Nodes tile(Scheduler *s, Group *g) {
  return (s->target->group_threads > 1 ? tile_for_gpu : tile_for_cpu)(s, g);
}

bool folds_along_row(const Group *g, const Node *each) {
  return each->uses & USES_LOOP && indices_of(each).count > g->axes.count;
}

// The last part joins the chunks that the others compute.
static Nodes tile_parts(Scheduler *s, Nodes parts, bool is_usual) {
  Nodes stages = {0};
  bool was_fallback = s->is_fallback;
  FOR_EACH (part, parts) {
    Group alone = single_group(s->c, *part);
    bool is_last = part == &parts.items[parts.count - 1];
    if (!is_last) alone.chunk = indices_of(*part).items[0];
    s->is_fallback = !is_usual || (is_last && parts.count > 1);
    stages = joined(s->ir, stages, tile(s, &alone));
  }
  s->is_fallback = was_fallback;
  return stages;
}

static Nodes tile_with_split_folds(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  // Each chunk would repeat a fold that was merged into another.
  Nodes apart = outline_folds_in(ir, shift_deviations_in(s->c, inline_plain_locals(ir, g)));
  Nodes statements = merge_softmax_in(s->c, apart), stages = {0};
  FOR_EACH (statement, statements) {
    bool is_last = statement == &statements.items[statements.count - 1];
    bool splits = (*statement)->uses & USES_LOOP && !running_index(ir, *statement) &&
                  (is_last || !folds_along_row(g, *statement));
    bool is_product = splits && is_plain_product(s, *statement, &(Contraction){0});
    bool is_usual = !g->axes.count ||
                    (is_product ? g->members.count == 1 : splits && folds_columns(s, *statement));
    Node *each = splits && s->target->group_threads == 1
                     ? flatten_indices(ir, *statement, 0, (Nodes){0})
                     : *statement;
    Nodes parts = splits ? split_folds(s, each) : one_node(ir, each);
    stages = joined(ir, stages, tile_parts(s, parts, is_usual));
  }
  return stages;
}

static bool has_long_columns(Scheduler *s, const Group *g, Nodes laned) {
  const Node *root = root_of(g)->each;
  if (s->target->group_threads > 1)
    return g->members.count > 1 && overlap(laned, g->axes) && !has_halo(g) &&
           !(root->uses & USES_LOOP) && indices_of(root).count > g->axes.count &&
           block(s->ir, statements_of(s->ir, g))->uses & USES_LOOP;
  if (first_contraction(s, g, &(Contraction){0})) return false;
  FOR_EACH (member, g->members) {
    Nodes read = tensors_read(&s->ir->arena, member->each);
    if (!overlap(read, g->locals) && folds_columns(s, member->each)) return true;
  }
  return false;
}

static Node *has_few_long_rows(Scheduler *s, const Group *g, const char **words) {
  Ir *ir = s->ir;
  bool is_gpu = s->target->group_threads > 1, can_improve = g->members.count > 1;
  int few = is_gpu ? GPU_FEW_ROWS : CPU_FEW_ROWS;
  Node *rows = index_const(ir, 1), *weight = rows, *root = root_of(g)->each;
  can_improve |=
      root->uses & USES_LOOP && !running_index(ir, root) && split_folds(s, root).count > 1;
  // A GPU that cannot keep such a member on chip schedules it, and judges its rows, apart.
  FOR_EACH (member, g->members)
    can_improve &= !is_gpu || g->members.count == 1 || !folds_along_row(g, member->each);
  if (!can_improve) return bool_const(ir, false);
  // Rows that lie side by side in the lanes of one task count as one.
  Nodes laned = choose_lanes(ir, g, root, is_gpu ? 32 : 8);
  FOR_EACH (axis, g->axes) {
    Node *length = length_of(ir, *axis);
    if (position_in(laned, *axis) >= 0) length = ceil_div(ir, length, index_const(ir, 64));
    rows = clamped(ir, times(ir, rows, clamped(ir, length, 0, few)), 0, few);
  }
  FOR_EACH (member, g->members) weight = greater(ir, weight, weight_of(ir, member));
  Contraction c;
  if (g->members.count == 1 && is_plain_product(s, root, &c)) {
    Node *m = clamped(ir, length_of(ir, c.row), 0, 1 << 20),
         *n = clamped(ir, length_of(ir, c.column), 0, 1 << 20);
    *words = arena_printf(&ir->arena, "a small product has over %d terms", CPU_LONG_PRODUCT);
    return binary(
        ir, OP_AND, binary(ir, OP_LT, index_const(ir, CPU_LONG_PRODUCT), weight),
        binary(ir, OP_LE, times(ir, m, n), times_imm(ir, plus(ir, m, n), CPU_SMALL_SIDE / 2)));
  }
  if (has_long_columns(s, g, laned)) {
    *words = arena_printf(&ir->arena, "columns have over %d terms", LONG_COLUMN);
    return binary(ir, OP_LT, index_const(ir, LONG_COLUMN), weight);
  }
  int long_row = is_gpu ? GPU_LONG_ROW : g->axes.count ? CPU_LONG_ROW : CPU_LONG_FOLD;
  if (is_gpu && overlap(laned, g->axes)) long_row /= 256; // one thread would take all the terms
  *words = g->axes.count
               ? arena_printf(&ir->arena, "there are under %d %s, each of over %d terms", few,
                              overlap(laned, g->axes) ? "blocks of 64 rows" : "rows", long_row)
               : arena_printf(&ir->arena, "there are over %d terms", long_row);
  return binary(ir, OP_AND, binary_imm(ir, OP_LT, rows, few),
                binary(ir, OP_LT, index_const(ir, long_row), weight));
}

Nodes tile_by_rows(Scheduler *s, Group *g) {
  const char *words = NULL;
  Node *is_long = has_few_long_rows(s, g, &words);
  // With no rows at all, long folds are what large tensors have.
  return (g->axes.count ? branch_on_rare_sizes : branch_on_sizes)(s, g, is_long, words,
                                                                  tile_with_split_folds, tile);
}

static Nodes tile_settled(Scheduler *s, Group *g) {
  settle_quotients(s->ir, g);
  return tile_by_rows(s, g);
}

// A launch that comes here is about to fail, unless its masks hide everything.
static Nodes tile_unsettled(Scheduler *s, Group *g) {
  bool was_fallback = s->is_fallback;
  s->is_fallback = true;
  Nodes stages = tile(s, g);
  s->is_fallback = was_fallback;
  return stages;
}

static Nodes schedule_group(Scheduler *s, Group *g) {
  if (s->c->is_resident) return tile_for_worker(s, g);
  Group trial = copy_group(s->ir, g);
  Node *is_settled = settle_quotients(s->ir, &trial);
  return is_settled ? branch_on_sizes(s, g, is_settled, "its quotients are in bounds", tile_settled,
                                      tile_unsettled)
                    : tile_by_rows(s, g);
}

Nodes schedule_statement(Scheduler *s, Node *each) {
  Group g = single_group(s->c, each);
  return s->is_fallback ? tile(s, &g) : schedule_group(s, &g);
}

Nodes schedule_apart(Scheduler *s, Nodes statements) {
  Nodes stages = {0};
  FOR_EACH (statement, statements)
    stages = joined(s->ir, stages, schedule_statement(s, *statement));
  return stages;
}

static Node *strip_each(Node *node) { return node->op == OP_EACH ? node->args[0] : node; }

// A worker's threads share the folds of its scalars, so those are stages all the same.
static bool writes_host(Ir *ir, Node *statement) {
  Nodes written = tensors_written(&ir->arena, statement);
  return !written.count || (written.items[0]->kind == ROLE_HOST && !(statement->uses & USES_LOOP));
}

// A loop of scalars runs whole in one thread, on the side that holds them.
static Node *place_scalar_loop(void *context, Node *node) {
  Scheduler *s = context;
  Ir *ir = s->ir;
  if (node->op != OP_BLOCK) return node;
  Nodes statements = joined(ir, (Nodes){0}, args_from(node, 0));
  FOR_EACH (statement, statements) {
    if (!is_scalar_loop(&ir->arena, *statement) || writes_host(ir, *statement)) continue;
    *statement =
        make(ir, (Node){.op = OP_STAGE, .imm = 1, ARGS(block(ir, one_node(ir, *statement)))});
  }
  return remake(ir, node, statements.items);
}

// Keeps the outermost of such stages, and names them.
static Node *finish_scalar_loops(Scheduler *s, Node *node, bool is_inside) {
  Ir *ir = s->ir;
  if (node->op == OP_EACH) return is_inside ? strip_each(node) : node;
  if (!has_trait(node, STATEMENT)) return node;
  Node **args = NEW(&ir->arena, Node *, node->count);
  for (int i = 0; i < node->count; i++)
    args[i] = finish_scalar_loops(s, node->args[i], is_inside || node->op == OP_STAGE);
  if (node->op != OP_STAGE) return remake(ir, node, args);
  if (is_inside) return args[0];
  Nodes written = tensors_written(&ir->arena, node);
  StageReport stage = {
      .loc = written.items[0]->loc,
      .cost =
          price(s->c, (Work){.operations = work_in(ir, node), .launches = 1, .parallelism = 1})};
  PUSH(&ir->arena, stage.moves, "run the whole loop in one thread");
  const char *name = note_stage(s->c, "loop", stage, written);
  return make(ir, (Node){.op = OP_STAGE, .imm = 1, .name = name, .loc = stage.loc, ARGS(args[0])});
}

// On a CPU, each task folds the chunk that it has just written, while that is in its cache. Gives
// no stages if the two groups are not such a pair.
static Nodes schedule_with_fold(Scheduler *s, Group *producer, Group *total) {
  Ir *ir = s->ir;
  Node *first = root_of(producer)->each, *second = root_of(total)->each;
  FoldSites sites = folds_in(ir, second);
  if (s->target->group_threads > 1 || producer->members.count > 1 || indices_of(second).count ||
      sites.count != 1 || first->count > 3 || first->uses & USES_LOOP ||
      !overlap(tensors_written(&ir->arena, first), tensors_read(&ir->arena, second)) ||
      overlap(tensors_written(&ir->arena, first), s->c->apart) ||
      guess_length(ir, sites.items[0].chain.items[0]) < 64 ||
      guess_points(ir, sites.items[0].chain) <= CPU_LONG_FOLD)
    return (Nodes){0};
  Nodes parts = split_folds(s, second);
  Node *cut =
      parts.count == 2 ? in_chunks_of(ir, first, sites.items[0].node, parts.items[0]) : NULL;
  if (!cut || !switch_knob(s->c, "fold-chunks", first, true)) return (Nodes){0};
  Group both = single_group(s->c, parts.items[0]);
  Member writer = {.each = cut, .ties = NEW(&ir->arena, Tie, cut->count)};
  writer.ties[0].axis = both.chunk = both.axes.items[0];
  PUSH(&ir->arena, both.members, both.members.items[0]);
  both.members.items[0] = writer;
  Nodes stages = tile(s, &both);
  return joined(ir, stages, tile_parts(s, one_node(ir, parts.items[1]), false));
}

// A scalar that only copies another, whose last use that is, takes over its memory and needs no
// launch. The workspace plans for pairs, so each may do so once.
static Node *swap_for_copy(Scheduler *s, Flow *flow, int position) {
  Node *each = flow->statements.items[position];
  if (each->op != OP_EACH || s->target->group_threads == 1 || s->c->is_resident ||
      s->c->kernel->meta.ring || !flow->loops || each->count > 1 || writes_of(each).count > 1)
    return each;
  Node *write = first_write(each), *read = value_of(write);
  if (read->op != OP_READ || read->count > 1 || !is_total(s->ir, each, write)) return each;
  Node *pair[] = {tensor_of(write), tensor_of(read)};
  if (pair[0]->kind != ROLE_TEMP || pair[1]->kind != ROLE_TEMP || !sole_definition(flow, pair[1]) ||
      any_between(usage_of(flow, pair[1])->readers, position, flow->statements.count) ||
      overlap(s->swapped, (Nodes){pair, 2, 2}))
    return each;
  s->swapped = joined(s->ir, s->swapped, (Nodes){pair, 2, 2});
  return make(s->ir, (Node){.op = OP_SWAP, ARGS(pair[0], pair[1])});
}

static Nodes schedule_block(void *context, Flow *flow) {
  Scheduler *s = context;
  Ir *ir = s->ir;
  Node **statements = flow->statements.items;
  Group *groups = NEW(flow->arena, Group, flow->statements.count);
  for (int at = 0; at < flow->statements.count; at++) statements[at] = swap_for_copy(s, flow, at);
  for (int at = flow->statements.count - 1; at >= 0; at--)
    if (statements[at] && statements[at]->op == OP_EACH && !writes_host(ir, statements[at]))
      groups[at] = gather_group(flow, at);
  Nodes out = {0};
  for (int at = 0; at < flow->statements.count; at++) {
    bool has_next = at + 1 < flow->statements.count && groups[at + 1].members.count;
    Nodes stages = {0};
    if (groups[at].members.count && has_next)
      stages = schedule_with_fold(s, &groups[at], &groups[at + 1]);
    if (stages.count) groups[at + 1].members.count = 0;
    if (groups[at].members.count && !stages.count) stages = schedule_group(s, &groups[at]);
    if (statements[at] && statements[at]->op == OP_FOR && statements[at]->imm == IS_STENCIL) {
      stages = tile_in_time(s, flow, at);
      statements[at] = NULL;
    }
    if (statements[at] && statements[at]->op == OP_FOR && statements[at]->imm == IS_SUNK) {
      Group g = single_group(s->c, statements[at]->args[1]->args[0]);
      g.sequence = statements[at]->args[0];
      stages = tile(s, &g);
      statements[at] = NULL;
    }
    FOR_EACH (stage, stages) PUSH(flow->arena, out, *stage);
    if (statements[at]) PUSH(flow->arena, out, strip_each(statements[at]));
  }
  return out;
}

bool schedule(Compilation *c) {
  Kernel *kernel = c->kernel;
  Target target = *c->target;
  if (c->is_resident) target.group_threads = target.resident_threads;
  Node *fits = c->is_resident && !c->residence.is_general ? indices_fit(kernel) : NULL;
  c->residence.is_compact = fits && !is_int(fits, 0);
  if (c->residence.is_compact) c->residence.needs = fits;
  Scheduler s = {.c = c, .ir = kernel->ir, .target = &target};
  kernel->body = finish_scalar_loops(&s, rewrite(s.ir, kernel->body, place_scalar_loop, &s), false);
  rewrite_blocks(c, schedule_block, &s);
  if (kernel->meta.ring) join_scalar_stages(c);
  if (s.prepare.count) kernel->prepare = block(s.ir, s.prepare);
  kernel->level = LEVEL_TILE;
  finish_report(c);
  return true;
}
