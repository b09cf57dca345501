// Walks a model: its inputs and weights, each node in order, and its outputs. A step that fails
// leaves its outputs unknown. Later nodes that use them are still checked against the table, so
// that one run reports all that is unsupported.
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const Value UNKNOWN;

static const char *or_empty(const char *name) { return name ? name : ""; }

static const Value *value_named(const Importer *im, const char *name) {
  return find_named(&im->values, name, strlen(name));
}

static Step *new_step(Importer *im, const char *kind, const char *name) {
  Step step = {im, im->ir, name ? arena_printf(im->arena, "%s '%s'", kind, name) : kind, name};
  return arena_copy(im->arena, &step, sizeof step);
}

// Does the work, which `refuse` may cut short.
static void attempt(Step *s, void (*work)(Step *s, const void *item), const void *item) {
  jmp_buf escape;
  s->escape = &escape;
  if (!setjmp(escape)) work(s, item);
  s->escape = NULL;
}

// ---- Inputs and weights ----

static const Onnx__TypeProto__Tensor *tensor_type(Step *s, const Onnx__ValueInfoProto *info) {
  static const char *const KINDS[] = {[ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE] = "sequence",
                                      [ONNX__TYPE_PROTO__VALUE_MAP_TYPE] = "map",
                                      [ONNX__TYPE_PROTO__VALUE_SPARSE_TENSOR_TYPE] =
                                          "sparse_tensor",
                                      [ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE] = "optional"};
  if (!check_fields(s, &info->base) || (info->type && !check_fields(s, &info->type->base)))
    refuse(s, NULL);
  if (!info->type || !info->type->value_case) return NULL;
  if (info->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
    refuse(s, "the type %s is not supported", KINDS[info->type->value_case]);
  if (!element_type(s, info->type->tensor_type->elem_type)) refuse(s, NULL);
  return info->type->tensor_type;
}

typedef struct {
  const Onnx__ValueInfoProto *info;
  const Onnx__TypeProto__Tensor *type;
  OnnxTensor tensor;
  Given given;
  Tensor *declared;
} Input;

typedef struct {
  LIST(Input) inputs;
  Names extents;  // by the name of the dimension
  Names defaults; // the initializers
} Interface;

// A dimension with no name is a size of its own.
static const char *dimension_name(const Step *s, const Input *input, int axis) {
  const Onnx__TensorShapeProto__Dimension *dim = input->type->shape->dim[axis];
  if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
      dim->dim_value >= 0)
    return NULL;
  bool is_named = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM &&
                  *dim->dim_param && strcmp(dim->dim_param, "?") != 0;
  return is_named ? dim->dim_param : text(s, "%s_dim%d", input->declared->name, axis);
}

static void declare_input(Step *s, const void *item) {
  Interface *interface = (Interface *)item;
  Input *input = &interface->inputs.items[interface->inputs.count - 1];
  const OnnxRequest *request = s->im->request;
  const char *name = or_empty(input->info->name);
  bool has_default = find_named(&interface->defaults, name, strlen(name));
  if (!has_default) put_named(&s->im->values, name, &UNKNOWN);
  input->type = tensor_type(s, input->info);
  if (!input->type) refuse(s, "it has no type");
  input->tensor = (OnnxTensor){name, element_type(s, input->type->elem_type)};
  input->given = request->input(request->context, &input->tensor);
  if (input->given == GIVEN_ERROR) s->im->diags->errors++;
  if (input->given == GIVEN_ERROR || (has_default && !input->given)) return;
  if (!input->type->shape && !input->given) refuse(s, "a tensor of unknown rank is not supported");
  if (input->type->shape && input->type->shape->n_dim > MAX_RANK)
    refuse(s, "a rank over %d is not supported", MAX_RANK);
  input->declared = add_tensor(s, name, (Tensor){.label = name, .type = input->tensor.type});
}

// The extent from -D; or else from the first input that was given; or else a size.
static Node *named_extent(const Step *s, Interface *interface, const char *name) {
  Node *extent = find_named(&interface->extents, name, strlen(name));
  if (extent) return extent;
  int64_t value = s->im->request->size(s->im->request->context, name);
  FOR_EACH (input, interface->inputs) {
    const Onnx__TensorShapeProto *shape = input->declared ? input->type->shape : NULL;
    if (!input->given || !shape || shape->n_dim != (size_t)input->tensor.rank) continue;
    for (int axis = 0; axis < input->tensor.rank && value < 0; axis++)
      if (!strcmp(or_empty(dimension_name(s, input, axis)), name))
        value = input->tensor.extents[axis];
  }
  if (value >= 0) {
    extent = number(s, value);
  } else {
    const char *size = claim_name(s->im, name, (Meaning){0});
    extent = make(s->ir, (Node){.op = OP_SIZE, .type = T_I64, .name = size});
    ((Meaning *)find_named(&s->im->meanings, size, strlen(size)))->size = extent;
  }
  put_named(&interface->extents, name, extent);
  return extent;
}

