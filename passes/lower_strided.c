// On a CPU, makes whole vectors of accesses whose lanes are not consecutive, and mixes their lanes
// in registers. That is possible in two ways:
// - Lanes at small fixed distances, such as one colour of neighbouring pixels, lie in a few
// vectors.
// - As many accesses as there are lanes, each one element after the last, are a transposed square.
#include "passes/lower.h"

Node *mix_lanes(Ir *ir, Nodes vectors, const int *numbers, int lanes) {
  if (!vectors.items) bug("lower", "lanes are mixed from no vector");
  Nodes args = joined(ir, vectors, (Nodes){0});
  for (int n = 0; n < lanes; n++) PUSH(&ir->arena, args, index_const(ir, numbers[n]));
  return make(ir, (Node){.op = OP_MIX,
                         .type = vectors.items[0]->type,
                         .lanes = lanes,
                         .args = args.items,
                         .count = args.count});
}

// Each round exchanges one bit of a lane's number with that bit of its vector's.
static void transpose(Lowering *l, Node **vectors, int lanes) {
  int *numbers = NEW(l->arena, int, lanes);
  for (int bit = lanes / 2; bit; bit /= 2) {
    for (int low = 0; low < lanes; low++) {
      Nodes pair = {(Node *[]){vectors[low], vectors[low | bit]}, 2, 2};
      for (int half = 0; half < 2 && !(low & bit); half++) {
        for (int n = 0; n < lanes; n++)
          numbers[n] = (n & bit ? lanes : 0) + (n & ~bit) + half * bit;
        vectors[low + half * bit] = mix_lanes(l->ir, pair, numbers, lanes);
      }
    }
  }
}

static Place whole_vector(Ir *ir, Place p, Node *distance) {
  p.offset = plus(ir, p.offset, distance);
  p.spacing = index_const(ir, 1);
  return p;
}

static bool is_strided(const Lowering *l, const Place *p) {
  return l->threads == 1 && p->lanes > 1 && p->spacing && !is_int(p->spacing, 1) &&
         p->mask->lanes == 1;
}

static bool is_near(const Place *p) {
  return is_const(p->spacing) && p->spacing->imm && p->spacing->imm >= -MAX_NEAR_SPACING &&
         p->spacing->imm <= MAX_NEAR_SPACING;
}

// Finds each lane's distance from a scalar offset, if all of them are small constants.
static bool find_distances(Ir *ir, Place *p, int *distances) {
  Node *lanes = iota(ir, T_I64, p->lanes), *pattern = NULL;
  if (p->spacing) pattern = times(ir, p->spacing, lanes);
  if (!p->spacing) split_terms(ir, p->offset, one_node(ir, lanes), &pattern, &p->offset);
  int64_t most = (int64_t)MAX_NEAR_SPACING * p->lanes;
  if (pattern->range.lo < -most || pattern->range.hi > most) return false;
  for (int n = 0; n < p->lanes; n++) {
    Node *distance = replace(ir, pattern, lanes, index_const(ir, n));
    if (!is_const(distance)) return false;
    distances[n] = (int)distance->imm;
  }
  return true;
}

// The last vector ends at the last element wanted, as what lies past that may not be there.
Node *load_near_lanes(Lowering *l, Place p) {
  if (l->threads > 1 || p.lanes == 1 || p.mask->lanes > 1 || (p.spacing && is_int(p.spacing, 1)))
    return NULL;
  int lanes = p.lanes, *numbers = NEW(l->arena, int, lanes), *distances = NEW(l->arena, int, lanes);
  if (!find_distances(l->ir, &p, distances)) return NULL;
  int first = distances[0], end = first + 1;
  for (int n = 0; n < lanes; n++) {
    if (distances[n] < first) first = distances[n];
    if (distances[n] >= end) end = distances[n] + 1;
  }
  while (p.lanes > end - first) p.lanes /= 2;
  Nodes vectors = {0};
  for (int at = first; at < end; at += p.lanes) {
    int start = at + p.lanes < end ? at : end - p.lanes;
    for (int n = 0; n < lanes; n++)
      if (distances[n] >= at) numbers[n] = at - first + distances[n] - start;
    PUSH(l->arena, vectors, load_place(l, whole_vector(l->ir, p, index_const(l->ir, start))));
  }
  return vectors.count == 1 && p.lanes == 1 ? vectors.items[0]
                                            : mix_lanes(l->ir, vectors, numbers, lanes);
}

