// `kiln opt`: runs chosen passes on every kernel of a file, verifying after each, and prints the
// IR. It is how a lit test looks at one pass.
#include "ir/syntax.h"
#include "tools/commands.h"
#include "tools/common/errors.h"
#include "tools/driver.h"
#include "tools/targets.h"
#include <string.h>

typedef LIST(const Pass *) Passes;

static const Pass *pass_named(Arena *arena, const char *name) {
  const Pass *found = find_pass(name);
  if (found) return found;
  int count;
  const Pass *all = all_passes(&count);
  const char *names = "";
  for (int n = 0; n < count; n++)
    if (find_pass(all[n].name) == &all[n])
      names = arena_printf(arena, "%s%s%s", names, n ? ", " : "", all[n].name);
  fail_with("there is no pass '%s'", name);
  suggest_among(arena, name, names);
  suggest("the passes are %s", names);
  return NULL;
}

static bool read_pass_list(Arena *arena, const char *list, Passes *passes) {
  char *rest = arena_printf(arena, "%s", list);
  for (const char *name; (name = strsep(&rest, ","));) {
    const Pass *pass = pass_named(arena, name);
    if (!pass) return false;
    PUSH(arena, *passes, pass);
  }
  return true;
}

static bool apply(Compilation *compilation, const Pass *pass) {
  const Kernel *kernel = compilation->kernel;
  if (kernel->level == LEVEL_TILE && !compilation->choice.counted_from)
    gather_evidence(compilation); // for a `lower` with no `promote` before it
  if (pass->level == kernel->level) return run_pass(compilation, pass);
  return fail_with("pass '%s' takes %s IR, but kernel '%s' is at the %s level", pass->name,
                   level_name(pass->level), kernel->name, level_name(kernel->level));
}

// A pass that stands in the pipeline more than once ends this at its first place.
static bool apply_through(Compilation *compilation, const Pass *last) {
  int count;
  for (const Pass *pass = all_passes(&count); pass < last; pass++)
    if (pass->level >= compilation->kernel->level && !run_pass(compilation, pass)) return false;
  return apply(compilation, last);
}

static bool optimise_kernels(Driver *driver) {
  const Options *options = driver->options;
  const Pass *last = options->through ? pass_named(driver->arena, options->through) : NULL;
  Passes passes = {0};
  Targets targets = {0};
  if ((options->through && !last) ||
      (options->passes && !read_pass_list(driver->arena, options->passes, &passes)) ||
      !choose_targets(driver, NULL, NULL, &targets))
    return false;
  FOR_EACH (kernel, driver->spec.kernels) {
    Compilation compilation = start_compilation(driver, *kernel, &targets.items[0]);
    compilation.verify = true;
    if (last && !apply_through(&compilation, last)) return false;
    FOR_EACH (pass, passes) {
      if (!apply(&compilation, *pass)) return false;
    }
    *kernel = compilation.kernel;
  }
  print_kernels(stdout, driver->spec.kernels);
  return true;
}

bool opt_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ALL, optimise_kernels);
}
