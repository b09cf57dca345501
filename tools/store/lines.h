// Records as JSON Lines, the form of a store that can be committed. Each line stands alone and
// names its schema's version, so files may be joined, and merged line by line.
#ifndef KILN_TOOLS_STORE_LINES_H
#define KILN_TOOLS_STORE_LINES_H

#include "tools/store/store.h"

// Its first members are the store's order, so the lines of a whole store are sorted as text.
json_t *record_json(const Record *record);
// Visits each line's record. Returns false after reporting an error at its line.
bool read_lines(FILE *in, const char *path, RecordVisitor *visit, void *context);

#endif
