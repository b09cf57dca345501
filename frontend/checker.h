// The checker walks the syntax tree once, and builds IR as it checks. Every function and kernel
// becomes a template over its own parameters and sizes, so its errors are reported once, whether or
// not it is called; a call copies the template (inliner.h).
//
// After an error a value is VALUE_ERROR and a name is SYMBOL_ERROR. Whatever uses one gives up
// without a word, so that one mistake makes one message.
#ifndef KILN_FRONTEND_CHECKER_H
#define KILN_FRONTEND_CHECKER_H

#include "frontend/frontend.h"
#include "frontend/program.h"
#include "frontend/sources.h"
#include "frontend/syntax.h"
#include "frontend/values.h"

typedef enum {
  SYMBOL_ERROR,
  SYMBOL_CONST,
  SYMBOL_TYPE,
  SYMBOL_FUNCTION,
  SYMBOL_KERNEL,
  SYMBOL_VALUE,  // a scalar that is an expression
  SYMBOL_TENSOR, // anything in memory, of any rank
} SymbolKind;

typedef struct Symbol {
  SymbolKind kind;
  Name *name;
  Loc loc;
  const char *what; // for messages: "an input"
  bool assignable;
  Node *node;        // the value or the tensor; a function's result
  const Expr *range; // what gave an index its range
  Value constant;
  Type type;
  Nodes params; // a function's: scalars that stand for its arguments
  Kernel *kernel;
  bool exported;         // the kernel has `@meta`
  struct Symbol *hidden; // the local name that this one wrongly repeats
} Symbol;

typedef LIST(Symbol *) Symbols;

typedef struct {
  Ir *ir;
  Arena *arena; // ends with the front end, so the IR must not point into it
  Problems *problems;
  Typing typing;
  Sources sources;
  Program program;
  Map names;
  Map ids; // from the address of a `@meta` id's Name to its kernel's symbol
  Defines defines;
  bool *defines_used;
  Symbols kernels;
  Symbols globals; // for suggestions

  const Decl *declaration;
  const void *statement; // being checked: a Stmt, or else the declaration
  Symbols locals;
  int index_count;
} Checker;

// ---- scopes.c ----------------------------------------------------------------------------------

Symbol *meaning_of(const Name *name);
// The same, but reports an unknown name. Gives NULL for that, and for a SYMBOL_ERROR.
Symbol *resolve_name(Checker *c, const Expr *name);
// Whether the name already stands for a value, and so cannot introduce a size or an index.
bool names_a_value(const Name *name);
// Each is a SYMBOL_ERROR until the caller fills it in. The caller also puts a top-level symbol in
// its Name, once the declaration is checked.
Symbol *declare_global(Checker *c, const Expr *name, const char *what);
Symbol *declare_local(Checker *c, const Expr *name, const char *what);
// Declares the node, or a SYMBOL_ERROR if it is NULL.
Symbol *declare_node(Checker *c, const Expr *name, const char *what, Node *node);
// Ends the local names after the first `count`.
void leave_scope(Checker *c, int count);
// Reports "'x' is an input, not WANTED", and where it was declared.
void wrong_kind_of_name(Checker *c, const Expr *name, const Symbol *symbol, const char *wanted);
// The symbol that a statement may assign to; or NULL, after reporting why not.
Symbol *resolve_target(Checker *c, const Expr *name);
// The built-in element type of that name, or T_VOID.
Type element_type_named(const Name *name);
// These give T_VOID after an error.
Type resolve_type(Checker *c, const Expr *type);
Type resolve_scalar_type(Checker *c, const Expr *type);

// A copy of the name that the IR may keep.
const char *lasting_name(Checker *c, const Name *name);

// ---- expressions.c. Those that give a node give NULL after an error. ---------------------------

Value check_expr(Checker *c, const Expr *expr);
// `what` names the place, as in "a subscript". The node is an i64.
Node *check_integer(Checker *c, const Expr *expr, const char *what);
bool check_subscripts(Checker *c, const Expr *access, Nodes *subscripts);
Node *check_condition(Checker *c, const Expr *expr);
// A canonical host expression.
Node *check_extent(Checker *c, const Expr *expr);
// Whether the name or access has one subscript for each dimension of the symbol.
bool check_rank(Checker *c, const Expr *access, const Symbol *symbol);
bool check_argument_count(Checker *c, const Expr *call, int wanted);
// A value known at compile time, or VALUE_ERROR.
Value check_constant(Checker *c, const Expr *expr);

// ---- indices.c ---------------------------------------------------------------------------------

typedef enum { INDICES_OF_REDUCTION, INDICES_OF_DEFINITION, INDICES_OF_ASSIGNMENT } IndexPlace;

typedef enum {
  INDICES_VALID,
  INDICES_FAULTY,  // all are declared, but some as SYMBOL_ERROR
  INDICES_REFUSED, // none is declared, so the operand cannot be checked
} IndexResult;

// Declares the indices that the brackets of `owner` introduce, and gives them outermost first.
// Their ranges may be inferred from `operand`. The caller ends their scope, and restores
// `index_count`.
IndexResult declare_indices(Checker *c, IndexPlace place, const Expr *owner, const Expr *operand,
                            Nodes *indices);

// ---- statements.c and calls.c ------------------------------------------------------------------

void check_kernel_body(Checker *c, Stmts body);
bool is_kernel_call(const Stmt *stmt);
void check_kernel_call(Checker *c, const Stmt *stmt);
// For messages: "a 'let'" or "a 'var'".
const char *definition_kind(const Stmt *stmt);
// Declares the names of a `let` or `var` that could not be checked.
void declare_broken(Checker *c, const Stmt *stmt);
// Whether a `let` or `var` that calls no kernel declares one name, as it must.
bool check_one_target(Checker *c, const Stmt *stmt);
void check_unused_value(Checker *c, const Stmt *stmt);
bool check_rank_limit(Checker *c, const Expr *tensor);

// ---- Declarations ------------------------------------------------------------------------------

// A new OP_SIZE or OP_SCALAR.
Node *new_scalar_param(Checker *c, Op op, const Expr *name, Type type);
// These fill in `symbol`, unless the declaration's signature is wrong.
void check_function(Checker *c, const Decl *decl, Symbol *symbol);                   // functions.c
void check_kernel(Checker *c, const Decl *decl, Symbol *symbol);                     // kernels.c
void check_attributes(Checker *c, const Decl *decl, Symbol *symbol, Kernel *kernel); // attributes.c
// Gives the fields that `@tolerance` left out their defaults, once the results are known.
void complete_tolerance(Kernel *kernel);
void check_file(Checker *c, const Source *source); // declarations.c

// ---- defines.c ---------------------------------------------------------------------------------

// The value that `-D` gives the name, which counts as its use; NULL if there is none to be had.
const Expr *defined_value(Checker *c, const char *name);
// The kernel with the sizes and scalar inputs that `-D` fixes taken out.
Kernel *apply_defines(Checker *c, const Kernel *open, Spec *spec);
void report_unused_defines(Checker *c, const Spec *spec);

#endif
