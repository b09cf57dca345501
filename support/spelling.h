// Guesses which known name a mistyped one was meant to be.
#ifndef KILN_SUPPORT_SPELLING_H
#define KILN_SUPPORT_SPELLING_H

#include "support/arena.h"

#define DID_YOU_MEAN "did you mean '%s'?"

// Start one as `Spelling spelling = {.typed = word};`, and offer it each known name.
typedef struct {
  const char *typed;
  const char *meant; // the nearest name so far, the first of equals; NULL while none is near
  int distance;
} Spelling;

// Keeps the pointer. A name is near if about a third of it or less was mistyped, or if what was
// typed is its start.
void offer_spelling(Spelling *spelling, const char *name);
// Offers each name of a list such as "a b", "a, b" or "a|b".
void offer_spellings(Arena *arena, Spelling *spelling, const char *names);

#endif
