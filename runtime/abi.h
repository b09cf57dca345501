// What a compiled object holds, and how its code and the runtime call each other. Users never
// include this: they see these types only as opaque pointers. Any change to a layout or a meaning
// here needs a new KILN_ABI_VERSION, and the runtime must go on reading the released ones.
#ifndef KILN_RUNTIME_ABI_H
#define KILN_RUNTIME_ABI_H

#include <stdint.h>

enum { KILN_ABI_VERSION = 1 };

// Compiled code assumes that no size or extent is larger, so the runtime refuses one that is.
#define KILN_ABI_MAX_SIZE ((int64_t)1 << 48)

enum { KILN_ABI_CPU, KILN_ABI_VULKAN, KILN_ABI_CUDA };
enum { KILN_ABI_DISPATCH, KILN_ABI_INTERPRETER, KILN_ABI_FUSED };
enum { KILN_ABI_SCALAR, KILN_ABI_INPUT, KILN_ABI_RESIDENT, KILN_ABI_INOUT, KILN_ABI_RESULT };

// Device memory that a plan asks for. A pool keeps its address and contents until it has to grow.
typedef enum {
  KILN_POOL_WORKSPACE, // temporaries of one launch
  KILN_POOL_PREPARED,  // written by `prepare`, and read by every launch
  KILN_POOL_TIMELINE,  // the spans of a kernel that was compiled to record them
  KILN_POOL_COUNT
} KilnPool;

// The device, as a plan sees it. A plan stops at the first call that returns non-zero, and returns
// that value. A plan that calls no `fetch` makes the same calls whenever its arguments and pools
// are the same, so a driver may record them once and replay them.
typedef struct KilnQueue KilnQueue;
struct KilnQueue {
  // Gives the pool's address, aligned to 256 bytes. Called before any launch of the plan.
  int32_t (*reserve)(KilnQueue *queue, int32_t pool, int64_t bytes, uint64_t *address);
  // Runs a stage's tasks, of which there may be none, after all earlier launches. On a CPU each
  // thread needs `scratch_bytes` of its own. `args` lasts only for the call.
  int32_t (*launch)(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                    const uint64_t *args);
  // Waits for all launches, and reads up to 8 bytes. Fails if a stage has faulted.
  int32_t (*fetch)(KilnQueue *queue, uint64_t address, int32_t bytes, uint64_t *value);
  // Reports a failed `require`. Never returns zero.
  int32_t (*fail)(KilnQueue *queue, int32_t site, int64_t a, int64_t b);
};

// Host code. `args` holds the sizes, then for each parameter a device address or a scalar's bits.
typedef int32_t KilnPlan(KilnQueue *queue, const uint64_t *args);

// A stage that faults lowers the fault word to its site's number, atomically, so that the same
// error is reported on every run. The word starts as KILN_NO_FAULT.
#define KILN_NO_FAULT UINT32_MAX

// A CPU stage: runs tasks first..end. A CUDA stage is a PTX entry whose parameters are the fault
// word's address and then its arguments, 8 bytes each, with one block along x for each task.
typedef void KilnCpuStage(const uint64_t *args, int64_t first, int64_t end, void *scratch,
                          uint32_t *fault);

// The bits of a CUDA stage's `needs`.
enum {
  KILN_CUDA_FOLLOWS = 1,  // it waits by itself for the stage before it, so it may start early
  KILN_CUDA_RESIDENT = 2, // its blocks wait for each other: launch only those that run at once
  KILN_CUDA_ALONE = 4,    // and only one of them on each multiprocessor
};

// In the same place: its kernel's resident kernel can run it too.
enum { KILN_CUDA_OPCODE = 1 << 30 };

typedef struct {
  const char *name;  // its entry point, on a GPU
  KilnCpuStage *run; // on a CPU
  const void *code;  // on Vulkan, its own SPIR-V module
  int64_t code_bytes;
  int32_t arg_count;
  int32_t threads;
  int32_t shared_bytes;
  int32_t needs; // the driver's own bits for optional features of the device
} KilnStageDef;

// A place where a launch can fail. In `message`, the first two "{}" stand for the values given.
typedef struct {
  const char *file, *message;
  int32_t line, column;
} KilnSiteDef;

// A kernel's code for one target. A kernel's variants for one back end come best first.
typedef struct {
  int32_t backend;
  int32_t stage_count;
  int32_t site_count;
  int32_t route;
  const char *processor; // "x86-64-v3", "sm_80"
  const char *features;  // what a CPU must have, by LLVM's names: "avx2,fma"
  const void *code;      // on CUDA, the PTX of all stages, ending in NUL
  int64_t code_bytes;
  KilnPlan *prepare; // or NULL
  KilnPlan *launch;
  const KilnStageDef *stages;
  const KilnSiteDef *sites;
  const char *promotion; // the evidence for the route, as JSON; empty if there is none
  // For a ring kernel on CUDA by `dispatch`: the PTX of runtime/ring/resident_abi.h, which the
  // object's ring kernels share, and the opcode there of this one's stage 0. A ring kernel's CUDA
  // variant by another route may be followed by such a one.
  const char *resident;
  int64_t first_opcode;
  // The cost of a launch whose arguments, less the resident ones, move `cost_bytes`, and that of
  // moving them from host memory and back. It holds for the adapter named, or is modeled for a
  // usual one if the name is empty. Zero means unknown.
  double cost_ns, transfer_ns;
  int64_t cost_bytes;
  const char *cost_adapter;
} KilnVariantDef;

typedef struct {
  const char *name;
  const char *shape; // for people: "[M, N + 1]"
  int32_t role;
  int32_t rank;
  int32_t type_code; // DLPack's, with 6 for bool
  int32_t type_bits;
  double abs_tolerance, rel_tolerance;
} KilnParamDef;

// Parameter `param` has extent size + offset along `axis`. The first binding of a size sets it.
typedef struct {
  int32_t param, axis, size, reserved;
  int64_t offset;
} KilnBindingDef;

// Says that the code for a back end was checked on an adapter, which has these fields.
typedef struct {
  const char *cache_key, *level, *sizes;
  const char *name, *device_type, *driver, *driver_info;
  int32_t backend; // a KilnBackend
  uint32_t vendor, device, reserved;
} KilnCertificateDef;

typedef struct KilnKernel {
  int32_t abi_version; // stays the first field in every version
  int32_t size_count, param_count, binding_count, variant_count;
  int32_t ring, requires_gpu_native, certificate_count;
  const char *name, *id, *domain, *description;
  int64_t version;
  double expected_throughput, target_latency_us;
  const char *const *sizes;
  const KilnParamDef *params;
  const KilnBindingDef *bindings;
  // Stores every tensor parameter's extents, one after another, at the address in the slot after
  // the usual arguments. It never calls the queue. Runs on any host processor.
  KilnPlan *shapes;
  const KilnVariantDef *variants;
  const char *feature_string, *full_id;
  const KilnCertificateDef *certificates;
} KilnKernel;

// An object exports each kernel as `kiln_kernel_NAME`. A shared library also exports this list of
// them, as `kiln_library`.
typedef struct KilnLibrary {
  int32_t abi_version;
  int32_t kernel_count;
  const KilnKernel *const *kernels;
} KilnLibrary;

#endif
