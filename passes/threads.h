// How the schedulers for a GPU hand out a group's threads to indices. Counts of threads are powers
// of two, given by their logarithms, the *shifts*, which may be expressions of the sizes.
#ifndef KILN_PASSES_THREADS_H
#define KILN_PASSES_THREADS_H

#include "passes/schedule.h"

enum { WARP = 32 };
enum { BUSY_SHIFT = 18 }; // about the threads that an H100 runs at once

// The threads handed out so far, to the fastest-varying index first.
typedef struct {
  Scheduler *s;
  Node *used;  // as a shift
  Node *kept;  // if not NULL, the shift of those at the top that have another use
  Node *first; // if not NULL, the shift of the first axis, unless that is the only one
} Threads;

// The scheduler, with as many threads in a group as this stage is to have.
Scheduler *with_threads(Scheduler *s, Group *g, int usual);
int group_shift(const Scheduler *s);
// For the threads that cover `length`, `each` apiece, if `room` allows that many.
Node *shift_for(Scheduler *s, Node *length, int each, Node *room);
Node *room_in(Threads *t);
Layout take_threads(Threads *t, Node *shift, int copies, int lanes, Spread spread);
// Gives the remaining threads to the axes in `order`; the last takes all that are left.
void spread_axes(Scheduler *s, Group *g, Threads *t, Nodes order, int lanes, const int copies[2]);
// The axes, from that along which neighbouring threads run.
Nodes order_of_axes(Ir *ir, const Group *g);
// Lets only the first of the threads that share a point store what they all hold.
void write_once(Ir *ir, Group *g, Node *is_first);

// Both are at least 1, and stop growing at 2^30.
Node *points_of(Ir *ir, Nodes indices);
Node *longest_of(Ir *ir, const Member *m, Nodes indices);
// The member's prelude and its statement, as a block.
Node *everything_in(Ir *ir, const Member *m);
// The member's own indices, and those of all its folds and its prelude's.
Nodes indices_in(Ir *ir, const Member *m);
// The reads and writes whose last subscript follows one of the indices.
Nodes accesses_along(Ir *ir, const Member *m, Nodes indices);
// The lanes of a thread's widest access to any of those.
int widest_lanes(const Scheduler *s, Nodes accesses);
// Whether all that the member reads and writes along the indices can go by such vectors.
Node *are_aligned_along(const Scheduler *s, const Member *m, Nodes indices, int lanes);
// Whether neighbours along the first of the axes read the same terms of an operand, as the rows of
// a matrix times a vector do.
bool shares_operand(Ir *ir, const Group *g, Nodes order);
// The innermost indices of the folds that every thread of a row reaches together.
Nodes shared_folds(Ir *ir, Node *each);

// spread_points.c and spread_rows.c. Each is for a group of one member.
Nodes spread_points(Scheduler *s, Group *g);
Nodes spread_rows(Scheduler *s, Group *g);
Nodes spread_scan(Scheduler *s, Group *g);

#endif
