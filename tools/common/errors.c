#include "tools/common/errors.h"

#include "support/spelling.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void finish_line(const char *kind, const char *format, va_list values) {
  fprintf(stderr, "%s: ", kind);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
}

bool fail_with(const char *format, ...) {
  va_list values;
  va_start(values, format);
  finish_line("error", format, values);
  va_end(values);
  return false;
}

bool fail_in(const char *path, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "%s: ", path);
  finish_line("error", format, values);
  va_end(values);
  return false;
}

void warn_that(const char *format, ...) {
  va_list values;
  va_start(values, format);
  finish_line("warning", format, values);
  va_end(values);
}

bool suggest(const char *format, ...) {
  va_list values;
  va_start(values, format);
  finish_line("note", format, values);
  va_end(values);
  return false;
}

bool suggest_among(Arena *arena, const char *typed, const char *names) {
  Spelling spelling = {.typed = typed};
  offer_spellings(arena, &spelling, names);
  return spelling.meant && suggest(DID_YOU_MEAN, spelling.meant);
}

int exit_status(bool succeeded) {
  if (fflush(stdout) || ferror(stdout))
    succeeded = fail_with("cannot write to standard output: %s", strerror(errno));
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
