// `kiln._core`: the runtime's calls, for the Python code beside it. Libraries, contexts and
// instances are capsules. A launch takes a list with an item for each parameter: a DLPack capsule,
// the bytes of a scalar, or None. A capsule is only borrowed, so its own destructor releases the
// array.
//
// An instance can be freed by any thread, so each context has a lock. Whoever holds one never waits
// for the interpreter's lock.
#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include <dlfcn.h>
#include <kiln/runtime.h>
#include <pthread.h>

enum { MAX_RANK = 8, MESSAGE_BYTES = 2048, DLPACK_READ_ONLY = 1 };

// DLPack 1's DLManagedTensorVersioned, which the header of DLPack 0.6 lacks.
typedef struct {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(void *self);
  uint64_t flags;
  DLTensor tensor;
} VersionedTensor;

typedef struct {
  KilnContext *context;
  pthread_mutex_t lock;
} Context;

typedef struct {
  Context *context;
  const KilnKernel *kernel;
  KilnInstance *instance;
  PyObject *kept; // the context, the library and the resident arrays
} Instance;

typedef struct {
  int32_t count;
  const DLTensor **tensors;
  DLTensor *scalars;
} Arguments;

// ---- Failures and locks ----

static PyObject *raise_status(KilnStatus status, const char *message) {
  PyObject *errors = PyImport_ImportModule("kiln._errors");
  if (!errors) return NULL;
  PyObject *error = PyObject_CallMethod(errors, "error_for", "iy", (int)status, message);
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  Py_DECREF(errors);
  return NULL;
}

static PyThreadState *enter(Context *context) {
  PyThreadState *thread = PyEval_SaveThread();
  pthread_mutex_lock(&context->lock);
  return thread;
}

// `thread` is NULL if the interpreter's lock was kept. Returns false after raising an exception.
static bool leave(Context *context, PyThreadState *thread, KilnStatus status) {
  char message[MESSAGE_BYTES];
  if (status) snprintf(message, sizeof message, "%s", kiln_context_message(context->context));
  pthread_mutex_unlock(&context->lock);
  if (thread) PyEval_RestoreThread(thread);
  return !status || raise_status(status, message);
}

// ---- Arguments ----

static bool refuse(const KilnParamInfo *param, const char *problem) {
  char message[MESSAGE_BYTES];
  snprintf(message, sizeof message, "argument '%s' %s", param->name, problem);
  return raise_status(KILN_INVALID_ARGUMENT, message);
}

static bool read_capsule(PyObject *capsule, const KilnParamInfo *param, const DLTensor **tensor) {
  if (PyCapsule_IsValid(capsule, "dltensor")) {
    *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    return true;
  }
  if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
    return refuse(param, "did not give a DLPack capsule");
  const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (versioned->major != 1) return refuse(param, "has an unknown version of DLPack");
  if (versioned->flags & DLPACK_READ_ONLY && param->role >= KILN_ROLE_INOUT)
    return refuse(param, "is written, but the array is read-only");
  *tensor = &versioned->tensor;
  return true;
}

// Free `arguments->scalars` afterwards, even after a failure.
static bool read_arguments(const KilnKernel *kernel, PyObject *list, Arguments *arguments) {
  Py_ssize_t count = PyList_Size(list);
  if (count < 0) return false;
  DLTensor *scalars = PyMem_Calloc((size_t)count + 1, sizeof(DLTensor) + sizeof(DLTensor *));
  if (!scalars) return PyErr_NoMemory();
  *arguments = (Arguments){(int32_t)count, (const DLTensor **)(scalars + count), scalars};
  KilnParamInfo param;
  for (int32_t n = 0; n < count && kiln_describe_param(kernel, n, &param, sizeof param); n++) {
    PyObject *item = PyList_GetItem(list, n);
    if (PyBytes_Check(item) && PyBytes_Size(item) * 8 == param.dtype.bits) {
      scalars[n] = (DLTensor){PyBytes_AsString(item), {kDLCPU, 0}, 0, param.dtype};
      arguments->tensors[n] = &scalars[n];
    } else if (item != Py_None && !read_capsule(item, &param, &arguments->tensors[n])) {
      return false;
    }
  }
  return true;
}

// ---- Libraries ----

