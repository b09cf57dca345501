#include "tools/signature.h"

#include "ir/print.h"

DLDataType element_type_of(Type type) {
  static const uint8_t codes[] = {[CLASS_BOOL] = KILN_DL_BOOL,
                                  [CLASS_SIGNED] = kDLInt,
                                  [CLASS_UNSIGNED] = kDLUInt,
                                  [CLASS_FLOAT] = kDLFloat};
  return (DLDataType){type == T_BF16 ? kDLBfloat : codes[type_class(type)],
                      (uint8_t)(8 * type_bytes(type)), 1};
}

static KilnParamDef describe_param(Arena *arena, const Kernel *kernel, Node *param) {
  static const int32_t roles[] = {[ROLE_INPUT] = KILN_ABI_INPUT,
                                  [ROLE_RESIDENT] = KILN_ABI_RESIDENT,
                                  [ROLE_INOUT] = KILN_ABI_INOUT,
                                  [ROLE_RESULT] = KILN_ABI_RESULT};
  const char *extents = "";
  FOR_ARGS (extent, param, 0) {
    extents =
        arena_printf(arena, "%s%s%s", extents, *extents ? ", " : "", describe(arena, *extent));
  }
  DLDataType type = element_type_of(param->type);
  Tolerance tolerance = tolerance_for(kernel, param->type);
  return (KilnParamDef){.name = param_label(kernel, param),
                        .shape = arena_printf(arena, "[%s]", extents),
                        .role = param->op == OP_TENSOR ? roles[param->kind] : KILN_ABI_SCALAR,
                        .rank = param->count,
                        .type_code = type.code,
                        .type_bits = type.bits,
                        .abs_tolerance = tolerance.abs,
                        .rel_tolerance = tolerance.rel};
}

const KilnKernel *signature_of(Arena *arena, const Kernel *kernel) {
  const char **sizes = NEW(arena, const char *, kernel->sizes.count);
  for (int n = 0; n < kernel->sizes.count; n++) sizes[n] = kernel->sizes.items[n]->name;
  KilnParamDef *params = NEW(arena, KilnParamDef, kernel->params.count);
  for (int n = 0; n < kernel->params.count; n++)
    params[n] = describe_param(arena, kernel, kernel->params.items[n]);
  KilnBindingDef *bindings = NEW(arena, KilnBindingDef, kernel->bindings.count);
  for (int n = 0; n < kernel->bindings.count; n++) {
    Binding from = kernel->bindings.items[n];
    bindings[n] = (KilnBindingDef){
        .param = from.param, .axis = from.axis, .size = from.size, .offset = from.offset};
  }
  KilnKernel signature = {.name = kernel->name,
                          .size_count = kernel->sizes.count,
                          .param_count = kernel->params.count,
                          .binding_count = kernel->bindings.count,
                          .sizes = sizes,
                          .params = params,
                          .bindings = bindings};
  return arena_copy(arena, &signature, sizeof signature);
}
