// The language's operators and built-in functions: which operands each takes, how it folds on
// literals, and the IR that it becomes.
#ifndef KILN_FRONTEND_OPERATIONS_H
#define KILN_FRONTEND_OPERATIONS_H

#include "frontend/values.h"

enum { MAX_OPERANDS = 3 };

typedef enum {
  FORM_PLAIN,
  FORM_SWAPPED, // the op with its operands exchanged
  FORM_LAZY,    // `and`, `or`
  FORM_SHIFT,
  FORM_CLAMP,
} OperationForm;

typedef struct {
  const char *spelling;
  int arity;
  Op op;
  unsigned takes;
  OperationForm form;
} Operation;

// An arity of 0 matches any. Gives NULL if there is none.
const Operation *operation_spelled(const char *spelling, int arity);
// Offers the name of each operation that has one.
void offer_operations(Spelling *spelling);
Value apply_operation(Typing t, const Operation *operation, const Value *operands, Loc loc);
// `if condition then arms[0] else arms[1]`
Value apply_choice(Typing t, Node *condition, const Value arms[2], Loc loc);

#endif
