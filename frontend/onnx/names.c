// The importer's text: its errors, and the names that it makes for the spec from the model's, which
// can hold any character.
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAME = 100 };

// The reserved words, and the built-in names that a local name would hide.
static const char TAKEN[] =
    " and or not if then else for while return true false inf nan let var in fn kernel const type "
    "import resident inout sum prod max min any all argmax argmin abs clamp floor ceil round sqrt "
    "rsqrt exp log sin cos tanh erf isnan pow bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 ";

const char *text(const Step *s, const char *format, ...) {
  va_list values;
  va_start(values, format);
  const char *result = arena_vprintf(s->im->arena, format, values);
  va_end(values);
  return result;
}

const char *listed(const Step *s, const char *list, const char *separator, const char *item) {
  return *list ? text(s, "%s%s%s", list, separator, item) : item;
}

static void report_values(const Step *s, const char *format, va_list values) {
  char *message =
      arena_printf(s->im->arena, "%s: %s", s->title, arena_vprintf(s->im->arena, format, values));
  for (char *at = message; *at; at++)
    if (iscntrl((unsigned char)*at)) *at = '?';
  diag_error(s->im->diags, (Loc){.source = &s->im->source}, "%s", message);
}

bool report(const Step *s, const char *format, ...) {
  va_list values;
  va_start(values, format);
  report_values(s, format, values);
  va_end(values);
  return false;
}

void refuse(const Step *s, const char *format, ...) {
  va_list values;
  va_start(values, format);
  if (format) report_values(s, format, values);
  va_end(values);
  longjmp(*s->escape, 1);
}

// ---- Tables keyed by text ----

typedef struct Entry Entry;
struct Entry {
  const char *name;
  const void *item;
  const Entry *next; // with the same hash
};

void *find_named(const Names *names, const char *name, size_t length) {
  for (const Entry *entry = map_get(names, hash_text(0, name, length)); entry; entry = entry->next)
    if (!strncmp(entry->name, name, length) && !entry->name[length]) return (void *)entry->item;
  return NULL;
}

void put_named(Names *names, const char *name, const void *item) {
  uint64_t key = hash_text(0, name, strlen(name));
  Entry entry = {name, item, map_get(names, key)};
  map_put(names, key, arena_copy(names->arena, &entry, sizeof entry));
}

// ---- Names in the spec ----

static bool is_name_letter(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

const char *plain_name(Arena *arena, const char *wish) {
  while (*wish && !isalnum((unsigned char)*wish)) wish++;
  size_t length = strnlen(wish, MAX_NAME);
  while (length && !isalnum((unsigned char)wish[length - 1])) length--;
  if (!length) return "value";
  char *name = arena_strndup(arena, wish, length);
  for (char *at = name; *at; at++)
    if (!is_name_letter(*at)) *at = '_';
  if (isdigit((unsigned char)*name)) return arena_printf(arena, "_%s", name);
  return strstr(TAKEN, arena_printf(arena, " %s ", name)) ? arena_printf(arena, "%s_", name) : name;
}

static bool is_free(const Importer *im, const char *name, const char *wish) {
  return !find_named(&im->meanings, name, strlen(name)) &&
         (!strcmp(name, wish) || !find_named(&im->reserved, name, strlen(name)));
}

const char *claim_name(Importer *im, const char *wish, Meaning meaning) {
  const char *stem = plain_name(im->arena, wish), *name = stem;
  Meaning *first = find_named(&im->meanings, stem, strlen(stem));
  int *suffix = first ? &first->last_suffix : &(int){0};
  while (!is_free(im, name, wish)) name = arena_printf(im->arena, "%s_%d", stem, ++*suffix + 1);
  put_named(&im->meanings, name, arena_copy(im->arena, &meaning, sizeof meaning));
  return name;
}

const Meaning *next_meaning(const Importer *im, const char **at) {
  while (**at) {
    const char *start = *at;
    while (is_name_letter(**at) || (**at == '.' && isdigit((unsigned char)*start))) ++*at;
    if (*at == start) ++*at;
    const Meaning *meaning = find_named(&im->meanings, start, (size_t)(*at - start));
    if (meaning) return meaning;
  }
  return NULL;
}
