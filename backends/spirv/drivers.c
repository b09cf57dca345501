// Defences against drivers that are silently wrong or crash. Those for lavapipe, Mesa's software
// driver, mostly hang on a specialisation constant, so any other driver's compiler removes them.
#include "backends/spirv/emitter.h"
#include "runtime/vulkan/shader_abi.h"
#include <stddef.h>

static Id on_lavapipe(Module *m) {
  if (m->on_lavapipe) return m->on_lavapipe;
  Id type = type_id(m, T_BOOL);
  Id id = m->on_lavapipe = new_id(m);
  add_to_section(m, SECTION_GLOBALS, SpvOpSpecConstantFalse, WORDS(type, id));
  add_to_section(m, SECTION_DECORATIONS, SpvOpDecorate,
                 WORDS(id, SpvDecorationSpecId, KILN_SPEC_ON_LAVAPIPE));
  add_name(m, id, "on_lavapipe");
  return id;
}

// A u32 that the driver's compiler cannot know. It comes from the dispatch's height, which is 1.
static Id hidden_number(Emitter *e, uint32_t number) {
  Id height = load_axis(e, SpvBuiltInNumWorkgroups, 1);
  return emit(e, SpvOpIAdd, T_U32, WORDS(height, word_constant(e->module, number - 1)));
}

// The same integer, or bits of an f16, with nothing known of it.
static Id hidden(Emitter *e, Type type, Id value) {
  Id zero = emit(e, SpvOpUConvert, type, WORDS(hidden_number(e, 0)));
  return emit(e, SpvOpBitwiseXor, type, WORDS(value, zero));
}

static bool is_wide(const Node *node) {
  return is_integer(node->type) && type_bytes(node->type) == 8;
}

// NVIDIA's driver 580 turns a 64-bit product with `x & 1` into a choice, and makes that by
// comparing with a zero whose upper half is undefined.
Id hide_result(Emitter *e, const Node *node, Id value) {
  bool is_bit = is_wide(node) && node->range.lo >= 0 && node->range.hi <= 1;
  return is_bit ? hidden(e, node->type, value) : value;
}

// The same driver may find `x % 3 - 1 >= 0` true of every 64-bit x, if it can see the constant. And
// it takes an f32 through f16 and back without rounding it.
Id hide_operand(Emitter *e, const Node *user, const Node *operand, Id value) {
  bool is_ordered = user->op == OP_LT || user->op == OP_LE;
  bool is_bound = is_ordered && is_wide(operand) && operand->op == OP_CONST;
  bool is_widened = user->op == OP_CAST && operand->type == T_F16;
  return is_bound || is_widened ? hidden(e, operand->type, value) : value;
}

// Where it can see a zero, lavapipe takes x * 0 and 0 / x for zero and x / 0 for undefined.
Id emit_float_zero(Emitter *e, Type type) {
  Id unknown = emit(e, SpvOpConvertUToF, type, WORDS(hidden_number(e, 0)));
  Id plain = constant(e->module, type, 0);
  return emit(e, SpvOpSelect, type, WORDS(on_lavapipe(e->module), unknown, plain));
}

// Lavapipe orders an i64 wrongly against any constant, one that it has folded too, if it can see
// that the i64 was extended from an i32.
Id emit_sign_extension(Emitter *e, Id word) {
  Id plain = emit(e, SpvOpSConvert, T_I64, WORDS(word));
  Id unknown = hidden(e, T_I64, plain);
  return emit(e, SpvOpSelect, T_I64, WORDS(on_lavapipe(e->module), unknown, plain));
}

// Lavapipe may run a branch or a loop's body for no thread at all, and then still makes the loads
// whose address is the same for every thread. So each address is made to look like a thread's own.
Id emit_load_base(Emitter *e, Id address) {
  Id thread = load_axis(e, SpvBuiltInLocalInvocationId, 0);
  Id zero = emit(e, SpvOpBitwiseAnd, T_U32, WORDS(thread, hidden_number(e, 0)));
  Id own = emit(e, SpvOpIAdd, T_U64, WORDS(address, resize_integer(e, T_U64, T_U32, zero)));
  return emit(e, SpvOpSelect, T_U64, WORDS(on_lavapipe(e->module), own, address));
}

// In a group of one, lavapipe knows the thread's number, and runs loops for the idle lanes beside
// it too, which load zeros and may never leave. So on every driver a second invocation stands by.
uint32_t group_width(const Emitter *e) {
  return e->routine->imm == 1 && !e->has_barrier && !e->uses_subgroups ? 2
                                                                       : (uint32_t)e->routine->imm;
}

Id emit_is_thread(Emitter *e) {
  Id thread = load_axis(e, SpvBuiltInLocalInvocationId, 0);
  return emit(e, SpvOpULessThan, T_BOOL,
              WORDS(thread, hidden_number(e, (uint32_t)e->routine->imm)));
}

// Lavapipe gives a shader one budget of 65,535 rounds for all its loops. Once that is spent, every
// loop ends after a single round. So the shader ends with a loop of two rounds, and tests the count
// afterwards: if any loop was cut short, this one is too.
void emit_loop_probe(Emitter *e) {
  Module *m = e->module;
  Branch branch = begin_then(e, on_lavapipe(m));
  Id rounds = hidden_number(e, 2);
  Loop loop = begin_counting(e, T_U32, word_constant(m, 0), rounds);
  end_counting(e, &loop, word_constant(m, 1));
  Id cut = emit(e, SpvOpINotEqual, T_BOOL, WORDS(loop.value, rounds));
  report_if(e, cut, SpvOpAtomicUMax, offsetof(KilnShaderStatus, loop_cut), 1);
  end_branch(e, &branch);
}
