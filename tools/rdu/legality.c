// Checks a mapping from its JSON alone, and shares no code with the mapper. Units must stand one to
// a site, on sites of their kind. Routes must be trees of mesh links that join the units of their
// edges. Links, FIFOs and PMUs must hold their load, and the timing must follow from all that.
#include "support/map.h"
#include "tools/common/errors.h"
#include "tools/rdu/reports.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COMPLAINTS = 20, FARTHEST = 1000 };
#define ROUNDING (1 + 1e-9)

typedef struct {
  double nets, bytes;
} Load;

// What the routes show of an edge: for each leg, its longest path.
typedef struct {
  double hops[2];
  bool has_leg[2];
} Legs;

typedef struct {
  Arena arena;
  const char *path;
  int complaints;
  size_t number, edges, carried;
  const json_t *section;
  Map owners;             // by site: the row of the stage that has the unit there, plus 1
  Map senders, receivers; // the sites at which some route starts, and ends
  Map loads;              // by link
  Legs *legs;             // by edge
} Checker;

static __attribute__((format(printf, 3, 4))) bool require(Checker *c, bool holds,
                                                          const char *format, ...) {
  if (holds || ++c->complaints > MOST_COMPLAINTS) return holds;
  va_list values;
  va_start(values, format);
  fail_in(c->path, "section %zu: %s", c->number, arena_vprintf(&c->arena, format, values));
  va_end(values);
  return false;
}

typedef struct {
  int x, y;
} Site;

static int coordinate(const json_t *value) {
  return json_is_integer(value) && fabs(json_number_value(value)) < FARTHEST
             ? (int)json_integer_value(value)
             : FARTHEST;
}

static Site site_of(const json_t *object) {
  return (Site){coordinate(json_object_get(object, "x")), coordinate(json_object_get(object, "y"))};
}

static Site site_in(const json_t *hop, size_t at) {
  return (Site){coordinate(json_array_get(hop, at)), coordinate(json_array_get(hop, at + 1))};
}

static uint64_t key_of(Site site) {
  return (uint64_t)(site.x + FARTHEST) << 16 | (uint64_t)(site.y + FARTHEST);
}

// 'C', 'M' or 'A' where the chip has a unit, else '.'.
static char letter_at(const Checker *c, Site site) {
  const json_t *row = json_array_get(json_object_get(c->section, "layout"), (size_t)site.y + 1);
  return (size_t)site.x + 1 < json_string_length(row) ? json_string_value(row)[site.x + 1] : '.';
}

static bool is_on_mesh(const Checker *c, Site site) {
  return site.x >= 0 && site.y >= 0 && site.x < figure_at(c->section, "columns") &&
         site.y < figure_at(c->section, "rows");
}

static double owner_of(const Checker *c, Site site) {
  return (double)map_get_int(&c->owners, key_of(site)) - 1;
}

// ---- Units ----

static const struct {
  const char *kind, *figure;
  char letter;
} KINDS[] = {{"pcu", "pcus", 'C'}, {"pmu", "pmus", 'M'}, {"ag", "ags", 'A'}};

static double count_units(const json_t *stage, const char *kind) {
  double count = 0;
  FOR_ROWS (unit, stage, "units") count += !strcmp(member_text(unit, "kind"), kind);
  return count;
}

static bool is_transfer(const json_t *stage) {
  return !strcmp(member_text(stage, "op"), "load") || !strcmp(member_text(stage, "op"), "store");
}

static void check_unit(Checker *c, const json_t *unit, const char *stage, size_t row) {
  Site site = site_of(unit);
  char letter = 0;
  for (int n = 0; n < COUNT_OF(KINDS); n++)
    if (!strcmp(member_text(unit, "kind"), KINDS[n].kind)) letter = KINDS[n].letter;
  require(c, letter_at(c, site) == letter && is_on_mesh(c, site) == (letter != 'A'),
          "'%s' has a unit of kind '%s' at (%d, %d), where the chip has none", stage,
          member_text(unit, "kind"), site.x, site.y);
  require(c, owner_of(c, site) < 0, "two units share the site (%d, %d)", site.x, site.y);
  map_put_int(&c->owners, key_of(site), (int64_t)row + 1);
}