typedef struct {
  Interface *interface;
  const Input *input;
} InputInInterface;

static void shape_input(Step *s, const void *item) {
  const Input *input = ((const InputInInterface *)item)->input;
  const Onnx__TensorShapeProto *shape = input->type->shape;
  Tensor *tensor = input->declared;
  Dims given = {0};
  for (int n = 0; n < input->tensor.rank; n++)
    add_dim(s, &given, number(s, input->tensor.extents[n]));
  if (!shape) tensor->extents = given;
  for (int axis = 0; shape && axis < (int)shape->n_dim; axis++) {
    const char *name = dimension_name(s, input, axis);
    Node *extent = name ? named_extent(s, ((const InputInInterface *)item)->interface, name)
                        : number(s, shape->dim[axis]->dim_value);
    if (extent->range.lo > MAX_SIZE) refuse(s, "its shape is impossible");
    add_dim(s, &tensor->extents, extent);
  }
  // A literal such as [] does not show its later axes.
  bool agrees = given.rank == tensor->extents.rank ||
                (given.rank < tensor->extents.rank && is_int(product(s, given, 0, given.rank), 0));
  for (int n = 0; agrees && n < given.rank; n++)
    agrees = given.at[n] == tensor->extents.at[n] || !is_const(tensor->extents.at[n]);
  if (input->given && !agrees)
    refuse(s, "it is %s%s, but the value given %s%s", type_name(tensor->type),
           spell_dims(s, tensor->extents), given.rank ? "has shape " : "is a single number",
           spell_dims(s, given));
  if (input->given && given.rank == tensor->extents.rank) tensor->data = input->tensor.data;
  if (input->given == GIVEN_CONSTANT && tensor->data) {
    tensor->kind = TENSOR_WEIGHT;
    PUSH(s->im->arena, s->im->spec->constants, tensor->label);
  }
  put_named(&s->im->values, tensor->label, whole_tensor(s, tensor));
}

static void add_inputs(Importer *im, const Onnx__GraphProto *graph, Interface *interface) {
  for (size_t n = 0; n < graph->n_initializer; n++)
    put_named(&interface->defaults, or_empty(graph->initializer[n]->name), graph->initializer[n]);
  for (size_t n = 0; n < graph->n_input; n++) {
    const char *name = or_empty(graph->input[n]->name);
    Step *s = new_step(im, "input", name);
    if (value_named(im, name)) report(s, "two inputs have this name");
    PUSH(im->arena, interface->inputs, (Input){graph->input[n]});
    attempt(s, declare_input, interface);
  }
  FOR_EACH (input, interface->inputs)
    if (input->declared)
      attempt(new_step(im, "input", input->declared->label), shape_input,
              &(InputInInterface){interface, input});
}

static void add_weight(Step *s, const void *stored) {
  const OnnxRequest *request = s->im->request;
  OnnxTensor own = read_stored_tensor(s, stored), given = own;
  const Value *value = constant(s, s->stem, own);
  given.name = s->stem;
  if (!request->weight(request->context, &given, value->tensor->name)) {
    s->im->diags->errors++;
    return;
  }
  Dims shape = {0};
  for (int n = 0; n < given.rank; n++) add_dim(s, &shape, number(s, given.extents[n]));
  if (strcmp(spell_dims(s, shape), spell_dims(s, value->shape)) != 0)
    refuse(s, "it is %s%s, but the tensor given is %s%s", type_name(own.type),
           spell_dims(s, value->shape), type_name(own.type), spell_dims(s, shape));
  value->tensor->data = given.data;
  put_named(&s->im->values, s->stem, value);
}

// Those of the main graph give way to an input that was given.
static void add_weights(Importer *im, const Onnx__GraphProto *graph) {
  for (size_t n = 0; n < graph->n_initializer; n++) {
    const char *name = or_empty(graph->initializer[n]->name);
    if (graph == im->model->graph && value_named(im, name)) continue;
    put_named(&im->values, name, &UNKNOWN);
    attempt(new_step(im, "initializer", name), add_weight, graph->initializer[n]);
  }
  for (size_t n = 0; n < graph->n_sparse_initializer; n++) {
    const Onnx__TensorProto *values = graph->sparse_initializer[n]->values;
    const char *name = or_empty(values ? values->name : NULL);
    report(new_step(im, "initializer", name), "the type sparse_tensor is not supported");
    put_named(&im->values, name, &UNKNOWN);
  }
}

