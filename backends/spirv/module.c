// Builds the sections of a SPIR-V module, declares types and constants once each, and derives the
// module's capabilities from what its stages turned out to need.
#include "backends/spirv/module.h"
#include "runtime/vulkan/shader_abi.h"
#include <string.h>

enum { SPIRV_1_5 = 0x10500, ALWAYS = 0 };

enum {
  ANY_FLOAT = KILN_NEEDS_FLOAT16 | KILN_NEEDS_FLOAT32 | KILN_NEEDS_FLOAT64,
  ANY_ATOMIC_ADD_F32 = KILN_NEEDS_ATOMIC_ADD_F32 | KILN_NEEDS_SHARED_ATOMIC_ADD_F32,
  ANY_ATOMIC_ADD_F64 = KILN_NEEDS_ATOMIC_ADD_F64 | KILN_NEEDS_SHARED_ATOMIC_ADD_F64,
};

static const struct {
  SpvCapability capability;
  unsigned needs; // any of these
} capabilities[] = {
    {SpvCapabilityShader, ALWAYS},
    {SpvCapabilityInt64, ALWAYS},
    {SpvCapabilityPhysicalStorageBufferAddresses, ALWAYS},
    {SpvCapabilityVulkanMemoryModel, ALWAYS},
    {SpvCapabilityInt8, KILN_NEEDS_INT8},
    {SpvCapabilityInt16, KILN_NEEDS_INT16},
    {SpvCapabilityStorageBuffer8BitAccess, KILN_NEEDS_STORAGE8},
    {SpvCapabilityStorageBuffer16BitAccess, KILN_NEEDS_STORAGE16},
    {SpvCapabilityFloat16, KILN_NEEDS_FLOAT16},
    {SpvCapabilityFloat64, KILN_NEEDS_FLOAT64},
    {SpvCapabilitySignedZeroInfNanPreserve, ANY_FLOAT},
    {SpvCapabilityRoundingModeRTE, ANY_FLOAT},
    {SpvCapabilityGroupNonUniform, KILN_NEEDS_SUBGROUPS},
    {SpvCapabilityGroupNonUniformShuffle, KILN_NEEDS_SHUFFLE},
    {SpvCapabilityShaderClockKHR, KILN_NEEDS_CLOCK},
    {SpvCapabilityInt64Atomics, KILN_NEEDS_ATOMIC64 | KILN_NEEDS_SHARED_ATOMIC64},
    {SpvCapabilityAtomicFloat32AddEXT, ANY_ATOMIC_ADD_F32},
    {SpvCapabilityAtomicFloat64AddEXT, ANY_ATOMIC_ADD_F64},
#ifdef KILN_HAS_COOPERATIVE_MATRICES
    {SpvCapabilityCooperativeMatrixKHR, KILN_NEEDS_MATRICES},
    {SpvCapabilityGroupNonUniformVote, KILN_NEEDS_MATRIX16},
    {SpvCapabilityBFloat16TypeKHR, KILN_NEEDS_MATRIX_BF16},
    {SpvCapabilityBFloat16CooperativeMatrixKHR, KILN_NEEDS_MATRIX_BF16},
#endif
};

static const struct {
  const char *name;
  unsigned needs; // any of these
} extensions[] = {
    {"SPV_EXT_shader_atomic_float_add", ANY_ATOMIC_ADD_F32 | ANY_ATOMIC_ADD_F64},
    {"SPV_KHR_shader_clock", KILN_NEEDS_CLOCK},
    {"SPV_KHR_cooperative_matrix", KILN_NEEDS_MATRICES},
    {"SPV_KHR_bfloat16", KILN_NEEDS_MATRIX_BF16},
};

Module new_module(Arena *arena) {
  return (Module){.arena = arena, .declared = {.arena = arena}, .last_id = 1, .glsl = 1};
}

Id new_id(Module *m) { return ++m->last_id; }

void append_words(Module *m, Words *to, Words words) {
  FOR_EACH (word, words) PUSH(m->arena, *to, *word);
}

// A string ends in NUL, and fills each word from its low byte up.
void append_text(Module *m, Words *to, const char *text) {
  size_t length = strlen(text);
  for (size_t start = 0; start <= length; start += 4) {
    uint32_t word = 0;
    for (size_t i = start; i < start + 4 && i < length; i++)
      word |= (uint32_t)(unsigned char)text[i] << (8 * (i - start));
    PUSH(m->arena, *to, word);
  }
}

void append_instruction(Module *m, Words *to, SpvOp op, Words operands) {
  PUSH(m->arena, *to, (uint32_t)(operands.count + 1) << SpvWordCountShift | op);
  append_words(m, to, operands);
}

void add_to_section(Module *m, Section section, SpvOp op, Words operands) {
  append_instruction(m, &m->sections[section], op, operands);
}

static void add_with_text(Module *m, Section section, SpvOp op, Words first, const char *text) {
  Words operands = {0};
  append_words(m, &operands, first);
  append_text(m, &operands, text);
  add_to_section(m, section, op, operands);
}

void add_name(Module *m, Id id, const char *name) {
  add_with_text(m, SECTION_NAMES, SpvOpName, WORDS(id), name);
}

typedef struct {
  SpvOp op;
  Words key;
  Id id; // zero until it is declared
} Declaration;

