// Writes a compiled object's header. Its functions are inline wrappers that put typed arguments in
// the array that the runtime takes.
//
// A spec's names can be anything that C or C++ has another use for: a keyword, a macro, one of our
// own parameters. So each gets the suffix "_arg", which also keeps distinct names distinct. Free
// text appears only in comments, escaped.

#include "tools/header.h"
#include <string.h>
#include <strings.h>

// Sets of roles: the parameters that one function takes.
enum {
  AT_CREATE = 1 << ROLE_RESIDENT,
  AT_LAUNCH = ~AT_CREATE,
  AT_RUN = AT_CREATE | AT_LAUNCH,
  AT_START = AT_CREATE | 1 << ROLE_INOUT,
  AT_SEND = 1 << ROLE_INPUT,
  AT_RECEIVE = 1 << ROLE_RESULT,
};

typedef struct {
  const char *c_type, *code;
} ScalarType;

// C has no 16-bit floats, so those are passed as their bits.
static const ScalarType scalar_types[TYPE_COUNT] = {
    [T_BOOL] = {"bool", "KILN_DL_BOOL"},  [T_I8] = {"int8_t", "kDLInt"},
    [T_I16] = {"int16_t", "kDLInt"},      [T_I32] = {"int32_t", "kDLInt"},
    [T_I64] = {"int64_t", "kDLInt"},      [T_U8] = {"uint8_t", "kDLUInt"},
    [T_U16] = {"uint16_t", "kDLUInt"},    [T_U32] = {"uint32_t", "kDLUInt"},
    [T_U64] = {"uint64_t", "kDLUInt"},    [T_F16] = {"uint16_t", "kDLFloat"},
    [T_BF16] = {"uint16_t", "kDLBfloat"}, [T_F32] = {"float", "kDLFloat"},
    [T_F64] = {"double", "kDLFloat"},
};

static bool is_scalar(const Node *param) { return param->op != OP_TENSOR; }

static bool is_taken(const Node *param, int roles) {
  return roles & 1 << (is_scalar(param) ? ROLE_INPUT : param->kind);
}

// Names that start with "_" or "kiln" may be the C compiler's or ours even with the suffix. They
// get a prefix too, and so do those that start with it already.
static const char *prefix_of(const Node *param) {
  const char *name = param->name;
  return *name == '_' || !strncasecmp(name, "kiln", 4) || !strncmp(name, "my_", 3) ? "my_" : "";
}

#define C_NAME "%s%s_arg"
#define NAME_OF(param) prefix_of(param), (param)->name

// Writes a quoted string for a line comment. The closing quote keeps a last backslash from joining
// the next line, and all but printable ASCII is escaped, as is the start of a trigraph.
static void write_quoted(FILE *out, const char *text) {
  fputc('"', out);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (*c < ' ' || *c > '~')
      fprintf(out, "\\x%02x", *c);
    else if (*c == '"' || *c == '\\' ||
             (*c == '?' && c != (const unsigned char *)text && c[-1] == '?'))
      fprintf(out, "\\%c", *c);
    else
      fputc(*c, out);
  }
  fputc('"', out);
}

static void write_summary(FILE *out, const Kernel *kernel) {
  static const char *const roles[] = {[ROLE_INPUT] = "input",
                                      [ROLE_RESIDENT] = "resident",
                                      [ROLE_INOUT] = "inout",
                                      [ROLE_RESULT] = "result"};
  fprintf(out, "// Kernel %s, ", kernel->name);
  write_quoted(out, kernel->meta.id);
  if (*kernel->meta.description) {
    fputs(": ", out);
    write_quoted(out, kernel->meta.description);
  }
  fputc('\n', out);
  FOR_EACH (item, kernel->params) {
    const Node *param = *item;
    fprintf(out, "//   %-8s %s: %s", is_scalar(param) ? "scalar" : roles[param->kind], param->name,
            type_name(param->type));
    if (!is_scalar(param)) fprintf(out, ", rank %d", param->count);
    if (is_scalar(param) && is_float(param->type) && type_bytes(param->type) == 2)
      fputs(", as its bits", out);
    fputc('\n', out);
  }
}

