// A reconfigurable dataflow chip: a mesh of compute units (PCUs) and memory units (PMUs), with
// address generators (AGs) on the ring of sites around it. Chips are JSON files, in which every
// figure is graded by how well it is known. Those of chips/ are built in.
#ifndef KILN_BACKENDS_RDU_CHIP_H
#define KILN_BACKENDS_RDU_CHIP_H

#include "backends/rdu/ratio.h"
#include "support/arena.h"
#include "support/diag.h"
#include <jansson.h>

typedef enum { UNIT_PCU, UNIT_PMU, UNIT_AG, UNIT_KINDS, UNIT_NONE = UNIT_KINDS } UnitKind;
typedef enum { GRADE_PUBLISHED, GRADE_DERIVED, GRADE_ASSUMED, GRADE_COUNT } Grade;

enum {
  USED_ALWAYS = 1 << 0,
  USED_BY_SYSTOLIC = 1 << 1,
  USED_BY_REDUCTIONS = 1 << 2,
  USED_BY_FUNCTIONS = 1 << 3,
  USED_IF_DECLARED = 1 << 4,
  USED_BY_CUTS = 1 << 5,
};

enum {
#define FIGURE(name, ...) FIGURE_##name,
#include "backends/rdu/chip.def"
#undef FIGURE
  FIGURE_COUNT
};

typedef struct {
  const char *name, *source;
#define FIGURE(name, ...) int name;
#include "backends/rdu/chip.def"
#undef FIGURE
  Grade grades[FIGURE_COUNT];
  // Sites are numbered row by row over the mesh and its ring, which is at x or y = -1 and beyond.
  int width, sites;
  UnitKind *kinds; // by site
} Chip;

// Takes a built-in chip's name, or a path. Returns false after reporting an error.
bool load_chip(Arena *arena, const char *name, Diags *diags, Chip *chip);

// Every figure with its grade; and the names of the assumed ones that have one of those uses.
json_t *figures_json(const Chip *chip);
json_t *assumed_figures_json(const Chip *chip, unsigned uses);

static inline int site_x(const Chip *chip, int site) { return site % chip->width - 1; }
static inline int site_y(const Chip *chip, int site) { return site / chip->width - 1; }
static inline int site_at(const Chip *chip, int x, int y) { return (y + 1) * chip->width + x + 1; }
static inline int vector_bytes(const Chip *chip) { return chip->lanes * chip->word_bytes; }
static inline double pmu_bytes(const Chip *chip) { return 1024.0 * chip->pmu_kib; }

static inline int units_on(const Chip *chip, UnitKind kind) {
  return kind == UNIT_PCU ? chip->pcus : kind == UNIT_PMU ? chip->pmus : chip->ags;
}

static inline double dram_cycles(const Chip *chip, double bytes) {
  return bytes * chip->clock_mhz / chip->dram_mb_per_s;
}

#endif
