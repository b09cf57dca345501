// Fuzzes the front end. A spec is refused with an error, or else gives kernels that verify.
#include "frontend/frontend.h"
#include "ir/verify.h"
#include "test/readers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // Imports stay inside the current folder.
  if (memmem(data, size, "\"/", 2) || memmem(data, size, "../", 3)) return 0;
  Ir ir = {0};
  Diags diags = {.out = stderr};
  Spec spec;
  SpecRequest request = {
      .path = as_file("input.kiln", data, size), .library = "library", .wanted = WANT_ALL};
  bool is_accepted = load_spec(&ir, &request, &diags, &spec);
  MUST(is_accepted == !diags.errors);
  for (int n = 0; is_accepted && n < spec.kernels.count; n++) {
    const char *wrong = verify_kernel(spec.kernels.items[n]);
    if (wrong) bug("fuzz", "%s", wrong);
  }
  arena_free(&ir.arena);
  return 0;
}
