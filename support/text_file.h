// Reads a whole file into an arena, up to a limit. It never seeks, so a pipe works too.
#ifndef KILN_SUPPORT_TEXT_FILE_H
#define KILN_SUPPORT_TEXT_FILE_H

#include "support/arena.h"
#include "support/diag.h"

typedef struct {
  char *data; // with a NUL after it
  size_t length;
} FileBytes;

// After a failure the data is NULL and errno is set: to EFBIG, if there are more than `most` bytes.
FileBytes read_whole_file(Arena *arena, FILE *file, size_t most);
// The same, less a UTF-8 byte order mark at the start.
FileBytes read_text_file(Arena *arena, FILE *file, size_t most);
// The same for a path, and it reports a failure under that name.
FileBytes read_text_at(Arena *arena, const char *path, int most_mib, Diags *diags);

#endif
