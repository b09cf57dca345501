#include "tools/bundled.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *bundled_path(Arena *arena, const char *name) {
  char path[PATH_MAX];
  if (!realpath("/proc/self/exe", path)) return NULL;
  *strrchr(path, '/') = '\0';
  if (!realpath(arena_printf(arena, "%s/../share/kiln/%s", path, name), path)) return NULL;
  return arena_printf(arena, "%s", path);
}
