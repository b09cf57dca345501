// Any thread may get a signal, so the handler passes it on to the command's thread. That one
// changes the list only with the signals blocked, and so the handler always finds it whole.
#include "tools/common/interrupts.h"

#include "support/arena.h"
#include <errno.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const int INTERRUPTS[] = {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGPIPE, SIGTERM, SIGXCPU};

// A handler takes no context, so this has to be a variable of the file.
static struct {
  pid_t process, thread; // of the command; a forked child has no files of its own
  pid_t writer;          // the leader of a process group, or zero
  Unfinished *files;
} watch;

static sigset_t interrupt_set(void) {
  sigset_t set;
  sigemptyset(&set);
  for (int n = 0; n < COUNT_OF(INTERRUPTS); n++) sigaddset(&set, INTERRUPTS[n]);
  return set;
}

static void remove_files(void) {
  if (getpid() != watch.process) return;
  if (watch.writer && !kill(-watch.writer, SIGTERM) && !kill(-watch.writer, SIGCONT))
    waitpid(watch.writer, NULL, 0);
  for (const Unfinished *file = watch.files; file; file = file->next) unlink(file->path);
}

static void on_interrupt(int number) {
  int error = errno;
  bool is_elsewhere = getpid() == watch.process && gettid() != watch.thread;
  if (!is_elsewhere || tgkill(watch.process, watch.thread, number)) {
    remove_files();
    signal(number, SIG_DFL);
    raise(number);
  }
  errno = error;
}

// A signal that is ignored, as under `nohup`, stays so.
static void start_watching(void) {
  watch.process = getpid();
  watch.thread = gettid();
  atexit(remove_files);
  struct sigaction ours = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, theirs;
  ours.sa_mask = interrupt_set();
  for (int n = 0; n < COUNT_OF(INTERRUPTS); n++)
    if (!sigaction(INTERRUPTS[n], NULL, &theirs) && theirs.sa_handler == SIG_DFL)
      sigaction(INTERRUPTS[n], &ours, NULL);
}

sigset_t hold_interrupts(void) {
  if (!watch.process) start_watching();
  sigset_t set = interrupt_set(), before;
  pthread_sigmask(SIG_BLOCK, &set, &before);
  return before;
}

void allow_interrupts(sigset_t before) { pthread_sigmask(SIG_SETMASK, &before, NULL); }

void remove_if_interrupted(Unfinished *file) {
  *file = (Unfinished){file->path, .next = watch.files};
  if (file->next) file->next->previous = file;
  watch.files = file;
}

void forget_unfinished(Unfinished *file) {
  if (file->next) file->next->previous = file->previous;
  *(file->previous ? &file->previous->next : &watch.files) = file->next;
}

int run_writer(const char *const *words, int *status) {
  sigset_t before = hold_interrupts();
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  sigset_t blocked = before; // outside the terminal's group, its messages must not stop it
  sigaddset(&blocked, SIGTTOU);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  pid_t child;
  int error = posix_spawnp(&child, words[0], NULL, &attributes, (char *const *)words, environ);
  posix_spawnattr_destroy(&attributes);
  if (!error) watch.writer = child;
  allow_interrupts(before);
  if (!error && waitpid(child, status, 0) != child) error = errno;
  watch.writer = 0;
  return error;
}
