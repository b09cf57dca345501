#include "support/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 16 << 10 };

// Under a fuzzer every allocation has its own chunk, so that AddressSanitizer sees its ends.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { MOST_SHARING_BYTES = 0 };
#else
enum { MOST_SHARING_BYTES = CHUNK_BYTES / 4 };
#endif

struct ArenaChunk {
  struct ArenaChunk *next;
  max_align_t data[];
};

static char *add_chunk(Arena *arena, size_t bytes) {
  struct ArenaChunk *chunk = bytes < (size_t)1 << 56 ? calloc(1, sizeof *chunk + bytes) : NULL;
  if (!chunk) {
    fprintf(stderr, "error: out of memory (%zu more bytes were needed)\n", bytes);
    exit(1);
  }
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  return (char *)chunk->data;
}

void *arena_alloc(Arena *arena, size_t bytes) {
  if (bytes > MOST_SHARING_BYTES) return add_chunk(arena, bytes);
  bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
    arena->next = add_chunk(arena, CHUNK_BYTES);
    arena->end = arena->next + CHUNK_BYTES;
  }
  arena->next += bytes;
  return arena->next - bytes;
}

void *arena_copy(Arena *arena, const void *from, size_t bytes) {
  void *copy = arena_alloc(arena, bytes);
  return bytes ? memcpy(copy, from, bytes) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t length) {
  return memcpy(arena_alloc(arena, length + 1), text, length);
}

char *arena_vprintf(Arena *arena, const char *format, va_list values) {
  va_list again;
  va_copy(again, values);
  size_t bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
  va_end(again);
  char *text = arena_alloc(arena, bytes);
  vsnprintf(text, bytes, format, values);
  return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
  va_list values;
  va_start(values, format);
  char *text = arena_vprintf(arena, format, values);
  va_end(values);
  return text;
}

void arena_free(Arena *arena) {
  for (struct ArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    free(chunk);
  }
  *arena = (Arena){0};
}

void *list_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
  if (count < *capacity) return items;
  *capacity = count < 2 ? 4 : count * 2;
  void *larger = arena_alloc(arena, item_bytes * (size_t)*capacity);
  return count ? memcpy(larger, items, item_bytes * (size_t)count) : larger;
}
