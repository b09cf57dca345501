// Reads an ONNX file with protobuf-c, and the elements of its tensors from wherever they are kept.
// The schema may be older than the file, so what it has no field for is refused here.
#include "frontend/onnx/importer.h"
#include "support/text_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// Protocol buffers set the first. The second allows about a hundred graphs inside each other.
enum { MAX_FILE_BYTES = INT32_MAX, MAX_PARSER_STACK = 1 << 20 };

// ---- The file ----

typedef struct {
  Arena *arena;
  uintptr_t stack;
} Parsing;

// protobuf-c recurses without a limit, but it allocates at each level, and stops if it cannot.
static void *allocate(void *context, size_t bytes) {
  const Parsing *parsing = context;
  bool is_too_deep = parsing->stack - (uintptr_t)__builtin_frame_address(0) > MAX_PARSER_STACK;
  return is_too_deep ? NULL : arena_alloc(parsing->arena, bytes ? bytes : 1);
}

static void release(void *context, void *memory) { (void)context, (void)memory; }

// A file that is too long is refused before any memory is spent on it.
static FileBytes read_model_file(Arena *arena, FILE *file) {
  struct stat status;
  if (fstat(fileno(file), &status) || status.st_size <= MAX_FILE_BYTES)
    return read_whole_file(arena, file, MAX_FILE_BYTES);
  errno = EFBIG;
  return (FileBytes){0};
}

const Onnx__ModelProto *read_model(Importer *im) {
  Loc loc = {.source = &im->source};
  Arena scratch = {0};
  FILE *file = fopen(im->source.path, "rbe");
  FileBytes bytes = file ? read_model_file(&scratch, file) : (FileBytes){0};
  if (!bytes.data)
    diag_error(im->diags, loc, "cannot read it: %s",
               errno == EFBIG ? "a model's own file must be under 2 GiB" : strerror(errno));
  if (file) fclose(file);
  if (!bytes.data) return NULL;
  Parsing parsing = {im->arena, (uintptr_t)__builtin_frame_address(0)};
  const Onnx__ModelProto *model =
      onnx__model_proto__unpack(&(ProtobufCAllocator){allocate, release, &parsing}, bytes.length,
                                (const uint8_t *)bytes.data);
  arena_free(&scratch);
  if (model && model->graph) return model;
  diag_error(im->diags, loc, "this is not an ONNX model, or it is cut off or damaged");
  return NULL;
}

// Fields of later IR versions that cannot change a result.
static const struct {
  const ProtobufCMessageDescriptor *message;
  uint32_t tag;
  bool only_if_empty;
} NOTES[] = {
    {&onnx__graph_proto__descriptor, 16},     // metadata_props
    {&onnx__node_proto__descriptor, 9},       // metadata_props
    {&onnx__tensor_proto__descriptor, 16},    // metadata_props
    {&onnx__value_info_proto__descriptor, 4}, // metadata_props
    {&onnx__node_proto__descriptor, 8, true}, // overload
};

static bool is_note(const ProtobufCMessage *message, const ProtobufCMessageUnknownField *field) {
  for (int n = 0; n < COUNT_OF(NOTES); n++)
    if (NOTES[n].message == message->descriptor && NOTES[n].tag == field->tag)
      return !NOTES[n].only_if_empty || field->len == 1;
  return false;
}

bool check_fields(const Step *s, const ProtobufCMessage *message) {
  for (unsigned n = 0; n < message->n_unknown_fields; n++)
    if (!is_note(message, &message->unknown_fields[n]))
      return report(s, "field number %" PRIu32 " of %s is not supported",
                    message->unknown_fields[n].tag, message->descriptor->short_name);
  return true;
}

// ---- Tensors ----

// By TensorProto.DataType.
static const struct {
  const char *name;
  Type type;
} ELEMENT_TYPES[] = {
    {"undefined"},        {"float", T_F32},  {"uint8", T_U8},    {"int8", T_I8},
    {"uint16", T_U16},    {"int16", T_I16},  {"int32", T_I32},   {"int64", T_I64},
    {"string"},           {"bool", T_BOOL},  {"float16", T_F16}, {"double", T_F64},
    {"uint32", T_U32},    {"uint64", T_U64}, {"complex64"},      {"complex128"},
    {"bfloat16", T_BF16}, {"float8e4m3fn"},  {"float8e4m3fnuz"}, {"float8e5m2"},
    {"float8e5m2fnuz"},   {"uint4"},         {"int4"},           {"float4e2m1"},
    {"float8e8m0"},       {"uint2"},         {"int2"},
};

Type element_type(const Step *s, int64_t code) {
  bool is_listed = code >= 0 && code < COUNT_OF(ELEMENT_TYPES);
  if (is_listed && ELEMENT_TYPES[code].type) return ELEMENT_TYPES[code].type;
  report(s, "the type %s is not supported",
         is_listed ? ELEMENT_TYPES[code].name : text(s, "number %" PRId64, code));
  return T_VOID;
}

