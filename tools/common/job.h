// What `kiln run`, `kiln bench` and `kiln-run` all do once they have a kernel and its arguments:
// launch it, check it, time it, write its results, and report.
#ifndef KILN_TOOLS_COMMON_JOB_H
#define KILN_TOOLS_COMMON_JOB_H

#include "tools/common/json.h"
#include "tools/common/launcher.h"
#include "tools/common/outputs.h"

typedef struct {
  json_t *parity; // like a report's `check`, or NULL; the job releases it
  bool failed;
} Findings;

// More work for a job, once the kernel is checked and timed, with the launcher still open. Returns
// false after reporting an error.
typedef bool Examiner(void *context, Outputs *outputs, Findings *findings);

// Opens and closes the launcher. Returns false after reporting an error or a failed check, and then
// no file has changed.
bool run_job(Launcher *launcher, const Options *options);
bool run_examined_job(Launcher *launcher, const Options *options, Examiner *examine, void *context);

#endif
