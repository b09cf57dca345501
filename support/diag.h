// Diagnostics: located errors with the source line and a caret, and the abort for a broken
// invariant.
#ifndef KILN_SUPPORT_DIAG_H
#define KILN_SUPPORT_DIAG_H

#include <stdio.h>

typedef struct {
  const char *path;
  const char *text; // NUL-terminated, without a byte order mark; NULL if only the path is known
} Source;

// Lines and columns count from 1, columns in characters. A zeroed Loc is "nowhere".
typedef struct {
  const Source *source;
  int line, column;
} Loc;

typedef struct {
  FILE *out; // NULL to print nothing
  int errors;
} Diags;

#define DIAG_FORMAT __attribute__((format(printf, 3, 4)))

// Each prints `file:line:column: KIND: message`, then the source line and a caret where known.
void diag_error(Diags *diags, Loc loc, const char *format, ...) DIAG_FORMAT;
void diag_warning(Diags *diags, Loc loc, const char *format, ...) DIAG_FORMAT;
// Adds a remedy or a related place to the diagnostic before it.
void diag_note(Diags *diags, Loc loc, const char *format, ...) DIAG_FORMAT;

// Reports a bug in Kiln itself, naming the pass or part that found it, and aborts.
_Noreturn void bug(const char *where, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
