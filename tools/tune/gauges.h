// The kernels whose times give a device's rates: see tools/common/stand.h.
#ifndef KILN_TOOLS_TUNE_GAUGES_H
#define KILN_TOOLS_TUNE_GAUGES_H

#include "ir/kernel.h"
#include "tools/common/stand.h"

const Kernel *gauge_kernel(Ir *ir, Gauge gauge);

#endif
