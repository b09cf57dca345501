// Writes a section as a homogeneous dataflow graph in the XML of the SDF3 tools. A stage is an
// actor that takes no time, in a one-token cycle with another that takes its II. An edge is a cycle
// through two actors, for its forward and backward delays, with its depth as the tokens. The
// graph's throughput is therefore one firing for each pipeline II.
#include "backends/rdu/rdu.h"
#include <ctype.h>

// Times must be whole, so they are in fractions of a cycle, but no finer than this.
enum { FINEST_SCALE = 10000 };

typedef struct {
  const char *name;
  double time;
} Actor;

typedef struct {
  int from, to;
  int64_t tokens;
} Channel;

typedef struct {
  Arena arena;
  LIST(Actor) actors;
  LIST(Channel) channels;
} Graph;

static const char *actor_name(Graph *g, int number, const char *stage) {
  char *name = arena_printf(&g->arena, "s%d_%s", number, stage);
  for (char *c = name; *c; c++)
    if (!isalnum((unsigned char)*c)) *c = '_';
  return name;
}

static void add_delay(Graph *g, Actor delay, int from, int to, int64_t tokens) {
  PUSH(&g->arena, g->channels, (Channel){from, g->actors.count, 0});
  PUSH(&g->arena, g->channels, (Channel){g->actors.count, to, tokens});
  PUSH(&g->arena, g->actors, delay);
}

static void build(Graph *g, const Section *s) {
  for (int n = 0; n < s->stages.count; n++)
    PUSH(&g->arena, g->actors, (Actor){actor_name(g, n, s->stages.items[n].name), 0});
  for (int n = 0; n < s->stages.count; n++) {
    const char *name = arena_printf(&g->arena, "ii_%s", g->actors.items[n].name);
    add_delay(g, (Actor){name, real_of(s->stages.items[n].ii)}, n, n, 1);
  }
  for (int n = 0; n < timed_edges(s); n++) {
    const Edge *edge = &s->edges.items[n];
    add_delay(g, (Actor){arena_printf(&g->arena, "forward_%d", n), (double)edge->forward},
              edge->from, edge->to, edge->is_carried);
    if (!edge->is_carried)
      add_delay(g, (Actor){arena_printf(&g->arena, "credit_%d", n), (double)edge->backward},
                edge->to, edge->from, edge->depth);
  }
}

static void write_actor(FILE *out, const Graph *g, int actor) {
  const char *name = g->actors.items[actor].name;
  fprintf(out, "      <actor name=\"%s\" type=\"%s\">\n", name, name);
  for (int n = 0; n < g->channels.count; n++) {
    if (g->channels.items[n].to == actor)
      fprintf(out, "        <port name=\"in%d\" type=\"in\" rate=\"1\"/>\n", n);
    if (g->channels.items[n].from == actor)
      fprintf(out, "        <port name=\"out%d\" type=\"out\" rate=\"1\"/>\n", n);
  }
  fputs("      </actor>\n", out);
}

void write_sdf3(FILE *out, const Section *s, int number) {
  Graph g = {0};
  build(&g, s);
  int scale = (int)smaller(s->stage_ii.denominator, FINEST_SCALE);
  fprintf(out,
          "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
          "<!-- MODELED by Kiln. Time units in a cycle: %d. Pipeline II: %.10g cycles. -->\n"
          "<sdf3 type=\"sdf\" version=\"1.0\">\n"
          "  <applicationGraph name=\"section%d\">\n"
          "    <sdf name=\"section%d\" type=\"rdu\">\n",
          scale, real_of(s->ii), number, number);
  for (int actor = 0; actor < g.actors.count; actor++) write_actor(out, &g, actor);
  for (int n = 0; n < g.channels.count; n++) {
    const Channel *c = &g.channels.items[n];
    fprintf(out,
            "      <channel name=\"c%d\" srcActor=\"%s\" srcPort=\"out%d\" dstActor=\"%s\" "
            "dstPort=\"in%d\" initialTokens=\"%lld\"/>\n",
            n, g.actors.items[c->from].name, n, g.actors.items[c->to].name, n,
            (long long)c->tokens);
  }
  fputs("    </sdf>\n    <sdfProperties>\n", out);
  FOR_EACH (actor, g.actors)
    fprintf(out,
            "      <actorProperties actor=\"%s\">\n"
            "        <processor type=\"rdu\" default=\"true\">\n"
            "          <executionTime time=\"%.0f\"/>\n"
            "        </processor>\n"
            "      </actorProperties>\n",
            actor->name, actor->time * scale);
  fputs("    </sdfProperties>\n  </applicationGraph>\n</sdf3>\n", out);
  arena_free(&g.arena);
}
