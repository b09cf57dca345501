// Writes the constant tables that the runtime reads. Each record is given field by field under the
// names of runtime/abi.h, and is checked against that struct's real offsets and size.

#include "backends/llvm/tables.h"
#include "ir/meta.h"
#include "ir/print.h"
#include <llvm-c/Target.h>
#include <string.h>

typedef struct {
  const char *name;
  size_t offset;
  Value value;
} Field;

// These describe a field of the struct `Record`, which each function that uses them names.
#define FIELD(member, value)                                                                       \
  { #member, offsetof(Record, member), value }
#define INTEGER(member, value) FIELD(member, integer(unit, sizeof(((Record *)0)->member), value))
#define REAL(member, value)                                                                        \
  FIELD(member, LLVMConstReal(LLVMDoubleTypeInContext(unit->context), value))
#define POINTER(member, value) FIELD(member, or_null(unit, value))
#define TEXT(member, value) FIELD(member, text(unit, value))
#define RECORD(fields) record(unit, sizeof(Record), fields, COUNT_OF(fields))

static const int32_t backends[] = {[BACKEND_CPU] = KILN_ABI_CPU,
                                   [BACKEND_VULKAN] = KILN_ABI_VULKAN,
                                   [BACKEND_CUDA] = KILN_ABI_CUDA};

static const int32_t roles[] = {[ROLE_INPUT] = KILN_ABI_INPUT,
                                [ROLE_RESIDENT] = KILN_ABI_RESIDENT,
                                [ROLE_INOUT] = KILN_ABI_INOUT,
                                [ROLE_RESULT] = KILN_ABI_RESULT};

// DLPack's type codes.
enum { CODE_BFLOAT = 4 };
static const int32_t type_codes[] = {
    [CLASS_SIGNED] = 0, [CLASS_UNSIGNED] = 1, [CLASS_FLOAT] = 2, [CLASS_BOOL] = 6};

static Value integer(Unit *unit, size_t bytes, int64_t value) {
  return LLVMConstInt(LLVMIntTypeInContext(unit->context, 8 * (unsigned)bytes), (uint64_t)value,
                      true);
}

static Value or_null(Unit *unit, Value pointer) {
  return pointer ? pointer : LLVMConstNull(LLVMPointerTypeInContext(unit->context, 0));
}

static Value record(Unit *unit, size_t bytes, const Field *fields, int count) {
  Value *values = NEW(unit->arena, Value, count);
  for (int n = 0; n < count; n++) values[n] = fields[n].value;
  Value result = LLVMConstStructInContext(unit->context, values, (unsigned)count, false);

  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(unit->module);
  for (int n = 0; n < count; n++)
    if (LLVMOffsetOfElement(layout, LLVMTypeOf(result), (unsigned)n) != fields[n].offset)
      bug("llvm", "the field '%s' is not where the runtime expects it", fields[n].name);
  if (LLVMABISizeOfType(layout, LLVMTypeOf(result)) != bytes)
    bug("llvm", "the runtime expects more fields after '%s'", fields[count - 1].name);
  return result;
}

Value add_constant(Unit *unit, const char *name, Value contents, unsigned alignment) {
  Value global = LLVMAddGlobal(unit->module, LLVMTypeOf(contents), name);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, alignment);
  return global;
}

// NULL for no items.
static Value array(Unit *unit, const char *name, Value *items, int count) {
  if (!count) return NULL;
  return add_constant(unit, name, LLVMConstArray2(LLVMTypeOf(items[0]), items, (uint64_t)count),
                      sizeof(uint64_t));
}

// NULL stands for the empty string. The linker merges equal ones.
static Value text(Unit *unit, const char *string) {
  if (!string) string = "";
  Value characters = LLVMConstStringInContext2(unit->context, string, strlen(string), false);
  Value global = add_constant(unit, "text", characters, 1);
  LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
  return global;
}

// NULL for no code.
static Value blob(Unit *unit, LlvmBytes code) {
  if (!code.data) return NULL;
  return add_constant(unit, "code",
                      LLVMConstStringInContext2(unit->context, code.data, code.size, true),
                      sizeof(uint64_t));
}

