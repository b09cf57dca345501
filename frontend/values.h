// Values and their types. Literals have no type until they meet one, so they are folded here,
// exactly, and become IR constants only when they are used.
#ifndef KILN_FRONTEND_VALUES_H
#define KILN_FRONTEND_VALUES_H

#include "frontend/lexer.h"
#include "frontend/problems.h"
#include "ir/node.h"

typedef enum {
  VALUE_ERROR,
  VALUE_TYPED,
  VALUE_INTEGER,
  VALUE_REAL,
  VALUE_CHOICE, // an `if` whose arms have no type yet
} ValueKind;

typedef struct Value {
  ValueKind kind;
  bool fractional; // it has no type, and holds a float literal
  Loc loc;
  Node *node; // a typed value, or a choice's condition
  union {
    Exact integer;
    double real;
    const struct Value *arms;
  };
} Value;

// What the typing rules work with.
typedef struct {
  Ir *ir;
  Problems *problems;
} Typing;

// Sets of TypeClass.
enum {
  TAKES_BOOL = 1 << CLASS_BOOL,
  TAKES_INTEGERS = 1 << CLASS_SIGNED | 1 << CLASS_UNSIGNED,
  TAKES_FLOATS = 1 << CLASS_FLOAT,
  TAKES_NUMBERS = TAKES_INTEGERS | TAKES_FLOATS,
};

Value typed_value(Node *node, Loc loc); // VALUE_ERROR for NULL
Value integer_value(Exact integer, Loc loc);
Value real_value(double real, Loc loc);
bool is_literal(Value value);

// The type that it has where nothing lends it one.
Type type_alone(Value value);
// For messages: "f32", "a float literal".
const char *value_description(Value value);

// The type in which the operation `what` is done on those operands; T_VOID after an error.
Type common_type(Typing t, const char *what, unsigned takes, const Value *operands, int count,
                 Loc loc);

// These give NULL after an error.
// The value in a type already found to suit it. A literal must fit.
Node *value_as(Typing t, Value value, Type type);
Node *value_alone(Typing t, Value value);
Node *cast_value(Typing t, Value value, Type type);
// The value as a store converts it. `place` is for messages: "'y'".
Node *stored_value(Typing t, Value value, Type type, const char *place);
// The value of `+=`, `max=` or `min=` in the type that it is combined in, or else as stored.
Node *assigned_value(Typing t, Value value, Combiner combiner, Type target, const char *place);

#endif
