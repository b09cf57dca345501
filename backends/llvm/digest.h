// BLAKE3, which LLVM carries, for users that include none of LLVM's headers.
#ifndef KILN_BACKENDS_LLVM_DIGEST_H
#define KILN_BACKENDS_LLVM_DIGEST_H

#include <stddef.h>

typedef struct {
  char hex[65];
} Digest;

typedef struct {
  const void *data;
  size_t bytes;
} DigestPart;

// Each part follows its length, as 8 little-endian bytes, so no two lists hash the same input.
Digest digest_of(const DigestPart *parts, int count);

// Of the library in this process: "22.1.0".
typedef struct {
  char text[40];
} LlvmVersion;

LlvmVersion llvm_version(void);

#endif
