// Fuzzes the parser of IR text, the verifier that judges what it gives, and the printer.
#include "ir/parse.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "test/readers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Ir ir = {0};
  Diags diags = {.out = stderr};
  Source source = {"input.kir", arena_strndup(&ir.arena, (const char *)data, size)};
  Kernels kernels = {0};
  bool is_accepted = parse_kernels(&ir, &source, &diags, &kernels);
  MUST(is_accepted == !diags.errors);
  FOR_EACH (kernel, kernels) {
    if (verify_kernel(*kernel)) continue;
    verify_machine(*kernel);
    print_kernel(stderr, *kernel);
  }
  arena_free(&ir.arena);
  return 0;
}
