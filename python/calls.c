// Instances and their launches. The loop over a call's arguments is here for speed, but Python
// turns each value into an *item*: the bytes of a scalar, or a DLPack capsule. A capsule is only
// borrowed, so its own destructor releases the array.
#include "python/core.h"

enum { MAX_RANK = 8, DLPACK_READ_ONLY = 1 };

// DLPack 1's DLManagedTensorVersioned, which the header of DLPack 0.6 lacks.
typedef struct {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(void *self);
  uint64_t flags;
  DLTensor tensor;
} VersionedTensor;

typedef struct {
  KilnParamInfo info;
  PyObject *name, *export, *dtype, *bound; // `bound` is an item, or None
} Param;

typedef struct {
  Context *context;
  const KilnKernel *kernel;
  KilnInstance *instance; // NULL if each call brings the resident inputs
  PyObject *owner;        // of the context, the library and all that `params` points to
  int32_t count, result_count;
  Param params[];
} Instance;

typedef struct {
  PyObject *item;
  DLTensor scalar;
} Slot;

// The arguments of `call`, and what it has made of them so far.
typedef struct {
  const Instance *instance;
  PyObject *values, *given_results, *like, *place;
  PyObject *quick_export, *is_special, *allocate;
  Slot *slots;
  const DLTensor **tensors;
} Call;

// ---- Arguments ----

static bool begin_call(Call *call, const Instance *instance) {
  call->instance = instance;
  call->slots = PyMem_Calloc((size_t)instance->count + 1, sizeof(Slot) + sizeof(DLTensor *));
  if (!call->slots) return PyErr_NoMemory();
  call->tensors = (const DLTensor **)(call->slots + instance->count);
  return true;
}

static void end_call(Call *call) {
  for (int32_t n = 0; call->slots && n < call->instance->count; n++)
    Py_XDECREF(call->slots[n].item);
  PyMem_Free(call->slots);
}

static bool refuse(const KilnParamInfo *param, const char *problem) {
  char message[MESSAGE_BYTES];
  snprintf(message, sizeof message, "argument '%s' %s", param->name, problem);
  return raise_status(KILN_INVALID_ARGUMENT, message);
}

// Takes over the reference. A NULL item means that an exception was raised.
static bool put_item(Call *call, int32_t n, PyObject *item) {
  const KilnParamInfo *param = &call->instance->params[n].info;
  Slot *slot = &call->slots[n];
  slot->item = item;
  if (!item) return false;
  if (PyCapsule_IsValid(item, "dltensor")) {
    call->tensors[n] = PyCapsule_GetPointer(item, "dltensor");
  } else if (PyCapsule_IsValid(item, "dltensor_versioned")) {
    const VersionedTensor *versioned = PyCapsule_GetPointer(item, "dltensor_versioned");
    if (versioned->major != 1) return refuse(param, "has an unknown version of DLPack");
    if (versioned->flags & DLPACK_READ_ONLY && param->role >= KILN_ROLE_INOUT)
      return refuse(param, "is written, but the array is read-only");
    call->tensors[n] = &versioned->tensor;
  } else if (param->role == KILN_ROLE_SCALAR && PyBytes_Size(item) * 8 == param->dtype.bits) {
    slot->scalar = (DLTensor){PyBytes_AsString(item), {kDLCPU, 0}, 0, param->dtype};
    call->tensors[n] = &slot->scalar;
  } else {
    return refuse(param, "did not give a DLPack capsule");
  }
  return true;
}

