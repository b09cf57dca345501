// What the commands that launch a spec's kernel need before they compile it: the interpreter as its
// reference, and its arguments.
#ifndef KILN_TOOLS_SUBJECT_H
#define KILN_TOOLS_SUBJECT_H

#include "ir/interpret.h"
#include "tools/common/launcher.h"
#include "tools/driver.h"

typedef struct {
  Reference reference; // first, so that a pointer to it is a pointer to the whole
  const Kernel *kernel;
  void **params;
} Interpreter;

Interpreter *new_interpreter(Arena *arena, const Kernel *kernel);
// They last until the next call.
Arguments arguments_for(const Interpreter *interpreter, const Values *values);

// Reads the command's ARGS for the interpreter's kernel. `defines` gives values to sizes and
// scalars that it leaves open. Returns false after reporting an error. Call `free_values` either
// way.
bool gather_values(const Driver *driver, Interpreter *interpreter, Settings defines,
                   Values *values);

#endif
