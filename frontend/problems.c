#include "frontend/problems.h"

#include "frontend/limits.h"

#define SHOW(problems, diag, loc)                                                                  \
  if ((problems)->muted) return;                                                                   \
  va_list values;                                                                                  \
  va_start(values, format);                                                                        \
  diag((problems)->diags, loc, "%s", arena_vprintf((problems)->arena, format, values));            \
  va_end(values)

void complain(Problems *problems, Loc loc, const char *format, ...) {
  if (problems->errors == MAX_DIAGNOSTICS)
    diag_note(problems->diags, (Loc){0}, "only the first %d errors are shown", MAX_DIAGNOSTICS);
  problems->muted = ++problems->errors > MAX_DIAGNOSTICS;
  SHOW(problems, diag_error, loc);
}

bool has_given_up(const Problems *problems) { return problems->errors > MAX_DIAGNOSTICS; }

void caution(Problems *problems, Loc loc, const char *format, ...) {
  problems->muted = ++problems->warnings > MAX_DIAGNOSTICS;
  SHOW(problems, diag_warning, loc);
}

void point_at(Problems *problems, Loc loc, const char *format, ...) {
  SHOW(problems, diag_note, loc);
}

void advise_spelling(Problems *problems, const Spelling *spelling) {
  if (spelling->meant) advise(problems, DID_YOU_MEAN, spelling->meant);
}

const char *plural_s(int count) { return count == 1 ? "" : "s"; }
