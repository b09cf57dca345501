// A .npy file is a magic string, a version, the length of the header, the header itself, and the
// elements. The header is a Python dictionary such as
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "tools/common/npy.h"

#include "support/arena.h"
#include "tools/common/errors.h"
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 1 << 16, DATA_ALIGNMENT = 64, CHUNK_ELEMENTS = 8192 };
enum { NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>' };

static const struct {
  const char *descr; // after the byte order
  DLDataType type;
} FILE_TYPES[] = {
    {"b1", {KILN_DL_BOOL, 8, 1}}, {"i1", {kDLInt, 8, 1}},    {"i2", {kDLInt, 16, 1}},
    {"i4", {kDLInt, 32, 1}},      {"i8", {kDLInt, 64, 1}},   {"u1", {kDLUInt, 8, 1}},
    {"u2", {kDLUInt, 16, 1}},     {"u4", {kDLUInt, 32, 1}},  {"u8", {kDLUInt, 64, 1}},
    {"f2", {kDLFloat, 16, 1}},    {"f4", {kDLFloat, 32, 1}}, {"f8", {kDLFloat, 64, 1}},
};

// A buffer that any element type may be read from.
typedef union {
  uint8_t bytes[CHUNK_ELEMENTS * sizeof(double)];
  double alignment;
} Chunk;

// ---- The header. Each function moves past what it takes. ----

static bool take(const char **at, const char *text) {
  *at += strspn(*at, " \t\r\n");
  if (strncmp(*at, text, strlen(text)) != 0) return false;
  *at += strlen(text);
  return true;
}

static bool take_string(const char **at, ShortText *out) {
  if (!take(at, "'") && !take(at, "\"")) return false;
  const char *end = strchr(*at, (*at)[-1]);
  if (!end) return false;
  snprintf(out->text, sizeof out->text, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static bool malformed(const Npy *npy) { return fail_in(npy->path, "the .npy header is malformed"); }

static bool parse_descr(Npy *npy, const char **at) {
  ShortText descr;
  if (take(at, "[")) return fail_in(npy->path, "it holds records, not plain numbers");
  if (!take_string(at, &descr)) return malformed(npy);
  bool has_order = strspn(descr.text, "<>|=") > 0;
  npy->swapped = descr.text[0] == (NATIVE_ORDER == '<' ? '>' : '<');
  for (int n = 0; n < COUNT_OF(FILE_TYPES); n++) {
    npy->type = FILE_TYPES[n].type;
    if (!strcmp(descr.text + has_order, FILE_TYPES[n].descr)) return true;
  }
  fail_in(npy->path, "its element type '%s' is not supported", descr.text);
  return suggest("save it as bool, as an integer type, or as float16, float32 or float64");
}

static bool parse_order(Npy *npy, const char **at) {
  npy->column_major = take(at, "True");
  return npy->column_major || take(at, "False") || malformed(npy);
}

static bool parse_shape(Npy *npy, const char **at) {
  if (!take(at, "(")) return malformed(npy);
  for (npy->shape.rank = 0; !take(at, ")");) {
    if (npy->shape.rank == ARRAY_MAX_RANK)
      return fail_in(npy->path, "it has more than %d dimensions", ARRAY_MAX_RANK);
    char *end;
    errno = 0;
    int64_t extent = strtoll(*at, &end, 10);
    if (end == *at || errno || extent < 0) return malformed(npy);
    npy->shape.extents[npy->shape.rank++] = extent;
    *at = end + (*end == 'L'); // as Python 2 wrote them
    if (!take(at, ",") && **at != ')') return malformed(npy);
  }
  return true;
}

static bool parse_header(Npy *npy, const char *at) {
  static const struct {
    const char *key;
    bool (*parse)(Npy *npy, const char **at);
  } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
  unsigned seen = 0;
  if (!take(&at, "{")) return malformed(npy);
  while (!take(&at, "}")) {
    ShortText key;
    if (!take_string(&at, &key) || !take(&at, ":")) return malformed(npy);
    int n = 0;
    while (n < COUNT_OF(fields) && strcmp(key.text, fields[n].key) != 0) n++;
    if (n == COUNT_OF(fields)) return malformed(npy);
    if (!fields[n].parse(npy, &at)) return false;
    seen |= 1U << n;
    if (!take(&at, ",") && *at != '}') return malformed(npy);
  }
  return seen == (1U << COUNT_OF(fields)) - 1 || malformed(npy);
}

static bool read_bytes(Npy *npy, void *into, size_t bytes) {
  if (fread(into, 1, bytes, npy->file) == bytes) return true;
  if (ferror(npy->file)) return fail_in(npy->path, "cannot read it: %s", strerror(errno));
  return fail_in(npy->path, "the file is cut off");
}

static bool read_header(Npy *npy) {
  uint8_t start[MAGIC_BYTES + 2], length_bytes[4] = {0};
  if (!read_bytes(npy, start, sizeof start)) return false;
  if (memcmp(start, MAGIC, MAGIC_BYTES) != 0) {
    fail_in(npy->path, "this is not a .npy file");
    return suggest("write one array to it with numpy.save");
  }
  int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
  if (major < 1 || major > 3 || minor)
    return fail_in(npy->path, ".npy version %d.%d is not supported", major, minor);
  if (!read_bytes(npy, length_bytes, major == 1 ? 2 : 4)) return false;
  size_t length = 0;
  for (int n = 3; n >= 0; n--) length = length << 8 | length_bytes[n];
  if (length > MAX_HEADER_BYTES)
    return fail_in(npy->path, "its header is longer than %d bytes", MAX_HEADER_BYTES);
  char header[MAX_HEADER_BYTES + 1] = "";
  return read_bytes(npy, header, length) && parse_header(npy, header);
}

// Refuses a header that lies, before any memory is spent on its word. A pipe has no length to ask.
static bool check_length(const Npy *npy) {
  int64_t count = shape_count(npy->shape);
  if (count < 0)
    return fail_in(npy->path, "its shape %s is too large", spell_shape(npy->shape).text);
  struct stat status;
  if (fstat(fileno(npy->file), &status) || !S_ISREG(status.st_mode)) return true;
  int64_t need = count * (int64_t)element_bytes(npy->type);
  int64_t have = status.st_size - ftello(npy->file);
  if (have == need) return true;
  return fail_in(npy->path, "the file is %s: %s%s takes %" PRId64 " bytes, and it has %" PRId64,
                 have < need ? "cut off" : "too long", spell_element_type(npy->type).text,
                 spell_shape(npy->shape).text, need, have);
}

bool npy_open(Npy *npy, const char *path, const Array *wanted) {
  *npy = (Npy){.path = path, .file = fopen(path, "rb")};
  if (!npy->file) return fail_in(path, "cannot open it: %s", strerror(errno));
  if (!read_header(npy) || !check_length(npy)) return false;
  if (kind_of(npy->type) == kind_of(wanted->type)) return true;
  fail_in(path, "it holds %s, but '%s' is %s", spell_element_type(npy->type).text, wanted->name,
          spell_element_type(wanted->type).text);
  return suggest("only widths are converted; change the kind with NumPy's astype");
}

void npy_close(Npy *npy) {
  if (npy->file) fclose(npy->file);
  npy->file = NULL;
}

// ---- The elements ----

static void swap_bytes(uint8_t *bytes, size_t width, size_t count) {
  for (uint8_t *element = bytes; element < bytes + width * count; element += width)
    for (uint8_t *low = element, *high = element + width - 1; low < high; low++, high--) {
      uint8_t byte = *low;
      *low = *high;
      *high = byte;
    }
}

// Walks the row-major positions in column-major order, where the first subscript runs fastest.
typedef struct {
  int64_t subscripts[ARRAY_MAX_RANK], strides[ARRAY_MAX_RANK];
} ColumnWalk;

static ColumnWalk start_walk(const Shape *shape) {
  ColumnWalk walk = {0};
  int64_t stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; stride *= shape->extents[axis--])
    walk.strides[axis] = stride;
  return walk;
}

static int64_t next_position(ColumnWalk *walk, const Shape *shape, int64_t position) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (++walk->subscripts[axis] < shape->extents[axis]) return position + walk->strides[axis];
    position -= walk->strides[axis] * (shape->extents[axis] - 1);
    walk->subscripts[axis] = 0;
  }
  return position;
}

