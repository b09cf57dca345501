#include "tools/store/certificate.h"

#include "support/json_file.h"
#include "tools/common/errors.h"
#include "tools/store/store.h"
#include <stdlib.h>
#include <string.h>

void add_work_to_key(Arena *arena, const KernelIdentity *identity, Variants variants,
                     Backend backend, Key *key) {
  key->op = identity->semantic_hash;
  key->tolerance = identity->tolerance;
  key->revision = source_hash(arena, variants, backend);
  key->schedule = "";
  FOR_EACH (variant, variants) {
    if (variant->target->backend != backend) continue;
    bool is_tuned = variant->schedule && *variant->schedule;
    key->schedule = arena_printf(arena, "%s%s%s%s%s", key->schedule, *key->schedule ? " | " : "",
                                 route_name((Route)variant->route), is_tuned ? ": " : "",
                                 is_tuned ? variant->schedule : "");
  }
}

// The certificates of one kernel on one back end.
typedef struct {
  Driver *driver;
  KernelIdentity identity;
  Key wanted;       // with this machine's adapter, if it has one
  bool has_adapter; // for the back end
  Records records;  // of this code, whatever their other components
} Search;

static bool start_search(Search *search, Store *store, const Kernel *kernel, Variants variants,
                         Backend backend) {
  Driver *driver = search->driver;
  KilnBackend public = backend_named(default_target(backend).name);
  search->identity = identify_kernel(driver, kernel);
  search->has_adapter =
      key_for_local_adapter(driver->arena, public, driver->options, &search->wanted);
  if (!search->has_adapter) search->wanted = key_for_backend(driver->arena, public);
  add_work_to_key(driver->arena, &search->identity, variants, backend, &search->wanted);
  Key code = {.op = search->wanted.op, .revision = search->wanted.revision};
  return store_records(store, RECORD_CERTIFICATE, &code, REACH_ALIKE, &search->records);
}

// The key that the record must have. A size that is left open may have had any value.
static Key wanted_of(const Search *search, const Record *record) {
  Arena *arena = search->driver->arena;
  const KernelIdentity *identity = &search->identity;
  int64_t *sizes = NEW(arena, int64_t, identity->size_count);
  const char *next = record->key.sizes;
  for (int n = 0; n < identity->size_count; n++) {
    char *end;
    int64_t recorded = strtoll(next, &end, 10);
    next = end + (*end == ',');
    sizes[n] = identity->sizes[n] == OPEN_SIZE ? recorded : identity->sizes[n];
  }
  Key key = search->wanted;
  key.sizes = spell_sizes(arena, sizes, identity->size_count);
  return key;
}

bool has_certificate(Driver *driver, const Kernel *kernel, Variants variants, Backend backend) {
  Arena *arena = driver->arena;
  Store *store = driver->options->db ? open_store(arena, driver->options->db, STORE_READ) : NULL;
  Search search = {driver};
  bool found = false;
  if (store && start_search(&search, store, kernel, variants, backend) && search.has_adapter) {
    FOR_EACH (record, search.records) {
      Key key = wanted_of(&search, record);

      found |= !count_differences(&record->key, &key, OF_ALL);
    }
  }
  close_store(store);
  return found;
}

// ---- `--require-certified` ----

// A build may be for another machine: one that sent a report, or that has a kind of device which
// this one lacks. Then the certificate says which adapter it is, and the runtime checks that.
static Key wanted_for_build(const Search *search, const Record *record) {
  Key key = wanted_of(search, record);
  bool is_reported = json_is_true(json_object_get(record->value, "from_report"));
  if (search->has_adapter && !is_reported) return key;
  copy_parts(&key, &record->key, OF_ADAPTER);
  key.backend = search->wanted.backend;
  key.cuda = record->key.cuda;
  return key;
}

static KilnCertificateDef table_entry(const Search *search, const Record *record) {
  Arena *arena = search->driver->arena;
  const Key *key = &record->key;
  const char *level = member_text(record->value, "level");
  const char *sizes = "", *next = key->sizes;
  for (int n = 0; n < search->identity.size_count; n++) {
    int digits = (int)strcspn(next, ",");
    sizes = arena_printf(arena, "%s%s%s=%.*s", sizes, n ? ", " : "", search->identity.size_names[n],
                         digits, next);
    next += digits + (next[digits] == ',');
  }
  return (KilnCertificateDef){.cache_key = arena_printf(arena, "%s", cache_key(key).hex),
                              .level = arena_printf(arena, "%s", level),
                              .sizes = sizes,
                              .name = key->name,
                              .device_type = key->device_type,
                              .driver = key->driver,
                              .driver_info = key->driver_info,
                              .backend = backend_named(key->backend),
                              .vendor = (uint32_t)strtoul(key->vendor, NULL, 10),
                              .device = (uint32_t)strtoul(key->device, NULL, 10)};
}

static bool attach_to(Driver *driver, Store *store, const Kernel *kernel, Variants variants,
                      Variant *first) {
  Search search = {driver};
  if (!start_search(&search, store, kernel, variants, first->target->backend)) return false;
  if (!search.records.count &&
      !store_records(store, RECORD_CERTIFICATE, &search.wanted, REACH_SAMPLE, &search.records))
    return false;
  const char *passed_over = NULL;
  int least = KEY_COMPONENTS + 1;
  FOR_EACH (record, search.records) {
    if (strcmp(record->key.backend, search.wanted.backend) != 0) continue;
    Key key = wanted_for_build(&search, record);
    int differences = count_differences(&record->key, &key, OF_ALL);
    if (!differences) PUSH(driver->arena, first->certificates, table_entry(&search, record));
    if (differences >= least) continue;
    least = differences;
    passed_over = describe_differences(driver->arena, &record->key, &key, OF_ALL);
  }
  if (first->certificates.count) return true;
  diag_error(&driver->diags, kernel->loc, "kernel '%s' has no matching certificate for %s in %s",
             kernel->name, first->target->name, store_path(store));
  if (passed_over) suggest("the nearest was passed over: %s", passed_over);
  suggest("run 'kiln certify' with --kernel %s --target %s, and the same -D and other options",
          kernel->name, first->target->name);
  return true;
}

static bool is_first_for_its_backend(Variants variants, const Variant *variant) {
  for (const Variant *earlier = variants.items; earlier < variant; earlier++)
    if (earlier->target->backend == variant->target->backend) return false;
  return true;
}

bool attach_certificates(Driver *driver, Artifact *artifact) {
  const char *path = driver->options->db;
  if (!path) {
    fail_with(
        "there is no certificate without --db: 'kiln compile' reads only a store that it names");
    path = default_store_path(driver->arena);
    return path && suggest("unless told otherwise, 'kiln certify' writes to %s", path);
  }
  Store *store = open_store(driver->arena, path, STORE_READ);
  bool ok = store;
  for (int n = 0; n < artifact->kernels.count; n++) {
    Variants variants = artifact->kernels.items[n];
    FOR_EACH (variant, variants) {
      if (ok && is_first_for_its_backend(variants, variant))
        ok = attach_to(driver, store, driver->spec.kernels.items[n], variants, variant);
    }
  }
  close_store(store);
  return ok && !driver->diags.errors;
}
