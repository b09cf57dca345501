// What the files of the ONNX importer share.
//
// Each node of the graph is a *step*, which a row of operators.def translates into `let`
// statements. A statement defines a *tensor* of the spec. An ONNX *value* is a view of a tensor,
// which may order its axes differently and leave out those of extent 1. So a transpose costs
// nothing, and a convolution can keep its channels innermost.
//
// Formulas are text. Extents and subscripts are nodes, so that the index algebra can compare and
// simplify them.
#ifndef KILN_FRONTEND_ONNX_IMPORTER_H
#define KILN_FRONTEND_ONNX_IMPORTER_H

#include "frontend/onnx/onnx.h"
#include "ir/algebra.h"
#include "support/map.h"
#include <onnx.pb-c.h>
#include <setjmp.h>

enum { NEWEST_OPSET = 26, MAX_SUMMED = 16, NO_AXIS = -1 };

// An extent or a subscript for each axis.
typedef struct {
  int rank;
  Node *at[MAX_RANK];
} Dims;

typedef unsigned Axes; // bit n for axis n
typedef LIST(int64_t) Integers;
typedef struct Step Step;

typedef enum { TENSOR_INPUT, TENSOR_WEIGHT, TENSOR_LET, TENSOR_RESULT } TensorKind;

typedef struct {
  TensorKind kind;
  const char *name;
  const char *label; // of an input or a result, its name in the model
  Type type;
  Dims extents;
  const void *data; // of a weight, or of an input that was given

  Dims indices; // on the left of its statement, where an axis of extent 1 has a 0
  const char *formula;
  const Step *step;
  Node *lowered; // the formula as IR, once a shape has needed it
  bool is_needed;
} Tensor;

typedef struct {
  Type type;
  Dims shape;
  Tensor *tensor;
  int axis_of[MAX_RANK]; // for each dimension of the tensor, the axis that subscripts it or NO_AXIS
} Value;

// A function that the spec defines for its formulas.
typedef struct {
  const char *name, *text;
  bool is_needed;
} Function;

// Two extents that the model needs to be equal, and that only a launch can compare.
typedef struct {
  Node *a, *b;
  const Step *step;
} Equality;

// What a name in the spec stands for; at most one of these.
typedef struct {
  Tensor *tensor;
  Node *size;
  Function *function;
  int last_suffix; // of the names that were made from it
} Meaning;

// A table keyed by text.
typedef Map Names;

typedef struct {
  Arena *arena;
  Ir *ir;
  const OnnxRequest *request;
  OnnxSpec *spec;
  Diags *diags;
  Source source;
  const Onnx__ModelProto *model;
  int64_t opset;

  Names values;    // by their names in the model
  Names meanings;  // by their names in the spec
  Names reserved;  // the model's inputs, outputs and weights: only they may have their names
  Names instances; // of functions, by their name and type
  Map folded, long_extents; // by a node's id: its value, and the call that stands for it
  const char *kernel_name, *index_names[MAX_RANK + MAX_SUMMED];
  LIST(Tensor *) tensors, results;
  LIST(Function *) functions;
  LIST(Equality) equalities;
  int step_count;
} Importer;

// The element types that an operator takes.
typedef enum {
  FLOATS = 1 << CLASS_FLOAT,
  INTEGERS = 1 << CLASS_SIGNED | 1 << CLASS_UNSIGNED,
  UNSIGNED = 1 << CLASS_UNSIGNED,
  BOOLS = 1 << CLASS_BOOL,
  NUMBERS = FLOATS | INTEGERS,
  ANY_TYPE = NUMBERS | BOOLS,
} TypeSet;

// A row of operators.def, which explains the fields.
typedef struct {
  const char *name;
  int since;
  TypeSet types;
  const char *inputs, *attributes;
  const Value *(*translate)(Step *s); // gives the first output
  const char *formula, *for_integers;
} Operator;