static bool check_end(Npy *npy) {
  return fgetc(npy->file) == EOF || fail_in(npy->path, "the file is too long for its shape");
}

// Gives how many elements it has read, of those that are left; or 0 if it fails.
static int64_t read_chunk(Npy *npy, Chunk *chunk, int64_t left) {
  size_t width = element_bytes(npy->type), count = left < CHUNK_ELEMENTS ? left : CHUNK_ELEMENTS;
  if (!read_bytes(npy, chunk->bytes, width * count)) return 0;
  if (npy->swapped) swap_bytes(chunk->bytes, width, count);
  return (int64_t)count;
}

bool npy_visit(Npy *npy, NpyVisitor *visit, void *context) {
  int64_t left = shape_count(npy->shape), position = 0;
  ColumnWalk walk = left ? start_walk(&npy->shape) : (ColumnWalk){0};
  for (Chunk chunk; left > 0; left -= CHUNK_ELEMENTS) {
    int64_t count = read_chunk(npy, &chunk, left);
    if (!count) return false;
    for (int64_t n = 0; n < count; n++) {
      if (!visit(context, position, get_element(npy->type, &chunk, n))) return false;
      position = npy->column_major ? next_position(&walk, &npy->shape, position) : position + 1;
    }
  }
  return check_end(npy);
}

