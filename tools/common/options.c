#include "tools/common/options.h"

#include "support/spelling.h"
#include "tools/common/errors.h"
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The type of an option's field: bool, const char *, Words, Settings, int64_t, double or
// int64_t[2].
typedef enum { FLAG, WORD, WORDS, SETTINGS, COUNT, SECONDS, FRACTION } Form;

typedef struct {
  const char *name;
  const char *value; // what help calls it; a list such as "a|b" also limits it to those
  Form form;
  size_t field;
  unsigned commands;
  const char *help;
  char letter;
  int64_t least, most; // of a COUNT
} Option;

enum {
  LAUNCHING = COMMAND_RUN | COMMAND_BENCH | COMMAND_KILN_RUN | COMMAND_CERTIFY | COMMAND_TUNE,
  COMPILING = COMMAND_COMPILE | COMMAND_RUN | COMMAND_BENCH | COMMAND_EXPLAIN | COMMAND_OPT |
              COMMAND_CERTIFY | COMMAND_TUNE,
  READING = COMPILING | COMMAND_CHECK | COMMAND_LIST | COMMAND_RDU,
  REPORTING = LAUNCHING | COMMAND_CHECK | COMMAND_EXPLAIN | COMMAND_LIST | COMMAND_DEVICES,
  EVERY = READING | REPORTING | COMMAND_IMPORT | COMMAND_DB,
};

#define FIELD(form, name) form, offsetof(Options, name)