static bool follows(Ir *ir, const Place *p, const Place *first, int distance) {
  return p->base == first->base && p->spacing == first->spacing && p->lanes == first->lanes &&
         p->mask == first->mask && is_int(minus(ir, p->offset, first->offset), distance);
}

// Whether the read's places at that many copies of the frame, from `first`, follow each other.
static bool has_run(Lowering *l, Node *read, Frame *frame, int first, Place *start, int count) {
  int at = frame->at;
  bool runs = first + count <= frame->copies;
  for (int n = 0; n < count && runs; n++) {
    frame->at = first + n;
    l->stamp++;
    Place p = locate_read(l, read);
    if (!n) *start = p;
    runs = follows(l->ir, &p, start, n) && is_int(p.mask, 1);
  }
  frame->at = at;
  l->stamp++;
  return runs;
}

// No prefetcher follows so many rows at once.
static void prefetch_next_square(Lowering *l, Place p, int side) {
  for (int n = 0; n < p.lanes; n++) {
    Node *ahead =
        plus_imm(l->ir, plus(l->ir, p.offset, times_imm(l->ir, p.spacing, n)), 2 * side - 1);
    append(l, (Node){.op = OP_PREFETCH,
                     ARGS(p.base, times_imm(l->ir, ahead, type_bytes(p.tensor->type)))});
  }
}

Node *load_transposed(Lowering *l, Node *read, Place p) {
  if (!is_strided(l, &p) || is_near(&p) || !is_int(p.mask, 1)) return NULL;
  for (int i = 0; i < read->free_count; i++) {
    Frame *frame = frame_of(l, read->free[i]);
    int row = frame->at % p.lanes;
    Place start = {0};
    if (frame->lanes > 1 || !has_run(l, read, frame, frame->at - row, &start, p.lanes)) continue;
    Node **vectors = NEW(l->arena, Node *, p.lanes);
    for (int n = 0; n < p.lanes; n++)
      vectors[n] = load_place(l, whole_vector(l->ir, start, times_imm(l->ir, p.spacing, n)));
    if (!frame->at && l->c->target->can_prefetch) prefetch_next_square(l, start, frame->copies);
    transpose(l, vectors, p.lanes);
    return vectors[row];
  }
  return NULL;
}

// The positions of `count` places that follow each other, starting with the first; or NULL.
static int *find_run(Lowering *l, const Place *places, int total, int first, int count) {
  int *run = NEW(l->arena, int, count);
  for (int n = 0; n < count; n++) {
    run[n] = first;
    while (run[n] < total && !follows(l->ir, &places[run[n]], &places[first], n)) run[n]++;
    if (run[n] == total) return NULL;
  }
  return run;
}

void join_strided_stores(Lowering *l, Place *places, Node **values, int total) {
  Ir *ir = l->ir;
  for (int first = 0; first < total; first++) {
    Place p = places[first];
    if (!is_strided(l, &p)) continue;
    bool is_dense = is_near(&p), falls = is_dense && p.spacing->imm < 0;
    int count = falls ? 1 : is_dense ? (int)p.spacing->imm : p.lanes;
    int *run = find_run(l, places, total, first, count), *numbers = NEW(l->arena, int, p.lanes);
    if (!run || (falls && p.spacing->imm < -1)) continue;
    Nodes vectors = {0};
    for (int n = 0; n < count; n++)
      PUSH(l->arena, vectors, in_all_lanes(ir, values[run[n]], p.lanes));
    if (!is_dense) transpose(l, vectors.items, p.lanes);
    for (int n = 0; n < count; n++) {
      for (int lane = 0, at = n * p.lanes; lane < p.lanes; lane++, at++)
        numbers[lane] = falls ? p.lanes - 1 - lane : at % count * p.lanes + at / count;
      values[run[n]] = is_dense ? mix_lanes(ir, vectors, numbers, p.lanes) : vectors.items[n];
      Node *pitch = is_dense ? index_const(ir, p.lanes) : p.spacing;
      places[run[n]] =
          whole_vector(ir, p, falls ? index_const(ir, 1 - p.lanes) : times_imm(ir, pitch, n));
    }
  }
}
