// `kiln compile`: writes an object or a shared library with its header, or one form for reading.
#include "tools/compile.h"

#include "backends/spirv/spirv.h"
#include "ir/print.h"
#include "tools/commands.h"
#include "tools/common/errors.h"
#include "tools/common/outputs.h"
#include "tools/depfile.h"
#include "tools/driver.h"
#include "tools/header.h"
#include "tools/model.h"
#include "tools/store/certificate.h"
#include "tools/targets.h"
#include "tools/vouch.h"
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
  Driver *driver;
  Artifact artifact;
  Outputs outputs;
  const char *product; // the last file opened, which is the main one
} Emission;

static Output *open_product(Emission *emission, const char *path) {
  emission->product = path;
  return open_output(&emission->outputs, path);
}

// ---- Forms for reading ----

static FILE *open_reading_form(Emission *emission) {
  const char *path = emission->driver->options->output;
  if (!path) return stdout;
  Output *output = open_product(emission, path);
  return output ? output->file : NULL;
}

static bool write_form(Emission *emission, const void *data, size_t bytes) {
  FILE *out = open_reading_form(emission);
  if (out) fwrite(data, 1, bytes, out);
  return out;
}

static bool emit_ir(Emission *emission) {
  FILE *out = open_reading_form(emission);
  if (out) print_kernels(out, emission->driver->spec.kernels);
  return out;
}

static bool emit_through_llvm(Emission *emission, LlvmOutput form) {
  Driver *driver = emission->driver;
  LlvmBytes text;
  return llvm_emit(driver->arena, &emission->artifact, form, &driver->diags, &text) &&
         write_form(emission, text.data, text.size);
}

static bool emit_llvm(Emission *emission) { return emit_through_llvm(emission, LLVM_TEXT); }
static bool emit_asm(Emission *emission) { return emit_through_llvm(emission, LLVM_ASSEMBLY); }
static bool emit_ptx(Emission *emission) { return emit_through_llvm(emission, LLVM_PTX); }

static SpirvModule whole_module(const Emission *emission) {
  Arena *arena = emission->driver->arena;
  Kernels lowered = {0};
  FOR_EACH (variants, emission->artifact.kernels) {
    PUSH(arena, lowered, arena_copy(arena, variants->items[0].kernel, sizeof(Kernel)));
  }
  return spirv_compile_whole(arena, lowered);
}

static bool emit_spirv(Emission *emission) {
  SpirvModule module = whole_module(emission);
  return write_form(emission, module.words, sizeof *module.words * (size_t)module.word_count);
}

static bool emit_spirv_text(Emission *emission) {
  SpirvModule module = whole_module(emission);
  const char *text = spirv_disassemble(emission->driver->arena, &module);
  return write_form(emission, text, strlen(text));
}

// ---- Forms for linking ----

// `-o out/f` and `-o out/f.o` both give "out/f", and `-o out/` names the files after the spec.
static const char *output_stem(const Driver *driver, const char *suffix) {
  const char *path = driver->options->output, *dot = strrchr(path, '.');
  if (path[strlen(path) - 1] == '/') {
    const char *name = basename(driver->options->file), *end = strrchr(name, '.');
    return arena_printf(driver->arena, "%s%.*s", path, (int)(end ? end - name : INT16_MAX), name);
  }
  if (!dot || strcmp(dot, suffix) != 0) return path;
  return arena_strndup(driver->arena, path, (size_t)(dot - path));
}

// A cross compiler is named for its triple.
static const char *linker_for(const Driver *driver) {
  const char *triple = driver->options->triple;
  bool is_foreign = triple && strncmp(triple, "x86_64", strlen("x86_64")) != 0;
  return is_foreign ? arena_printf(driver->arena, "%s-gcc", triple) : "cc";
}

static bool link_library(const char *linker, const char *object, const Output *library) {
  if (!library->temporary) return fail_in(library->path, "this is not a regular file");
  const char *words[] = {linker, "-shared", "-nostdlib", "-o", library->temporary, object, NULL};
  int status, error = run_writer(words, &status);
  if (error) {
    fail_with("cannot run the linker '%s': %s", linker, strerror(error));
    return suggest("install a C compiler, or use --emit obj and link it elsewhere");
  }
  if (WIFEXITED(status) && !WEXITSTATUS(status)) return true;
  return fail_in(library->path, "the linker '%s' failed", linker);
}

