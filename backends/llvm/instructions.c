// The instructions of ir/instructions.def, as inline PTX.

#include "backends/llvm/emitter.h"
#include <stdlib.h>
#include <string.h>

// In a template, `*` is the variables, `#n` input n, `+n` the inputs from n on, `^` the 16-bit
// type, `<` and `>` the types of the left and right bytes, `~` twice the number of variables, and
// `!` the node's `imm`.
#define MAP_FIELD(field, bits) "tensormap.replace.tile." field ".global.b1024.b" #bits " [#0], "
#define KEEPS(input) "{ .reg .pred keeps; setp.ne.b32 keeps, " input ", 0; "
#define WIDE "wgmma.mma_async.sync.aligned.m64n~k16.f32.^.^ {*}, "

static const struct {
  const char *text;
  bool only_writes; // its variables
  bool is_pure;
} templates[] = {
    [INSTRUCTION_ADDRESS] = {"mov.u32 *, #0;", true, true},
    [INSTRUCTION_PACK] = {"cvt.rn.^x2.f32 *, #1, #0;", true, true},
    [INSTRUCTION_FOLLOW] = {"griddepcontrol.wait; griddepcontrol.launch_dependents;"},
    [INSTRUCTION_COPY] = {"cp.async.cg.shared.global [#0], [#1], 16, #2;"},
    [INSTRUCTION_COPY_COMMIT] = {"cp.async.commit_group;"},
    [INSTRUCTION_COPY_WAIT] = {"cp.async.wait_group #0;"},
    [INSTRUCTION_FRAGMENTS] = {"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {*}, [#0];", true},
    [INSTRUCTION_FRAGMENTS_T] = {"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {*}, [#0];", true},
    [INSTRUCTION_MULTIPLY] =
        {"mma.sync.aligned.m16n8k16.row.col.f32.^.^.f32 {*}, {#0, #1, #2, #3}, {#4, #5}, {*};"},
    [INSTRUCTION_MULTIPLY_BYTES] =
        {"mma.sync.aligned.m16n8k32.row.col.s32.<.>.s32 {*}, {#0, #1, #2, #3}, {#4, #5}, {*};"},
    [INSTRUCTION_WIDE_FENCE] = {"wgmma.fence.sync.aligned;"},
    [INSTRUCTION_WIDE_MULTIPLY] = {KEEPS("#2") WIDE "#0, #1, keeps, 1, 1, #3, #4; }"},
    [INSTRUCTION_WIDE_MULTIPLY_HELD] = {KEEPS("#5") WIDE
                                        "{#0, #1, #2, #3}, #4, keeps, 1, 1, #6; }"},
    [INSTRUCTION_WIDE_MULTIPLY_BYTES] = {KEEPS(
        "#2") "wgmma.mma_async.sync.aligned.m64n~k32.s32.<.> {*}, #0, #1, keeps; }"},
    [INSTRUCTION_WIDE_COMMIT] = {"wgmma.commit_group.sync.aligned;"},
    [INSTRUCTION_WIDE_WAIT] = {"wgmma.wait_group.sync.aligned #0;"},
    // The map starts as zeros. Its elements are plain bytes or 16-bit words, and it swizzles the
    // rows of its boxes, which are 128 bytes.
    [INSTRUCTION_MAP_START] =
        {MAP_FIELD("global_address", 64) "#1; " MAP_FIELD("rank", 32) "#2; " MAP_FIELD(
            "elemtype", 32) "#3; " MAP_FIELD("interleave_layout",
                                             32) "0; " MAP_FIELD("swizzle_mode",
                                                                 32) "3; " MAP_FIELD("fill_mode",
                                                                                     32) "0;"},
    [INSTRUCTION_MAP_EXTENT] = {MAP_FIELD("global_dim", 32) "#1, #2; " MAP_FIELD(
        "box_dim", 32) "#1, #3; " MAP_FIELD("element_stride", 32) "#1, 1;"},
    [INSTRUCTION_MAP_STRIDE] = {MAP_FIELD("global_stride", 64) "#1, #2;"},
    [INSTRUCTION_MAP_RELEASE] = {"fence.proxy.tensormap::generic.release.gpu;"},
    [INSTRUCTION_MAP_ACQUIRE] = {"{ .reg .b64 map; cvta.global.u64 map, #0; "
                                 "fence.proxy.tensormap::generic.acquire.gpu [map], 128; }"},
    [INSTRUCTION_SIGNAL_START] =
        {"mbarrier.init.shared::cta.b64 [#0], 1; fence.proxy.async.shared::cta;"},
    [INSTRUCTION_SIGNAL_EXPECT] = {"mbarrier.arrive.expect_tx.shared::cta.b64 _, [#0], #1;"},
    [INSTRUCTION_SIGNAL_WAIT] =
        {"{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [#0], #1; "
         "@\\!done bra again; }"},
    [INSTRUCTION_COPY_BOX] =
        {"{ .reg .b64 map; cvta.global.u64 map, #1; cp.async.bulk.tensor.!d.shared::cluster.global."
         "mbarrier::complete_tx::bytes [#0], [map, {+3}], [#2]; }"},
};

