// What the fuzz targets share. Each other C file here is one target: it gives any bytes to one
// reader, which may accept or refuse them, and checks what an accepted file must satisfy.
// `./dev fuzz-readers` links them with libFuzzer, and an ordinary build with replay.c.
#ifndef KILN_TEST_READERS_TARGET_H
#define KILN_TEST_READERS_TARGET_H

#include "support/arena.h"
#include "support/diag.h"
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Returns 0.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define MUST(holds) ((holds) ? (void)0 : bug("fuzz", "%s:%d: %s", __FILE__, __LINE__, #holds))

// Most readers take a path, so this puts the bytes in a file of the current folder.
static inline const char *as_file(const char *path, const void *data, size_t size) {
  remove(path); // some file systems flush a file that is truncated
  FILE *file = fopen(path, "wbe");
  MUST(file);
  MUST(fwrite(data, 1, size, file) == size);
  MUST(!fclose(file));
  return path;
}

#endif
