// Gives every unit a site of its kind, so as to shorten the wires. A greedy pass takes the units in
// the order of the dataflow; simulated annealing then swaps them, from a seed.
#include "backends/rdu/section.h"
#include "support/map.h"
#include <stdlib.h>

// Enough for the wire to stop shrinking on the example specs, within a second at 2,000 units.
enum { TEMPERATURES = 100, MOVES_A_UNIT = 200, MOST_MOVES = 100000 };
#define COLDEST 0.2
#define ACCEPTED_SHARE 0.3 // the reach of a move is steered to keep this

typedef struct {
  int x, y;
} Point;

typedef struct {
  Arena arena;
  Section *s;
  const Chip *chip;
  Numbers *neighbours; // by unit
  Point *points;       // by unit
  int *occupants;      // by site; -1 if free
  uint64_t random;
} Placer;

static Point point_of(const Chip *chip, int site) {
  return (Point){site_x(chip, site), site_y(chip, site)};
}

static int distance(Point a, Point b) { return abs(a.x - b.x) + abs(a.y - b.y); }

static void put(Placer *p, int unit, int site) {
  p->occupants[site] = unit;
  if (unit < 0) return;
  p->s->units.items[unit].site = site;
  p->points[unit] = point_of(p->chip, site);
}

static void start_placer(Placer *p, Section *s) {
  *p = (Placer){.s = s, .chip = s->design->chip, .random = s->design->seed};
  p->neighbours = NEW(&p->arena, Numbers, s->units.count);
  p->points = NEW(&p->arena, Point, s->units.count);
  p->occupants = NEW(&p->arena, int, p->chip->sites);
  for (int site = 0; site < p->chip->sites; site++) p->occupants[site] = -1;
  for (int unit = 0; unit < s->units.count; unit++)
    if (s->units.items[unit].site >= 0) put(p, unit, s->units.items[unit].site);
  FOR_EACH (wire, s->wires) {
    if (wire->a == wire->b) continue;
    PUSH(&p->arena, p->neighbours[wire->a], wire->b);
    PUSH(&p->arena, p->neighbours[wire->b], wire->a);
  }
}

static int64_t total_wire(const Placer *p) {
  int64_t total = 0;
  FOR_EACH (wire, p->s->wires) total += distance(p->points[wire->a], p->points[wire->b]);
  return total;
}

// A wire takes a hop at least, and two if the chip has no such kinds of unit side by side.
static int64_t least_wire(const Section *s) {
  const Chip *chip = s->design->chip;
  bool touch[UNIT_NONE + 1][UNIT_NONE + 1] = {0};
  for (int site = 0; site < chip->sites; site++) {
    UnitKind kind = chip->kinds[site];
    UnitKind left = site % chip->width ? chip->kinds[site - 1] : UNIT_NONE;
    UnitKind above = site >= chip->width ? chip->kinds[site - chip->width] : UNIT_NONE;
    touch[kind][left] = touch[left][kind] = touch[kind][above] = touch[above][kind] = true;
  }
  int64_t total = 0;
  FOR_EACH (wire, s->wires)
    if (wire->a != wire->b)
      total += touch[s->units.items[wire->a].kind][s->units.items[wire->b].kind] ? 1 : 2;
  return total;
}

// A unit with no neighbour placed yet goes near the one before it.
static int nearest_free_site(const Placer *p, int unit) {
  int best = -1, least = 0;
  for (int site = 0; site < p->chip->sites; site++) {
    if (p->occupants[site] >= 0 || p->chip->kinds[site] != p->s->units.items[unit].kind) continue;
    Point point = point_of(p->chip, site);
    int wire = 0;
    FOR_EACH (other, p->neighbours[unit])
      if (p->s->units.items[*other].site >= 0) wire += distance(point, p->points[*other]);
    if (!wire && unit) wire = distance(point, p->points[unit - 1]);
    if (best >= 0 && wire >= least) continue;
    best = site;
    least = wire;
  }
  if (best < 0) bug("place", "the section has more units than the chip");
  return best;
}

