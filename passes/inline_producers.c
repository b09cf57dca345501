// Computes a tensor at the places that read it, where the judge finds that no dearer than storing
// it. This is fusion in registers; the scheduler later fuses what is left through tiles.
#include "passes/pipeline.h"
#include "passes/schedule.h"

// Bounds on what one statement may grow to, so that compile time stays linear.
enum { MAX_INLINED_NODES = 600, MAX_READERS = 32 };
enum { RECOMPUTED_OPERATIONS = 8 }; // which a product that streams its weights has to spare

typedef struct {
  Flow *flow;
  int at;
  Node *write, *tensor;
} Producer;

static Nodes reads_in(const Producer *p, Node *statement) {
  Nodes reads = nodes_with_op(p->flow->arena, statement, OP_READ), own = {0};
  FOR_EACH (read, reads)
    if (tensor_of(*read) == p->tensor) PUSH(p->flow->arena, own, *read);
  return own;
}

// Lowering hoists a cheap read out of the inner loops that it does not use.
static double evaluations(const Producer *p, const Node *reader, const Node *read) {
  Ir *ir = p->flow->ir;
  Nodes indices = indices_of(reader);
  double count = 1;
  bool in_fold = false;
  for (int i = 0; i < read->free_count; i++) {
    Node *index = read->free[i];
    if (index->op != OP_INDEX || position_in(indices, index) >= 0 || depends_on(reader, index))
      continue;
    count *= guess_length(ir, index);
    in_fold = true;
  }
  // A CPU takes all of a short last index at once.
  Node *channel = p->flow->c->target->group_threads == 1 ? channel_of(ir, reader) : NULL;
  if (channel && in_fold && !depends_on(read, channel)) count /= guess_length(ir, channel);
  while (!in_fold && indices.count && !depends_on(read, indices.items[indices.count - 1]))
    indices.count--;
  return count * guess_points(ir, indices);
}

// Whether the read visits each element once, under the reader's own indices.
static bool is_one_to_one(const Node *reader, const Node *read) {
  Nodes subscripts = subscripts_of(read);
  FOR_EACH (subscript, subscripts)
    if ((*subscript)->op != OP_INDEX) return false;
  FOR_ARGS (index, reader, 1)
    if (position_in(subscripts, *index) < 0) return false;
  return true;
}

static bool is_worth_inlining(const Producer *p, double count, bool feeds_folds) {
  Compilation *c = p->flow->c;
  Ir *ir = p->flow->ir;
  double each = work_in(ir, value_of(p->write)), bytes = guess_bytes(ir, p->tensor);
  double elements = bytes / type_bytes(p->tensor->type);
  // Storing it would cost a megakernel a wait, in which a worker could do thousands of operations.
  if (c->is_resident && each <= RECOMPUTED_OPERATIONS) return true;
  // A tile of it can stay on chip, unless folds read it; a CPU's caches hold whole rows too.
  bool stays_near = !feeds_folds || (c->target->group_threads == 1 && p->tensor->count > 1);
  // A tensor of open size may well be so large that a launch is nothing beside it. A megakernel's
  // stage often shares its wait with others.
  Work stored = {.operations = elements * (each + 4) + count,
                 .bytes = stays_near ? 0 : 2 * bytes,
                 .launches =
                     !stays_near && !c->is_resident && is_const(elements_of(ir, p->tensor))};
  return each <= 1 || price(c, (Work){.operations = count * each}).ns <= price(c, stored).ns;
}

static Node *inline_read(void *context, Node *node) {
  const Producer *p = context;
  return node->op == OP_READ && tensor_of(node) == p->tensor ? value_at(p->flow->ir, p->write, node)
                                                             : node;
}

static bool any_hazard(Ir *ir, Node *each) {
  FOR_ARGS (write, each->args[0], 0)
    if (has_hazard(ir, each, *write)) return true;
  return false;
}

// If the stage that inlining into a sole reader makes was measured, sets whether it beats two.
static bool ask_oracle(const Producer *p, Positions readers, bool *pays) {
  Flow *flow = p->flow;
  if (!flow->c->oracle || readers.count != 1) return false;
  Node *reader = flow->statements.items[readers.items[0]];
  Node *stages[] = {rewrite(flow->ir, reader, inline_read, (void *)p),
                    flow->statements.items[p->at], reader};
  Cost costs[3];
  for (int n = 0; n < 3; n++) {
    Nodes alone = one_node(flow->ir, stages[n]);
    costs[n] = price_stage(flow->c, alone, work_of_statements(flow->ir, alone, (Nodes){0}));
  }
  if (is_measured(costs[0])) *pays = costs[0].ns <= costs[1].ns + costs[2].ns;
  return is_measured(costs[0]);
}

