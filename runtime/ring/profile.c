// Writes a ring's counts as the profile that `kiln compile --profile` reads. For a ring kernel the
// launch is the whole life of the ring, and the window that recurs is its hottest stage's.

#include "runtime/ring/ring.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

typedef struct {
  char *text;
  size_t capacity, length; // the length goes on growing once the text is full
} Writer;

__attribute__((format(printf, 2, 3))) static void add(Writer *writer, const char *format, ...) {
  size_t room = writer->length < writer->capacity ? writer->capacity - writer->length : 0;
  va_list values;
  va_start(values, format);
  writer->length +=
      (size_t)vsnprintf(room ? writer->text + writer->length : NULL, room, format, values);
  va_end(values);
}

// The names are identifiers, so they need no escapes.
static void write_member(Writer *writer, const Member *member) {
  uint64_t total = 0, hottest = 0;
  add(writer, "\n  \"%s\": {\"messages\": %" PRIu64 ", \"opcodes\": [", member->kernel->name,
      *member->messages_run);
  for (int32_t stage = 0; stage < member->counted_stages; stage++) {
    uint64_t runs = member->stage_runs[stage];
    add(writer, "%s%" PRIu64, stage ? ", " : "", runs);
    total += runs;
    if (runs > hottest) hottest = runs;
  }
  add(writer,
      "],\n    \"queue_len\": %" PRIu64 ", \"hot_opcode_count\": %" PRIu64
      ", \"hot_window_count\": %" PRIu64 "}%s",
      total, hottest, hottest, member->next ? "," : "");
}

static size_t write_profile(const KilnRing *ring) {
  Writer writer = {ring->profile, ring->profile_bytes, 0};
  add(&writer, "{\"schema_version\": 1, \"kernels\": {");
  for (const Member *at = ring->members; at; at = at->next) write_member(&writer, at);
  add(&writer, "}}\n");
  return writer.length + 1;
}

KilnStatus kiln_ring_profile(KilnRing *ring, const char **json) {
  if (json) *json = NULL;
  if (!ring) return KILN_INVALID_ARGUMENT;
  if (!json) return kiln_fail(ring->context, KILN_INVALID_ARGUMENT, "'json' is NULL");
  KilnStatus status = kiln_ring_drain(ring);
  if (status) return status;
  void *text = ring->profile;
  status = kiln_host_grow(ring->context, &text, &ring->profile_bytes, write_profile(ring));
  if (status) return status;
  *json = ring->profile = text;
  write_profile(ring);
  return KILN_OK;
}
