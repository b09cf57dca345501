// Assembles an artifact. One host module gets every variant's plans, the CPU stages and the
// tables. A CUDA variant's stages are compiled first, in a module of their own, and go in as PTX.

#include "backends/llvm/resident.h"
#include "ir/walk.h"
#include <llvm-c/Object.h>
#include <string.h>

static void count_arguments(Arena *arena, Program *program, Node *plan) {
  Nodes launches = nodes_with_op(arena, plan, OP_LAUNCH);
  FOR_EACH (launch, launches)
    program->arg_counts[map_get_int(&program->numbers, (*launch)->args[0]->id)] =
        args_from(*launch, 3).count;
}

Program number_program(Arena *arena, const Variant *variant) {
  const Kernel *kernel = variant->kernel;
  if (kernel->level != LEVEL_LANE) bug("llvm", "'%s' has not been lowered", kernel->name);
  Program program = {variant->target,  kernel,           stages_of(kernel),
                     sites_of(kernel), {.arena = arena}, NULL};
  for (int n = 0; n < program.stages.count; n++)
    map_put_int(&program.numbers, program.stages.items[n]->id, n);
  for (int n = 0; n < program.sites.count; n++)
    map_put_int(&program.numbers, program.sites.items[n]->id, n);
  program.arg_counts = NEW(arena, int, program.stages.count);
  count_arguments(arena, &program, kernel->body);
  if (kernel->prepare) count_arguments(arena, &program, kernel->prepare);
  return program;
}

static BuiltVariant begin_variant(Arena *arena, const Variant *variant) {
  BuiltVariant built = {.program = number_program(arena, variant), .source = variant};
  built.stages = NEW(arena, BuiltStage, built.program.stages.count);
  for (int n = 0; n < built.program.stages.count; n++)
    built.stages[n].name = arena_printf(arena, "%s_stage%d", variant->kernel->name, n);
  return built;
}

static void add_cpu_stages(Unit *unit, BuiltVariant *built) {
  for (int n = 0; n < built->program.stages.count; n++)
    built->stages[n].run = emit_cpu_stage(unit, &built->program, n, built->stages[n].name);
}

static void add_gpu_stages(Unit *gpu, BuiltVariant *built) {
  for (int n = 0; n < built->program.stages.count; n++) {
    built->stages[n].shared_bytes = emit_gpu_stage(gpu, &built->program, n, built->stages[n].name);
    built->stages[n].needs = cuda_needs(gpu->arena, built->program.stages.items[n]);
  }
}

static void compile_ptx(Arena *arena, BuiltVariant *built) {
  Unit gpu = open_unit(arena, built->program.target);
  add_gpu_stages(&gpu, built);
  built->ptx = compile_unit(&gpu, LLVM_PTX);
  close_unit(&gpu);
}

static void adopt_stages(BuiltVariant *built, const StageCode *stages) {
  for (int n = 0; n < built->program.stages.count; n++)
    built->stages[n] = (BuiltStage){
        .name = stages[n].entry ? stages[n].entry : "main",
        .code = {(const char *)stages[n].words, stages[n].word_count * sizeof(uint32_t)},
        .shared_bytes = stages[n].shared_bytes,
        .needs = stages[n].needs,
    };
}

// The dot keeps the name apart from every exported one. LLVM keeps "llvm." for itself.
static Value add_plan(Unit *unit, const Program *program, Node *routine, const char *purpose) {
  if (!routine) return NULL;
  const char *kernel = strcmp(program->kernel->name, "llvm") ? program->kernel->name : "_llvm";
  return emit_plan(unit, program, routine, arena_printf(unit->arena, "%s.%s", kernel, purpose));
}

static BuiltVariant add_variant(Unit *unit, const Variant *variant) {
  BuiltVariant built = begin_variant(unit->arena, variant);
  switch (variant->target->backend) {
  case BACKEND_CPU: add_cpu_stages(unit, &built); break;
  case BACKEND_CUDA: compile_ptx(unit->arena, &built); break;
  case BACKEND_VULKAN: adopt_stages(&built, variant->stages); break;
  }
  built.prepare = add_plan(unit, &built.program, variant->kernel->prepare, "prepare");
  built.launch = add_plan(unit, &built.program, variant->kernel->body, "launch");
  return built;
}

// An alias, so that a library's list means its own kernels even if another has the same names.
static void export_as(Unit *unit, Value table, const char *name) {
  Value internal = LLVMGetNamedFunction(unit->module, name);
  if (internal) LLVMSetValueName2(internal, "", 0);
  LLVMAddAlias2(unit->module, LLVMGlobalGetValueType(table), 0, table, name);
}

