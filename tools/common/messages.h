// Times a kernel that has `mode = ring` as its users meet it: by the messages that a ring answers.
#ifndef KILN_TOOLS_COMMON_MESSAGES_H
#define KILN_TOOLS_COMMON_MESSAGES_H

#include "tools/common/json.h"
#include "tools/common/launcher.h"

// Does nothing unless the kernel is a ring's. Otherwise the report gains "messages", with
// "latency_ns" for one message alone and "median_ns" for each of a stream. The launcher is not
// open. `repeat` is as for time_launches. Returns false after reporting an error.
bool add_message_timing(json_t *report, Launcher launcher, int repeat);

#endif
