// How the schedulers for a GPU hand out a group's threads to indices. Counts of threads are powers
// of two, given by their logarithms, the *shifts*, which may be expressions of the sizes.
#ifndef KILN_PASSES_THREADS_H
#define KILN_PASSES_THREADS_H

#include "passes/schedule.h"

enum { WARP = 32 };

// The threads handed out so far, to the fastest-varying index first.
typedef struct {
  Scheduler *s;
  Node *used; // as a shift
  Node *kept; // if not NULL, the shift of those at the top that have another use
} Threads;

int group_shift(const Scheduler *s);
// For the threads that cover `length`, `each` apiece, if `room` allows that many.
Node *shift_for(Scheduler *s, Node *length, int each, Node *room);
Node *room_in(Threads *t);
Layout take_threads(Threads *t, Node *shift, int copies, int lanes, Spread spread);
// Gives the remaining threads to the axes, the innermost first; the last takes all that are left.
void spread_axes(Scheduler *s, Group *g, Threads *t, Nodes order, int lanes, const int copies[2]);

// The member's own indices, and those of all its folds and its prelude's.
Nodes indices_in(Ir *ir, const Member *m);
// The reads and writes whose last subscript follows one of the indices.
Nodes accesses_along(Ir *ir, const Member *m, Nodes indices);
// The lanes of a thread's widest access to any of those.
int widest_lanes(const Scheduler *s, Nodes accesses);
// The innermost indices of the folds that every thread of a row reaches together.
Nodes shared_folds(Ir *ir, Node *each);

#endif
