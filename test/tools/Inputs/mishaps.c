// Preloaded into a command, this spoils one step of writing its files. The steps are opening a file
// to write, closing it, waiting for the linker, and renaming. MISHAP_AT counts those that go well.
// MISHAP is a signal's number, "abort", "exit", or "full" for a disk that has no room from then on.
// When it has come to pass, the file that MISHAP_MARK names is there.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static pid_t command;
static long steps_left;
static const char *mishap, *mark;
static bool is_output[1024]; // by file descriptor

__attribute__((constructor)) static void start(void) {
  command = getpid();
  mishap = getenv("MISHAP");
  mark = getenv("MISHAP_MARK");
  const char *at = getenv("MISHAP_AT");
  steps_left = at ? strtol(at, NULL, 10) : 0;
  unsetenv("LD_PRELOAD");
}

// Any thread may get the signal, so this one waits for it, unless it has put it off.
static void interrupt(int number) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  kill(command, number);
  for (sigset_t pending; sigismember(&blocked, number); usleep(100))
    if (!sigpending(&pending) && sigismember(&pending, number)) return;
  for (;;) pause();
}

// Gives whether the disk is full.
static bool take_step(void) {
  bool is_full = !strcmp(mishap, "full");
  if (getpid() != command || steps_left-- > 0 || (steps_left < -1 && !is_full)) return false;
  close(creat(mark, 0666));
  if (!strcmp(mishap, "abort")) abort();
  if (!strcmp(mishap, "exit")) exit(1);
  if (!is_full) interrupt((int)strtol(mishap, NULL, 10));
  return is_full;
}

static void fill_disk_under(FILE *file) {
  int full = open("/dev/full", O_WRONLY);
  dup2(full, fileno(file));
  close(full);
}

FILE *fopen(const char *filename, const char *modes) {
  FILE *file = REAL(fopen)(filename, modes);
  if (!file || *modes != 'w' || !strncmp(filename, "/dev/", strlen("/dev/"))) return file;
  is_output[fileno(file)] = true;
  bool ends_process = !strcmp(mishap, "abort") || !strcmp(mishap, "exit"); // which no open does
  if (!ends_process && take_step()) fill_disk_under(file);
  return file;
}

int fclose(FILE *stream) {
  int descriptor = fileno(stream);
  bool is_ours = descriptor >= 0 && is_output[descriptor], is_full = is_ours && take_step();
  if (is_ours) is_output[descriptor] = false;
  int result = REAL(fclose)(stream);
  if (is_full) errno = ENOSPC;
  return is_full ? EOF : result;
}

static bool is_signal(void) { return strtol(mishap, NULL, 10) > 0; }

pid_t waitpid(pid_t pid, int *stat_loc, int options) {
  if (is_signal()) take_step();
  return REAL(waitpid)(pid, stat_loc, options);
}

int rename(const char *old, const char *new) {
  if (is_signal()) take_step();
  return REAL(rename)(old, new);
}
