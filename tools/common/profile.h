// Profiles: how often each kernel's opcodes and windows ran in a launch, as a JSON file.
//
//   {"schema_version": 1,
//    "kernels": {"cg": {"queue_len": 503, "hot_opcode_count": 100, "hot_window_count": 100}}}
#ifndef KILN_TOOLS_COMMON_PROFILE_H
#define KILN_TOOLS_COMMON_PROFILE_H

#include "tools/common/json.h"

// Gives NULL after reporting an error, such as that the file is not a profile.
json_t *read_profile_file(const char *path);
// Whether the profile has that kernel.
bool find_in_profile(json_t *profile, const char *kernel, int64_t *queue_len, int64_t *hot_opcode,
                     int64_t *hot_window);
void write_profile(FILE *out, const char *kernel, int64_t queue_len, int64_t hot_opcode,
                   int64_t hot_window);

#endif
