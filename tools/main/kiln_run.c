// `kiln-run`: launches, checks and times the kernels of a library that `kiln compile --emit shared`
// made. It holds the runtime and none of the compiler, so it can be copied alone to any machine.
#include "tools/common/candidates.h"
#include "tools/common/cases.h"
#include "tools/common/devices.h"
#include "tools/common/errors.h"
#include "tools/common/job.h"
#include "tools/common/listing.h"
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

// The loader maps a library's segments without looking at the file's length, and the process dies
// when it touches a missing page. So this looks first.
static bool check_whole(const char *path, FILE *file) {
  struct stat status;
  Elf64_Ehdr header;
  if (fstat(fileno(file), &status) || fread(&header, sizeof header, 1, file) != 1 ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN) {
    fail_in(path, "this is not a shared library");
    return suggest("make one with 'kiln compile FILE --emit shared -o PATH'");
  }
  uint64_t length = (uint64_t)status.st_size;
  bool whole = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize <= length &&
               !fseeko(file, (off_t)header.e_phoff, SEEK_SET);
  for (int n = 0; whole && n < header.e_phnum; n++) {
    Elf64_Phdr segment;
    whole = fread(&segment, sizeof segment, 1, file) == 1 &&
            segment.p_offset + segment.p_filesz <= length;
  }
  return whole || fail_in(path, "the file is cut off");
}

static void *open_library(Arena *arena, const char *path) {
  FILE *file = fopen(path, "rbe");
  bool whole =
      file ? check_whole(path, file) : fail_in(path, "cannot open it: %s", strerror(errno));
  if (file) fclose(file);
  if (!whole) return NULL;
  // Without a slash, the loader would search the system's folders instead of this one.
  void *handle = dlopen(strchr(path, '/') ? path : arena_printf(arena, "./%s", path), RTLD_NOW);
  if (!handle) fail_with("%s", dlerror());
  return handle;
}

// By its name, or else by its id.
static const KilnKernel *pick_kernel(Arena *arena, const KilnLibrary *library,
                                     const Options *options) {
  const KilnKernel *kernel, *picked = kiln_library_find(library, options->kernel);
  KilnKernelInfo info;
  const char *names = "";
  for (int n = 0; (kernel = kiln_library_kernel(library, n)); n++) {
    if (!kiln_describe_kernel(kernel, &info, sizeof info)) continue;
    if (!options->kernel || !strcmp(info.name, options->kernel)) picked = kernel;
    names = arena_printf(arena, "%s%s%s", names, *names ? ", " : "", info.name);
  }
  if (library->abi_version != KILN_ABI_VERSION) {
    fail_in(options->file, "this library has ABI version %d, but this kiln-run reads version %d",
            library->abi_version, KILN_ABI_VERSION);
    suggest("use the kiln-run that came with its compiler");
  } else if (!*names) {
    fail_in(options->file, "this library needs a newer kiln-run");
  } else if (!picked) {
    fail_in(options->file, "there is no kernel '%s' among %s", options->kernel, names);
    suggest_among(arena, options->kernel, names);
  }
  return picked;
}

static KilnBackend pick_backend(const KilnKernel *kernel, const Options *options) {
  if (options->targets.count) return chosen_backend(options);
  for (int n = 0; n < kernel->variant_count; n++)
    if (kernel->variants[n].backend == KILN_ABI_CPU) return KILN_BACKEND_CPU;
  return KILN_BACKEND_BEST;
}

// `context` is room for the arguments of the kernel's `shapes` routine.
static void compiled_extents(const Values *values, int64_t *extents, void *context) {
  const KilnKernel *kernel = values->kernel;
  uint64_t *slots = context, *slot = slots;
  for (int n = 0; n < kernel->size_count; n++) *slot++ = (uint64_t)values->sizes[n];
  for (int n = 0; n < kernel->param_count; n++, slot++)
    if (kernel->params[n].role == KILN_ABI_SCALAR)
      memcpy(slot, values->arrays[n].data, array_bytes(&values->arrays[n]));
  *slot = (uintptr_t)extents;
  kernel->shapes(NULL, slots);
}

static bool run_kernel(Arena *arena, const KilnKernel *kernel, const Options *options) {
  ValueRequest request = {kernel, options->arguments, options->defines, compiled_extents,
                          NEW(arena, uint64_t, kernel->size_count + kernel->param_count + 1)};
  if (options->certify) return try_pack(arena, request, options);
  KilnContext *context = open_context(pick_backend(kernel, options), options);
  if (!context) return false;
  Values values;
  Launcher launcher = {.arena = arena, .values = &values, .context = context, .kernel = kernel};
  bool ok = make_values(arena, &request, options, &values) && run_job(&launcher, options);
  free_values(&values);
  kiln_context_destroy(context);
  return ok;
}

static bool run_library(Arena *arena, const Options *options) {
  if (options->devices) return list_devices(arena, options);
  void *handle =
      open_library(arena, options->certify ? arena_printf(arena, "%s/" PACK_LIBRARY, options->file)
                                           : options->file);
  if (!handle) return false;
  const KilnLibrary *library = dlsym(handle, "kiln_library");
  if (!library) fail_in(options->file, "this library holds no Kiln kernels");
  const KilnKernel *kernel = library ? pick_kernel(arena, library, options) : NULL;
  KilnLibrary alone = {KILN_ABI_VERSION, 1, &kernel};
  bool ok =
      kernel && (options->list   ? list_library(arena, options->kernel ? &alone : library, options)
                 : options->tune ? measure_candidates(arena, library, compiled_extents, options)
                                 : run_kernel(arena, kernel, options));
  dlclose(handle);
  return ok;
}

static bool check_usage(Arena *arena, Options *options) {
  PUSH(arena, options->inputs, options->file);
  if (!options->tune && (options->budget || options->shard[1]))
    return fail_with("--budget and --shard need --tune");
  return !options->certify || !(options->arguments.count || options->defines.count) ||
         fail_with("--certify takes its inputs from the folder");
}

int main(int argc, char **argv) {
  static const Command command = {
      COMMAND_KILN_RUN,
      "kiln-run",
      "LIB.so [ARGS]",
      "Launches, checks or times a kernel from 'kiln compile --emit shared'.",
      "kiln-run softmax.so --random -D M=8192 -D N=1024 --bench",
      run_library,
      check_usage,
  };
  return run_command(&command, argc, argv);
}
