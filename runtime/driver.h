// The table of functions behind which cpu/, vulkan/ and cuda/ sit, and what the core offers them.
// The core checks arguments, stages host tensors and owns the pools. A driver moves bytes and runs
// plans. All of a context's calls come from one thread at a time. A call that fails leaves a
// message with `kiln_fail`, and leaks nothing.
#ifndef KILN_RUNTIME_DRIVER_H
#define KILN_RUNTIME_DRIVER_H

#include "runtime/abi.h"
#include "runtime/include/kiln/runtime.h"

typedef struct KilnDriver KilnDriver;
typedef struct KilnDescriptors KilnDescriptors;

// An open adapter. A driver's own struct starts with this one.
typedef struct {
  KilnContext *context;     // set by the driver
  KilnAdapter adapter;      // set by the driver
  const KilnDriver *driver; // set by the core, once `open` returns
  int32_t workers;          // set by the driver: tasks that run at once, or 0 if it cannot tell
  bool cuts_loops;          // set by the driver: it may stop a thread's loops after many rounds
} KilnDevice;

typedef struct {
  uint64_t address;
  int64_t bytes;
} KilnBuffer;

// One variant, loaded for one instance. A driver's own struct starts with this one, zeroed, so it
// can cast the queue that a plan hands back. It sets `queue.launch` and `queue.fetch`, which return
// a KilnStatus. The core sets the rest once `load` returns, and frees the pools before `unload`.
typedef struct {
  KilnQueue queue;
  KilnDevice *device;
  const KilnVariantDef *variant;
  KilnBuffer pools[KILN_POOL_COUNT];
  uint64_t pool_moves;          // grows when a pool moves, which spoils what was recorded before
  KilnDescriptors *descriptors; // of the `interpreter` route, from its first launch
} KilnProgram;

struct KilnDriver {
  KilnBackend backend;
  DLDeviceType memory; // of its tensors, whose `data` is an address and `device_id` is number - 1

  // Calls `kiln_add_adapter` for each adapter, in order. Having none, or no library, is KILN_OK.
  KilnStatus (*list)(KilnContext *context);
  // `number` counts from 1, or is 0 for the best. KILN_UNAVAILABLE if there is no such adapter.
  KilnStatus (*open)(KilnContext *context, int32_t number, KilnDevice **device);
  void (*close)(KilnDevice *device);

  // `bytes` is positive. The address is one that stages can use, aligned to 256 bytes.
  KilnStatus (*allocate)(KilnDevice *device, int64_t bytes, uint64_t *address);
  // Waits first for any launch that may use the memory.
  void (*release)(KilnDevice *device, uint64_t address);
  // Whether those bytes lie in one allocation of its own. NULL if it also takes others' memory.
  bool (*holds)(const KilnDevice *device, uint64_t address, int64_t bytes);
  // Each follows all earlier launches, and is complete on return. The address may lie anywhere in
  // an allocation, and `bytes` is positive.
  KilnStatus (*upload)(KilnDevice *device, uint64_t address, const void *from, int64_t bytes);
  KilnStatus (*download)(KilnDevice *device, uint64_t address, void *to, int64_t bytes);

  // After KILN_UNSUPPORTED the core tries the kernel's next variant.
  KilnStatus (*load)(KilnDevice *device, const KilnVariantDef *variant, KilnProgram **program);
  // Comes after a `wait`.
  void (*unload)(KilnProgram *program);
  // Starts the variant's `prepare` or `launch`, after all of the device's earlier work. `args`
  // lasts only for the call, and an empty tensor's address may be anything. Repeating a call must
  // allocate nothing. The core calls `wait` after a failure, and ignores what it says.
  KilnStatus (*run)(KilnProgram *program, KilnPlan *plan, const uint64_t *args, int32_t count);
  // Waits for the program's work. Reports a fault with `kiln_fail_at`, once, and resets the word.
  KilnStatus (*wait)(KilnProgram *program);
};

extern const KilnDriver kiln_cpu_driver, kiln_vulkan_driver, kiln_cuda_driver;

const KilnOptions *kiln_options(const KilnContext *context);
// Copies the adapter to the context's list.
KilnStatus kiln_add_adapter(KilnContext *context, const KilnAdapter *adapter);

// Sets the context's message, and returns `status`.
KilnStatus kiln_fail(KilnContext *context, KilnStatus status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Sets the message of one of the variant's sites, and returns KILN_FAULT.
KilnStatus kiln_fail_at(KilnProgram *program, uint32_t site);

// Zeroed memory from the host's allocator, aligned to 64 bytes. NULL, with the message set, means
// KILN_OUT_OF_MEMORY.
void *kiln_host_allocate(KilnContext *context, size_t bytes);
// The same, but not zeroed. `alignment` is a power of two.
void *kiln_host_allocate_aligned(KilnContext *context, size_t bytes, size_t alignment);
// Accepts NULL.
void kiln_host_release(KilnContext *context, void *memory);
// Makes `*items`, of `*capacity` bytes, hold at least `bytes`, keeping its contents. It doubles.
KilnStatus kiln_host_grow(KilnContext *context, void **items, size_t *capacity, size_t bytes);

#endif
