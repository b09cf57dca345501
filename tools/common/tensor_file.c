#include "tools/common/tensor_file.h"

#include "tools/common/errors.h"
#include "tools/common/json.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as the file has them");

// The format sets the first. Data that starts on a cache line is the fastest to read.
enum { MAX_HEADER_BYTES = 100000000, LENGTH_BYTES = 8, DATA_ALIGNMENT = 64, WIDEST_BYTES = 8 };

typedef struct {
  const char *name;
  DLDataType type; // with no lanes if Kiln has no such type
} FileType;

static const FileType FILE_TYPES[] = {
    {"BOOL", {KILN_DL_BOOL, 8, 1}},
    {"I8", {kDLInt, 8, 1}},
    {"I16", {kDLInt, 16, 1}},
    {"I32", {kDLInt, 32, 1}},
    {"I64", {kDLInt, 64, 1}},
    {"U8", {kDLUInt, 8, 1}},
    {"U16", {kDLUInt, 16, 1}},
    {"U32", {kDLUInt, 32, 1}},
    {"U64", {kDLUInt, 64, 1}},
    {"F16", {kDLFloat, 16, 1}},
    {"F32", {kDLFloat, 32, 1}},
    {"F64", {kDLFloat, 64, 1}},
    {"BF16", {kDLBfloat, 16, 1}},
    {"F8_E4M3", {.bits = 8}},
    {"F8_E5M2", {.bits = 8}},
    {"F8_E8M0", {.bits = 8}},
    {"F6_E2M3", {.bits = 6}},
    {"F6_E3M2", {.bits = 6}},
    {"F4", {.bits = 4}},
    {"C64", {.bits = 64}},
};

// ---- Reading ----

typedef struct {
  StoredTensor tensor;
  int64_t begin, end;
} Entry;

static const FileType *type_named(const char *name) {
  for (int n = 0; n < COUNT_OF(FILE_TYPES); n++)
    if (!strcmp(FILE_TYPES[n].name, name)) return &FILE_TYPES[n];
  return NULL;
}

// Gives the number of elements, or -1 if this is no list of extents or there are too many.
static int64_t read_shape(json_t *list, Shape *shape) {
  int64_t count = json_is_array(list) ? 1 : -1;
  size_t axis;
  json_t *item;
  json_array_foreach(list, axis, item) {
    int64_t extent = json_is_integer(item) ? json_integer_value(item) : -1;
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count)) return -1;
    if (axis < ARRAY_MAX_RANK) shape->extents[shape->rank++] = extent;
  }
  return count;
}

static bool read_entry(Arena *arena, const char *path, json_t *fields, Entry *entry) {
  Array *array = &entry->tensor.array;
  const char *type_name;
  json_t *extents;
  json_int_t begin, end;
  if (json_unpack(fields, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &extents,
                  "data_offsets", &begin, &end))
    return fail_in(path, "the tensor '%s' needs a dtype, a shape and two data_offsets",
                   array->name);
  const FileType *type = type_named(type_name);
  if (!type)
    return fail_in(path, "the tensor '%s' has the unknown type %s", array->name, type_name);
  int64_t count = read_shape(extents, &array->shape);
  if (count < 0) return fail_in(path, "the tensor '%s' has an impossible shape", array->name);
  if (begin < 0 || end < begin)
    return fail_in(path, "the tensor '%s' has impossible data_offsets", array->name);
  if ((__int128)count * type->type.bits != (__int128)(end - begin) * 8)
    return fail_in(path, "the tensor '%s' has %" PRId64 " elements of %s, but %lld bytes",
                   array->name, count, type->name, end - begin);
  array->type = type->type;
  entry->begin = begin;
  entry->end = end;
  if (!type->type.lanes) entry->tensor.problem = arena_printf(arena, "has the type %s", type->name);
  if (json_array_size(extents) > ARRAY_MAX_RANK)
    entry->tensor.problem = arena_printf(arena, "has more than %d dimensions", ARRAY_MAX_RANK);
  return true;
}

static int by_offset(const void *a, const void *b) {
  const Entry *x = a, *y = b;
  if (x->begin != y->begin) return x->begin < y->begin ? -1 : 1;
  if (x->end != y->end) return x->end < y->end ? -1 : 1;
  return strcmp(x->tensor.array.name, y->tensor.array.name);
}

