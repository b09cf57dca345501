#include "tools/common/listing.h"

#include "tools/common/json.h"
#include "tools/common/values.h"
#include <inttypes.h>
#include <string.h>

static const char *const ROLE_NAMES[] = {[KILN_ABI_SCALAR] = "scalar",
                                         [KILN_ABI_INPUT] = "input",
                                         [KILN_ABI_RESIDENT] = "resident",
                                         [KILN_ABI_INOUT] = "inout",
                                         [KILN_ABI_RESULT] = "result"};

// As the spec declares it: "softmax(x: f32[M, N]) -> (y: f32[M, N])".
static const char *spell_signature(Arena *arena, const KilnKernel *kernel) {
  char *text = NULL;
  size_t length = 0;
  FILE *out = open_memstream(&text, &length);
  if (!out) return kernel->name;
  fprintf(out, "%s(", kernel->name);
  for (int n = 0; n < kernel->param_count; n++) {
    const KilnParamDef *param = &kernel->params[n];
    bool first_result = param->role == KILN_ABI_RESULT && (!n || param[-1].role != KILN_ABI_RESULT);
    fputs(first_result ? ") -> (" : n ? ", " : "", out);
    if (param->role == KILN_ABI_RESIDENT || param->role == KILN_ABI_INOUT)
      fprintf(out, "%s ", ROLE_NAMES[param->role]);
    fprintf(out, "%s: %s", param->name, spell_declaration(arena, param));
  }
  fclose(out);
  const char *signature = arena_printf(arena, "%s)", text);
  free(text);
  return signature;
}

static const char *mode_of(const KilnKernel *kernel) { return kernel->ring ? "ring" : "batch"; }

static void print_entry(Arena *arena, const KilnKernel *kernel) {
  puts(spell_signature(arena, kernel));
  if (*kernel->description) printf("  %s\n", kernel->description);
  printf("  id %s, version %" PRId64 ", domain %s, feature %s, full id %s\n", kernel->id,
         kernel->version, kernel->domain, kernel->feature_string, kernel->full_id);
  printf("  mode %s, expected throughput %.15g/s, target latency %.15g us%s\n", mode_of(kernel),
         kernel->expected_throughput, kernel->target_latency_us,
         kernel->requires_gpu_native ? ", requires a GPU" : "");
  KilnCertificateInfo info;
  for (int n = 0; kiln_describe_certificate(kernel, n, &info, sizeof info); n++)
    printf("  certificate %.12s, level %s, for %s %s (%s)%s%s\n", info.cache_key, info.level,
           kiln_backend_name(info.backend), info.name, info.driver_info, *info.sizes ? ", at " : "",
           info.sizes);
}

static json_t *param_json(const KilnParamDef *param) {
  json_t *entry = json_pack(
      "{s:s, s:s, s:s, s:i, s:s}", "name", param->name, "role", ROLE_NAMES[param->role], "type",
      spell_element_type(param_type(param)).text, "rank", param->rank, "shape", param->shape);
  if (is_output(param) && kind_of(param_type(param)) == KIND_FLOAT)
    json_object_set_new(entry, "tolerance",
                        json_pack("{s:o, s:o}", "abs", real_json(param->abs_tolerance), "rel",
                                  real_json(param->rel_tolerance)));
  return entry;
}

static json_t *certificates_json(const KilnKernel *kernel) {
  json_t *list = json_array();
  KilnCertificateInfo info;
  for (int n = 0; kiln_describe_certificate(kernel, n, &info, sizeof info); n++)
    json_array_append_new(
        list,
        json_pack("{s:s, s:s, s:s, s:{s:s, s:s, s:s, s:I, s:I, s:s, s:s}}", "cache_key",
                  info.cache_key, "level", info.level, "sizes", info.sizes, "adapter", "backend",
                  kiln_backend_name(info.backend), "name", info.name, "device_type",
                  info.device_type, "vendor", (json_int_t)info.vendor, "device",
                  (json_int_t)info.device, "driver", info.driver, "driver_info", info.driver_info));
  return list;
}

static json_t *entry_json(Arena *arena, const KilnKernel *kernel) {
  json_t *entry = json_object(), *params = json_array();
  for (int n = 0; n < kernel->param_count; n++)
    json_array_append_new(params, param_json(&kernel->params[n]));
  json_object_set_new(entry, "name", json_string(kernel->name));
  json_object_set_new(entry, "id", json_string(kernel->id));
  json_object_set_new(entry, "mode", json_string(mode_of(kernel)));
  json_object_set_new(entry, "domain", json_string(kernel->domain));
  json_object_set_new(entry, "description", json_string(kernel->description));
  json_object_set_new(entry, "expected_throughput", real_json(kernel->expected_throughput));
  json_object_set_new(entry, "target_latency_us", real_json(kernel->target_latency_us));
  json_object_set_new(entry, "requires_gpu_native", json_boolean(kernel->requires_gpu_native));
  json_object_set_new(entry, "version", json_integer(kernel->version));
  json_object_set_new(entry, "feature_string", json_string(kernel->feature_string));
  json_object_set_new(entry, "full_id", json_string(kernel->full_id));
  json_object_set_new(entry, "signature", json_string(spell_signature(arena, kernel)));
  json_object_set_new(entry, "sizes", strings_json(kernel->sizes, kernel->size_count));
  json_object_set_new(entry, "params", params);
  if (kernel->variant_count) json_object_set_new(entry, "certificates", certificates_json(kernel));
  return entry;
}

bool list_library(Arena *arena, const KilnLibrary *library, const Options *options) {
  json_t *entries = options->json ? json_array() : NULL;
  int32_t cursor = 0;
  for (const KilnKernel *kernel;
       (kernel = kiln_library_next(library, options->domain, options->mode, &cursor));) {
    if (entries)
      json_array_append_new(entries, entry_json(arena, kernel));
    else
      print_entry(arena, kernel);
  }
  if (!entries) return true;
  json_t *report = new_report();
  json_object_set_new(report, "kernels", entries);
  return print_report(report);
}
