#include "tools/common/trace.h"

#include "support/map.h"
#include "tools/common/json.h"
#include <math.h>
#include <stdlib.h>

typedef struct {
  Arena *arena;
  FILE *out;
  const Trace *trace;
  uint64_t origin;
  LIST(int64_t) busy_until; // for each thread, in nanoseconds
  Map threads;              // a worker's thread, from 1
  int last_shared;          // the thread last given to a span without a worker
  bool has_events;
} Writer;

static int by_start(const void *a, const void *b) {
  const Span *left = a, *right = b;
  if (left->start != right->start) return left->start < right->start ? -1 : 1;
  return (left->end > right->end) - (left->end < right->end);
}

static void write_event(Writer *w, json_t *event) {
  fputs(w->has_events ? ",\n" : "\n", w->out);
  w->has_events = true;
  json_dumpf(event, w->out, JSON_COMPACT | JSON_REAL_PRECISION(15));
  json_decref(event);
}

static void write_name(Writer *w, const char *what, int thread, json_t *name) {
  write_event(w, json_pack("{s:s, s:s, s:i, s:i, s:i, s:{s:o}}", "name", what, "ph", "M", "ts", 0,
                           "pid", 1, "tid", thread, "args", "name", name));
}

// The format counts in microseconds.
static void write_span(Writer *w, const char *name, const char *category, int thread, int64_t start,
                       int64_t end, json_t *args) {
  write_event(w, json_pack("{s:s, s:s, s:s, s:f, s:f, s:i, s:i, s:o*}", "name", name, "cat",
                           category, "ph", "X", "ts", (double)start / 1e3, "dur",
                           (double)(end - start) / 1e3, "pid", 1, "tid", thread + 1, "args", args));
}

static int new_thread(Writer *w) {
  int thread = w->busy_until.count;
  PUSH(w->arena, w->busy_until, 0);
  write_name(w, "thread_name", thread + 1, json_sprintf("worker %d", thread));
  return thread;
}

// A GPU does not say where a launch's groups run, so such a span goes to any thread that is free.
static int thread_for(Writer *w, const Span *span, int64_t start) {
  if (span->worker) {
    if (!map_get_int(&w->threads, span->worker))
      map_put_int(&w->threads, span->worker, w->threads.count + 1);
    int thread = (int)map_get_int(&w->threads, span->worker) - 1;
    return thread < w->busy_until.count ? thread : new_thread(w);
  }
  for (int tried = 0; tried < w->busy_until.count; tried++) {
    w->last_shared = (w->last_shared + 1) % w->busy_until.count;
    if (w->busy_until.items[w->last_shared] <= start) return w->last_shared;
  }
  return w->last_shared = new_thread(w);
}

static int64_t since_origin(const Writer *w, uint64_t ticks) {
  return ticks < w->origin ? 0 : llround((double)(ticks - w->origin) * w->trace->ns_per_tick);
}

static void write_task(Writer *w, const Span *span) {
  const Trace *trace = w->trace;
  int64_t start = since_origin(w, span->start), end = since_origin(w, span->end);
  int thread = thread_for(w, span, start);
  int64_t *busy_until = &w->busy_until.items[thread];
  if (start < *busy_until) start = *busy_until; // cores' clocks may differ a little
  if (end < start) end = start;
  if (start > *busy_until) write_span(w, "wait", "wait", thread, *busy_until, start, NULL);
  const char *name = span->opcode < (uint64_t)trace->name_count ? trace->names[span->opcode] : NULL;
  write_span(w, name ? name : "stage", "task", thread, start, end,
             json_pack("{s:I}", "task", (json_int_t)span->task));
  *busy_until = end;
}

void write_trace(Arena *arena, FILE *out, const Trace *trace) {
  Writer w = {.arena = arena, .out = out, .trace = trace, .threads = {.arena = arena}};
  if (trace->count) {
    qsort(trace->spans, (size_t)trace->count, sizeof(Span), by_start);
    w.origin = trace->spans[0].start;
  }
  json_t *about = new_report();
  json_object_update_new(about, json_pack("{s:s, s:s, s:s, s:I}", "kernel", trace->kernel, "target",
                                          trace->target, "route", trace->route, "dropped_tasks",
                                          (json_int_t)trace->dropped));
  fputs("{\"displayTimeUnit\":\"ns\",\"otherData\":", out);
  json_dumpf(about, out, JSON_COMPACT);
  json_decref(about);
  fputs(",\"traceEvents\":[", out);
  write_name(&w, "process_name", 0,
             json_sprintf("%s on %s, by %s", trace->kernel, trace->target, trace->route));
  for (int64_t n = 0; n < trace->count; n++) write_task(&w, &trace->spans[n]);
  fputs("\n]}\n", out);
}
