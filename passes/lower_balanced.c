// A fold over ranges that data decides, on a GPU. A few threads share each range, which suits most
// of them. But one range may be thousands of times as long as the rest, as in a skewed graph; so
// the whole group then takes the long ones, one after another.
//
// Such a fold mostly waits for gathers. So a step keeps its masks few and narrow, and starts each
// read at all its copies before the next read, which may need it.
#include "passes/lower.h"

// A read whose subscript is data, and is clamped in place of being checked.
typedef struct {
  Node *check;
  Node *stray;  // not zero if the clamp changed the subscript
  Node *strays; // a variable with the bits of all those
} Gather;

// A few threads' walk along one range, or the whole group's.
typedef struct {
  Node *term;
  Combiner combiner;
  Layout layout;
  Node *runs; // whether the range has terms, and passes the checks that are made beforehand
  Node *place, *counts; // states for the index's value, and for whether that is in the range
  Nodes reads;          // that every term makes, each after those that it needs
  LIST(Gather) gathers;
  Node *step;          // an index
  Node *first, *left;  // the thread's first value, and how far the end is from there
  Node *block, *total; // variables
} Sweep;

// Lists the reads and the checks that evaluating the node always reaches, unless it fails.
static void find_strict(Map *seen, Node *node, Nodes *found) {
  if (!(node->uses & USES_MEMORY) || map_get(seen, node->id)) return;
  map_put(seen, node->id, node);
  bool is_strict = node->op == OP_READ || (has_trait(node, ELEMENTWISE) && node->op != OP_SELECT);
  int count = is_strict ? node->count : node->op == OP_SELECT;
  for (int n = 0; n < count; n++) find_strict(seen, node->args[n], found);
  if (node->op == OP_READ || is_check(node)) PUSH(seen->arena, *found, node);
}

static Nodes strict_reads(Lowering *l, Node *term) {
  Nodes found = {0};
  find_strict(&(Map){.arena = l->arena}, term, &found);
  return found;
}

// Whether a condition that holds at two values of the index holds between them.
static bool is_convex(Ir *ir, Node *condition, Node *index) {
  if (condition->op == OP_AND)
    return is_convex(ir, condition->args[0], index) && is_convex(ir, condition->args[1], index);
  if ((condition->op != OP_LT && condition->op != OP_LE) || condition->uses) return false;
  Linear form;
  FOR_ARGS (side, condition, 0)
    if ((*side)->type != T_I64 || (*side != index && !is_tame(ir, *side)) ||
        !linear_in(ir, *side, index, &form) || depends_on(form.rest, index) ||
        depends_on(form.coefficient, index))
      return false;
  return true;
}

// Fails as the check does unless the condition holds, and is true otherwise.
static Node *insist(Ir *ir, const Node *check, Node *condition) {
  const Node *failure = check->args[2];
  return choose(
      ir, condition, bool_const(ir, true),
      make(ir, (Node){.op = OP_FAIL, .type = T_BOOL, .name = failure->name, .loc = failure->loc}));
}

static void insist_first(Ir *ir, Sweep *s, const Node *check, Node *condition) {
  s->runs = choose(ir, s->runs, insist(ir, check, condition), bool_const(ir, false));
}

// The dimension of a read that alone makes the check, and alone differs between terms; or -1.
static int gathered_dimension(Ir *ir, Node *check, const Node *index) {
  Node *read = check->args[1];
  int found = -1;
  for (int d = 0; read->op == OP_READ && d < tensor_of(read)->count; d++) {
    Node *subscript = subscripts_of(read).items[d];
    if (found < 0 && check->args[0] == within(ir, subscript, tensor_of(read)->args[d]))
      found = d;
    else if (subscript->uses || depends_on(subscript, index))
      return -1;
  }
  return found;
}

// Gives a read that needs no mask, since its subscript is clamped.
static Node *clamp_gather(Lowering *l, Sweep *s, Node *check, int dimension) {
  Ir *ir = l->ir;
  Node *read = check->args[1], *extent = tensor_of(read)->args[dimension];
  Node *given = read->args[1 + dimension];
  bool is_narrow = given->range.lo >= INT32_MIN && given->range.hi <= INT32_MAX;
  Type type = is_narrow ? T_U32 : T_U64;
  given = choose(ir, s->counts, convert(ir, type, given), int_const(ir, type, 0));
  Node *last = clamped(ir, plus_imm(ir, extent, -1), 0, is_narrow ? INT32_MAX : MAX_SIZE);
  Node *inside = binary(ir, OP_MIN, given, convert(ir, type, last));
  insist_first(ir, s, check, binary(ir, OP_LT, index_const(ir, 0), extent));
  PUSH(l->arena, s->gathers,
       (Gather){check, binary(ir, OP_XOR, given, inside),
                new_variable(l, int_const(ir, type, 0), 1)});
  read = with_arg(ir, read, 1 + dimension, convert(ir, T_I64, inside));
  return read_tensor(ir, tensor_of(read), read->args + 1, SAFE);
}

