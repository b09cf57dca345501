#include "support/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

// Longer names get no suggestion, which bounds the time for each.
enum { MAX_LENGTH = 64, MAX_EDITS = 3, SHORTEST_PREFIX = 3 };

static int lesser(int a, int b) { return a < b ? a : b; }
static bool alike(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

// The fewest insertions, removals, replacements and swaps of neighbours, ignoring case.
static int count_edits(const char *a, int a_length, const char *b, int b_length) {
  int edits[MAX_LENGTH + 1][MAX_LENGTH + 1];
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      int best = i + j;
      if (i && j)
        best = lesser(lesser(edits[i - 1][j], edits[i][j - 1]) + 1,
                      edits[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
        best = lesser(best, edits[i - 2][j - 2] + 1);
      edits[i][j] = best;
    }
  }
  return edits[a_length][b_length];
}

void offer_spelling(Spelling *spelling, const char *name) {
  const char *typed = spelling->typed;
  int typed_length = (int)strnlen(typed, MAX_LENGTH + 1);
  int length = (int)strnlen(name, MAX_LENGTH + 1);
  if (typed_length > MAX_LENGTH || length > MAX_LENGTH || !strcmp(typed, name)) return;
  int allowed = lesser((length > typed_length ? length : typed_length) / 3, MAX_EDITS);
  int distance = count_edits(typed, typed_length, name, length);
  bool is_start = typed_length >= SHORTEST_PREFIX && !strncmp(typed, name, (size_t)typed_length);
  if (distance > allowed && !is_start) return;
  if (spelling->meant && spelling->distance <= distance) return;
  spelling->meant = name;
  spelling->distance = distance;
}

void offer_spellings(Arena *arena, Spelling *spelling, const char *names) {
  char *rest = arena_printf(arena, "%s", names);
  for (char *name; (name = strtok_r(rest, " ,|", &rest));) offer_spelling(spelling, name);
}
