// The command lines of `kiln` and `kiln-run`. One table in options.c says what each option is and
// which commands take it; parsing and `--help` both read it.
#ifndef KILN_TOOLS_COMMON_OPTIONS_H
#define KILN_TOOLS_COMMON_OPTIONS_H

#include "support/arena.h"
#include <kiln/runtime.h>

typedef LIST(const char *) Words;

// `name=value`, split at its first `=`.
typedef struct {
  const char *name, *value;
} Setting;

typedef LIST(Setting) Settings;

// Bits, so that the table can name a set of them.
typedef enum {
  COMMAND_CHECK = 1 << 0,
  COMMAND_COMPILE = 1 << 1,
  COMMAND_RUN = 1 << 2,
  COMMAND_BENCH = 1 << 3,
  COMMAND_EXPLAIN = 1 << 4,
  COMMAND_OPT = 1 << 5,
  COMMAND_LIST = 1 << 6,
  COMMAND_DEVICES = 1 << 7,
  COMMAND_KILN_RUN = 1 << 8,
  COMMAND_IMPORT = 1 << 12,
  COMMAND_RDU = 1 << 16,
  COMMAND_DB = 1 << 20,
  COMMAND_CERTIFY = 1 << 21,
  COMMAND_TUNE = 1 << 22,
} CommandId;

typedef struct Options Options;

typedef struct {
  CommandId id;
  const char *name;     // as typed: "kiln run"
  const char *operands; // for the usage line
  const char *summary, *example;
  bool (*run)(Arena *arena, const Options *options);
  bool (*check_usage)(Arena *arena, const Options *options); // rules of its own, or NULL
} Command;

typedef struct {
  const char *chip, *banking, *credits, *html, *sdf3, *baseline, *max_ii, *max_regression;
  Settings copies, depths;
  Words cuts;
  bool simulate;
} RduOptions;

// A zeroed field means that the option was not given.
struct Options {
  const Command *command;
  const char *file;
  RduOptions rdu;
  Words weights;
  const struct TensorFile *model_weights; // an ONNX model's own, once the driver has read it
  Settings arguments, defines;
  Words operands; // of `kiln db`, whose `file` is the verb
  const char *db, *kind, *domain, *mode, *pack, *report;
  int64_t older_than;
  bool all, strict, require_certified, certify, list;
  const char *tune, *measured, *tuned_for;
  double budget;
  int64_t candidates, shard[2];
  Words targets, gpus;
  Words cpus; // for `compile`, in place of `cpu`
  const char *triple, *depfile;
  const char *kernel, *cpu, *output, *emit, *out, *expect, *passes, *through;
  const char *route, *profile, *promotion, *save_profile, *trace;
  int64_t hot_opcode_threshold, hot_window_threshold, queue_len_threshold;
  int64_t threads, adapter, seed, repeat;
  bool json, random, check, bench, devices, trace_passes, verify, help, version;
};

// Parses the words after argv[0], runs the command, and gives the exit status.
int run_command(const Command *command, int argc, char **argv);
void print_version(const char *program);

// The back end that a `--target` names; KILN_BACKEND_BEST for "ref".
KilnBackend backend_named(const char *target);
// The last setting of that name, or NULL.
const Setting *find_setting(Settings settings, const char *name);
bool has_word(Words words, const char *word);

#endif
