// Routes the nets by negotiated congestion (PathFinder). Each net takes its cheapest tree. Links
// that are overused then grow dearer, at once and for good, and their nets are routed again.
//
// Neighbouring sites are joined by `links` vector links each way, which nets share in time. Too
// many nets for their channels is illegal; too many bytes for the II only slows the pipeline.
#include "backends/rdu/section.h"
#include <stdlib.h>

enum { DIRECTIONS = 4, MOST_ROUNDS = 60, ROUNDS_FOR_SPEED = 16 };
// The share of its cost that the tree's own path counts for. At 0 trees are short but deep.
#define TRUNK_SHARE 0.4

typedef struct {
  int nets;
  int64_t bytes, heaviest; // of all its nets, and of one
  double history;
} Link;

typedef struct {
  int tree, search;  // the stamps of the last tree that took it, and the last search that saw it
  int parent, depth; // in that tree
  double trunk_cost;
  int64_t bytes; // to or from the ends below it
  int toward_end;
  double cost;
} Site;

typedef struct {
  double priority;
  int site;
} Entry;

typedef struct {
  Arena scratch, *arena;
  Section *s;
  const Chip *chip;
  Link *links;
  Site *sites;
  LIST(Entry) heap;
  Numbers tree;
  int stamp, channels;
  double pressure, capacity; // the bytes of a link in one II
} Router;

// ---- A binary heap ----

