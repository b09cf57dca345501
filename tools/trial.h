// A second form of the entry kernel, compiled for the device that a launcher uses and run on its
// inputs, with outputs of its own. Parity, profiles and timelines each come from one.
#ifndef KILN_TOOLS_TRIAL_H
#define KILN_TOOLS_TRIAL_H

#include "tools/common/launcher.h"
#include "tools/driver.h"

// What a trial is like: the kernel is the driver's entry, and the launcher need not be open.
typedef struct {
  Driver *driver;
  Targets targets;
  const Launcher *launcher;
} Original;

typedef struct {
  Variants variants;
  LlvmJit *jit;
  Values values;
  Launcher launcher;
} Trial;

// The trial must not move. Returns false after reporting an error. Call `close_trial` either way.
bool open_trial(const Original *original, Route route, bool records_timeline, Trial *trial);
// Accepts a zeroed trial.
void close_trial(Trial *trial);

#endif
