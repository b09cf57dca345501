// In a megakernel, a fold over what a cheap statement has just written computes that again, rather
// than wait for it. If the statement works in place it writes a twin instead, so that the fold can
// read the old values beside it. A loop whose first fold reads what its last statements wrote is
// first rotated, to bring the two together.
#include "passes/judge.h"
#include "passes/pipeline.h"
#include "passes/schedule.h"

// Operations for each point of the producer, and in all its copies in the fold. A wait costs as
// much as several hundred.
enum { CHEAP_WORK = 48, MAX_COPIED_WORK = 200, MAX_DISTANCE = 4 };

static bool is_cheap(Ir *ir, Node *each) {
  if (each->op != OP_EACH || each->uses & USES_LOOP ||
      nodes_with_op(&ir->arena, each, OP_FAIL).count)
    return false;
  FOR_ARGS (write, each->args[0], 0)
    if (!is_total(ir, each, *write) || work_in(ir, *write) > CHEAP_WORK) return false;
  return true;
}

static bool is_total_fold(const Node *each) {
  return each->op == OP_EACH && !indices_of(each).count && each->uses & USES_LOOP;
}

// The producer, the fold and the swaps that compute the same as the first two; or none.
static Nodes recompute(Flow *flow, Node *producer, Node *reader) {
  Ir *ir = flow->ir;
  Nodes reads = nodes_with_op(flow->arena, reader, OP_READ), swaps = {0}, writes = {0};
  double work = 0;
  FOR_EACH (read, reads)
    FOR_ARGS (write, producer->args[0], 0)
      if (tensor_of(*read) == tensor_of(*write)) work += 1 + work_in(ir, *write);
  if (!work || work > MAX_COPIED_WORK ||
      overlap(tensors_written(flow->arena, reader), tensors_read(flow->arena, producer)) ||
      overlap(tensors_written(flow->arena, reader), tensors_written(flow->arena, producer)))
    return (Nodes){0};
  reader = inline_writes(ir, reader, writes_of(producer));
  Nodes old = tensors_read(flow->arena, reader);
  FOR_ARGS (write, producer->args[0], 0) {
    Node *tensor = tensor_of(*write), *target = tensor;
    if (position_in(old, tensor) >= 0) {
      if (tensor->kind != ROLE_TEMP) return (Nodes){0};
      target = temporary_like(ir, tensor, "next");
      PUSH(&ir->arena, swaps, make(ir, (Node){.op = OP_SWAP, ARGS(tensor, target)}));
    }
    PUSH(&ir->arena, writes, with_arg(ir, *write, 0, target));
  }
  FOR_ARGS (write, producer->args[0], 0)
    decide(flow->c, tensor_of(*write), tensor_of(first_write(reader)), true,
           "computed again, which costs less than waiting for it");
  Nodes both = {(Node *[]){reader, with_arg(ir, producer, 0, block(ir, writes))}, 2, 2};
  return joined(ir, both, swaps);
}

// Looks for a fold that can move up to the producer at that position.
static Nodes recompute_from(Flow *flow, Nodes statements, int at) {
  Node **list = statements.items;
  if (!is_cheap(flow->ir, list[at]) || !indices_of(list[at]).count) return (Nodes){0};
  for (int next = at + 1; next < statements.count && next <= at + MAX_DISTANCE; next++) {
    if (!list[next]) continue;
    if (list[next]->op != OP_EACH) break;
    bool can_move = is_total_fold(list[next]);
    for (int between = at + 1; can_move && between < next; between++)
      can_move = !list[between] || !must_follow(flow->arena, list[between], list[next]);
    Nodes together = can_move ? recompute(flow, list[at], list[next]) : (Nodes){0};
    if (together.count) list[next] = NULL;
    if (together.count) return together;
  }
  return (Nodes){0};
}

static Nodes recompute_block(void *context, Flow *flow) {
  (void)context;
  Nodes out = {0};
  for (int at = 0; at < flow->statements.count; at++) {
    Node *statement = flow->statements.items[at];
    Nodes together = statement ? recompute_from(flow, flow->statements, at) : (Nodes){0};
    if (!together.count) PUSH(flow->arena, out, statement);
    FOR_EACH (part, together) PUSH(flow->arena, out, *part);
  }
  return out;
}

// The statement, but it changes nothing unless the condition holds.
static Node *only_if(Ir *ir, Node *each, Node *condition) {
  Nodes writes = {0};
  FOR_ARGS (write, each->args[0], 0) {
    Node *old = read_tensor(ir, tensor_of(*write), subscripts_of(*write).items, SAFE);
    PUSH(&ir->arena, writes, with_arg(ir, *write, 1, choose(ir, condition, value_of(*write), old)));
  }
  return with_arg(ir, each, 0, block(ir, writes));
}

// Whether it can run a round later, or be computed and dropped before any round has run.
static bool can_rotate(Ir *ir, Node *each, const Node *counter) {
  if (!is_cheap(ir, each) || depends_on(each, counter) || each->uses & USES_GUARD) return false;
  Nodes tensors = nodes_with_op(&ir->arena, each, OP_TENSOR);
  FOR_EACH (tensor, tensors)
    FOR_ARGS (extent, *tensor, 0)
      if (depends_on(*extent, counter)) return false;
  return true;
}

// The loop, and what must then follow it.
static Nodes rotate(Flow *flow, int position) {
  Ir *ir = flow->ir;
  Node *loop = flow->statements.items[position];
  Nodes same = one_node(ir, loop);
  if (loop->op != OP_FOR || loop->imm || loop->args[1]->count < 2) return same;
  Node *counter = loop->args[0], **body = loop->args[1]->args;
  int count = loop->args[1]->count, first = count;
  if (lo_of(counter)->uses || hi_of(counter)->uses || !is_total_fold(body[0])) return same;
  do {
    if (--first == 0 || count - first > MAX_DISTANCE || !can_rotate(ir, body[first], counter))
      return same;
  } while (!indices_of(body[first]).count ||
           !overlap(tensors_written(&ir->arena, body[first]), tensors_read(&ir->arena, body[0])));
  Nodes tail = args_from(loop->args[1], first), delayed = {0};
  FOR_EACH (each, tail)
    PUSH(&ir->arena, delayed, only_if(ir, *each, binary(ir, OP_LT, lo_of(counter), counter)));
  Node *rotated = with_arg(ir, loop, 1, block(ir, joined(ir, delayed, (Nodes){body, first, 0})));
  Nodes written = tensors_written(&ir->arena, block(ir, tail));
  bool is_needed = flow->loops > 0;
  FOR_EACH (tensor, written)
    is_needed |= !is_private(flow, *tensor) ||
                 any_between(usage_of(flow, *tensor)->readers, position, flow->statements.count);
  if (!is_needed) return one_node(ir, rotated);
  return joined(ir, one_node(ir, rotated),
                one_node(ir, new_if(ir, is_nonempty(ir, counter), tail, (Nodes){0})));
}

static Nodes rotate_loops(void *context, Flow *flow) {
  (void)context;
  Nodes out = {0};
  for (int at = 0; at < flow->statements.count; at++) {
    Nodes parts = rotate(flow, at);
    FOR_EACH (part, parts) PUSH(flow->arena, out, *part);
  }
  return out;
}

bool recompute_stages(Compilation *c) {
  if (!c->is_resident) return false;
  bool changed = rewrite_blocks(c, rotate_loops, NULL);
  return rewrite_blocks(c, recompute_block, NULL) || changed;
}
