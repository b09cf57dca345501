// The names that follow from a kernel's `@meta`.
#ifndef KILN_IR_META_H
#define KILN_IR_META_H

#include "ir/kernel.h"

// For the id "graph/page-rank" in the domain GraphAnalytics:
const char *feature_string(Arena *arena, const Meta *meta); // "GraphAnalytics.PageRank"
const char *full_id(Arena *arena, const Meta *meta);        // "graphanalytics/graph/page-rank"

#endif
