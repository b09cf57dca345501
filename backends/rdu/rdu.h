// Maps a kernel onto a reconfigurable dataflow chip, and reports on the mapping. Nothing runs on
// such a chip: every figure comes from the model that docs/rdu.md sets out.
#ifndef KILN_BACKENDS_RDU_RDU_H
#define KILN_BACKENDS_RDU_RDU_H

#include "backends/rdu/section.h"

typedef struct {
  const Kernel *kernel;
  const Design *design;
  Workload workload;
  LIST(Section *) sections;
} Mapping;

// Takes an INDEX kernel with no open size. Returns false after reporting an error.
bool map_kernel(Arena *arena, const Kernel *kernel, const Design *design, Diags *diags,
                Mapping *mapping);

// Of all the section's runs, with the time to set the chip up for each.
double total_cycles_of(const Section *s);

// Adds `provenance`, `sections` and `total_cycles` to a JSON object.
void report_mapping(Arena *arena, const Mapping *mapping, bool simulates, json_t *report);

// Writes a section's graph in the XML of the SDF3 tools.
void write_sdf3(FILE *out, const Section *s, int number);

#endif
