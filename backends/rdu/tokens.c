// A section as a graph of tokens and credits. A token takes an edge's forward delay to reach the
// reader, and its credit the backward delay to return. An edge with too few credits slows the whole
// pipeline, to the largest ratio of delay to tokens around any cycle.
#include "backends/rdu/section.h"

typedef struct {
  int from, to;
  int64_t delay, tokens;
} Arc;

typedef LIST(Arc) Arcs;

void find_starts(Section *s) {
  const Chip *chip = s->design->chip;
  FOR_EACH (stage, s->stages) stage->start = 0;
  FOR_EACH (edge, s->edges) {
    const Stage *writer = &s->stages.items[edge->from];
    Stage *reader = &s->stages.items[edge->to];
    int64_t travel = (int64_t)edge->hops * chip->hop_cycles;
    edge->forward = writer->latency + travel;
    edge->backward =
        travel + (s->design->declared ? chip->service_cycles + chip->return_cycles : 0);
    if (!edge->is_carried)
      reader->start = smaller(larger(reader->start, writer->start + edge->forward), MAX_SIZE << 8);
  }
}

// The ratio of some cycle that is slower than `ii`, or `ii` itself: Bellman-Ford on longest paths.
static Ratio slower_cycle(Arena *arena, Arcs arcs, int stages, Ratio ii) {
  __int128 *longest = NEW(arena, __int128, stages);
  const Arc **via = NEW(arena, const Arc *, stages);
  int moved = -1;
  for (int round = 0; round < stages; round++) {
    moved = -1;
    FOR_EACH (arc, arcs) {
      __int128 length = longest[arc->from] + (__int128)arc->delay * ii.denominator -
                        (__int128)arc->tokens * ii.numerator;
      if (length <= longest[arc->to]) continue;
      longest[arc->to] = length;
      via[moved = arc->to] = arc;
    }
    if (moved < 0) return ii;
  }
  if (moved < 0) return ii;
  for (int step = 0; step < stages; step++) moved = via[moved]->from;
  __int128 delay = 0, tokens = 0;
  int at = moved;
  do {
    delay += via[at]->delay;
    tokens += via[at]->tokens;
    at = via[at]->from;
  } while (at != moved);
  return ratio(delay, tokens);
}

static Ratio slowest_cycle(const Section *s) {
  Arena arena = {0};
  Arcs arcs = {0};
  for (int n = 0; n < timed_edges(s); n++) {
    const Edge *edge = &s->edges.items[n];
    PUSH(&arena, arcs, (Arc){edge->from, edge->to, edge->forward, edge->is_carried});
    if (!edge->is_carried)
      PUSH(&arena, arcs, (Arc){edge->to, edge->from, edge->backward, edge->depth});
  }
  Ratio ii = s->stage_ii, slower;
  while (exceeds(slower = slower_cycle(&arena, arcs, s->stages.count, ii), ii)) ii = slower;
  arena_free(&arena);
  return ii;
}

void find_depths(Section *s) {
  s->stage_ii = whole(1);
  FOR_EACH (stage, s->stages)
    if (exceeds(stage->ii, s->stage_ii)) s->stage_ii = stage->ii;
  bool is_short = false;
  for (int n = 0; n < s->forward_edges; n++) {
    Edge *edge = &s->edges.items[n];
    int64_t apart = s->stages.items[edge->to].start - s->stages.items[edge->from].start;
    int64_t needed = larger(ceil_over(apart + edge->backward, s->stage_ii), 1);
    edge->slack = apart - edge->forward;
    edge->depth = edge->pinned_depth ? edge->pinned_depth : needed;
    is_short |= edge->depth < needed;
  }
  // Copies are chosen as if depths were ample, so that a pinned depth changes nothing else.
  s->ii = is_short && s->is_routed ? slowest_cycle(s) : s->stage_ii;
}
