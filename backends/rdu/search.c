// Finds a section's fastest design within a budget of units. For each size of tile, from the
// smallest up, it copies the slowest stages until units run out or DRAM binds. Copying every stage
// down to a common II does that in a few steps, where one copy at a time would take thousands.
#include "backends/rdu/section.h"

enum { SMALLEST_WINDOW = 64 }; // as a fraction of a PMU

typedef struct {
  int64_t firings;
  double target, cycles;
} Choice;

// A larger tile, or more units, must gain more than the guessed hops could be wrong by.
static bool is_worthwhile(double cycles, double best) { return cycles < 0.995 * best - 32; }

static double overuse(const Section *s, const Budget *budget) {
  double worst = 0;
  for (UnitKind kind = 0; kind < UNIT_KINDS; kind++)
    worst = fmax(worst, s->needs[kind] / fmax(budget->units[kind], 0.5));
  return worst;
}

static bool fits_at(Section *s, const Budget *budget, double target) {
  set_copies(s, target);
  cost_section(s);
  return overuse(s, budget) <= 1;
}

// No number of copies takes the II below this.
static double floor_of(const Section *s) {
  double least = 1;
  FOR_EACH (stage, s->stages)
    least = fmax(least, real_of(stage->pinned_copies ? stage->ii : stage->terms[TERM_DRAM]));
  return least;
}

// The section must hold the design with one copy of each stage, and that must fit.
static Choice choose_copies(Section *s, const Budget *budget) {
  double fitting = real_of(s->stage_ii), least = floor_of(s);
  Choice best = {s->firings, MAX_COUNT, s->cycles};
  if (fits_at(s, budget, least)) {
    // Where stages wait for each other's whole results, being quicker than the II still helps.
    double target = least;
    do {
      if (is_worthwhile(s->cycles, best.cycles))
        best = (Choice){s->firings, target, s->cycles};
      else if (target < least / 2)
        break;
      target /= 2;
    } while (target >= 1 && fits_at(s, budget, target));
    return best;
  }
  while (fitting > least * (budget->is_rough ? 1.3 : 1.002) && fitting - least > 0.5) {
    double target = sqrt(fitting * least);
    if (!fits_at(s, budget, target)) {
      least = target;
      continue;
    }
    fitting = target;
    if (s->cycles < best.cycles) best = (Choice){s->firings, target, s->cycles};
  }
  return best;
}

// If nothing fits, the choice is the one that comes nearest, and its cycles are infinite.
static Choice choose_tile(Section *s, const Budget *budget) {
  Choice best = {1, MAX_COUNT, INFINITY};
  double nearest = INFINITY;
  int64_t growth = budget->is_rough ? 16 : 2;
  for (int64_t firings = larger(round_up(s->most_firings), 1);;
       firings = (firings + growth - 1) / growth) {
    set_firings(s, firings);
    if (fits_at(s, budget, MAX_COUNT)) {
      Choice choice = choose_copies(s, budget);
      if (is_worthwhile(choice.cycles, best.cycles)) best = choice;
    } else if (isinf(best.cycles) && overuse(s, budget) < nearest) {
      nearest = overuse(s, budget);
      best.firings = firings;
    }
    if (firings == 1) return best;
  }
}

bool design_section(Arena *arena, const Workload *workload, Budget budget, Section *s) {
  double limit = pmu_bytes(s->design->chip) * fmax(budget.units[UNIT_PMU], 1) / 2;
  for (;;) {
    build_graph(arena, workload, limit, s);
    Choice best = choose_tile(s, &budget);
    set_firings(s, best.firings);
    if (fits_at(s, &budget, best.target)) return true;
    // Only a lack of PMUs can be met by smaller windows.
    limit = floor(s->largest_window / (budget.is_rough ? 4 : 2));
    if (s->needs[UNIT_PCU] > budget.units[UNIT_PCU] || s->needs[UNIT_AG] > budget.units[UNIT_AG] ||
        limit < pmu_bytes(s->design->chip) / SMALLEST_WINDOW)
      return false;
  }
}
