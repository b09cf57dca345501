// TILE to LANE: writes the host's routines, and a routine for each stage.
#include "passes/lower.h"

#include "passes/narrow_indices.h"
#include "passes/pipeline.h"

// The pools of runtime/abi.h.
enum { POOL_WORKSPACE, POOL_PREPARED };
enum { SCRATCH_ALIGNMENT = 64 };
// CUDA takes 511 arguments. Past the first number, a stage computes all that it can for itself.
enum { MANY_ARGUMENTS = 320, MAX_ARGUMENTS = 500 };
enum { MOST_NARROW_TASKS = 1 << 28 };

// An argument, with as much of its range as a mask can tell the passes that follow.
static Node *parameter(Ir *ir, int slot, Type type, Range range) {
  Node *param = make(ir, (Node){.op = OP_PARAM, .type = type, .imm = slot});
  if (type != T_I64 || range.lo < 0 || range.hi > INT64_MAX / 4) return param;
  return binary_imm(ir, OP_AND, param, INT64_MAX >> (__builtin_clzll((uint64_t)range.hi | 1) - 1));
}

typedef struct {
  Lowering *l;
  Map is_host, seen, replacements;
  Nodes values;
  bool is_thrifty; // with registers, which a megakernel would fill with invariants
} Arguments;

static bool is_host_value(Arguments *a, Node *node) {
  if (is_const(node) || node->op == OP_PARAM || map_get(&a->l->host_nodes, node->id)) return true;
  if (!has_trait(node, PURE) || !node->count || node->lanes > 1) return false;
  int64_t known = map_get_int(&a->is_host, node->id);
  for (int i = 0; !known && i < node->count; i++) known = is_host_value(a, node->args[i]) ? 0 : -1;
  map_put_int(&a->is_host, node->id, known ? known : 1);
  return known >= 0;
}

// The host computes the integers that all tasks share, but for sums and products, which are cheaper
// than an argument each. Floats stay on the device, whose bits may differ.
static void find_arguments(Arguments *a, Node *node) {
  if (is_const(node) || map_get(&a->seen, node->id)) return;
  map_put(&a->seen, node->id, node);
  bool is_cheap = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL ||
                  node->op == OP_NEG || has_trait(node, COMPARES) || node->type == T_BOOL;
  bool computes = has_trait(node, ELEMENTWISE) &&
                  (is_cheap || node->type != T_I64 || is_float(node->args[0]->type));
  if (a->is_thrifty && computes && is_cheap) computes = is_float(node->args[0]->type);
  computes |= a->values.count >= MANY_ARGUMENTS && has_trait(node, PURE) && node->count;
  if (computes || !is_host_value(a, node)) {
    FOR_ARGS (arg, node, 0) find_arguments(a, *arg);
    return;
  }
  map_put(&a->replacements, node->id,
          parameter(a->l->ir, a->values.count, node->type, node->range));
  PUSH(a->l->arena, a->values, node);
}

// Gives a stage's local tensors their memory, and returns how much scratch that takes.
static Node *place_locals(Lowering *l, Node *stage) {
  Ir *ir = l->ir;
  Node *bytes = index_const(ir, 0), *scratch = make(ir, (Node){.op = OP_SCRATCH, .type = T_PTR});
  Nodes tensors = nodes_with_op(l->arena, stage, OP_TENSOR);
  FOR_EACH (tensor, tensors) {
    if ((*tensor)->kind != ROLE_LOCAL) continue;
    Node *elements = lower_value(l, elements_of(ir, *tensor));
    Node *place = stage->imm > 1
                      ? make(ir, (Node){.op = OP_SHARED,
                                        .type = (*tensor)->type,
                                        .imm = elements->imm,
                                        .name = (*tensor)->name})
                      : make(ir, (Node){.op = OP_OFFSET, .type = T_PTR, ARGS(scratch, bytes)});
    map_put(&l->places, (*tensor)->id, place);
    // The spare line keeps tensors of equal sizes from sharing the same sets of the cache.
    Node *lines = plus_imm(ir,
                           ceil_div(ir, times_imm(ir, elements, type_bytes((*tensor)->type)),
                                    index_const(ir, SCRATCH_ALIGNMENT)),
                           1);
    if (stage->imm == 1) bytes = plus(ir, bytes, times_imm(ir, lines, SCRATCH_ALIGNMENT));
  }
  return bytes;
}

