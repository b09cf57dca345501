#include "tools/subject.h"

#include "ir/scalar.h"
#include "tools/common/errors.h"
#include "tools/signature.h"

// ---- The interpreter, as a Reference ----

Arguments arguments_for(const Interpreter *interpreter, const Values *values) {
  for (int n = 0; n < interpreter->kernel->params.count; n++)
    interpreter->params[n] = values->arrays[n].data;
  return (Arguments){.sizes = values->sizes, .params = interpreter->params};
}

static bool run_interpreter(const Reference *reference, const Values *values,
                            uint8_t *const *exempt) {
  const Interpreter *interpreter = (const Interpreter *)reference;
  Arguments arguments = arguments_for(interpreter, values);
  arguments.exempt = exempt;
  Failure failure;
  if (interpret(interpreter->kernel, &arguments, &failure)) return true;
  diag_error(TO_STDERR, failure.loc, "%s", failure.message);
  return false;
}

static double count_flops(const Reference *reference, const Values *values) {
  const Interpreter *interpreter = (const Interpreter *)reference;
  if (interpreter->kernel->level != LEVEL_INDEX) return -1;
  Arguments arguments = arguments_for(interpreter, values);
  return count_operations(interpreter->kernel, &arguments);
}

static void interpreted_extents(const Values *values, int64_t *extents, void *context) {
  const Interpreter *interpreter = context;
  Arguments arguments = arguments_for(interpreter, values);
  FOR_EACH (param, interpreter->kernel->params) {
    FOR_ARGS (extent, *param, 0)
      *extents++ = evaluate_host(interpreter->kernel, &arguments, *extent);
  }
}

Interpreter *new_interpreter(Arena *arena, const Kernel *kernel) {
  Interpreter *interpreter = NEW(arena, Interpreter, 1);
  *interpreter = (Interpreter){.reference = {.run = run_interpreter, .operations = count_flops},
                               .kernel = kernel,
                               .params = NEW(arena, void *, kernel->params.count)};
  return interpreter;
}

// ---- Arguments ----

static bool agrees_with(const Fixed *fixed, const Setting *argument) {
  Array scalar = {.name = fixed->name, .type = element_type_of(fixed->value->type)};
  uint64_t bits = scalar_to_bits(fixed->value->type, (Scalar){.imm = fixed->value->imm});
  scalar.data = &bits;
  return check_repeated(&scalar, argument->value);
}

// A scalar that `-D` fixed is no longer a parameter, but it may be given again.
static bool keep_open_arguments(const Driver *driver, Settings *kept) {
  FOR_EACH (argument, driver->options->arguments) {
    const Fixed *fixed = find_fixed(driver, NULL, argument->name);
    if (!fixed || fixed->is_size)
      PUSH(driver->arena, *kept, *argument);
    else if (!agrees_with(fixed, argument))
      return false;
  }
  return true;
}

bool gather_values(const Driver *driver, Interpreter *interpreter, Settings defines,
                   Values *values) {
  ValueRequest request = {.kernel = signature_of(driver->arena, interpreter->kernel),
                          .defines = defines,
                          .extents_of = interpreted_extents,
                          .context = interpreter};
  *values = (Values){0};
  return keep_open_arguments(driver, &request.arguments) &&
         make_values(driver->arena, &request, driver->options, values);
}
