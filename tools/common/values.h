// Turns a command's ARGS into one array for each parameter of a kernel: reads those that are given,
// works out the sizes, checks every shape, and makes the rest.
#ifndef KILN_TOOLS_COMMON_VALUES_H
#define KILN_TOOLS_COMMON_VALUES_H

#include "runtime/abi.h"
#include "tools/common/array.h"
#include "tools/common/options.h"
#include "tools/common/weights.h"

typedef struct {
  const KilnKernel *kernel; // only its signature is used
  int64_t *sizes;
  Array *arrays;   // one for each parameter; a scalar has rank 0
  Array *starts;   // copies of the inouts that were given, if a check or a benchmark needs them
  Weights weights; // the files that some of the arrays lie in
} Values;

// Stores the extents of every tensor parameter, one after another, for the sizes and the scalars.
typedef void ExtentsOf(const Values *values, int64_t *extents, void *context);

typedef struct {
  const KilnKernel *kernel;
  Settings arguments;
  Settings defines; // sizes and scalars that the kernel leaves open
  ExtentsOf *extents_of;
  void *context;
} ValueRequest;

// Returns false after reporting an error. Call `free_values` either way.
bool make_values(Arena *arena, const ValueRequest *request, const Options *options, Values *values);
void free_values(Values *values);

// Gives `to` the same inputs, and outputs of its own that are as before any launch. Returns false
// after reporting an error. Call `free_outputs` either way.
bool share_inputs(Arena *arena, const Values *from, Values *to);
void free_outputs(Values *values); // accepts zeroed ones
// For a scalar that is given both by `-D` and as an argument: reports it if `text` is another
// value.
bool check_repeated(const Array *scalar, const char *text);

// Reads a literal or a .npy file into an array whose name and type are set.
bool read_array(const char *text, Array *array);
bool define_size(const Setting *define, int64_t *size);

DLDataType param_type(const KilnParamDef *param);
const char *spell_declaration(Arena *arena, const KilnParamDef *param); // "f32[M, N]"
bool is_output(const KilnParamDef *param);                              // a result or an inout
// Gives `into` the contents that inout number `param` had before any launch.
void restore_inout(const Values *values, int param, Array *into);
// Fills a result with a pattern that shows up any element that a launch fails to write.
void poison(Array *array);

#endif
