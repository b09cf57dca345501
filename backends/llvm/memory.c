// Translates loads, stores and atomics. A scalar mask becomes a branch around the access. A vector
// mask or offset becomes one of LLVM's masked intrinsics, or an access for each lane where the
// machine has no such instructions.

#include "backends/llvm/emitter.h"
#include "runtime/abi.h"
#include <string.h>

// An access, or one lane of one, with its operands translated.
typedef struct {
  Node *node;
  Type element; // as memory holds it
  int lanes;
  unsigned alignment;
  Value address; // a vector of them for a gather or scatter
  Value mask;    // NULL for every lane
  Value value;   // NULL for a load
} Transfer;

static const LLVMAtomicRMWBinOp combiners[][CLASS_FLOAT + 1] = {
    [COMBINE_SUM] = {[CLASS_SIGNED] = LLVMAtomicRMWBinOpAdd,
                     [CLASS_UNSIGNED] = LLVMAtomicRMWBinOpAdd,
                     [CLASS_FLOAT] = LLVMAtomicRMWBinOpFAdd},
    [COMBINE_MAX] =
        {[CLASS_SIGNED] = LLVMAtomicRMWBinOpMax, [CLASS_UNSIGNED] = LLVMAtomicRMWBinOpUMax},
    [COMBINE_MIN] =
        {[CLASS_SIGNED] = LLVMAtomicRMWBinOpMin, [CLASS_UNSIGNED] = LLVMAtomicRMWBinOpUMin},
};

// No address is `inbounds`: the lanes that a mask leaves out may be anywhere.
static Value advance(Emitter *e, Type element, Value base, Value count) {
  return LLVMBuildGEP2(e->builder, llvm_type(e, element, 1), base, &count, 1, "");
}

Value byte_offset(Emitter *e, Value base, Value bytes) { return advance(e, T_U8, base, bytes); }

// LLVM sign-extends a narrow offset itself, and then picks gathers with 32-bit indices.
Value element_address(Emitter *e, Node *access, Type element) {
  Node *offset = access->args[1];
  Value base = value_for(e, access->args[0]);
  Value count = value_for(e, offset);
  if (type_class(offset->type) != CLASS_SIGNED)
    count = LLVMBuildZExtOrBitCast(e->builder, count, llvm_type(e, T_I64, offset->lanes), "");
  return advance(e, element, base, count);
}

static unsigned atomic_scope(Emitter *e) {
  const char *name = e->dialect->atomic_scope;
  return LLVMGetSyncScopeID(e->unit->context, name, strlen(name));
}

static Value update_atomically(Emitter *e, Combiner combiner, Type type, Value address,
                               Value value) {
  if ((int)combiner >= COUNT_OF(combiners) || !combiners[combiner][type_class(type)])
    bug("llvm", "no atomic combines %s in that way", type_name(type));
  return LLVMBuildAtomicRMWSyncScope(e->builder, combiners[combiner][type_class(type)], address,
                                     value, LLVMAtomicOrderingMonotonic, atomic_scope(e));
}

static bool is_gathered(const Transfer *t) { return t->lanes > 1 && t->node->args[1]->lanes > 1; }

static Value transfer_whole(Emitter *e, const Transfer *t) {
  if (t->node->op == OP_ATOMIC)
    return update_atomically(e, (Combiner)t->node->kind, t->element, t->address, t->value);
  int bytes = t->lanes * type_bytes(t->element);
  if (!t->value && t->node->kind == ACCESS_STREAM && e->dialect->load_streamed &&
      (bytes == 8 || bytes == 16) && (int)t->alignment >= bytes)
    return LLVMBuildBitCast(e->builder, e->dialect->load_streamed(e, t->address, bytes / 4),
                            llvm_type(e, t->element, t->lanes), "");
  Value access =
      t->value ? LLVMBuildStore(e->builder, t->value, t->address)
               : LLVMBuildLoad2(e->builder, llvm_type(e, t->element, t->lanes), t->address, "");
  LLVMSetAlignment(access, t->alignment);
  if (!t->value && t->node->kind == ACCESS_READONLY)
    set_metadata(e, access, "invariant.load", NULL, 0);

  // LLVM would break an unaligned streaming store into scalars, which is slower than caching it.
  bool aligned = (int)t->alignment >= bytes || t->alignment >= 16; // x86 then streams in pieces
  if (t->value && t->node->kind == ACCESS_STREAM && aligned) {
    set_metadata(e, access, "nontemporal", VALUES(constant_bits(e, T_I32, 1, 1)));
    e->streamed = true;
  }
  return t->value ? NULL : access;
}

static Value transfer_masked(Emitter *e, const Transfer *t) {
  LLVMTypeRef type = llvm_type(e, t->element, t->lanes);
  const LLVMTypeRef *overloads = OVERLOADS(type, LLVMTypeOf(t->address));
  Value mask = t->mask ? t->mask : constant_bits(e, T_BOOL, t->lanes, true);
  LLVMAttributeRef alignment = known_attribute(e, "align", t->alignment);
  if (t->value) {
    const char *name = is_gathered(t) ? "llvm.masked.scatter" : "llvm.masked.store";
    Value store = call_intrinsic(e, name, overloads, VALUES(t->value, t->address, mask));
    LLVMAddCallSiteAttribute(store, 2, alignment);
    return NULL;
  }
  const char *name = is_gathered(t) ? "llvm.masked.gather" : "llvm.masked.load";
  Value load = call_intrinsic(e, name, overloads, VALUES(t->address, mask, LLVMConstNull(type)));
  LLVMAddCallSiteAttribute(load, 1, alignment);
  return load;
}

