#include "backends/llvm/digest.h"

#include <endian.h>
#include <llvm-c/Core.h>
#include <llvm-c/blake3.h>
#include <stdio.h>

Digest digest_of(const DigestPart *parts, int count) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  for (const DigestPart *part = parts; part < parts + count; part++) {
    uint64_t length = htole64(part->bytes);
    llvm_blake3_hasher_update(&hasher, &length, sizeof length);
    llvm_blake3_hasher_update(&hasher, part->data, part->bytes);
  }
  uint8_t bytes[LLVM_BLAKE3_OUT_LEN];
  llvm_blake3_hasher_finalize(&hasher, bytes, sizeof bytes);
  Digest digest = {""};
  for (size_t n = 0; n < 2 * sizeof bytes; n++)
    digest.hex[n] = "0123456789abcdef"[n % 2 ? bytes[n / 2] & 15 : bytes[n / 2] >> 4];
  return digest;
}

LlvmVersion llvm_version(void) {
  unsigned major, minor, patch;
  LLVMGetVersion(&major, &minor, &patch);
  LlvmVersion version;
  snprintf(version.text, sizeof version.text, "%u.%u.%u", major, minor, patch);
  return version;
}
