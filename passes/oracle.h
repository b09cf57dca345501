// The oracle knows what has been measured on one adapter. The judge asks it before it estimates.
#ifndef KILN_PASSES_ORACLE_H
#define KILN_PASSES_ORACLE_H

#include "ir/node.h"
#include "ir/target.h"
#include "support/map.h"

typedef struct {
  const char *op;         // the structure of a stage, or of a whole kernel
  const char *dtype;      // of what it writes last
  const char *size_class; // floor(log2) of each extent: "2^12,2^9"
  Backend backend;
  const char *source;   // the schedule, which tells siblings apart; "" if untracked
  const char *revision; // the hash of the emitted code; "" or "0" if untracked
} CellKey;

// The untracked cell of `each` statements that run as one stage. An open size has its typical
// value.
CellKey cell_of(Ir *ir, Nodes statements, Backend backend);

typedef struct Oracle Oracle;
struct Oracle {
  // Gives the median latency. False means that it was not measured, and leaves `ns` alone.
  bool (*find)(Oracle *oracle, const CellKey *key, double *ns);
};

typedef struct {
  Oracle oracle; // first, so that a pointer to it is a pointer to the whole
  Map cells;
} OracleMap;

OracleMap new_oracle_map(Arena *arena);
// The last write wins.
void put_cell(OracleMap *map, const CellKey *key, double ns);

#endif