static bool emit_code(Emission *emission, const char *path) {
  Driver *driver = emission->driver;
  LlvmBytes object;
  if (!llvm_emit(driver->arena, &emission->artifact, LLVM_OBJECT, &driver->diags, &object))
    return false;
  Output *product = open_product(emission, path);
  if (!product) return false;
  if (!emission->artifact.is_library) {
    fwrite(object.data, 1, object.size, product->file);
    return true;
  }
  Output *scratch = open_scratch(&emission->outputs, product->path);
  if (!scratch) return false;
  fwrite(object.data, 1, object.size, scratch->file);
  return close_output(scratch) && close_output(product) &&
         link_library(linker_for(driver), scratch->temporary, product);
}

static bool emit_linkable(Emission *emission, const char *suffix) {
  Driver *driver = emission->driver;
  const char *stem = output_stem(driver, suffix);
  if (!write_model_weights(driver, &emission->outputs, stem)) return false;
  Output *header = open_product(emission, arena_printf(driver->arena, "%s.h", stem));
  if (!header) return false;
  write_header(header->file, driver->spec.kernels);
  return emit_code(emission, arena_printf(driver->arena, "%s%s", stem, suffix));
}

static bool emit_object(Emission *emission) { return emit_linkable(emission, ".o"); }

static bool emit_shared(Emission *emission) {
  emission->artifact.is_library = true;
  return emit_linkable(emission, ".so");
}

bool write_library(Driver *driver, Artifact artifact) {
  Emission emission = {driver, artifact, {driver->arena, driver->options->inputs}};
  return finish_outputs(&emission.outputs, emit_shared(&emission));
}

bool write_code(Driver *driver, Artifact artifact, const char *path) {
  Emission emission = {driver, artifact, {driver->arena, driver->options->inputs}};
  return finish_outputs(&emission.outputs, emit_code(&emission, path));
}

// ---- The command ----

typedef struct {
  const char *name;
  bool (*emit)(Emission *emission);
  bool needs_path;
  const char *target; // the only one that has this form, or NULL
} Form;

static const Form FORMS[] = {
    {"obj", emit_object, .needs_path = true},
    {"shared", emit_shared, .needs_path = true},
    {"ir", emit_ir},
    {"llvm", emit_llvm},
    {"asm", emit_asm},
    {"ptx", emit_ptx, .target = "cuda"},
    {"spirv", emit_spirv, .target = "vulkan"},
    {"spirv-asm", emit_spirv_text, .target = "vulkan"},
};

// The parser has checked the name.
static const Form *chosen_form(const Options *options) {
  const Form *form = FORMS;
  while (options->emit && strcmp(form->name, options->emit) != 0) form++;
  return form;
}

bool check_compile_usage(Arena *arena, Options *options) {
  const Form *form = chosen_form(options);
  if (form->needs_path && !options->output) return fail_with("--emit %s needs -o PATH", form->name);
  if (options->depfile && !options->output) return fail_with("--depfile needs -o PATH");
  if (options->require_certified && form->emit == emit_ir)
    return fail_with("--emit ir makes no code for --require-certified to check");
  if (!form->target) return true;
  if (options->targets.count && !has_word(options->targets, form->target))
    return fail_with("--emit %s needs --target %s", form->name, form->target);
  options->targets.count = 0;
  PUSH(arena, options->targets, form->target);
  return true;
}

static bool emit_depfile(Emission *emission) {
  const Driver *driver = emission->driver;
  const char *path = driver->options->depfile;
  if (!path) return true;
  Words sources = {0};
  // Standard input and a missing store are no files.
  FOR_EACH (input, driver->options->inputs)
    if (!access(*input, F_OK)) PUSH(driver->arena, sources, *input);
  Output *output = open_output(&emission->outputs, path);
  return output && write_depfile(output->file, emission->product, sources);
}

static bool compile_kernels(Driver *driver) {
  const Form *form = chosen_form(driver->options);
  Emission emission = {.driver = driver, .outputs = {driver->arena, driver->options->inputs}};
  Targets targets = {0};
  if (form->emit != emit_ir && !(choose_targets(driver, NULL, NULL, &targets) &&
                                 build_artifact(driver, targets, &emission.artifact)))
    return false;
  if (driver->options->require_certified &&
      !(attach_certificates(driver, &emission.artifact) &&
        add_uncertified_fallbacks(driver, targets, &emission.artifact)))
    return false;
  return finish_outputs(&emission.outputs, form->emit(&emission) && emit_depfile(&emission));
}

bool compile_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_EXPORTED, compile_kernels);
}
