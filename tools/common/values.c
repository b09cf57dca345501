#include "tools/common/values.h"

#include "runtime/shapes.h"
#include "tools/common/errors.h"
#include "tools/common/literal.h"
#include "tools/common/npy.h"
#include "tools/common/random.h"
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { UNKNOWN = -1, GIB = 1 << 30 };

typedef struct {
  Arena *arena;
  const ValueRequest *request;
  const Options *options;
  const KilnKernel *kernel;
  Values *values;
  int *known_axes; // for each parameter; less than its rank if it is absent, or a literal like `[]`
} Binder;

DLDataType param_type(const KilnParamDef *param) {
  return (DLDataType){(uint8_t)param->type_code, (uint8_t)param->type_bits, 1};
}

bool is_output(const KilnParamDef *param) {
  return param->role == KILN_ABI_INOUT || param->role == KILN_ABI_RESULT;
}

void poison(Array *array) {
  // All ones is a NaN in every float type.
  memset(array->data, kind_of(array->type) == KIND_FLOAT ? 0xff : 0xa5, array_bytes(array));
}

void restore_inout(const Values *values, int param, Array *into) {
  if (values->starts[param].data)
    memcpy(into->data, values->starts[param].data, array_bytes(into));
  else
    memset(into->data, 0, array_bytes(into));
}

static int find_param(const KilnKernel *kernel, const char *name) {
  for (int n = 0; n < kernel->param_count; n++)
    if (!strcmp(kernel->params[n].name, name)) return n;
  int alike = UNKNOWN;
  for (int n = 0; n < kernel->param_count; n++) {
    if (!are_alike(kernel->params[n].name, name)) continue;
    if (alike != UNKNOWN) return UNKNOWN;
    alike = n;
  }
  return alike;
}

static int find_size(const KilnKernel *kernel, const char *name) {
  for (int n = 0; n < kernel->size_count; n++)
    if (!strcmp(kernel->sizes[n], name)) return n;
  return UNKNOWN;
}

const char *spell_declaration(Arena *arena, const KilnParamDef *param) {
  return arena_printf(arena, "%s%s", spell_element_type(param_type(param)).text,
                      param->rank ? param->shape : "");
}

// ---- What is given ----

static bool names_a_file(const char *text) {
  const char *dot = strrchr(text, '.');
  return strchr(text, '/') || (dot && !strcasecmp(dot, ".npy"));
}

bool read_array(const char *text, Array *array) {
  if (!names_a_file(text)) return parse_literal(text, array);
  Npy npy;
  bool ok = npy_open(&npy, text, array) && npy_load(&npy, array);
  npy_close(&npy);
  return ok;
}

bool check_repeated(const Array *scalar, const char *text) {
  Array again = {.name = scalar->name, .type = scalar->type};
  bool ok = read_array(text, &again);
  if (ok && (again.shape.rank || memcmp(again.data, scalar->data, array_bytes(scalar)) != 0))
    ok = fail_with("'%s' is given one value by -D, and another as an argument", scalar->name);
  free_array(&again);
  return ok;
}

static bool read_given(const Binder *binder, int param, const char *text) {
  const KilnParamDef *def = &binder->kernel->params[param];
  Array *array = &binder->values->arrays[param];
  if (!read_array(text, array)) return false;
  Shape given = array->shape;
  binder->known_axes[param] = given.rank;
  array->shape.rank = def->rank;
  bool ends_early = !names_a_file(text) && given.rank < def->rank && !shape_count(given);
  if (given.rank == def->rank || ends_early) return true;
  return fail_with("'%s' is %s, but %s %s%s", def->name, spell_declaration(binder->arena, def),
                   names_a_file(text) ? text : "its value",
                   given.rank ? "has shape " : "is a single number",
                   given.rank ? spell_shape(given).text : "");
}

