// Turns reads and writes of tensors into loads and stores: whole vectors where the lanes are
// consecutive, one lane at a time where they are evenly spaced, and gathers for the rest.
#include "passes/lower.h"

enum { STREAM_ALIGNMENT = 16 }; // which is all that malloc promises

// A stage sees the host's variables as they are when it is launched.
static Node *get_on_host(Lowering *l, Node *variable) {
  Node *value = l->host ? map_get(&l->variables, variable->id) : variable;
  if (value == variable) return get(l, variable);
  if (value) return value;
  Scope *stage = l->scope, *host = l->host;
  l->scope = host;
  l->host = NULL;
  map_put(&l->variables, variable->id, value = get(l, variable));
  l->host = host;
  l->scope = stage;
  return value;
}

Node *address_of(Lowering *l, Node *tensor) {
  Node *place = map_get(&l->places, tensor->id);
  if (!place) bug("lower", "'%s' has no memory", tensor->name);
  return place->op == OP_VARIABLE ? get_on_host(l, place) : place;
}

Node *element_offset(Lowering *l, Node *access) {
  Node *tensor = tensor_of(access), *offset = index_const(l->ir, 0);
  for (int axis = 0; axis < tensor->count; axis++) {
    Node *subscript = lower_value(l, subscripts_of(access).items[axis]);
    offset = plus(l->ir, axis ? times(l->ir, offset, lower_value(l, tensor->args[axis])) : offset,
                  subscript);
  }
  return offset;
}

// Only a GPU's vector accesses need to be aligned.
static bool has_aligned_base(const Lowering *l, const Node *tensor) {
  return l->threads > 1 && (tensor->kind == ROLE_LOCAL || map_get(&l->aligned, tensor->id));
}

static int vector_alignment(const Lowering *l, const Place *p) {
  int bytes = p->lanes * type_bytes(p->tensor->type), widest = l->c->target->vector_bytes;
  return bytes < widest ? bytes : widest;
}

// An access has the lanes of its subscripts, or at least `lanes`, which then meet at one element.
static Place locate(Lowering *l, Node *access, Node *mask, int lanes) {
  Ir *ir = l->ir;
  Node *tensor = tensor_of(access), *offset = element_offset(l, access);
  Place place = {tensor, address_of(l, tensor),
                 offset, mask,
                 NULL,   offset->lanes > lanes ? offset->lanes : lanes};
  Linear form;
  if (place.lanes == 1) {
    place.mask = any_lane(ir, mask);
  } else if (linear_in(ir, offset, iota(ir, T_I64, place.lanes), &form)) {
    place.offset = form.rest;
    place.spacing = form.coefficient;
    if (has_aligned_base(l, tensor) && known_divisor(ir, form.rest) % place.lanes == 0) {
      place.alignment = vector_alignment(l, &place);
    }
  }
  return place;
}

static bool is_one_vector(const Lowering *l, const Place *p) {
  return p->spacing && is_int(p->spacing, 1) &&
         (l->threads == 1 || (p->alignment && p->mask->lanes == 1));
}

static bool is_split_by_lane(const Lowering *l, const Place *p) {
  return p->lanes > 1 && !is_one_vector(l, p) &&
         (l->threads > 1 || (p->spacing && p->mask->lanes == 1));
}

// A GPU does index arithmetic anew for each lane, where it may come out simpler.
static Node *offset_in_lane(Ir *ir, Node *offset, int lane, int depth) {
  if (offset->op == OP_IOTA) return int_const(ir, offset->type, lane);
  if (offset->lanes == 1) return offset;
  if (!depth || offset->type != T_I64 || offset->op < OP_ADD || offset->op > OP_MOD)
    return one_lane(ir, offset, lane);
  Node *a = offset_in_lane(ir, offset->args[0], lane, depth - 1);
  return canonical(ir,
                   binary(ir, offset->op, a, offset_in_lane(ir, offset->args[1], lane, depth - 1)));
}

