// Lets one process run many commands, so that LLVM is loaded and a GPU is opened only once. With no
// arguments, each line of standard input is a value for KILN_SCHEDULE, which may be empty, and then
// a command's arguments, all separated by tabs. A line "@status N" follows each command's output.

#include "test/fuzz/wrap.h"
#include "tools/common/devices.h"
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

// A command that passes either limit has hung, and the signal ends the process.
enum { PROCESSOR_SECONDS = 120, WALL_SECONDS = 3600, MAX_WORDS = 256 };

int main(int argc, char **argv);
WRAP(main);
WRAP(open_context);
WRAP(kiln_context_destroy);

// The wrappers have no other way to share it.
static KilnContext *gpus[KILN_BACKEND_CUDA + 1];

KilnContext *WRAPPER(open_context)(KilnBackend backend, const Options *options) {
  if (backend < KILN_BACKEND_VULKAN) return REAL(open_context)(backend, options);
  if (!gpus[backend]) gpus[backend] = REAL(open_context)(backend, options);
  return gpus[backend];
}

void WRAPPER(kiln_context_destroy)(KilnContext *context) {
  if (context != gpus[KILN_BACKEND_VULKAN] && context != gpus[KILN_BACKEND_CUDA])
    REAL(kiln_context_destroy)(context);
}

static int run_line(char *program, char *line) {
  line[strcspn(line, "\n")] = '\0';
  const char *schedule = strsep(&line, "\t");
  if (*schedule)
    setenv("KILN_SCHEDULE", schedule, 1);
  else
    unsetenv("KILN_SCHEDULE");
  char *words[MAX_WORDS + 1] = {program};
  int count = 1;
  while (line && count < MAX_WORDS) words[count++] = strsep(&line, "\t");
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = PROCESSOR_SECONDS}, NULL);
  alarm(WALL_SECONDS);
  optind = 1;
  return REAL(main)(count, words);
}

static int run_lines(char *program) {
  char *line = NULL;
  size_t room = 0;
  while (getline(&line, &room, stdin) > 0) {
    printf("\n@status %d\n", run_line(program, line));
    fflush(stdout);
    alarm(0);
  }
  free(line);
  return EXIT_SUCCESS;
}

int WRAPPER(main)(int argc, char **argv) {
  int status = argc > 1 ? REAL(main)(argc, argv) : run_lines(argv[0]);
  for (int n = 0; n < COUNT_OF(gpus); n++) REAL(kiln_context_destroy)(gpus[n]);
  return status;
}