static Value stage_record(Unit *unit, const BuiltVariant *variant, int n) {
  typedef KilnStageDef Record;
  const BuiltStage *stage = &variant->stages[n];
  const Field fields[] = {
      TEXT(name, stage->name),
      POINTER(run, stage->run),
      POINTER(code, blob(unit, stage->code)),
      INTEGER(code_bytes, (int64_t)stage->code.size),
      INTEGER(arg_count, variant->program.arg_counts[n]),
      INTEGER(threads, variant->program.stages.items[n]->imm),
      INTEGER(shared_bytes, stage->shared_bytes),
      INTEGER(needs, stage->needs),
  };
  return RECORD(fields);
}

// Without folders, an object is the same wherever its sources and Kiln itself lie.
static Value site_record(Unit *unit, const Node *site) {
  typedef KilnSiteDef Record;
  const char *path = site->loc.source ? site->loc.source->path : NULL;
  const Field fields[] = {
      TEXT(file, path && !unit->keeps_folders ? basename(path) : path),
      TEXT(message, site->name),
      INTEGER(line, site->loc.line),
      INTEGER(column, site->loc.column),
  };
  return RECORD(fields);
}

// "+avx2,+fma" without the signs.
static const char *required_features(Arena *arena, const Target *target) {
  if (target->backend != BACKEND_CPU || !target->features) return NULL;
  char *names = NEW(arena, char, strlen(target->features) + 1), *end = names;
  for (const char *c = target->features; *c; c++)
    if (*c != '+') *end++ = *c;
  return names;
}

static Value variant_record(Unit *unit, const BuiltVariant *variant) {
  typedef KilnVariantDef Record;
  const Program *program = &variant->program;
  Value *stages = NEW(unit->arena, Value, program->stages.count);
  for (int n = 0; n < program->stages.count; n++) stages[n] = stage_record(unit, variant, n);
  Value *sites = NEW(unit->arena, Value, program->sites.count);
  for (int n = 0; n < program->sites.count; n++)
    sites[n] = site_record(unit, program->sites.items[n]);
  LlvmBytes ptx = variant->ptx;
  if (ptx.data) ptx.size++; // its NUL

  const Field fields[] = {
      INTEGER(backend, backends[program->target->backend]),
      INTEGER(stage_count, program->stages.count),
      INTEGER(site_count, program->sites.count),
      INTEGER(route, variant->source->route),
      TEXT(processor, program->target->processor),
      TEXT(features, required_features(unit->arena, program->target)),
      POINTER(code, blob(unit, ptx)),
      INTEGER(code_bytes, (int64_t)ptx.size),
      POINTER(prepare, variant->prepare),
      POINTER(launch, variant->launch),
      POINTER(stages, array(unit, "stages", stages, program->stages.count)),
      POINTER(sites, array(unit, "sites", sites, program->sites.count)),
      TEXT(promotion, variant->source->promotion),
      POINTER(resident, variant->resident),
      INTEGER(first_opcode, variant->first_opcode),
      REAL(cost_ns, variant->source->cost.ns),
      REAL(transfer_ns, variant->source->cost.transfer_ns),
      INTEGER(cost_bytes, variant->source->cost.bytes),
      TEXT(cost_adapter, variant->source->cost.adapter),
  };
  return RECORD(fields);
}

static const char *spell_shape(Arena *arena, const Node *param) {
  const char *extents = "";
  for (int n = 0; n < param->count; n++)
    extents =
        arena_printf(arena, "%s%s%s", extents, n ? ", " : "", describe(arena, param->args[n]));
  return arena_printf(arena, "[%s]", extents);
}

static Value param_record(Unit *unit, const Kernel *kernel, const Node *param) {
  typedef KilnParamDef Record;
  Tolerance tolerance = tolerance_for(kernel, param->type);
  const Field fields[] = {
      TEXT(name, param_label(kernel, param)),
      TEXT(shape, spell_shape(unit->arena, param)),
      INTEGER(role, param->op == OP_TENSOR ? roles[param->kind] : KILN_ABI_SCALAR),
      INTEGER(rank, param->count),
      INTEGER(type_code, param->type == T_BF16 ? CODE_BFLOAT : type_codes[type_class(param->type)]),
      INTEGER(type_bits, 8L * type_bytes(param->type)),
      REAL(abs_tolerance, tolerance.abs),
      REAL(rel_tolerance, tolerance.rel),
  };
  return RECORD(fields);
}

