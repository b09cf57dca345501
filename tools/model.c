// The importer asks about each input and each named dimension, and this file answers from the
// command line.
#include "tools/model.h"

#include "frontend/onnx/onnx.h"
#include "tools/common/errors.h"
#include "tools/common/json.h"
#include "tools/common/literal.h"
#include "tools/common/values.h"
#include "tools/signature.h"
#include <string.h>
#include <strings.h>

typedef struct {
  Arena *arena;
  const Options *options;
  const OnnxSpec *model;
  Weights weights;
  LIST(Array) arrays;
  Words used_defines, sizes;
  bool failed, has_used_weights;
} Answers;

// ---- Answering the importer ----

// A name may be spelled as the spec would have it, unless that is another of the model's names.
static const Setting *find_like(const Answers *answers, Settings settings, const char *name) {
  const Setting *found = find_setting(settings, name);
  Words own = {answers->model->names.items, answers->model->names.count};
  for (int n = settings.count - 1; n >= 0 && !found; n--)
    if (are_alike(settings.items[n].name, name) && !has_word(own, settings.items[n].name))
      found = &settings.items[n];
  return found;
}

static const Setting *use_define(Answers *answers, const char *name) {
  const Setting *define = find_like(answers, answers->options->defines, name);
  if (define) PUSH(answers->arena, answers->used_defines, define->name);
  return define;
}

static Given read_input(Answers *answers, Array *array) {
  const Setting *define = use_define(answers, array->name);
  const Setting *argument = find_like(answers, answers->options->arguments, array->name);
  if (define && argument) {
    fail_with("'%s' is given both by -D and as an argument", array->name);
    return GIVEN_ERROR;
  }
  if (define) return read_array(define->value, array) ? GIVEN_CONSTANT : GIVEN_ERROR;
  // The launch reads each argument again.
  if (argument && !can_read_twice(argument->value)) return GIVEN_NOTHING;
  if (argument) return read_array(argument->value, array) ? GIVEN_ARGUMENT : GIVEN_ERROR;
  const char *path;
  if (!take_weight(&answers->weights, array, &path)) return GIVEN_ERROR;
  answers->has_used_weights |= path != NULL;
  return path ? GIVEN_ARGUMENT : GIVEN_NOTHING;
}

static void answer_with(Answers *answers, Array array, OnnxTensor *tensor) {
  PUSH(answers->arena, answers->arrays, array);
  tensor->rank = array.shape.rank;
  memcpy(tensor->extents, array.shape.extents, sizeof tensor->extents);
  tensor->data = array.data;
}

static Given answer_input(void *context, OnnxTensor *tensor) {
  Array array = {.name = tensor->name, .type = element_type_of(tensor->type)};
  Given given = read_input(context, &array);
  answer_with(context, array, tensor);
  return given;
}

// It is replaced now, since the importer may fold it into a formula or rearrange it.
static bool answer_weight(void *context, OnnxTensor *tensor, const char *name_in_spec) {
  Answers *answers = context;
  Array array = {.name = has_weight(&answers->weights, tensor->name) ? tensor->name : name_in_spec,
                 .type = element_type_of(tensor->type)};
  if (!has_weight(&answers->weights, array.name)) return true;
  bool ok = take_weight(&answers->weights, &array, &(const char *){0});
  answer_with(answers, array, tensor);
  answers->has_used_weights = true;
  return ok;
}

static int64_t answer_size(void *context, const char *name) {
  Answers *answers = context;
  const Setting *define = use_define(answers, name);
  int64_t size = -1;
  PUSH(answers->arena, answers->sizes, name);
  answers->failed |= define && !define_size(define, &size);
  return size;
}

static bool check_defines_used(const Answers *answers) {
  FOR_EACH (define, answers->options->defines) {
    if (has_word(answers->used_defines, define->name)) continue;
    const char *names = "";
    FOR_EACH (size, answers->sizes)
      names = arena_printf(answers->arena, "%s%s%s", names, *names ? ", " : "", *size);
    fail_with("-D %s matches no named dimension or input of the model", define->name);
    return *names && suggest("its dimensions are %s", names);
  }
  return true;
}