// Appends a new reference and gives it up. After a failure the list is NULL.
static void append(PyObject **list, PyObject *item) {
  if (*list && (!item || PyList_Append(*list, item))) Py_CLEAR(*list);
  Py_XDECREF(item);
}

static PyObject *describe_kernel(const KilnKernel *kernel, const KilnKernelInfo *info) {
  PyObject *params = PyList_New(0), *backends = PyList_New(0);
  KilnParamInfo param;
  for (int32_t n = 0; kiln_describe_param(kernel, n, &param, sizeof param); n++)
    append(&params, Py_BuildValue("siiis", param.name, (int)param.role, param.dtype.code,
                                  param.dtype.bits, param.shape ? param.shape : ""));
  KilnVariantInfo variant;
  for (int32_t n = 0; kiln_describe_variant(kernel, n, &variant, sizeof variant); n++)
    append(&backends, PyUnicode_FromString(kiln_backend_name(variant.backend)));
  return Py_BuildValue("NsNN", PyCapsule_New((void *)kernel, "kernel", NULL), info->name, params,
                       backends);
}

static void close_library(PyObject *capsule) { dlclose(PyCapsule_GetPointer(capsule, "library")); }

static PyObject *open_library(PyObject *module, PyObject *args) {
  (void)module;
  const char *path;
  if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!handle) return raise_status(KILN_UNSUPPORTED, dlerror());
  const KilnLibrary *library = dlsym(handle, "kiln_library");
  PyObject *kernels = PyList_New(0);
  const KilnKernel *kernel;
  KilnKernelInfo info;
  for (int32_t n = 0; (kernel = kiln_library_kernel(library, n)); n++)
    if (kiln_describe_kernel(kernel, &info, sizeof info))
      append(&kernels, describe_kernel(kernel, &info));
  return Py_BuildValue("NN", PyCapsule_New(handle, "library", close_library), kernels);
}

// ---- Contexts ----

static void free_context(Context *context) {
  kiln_context_destroy(context->context);
  pthread_mutex_destroy(&context->lock);
  free(context);
}

static void close_context(PyObject *capsule) {
  free_context(PyCapsule_GetPointer(capsule, "context"));
}

static PyObject *create_context(PyObject *module, PyObject *args) {
  (void)module;
  KilnOptions options = KILN_OPTIONS_INIT;
  int backend;
  PyObject *stream;
  if (!PyArg_ParseTuple(args, "iiiO!", &backend, &options.adapter, &options.threads, &PyLong_Type,
                        &stream))
    return NULL;
  options.backend = (KilnBackend)backend;
  options.cuda_stream = PyLong_AsVoidPtr(stream);
  if (PyErr_Occurred()) return NULL;
  Context *context = calloc(1, sizeof *context);
  if (!context) return PyErr_NoMemory();
  pthread_mutex_init(&context->lock, NULL);
  PyThreadState *thread = enter(context);
  bool ok = leave(context, thread, kiln_context_create(&options, &context->context));
  PyObject *capsule = ok ? PyCapsule_New(context, "context", close_context) : NULL;
  if (!capsule) free_context(context);
  return capsule;
}

static PyObject *list_adapters(PyObject *module, PyObject *capsule) {
  (void)module;
  Context *context = PyCapsule_GetPointer(capsule, "context");
  if (!context) return NULL;
  PyObject *list = PyList_New(0);
  for (int32_t n = 0; list; n++) {
    const KilnAdapter *adapter;
    PyThreadState *thread = enter(context);
    if (!leave(context, thread, kiln_context_adapter(context->context, n, &adapter)))
      Py_CLEAR(list);
    if (!list || !adapter) break;
    append(&list, Py_BuildValue("sis", kiln_backend_name(adapter->backend), adapter->number,
                                adapter->driver_info));
  }
  return list;
}

// ---- Instances ----

static void free_instance(Instance *instance) {
  PyThreadState *thread = enter(instance->context);
  kiln_instance_destroy(instance->instance);
  leave(instance->context, thread, KILN_OK);
  Py_DECREF(instance->kept);
  free(instance);
}

static void close_instance(PyObject *capsule) {
  free_instance(PyCapsule_GetPointer(capsule, "instance"));
}

