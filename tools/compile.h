// The part of `kiln compile` that other commands use.
#ifndef KILN_TOOLS_COMPILE_H
#define KILN_TOOLS_COMPILE_H

#include "tools/driver.h"

// As `--emit shared` does, to the options' `output`. Returns false after reporting an error.
bool write_library(Driver *driver, Artifact artifact);

#endif