typedef struct {
  Map *map;
  uint64_t key;
  Node *old;
} Undo;

typedef LIST(Undo) Undos;

static void override(Lowering *l, Undos *undos, Map *map, const Node *key, Node *value) {
  PUSH(l->arena, *undos, (Undo){map, key->id, map_get(map, key->id)});
  map_put(map, key->id, value);
}

static void undo(Undos undos) {
  for (int n = undos.count - 1; n >= 0; n--)
    map_put(undos.items[n].map, undos.items[n].key, undos.items[n].old);
}

Node *tasks_of(Lowering *l, Node *stage) {
  Node *tasks = index_const(l->ir, 1);
  FOR_ARGS (index, stage, 1)
    tasks = binary(l->ir, OP_MUL, tasks, lower_value(l, length_of(l->ir, *index)));
  return tasks;
}

// The last index varies fastest. A GPU has fewer than 2^32 tasks, and divides those much faster.
void bind_task(Lowering *l, Node *stage, Node *task) {
  Ir *ir = l->ir;
  Type type = l->c->target->group_threads > 1 ? T_U32 : T_U64;
  Nodes indices = indices_of(stage);
  task = convert(ir, type, task);
  for (int n = indices.count - 1; n >= 0; n--) {
    Node *length = lower_value(l, length_of(ir, indices.items[n]));
    Node *count = convert(ir, type, greater(ir, length, index_const(ir, 1)));
    Node *place = n ? binary(ir, OP_REMAINDER, task, count) : task;
    place = l->worker ? known_small(ir, place) : convert(ir, T_I64, place);
    if (!l->worker) PUSH(l->arena, l->task_places, place);
    push_value(l, indices.items[n], is_int(count, 1) ? index_const(ir, 0) : place);
    task = binary(ir, OP_QUOTIENT, task, count);
  }
}

// On a GPU, a branch after each checked load would keep the next load from starting. So failures
// are reported at the end, unless a loop that may never end has to hear of them.
static void lower_checked(Lowering *l, Node *stage) {
  bool can_wait = l->threads > 1 && !nodes_with_op(l->arena, stage, OP_LOOP).count &&
                  !nodes_with_op(l->arena, stage, OP_WHILE).count;
  Nodes failures = can_wait ? nodes_with_op(l->arena, stage, OP_FAIL) : (Nodes){0};
  FOR_EACH (failure, failures)
    map_put(&l->failures, (*failure)->id, new_variable(l, bool_const(l->ir, false), 1));
  lower_statements(l, stage->args[0]);
  FOR_EACH (failure, failures)
    report_failure(l, *failure, get(l, map_get(&l->failures, (*failure)->id)));
}

// Whether a worker's stage folds over reads that stand under conditions on their own indices.
static bool is_stencil_fold(Lowering *l, Node *stage) {
  Nodes selects = nodes_with_op(l->arena, stage, OP_SELECT);
  FOR_EACH (select, selects)
    if ((*select)->args[0]->free_count && !(*select)->args[0]->uses &&
        (*select)->uses & USES_GUARD && !((*select)->uses & USES_LOOP))
      return true;
  return false;
}

void resume(Lowering *l, const Lowering *earlier) {
  l->frame = earlier->frame;
  l->stage = earlier->stage;
  l->folds = earlier->folds;
  l->threads = earlier->threads;
  l->alive = earlier->alive;
  l->is_cold = earlier->is_cold;
  l->loads_freely = earlier->loads_freely;
  l->written = earlier->written;
  l->volatility = earlier->volatility;
  l->runs = earlier->runs;
  l->failures = earlier->failures;
}