// Takes what checks it can out of the term. A subscript that follows the index is checked at the
// two ends of the range, and a gather once the sweep is over.
static void remove_checks(Lowering *l, Sweep *s, Node *index) {
  Ir *ir = l->ir;
  Node *last = plus_imm(ir, hi_of(index), -1);
  Nodes reads;
  for (int n = 0; n < (reads = strict_reads(l, s->term)).count; n++) {
    Node *check = reads.items[n], *condition = check->args[0];
    if (!is_check(check)) continue;
    int dimension = gathered_dimension(ir, check, index);
    if (is_convex(ir, condition, index)) {
      insist_first(ir, s, check,
                   binary(ir, OP_AND, replace(ir, condition, index, lo_of(index)),
                          replace(ir, condition, index, last)));
      s->term = replace(ir, s->term, check, check->args[1]);
    } else if (dimension >= 0) {
      s->term = replace(ir, s->term, check, clamp_gather(l, s, check, dimension));
    }
  }
  s->term = replace(ir, s->term, index, s->place);
  FOR_EACH (gather, s->gathers) gather->stray = replace(ir, gather->stray, index, s->place);
  s->reads = strict_reads(l, s->term);
}

static Node *lower_at_copy(Lowering *l, const Sweep *s, Node *node, int copy, Node **counts) {
  Ir *ir = l->ir;
  Node *passed = times(ir, lower_value(l, s->step), s->layout.step);
  Node *left = convert(ir, T_I32, lesser(ir, minus(ir, s->left, passed), s->layout.step));
  Node *place = times_imm(ir, s->layout.stride, copy);
  *counts = copy ? binary(ir, OP_LT, convert(ir, T_I32, place), left) : bool_const(ir, true);
  Frame *outer = l->frame;
  push_value(l, s->place, plus(ir, s->first, plus(ir, passed, place)));
  push_value(l, s->counts, *counts);
  push_frame(l, (Frame){.condition = s->counts, .truth = true});
  Node *value = lower_value(l, node);
  l->frame = outer;
  return value;
}

static void sweep_step(Lowering *l, void *context) {
  const Sweep *s = context;
  Node *counts, *sum = get(l, s->block);
  FOR_EACH (read, s->reads)
    for (int copy = 0; copy < s->layout.copies; copy++) lower_at_copy(l, s, *read, copy, &counts);
  FOR_EACH (gather, s->gathers) {
    Node *strays = get(l, gather->strays);
    for (int copy = 0; copy < s->layout.copies; copy++)
      strays = binary(l->ir, OP_OR, strays, lower_at_copy(l, s, gather->stray, copy, &counts));
    set(l, gather->strays, strays);
  }
  for (int copy = 0; copy < s->layout.copies; copy++) {
    Node *term = lower_at_copy(l, s, s->term, copy, &counts);
    sum = choose(l->ir, counts, combine(l->ir, s->combiner, sum, term), sum);
  }
  set(l, s->block, sum);
}

static void end_block(Lowering *l, void *context, Node *steps) {
  const Sweep *s = context;
  Node *total = get(l, s->total);
  (void)steps;
  set(l, s->total, combine(l->ir, s->combiner, total, get(l, s->block)));
  set(l, s->block, identity_of(l->ir, s->combiner, s->term->type));
}

static Node *new_state(Ir *ir, Node *initial) {
  return make(ir, (Node){.op = OP_STATE, .type = initial->type, .name = "range", ARGS(initial)});
}

// Gives all the layout's threads the fold over the current row's range, which is at most
// `most_steps` long, if it is `wanted`.
static Node *sweep(Lowering *l, Node *fold, Layout layout, Node *wanted, int64_t most_steps) {
  Ir *ir = l->ir;
  Node *index = fold->args[0], *zero = index_const(ir, 0);
  layout.spread = SPREAD_STEPS;
  if (fold->kind >= COMBINE_ARGMAX) {
    Node *hi = choose(ir, wanted, hi_of(index), lo_of(index));
    return lower_value(l, replace(ir, fold, index, laid_out(ir, index, lo_of(index), hi, layout)));
  }
  Sweep s = {guard_reads(ir, fold->args[1], one_node(ir, index)),
             fold->kind,
             layout,
             binary(ir, OP_AND, wanted, is_nonempty(ir, index)),
             new_state(ir, zero),
             new_state(ir, bool_const(ir, true))};
  remove_checks(l, &s, index);
  Node *runs = lower_value(l, s.runs);
  s.first = lower_value(l, plus(ir, lo_of(index), layout.offset));
  s.left = minus(ir, lower_value(l, hi_of(index)), s.first);
  Node *steps = choose(ir, binary(ir, OP_AND, mask_at(l, l->frame), runs),
                       ceil_div(ir, greater(ir, s.left, zero), layout.step), zero);
  Node *step_count = new_state(ir, zero), *identity = identity_of(ir, fold->kind, fold->type);
  s.step = new_index(ir, "step", zero, step_count);
  s.block = new_variable(l, identity, 1);
  s.total = new_variable(l, identity, 1);
  Frame *outer = l->frame;
  push_frame(l, (Frame){.is_boundary = true});
  push_value(l, step_count, lesser(ir, steps, index_const(ir, most_steps)));
  run_loop(l, (Loop){s.step, one_node(ir, s.term), .step = sweep_step, .end_block = end_block,
                     .context = &s});
  FOR_EACH (gather, s.gathers) {
    Node *strays = new_state(ir, int_const(ir, gather->stray->type, 0));
    push_value(l, strays, get(l, gather->strays));
    lower_value(l, insist(ir, gather->check, binary_imm(ir, OP_EQ, strays, 0)));
  }
  l->frame = outer;
  Tuple result = {{get(l, s.total)}};
  merge_threads(l, &(Reduction){1, fold->kind, NULL}, layout, &result, 1);
  return result.parts[0];
}

