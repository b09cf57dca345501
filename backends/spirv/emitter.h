// The state of translating one stage into one function, shared by the files that do it: stage.c
// (values and control flow), arithmetic.c, memory.c, counters.c, invocation.c, matrices.c and
// drivers.c, over the instructions of emitter.c. A vector is a list of scalars here, since a GPU
// thread has no vector arithmetic.
#ifndef KILN_BACKENDS_SPIRV_EMITTER_H
#define KILN_BACKENDS_SPIRV_EMITTER_H

#include "backends/spirv/module.h"
#include "backends/spirv/spirv.h"

typedef struct {
  int lanes;
  Id *ids;
} Value;

typedef struct {
  Module *module;
  Arena *arena;
  Node *routine;
  const Map *sites; // a fault's number, by node id

  Words variables, code; // the start of the function's first block, and all the rest
  Words interface;       // the module's variables that the function uses
  Id label;              // of the block being written

  Map values;  // Value, by node id, for the nodes in scope
  Nodes scope; // those nodes, in order, so that a block can forget its own
  Map storage; // by node id: a `variable`'s Value of pointers, or a `shared`'s array
  Map builtins;
  Id push_constants;

  int arg_count, shared_bytes;
  bool has_barrier, has_loop, has_matrices, uses_subgroups;
  bool touched_global; // memory that may be written has perhaps been accessed by this point
} Emitter;

// ---- emitter.c ----

void emit_void(Emitter *e, SpvOp op, Words operands);
Id emit_typed(Emitter *e, SpvOp op, Id type, Words operands);
Id emit(Emitter *e, SpvOp op, Type type, Words operands);
Id global_variable(Emitter *e, SpvStorageClass storage, Id type);

Value new_value(Emitter *e, int lanes);
// A scalar stands for its broadcast.
Id lane_of(Value value, int lane);
// Combines the lanes of a bool with OpLogicalOr or OpLogicalAnd.
Id combine_lanes(Emitter *e, SpvOp op, Value value);

// A two-way branch: begin_then, code, begin_else, code, end_branch, and then any `merged` values.
typedef struct {
  Id otherwise, merge;
  Id then_end, else_end; // the last block of each arm
} Branch;

Branch begin_then(Emitter *e, Id condition);
void begin_else(Emitter *e, Branch *branch);
void end_branch(Emitter *e, Branch *branch); // begin_else may be left out
Id merged(Emitter *e, const Branch *branch, Type type, Id then, Id otherwise);

// A loop that carries one value: begin_loop, leave_unless, code, end_loop.
typedef struct {
  Id header, next, merge;
  Type type;
  Id value, next_value;
} Loop;

Loop begin_loop(Emitter *e, Type type, Id first_value);
void leave_unless(Emitter *e, const Loop *loop, Id condition);
// The next round's value is the result of this instruction.
void end_loop(Emitter *e, const Loop *loop, SpvOp op, Words operands);
// The same, for a value that counts up.
Loop begin_counting(Emitter *e, Type type, Id from, Id below);
void end_counting(Emitter *e, const Loop *loop, Id step);

// ---- stage.c ----

// Adds a routine to the module as an entry point, and fills in all of the result but its words.
SpirvModule emit_stage(Module *module, Node *routine, const char *name, const Map *sites);
// Emits a pure node, unless it is in scope already.
Value value_of(Emitter *e, Node *node);
Id scalar_of(Emitter *e, Node *node);
void emit_set(Emitter *e, const Node *variable, Value value);

// ---- arithmetic.c ----

enum { MAX_OPERANDS = 3 };

// One lane of an ELEMENTWISE node.
Id emit_arithmetic(Emitter *e, const Node *node, const Id *operands);
// From an integer, a ptr or a bool to another, extending by the sign of `from`.
Id resize_integer(Emitter *e, Type to, Type from, Id value);
// Between a value and the unsigned integer that memory holds for it.
Id to_bits(Emitter *e, Type type, Id value);
Id from_bits(Emitter *e, Type type, Id bits);

// ---- memory.c ----

// Declares the array of each `shared` among a stage's nodes, to suit the way that it is accessed.
void declare_shared(Emitter *e, Nodes nodes);
// Whether the node is an access to global memory that the stage may write.
bool touches_global(const Node *node);
// A pointer to one scalar of global memory.
Id global_pointer(Emitter *e, Type type, Id address, int64_t displacement, bool readonly);
Value emit_load(Emitter *e, Node *load);
void emit_store(Emitter *e, Node *store);
void emit_atomic(Emitter *e, Node *atomic);
Id emit_exchange(Emitter *e, Node *exchange);
void emit_barrier(Emitter *e, SpvScope scope);
// A pointer to 16 bytes of a `shared` that matrices are moved to or from.
Id shared_chunk(Emitter *e, const Node *shared, Id number);

// ---- counters.c ----

// An `advance` or an `observe`.
Id emit_counter_access(Emitter *e, Node *node);

// ---- matrices.c ----

void emit_matrix_instruction(Emitter *e, Node *instruction);

// ---- invocation.c ----

Id emit_param(Emitter *e, const Node *param);
Id emit_task(Emitter *e);
Id emit_thread(Emitter *e);
Id emit_subgroup(Emitter *e);
Id emit_shuffle(Emitter *e, Node *shuffle);
void emit_fault(Emitter *e, Node *fault);
Id emit_clock(Emitter *e);
Id emit_faulted(Emitter *e);
// One axis of a built-in that has three.
Id load_axis(Emitter *e, SpvBuiltIn builtin, int axis);
// If the condition holds, applies an atomic op to a word of the KilnShaderStatus.
void report_if(Emitter *e, Id condition, SpvOp op, size_t field, uint32_t value);

// ---- drivers.c ----

// Both give the same value: of an elementwise node, and of an operand of one.
Id hide_result(Emitter *e, const Node *node, Id value);
Id hide_operand(Emitter *e, const Node *user, const Node *operand, Id value);
Id emit_float_zero(Emitter *e, Type type);
Id emit_sign_extension(Emitter *e, Id word);
Id emit_load_base(Emitter *e, Id address);
// The invocations in a workgroup, and whether this one is among the stage's threads.
uint32_t group_width(const Emitter *e);
Id emit_is_thread(Emitter *e);
// Ends a stage that has loops.
void emit_loop_probe(Emitter *e);

#endif
