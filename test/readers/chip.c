// Fuzzes the two files that `kiln rdu` reads: a chip file, and a saved report, which it checks or
// takes as a baseline.
#include "backends/rdu/chip.h"
#include "test/readers/target.h"
#include "tools/rdu/reports.h"

static void check_layout(const Chip *chip) {
  int counts[UNIT_NONE + 1] = {0};
  for (int site = 0; site < chip->sites; site++) counts[chip->kinds[site]]++;
  for (UnitKind kind = 0; kind < UNIT_KINDS; kind++) MUST(counts[kind] == units_on(chip, kind));
}

static void use_report(Arena *arena, const char *path, const json_t *saved) {
  check_legality(path, saved);
  json_t *current = load_report("report.json");
  MUST(current);
  compare_with_baseline(arena, current, saved);
  write_text(arena, stderr, current);
  json_decref(current);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena arena = {0};
  Diags diags = {.out = stderr};
  const char *path = as_file("input.json", data, size);
  Chip chip;
  bool is_chip = load_chip(&arena, path, &diags, &chip);
  MUST(is_chip == !diags.errors);
  if (is_chip) check_layout(&chip);
  json_t *saved = memmem(data, size, "sections", 8) ? load_report(path) : NULL;
  if (saved) use_report(&arena, path, saved);
  json_decref(saved);
  arena_free(&arena);
  return 0;
}
