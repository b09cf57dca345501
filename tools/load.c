// Loads a command's kernels from a spec, a model or IR text, with the evidence that its options
// name.

#include "ir/parse.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/text_file.h"
#include "tools/common/errors.h"
#include "tools/driver.h"
#include "tools/model.h"
#include "tools/tune/evidence.h"
#include "tools/vouch.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_IR_MIB = 64 };

static const Source *read_source(Driver *driver, const char *path) {
  FileBytes text = read_text_at(driver->arena, path, MAX_IR_MIB, &driver->diags);
  if (!text.data) return NULL;
  if (strlen(text.data) == text.length)
    return arena_copy(driver->arena, &(Source){path, text.data}, sizeof(Source));
  fail_in(path, "IR must be text, and this holds a NUL byte");
  return NULL;
}

static bool load_ir(Driver *driver, Wanted wanted) {
  const Options *options = driver->options;
  if (options->defines.count) return fail_in(options->file, "-D does not apply to IR text");
  const Source *source = read_source(driver, options->file);
  PUSH(driver->arena, driver->spec.files, options->file);
  Kernels all = {0}, *kept = &driver->spec.kernels;
  if (!source || !parse_kernels(&driver->ir, source, &driver->diags, &all)) return false;
  FOR_EACH (kernel, all) {
    if (options->kernel && strcmp((*kernel)->name, options->kernel) != 0) continue;
    const char *problem = verify_kernel(*kernel);
    if (problem) fail_in(options->file, "in kernel '%s': %s", (*kernel)->name, problem);
    driver->diags.errors += problem != NULL;
    if (wanted == WANT_ENTRY) kept->count = 0;
    PUSH(driver->arena, *kept, *kernel);
  }
  if (!kept->count && options->kernel)
    return fail_in(options->file, "there is no kernel '%s'", options->kernel);
  if (!kept->count) return fail_in(options->file, "there is no kernel in this file");
  return !driver->diags.errors;
}

// It lies in ../share/kiln from the running program, in a build folder, an installation and a
// Python package alike, so any of those can be moved. NULL if it is not there.
static const char *bundled_library(Arena *arena) {
  char path[PATH_MAX];
  if (!realpath("/proc/self/exe", path)) return NULL;
  *strrchr(path, '/') = '\0';
  if (!realpath(arena_printf(arena, "%s/../share/kiln/library", path), path)) return NULL;
  return arena_printf(arena, "%s", path);
}

static bool load_spec_file(Driver *driver, Wanted wanted) {
  const Options *options = driver->options;
  SpecRequest request = {.path = options->file, .kernel = options->kernel, .wanted = wanted};
  request.library = bundled_library(driver->arena);
  FOR_EACH (define, options->defines) {
    PUSH(driver->arena, request.defines, (Define){define->name, define->value});
  }
  if (!load_spec(&driver->ir, &request, &driver->diags, &driver->spec)) return false;
  if (!strcmp(request.path, "-") || !can_read_twice(request.path)) {
    request.path = driver->spec.source->path;
    request.text = driver->spec.source->text;
  }
  driver->request = request;
  return true;
}

static bool load_kernels(Driver *driver, Wanted wanted) {
  const Options *options = driver->options;
  if (names_a_model(options->file) || options->command->id == COMMAND_IMPORT)
    return load_model(driver, wanted);
  const char *suffix = strrchr(options->file, '.');
  if (suffix && !strcmp(suffix, ".kir")) return load_ir(driver, wanted);
  // `opt` is for IR, so it takes any file but a spec as that, such as /dev/stdin.
  if (options->command->id == COMMAND_OPT && !(suffix && !strcmp(suffix, ".kiln")))
    return load_ir(driver, wanted);
  return load_spec_file(driver, wanted);
}

static void add_sources_to_inputs(Driver *driver) {
  Options *options = arena_copy(driver->arena, driver->options, sizeof *options);
  options->inputs = (Words){0};
  FOR_EACH (file, driver->spec.files) PUSH(driver->arena, options->inputs, *file);
  FOR_EACH (file, driver->options->inputs) PUSH(driver->arena, options->inputs, *file);
  driver->options = options;
}

bool with_kernels(Arena *arena, const Options *options, Wanted wanted,
                  bool (*work)(Driver *driver)) {
  Driver driver = {.arena = arena, .options = options, .diags = {.out = stderr}};
  Evidence evidence = {0};
  if (options->db || options->measured) driver.evidence = &evidence;
  bool ok = load_kernels(&driver, wanted);
  add_sources_to_inputs(&driver);
  ok = ok && read_route_options(arena, options, driver.spec.kernels, &driver.routes) &&
       open_evidence(arena, options, &evidence) && vouch_for_megakernels(&driver) && work(&driver);
  close_evidence(&evidence);
  FOR_EACH (ir, driver.compiled) arena_free(&(*ir)->arena);
  arena_free(&driver.ir.arena);
  return ok;
}

const Kernel *entry_kernel(const Driver *driver) {
  return driver->spec.kernels.items[driver->spec.kernels.count - 1];
}

void print_kernels(FILE *out, Kernels kernels) {
  FOR_EACH (kernel, kernels) {
    if (kernel != kernels.items) fputc('\n', out);
    print_kernel(out, *kernel);
  }
}

const Fixed *find_fixed(const Driver *driver, const Kernel *kernel, const char *name) {
  FOR_EACH (fixed, driver->spec.fixed)
    if ((!kernel || fixed->kernel == kernel) && !strcmp(fixed->name, name)) return fixed;
  return NULL;
}
