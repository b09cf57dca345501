// A row-major tensor in host memory: an argument of a kernel, or one of its results.
#ifndef KILN_TOOLS_COMMON_ARRAY_H
#define KILN_TOOLS_COMMON_ARRAY_H

#include "tools/common/element.h"

enum { ARRAY_MAX_RANK = 8 };

typedef struct {
  int rank;
  int64_t extents[ARRAY_MAX_RANK];
} Shape;

typedef struct {
  const char *name;
  DLDataType type;
  Shape shape;
  void *data;    // NULL until allocated
  bool borrowed; // the data belongs to something else, such as a mapped file
} Array;

typedef struct {
  char text[ARRAY_MAX_RANK * 24];
} ShapeText;

// The number of elements, or -1 if an extent is negative or there are too many to address.
int64_t shape_count(Shape shape);
bool same_shape(Shape a, Shape b);
ShapeText spell_shape(Shape shape); // "[2, 3]"
// The subscripts of the element at a row-major position.
Shape subscripts_at(Shape shape, int64_t position);
ShapeText spell_position(Shape shape, int64_t position); // "[1, 0]"; nothing for a scalar

size_t array_bytes(const Array *array);
// Memory and swap. Where the system overcommits, asking for more would succeed, and be killed
// later.
size_t machine_bytes(void);
// Gives the array uninitialised memory for its type and shape, or reports that there is too little.
bool allocate_array(Array *array);
bool copy_array(const Array *from, Array *to);
void free_array(Array *array);
// A view of the array, which points into it.
DLTensor tensor_of(Array *array);

#endif
