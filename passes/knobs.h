// What a tuner may change. A pass that has several legal ways to go on asks for a *knob*: it gives
// a name, the statement or tensor in question, its own preference, and the alternatives. A *move*
// sets one knob at one site, and a *schedule* is a list of moves, such as
// "inline@5c0ffee1=0 vectors@0badf00d=4". The empty schedule is the default.
//
// A site is known by its structure, so it keeps its moves when names, lines or sizes change. A move
// at site zero holds for every site that has none of its own.
#ifndef KILN_PASSES_KNOBS_H
#define KILN_PASSES_KNOBS_H

#include "passes/passes.h"

typedef struct {
  const int *items;
  int count;
} Settables;

#define ONE_OF(...) ((Settables){(const int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__}))})

typedef struct {
  const char *knob;
  uint32_t site;
  int value;
} Move;

typedef LIST(Move) Schedule; // sorted by knob and site

// A knob that a compilation met.
typedef struct {
  Move move; // with the value that it was given
  int usual;
  Settables values;
  const char *tensor; // that the site writes, for people; or NULL
} Knob;

typedef struct Tuning {
  Schedule forced; // a move that names no knob, or none of its values, has no effect
  uint64_t seed;   // if not zero, the other knobs get values at random
  LIST(Knob) met;
} Tuning;

// Gives `usual`, or one of `values`, every one of which must lead to correct code. The site is an
// `each`, a tensor, or NULL for the whole kernel. The name is a literal, of letters and dashes.
int knob(const Compilation *c, const char *name, Node *site, int usual, Settables values);
bool switch_knob(const Compilation *c, const char *name, Node *site, bool usual);

// The schedule with that move, in place of any other for its knob and site.
Schedule with_move(Arena *arena, Schedule schedule, Move move);
const Move *find_move(Schedule schedule, const char *name, uint32_t site);
// The moves that made a difference.
Schedule moves_taken(Arena *arena, const Tuning *tuning);
const char *spell_schedule(Arena *arena, Schedule schedule);
bool parse_schedule(Arena *arena, const char *text, Schedule *schedule);

#endif