static Place lane_place(const Lowering *l, Place p, int lane) {
  enum { MAX_DEPTH = 8 };
  Ir *ir = l->ir;
  p.offset = p.spacing        ? plus(ir, p.offset, times_imm(ir, p.spacing, lane))
             : l->threads > 1 ? offset_in_lane(ir, p.offset, lane, MAX_DEPTH)
                              : one_lane(ir, p.offset, lane);
  return (Place){p.tensor, p.base, p.offset, one_lane(ir, p.mask, lane), NULL, 1, 0, p.is_free};
}

// Gathers take a scalar base and, if they can, 32-bit offsets.
static Place for_instruction(Lowering *l, Place p) {
  Ir *ir = l->ir;
  if (p.lanes == 1 || is_one_vector(l, &p)) return p;
  Node *lanes = iota(ir, T_I64, p.lanes), *scalar = p.offset;
  if (p.spacing) p.offset = times(ir, p.spacing, lanes);
  if (!p.spacing) split_terms(ir, p.offset, one_node(ir, lanes), &p.offset, &scalar);
  p.base = make(ir, (Node){.op = OP_OFFSET,
                           .type = T_PTR,
                           ARGS(p.base, times_imm(ir, scalar, type_bytes(p.tensor->type)))});
  if (p.offset->range.lo >= INT32_MIN && p.offset->range.hi <= INT32_MAX)
    p.offset = convert(ir, T_I32, p.offset);
  return p;
}

// Whether each aligned vector of that many lanes lies wholly inside the tensor, or wholly outside.
static bool has_whole_vectors(Lowering *l, Node *tensor, int lanes) {
  return has_aligned_base(l, tensor) &&
         known_divisor(l->ir, lower_value(l, elements_of(l->ir, tensor))) % lanes == 0;
}

// Where the lanes are wanted that lie in the `width` elements from `start`; or NULL if that is hard
// to tell.
static Node *mask_within(Ir *ir, Place p, Node *start, int width) {
  if (p.mask->lanes == 1) return p.mask;
  if (!p.spacing || !is_int(p.spacing, 1)) return NULL;
  Node *mask = bool_const(ir, false);
  for (int64_t n = minus(ir, start, p.offset)->imm, end = n + width; n < end; n++)
    if (n >= 0 && n < p.lanes) mask = binary(ir, OP_OR, mask, one_lane(ir, p.mask, (int)n));
  return mask;
}

// Cuts a lane from the widest aligned vector that it is known to lie in, which other lanes, or the
// thread's other points, are likely to load too. Gives NULL if there is none.
static Node *aligned_lane(Lowering *l, Place p, int lane) {
  Ir *ir = l->ir;
  Node *offset = lane_place(l, p, lane).offset;
  if (map_get(&l->written, p.tensor->id)) return NULL;
  for (int width = p.lanes; width > 1; width /= 2) {
    for (int place = 0; place < width && has_whole_vectors(l, p.tensor, width); place++) {
      Node *start = plus_imm(ir, offset, -place);
      Node *mask = known_divisor(ir, start) % width ? NULL : mask_within(ir, p, start, width);
      if (!mask) continue;
      Place whole = {p.tensor, p.base, start, mask, index_const(ir, 1), width, 0, p.is_free};
      whole.alignment = vector_alignment(l, &whole);
      return one_lane(ir, load_place(l, whole), place);
    }
  }
  return NULL;
}

// A GPU widens a bf16 in one instruction from the word that holds it, but in three from a vector.
// So this loads words, and leaves a note of their f32s for the cast that is likely to follow.
static Node *load_pairs(Lowering *l, Node access) {
  Ir *ir = l->ir;
  int lanes = access.lanes;
  Node **halves = NEW(l->arena, Node *, lanes), **floats = NEW(l->arena, Node *, lanes);
  access.args[1] = floor_div(ir, access.args[1], index_const(ir, 2));
  access.type = T_U32;
  access.lanes /= 2;
  Node *words = append(l, access);
  for (int n = 0; n < lanes; n++) {
    Node *word = one_lane(ir, words, n / 2);
    Node *high =
        n % 2 ? binary_imm(ir, OP_AND, word, 0xffff0000) : binary_imm(ir, OP_SHL, word, 16);
    floats[n] = bitcast(ir, T_F32, high);
    halves[n] = bitcast(ir, T_BF16, convert(ir, T_U16, binary_imm(ir, OP_SHR, high, 16)));
  }
  Node *vector = vector_of(ir, halves, lanes);
  memorise(l, widened_key(l, vector), vector_of(ir, floats, lanes), false);
  return vector;
}

