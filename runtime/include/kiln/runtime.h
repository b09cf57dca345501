// Runs kernels that `kiln compile` made. Create a context, create an instance of a kernel in it,
// and launch the instance on DLPack tensors. The header generated for a kernel wraps these calls
// with typed ones.
//
// The runtime never prints or exits, and has no global state. A context and everything made in it
// may be used by one thread at a time, which need not always be the same one. Separate contexts
// are independent.
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))

// DLPack's type code for bool, which its header names only from version 0.8. A `bool` parameter
// also accepts `uint8` elements. Either way each byte must be 0 or 1.
#define KILN_DL_BOOL 6

// After any failure, `kiln_context_message` says what went wrong. The context goes on working
// after all but KILN_DEVICE_LOST.
typedef enum {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1, // nothing ran, and no tensor changed
  KILN_FAULT = 2,            // a check in the kernel failed; its outputs are unspecified
  KILN_OUT_OF_MEMORY = 3,    // on the host or on the device
  KILN_UNAVAILABLE = 4,      // there is no such device
  KILN_UNSUPPORTED = 5,      // this device or this runtime cannot run the kernel
  KILN_DEVICE_LOST = 6,      // all that is left to do with the context is to destroy it
  KILN_DEVICE_ERROR = 7,     // any other failure of a driver
  KILN_FULL = 8,             // a ring has no room for the message
  KILN_EMPTY = 9,            // a ring has no reply to give
  KILN_UNLICENSED = 10       // the context's license does not cover the kernel
} KilnStatus;

typedef enum {
  KILN_BACKEND_BEST = 0, // for each instance; see `kiln_instance_create`
  KILN_BACKEND_CPU = 1,
  KILN_BACKEND_VULKAN = 2,
  KILN_BACKEND_CUDA = 3
} KilnBackend;

// Static text, such as "out of memory" and "vulkan". Any thread may call these.
KILN_API const char *kiln_status_name(KilnStatus status);
KILN_API const char *kiln_backend_name(KilnBackend backend);

// ---- Contexts ----

typedef struct KilnContext KilnContext;

// Start from KILN_OPTIONS_INIT. Zero is every other field's default. Later versions add fields only
// at the end.
typedef struct {
  size_t struct_size;
  KilnBackend backend;
  // Zero for the back end's best adapter, or the `number` of one. Needs a `backend`.
  int32_t adapter;
  // CPU threads, counting the caller's. Zero for as many as the process may use.
  int32_t threads;

  // Host memory: give both or neither. `alignment` is a power of two that divides `bytes`, and
  // `allocate` may return NULL. They are called only by a thread that is calling the runtime, and
  // by the thread of a ring on the CPU.
  void *(*allocate)(void *allocator, size_t bytes, size_t alignment);
  void (*release)(void *allocator, void *memory);
  void *allocator;

  // Replaces the runtime's threads. It must call `work(job, i)` once for each `i` below `count`, in
  // any order and on any threads, and return when all have. `count` is at most `threads`.
  void (*parallel_for)(void *thread_pool, int32_t count, void (*work)(void *job, int32_t i),
                       void *job);
  void *thread_pool;

  // The CUstream or cudaStream_t for all CUDA work. It belongs to the adapter's primary context,
  // and outlives this context. NULL is CUDA's default stream.
  void *cuda_stream;
} KilnOptions;

#define KILN_OPTIONS_INIT                                                                          \
  { sizeof(KilnOptions), KILN_BACKEND_BEST, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL }

// Copies `options`, which may be NULL. A back end that they name is opened now, and any other when
// it is first needed. Destroy `*context` even after a failure: it holds the message, or is NULL if
// there was no memory for it.
KILN_API KilnStatus kiln_context_create(const KilnOptions *options, KilnContext **context);
// Destroy the context's instances and free its tensors first. Accepts NULL.
KILN_API void kiln_context_destroy(KilnContext *context);
// Describes the latest failure. The context owns the text, until its next call. Accepts NULL.
KILN_API const char *kiln_context_message(const KilnContext *context);

