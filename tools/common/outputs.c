#include "tools/common/outputs.h"

#include "tools/common/errors.h"
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const char *path) {
  return fail_in(path, "cannot write it: %s", strerror(errno));
}

bool is_same_file(const char *a, const char *b) {
  struct stat first, second;
  return !stat(a, &first) && !stat(b, &second) && S_ISREG(first.st_mode) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool can_read_twice(const char *path) {
  struct stat status;
  return stat(path, &status) || S_ISREG(status.st_mode);
}

bool make_folders(Arena *arena, const char *path) {
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    const char *folder = arena_strndup(arena, path, (size_t)(slash - path));
    if (mkdir(folder, 0777) && errno != EEXIST)
      return fail_in(folder, "cannot create this folder: %s", strerror(errno));
  }
  return true;
}

// The name starts with '/' or '.', so that the linker cannot take it for an option. Mode "x" makes
// sure that it is a new file.
static void open_temporary(const Outputs *outputs, Output *output, const char *beside) {
  const char *slash = strrchr(beside, '/');
  int folder_length = slash ? (int)(slash + 1 - beside) : 0;
  sigset_t before = hold_interrupts();
  for (int attempt = outputs->files.count; !output->file; attempt++) {
    output->temporary = output->unfinished.path =
        arena_printf(outputs->arena, "%s%.*s.kiln-%d-%d", *beside == '/' ? "" : "./", folder_length,
                     beside, (int)getpid(), attempt);
    output->file = fopen(output->temporary, "wbxe");
    if (!output->file && errno != EEXIST) break;
  }
  if (output->file) remove_if_interrupted(&output->unfinished);
  allow_interrupts(before);
}

static Output *add_output(Outputs *outputs, Output *output) {
  if (!output->file) {
    cannot_write(output->path);
    return NULL;
  }
  PUSH(outputs->arena, outputs->files, output);
  return output;
}

static bool may_replace(const Outputs *outputs, const Output *output) {
  FOR_EACH (input, outputs->inputs)
    if (is_same_file(output->path, *input))
      return fail_in(output->path, "the output would replace this input") ||
             suggest("give it another path");
  FOR_EACH (other, outputs->files)
    if ((*other)->destination && !strcmp((*other)->destination, output->destination))
      return fail_in(output->path, "two outputs would go to this file");
  return true;
}

// One spelling for each file, whether or not it exists yet. Its folder does.
static const char *resolved_path(Arena *arena, const char *path) {
  char resolved[PATH_MAX];
  if (realpath(path, resolved)) return arena_printf(arena, "%s", resolved);
  const char *name = basename(path);
  if (!realpath(arena_printf(arena, "%.*s.", (int)(name - path), path), resolved)) return path;
  return arena_printf(arena, "%s/%s", resolved, name);
}

Output *open_output(Outputs *outputs, const char *path) {
  if (!make_folders(outputs->arena, path)) return NULL;
  Output *output = NEW(outputs->arena, Output, 1);
  output->path = output->destination = path;
  struct stat status;
  bool exists = !stat(path, &status);
  if (exists ? !S_ISREG(status.st_mode) : errno != ENOENT) {
    output->file = fopen(path, "wbe");
    return add_output(outputs, output);
  }
  output->destination = resolved_path(outputs->arena, path);
  if (!may_replace(outputs, output)) return NULL;
  open_temporary(outputs, output, output->destination);
  if (exists && output->file) fchmod(fileno(output->file), status.st_mode & 0777);
  return add_output(outputs, output);
}

Output *open_scratch(Outputs *outputs, const char *path) {
  if (!make_folders(outputs->arena, path)) return NULL;
  Output *output = NEW(outputs->arena, Output, 1);
  output->path = path;
  open_temporary(outputs, output, path);
  return add_output(outputs, output);
}

bool close_output(Output *output) {
  bool failed = ferror(output->file);
  failed |= fclose(output->file) != 0;
  output->file = NULL;
  return !failed || cannot_write(output->path);
}

bool finish_outputs(Outputs *outputs, bool keep) {
  FOR_EACH (item, outputs->files) {
    if ((*item)->file && !close_output(*item)) keep = false;
  }
  sigset_t before = hold_interrupts();
  FOR_EACH (item, outputs->files) {
    Output *output = *item;
    if (!output->temporary) continue;
    forget_unfinished(&output->unfinished);
    if (keep && output->destination) {
      if (!rename(output->temporary, output->destination)) continue;
      keep = cannot_write(output->path);
    }
    unlink(output->temporary);
  }
  allow_interrupts(before);
  outputs->files.count = 0;
  return keep;
}