// Until they are used, four bytes then take one register.
static Node *load_bytes(Lowering *l, Node access) {
  Ir *ir = l->ir;
  Type type = access.type;
  int lanes = access.lanes;
  Node **bytes = NEW(l->arena, Node *, lanes);
  access.args[1] = floor_div(ir, access.args[1], index_const(ir, 4));
  access.type = T_I32;
  access.lanes /= 4;
  Node *words = append(l, access);
  for (int n = 0; n < lanes; n++)
    bytes[n] = convert(ir, type, binary_imm(ir, OP_SHR, one_lane(ir, words, n / 4), n % 4 * 8));
  return vector_of(ir, bytes, lanes);
}

// A stage that starts early, or is part of a megakernel, may see any tensor that the kernel writes
// still changing. A load before a gate must not move past it, as a read-only one may.
Access access_to(const Lowering *l, const Node *tensor) {
  if (l->gate.write) return ACCESS_PLAIN;
  bool is_settled = is_input(tensor) || !(l->c->target->overlaps_launches || l->worker);
  return is_settled && !map_get(&l->written, tensor->id) ? ACCESS_READONLY : ACCESS_PLAIN;
}

Node *load_place(Lowering *l, Place p) {
  Ir *ir = l->ir;
  Type type = p.tensor->type;
  if (is_int(p.mask, 0)) return int_const(ir, type, 0);
  Node *mixed = load_near_lanes(l, p);
  if (mixed) return mixed;
  if (is_split_by_lane(l, &p)) {
    Node **lanes = NEW(l->arena, Node *, p.lanes);
    for (int n = 0; n < p.lanes; n++) {
      lanes[n] = aligned_lane(l, p, n);
      if (!lanes[n]) lanes[n] = load_place(l, lane_place(l, p, n));
    }
    return vector_of(ir, lanes, p.lanes);
  }
  if (p.is_free) {
    Node *size = lower_value(l, elements_of(ir, p.tensor));
    p.mask = binary(ir, OP_LT, convert(ir, T_U64, p.offset), convert(ir, T_U64, size));
  }
  p = for_instruction(l, p);
  bool changes = map_get(&l->written, p.tensor->id) != NULL;
  uint64_t key = pair_key(l, pair_key(l, pair_key(l, p.base->id, p.offset->id), p.mask->id),
                          (uint64_t)p.lanes << 8 | type);
  Node *value = recall(l, key);
  if (value) return value;
  Node access = {.op = OP_LOAD,
                 .type = type,
                 .lanes = p.lanes,
                 .imm = p.alignment,
                 .kind = p.is_streamed ? ACCESS_STREAM : access_to(l, p.tensor),
                 ARGS(p.base, p.offset, p.mask)};
  bool has_words = p.lanes > 2 && l->threads > 1 && p.tensor->kind != ROLE_LOCAL;
  value = has_words && type == T_BF16                   ? load_pairs(l, access)
          : has_words && (type == T_I8 || type == T_U8) ? load_bytes(l, access)
                                                        : append(l, access);
  memorise(l, key, value, changes);
  return value;
}

// Whether it reads a float of a group's shared memory that is there whatever the masks say.
static bool stays_in_shared(Lowering *l, Node *read) {
  Node *tensor = tensor_of(read);
  if (l->threads == 1 || tensor->kind != ROLE_LOCAL || !is_float(tensor->type)) return false;
  Range offsets = element_offset(l, read)->range;
  return offsets.lo >= 0 && offsets.hi < elements_of(l->ir, tensor)->range.lo;
}

