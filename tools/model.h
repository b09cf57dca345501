// Lets every command take an ONNX model in place of a spec.
#ifndef KILN_TOOLS_MODEL_H
#define KILN_TOOLS_MODEL_H

#include "tools/common/outputs.h"
#include "tools/driver.h"

// Each of these that can fail reports its error.

bool names_a_model(const char *path);
// Imports the model and loads its spec. The driver gets other options: they have the model's
// weights, and lack the arguments and the -D settings that the spec was made for.
bool load_model(Driver *driver, Wanted wanted);
// Adds STEM.safetensors to the outputs, if the driver has loaded a model.
bool write_model_weights(const Driver *driver, Outputs *outputs, const char *stem);

#endif