// ---- Nodes ----

// Gives up in silence on a value whose own step has reported an error.
static const Value *needed_value(const Step *s, const char *name) {
  const Value *value = value_named(s->im, name);
  if (!value) refuse(s, "nothing before it defines '%s'", name);
  if (value == &UNKNOWN) refuse(s, NULL);
  return value;
}

static void translate_node(Step *s, const void *item) {
  (void)item;
  if (!check_node(s)) return;
  for (int n = 0; n < s->input_count; n++)
    if (*s->node->input[n]) s->inputs[n] = needed_value(s, s->node->input[n]);
  check_input_types(s);
  set_output(s, 0, s->row->translate(s));
  for (int n = 0; n < s->output_count; n++)
    if (wants_output(s, n) && !s->outputs[n])
      report(s, "its output number %d is not supported", n + 1);
}

static Step *node_step(Importer *im, const Onnx__NodeProto *node) {
  const char *type = or_empty(node->op_type), *name = or_empty(node->name);
  const char *kind = arena_printf(im->arena, "%s node", type);
  Step *s = *name ? new_step(im, kind, name)
                  : new_step(im, arena_printf(im->arena, "%s for", kind),
                             node->n_output ? node->output[0] : "");
  char *stem = arena_printf(im->arena, "%s%d", type, ++im->step_count);
  for (char *at = stem; *at; at++) *at = (char)tolower((unsigned char)*at);
  s->stem = stem;
  s->node = node;
  s->inputs = NEW(im->arena, const Value *, (s->input_count = (int)node->n_input) + 1);
  s->outputs = NEW(im->arena, const Value *, (s->output_count = (int)node->n_output) + 1);
  return s;
}

// The graphs inside a node that failed may hold more that is unsupported.
static void check_inner_nodes(Importer *im, const Onnx__NodeProto *node) {
  for (size_t a = 0; a < node->n_attribute; a++) {
    const Onnx__GraphProto *graph = node->attribute[a]->g;
    for (size_t n = 0; graph && n < graph->n_node; n++) {
      check_node(node_step(im, graph->node[n]));
      check_inner_nodes(im, graph->node[n]);
    }
  }
}

static void add_nodes(Importer *im, const Onnx__GraphProto *graph) {
  add_weights(im, graph);
  for (size_t n = 0; n < graph->n_node; n++) {
    Step *s = node_step(im, graph->node[n]);
    attempt(s, translate_node, NULL);
    if (!s->row) check_inner_nodes(im, s->node);
    for (int o = 0; o < s->output_count; o++)
      put_named(&im->values, s->node->output[o], s->outputs[o] ? s->outputs[o] : &UNKNOWN);
  }
}

// Only the branch that is taken is translated, so the condition must be known by now.
const Value *translate_if(Step *s) {
  const char *name = integer(s, "cond") ? "then_branch" : "else_branch";
  const Onnx__GraphProto *branch = has(s, name) ? attribute(s, name)->g : NULL;
  if (!branch || branch->n_output != (size_t)s->output_count)
    refuse(s, "'%s' must be a graph with as many outputs as the node", name);
  if (!check_fields(s, &branch->base)) refuse(s, NULL);
  add_nodes(s->im, branch);
  for (int n = 0; n < s->output_count; n++)
    set_output(s, n, needed_value(s, or_empty(branch->output[n]->name)));
  return s->outputs[0];
}

// ---- Outputs ----

// Whether the value is all of a tensor that nothing reads, with its axes in order.
static bool can_become_result(const Value *value) {
  const Tensor *tensor = value->tensor;
  for (int n = 0; n < tensor->extents.rank; n++)
    if (value->axis_of[n] <= (n ? value->axis_of[n - 1] : NO_AXIS)) return false;
  return tensor->kind == TENSOR_LET && !tensor->is_needed;
}

static void add_output(Step *s, const void *item) {
  Importer *im = s->im;
  Tensor *result = im->results.items[*(const int *)item];
  const Onnx__TypeProto__Tensor *type =
      tensor_type(s, im->model->graph->output[*(const int *)item]);
  const Value *value = needed_value(s, result->label);
  if (type && element_type(s, type->elem_type) != value->type)
    refuse(s, "it is declared as %s, but the nodes make it %s",
           type_name(element_type(s, type->elem_type)), type_name(value->type));
  Frame frame = new_frame(s, value->shape, NULL);
  result->type = value->type;
  result->extents = frame.shape;
  result->indices = frame.at;
  result->step = can_become_result(value) ? value->tensor->step : s;
  result->formula = can_become_result(value) ? value->tensor->formula : element(s, value, frame.at);
  PUSH(im->arena, im->tensors, result);
}

