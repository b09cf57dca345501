// The arguments of one call of a kernel, checked and laid out as its plans read them.
#ifndef KILN_RUNTIME_CALL_H
#define KILN_RUNTIME_CALL_H

#include "runtime/context.h"
#include "runtime/tensor.h"

// Sets of roles, which say the arguments that a step takes.
enum {
  RESIDENTS = 1 << KILN_ABI_RESIDENT,
  OUTPUTS = 1 << KILN_ABI_INOUT | 1 << KILN_ABI_RESULT,
  INPUTS = 1 << KILN_ABI_SCALAR | 1 << KILN_ABI_INPUT | 1 << KILN_ABI_INOUT,
  TENSORS = RESIDENTS | OUTPUTS | 1 << KILN_ABI_INPUT,
};

typedef struct {
  KilnContext *context;
  const KilnKernel *kernel;
  uint64_t *slots;       // a plan's arguments: the sizes, then `values`, and one more for `shapes`
  uint64_t *values;      // for each parameter, its address or its bits
  int64_t *bytes;        // for each parameter
  const DLTensor **args; // for each parameter; NULL until it is taken
  int64_t *extents;      // what `shapes` gave, and then room for the same again
  int32_t extent_count;
  bool bound; // the last arguments passed `kiln_call_bind_launch`
} Call;

enum { MAX_RANK = 8 };

typedef struct {
  DLTensor tensor;
  int64_t shape[MAX_RANK];
} KeptTensor;

static inline bool has_role(const Call *call, int32_t param, unsigned roles) {
  return roles >> call->kernel->params[param].role & 1;
}

// Whether two arguments, of one call or of two, have a byte in common.
static inline bool overlaps(const Call *a, int32_t in_a, const Call *b, int32_t in_b) {
  uint64_t start_a = address_of(a->args[in_a]), start_b = address_of(b->args[in_b]);
  return start_a < start_b + (uint64_t)b->bytes[in_b] &&
         start_b < start_a + (uint64_t)a->bytes[in_a] && a->bytes[in_a] && b->bytes[in_b] &&
         is_on_host(a->args[in_a]) == is_on_host(b->args[in_b]);
}

KilnStatus kiln_call_init(Call *call, KilnContext *context, const KilnKernel *kernel);
void kiln_call_release(Call *call);

// Takes the arguments that have those roles. It checks their types, and reads the scalars.
KilnStatus kiln_call_take(Call *call, const DLTensor *const *args, int32_t count, unsigned roles);
// Binds the sizes and checks the extents, as far as the resident inputs alone decide them.
KilnStatus kiln_call_bind_residents(Call *call);
// Binds the sizes and checks every extent, from the arguments that have been taken.
KilnStatus kiln_call_bind(Call *call);
// Takes all other arguments, binds the sizes and checks every extent.
KilnStatus kiln_call_bind_launch(Call *call, const DLTensor *const *args, int32_t count);
// Checks that the device can use the tensors that have those roles, and that outputs are apart.
// Their values become their addresses.
KilnStatus kiln_call_place(Call *call, const KilnDevice *device, unsigned roles);
// Puts a copy in an argument's place, since the user's DLTensor lasts only for the call.
void kiln_call_keep(Call *call, int32_t param, KeptTensor *kept);
// Gives KILN_INVALID_ARGUMENT. The problem is the rest of a sentence about the argument.
KilnStatus kiln_call_refuse(const Call *call, int32_t param, const char *problem);

#endif
