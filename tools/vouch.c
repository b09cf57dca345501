#include "tools/vouch.h"

#include "tools/store/certificate.h"
#include "tools/targets.h"

static bool is_left_to_auto(const Driver *driver) {
  return has_word(driver->options->targets, "vulkan") && !driver->routes.request.is_forced;
}

static bool has_vulkan_megakernel(Variants variants) {
  FOR_EACH (variant, variants)
    if (variant->target->backend == BACKEND_VULKAN && variant->route != KILN_ABI_DISPATCH)
      return true;
  return false;
}

// A certificate is of code, so the code is made first.
bool vouch_for_megakernels(Driver *driver) {
  const Options *options = driver->options;
  bool *is_certified = &driver->routes.request.is_certified;
  if (!is_left_to_auto(driver) || !options->db) return true;
  *is_certified = options->require_certified;
  if (!(options->command->id & (COMMAND_RUN | COMMAND_BENCH | COMMAND_EXPLAIN))) return true;
  Targets targets = {0};
  Artifact artifact = {0};
  *is_certified = true;
  if (!choose_targets(driver, NULL, NULL, &targets) || !build_artifact(driver, targets, &artifact))
    return false;
  Variants variants = artifact.kernels.items[0];
  *is_certified = !has_vulkan_megakernel(variants) ||
                  has_certificate(driver, entry_kernel(driver), variants, BACKEND_VULKAN);
  return true;
}

bool add_uncertified_fallbacks(Driver *driver, Targets targets, Artifact *artifact) {
  bool is_needed = false;
  FOR_EACH (variants, artifact->kernels) is_needed |= has_vulkan_megakernel(*variants);
  if (!is_needed || !is_left_to_auto(driver)) return true;
  Targets vulkan = {0};
  FOR_EACH (target, targets)
    if (target->backend == BACKEND_VULKAN) PUSH(driver->arena, vulkan, *target);
  Artifact plain = {0};
  driver->routes.request.is_certified = false;
  if (!build_artifact(driver, vulkan, &plain)) return false;
  for (int n = 0; n < plain.kernels.count; n++) {
    if (!has_vulkan_megakernel(artifact->kernels.items[n])) continue;
    FOR_EACH (variant, plain.kernels.items[n])
      PUSH(driver->arena, artifact->kernels.items[n], *variant);
  }
  return true;
}
