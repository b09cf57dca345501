// The SQLite connection behind a store. Internal to the store.
#ifndef KILN_TOOLS_STORE_DATABASE_H
#define KILN_TOOLS_STORE_DATABASE_H

#include "tools/store/store.h"
#include <sqlite3.h>

typedef enum { PUT, MERGE, REMOVE, WITHDRAW, FIND, ALIKE, SAMPLE, NAMES, VISIT, QUERY_COUNT } Query;

struct Store {
  Arena *arena;
  const char *path;
  sqlite3 *db; // NULL for a store that is read, and is missing or has no tables yet
  sqlite3_stmt *queries[QUERY_COUNT]; // each prepared at its first use
  json_t *values;                     // keeps those of the records that lookups gave
};

// Reports the connection's latest error, and returns false.
bool store_failed(const Store *store);
bool report_corrupt(const Store *store, const char *reason);

#endif
