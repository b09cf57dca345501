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

static const Option OPTIONS[] = {
#include "tools/common/options.def"
};

// getopt_long gives back a row's letter, or else FIRST_ROW plus its position.
enum { ROWS = COUNT_OF(OPTIONS), OPERAND = 1, FIRST_ROW = 256, HELP_COLUMN = 26 };

KilnBackend backend_named(const char *target) {
  for (KilnBackend backend = KILN_BACKEND_CPU; backend <= KILN_BACKEND_CUDA; backend++)
    if (!strcmp(target, kiln_backend_name(backend))) return backend;
  return KILN_BACKEND_BEST;
}

KilnBackend chosen_backend(const Options *options) {
  return options->targets.count ? backend_named(options->targets.items[0]) : KILN_BACKEND_CPU;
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

// What a command line has given for one option.
typedef struct {
  const char *last;
  bool differs; // from an earlier value
} Given;

static void note_value(Given *given, const Option *option, const char *text) {
  if (option->form == FLAG || option->form == WORDS || option->form == SETTINGS) return;
  given->differs |= given->last && strcmp(given->last, text) != 0;
  given->last = text;
}

// It is no error, since a script may override its own defaults.
static void warn_of_overridden(const Given *given) {
  for (int row = 0; row < ROWS; row++)
    if (given[row].differs)
      warn_that("--%s takes one value, so only the last, '%s', is used", OPTIONS[row].name,
                given[row].last);
}

static bool read_words(Arena *arena, Options *options, int argc, char **argv) {
  struct option names[ROWS + 1] = {0};
  char letters[2 * ROWS + 3] = "";
  Given given[ROWS] = {0};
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
    note_value(&given[option - OPTIONS], option, optarg);
  }
  warn_of_overridden(given);
  for (; optind < argc; optind++)
    if (!add_operand(arena, options, argv[optind])) return false;
  return true;
}

// The rules that several commands share.
static bool check_together(const Options *options) {
  const Command *command = options->command;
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
  return !options->repeat || options->bench || fail_with("--repeat needs --bench");
}

static bool check_usage(Arena *arena, Options *options) {
  const Command *command = options->command;
  if (command->id == COMMAND_DB) return command->check_usage(arena, options);
  if (command->id == COMMAND_DEVICES || options->devices)
    return !options->file || fail_with("--devices takes no file");
  if (command->id == COMMAND_TUNE && options->report && !options->pack && !options->file)
    return true;
  if (!options->file) return fail_with("'%s' needs a file", command->name);
  options->bench |= options->certify || command->id & (COMMAND_BENCH | COMMAND_CERTIFY);
  return (!command->check_usage || command->check_usage(arena, options)) && check_together(options);
}

// ARGS are left out, and so is a profile that is to be saved again: a run may update those.
static void list_inputs(Arena *arena, Options *options) {
  const char *paths[] = {options->db,
                         options->measured,
                         options->report,
                         options->promotion,
                         options->save_profile ? NULL : options->profile,
                         options->rdu.chip,
                         options->rdu.baseline};
  for (int n = 0; n < COUNT_OF(paths); n++)
    if (paths[n]) PUSH(arena, options->inputs, paths[n]);
  FOR_EACH (path, options->weights) PUSH(arena, options->inputs, *path);
}

static int run_in(Arena *arena, const Command *command, int argc, char **argv) {
  Options options = {.command = command};
  if (!read_words(arena, &options, argc, argv) ||
      !(options.help || options.version || check_usage(arena, &options))) {
    suggest("'%s --help' lists the options", command->name);
    return EXIT_USAGE;
  }
  list_inputs(arena, &options);
  if (options.help)
    print_help(command);
  else if (options.version)
    print_version(command->name);
  return exit_status(options.help || options.version || command->run(arena, &options));
}

int run_command(const Command *command, int argc, char **argv) {
  // A file that outgrows its limit is then an error that we clean up after.
  signal(SIGXFSZ, SIG_IGN);
  Arena arena = {0};
  int status = run_in(&arena, command, argc, argv);
  arena_free(&arena);
  return status;
}
