// Turns stages and edges into units and nets. Between two groups of units, each unit of the smaller
// group serves an equal run of the larger, so that nets stay local. All that one unit sends is one
// net, a tree; what many units send to one is a tree too.
#include "backends/rdu/section.h"

// Every `stride`th unit of a list.
typedef struct {
  const int *units;
  int count, stride;
} Group;

// What passes between two groups in a firing.
typedef struct {
  int edge, leg;
  double sent, received; // bytes; more are received if the receivers share them
} Flow;

static int member(Group group, int n) { return group.units[n * group.stride]; }

static void add_units(Arena *arena, Section *s, Numbers *units, int count, UnitKind kind,
                      int stage) {
  while (units->count < count) {
    PUSH(arena, *units, s->units.count);
    PUSH(arena, s->units, (Unit){kind, stage, .site = -1});
  }
}

static Net *net_of(Arena *arena, Section *s, int hub, bool is_inward) {
  int *sent_on = &s->units.items[hub].net;
  if (!is_inward && *sent_on >= 0) return &s->nets.items[*sent_on];
  if (!is_inward) *sent_on = s->nets.count;
  PUSH(arena, s->nets, (Net){hub, is_inward});
  return &s->nets.items[s->nets.count - 1];
}

static void connect(Arena *arena, Section *s, Group from, Group to, Flow flow) {
  bool is_inward = from.count > to.count;
  Group hubs = is_inward ? to : from, ends = is_inward ? from : to;
  double at_end = flow.received / ends.count;
  double at_hub = is_inward ? flow.received / hubs.count : fmax(flow.sent / hubs.count, at_end);
  for (int hub = 0, end = 0; hub < hubs.count; hub++) {
    int previous = member(hubs, hub);
    Net *net = net_of(arena, s, previous, is_inward);
    net->bytes = larger(net->bytes, round_up(at_hub));
    for (; end < (hub + 1) * ends.count / hubs.count; end++) {
      int unit = member(ends, end);
      PUSH(arena, net->ends, (End){unit, flow.edge, flow.leg, .bytes = round_up(at_end)});
      PUSH(arena, s->wires, (Wire){previous, unit});
      previous = unit;
    }
  }
}

// The unit at one place in the chain of every copy.
static Group at_place(const Stage *stage, int place) {
  return (Group){stage->units.items + place, stage->copies, stage->chain};
}

static Group senders(const Stage *stage) {
  if (!stage->has_combiner) return at_place(stage, stage->chain - 1);
  return (Group){&stage->units.items[stage->units.count - 1], 1, 1};
}

static void connect_stage(Arena *arena, Section *s, const Stage *stage) {
  double bytes = ceil(stage->elements / stage->lanes) * vector_bytes(s->design->chip);
  for (int place = 1; place < stage->chain; place++)
    connect(arena, s, at_place(stage, place - 1), at_place(stage, place),
            (Flow){-1, 0, bytes, bytes});
  bytes = (double)stage->copies * s->design->chip->word_bytes;
  if (stage->has_combiner)
    connect(arena, s, at_place(stage, stage->chain - 1), senders(stage),
            (Flow){-1, 1, bytes, bytes});
}

// The bytes that one copy of the reader takes from a buffer in a firing.
static double stream_bytes(const Section *s, const Edge *edge) {
  const Stage *reader = &s->stages.items[edge->to];
  const Operand *o = edge->operand;
  if (!o) return edge->bytes / (double)s->firings / reader->copies;
  if (reader->is_systolic) return edge->stream * vector_bytes(s->design->chip);
  int taps = edge->banking == BANKING_LINE_BUFFER ? o->tap_rows : o->taps.count;
  double elements = fmin(edge->stream * reader->lanes, ceil(o->visits / (double)s->firings));
  return elements * taps * type_bytes(o->tensor->type);
}

static void connect_edge(Arena *arena, Section *s, int number) {
  const Edge *edge = &s->edges.items[number];
  const Stage *writer = &s->stages.items[edge->from], *reader = &s->stages.items[edge->to];
  int inputs = s->design->chip->vector_inputs;
  Group readers = at_place(reader, edge->port < inputs ? 0 : (edge->port - 1) / (inputs - 1));
  Group pmus = {edge->units.items, edge->units.count, 1};
  double token = edge->bytes / (double)s->firings, stream = stream_bytes(s, edge);
  double sharers = (double)reader->copies / edge->streams;
  if (!pmus.count) {
    connect(arena, s, senders(writer), readers, (Flow){number, 0, token, token * sharers});
    return;
  }
  connect(arena, s, senders(writer), pmus, (Flow){number, 0, token, token});
  // In a loop, the carried buffer is read; the one that was loaded only for the first trip.
  for (int n = s->forward_edges; n < s->edges.count; n++)
    if (writer->once && s->edges.items[n].operand == edge->operand) stream = 0;
  connect(arena, s, pmus, readers,
          (Flow){number, 1, stream * edge->streams, stream * reader->copies});
  // Elements that every copy needs are passed along from PMU to PMU.
  double passed = fmin(token, stream) * (pmus.count - 1);
  if (sharers > 1 && pmus.count > 1)
    connect(arena, s, (Group){pmus.units, pmus.count - 1, 1},
            (Group){pmus.units + 1, pmus.count - 1, 1}, (Flow){-1, 2, passed, passed});
}

void build_netlist(Arena *arena, Section *s) {
  for (int n = 0, e = 0; n < s->stages.count; n++) {
    Stage *stage = &s->stages.items[n];
    for (; e < s->forward_edges && s->edges.items[e].to == n; e++)
      add_units(arena, s, &s->edges.items[e].units, s->edges.items[e].pmus, UNIT_PMU, n);
    add_units(arena, s, &stage->units, stage->copies * stage->chain + stage->has_combiner,
              stage->kind == STAGE_COMPUTE ? UNIT_PCU : UNIT_AG, n);
  }
  FOR_EACH (edge, s->edges) add_units(arena, s, &edge->units, edge->pmus, UNIT_PMU, edge->to);
  s->nets.count = s->wires.count = 0;
  FOR_EACH (unit, s->units) unit->net = -1;
  FOR_EACH (stage, s->stages) connect_stage(arena, s, stage);
  for (int n = 0; n < s->edges.count; n++) connect_edge(arena, s, n);
}
