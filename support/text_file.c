#include "support/text_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_READ = 1 << 14 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

FileBytes read_whole_file(Arena *arena, FILE *file, size_t most) {
  FileBytes bytes = {0};
  char *buffer = NULL;
  size_t length = 0;
  for (size_t room = FIRST_READ; !bytes.data && length <= most; room *= 2) {
    if (room > most) room = most + 1;
    char *larger = realloc(buffer, room);
    if (!larger) break;
    buffer = larger;
    length += fread(buffer + length, 1, room - length, file);
    if (ferror(file)) break;
    if (length < room) bytes = (FileBytes){arena_strndup(arena, buffer, length), length};
  }
  free(buffer);
  if (length > most) errno = EFBIG;
  return bytes;
}

FileBytes read_text_file(Arena *arena, FILE *file, size_t most) {
  FileBytes bytes = read_whole_file(arena, file, most);
  size_t mark = strlen(BYTE_ORDER_MARK);
  if (!bytes.data || strncmp(bytes.data, BYTE_ORDER_MARK, mark) != 0) return bytes;
  return (FileBytes){bytes.data + mark, bytes.length - mark};
}

FileBytes read_text_at(Arena *arena, const char *path, int most_mib, Diags *diags) {
  Loc loc = {&(Source){path}};
  FILE *file = fopen(path, "rbe");
  if (!file) {
    diag_error(diags, loc, "cannot open it: %s", strerror(errno));
    return (FileBytes){0};
  }
  FileBytes text = read_text_file(arena, file, (size_t)most_mib << 20);
  if (!text.data && errno == EFBIG)
    diag_error(diags, loc, "it passes the limit of %d MiB", most_mib);
  else if (!text.data)
    diag_error(diags, loc, "cannot read it: %s", strerror(errno));
  fclose(file);
  return text;
}
