#include "ir/meta.h"

#include <ctype.h>
#include <string.h>

const char *feature_string(Arena *arena, const Meta *meta) {
  const char *slash = strrchr(meta->id, '/'), *segment = slash ? slash + 1 : meta->id;
  char *name = NEW(arena, char, strlen(segment) + 1), *end = name;
  bool starts_part = true;
  for (const char *at = segment; *at; at++) {
    bool splits = *at == '-' || *at == '_';
    if (!splits) *end++ = (char)(starts_part ? toupper((unsigned char)*at) : *at);
    starts_part = splits;
  }
  return arena_printf(arena, "%s.%s", meta->domain, name);
}

const char *full_id(Arena *arena, const Meta *meta) {
  char *id = arena_printf(arena, "%s/%s", meta->domain, meta->id);
  for (size_t n = 0; meta->domain[n]; n++) id[n] = (char)tolower((unsigned char)id[n]);
  return id;
}