static const char *external_entry(const Onnx__TensorProto *stored, const char *key) {
  for (size_t n = 0; n < stored->n_external_data; n++) {
    const Onnx__StringStringEntryProto *entry = stored->external_data[n];
    if (entry->key && !strcmp(entry->key, key)) return entry->value;
  }
  return NULL;
}

static int64_t external_number(Step *s, const Onnx__TensorProto *stored, const char *key,
                               int64_t fallback) {
  const char *digits = external_entry(stored, key);
  if (!digits) return fallback;
  char *end;
  int64_t value = strtoll(digits, &end, 10);
  if (*end || end == digits || value < 0)
    refuse(s, "its external data has the %s '%s'", key, digits);
  return value;
}

// A model may name only files in its own folder or below it.
static const char *external_path(Step *s, const Onnx__TensorProto *stored) {
  const char *location = external_entry(stored, "location"), *model = s->im->source.path;
  if (!location || !*location) refuse(s, "its external data has no location");
  if (*location == '/' || strstr(text(s, "/%s/", location), "/../"))
    refuse(s, "its external data, '%s', is outside the model's folder", location);
  const char *slash = strrchr(model, '/');
  return text(s, "%.*s%s", slash ? (int)(slash + 1 - model) : 0, model, location);
}

static const void *external_elements(Step *s, const Onnx__TensorProto *stored, int64_t bytes) {
  const char *path = external_path(s, stored);
  int64_t offset = external_number(s, stored, "offset", 0),
          length = external_number(s, stored, "length", bytes);
  if (length != bytes)
    refuse(s, "its shape needs %" PRId64 " bytes, but its length is %" PRId64, bytes, length);
  struct stat status;
  if (stat(path, &status)) refuse(s, "cannot read '%s': %s", path, strerror(errno));
  if (!S_ISREG(status.st_mode) || offset > status.st_size || bytes > status.st_size - offset)
    refuse(s, "'%s' does not have %" PRId64 " bytes at offset %" PRId64, path, bytes, offset);
  FILE *file = fopen(path, "rbe");
  if (!file) refuse(s, "cannot read '%s': %s", path, strerror(errno));
  void *data = arena_alloc(s->im->arena, (size_t)bytes + 1);
  bool is_whole =
      !fseeko(file, offset, SEEK_SET) && fread(data, 1, (size_t)bytes, file) == (size_t)bytes;
  fclose(file);
  if (!is_whole) refuse(s, "cannot read all of '%s'", path);
  PUSH(s->im->arena, s->im->spec->files, path);
  return data;
}

// One of the lists of numbers. An element narrower than the list's is in its low bytes.
typedef struct {
  const void *items;
  size_t count, width;
} NumberList;

static NumberList list_for(const Onnx__TensorProto *stored, Type type) {
  switch (type) {
  case T_F32: return (NumberList){stored->float_data, stored->n_float_data, 4};
  case T_F64: return (NumberList){stored->double_data, stored->n_double_data, 8};
  case T_I64: return (NumberList){stored->int64_data, stored->n_int64_data, 8};
  case T_U32:
  case T_U64: return (NumberList){stored->uint64_data, stored->n_uint64_data, 8};
  default: return (NumberList){stored->int32_data, stored->n_int32_data, 4};
  }
}

static const void *listed_elements(Step *s, NumberList list, size_t count, size_t width) {
  if (list.count != count)
    refuse(s, "its shape needs %zu elements, but it has %zu", count, list.count);
  char *data = arena_alloc(s->im->arena, count * width + 1);
  for (size_t n = 0; n < count; n++)
    memcpy(data + n * width, (const char *)list.items + n * list.width, width);
  return data;
}

OnnxTensor read_stored_tensor(Step *s, const Onnx__TensorProto *stored) {
  OnnxTensor tensor = {stored->name, element_type(s, stored->data_type), (int)stored->n_dims};
  if (!tensor.type || !check_fields(s, &stored->base)) refuse(s, NULL);
  if (stored->segment) refuse(s, "a tensor in segments is not supported");
  if (stored->n_dims > MAX_RANK) refuse(s, "a rank over %d is not supported", MAX_RANK);
  int64_t width = type_bytes(tensor.type), bytes = width;
  for (int axis = 0; axis < tensor.rank; axis++) {
    int64_t extent = tensor.extents[axis] = stored->dims[axis];
    if (extent < 0 || extent > MAX_SIZE || __builtin_mul_overflow(bytes, extent, &bytes))
      refuse(s, "its shape is impossible");
  }
  if (stored->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    tensor.data = external_elements(s, stored, bytes);
  else if (!stored->raw_data.len)
    tensor.data =
        listed_elements(s, list_for(stored, tensor.type), (size_t)(bytes / width), (size_t)width);
  else if (stored->raw_data.len == (size_t)bytes)
    tensor.data = stored->raw_data.data;
  else
    refuse(s, "its shape needs %" PRId64 " bytes, but it has %zu", bytes, stored->raw_data.len);
  return tensor;
}