void lower_task(Lowering *l, Node *stage, Node *task) {
  Lowering outer = *l;
  Nodes written = tensors_written(l->arena, stage);
  l->stage = stage;
  l->folds = nodes_with_op(l->arena, stage, OP_FOLD);
  l->threads = (int)stage->imm;
  l->alive = NULL;
  l->is_cold = l->worker != NULL; // one copy of each loop, so that a megakernel stays small
  l->loads_freely = l->threads > 1 && !is_megakernel(stage) &&
                    (!(stage->uses & USES_LOOP) || (l->worker && is_stencil_fold(l, stage)));
  l->written = l->volatility = l->runs = l->failures = (Map){.arena = l->arena};
  FOR_EACH (tensor, written) map_put(&l->written, (*tensor)->id, *tensor);
  l->epoch++;
  open_scope(l);
  if (is_megakernel(stage)) {
    lower_megakernel(l, stage);
  } else {
    bind_task(l, stage, task);
    lower_checked(l, stage);
  }
  close_branch(l, bool_const(l->ir, true));
  l->epoch++;
  if (l->gate.write) bug("lower", "a task of '%s' never waits", stage->name);
  resume(l, &outer);
}

// The scalars that a stage sets, and the addresses that it swaps, are variables of its own. The
// host is not told of either.
static Undos take_variables(Lowering *l, Node *stage) {
  Undos undos = {0};
  Nodes nodes = all_nodes(l->arena, stage);
  FOR_EACH (node, nodes) {
    bool sets = (*node)->op == OP_WRITE && tensor_of(*node)->kind == ROLE_HOST;
    for (int n = 0; n < ((*node)->op == OP_SWAP ? 2 : sets); n++) {
      Node *tensor = (*node)->args[n], *place = map_get(&l->places, tensor->id);
      if (map_get(&l->variables, place->id) == place) continue;
      Node *own =
          new_variable(l, sets ? int_const(l->ir, tensor->type, 0) : address_of(l, tensor), 1);
      map_put(&l->variables, own->id, own);
      override(l, &undos, &l->places, tensor, own);
    }
  }
  return undos;
}

static Node *lower_body(Lowering *l, Node *stage) {
  l->host = l->scope;
  l->arrays = l->variables = (Map){.arena = l->arena};
  l->task_places = (Nodes){0};
  open_scope(l);
  if (l->c->target->overlaps_launches && !is_megakernel(stage))
    append(l, (Node){.op = OP_INSTRUCTION, .kind = INSTRUCTION_FOLLOW});
  Undos undos = take_variables(l, stage);
  lower_task(l, stage, make(l->ir, (Node){.op = OP_TASK, .type = T_I64}));
  undo(undos);
  l->host = NULL;
  return close_scope(l);
}

// Vouches for the task's places, and gives the condition for narrowing the body.
static Node *prepare_to_narrow(Lowering *l, Node *stage, Node **body, const Arguments *a,
                               Node *tasks) {
  Ir *ir = l->ir;
  Nodes places = {0}, known = {0}, values = {0};
  for (int n = 0; n < l->task_places.count; n++) {
    Node *place = map_get(&a->replacements, l->task_places.items[n]->id);
    if (!place || is_const(place)) continue;
    PUSH(l->arena, places, place);
    PUSH(l->arena, known, known_small(ir, place));
    PUSH(l->arena, values, lower_value(l, length_of(ir, stage->args[stage->count - 1 - n])));
  }
  *body = substitute(ir, *body, places.count, places.items, known.items);
  FOR_EACH (value, a->values) PUSH(l->arena, known, map_get(&a->replacements, (*value)->id));
  Node *fits = binary(ir, OP_AND, binary_imm(ir, OP_LE, tasks, MOST_NARROW_TASKS),
                      lower_value(l, tensors_fit(ir, stage)));
  return binary(ir, OP_AND, fits,
                routine_indices_fit(ir, *body, known, joined(ir, values, a->values)));
}

