// The commands of `kiln`. Each returns false after reporting an error.
#ifndef KILN_TOOLS_COMMANDS_H
#define KILN_TOOLS_COMMANDS_H

#include "tools/common/options.h"

bool check_command(Arena *arena, const Options *options);
bool compile_command(Arena *arena, const Options *options);
bool launch_command(Arena *arena, const Options *options); // `run` and `bench`
bool explain_command(Arena *arena, const Options *options);
bool import_command(Arena *arena, const Options *options);
bool opt_command(Arena *arena, const Options *options);
bool tune_command(Arena *arena, const Options *options);
bool certify_command(Arena *arena, const Options *options);
bool db_command(Arena *arena, const Options *options);
bool list_command(Arena *arena, const Options *options);
bool rdu_command(Arena *arena, const Options *options);

// Their own rules for a command line.
bool check_compile_usage(Arena *arena, Options *options);
bool check_certify_usage(Arena *arena, Options *options);
bool check_db_usage(Arena *arena, Options *options);
bool check_rdu_usage(Arena *arena, Options *options);

#endif
