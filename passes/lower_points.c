// The points at which an expression is lowered, and the masks that say which of them count.
#include "passes/lower.h"

Frame *push_frame(Lowering *l, Frame frame) {
  frame.outer = l->frame;
  if (!frame.copies) frame.copies = frame.lanes = 1;
  return l->frame = arena_copy(l->arena, &frame, sizeof frame);
}

Frame *push_value(Lowering *l, Node *variable, Node *value) {
  Node **values = arena_copy(l->arena, &value, sizeof(Node *));
  return push_frame(l, (Frame){variable, values, values, value, 1, value->lanes, .is_exact = true});
}

void pop_frame(Lowering *l) { l->frame = l->frame->outer; }

bool is_bound(Lowering *l, const Node *node) {
  for (int i = 0; i < node->free_count; i++)
    if (!frame_of(l, node->free[i])) return false;
  return true;
}

Frame *frame_of(Lowering *l, const Node *variable) {
  Frame *frame = l->frame;
  while (frame && frame->variable != variable) frame = frame->outer;
  return frame;
}

Bundle bundle_of(Lowering *l, const Node *node) {
  Bundle bundle = {.count = 1, .lanes = 1};
  bool is_masked = !node || node->uses & USES_GUARD;
  for (Frame *frame = l->frame; frame && !frame->is_boundary; frame = frame->outer) {
    if (!frame->variable) continue;
    bool is_used = !node || depends_on(node, frame->variable);
    if (!is_used && !is_masked) continue;
    if (is_used && frame->lanes > bundle.lanes) bundle.lanes = frame->lanes;
    if (frame->copies == 1) continue;
    if (bundle.frame_count == MAX_BUNDLE_FRAMES) bug("lower", "too many indices have copies");
    bundle.saved[bundle.frame_count] = frame->at;
    bundle.frames[bundle.frame_count++] = frame;
    bundle.count *= frame->copies;
  }
  for (int p = 0; is_masked && visit_point(l, &bundle, p); p++) {
    int lanes = mask_at(l, l->frame)->lanes;
    if (lanes > bundle.lanes) bundle.lanes = lanes;
  }
  return bundle;
}

bool visit_point(Lowering *l, Bundle *bundle, int point) {
  bool is_inside = point < bundle->count;
  // Vectors vary fastest, so that each broadcast scalar is used up before the next is loaded.
  for (int vectors = 1; vectors >= 0; vectors--) {
    for (int i = 0; i < bundle->frame_count; i++) {
      Frame *frame = bundle->frames[i];
      if ((frame->lanes > 1) != vectors) continue;
      frame->at = is_inside ? point % frame->copies : bundle->saved[i];
      point /= frame->copies;
    }
  }
  l->stamp += bundle->frame_count > 0;
  return is_inside;
}

// Lowers a node that stands just outside the frame.
static Node *lower_outside(Lowering *l, const Frame *frame, Node *node) {
  Frame *inner = l->frame;
  l->frame = frame->outer;
  Node *value = lower_value(l, node);
  l->frame = inner;
  return value;
}

int range_slacks(Lowering *l, Frame *frame, Node *slacks[2]) {
  if (!frame->variable || frame->is_exact) return 0;
  Node *value = frame->unclamped[frame->at];
  slacks[0] =
      plus_imm(l->ir, minus(l->ir, lower_outside(l, frame, hi_of(frame->variable)), value), -1);
  if (frame->is_ragged)
    slacks[1] = minus(l->ir, value, lower_outside(l, frame, lo_of(frame->variable)));
  return 1 + frame->is_ragged;
}

Node *in_range(Lowering *l, Frame *frame) {
  Node *slacks[2], *mask = bool_const(l->ir, true);
  for (int n = range_slacks(l, frame, slacks); n-- > 0;)
    mask = binary(l->ir, OP_AND, mask, at_least_zero(l, slacks[n]));
  return mask;
}

