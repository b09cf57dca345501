// Asks the processor what it is and which instructions it has, so that an object compiled for a
// newer one is refused with a message instead of dying on an illegal instruction.

#include "runtime/cpu/machine.h"
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

// The words that `cpuid` returns, by leaf and register.
enum { LEAF1_ECX, LEAF7_EBX, LEAF7_ECX, LEAF7_EDX, LEAF7_1_EAX, EXTENDED_ECX, WORD_COUNT };
// The registers that the operating system must save, as bits of XCR0.
enum { ANY = 0, YMM = 0x06, ZMM = 0xe6 };

static const struct {
  char name[17]; // LLVM's
  uint8_t word, bit, state;
} features[] = {
    // clang-format off
    {"sse3",            LEAF1_ECX,    0,  ANY},
    {"ssse3",           LEAF1_ECX,    9,  ANY},
    {"fma",             LEAF1_ECX,    12, YMM},
    {"sse4.1",          LEAF1_ECX,    19, ANY},
    {"sse4.2",          LEAF1_ECX,    20, ANY},
    {"movbe",           LEAF1_ECX,    22, ANY},
    {"popcnt",          LEAF1_ECX,    23, ANY},
    {"avx",             LEAF1_ECX,    28, YMM},
    {"f16c",            LEAF1_ECX,    29, YMM},
    {"bmi",             LEAF7_EBX,    3,  ANY},
    {"avx2",            LEAF7_EBX,    5,  YMM},
    {"bmi2",            LEAF7_EBX,    8,  ANY},
    {"avx512f",         LEAF7_EBX,    16, ZMM},
    {"avx512dq",        LEAF7_EBX,    17, ZMM},
    {"avx512ifma",      LEAF7_EBX,    21, ZMM},
    {"avx512cd",        LEAF7_EBX,    28, ZMM},
    {"avx512bw",        LEAF7_EBX,    30, ZMM},
    {"avx512vl",        LEAF7_EBX,    31, ZMM},
    {"avx512vbmi",      LEAF7_ECX,    1,  ZMM},
    {"avx512vbmi2",     LEAF7_ECX,    6,  ZMM},
    {"gfni",            LEAF7_ECX,    8,  ANY},
    {"avx512vnni",      LEAF7_ECX,    11, ZMM},
    {"avx512bitalg",    LEAF7_ECX,    12, ZMM},
    {"avx512vpopcntdq", LEAF7_ECX,    14, ZMM},
    {"avx512fp16",      LEAF7_EDX,    23, ZMM},
    {"avxvnni",         LEAF7_1_EAX,  4,  YMM},
    {"avx512bf16",      LEAF7_1_EAX,  5,  ZMM},
    {"avxifma",         LEAF7_1_EAX,  23, YMM},
    {"lzcnt",           EXTENDED_ECX, 5,  ANY},
    {"sse4a",           EXTENDED_ECX, 6,  ANY},
    {"xop",             EXTENDED_ECX, 11, YMM},
    {"fma4",            EXTENDED_ECX, 16, YMM},
    {"tbm",             EXTENDED_ECX, 21, ANY},
    // clang-format on
};

typedef struct {
  unsigned eax, ebx, ecx, edx;
} Leaf;

// A leaf that the processor lacks reads as zeros.
static Leaf read_leaf(unsigned leaf, unsigned subleaf) {
  Leaf words = {0};
  __get_cpuid_count(leaf, subleaf, &words.eax, &words.ebx, &words.ecx, &words.edx);
  return words;
}

uint64_t kiln_cpu_features(void) {
  Leaf seven = read_leaf(7, 0);
  const unsigned words[WORD_COUNT] = {[LEAF1_ECX] = read_leaf(1, 0).ecx,
                                      [LEAF7_EBX] = seven.ebx,
                                      [LEAF7_ECX] = seven.ecx,
                                      [LEAF7_EDX] = seven.edx,
                                      [LEAF7_1_EAX] = seven.eax ? read_leaf(7, 1).eax : 0,
                                      [EXTENDED_ECX] = read_leaf(0x80000001, 0).ecx};
  unsigned saved = 0;
  if (words[LEAF1_ECX] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  uint64_t present = 0;
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
    bool usable = (saved & features[i].state) == features[i].state;
    if (usable && words[features[i].word] >> features[i].bit & 1) present |= UINT64_C(1) << i;
  }
  return present;
}

void kiln_cpu_identify(KilnAdapter *adapter) {
  unsigned vendor = read_leaf(0, 0).ebx;
  adapter->vendor = vendor == signature_INTEL_ebx ? 0x8086
                    : vendor == signature_AMD_ebx ? 0x1022
                                                  : 0;
  adapter->device = read_leaf(1, 0).eax; // family, model and stepping
  Leaf leaves[] = {read_leaf(0x80000002, 0), read_leaf(0x80000003, 0), read_leaf(0x80000004, 0)};
  char brand[sizeof leaves + 1] = {0};
  memcpy(brand, leaves, sizeof leaves);
  for (size_t end = strlen(brand); end && brand[end - 1] == ' ';) brand[--end] = '\0';
  snprintf(adapter->name, sizeof adapter->name, "%s", *brand ? brand + strspn(brand, " ") : "CPU");
}

#else
#include <sys/auxv.h>

// Every other processor that Kiln compiles for has these.
static const struct { char name[17]; } features[] = {{"neon"}, {"fp-armv8"}};

uint64_t kiln_cpu_features(void) { return UINT64_MAX; }

// Linux answers a read of the processor's identity register, if it says that it will.
void kiln_cpu_identify(KilnAdapter *adapter) {
  uint64_t identity = 0;
#ifdef __aarch64__
  if (getauxval(AT_HWCAP) & HWCAP_CPUID) __asm__ volatile("mrs %0, midr_el1" : "=r"(identity));
#endif
  adapter->device = (uint32_t)identity;
  adapter->vendor = adapter->device >> 24;
  snprintf(adapter->name, sizeof adapter->name, "CPU");
}

#endif

static int find_feature(const char *name, size_t length) {
  for (size_t i = 0; i < sizeof features / sizeof *features; i++)
    if (strlen(features[i].name) == length && !memcmp(features[i].name, name, length))
      return (int)i;
  return -1;
}

KilnStatus kiln_cpu_check_features(KilnContext *context, uint64_t present,
                                   const KilnVariantDef *variant) {
  for (const char *name = variant->features; name && *name;) {
    size_t length = strcspn(name, ",");
    int feature = find_feature(name, length);
    if (feature < 0 || !(present >> feature & 1))
      return kiln_fail(context, KILN_UNSUPPORTED,
                       "its code for %s needs the CPU feature '%.*s', which this %s: compile it "
                       "for an older processor with '--cpu'",
                       variant->processor, (int)length, name,
                       feature < 0 ? "runtime does not know" : "processor lacks");
    name += length + (name[length] == ',');
  }
  return KILN_OK;
}