// Prints arguments first..end. Constants stand in the text, and the rest are numbered in order.
static void print_operands(FILE *out, const Node *node, int first, int end) {
  for (int n = 0, number = 0; n < end;
       number += !is_const(node->args[n]) || is_float(node->args[n]->type), n++) {
    const Node *arg = node->args[n];
    if (n < first) continue;
    if (n > first) fputs(", ", out);
    if (is_const(arg) && !is_float(arg->type))
      fprintf(out, "%lld", (long long)arg->imm);
    else
      fprintf(out, "$%d", number);
  }
}

static char *fill_template(const Node *node, int variables) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) bug("llvm", "out of memory");
  for (const char *at = templates[node->kind].text; *at; at++) {
    int input = variables + at[1] - '0';
    switch (*at) {
    case '*': print_operands(out, node, 0, variables); break;
    case '#':
    case '+': print_operands(out, node, input, *at++ == '#' ? input + 1 : node->count); break;
    case '^': fputs(type_name((Type)node->imm), out); break;
    case '<':
    case '>': fputs(node->imm >> (*at == '>') & 1 ? "s8" : "u8", out); break;
    case '~': fprintf(out, "%d", 2 * variables); break;
    case '!': fprintf(out, "%d", (int)node->imm); break;
    case '\\': fputc(*++at, out); break;
    default: fputc(*at, out);
    }
  }
  fclose(out);
  return text;
}

static const char *register_class(const Node *arg) {
  return arg->op == OP_SHARED         ? "r"
         : arg->type == T_F32         ? "f"
         : type_bytes(arg->type) == 8 ? "l"
                                      : "r";
}

Value call_assembly(Emitter *e, Assembly a, Value *args, int count) {
  LLVMTypeRef *params = NEW(e->unit->arena, LLVMTypeRef, count);
  for (int n = 0; n < count; n++) params[n] = LLVMTypeOf(args[n]);
  LLVMTypeRef type = LLVMFunctionType(a.result, params, (unsigned)count, false);
  Value code = LLVMGetInlineAsm(type, a.text, strlen(a.text), a.constraints, strlen(a.constraints),
                                !a.is_pure, false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(e->builder, type, code, args, (unsigned)count, "");
}

void emit_instruction(Emitter *e, Node *node) {
  Arena *arena = e->unit->arena;
  LLVMTypeRef *results = NEW(arena, LLVMTypeRef, node->count);
  Value *args = NEW(arena, Value, node->count);
  char *constraints = NEW(arena, char, 12 * node->count + 16), *end = constraints;
  int variables = 0, count = 0;
  for (; variables < node->count && node->args[variables]->op == OP_VARIABLE; variables++) {
    results[variables] = llvm_type(e, node->args[variables]->type, 1);
    end += sprintf(end, "=%s,", register_class(node->args[variables]));
  }
  FOR_ARGS (arg, node, variables) {
    if (is_const(*arg) && !is_float((*arg)->type)) continue;
    Value value = value_for(e, *arg);
    args[count++] = (*arg)->op == OP_SHARED
                        ? LLVMBuildPtrToInt(e->builder, value, llvm_type(e, T_U32, 1), "")
                        : value;
    end += sprintf(end, "%s,", register_class(*arg));
  }
  for (int n = 0; n < variables && !templates[node->kind].only_writes; n++) {
    args[count++] = LLVMBuildLoad2(e->builder, results[n], variable_slot(e, node->args[n]), "");
    end += sprintf(end, "%d,", n);
  }
  bool has_effects = !templates[node->kind].is_pure;
  end += has_effects ? sprintf(end, "~{memory}") : -1;
  *end = '\0';
  LLVMTypeRef result = variables == 1 ? results[0] : llvm_type(e, T_VOID, 1);
  if (variables > 1)
    result =
        LLVMStructTypeInContext(LLVMGetTypeContext(result), results, (unsigned)variables, false);
  char *text = fill_template(node, variables);
  Value call = call_assembly(e, (Assembly){text, constraints, result, !has_effects}, args, count);
  free(text);
  if (has_effects)
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, known_attribute(e, "convergent", 0));
  for (int n = 0; n < variables; n++)
    LLVMBuildStore(e->builder,
                   variables == 1 ? call : LLVMBuildExtractValue(e->builder, call, (unsigned)n, ""),
                   variable_slot(e, node->args[n]));
}
