// `kiln import`: writes the spec that an ONNX model became, and its weights.

#include "tools/commands.h"
#include "tools/common/errors.h"
#include "tools/model.h"
#include <string.h>

static bool write_imported(Driver *driver) {
  const char *path = driver->options->output, *text = driver->request.text;
  if (!path) return fputs(text, stdout) != EOF;
  const char *dot = strrchr(basename(path), '.');
  if (dot && !strcmp(dot, ".safetensors"))
    return fail_in(path, "-o names the spec, and the weights go beside it");
  Outputs outputs = {driver->arena, driver->options->inputs};
  Output *spec = open_output(&outputs, path);
  if (spec) fputs(text, spec->file);
  const char *stem = dot ? arena_strndup(driver->arena, path, (size_t)(dot - path)) : path;
  return finish_outputs(&outputs,
                        spec && (!spec->temporary || write_model_weights(driver, &outputs, stem)));
}

bool import_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ENTRY, write_imported);
}
