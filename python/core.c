// The module itself, with its libraries and contexts.
#include "python/core.h"

#include <dlfcn.h>

// ---- Failures and locks ----

PyObject *raise_status(KilnStatus status, const char *message) {
  PyObject *errors = PyImport_ImportModule("kiln._errors");
  if (!errors) return NULL;
  PyObject *error = PyObject_CallMethod(errors, "error_for", "iy", (int)status, message);
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  Py_DECREF(errors);
  return NULL;
}

PyThreadState *enter(Context *context) {
  PyThreadState *thread = PyEval_SaveThread();
  pthread_mutex_lock(&context->lock);
  return thread;
}

bool leave(Context *context, PyThreadState *thread, KilnStatus status) {
  char message[MESSAGE_BYTES];
  if (status) snprintf(message, sizeof message, "%s", kiln_context_message(context->context));
  pthread_mutex_unlock(&context->lock);
  if (thread) PyEval_RestoreThread(thread);
  return !status || raise_status(status, message);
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
  const int32_t *version = (const int32_t *)library; // as docs/formats.md promises
  return Py_BuildValue("NNN", PyCapsule_New(handle, "library", close_library), kernels,
                       version ? PyLong_FromLong(*version) : Py_NewRef(Py_None));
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

PyMODINIT_FUNC PyInit__core(void) { // NOLINT(readability-identifier-naming): Python chose it
  // Python's interface takes these as variables.
  static PyMethodDef functions[] = {
      {"open_library", open_library, METH_VARARGS},
      {"create_context", create_context, METH_VARARGS},
      {"list_adapters", list_adapters, METH_O},
      {"create_instance", create_instance, METH_VARARGS},
      {"call", (PyCFunction)(void (*)(void))call_instance, METH_FASTCALL},
      {"wait", wait_for_instance, METH_O},
      {NULL},
  };
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kiln._core", .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "version", KILN_VERSION)) Py_CLEAR(module);
  return module;
}