// With `fits`, the launch is of a narrow routine, and that is set to when it may be made.
static Node *launch_of(Lowering *l, Node *stage, Node **fits) {
  Ir *ir = l->ir;
  Node *tasks = tasks_of(l, stage), *scratch = place_locals(l, stage), *body = lower_body(l, stage);
  Arena own = {0};
  Map empty = {.arena = &own};
  Arguments a = {l, empty, empty, empty, {0}, is_megakernel(stage)};
  find_arguments(&a, body);
  if (a.values.count > MAX_ARGUMENTS && l->c->target->group_threads > 1)
    diag_error(l->c->diags, stage->loc, "one launch would need %d arguments, and the limit is %d",
               a.values.count, MAX_ARGUMENTS);
  body = rewrite_with(ir, body, &a.replacements, NULL, NULL);
  if (fits) *fits = prepare_to_narrow(l, stage, &body, &a, tasks);
  arena_free(&own);
  if ((fits || stage->kind == STAGE_COMPACT) && a.values.count < MANY_ARGUMENTS)
    body = narrow_indices(ir, body);
  Node *routine = make(
      ir,
      (Node){
          .op = OP_ROUTINE, .imm = stage->imm, .name = stage->name, .loc = stage->loc, ARGS(body)});
  Nodes args = joined(ir, (Nodes){(Node *[]){routine, tasks, scratch}, 3, 3}, a.values);
  return make(ir, (Node){.op = OP_LAUNCH, .args = args.items, .count = args.count});
}

static void lower_stage(Lowering *l, Node *stage) {
  Ir *ir = l->ir;
  Node *fits = bool_const(ir, false),
       *launch = stage->kind == STAGE_NARROW ? launch_of(l, stage, &fits) : NULL;
  if (is_int(fits, 0))
    launch = launch_of(l, stage, NULL);
  else if (!is_const(fits))
    launch = new_if(ir, fits, one_node(ir, launch), one_node(ir, launch_of(l, stage, NULL)));
  PUSH(l->arena, l->scope->statements, launch);
}

// A size that is a multiple of n is spelled n * (size / n), which the index algebra can see
// through.
static void learn(Lowering *l, Undos *undos, Node *condition) {
  if (condition->op == OP_AND)
    FOR_ARGS (part, condition, 0) learn(l, undos, *part);
  if (condition->op == OP_ALIGNED) override(l, undos, &l->aligned, condition->args[0], condition);
  Node *rest = condition->op == OP_EQ && is_int(condition->args[1], 0) ? condition->args[0] : NULL;
  if (!rest || rest->op != OP_MOD || rest->args[0]->op != OP_SIZE || !is_const(rest->args[1]))
    return;
  Node *size = lower_value(l, rest->args[0]), *divisor = rest->args[1];
  if (divisor->imm > 0 && known_divisor(l->ir, size) % divisor->imm)
    override(l, undos, &l->places, rest->args[0],
             times(l->ir, floor_div(l->ir, size, divisor), divisor));
}

Node *lower_knowing(Lowering *l, Node *condition, Node *statements) {
  Undos undos = {0};
  Map memo = l->memo;
  if (!l->host || l->alive) learn(l, &undos, condition);
  if (undos.count) l->memo = (Map){.arena = l->arena};
  open_scope(l);
  lower_statements(l, statements);
  if (undos.count) l->memo = memo;
  undo(undos);
  return close_scope(l);
}

void lower_host_statement(Lowering *l, Node *node) {
  if (node->op == OP_STAGE) {
    (l->worker ? lower_share_of : lower_stage)(l, node);
  } else if (node->op == OP_PHASE) {
    lower_phase(l, node);
  } else if (node->op == OP_REQUIRE && l->worker) {
    lower_check(l, node);
  } else if (node->op == OP_SWAP) {
    Node *a = address_of(l, node->args[0]), *b = address_of(l, node->args[1]);
    set(l, map_get(&l->places, node->args[0]->id), b);
    set(l, map_get(&l->places, node->args[1]->id), a);
    l->epoch++;
  } else if (node->op == OP_REQUIRE) {
    Node *args[3];
    for (int i = 0; i < 3; i++) args[i] = lower_value(l, node->args[i]);
    if (!is_int(args[0], 1))
      append(
          l,
          (Node){.op = OP_REQUIRE, .args = args, .count = 3, .name = node->name, .loc = node->loc});
  } else {
    bug("lower", "'%s' is left after scheduling", op_info(node->op)->spelling);
  }
}

