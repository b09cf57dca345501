// Files in the safetensors format: eight bytes that give the length of a JSON header, the header,
// and then the tensors' bytes. A file is mapped, so a tensor costs memory only when it is read.
#ifndef KILN_TOOLS_COMMON_TENSOR_FILE_H
#define KILN_TOOLS_COMMON_TENSOR_FILE_H

#include "support/arena.h"
#include "tools/common/array.h"
#include <stdio.h>

typedef struct {
  // Its data points into the mapping, and may be misaligned. Writing to it leaves the file alone.
  Array array;
  const char *problem; // NULL, or why no kernel can take it, as in "has the type F8_E4M3"
} StoredTensor;

typedef struct TensorFile {
  const char *path;
  LIST(StoredTensor) tensors; // in the order of their bytes
  void *mapping;              // NULL for tensors that are only in memory
  size_t bytes;
} TensorFile;

// Checks the whole header against the file, and reports any failure under the file's name. Call
// `close_tensor_file` either way.
bool open_tensor_file(Arena *arena, const char *path, TensorFile *file);
void close_tensor_file(TensorFile *file);

// Gives wider elements first, which aligns every tensor. The caller checks `out` for errors.
bool write_tensor_file(FILE *out, const TensorFile *file);

#endif