static bool suggest_parameter(const Binder *binder, const char *name) {
  const KilnKernel *kernel = binder->kernel;
  const char *names = "";
  for (int n = 0; n < kernel->param_count; n++)
    if (kernel->params[n].role != KILN_ABI_RESULT)
      names = arena_printf(binder->arena, "%s %s", names, kernel->params[n].name);
  for (int n = 0; n < kernel->size_count; n++)
    names = arena_printf(binder->arena, "%s %s", names, kernel->sizes[n]);
  return suggest_among(binder->arena, name, names);
}

static bool refuse_name(const Binder *binder, const char *name) {
  const KilnKernel *kernel = binder->kernel;
  fail_with("kernel '%s' has no input '%s'", kernel->name, name);
  if (find_size(kernel, name) != UNKNOWN) return suggest("it is a size: write -D %s=...", name);
  suggest_parameter(binder, name);
  const char *inputs = "";
  for (const KilnParamDef *param = kernel->params; param < kernel->params + kernel->param_count;
       param++)
    if (param->role != KILN_ABI_RESULT)
      inputs = arena_printf(binder->arena, "%s%s%s: %s", inputs, *inputs ? ", " : "", param->name,
                            spell_declaration(binder->arena, param));
  return *inputs ? suggest("it takes %s", inputs) : suggest("it takes no inputs");
}

static bool read_arguments(const Binder *binder) {
  FOR_EACH (argument, binder->request->arguments) {
    int param = find_param(binder->kernel, argument->name);
    if (param == UNKNOWN || binder->kernel->params[param].role == KILN_ABI_RESULT)
      return refuse_name(binder, argument->name);
    if (binder->values->arrays[param].data) return fail_with("'%s' is given twice", argument->name);
    if (!read_given(binder, param, argument->value)) return false;
  }
  return true;
}

bool define_size(const Setting *define, int64_t *size) {
  Array array = {.name = define->name, .type = {kDLInt, 64, 1}};
  if (!parse_literal(define->value, &array)) return false;
  *size = array.shape.rank ? UNKNOWN : *(int64_t *)array.data;
  free_array(&array);
  return *size >= 0 || fail_with("the size %s cannot be %s", define->name, define->value);
}

static bool define_scalar(const Binder *binder, const Setting *define, int param) {
  const Array *array = &binder->values->arrays[param];
  return array->data ? check_repeated(array, define->value)
                     : read_given(binder, param, define->value);
}

static bool read_define(const Binder *binder, const Setting *define) {
  int size = find_size(binder->kernel, define->name);
  if (size != UNKNOWN) return define_size(define, &binder->values->sizes[size]);
  int param = find_param(binder->kernel, define->name);
  if (param != UNKNOWN && binder->kernel->params[param].role == KILN_ABI_SCALAR)
    return define_scalar(binder, define, param);
  fail_with("-D %s matches no size or scalar input that kernel '%s' leaves open", define->name,
            binder->kernel->name);
  return suggest_parameter(binder, define->name);
}

static bool read_defines(const Binder *binder) {
  Settings defines = binder->request->defines;
  FOR_EACH (define, defines) {
    if (define == find_setting(defines, define->name) && !read_define(binder, define)) return false;
  }
  return true;
}

// Arguments and `-D` come first, and the files give what those leave.
static bool read_weights(const Binder *binder) {
  Words files = binder->options->weights;
  if (!open_weights(binder->arena, binder->options, &binder->values->weights)) return false;
  bool used = !files.count || binder->options->model_weights;
  for (int n = 0; n < binder->kernel->param_count; n++) {
    const KilnParamDef *def = &binder->kernel->params[n];
    Array *array = &binder->values->arrays[n];
    const char *path = NULL;
    used |= array->data && !binder->options->random;
    if (array->data || def->role == KILN_ABI_RESULT) continue;
    if (!take_weight(&binder->values->weights, array, &path)) return false;
    if (!path) continue;
    used = true;
    binder->known_axes[n] = array->shape.rank;
    if (array->shape.rank != def->rank)
      return fail_in(path, "'%s' is %s, but its tensor here has shape %s", def->name,
                     spell_declaration(binder->arena, def), spell_shape(array->shape).text);
  }
  return used || fail_in(files.items[0], "no tensor here is named like an input of kernel '%s'",
                         binder->kernel->name);
}

