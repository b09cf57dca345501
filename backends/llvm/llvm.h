// The LLVM back end: describes processors, and turns lowered kernels into an object file, into text
// for people, or into code loaded in this process. Users of this header need none of LLVM's.
#ifndef KILN_BACKENDS_LLVM_LLVM_H
#define KILN_BACKENDS_LLVM_LLVM_H

#include "ir/kernel.h"
#include "ir/target.h"
#include "runtime/abi.h"

// Each fills in the target for a name given to `--cpu` or `--gpu`, with its strings in the arena.
// NULL gives the default: x86-64-v3, or sm_80. A CPU may also be "host" or "native". An unknown
// name is reported, and gives false.
bool llvm_cpu_target(Arena *arena, const char *name, Diags *diags, Target *out);
bool llvm_gpu_target(Arena *arena, const char *name, Diags *diags, Target *out);
// The same for a processor of the machine that `--triple` names. NULL is x86-64.
bool llvm_cpu_target_for(Arena *arena, const char *triple, const char *name, Diags *diags,
                         Target *out);
// The order in which the runtime should try two CPU Targets, for qsort: most features first.
int llvm_compare_cpus(const void *a, const void *b);

// One stage as another back end compiled it.
typedef struct {
  const char *entry; // its entry point; NULL for "main"
  const uint32_t *words;
  size_t word_count;
  int32_t needs, shared_bytes;
} StageCode;

// As in KilnVariantDef.
typedef struct {
  double ns, transfer_ns;
  int64_t bytes;
  const char *adapter;
} VariantCost;

typedef struct {
  const Target *target;
  const Kernel *kernel;    // at the LANE level, with only MACHINE ops
  const StageCode *stages; // for Vulkan, in the order of stages_of; else NULL
  int32_t route;           // as in KilnVariantDef, like the next
  const char *promotion;
  const char *schedule; // the choices that differ from the default, and the route; NULL for none
  LIST(KilnCertificateDef) certificates;
  VariantCost cost;
} Variant;

// Whether the variant is part of the resident kernel that runs its ring's small messages on CUDA.
bool llvm_stays_resident(const Variant *variant);

// One kernel for one or more targets, best first. The first gives the signature and `shapes`.
typedef LIST(Variant) Variants;

typedef struct {
  LIST(Variants) kernels;
  const char *triple; // as `--triple` spells it; NULL for x86-64
  bool keeps_folders; // in messages, which otherwise name only a source's file
  bool is_library;    // exports `kiln_library` too, for a shared library
} Artifact;

typedef enum {
  LLVM_OBJECT,   // position-independent ELF, with no undefined symbols
  LLVM_TEXT,     // the optimised LLVM IR: of the CUDA stages if all variants are CUDA's
  LLVM_ASSEMBLY, // of the object
  LLVM_PTX,      // one module with the stages of each kernel's first CUDA variant
} LlvmOutput;

typedef struct {
  const char *data; // followed by a NUL that `size` does not count
  size_t size;
} LlvmBytes;

// Compiles the artifact into the arena. Returns false after reporting an error.
bool llvm_emit(Arena *arena, const Artifact *artifact, LlvmOutput output, Diags *diags,
               LlvmBytes *out);

// The LLVM IR that is emitted for a variant's plans and for any CPU or CUDA stages, before it is
// optimised. It has no name from the spec but the kernel's.
LlvmBytes llvm_emitted_source(Arena *arena, const Variant *variant);

typedef struct LlvmJit LlvmJit;

// Compiles the artifact, as a library, into this process. Returns NULL after reporting an error.
// The result keeps no pointer into the artifact.
LlvmJit *llvm_jit(const Artifact *artifact, Diags *diags);
// Lasts until llvm_jit_free.
const KilnLibrary *llvm_jit_library(const LlvmJit *jit);
// Accepts NULL.
void llvm_jit_free(LlvmJit *jit);

#endif