// Rows may share a name if no command takes both.
static const Option OPTIONS[] = {
    {"kernel", "NAME", FIELD(WORD, kernel), READING | LAUNCHING, .help = "work on this kernel"},
    {"define", "NAME=VALUE", FIELD(SETTINGS, defines), READING,
     "fix a size or a scalar input, or override a const or a type", .letter = 'D'},
    {"define", "NAME=VALUE", FIELD(SETTINGS, defines), COMMAND_KILN_RUN,
     "give a size that no input gives, or a scalar input", .letter = 'D'},
    {"target", "ref|cpu|vulkan|cuda", FIELD(WORDS, targets), COMMAND_RUN | COMMAND_BENCH,
     .help = "where to run (default cpu); ref is the interpreter"},
    {"target", "cpu|vulkan|cuda", FIELD(WORDS, targets), COMMAND_KILN_RUN,
     .help = "where to run (default cpu, or without CPU code the best GPU)"},
    {"target", "cpu|vulkan|cuda", FIELD(WORDS, targets), COMMAND_COMPILE,
     .help = "what to compile for (default cpu); may repeat"},
    {"target", "cpu|vulkan|cuda", FIELD(WORDS, targets),
     COMMAND_EXPLAIN | COMMAND_OPT | COMMAND_CERTIFY, .help = "what to compile for (default cpu)"},
    {"cpu", "NAME", FIELD(WORD, cpu), COMMAND_RUN | COMMAND_BENCH,
     .help = "the processor to compile for (default host)"},
    {"cpu", "NAME", FIELD(WORD, cpu), COMMAND_EXPLAIN | COMMAND_OPT,
     .help = "the processor, or host (default x86-64-v3 on x86)"},
    {"cpu", "NAME", FIELD(WORDS, cpus), COMMAND_COMPILE | COMMAND_CERTIFY,
     .help = "the processor, or host (default x86-64-v3 on x86); may repeat"},
    {"triple", "x86_64-linux-gnu|aarch64-linux-gnu", FIELD(WORD, triple),
     COMMAND_COMPILE | COMMAND_EXPLAIN | COMMAND_OPT | COMMAND_CERTIFY,
     .help = "the machine that will run the code (default x86_64-linux-gnu)"},
    {"depfile", "PATH", FIELD(WORD, depfile), COMMAND_COMPILE,
     .help = "also write the files that were read, as a rule for Make or Ninja"},
    {"gpu", "NAME", FIELD(WORDS, gpus), COMMAND_RUN | COMMAND_BENCH,
     .help = "the CUDA architecture (default: the device's); may repeat"},
    {"gpu", "NAME", FIELD(WORDS, gpus), COMMAND_COMPILE | COMMAND_CERTIFY,
     .help = "the CUDA architecture (default sm_80); may repeat"},
    {"gpu", "NAME", FIELD(WORDS, gpus), COMMAND_EXPLAIN | COMMAND_OPT,
     .help = "the CUDA architecture (default sm_80)"},
    {"output", "PATH", FIELD(WORD, output), COMMAND_COMPILE,
     "write PATH.h with PATH.o or PATH.so; other forms go to PATH itself", .letter = 'o'},
    {"output", "FILE", FIELD(WORD, output), COMMAND_IMPORT,
     "write the spec here and its weights beside it (default: print the spec)", .letter = 'o'},
    {"define", "NAME=VALUE", FIELD(SETTINGS, defines), COMMAND_IMPORT,
     "fix a named dimension, or make an input a constant", .letter = 'D'},
    {"emit", "obj|shared|ir|llvm|asm|ptx|spirv|spirv-asm", FIELD(WORD, emit), COMMAND_COMPILE,
     .help = "what to write (default obj); only the first two need -o"},
    {"passes", "A,B", FIELD(WORD, passes), COMMAND_OPT, .help = "run these passes, in this order"},
    {"through", "PASS", FIELD(WORD, through), COMMAND_OPT,
     .help = "first run the pipeline up to and including this pass"},
    {"route", "dispatch|interpreter|fused|auto", FIELD(WORD, route), COMPILING,
     .help = "how the stages reach the device (default auto)"},
    {"hot-opcode-threshold", "N", FIELD(COUNT, hot_opcode_threshold), COMPILING,
     "promote when a stage runs N times in a launch (default 8)", .least = 1, .most = INT64_MAX},
    {"hot-window-threshold", "N", FIELD(COUNT, hot_window_threshold), COMPILING,
     "promote when a loop's body runs N times (default 4)", .least = 1, .most = INT64_MAX},
    {"jit-queue-len-threshold", "N", FIELD(COUNT, queue_len_threshold), COMPILING,
     "promote when a launch runs N stages in all (default 4096)", .least = 1, .most = INT64_MAX},
    {"profile", "FILE", FIELD(WORD, profile), COMPILING,
     .help = "take the counts of loops with unknown bounds from this profile"},
    {"promotion", "FILE", FIELD(WORD, promotion), COMPILING,
     .help = "take the promotion evidence from this file, in place of counting"},
    {"save-profile", "FILE", FIELD(WORD, save_profile), COMMAND_RUN | COMMAND_BENCH,
     .help = "count the stages of a launch, and write a profile"},
    {"trace", "FILE", FIELD(WORD, trace), COMMAND_BENCH,
     .help = "write each worker's tasks and waits in the Chrome trace format"},
    {"adapter", "N", FIELD(COUNT, adapter), LAUNCHING,
     "the target's adapter with this number (default: its best)", .least = 1, .most = 1024},
    {"threads", "N", FIELD(COUNT, threads), LAUNCHING | COMMAND_COMPILE | COMMAND_EXPLAIN,
     "CPU threads of a launch (default: all); no effect on the code", .least = 1, .most = 1024},
    {"weights", "FILE", FIELD(WORDS, weights), LAUNCHING,
     .help = "take inputs by name from this safetensors file; may repeat"},
    {"random", NULL, FIELD(FLAG, random), LAUNCHING, .help = "fill the inputs that are not given"},
    {"seed", "N", FIELD(COUNT, seed), LAUNCHING, "the seed for --random (default 0)",
     .most = INT64_MAX},
    {"out", "DIR", FIELD(WORD, out), COMMAND_RUN | COMMAND_KILN_RUN,
     .help = "write each result and inout as DIR/NAME.npy"},
    {"check", NULL, FIELD(FLAG, check), COMMAND_RUN | COMMAND_BENCH,
     .help = "compare the outputs with the reference interpreter's"},
    {"expect", "DIR", FIELD(WORD, expect), COMMAND_KILN_RUN,
     .help = "compare each output with DIR/NAME.npy"},
    {"bench", NULL, FIELD(FLAG, bench), COMMAND_KILN_RUN, .help = "time warm launches"},
    {"repeat", "N", FIELD(COUNT, repeat), COMMAND_BENCH | COMMAND_KILN_RUN | COMMAND_CERTIFY,
     "take N timings (default: as many as fit in half a second)", .least = 1, .most = 1000000},
    {"devices", NULL, FIELD(FLAG, devices), COMMAND_KILN_RUN,
     .help = "list this machine's adapters, and run nothing"},
    {"db", "PATH", FIELD(WORD, db), COMMAND_DB | COMMAND_CERTIFY,
     .help = "the store (default $XDG_CACHE_HOME/kiln/store.db)"},
    {"db", "PATH", FIELD(WORD, db), COMMAND_COMPILE | COMMAND_EXPLAIN,
     .help = "use the evidence in this store (default: none)"},
    {"require-certified", NULL, FIELD(FLAG, require_certified), COMMAND_COMPILE,
     .help = "refuse code that has no certificate in the store, and embed those that match"},
    {"strict", NULL, FIELD(FLAG, strict), COMMAND_CERTIFY,
     .help = "fail if a target of @meta is missed"},
    {"pack", "DIR", FIELD(WORD, pack), COMMAND_CERTIFY,
     .help = "run nothing, and write what 'kiln-run DIR --certify' needs on another machine"},
    {"report", "FILE", FIELD(WORD, report), COMMAND_CERTIFY,
     .help = "run nothing, and certify from what that printed"},
    {"certify", NULL, FIELD(FLAG, certify), COMMAND_KILN_RUN,
     .help = "take a folder from 'kiln certify --pack' for LIB.so, and print a report"},
    {"list", NULL, FIELD(FLAG, list), COMMAND_KILN_RUN,
     .help = "list the library's kernels, and run nothing"},
    {"db", "PATH", FIELD(WORD, db), COMMAND_TUNE,
     .help = "the store (default $XDG_CACHE_HOME/kiln/store.db)"},
    {"db", "PATH", FIELD(WORD, db), COMMAND_RUN | COMMAND_BENCH,
     .help = "use the evidence in this store (default: none)"},
    {"report", "FILE", FIELD(WORD, measured), COMMAND_COMPILE | COMMAND_EXPLAIN,
     .help = "use the evidence in this report from 'kiln-run --tune'"},
    {"tuned-for", "NAME", FIELD(WORD, tuned_for),
     COMMAND_COMPILE | COMMAND_EXPLAIN | COMMAND_TUNE | COMMAND_CERTIFY,
     .help = "use the records of the adapter with NAME in its name, not this machine's"},
    {"target", "cpu|vulkan|cuda", FIELD(WORDS, targets), COMMAND_TUNE,
     .help = "what to tune for (default cpu)"},
    {"cpu", "NAME", FIELD(WORD, cpu), COMMAND_TUNE,
     .help = "the processor (default host, or with --pack x86-64-v3)"},
    {"gpu", "NAME", FIELD(WORDS, gpus), COMMAND_TUNE,
     .help = "the CUDA architecture (default: the device's, or with --pack sm_80)"},
    {"budget", "SECONDS", FIELD(SECONDS, budget), COMMAND_TUNE | COMMAND_KILN_RUN,
     .help = "tune for about this long at most (default 60)"},
    {"candidates", "N", FIELD(COUNT, candidates), COMMAND_TUNE,
     "try at most N new schedules (default: all, or with --pack 24)", .least = 1, .most = 10000},
    {"shard", "I/N", FIELD(FRACTION, shard), COMMAND_TUNE | COMMAND_KILN_RUN,
     .help = "tune only share I of N of the candidates"},
    {"pack", "LIB.so", FIELD(WORD, pack), COMMAND_TUNE,
     .help = "measure nothing, and write candidates for 'kiln-run --tune' on another machine"},
    {"report", "FILE", FIELD(WORD, report), COMMAND_TUNE,
     .help = "measure nothing, and import the report that that wrote"},
    {"tune", "FILE", FIELD(WORD, tune), COMMAND_KILN_RUN,
     .help = "measure a library from 'kiln tune --pack', and write this report"},
    {"kind", "calibration|certificate|cost|progress|schedule|withdrawal", FIELD(WORD, kind),
     COMMAND_DB, .help = "list, export or prune only records of this kind"},
    {"kernel", "NAME", FIELD(WORD, kernel), COMMAND_DB, .help = "only those of this kernel"},
    {"target", "cpu|vulkan|cuda", FIELD(WORDS, targets), COMMAND_DB,
     .help = "only those for this target"},
    {"older-than", "DAYS", FIELD(COUNT, older_than), COMMAND_DB,
     "prune old records too, besides those from other versions of the tools", .least = 1,
     .most = 100000},
    {"all", NULL, FIELD(FLAG, all), COMMAND_DB, .help = "prune current records too"},
    {"output", "PATH", FIELD(WORD, output), COMMAND_DB,
     "export to this file (default: standard output)", .letter = 'o'},
    {"domain", "NAME", FIELD(WORD, domain), COMMAND_LIST | COMMAND_KILN_RUN,
     .help = "list only kernels of this domain"},
    {"mode", "batch|ring", FIELD(WORD, mode), COMMAND_LIST | COMMAND_KILN_RUN,
     .help = "list only kernels of this mode"},
#include "tools/rdu/options.def"
    {"json", NULL, FIELD(FLAG, json), REPORTING | COMMAND_DB, .help = "report as JSON"},
    {"verify", NULL, FIELD(FLAG, verify), COMPILING,
     .help = "verify the IR after every pass, as KILN_VERIFY=1 does"},
    {"trace-passes", NULL, FIELD(FLAG, trace_passes), COMPILING,
     .help = "print the IR and the time after every pass, to standard error"},
    {"help", NULL, FIELD(FLAG, help), EVERY, "print this text", .letter = 'h'},
    {"version", NULL, FIELD(FLAG, version), EVERY, .help = "print the version"},
};