Node *mask_at(Lowering *l, Frame *frame) {
  if (!frame || frame->is_boundary) return bool_const(l->ir, true);
  if (frame->mask && frame->mask_stamp == l->stamp) return frame->mask;
  Node *own = frame->condition    ? lower_outside(l, frame, frame->condition)
              : frame->is_clamped ? bool_const(l->ir, true)
                                  : in_range(l, frame);
  if (frame->condition && !frame->truth) own = unary(l->ir, OP_NOT, own);
  frame->mask = binary(l->ir, OP_AND, mask_at(l, frame->outer), own);
  frame->mask_stamp = l->stamp;
  return frame->mask;
}

Node *store_mask(Lowering *l) {
  Node *mask = mask_at(l, l->frame);
  for (Frame *frame = l->frame; frame && !frame->is_boundary; frame = frame->outer)
    if (frame->is_clamped) mask = binary(l->ir, OP_AND, mask, in_range(l, frame));
  return mask;
}

static bool evenly_spaced(Ir *ir, Node *value, Linear *form) {
  return linear_in(ir, value, iota(ir, T_I64, value->lanes), form) && is_const(form->coefficient);
}

// A minimum, a maximum or a quotient moves the way that its operands do.
static Node *bound_extremes(Ir *ir, Node *value, bool greatest) {
  Nodes atoms = value->type == T_I64 && is_tame(ir, value) ? atoms_of(ir, value) : (Nodes){0};
  FOR_EACH (atom, atoms) {
    bool divides = (*atom)->op == OP_DIV && is_const((*atom)->args[1]) && (*atom)->args[1]->imm > 0;
    if ((*atom)->lanes == 1 || ((*atom)->op != OP_MIN && (*atom)->op != OP_MAX && !divides))
      continue;
    for (int sign = -1; sign <= 1; sign += 2) {
      Node *rest = minus(ir, value, times_imm(ir, *atom, sign));
      if (position_in(atoms_of(ir, rest), *atom) >= 0) continue;
      Node *ends[2];
      for (int n = 0; n < 2; n++)
        ends[n] = extreme_lane(ir, (*atom)->args[n], greatest == (sign > 0));
      rest = extreme_lane(ir, rest, greatest);
      return rest && ends[0] && ends[1]
                 ? plus(ir, rest, times_imm(ir, remake(ir, *atom, ends), sign))
                 : NULL;
    }
  }
  return NULL;
}

Node *extreme_lane(Ir *ir, Node *value, bool greatest) {
  Linear form;
  if (value->lanes == 1) return value;
  if (!evenly_spaced(ir, value, &form)) return bound_extremes(ir, value, greatest);
  int64_t rise = form.coefficient->imm * (value->lanes - 1);
  return plus_imm(ir, form.rest, (rise > 0) == greatest ? rise : 0);
}

bool is_known(Lowering *l, Node *slack) {
  Node *least = extreme_lane(l->ir, slack, false);
  if (!least || least->range.lo >= 0) return least != NULL;
  for (const Facts *fact = l->scope->facts; fact; fact = fact->next)
    if (minus(l->ir, least, fact->slack)->range.lo >= 0) return true;
  return false;
}

Node *at_least_zero(Lowering *l, Node *slack) {
  Ir *ir = l->ir;
  Linear form;
  int lanes = slack->lanes;
  if (is_known(l, slack)) return bool_const(ir, true);
  if (lanes == 1 && l->threads > 1 && slack->range.lo >= INT32_MIN && slack->range.hi <= INT32_MAX)
    return binary(ir, OP_LE, int_const(ir, T_I32, 0), convert(ir, T_I32, slack));
  if (lanes == 1 || !evenly_spaced(ir, slack, &form) ||
      form.coefficient->imm * form.coefficient->imm != 1)
    return binary(ir, OP_LE, index_const(ir, 0), slack);
  bool falls = form.coefficient->imm < 0;
  Node *edge = falls ? plus_imm(ir, form.rest, 1) : times_imm(ir, form.rest, -1);
  if (known_divisor(ir, edge) % lanes == 0) return at_least_zero(l, form.rest); // all lanes or none
  Node *lane = iota(ir, T_I32, lanes), *count = convert(ir, T_I32, clamped(ir, edge, 0, lanes));
  return falls ? binary(ir, OP_LT, lane, count) : binary(ir, OP_LE, count, lane);
}
