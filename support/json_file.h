// Reads JSON files, and the members of their objects.
#ifndef KILN_SUPPORT_JSON_FILE_H
#define KILN_SUPPORT_JSON_FILE_H

#include "support/diag.h"
#include <jansson.h>

// Gives NULL after reporting an error.
json_t *read_json_file(const char *path, Diags *diags);

// An object's member; "" or 0 if it has none of that type. The object may be NULL.
const char *member_text(const json_t *object, const char *name);
double member_number(const json_t *object, const char *name);

#endif
