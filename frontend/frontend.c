// Runs the front end on one spec, and picks the kernels that the caller asked for.
#include "frontend/checker.h"
#include <string.h>

enum { MAX_KERNELS_LISTED = 20 };

static void list_kernels(Checker *c) {
  const char *names = "";
  for (int n = 0; n < c->kernels.count && n < MAX_KERNELS_LISTED; n++)
    names =
        arena_printf(c->arena, "%s%s'%s'", names, n ? ", " : "", c->kernels.items[n]->name->text);
  if (c->kernels.count)
    advise(c->problems, "--kernel can name %s%s", names,
           c->kernels.count > MAX_KERNELS_LISTED ? ", ..." : "");
  else
    advise(c->problems, "one looks like 'kernel twice(x: f32[N]) -> (y: f32[N]) { ... }'");
}

static Symbols wanted_kernels(Checker *c, const SpecRequest *request, const Source *source) {
  Symbols wanted = {0};
  Symbol *last = NULL;
  FOR_EACH (symbol, c->kernels) {
    if (request->kernel) {
      if (strcmp((*symbol)->name->text, request->kernel) == 0) last = *symbol;
    } else if ((*symbol)->loc.source == source) {
      last = *symbol;
      if (request->wanted == WANT_ALL || (request->wanted == WANT_EXPORTED && last->exported))
        PUSH(c->arena, wanted, last);
    }
  }
  if (last && !wanted.count) PUSH(c->arena, wanted, last);
  if (last || (request->wanted == WANT_ALL && !request->kernel)) return wanted;
  if (request->kernel)
    complain(c->problems, (Loc){.source = source}, "there is no kernel '%s'", request->kernel);
  else
    complain(c->problems, (Loc){.source = source}, "this file declares no kernel");
  Spelling spelling = {.typed = request->kernel ? request->kernel : ""};
  FOR_EACH (symbol, c->kernels) offer_spelling(&spelling, (*symbol)->name->text);
  advise_spelling(c->problems, &spelling);
  list_kernels(c);
  return wanted;
}

// Where an extent is open, the launch makes the same check.
static bool has_too_many_bytes(const Node *param) {
  int64_t bytes = type_bytes(param->type);
  bool overflows = false;
  FOR_ARGS (extent, param, 0) {
    if (!is_const(*extent) || (*extent)->imm <= 0) return false;
    overflows |= __builtin_mul_overflow(bytes, (*extent)->imm, &bytes);
  }
  return overflows;
}

static void check_fixed_shapes(Checker *c, const Kernel *kernel) {
  FOR_EACH (param, kernel->params)
    if (has_too_many_bytes(*param))
      complain(c->problems, (*param)->loc,
               "'%s' is too large: its size overflows the limit of 2^63 bytes", (*param)->name);
}

static void load(Checker *c, const SpecRequest *request, Spec *spec) {
  Source given = {request->path, request->text};
  const Source *source = request->text ? arena_copy(&c->ir->arena, &given, sizeof given)
                                       : read_spec_file(&c->sources, request->path);
  if (!source) return;
  spec->source = source;
  check_file(c, source);
  if (c->problems->errors) return;
  Symbols wanted = wanted_kernels(c, request, source);
  FOR_EACH (symbol, wanted) {
    PUSH(&c->ir->arena, spec->kernels, apply_defines(c, (*symbol)->kernel, spec));
    if (c->problems->errors) return;
    Kernel *kernel = spec->kernels.items[spec->kernels.count - 1];
    kernel->labels = request->labels;
    check_fixed_shapes(c, kernel);
  }
  if (!c->problems->errors) report_unused_defines(c, spec);
}

bool load_spec(Ir *ir, const SpecRequest *request, Diags *diags, Spec *spec) {
  Arena arena = {0};
  Problems problems = {.arena = &arena, .diags = diags};
  Checker c = {
      .ir = ir,
      .arena = &arena,
      .problems = &problems,
      .typing = {ir, &problems},
      .sources = {.arena = &ir->arena, .problems = &problems, .library = request->library},
      .program = start_program(ir, &arena, &problems),
      .names = {.arena = &arena},
      .ids = {.arena = &arena},
      .defines = request->defines,
      .defines_used = NEW(&arena, bool, request->defines.count),
  };
  *spec = (Spec){0};
  load(&c, request, spec);
  FOR_EACH (file, c.sources.files) PUSH(&ir->arena, spec->files, file->path);
  arena_free(&arena);
  return !problems.errors;
}
