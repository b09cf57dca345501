// Writes a command's files all together or not at all. Each is first written under a temporary name
// beside its destination, so a failure or an interrupt leaves earlier files as they were.
#ifndef KILN_TOOLS_COMMON_OUTPUTS_H
#define KILN_TOOLS_COMMON_OUTPUTS_H

#include "tools/common/interrupts.h"
#include "tools/common/options.h"
#include <stdio.h>

typedef struct {
  const char *path;        // as the user gave it
  const char *destination; // the same past any links; NULL for a file that is never kept
  const char *temporary;   // NULL if the path is a device or a pipe, which is written directly
  FILE *file;
  Unfinished unfinished;
} Output;

// Start one as `Outputs outputs = {arena, options->inputs};`, and end it with `finish_outputs`.
typedef struct {
  Arena *arena;
  Words inputs;
  LIST(Output *) files;
} Outputs;

bool is_same_file(const char *a, const char *b); // a regular one
bool can_read_twice(const char *path);           // false for a pipe or a device

// Each of these reports its failure, and gives NULL or false.

// Those above the file at `path`.
bool make_folders(Arena *arena, const char *path);
// Creates any missing folders. Refuses to replace an input, or another of the outputs.
Output *open_output(Outputs *outputs, const char *path);
// A file beside `path` that `finish_outputs` always removes.
Output *open_scratch(Outputs *outputs, const char *path);
bool close_output(Output *output);
// Puts the files in place if `keep`, and otherwise removes them. Returns whether they were kept.
bool finish_outputs(Outputs *outputs, bool keep);

#endif
