// A shader's dealings with what is around it: its arguments, its place in the dispatch and in its
// subgroup, and the status that it reports. runtime/vulkan/shader_abi.h is the contract.
#include "backends/spirv/emitter.h"
#include "runtime/abi.h"
#include "runtime/vulkan/shader_abi.h"
#include <stddef.h>

static Id load_slot(Emitter *e, int slot) {
  Module *m = e->module;
  Id u64 = type_id(m, T_U64);
  if (!e->push_constants)
    e->push_constants = global_variable(e, SpvStorageClassPushConstant,
                                        block_type(m, u64, KILN_SLOT_COUNT, 8, false));
  Id type = pointer_type(m, SpvStorageClassPushConstant, u64);
  Id pointer =
      emit_typed(e, SpvOpAccessChain, type, WORDS(e->push_constants, word_constant(m, slot)));
  return emit(e, SpvOpLoad, T_U64, WORDS(pointer));
}

// A built-in of `count` 32-bit words.
static Id load_builtin(Emitter *e, SpvBuiltIn builtin, int count) {
  Id type = vector_type(e->module, T_U32, count);
  Id variable = (Id)map_get_int(&e->builtins, builtin);
  if (!variable) {
    variable = global_variable(e, SpvStorageClassInput, type);
    add_to_section(e->module, SECTION_DECORATIONS, SpvOpDecorate,
                   WORDS(variable, SpvDecorationBuiltIn, builtin));
    map_put_int(&e->builtins, builtin, variable);
  }
  return emit_typed(e, SpvOpLoad, type, WORDS(variable));
}

Id load_axis(Emitter *e, SpvBuiltIn builtin, int axis) {
  return emit(e, SpvOpCompositeExtract, T_U32, WORDS(load_builtin(e, builtin, 3), axis));
}

static Id load_argument(Emitter *e, int number) {
  if (number >= e->arg_count) e->arg_count = number + 1;
  if (number < KILN_PUSHED_ARGS) return load_slot(e, KILN_SLOT_ARGS + number);
  int64_t displacement = INT64_C(8) * (number - KILN_PUSHED_ARGS);
  Id pointer = global_pointer(e, T_U64, load_slot(e, KILN_SLOT_SPILL), displacement, true);
  return emit(e, SpvOpLoad, T_U64, WORDS(pointer, SpvMemoryAccessAlignedMask, 8));
}

Id emit_param(Emitter *e, const Node *param) {
  Id slot = load_argument(e, (int)param->imm);
  Id bits = resize_integer(e, unsigned_type(type_bytes(param->type)), T_U64, slot);
  return from_bits(e, param->type, bits);
}

Id emit_task(Emitter *e) {
  Id group = resize_integer(e, T_U64, T_U32, load_axis(e, SpvBuiltInWorkgroupId, 0));
  return emit(e, SpvOpIAdd, T_U64, WORDS(load_slot(e, KILN_SLOT_FIRST_TASK), group));
}

Id emit_subgroup(Emitter *e) { return load_builtin(e, SpvBuiltInSubgroupSize, 1); }

// Vulkan does not say which invocations share a subgroup, so a stage that can tell counts by them.
Id emit_thread(Emitter *e) {
  if (!e->uses_subgroups) return load_builtin(e, SpvBuiltInLocalInvocationIndex, 1);
  Id subgroup = load_builtin(e, SpvBuiltInSubgroupId, 1);
  Id first = emit(e, SpvOpIMul, T_U32, WORDS(subgroup, emit_subgroup(e)));
  Id place = load_builtin(e, SpvBuiltInSubgroupLocalInvocationId, 1);
  return emit(e, SpvOpIAdd, T_U32, WORDS(first, place));
}

static Id shuffle_word(Emitter *e, Id word, Id distance) {
  Id scope = word_constant(e->module, SpvScopeSubgroup);
  return emit(e, SpvOpGroupNonUniformShuffleXor, T_U32, WORDS(scope, word, distance));
}

// Only 32-bit words are shuffled, since other widths are an optional feature.
Id emit_shuffle(Emitter *e, Node *shuffle) {
  e->module->needs |= KILN_NEEDS_SHUFFLE;
  Type type = shuffle->args[0]->type, held = unsigned_type(type_bytes(type));
  Id bits = to_bits(e, type, scalar_of(e, shuffle->args[0]));
  Node *by = shuffle->args[1];
  Id distance = is_const(by) ? word_constant(e->module, (uint32_t)by->imm)
                             : resize_integer(e, T_U32, by->type, scalar_of(e, by));
  if (held != T_U64) {
    Id word = shuffle_word(e, resize_integer(e, T_U32, held, bits), distance);
    return from_bits(e, type, resize_integer(e, held, T_U32, word));
  }
  Id pair_type = vector_type(e->module, T_U32, 2);
  Id pair = emit_typed(e, SpvOpBitcast, pair_type, WORDS(bits));
  Id halves[2];
  for (int i = 0; i < 2; i++)
    halves[i] = shuffle_word(e, emit(e, SpvOpCompositeExtract, T_U32, WORDS(pair, i)), distance);
  pair = emit_typed(e, SpvOpCompositeConstruct, pair_type, WORDS(halves[0], halves[1]));
  return emit(e, SpvOpBitcast, type, WORDS(pair));
}

Id emit_clock(Emitter *e) {
  e->module->needs |= KILN_NEEDS_CLOCK;
  return emit(e, SpvOpReadClockKHR, T_U64, WORDS(word_constant(e->module, SpvScopeDevice)));
}

static Id update_status(Emitter *e, SpvOp op, size_t field, uint32_t value) {
  Module *m = e->module;
  Id word = global_pointer(e, T_U32, load_slot(e, KILN_SLOT_STATUS), (int64_t)field, false);
  Id scope = word_constant(m, SpvScopeQueueFamily);
  Id relaxed = word_constant(m, SpvMemorySemanticsMaskNone);
  return emit(e, op, T_U32, WORDS(word, scope, relaxed, word_constant(m, value)));
}

void report_if(Emitter *e, Id condition, SpvOp op, size_t field, uint32_t value) {
  Branch branch = begin_then(e, condition);
  update_status(e, op, field, value);
  end_branch(e, &branch);
}

Id emit_faulted(Emitter *e) {
  Id site = update_status(e, SpvOpAtomicUMin, offsetof(KilnShaderStatus, fault), KILN_NO_FAULT);
  return emit(e, SpvOpINotEqual, T_BOOL, WORDS(site, word_constant(e->module, KILN_NO_FAULT)));
}

void emit_fault(Emitter *e, Node *fault) {
  Id condition = combine_lanes(e, SpvOpLogicalOr, value_of(e, fault->args[0]));
  report_if(e, condition, SpvOpAtomicUMin, offsetof(KilnShaderStatus, fault),
            (uint32_t)map_get_int(e->sites, fault->id));
}
