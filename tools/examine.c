#include "tools/examine.h"

#include "tools/observe.h"
#include "tools/parity.h"

// A megakernel that `auto` passed over on this device may be taken on another, so it counts too.
static bool needs_parity(const Driver *driver, const KilnVariantDef *variant) {
  if (!driver->options->bench || entry_kernel(driver)->level != LEVEL_INDEX) return false;
  if (variant->route != KILN_ABI_DISPATCH) return true;
  return !driver->routes.request.is_forced && is_promoted_text(variant->promotion);
}

bool examine_routes(void *context, Outputs *outputs, Findings *findings) {
  const Original *original = context;
  const Options *options = original->driver->options;
  const KilnVariantDef *variant = launcher_variant(original->launcher);
  bool passed = true;
  if (needs_parity(original->driver, variant) &&
      !check_parity(original, &passed, &findings->parity))
    return false;
  findings->failed = !passed;
  return !passed ||
         ((!options->save_profile || save_profile(original, options->save_profile, outputs)) &&
          (!options->trace ||
           save_timeline(original, (Route)variant->route, options->trace, outputs)));
}
