// Translates one routine into one LLVM function. Internal to the back end.
//
// values.c, arithmetic.c, control.c and memory.c hold what all routines share. host.c, cpu.c and
// gpu.c each hold one kind of routine: its calling convention, and a Dialect with the operations
// that are its own. No instruction has a fast-math flag. f16 and bf16 are held as i16, bool as i1.
#ifndef KILN_BACKENDS_LLVM_EMITTER_H
#define KILN_BACKENDS_LLVM_EMITTER_H

#include "backends/llvm/unit.h"
#include "support/map.h"

// A variant, with the numbers that its code and its tables must agree on.
typedef struct {
  const Target *target;
  const Kernel *kernel;
  Nodes stages, sites;
  Map numbers;     // from the id of a stage or site to its position
  int *arg_counts; // of each stage
} Program;

Program number_program(Arena *arena, const Variant *variant);

typedef struct Emitter Emitter;

typedef struct {
  // Sees every node before the shared code does. Returns whether it translated the node, and then
  // stores its value, if it has one.
  bool (*translate)(Emitter *e, Node *node, Value *result);
  unsigned address_space;   // of a ptr
  const char *atomic_scope; // by LLVM's name
  bool pins_divisions;      // where they stand
  bool splits_lanes;        // gathers and masked vectors are accessed a lane at a time
  // If set, it loads a vector of two or four words for a load of the kind `stream`.
  Value (*load_streamed)(Emitter *e, Value address, int words);
} Dialect;

struct Emitter {
  Unit *unit;
  const Program *program;
  const Dialect *dialect;
  bool has_fma, has_rounding; // as instructions; without them LLVM would call libm

  Value function;
  LLVMBuilderRef builder;
  LLVMBuilderRef entry; // adds to the first block, for what is done once
  Map values;           // by node id, for the open blocks
  Nodes defined;        // the keys of `values`, oldest first
  Map lasting;          // by node id, for values that hold in the whole function

  bool is_megakernel;   // whose loops are short, and not worth unrolling
  int signals;          // the `advance`s so far
  Value fault;          // in a stage, the address of the fault word
  Value task;           // on a CPU
  bool streamed;        // it has stores that bypass the caches
  Value launch_args;    // on the host, the array that each launch fills
  int threads;          // on a GPU, in a group
  int64_t shared_bytes; // on a GPU, laid out so far
};

// ---- functions.c -----------------------------------------------------------------------------

// Adds an internal function and starts its body. Fill in the emitter's first group of fields first.
void begin_function(Emitter *e, const char *name, LLVMTypeRef result, LLVMTypeRef *params,
                    int count);
// Returns `result` (NULL for none) from the current block, and releases the builders.
void end_function(Emitter *e, Value result);
// An attribute that LLVM knows by number, such as `align`.
LLVMAttributeRef known_attribute(Emitter *e, const char *name, uint64_t value);
void set_function_attribute(Emitter *e, const char *name, const char *value);
void set_metadata(Emitter *e, Value instruction, const char *kind, Value *items, int count);

// Calls an intrinsic. `overloads` are the types in its name, and end with NULL.
Value call_intrinsic(Emitter *e, const char *name, const LLVMTypeRef *overloads, Value *args,
                     int count);
#define VALUES(...) (Value[]){__VA_ARGS__}, COUNT_OF(((Value[]){__VA_ARGS__}))
#define OVERLOADS(...) ((const LLVMTypeRef[]){__VA_ARGS__, NULL})

// ---- values.c --------------------------------------------------------------------------------

LLVMTypeRef llvm_type(Emitter *e, Type type, int lanes);
// `bits` as memory would hold them, in every lane.
Value constant_bits(Emitter *e, Type type, int lanes, uint64_t bits);
Value splat(Emitter *e, Value scalar, int lanes);
// That lane of a vector, or a scalar itself.
Value lane_at(Emitter *e, Value value, int lane);
Value any_lane_set(Emitter *e, Value mask);
// A scalar in the low bytes of an i64, and back.
Value to_word(Emitter *e, Value value, Type type);
Value from_word(Emitter *e, Value word, Type type);

// The node's value, translated here if no open block has it.
Value value_for(Emitter *e, Node *node);
// The same, broadcast if it is a scalar.
Value widened(Emitter *e, Node *node, int lanes);
void define_value(Emitter *e, Node *node, Value value);
// Forgets the values defined since `defined` had that count.
void forget_values(Emitter *e, int count);
// The value of a `param`, from the array that is the function's parameter number `array`.
Value load_param(Emitter *e, Node *node, unsigned array);

// ---- arithmetic.c ----------------------------------------------------------------------------

Value build_arithmetic(Emitter *e, Node *node);

// ---- control.c -------------------------------------------------------------------------------

void emit_statement(Emitter *e, Node *node);
Value variable_slot(Emitter *e, Node *variable);
LLVMBasicBlockRef new_block(Emitter *e, const char *name);
// Places the block last in the function, and goes on there.
void enter_block(Emitter *e, LLVMBasicBlockRef target);
// Goes on in a block that runs only if the condition holds, which is rare. Returns the block for
// the other case, which the caller must enter.
LLVMBasicBlockRef branch_rarely(Emitter *e, Value condition);

// A loop whose index runs up from `lo` by `step` while below `hi`. Its body goes between the calls.
typedef struct {
  Value index, lo, hi, step;
  LLVMBasicBlockRef body, done;
  bool is_crowded; // its invariants are to stay in it, rather than spill
} CountedLoop;

CountedLoop begin_counted_loop(Emitter *e, const char *name, Value lo, Value hi, Value step);
void end_counted_loop(Emitter *e, CountedLoop loop);

// ---- memory.c --------------------------------------------------------------------------------

Value byte_offset(Emitter *e, Value base, Value bytes);
// Of an access whose first two arguments are a base and an offset in such elements.
Value element_address(Emitter *e, Node *access, Type element);
// Translates a `load`, `store` or `atomic`.
Value emit_access(Emitter *e, Node *node);
Value build_exchange(Emitter *e, Node *node);
// Translates an `advance` or an `observe`.
Value build_counting(Emitter *e, Node *node);
void build_fault(Emitter *e, Node *node);
Value build_faulted(Emitter *e);

// ---- instructions.c --------------------------------------------------------------------------

typedef struct {
  const char *text, *constraints;
  LLVMTypeRef result;
  bool is_pure;
} Assembly;

Value call_assembly(Emitter *e, Assembly a, Value *args, int count);
void emit_instruction(Emitter *e, Node *node);

// ---- host.c, cpu.c, gpu.c --------------------------------------------------------------------

// A KilnPlan, which runs on any processor of its architecture.
Value emit_plan(Unit *unit, const Program *program, Node *routine, const char *name);
// A KilnCpuStage.
Value emit_cpu_stage(Unit *unit, const Program *program, int stage, const char *name);
// The `needs` of a CUDA stage.
int32_t cuda_needs(Arena *arena, Node *routine);
// The operations that only a GPU has, and the start of its block's shared memory.
bool translate_gpu(Emitter *e, Node *node, Value *result);
Value shared_block(Emitter *e);
// A PTX entry. Returns the bytes of dynamic shared memory that it must be launched with.
int32_t emit_gpu_stage(Unit *unit, const Program *program, int stage, const char *name);

#endif