typedef struct {
  const Npy *npy;
  Array *array;
} Loading;

static bool store_element(void *context, int64_t position, Number value) {
  const Npy *npy = ((Loading *)context)->npy;
  Array *array = ((Loading *)context)->array;
  if (kind_of(array->type) == KIND_INTEGER && !integer_fits(array->type, value.integer))
    return fail_in(npy->path, "%s%s is %s, which does not fit in %s", array->name,
                   spell_position(array->shape, position).text,
                   spell_element(npy->type, value).text, spell_element_type(array->type).text);
  set_element(array->type, array->data, position, value);
  return true;
}

static bool load_reals(Npy *npy, Array *array) {
  char *data = array->data;
  int64_t left = shape_count(npy->shape);
  for (Chunk chunk; left > 0; left -= CHUNK_ELEMENTS) {
    int64_t count = read_chunk(npy, &chunk, left);
    if (!count) return false;
    convert_reals(npy->type, &chunk, array->type, data, count);
    data += (size_t)count * element_bytes(array->type);
  }
  return check_end(npy);
}

bool npy_load(Npy *npy, Array *array) {
  array->shape = npy->shape;
  if (!allocate_array(array)) return false;
  // A file's bools may be any byte, and a kernel's must be 0 or 1.
  bool verbatim = same_element_type(npy->type, array->type) && !npy->swapped &&
                  !npy->column_major && kind_of(npy->type) != KIND_BOOL;
  if (verbatim) return read_bytes(npy, array->data, array_bytes(array)) && check_end(npy);
  if (kind_of(npy->type) == KIND_FLOAT && !npy->column_major) return load_reals(npy, array);
  return npy_visit(npy, store_element, &(Loading){npy, array});
}

// ---- Writing ----

static void write_header_for(FILE *out, DLDataType type, Shape shape) {
  const char *descr = "";
  for (int n = 0; n < COUNT_OF(FILE_TYPES); n++)
    if (same_element_type(FILE_TYPES[n].type, type)) descr = FILE_TYPES[n].descr;
  ShapeText extents = spell_shape(shape);
  char header[sizeof extents + 64];
  int length = snprintf(header, sizeof header,
                        "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                        type.bits == 8 ? '|' : NATIVE_ORDER, descr, (int)strlen(extents.text) - 2,
                        extents.text + 1, shape.rank == 1 ? "," : "");
  int before = MAGIC_BYTES + 4;
  int padded = ((before + length) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - before;
  fprintf(out, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, padded & 0xff, padded >> 8, padded - 1, header);
}

void npy_write(FILE *out, const Array *array) {
  bool widen = array->type.code == kDLBfloat;
  write_header_for(out, widen ? (DLDataType){kDLFloat, 32, 1} : array->type, array->shape);
  if (!widen) {
    fwrite(array->data, 1, array_bytes(array), out);
    return;
  }
  const uint16_t *halves = array->data;
  uint32_t chunk[CHUNK_ELEMENTS];
  for (int64_t left = shape_count(array->shape); left > 0; left -= CHUNK_ELEMENTS) {
    size_t count = (size_t)(left < CHUNK_ELEMENTS ? left : CHUNK_ELEMENTS);
    for (size_t n = 0; n < count; n++) chunk[n] = (uint32_t)*halves++ << 16;
    fwrite(chunk, sizeof *chunk, count, out);
  }
}
