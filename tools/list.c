// `kiln list`: the signature and the metadata of each kernel that a file declares.
#include "tools/commands.h"
#include "tools/common/json.h"
#include "tools/common/values.h"
#include "tools/driver.h"
#include "tools/signature.h"
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const ROLE_NAMES[] = {[KILN_ABI_SCALAR] = "scalar",
                                         [KILN_ABI_INPUT] = "input",
                                         [KILN_ABI_RESIDENT] = "resident",
                                         [KILN_ABI_INOUT] = "inout",
                                         [KILN_ABI_RESULT] = "result"};

// "GraphAnalytics.PageRank", for the id "graph/page-rank".
static const char *feature_string(Arena *arena, const Meta *meta) {
  const char *slash = strrchr(meta->id, '/'), *segment = slash ? slash + 1 : meta->id;
  char *name = NEW(arena, char, strlen(segment) + 1), *end = name;
  bool starts_part = true;
  for (const char *at = segment; *at; at++) {
    bool splits = *at == '-' || *at == '_';
    if (!splits) *end++ = (char)(starts_part ? toupper((unsigned char)*at) : *at);
    starts_part = splits;
  }
  return arena_printf(arena, "%s.%s", meta->domain, name);
}

// "graphanalytics/graph/page-rank"
static const char *full_id(Arena *arena, const Meta *meta) {
  char *id = arena_printf(arena, "%s/%s", meta->domain, meta->id);
  for (size_t n = 0; meta->domain[n]; n++) id[n] = (char)tolower((unsigned char)id[n]);
  return id;
}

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

static const char *mode_of(const Meta *meta) { return meta->ring ? "ring" : "batch"; }

static void print_entry(Arena *arena, const Kernel *kernel) {
  const Meta *meta = &kernel->meta;
  puts(spell_signature(arena, signature_of(arena, kernel)));
  if (*meta->description) printf("  %s\n", meta->description);
  printf("  id %s, version %" PRId64 ", domain %s, feature %s, full id %s\n", meta->id,
         meta->version, meta->domain, feature_string(arena, meta), full_id(arena, meta));
  printf("  mode %s, expected throughput %.15g/s, target latency %.15g us%s\n", mode_of(meta),
         meta->expected_throughput, meta->target_latency_us,
         meta->requires_gpu_native ? ", requires a GPU" : "");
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

static json_t *entry_json(Arena *arena, const Kernel *kernel) {
  const Meta *meta = &kernel->meta;
  const KilnKernel *signature = signature_of(arena, kernel);
  json_t *entry = json_object(), *params = json_array();
  for (int n = 0; n < signature->param_count; n++)
    json_array_append_new(params, param_json(&signature->params[n]));
  json_object_set_new(entry, "name", json_string(kernel->name));
  json_object_set_new(entry, "id", json_string(meta->id));
  json_object_set_new(entry, "mode", json_string(mode_of(meta)));
  json_object_set_new(entry, "domain", json_string(meta->domain));
  json_object_set_new(entry, "description", json_string(meta->description));
  json_object_set_new(entry, "expected_throughput", real_json(meta->expected_throughput));
  json_object_set_new(entry, "target_latency_us", real_json(meta->target_latency_us));
  json_object_set_new(entry, "requires_gpu_native", json_boolean(meta->requires_gpu_native));
  json_object_set_new(entry, "version", json_integer(meta->version));
  json_object_set_new(entry, "feature_string", json_string(feature_string(arena, meta)));
  json_object_set_new(entry, "full_id", json_string(full_id(arena, meta)));
  json_object_set_new(entry, "signature", json_string(spell_signature(arena, signature)));
  json_object_set_new(entry, "sizes", strings_json(signature->sizes, signature->size_count));
  json_object_set_new(entry, "params", params);
  return entry;
}

static bool is_wanted(const Options *options, const Meta *meta) {
  return (!options->domain || !strcmp(options->domain, meta->domain)) &&
         (!options->mode || !strcmp(options->mode, mode_of(meta)));
}

static bool list_kernels(Driver *driver) {
  Kernels kernels = {0};
  FOR_EACH (kernel, driver->spec.kernels) {
    if (is_wanted(driver->options, &(*kernel)->meta)) PUSH(driver->arena, kernels, *kernel);
  }
  if (!driver->options->json) {
    FOR_EACH (kernel, kernels) print_entry(driver->arena, *kernel);
    return true;
  }
  json_t *report = new_report(), *entries = json_array();
  FOR_EACH (kernel, kernels) json_array_append_new(entries, entry_json(driver->arena, *kernel));
  json_object_set_new(report, "kernels", entries);
  return print_report(report);
}

bool list_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ALL, list_kernels);
}
