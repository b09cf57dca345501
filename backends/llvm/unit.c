// Drives LLVM: sets up a module and its target machine, optimises the module, and generates code.

#include "backends/llvm/unit.h"
#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

// The scheduler has already tiled, unrolled and vectorised, so these only put variables in
// registers and tidy up. None of them turns a loop into a call of the C library.
#define PASSES                                                                                     \
  "early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),early-cse<memssa>,adce,"  \
  "simplifycfg"
// A GPU has vectors only in memory. As scalars, what neighbouring lanes have in common is found.
#define CPU_PASSES "function(sroa," PASSES ")"
#define GPU_PASSES "function(sroa,scalarizer," PASSES ")"

static void start_llvm(void) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // These can be asked for in no other way.
  const char *const options[] = {
      "kiln",
      "-nvptx-short-ptr",       // 32-bit pointers to shared memory
      "-huge-size-for-split=0", // else a loop with many constants copies them between registers
      "-cgpp-huge-func=500",    // blocks, past which CodeGenPrepare stops restarting at each change
  };
  LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

Unit open_unit(Arena *arena, const Target *machine) {
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  pthread_once(&started, start_llvm);

  Target given = machine ? *machine : baseline_cpu(arena, NULL);
  const char *triple = given.triple;
  LLVMTargetRef target;
  char *error;
  if (LLVMGetTargetFromTriple(triple, &target, &error)) bug("llvm", "%s", error);

  Unit unit = {.arena = arena,
               .context = LLVMContextCreate(),
               .processor = given.processor,
               .is_gpu = given.group_threads > 1};
  unit.machine =
      LLVMCreateTargetMachine(target, triple, given.processor, given.features ? given.features : "",
                              LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  unit.module = LLVMModuleCreateWithNameInContext(MODULE_NAME, unit.context);
  LLVMSetTarget(unit.module, triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit.machine);
  LLVMSetModuleDataLayout(unit.module, layout);
  LLVMDisposeTargetData(layout);
  return unit;
}

void close_unit(Unit *unit) {
  LLVMDisposeModule(unit->module);
  LLVMDisposeTargetMachine(unit->machine);
  LLVMContextDispose(unit->context);
}

static void optimise(Unit *unit) {
  char *message;
  if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message)) bug("llvm", "%s", message);
  LLVMDisposeMessage(message);

  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error =
      LLVMRunPasses(unit->module, unit->is_gpu ? GPU_PASSES : CPU_PASSES, unit->machine, options);
  if (error) bug("llvm", "%s", LLVMGetErrorMessage(error));
  LLVMDisposePassBuilderOptions(options);
}

static LlvmBytes keep_bytes(Arena *arena, const char *data, size_t size) {
  return (LlvmBytes){memcpy(arena_alloc(arena, size + 1), data, size), size};
}

LlvmBytes print_unit(Unit *unit) {
  char *text = LLVMPrintModuleToString(unit->module);
  LlvmBytes bytes = keep_bytes(unit->arena, text, strlen(text));
  LLVMDisposeMessage(text);
  return bytes;
}

LlvmBytes compile_unit(Unit *unit, LlvmOutput output) {
  optimise(unit);
  if (output == LLVM_TEXT) return print_unit(unit);

  LLVMCodeGenFileType type = output == LLVM_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
  LLVMMemoryBufferRef buffer;
  char *error;
  if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &error, &buffer))
    bug("llvm", "%s", error);
  LlvmBytes bytes = keep_bytes(unit->arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}
