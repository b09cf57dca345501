// Opens a store's file, and refuses one that is not a sound store of a known version.
//
// The file uses SQLite's rollback journal and not its write-ahead log, so that at rest it is one
// file, which may be copied, or read from a read-only or network folder.
#include "tools/store/database.h"

#include "tools/common/errors.h"
#include "tools/common/outputs.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
  APPLICATION_ID = 0x4b696c6e, // "Kiln"
  PATIENCE_MS = 600 * 1000,    // for another process's transaction
};

// Version 1. The key's components have the order of key.c. `label` and `written_ms` are not hashed.
static const char TABLES[] =
    "CREATE TABLE records (kind TEXT NOT NULL, cache_key TEXT NOT NULL, value TEXT NOT NULL,"
    " label TEXT NOT NULL, written_ms INTEGER NOT NULL,"
    " op TEXT NOT NULL, dtype TEXT NOT NULL, sizes TEXT NOT NULL, schedule TEXT NOT NULL,"
    " revision TEXT NOT NULL, tolerance TEXT NOT NULL, backend TEXT NOT NULL, name TEXT NOT NULL,"
    " vendor TEXT NOT NULL, device TEXT NOT NULL, device_type TEXT NOT NULL, driver TEXT NOT NULL,"
    " driver_info TEXT NOT NULL, kiln TEXT NOT NULL, llvm TEXT NOT NULL, spirv_tools TEXT NOT NULL,"
    " vulkan TEXT NOT NULL, cuda TEXT NOT NULL, PRIMARY KEY (kind, op, cache_key)) WITHOUT ROWID";

bool report_corrupt(const Store *store, const char *reason) {
  fail_in(store->path, "this store is corrupt: %s", reason);
  return suggest("it was left untouched; move it away, or name another with --db");
}

bool store_failed(const Store *store) {
  int code = sqlite3_errcode(store->db), cause = sqlite3_system_errno(store->db);
  const char *message = sqlite3_errmsg(store->db);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return report_corrupt(store, message);
  if (cause && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
    message = arena_printf(store->arena, "%s (%s)", message, strerror(cause));
  return fail_in(store->path, "cannot use this store: %s", message);
}

static bool execute(Store *store, const char *sql) {
  return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK || store_failed(store);
}

bool begin_batch(Store *store) { return execute(store, "BEGIN IMMEDIATE"); }

bool end_batch(Store *store, bool keep) {
  if (keep && execute(store, "COMMIT")) return true;
  // After some errors, such as a full disk, SQLite has rolled back already.
  sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
  return false;
}

bool store_compact(Store *store) { return execute(store, "VACUUM"); }

// Leaves the statement at its first row, for the caller to finalise.
static bool ask(Store *store, const char *sql, sqlite3_stmt **row) {
  return (sqlite3_prepare_v2(store->db, sql, -1, row, NULL) == SQLITE_OK &&
          sqlite3_step(*row) == SQLITE_ROW) ||
         store_failed(store);
}

static bool check_identity(Store *store, bool *is_blank) {
  sqlite3_stmt *row;
  bool ok = ask(store,
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version",
                &row);
  int application = sqlite3_column_int(row, 0), version = sqlite3_column_int(row, 1);
  *is_blank = !application && !version && !sqlite3_column_int(row, 2);
  sqlite3_finalize(row);
  if (!ok || *is_blank) return ok;
  if (application != APPLICATION_ID || version < 1)
    return fail_in(store->path, "this is an SQLite database, but not a Kiln store");
  if (version <= STORE_SCHEMA_VERSION) return true;
  fail_in(store->path, "this store is from a newer Kiln: its schema is version %d, and not %d",
          version, STORE_SCHEMA_VERSION);
  return suggest("it was left untouched; use that Kiln, or name another store with --db");
}

static bool check_pages(Store *store) {
  sqlite3_stmt *row;
  bool ok = ask(store, "PRAGMA quick_check(1)", &row);
  if (ok && strcmp((const char *)sqlite3_column_text(row, 0), "ok") != 0)
    ok = report_corrupt(store, "it fails SQLite's check of its pages");
  sqlite3_finalize(row);
  return ok;
}

// Another process may have made them since this one looked.
static bool create_tables(Store *store) {
  if (!begin_batch(store)) return false;
  const char *sql =
      arena_printf(store->arena, "%s; PRAGMA application_id=%d; PRAGMA user_version=%d", TABLES,
                   APPLICATION_ID, STORE_SCHEMA_VERSION);
  bool is_blank;
  return end_batch(store, check_identity(store, &is_blank) && (!is_blank || execute(store, sql)));
}

static bool connect_to(Store *store, StoreAccess access) {
  struct stat status;
  bool exists = !stat(store->path, &status);
  if (!exists && errno != ENOENT)
    return fail_in(store->path, "cannot open this store: %s", strerror(errno));
  if (exists && !S_ISREG(status.st_mode))
    return fail_in(store->path, "a store is a regular file, and this is not one");
  if (!exists && access == STORE_READ) return true;
  if (!exists && !make_folders(store->arena, store->path)) return false;
  // The folder keeps SQLite from taking a name such as ":memory:" or "file:x" for anything else. A
  // reader too asks to write where it may, since it must undo what a killed writer left half done.
  const char *path =
      arena_printf(store->arena, "%s%s", *store->path == '/' ? "" : "./", store->path);
  int flags = SQLITE_OPEN_READWRITE | (access == STORE_WRITE ? SQLITE_OPEN_CREATE : 0);
  if (sqlite3_open_v2(path, &store->db, flags, NULL) != SQLITE_OK) return store_failed(store);
  sqlite3_busy_timeout(store->db, PATIENCE_MS);
  bool is_blank;
  if (!check_identity(store, &is_blank)) return false;
  // SQLite takes a file of one byte for an empty one.
  if (is_blank && exists && status.st_size == 1) return report_corrupt(store, "it is cut off");
  if (access == STORE_WRITE)
    return execute(store, "PRAGMA synchronous=EXTRA; PRAGMA cache_size=-65536") &&
           (is_blank ? create_tables(store) : check_pages(store));
  if (!is_blank) return execute(store, "PRAGMA query_only=ON");
  sqlite3_close(store->db);
  store->db = NULL;
  return true;
}

// SQLite keeps a database with no name in a temporary file of its own.
static bool start_draft(Store *store) {
  if (sqlite3_open("", &store->db) != SQLITE_OK) return store_failed(store);
  return execute(store, "PRAGMA cache_size=-65536") && create_tables(store);
}

// The XDG specification has a relative path in its variable ignored.
const char *default_store_path(Arena *arena) {
  const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (cache && *cache == '/') return arena_printf(arena, "%s/kiln/store.db", cache);
  return home && *home ? arena_printf(arena, "%s/.cache/kiln/store.db", home) : NULL;
}

Store *open_store(Arena *arena, const char *path, StoreAccess access) {
  if (!path) path = default_store_path(arena);
  if (!path) {
    fail_with("neither XDG_CACHE_HOME nor HOME is set, so name a store with --db");
    return NULL;
  }
  Store *store = NEW(arena, Store, 1);
  *store = (Store){.arena = arena, .path = path, .values = json_array()};
  if (access == STORE_DRAFT ? start_draft(store) : connect_to(store, access)) return store;
  close_store(store);
  return NULL;
}

void close_store(Store *store) {
  if (!store) return;
  for (int n = 0; n < QUERY_COUNT; n++) sqlite3_finalize(store->queries[n]);
  sqlite3_close(store->db);
  json_decref(store->values);
}

const char *store_path(const Store *store) { return store->path; }