// The tensors must cover the rest of the file, each byte once.
static bool place_entries(Arena *arena, TensorFile *file, Entry *entries, size_t count,
                          size_t start) {
  qsort(entries, count, sizeof *entries, by_offset);
  int64_t next = 0, room = (int64_t)(file->bytes - start);
  for (Entry *entry = entries; entry < entries + count; next = entry++->end) {
    Array *array = &entry->tensor.array;
    if (entry->end > room)
      return fail_in(file->path, "the tensor '%s' ends %" PRId64 " bytes past the end of the file",
                     array->name, entry->end - room);
    if (entry->begin != next)
      return fail_in(file->path, "the tensor '%s' %s", array->name,
                     entry->begin < next ? "overlaps another" : "leaves a gap before it");
    array->data = (char *)file->mapping + start + entry->begin;
    PUSH(arena, file->tensors, entry->tensor);
  }
  return next == room ||
         fail_in(file->path, "the last %" PRId64 " bytes belong to no tensor", room - next);
}

static bool read_entries(Arena *arena, TensorFile *file, json_t *header, size_t start) {
  if (!json_is_object(header)) return fail_in(file->path, "the header is not a JSON object");
  Entry *entries = NEW(arena, Entry, json_object_size(header));
  size_t count = 0;
  const char *name;
  json_t *fields;
  json_object_foreach(header, name, fields) {
    if (!strcmp(name, "__metadata__")) continue;
    entries[count].tensor.array.name = arena_strndup(arena, name, strlen(name));
    if (!read_entry(arena, file->path, fields, &entries[count++])) return false;
  }
  return place_entries(arena, file, entries, count, start);
}

static bool read_header(Arena *arena, TensorFile *file) {
  uint64_t length;
  memcpy(&length, file->mapping, LENGTH_BYTES);
  if (length > MAX_HEADER_BYTES || length > file->bytes - LENGTH_BYTES)
    return fail_in(file->path,
                   "this is not a whole safetensors file: it has %zu bytes, and claims a header of "
                   "%" PRIu64,
                   file->bytes, length);
  json_error_t error;
  json_t *header =
      json_loadb((char *)file->mapping + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
  if (!header) return fail_in(file->path, "the header is not valid JSON: %s", error.text);
  bool ok = read_entries(arena, file, header, LENGTH_BYTES + length);
  json_decref(header);
  return ok;
}

static bool map_file(TensorFile *file, int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) || !S_ISREG(status.st_mode))
    return fail_in(file->path, "weights are mapped into memory, so this must be a regular file");
  if (status.st_size < LENGTH_BYTES)
    return fail_in(file->path, "this is too short to be a safetensors file");
  file->bytes = (size_t)status.st_size;
  void *mapping =
      mmap(NULL, file->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (mapping == MAP_FAILED) return fail_in(file->path, "cannot map it: %s", strerror(errno));
  file->mapping = mapping;
  return true;
}

bool open_tensor_file(Arena *arena, const char *path, TensorFile *file) {
  *file = (TensorFile){.path = path};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return fail_in(path, "cannot open it: %s", strerror(errno));
  bool mapped = map_file(file, descriptor);
  close(descriptor);
  return mapped && read_header(arena, file);
}

void close_tensor_file(TensorFile *file) {
  if (file->mapping) munmap(file->mapping, file->bytes);
  file->mapping = NULL;
}

// ---- Writing ----

static const char *name_of_type(DLDataType type) {
  const FileType *row = FILE_TYPES;
  while (!same_element_type(row->type, type)) row++;
  return row->name;
}

static char *header_text(const TensorFile *file) {
  json_t *header = json_object();
  json_int_t next = 0;
  for (size_t width = WIDEST_BYTES; width; width /= 2) {
    FOR_EACH (tensor, file->tensors) {
      const Array *array = &tensor->array;
      if (element_bytes(array->type) != width) continue;
      json_int_t begin = next;
      next += (json_int_t)array_bytes(array);
      json_object_set_new(header, array->name,
                          json_pack("{s:s, s:o, s:[II]}", "dtype", name_of_type(array->type),
                                    "shape", shape_json(array->shape), "data_offsets", begin,
                                    next));
    }
  }
  char *text = json_dumps(header, JSON_COMPACT);
  json_decref(header);
  return text;
}

bool write_tensor_file(FILE *out, const TensorFile *file) {
  char *text = header_text(file);
  if (!text) return fail_with("there is not enough memory for a safetensors header");
  uint64_t length = strlen(text);
  length += -(LENGTH_BYTES + length) % DATA_ALIGNMENT;
  fwrite(&length, LENGTH_BYTES, 1, out);
  fprintf(out, "%-*s", (int)length, text);
  free(text);
  for (size_t width = WIDEST_BYTES; width; width /= 2) {
    FOR_EACH (tensor, file->tensors) {
      const Array *array = &tensor->array;
      if (element_bytes(array->type) == width && array_bytes(array))
        fwrite(array->data, 1, array_bytes(array), out);
    }
  }
  return true;
}