static bool check_weights_used(const Answers *answers) {
  Words files = answers->options->weights;
  bool is_used = !files.count || answers->has_used_weights;
  FOR_EACH (weight, answers->model->weights) is_used |= has_weight(&answers->weights, weight->name);
  return is_used ||
         fail_in(files.items[0], "no tensor here is named like an input or a weight of the model");
}

// ---- Loading ----

static bool became_constant(const Answers *answers, const Setting *argument) {
  FOR_EACH (name, answers->model->constants)
    if (find_like(answers, answers->options->arguments, *name) == argument) return true;
  return false;
}

// A weight that came from the command line must outlive the answers.
static const TensorFile *weights_of(const Answers *answers, const OnnxSpec *model) {
  TensorFile *file = NEW(answers->arena, TensorFile, 1);
  file->path = answers->options->file;
  FOR_EACH (weight, model->weights) {
    Array array = {
        weight->name, element_type_of(weight->type), {weight->rank}, (void *)weight->data};
    memcpy(array.shape.extents, weight->extents, sizeof weight->extents);
    FOR_EACH (given, answers->arrays)
      if (given->data == weight->data)
        array.data = arena_copy(answers->arena, given->data, array_bytes(given));
    PUSH(answers->arena, file->tensors, (StoredTensor){array});
  }
  return file;
}

static const Options *options_for(const Answers *answers, const OnnxSpec *model) {
  Options options = *answers->options;
  options.model_weights = weights_of(answers, model);
  options.defines = options.arguments = (Settings){0};
  FOR_EACH (argument, answers->options->arguments)
    if (!became_constant(answers, argument)) PUSH(answers->arena, options.arguments, *argument);
  return arena_copy(answers->arena, &options, sizeof options);
}

static bool import_model(Driver *driver, OnnxSpec *model) {
  Answers answers = {driver->arena, driver->options, model};
  OnnxRequest request = {driver->options->file, &answers, answer_input, answer_weight, answer_size};
  bool ok = open_weights(driver->arena, driver->options, &answers.weights) &&
            import_onnx(driver->arena, &request, &driver->diags, model) && !answers.failed &&
            check_defines_used(&answers) && check_weights_used(&answers);
  if (ok) driver->options = options_for(&answers, model);
  FOR_EACH (array, answers.arrays) free_array(array);
  close_weights(&answers.weights);
  return ok;
}

bool names_a_model(const char *path) {
  const char *suffix = strrchr(path, '.');
  return suffix && !strcasecmp(suffix, ".onnx");
}

bool load_model(Driver *driver, Wanted wanted) {
  OnnxSpec model;
  if (!import_model(driver, &model)) return false;
  const char *path = driver->options->file;
  driver->request = (SpecRequest){.path = arena_printf(driver->arena, "%s (imported)", path),
                                  .text = model.text,
                                  .kernel = driver->options->kernel,
                                  .wanted = wanted == WANT_ALL ? WANT_ENTRY : wanted};
  // A label goes into JSON, so it must be UTF-8.
  FOR_EACH (label, model.labels) {
    json_t *valid = json_string(label->text);
    if (valid) PUSH(driver->arena, driver->request.labels, *label);
    json_decref(valid);
  }
  if (!load_spec(&driver->ir, &driver->request, &driver->diags, &driver->spec)) return false;
  PUSH(driver->arena, driver->spec.files, path);
  FOR_EACH (file, model.files) PUSH(driver->arena, driver->spec.files, *file);
  return true;
}

// ---- Writing ----

bool write_model_weights(const Driver *driver, Outputs *outputs, const char *stem) {
  if (!driver->options->model_weights) return true;
  Output *output = open_output(outputs, arena_printf(driver->arena, "%s.safetensors", stem));
  return output && write_tensor_file(output->file, driver->options->model_weights);
}
