// The counters through which the groups of a resident stage wait for each other.
#include "backends/spirv/emitter.h"

static const uint32_t SEMANTICS[] = {
    [ORDER_RELAXED] = SpvMemorySemanticsMaskNone,
    [ORDER_ACQUIRE] = SpvMemorySemanticsAcquireMask | SpvMemorySemanticsMakeVisibleMask |
                      SpvMemorySemanticsUniformMemoryMask,
    [ORDER_RELEASE] = SpvMemorySemanticsReleaseMask | SpvMemorySemanticsMakeAvailableMask |
                      SpvMemorySemanticsUniformMemoryMask,
};

Id emit_counter_access(Emitter *e, Node *node) {
  Module *m = e->module;
  Node *offset = node->args[1];
  Id place = resize_integer(e, T_U64, offset->type, scalar_of(e, offset));
  Id bytes = emit(e, SpvOpIMul, T_U64, WORDS(place, constant(m, T_U64, sizeof(uint32_t))));
  Id address = emit(e, SpvOpIAdd, T_U64, WORDS(scalar_of(e, node->args[0]), bytes));
  Id pointer = global_pointer(e, T_U32, emit_load_base(e, address), 0, false);
  Id scope = word_constant(m, SpvScopeQueueFamily);
  Id semantics = word_constant(m, SEMANTICS[node->kind]);
  e->touched_global = true; // the barrier beside it must pass on what it orders
  if (node->op == OP_OBSERVE)
    return emit(e, SpvOpAtomicLoad, T_U32, WORDS(pointer, scope, semantics));
  Id amount = scalar_of(e, node->args[2]);
  return emit(e, SpvOpAtomicIAdd, T_U32, WORDS(pointer, scope, semantics, amount));
}
