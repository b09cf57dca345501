// Looking at and building INDEX statements, and which statements of a block use which tensors.
#ifndef KILN_PASSES_STATEMENTS_H
#define KILN_PASSES_STATEMENTS_H

#include "ir/algebra.h"
#include "ir/walk.h"
#include "passes/knobs.h"
#include "passes/report.h"

static inline Nodes indices_of(const Node *each) { return args_from(each, 1); }
static inline Nodes writes_of(const Node *each) { return args_from(each->args[0], 0); }
static inline Node *first_write(const Node *each) { return each->args[0]->args[0]; }
static inline Node *tensor_of(const Node *access) { return access->args[0]; }
static inline Node *value_of(const Node *write) { return write->args[1]; }
static inline Node *lo_of(const Node *index) { return index->args[0]; }
static inline Node *hi_of(const Node *index) { return index->args[1]; }
static inline Nodes subscripts_of(const Node *access) {
  return args_from(access, access->op == OP_WRITE ? 3 : 1);
}
// Whether it gives its second argument if a bounds check holds, and else fails the launch.
static inline bool is_check(const Node *node) {
  return node->op == OP_SELECT && node->args[2]->op == OP_FAIL;
}

Nodes one_node(Ir *ir, Node *node);
// Always a new list.
Nodes joined(Ir *ir, Nodes a, Nodes b);
bool same_nodes(Nodes a, Nodes b);
bool overlap(Nodes a, Nodes b);
bool uses_any(const Node *node, Nodes variables);
Node *length_of(Ir *ir, const Node *index);
Node *is_nonempty(Ir *ir, const Node *index);
Node *within(Ir *ir, Node *subscript, Node *extent);
Node *elements_of(Ir *ir, const Node *tensor);

Node *new_write(Ir *ir, Node *tensor, Node *value, Nodes subscripts, Loc loc);
Node *new_each(Ir *ir, Nodes indices, Nodes writes, Loc loc);
Node *new_if(Ir *ir, Node *condition, Nodes then, Nodes otherwise);
// Indices that cover a tensor.
// They take their names from those of `like`, the subscripts of an access, that are indices.
Nodes indices_over(Ir *ir, Node *tensor, Nodes like);
Node *copy_statement(Ir *ir, Node *to, Node *from, Loc loc);
Node *temporary_like(Ir *ir, const Node *tensor, const char *suffix);
// A statement that leaves out at most a border of its tensors, as one that copies that border; or
// NULL for any other.
Node *over_whole_tensors(Ir *ir, Node *each);
// A statement that defines a new temporary as `value` at each point of the indices. `*read` is the
// value as read back from it.
Node *define_tensor(Ir *ir, const char *name, Nodes indices, Node *value, Loc loc, Node **read);

// How many elements the access moves for each step of the index, or NULL if that varies.
Node *spacing_along(Ir *ir, const Node *access, Node *index);
// Whether the node reads or writes integers of under 32 bits along the index, and gathers nothing.
bool has_narrow_data(Arena *arena, Node *node, const Node *index);

// One step of a `sum`, `prod`, `max` or `min`.
Node *combine(Ir *ir, Combiner combiner, Node *a, Node *b);
// Whether the write sets every element of its tensor once, subscripted by the indices themselves.
bool is_total(Ir *ir, const Node *each, const Node *write);
// Whether the write's subscripts tell the index's value, so that different values never collide.
bool owns_index(Ir *ir, const Node *each, const Node *write, Node *index);
// Whether a scatter's points may combine in a different order on each run: all but a float sum, and
// that too if data decides where it goes.
bool has_any_order(const Node *write);
// Whether the statement reads an element that another of its points may write.
bool has_hazard(Ir *ir, Node *each, const Node *write);
// The value that a total write gives the element that `read` reads.
Node *value_at(Ir *ir, const Node *write, const Node *read);
// The same expression, for evaluating only under a guard that keeps the indices in their ranges.
Node *guard_reads(Ir *ir, Node *value, Nodes indices);
// What both arms of a select evaluate unconditionally, of the nodes that need a guard.
Nodes common_to_arms(Arena *arena, Node *select);

// simplify.c. A Rewriter, whose context is the Ir, that moves common factors out of a float sum.
Node *move_factors(void *ir, Node *sum);

// writes_in_turn.c
// Whether two writes to one tensor, over the same indices, are sure never to meet.
bool take_turns(Ir *ir, const Node *write, const Node *other);
// Whether the statement's writes to the tensor, which all take turns, set every element of it.
bool sets_all_in_turns(Ir *ir, const Node *each, const Node *tensor);

// Whether it is a `for` or `while` that only assigns scalars or single elements, with no fold.
bool is_scalar_loop(Arena *arena, Node *statement);

typedef LIST(int) Positions;

// Which statements of a block read and write a tensor, themselves or in their blocks.
typedef struct {
  Positions readers, writers;
} Usage;

typedef struct {
  Compilation *c;
  Ir *ir;
  Arena *arena; // lasts as long as the flow
  Nodes statements;
  int loops; // around the block
  Map usages;
  const Map *homes;
  const Node *home;
} Flow;

Usage *usage_of(Flow *flow, const Node *tensor);
// Whether the tensor is a temporary that nothing outside the block uses.
bool is_private(const Flow *flow, const Node *tensor);
// Whether a position lies strictly between the two.
bool any_between(Positions positions, int after, int before);
// The write that alone, and wholly, defines a private tensor; or NULL.
Node *sole_definition(Flow *flow, const Node *tensor);
// Whether the two cannot change places.
bool must_follow(Arena *arena, Node *first, Node *second);
Nodes tensors_read(Arena *arena, Node *statement);
Nodes tensors_written(Arena *arena, Node *statement);

// Replaces the statements of every block, inner ones first, by the rewriter's list, less its NULLs.
// Returns whether anything changed.
typedef Nodes BlockRewriter(void *context, Flow *flow);
bool rewrite_blocks(Compilation *c, BlockRewriter *rewriter, void *context);
// Returns whether the body is a new one.
bool set_body(Compilation *c, Node *body);

#endif
