#include "tools/depfile.h"

#include "tools/common/errors.h"
#include <string.h>

static bool write_path(FILE *out, const char *path) {
  if (strpbrk(path, "\\\t\r\n"))
    return fail_in(path, "a depfile cannot name a path with a backslash, a tab or a line break");
  for (; *path; path++) {
    if (strchr(" #:", *path)) fputc('\\', out);
    if (*path == '$') fputc('$', out);
    fputc(*path, out);
  }
  return true;
}

bool write_depfile(FILE *out, const char *product, Words sources) {
  if (!write_path(out, product)) return false;
  fputc(':', out);
  FOR_EACH (source, sources) {
    fputs(" \\\n  ", out);
    if (!write_path(out, *source)) return false;
  }
  fputc('\n', out);
  FOR_EACH (source, sources) {
    write_path(out, *source);
    fputs(":\n", out);
  }
  return true;
}