static void write_parameters(FILE *out, const Kernel *kernel, int roles) {
  FOR_EACH (item, kernel->params) {
    const Node *param = *item;
    if (!is_taken(param, roles)) continue;
    if (is_scalar(param))
      fprintf(out, ",\n    %s " C_NAME, scalar_types[param->type].c_type, NAME_OF(param));
    else
      fprintf(out, ",\n    const DLTensor *" C_NAME, NAME_OF(param));
  }
}

// Declares `args`, with NULL for each parameter that the function does not take.
static void write_arguments(FILE *out, const Kernel *kernel, int roles) {
  for (int i = 0; i < kernel->params.count; i++) {
    const Node *param = kernel->params.items[i];
    if (!is_taken(param, roles) || !is_scalar(param)) continue;
    fprintf(out,
            "  DLTensor scalar%d = {&" C_NAME ", {kDLCPU, 0}, 0, {%s, %d, 1}, NULL, NULL, 0};\n", i,
            NAME_OF(param), scalar_types[param->type].code, 8 * type_bytes(param->type));
  }
  fputs("  const DLTensor *args[] = {", out);
  for (int i = 0; i < kernel->params.count; i++) {
    const Node *param = kernel->params.items[i];
    if (i) fputs(", ", out);
    if (!is_taken(param, roles))
      fputs("NULL", out);
    else if (is_scalar(param))
      fprintf(out, "&scalar%d", i);
    else
      fprintf(out, C_NAME, NAME_OF(param));
  }
  fputs(kernel->params.count ? "};\n" : "NULL};\n", out);
}

static void write_functions(FILE *out, const Kernel *kernel) {
  const char *name = kernel->name;
  int count = kernel->params.count;

  fprintf(out, "static inline KilnStatus %s_create(\n    KilnContext *context", name);
  write_parameters(out, kernel, AT_CREATE);
  fputs(",\n    KilnInstance **instance) {\n", out);
  write_arguments(out, kernel, AT_CREATE);
  fprintf(out,
          "  return kiln_instance_create(context, &kiln_kernel_%s, args, %d, instance);\n}\n\n",
          name, count);

  fprintf(out, "static inline KilnStatus %s_launch(\n    KilnInstance *instance", name);
  write_parameters(out, kernel, AT_LAUNCH);
  fputs(") {\n", out);
  write_arguments(out, kernel, AT_LAUNCH);
  fprintf(out, "  return kiln_instance_launch(instance, args, %d);\n}\n\n", count);

  fprintf(out, "static inline KilnStatus %s_wait(KilnInstance *instance) {\n", name);
  fputs("  return kiln_instance_wait(instance);\n}\n\n", out);

  fprintf(out, "static inline void %s_destroy(KilnInstance *instance) {\n", name);
  fputs("  kiln_instance_destroy(instance);\n}\n\n", out);

  fprintf(out, "static inline KilnStatus %s_run(\n    KilnContext *context", name);
  write_parameters(out, kernel, AT_RUN);
  fputs(") {\n", out);
  write_arguments(out, kernel, AT_RUN);
  fprintf(out, "  return kiln_run(context, &kiln_kernel_%s, args, %d);\n}\n", name, count);
}

// ---- Ring kernels ----

// A result of rank 0 is given as a value, and any other as the ring's own tensor.
static void write_reply_parameters(FILE *out, const Kernel *kernel) {
  FOR_EACH (item, kernel->params) {
    const Node *param = *item;
    if (!is_taken(param, AT_RECEIVE)) continue;
    fprintf(out, ",\n    %s *%s" C_NAME,
            param->count ? "const DLTensor" : scalar_types[param->type].c_type,
            param->count ? "*" : "", NAME_OF(param));
  }
}

// Ends a function that has set `status` and `reply`.
static void write_reply(FILE *out, const Kernel *kernel) {
  fputs("  if (status != KILN_OK) return status;\n", out);
  int position = 0;
  FOR_EACH (item, kernel->params) {
    const Node *param = *item;
    if (!is_taken(param, AT_RECEIVE)) continue;
    fprintf(out, "  if (" C_NAME ") *" C_NAME " = ", NAME_OF(param), NAME_OF(param));
    if (param->count)
      fprintf(out, "&reply->results[%d];\n", position++);
    else
      fprintf(out, "*(const %s *)reply->results[%d].data;\n", scalar_types[param->type].c_type,
              position++);
  }
  fputs("  return KILN_OK;\n}\n", out);
}

