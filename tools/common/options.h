// The command lines of `kiln` and `kiln-run`. The table in options.def says what each option is and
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
  COMMAND_IMPORT = 1 << 9,
  COMMAND_RDU = 1 << 10,
  COMMAND_DB = 1 << 11,
  COMMAND_CERTIFY = 1 << 12,
  COMMAND_TUNE = 1 << 13,
} CommandId;

typedef struct Options Options;

typedef struct {
  CommandId id;
  const char *name;     // as typed: "kiln run"
  const char *operands; // for the usage line
  const char *summary, *example;
  bool (*run)(Arena *arena, const Options *options);
  // Rules of its own, or NULL. It may fill in what the options imply.
  bool (*check_usage)(Arena *arena, Options *options);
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
  Settings arguments;
  Words operands; // of `kiln db`, whose `file` is the verb
  // The files that the command reads, which no output may replace, and which a depfile names. The
  // parser lists those that options name, and the driver puts the spec's own before them.
  Words inputs;
  const struct TensorFile *model_weights; // an ONNX model's own, once the driver has read it

  // The kernel and the target.
  const char *kernel, *cpu, *triple;
  Settings defines;
  Words targets, gpus;
  Words cpus; // for `compile` and `certify`, in place of `cpu`

  // What to write.
  const char *output, *emit, *depfile, *passes, *through;

  // Routes.
  const char *route, *profile, *promotion, *save_profile, *trace;
  int64_t hot_opcode_threshold, hot_window_threshold, queue_len_threshold;

  // Launching.
  int64_t adapter, threads, seed, repeat;
  Words weights;
  const char *out, *expect;
  bool random, check, bench;

  // Certificates and tuning.
  const char *db, *tuned_for, *pack, *report, *tune;
  const char *measured; // a report from `kiln-run --tune` that serves as evidence
  bool require_certified, strict, certify;
  double budget;
  int64_t candidates, shard[2];

  // `kiln db`, and listing.
  const char *kind, *domain, *mode;
  int64_t older_than;
  bool all, devices, list;

  RduOptions rdu;
  bool json, verify, trace_passes, help, version;
};

// Parses the words after argv[0], runs the command, and gives the exit status.
int run_command(const Command *command, int argc, char **argv);
void print_version(const char *program);

// The back end that a `--target` names; KILN_BACKEND_BEST for "ref".
KilnBackend backend_named(const char *target);
// That of the first `--target`, or else the CPU.
KilnBackend chosen_backend(const Options *options);
// The last setting of that name, or NULL.
const Setting *find_setting(Settings settings, const char *name);
bool has_word(Words words, const char *word);

#endif
