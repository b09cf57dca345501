// The part of `kiln compile` that other commands use.
#ifndef KILN_TOOLS_COMPILE_H
#define KILN_TOOLS_COMPILE_H

#include "tools/driver.h"

// Both return false after reporting an error.

// As `--emit shared` does, to the options' `output`.
bool write_library(Driver *driver, Artifact artifact);
// Writes the object or the library to exactly that path, with no header.
bool write_code(Driver *driver, Artifact artifact, const char *path);

#endif
