// The command line's side of passes/promotion.h: reads what the user asks for, and shows what the
// compiler chose.
#ifndef KILN_TOOLS_ROUTES_H
#define KILN_TOOLS_ROUTES_H

#include "passes/passes.h"
#include "tools/common/json.h"
#include "tools/common/options.h"

typedef struct {
  const char *kernel;
  Counts counts;
} Profiled;

typedef struct {
  RouteRequest request; // for every kernel, less its profile
  LIST(Profiled) profile;
} RouteOptions;

// Reads `--route`, the thresholds, `--profile` and `--promotion`. Returns false after reporting an
// error.
bool read_route_options(Arena *arena, const Options *options, Kernels kernels, RouteOptions *out);
RouteRequest request_for(const RouteOptions *options, const Kernel *kernel);

// The evidence, as the artifact stores it.
const char *promotion_text(Arena *arena, const Promotion *evidence);
bool is_promoted_text(const char *text);
// Adds `route`, `route_choice` and `promotion` to a report.
void add_route(json_t *report, const Compilation *compilation);
void print_route(const Compilation *compilation);

#endif