static void check_units(Checker *c) {
  FOR_ROWS (stage, c->section, "stages") {
    const char *name = member_text(stage, "name");
    FOR_ROWS (unit, stage, "units") check_unit(c, unit, name, stage_number);
    double chain = member_number(stage, "systolic")
                       ? 1
                       : ceil(member_number(stage, "ops") / figure_at(c->section, "stages"));
    require(c,
            count_units(stage, is_transfer(stage) ? "ag" : "pcu") >=
                fmax(1, member_number(stage, "copies")) * fmax(1, chain),
            "'%s' has too few %s for its copies and ops", name,
            is_transfer(stage) ? "AGs" : "PCUs");
  }
  for (int n = 0; n < COUNT_OF(KINDS); n++) {
    double used = 0;
    FOR_ROWS (stage, c->section, "stages") used += count_units(stage, KINDS[n].kind);
    require(c, used <= figure_at(c->section, KINDS[n].figure),
            "it uses %.0f %s, more than the chip has", used, KINDS[n].figure);
  }
}

// ---- Routes ----

static const json_t *edge_numbered(const Checker *c, size_t number) {
  if (number < c->edges)
    return json_array_get(json_object_get(c->section, "credit_depths"), number);
  return json_array_get(json_object_get(c->section, "carried"), number - c->edges);
}

static void add_load(Checker *c, Site from, Site to, double bytes) {
  uint64_t key = key_of(from) << 32 | key_of(to);
  Load *load = map_get(&c->loads, key);
  if (!load) map_put(&c->loads, key, load = NEW(&c->arena, Load, 1));
  double links = figure_at(c->section, "links");
  double capacity = links * figure_at(c->section, "lanes") * figure_at(c->section, "word_bytes") *
                    member_number(c->section, "pipeline_ii");
  load->bytes += bytes;
  require(c, ++load->nets <= links * figure_at(c->section, "link_channels"),
          "the link from (%d, %d) to (%d, %d) has more nets than channels", from.x, from.y, to.x,
          to.y);
  require(c, bytes >= 0 && load->bytes <= capacity * ROUNDING,
          "the link from (%d, %d) to (%d, %d) has more bytes than it can carry in one II", from.x,
          from.y, to.x, to.y);
}

// Leg 0 leaves the writer, for the reader or its PMUs; leg 1 goes on from those.
static void check_end(Checker *c, const json_t *end, Site sender, Site receiver, double hops) {
  map_put_int(&c->senders, key_of(sender), 1);
  map_put_int(&c->receivers, key_of(receiver), 1);
  if (!json_object_get(end, "edge")) {
    require(c, owner_of(c, sender) == owner_of(c, receiver), "a net of no edge joins two stages");
    return;
  }
  size_t number = (size_t)json_integer_value(json_object_get(end, "edge"));
  const json_t *edge = edge_numbered(c, number);
  bool leg = member_number(end, "leg") != 0, ends_in_pmu = !leg && member_number(edge, "pmus") > 0;
  if (!require(c,
               edge && owner_of(c, sender) == member_number(edge, leg ? "to" : "from") &&
                   owner_of(c, receiver) == member_number(edge, "to") &&
                   (letter_at(c, sender) == 'M') == leg &&
                   (letter_at(c, receiver) == 'M') == ends_in_pmu,
               "the route from (%d, %d) to (%d, %d) does not join the units of edge %zu", sender.x,
               sender.y, receiver.x, receiver.y, number))
    return;
  c->legs[number].has_leg[leg] = true;
  c->legs[number].hops[leg] = fmax(c->legs[number].hops[leg], hops);
}