static Value add_kernel(Unit *unit, const Artifact *artifact, Variants variants) {
  BuiltVariant *built = NEW(unit->arena, BuiltVariant, variants.count);
  for (int n = 0; n < variants.count; n++) built[n] = add_variant(unit, &variants.items[n]);
  for (int n = 0; n < variants.count; n++) attach_resident(unit, artifact, &built[n]);
  const Program *first = &built[0].program;
  Value shapes = add_plan(unit, first, first->kernel->shapes, "shapes");
  Value table = add_kernel_table(unit, built, variants.count, shapes);
  export_as(unit, table, arena_printf(unit->arena, "kiln_kernel_%s", first->kernel->name));
  return table;
}

static LlvmBytes compile_host(Arena *arena, const Artifact *artifact, LlvmOutput output) {
  Target baseline = baseline_cpu(arena, artifact->triple);
  Unit unit = open_unit(arena, &baseline);
  unit.keeps_folders = artifact->keeps_folders;
  LLVMContextSetDiscardValueNames(unit.context, output == LLVM_OBJECT);
  int count = artifact->kernels.count;
  Value *tables = NEW(arena, Value, count);
  for (int n = 0; n < count; n++)
    tables[n] = add_kernel(&unit, artifact, artifact->kernels.items[n]);
  if (artifact->is_library)
    export_as(&unit, add_library_table(&unit, tables, count), "kiln_library");
  LlvmBytes bytes = compile_unit(&unit, output);
  close_unit(&unit);
  return bytes;
}

LlvmBytes llvm_emitted_source(Arena *arena, const Variant *variant) {
  Backend backend = variant->target->backend;
  Unit unit = open_unit(arena, backend == BACKEND_VULKAN ? NULL : variant->target);
  LLVMContextSetDiscardValueNames(unit.context, true);
  BuiltVariant built = begin_variant(arena, variant);
  if (backend == BACKEND_CPU) add_cpu_stages(&unit, &built);
  if (backend == BACKEND_CUDA) add_gpu_stages(&unit, &built);
  add_plan(&unit, &built.program, variant->kernel->prepare, "prepare");
  add_plan(&unit, &built.program, variant->kernel->body, "launch");
  LlvmBytes text = print_unit(&unit);
  close_unit(&unit);
  return text;
}

// Each kernel's first CUDA variant.
static Variants cuda_variants(Arena *arena, const Artifact *artifact) {
  Variants found = {0};
  FOR_EACH (variants, artifact->kernels) {
    FOR_EACH (variant, *variants) {
      if (variant->target->backend != BACKEND_CUDA) continue;
      PUSH(arena, found, *variant);
      break;
    }
  }
  return found;
}

static bool is_all_cuda(const Artifact *artifact) {
  FOR_EACH (variants, artifact->kernels)
    FOR_EACH (variant, *variants)
      if (variant->target->backend != BACKEND_CUDA) return false;
  return artifact->kernels.count > 0;
}

static LlvmBytes compile_gpu(Arena *arena, const Artifact *artifact, Variants variants,
                             LlvmOutput output) {
  Unit gpu = open_unit(arena, variants.items[0].target);
  FOR_EACH (variant, variants) {
    BuiltVariant built = begin_variant(arena, variant);
    add_gpu_stages(&gpu, &built);
  }
  emit_resident(&gpu, artifact, variants.items[0].target);
  LlvmBytes bytes = compile_unit(&gpu, output);
  close_unit(&gpu);
  return bytes;
}

// LLVM calls a library for any operation that the processor lacks. Users link with no such library,
// so a call that slips through is caught here, and not by their linker.
static void check_self_contained(LlvmBytes object) {
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRange(object.data, object.size, "kiln", false);
  char *error;
  LLVMBinaryRef binary = LLVMCreateBinary(buffer, NULL, &error);
  if (!binary) bug("llvm", "%s", error);
  LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(binary);
  LLVMSymbolIteratorRef symbol = LLVMObjectFileCopySymbolIterator(binary);
  for (; !LLVMObjectFileIsSymbolIteratorAtEnd(binary, symbol); LLVMMoveToNextSymbol(symbol)) {
    LLVMMoveToContainingSection(section, symbol);
    const char *name = LLVMGetSymbolName(symbol);
    if (LLVMObjectFileIsSectionIteratorAtEnd(binary, section) && strcmp(name, MODULE_NAME) != 0)
      bug("llvm", "the object would need '%s' from a library", name);
  }
  LLVMDisposeSymbolIterator(symbol);
  LLVMDisposeSectionIterator(section);
  LLVMDisposeBinary(binary);
  LLVMDisposeMemoryBuffer(buffer);
}

bool llvm_emit(Arena *arena, const Artifact *artifact, LlvmOutput output, Diags *diags,
               LlvmBytes *out) {
  if (output == LLVM_PTX || (output == LLVM_TEXT && is_all_cuda(artifact))) {
    Variants variants = cuda_variants(arena, artifact);
    if (!variants.count) {
      diag_error(diags, (Loc){0}, "there is no PTX without '--target cuda'");
      return false;
    }
    *out = compile_gpu(arena, artifact, variants, output);
    return true;
  }
  *out = compile_host(arena, artifact, output);
  if (output == LLVM_OBJECT) check_self_contained(*out);
  return true;
}
