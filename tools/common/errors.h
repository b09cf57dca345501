// Errors about a command's own input, which has no line to point at. Each function prints to
// standard error. Those for errors return false, so that a caller can `return fail_with(...)`.
#ifndef KILN_TOOLS_COMMON_ERRORS_H
#define KILN_TOOLS_COMMON_ERRORS_H

#include "support/arena.h"
#include "support/diag.h"
#include <stdbool.h>

enum { EXIT_USAGE = 2 };

// For a function that takes Diags, where the command keeps none.
#define TO_STDERR (&(Diags){.out = stderr})

bool fail_with(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool fail_in(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
void warn_that(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Adds a remedy to the error before it.
bool suggest(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Adds "did you mean" if a name is near. `names` is a list such as "a, b" or "a|b".
bool suggest_among(Arena *arena, const char *typed, const char *names);

// The exit status of a command that has finished, and fails if its output could not be written.
int exit_status(bool succeeded);

#endif
