#include "tools/tune/expect.h"

#include "ir/walk.h"
#include "tools/common/errors.h"
#include "tools/tune/slice.h"
#include <stdlib.h>
#include <string.h>

// About half a second of the interpreter.
static const double QUICK_OPERATIONS = 2e7;
// A box is wide and high enough to cross the edges of vectors and of register tiles.
enum { BOXES = 4, BOX_COLUMNS = 300, BOX_ROWS = 14, FEW_STEPS = 3, MAX_SAMPLES = 1 << 20 };

typedef struct {
  Arena *arena;
  const Interpreter *interpreter;
  const Values *values;
  Expected *expected;
  int count; // of the parameters
} Asking;

typedef struct {
  Kernel kernel;
  const Box **boxes; // by parameter
} Slice;

static double work_of(const Asking *a, const Kernel *kernel) {
  Arguments arguments = arguments_for(a->interpreter, a->values);
  return count_operations(kernel, &arguments);
}

static bool contains(Arena *arena, Node *root, const Node *node) {
  return position_in(all_nodes(arena, root), node) >= 0;
}

// Whether the scalar bounds a loop, and shapes no tensor.
static bool counts_steps(const Kernel *kernel, Node *scalar) {
  Arena scratch = {0};
  Nodes nodes = all_nodes(&scratch, kernel->body);
  bool bounds = false, shapes = false;
  FOR_EACH (node, nodes) {
    bounds |= (*node)->op == OP_FOR && contains(&scratch, (*node)->args[0]->args[1], scalar);
    shapes |= (*node)->op == OP_TENSOR && contains(&scratch, *node, scalar);
  }
  FOR_EACH (param, kernel->params) shapes |= *param != scalar && contains(&scratch, *param, scalar);
  arena_free(&scratch);
  return bounds && !shapes;
}

static void shorten(const Asking *a) {
  const Kernel *kernel = a->interpreter->kernel;
  for (int n = 0; n < a->count; n++) {
    Node *param = kernel->params.items[n];
    const Array *given = &a->values->arrays[n];
    if (param->op == OP_SCALAR && is_integer(param->type) &&
        get_element(given->type, given->data, 0).integer > FEW_STEPS && counts_steps(kernel, param))
      a->expected->params[n].steps = FEW_STEPS;
  }
}

// Box 0 is at the first corner, and 1 at the last. A negative number gives the whole tensor.
static Box box_in(Shape shape, int number) {
  Box box = {0};
  int64_t room = (int64_t)BOX_COLUMNS * BOX_ROWS;
  for (int d = shape.rank - 1; d >= 0; d--) {
    int64_t extent = shape.extents[d], length = d && d == shape.rank - 1 ? BOX_COLUMNS : room;
    if (length > extent || number < 0) length = extent;
    uint64_t slack = (uint64_t)(extent - length);
    int64_t start =
        (int64_t)(number <= 0   ? 0
                  : number == 1 ? slack
                                : hash_mix((uint64_t)number, (uint64_t)d) % (slack + 1));
    box.axes[d] = (Range){start, start + length - 1};
    room = length && length < room ? room / length : 1;
  }
  return box;
}

static Slice slice_at(const Asking *a, int number) {
  Slice slice = {*a->interpreter->kernel, NEW(a->arena, const Box *, a->count)};
  for (int n = 0; n < a->count; n++) {
    Box box = box_in(a->values->arrays[n].shape, number);
    if (is_output(&a->values->kernel->params[n]))
      slice.boxes[n] = arena_copy(a->arena, &box, sizeof box);
  }
  Arguments arguments = arguments_for(a->interpreter, a->values);
  if (number >= 0) slice.kernel = slice_kernel(a->interpreter->kernel, &arguments, slice.boxes);
  return slice;
}