// From now on, the context creates instances only of kernels whose feature string is one of these.
// A final '*' stands for any ending, as in "GraphAnalytics.*". Copies the list, which replaces any
// earlier one; an empty list allows nothing. A context that was never given one allows everything.
KILN_API KilnStatus kiln_context_license(KilnContext *context, const char *const *features,
                                         int32_t count);

// ---- Adapters ----

// The runtime owns these, and later versions may add fields at the end.
typedef struct {
  KilnBackend backend;
  int32_t number;          // among its back end's adapters, from 1
  uint32_t vendor, device; // PCI ids, a CPU's own model number, or zero where unknown
  const char *device_type; // "cpu", "discrete_gpu", "integrated_gpu", "virtual_gpu" or "other"
  char name[256], driver[256], driver_info[256];
} KilnAdapter;

// Gives the machine's adapters one by one, from index 0, the CPU first; past the last, NULL. A back
// end that is not installed has none. They last as long as the context.
KILN_API KilnStatus kiln_context_adapter(KilnContext *context, int32_t index,
                                         const KilnAdapter **adapter);

// ---- Device memory ----
// Kernels accept host tensors on every back end. These calls keep data on a GPU between launches.

// Reads the tensor's `dtype`, `ndim` and `shape`, and sets its other fields to new, uninitialised
// memory of the context's adapter for `backend`, which cannot be KILN_BACKEND_BEST.
KILN_API KilnStatus kiln_tensor_allocate(KilnContext *context, KilnBackend backend,
                                         DLTensor *tensor);
// Frees what `kiln_tensor_allocate` gave, after the launches that use it, and clears `data`. Does
// nothing if `data` is NULL.
KILN_API void kiln_tensor_free(KilnContext *context, DLTensor *tensor);
// Each copies a whole tensor, of the same size in bytes as `host`, after all earlier launches. The
// copy is complete on return.
KILN_API KilnStatus kiln_tensor_upload(KilnContext *context, const DLTensor *tensor,
                                       const void *host, size_t bytes);
KILN_API KilnStatus kiln_tensor_download(KilnContext *context, const DLTensor *tensor, void *host,
                                         size_t bytes);

// ---- Kernels ----
// A kernel is constant data in a compiled object, and so is all that these calls point to. Any
// thread may make them. A call that returns `bool` gives false for an index out of range, or for
// an object that this runtime is too old to read. Pass the size of the struct to fill, so that
// later versions can add fields.

typedef struct KilnKernel KilnKernel;
typedef struct KilnLibrary KilnLibrary; // a shared library's symbol `kiln_library`

typedef struct {
  const char *name, *id, *domain, *description;
  int64_t version;
  double expected_throughput, target_latency_us;
  bool ring, requires_gpu_native;
  int32_t param_count, size_count, variant_count;
  const char *const *sizes; // the names of the sizes left open
  const char *feature_string, *full_id;
} KilnKernelInfo;

typedef enum {
  KILN_ROLE_SCALAR = 0,
  KILN_ROLE_INPUT = 1,
  KILN_ROLE_RESIDENT = 2,
  KILN_ROLE_INOUT = 3,
  KILN_ROLE_RESULT = 4
} KilnRole;

typedef struct {
  const char *name;
  const char *shape; // for people: "[M, N + 1]"
  KilnRole role;
  int32_t rank;
  DLDataType dtype;
  double abs_tolerance, rel_tolerance;
} KilnParamInfo;

// The kernel's code for one target.
typedef struct {
  KilnBackend backend;
  int32_t stage_count;
  const char *processor; // "x86-64-v3", "sm_80"
} KilnVariantInfo;

// What `kiln certify` found on one adapter, whose identity is from `backend` on.
typedef struct {
  const char *cache_key, *level;
  const char *sizes; // at which it was checked: "M=64, N=100"
  KilnBackend backend;
  uint32_t vendor, device;
  const char *device_type, *name, *driver, *driver_info;
} KilnCertificateInfo;