static void push(Router *r, Entry entry) {
  PUSH(&r->scratch, r->heap, entry);
  Entry *heap = r->heap.items;
  int at = r->heap.count - 1;
  for (; at && heap[(at - 1) / 2].priority > entry.priority; at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  heap[at] = entry;
}

static Entry pop(Router *r) {
  Entry *heap = r->heap.items, top = heap[0], last = heap[--r->heap.count];
  int at = 0;
  for (int child = 1; child < r->heap.count; at = child, child = 2 * at + 1) {
    child += child + 1 < r->heap.count && heap[child + 1].priority < heap[child].priority;
    if (heap[child].priority >= last.priority) break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  return top;
}

// ---- One net ----

static Link *link_between(const Router *r, int from, int to) {
  return &r->links[from * DIRECTIONS + (abs(to - from) > 1) * 2 + (to > from)];
}

static bool is_on_mesh(const Chip *chip, int site) { return chip->kinds[site] <= UNIT_PMU; }

static double cost_of(const Router *r, const Net *net, int nearer, int farther, int64_t bytes) {
  const Link *link =
      net->is_inward ? link_between(r, farther, nearer) : link_between(r, nearer, farther);
  double overuse = (double)larger(link->nets + 1 - r->channels, 0);
  if (bytes) overuse += fmax(0, (double)(link->bytes + bytes) / r->capacity - 1);
  return (1 + link->history) * (1 + r->pressure * overuse) + 0.25 * link->nets / r->chip->links;
}

// A* from the end to the tree. Gives the site where they meet.
static int find_branch(Router *r, const Net *net, int tree, int start, int64_t bytes) {
  const Chip *chip = r->chip;
  const int steps[DIRECTIONS] = {-1, 1, -chip->width, chip->width};
  int hub = r->tree.items[0], search = ++r->stamp;
  double pull = r->tree.count == 1 ? 1 : TRUNK_SHARE;
  r->heap.count = 0;
  r->sites[start].search = search;
  r->sites[start].cost = 0;
  push(r, (Entry){0, start});
  while (r->heap.count) {
    int at = pop(r).site;
    if (r->sites[at].tree == tree) return at;
    for (int n = 0; n < DIRECTIONS; n++) {
      int next = at + steps[n];
      if (next < 0 || next >= chip->sites) continue;
      if (!is_on_mesh(chip, next) && (next != hub || !is_on_mesh(chip, at))) continue;
      Site *site = &r->sites[next];
      double cost = r->sites[at].cost + cost_of(r, net, next, at, bytes);
      if (site->search == search && site->cost <= cost) continue;
      site->search = search;
      site->cost = cost;
      site->toward_end = at;
      int away =
          abs(next % chip->width - hub % chip->width) + abs(next / chip->width - hub / chip->width);
      push(r, (Entry){cost + (site->tree == tree ? TRUNK_SHARE * site->trunk_cost : pull * away),
                      next});
    }
  }
  bug("route", "the mesh is not connected");
}

static void grow_tree(Router *r, const Net *net, int tree, const End *end) {
  int goal = r->s->units.items[end->unit].site;
  int at = r->sites[goal].tree == tree ? goal : find_branch(r, net, tree, goal, end->bytes);
  while (at != goal) {
    int next = r->sites[at].toward_end;
    Site *site = &r->sites[next];
    site->tree = tree;
    site->parent = at;
    site->bytes = 0;
    site->trunk_cost = r->sites[at].trunk_cost + cost_of(r, net, at, next, net->bytes);
    PUSH(&r->scratch, r->tree, next);
    at = next;
  }
  r->sites[goal].bytes += end->bytes;
}

static void occupy(Router *r, const Net *net, int sign) {
  FOR_EACH (hop, net->path) {
    Link *link = link_between(r, hop->from, hop->to);
    link->nets += sign;
    link->bytes += sign * hop->bytes;
  }
}

// A link carries what the ends beyond it take, and never more than the hub has to give. The path
// lists each link after the one that joins it to the hub.
static void route_net(Router *r, Net *net) {
  occupy(r, net, -1);
  int tree = ++r->stamp, hub = r->s->units.items[net->hub].site;
  r->sites[hub] = (Site){.tree = tree};
  r->tree.count = 0;
  PUSH(&r->scratch, r->tree, hub);
  FOR_EACH (end, net->ends) grow_tree(r, net, tree, end);
  int count = r->tree.count - 1;
  net->path = (Path){NEW(&r->scratch, Hop, count), count, count};
  for (int n = count; n > 0; n--) {
    int at = r->tree.items[n], parent = r->sites[at].parent;
    int64_t bytes = smaller(r->sites[at].bytes, net->bytes);
    r->sites[parent].bytes += bytes;
    net->path.items[n - 1] = net->is_inward ? (Hop){at, parent, bytes} : (Hop){parent, at, bytes};
  }
  occupy(r, net, 1);
}

// ---- Negotiation ----

static bool is_overused(const Router *r, const Link *link) {
  return link->nets > r->channels || (double)link->bytes > r->capacity;
}

static bool must_move(const Router *r, const Net *net) {
  FOR_EACH (hop, net->path)
    if (is_overused(r, link_between(r, hop->from, hop->to))) return true;
  return !net->path.items;
}

// Gives the busiest link's bytes, and in `crowded` a site whose link has too many nets.
static int64_t raise_prices(Router *r, int *crowded) {
  int64_t busiest = 0;
  *crowded = -1;
  for (int n = 0; n < r->chip->sites * DIRECTIONS; n++) {
    Link *link = &r->links[n];
    busiest = larger(busiest, link->bytes);
    if (link->nets > r->channels) *crowded = n / DIRECTIONS;
    link->history += 0.5 * (double)larger(link->nets - r->channels, 0) +
                     fmin(1, fmax(0, (double)link->bytes / r->capacity - 1));
  }
  r->pressure *= 1.3;
  return busiest;
}

// Leaves the legal routes whose busiest link had the least to carry.
static int negotiate(Router *r) {
  Section *s = r->s;
  Path *best = NEW(&r->scratch, Path, s->nets.count);
  int64_t least = INT64_MAX;
  int crowded = -1;
  for (int round = 0; round < (least == INT64_MAX ? MOST_ROUNDS : ROUNDS_FOR_SPEED); round++) {
    FOR_EACH (net, s->nets)
      if (must_move(r, net)) route_net(r, net);
    int64_t busiest = raise_prices(r, &crowded);
    if (round == ROUNDS_FOR_SPEED) r->capacity = INFINITY; // only legality matters now
    if (crowded >= 0 || busiest >= least) continue;
    least = busiest;
    for (int n = 0; n < s->nets.count; n++) best[n] = s->nets.items[n].path;
    if ((double)busiest <= r->capacity) break;
  }
  if (least == INT64_MAX) return crowded;
  for (int n = 0; n < s->nets.count; n++) {
    Net *net = &s->nets.items[n];
    occupy(r, net, -1);
    net->path = best[n];
    net->path.items = arena_copy(r->arena, best[n].items, sizeof(Hop) * (size_t)best[n].count);
    occupy(r, net, 1);
  }
  return -1;
}

// ---- What the routes mean for timing ----

// A link's load counts against the stages that send the most on it.
static void measure_net(Router *r, Net *net) {
  Section *s = r->s;
  int64_t busiest = 0, own = 0;
  r->sites[s->units.items[net->hub].site].depth = 0;
  FOR_EACH (hop, net->path) {
    const Link *link = link_between(r, hop->from, hop->to);
    busiest = larger(busiest, 2 * hop->bytes > link->heaviest ? link->bytes : hop->bytes);
    own = larger(own, hop->bytes);
    int nearer = net->is_inward ? hop->to : hop->from, farther = hop->from + hop->to - nearer;
    r->sites[farther].depth = r->sites[nearer].depth + 1;
  }
  int sender = net->is_inward ? net->ends.items[0].unit : net->hub;
  Stage *stage = &s->stages.items[s->units.items[sender].stage];
  int capacity = r->chip->links * vector_bytes(r->chip);
  Ratio term = ratio(busiest, capacity);
  stage->sending_cycles = fmax(stage->sending_cycles, (double)own / capacity);
  if (exceeds(term, stage->terms[TERM_NETWORK])) stage->terms[TERM_NETWORK] = term;
  FOR_EACH (end, net->ends) {
    end->hops = r->sites[s->units.items[end->unit].site].depth;
    int *longest = end->edge >= 0  ? &s->edges.items[end->edge].leg_hops[end->leg]
                   : end->leg == 0 ? &stage->chain_hops
                   : end->leg == 1 ? &stage->combine_hops
                                   : NULL;
    if (longest) *longest = (int)larger(*longest, end->hops);
  }
}

static void measure(Router *r) {
  Section *s = r->s;
  FOR_EACH (stage, s->stages) {
    stage->sending_cycles = stage->chain_hops = stage->combine_hops = 0;
    stage->terms[TERM_NETWORK] = whole(0);
  }
  FOR_EACH (edge, s->edges) edge->leg_hops[0] = edge->leg_hops[1] = 0;
  FOR_EACH (net, s->nets)
    FOR_EACH (hop, net->path) {
      Link *link = link_between(r, hop->from, hop->to);
      link->heaviest = larger(link->heaviest, hop->bytes);
    }
  FOR_EACH (net, s->nets) measure_net(r, net);
  FOR_EACH (edge, s->edges) edge->hops = edge->leg_hops[0] + edge->leg_hops[1];
  s->is_routed = true;
}

// The II that the stages would have on a perfect network, with no loop to wait for.
static double ideal_ii(const Section *s) {
  double ii = 1;
  FOR_EACH (stage, s->stages)
    for (Term term = 0; term < TERM_COUNT; term++)
      if (term != TERM_NETWORK && (term != TERM_RECURRENCE || !has_carried_edges(s)))
        ii = fmax(ii, real_of(stage->terms[term]));
  return ii;
}

int route_nets(Arena *arena, Section *s) {
  const Chip *chip = s->design->chip;
  Router r = {.arena = arena, .s = s, .chip = chip, .pressure = 1};
  r.channels = chip->links * chip->link_channels;
  r.capacity = ideal_ii(s) * chip->links * vector_bytes(chip);
  r.links = NEW(&r.scratch, Link, chip->sites * DIRECTIONS);
  r.sites = NEW(&r.scratch, Site, chip->sites);
  int crowded = negotiate(&r);
  if (crowded < 0) measure(&r);
  arena_free(&r.scratch);
  return crowded;
}