Place locate_read(Lowering *l, Node *read) {
  Node *mask = read->kind == SAFE ? bool_const(l->ir, true) : mask_at(l, l->frame);
  for (int i = 0; read->kind == SAFE && i < read->free_count; i++) {
    Frame *frame = frame_of(l, read->free[i]);
    if (!frame->is_clamped) mask = binary(l->ir, OP_AND, mask, in_range(l, frame));
  }
  return locate(l, read, mask, 1);
}

// What a GPU's thread has just stored is its next load's value, and would take long to come back.
static uint64_t stored_key(Lowering *l, const Place *p) {
  return pair_key(l, pair_key(l, p->base->id, p->offset->id),
                  pair_key(l, p->spacing ? p->spacing->id : 0, (uint64_t)p->lanes));
}

static void note_stored(Lowering *l, const Place *p, Node *value) {
  if (value->lanes != p->lanes) return;
  memorise(l, pair_key(l, stored_key(l, p), 1), p->mask, true);
  memorise(l, pair_key(l, stored_key(l, p), 2), value, true);
}

static bool implies(const Node *a, const Node *b, int depth) {
  if (a == b || is_int(b, 1)) return true;
  return depth && a->op == OP_AND &&
         (implies(a->args[0], b, depth - 1) || implies(a->args[1], b, depth - 1));
}

static Node *just_stored(Lowering *l, const Place *p) {
  Node *mask = l->forwards ? recall(l, pair_key(l, stored_key(l, p), 1)) : NULL;
  if (!mask || !implies(p->mask, mask, 4)) return NULL;
  Node *value = recall(l, pair_key(l, stored_key(l, p), 2));
  return choose(l->ir, p->mask, value, int_const(l->ir, value->type, 0));
}

Node *lower_read(Lowering *l, Node *read) {
  Node *tensor = tensor_of(read);
  if (l->gate.write && !is_input(tensor))
    bug("lower", "'%s' is read before the worker has waited", tensor->name);
  if (tensor->kind == ROLE_HOST) return address_of(l, tensor);
  if (!l->host)
    return append(l, (Node){.op = OP_FETCH, .type = read->type, ARGS(address_of(l, tensor))});
  if (stays_in_shared(l, read)) return load_place(l, locate(l, read, bool_const(l->ir, true), 1));
  Place place = locate_read(l, read);
  Node *known = just_stored(l, &place);
  if (!known) known = load_transposed(l, read, place);
  if (known) return known;
  // On a GPU, neighbours that read one element under different conditions would each load it. They
  // share the load if its only condition is to be inside the tensor.
  bool is_own = tensor->kind == ROLE_LOCAL || map_get(&l->written, tensor->id);
  if (l->loads_freely && !is_own && !is_const(place.mask) &&
      (place.lanes == 1 || has_whole_vectors(l, tensor, place.lanes))) {
    place.mask = bool_const(l->ir, true);
    place.is_free = true;
  }
  place.is_streamed = is_streamed(l, read, place);
  prefetch_ahead(l, read, place);
  return load_place(l, place);
}

static void store_as_is(Lowering *l, Place p, Node *mask, Node *value) {
  append(l, (Node){.op = OP_STORE,
                   .lanes = p.lanes,
                   .imm = p.alignment,
                   ARGS(p.base, p.offset, mask, value)});
}

static void store(Lowering *l, Place p, Node *value) {
  Ir *ir = l->ir;
  if (is_int(p.mask, 0)) return;
  if (is_split_by_lane(l, &p)) {
    for (int n = 0; n < p.lanes; n++) store(l, lane_place(l, p, n), one_lane(ir, value, n));
  } else if (p.mask->lanes == 1 || !is_one_vector(l, &p)) {
    store_as_is(l, for_instruction(l, p), p.mask, p.lanes == 1 ? one_lane(ir, value, 0) : value);
  } else {
    // A masked store takes some processors dozens of cycles, even with a full mask.
    Node *has_gaps = any_lane(ir, unary(ir, OP_NOT, p.mask));
    open_scope(l);
    store_as_is(l, p, p.mask, value);
    close_branch(l, has_gaps);
    store_as_is(l, p, unary(ir, OP_NOT, has_gaps), value);
  }
}

