// Fuzzes the ONNX importer, and gives the spec that it writes to the front end.
#include "frontend/onnx/onnx.h"
#include "ir/verify.h"
#include "test/readers/target.h"

static Given give_nothing(void *context, OnnxTensor *tensor) {
  return (void)context, (void)tensor, GIVEN_NOTHING;
}

static bool keep_weight(void *context, OnnxTensor *tensor, const char *name) {
  return (void)context, (void)tensor, (void)name, true;
}

static int64_t leave_open(void *context, const char *name) { return (void)context, (void)name, -1; }

static void check_weight(Arena *arena, const OnnxTensor *weight) {
  size_t bytes = (size_t)type_bytes(weight->type);
  for (int axis = 0; axis < weight->rank; axis++) bytes *= (size_t)weight->extents[axis];
  arena_copy(arena, weight->data, bytes); // which AddressSanitizer watches
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Ir ir = {0};
  Diags diags = {.out = stderr};
  OnnxRequest request = {as_file("input.onnx", data, size), NULL, give_nothing, keep_weight,
                         leave_open};
  OnnxSpec model;
  Spec spec;
  bool is_accepted = import_onnx(&ir.arena, &request, &diags, &model) &&
                     load_spec(&ir, &(SpecRequest){"imported", model.text}, &diags, &spec);
  MUST(is_accepted == !diags.errors);
  if (is_accepted) {
    FOR_EACH (weight, model.weights) check_weight(&ir.arena, weight);
    FOR_EACH (kernel, spec.kernels) MUST(!verify_kernel(*kernel));
  }
  arena_free(&ir.arena);
  return 0;
}
