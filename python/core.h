// `kiln._core`: the runtime's calls, for the Python code beside it. core.c has libraries and
// contexts, and calls.c has instances and their launches. Python sees each of those as a capsule.
//
// An instance can be freed by any thread, so each context has a lock. Whoever holds one never waits
// for the interpreter's lock.
#ifndef KILN_PYTHON_CORE_H
#define KILN_PYTHON_CORE_H

#define Py_LIMITED_API 0x030a0000 // NOLINT(readability-identifier-naming): Python chose it
#include <Python.h>

#include <kiln/runtime.h>
#include <pthread.h>

enum { MESSAGE_BYTES = 2048 };

typedef struct {
  KilnContext *context;
  pthread_mutex_t lock;
} Context;

// Raises the exception for that status, and gives NULL.
PyObject *raise_status(KilnStatus status, const char *message);
// Gives up the interpreter's lock, and takes the context's.
PyThreadState *enter(Context *context);
// Undoes that; `thread` is NULL if the interpreter's lock was kept. Raises an exception and returns
// false unless the status is KILN_OK.
bool leave(Context *context, PyThreadState *thread, KilnStatus status);

// These are described in kiln/_core.pyi.
PyObject *create_instance(PyObject *module, PyObject *args);
PyObject *call_instance(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *wait_for_instance(PyObject *module, PyObject *capsule);

#endif