// The translation of one node; or without a node, of an input, a weight or an output.
struct Step {
  Importer *im;
  Ir *ir;
  const char *title; // for errors and comments
  const char *stem;  // of the names of its tensors
  const Onnx__NodeProto *node;
  const Operator *row;
  Type type; // of the inputs that must have one type
  const Value **inputs, **outputs;
  int input_count, output_count;
  jmp_buf *escape;
};

// ---- model.c ----

// Gives NULL after reporting an error.
const Onnx__ModelProto *read_model(Importer *im);
// Reports the fields that the schema lacks, unless they are known to be mere notes.
bool check_fields(const Step *s, const ProtobufCMessage *message);
// Gives T_VOID after reporting a type that Kiln lacks.
Type element_type(const Step *s, int64_t code);
OnnxTensor read_stored_tensor(Step *s, const Onnx__TensorProto *stored);

// ---- names.c ----

const char *text(const Step *s, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Adds an item to a list, with the separator unless the list is empty.
const char *listed(const Step *s, const char *list, const char *separator, const char *item);
// Reports an error about the step, and returns false.
bool report(const Step *s, const char *format, ...) __attribute__((format(printf, 2, 3)));
// The same, but abandons the step. Without a format, the error was reported already.
_Noreturn void refuse(const Step *s, const char *format, ...) __attribute__((format(printf, 2, 3)));

void *find_named(const Names *names, const char *name, size_t length);
void put_named(Names *names, const char *name, const void *item);
// The nearest to `wish` that the language allows.
const char *plain_name(Arena *arena, const char *wish);
// The same, and unlike any earlier one, or any other that is reserved.
const char *claim_name(Importer *im, const char *wish, Meaning meaning);
// Gives the meaning of each name in the text in turn, moving `*at` past it; then NULL.
const Meaning *next_meaning(const Importer *im, const char **at);

// ---- operators.c ----

// Sets the step's row, and reports all that is unsupported whatever the inputs hold.
bool check_node(Step *s);
void check_input_types(Step *s);

// These find a setting by name, whether this opset has it as an attribute or as an input.
bool has(const Step *s, const char *name);
const Value *input(const Step *s, const char *name); // NULL if absent
const Onnx__AttributeProto *attribute(const Step *s, const char *name);
int64_t integer(Step *s, const char *name);
double real(Step *s, const char *name);
const char *word(const Step *s, const char *name);
bool says(const Step *s, const char *name, const char *choice);
Nodes numbers(Step *s, const char *name);     // they may use sizes; empty if absent
Integers integers(Step *s, const char *name); // they may not
bool wants_output(const Step *s, int position);
void set_output(Step *s, int position, const Value *value); // if the node has that output

int axis_in(const Step *s, int64_t axis, int rank); // counts a negative one from the end
Axes axes_in(const Step *s, Integers axes, int rank);
static inline Axes axes_from(int first, int rank) { return (1U << rank) - (1U << first); }

// ---- extents.c ----

const char *spell(const Step *s, Node *node);

// ---- values.c ----

Node *number(const Step *s, int64_t value);
const char *spell_dims(const Step *s, Dims dims); // "[2, N]"; nothing for rank 0
void add_dim(const Step *s, Dims *dims, Node *dim);
Dims dims_of(const Step *s, Nodes list);
Node *product(const Step *s, Dims dims, int first, int end);
int64_t known(const Step *s, Node *node, const char *what); // refuses one that uses sizes
void need_rank(const Step *s, const Value *value, int least, int most);
// The simpler of two extents that must be equal.
Node *equal_extent(const Step *s, Node *a, Node *b);
// The same, unless one is 1.
Node *broadcast_extent(const Step *s, Node *a, Node *b);
Dims broadcast_shape(const Step *s, Dims a, Dims b);

Value *whole_tensor(const Step *s, Tensor *tensor);
Tensor *add_tensor(const Step *s, const char *wish, Tensor tensor);
Value *constant(const Step *s, const char *wish, OnnxTensor data);
Node *stored_element(const Step *s, const Tensor *tensor, int64_t position);
Node *literal_of(const Step *s, const Value *value); // NULL unless it is a weight of one element
// A view whose axis n is axis from[n] of the value, or a new one of extent 1 for NO_AXIS.
Value *view(const Step *s, const Value *value, int rank, const int *from);
// A view of a vector, or of a single element, that lies along one axis of `rank`.
Value *along(const Step *s, const Value *vector, int axis, int rank);
Value *without_axes(const Step *s, const Value *value, Axes axes); // each has extent 1
Dims stored_subscripts(const Step *s, const Value *value, Dims subscripts);
// The same elements from a transposed copy, if the value is a whole weight; or else the value.
const Value *with_first_axis_innermost(const Step *s, const Value *value);

// ---- statements.c ----

// The left side of a statement. `order` lists the axes from the outermost in memory.
typedef struct {
  Dims shape, at;
  int order[MAX_RANK];
} Frame;

Frame ordered_frame(const Step *s, Dims shape, const int *order);
// Orders the axes as `like` has them, if it is not NULL.
Frame new_frame(const Step *s, Dims shape, const Value *like);
// The role tells the statement from the step's others, and is NULL for the main one.
Value *define(const Step *s, const char *role, Type type, const Frame *frame, const char *formula);

// The element at those subscripts, as text that can be any operand. Leading subscripts that the
// value has no axis for are ignored, as are those of its axes of extent 1.
const char *element(const Step *s, const Value *value, Dims subscripts);
const char *literal(const Step *s, Node *constant);
Node *verbatim(const Step *s, const char *operand); // a subscript that the algebra cannot see into
// "if ... then a else b", or `a` if the condition is empty.
const char *only_if(const Step *s, const char *condition, const char *a, const char *b);
// Adds to a condition that the subscript is within the extent, less what is sure to be so.
const char *and_inside(const Step *s, const char *condition, Node *subscript, Node *extent);

// The indices of a reduction. Start from zeros.
typedef struct {
  int count;
  const char *ranges;
} Summed;

Node *summed_index(const Step *s, Summed *summed, Node *extent);
const char *brackets(const Step *s, Summed summed); // "[r < 3, s < N]"

// A formula over values that broadcast together. In its text:
//   $0 to $4  are their elements         $name  is the float attribute of that name
//   $R        brackets the reduced axes  $N     is the number of terms that they have
//   $T        is the type of the result  @name  is a function of functions.c, for that type
typedef struct {
  const char *role;
  Type type;
  const char *text;
  const Value *with[5];
  Axes reduced; // these have extent 1 in the result
} Formula;

const Value *apply_formula(Step *s, Formula formula);
#define APPLY(s, ...) apply_formula(s, (Formula){__VA_ARGS__})
const Value *cast_to(Step *s, const Value *value, Type type);
Type widened(Type type); // f32 for a narrower float

// ---- functions.c ----

const char *use_function(const Step *s, const char *name, Type type);
// Expands the `$T` and `@name` at the start of `*at` and moves past it; or gives NULL.
const char *expand_typed(const Step *s, const char **at, Type type);

// ---- fold_shapes.c ----

// The value's elements in row-major order, as constants or as expressions of the sizes.
Nodes fold_value(Step *s, const Value *value, const char *what);

// ---- write_spec.c ----

const char *declaration(const Step *s, const Tensor *tensor); // "x: f32[2, N]"
// Marks what the text names as needed; and then all that the needed use in their turn.
void mark_names(const Importer *im, const char *at);
void mark_needed(const Importer *im);
void write_spec(Step *s);

// ---- The operators' own files, for each other ----

const Value *reshaped(Step *s, const Value *value, Dims shape);
// The value as i32, less the zero point of that name, which may lie along the axis.
const Value *less_zero_point(Step *s, const Value *x, const char *name, int64_t axis);

#define OPERATOR(name, since, types, inputs, attributes, translate, ...)                           \
  const Value *translate_##translate(Step *s);
#include "frontend/onnx/operators.def"
#undef OPERATOR

#endif
