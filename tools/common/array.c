#include "tools/common/array.h"

#include "tools/common/errors.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

enum { CACHE_LINE = 64 };

int64_t shape_count(Shape shape) {
  int64_t count = 1;
  bool empty = false, overflowed = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.extents[axis] < 0) return -1;
    empty |= shape.extents[axis] == 0;
    overflowed |= __builtin_mul_overflow(count, shape.extents[axis], &count);
  }
  if (empty) return 0;
  return overflowed || count > INT64_MAX / (int64_t)sizeof(double) ? -1 : count;
}

bool same_shape(Shape a, Shape b) {
  return a.rank == b.rank && !memcmp(a.extents, b.extents, sizeof(int64_t) * (size_t)a.rank);
}

ShapeText spell_shape(Shape shape) {
  ShapeText out = {"["};
  size_t length = 1;
  for (int axis = 0; axis < shape.rank; axis++)
    length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                               axis ? ", " : "", shape.extents[axis]);
  out.text[length] = ']';
  return out;
}

Shape subscripts_at(Shape shape, int64_t position) {
  Shape subscripts = shape;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    subscripts.extents[axis] = position % shape.extents[axis];
    position /= shape.extents[axis];
  }
  return subscripts;
}

ShapeText spell_position(Shape shape, int64_t position) {
  return shape.rank ? spell_shape(subscripts_at(shape, position)) : (ShapeText){""};
}

size_t array_bytes(const Array *array) {
  return (size_t)shape_count(array->shape) * element_bytes(array->type);
}

size_t machine_bytes(void) {
  struct sysinfo machine;
  return sysinfo(&machine) ? SIZE_MAX : (machine.totalram + machine.totalswap) * machine.mem_unit;
}

bool allocate_array(Array *array) {
  array->data = NULL;
  array->borrowed = false;
  if (shape_count(array->shape) >= 0 && array_bytes(array) < machine_bytes())
    array->data = aligned_alloc(CACHE_LINE, (array_bytes(array) / CACHE_LINE + 1) * CACHE_LINE);
  if (!array->data)
    fail_with("there is not enough memory for '%s', which is %s%s", array->name,
              spell_element_type(array->type).text, spell_shape(array->shape).text);
  return array->data;
}

bool copy_array(const Array *from, Array *to) {
  *to = *from;
  if (!allocate_array(to)) return false;
  memcpy(to->data, from->data, array_bytes(from));
  return true;
}

void free_array(Array *array) {
  if (!array->borrowed) free(array->data);
  array->data = NULL;
}

DLTensor tensor_of(Array *array) {
  return (DLTensor){.data = array->data,
                    .device = {kDLCPU, 0},
                    .ndim = array->shape.rank,
                    .dtype = array->type,
                    .shape = array->shape.extents};
}