static bool check_all_given(const Binder *binder) {
  bool ok = true;
  for (int n = 0; n < binder->kernel->param_count && !binder->options->random; n++) {
    const KilnParamDef *param = &binder->kernel->params[n];
    if (!is_output(param) && !binder->values->arrays[n].data)
      ok = fail_with("the input '%s' (%s) is not given", param->name,
                     spell_declaration(binder->arena, param));
  }
  return ok || suggest("give each as NAME=VALUE or NAME=FILE.npy, or add --random");
}

// ---- Sizes and shapes ----

// The runtime's own checks do the work here, so that every target gives the same errors. They get
// the arguments that are given, less those like `[]` if `whole_only`.
static const DLTensor **given_tensors(const Binder *binder, bool whole_only) {
  const DLTensor **args = NEW(binder->arena, const DLTensor *, binder->kernel->param_count);
  for (int n = 0; n < binder->kernel->param_count; n++) {
    Array *array = &binder->values->arrays[n];
    if (!array->data || (whole_only && binder->known_axes[n] < array->shape.rank)) continue;
    DLTensor tensor = tensor_of(array);
    args[n] = arena_copy(binder->arena, &tensor, sizeof tensor);
  }
  return args;
}

static bool take_sizes(const Binder *binder, bool whole_only) {
  const KilnKernel *kernel = binder->kernel;
  int64_t *sizes = binder->values->sizes, *bound = NEW(binder->arena, int64_t, kernel->size_count);
  KilnMessage message;
  if (!kiln_bind_sizes(kernel, given_tensors(binder, whole_only), bound, &message))
    return fail_with("%s", message.text);
  for (int n = 0; n < kernel->size_count; n++) {
    if (sizes[n] == UNKNOWN) sizes[n] = bound[n];
    if (whole_only && bound[n] != UNKNOWN && bound[n] != sizes[n])
      return fail_with("the inputs make the size %s %" PRId64 ", but -D makes it %" PRId64,
                       kernel->sizes[n], bound[n], sizes[n]);
  }
  return true;
}

static bool lacks_sizes(const Values *values) {
  for (int n = 0; n < values->kernel->size_count; n++)
    if (values->sizes[n] == UNKNOWN) return true;
  return false;
}

// The rows of `[]` are as long as the other inputs make them, or else empty.
static bool bind_sizes(const Binder *binder) {
  if (!take_sizes(binder, true)) return false;
  if (lacks_sizes(binder->values) && !take_sizes(binder, false)) return false;
  const char *remedy = "";
  for (int n = 0; n < binder->kernel->size_count; n++) {
    if (binder->values->sizes[n] != UNKNOWN) continue;
    fail_with("no input gives the size %s", binder->kernel->sizes[n]);
    remedy = arena_printf(binder->arena, "%s -D %s=...", remedy, binder->kernel->sizes[n]);
  }
  return !*remedy || suggest("add%s", remedy);
}

static bool settle_shapes(const Binder *binder) {
  const KilnKernel *kernel = binder->kernel;
  int64_t *extents = NEW(binder->arena, int64_t, kernel->param_count * ARRAY_MAX_RANK);
  binder->request->extents_of(binder->values, extents, binder->request->context);
  const int64_t *next = extents;
  for (int n = 0; n < kernel->param_count; next += kernel->params[n++].rank) {
    Shape *shape = &binder->values->arrays[n].shape;
    shape->rank = kernel->params[n].rank;
    for (int axis = binder->known_axes[n]; axis < shape->rank; axis++)
      shape->extents[axis] = next[axis];
  }
  KilnMessage message;
  return kiln_check_extents(kernel, given_tensors(binder, false), binder->values->sizes, extents,
                            &message) ||
         fail_with("%s", message.text);
}