static void check_route(Checker *c, const json_t *route, size_t number) {
  Site hub = site_of(json_object_get(route, "hub"));
  bool is_inward = json_is_true(json_object_get(route, "inward"));
  Map depths = {.arena = &c->arena}; // plus 1
  map_put_int(&depths, key_of(hub), 1);
  FOR_ROWS (hop, route, "path") {
    Site from = site_in(hop, 0), to = site_in(hop, 2);
    Site nearer = is_inward ? to : from, farther = is_inward ? from : to;
    int64_t depth = map_get_int(&depths, key_of(nearer));
    bool is_link = abs(from.x - to.x) + abs(from.y - to.y) == 1 && letter_at(c, from) != '.' &&
                   letter_at(c, to) != '.' && (is_on_mesh(c, from) || is_on_mesh(c, to));
    require(c, is_link, "route %zu goes from (%d, %d) to (%d, %d), which no link joins", number,
            from.x, from.y, to.x, to.y);
    require(
        c, depth && !map_get_int(&depths, key_of(farther)) && (depth == 1 || is_on_mesh(c, nearer)),
        "route %zu is not a connected tree at (%d, %d)", number, farther.x, farther.y);
    map_put_int(&depths, key_of(farther), depth + 1);
    add_load(c, from, to, json_number_value(json_array_get(hop, 4)));
  }
  FOR_ROWS (end, route, "ends") {
    Site site = site_of(end);
    int64_t depth = map_get_int(&depths, key_of(site));
    if (require(c, depth && owner_of(c, site) >= 0 && owner_of(c, hub) >= 0,
                "route %zu does not connect a unit at (%d, %d) with one at (%d, %d)", number, hub.x,
                hub.y, site.x, site.y))
      check_end(c, end, is_inward ? site : hub, is_inward ? hub : site, (double)depth - 1);
  }
}

// Each copy at the wider end has a FIFO. The reader also holds up to two vectors in its registers.
static bool fits_fifos(const Checker *c, const json_t *edge) {
  double depth = figure_at(c->section, "fifo_depth");
  double fifos = fmax(member_number(stage_at(c->section, edge, "from"), "copies"),
                      member_number(stage_at(c->section, edge, "to"), "copies"));
  double vector = figure_at(c->section, "lanes") * figure_at(c->section, "word_bytes");
  return member_number(edge, "depth") <= depth &&
         member_number(edge, "bytes") <= (fifos * depth + 2) * vector;
}

static void check_buffers(Checker *c) {
  size_t rows = json_array_size(json_object_get(c->section, "stages"));
  double *pmus = NEW(&c->arena, double, rows);
  for (size_t n = 0; n < c->edges + c->carried; n++) {
    const json_t *edge = edge_numbered(c, n);
    const Legs *legs = &c->legs[n];
    double own = member_number(edge, "pmus");
    double copies =
        !strcmp(member_text(edge, "banking"), "duplication") ? figure_at(c->section, "banks") : 1;
    if (require(c, legs->has_leg[0] && legs->has_leg[1] == (own > 0), "edge %zu is not routed",
                n)) {
      pmus[(size_t)member_number(edge, "to")] += own;
      require(c, legs->hops[0] + legs->hops[1] == member_number(edge, "hops"),
              "edge %zu has other hops than its routes", n);
    }
    require(c,
            own ? member_number(edge, "bytes") * copies <=
                      own * 1024 * figure_at(c->section, "pmu_kib")
                : fits_fifos(c, edge),
            "the buffer of edge %zu is larger than its %s", n, own ? "PMUs" : "FIFO");
  }
  FOR_ROWS (stage, c->section, "stages")
    require(c, count_units(stage, "pmu") == pmus[stage_number],
            "'%s' has other PMUs than its buffers", member_text(stage, "name"));
}

// A stage's routes must pass through all of its units, and not only join its first to its last.
static void check_units_are_wired(Checker *c) {
  Map readers = {.arena = &c->arena}, writers = readers;
  for (size_t n = 0; n < c->edges + c->carried; n++) {
    map_put_int(&readers, (uint64_t)json_integer_value(json_object_get(edge_numbered(c, n), "to")),
                1);
    map_put_int(&writers,
                (uint64_t)json_integer_value(json_object_get(edge_numbered(c, n), "from")), 1);
  }
  FOR_ROWS (stage, c->section, "stages")
    FOR_ROWS (unit, stage, "units") {
      Site site = site_of(unit);
      bool sends = map_get_int(&writers, stage_number) || letter_at(c, site) == 'M';
      require(c, !sends || map_get_int(&c->senders, key_of(site)),
              "no route leaves the unit of '%s' at (%d, %d)", member_text(stage, "name"), site.x,
              site.y);
      require(c, !map_get_int(&readers, stage_number) || map_get_int(&c->receivers, key_of(site)),
              "no route reaches the unit of '%s' at (%d, %d)", member_text(stage, "name"), site.x,
              site.y);
    }
}