static Node *combined(Ir *ir, Combiner combiner, Node *old, Node *value) {
  return convert(ir, old->type, combine(ir, combiner, convert(ir, value->type, old), value));
}

static void update_atomically(Lowering *l, Place p, Combiner combiner, Node *value) {
  Ir *ir = l->ir;
  Type type = p.tensor->type, bits = unsigned_type(type_bytes(type));
  if (is_integer(type) ||
      (combiner == COMBINE_SUM && value->type == type && l->c->target->has_float_atomic)) {
    append(l, (Node){.op = OP_ATOMIC, .kind = combiner, ARGS(p.base, p.offset, p.mask, value)});
    return;
  }
  // Guesses that the element is zero, and tries again with what it finds there instead.
  Node *guess = new_variable(l, int_const(ir, bits, 0), 1), *pending = new_variable(l, p.mask, 1);
  open_scope(l);
  Node *condition = get(l, pending), *head = close_scope(l);
  open_scope(l);
  Node *expected = get(l, guess),
       *next = bitcast(ir, bits, combined(ir, combiner, bitcast(ir, type, expected), value));
  Node *found =
      append(l, (Node){.op = OP_EXCHANGE, .type = bits, ARGS(p.base, p.offset, expected, next)});
  set(l, guess, found);
  set(l, pending, binary(ir, OP_NE, found, expected));
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_WHILE, ARGS(head, condition, body)});
}

static void write_place(Lowering *l, Place p, Combiner combiner, Node *value) {
  if (combiner == COMBINE_SET) {
    store(l, p, value);
  } else if (l->threads == 1 && p.lanes > 1 && !(p.spacing && p.spacing->range.lo > 0)) {
    // The lanes may meet.
    for (int n = 0; n < p.lanes; n++)
      write_place(l, lane_place(l, p, n), combiner, one_lane(l->ir, value, n));
  } else if (l->threads == 1) {
    l->epoch++;
    store(l, p, combined(l->ir, combiner, load_place(l, p), value));
  } else {
    for (int n = 0; n < p.lanes; n++)
      update_atomically(l, p.lanes > 1 ? lane_place(l, p, n) : p, combiner,
                        one_lane(l->ir, value, n));
  }
}

// A line that takes both streamed and plain stores costs as much as a hundred others. So the loop
// must be long, or cover whole lines in whole steps, none of which is a border.
static Node *fills_lines(Lowering *l, const Place *p) {
  enum { LONG_BYTES = 16 << 10 };
  Ir *ir = l->ir;
  Node *index = l->frame->variable;
  int size = type_bytes(p->tensor->type), step = l->frame->copies * p->lanes * size;
  Node *lo = lower_value(l, lo_of(index));
  Node *bytes = times_imm(ir, minus(ir, lower_value(l, hi_of(index)), lo), size);
  if (bytes->lanes > 1) return bool_const(ir, false);
  Node *row = lower_value(l, p->tensor->args[p->tensor->count - 1]);
  Node *ends = binary(ir, OP_OR, convert(ir, T_I64, convert(ir, T_U64, p->base)),
                      binary(ir, OP_OR, times_imm(ir, row, size), times_imm(ir, lo, size)));
  Node *left =
      binary(ir, OP_OR, binary_imm(ir, OP_AND, ends, CPU_LINE_BYTES - 1),
             binary_imm(ir, OP_AND, bytes, (step > CPU_LINE_BYTES ? step : CPU_LINE_BYTES) - 1));
  Node *is_long = binary(ir, OP_LE, index_const(ir, LONG_BYTES), bytes);
  return l->frame->has_borders ? is_long
                               : binary(ir, OP_OR, is_long, binary_imm(ir, OP_EQ, left, 0));
}

