// Single elements of a tensor: reading and writing them in any type, and spelling them as text.
// This is apart from ir/scalar.h because `kiln-run` holds nothing of the compiler.
#ifndef KILN_TOOLS_COMMON_ELEMENT_H
#define KILN_TOOLS_COMMON_ELEMENT_H

#include <kiln/runtime.h>

typedef enum { KIND_BOOL, KIND_INTEGER, KIND_FLOAT } Kind;

// Holds any element exactly: a float in `real`, and the other kinds in `integer`.
typedef union {
  __int128 integer;
  double real;
} Number;

typedef struct {
  char text[48];
} ShortText;

Kind kind_of(DLDataType type);
size_t element_bytes(DLDataType type);
bool same_element_type(DLDataType a, DLDataType b);
ShortText spell_element_type(DLDataType type);

Number get_element(DLDataType type, const void *data, int64_t position);
// Rounds a float to nearest, ties to even. An integer must fit.
void set_element(DLDataType type, void *data, int64_t position, Number value);
// Stores a run of floats in another width, several times as fast. `source` need not be aligned.
void convert_reals(DLDataType from, const void *source, DLDataType to, void *data, int64_t count);
// The value that storing and loading it would give.
Number rounded_element(DLDataType type, Number value);
bool integer_fits(DLDataType type, __int128 value);

// Text that reads back as the same element.
ShortText spell_element(DLDataType type, Number value);

#endif