// For an ordinary array of the same type as the first, this runs no Python code. It gives NULL,
// with no exception, for any other.
static PyObject *export_quickly(const Call *call, PyObject *value) {
  if (call->quick_export == Py_None || Py_TYPE(value) != Py_TYPE(call->like)) return NULL;
  PyObject *special = call->is_special == Py_None
                          ? Py_NewRef(Py_False)
                          : PyObject_CallFunctionObjArgs(call->is_special, value, NULL);
  PyObject *item =
      special == Py_False ? PyObject_CallFunctionObjArgs(call->quick_export, value, NULL) : NULL;
  Py_XDECREF(special);
  if (!item && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
  return item;
}

static bool put_value(Call *call, int32_t n, PyObject *value) {
  const Param *param = &call->instance->params[n];
  KilnRole role = param->info.role;
  bool is_read = role == KILN_ROLE_INPUT || role == KILN_ROLE_RESIDENT;
  PyObject *item = is_read ? export_quickly(call, value) : NULL;
  if (!item && !PyErr_Occurred())
    item = PyObject_CallFunctionObjArgs(param->export, value, call->place, NULL);
  return put_item(call, n, item);
}

static bool put_inputs(Call *call) {
  const Instance *instance = call->instance;
  for (int32_t n = 0, taken = 0; n < instance->count - instance->result_count; n++) {
    PyObject *bound = instance->params[n].bound;
    PyObject *value = bound == Py_None ? PyTuple_GetItem(call->values, taken++) : NULL;
    if (bound == Py_None ? !value || !put_value(call, n, value)
                         : !put_item(call, n, Py_NewRef(bound)))
      return false;
  }
  return true;
}

// ---- Results ----

static PyObject *shape_of(const Call *call, int32_t n) {
  const Instance *instance = call->instance;
  Context *context = instance->context;
  int64_t extents[MAX_RANK];
  pthread_mutex_lock(&context->lock);
  KilnStatus status = kiln_result_shape(context->context, instance->kernel, call->tensors,
                                        instance->count, n, extents);
  if (!leave(context, NULL, status)) return NULL;
  int32_t rank = instance->params[n].info.rank;
  PyObject *shape = PyTuple_New(rank);
  for (int axis = 0; shape && axis < rank; axis++) {
    PyObject *extent = PyLong_FromLongLong(extents[axis]);
    if (!extent || PyTuple_SetItem(shape, axis, extent)) Py_CLEAR(shape);
  }
  return shape;
}

// The caller's array for that result, or else a new one, which `allocate` gives with its item.
static PyObject *put_result(Call *call, int32_t n) {
  const Param *param = &call->instance->params[n];
  PyObject *given = PyDict_GetItem(call->given_results, param->name);
  if (given && given != Py_None) return put_value(call, n, given) ? Py_NewRef(given) : NULL;
  PyObject *shape = shape_of(call, n), *array = NULL, *item;
  if (!shape) return NULL;
  PyObject *pair = PyObject_CallFunctionObjArgs(call->allocate, call->like, shape, param->dtype,
                                                call->place, NULL);
  bool ok = pair && PyArg_UnpackTuple(pair, "allocate", 2, 2, &array, &item) &&
            put_item(call, n, Py_NewRef(item));
  array = ok ? Py_NewRef(array) : NULL;
  Py_XDECREF(pair);
  Py_DECREF(shape);
  return array;
}

// Gives None, the one result, or a tuple.
static PyObject *put_results(Call *call) {
  int32_t count = call->instance->result_count, first = call->instance->count - count;
  if (count <= 1) return count ? put_result(call, first) : Py_NewRef(Py_None);
  PyObject *results = PyTuple_New(count);
  for (int32_t n = 0; results && n < count; n++) {
    PyObject *result = put_result(call, first + n);
    if (!result || PyTuple_SetItem(results, n, result)) Py_CLEAR(results);
  }
  return results;
}

// ---- Instances ----

static void close_instance(PyObject *capsule) {
  Instance *instance = PyCapsule_GetPointer(capsule, "instance");
  PyThreadState *thread = enter(instance->context);
  kiln_instance_destroy(instance->instance);
  leave(instance->context, thread, KILN_OK);
  Py_DECREF(instance->owner);
  free(instance);
}

static bool read_params(Instance *instance, PyObject *params) {
  for (int32_t n = 0; n < instance->count; n++) {
    Param *param = &instance->params[n];
    if (!PyArg_UnpackTuple(PyTuple_GetItem(params, n), "param", 4, 4, &param->name, &param->export,
                           &param->dtype, &param->bound))
      return false;
    kiln_describe_param(instance->kernel, n, &param->info, sizeof param->info);
    instance->result_count += param->info.role == KILN_ROLE_RESULT;
  }
  return true;
}

// Makes the runtime's instance, unless some resident input is not bound.
static bool start_instance(Instance *instance) {
  const Param *params = instance->params;
  for (int32_t n = 0; n < instance->count; n++)
    if (params[n].info.role == KILN_ROLE_RESIDENT && params[n].bound == Py_None) return true;
  Call call = {0};
  bool ok = begin_call(&call, instance);
  for (int32_t n = 0; ok && n < instance->count; n++)
    ok = params[n].bound == Py_None || put_item(&call, n, Py_NewRef(params[n].bound));
  if (ok) {
    Context *context = instance->context;
    PyThreadState *thread = enter(context);
    ok = leave(context, thread,
               kiln_instance_create(context->context, instance->kernel, call.tensors,
                                    instance->count, &instance->instance));
  }
  end_call(&call);
  return ok;
}

PyObject *create_instance(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *context_capsule, *library, *kernel_capsule, *params;
  if (!PyArg_ParseTuple(args, "OOOO!", &context_capsule, &library, &kernel_capsule, &PyTuple_Type,
                        &params))
    return NULL;
  Context *context = PyCapsule_GetPointer(context_capsule, "context");
  const KilnKernel *kernel = context ? PyCapsule_GetPointer(kernel_capsule, "kernel") : NULL;
  if (!kernel) return NULL;
  int32_t count = (int32_t)PyTuple_Size(params);
  Instance *instance = calloc(1, sizeof *instance + (size_t)count * sizeof(Param));
  if (!instance) return PyErr_NoMemory();
  PyObject *capsule = PyCapsule_New(instance, "instance", close_instance);
  if (!capsule) {
    free(instance);
    return NULL;
  }
  *instance = (Instance){context, kernel, NULL, Py_NewRef(args), count};
  if (!read_params(instance, params) || !start_instance(instance)) Py_CLEAR(capsule);
  return capsule;
}

static bool launch(const Call *call, bool waits) {
  const Instance *own = call->instance;
  PyThreadState *thread = enter(own->context);
  KilnStatus status = own->instance
                          ? kiln_instance_launch(own->instance, call->tensors, own->count)
                          : kiln_run(own->context->context, own->kernel, call->tensors, own->count);
  if (!status && own->instance && waits) status = kiln_instance_wait(own->instance);
  return leave(own->context, thread, status);
}

PyObject *call_instance(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  (void)module;
  enum { INSTANCE, VALUES, RESULTS, LIKE, PLACE, HOOKS, WAITS, ARGUMENT_COUNT };
  if (count != ARGUMENT_COUNT) return PyErr_Format(PyExc_TypeError, "wrong number of arguments");
  const Instance *instance = PyCapsule_GetPointer(args[INSTANCE], "instance");
  Call call = {instance, args[VALUES], args[RESULTS], args[LIKE], args[PLACE]};
  if (!instance || !PyArg_UnpackTuple(args[HOOKS], "hooks", 3, 3, &call.quick_export,
                                      &call.is_special, &call.allocate))
    return NULL;
  PyObject *results = begin_call(&call, instance) && put_inputs(&call) ? put_results(&call) : NULL;
  if (results && !launch(&call, args[WAITS] == Py_True)) Py_CLEAR(results);
  end_call(&call);
  return results;
}

PyObject *wait_for_instance(PyObject *module, PyObject *capsule) {
  (void)module;
  const Instance *own = PyCapsule_GetPointer(capsule, "instance");
  if (!own) return NULL;
  PyThreadState *thread = enter(own->context);
  KilnStatus status = own->instance ? kiln_instance_wait(own->instance) : KILN_OK;
  return leave(own->context, thread, status) ? Py_NewRef(Py_None) : NULL;
}
