#include "passes/oracle.h"

#include "passes/fingerprint.h"
#include "passes/judge.h"
#include "passes/statements.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b) {
  return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

CellKey cell_of(Ir *ir, Nodes statements, Backend backend) {
  Arena *arena = &ir->arena;
  CellKey key = {
      arena_printf(arena, "%016" PRIx64, stage_fingerprint(statements)), "", "", backend, "", ""};
  FOR_EACH (each, statements) {
    // The order of folds follows that of the text, so theirs are sorted.
    Nodes all = nodes_with_op(arena, *each, OP_INDEX);
    Positions classes = {0};
    FOR_ARGS (index, *each, 1) PUSH(arena, classes, ilogb(guess_length(ir, *index)));
    int own = classes.count;
    FOR_EACH (index, all)
      if (position_in(indices_of(*each), *index) < 0 && !depends_on(*each, *index))
        PUSH(arena, classes, ilogb(guess_length(ir, *index)));
    if (classes.count)
      qsort(classes.items + own, (size_t)(classes.count - own), sizeof(int), ascending);
    FOR_EACH (class, classes)
      key.size_class =
          arena_printf(arena, "%s%s2^%d", key.size_class, *key.size_class ? "," : "", *class);
    key.dtype = type_name(tensor_of(first_write(*each))->type);
  }
  return key;
}

typedef struct Cell {
  const char *key;
  double ns;
  const struct Cell *older; // with the same hash
} Cell;

static const char *spell_key(Arena *arena, const CellKey *key) {
  return arena_printf(arena, "%s\n%s\n%s\n%d\n%s\n%s", key->op, key->dtype, key->size_class,
                      key->backend, key->source, strcmp(key->revision, "0") ? key->revision : "");
}

static bool find_in_map(Oracle *oracle, const CellKey *key, double *ns) {
  const Map *cells = &((OracleMap *)oracle)->cells;
  const char *text = spell_key(cells->arena, key);
  const Cell *cell = map_get(cells, hash_text(0, text, strlen(text)));
  while (cell && strcmp(cell->key, text) != 0) cell = cell->older;
  if (cell) *ns = cell->ns;
  return cell;
}

OracleMap new_oracle_map(Arena *arena) { return (OracleMap){{find_in_map}, {.arena = arena}}; }

void put_cell(OracleMap *map, const CellKey *key, double ns) {
  const char *text = spell_key(map->cells.arena, key);
  uint64_t hash = hash_text(0, text, strlen(text));
  Cell cell = {text, ns, map_get(&map->cells, hash)};
  map_put(&map->cells, hash, arena_copy(map->cells.arena, &cell, sizeof cell));
}
