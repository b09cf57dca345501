// A ring's insides. ring.c keeps the queue of messages, members.c the kernels and their state, and
// profile.c reports their counts. An *engine* runs the messages on one back end: cpu.c, vulkan.c or
// cuda.c. Nothing else in the runtime refers to these, so a program without rings links none.
//
// A message's *record* lies in the ring's arena, and holds, in order:
// - its plan's arguments, where each input and result has its offset from the first input;
// - the extents of its results;
// - its inputs, and then room for its results.
#ifndef KILN_RUNTIME_RING_RING_H
#define KILN_RUNTIME_RING_RING_H

#include "runtime/call.h"
#include "runtime/include/kiln/ring.h"
#include "runtime/threads.h"

// Sets of roles.
enum {
  STATE = RESIDENTS | 1 << KILN_ABI_INOUT,
  PLAIN_INPUTS = 1 << KILN_ABI_INPUT,
  RESULTS = 1 << KILN_ABI_RESULT,
};

// A resident or `inout` argument.
typedef struct {
  KeptTensor kept;
  KilnBuffer copy; // on a GPU, of a host tensor, unless an earlier member has it
} StateTensor;

// One of a ring's kernels.
typedef struct Member {
  struct Member *next;
  const KilnKernel *kernel;
  Call call; // the sender's
  StateTensor *state;
  DLTensor *results; // of the latest reply
  int32_t first_result, slot_count;
  int64_t header_bytes; // what its records hold before the inputs

  // The engine's. The program points to this copy of its variant, and so leads back here.
  KilnProgram *program;
  KilnVariantDef variant;
  int32_t (*launch)(KilnQueue *, int32_t, int64_t, int64_t, const uint64_t *); // the driver's
  uint64_t *args;              // of the plan being run
  const KilnVariantDef *small; // on CUDA, the variant that the resident kernel runs, or NULL
  uint64_t *messages_run;
  uint64_t *stage_runs, *small_runs; // for each stage; the same array if the variants are the same
  int32_t counted_stages;            // of both
} Member;

typedef struct {
  _Alignas(CACHE_LINE) Member *member;
  char *record;
  int64_t inputs_at, results_at, bytes; // in the record; multiples of 16, 8 and 4
  uint64_t arena_end;                   // where the record ends, counted over all laps
  uint64_t ticket;                      // the engine's
  KilnStatus status;                    // a message that has failed is answered without being run
} Message;

// Messages go through an engine in order. A failure that it returns is the end of the ring.
typedef struct {
  // Sets `ring->worker`, also when it fails.
  KilnStatus (*open)(KilnRing *ring);
  // Takes over the member's program, which is prepared and idle. A failure must change nothing.
  KilnStatus (*adopt)(KilnRing *ring, Member *member);
  // Hears that a message has been sent.
  KilnStatus (*post)(KilnRing *ring);
  // Raises `ring->answered` as far as it can, or with `wait`, by at least one. It is behind `sent`.
  KilnStatus (*advance)(KilnRing *ring, bool wait);
  // Leaves the device idle, for good.
  KilnStatus (*halt)(KilnRing *ring);
  // Comes after `halt`, and after the programs are unloaded.
  void (*close)(KilnRing *ring);
} Engine;

extern const Engine kiln_ring_cpu_engine, kiln_ring_vulkan_engine, kiln_ring_cuda_engine;

struct KilnRing {
  // These stay the same once a message has been sent, so the CPU's thread may read them.
  KilnContext *context;
  KilnRingOptions options;
  KilnDevice *device;
  const Engine *engine;
  void *worker; // the engine's
  Member *members;
  Message *messages;   // by number, in a circle
  KilnMessage *errors; // beside them; only the pages of those that fail are ever touched
  uint64_t message_mask;

  _Alignas(LINE_PAIR) KilnRingCounters counters;
  uint64_t answered;
  char *arena, *old_arena;         // the old one still holds the latest reply
  uint64_t arena_bytes;            // a power of two
  uint64_t arena_start, arena_end; // of the records in use, counted over all laps
  KilnReply reply;
  char *profile;
  size_t profile_bytes;
  bool is_stopped, is_saved; // the second once its state is back in the host's tensors
  KilnStatus failure;
  KilnMessage failure_text;
};

static inline Message *message_at(const KilnRing *ring, uint64_t number) {
  return &ring->messages[number & ring->message_mask];
}

static inline int64_t round_up(int64_t bytes, int64_t alignment) {
  return (bytes + alignment - 1) & -alignment;
}

// ---- ring.c ----

// Makes the message's reply an error, described by what that context last said.
void kiln_ring_fail_message(KilnRing *ring, uint64_t number, KilnStatus status,
                            const KilnContext *context);
// Waits until every message has been answered.
KilnStatus kiln_ring_drain(KilnRing *ring);

// ---- members.c ----

// Loads a kernel with its state. The first member gives the ring its device.
KilnStatus kiln_member_create(KilnRing *ring, const KilnKernel *kernel, const DLTensor *const *args,
                              int32_t count, Member **member);
// Copies the state back to the host tensors that it came from.
KilnStatus kiln_member_save_state(const KilnRing *ring, const Member *member);
// Accepts NULL.
void kiln_member_destroy(KilnRing *ring, Member *member);

// Checks a message's arguments, and sets the places in its record.
KilnStatus kiln_member_bind(Member *member, const DLTensor *const *args, int32_t count,
                            Message *message);
// Fills in the record of the message that was bound last.
void kiln_member_write(const Message *message);
// The arguments for a message's plan, if its inputs start at that address on the device.
const uint64_t *kiln_member_args(const Message *message, uint64_t inputs);
// Points the member's `results` into the message's record.
void kiln_member_show_results(const Message *message);

#endif