static void take_samples(const Asking *a, int param, const Box *box, const char *data,
                         const uint8_t *exempt) {
  const Array *array = &a->values->arrays[param];
  ExpectedParam *out = &a->expected->params[param];
  Shape inner = array->shape;
  for (int d = 0; d < inner.rank; d++) inner.extents[d] = box->axes[d].hi - box->axes[d].lo + 1;
  int64_t count = shape_count(inner), stride = (count / MAX_SAMPLES + 1) | 1;
  if (count <= MAX_SAMPLES) stride = 1;
  a->expected->is_sampled |= stride > 1;
  for (int64_t n = 0; n < count; n += stride) {
    Sample sample = {0};
    for (int64_t d = inner.rank - 1, rest = n, step = 1; d >= 0;
         step *= array->shape.extents[d--]) {
      sample.position += step * (box->axes[d].lo + rest % inner.extents[d]);
      rest /= inner.extents[d];
    }
    size_t bytes = element_bytes(array->type);
    memcpy(&sample.bits, data + (size_t)sample.position * bytes, bytes);
    if (exempt[sample.position])
      out->exempt++;
    else
      PUSH(a->arena, out->samples, sample);
  }
}

static bool run_slice(const Asking *a, const Slice *slice) {
  Arguments arguments = arguments_for(a->interpreter, a->values);
  void **params = arena_copy(a->arena, arguments.params, sizeof(void *) * (size_t)a->count);
  uint8_t **exempt = NEW(a->arena, uint8_t *, a->count);
  bool ok = true;
  for (int n = 0; n < a->count; n++) {
    if (!slice->boxes[n]) continue;
    Array own = a->values->arrays[n];
    own.data = params[n] = calloc(array_bytes(&own) + 1, 1);
    exempt[n] = calloc((size_t)shape_count(own.shape) + 1, 1);
    if (!own.data || !exempt[n])
      ok = fail_with("there is no memory for a second copy of '%s'", own.name);
    else if (a->values->kernel->params[n].role == KILN_ABI_INOUT)
      restore_inout(a->values, n, &own);
  }
  Failure failure;
  if (ok &&
      !(ok = interpret(&slice->kernel, &(Arguments){arguments.sizes, params, exempt}, &failure)))
    diag_error(TO_STDERR, failure.loc, "%s", failure.message);
  for (int n = 0; n < a->count; n++) {
    if (!slice->boxes[n]) continue;
    if (ok) take_samples(a, n, slice->boxes[n], params[n], exempt[n]);
    free(params[n]);
    free(exempt[n]);
  }
  return ok;
}

// Copying counts as no operation, but takes the interpreter as long as one.
static double whole_work(const Asking *a) {
  double work = work_of(a, a->interpreter->kernel);
  for (int n = 0; n < a->count; n++)
    if (is_output(&a->values->kernel->params[n]))
      work += (double)shape_count(a->values->arrays[n].shape);
  return work;
}

static bool ask_interpreter(const Asking *a) {
  double whole = whole_work(a), sliced = 0;
  Slice slices[BOXES];
  int count = 0;
  for (; whole > QUICK_OPERATIONS && count < BOXES && (count < 2 || sliced < QUICK_OPERATIONS);
       count++) {
    slices[count] = slice_at(a, count);
    sliced += work_of(a, &slices[count].kernel);
  }
  a->expected->is_sampled = count && 2 * sliced < whole;
  if (!a->expected->is_sampled) {
    slices[0] = slice_at(a, -1);
    count = 1;
  }
  for (int n = 0; n < count; n++)
    if (!run_slice(a, &slices[n])) return false;
  return true;
}

bool make_expected(Arena *arena, const Interpreter *interpreter, const Values *values,
                   bool may_shorten, Expected *expected) {
  Asking a = {arena, interpreter, values, expected, values->kernel->param_count};
  *expected = (Expected){NEW(arena, ExpectedParam, a.count), false};
  if (may_shorten && whole_work(&a) > QUICK_OPERATIONS) shorten(&a);
  swap_steps(values, expected);
  bool ok = ask_interpreter(&a);
  swap_steps(values, expected);
  return ok;
}
