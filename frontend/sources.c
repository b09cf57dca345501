#include "frontend/sources.h"

#include "frontend/frontend.h"
#include "frontend/limits.h"
#include "support/text_file.h"
#include <errno.h>
#include <glob.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The length of the longest prefix that is UTF-8 and holds no NUL.
static size_t valid_prefix(char *text) {
  iconv_t decoder = iconv_open("UTF-8", "UTF-8");
  if ((intptr_t)decoder == -1) bug("sources", "iconv cannot read UTF-8");
  char *in = text;
  size_t left = strlen(text);
  for (bool more = true; more;) {
    char chunk[4096], *out = chunk;
    size_t room = sizeof chunk;
    more = iconv(decoder, &in, &left, &out, &room) == (size_t)-1 && errno == E2BIG;
  }
  iconv_close(decoder);
  return (size_t)(in - text);
}

static Loc end_of(const Source *source) {
  Loc loc = {source, 1, 1};
  for (const char *at = source->text; *at; at++) {
    if (*at == '\n') loc = (Loc){source, loc.line + 1, 0};
    loc.column += (*at & 0xc0) != 0x80;
  }
  return loc;
}

// A CR alone ends a line in an editor, so it must also end a comment or a statement here.
static void convert_lone_returns(char *text) {
  for (char *at = strchr(text, '\r'); at; at = strchr(at + 1, '\r'))
    if (at[1] != '\n') *at = '\n';
}

static const Source *decode(Sources *sources, const char *path, char *text, size_t length) {
  convert_lone_returns(text);
  Source *source = NEW(sources->arena, Source, 1);
  *source = (Source){path, text};
  size_t valid = valid_prefix(text);
  if (valid == length) return source;
  text[valid] = '\0';
  complain(sources->problems, end_of(source), "this is not UTF-8 text");
  advise(sources->problems, "save the file as UTF-8");
  return NULL;
}

static const Source *read_text(Sources *sources, FILE *file, const char *path, Loc loc) {
  size_t room = ((size_t)MAX_SOURCE_MIB << 20) - sources->bytes;
  FileBytes text = read_text_file(sources->arena, file, room);
  sources->bytes += text.length;
  if (text.data) return decode(sources, path, text.data, text.length);
  if (errno == EFBIG) {
    complain(sources->problems, loc, "'%s' takes the spec past the limit of %d MiB of source", path,
             MAX_SOURCE_MIB);
    advise(sources->problems, "split it into specs that are compiled apart");
  } else {
    complain(sources->problems, loc, "cannot read '%s': %s", path, strerror(errno));
  }
  return NULL;
}

static bool was_read(const Sources *sources, const struct stat *status) {
  FOR_EACH (file, sources->files)
    if (file->device == status->st_dev && file->inode == status->st_ino) return true;
  return false;
}

static const Source *read_once(Sources *sources, const char *path, Loc loc) {
  struct stat status;
  const Source *source = NULL;
  bool repeated = false;
  FILE *file = strcmp(path, STANDARD_INPUT) ? fopen(path, "rb") : stdin;
  if (!file || fstat(fileno(file), &status) != 0) {
    complain(sources->problems, loc, "cannot read '%s': %s", path, strerror(errno));
  } else if (was_read(sources, &status)) {
    repeated = true;
  } else if (sources->files.count == MAX_FILES) {
    complain(sources->problems, loc, "this import passes the limit of %d files", MAX_FILES);
    advise(sources->problems, "merge some of the files");
  } else {
    PUSH(sources->arena, sources->files, (SourceFile){path, status.st_dev, status.st_ino});
    source = read_text(sources, file, path, loc);
  }
  if (file && file != stdin) fclose(file);
  sources->incomplete |= !source && !repeated;
  return source;
}

const Source *read_spec_file(Sources *sources, const char *path) {
  if (!strcmp(path, "-")) path = STANDARD_INPUT;
  return read_once(sources, arena_strndup(sources->arena, path, strlen(path)), (Loc){0});
}

static void offer_specs_in(Arena *arena, Spelling *spelling, const char *folder) {
  glob_t found;
  if (!glob(arena_printf(arena, "%s*.kiln", folder), 0, NULL, &found))
    for (size_t n = 0; n < found.gl_pathc; n++)
      offer_spelling(spelling, arena_printf(arena, "%s", basename(found.gl_pathv[n])));
  globfree(&found);
}

const Source *read_imported_file(Sources *sources, const char *name, Loc import) {
  const char *importer = import.source->path, *slash = strrchr(importer, '/');
  int folder = slash && name[0] != '/' ? (int)(slash + 1 - importer) : 0;
  const char *beside = arena_printf(sources->arena, "%.*s%s", folder, importer, name);
  if (access(beside, F_OK) == 0) return read_once(sources, beside, import);
  if (sources->library && name[0] != '/') {
    const char *bundled = arena_printf(sources->arena, "%s/%s", sources->library, name);
    if (access(bundled, F_OK) == 0) return read_once(sources, bundled, import);
  }
  complain(sources->problems, import, "cannot find '%s'", name);
  Spelling spelling = {.typed = name};
  offer_specs_in(sources->arena, &spelling,
                 arena_strndup(sources->arena, importer, (size_t)folder));
  if (sources->library)
    offer_specs_in(sources->arena, &spelling,
                   arena_printf(sources->arena, "%s/", sources->library));
  advise_spelling(sources->problems, &spelling);
  advise(sources->problems, "there is no file '%s', and none of that name in the bundled library",
         beside);
  sources->incomplete = true;
  return NULL;
}
