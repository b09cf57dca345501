// The one node structure of the IR, and its builder. ops.def says what each operation means.
//
// Nodes never change, so a pass builds new ones. Pure nodes are interned: equal expressions are one
// pointer, and have no place of their own in the program. Whoever walks a block evaluates them at
// their first use, and may reuse the value until that block ends. Statements and declared nodes
// (tensors, indices, variables) have identity: each call of the builder makes another.
#ifndef KILN_IR_NODE_H
#define KILN_IR_NODE_H

#include "support/arena.h"
#include "support/diag.h"
#include <stdbool.h>
#include <stdint.h>

// A pass may give a temporary one more extent than a user can, for its chunks.
enum { MAX_RANK = 8, MAX_TEMP_RANK = MAX_RANK + 1 };
enum {
  IS_LIKELY = 1,
  IS_NARROWED = 1,
  IS_ALONE = 1,
  IS_STENCIL = -1,
  IS_SUNK = -2,
  IS_GROUP = 1
}; // values of `imm`

typedef enum { CLASS_NONE, CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } TypeClass;

typedef enum {
#define TYPE(id, ...) T_##id,
#include "ir/types.def"
#undef TYPE
  TYPE_COUNT
} Type;

const char *type_name(Type type);
int type_bytes(Type type);
TypeClass type_class(Type type);
bool is_float(Type type);
bool is_integer(Type type); // signed or unsigned, and so not bool
Type unsigned_type(int bytes);

// INDEX says what to compute, TILE is tasks over tiles, and LANE is the code of one thread.
typedef enum { LEVEL_INDEX, LEVEL_TILE, LEVEL_LANE } Level;

typedef enum {
#define OP(id, ...) OP_##id,
#include "ir/ops.def"
#undef OP
  OP_COUNT
} Op;

enum {
  PURE = 1 << 0,
  ELEMENTWISE = 1 << 1, // a function of its operands' values alone, lane by lane
  ARITHMETIC = PURE | ELEMENTWISE,
  DECLARED = 1 << 2,
  BOUND = 1 << 3, // a variable: it has a value only inside the node that binds it
  STATEMENT = 1 << 4,
  COMMUTES = 1 << 5,
  COMPARES = 1 << 6,
  MATH = 1 << 7,    // expands into many instructions
  MACHINE = 1 << 8, // emitters translate it
};

typedef struct {
  const char *spelling;
  int min_args, max_args;
  unsigned levels; // bit n for Level n
  unsigned traits;
  const char *const *kinds; // spellings of `kind`, ending in NULL; NULL if the op has none
} OpInfo;

const OpInfo *op_info(Op op);

typedef enum {
  ROLE_TEMP, // made by the kernel; it has no value until written
  ROLE_INPUT,
  ROLE_RESIDENT,
  ROLE_INOUT,
  ROLE_RESULT,
  ROLE_LOCAL,    // belongs to one task
  ROLE_HOST,     // a scalar that the host computes, or each worker of a megakernel
  ROLE_PREPARED, // computed from resident inputs when they are bound
  ROLE_HELD,     // a tile in the registers of a group's threads
} Role;

typedef enum { STAGE_TASKS, STAGE_NARROW, STAGE_RESIDENT, STAGE_COMPACT } Launching;

typedef enum {
  COMBINE_SET,
  COMBINE_SUM,
  COMBINE_PROD,
  COMBINE_MAX,
  COMBINE_MIN,
  COMBINE_ARGMAX,
  COMBINE_ARGMIN,
} Combiner;

typedef enum {
  UNCHECKED, // as the user wrote it: it must fail the launch if out of bounds
  SAFE,      // in bounds whenever the indices that it uses are in their ranges
  GUARDED,   // in bounds wherever the program evaluates it, and perhaps nowhere else
} Safety;

typedef enum {
  ACCESS_PLAIN,
  ACCESS_READONLY, // nothing writes this memory during the stage
  ACCESS_STREAM,   // it should bypass the caches; a GPU's load, only the first
} Access;

typedef enum { ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE } Order;

typedef enum {
  SPREAD_STEPS,    // as many steps as the range needs
  SPREAD_MASKED,   // the same, but values past the end are masked, and never clamped
  SPREAD_ONCE,     // one step covers the range
  SPREAD_BALANCED, // in steps, but the whole group takes a range that is very long
  SPREAD_FEW,      // in steps, too few for a sum to need blocks
  SPREAD_MATRIX,   // a matrix unit takes each step whole
} Spread;

typedef enum {
#define INSTRUCTION(id, spelling) INSTRUCTION_##id,
#include "ir/instructions.def"
#undef INSTRUCTION
} Instruction;

