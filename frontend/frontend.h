// The front end: reads a .kiln file and its imports, checks every declaration in them, and lowers
// the kernels that are asked for to the INDEX level. docs/language.md describes what it accepts.
// It recurses as deeply as the source nests, so run it on the compiler's large stack.
#ifndef KILN_FRONTEND_FRONTEND_H
#define KILN_FRONTEND_FRONTEND_H

#include "ir/kernel.h"

// What a spec is called if its path is "-". Its imports are looked up in the current folder.
#define STANDARD_INPUT "<stdin>"

// `-D name=value`, split at its first `=`. Of two with one name, the later holds.
typedef struct {
  const char *name, *value;
} Define;

typedef LIST(Define) Defines;

// Which kernels to lower when none is named. Imported kernels are lowered only by name.
typedef enum {
  WANT_ENTRY,    // the file's last
  WANT_EXPORTED, // those with `@meta`, or the last if none has
  WANT_ALL,      // there may be none
} Wanted;

typedef struct {
  const char *path;
  const char *text;    // NULL, or the spec itself, and then `path` only names it in errors
  const char *library; // the folder of the bundled library, or NULL
  const char *kernel;  // NULL, or the only kernel wanted
  Wanted wanted;
  Defines defines;
  Labels labels;
} SpecRequest;

// A size or a scalar input that `-D` took out of a kernel's signature.
typedef struct {
  const Kernel *kernel;
  const char *name;
  bool is_size;
  Node *value; // a constant of its declared type
} Fixed;

typedef struct {
  Kernels kernels; // in the order of the file
  LIST(Fixed) fixed;
  const Source *source;     // of the file at `path`
  LIST(const char *) files; // every file read, `path` first; filled in even after an error
} Spec;

// Returns false after reporting at least one error. All that `spec` points to lives in `ir`.
bool load_spec(Ir *ir, const SpecRequest *request, Diags *diags, Spec *spec);

#endif
