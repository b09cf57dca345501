// Finds the files that come with Kiln. They lie in ../share/kiln from the running program, in a
// build folder, an installation and a Python package alike, so any of those can be moved.
#ifndef KILN_TOOLS_BUNDLED_H
#define KILN_TOOLS_BUNDLED_H

#include "support/arena.h"

// The absolute path of "library" or "chips", or NULL if it is not there.
const char *bundled_path(Arena *arena, const char *name);

#endif
