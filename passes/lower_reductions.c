// Merges the partial results of a fold across a vector's lanes and across a group's threads. The
// order is fixed, so every run gives the same bits, and every thread ends with the same value.
#include "passes/lower.h"

enum { BATCH = 4 };

static Tuple merge(Ir *ir, const Reduction *r, Tuple a, Tuple b) {
  if (r->merge) return r->merge(ir, r, a, b);
  for (int n = 0; n < r->width; n++) a.parts[n] = combine(ir, r->combiner, a.parts[n], b.parts[n]);
  return a;
}

Tuple merge_lanes(Ir *ir, const Reduction *r, Tuple tuple) {
  for (int distance = tuple.parts[0]->lanes / 2; distance > 0; distance /= 2) {
    Tuple other = tuple;
    for (int n = 0; n < r->width; n++)
      other.parts[n] = make(ir, (Node){.op = OP_PERMUTE,
                                       .type = tuple.parts[n]->type,
                                       .imm = distance,
                                       ARGS(tuple.parts[n])});
    tuple = merge(ir, r, tuple, other);
  }
  for (int n = 0; n < r->width; n++) tuple.parts[n] = one_lane(ir, tuple.parts[n], 0);
  return tuple;
}

Tuple get_tuple(Lowering *l, const Reduction *r, Tuple variables) {
  for (int n = 0; n < r->width; n++) variables.parts[n] = get(l, variables.parts[n]);
  return variables;
}

void set_tuple(Lowering *l, const Reduction *r, Tuple variables, Tuple values) {
  for (int n = 0; n < r->width; n++) set(l, variables.parts[n], values.parts[n]);
}

Node *subgroup_size(Lowering *l) {
  int known = l->c->target->subgroup_threads;
  return known ? index_const(l->ir, known) : make(l->ir, (Node){.op = OP_SUBGROUP, .type = T_I64});
}

Node *shared_array(Lowering *l, Type type, int elements, int number) {
  uint64_t key = (uint64_t)elements << 16 | (uint64_t)number << 8 | type;
  Node *memory = map_get(&l->arrays, key);
  if (!memory)
    map_put(&l->arrays, key,
            memory = make(
                l->ir, (Node){.op = OP_SHARED, .type = type, .imm = elements, .name = "partial"}));
  return memory;
}

// For one part of a tuple from each thread.
static Node *exchange_for(Lowering *l, Type type, int part) {
  return shared_array(l, type, l->threads, part);
}

static Tuple load_tuple(Lowering *l, const Reduction *r, Tuple like, Node *thread) {
  for (int n = 0; n < r->width; n++) {
    Type type = like.parts[n]->type;
    like.parts[n] =
        append(l, (Node){.op = OP_LOAD,
                         .type = type,
                         ARGS(exchange_for(l, type, n), thread, bool_const(l->ir, true))});
  }
  return like;
}

// Merges across the threads of a subgroup that lie from `near` to less than `far` apart.
static void merge_neighbours(Lowering *l, const Reduction *r, Tuple *variables, int count,
                             Node *near, Node *far) {
  Ir *ir = l->ir;
  for (int64_t step = 1; step < MAX_SUBGROUP; step *= 2) {
    Node *distance = index_const(ir, step);
    Node *applies =
        binary(ir, OP_AND, binary(ir, OP_LE, near, distance), binary(ir, OP_LT, distance, far));
    open_scope(l);
    for (int p = 0; p < count && !is_int(applies, 0); p++) {
      Tuple own = get_tuple(l, r, variables[p]), other = own;
      for (int n = 0; n < r->width; n++)
        other.parts[n] = append(
            l, (Node){.op = OP_SHUFFLE, .type = own.parts[n]->type, ARGS(own.parts[n], distance)});
      set_tuple(l, r, variables[p], merge(ir, r, own, other));
    }
    close_branch(l, applies);
  }
}