static Value transfer(Emitter *e, Transfer t);

static Value transfer_lanes(Emitter *e, const Transfer *t) {
  Value result = t->value ? NULL : LLVMGetPoison(llvm_type(e, t->element, t->lanes));
  for (int n = 0; n < t->lanes; n++) {
    Value position = constant_bits(e, T_I32, 1, (uint64_t)n);
    Transfer lane = {t->node, t->element, 1, (unsigned)type_bytes(t->element), NULL, NULL, NULL};
    lane.address =
        is_gathered(t) ? lane_at(e, t->address, n) : advance(e, t->element, t->address, position);
    if (t->mask) lane.mask = lane_at(e, t->mask, n);
    if (t->value) lane.value = lane_at(e, t->value, n);
    Value loaded = transfer(e, lane);
    if (result) result = LLVMBuildInsertElement(e->builder, result, loaded, position, "");
  }
  return result;
}

static Value transfer_if(Emitter *e, Transfer t) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
  LLVMBasicBlockRef access = new_block(e, "access"), done = new_block(e, "done");
  LLVMBuildCondBr(e->builder, t.mask, access, done);
  enter_block(e, access);
  t.mask = NULL;
  Value loaded = transfer(e, t);
  LLVMBasicBlockRef sources[] = {LLVMGetInsertBlock(e->builder), before};
  LLVMBuildBr(e->builder, done);
  enter_block(e, done);
  if (!loaded) return NULL;
  Value result = LLVMBuildPhi(e->builder, LLVMTypeOf(loaded), "");
  LLVMAddIncoming(result, (Value[]){loaded, LLVMConstNull(LLVMTypeOf(loaded))}, sources, 2);
  return result;
}

static Value transfer(Emitter *e, Transfer t) {
  if (t.mask && LLVMTypeOf(t.mask) == llvm_type(e, T_BOOL, 1)) return transfer_if(e, t);
  if (!t.mask && !is_gathered(&t)) return transfer_whole(e, &t);
  return e->dialect->splits_lanes ? transfer_lanes(e, &t) : transfer_masked(e, &t);
}

Value emit_access(Emitter *e, Node *node) {
  Node *mask = node->args[2], *value = node->op == OP_LOAD ? NULL : node->args[3];
  Type type = value ? value->type : node->type;
  Transfer t = {.node = node, .element = type == T_BOOL ? T_U8 : type, .lanes = node->lanes};
  t.alignment = (unsigned)(node->imm ? node->imm : type_bytes(type));
  t.address = element_address(e, node, t.element);
  if (mask->op == OP_VECTOR && mask->count == 1) mask = mask->args[0];
  if (!is_int(mask, true)) t.mask = value_for(e, mask);
  if (value)
    t.value = LLVMBuildZExtOrBitCast(e->builder, widened(e, value, t.lanes),
                                     llvm_type(e, t.element, t.lanes), "");
  Value loaded = transfer(e, t);
  return loaded && type == T_BOOL ? LLVMBuildIsNotNull(e->builder, loaded, "") : loaded;
}

Value build_exchange(Emitter *e, Node *node) {
  Value address = element_address(e, node, node->args[3]->type);
  Value expected = value_for(e, node->args[2]);
  Value replacement = value_for(e, node->args[3]);
  Value outcome = LLVMBuildAtomicCmpXchgSyncScope(e->builder, address, expected, replacement,
                                                  LLVMAtomicOrderingMonotonic,
                                                  LLVMAtomicOrderingMonotonic, atomic_scope(e));
  return LLVMBuildExtractValue(e->builder, outcome, 0, "");
}

Value build_counting(Emitter *e, Node *node) {
  static const LLVMAtomicOrdering orders[] = {[ORDER_RELAXED] = LLVMAtomicOrderingMonotonic,
                                              [ORDER_ACQUIRE] = LLVMAtomicOrderingAcquire,
                                              [ORDER_RELEASE] = LLVMAtomicOrderingRelease};
  Value address = element_address(e, node, T_U32);
  if (node->op == OP_ADVANCE)
    return LLVMBuildAtomicRMWSyncScope(e->builder, LLVMAtomicRMWBinOpAdd, address,
                                       value_for(e, node->args[2]), orders[node->kind],
                                       atomic_scope(e));
  Value word = LLVMBuildLoad2(e->builder, llvm_type(e, T_U32, 1), address, "");
  LLVMSetOrdering(word, orders[node->kind]);
  LLVMSetAtomicSyncScopeID(word, atomic_scope(e));
  return word;
}

void build_fault(Emitter *e, Node *node) {
  if (!e->fault) bug("llvm", "only a stage can fault");
  LLVMBasicBlockRef done = branch_rarely(e, any_lane_set(e, value_for(e, node->args[0])));
  int64_t site = map_get_int(&e->program->numbers, node->id);
  update_atomically(e, COMBINE_MIN, T_U32, e->fault, constant_bits(e, T_U32, 1, (uint64_t)site));
  LLVMBuildBr(e->builder, done);
  enter_block(e, done);
}

Value build_faulted(Emitter *e) {
  Value word = LLVMBuildLoad2(e->builder, llvm_type(e, T_U32, 1), e->fault, "");
  LLVMSetOrdering(word, LLVMAtomicOrderingMonotonic);
  return LLVMBuildICmp(e->builder, LLVMIntNE, word, constant_bits(e, T_U32, 1, KILN_NO_FAULT), "");
}