static const char *keep_apart(const Producer *p, const char *reason) {
  PUSH(&p->flow->ir->arena, p->flow->c->apart, p->tensor);
  return reason;
}

// Why the tensor must be stored, or NULL.
static const char *obstacle(const Producer *p, Positions readers) {
  Flow *flow = p->flow;
  Node *value = value_of(p->write);
  Nodes inputs = tensors_read(flow->arena, value);
  int size = all_nodes(flow->arena, value).count, sites = 0;
  double count = 0;
  bool feeds_folds = false;
  // Zero comes thrice so that a random schedule leaves most edges to be fused.
  if (inputs.count && knob(flow->c, "apart", flow->statements.items[p->at], 0, ONE_OF(0, 0, 0, 1)))
    return keep_apart(p, "the tuned schedule gives it a stage");
  if (readers.count > MAX_READERS) return "too many statements read it";
  FOR_EACH (at, readers) {
    Node *reader = flow->statements.items[*at];
    if (reader->op != OP_EACH) return "it is read inside a loop or a branch";
    FOR_EACH (input, inputs)
      if (any_between(usage_of(flow, *input)->writers, p->at, *at))
        return arena_printf(&flow->ir->arena, "'%s' changes before it is read", (*input)->name);
    Nodes reads = reads_in(p, reader);
    FOR_EACH (read, reads) {
      bool once = is_one_to_one(reader, *read);
      if (value->uses & USES_LOOP &&
          (!once || sites || would_repeat(flow->ir, reader, *read, value)))
        return "its reduction would be repeated";
      if (!once && !any_hazard(flow->ir, reader) &&
          any_hazard(flow->ir, rewrite(flow->ir, reader, inline_read, (void *)p)))
        return "its reader overwrites what it is computed from";
      count += evaluations(p, reader, *read);
      sites++;
    }
    feeds_folds |= reader->uses & USES_LOOP;
  }
  if (feeds_folds && is_large_product(flow->c, flow->statements.items[p->at]))
    return "a large product is faster outside other reductions";
  if (size > 20 && size * sites > MAX_INLINED_NODES)
    return "the fused statement would be too large";
  bool pays = is_worth_inlining(p, count, feeds_folds);
  if (!is_const(value) && ask_oracle(p, readers, &pays) && !pays)
    return keep_apart(p, "by the measured costs, two stages are faster");
  if (is_const(value) ? pays : switch_knob(flow->c, "inline", flow->statements.items[p->at], pays))
    return NULL;
  return pays ? "the tuned schedule stores it"
              : "computing it again would cost more than storing it";
}

static void try_inlining(Flow *flow, int at) {
  Node *each = flow->statements.items[at];
  if (each->op != OP_EACH || writes_of(each).count != 1) return;
  Node *tensor = tensor_of(first_write(each));
  Producer p = {flow, at, sole_definition(flow, tensor), tensor};
  if (!p.write) return;
  Positions readers = usage_of(flow, tensor)->readers;
  const char *reason = obstacle(&p, readers);
  FOR_EACH (position, readers) {
    Node **reader = &flow->statements.items[*position];
    Nodes targets = tensors_written(flow->arena, *reader);
    bool is_zeros = is_const(value_of(p.write));
    if (targets.count && !is_zeros)
      decide(flow->c, tensor, targets.items[0], !reason,
             reason ? reason : "computed where it is read");
    if (!reason) *reader = rewrite(flow->ir, *reader, inline_read, &p);
  }
  // The inputs were decided on earlier, so their lists of readers need no update.
  if (!reason) flow->statements.items[at] = NULL;
}

static Nodes inline_block(void *context, Flow *flow) {
  (void)context;
  for (int at = 0; at < flow->statements.count; at++) try_inlining(flow, at);
  return flow->statements;
}

bool inline_producers(Compilation *c) { return rewrite_blocks(c, inline_block, NULL); }