static void name_outputs(Importer *im, const Onnx__GraphProto *graph) {
  for (size_t n = 0; n < graph->n_output; n++) {
    Tensor *result = NEW(im->arena, Tensor, 1);
    *result = (Tensor){.kind = TENSOR_RESULT, .label = or_empty(graph->output[n]->name)};
    result->name = claim_name(im, result->label, (Meaning){.tensor = result});
    PUSH(im->arena, im->results, result);
  }
}

static void add_outputs(Importer *im) {
  FOR_EACH (result, im->results) {
    const Value *value = value_named(im, (*result)->label);
    if (value && value->tensor && value->tensor->formula) mark_names(im, value->tensor->formula);
  }
  mark_needed(im);
  for (int n = 0; n < im->results.count; n++)
    attempt(new_step(im, "output", im->results.items[n]->label), add_output, &n);
}

// ---- The whole ----

static void check_model(Importer *im) {
  const Onnx__ModelProto *model = im->model;
  Step *s = new_step(im, "the model", NULL);
  for (size_t n = 0; n < model->n_opset_import; n++) {
    const char *domain = or_empty(model->opset_import[n]->domain);
    if (!*domain || !strcmp(domain, "ai.onnx")) im->opset = model->opset_import[n]->version;
  }
  check_fields(s, &model->base);
  check_fields(s, &model->graph->base);
  if (!model->graph->n_output) report(s, "it has no outputs");
  if (im->opset > NEWEST_OPSET)
    report(s, "opset %" PRId64 " is not supported; the newest is %d", im->opset, NEWEST_OPSET);
}

// So "a.b" never becomes `a_b` in a model that has an "a_b" too.
static void reserve_names(Importer *im, const Onnx__GraphProto *graph) {
  for (size_t n = 0; n < graph->n_initializer; n++)
    put_named(&im->reserved, or_empty(graph->initializer[n]->name), graph);
  for (size_t n = 0; n < graph->n_output; n++)
    put_named(&im->reserved, or_empty(graph->output[n]->name), graph);
  for (size_t n = 0; n < graph->n_input; n++) {
    const Onnx__TypeProto *type = graph->input[n]->type;
    bool is_tensor = type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    const Onnx__TensorShapeProto *shape = is_tensor ? type->tensor_type->shape : NULL;
    PUSH(im->arena, im->spec->names, or_empty(graph->input[n]->name));
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
      if (shape->dim[axis]->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM)
        PUSH(im->arena, im->spec->names, shape->dim[axis]->dim_param);
  }
  FOR_EACH (name, im->spec->names) put_named(&im->reserved, *name, graph);
}

// The interface has the first choice of names, and then the indices.
static void name_the_rest(Importer *im) {
  static const char LETTERS[] = "ijklmnoprstuvwqzabcdefgh";
  _Static_assert(sizeof LETTERS - 1 == COUNT_OF(im->index_names), "a letter for each index");
  for (int n = 0; n < COUNT_OF(im->index_names); n++)
    im->index_names[n] = claim_name(im, arena_strndup(im->arena, &LETTERS[n], 1), (Meaning){0});
  const char *file = basename(im->source.path), *dot = strrchr(file, '.');
  im->kernel_name =
      plain_name(im->arena, dot ? arena_strndup(im->arena, file, (size_t)(dot - file)) : file);
  claim_name(im, im->kernel_name, (Meaning){0});
}

static void finish(Step *s, const void *item) { (void)item, write_spec(s); }

bool import_onnx(Arena *arena, const OnnxRequest *request, Diags *diags, OnnxSpec *spec) {
  Ir ir = {0};
  Map empty = {.arena = arena};
  Importer im = {arena,
                 &ir,
                 request,
                 spec,
                 diags,
                 {.path = request->path},
                 .values = empty,
                 .meanings = empty,
                 .reserved = empty,
                 .instances = empty,
                 .folded = empty,
                 .long_extents = empty};
  int errors = diags->errors;
  *spec = (OnnxSpec){0};
  im.model = read_model(&im);
  if (!im.model) return false;
  check_model(&im);
  reserve_names(&im, im.model->graph);
  add_inputs(&im, im.model->graph, &(Interface){.extents = empty, .defaults = empty});
  name_outputs(&im, im.model->graph);
  name_the_rest(&im);
  add_nodes(&im, im.model->graph);
  add_outputs(&im);
  if (diags->errors == errors) attempt(new_step(&im, "the model", NULL), finish, NULL);
  arena_free(&ir.arena);
  return diags->errors == errors;
}