static PyObject *create_instance(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *context_capsule, *library, *kernel_capsule, *residents, *capsule = NULL;
  if (!PyArg_UnpackTuple(args, "create_instance", 4, 4, &context_capsule, &library, &kernel_capsule,
                         &residents))
    return NULL;
  Context *context = PyCapsule_GetPointer(context_capsule, "context");
  const KilnKernel *kernel = context ? PyCapsule_GetPointer(kernel_capsule, "kernel") : NULL;
  if (!kernel) return NULL;
  Instance *instance = malloc(sizeof *instance);
  if (!instance) return PyErr_NoMemory();
  *instance = (Instance){context, kernel, NULL, Py_NewRef(args)};
  Arguments given = {0};
  if (read_arguments(kernel, residents, &given)) {
    PyThreadState *thread = enter(context);
    KilnStatus status = kiln_instance_create(context->context, kernel, given.tensors, given.count,
                                             &instance->instance);
    if (leave(context, thread, status))
      capsule = PyCapsule_New(instance, "instance", close_instance);
  }
  PyMem_Free(given.scalars);
  if (!capsule) free_instance(instance);
  return capsule;
}

static PyObject *shape_of(const Instance *instance, const Arguments *given, int32_t result) {
  int64_t extents[MAX_RANK];
  Context *context = instance->context;
  pthread_mutex_lock(&context->lock);
  if (!leave(context, NULL,
             kiln_result_shape(context->context, instance->kernel, given->tensors, given->count,
                               result, extents)))
    return NULL;
  KilnParamInfo param;
  kiln_describe_param(instance->kernel, result, &param, sizeof param);
  PyObject *shape = PyTuple_New(param.rank);
  for (int axis = 0; shape && axis < param.rank; axis++) {
    PyObject *extent = PyLong_FromLongLong(extents[axis]);
    if (!extent || PyTuple_SetItem(shape, axis, extent)) Py_CLEAR(shape);
  }
  return shape;
}

// Reads (instance, arguments, number), which both calls of a launch take.
static Instance *read_call(PyObject *const *args, Py_ssize_t count, Arguments *given,
                           long *number) {
  if (count != 3) {
    PyErr_BadArgument();
    return NULL;
  }
  *number = PyLong_AsLong(args[2]);
  Instance *instance = PyErr_Occurred() ? NULL : PyCapsule_GetPointer(args[0], "instance");
  return instance && read_arguments(instance->kernel, args[1], given) ? instance : NULL;
}

static PyObject *result_shape(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  (void)module;
  Arguments given = {0};
  long result;
  const Instance *instance = read_call(args, count, &given, &result);
  PyObject *shape = instance ? shape_of(instance, &given, (int32_t)result) : NULL;
  PyMem_Free(given.scalars);
  return shape;
}

static PyObject *launch(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  (void)module;
  Arguments given = {0};
  long waits;
  const Instance *instance = read_call(args, count, &given, &waits);
  bool ok = instance;
  if (ok) {
    PyThreadState *thread = enter(instance->context);
    KilnStatus status = kiln_instance_launch(instance->instance, given.tensors, given.count);
    if (!status && waits) status = kiln_instance_wait(instance->instance);
    ok = leave(instance->context, thread, status);
  }
  PyMem_Free(given.scalars);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *wait_for(PyObject *module, PyObject *capsule) {
  (void)module;
  const Instance *instance = PyCapsule_GetPointer(capsule, "instance");
  if (!instance) return NULL;
  PyThreadState *thread = enter(instance->context);
  bool ok = leave(instance->context, thread, kiln_instance_wait(instance->instance));
  return ok ? Py_NewRef(Py_None) : NULL;
}

#define FAST(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

PyMODINIT_FUNC PyInit__core(void) { // NOLINT(readability-identifier-naming): Python chose it
  // Python's interface takes these as variables.
  static PyMethodDef functions[] = {
      {"open_library", open_library, METH_VARARGS},
      {"create_context", create_context, METH_VARARGS},
      {"list_adapters", list_adapters, METH_O},
      {"create_instance", create_instance, METH_VARARGS},
      {"result_shape", FAST(result_shape)},
      {"launch", FAST(launch)},
      {"wait", wait_for, METH_O},
      {NULL},
  };
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kiln._core", .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "version", KILN_VERSION)) Py_CLEAR(module);
  return module;
}
