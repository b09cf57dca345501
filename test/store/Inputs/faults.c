// Preloaded into `kiln`, this makes the disk fail at one exact step. FAULT_AT counts the writes,
// syncs and unlinks that succeed. Then FAULT=kill ends the process by SIGKILL, and FAULT=full has
// every later write refused for lack of space.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_failed(void) {
  static long steps;
  const char *fault = getenv("FAULT"), *at = getenv("FAULT_AT");
  if (!fault || !at || steps++ < strtol(at, NULL, 10)) return false;
  if (!strcmp(fault, "kill")) raise(SIGKILL);
  return true;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) {
  if (!has_failed()) return syscall(SYS_pwrite64, fd, buf, n, offset);
  errno = ENOSPC;
  return -1;
}

// Only the process fails here, and not the machine, so nothing need reach the disk.
int fdatasync(int fildes) {
  (void)fildes;
  has_failed();
  return 0;
}

int fsync(int fd) { return fdatasync(fd); }

int unlink(const char *name) {
  has_failed();
  return (int)syscall(SYS_unlinkat, AT_FDCWD, name, 0);
}
