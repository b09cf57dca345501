// The statements of a stage, and the loops whose rounds follow each other.
#include "passes/folds.h"
#include "passes/judge.h"
#include "passes/matrix.h"

// A failed read gives zero, on which a `while` may never end. So in a stage each one counts its
// rounds, and now and then looks whether the launch has failed.
static Node *count_rounds(Lowering *l) {
  return l->host && l->can_fail && !l->alive ? new_variable(l, int_const(l->ir, T_U32, 0), 1)
                                             : NULL;
}

static Node *unless_failed(Lowering *l, Node *rounds, Node *condition) {
  enum { ROUNDS_PER_LOOK = 1 << 14 }; // a GPU takes microseconds to look
  Ir *ir = l->ir;
  if (l->alive) return binary(ir, OP_AND, condition, get(l, l->alive));
  if (!rounds) return condition;
  Node *round = binary_imm(ir, OP_ADD, get(l, rounds), 1), *goes_on = new_variable(l, condition, 1);
  set(l, rounds, round);
  open_scope(l);
  Node *failed = append(l, (Node){.op = OP_FAULTED, .type = T_BOOL});
  set(l, goes_on, binary(ir, OP_AND, condition, unary(ir, OP_NOT, failed)));
  close_branch(l, binary_imm(ir, OP_EQ, binary_imm(ir, OP_AND, round, ROUNDS_PER_LOOK - 1), 0));
  return get(l, goes_on);
}

// Lanes whose condition fails keep their states, and so go on failing it.
Node *lower_loop(Lowering *l, Node *pick) {
  Ir *ir = l->ir;
  Node *loop = pick->args[0];
  int count = loop->count / 2, lanes = bundle_of(l, loop).lanes;
  Node **variables = NEW(l->arena, Node *, count), **next = NEW(l->arena, Node *, count);
  for (int n = 0; n < count; n++)
    variables[n] = new_variable(l, lower_value(l, loop->args[1 + n]->args[0]), lanes);
  Node *blocks[2], *active = NULL, *rounds = count_rounds(l);
  for (int part = 0; part < 2; part++) {
    open_scope(l);
    for (int n = 0; n < count; n++) push_value(l, loop->args[1 + n], get(l, variables[n]));
    Node *condition = binary(ir, OP_AND, mask_at(l, l->frame), lower_value(l, loop->args[0]));
    if (part == 0) active = unless_failed(l, rounds, any_lane(ir, condition));
    push_frame(l, (Frame){.condition = loop->args[0], .truth = true});
    for (int n = 0; part == 1 && n < count; n++)
      next[n] = choose(ir, condition, lower_value(l, loop->args[1 + count + n]),
                       lower_value(l, loop->args[1 + n]));
    for (int n = 0; part == 1 && n < count; n++) set(l, variables[n], next[n]);
    for (int n = 0; n <= count; n++) pop_frame(l);
    blocks[part] = close_scope(l);
  }
  append(l, (Node){.op = OP_WHILE, ARGS(blocks[0], active, blocks[1])});
  for (int n = 0; n < count; n++) {
    next[n] = get(l, variables[n]);
    remember(l, make(ir, (Node){.op = OP_PICK, .type = next[n]->type, .imm = n, ARGS(loop)}),
             next[n]);
  }
  return next[pick->imm];
}

static void lower_body(Lowering *l, void *body) { lower_statements(l, body); }

static Node *lower_block(Lowering *l, Node *statements) {
  open_scope(l);
  lower_statements(l, statements);
  return close_scope(l);
}

// Gives, in place of a write, what loads the inputs that it is sure to read.
static Node *load_inputs(void *context, Node *node) {
  Lowering *l = context;
  if (node->op != OP_WRITE) return node;
  Nodes reads = nodes_with_op(l->arena, node, OP_READ), keeps = {0};
  FOR_EACH (read, reads)
    if (!((*read)->uses & USES_GUARD) && !is_volatile(l, *read) && !uses_state(*read))
      PUSH(l->arena, keeps, make(l->ir, (Node){.op = OP_KEEP, ARGS(*read)}));
  return block(l->ir, keeps);
}

// A loop over the counter, each of whose rounds takes that many of the program's steps from
// `first`.
static void run_rounds(Lowering *l, Node *loop, Node *counter, Node *first, int steps) {
  if (!l->host) map_put(&l->host_nodes, counter->id, counter);
  Node *loads = steps > 1 ? rewrite(l->ir, loop->args[1], load_inputs, l) : NULL;
  open_scope(l);
  l->epoch++;
  for (int n = steps > 1 ? -steps : 0; n < steps; n++) {
    push_value(l, loop->args[0], plus_imm(l->ir, first, n < 0 ? n + steps : n));
    lower_statements(l, n < 0 ? loads : loop->args[1]);
    pop_frame(l);
  }
  Node *body = close_scope(l);
  append(l,
         (Node){.op = OP_FOR, .imm = steps > 1 ? IS_SUNK : 0, ARGS(counter, body, loop->args[2])});
}

