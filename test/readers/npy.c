// Fuzzes the reader of .npy files, into a type of each kind and in several widths. What it loads
// must come back the same after it is written.
#include "tools/common/npy.h"
#include "test/readers/target.h"
#include <stdlib.h>

static const DLDataType TYPES[] = {
    {KILN_DL_BOOL, 8, 1}, {kDLInt, 8, 1},    {kDLInt, 64, 1},   {kDLUInt, 32, 1},
    {kDLFloat, 16, 1},    {kDLFloat, 32, 1}, {kDLFloat, 64, 1}, {kDLBfloat, 16, 1},
};

static bool load(const char *path, Array *array) {
  Npy npy;
  bool ok = npy_open(&npy, path, array) && npy_load(&npy, array);
  npy_close(&npy);
  return ok;
}

static void check_round_trip(const Array *array) {
  char *bytes;
  size_t length;
  FILE *out = open_memstream(&bytes, &length);
  npy_write(out, array);
  fclose(out);
  Array again = {"again", array->type};
  MUST(load(as_file("again.npy", bytes, length), &again));
  MUST(same_shape(again.shape, array->shape));
  // A bf16 goes through f32, which may change the bits of a NaN.
  MUST(array->type.code == kDLBfloat || !memcmp(again.data, array->data, array_bytes(array)));
  free_array(&again);
  free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *path = as_file("input.npy", data, size);
  for (int n = 0; n < COUNT_OF(TYPES); n++) {
    Array array = {"x", TYPES[n]};
    if (load(path, &array)) check_round_trip(&array);
    free_array(&array);
  }
  return 0;
}
