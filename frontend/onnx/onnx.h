// The ONNX importer. It turns a model into the text of a spec, which the front end then reads like
// any other, and the weights that the spec takes. docs/onnx.md says what it accepts.
#ifndef KILN_FRONTEND_ONNX_ONNX_H
#define KILN_FRONTEND_ONNX_ONNX_H

#include "frontend/frontend.h"

// A row-major tensor in memory.
typedef struct {
  const char *name;
  Type type;
  int rank;
  int64_t extents[MAX_RANK];
  const void *data;
} OnnxTensor;

// What a command was told about an input: the importer compiles for its shape, and for its value
// if that decides a shape; or it makes a constant of it in any case.
typedef enum { GIVEN_NOTHING, GIVEN_ARGUMENT, GIVEN_CONSTANT, GIVEN_ERROR } Given;

// The names are the model's own. The caller keeps what it answers with until the import ends.
typedef struct {
  const char *path;
  void *context;
  // Fills in the rest of a tensor that has a name and a type.
  Given (*input)(void *context, OnnxTensor *tensor);
  // May replace an initializer's shape and data, under either name. False after an error.
  bool (*weight)(void *context, OnnxTensor *tensor, const char *name_in_spec);
  // Gives the value for a named dimension, or -1 to leave it open.
  int64_t (*size)(void *context, const char *name);
} OnnxRequest;

typedef struct {
  const char *text;
  LIST(const char *) names; // of the inputs and their dimensions, from before the first question
  LIST(OnnxTensor) weights; // under their names in the spec
  Labels labels;            // the model's names, where the spec has others
  LIST(const char *) constants; // the model's inputs that became constants
  LIST(const char *) files;     // of external data
} OnnxSpec;

// Returns false after reporting all that it cannot translate. The spec lives in the arena.
bool import_onnx(Arena *arena, const OnnxRequest *request, Diags *diags, OnnxSpec *spec);

#endif