static Declaration *find_declaration(Module *m, SpvOp op, Words key) {
  size_t bytes = sizeof(uint32_t) * (size_t)key.count;
  uint64_t hash = op;
  FOR_EACH (word, key) hash = hash_mix(hash, *word);
  for (Declaration *old; (old = map_get(&m->declared, hash)); hash++)
    if (old->op == op && old->key.count == key.count &&
        (!bytes || !memcmp(old->key.items, key.items, bytes)))
      return old;

  Declaration *fresh = NEW(m->arena, Declaration, 1);
  fresh->op = op;
  append_words(m, &fresh->key, key);
  map_put(&m->declared, hash, fresh);
  return fresh;
}

static Id add_type(Module *m, SpvOp op, Words operands) {
  Id id = new_id(m);
  Words words = {0};
  PUSH(m->arena, words, id);
  append_words(m, &words, operands);
  add_to_section(m, SECTION_GLOBALS, op, words);
  return id;
}

Id plain_type(Module *m, SpvOp op, Words operands) {
  Declaration *type = find_declaration(m, op, operands);
  if (!type->id) type->id = add_type(m, op, operands);
  return type->id;
}

Id type_id(Module *m, Type type) {
  uint32_t bits = 8 * (uint32_t)type_bytes(type);
  if (type == T_VOID) return plain_type(m, SpvOpTypeVoid, NO_WORDS);
  if (type == T_BOOL) return plain_type(m, SpvOpTypeBool, NO_WORDS);
  if (type == T_F32 || type == T_F64) {
    m->needs |= type == T_F32 ? KILN_NEEDS_FLOAT32 : KILN_NEEDS_FLOAT64;
    return plain_type(m, SpvOpTypeFloat, WORDS(bits));
  }
  if (bits == 8) m->needs |= KILN_NEEDS_INT8;
  if (bits == 16) m->needs |= KILN_NEEDS_INT16;
  return plain_type(m, SpvOpTypeInt, WORDS(bits, 0));
}

Id half_type(Module *m) {
  m->needs |= KILN_NEEDS_FLOAT16;
  return plain_type(m, SpvOpTypeFloat, WORDS(16));
}

Id vector_type(Module *m, Type type, int count) {
  Id component = type_id(m, type);
  return count == 1 ? component : plain_type(m, SpvOpTypeVector, WORDS(component, count));
}

Id pointer_type(Module *m, SpvStorageClass storage, Id pointee) {
  return plain_type(m, SpvOpTypePointer, WORDS(storage, pointee));
}

Id block_type(Module *m, Id member, int count, int bytes, bool readonly) {
  Declaration *type = find_declaration(m, SpvOpTypeStruct, WORDS(member, count, readonly));
  if (type->id) return type->id;
  Words members = {0};
  for (int i = 0; i < count; i++) PUSH(m->arena, members, member);
  Id id = type->id = add_type(m, SpvOpTypeStruct, members);
  add_to_section(m, SECTION_DECORATIONS, SpvOpDecorate, WORDS(id, SpvDecorationBlock));
  for (int i = 0; i < count; i++) {
    add_to_section(m, SECTION_DECORATIONS, SpvOpMemberDecorate,
                   WORDS(id, i, SpvDecorationOffset, i * bytes));
    if (readonly)
      add_to_section(m, SECTION_DECORATIONS, SpvOpMemberDecorate,
                     WORDS(id, i, SpvDecorationNonWritable));
  }
  return id;
}

Id constant(Module *m, Type type, uint64_t bits) {
  int bytes = type_bytes(type);
  if (bytes < 8) bits &= (UINT64_C(1) << 8 * bytes) - 1;
  Id held = type_id(m, type);
  uint32_t low = (uint32_t)bits, high = (uint32_t)(bits >> 32);
  Declaration *known = find_declaration(m, SpvOpConstant, WORDS(held, low, high));
  if (known->id) return known->id;

  Id id = known->id = new_id(m);
  if (type == T_BOOL)
    add_to_section(m, SECTION_GLOBALS, bits ? SpvOpConstantTrue : SpvOpConstantFalse,
                   WORDS(held, id));
  else
    add_to_section(m, SECTION_GLOBALS, SpvOpConstant,
                   bytes == 8 ? WORDS(held, id, low, high) : WORDS(held, id, low));
  return id;
}

Id word_constant(Module *m, uint32_t value) { return constant(m, T_U32, value); }

static void add_preamble(Module *m) {
  for (int i = 0; i < COUNT_OF(capabilities); i++)
    if (capabilities[i].needs == ALWAYS || capabilities[i].needs & m->all_needs)
      add_to_section(m, SECTION_PREAMBLE, SpvOpCapability, WORDS(capabilities[i].capability));
  for (int i = 0; i < COUNT_OF(extensions); i++)
    if (extensions[i].needs & m->all_needs)
      add_with_text(m, SECTION_PREAMBLE, SpvOpExtension, NO_WORDS, extensions[i].name);
  // Only a library may have no entry point, as the module of a kernel with nothing to do has.
  if (!m->sections[SECTION_ENTRIES].count)
    add_to_section(m, SECTION_PREAMBLE, SpvOpCapability, WORDS(SpvCapabilityLinkage));
  add_with_text(m, SECTION_PREAMBLE, SpvOpExtInstImport, WORDS(m->glsl), "GLSL.std.450");
  add_to_section(m, SECTION_PREAMBLE, SpvOpMemoryModel,
                 WORDS(SpvAddressingModelPhysicalStorageBuffer64, SpvMemoryModelVulkan));
}

Words finish_module(Module *m) {
  add_preamble(m);
  Words binary = {0};
  append_words(m, &binary, WORDS(SpvMagicNumber, SPIRV_1_5, 0, m->last_id + 1, 0));
  for (Section section = 0; section < SECTION_COUNT; section++)
    append_words(m, &binary, m->sections[section]);
  return binary;
}