static void write_receive(FILE *out, const Kernel *kernel, const char *verb) {
  fprintf(out, "\nstatic inline KilnStatus %s_%s(\n    KilnRing *ring", kernel->name, verb);
  write_reply_parameters(out, kernel);
  fprintf(out,
          ") {\n  const KilnReply *reply;\n"
          "  KilnStatus status = kiln_ring_%s(ring, &kiln_kernel_%s, &reply);\n",
          verb, kernel->name);
  write_reply(out, kernel);
}

// A function of the ring that passes on its arguments.
static void write_ring_wrapper(FILE *out, const Kernel *kernel, const char *verb, int roles) {
  fprintf(out, "\nstatic inline KilnStatus %s_%s(\n    KilnRing *ring", kernel->name, verb);
  write_parameters(out, kernel, roles);
  fputs(") {\n", out);
  write_arguments(out, kernel, roles);
  fprintf(out, "  return kiln_ring_%s(ring, &kiln_kernel_%s, args, %d);\n}\n", verb, kernel->name,
          kernel->params.count);
}

static void write_ring_functions(FILE *out, const Kernel *kernel) {
  const char *name = kernel->name;
  int count = kernel->params.count;

  fputs("\n// <kiln/ring.h> describes the functions that these wrap. Any result may be NULL.\n",
        out);
  fprintf(out,
          "static inline KilnStatus %s_start(\n    KilnContext *context,\n"
          "    const KilnRingOptions *options",
          name);
  write_parameters(out, kernel, AT_START);
  fputs(",\n    KilnRing **ring) {\n", out);
  write_arguments(out, kernel, AT_START);
  fprintf(out, "  return kiln_ring_start(context, options, &kiln_kernel_%s, args, %d, ring);\n}\n",
          name, count);

  write_ring_wrapper(out, kernel, "join", AT_START);
  write_ring_wrapper(out, kernel, "send", AT_SEND);
  write_receive(out, kernel, "receive");
  write_receive(out, kernel, "try_receive");

  fprintf(out, "\nstatic inline KilnStatus %s_call(\n    KilnRing *ring", name);
  write_parameters(out, kernel, AT_SEND);
  write_reply_parameters(out, kernel);
  fputs(") {\n", out);
  write_arguments(out, kernel, AT_SEND);
  fprintf(out,
          "  const KilnReply *reply;\n"
          "  KilnStatus status = kiln_ring_call(ring, &kiln_kernel_%s, args, %d, &reply);\n",
          name, count);
  write_reply(out, kernel);
}

// ---- The file ----

// Each kernel has its own guard, so that headers need no name, and any of them go together.
static void write_kernel(FILE *out, const Kernel *kernel) {
  const char *name = kernel->name;
  fprintf(out, "\n#ifndef KILN_KERNEL_%s\n#define KILN_KERNEL_%s\n\n", name, name);
  write_summary(out, kernel);
  fprintf(out, "extern const KilnKernel kiln_kernel_%s;\n\n", name);
  if (!strcmp(name, "kiln") || !strncmp(name, "kiln_", strlen("kiln_"))) {
    fputs("// It has no typed functions, because their names would be the runtime's.\n", out);
  } else {
    write_functions(out, kernel);
    if (kernel->meta.ring) write_ring_functions(out, kernel);
  }
  fputs("\n#endif\n", out);
}

void write_header(FILE *out, Kernels kernels) {
  fputs("// Made by `kiln compile`: do not edit. Link its object file and -lkiln_runtime.\n"
        "// NAME_run does NAME_create, NAME_launch, NAME_wait and NAME_destroy in one call.\n"
        "// <kiln/runtime.h> describes the functions that these wrap.\n\n"
        "#include <kiln/runtime.h>\n",
        out);
  bool has_ring = false;
  FOR_EACH (kernel, kernels) has_ring |= (*kernel)->meta.ring;
  if (has_ring) fputs("#include <kiln/ring.h>\n", out);
  fputs("\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n", out);
  FOR_EACH (kernel, kernels) write_kernel(out, *kernel);
  fputs("\n#ifdef __cplusplus\n}\n#endif\n", out);
}
