#include "tools/store/identify.h"

#include "backends/spirv/spirv.h"
#include "ir/structure.h"
#include "runtime/context.h"
#include "tools/common/devices.h"
#include "tools/common/element.h"
#include "tools/signature.h"
#include <string.h>

// ---- Kernels ----

// Loads the kernel again into `ir`, less the `-D`s of its sizes, of other kernels' inputs, and
// perhaps of its own scalars.
static const Kernel *reopen(const Driver *driver, const Kernel *kernel, bool scalars_too, Ir *ir) {
  SpecRequest request = driver->request;
  request.kernel = kernel->name;
  request.defines = (Defines){0};
  bool changes = false;
  FOR_EACH (define, driver->request.defines) {
    const Fixed *own = find_fixed(driver, kernel, define->name);
    bool opens = own && (own->is_size || scalars_too);
    changes |= opens;
    if (own ? !opens : !find_fixed(driver, NULL, define->name))
      PUSH(driver->arena, request.defines, *define);
  }
  if (!changes) return kernel;
  Diags quiet = {0}; // the first load has printed the warnings
  Spec spec = {0};
  return load_spec(ir, &request, &quiet, &spec) ? spec.kernels.items[0] : kernel;
}

const Kernel *with_open_inputs(const Driver *driver, const Kernel *kernel, Ir *ir) {
  return reopen(driver, kernel, true, ir);
}

static const char *semantic_hash(Arena *arena, const Kernel *kernel) {
  Structure words = structure_of_kernel(&kernel->ir->arena, kernel);
  DigestPart part = {words.items, sizeof *words.items * (size_t)words.count};
  return arena_printf(arena, "%s", digest_of(&part, 1).hex);
}

static const char *spell_tolerances(Arena *arena, const Kernel *kernel) {
  const DLDataType f64 = element_type_of(T_F64);
  const char *text = "";
  FOR_EACH (param, kernel->params) {
    if ((*param)->kind != ROLE_RESULT && (*param)->kind != ROLE_INOUT) continue;
    Tolerance tolerance = tolerance_for(kernel, (*param)->type);
    text = arena_printf(arena, "%s%sabs=%s rel=%s", text, *text ? ", " : "",
                        spell_element(f64, (Number){.real = tolerance.abs}).text,
                        spell_element(f64, (Number){.real = tolerance.rel}).text);
  }
  return text;
}

// Without its folder, which would differ between checkouts. A file's name need not be UTF-8.
static const char *label_of(Arena *arena, const Kernel *kernel) {
  json_t *file = kernel->loc.source ? json_string(basename(kernel->loc.source->path)) : NULL;
  const char *label = file ? arena_printf(arena, "%s (%s:%d)", kernel->name,
                                          json_string_value(file), kernel->loc.line)
                           : arena_printf(arena, "%s", kernel->name);
  json_decref(file);
  return label;
}

KernelIdentity identify_kernel(const Driver *driver, const Kernel *kernel) {
  Arena *arena = driver->arena;
  Ir ir = {0};
  const Kernel *open = reopen(driver, kernel, false, &ir);
  int count = open->sizes.count;
  KernelIdentity identity = {.semantic_hash = semantic_hash(arena, open),
                             .tolerance = spell_tolerances(arena, kernel),
                             .label = label_of(arena, kernel),
                             .size_count = count,
                             .size_names = NEW(arena, const char *, count),
                             .sizes = NEW(arena, int64_t, count)};
  for (int n = 0; n < count; n++) {
    identity.size_names[n] = arena_printf(arena, "%s", open->sizes.items[n]->name);
    const Fixed *fixed = find_fixed(driver, kernel, identity.size_names[n]);
    identity.sizes[n] = fixed ? fixed->value->imm : OPEN_SIZE;
  }
  arena_free(&ir.arena);
  return identity;
}

int64_t *all_sizes(Arena *arena, const KernelIdentity *identity, const int64_t *open_sizes) {
  int64_t *sizes = NEW(arena, int64_t, identity->size_count);
  for (int n = 0; n < identity->size_count; n++)
    sizes[n] = identity->sizes[n] == OPEN_SIZE ? *open_sizes++ : identity->sizes[n];
  return sizes;
}

// ---- Code ----

typedef LIST(DigestPart) DigestParts;

static void add_text(Arena *arena, DigestParts *parts, const char *text) {
  PUSH(arena, *parts, (DigestPart){text, text ? strlen(text) : 0});
}

// Entry points are named after the kernel, so it is emitted again under one fixed name.
static void add_source(Arena *arena, DigestParts *parts, Variant variant) {
  Kernel nameless = *variant.kernel;
  nameless.name = "kernel";
  variant.kernel = &nameless;
  add_text(arena, parts, variant.target->triple);
  add_text(arena, parts, variant.target->processor);
  add_text(arena, parts, variant.target->features);
  add_text(arena, parts, llvm_emitted_source(arena, &variant).data);
  if (variant.target->backend != BACKEND_VULKAN) return;
  SpirvModules modules = spirv_compile_stages(arena, &nameless);
  FOR_EACH (module, modules) {
    PUSH(arena, *parts,
         (DigestPart){module->words, sizeof *module->words * (size_t)module->word_count});
  }
}

const char *source_hash(Arena *arena, Variants variants, Backend backend) {
  Arena scratch = {0};
  DigestParts parts = {0};
  FOR_EACH (variant, variants) {
    if (variant->target->backend == backend) add_source(&scratch, &parts, *variant);
  }
  const char *hash = arena_printf(arena, "%s", digest_of(parts.items, parts.count).hex);
  arena_free(&scratch);
  return hash;
}

// ---- Adapters ----

bool key_for_local_adapter(Arena *arena, KilnBackend backend, const Options *options, Key *key) {
  KilnOptions settings = context_options(backend, options);
  KilnContext *context;
  bool found = kiln_context_create(&settings, &context) == KILN_OK;
  if (found) *key = key_for_adapter(arena, &context->devices[backend]->adapter);
  kiln_context_destroy(context);
  return found;
}
