// Every component of a key decides a lookup.
#include "tools/store/store.h"
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Records find(Store *store, RecordKind kind, const Key *key, Reach reach) {
  Records records = {0};
  assert_true(store_records(store, kind, key, reach, &records));
  return records;
}

static void each_component_causes_a_miss(void **state) {
  (void)state;
  Arena arena = {0};
  char path[] = "/tmp/kiln-key-test-XXXXXX";
  close(mkstemp(path));
  Store *store = open_store(&arena, path, STORE_WRITE);
  assert_non_null(store);
  Record record = {RECORD_COST, {0}, json_pack("{s:i}", "median_ns", 5)};
  for (int n = 0; n < KEY_COMPONENTS; n++) set_component(&record.key, n, "old");
  assert_true(store_put(store, &record));

  for (int n = 0; n < KEY_COMPONENTS; n++) {
    Key key = record.key;
    set_component(&key, n, "new");
    assert_string_not_equal(cache_key(&key).hex, cache_key(&record.key).hex);
    assert_int_equal(find(store, RECORD_COST, &key, REACH_EXACT).count, 0);
    assert_int_equal(find(store, RECORD_COST, &key, REACH_ALIKE).count, 0);
    if (strcmp(key.op, "new") == 0) continue; // a record of another op is not even near
    Records near = find(store, RECORD_COST, &key, REACH_SAMPLE);
    assert_string_equal(
        describe_differences(&arena, &near.items[0].key, &key, OF_ALL),
        arena_printf(&arena, "%s changed from 'old' to 'new'", key_component(n)->phrase));
    set_component(&key, n, NULL);
    assert_int_equal(find(store, RECORD_COST, &key, REACH_ALIKE).count, 1);
  }
  assert_int_equal(find(store, RECORD_SCHEDULE, &record.key, REACH_EXACT).count, 0);

  json_object_set_new(record.value, "median_ns", json_integer(6));
  record.label = "renamed";
  assert_true(store_put(store, &record));
  Records found = find(store, RECORD_COST, &record.key, REACH_EXACT);
  assert_true(found.count == 1 && json_equal(found.items[0].value, record.value));

  json_decref(record.value);
  close_store(store);
  unlink(path);
  arena_free(&arena);
}

static void components_do_not_run_together(void **state) {
  (void)state;
  assert_string_not_equal(cache_key(&(Key){.op = "ab", .dtype = "c"}).hex,
                          cache_key(&(Key){.op = "a", .dtype = "bc"}).hex);
}

static void versions_apply_by_backend(void **state) {
  (void)state;
  Arena arena = {0};
  KilnAdapter h100 = {KILN_BACKEND_CUDA, .device_type = "", .driver_info = "CUDA 13.0, sm_90"};
  Key cuda = key_for_adapter(&arena, &h100), vulkan = key_for_backend(&arena, KILN_BACKEND_VULKAN);
  assert_string_equal(cuda.cuda, "13.0");
  assert_true(*cuda.llvm && *cuda.kiln && !cuda.spirv_tools && !cuda.vulkan);
  assert_true(*vulkan.llvm && *vulkan.spirv_tools && *vulkan.vulkan && !vulkan.cuda);
  assert_string_equal(spell_size_class(&arena, (int64_t[]){0, 1, 1023, 1024}, 4), "0,2^0,2^9,2^10");
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_component_causes_a_miss),
                                     cmocka_unit_test(components_do_not_run_together),
                                     cmocka_unit_test(versions_apply_by_backend)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
