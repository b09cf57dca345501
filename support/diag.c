#include "support/diag.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// Of a longer line, which only a program writes, just the bytes around the column are shown.
enum { LONGEST_LINE = 400, AROUND_COLUMN = 80 };

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

static const char *character_at(const char *at) {
  while (continues_character(*at)) at++;
  return at;
}

static void show_line(FILE *out, Loc loc) {
  const char *start = loc.source->text;
  for (int n = 1; start && n < loc.line; n++) {
    start = strchr(start, '\n');
    if (start) start++;
  }
  if (!start) return;
  const char *end = start + strcspn(start, "\r\n"), *caret = start;
  for (int column = 1; caret < end && column < loc.column; column++)
    caret = character_at(caret + 1);
  bool is_long = end - start > LONGEST_LINE;
  bool cuts_start = is_long && caret - start > AROUND_COLUMN;
  bool cuts_end = is_long && end - caret > AROUND_COLUMN;
  if (cuts_start) start = character_at(caret - AROUND_COLUMN);
  if (cuts_end) end = character_at(caret + AROUND_COLUMN);
  char indent[LONGEST_LINE + 1] = "", *blank = indent;
  for (const char *at = start; at < caret; at = character_at(at + 1))
    *blank++ = *at == '\t' ? '\t' : ' ';
  fprintf(out, "%s%.*s%s\n%s%s^\n", cuts_start ? "..." : "", (int)(end - start), start,
          cuts_end ? "..." : "", cuts_start ? "   " : "", indent);
}

static void report(FILE *out, Loc loc, const char *kind, const char *format, va_list values) {
  if (!out) return;
  if (loc.source && loc.line) fprintf(out, "%s:%d:%d: ", loc.source->path, loc.line, loc.column);
  if (loc.source && !loc.line) fprintf(out, "%s: ", loc.source->path);
  fprintf(out, "%s: ", kind);
  vfprintf(out, format, values);
  fputc('\n', out);
  if (loc.source && loc.line) show_line(out, loc);
}

#define REPORT(out, loc, kind)                                                                     \
  va_list values;                                                                                  \
  va_start(values, format);                                                                        \
  report(out, loc, kind, format, values);                                                          \
  va_end(values)

void diag_error(Diags *diags, Loc loc, const char *format, ...) {
  REPORT(diags->out, loc, "error");
  diags->errors++;
}

void diag_warning(Diags *diags, Loc loc, const char *format, ...) {
  REPORT(diags->out, loc, "warning");
}

void diag_note(Diags *diags, Loc loc, const char *format, ...) { REPORT(diags->out, loc, "note"); }

void bug(const char *where, const char *format, ...) {
  fprintf(stderr, "kiln: %s: ", where);
  REPORT(stderr, (Loc){0}, "internal error");
  abort();
}