// A GPU takes several steps of a light loop at once, so that all their loads can start together.
static int steps_in_round(Lowering *l, Node *loop) {
  enum { STEPS = 16, LIGHT_WORK = 40 }; // tuned on an H100
  Node *index = loop->args[0];
  if (loop->imm != IS_SUNK || l->threads == 1 ||
      !is_tame(l->ir, minus(l->ir, hi_of(index), lo_of(index))))
    return 1;
  Nodes writes = nodes_with_op(l->arena, loop, OP_WRITE);
  double work = 0;
  FOR_EACH (write, writes) work += work_in(l->ir, *write);
  return work > LIGHT_WORK ? 1 : knob(l->c, "unrolled-steps", NULL, STEPS, ONE_OF(1, 4, 8, 32));
}

// A `for` of the program itself, whose steps must follow each other.
static void lower_sequence(Lowering *l, Node *loop) {
  Ir *ir = l->ir;
  Node *index = loop->args[0], *lo = lower_value(l, lo_of(index)),
       *hi = lower_value(l, hi_of(index));
  int steps = steps_in_round(l, loop);
  if (steps > 1) {
    Node *rounds = floor_div(ir, lower_value(l, length_of(ir, index)), index_const(ir, steps));
    Node *round = new_index(ir, "round", index_const(ir, 0), rounds);
    l->forwards = true;
    run_rounds(l, loop, round, plus(ir, lo, times_imm(ir, round, steps)), steps);
    l->forwards = false;
    lo = plus(ir, lo, times_imm(ir, rounds, steps));
  }
  Node *counter = new_index(ir, index->name, lo, hi);
  run_rounds(l, loop, counter, counter, 1);
}

// A math function is a long chain of dependent instructions, and a CPU overlaps the chains of
// several copies only if their instructions alternate. Narrow integers fill a register only
// together.
static bool should_interleave(Lowering *l, Node *loop) {
  if (l->threads > 1 || l->is_cold || loop->uses & USES_LOOP ||
      layout_of(l->ir, loop->args[0]).lanes == 1)
    return false;
  for (const Frame *frame = l->frame; frame; frame = frame->outer)
    if (frame->copies > MAX_NEAR_SPACING) return false; // squares are transposed vector by vector
  Nodes nodes = all_nodes(l->arena, loop);
  FOR_EACH (node, nodes)
    if (has_trait(*node, MATH) && depends_on(*node, loop->args[0])) return true;
  return has_narrow_data(l->arena, loop->args[1], loop->args[0]);
}

static void lower_statement(Lowering *l, Node *node) {
  Node **args = node->args;
  if (node->op == OP_FOR && args[0]->count < 3) {
    lower_sequence(l, node);
  } else if (node->op == OP_FOR) {
    bool is_innermost = true;
    FOR_ARGS (inner, args[1], 0) is_innermost &= (*inner)->op != OP_FOR && (*inner)->op != OP_KEEP;
    start_running(l, node);
    bool interleaves = is_innermost && should_interleave(l, node);
    run_loop(l, (Loop){args[0], args_from(args[1], 0), is_innermost, .interleaves = interleaves,
                       .step = lower_body, .context = args[1]});
  } else if (node->op == OP_WHILE) {
    Node *rounds = count_rounds(l);
    l->epoch++;
    open_scope(l);
    lower_statements(l, args[0]);
    Node *condition = unless_failed(l, rounds, lower_value(l, args[1]));
    Node *head = close_scope(l), *body = lower_block(l, args[2]);
    append(l, (Node){.op = OP_WHILE, ARGS(head, condition, body)});
  } else if (node->op == OP_IF) {
    Node *condition = lower_value(l, args[0]), *then = lower_knowing(l, args[0], args[1]),
         *otherwise = lower_block(l, args[2]);
    append(l, (Node){.op = OP_IF, ARGS(condition, then, otherwise)});
  } else if (node->op == OP_KEEP) {
    Bundle bundle = bundle_of(l, args[0]);
    for (int p = 0; visit_point(l, &bundle, p); p++) lower_value(l, args[0]);
  } else if (node->op == OP_EXPECT) {
    prefetch_read(l, args[0]);
  } else if (node->op == OP_DESCRIBE) {
    lower_describe(l, node);
  } else if (node->op == OP_BARRIER) {
    append(l, (Node){.op = OP_BARRIER});
  } else if (node->op == OP_BLOCK) {
    lower_statements(l, node);
  } else {
    lower_host_statement(l, node);
  }
}

// Writes that stand together are one statement of the program.
void lower_statements(Lowering *l, Node *statements) {
  for (int at = 0, end; at < statements->count; at = end) {
    for (end = at; end < statements->count && statements->args[end]->op == OP_WRITE;) end++;
    if (end > at) lower_writes(l, (Nodes){statements->args + at, end - at, end - at});
    if (end == at) lower_statement(l, statements->args[end++]);
  }
}