// A large result that nothing reads goes past the caches, which spares fetching its old contents.
// That takes whole vectors in a row, the first of them aligned. Gives the condition for it.
static Node *can_stream(Lowering *l, const Place *places, int count) {
  Ir *ir = l->ir;
  int64_t least = l->c->target->streamed_bytes;
  Node *can = bool_const(ir, least && l->frame && l->frame->lanes > 1 && !l->is_cold);
  if (!is_int(can, 0)) least = knob(l->c, "streamed-bytes", NULL, (int)least, ONE_OF(1, INT32_MAX));
  for (const Place *p = places; p < places + count && !is_int(can, 0); p++) {
    int bytes = type_bytes(p->tensor->type);
    if (p->tensor->kind != ROLE_RESULT || map_get(&l->read, p->tensor->id) || !is_int(p->mask, 1) ||
        !is_one_vector(l, p) || p->lanes * bytes % STREAM_ALIGNMENT)
      return bool_const(ir, false);
    Node *address = binary(ir, OP_ADD, convert(ir, T_I64, convert(ir, T_U64, p->base)),
                           times_imm(ir, p->offset, bytes));
    Node *is_large = binary(ir, OP_LE, index_const(ir, least / bytes),
                            lower_value(l, elements_of(ir, p->tensor)));
    Node *is_aligned =
        binary_imm(ir, OP_EQ, binary_imm(ir, OP_AND, address, STREAM_ALIGNMENT - 1), 0);
    can = binary(ir, OP_AND, can, binary(ir, OP_AND, is_large, is_aligned));
    can = binary(ir, OP_AND, can, fills_lines(l, p));
  }
  return can;
}

// Every value is computed before any is stored, as the statement reads old values.
void lower_writes(Lowering *l, Nodes writes) {
  Bundle bundle = bundle_of(l, NULL);
  int count = bundle.count * writes.count;
  Place *places = NEW(l->arena, Place, count);
  Node **values = NEW(l->arena, Node *, count);
  Node **registers = NEW(l->arena, Node *, count);
  bool in_memory = true;
  meet_writes(l, writes);
  gather_held(l, writes);
  advance_scans(l, writes);
  for (int n = 0, p = 0; visit_point(l, &bundle, p); p++) {
    FOR_EACH (write, writes) {
      values[n] = lower_value(l, value_of(*write));
      Node *mask = binary(l->ir, OP_AND, store_mask(l), lower_value(l, (*write)->args[2]));
      Role role = tensor_of(*write)->kind;
      if (role == ROLE_HOST) registers[n] = map_get(&l->places, tensor_of(*write)->id);
      if (role == ROLE_HELD) registers[n] = held_register(l, *write);
      if (!registers[n])
        places[n] = locate(l, *write, mask, (*write)->kind == COMBINE_SET ? 1 : bundle.lanes);
      in_memory &= !registers[n++];
    }
  }
  if (in_memory && writes.items[0]->kind == COMBINE_SET)
    join_strided_stores(l, places, values, count);
  Node *streams = in_memory ? can_stream(l, places, count) : bool_const(l->ir, false);
  if (!is_int(streams, 0)) {
    // Else each arm would compute the values, with all that they load held in registers till then.
    for (int n = 0; n < count; n++) values[n] = get(l, new_variable(l, values[n], places[n].lanes));
    Node *arms[2];
    for (int arm = 0; arm < 2; arm++) {
      open_scope(l);
      for (const Place *p = places; p < places + count; p++)
        append(l, (Node){.op = OP_STORE,
                         .kind = arm ? ACCESS_PLAIN : ACCESS_STREAM,
                         .lanes = p->lanes,
                         .imm = arm ? 0 : STREAM_ALIGNMENT,
                         ARGS(p->base, p->offset, p->mask, values[p - places])});
      arms[arm] = close_scope(l);
    }
    append(l, (Node){.op = OP_IF, ARGS(streams, arms[0], arms[1])});
    return;
  }
  for (int n = 0; n < count; n++) {
    if (registers[n]) set(l, registers[n], values[n]);
    if (!registers[n]) write_place(l, places[n], writes.items[n % writes.count]->kind, values[n]);
  }
  l->epoch++;
  for (int n = 0; l->forwards && n < count; n++) note_stored(l, &places[n], values[n]);
}
