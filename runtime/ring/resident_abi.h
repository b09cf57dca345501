// How the host talks to a CUDA ring's resident kernel, which backends/llvm/resident.c writes. This
// is part of runtime/abi.h: any change to a layout or a meaning needs a new KILN_ABI_VERSION.
//
// The two share a KilnPost in mapped host memory, with a stream of 32-bit *words* in each
// direction. A word travels in the low half of an 8-byte cell, whose high half is the number of the
// stream's lap, from 1. A cell is read and written whole, so a reader knows each word that has
// arrived, in whatever order. That needs no flag and no fence, each of which would cost a trip over
// the bus.
#ifndef KILN_RUNTIME_RING_RESIDENT_ABI_H
#define KILN_RUNTIME_RING_RESIDENT_ABI_H

#include <stdint.h>

// One block runs it. Its parameters are the KilnPost's address, and the nanoseconds without a
// request after which it ends.
#define KILN_RESIDENT_ENTRY "kiln_resident"

enum { KILN_RESIDENT_THREADS = 256, KILN_STREAM_SHIFT = 16, KILN_STREAM_WORDS = 1 << 16 };

typedef struct {
  uint64_t requests[KILN_STREAM_WORDS];
  uint64_t replies[KILN_STREAM_WORDS];
  uint64_t requests_read, replies_written; // in words; the kernel's own, from one run to the next
  uint64_t is_running;                     // the host sets it, and the kernel clears it as it ends
} KilnPost;

// A request is these words, then its inputs, then its descriptors. Each part has an even length.
// Its reply is the fault word of runtime/abi.h, and then the results.
enum {
  KILN_REQUEST_WORDS, // all of them
  KILN_REQUEST_INPUT_WORDS,
  KILN_REQUEST_RESULT_WORDS,
  KILN_REQUEST_DISMISSES, // if not zero, the kernel ends here, and there is no reply
  KILN_REQUEST_HEADER,
};

// A descriptor is these words, and then two for each of the stage's arguments.
enum { KILN_RING_DESCRIPTOR_OPCODE, KILN_RING_DESCRIPTOR_TASKS, KILN_RING_DESCRIPTOR_HEADER };

// The block's shared memory, in bytes. The window holds the requests that one poll has fetched. The
// frame holds the inputs of the one being run, and right after them its results.
enum {
  KILN_WINDOW_BYTES = 16 << 10,
  KILN_FRAME_BYTES = 12 << 10,
  KILN_NEAR_WORKSPACE_BYTES = 8 << 10,
  KILN_OPCODE_SHARED_BYTES = 11 << 10, // for a stage's own arrays

  KILN_FRAME_AT = KILN_WINDOW_BYTES,
  KILN_NEAR_WORKSPACE_AT = KILN_FRAME_AT + KILN_FRAME_BYTES,
  KILN_OPCODE_SHARED_AT = KILN_NEAR_WORKSPACE_AT + KILN_NEAR_WORKSPACE_BYTES,
  KILN_CONTROL_AT = KILN_OPCODE_SHARED_AT + KILN_OPCODE_SHARED_BYTES,
  KILN_RESIDENT_SHARED_BYTES = KILN_CONTROL_AT + 16,
};

// An address with this bit is a place in that shared memory.
#define KILN_NEAR_ADDRESS ((uint64_t)1 << 63)

#endif
