// CUDA's engine has two parts. resident.c feeds the resident kernel, one block that runs small
// messages as they arrive. cuda.c decides which are small, and launches the others on the whole
// GPU.
#ifndef KILN_RUNTIME_RING_CUDA_H
#define KILN_RUNTIME_RING_CUDA_H

#include "runtime/cuda/device.h"
#include "runtime/ring/resident_abi.h"
#include "runtime/ring/ring.h"

enum { WINDOW_WORDS = KILN_WINDOW_BYTES / sizeof(uint32_t) };

// A zeroed one, with its first two fields set, has no kernel and takes no message.
typedef struct {
  KilnRing *ring;
  Cuda *cuda;
  const char *code;
  CUmodule module;
  CUfunction function;
  KilnPost *post;
  CUdeviceptr post_address;
  KilnBuffer workspace; // for a message whose temporaries do not fit in shared memory
  bool is_dismissed;    // since it was last launched

  // Positions in the streams, in words.
  uint64_t requests_answered, requests_written, replies_read, replies_promised;
} Resident;

// Between kiln_cuda_enter and kiln_cuda_leave.
KilnStatus kiln_resident_load(Resident *resident, const char *code);
void kiln_resident_unload(Resident *resident);

typedef enum {
  OFFER_TAKEN,   // or it has failed already
  OFFER_LATER,   // the streams are full
  OFFER_TOO_BIG, // it must be launched
} Offer;

// Writes the message's request, if it can. Its ticket is then where that ends, and is never zero.
Offer kiln_resident_offer(Resident *resident, uint64_t number);
// Launches the kernel, unless it is running.
KilnStatus kiln_resident_wake(Resident *resident);
// Takes the reply to the oldest request, if all of it has arrived.
bool kiln_resident_collect(Resident *resident, uint64_t number);
// Tells the kernel to end, after the requests so far.
void kiln_resident_dismiss(Resident *resident);

#endif