// getopt_long gives back a row's letter, or else FIRST_ROW plus its position.
enum { ROWS = COUNT_OF(OPTIONS), OPERAND = 1, FIRST_ROW = 256, HELP_COLUMN = 26 };

KilnBackend backend_named(const char *target) {
  for (KilnBackend backend = KILN_BACKEND_CPU; backend <= KILN_BACKEND_CUDA; backend++)
    if (!strcmp(target, kiln_backend_name(backend))) return backend;
  return KILN_BACKEND_BEST;
}

const Setting *find_setting(Settings settings, const char *name) {
  for (int n = settings.count - 1; n >= 0; n--)
    if (!strcmp(settings.items[n].name, name)) return &settings.items[n];
  return NULL;
}

bool has_word(Words words, const char *word) {
  FOR_EACH (item, words) {
    if (!strcmp(*item, word)) return true;
  }
  return false;
}

void print_version(const char *program) {
  printf("%.*s %s\n", (int)strcspn(program, " "), program, KILN_VERSION);
}

static void print_help(const Command *command) {
  printf("usage: %s%s%s [OPTIONS]\n\n%s\n\n", command->name, *command->operands ? " " : "",
         command->operands, command->summary);
  if (command->id & LAUNCHING)
    puts("ARGS give the inputs by name: rate=0.5, 'x=[[1,2],[3,4]]' or x=file.npy.\n");
  for (const Option *option = OPTIONS; option < OPTIONS + ROWS; option++) {
    if (!(option->commands & command->id)) continue;
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
    width += printf("--%s", option->name);
    if (option->value) width += printf(" %s", option->value);
    if (width >= HELP_COLUMN) putchar('\n');
    printf("%*s%s\n", HELP_COLUMN - (width < HELP_COLUMN ? width : 0), "", option->help);
  }
  printf("\nexample: %s\n", command->example);
}

