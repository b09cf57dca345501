// A token simulator, to check the analysis of tokens.c by other means. It knows only each stage's
// II, and each edge's delays and depth. In every cycle, a stage fires if it is rested, has a token
// on each input, and has a credit for each output. Cycles in which nothing can fire are skipped.
#include "backends/rdu/section.h"

// Tokens come in bursts as long as a depth, so a run must span many of those.
enum { LEAST_FIRINGS = 1000, FIRINGS_A_DEPTH = 400, MOST_FIRINGS = 1 << 22 };

// Tokens or credits: those at hand from the start, and when the others arrive.
typedef struct {
  int64_t initial, delay, capacity, sent, taken;
  int64_t *arrivals;
} Channel;

typedef struct {
  LIST(Channel *) inputs, outputs;
  Ratio ii;
  __int128 rested; // in units of 1 / ii.denominator cycles
  int64_t ready_cycle, fired;
} Actor;

static void add_channel(Arena *arena, Actor *from, Actor *to, Channel channel) {
  channel.arrivals = NEW(arena, int64_t, channel.capacity);
  Channel *added = arena_copy(arena, &channel, sizeof channel);
  PUSH(arena, from->outputs, added);
  PUSH(arena, to->inputs, added);
}

// The first cycle in which it could fire, by what has been sent so far.
static int64_t next_firing(const Actor *actor) {
  int64_t cycle = actor->ready_cycle;
  FOR_EACH (input, actor->inputs) {
    const Channel *c = *input;
    if (c->initial) continue;
    if (c->taken == c->sent) return INT64_MAX;
    cycle = larger(cycle, c->arrivals[c->taken % c->capacity]);
  }
  return cycle;
}

// A fractional II is kept on average: a firing may carry over up to a cycle that it waited.
static void fire(Actor *actor, int64_t cycle) {
  FOR_EACH (input, actor->inputs) {
    Channel *c = *input;
    if (c->initial)
      c->initial--;
    else
      c->taken++;
  }
  FOR_EACH (output, actor->outputs) {
    Channel *c = *output;
    c->arrivals[c->sent++ % c->capacity] = cycle + c->delay;
  }
  __int128 unit = actor->ii.denominator, before = (cycle - 1) * unit;
  actor->rested = (actor->rested > before ? actor->rested : before) + actor->ii.numerator;
  actor->ready_cycle = larger((int64_t)((actor->rested + unit - 1) / unit), cycle + 1);
  actor->fired++;
}

static int64_t firings_for(const Section *s) {
  int64_t deepest = 0;
  FOR_EACH (edge, s->edges) deepest = larger(deepest, smaller(edge->depth, MOST_FIRINGS));
  int64_t firings = smaller(LEAST_FIRINGS + FIRINGS_A_DEPTH * deepest, MOST_FIRINGS);
  return larger(smaller(firings, (int64_t)(0x1p61 / real_of(s->ii))), 2); // the clock's range
}

static Actor *make_actors(Arena *arena, const Section *s, int64_t firings) {
  Actor *actors = NEW(arena, Actor, s->stages.count);
  for (int n = 0; n < s->stages.count; n++) actors[n].ii = s->stages.items[n].ii;
  for (int n = 0; n < timed_edges(s); n++) {
    const Edge *edge = &s->edges.items[n];
    Actor *writer = &actors[edge->from], *reader = &actors[edge->to];
    int64_t room = edge->is_carried ? firings : smaller(edge->depth, firings);
    add_channel(arena, writer, reader, (Channel){edge->is_carried, edge->forward, room});
    if (!edge->is_carried)
      add_channel(arena, reader, writer, (Channel){edge->depth, edge->backward, room});
  }
  return actors;
}

// The II is measured over the second half of the run.
Simulation simulate_section(const Section *s) {
  Arena arena = {0};
  int64_t firings = firings_for(s), half = firings / 2, at_half = 0, at_end = 0;
  Actor *actors = make_actors(&arena, s, firings);
  int finished = 0;
  for (int64_t cycle = 0, next; cycle < INT64_MAX; cycle = next) {
    next = INT64_MAX;
    for (Actor *actor = actors; actor < actors + s->stages.count; actor++) {
      int64_t ready = actor->fired < firings ? next_firing(actor) : INT64_MAX;
      next = smaller(next, larger(ready, cycle));
      if (ready > cycle) continue;
      fire(actor, cycle);
      if (actor->fired == half) at_half = cycle;
      finished += actor->fired == firings;
      at_end = cycle;
    }
  }
  arena_free(&arena);
  if (finished < s->stages.count) bug("simulate", "the section deadlocks");
  return (Simulation){(double)(at_end - at_half) / (double)(firings - half), firings, at_end};
}
