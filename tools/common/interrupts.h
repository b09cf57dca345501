// Removes unfinished files when the process ends early: by a signal such as SIGINT or SIGTERM, by
// `abort`, or by `exit`. The process still dies of the same signal. Only the thread that runs the
// command may make these calls.
#ifndef KILN_TOOLS_COMMON_INTERRUPTS_H
#define KILN_TOOLS_COMMON_INTERRUPTS_H

#include <signal.h>

// Puts off interrupts until `allow_interrupts`, which takes what this gave.
sigset_t hold_interrupts(void);
void allow_interrupts(sigset_t before);

typedef struct Unfinished {
  const char *path;
  struct Unfinished *next, *previous;
} Unfinished;

// Call both with interrupts held. The record must last from the first call to the second.
void remove_if_interrupted(Unfinished *file);
void forget_unfinished(Unfinished *file);

// Runs a program that writes an unfinished file. An interrupt stops it and its children first, or
// they would make the file again. Gives 0 and its wait status, or an error number.
int run_writer(const char *const *words, int *status);

#endif
