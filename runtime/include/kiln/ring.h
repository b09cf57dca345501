// Runs kernels that have `mode = ring`. A ring keeps their resident and `inout` tensors on one
// device, takes messages that hold the other inputs, and gives one reply to each, in order.
//
// A ring belongs to its context: one thread at a time may use them, and `kiln_context_message`
// describes any status but KILN_OK. As for a launch, `args` has an entry for each parameter and
// result, and `count` says how many. Entries that a call does not read may be NULL.
#ifndef KILN_RING_H
#define KILN_RING_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct KilnRing KilnRing;

// Start from KILN_RING_OPTIONS_INIT. Zero is every other field's default. Later versions add fields
// only at the end.
typedef struct {
  size_t struct_size;
  // The most messages that may await `kiln_ring_receive`, up to 2^20. Zero for 1024.
  int32_t capacity;
  // How long the ring polls for a message before it parks, up to a second. Zero for 1000.
  int32_t idle_us;
  // The room for those messages and their replies, up to 2^40. Zero for 1 MiB. The ring takes more
  // if one message needs over a quarter of it.
  int64_t bytes;
} KilnRingOptions;

#define KILN_RING_OPTIONS_INIT                                                                     \
  { sizeof(KilnRingOptions), 0, 0, 0 }

// The ring owns a reply and its tensors, which last until it gives the next or is destroyed. Later
// versions may add fields at the end.
typedef struct {
  uint64_t number; // of its message, from 0
  const KilnKernel *kernel;
  const DLTensor *results; // as declared, in host memory
  int32_t result_count;    // zero in an error reply
} KilnReply;

// ---- Starting ----

// Reads the entries of resident and `inout` parameters, which are the kernel's state. The data must
// stay valid, and be left alone, until the ring stops. `options` may be NULL. On failure `*ring` is
// NULL.
KILN_API KilnStatus kiln_ring_start(KilnContext *context, const KilnRingOptions *options,
                                    const KilnKernel *kernel, const DLTensor *const *args,
                                    int32_t count, KilnRing **ring);
// Adds a kernel, in the same way, before the first message. Kernels that are given the same tensor
// share it. A failure leaves the ring as it was.
KILN_API KilnStatus kiln_ring_join(KilnRing *ring, const KilnKernel *kernel,
                                   const DLTensor *const *args, int32_t count);
// The adapter that the ring runs on. It lasts as long as the context.
KILN_API const KilnAdapter *kiln_ring_adapter(const KilnRing *ring);

// ---- Messages ----

// Copies the scalars and the plain inputs, which are host tensors and may have other sizes in each
// message. KILN_OK promises a reply: anything wrong with the arguments is reported there. Any other
// status means that nothing was sent. After KILN_FULL, receive a reply and send again.
KILN_API KilnStatus kiln_ring_send(KilnRing *ring, const KilnKernel *kernel,
                                   const DLTensor *const *args, int32_t count);
// Waits for the oldest reply, and returns how its message fared. `*reply` is NULL if none was
// taken: with KILN_EMPTY if no message awaits one, or with KILN_INVALID_ARGUMENT if `kernel` is
// neither NULL nor that reply's.
KILN_API KilnStatus kiln_ring_receive(KilnRing *ring, const KilnKernel *kernel,
                                      const KilnReply **reply);
// The same, but gives KILN_EMPTY instead of waiting.
KILN_API KilnStatus kiln_ring_try_receive(KilnRing *ring, const KilnKernel *kernel,
                                          const KilnReply **reply);
// Sends a message and receives its reply. All earlier replies must have been received.
KILN_API KilnStatus kiln_ring_call(KilnRing *ring, const KilnKernel *kernel,
                                   const DLTensor *const *args, int32_t count,
                                   const KilnReply **reply);

// ---- Stopping ----

// Refuses further messages, waits until all have been answered, and brings each `inout` tensor up
// to date. The replies can still be received. Stopping again does nothing, unless copying the
// tensors back failed: then it tries again.
KILN_API KilnStatus kiln_ring_stop(KilnRing *ring);
// Stops, then frees. Leaves the context's message as it is. Accepts NULL.
KILN_API void kiln_ring_destroy(KilnRing *ring);

// ---- Counters ----

// Later versions may add fields at the end.
typedef struct {
  uint64_t sent, received;
  uint64_t errors;  // among the replies received
  uint64_t wakes;   // times that a message found the ring's thread or resident kernel parked
  uint64_t submits; // batches on Vulkan; on CUDA, messages too large for the resident kernel
} KilnRingCounters;

// They last as long as the ring, and change during its calls.
KILN_API const KilnRingCounters *kiln_ring_counters(const KilnRing *ring);
// Waits until all messages have been answered, and gives JSON text for `kiln compile --profile`
// that says how often each stage has run. It lasts until the next call of this function.
KILN_API KilnStatus kiln_ring_profile(KilnRing *ring, const char **json);

#ifdef __cplusplus
}
#endif

#endif
