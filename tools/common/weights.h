// `--weights`: finds a kernel's inputs by name in safetensors files. A tensor that already has its
// parameter's type is used where it lies in the mapped file.
#ifndef KILN_TOOLS_COMMON_WEIGHTS_H
#define KILN_TOOLS_COMMON_WEIGHTS_H

#include "support/map.h"
#include "tools/common/options.h"
#include "tools/common/tensor_file.h"

// A zeroed one holds nothing.
typedef struct {
  LIST(TensorFile) files;
  Map by_name;
} Weights;

// Each of these returns false after reporting an error.

// Opens the files of `--weights`, and adds the weights of an ONNX model. Call `close_weights`
// either way, once nothing uses the arrays.
bool open_weights(Arena *arena, const Options *options, Weights *weights);
void close_weights(Weights *weights);
bool has_weight(const Weights *weights, const char *name); // spelled exactly so; never an error
// Gives the array the shape and the data of the tensor that has its name, and sets `path` to that
// tensor's file; or to NULL, if there is none.
bool take_weight(const Weights *weights, Array *array, const char **path);

// Whether two names differ only in what a Kiln name cannot hold: "fc.0.weight" is like
// "fc_0_weight", and "12" like "_12".
bool are_alike(const char *a, const char *b);

#endif
