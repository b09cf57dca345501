#include "tools/common/weights.h"

#include "tools/common/errors.h"
#include <ctype.h>
#include <string.h>

// ---- Names ----

static int plain_letter(char letter) { return isalnum((unsigned char)letter) ? letter : '_'; }

// Moves past the leading separators, and gives the length less the trailing ones.
static size_t trim(const char **name) {
  while (**name && plain_letter(**name) == '_') ++*name;
  size_t length = strlen(*name);
  while (length && plain_letter((*name)[length - 1]) == '_') length--;
  return length;
}

bool are_alike(const char *a, const char *b) {
  size_t length = trim(&a);
  if (!length || length != trim(&b)) return false;
  for (size_t n = 0; n < length; n++)
    if (plain_letter(a[n]) != plain_letter(b[n])) return false;
  return true;
}

// Names that are alike have one key.
static uint64_t key_of(const char *name) {
  uint64_t key = 0;
  for (size_t n = trim(&name); n > 0; n--) key = hash_mix(key, (uint64_t)plain_letter(name[n - 1]));
  return key;
}

// ---- Finding a tensor ----

typedef struct Candidate Candidate;
struct Candidate {
  const StoredTensor *tensor;
  const char *path;
  bool is_default;       // a model's own, which gives way to any file's
  const Candidate *next; // with the same key
};

static void add_file(Arena *arena, Weights *weights, const TensorFile *file) {
  FOR_EACH (tensor, file->tensors) {
    uint64_t key = key_of(tensor->array.name);
    Candidate candidate = {tensor, file->path, !file->mapping, map_get(&weights->by_name, key)};
    map_put(&weights->by_name, key, arena_copy(arena, &candidate, sizeof candidate));
  }
}

bool open_weights(Arena *arena, const Options *options, Weights *weights) {
  *weights = (Weights){.by_name = {.arena = arena}};
  if (options->model_weights) add_file(arena, weights, options->model_weights);
  FOR_EACH (path, options->weights) {
    TensorFile file;
    bool opened = open_tensor_file(arena, *path, &file);
    PUSH(arena, weights->files, file);
    if (!opened) return false;
    add_file(arena, weights, &file);
  }
  return true;
}

void close_weights(Weights *weights) {
  FOR_EACH (file, weights->files) close_tensor_file(file);
}

static bool are_equal(const char *a, const char *b) { return !strcmp(a, b); }

bool has_weight(const Weights *weights, const char *name) {
  for (const Candidate *at = map_get(&weights->by_name, key_of(name)); at; at = at->next)
    if (are_equal(at->tensor->array.name, name)) return true;
  return false;
}

static bool find_one(const Weights *weights, const char *name,
                     bool (*matches)(const char *, const char *), const Candidate **found) {
  for (const Candidate *at = map_get(&weights->by_name, key_of(name)); at; at = at->next) {
    if (!matches(at->tensor->array.name, name)) continue;
    if (*found && at->is_default) continue;
    if (*found)
      return fail_with("'%s' could be '%s' in %s or '%s' in %s", name, at->tensor->array.name,
                       at->path, (*found)->tensor->array.name, (*found)->path);
    *found = at;
  }
  return true;
}

// ---- Taking it ----

static bool convert(const Array *from, const char *path, Array *to) {
  if (kind_of(to->type) == KIND_FLOAT) {
    convert_reals(from->type, from->data, to->type, to->data, shape_count(from->shape));
    return true;
  }
  size_t width = element_bytes(from->type);
  for (int64_t n = 0, count = shape_count(from->shape); n < count; n++) {
    uint64_t aligned = 0;
    memcpy(&aligned, (const char *)from->data + (size_t)n * width, width);
    Number value = get_element(from->type, &aligned, 0);
    if (!integer_fits(to->type, value.integer))
      return fail_in(path, "%s%s is %s, which does not fit in %s", from->name,
                     spell_position(from->shape, n).text, spell_element(from->type, value).text,
                     spell_element_type(to->type).text);
    set_element(to->type, to->data, n, value);
  }
  return true;
}

static bool take(const Array *from, const char *path, Array *to) {
  if (kind_of(from->type) != kind_of(to->type))
    return fail_in(path, "the tensor '%s' holds %s, but '%s' takes %s", from->name,
                   spell_element_type(from->type).text, to->name,
                   spell_element_type(to->type).text);
  to->shape = from->shape;
  // A file's bools may be any byte, and a kernel's must be 0 or 1.
  if (!same_element_type(from->type, to->type) || kind_of(to->type) == KIND_BOOL)
    return allocate_array(to) && convert(from, path, to);
  if ((uintptr_t)from->data % element_bytes(from->type) == 0) {
    to->data = from->data;
    return to->borrowed = true;
  }
  if (!allocate_array(to)) return false;
  memcpy(to->data, from->data, array_bytes(to));
  return true;
}

bool take_weight(const Weights *weights, Array *array, const char **path) {
  const Candidate *found = NULL;
  if (!find_one(weights, array->name, are_equal, &found) ||
      (!found && !find_one(weights, array->name, are_alike, &found)))
    return false;
  *path = found ? found->path : NULL;
  if (!found) return true;
  const StoredTensor *tensor = found->tensor;
  if (!tensor->problem) return take(&tensor->array, found->path, array);
  return fail_in(found->path, "the tensor '%s' %s, which no kernel can take", tensor->array.name,
                 tensor->problem);
}