static Value binding_record(Unit *unit, const Binding *binding) {
  typedef KilnBindingDef Record;
  const Field fields[] = {
      INTEGER(param, binding->param),   INTEGER(axis, binding->axis),
      INTEGER(size, binding->size),     INTEGER(reserved, 0),
      INTEGER(offset, binding->offset),
  };
  return RECORD(fields);
}

static Value certificate_record(Unit *unit, const KilnCertificateDef *from) {
  typedef KilnCertificateDef Record;
  const Field fields[] = {
      TEXT(cache_key, from->cache_key),
      TEXT(level, from->level),
      TEXT(sizes, from->sizes),
      TEXT(name, from->name),
      TEXT(device_type, from->device_type),
      TEXT(driver, from->driver),
      TEXT(driver_info, from->driver_info),
      INTEGER(backend, from->backend),
      INTEGER(vendor, (int32_t)from->vendor),
      INTEGER(device, (int32_t)from->device),
      INTEGER(reserved, 0),
  };
  return RECORD(fields);
}

Value add_kernel_table(Unit *unit, const BuiltVariant *variants, int count, Value shapes) {
  typedef KilnKernel Record;
  const Kernel *kernel = variants[0].program.kernel;
  Value *sizes = NEW(unit->arena, Value, kernel->sizes.count);
  for (int n = 0; n < kernel->sizes.count; n++) sizes[n] = text(unit, kernel->sizes.items[n]->name);
  Value *params = NEW(unit->arena, Value, kernel->params.count);
  for (int n = 0; n < kernel->params.count; n++)
    params[n] = param_record(unit, kernel, kernel->params.items[n]);
  Value *bindings = NEW(unit->arena, Value, kernel->bindings.count);
  for (int n = 0; n < kernel->bindings.count; n++)
    bindings[n] = binding_record(unit, &kernel->bindings.items[n]);
  Value *records = NEW(unit->arena, Value, count);
  for (int n = 0; n < count; n++) records[n] = variant_record(unit, &variants[n]);
  LIST(Value) certificates = {0};
  for (int n = 0; n < count; n++)
    FOR_EACH (certificate, variants[n].source->certificates)
      PUSH(unit->arena, certificates, certificate_record(unit, certificate));

  const Field fields[] = {
      INTEGER(abi_version, KILN_ABI_VERSION),
      INTEGER(size_count, kernel->sizes.count),
      INTEGER(param_count, kernel->params.count),
      INTEGER(binding_count, kernel->bindings.count),
      INTEGER(variant_count, count),
      INTEGER(ring, kernel->meta.ring),
      INTEGER(requires_gpu_native, kernel->meta.requires_gpu_native),
      INTEGER(certificate_count, certificates.count),
      TEXT(name, kernel->name),
      TEXT(id, kernel->meta.id),
      TEXT(domain, kernel->meta.domain),
      TEXT(description, kernel->meta.description),
      INTEGER(version, kernel->meta.version),
      REAL(expected_throughput, kernel->meta.expected_throughput),
      REAL(target_latency_us, kernel->meta.target_latency_us),
      POINTER(sizes, array(unit, "sizes", sizes, kernel->sizes.count)),
      POINTER(params, array(unit, "params", params, kernel->params.count)),
      POINTER(bindings, array(unit, "bindings", bindings, kernel->bindings.count)),
      POINTER(shapes, shapes),
      POINTER(variants, array(unit, "variants", records, count)),
      TEXT(feature_string, feature_string(unit->arena, &kernel->meta)),
      TEXT(full_id, full_id(unit->arena, &kernel->meta)),
      POINTER(certificates, array(unit, "certificates", certificates.items, certificates.count)),
  };
  return add_constant(unit, "kernel", RECORD(fields), _Alignof(Record));
}

Value add_library_table(Unit *unit, Value *kernels, int count) {
  typedef KilnLibrary Record;
  const Field fields[] = {
      INTEGER(abi_version, KILN_ABI_VERSION),
      INTEGER(kernel_count, count),
      POINTER(kernels, array(unit, "kernels", kernels, count)),
  };
  return add_constant(unit, "library", RECORD(fields), _Alignof(Record));
}
