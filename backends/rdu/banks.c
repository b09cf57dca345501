// How a buffer's words are spread over a PMU's banks, and what a vector access then costs.
#include "backends/rdu/section.h"

const char *banking_name(Banking banking) {
  static const char *const NAMES[] = {"auto",        "fifo",     "strided",
                                      "line-buffer", "diagonal", "duplication"};
  return NAMES[banking];
}

// The cycles that a vector access with that stride in words takes.
static int strided_conflict(int lanes, int banks, int64_t stride) {
  if (!stride) return 1; // one word, for all the lanes
  return (int)((lanes * common_divisor(stride, banks) + banks - 1) / banks);
}

// The mean of the fullest bank's load, rounded, when each lane picks a bank at random. The banks'
// loads are taken as independent Poisson variables.
static int random_conflict(int lanes, int banks) {
  double rate = (double)lanes / banks, log_chance = -rate, at_most = 0, mean = 0;
  for (int load = 0; load < lanes && at_most < 1 - 1e-9; load++) {
    at_most += exp(log_chance);
    mean += 1 - pow(at_most, banks);
    log_chance += log(rate / (load + 1));
  }
  return (int)fmax(round(mean), ceil(rate));
}

static bool suits(Banking mode, const Edge *edge) {
  const Operand *o = edge->operand;
  bool is_dense = o->stride <= 1 && !o->is_indirect;
  switch (mode) {
  case BANKING_FIFO: return is_dense && !edge->window;
  case BANKING_LINE_BUFFER: return is_dense && o->taps.count > 1;
  case BANKING_DUPLICATION: return !o->updates; // a write would have to reach every copy
  default: return true;
  }
}

static int conflict_under(const Chip *chip, Banking mode, const Operand *o) {
  if (mode == BANKING_DUPLICATION) return strided_conflict(chip->lanes, chip->banks, 1);
  if (o->has_random_lanes) return random_conflict(chip->lanes, chip->banks);
  int64_t stride = mode == BANKING_DIAGONAL && o->stride ? o->diagonal_stride : o->stride;
  if (o->stride && !stride) return chip->lanes; // along the diagonal that shares a bank
  int64_t per_word = larger(chip->word_bytes / type_bytes(o->tensor->type), 1);
  return strided_conflict(chip->lanes, chip->banks, (stride + per_word - 1) / per_word);
}

int pmus_to_hold(const Chip *chip, const Edge *edge, double bytes) {
  if (edge->banking == BANKING_DUPLICATION) bytes *= chip->banks;
  return (int)fmax(1, fmin(ceil(bytes / pmu_bytes(chip)), 1 << 20));
}

// The cheapest mode takes the fewest PMU cycles: its conflicts, times its PMUs, times the taps that
// need ports of their own. A mode that was asked for but does not suit gives way to `strided`.
void choose_banking(const Design *design, Edge *edge) {
  edge->banking = BANKING_FIFO;
  edge->conflict = 1;
  if (!edge->operand) return;
  Banking asked = design->banking;
  if (!suits(asked, edge)) asked = BANKING_STRIDED;
  double least = INFINITY;
  Edge trial = *edge;
  for (trial.banking = BANKING_FIFO; trial.banking < BANKING_COUNT; trial.banking++) {
    if (asked == BANKING_AUTO ? !suits(trial.banking, edge) : trial.banking != asked) continue;
    int conflict = conflict_under(design->chip, trial.banking, edge->operand);
    int ports = trial.banking == BANKING_LINE_BUFFER ? 1 : edge->operand->taps.count;
    double cost = (double)conflict * ports * pmus_to_hold(design->chip, &trial, edge->window);
    if (cost >= least) continue;
    least = cost;
    edge->banking = trial.banking;
    edge->conflict = conflict;
  }
}
