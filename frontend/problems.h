// How the front end reports problems: an error, then notes with the remedy. Past a limit it only
// counts them, so that a file that is not a spec at all does not flood the terminal.
#ifndef KILN_FRONTEND_PROBLEMS_H
#define KILN_FRONTEND_PROBLEMS_H

#include "support/arena.h"
#include "support/diag.h"
#include "support/spelling.h"
#include <stdbool.h>

typedef struct {
  Arena *arena;
  Diags *diags;
  int errors, warnings;
  bool muted; // the last problem was not shown, so neither are its notes
} Problems;

void complain(Problems *problems, Loc loc, const char *format, ...) DIAG_FORMAT;
void caution(Problems *problems, Loc loc, const char *format, ...) DIAG_FORMAT;
// Notes on the last problem: a related place, and what to do.
void point_at(Problems *problems, Loc loc, const char *format, ...) DIAG_FORMAT;
#define advise(problems, ...) point_at(problems, (Loc){0}, __VA_ARGS__)
// Adds "did you mean" if a name is near.
void advise_spelling(Problems *problems, const Spelling *spelling);

// "s", unless the count is one.
const char *plural_s(int count);
// Whether no more errors will be shown, so that there is no use in reading on.
bool has_given_up(const Problems *problems);

#endif