// The `imm` of a variable that is a cooperative matrix: its place in a product.
typedef enum { MATRIX_LEFT = 1, MATRIX_RIGHT, MATRIX_SUMS, MATRIX_USE_COUNT } MatrixUse;

// What a node or any node under it does. The extents of a tensor do not count.
enum {
  USES_MEMORY = 1 << 0, // reads a tensor
  USES_LOOP = 1 << 1,   // holds a fold or a loop
  USES_GUARD = 1 << 2,  // may be evaluated only where the program does: it can fail, or not end
  USES_THREAD = 1 << 3, // tells a group's threads apart, or needs them all
};

// Constants that an integer lies between, inclusive.
typedef struct {
  int64_t lo, hi;
} Range;

// No size is larger, so sums of sizes and indices never overflow.
#define MAX_SIZE ((int64_t)1 << 48)

typedef struct Node Node;
typedef LIST(Node *) Nodes;

struct Node {
  uint32_t id; // in order of creation
  Op op;
  Type type;
  int lanes; // 1 for a scalar; a prototype's 0 means "as the operands have"
  int kind;  // the op's own enum
  int count;
  Node **args;
  union {
    int64_t imm;
    double real;
  };
  const char *name;
  Loc loc;

  // Derived by the builder.
  int depth;
  unsigned uses;
  int free_count;
  Node **free; // the variables that it uses and does not bind, by id
  Range range;
  Node *canonical; // remembered by the index algebra
};

// Owns nodes. A zeroed Ir is ready, and arena_free(&ir->arena) ends it.
typedef struct {
  Arena arena;
  uint32_t node_count;
  Node **interned;
  uint32_t interned_count, interned_capacity;
} Ir;

// Builds the node that the prototype describes, copying its arguments. Arithmetic on constants is
// folded, and identities such as x + 0 on integers are applied.
Node *make(Ir *ir, Node prototype);
// The same node over other arguments; `node` itself if they are the same.
Node *remake(Ir *ir, Node *node, Node *const *args);
Node *with_arg(Ir *ir, Node *node, int position, Node *arg);

// For prototypes: make(ir, (Node){.op = OP_SET, ARGS(variable, value)}).
#define ARGS(...) .args = (Node *[]){__VA_ARGS__}, .count = COUNT_OF(((Node *[]){__VA_ARGS__}))
#define FOR_ARGS(arg, node, first)                                                                 \
  for (Node **arg = (node)->args + (first); arg < (node)->args + (node)->count; arg++)

Node *int_const(Ir *ir, Type type, int64_t value); // of any type, floats too
Node *real_const(Ir *ir, Type type, double value);
Node *index_const(Ir *ir, int64_t value);
Node *bool_const(Ir *ir, bool value);
Node *unary(Ir *ir, Op op, Node *a);
Node *binary(Ir *ir, Op op, Node *a, Node *b);
Node *binary_imm(Ir *ir, Op op, Node *a, int64_t b); // b takes a's type
Node *fused(Ir *ir, Node *a, Node *b, Node *c);
Node *times_reciprocal(Ir *ir, Node *a, Node *b); // a * (1 / b)
// A scalar as a vector, or a vector that has those lanes already.
Node *in_all_lanes(Ir *ir, Node *value, int lanes);
Node *choose(Ir *ir, Node *condition, Node *then, Node *otherwise);
Node *convert(Ir *ir, Type type, Node *value);
Node *bitcast(Ir *ir, Type type, Node *value);

Node *new_tensor(Ir *ir, const char *name, Type type, Role role, Nodes extents, Loc loc);
Node *new_index(Ir *ir, const char *name, Node *lo, Node *hi);
Node *read_tensor(Ir *ir, Node *tensor, Node *const *subscripts, Safety safety);
Node *fold(Ir *ir, Combiner combiner, Node *index, Node *operand);
// The value of an empty fold over that type. For argmax and argmin, of the max or min behind it.
Node *identity_of(Ir *ir, Combiner combiner, Type type);
Node *block(Ir *ir, Nodes statements);

// The arguments from `first` on, as a list. Pushing to it copies it first.
Nodes args_from(const Node *node, int first);

bool has_trait(const Node *node, unsigned trait);
bool is_megakernel(const Node *node);
bool is_input(const Node *tensor); // the kernel is given it, and never changes it
bool is_const(const Node *node);
bool is_int(const Node *node, int64_t value); // an integer or bool constant of that value
bool is_real(const Node *node, double value);
bool depends_on(const Node *node, const Node *variable);
// Whether the node binds its argument number `position` for the others.
bool binds_arg(const Node *node, int position);

#endif
