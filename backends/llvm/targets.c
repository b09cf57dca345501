// Turns the name of a processor into a Target, from processors.def or by asking about the host.

#include "backends/llvm/llvm.h"
#include "backends/llvm/unit.h"
#include "support/spelling.h"
#include <string.h>

typedef struct {
  const char *names, *features;
} Processor;

static const Processor cpus[] = {
#define CPU(names, features) {names, features},
#define GPU(names, features)
#include "backends/llvm/processors.def"
};

static const Processor gpus[] = {
#define CPU(names, features)
#define GPU(names, features) {names, features},
#include "backends/llvm/processors.def"
};

// LLVM's names for 64-bit Arm processors. Code uses Armv8.0 with NEON, and is only tuned for these.
static const Processor arm_cpus[] = {
    {"generic cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a76 cortex-a78 cortex-a78ae "
     "neoverse-n1 neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 grace ampere1 "
     "apple-m1 apple-m2 apple-m3 apple-m4",
     "+neon,+fp-armv8"}};

// The features that generated code may use, which are those that the runtime can check.
static const char *const usable_features[] = {
    "sse3",       "ssse3",        "sse4.1",
    "sse4.2",     "popcnt",       "avx",
    "avx2",       "fma",          "fma4",
    "xop",        "sse4a",        "tbm",
    "f16c",       "bmi",          "bmi2",
    "lzcnt",      "movbe",        "gfni",
    "avxvnni",    "avxifma",      "avx512f",
    "avx512vl",   "avx512bw",     "avx512dq",
    "avx512cd",   "avx512vbmi",   "avx512vbmi2",
    "avx512vnni", "avx512ifma",   "avx512bf16",
    "avx512fp16", "avx512bitalg", "avx512vpopcntdq",
};

// Whether a list such as "a b" or "+a,-b,+c" has the word, other than after a minus sign.
static bool lists(const char *list, const char *word) {
  while (*list) {
    list += strspn(list, " ,+");
    size_t length = strcspn(list, " ,");
    if (length == strlen(word) && !strncmp(list, word, length)) return true;
    list += length;
  }
  return false;
}

bool target_has_feature(const Target *target, const char *feature) {
  return target->features && lists(target->features, feature);
}

static const Processor *find_processor(const Processor *table, int count, const char *name) {
  for (int n = 0; n < count; n++)
    if (lists(table[n].names, name)) return &table[n];
  return NULL;
}

// Reports a name that is not in the table, and suggests the nearest that is.
static const Processor *need_processor(Arena *arena, const Processor *table, int count,
                                       const char *kind, const char *name, Diags *diags) {
  const Processor *found = find_processor(table, count, name);
  if (found) return found;
  diag_error(diags, (Loc){0}, "unknown %s '%s'", kind, name);
  Spelling spelling = {.typed = name};
  for (int n = 0; n < count; n++) offer_spellings(arena, &spelling, table[n].names);
  if (spelling.meant) diag_note(diags, (Loc){0}, DID_YOU_MEAN, spelling.meant);
  return NULL;
}

static Target describe_cpu(Arena *arena, const char *name, const char *features) {
  Target target = default_target(BACKEND_CPU);
  target.triple = X86_TRIPLE;
  target.processor = arena_printf(arena, "%s", name);
  target.features = "";
  for (int n = 0; n < COUNT_OF(usable_features); n++)
    if (lists(features, usable_features[n]))
      target.features = arena_printf(arena, "%s%s+%s", target.features, *target.features ? "," : "",
                                     usable_features[n]);

  bool wide = lists(features, "avx512f");
  target.vector_bytes = wide ? 64 : lists(features, "avx") ? 32 : 16;
  target.vector_registers = wide ? 32 : 16;
  target.has_fma = lists(features, "fma") || lists(features, "fma4");
  target.has_f16_cast = lists(features, "f16c");
  return target;
}

static bool describe_host(Arena *arena, Diags *diags, Target *out) {
  char *name = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
  bool is_x86 = lists(features, "sse2");
  if (is_x86)
    *out = describe_cpu(arena, name, features);
  else
    diag_error(diags, (Loc){0}, "Kiln generates code for x86-64, which this machine cannot run");
  LLVMDisposeMessage(name);
  LLVMDisposeMessage(features);
  return is_x86;
}

bool llvm_cpu_target(Arena *arena, const char *name, Diags *diags, Target *out) {
  if (!name) name = "x86-64-v3";
  if (!strcmp(name, "host") || !strcmp(name, "native")) return describe_host(arena, diags, out);
  const Processor *cpu = need_processor(arena, cpus, COUNT_OF(cpus), "CPU", name, diags);
  if (!cpu) {
    diag_note(diags, (Loc){0},
              "use host, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, or LLVM's name for an x86-64 "
              "processor, such as znver3 or skylake");
    return false;
  }
  *out = describe_cpu(arena, name, cpu->features);
  return true;
}

static bool is_arm(const char *triple) {
  return triple && !strncmp(triple, "aarch64", strlen("aarch64"));
}

static Target describe_arm(Arena *arena, const char *name) {
  Target target = default_target(BACKEND_CPU);
  target.triple = ARM_TRIPLE;
  target.processor = arena_printf(arena, "%s", name);
  target.features = arm_cpus[0].features;
  target.vector_bytes = 16;
  target.vector_registers = 32;
  target.streamed_bytes = 0; // these cores notice a stream of stores by themselves
  target.has_fma = target.has_f16_cast = target.has_nan_min_max = true;
  return target;
}

Target baseline_cpu(Arena *arena, const char *triple) {
  return is_arm(triple) ? describe_arm(arena, "generic") : describe_cpu(arena, "x86-64", "");
}

bool llvm_cpu_target_for(Arena *arena, const char *triple, const char *name, Diags *diags,
                         Target *out) {
  if (!is_arm(triple)) return llvm_cpu_target(arena, name, diags, out);
  if (!name) name = "generic";
  if (!need_processor(arena, arm_cpus, COUNT_OF(arm_cpus), "aarch64 CPU", name, diags)) {
    diag_note(diags, (Loc){0}, "use one of: %s", arm_cpus[0].names);
    return false;
  }
  *out = describe_arm(arena, name);
  return true;
}

static int count_features(const Target *target) {
  int count = 0;
  for (const char *at = target->features; *at; at++) count += *at == '+';
  return count;
}

int llvm_compare_cpus(const void *a, const void *b) {
  const Target *first = a, *second = b;
  int wider = second->vector_bytes - first->vector_bytes;
  int richer = count_features(second) - count_features(first);
  return wider ? wider : richer ? richer : strcmp(first->processor, second->processor);
}

bool llvm_gpu_target(Arena *arena, const char *name, Diags *diags, Target *out) {
  if (!name) name = "sm_80";
  const Processor *gpu = need_processor(arena, gpus, COUNT_OF(gpus), "GPU", name, diags);
  if (!gpu) {
    diag_note(diags, (Loc){0}, "use sm_80 or a later architecture, such as sm_89 or sm_90a");
    return false;
  }
  *out = default_target(BACKEND_CUDA);
  out->triple = GPU_TRIPLE;
  if (!strcmp(name, "sm_90a")) {
    out->matrix_unit = MATRIX_WIDE;
    out->overlaps_launches = true;
  }
  out->processor = arena_printf(arena, "%s", name);
  out->features = arena_printf(arena, "+%s", gpu->features);
  return true;
}