static void check_buffer_depths(Checker *c) {
  json_t *expected = json_array();
  FOR_ROWS (edge, c->section, "credit_depths") {
    if (is_transfer(stage_at(c->section, edge, "from")) ||
        is_transfer(stage_at(c->section, edge, "to")))
      continue;
    json_array_append_new(expected,
                          json_pack("[O?, O?, O?]", json_object_get(edge, "from"),
                                    json_object_get(edge, "to"), json_object_get(edge, "depth")));
  }
  require(c, json_equal(expected, json_object_get(c->section, "buffer_depths")),
          "buffer_depths disagrees with credit_depths");
  json_decref(expected);
}

// ---- Timing ----

static double check_stage_iis(Checker *c) {
  static const char *const TERMS[] = {"simd", "systolic", "recurrence", "banks", "dram", "network"};
  double slowest = 0;
  FOR_ROWS (stage, c->section, "stages") {
    double ii = member_number(stage, "ii"), largest = 0;
    for (int n = 0; n < COUNT_OF(TERMS); n++)
      largest = fmax(largest, member_number(stage, TERMS[n]));
    require(c,
            ii >= 1 && ii == largest && ii == member_number(stage, member_text(stage, "bound_by")),
            "the II of '%s' is not its largest term, or not the one that it names",
            member_text(stage, "name"));
    require(c,
            member_number(stage, "systolic") ||
                member_number(stage, "elements") <=
                    ii * member_number(stage, "lanes") * member_number(stage, "copies") * ROUNDING,
            "'%s' has more elements than its lanes can take in its II", member_text(stage, "name"));
    slowest = fmax(slowest, ii);
  }
  return slowest;
}

static void check_timing(Checker *c) {
  double slowest = check_stage_iis(c), ii = member_number(c->section, "pipeline_ii");
  bool is_pinned = false;
  FOR_ROWS (edge, c->section, "credit_depths") {
    const json_t *writer = stage_at(c->section, edge, "from"),
                 *reader = stage_at(c->section, edge, "to");
    double travel = member_number(edge, "hops") * figure_at(c->section, "hop_cycles");
    double apart = member_number(reader, "start") - member_number(writer, "start");
    double forward = member_number(edge, "forward_latency"),
           backward = member_number(edge, "backward_latency");
    require(c,
            forward == member_number(writer, "latency") + travel && backward >= travel &&
                apart >= forward,
            "the delays of edge %zu do not follow from its hops and its stages", edge_number);
    bool pinned = json_is_true(json_object_get(edge, "pinned"));
    require(c,
            member_number(edge, "depth") * (pinned ? ii : slowest) * ROUNDING >=
                (pinned ? forward : apart) + backward,
            "edge %zu is too shallow for the II", edge_number);
    is_pinned |= pinned;
  }
  require(c, is_pinned ? ii >= slowest : ii == slowest,
          "the pipeline's II is not its slowest stage's");
  require(c,
          member_number(c->section, "cycles") * ROUNDING >=
              ii * member_number(c->section, "firings"),
          "its cycles are fewer than its firings take");
  require(c,
          member_number(c->section, "dram_bytes") * figure_at(c->section, "clock_mhz") <=
              member_number(c->section, "cycles") * figure_at(c->section, "dram_mb_per_s") *
                  ROUNDING,
          "it moves more bytes than DRAM can in its cycles");
}

// ---- The whole ----

bool check_legality(const char *path, const json_t *report) {
  int complaints = 0;
  double cycles = 0;
  FOR_ROWS (section, report, "sections") {
    Checker c = {
        .path = path, .complaints = complaints, .number = section_number + 1, .section = section};
    c.owners = c.senders = c.receivers = c.loads = (Map){.arena = &c.arena};
    c.edges = json_array_size(json_object_get(section, "credit_depths"));
    c.carried = json_array_size(json_object_get(section, "carried"));
    c.legs = NEW(&c.arena, Legs, c.edges + c.carried);
    check_units(&c);
    FOR_ROWS (route, section, "routes") check_route(&c, route, route_number);
    check_buffers(&c);
    check_units_are_wired(&c);
    check_buffer_depths(&c);
    check_timing(&c);
    cycles += member_number(section, "cycles");
    complaints = c.complaints;
    arena_free(&c.arena);
  }
  if (cycles != member_number(report, "total_cycles"))
    return fail_in(path, "total_cycles is not the sum over the sections");
  return !complaints;
}
