// `kiln`: finds the command that the first word names, and runs it on a thread with a large stack,
// since the compiler recurses as deeply as expressions nest.
#include "tools/commands.h"
#include "tools/common/devices.h"
#include "tools/common/errors.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { STACK_BYTES = 512 << 20 };

static const Command COMMANDS[] = {
    {COMMAND_CHECK, "kiln check", "FILE", "Checks a spec, and reports its errors.",
     "kiln check softmax.kiln", check_command},
    {COMMAND_COMPILE, "kiln compile", "FILE",
     "Compiles a spec's kernels to an object or a shared library, with a C header.",
     "kiln compile softmax.kiln --target cpu --target vulkan -o out/softmax", compile_command,
     check_compile_usage},
    {COMMAND_RUN, "kiln run", "FILE [ARGS]",
     "Compiles and launches a kernel, and prints its results.",
     "kiln run softmax.kiln 'x=[[1,2],[3,5]]' --check", launch_command},
    {COMMAND_BENCH, "kiln bench", "FILE [ARGS]", "Times warm launches of a kernel.",
     "kiln bench softmax.kiln --random -D M=8192 -D N=1024", launch_command},
    {COMMAND_EXPLAIN, "kiln explain", "FILE",
     "Shows a kernel's stages, their modeled costs, and what was or was not fused.",
     "kiln explain softmax.kiln --target cuda", explain_command},
    {COMMAND_TUNE, "kiln tune", "FILE [ARGS]",
     "Searches for a faster schedule, checks it, and stores it for builds with --db.",
     "kiln tune softmax.kiln -D M=8192 -D N=1024 --budget 20 --db tuned.db", tune_command},
    {COMMAND_CERTIFY, "kiln certify", "FILE [ARGS]",
     "Checks and times a kernel on one adapter, and stores a certificate.",
     "kiln certify softmax.kiln -D M=64 -D N=1000 --db evidence.db", certify_command,
     check_certify_usage},
    {COMMAND_DB, "kiln db", "list|prune|merge|export|import [FILES]",
     "Manages the store of measurements, tuned schedules and certificates.",
     "kiln db export -o evidence.jsonl", db_command, check_db_usage},
    {COMMAND_IMPORT, "kiln import", "MODEL.onnx",
     "Turns an ONNX model into a spec and its weights.",
     "kiln import model.onnx -D batch_size=1 -o model.kiln", import_command},
    {COMMAND_RDU, "kiln rdu", "FILE",
     "Maps a kernel onto a reconfigurable dataflow chip, and reports modeled figures.",
     "kiln rdu softmax.kiln -D M=8192 -D N=1024 --chip sn40l --html softmax.html", rdu_command,
     check_rdu_usage},
    {COMMAND_OPT, "kiln opt", "FILE", "Runs passes on IR text or a spec, and prints the IR.",
     "kiln opt case.kir --passes expand-arithmetic --target vulkan", opt_command},
    {COMMAND_LIST, "kiln list", "FILE", "Lists a spec's kernels, with their metadata.",
     "kiln list softmax.kiln --json", list_command},
    {COMMAND_DEVICES, "kiln devices", "", "Lists the adapters that kernels can run on.",
     "kiln devices --json", list_devices},
};

static const char *verb_of(const Command *command) { return command->name + strlen("kiln "); }

static void print_overview(FILE *out) {
  fputs("usage: kiln COMMAND [OPTIONS]\n\n"
        "Kiln compiles kernels written in index notation, for CPUs and GPUs.\n\n",
        out);
  for (int n = 0; n < COUNT_OF(COMMANDS); n++)
    fprintf(out, "  %-9s %s\n", verb_of(&COMMANDS[n]), COMMANDS[n].summary);
  fputs(
      "\n'kiln COMMAND --help' lists a command's options, and 'kiln --version' gives the version.\n"
      "\nexample: kiln run softmax.kiln 'x=[[1,2],[3,5]]'\n",
      out);
}

static void suggest_command(const char *typed) {
  Arena arena = {0};
  const char *names = "--help --version";
  for (int n = 0; n < COUNT_OF(COMMANDS); n++)
    names = arena_printf(&arena, "%s %s", verb_of(&COMMANDS[n]), names);
  suggest_among(&arena, typed, names);
  arena_free(&arena);
}

typedef struct {
  const Command *command;
  int argc;
  char **argv;
  int status;
} Invocation;

static void *invoke(void *context) {
  Invocation *invocation = context;
  invocation->status = run_command(invocation->command, invocation->argc, invocation->argv);
  return NULL;
}

static int invoke_on_large_stack(Invocation invocation) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int error = pthread_create(&thread, &attributes, invoke, &invocation);
  pthread_attr_destroy(&attributes);
  if (error)
    return exit_status(fail_with("cannot start the compiler with a stack of %d MiB: %s",
                                 STACK_BYTES >> 20, strerror(error)));
  pthread_join(thread, NULL);
  return invocation.status;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    print_overview(stderr);
    return EXIT_USAGE;
  }
  for (int n = 0; n < COUNT_OF(COMMANDS); n++)
    if (!strcmp(argv[1], verb_of(&COMMANDS[n])))
      return invoke_on_large_stack((Invocation){&COMMANDS[n], argc - 1, argv + 1, EXIT_FAILURE});
  if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
    print_overview(stdout);
  } else if (!strcmp(argv[1], "--version")) {
    print_version("kiln");
  } else {
    fail_with("'%s' is not a command of kiln", argv[1]);
    suggest_command(argv[1]);
    suggest("'kiln --help' lists them");
    return EXIT_USAGE;
  }
  return exit_status(true);
}
