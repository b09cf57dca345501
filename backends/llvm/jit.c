// Loads an artifact into this process with LLVM's ORC. What it loads is the very object that would
// be written to a file, so running a spec tests the code that gets deployed.

#include "backends/llvm/llvm.h"
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>

struct LlvmJit {
  Arena arena; // holds this struct
  LLVMOrcLLJITRef orc;
  const KilnLibrary *library;
};

static LLVMErrorRef load_object(LlvmJit *jit, LlvmBytes object) {
  LLVMErrorRef error = LLVMOrcCreateLLJIT(&jit->orc, NULL);
  if (error) return error;
  error = LLVMOrcLLJITAddObjectFile(
      jit->orc, LLVMOrcLLJITGetMainJITDylib(jit->orc),
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data, object.size, "kiln"));
  if (error) return error;
  LLVMOrcExecutorAddress address = 0;
  error = LLVMOrcLLJITLookup(jit->orc, &address, "kiln_library");
  jit->library = (const KilnLibrary *)(uintptr_t)address;
  return error;
}

LlvmJit *llvm_jit(const Artifact *artifact, Diags *diags) {
  Arena own = {0}, work = {0};
  LlvmJit *jit = NEW(&own, LlvmJit, 1);
  jit->arena = own;

  Artifact library = *artifact;
  library.is_library = library.keeps_folders = true;
  LlvmBytes object;
  bool compiled = llvm_emit(&work, &library, LLVM_OBJECT, diags, &object);
  LLVMErrorRef error = compiled ? load_object(jit, object) : NULL;
  arena_free(&work);
  if (compiled && !error) return jit;

  if (error) {
    char *message = LLVMGetErrorMessage(error);
    diag_error(diags, (Loc){0}, "cannot load the compiled code: %s", message);
    LLVMDisposeErrorMessage(message);
  }
  llvm_jit_free(jit);
  return NULL;
}

const KilnLibrary *llvm_jit_library(const LlvmJit *jit) { return jit->library; }

void llvm_jit_free(LlvmJit *jit) {
  if (!jit) return;
  LLVMErrorRef error = jit->orc ? LLVMOrcDisposeLLJIT(jit->orc) : NULL;
  if (error) LLVMConsumeError(error);
  Arena own = jit->arena;
  arena_free(&own);
}
