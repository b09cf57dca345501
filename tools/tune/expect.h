// Asks the reference interpreter what a kernel's outputs should be: all of them if that is quick,
// and otherwise those in a few boxes, at the first corner, at the last and in between.
#ifndef KILN_TOOLS_TUNE_EXPECT_H
#define KILN_TOOLS_TUNE_EXPECT_H

#include "tools/common/expected.h"
#include "tools/subject.h"

// The values were made with `check` or `bench` set, and are left as they are. With `may_shorten`, a
// long run of steps that a scalar input counts is cut to a few. False after reporting an error.
bool make_expected(Arena *arena, const Interpreter *interpreter, const Values *values,
                   bool may_shorten, Expected *expected);

#endif
