// Watches one more launch of a kernel: for `--save-profile`, and for `--trace`.
#ifndef KILN_TOOLS_OBSERVE_H
#define KILN_TOOLS_OBSERVE_H

#include "tools/common/outputs.h"
#include "tools/trial.h"

// Each adds its file to the outputs, and returns false after reporting an error.
bool save_profile(const Original *original, const char *path, Outputs *outputs);
bool save_timeline(const Original *original, Route route, const char *path, Outputs *outputs);

#endif