static bool add_setting(Arena *arena, Settings *settings, const char *text) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text) return fail_with("expected NAME=VALUE, but got '%s'", text);
  PUSH(arena, *settings,
       (Setting){arena_strndup(arena, text, (size_t)(equals - text)), equals + 1});
  return true;
}

static bool set_count(const Option *option, const char *text, int64_t *count) {
  char *end;
  errno = 0;
  *count = strtoll(text, &end, 10);
  if (!errno && !*end && *count >= option->least && *count <= option->most) return true;
  return fail_with("--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                   option->name, option->least, option->most, text);
}

static bool set_seconds(const Option *option, const char *text, double *seconds) {
  char *end;
  *seconds = strtod(text, &end);
  return (!*end && *seconds > 0 && *seconds < 1e9) ||
         fail_with("--%s takes a positive number of seconds, not '%s'", option->name, text);
}

// Job runners count from 0 or from 1, so 0/N is taken too, and means N/N.
static bool set_fraction(const Option *option, const char *text, int64_t *parts) {
  char *end;
  parts[0] = strtoll(text, &end, 10);
  parts[1] = end != text && *end == '/' ? strtoll(end + 1, &end, 10) : 0;
  return (!*end && parts[0] >= 0 && parts[0] <= parts[1] && parts[1] > 0) ||
         fail_with("--%s takes I/N, with I from 1 to N, not '%s'", option->name, text);
}

static bool is_allowed(Arena *arena, const char *choices, const char *text) {
  if (!strchr(choices, '|')) return true;
  return !strchr(text, '|') &&
         strstr(arena_printf(arena, "|%s|", choices), arena_printf(arena, "|%s|", text));
}

static bool set_option(Arena *arena, Options *options, const Option *option, const char *text) {
  void *field = (char *)options + option->field;
  if (option->form == FLAG) return *(bool *)field = true;
  if (!*text) return fail_with("--%s needs a value", option->name);
  if (!is_allowed(arena, option->value, text)) {
    fail_with("--%s takes one of %s, not '%s'", option->name, option->value, text);
    return suggest_among(arena, text, option->value);
  }
  if (option->form == COUNT) return set_count(option, text, field);
  if (option->form == SECONDS) return set_seconds(option, text, field);
  if (option->form == FRACTION) return set_fraction(option, text, field);
  if (option->form == SETTINGS) return add_setting(arena, field, text);
  if (option->form == WORD)
    *(const char **)field = text;
  else if (!has_word(*(Words *)field, text))
    PUSH(arena, *(Words *)field, text);
  return true;
}

static bool add_operand(Arena *arena, Options *options, const char *text) {
  if (!options->file && options->command->id != COMMAND_DEVICES) {
    options->file = text;
    return true;
  }
  if (options->command->id & LAUNCHING) return add_setting(arena, &options->arguments, text);
  if (options->command->id != COMMAND_DB) return fail_with("unexpected argument '%s'", text);
  PUSH(arena, options->operands, text);
  return true;
}

static const Option *option_for(const Command *command, int code) {
  if (code >= FIRST_ROW) return &OPTIONS[code - FIRST_ROW];
  for (const Option *option = OPTIONS; option < OPTIONS + ROWS; option++)
    if (option->letter == code && option->commands & command->id) return option;
  return NULL;
}

// Fills in the two tables that getopt_long reads, which start as zeros.
static void describe_for_getopt(const Command *command, struct option *names, char *letters) {
  *letters++ = '-'; // operands come back in order
  *letters++ = ':'; // a missing value is told from an unknown option
  for (int row = 0; row < ROWS; row++) {
    const Option *option = &OPTIONS[row];
    if (!(option->commands & command->id)) continue;
    int takes = option->form == FLAG ? no_argument : required_argument;
    *names++ = (struct option){option->name, takes, NULL, FIRST_ROW + row};
    if (option->letter) *letters++ = option->letter;
    if (option->letter && option->form != FLAG) *letters++ = ':';
  }
}

// getopt_long takes any unique prefix, but a prefix that works today would break with a new option.
static bool is_abbreviated(const Option *option, const char *word) {
  return !strncmp(word, "--", 2) && strcspn(word + 2, "=") != strlen(option->name);
}

static bool refuse_option(Arena *arena, const Command *command, const char *word) {
  fail_with("'%s' has no option '%s'", command->name, word);
  const char *name = word + strspn(word, "-");
  Spelling spelling = {.typed = arena_strndup(arena, name, strcspn(name, "="))};
  for (const Option *option = OPTIONS; option < OPTIONS + ROWS; option++) {
    if (!(option->commands & command->id)) continue;
    if (name == word + 1 && !strcmp(option->name, spelling.typed))
      return suggest("did you mean '--%s'?", option->name);
    offer_spelling(&spelling, option->name);
  }
  return spelling.meant && suggest("did you mean '--%s'?", spelling.meant);
}

static bool read_words(Arena *arena, Options *options, int argc, char **argv) {
  struct option names[ROWS + 1] = {0};
  char letters[2 * ROWS + 3] = "";
  describe_for_getopt(options->command, names, letters);
  for (;;) {
    const char *word = argv[optind];
    int code = getopt_long(argc, argv, letters, names, NULL);
    if (code == -1) break;
    if (code == ':') return fail_with("%s needs a value", word);
    if (code == OPERAND) {
      if (!add_operand(arena, options, optarg)) return false;
      continue;
    }
    const Option *option = option_for(options->command, code);
    if (!option || is_abbreviated(option, word))
      return refuse_option(arena, options->command, word);
    if (!set_option(arena, options, option, optarg)) return false;
  }
  for (; optind < argc; optind++)
    if (!add_operand(arena, options, argv[optind])) return false;
  return true;
}

// The target that an `--emit` form needs, or NULL if any will do.
static const char *target_for_form(const char *form) {
  if (!strcmp(form, "ptx")) return "cuda";
  return !strncmp(form, "spirv", strlen("spirv")) ? "vulkan" : NULL;
}

static bool check_emit(Arena *arena, Options *options) {
  if (!options->emit) options->emit = "obj";
  if (!options->output && is_allowed(arena, "obj|shared", options->emit))
    return fail_with("--emit %s needs -o PATH", options->emit);
  if (options->depfile && !options->output) return fail_with("--depfile needs -o PATH");
  if (options->require_certified && !strcmp(options->emit, "ir"))
    return fail_with("--emit ir makes no code for --require-certified to check");
  const char *needed = target_for_form(options->emit);
  if (!needed) return true;
  if (options->targets.count && !has_word(options->targets, needed))
    return fail_with("--emit %s needs --target %s", options->emit, needed);
  options->targets.count = 0;
  PUSH(arena, options->targets, needed);
  return true;
}

static bool check_db(Arena *arena, const Options *options) {
  const char *verb = options->file, *verbs = "list|prune|merge|export|import";
  if (!verb || !is_allowed(arena, verbs, verb))
    return fail_with("'kiln db' needs one of %s", verbs);
  bool exports = !strcmp(verb, "export"), adds = is_allowed(arena, "merge|import", verb);
  if (adds && !options->operands.count) return fail_with("'kiln db %s' needs a file", verb);
  if (!adds && options->operands.count > (exports && !options->output))
    return fail_with("unexpected argument '%s'",
                     options->operands.items[options->operands.count - 1]);
  if (adds && (options->kind || options->kernel || options->targets.count))
    return fail_with("'kiln db %s' takes every record, and no filter", verb);
  if (options->output && !exports) return fail_with("-o is for 'kiln db export'");
  return !(options->all || options->older_than) || !strcmp(verb, "prune") ||
         fail_with("--all and --older-than are for 'kiln db prune'");
}

static bool check_together(Arena *arena, Options *options) {
  const Command *command = options->command;
  if (command->id == COMMAND_DB) return check_db(arena, options);
  if (command->id == COMMAND_DEVICES || options->devices)
    return !options->file || fail_with("--devices takes no file");
  if (command->id == COMMAND_TUNE && options->report && !options->pack && !options->file)
    return true;
  if (command->id == COMMAND_KILN_RUN && !options->tune && (options->budget || options->shard[1]))
    return fail_with("--budget and --shard need --tune");
  if (!options->file) return fail_with("'%s' needs a file", command->name);
  if (command->check_usage && !command->check_usage(arena, options)) return false;
  if (command->id == COMMAND_COMPILE && !check_emit(arena, options)) return false;
  if (command->id != COMMAND_COMPILE && options->targets.count > 1)
    return fail_with("'%s' takes one --target", command->name);
  if (command->id & (COMMAND_EXPLAIN | COMMAND_OPT | COMMAND_TUNE) && options->gpus.count > 1)
    return fail_with("'%s' takes one --gpu", command->name);
  if (options->gpus.count && !has_word(options->targets, "cuda"))
    return fail_with("--gpu needs --target cuda");
  if ((options->trace || options->save_profile) && has_word(options->targets, "ref"))
    return fail_with("--%s needs compiled code, and --target ref has none",
                     options->trace ? "trace" : "save-profile");
  if (options->adapter && !options->targets.count && !options->certify && !options->tune)
    return fail_with("--adapter needs --target");
  if (command->id == COMMAND_CERTIFY && options->pack && options->report)
    return fail_with("give --pack or --report, and not both");
  if (options->certify && (options->arguments.count || options->defines.count))
    return fail_with("--certify takes its inputs from the folder");
  options->bench |= options->certify || command->id & (COMMAND_BENCH | COMMAND_CERTIFY);
  return !options->repeat || options->bench || fail_with("--repeat needs --bench");
}

static int run_in(Arena *arena, const Command *command, int argc, char **argv) {
  Options options = {.command = command};
  if (!read_words(arena, &options, argc, argv) ||
      !(options.help || options.version || check_together(arena, &options))) {
    suggest("'%s --help' lists the options", command->name);
    return EXIT_USAGE;
  }
  if (options.help)
    print_help(command);
  else if (options.version)
    print_version(command->name);
  return exit_status(options.help || options.version || command->run(arena, &options));
}

int run_command(const Command *command, int argc, char **argv) {
  signal(SIGXFSZ,
         SIG_IGN); // a file that outgrows its limit is then an error that we clean up after
  Arena arena = {0};
  int status = run_in(&arena, command, argc, argv);
  arena_free(&arena);
  return status;
}
