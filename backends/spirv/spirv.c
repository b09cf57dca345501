// Gathers a kernel's stages into modules, and has SPIRV-Tools validate and disassemble them.
#include "backends/spirv/spirv.h"
#include "backends/spirv/emitter.h"
#include <spirv-tools/libspirv.h>

const char *spirv_tools_version(void) { return spvSoftwareVersionString(); }
const char *spirv_vulkan_version(void) { return "1.2"; }

static Map number_sites(Arena *arena, const Kernel *kernel) {
  Map numbers = {.arena = arena};
  Nodes sites = sites_of(kernel);
  for (int i = 0; i < sites.count; i++) map_put_int(&numbers, sites.items[i]->id, i);
  return numbers;
}

static const char *entry_name(Arena *arena, const Kernel *kernel, int stage) {
  return arena_printf(arena, "%s_stage%d", kernel->name, stage);
}

static void validate(spv_target_env environment, Words binary, const char *name) {
  spv_context context = spvContextCreate(environment);
  spv_validator_options options = spvValidatorOptionsCreate();
  spvValidatorOptionsSetFriendlyNames(options, false); // naming every id is slow
  spv_const_binary_t code = {binary.items, (size_t)binary.count};
  spv_diagnostic diagnostic = NULL;
  if (spvValidateWithOptions(context, options, &code, &diagnostic) != SPV_SUCCESS)
    bug("spirv", "%s is not valid: %s", name, diagnostic ? diagnostic->error : "no reason given");
  spvDiagnosticDestroy(diagnostic);
  spvValidatorOptionsDestroy(options);
  spvContextDestroy(context);
}

// Finishes the module, and copies its words out of the arena that it was built in.
static void take_words(Arena *arena, Module *module, SpirvModule *out) {
  Words binary = finish_module(module);
  bool is_library = !module->sections[SECTION_ENTRIES].count; // which Vulkan does not have
  validate(is_library ? SPV_ENV_UNIVERSAL_1_5 : SPV_ENV_VULKAN_1_2, binary,
           out->name ? out->name : "the module");
  out->words = arena_copy(arena, binary.items, sizeof(uint32_t) * (size_t)binary.count);
  out->word_count = binary.count;
}

SpirvModules spirv_compile_stages(Arena *arena, const Kernel *kernel) {
  Map sites = number_sites(arena, kernel);
  Nodes stages = stages_of(kernel);
  SpirvModules modules = {0};
  for (int i = 0; i < stages.count; i++) {
    Arena scratch = {0};
    Module module = new_module(&scratch);
    SpirvModule stage = emit_stage(&module, stages.items[i], entry_name(arena, kernel, i), &sites);
    take_words(arena, &module, &stage);
    PUSH(arena, modules, stage);
    arena_free(&scratch);
  }
  return modules;
}

SpirvModule spirv_compile_whole(Arena *arena, Kernels kernels) {
  Arena scratch = {0};
  Module module = new_module(&scratch);
  FOR_EACH (kernel, kernels) {
    Map sites = number_sites(&scratch, *kernel);
    Nodes stages = stages_of(*kernel);
    for (int i = 0; i < stages.count; i++)
      emit_stage(&module, stages.items[i], entry_name(&scratch, *kernel, i), &sites);
  }
  SpirvModule whole = {.needs = (int32_t)module.all_needs};
  take_words(arena, &module, &whole);
  arena_free(&scratch);
  return whole;
}

const char *spirv_disassemble(Arena *arena, const SpirvModule *module) {
  spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_2);
  spv_text text = NULL;
  uint32_t options = SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES;
  if (spvBinaryToText(context, module->words, (size_t)module->word_count, options, &text, NULL))
    bug("spirv", "a valid module cannot be disassembled");
  const char *copy = arena_strndup(arena, text->str, text->length);
  spvTextDestroy(text);
  spvContextDestroy(context);
  return copy;
}