static void declare_variables(Lowering *l, Node *program) {
  Nodes nodes = all_nodes(l->arena, program);
  FOR_EACH (node, nodes) {
    if ((*node)->op == OP_TENSOR && (*node)->kind == ROLE_HOST)
      map_put(&l->places, (*node)->id, new_variable(l, int_const(l->ir, (*node)->type, 0), 1));
    for (int i = 0; (*node)->op == OP_SWAP && i < 2; i++) {
      Node *place = map_get(&l->places, (*node)->args[i]->id);
      if (place->op == OP_VARIABLE) continue;
      Node *origin = map_get(&l->origins, (*node)->args[0]->id);
      map_put(&l->origins, (*node)->args[i]->id, origin ? origin : place);
      map_put(&l->places, (*node)->args[i]->id, new_variable(l, place, 1));
    }
  }
}

static void store_shapes(Lowering *l, const Kernel *kernel) {
  Ir *ir = l->ir;
  Node *out = parameter(ir, kernel->sizes.count + kernel->params.count, T_PTR, (Range){0, 0});
  int64_t at = 0;
  FOR_EACH (param, kernel->params)
    FOR_ARGS (extent, *param, 0) {
      Node *value = lower_value(l, *extent);
      append(l,
             (Node){.op = OP_STORE, ARGS(out, index_const(ir, at++), bool_const(ir, true), value)});
    }
}

// Without a program, the routine is the one that stores the shapes.
static Node *lower_routine(Compilation *c, Node *program, const char *name) {
  const Kernel *kernel = c->kernel;
  Ir *ir = kernel->ir;
  Arena arena = {0};
  Map empty = {.arena = &arena};
  Lowering l = {c,
                ir,
                &arena,
                .memo = empty,
                .pairs = empty,
                .places = empty,
                .read = empty,
                .aligned = empty,
                .origins = empty,
                .host_nodes = empty,
                .threads = 1};
  open_scope(&l);
  Nodes arguments = joined(ir, kernel->sizes, kernel->params);
  for (int slot = 0; slot < arguments.count; slot++) {
    Node *node = arguments.items[slot];
    map_put(&l.places, node->id,
            parameter(ir, slot, node->op == OP_TENSOR ? T_PTR : node->type, node->range));
  }
  if (program) {
    if (kernel->prepare) plan_workspace(&l, kernel->prepare, ROLE_PREPARED, POOL_PREPARED);
    plan_workspace(&l, program, ROLE_TEMP, POOL_WORKSPACE);
    declare_variables(&l, program);
    l.can_fail = nodes_with_op(&arena, program, OP_FAIL).count > 0;
    Nodes read = tensors_read(&arena, program);
    FOR_EACH (tensor, read) map_put(&l.read, (*tensor)->id, *tensor);
    lower_statements(&l, program);
  } else {
    store_shapes(&l, kernel);
  }
  Node *routine = make(ir, (Node){.op = OP_ROUTINE, .name = name, ARGS(close_scope(&l))});
  arena_free(&arena);
  return routine;
}

bool lower(Compilation *c) {
  Kernel *kernel = c->kernel;
  if (!accept_evidence(c)) return false;
  kernel->body = lower_routine(c, kernel->body, "launch");
  kernel->shapes = lower_routine(c, NULL, "shapes");
  if (kernel->prepare) kernel->prepare = lower_routine(c, kernel->prepare, "prepare");
  kernel->level = LEVEL_LANE;
  return true;
}