// The one index around the fold whose value differs between the group's threads.
static Node *row_of(Lowering *l, const Node *fold) {
  for (int i = 0; i < fold->free_count; i++)
    if (!is_int(layout_of(l->ir, fold->free[i]).threads, 1)) return fold->free[i];
  return NULL;
}

// A shared word, in which the threads agree on the first row of the tile that is still waiting.
static void clear_ballot(Lowering *l, Node *ballot) {
  Ir *ir = l->ir;
  Node *thread = thread_number(ir, l->threads);
  append(l, (Node){.op = OP_STORE,
                   ARGS(ballot, index_const(ir, 0), binary_imm(ir, OP_EQ, thread, 0),
                        int_const(ir, T_U32, UINT32_MAX))});
  append(l, (Node){.op = OP_BARRIER});
}

static Node *vote(Lowering *l, Node *ballot, Node *votes, Node *place) {
  Node *zero = index_const(l->ir, 0);
  append(l, (Node){.op = OP_ATOMIC, .kind = COMBINE_MIN, ARGS(ballot, zero, votes, place)});
  append(l, (Node){.op = OP_BARRIER});
  return append(l,
                (Node){.op = OP_LOAD, .type = T_U32, ARGS(ballot, zero, bool_const(l->ir, true))});
}

void lower_balanced(Lowering *l, Node *fold) {
  Ir *ir = l->ir;
  Node *index = fold->args[0], *row = row_of(l, fold), *always = bool_const(ir, true);
  Layout few = layout_of(ir, index);
  if (!row) {
    remember(l, fold, sweep(l, fold, few, always, INT64_MAX));
    return;
  }
  int short_steps = knob(l->c, "short-steps", NULL, 4, ONE_OF(2, 8, 16));
  int long_copies = knob(l->c, "long-copies", NULL, 4, ONE_OF(2, 8));
  Layout all = thread_layout(ir, l->threads, index_const(ir, __builtin_ctz((unsigned)l->threads)),
                             index_const(ir, 0), long_copies, 1);
  Node *is_long = binary(ir, OP_LT, times_imm(ir, few.step, short_steps), length_of(ir, index));
  Node *ballot = make(ir, (Node){.op = OP_SHARED, .type = T_U32, .imm = 1, .name = "ballot"});
  clear_ballot(l, ballot);
  Node *result = new_variable(l, sweep(l, fold, few, unary(ir, OP_NOT, is_long), short_steps), 1);
  Node *start = frame_of(l, row)->start, *next = new_variable(l, int_const(ir, T_U32, 0), 1);
  Node *own = convert(ir, T_U32, minus(ir, lower_value(l, row), start));
  Node *waits =
      new_variable(l, binary(ir, OP_AND, mask_at(l, l->frame), lower_value(l, is_long)), 1);

  open_scope(l);
  Node *winner = vote(l, ballot, get(l, waits), own);
  set(l, next, winner);
  Node *head = close_scope(l);

  open_scope(l);
  Node *chosen = get(l, next), *is_own = binary(ir, OP_EQ, own, chosen);
  append(l, (Node){.op = OP_BARRIER});
  clear_ballot(l, ballot);
  push_frame(l, (Frame){.is_boundary = true});
  push_value(l, row, plus(ir, start, convert(ir, T_I64, chosen)));
  Node *whole = sweep(l, fold, all, always, INT64_MAX);
  pop_frame(l);
  pop_frame(l);
  set(l, result, choose(ir, is_own, whole, get(l, result)));
  set(l, waits, binary(ir, OP_AND, unary(ir, OP_NOT, is_own), get(l, waits)));
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_WHILE, ARGS(head, binary_imm(ir, OP_NE, winner, UINT32_MAX), body)});
  remember(l, fold, get(l, result));
}