// ---- What is not given ----

static bool check_room(const Values *values) {
  double bytes = 0;
  for (const Array *array = values->arrays; array < values->arrays + values->kernel->param_count;
       array++) {
    double count = (double)element_bytes(array->type);
    for (int axis = 0; axis < array->shape.rank; axis++)
      count *= (double)array->shape.extents[axis];
    bytes += count;
  }
  return bytes < (double)machine_bytes() ||
         fail_with("the inputs and results take %.3g GiB, and this machine has %.3g GiB of memory",
                   bytes / GIB, (double)machine_bytes() / GIB);
}

static bool complete(const Binder *binder, int param) {
  const Options *options = binder->options;
  Array *array = &binder->values->arrays[param];
  int role = binder->kernel->params[param].role;
  if (array->data) {
    bool needed_again =
        role == KILN_ABI_INOUT && (options->check || options->bench || options->save_profile);
    return !needed_again || copy_array(array, &binder->values->starts[param]);
  }
  if (!allocate_array(array)) return false;
  if (role == KILN_ABI_RESULT)
    poison(array);
  else if (role == KILN_ABI_INOUT)
    restore_inout(binder->values, param, array);
  else
    fill_random(array, (uint64_t)options->seed);
  return true;
}

static bool complete_all(const Binder *binder, bool scalars) {
  for (int n = 0; n < binder->kernel->param_count; n++)
    if ((binder->kernel->params[n].role == KILN_ABI_SCALAR) == scalars && !complete(binder, n))
      return false;
  return true;
}

bool make_values(Arena *arena, const ValueRequest *request, const Options *options,
                 Values *values) {
  const KilnKernel *kernel = request->kernel;
  *values =
      (Values){kernel, NEW(arena, int64_t, kernel->size_count),
               NEW(arena, Array, kernel->param_count), NEW(arena, Array, kernel->param_count)};
  for (int n = 0; n < kernel->size_count; n++) values->sizes[n] = UNKNOWN;
  for (int n = 0; n < kernel->param_count; n++)
    values->arrays[n] =
        (Array){.name = kernel->params[n].name, .type = param_type(&kernel->params[n])};
  Binder binder = {arena, request, options, kernel, values, NEW(arena, int, kernel->param_count)};
  // Extents may use scalars, so those are made before the shapes are known.
  return read_arguments(&binder) && read_defines(&binder) && read_weights(&binder) &&
         check_all_given(&binder) && bind_sizes(&binder) && complete_all(&binder, true) &&
         settle_shapes(&binder) && check_room(values) && complete_all(&binder, false);
}

void free_values(Values *values) {
  for (int n = 0; values->kernel && n < values->kernel->param_count; n++) {
    free_array(&values->arrays[n]);
    free_array(&values->starts[n]);
  }
  close_weights(&values->weights);
}

bool share_inputs(Arena *arena, const Values *from, Values *to) {
  const KilnKernel *kernel = from->kernel;
  *to = *from;
  to->arrays = NEW(arena, Array, kernel->param_count);
  for (int n = 0; n < kernel->param_count; n++) {
    Array *array = &to->arrays[n];
    *array = from->arrays[n];
    if (!is_output(&kernel->params[n])) continue;
    *array = (Array){.name = array->name, .type = array->type, .shape = array->shape};
    if (!allocate_array(array)) return false;
    if (kernel->params[n].role == KILN_ABI_INOUT)
      restore_inout(from, n, array);
    else
      poison(array);
  }
  return true;
}

void free_outputs(Values *values) {
  for (int n = 0; values->kernel && n < values->kernel->param_count; n++)
    if (is_output(&values->kernel->params[n])) free_array(&values->arrays[n]);
}
