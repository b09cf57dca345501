// The interpreter's memory: tensors, their taints, and the writes that must wait for the end of
// their statement. Elements are stored little-endian, as on every host that Kiln runs on.
#include "ir/interpret_program.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int64_t offset;
  const Node *write;
  Value value;
} LoggedWrite;

void fail_launch(Machine *m, Loc loc, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(m->failure->message, sizeof m->failure->message, format, values);
  va_end(values);
  m->failure->loc = loc;
  longjmp(m->on_failure, 1);
}

static const char *name_of(const Node *node) {
  return node->name ? node->name : op_info(node->op)->spelling;
}

static void release_buffer(Machine *m, Buffer *buffer) {
  free(buffer->data);
  m->allocated -= buffer->bytes;
  buffer->data = NULL;
  buffer->bytes = 0;
}

void resize_buffer(Machine *m, Buffer *buffer, size_t bytes, const Node *user) {
  bool fits = bytes <= m->memory_limit - (m->allocated - buffer->bytes);
  void *data = fits ? realloc(buffer->data, bytes ? bytes : 1) : NULL;
  if (!data) fail_launch(m, user->loc, "out of memory: '%s' needs %zu bytes", name_of(user), bytes);
  m->allocated += bytes - buffer->bytes;
  buffer->data = data;
  buffer->bytes = bytes;
  if (buffer->listed) return;
  buffer->listed = true;
  buffer->next = m->buffers;
  m->buffers = buffer;
}

// ---- Tensors ------------------------------------------------------------------------------------

static int64_t count_elements(Machine *m, const Storage *storage) {
  const Node *tensor = storage->tensor;
  int64_t count = 1;
  bool empty = false, overflows = false;
  for (int axis = 0; axis < tensor->count; axis++) {
    int64_t extent = storage->extents[axis];
    if (extent < 0)
      fail_launch(m, tensor->loc, "'%s' has a negative extent, %" PRId64, name_of(tensor), extent);
    empty |= extent == 0;
    overflows |= __builtin_mul_overflow(count, extent, &count);
  }
  if (empty) return 0;
  if (overflows || count > INT64_MAX / 16)
    fail_launch(m, tensor->loc, "'%s' is too large: its size overflows", name_of(tensor));
  return count;
}

static size_t bytes_of(const Storage *storage) {
  return (size_t)storage->count * storage->element_bytes;
}

// The taints follow the elements.
static Contents contents_in(const Storage *storage, const Buffer *buffer, bool tainted) {
  return (Contents){buffer->data, tainted ? (uint8_t *)buffer->data + bytes_of(storage) : NULL};
}

void open_storage(Machine *m, Storage *storage, void *elements) {
  const Node *tensor = storage->tensor;
  storage->count = count_elements(m, storage);
  bool borrowed = tensor->kind >= ROLE_INPUT && tensor->kind <= ROLE_RESULT;
  bool tainted = m->tracks && !is_input(tensor);
  size_t bytes = borrowed ? 0 : bytes_of(storage), taints = tainted ? (size_t)storage->count : 0;
  resize_buffer(m, &storage->memory, bytes + taints, tensor);
  char *memory = storage->memory.data;
  memset(memory, 0xff, bytes); // NaN, so that reading what was never written shows
  memset(memory + bytes, UNTAINTED, taints);
  storage->contents.elements = borrowed && elements ? elements : memory;
  storage->contents.taints = tainted ? (uint8_t *)memory + bytes : NULL;
  storage->live = true;
}

void close_storage(Machine *m, Storage *storage) {
  release_buffer(m, &storage->memory);
  storage->live = false;
}

static Value load_from(const Storage *storage, Contents contents, int64_t offset) {
  Value value = {.taint = contents.taints ? contents.taints[offset] : UNTAINTED};
  const char *element = contents.elements + (size_t)offset * storage->element_bytes;
  if (storage->type == T_F32) { // by far the commonest
    float real;
    memcpy(&real, element, sizeof real);
    value.scalar.real = real;
  } else {
    uint64_t bits = 0;
    memcpy(&bits, element, storage->element_bytes);
    value.scalar = scalar_from_bits(storage->type, bits);
  }
  return value;
}

Value load_element(const Storage *storage, int64_t offset) {
  return load_from(storage, storage->contents, offset);
}

static Value cast_value(Type to, Type from, Value value) {
  return to == from ? value : apply_tainted(OP_CAST, to, from, 1, &value);
}

static void store_to(const Storage *storage, Contents contents, LoggedWrite w) {
  if (w.write->kind != COMBINE_SET) {
    Type type = w.write->args[1]->type;
    Value old = cast_value(type, storage->type, load_from(storage, contents, w.offset));
    Value combined = combine_tainted((Combiner)w.write->kind, type, old, w.value);
    w.value = cast_value(storage->type, type, combined);
  }
  uint64_t bits = scalar_to_bits(storage->type, w.value.scalar);
  memcpy(contents.elements + (size_t)w.offset * storage->element_bytes, &bits,
         storage->element_bytes);
  if (contents.taints) contents.taints[w.offset] = (uint8_t)w.value.taint;
}

// ---- Deferred writes ----------------------------------------------------------------------------

static Contents copy_of(const Storage *storage) {
  return contents_in(storage, &storage->copy, storage->contents.taints);
}

static void copy_contents(const Storage *storage, Contents to, Contents from) {
  memcpy(to.elements, from.elements, bytes_of(storage));
  if (from.taints) memcpy(to.taints, from.taints, (size_t)storage->count);
}

static void replay_log(Machine *m, Storage *storage, Contents contents) {
  const LoggedWrite *log = storage->log.data;
  for (int64_t n = 0; n < storage->logged; n++) store_to(storage, contents, log[n]);
  storage->logged = 0;
  release_buffer(m, &storage->log);
}

void write_element(Machine *m, Storage *storage, int64_t offset, const Node *write, Value value) {
  LoggedWrite w = {offset, write, value};
  if (!storage->deferring || storage->copy.data) {
    store_to(storage, storage->deferring ? copy_of(storage) : storage->contents, w);
    return;
  }
  size_t needed = (size_t)(storage->logged + 1) * sizeof w;
  if (needed > storage->log.bytes) resize_buffer(m, &storage->log, 2 * needed, storage->tensor);
  ((LoggedWrite *)storage->log.data)[storage->logged++] = w;
  if (needed <= bytes_of(storage) / 4) return;
  resize_buffer(m, &storage->copy, bytes_of(storage) + (size_t)storage->count, storage->tensor);
  copy_contents(storage, copy_of(storage), storage->contents);
  replay_log(m, storage, copy_of(storage));
}

void commit_writes(Machine *m, Storage *storage) {
  if (storage->copy.data) copy_contents(storage, storage->contents, copy_of(storage));
  release_buffer(m, &storage->copy);
  replay_log(m, storage, storage->contents);
  storage->deferring = false;
}

static void swap_bytes(char *a, char *b, size_t count) {
  for (size_t n = 0; n < count; n++) {
    char byte = a[n];
    a[n] = b[n];
    b[n] = byte;
  }
}

void swap_contents(Storage *a, Storage *b) {
  if (memcmp(a->extents, b->extents, sizeof a->extents) != 0)
    bug("interpret", "'%s' and '%s' are swapped, but their extents differ", name_of(a->tensor),
        name_of(b->tensor));
  swap_bytes(a->contents.elements, b->contents.elements, bytes_of(a));
  if (a->contents.taints)
    swap_bytes((char *)a->contents.taints, (char *)b->contents.taints, (size_t)a->count);
}