void place_greedily(Section *s) {
  Placer p;
  start_placer(&p, s);
  for (int unit = 0; unit < s->units.count; unit++)
    if (s->units.items[unit].site < 0) put(&p, unit, nearest_free_site(&p, unit));
  arena_free(&p.arena);
}

// ---- Annealing ----

// A 64-bit linear congruential generator, whose high bits are the good ones.
static int random_below(Placer *p, int limit) {
  p->random = p->random * 6364136223846793005u + 1442695040888963407u;
  return (int)((p->random >> 32) * (uint64_t)limit >> 32);
}

// A site of the unit's kind within reach, or -1. An AG's sites are sparse, so it may go to any.
static int random_site(Placer *p, int unit, int reach, Numbers ring) {
  UnitKind kind = p->s->units.items[unit].kind;
  if (kind == UNIT_AG) return ring.items[random_below(p, ring.count)];
  for (int attempt = 0; attempt < 4; attempt++) {
    int x = p->points[unit].x + random_below(p, 2 * reach + 1) - reach;
    int y = p->points[unit].y + random_below(p, 2 * reach + 1) - reach;
    if (x < 0 || y < 0 || x >= p->chip->columns || y >= p->chip->rows) continue;
    int site = site_at(p->chip, x, y);
    if (p->chip->kinds[site] == kind && p->occupants[site] != unit) return site;
  }
  return -1;
}

// What moving a unit adds to its wires, but for those to the partner that it swaps with.
static int growth(const Placer *p, int unit, Point to, int partner) {
  int change = 0;
  FOR_EACH (other, p->neighbours[unit])
    if (*other != partner)
      change += distance(to, p->points[*other]) - distance(p->points[unit], p->points[*other]);
  return change;
}

static bool try_move(Placer *p, double temperature, int reach, Numbers ring) {
  enum { ODDS = 1 << 30, HOPELESS = 20 };
  int unit = random_below(p, p->s->units.count), site = random_site(p, unit, reach, ring);
  if (site < 0) return false;
  int other = p->occupants[site], home = p->s->units.items[unit].site;
  int change = growth(p, unit, point_of(p->chip, site), other);
  if (other >= 0) change += growth(p, other, p->points[unit], unit);
  if (change > HOPELESS * temperature ||
      (change > 0 && random_below(p, ODDS) >= ODDS * exp(-change / temperature)))
    return false;
  put(p, unit, site);
  put(p, other, home);
  return true;
}

void anneal(Section *s) {
  Placer p;
  start_placer(&p, s);
  Numbers ring = {NEW(&p.arena, int, p.chip->ags), 0, p.chip->ags};
  for (int site = 0; site < p.chip->sites; site++)
    if (p.chip->kinds[site] == UNIT_AG) PUSH(&p.arena, ring, site);
  Unit *best = arena_copy(&p.arena, s->units.items, sizeof(Unit) * (size_t)s->units.count);
  s->greedy_wire = s->annealed_wire = total_wire(&p);
  s->least_wire = least_wire(s);
  int moves = (int)smaller((int64_t)MOVES_A_UNIT * s->units.count, MOST_MOVES);
  double hottest = 1 + sqrt(s->units.count) / 4,
         widest = (double)larger(p.chip->columns, p.chip->rows);
  double reach = widest;
  for (int step = 0; step < TEMPERATURES; step++) {
    double temperature = hottest * pow(COLDEST / hottest, step / (TEMPERATURES - 1.0));
    int accepted = 0;
    for (int move = 0; move < moves; move++)
      accepted += try_move(&p, temperature, (int)reach, ring);
    reach = fmax(2, fmin(widest, reach * (1 - ACCEPTED_SHARE + (double)accepted / moves)));
    if (total_wire(&p) >= s->annealed_wire) continue;
    s->annealed_wire = total_wire(&p);
    for (int unit = 0; unit < s->units.count; unit++) best[unit] = s->units.items[unit];
  }
  for (int unit = 0; unit < s->units.count; unit++) s->units.items[unit] = best[unit];
  arena_free(&p.arena);
}
