// A worker's first task of a phase need not wait before it starts. It finds its addresses and loads
// the kernel's inputs, and waits only at its *gate*: the place that first needs what other workers
// wrote. That is the first step of its first fold, or else its first write.
//
// A phase may *open* with statements that set the worker's scalars. At a gate they come after the
// task's other loads have started, so that the two take one trip to memory between them.
#include "passes/folds.h"
#include "passes/lower.h"
#include "passes/phases.h"

// Of a thread's registers, for what it loads at a gate. Tuned on an H100.
enum { EARLY_BYTES = 192 };
// Each gate holds a copy of its phase's opening, and the time to compile grows faster than the
// code. So a megakernel's copies may have only that many nodes between them.
enum { MOST_COPIED_NODES = 4000 };

typedef struct Opening {
  Node *phase, *statements;
  Node *is_due; // a variable, which holds from the start of the phase until the worker's gate
  Lowering outside;
} Opening;

// Whether all threads take the same steps of the fold, and know them without reading memory.
static bool has_known_steps(const Node *stage, const FoldSite *site) {
  FOR_EACH (index, site->chain) {
    Node *ends[] = {lo_of(*index), hi_of(*index)};
    for (int n = 0; n < 2; n++) {
      if (ends[n]->uses) return false;
      for (int i = 0; i < ends[n]->free_count; i++)
        if (!depends_on(stage->args[0], ends[n]->free[i])) return false;
    }
  }
  return true;
}

// A gate has barriers, so all threads must come to it together.
Gate find_gate(Ir *ir, Node *stage) {
  Node *node = stage->args[0];
  if (stage->imm == 1 || !(node->uses & USES_MEMORY)) return (Gate){0};
  while (node->op != OP_WRITE) {
    bool is_one_step = node->op == OP_FOR && layout_of(ir, node->args[0]).spread == SPREAD_ONCE &&
                       !lo_of(node->args[0])->uses && !hi_of(node->args[0])->uses;
    if (!is_one_step && (node->op != OP_BLOCK || !node->count)) return (Gate){0};
    node = node->args[is_one_step];
  }
  FoldSites sites = folds_in(ir, new_each(ir, (Nodes){0}, one_node(ir, node), node->loc));
  const FoldSite *site = sites.items;
  if (!sites.count || site->is_conditional || site->around.count ||
      site->operand->uses & USES_LOOP || !has_known_steps(stage, site) ||
      nodes_with_op(&ir->arena, node, OP_RUNNING).count)
    return (Gate){node};
  return (Gate){node, site->node, site->chain};
}

// ---- At a gate ----

typedef struct {
  Lowering *l;
  bool has_waited;
  int bytes;
  Map seen, loaded;
} Loader;

static bool is_ready(const Loader *loader, Node *node) {
  if (node->uses & USES_LOOP || !is_bound(loader->l, node)) return false;
  Nodes tensors = tensors_read(loader->l->arena, node);
  FOR_EACH (tensor, tensors)
    if (!is_input(*tensor) && !(loader->has_waited && is_contended(*tensor))) return false;
  return true;
}

static void load_read(Loader *loader, Node *read) {
  Lowering *l = loader->l;
  Bundle points = bundle_of(l, read);
  int size = type_bytes(read->type) * points.lanes, bytes = points.count * (size < 4 ? 4 : size);
  if (map_get(&loader->loaded, read->id) || loader->bytes + bytes > EARLY_BYTES) return;
  map_put(&loader->loaded, read->id, read);
  loader->bytes += bytes;
  for (int p = 0; visit_point(l, &points, p); p++) lower_value(l, read);
}

// Each load stands under the conditions that it will have where it is used.
static void load_ready(Loader *loader, Node *node) {
  if (!(node->uses & USES_MEMORY) || has_trait(node, DECLARED) || map_get(&loader->seen, node->id))
    return;
  map_put(&loader->seen, node->id, node);
  if (node->op == OP_READ && is_ready(loader, node)) {
    load_read(loader, node);
    return;
  }
  if (node->uses & USES_LOOP && !has_trait(node, ELEMENTWISE) && node->op != OP_WRITE) return;
  for (int n = 0; n < node->count; n++) {
    bool is_guarded = node->op == OP_SELECT && n && node->args[n]->uses & USES_GUARD;
    if (is_guarded && !is_ready(loader, node->args[0])) continue;
    if (is_guarded) push_frame(loader->l, (Frame){.condition = node->args[0], .truth = n == 1});
    load_ready(loader, node->args[n]);
    if (is_guarded) pop_frame(loader->l);
  }
}

// It stores nothing, so what the task has loaded stays good.
static void open_within_task(Lowering *l) {
  Lowering task = *l;
  resume(l, &l->opening->outside);
  l->volatility = (Map){.arena = l->arena};
  l->epoch++;
  lower_statements(l, l->opening->statements);
  resume(l, &task);
  l->epoch = task.epoch;
}

