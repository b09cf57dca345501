// A kernel: its signature, its attributes and its program. Nodes never change, so copying the
// struct is enough to compile it for a second target.
#ifndef KILN_IR_KERNEL_H
#define KILN_IR_KERNEL_H

#include "ir/node.h"

// The fields of `@meta`, with their defaults filled in.
typedef struct {
  const char *id, *domain, *description;
  bool ring, requires_gpu_native;
  double expected_throughput, target_latency_us;
  int64_t version;
} Meta;

// Without `@tolerance`, each result has the default for its type.
typedef struct {
  bool given;
  double abs, rel;
} Tolerance;

// An extent that is a size plus a constant, and so can bind that size. `size` is a position in the
// kernel's sizes.
typedef struct {
  int param, axis, size;
  int64_t offset;
} Binding;

// What users call a parameter, where that cannot be a name in a spec, as with a model's "input.1".
typedef struct {
  const char *name, *text;
} Label;

typedef LIST(Label) Labels;

// In the INDEX program that the front end makes:
// - calls of kernels and functions are inlined, and results are explicitly filled with zeros;
// - a temporary is first written by an `each` over all its elements, whose subscripts are its
//   indices, in order, and it is used only in the rest of that block;
// - a *host expression* uses only constants, sizes, scalar inputs and the counters of `for`s whose
//   bounds are host expressions. Extents and the operands of `require` are host expressions;
// - the bounds of a `for` and the condition of an `if` or `while` are host expressions, or reads of
//   a rank-0 temporary that is written just before (for a `while`, in its head) and nowhere else.
typedef struct {
  Ir *ir;
  const char *name;
  Loc loc;
  Meta meta;
  Tolerance tolerance;
  Nodes sizes;            // those left open
  Nodes params;           // scalars and tensors as declared, then the results; less fixed scalars
  LIST(Binding) bindings; // in the order of the parameters
  Labels labels;
  Level level;

  // A block; at the LANE level, the host's routine. A host routine's arguments are the sizes, then
  // the parameters (a tensor's device address, or a scalar's value).
  Node *body;
  // NULL, or the same for the work to do once, when the resident inputs are bound. It uses only
  // those and the sizes that they bind.
  Node *prepare;
  // At the LANE level, a host routine that stores the i64 extents of every tensor parameter, one
  // after another, at the ptr that follows its usual arguments. It uses no tensor's address.
  Node *shapes;
} Kernel;

typedef LIST(Kernel *) Kernels;

Meta default_meta(const char *kernel_name);
const char *param_label(const Kernel *kernel, const Node *param); // its name, if it has no label
Tolerance tolerance_for(const Kernel *kernel, Type type);

// At the LANE level: the routines that the kernel launches, each once, in a fixed order.
Nodes stages_of(const Kernel *kernel);
// At the LANE level: every `require` and `fault`, in a fixed order. A site's number is its
// position.
Nodes sites_of(const Kernel *kernel);

#endif
