// The cases that `kiln certify` derives from the inputs that it is given: another seed, and edge
// values. A derived case may lie outside what the kernel was written for, so the oracle is asked
// about it with care.
#ifndef KILN_TOOLS_STORE_EDGES_H
#define KILN_TOOLS_STORE_EDGES_H

#include "tools/tune/expect.h"

typedef enum {
  CASE_GIVEN, // the command's ARGS, and seeded values for the rest
  CASE_RESEEDED,
  CASE_ZEROS,
  CASE_UNITS,
  CASE_NAN,
  CASE_INFINITIES,
  CASE_INTEGER_LIMITS,
  CASE_COUNT
} CaseKind;

const char *case_name(CaseKind kind);

typedef struct {
  Arena *arena;
  const Options *options;
  const Interpreter *interpreter;
  Values values;
  int oracle_seconds; // of processor time, after which it is taken not to end
} Case;

// Whether the kernel has inputs that such a case would change.
bool case_applies(const Case *given, CaseKind kind);
// Gives `derived` values of its own. False after reporting an error; call `free_values` either way.
bool derive_case(const Case *given, CaseKind kind, Case *derived);
// NULL, or why the oracle has no answer for a derived case.
const char *ask_about_derived(const Case *derived, Expected *expected);
// Exempts the elements at which the oracle's own answer moves by half the tolerance when the inputs
// move in their last bits, since no order of operations is right for those. False after an error.
bool exempt_unstable(const Case *derived, Expected *expected);

#endif