static void pass_gate(Lowering *l, Nodes contents) {
  Map empty = {.arena = l->arena};
  Loader loader = {l, .seen = empty, .loaded = empty};
  FOR_EACH (node, contents) load_ready(&loader, *node);
  Node *is_due = get(l, l->opening->is_due);
  open_scope(l);
  wait_for_phase(l, l->opening->phase);
  close_branch(l, is_due);

  l->gate = (Gate){0};
  loader.has_waited = true;
  loader.seen = empty;
  FOR_EACH (node, contents) load_ready(&loader, *node);
  open_scope(l);
  open_within_task(l);
  set(l, l->opening->is_due, bool_const(l->ir, false));
  close_branch(l, is_due);
}

void meet_writes(Lowering *l, Nodes writes) {
  Node *fold = l->gate.fold;
  if (fold)
    lower_value(l, fold->op == OP_ONLINE ? online_part(l->ir, fold, 0) : fold);
  else if (l->gate.write)
    pass_gate(l, writes);
}

void meet_step(Lowering *l, const Loop *loop) {
  Nodes chain = l->gate.chain;
  if (chain.count && loop->index == chain.items[chain.count - 1]) pass_gate(l, loop->contents);
}

// ---- The phase ----

// Whether the task exists, and is sure to come to a gate.
static Node *reaches_gate(Lowering *l, Node *stage, Node *task) {
  Ir *ir = l->ir;
  Gate gate = find_gate(ir, stage);
  if (!gate.write) return bool_const(ir, false);
  Node *reaches =
      binary(ir, OP_LT, convert(ir, T_U64, task), convert(ir, T_U64, tasks_of(l, stage)));
  Frame *outer = l->frame;
  bind_task(l, stage, task);
  FOR_EACH (index, gate.chain)
    reaches = binary(ir, OP_AND, reaches, lower_value(l, is_nonempty(ir, *index)));
  l->frame = outer;
  return reaches;
}

// Whether the worker comes to a gate in the statement before anything else needs the wait. Its next
// task counts from the statement's first, and `*is_clear` says that nothing so far has needed it.
static Node *meets_gate_first(Lowering *l, Node *node, Node *task, Node **is_clear) {
  Ir *ir = l->ir;
  Node *meets = bool_const(ir, false);
  if (node->op == OP_BLOCK) {
    FOR_ARGS (part, node, 0) {
      meets = binary(ir, OP_OR, meets, meets_gate_first(l, *part, task, is_clear));
      task = binary(ir, OP_SUB, task, count_tasks(l, *part));
    }
  } else if (node->op == OP_IF) {
    Node *condition = lower_value(l, node->args[0]), *otherwise = *is_clear;
    meets = meets_gate_first(l, node->args[1], task, is_clear);
    meets = choose(ir, condition, meets, meets_gate_first(l, node->args[2], task, &otherwise));
    *is_clear = choose(ir, condition, *is_clear, otherwise);
  } else if (has_tasks(l->arena, node)) {
    meets = binary(ir, OP_AND, *is_clear, reaches_gate(l, node, task));
  } else {
    *is_clear = bool_const(ir, false);
  }
  return meets;
}

void lower_work(Lowering *l, Node *phase, Node *task, Node *attends) {
  Ir *ir = l->ir;
  Node *work = phase->args[0];
  int first = 0;
  while (first < work->count && !has_tasks(l->arena, work->args[first]) &&
         !nodes_with_op(l->arena, work->args[first], OP_SWAP).count)
    first++;
  Opening opening = {phase, block(ir, (Nodes){work->args, first, 0}), .outside = *l};
  Node *rest = block(ir, args_from(work, first)), *is_clear = bool_const(ir, true);
  int64_t copied = (int64_t)nodes_with_op(l->arena, rest, OP_STAGE).count *
                   all_nodes(l->arena, opening.statements).count;
  // A timeline shows waits apart from tasks.
  bool has_gates = !l->c->asked.records_timeline && l->copied_nodes + copied <= MOST_COPIED_NODES;
  if (has_gates) l->copied_nodes += copied;
  Node *starts_early =
      has_gates ? meets_gate_first(l, rest, task, &is_clear) : bool_const(ir, false);

  open_scope(l);
  open_scope(l);
  wait_for_phase(l, phase);
  close_branch(l, attends);
  l->epoch++;
  lower_statements(l, opening.statements);
  close_branch(l, unary(ir, OP_NOT, starts_early));
  if (!is_int(starts_early, 0)) {
    opening.is_due = new_variable(l, starts_early, 1);
    l->opening = &opening;
  }
  lower_statements(l, rest);
  l->opening = NULL;
}