// Threads `stride` apart, within runs of `span`, read each other's values. Where the layout is
// fixed, those of a subgroup that hold the same value share out the reading.
static void merge_subgroups(Lowering *l, const Reduction *r, Tuple variables, Node *spacing,
                            Node *stride, Node *span) {
  Ir *ir = l->ir;
  Node *thread = thread_number(ir, l->threads);
  Tuple own = get_tuple(l, r, variables);
  for (int n = 0; n < r->width; n++)
    append(l, (Node){.op = OP_STORE,
                     ARGS(exchange_for(l, own.parts[n]->type, n), thread, bool_const(ir, true),
                          own.parts[n])});
  append(l, (Node){.op = OP_BARRIER});
  Node *first = binary(ir, OP_AND, thread, unary(ir, OP_NOT, minus(ir, span, stride)));
  int64_t sharers = 1;
  if (is_const(spacing) && is_const(stride) && is_const(span)) {
    int64_t alike = stride->imm / spacing->imm, values = span->imm / stride->imm;
    sharers = alike < values ? alike : values;
    Node *share = binary_imm(ir, OP_AND, thread, (sharers - 1) * spacing->imm);
    first = plus(ir, first, times_imm(ir, share, alike));
  }
  Node *step = times_imm(ir, stride, sharers), *other = new_index(ir, "other", step, span);
  set_tuple(l, r, variables, load_tuple(l, r, own, first));
  open_scope(l);
  Tuple so_far = get_tuple(l, r, variables);
  set_tuple(l, r, variables, merge(ir, r, so_far, load_tuple(l, r, own, plus(ir, first, other))));
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_FOR, ARGS(other, body, step)});
  append(l, (Node){.op = OP_BARRIER});
  if (sharers > 1) merge_neighbours(l, r, &variables, 1, spacing, times_imm(ir, spacing, sharers));
}

static void merge_scalars(Lowering *l, const Reduction *r, Layout layout, Tuple *tuples,
                          int count) {
  Ir *ir = l->ir;
  Node *subgroup = subgroup_size(l);
  Node *spacing = lower_value(l, layout.spacing),
       *span = times(ir, spacing, lower_value(l, layout.threads));
  for (int p = 0; p < count; p++)
    for (int n = 0; n < r->width; n++) tuples[p].parts[n] = new_variable(l, tuples[p].parts[n], 1);
  merge_neighbours(l, r, tuples, count, spacing, lesser(ir, span, subgroup));
  Node *stride = greater(ir, spacing, subgroup), *is_wider = binary(ir, OP_LT, stride, span);
  open_scope(l);
  for (int p = 0; p < count && !is_int(is_wider, 0); p++)
    merge_subgroups(l, r, tuples[p], spacing, stride, span);
  close_branch(l, is_wider);
  for (int p = 0; p < count; p++) tuples[p] = get_tuple(l, r, tuples[p]);
}

// Parts that merge independently go in batches, each of which takes one pair of barriers.
static void merge_in_batches(Lowering *l, const Reduction *r, Layout layout, Tuple *tuples,
                             int count) {
  for (int first = 0, all = count * r->width; first < all; first += BATCH) {
    Reduction batch = {all - first < BATCH ? all - first : BATCH, r->combiner, NULL};
    Tuple values;
    for (int n = 0; n < batch.width; n++)
      values.parts[n] = tuples[(first + n) / r->width].parts[(first + n) % r->width];
    merge_scalars(l, &batch, layout, &values, 1);
    for (int n = 0; n < batch.width; n++)
      tuples[(first + n) / r->width].parts[(first + n) % r->width] = values.parts[n];
  }
}

void merge_threads(Lowering *l, const Reduction *r, Layout layout, Tuple *tuples, int count) {
  if (is_int(layout.threads, 1)) return;
  int lanes = tuples[0].parts[0]->lanes;
  Tuple *scalars = NEW(l->arena, Tuple, count * lanes);
  for (int i = 0; i < count * lanes; i++)
    for (int n = 0; n < r->width; n++)
      scalars[i].parts[n] = one_lane(l->ir, tuples[i / lanes].parts[n], i % lanes);
  (r->merge ? merge_scalars : merge_in_batches)(l, r, layout, scalars, count * lanes);
  Node **parts = NEW(l->arena, Node *, lanes);
  for (int p = 0; p < count; p++) {
    for (int n = 0; n < r->width; n++) {
      for (int lane = 0; lane < lanes; lane++) parts[lane] = scalars[p * lanes + lane].parts[n];
      tuples[p].parts[n] = vector_of(l->ir, parts, lanes);
    }
  }
}
