// Fuzzes the reader of safetensors files, and `--weights`, which takes tensors from them.
#include "test/readers/target.h"
#include "tools/common/weights.h"

enum { LENGTH_BYTES = 8 };

static const DLDataType TYPES[] = {
    {KILN_DL_BOOL, 8, 1}, {kDLInt, 32, 1}, {kDLFloat, 32, 1}, {kDLBfloat, 16, 1}};

static void take_as_each_type(const Weights *weights, const char *name) {
  for (int n = 0; n < COUNT_OF(TYPES); n++) {
    Array array = {name, TYPES[n]};
    const char *path;
    if (take_weight(weights, &array, &path)) MUST(path && shape_count(array.shape) >= 0);
    free_array(&array);
  }
}

static void read_weights(Arena *arena, const uint8_t *data, size_t size) {
  Options options = {0};
  PUSH(arena, options.weights, as_file("input.safetensors", data, size));
  Weights weights;
  if (open_weights(arena, &options, &weights)) {
    const TensorFile *file = weights.files.items;
    FOR_EACH (tensor, file->tensors) {
      // AddressSanitizer does not watch mapped files.
      size_t offset = (size_t)((char *)tensor->array.data - (char *)file->mapping);
      MUST(offset <= size && (tensor->problem || array_bytes(&tensor->array) <= size - offset));
      take_as_each_type(&weights, tensor->array.name);
    }
  }
  close_weights(&weights);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena arena = {0};
  read_weights(&arena, data, size);
  // An insertion spoils the header's length, so the bytes are also tried with that put right.
  const uint8_t *brace = memrchr(data, '}', size);
  if (brace && brace >= data + LENGTH_BYTES) {
    while (brace + 1 < data + size && brace[1] == ' ') brace++;
    uint64_t length = (uint64_t)(brace + 1 - data) - LENGTH_BYTES;
    read_weights(&arena, memcpy(arena_copy(&arena, data, size), &length, LENGTH_BYTES), size);
  }
  arena_free(&arena);
  return 0;
}
