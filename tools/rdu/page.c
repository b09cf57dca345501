// An RDU report as one HTML page that needs nothing else. The verdict and the source are written
// here; page.js draws the rest from the report's JSON, which the page carries.
#include "tools/rdu/reports.h"
#include <string.h>

#include "page.inc" // PAGE_CSS and PAGE_JS

static void write_escaped(FILE *out, const char *text, size_t length) {
  for (const char *c = text; c < text + length; c++) {
    const char *entity = *c == '<'   ? "&lt;"
                         : *c == '>' ? "&gt;"
                         : *c == '&' ? "&amp;"
                         : *c == '"' ? "&quot;"
                                     : NULL;
    if (entity)
      fputs(entity, out);
    else
      fputc(*c, out);
  }
}

static void write_element(FILE *out, const char *open, const char *text, const char *close) {
  fputs(open, out);
  write_escaped(out, text, strlen(text));
  fputs(close, out);
}

static void write_source(FILE *out, const Source *source) {
  fputs("<ol id=\"source\">\n", out);
  for (const char *line = source ? source->text : NULL; line && *line;) {
    fputs("<li>", out);
    write_escaped(out, line, strcspn(line, "\r\n"));
    fputs("</li>\n", out);
    line = strchr(line, '\n');
    if (line) line++;
  }
  fputs("</ol>\n", out);
}

// A '<' can stand only inside a JSON string, where its escape keeps it from ending the script.
static int write_json_piece(const char *piece, size_t length, void *out) {
  for (const char *c = piece; c < piece + length; c++)
    if (*c == '<')
      fputs("\\u003c", out);
    else
      fputc(*c, out);
  return 0;
}

void write_page(Arena *arena, FILE *out, const json_t *report, const Source *source) {
  const char *title =
      arena_printf(arena, "%s on %s", member_text(report, "program"), member_text(report, "chip"));
  fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
        "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n",
        out);
  write_element(out, "<title>", title, ": modeled RDU report</title>\n");
  fprintf(out, "<style>\n%s</style>\n</head>\n<body>\n<header>\n", PAGE_CSS);
  write_element(out, "<h1>", title, " <span class=\"badge\">MODELED</span></h1>\n");
  write_element(out, "<p id=\"verdict\">", verdict_of(arena, report), ".</p>\n");
  write_element(out, "<p class=\"quiet\">", member_text(report, "provenance"), ".</p>\n");
  fputs("</header>\n<main></main>\n<noscript>The drawings and tables need scripts. "
        "<code>kiln rdu</code> prints the same figures as text.</noscript>\n",
        out);
  write_source(out, source);
  fputs("<script id=\"report\" type=\"application/json\">", out);
  json_dump_callback(report, write_json_piece, out, JSON_COMPACT);
  fprintf(out, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", PAGE_JS);
}