// Gives NULL past the last kernel, or for a library that this runtime is too old to read.
KILN_API const KilnKernel *kiln_library_kernel(const KilnLibrary *library, int32_t index);
// The kernel with that id, or else with that full id; or NULL.
KILN_API const KilnKernel *kiln_library_find(const KilnLibrary *library, const char *id);
// Gives the kernels of a domain and a mode ("batch" or "ring") one by one, and then NULL. Either
// may be NULL for any. `*cursor` starts at 0.
KILN_API const KilnKernel *kiln_library_next(const KilnLibrary *library, const char *domain,
                                             const char *mode, int32_t *cursor);
KILN_API bool kiln_describe_kernel(const KilnKernel *kernel, KilnKernelInfo *info,
                                   size_t info_size);
// Parameters come as declared, and then the results.
KILN_API bool kiln_describe_param(const KilnKernel *kernel, int32_t index, KilnParamInfo *info,
                                  size_t info_size);
KILN_API bool kiln_describe_variant(const KilnKernel *kernel, int32_t index, KilnVariantInfo *info,
                                    size_t info_size);

// A kernel has certificates if it was compiled with `--require-certified`.
KILN_API bool kiln_describe_certificate(const KilnKernel *kernel, int32_t index,
                                        KilnCertificateInfo *info, size_t info_size);
// Whether one is for exactly this adapter and driver, such as that of `kiln_instance_adapter`.
KILN_API bool kiln_is_certified(const KilnKernel *kernel, const KilnAdapter *adapter);

// ---- Launching ----
// `args` has one entry for each parameter, and `count` says how many that is. Tensors are
// row-major and contiguous. A scalar is a host tensor of rank 0. The runtime keeps no pointer to a
// DLTensor or its shape, only to its data.

// Stores the extents that the result `param` must have for these inputs: as many as its rank. The
// results' entries in `args` are ignored, and so is the data of all but scalars.
KILN_API KilnStatus kiln_result_shape(KilnContext *context, const KilnKernel *kernel,
                                      const DLTensor *const *args, int32_t count, int32_t param,
                                      int64_t *shape);

// A kernel that is ready on one device, with its resident inputs and its workspace.
typedef struct KilnInstance KilnInstance;

// Needs only the entries of resident inputs; the others may be NULL, and without any, so may
// `args`. Their data must stay valid and unchanged until the instance is destroyed. On failure
// `*instance` is NULL. KILN_BACKEND_BEST takes CUDA, else a Vulkan GPU, else the CPU. But if every
// tensor is given, in host memory, and the kernel has costs for about that size, it takes the
// cheapest.
KILN_API KilnStatus kiln_instance_create(KilnContext *context, const KilnKernel *kernel,
                                         const DLTensor *const *args, int32_t count,
                                         KilnInstance **instance);
// The adapter that the instance runs on. It lasts as long as the context.
KILN_API const KilnAdapter *kiln_instance_adapter(const KilnInstance *instance);
// Reads all but the entries of resident inputs. A result or an `inout` may overlap no other
// argument. On a GPU, with every tensor in device memory, the launch may still be running on
// return: the data must stay valid until it ends, and a fault may come from a later wait instead.
// Otherwise it is over. A launch like an earlier one allocates nothing.
KILN_API KilnStatus kiln_instance_launch(KilnInstance *instance, const DLTensor *const *args,
                                         int32_t count);
// Waits for the instance's launches, and reports any failure that has not been reported yet.
KILN_API KilnStatus kiln_instance_wait(KilnInstance *instance);
// Waits, then frees. Leaves the context's message as it is. Accepts NULL.
KILN_API void kiln_instance_destroy(KilnInstance *instance);

// Creates, launches, waits and destroys.
KILN_API KilnStatus kiln_run(KilnContext *context, const KilnKernel *kernel,
                             const DLTensor *const *args, int32_t count);

#ifdef __cplusplus
}
#endif

#endif
