// An open CUDA adapter. All work goes to one stream of its primary context, the one that the CUDA
// runtime library uses too, so a host program's own device pointers and streams are valid here.
#ifndef KILN_RUNTIME_CUDA_DEVICE_H
#define KILN_RUNTIME_CUDA_DEVICE_H

#include "runtime/cuda/api.h"
#include "runtime/driver.h"

typedef struct {
  KilnDevice base;
  void *library;
  CudaApi api;
  CUdevice handle;
  CUcontext primary;
  CUstream stream;
  int major, minor; // its compute capability
  int shared_bytes; // the most that a block can have
  int multiprocessors;
} Cuda;

// Turns what the driver answered into a status. `action` completes "CUDA could not".
KilnStatus kiln_cuda_check(Cuda *cuda, CUresult result, const char *action);

// Calls on the device go between these, which leave the thread's current context as they found it.
// Leave only if entering succeeded.
CUresult kiln_cuda_enter(Cuda *cuda);
void kiln_cuda_leave(Cuda *cuda);

#endif
