// Turns a kernel's statements into tasks. A reduction inside a larger expression becomes a task of
// its own, because it runs at another rate than what uses it. Subscripts and bounds checks cost no
// ops: the address units do them.
#include "backends/rdu/tasks.h"

#include "backends/rdu/ratio.h"
#include "ir/algebra.h"
#include "ir/print.h"
#include "ir/walk.h"
#include <limits.h>
#include <string.h>

#define MAX_POINTS 0x1p46
enum { MAX_WRITTEN_OUT = 32 }; // statements

typedef struct {
  Arena *arena;
  Ir *ir;
  Diags *diags;
  int burst_bytes;
  Workload *workload;
  Map name_counts; // by the hash of a task's name
  Map reductions;  // the statement's: from a fold's id to the read of its task's result
  Map hidden;      // the writes of fills that later writes hide altogether
  double trips;    // of the loops around the statement; 0 if it may not run
  bool failed;
} Finder;

typedef struct {
  Finder *finder;
  Task task;
  const char *stem; // of the names of the reductions taken out of it
  Map seen;
} Builder;

static void check_fixed(Finder *f, const Node *open) {
  if (!open || f->failed) return;
  diag_error(f->diags, open->loc, "'%s' is left open, but it decides how much work there is",
             open->name);
  diag_note(f->diags, (Loc){0}, "a mapping needs its value: add -D %s=NUMBER", open->name);
  f->failed = true;
}

static const char *unique_name(Finder *f, const char *name) {
  uint64_t key = hash_text(0, name, strlen(name));
  int64_t count = map_get_int(&f->name_counts, key) + 1;
  map_put_int(&f->name_counts, key, count);
  return count > 1 ? arena_printf(f->arena, "%s.%d", name, (int)count) : name;
}

// ---- Loops ----

// Ranges that data decides are taken to share out evenly the dimension that they subscript.
static double ragged_length(Builder *b, Node *index, Node *body) {
  b->task.assumptions |= ASSUMES_RAGGED;
  double sharers = 1;
  FOR_EACH (loop, b->task.loops)
    if (depends_on(index->args[0], loop->index)) sharers *= fmax(loop->length, 1);
  Nodes reads = nodes_with_op(b->finder->arena, body, OP_READ);
  FOR_EACH (read, reads)
    for (int axis = 0; axis + 1 < (*read)->count; axis++)
      if ((*read)->args[axis + 1] == index) return mean_extent((*read)->args[0], axis) / sharers;
  return ASSUMED_TRIPS;
}

static void add_loop(Builder *b, Node *index, Node *body) {
  Node *open = NULL;
  double length = mean_length(index, &open);
  check_fixed(b->finder, open);
  if (isnan(length))
    length = ragged_length(b, index, body);
  else if (!is_const(minus(b->finder->ir, index->args[1], index->args[0])))
    b->task.assumptions |= ASSUMES_MEAN_RANGE;
  PUSH(b->finder->arena, b->task.loops, (Loop){index, length});
}

// A `for` in a scalar function is a loop whose condition is `counter < end`.
static double steps_of(Builder *b, const Node *loop) {
  const Node *test = loop->args[0];
  Node *open = NULL;
  if (test->op == OP_LT && test->args[0]->op == OP_STATE) {
    Node *counter = test->args[0];
    int position = position_in(args_from(loop, 0), counter), states = (loop->count - 1) / 2;
    double steps = mean_value(test->args[1], &open) - mean_value(counter->args[0], &open);
    if (position > 0 && position <= states && counter->type == T_I64 && !isnan(steps) &&
        same_value(b->finder->ir, loop->args[position + states],
                   plus_imm(b->finder->ir, counter, 1)))
      return fmax(steps, 1);
  }
  b->task.assumptions |= ASSUMES_TRIPS;
  return ASSUMED_TRIPS;
}

// ---- Bodies ----

static bool reads(const Task *task, const Node *tensor) {
  FOR_EACH (input, task->inputs)
    if (input->tensor == tensor) return true;
  return false;
}

static void visit(Builder *b, Node *node, bool counts);

static bool differ_by_constants(Ir *ir, Nodes a, Nodes b) {
  for (int axis = 0; axis < a.count; axis++)
    if (!constant_difference(ir, a.items[axis], b.items[axis], &(int64_t){0})) return false;
  return true;
}

static void add_input(Builder *b, Node *tensor, Nodes subscripts, bool updates) {
  Finder *f = b->finder;
  FOR_EACH (subscript, subscripts) visit(b, *subscript, false);
  FOR_ARGS (extent, tensor, 0) {
    Node *open = NULL;
    mean_value(*extent, &open);
    check_fixed(f, open);
  }
  FOR_EACH (input, b->task.inputs) {
    if (input->tensor != tensor || updates ||
        !differ_by_constants(f->ir, input->taps.items[0], subscripts))
      continue;
    PUSH(f->arena, input->taps, subscripts);
    return;
  }
  Operand input = {.tensor = tensor, .updates = updates};
  PUSH(f->arena, input.taps, subscripts);
  PUSH(f->arena, b->task.inputs, input);
}

static Node *without_casts(Node *value) {
  while (value->op == OP_CAST) value = value->args[0];
  return value;
}

// The value that a bounds check lets through, or NULL if it is no check.
static Node *checked_value(const Node *node) {
  if (node->op != OP_SELECT) return NULL;
  if (node->args[2]->op == OP_FAIL) return node->args[1];
  return node->args[1]->op == OP_FAIL ? node->args[2] : NULL;
}

static bool is_function(const Node *node) {
  return has_trait(node, MATH) || node->op == OP_DIV || node->op == OP_MOD || node->op == OP_SQRT;
}

static Node *take_out_reduction(Builder *b, Node *fold);

// Notes the reads under a node, and if it `counts`, the ops.
static void visit(Builder *b, Node *node, bool counts) {
  int64_t level = 1 + counts, seen = map_get_int(&b->seen, node->id);
  if (seen >= level || (!node->free_count && !node->uses)) return; // the host computes it
  map_put_int(&b->seen, node->id, level);
  if (node->op == OP_FOLD || node->op == OP_READ) {
    if (seen) return;
    Node *read = node->op == OP_FOLD ? take_out_reduction(b, node) : node;
    add_input(b, read->args[0], args_from(read, 1), false);
    return;
  }
  if (checked_value(node)) {
    visit(b, checked_value(node), counts);
    return;
  }
  FOR_ARGS (arg, node, 0) visit(b, *arg, counts && node->op != OP_INDEX);
  if (node->op == OP_LOOP && !seen) b->task.serial_steps += steps_of(b, node);
  if (!counts || node->op == OP_CAST || node->op == OP_BITCAST) return;
  b->task.reduces |= node->op == OP_RUNNING;
  if (node->op == OP_RUNNING) b->task.op = "scan";
  if (has_trait(node, ELEMENTWISE)) ++*(is_function(node) ? &b->task.functions : &b->task.ops);
}

// A sum of products where each factor has an outer index that the other lacks.
static void find_contraction(Builder *b, Node *term) {
  Task *t = &b->task;
  term = without_casts(term);
  if (term->op != OP_MUL || t->inputs.count != 2 || t->ops != 1 || t->functions) return;
  double batches = 1, sides[2] = {1, 1}, k = 1;
  int left = -1;
  Node *split = NULL;
  for (int n = 0; n < t->loops.count; n++) {
    const Loop *loop = &t->loops.items[n];
    bool first = operand_uses(b->finder->arena, &t->inputs.items[0], loop->index);
    bool second = operand_uses(b->finder->arena, &t->inputs.items[1], loop->index);
    if (n >= t->outer_loops || first == second) {
      *(n >= t->outer_loops ? &k : &batches) *= loop->length;
      continue;
    }
    if (left < 0) left = second;
    if (second != left && !split) split = loop->index;
    sides[second != left] *= loop->length;
  }
  if (sides[0] < 2 || sides[1] < 2) return;
  t->op = "contract";
  t->batches = ceil(batches);
  t->m = ceil(sides[0]);
  t->n = ceil(sides[1]);
  t->k = ceil(k);
  t->split = split;
}

// Takes the whole of a chain of like folds.
static void add_reduction(Builder *b, Node *fold) {
  Node *term = fold;
  b->task.reduces = true;
  b->task.op = op_info(OP_FOLD)->kinds[fold->kind];
  bool finds_place = fold->kind == COMBINE_ARGMAX || fold->kind == COMBINE_ARGMIN;
  do {
    add_loop(b, term->args[0], term->args[1]);
    visit(b, term->args[0], false);
    term = term->args[1];
  } while (term->op == OP_FOLD && term->kind == fold->kind && !finds_place);
  visit(b, term, true);
  if (fold->kind == COMBINE_SUM) find_contraction(b, term);
  b->task.ops += finds_place; // to carry the position beside the value
}

// An empty reduction still takes a step to give its result.
static double points_of(const Task *task) {
  double points = 1;
  FOR_EACH (loop, task->loops)
    points *= fmax(loop->length, loop - task->loops.items >= task->outer_loops);
  return points;
}

static void finish_task(Builder *b, const char *name, Node *tensor, Nodes subscripts) {
  Finder *f = b->finder;
  Task *t = &b->task;
  t->points = points_of(t);
  if (f->failed) return;
  if (t->points * fmax(t->serial_steps, 1) > MAX_POINTS || f->workload->tasks.count == MAX_TASKS) {
    diag_error(f->diags, t->loc, "the RDU model takes at most %d stages of 2^46 steps each",
               MAX_TASKS);
    diag_note(f->diags, (Loc){0}, "map smaller sizes, or one part of the program with --kernel");
    f->failed = true;
    return;
  }
  t->name = unique_name(f, name);
  t->output.tensor = tensor;
  PUSH(f->arena, t->output.taps, subscripts);
  study_operands(f->ir, t, f->burst_bytes);
  PUSH(f->arena, f->workload->tasks, *t);
}

static Builder start_task(Finder *f, const char *stem, Loc loc) {
  return (Builder){f, {.op = "map", .loc = loc}, stem, {.arena = f->arena}};
}

static Node *take_out_reduction(Builder *b, Node *fold) {
  Finder *f = b->finder;
  Node *read = map_get(&f->reductions, fold->id);
  if (read) return read;
  Builder inner = start_task(f, b->stem, b->task.loc);
  inner.task.assumptions = b->task.assumptions;
  Nodes indices = {0}, extents = {0};
  FOR_EACH (loop, b->task.loops) {
    if (!depends_on(fold, loop->index)) continue;
    PUSH(f->arena, inner.task.loops, *loop);
    PUSH(f->arena, indices, loop->index);
    PUSH(f->arena, extents, index_const(f->ir, round_up(loop->length)));
  }
  inner.task.outer_loops = indices.count;
  add_reduction(&inner, fold);
  const char *name = arena_printf(f->arena, "%s.%s", b->stem, op_info(OP_FOLD)->kinds[fold->kind]);
  Node *tensor = new_tensor(f->ir, name, fold->type, ROLE_LOCAL, extents, b->task.loc);
  finish_task(&inner, name, tensor, indices);
  read = read_tensor(f->ir, tensor, indices.items, SAFE);
  map_put(&f->reductions, fold->id, read);
  return read;
}

// Results start as zeros, but only those that the next write leaves need to be written.
static void trim_fill(Finder *f, const Task *writer) {
  const Operand *written = &writer->output;
  Task *fill = f->workload->tasks.items + f->workload->tasks.count;
  do {
    if (fill == f->workload->tasks.items || reads(--fill, written->tensor)) return;
  } while (fill == writer || fill->output.tensor != written->tensor);
  if (!fill->is_fill || !fill->covers_output || written->is_indirect || !f->trips) return;
  double left = fill->output.elements - written->elements * (written->moves ? f->trips : 1);
  if (left <= 0) map_put(&f->hidden, fill->write->id, fill->write);
  fill->output.dram_bytes = ceil(fill->output.dram_bytes * fmax(left, 1) / fill->output.elements);
  fill->points = fill->output.elements = fmax(left, 1);
}

static void add_write(Finder *f, Node *write, Nodes indices, Loc loc) {
  Node *tensor = write->args[0], *value = write->args[1];
  Nodes subscripts = args_from(write, 3);
  Builder b = start_task(f, tensor->name ? tensor->name : "value", loc);
  FOR_EACH (index, indices) add_loop(&b, *index, write);
  b.task.outer_loops = indices.count;
  b.task.write = write;
  if (!points_of(&b.task) || map_get(&f->hidden, write->id)) return;
  FOR_EACH (index, indices) visit(&b, *index, false);
  if (without_casts(value)->op == OP_FOLD && write->kind == COMBINE_SET)
    add_reduction(&b, without_casts(value));
  else
    visit(&b, value, true);
  visit(&b, write->args[2], true);
  FOR_EACH (subscript, subscripts) visit(&b, *subscript, false);
  if (write->kind != COMBINE_SET) {
    add_input(&b, tensor, subscripts, true);
    b.task.ops++;
    b.task.op = "scatter";
  }
  b.task.is_fill = !b.task.inputs.count && !value->free_count;
  if (b.task.is_fill) b.task.op = "fill";
  finish_task(&b, b.task.is_fill ? arena_printf(f->arena, "%s.fill", b.stem) : b.stem, tensor,
              subscripts);
  if (!f->failed && is_int(write->args[2], 1))
    trim_fill(f, &f->workload->tasks.items[f->workload->tasks.count - 1]);
}

// ---- Control ----

static void add_statement(Finder *f, Node *node, Region *region);

static void refuse_launch(Finder *f, const Node *require) {
  const char *text = require->name, *hole;
  for (int n = 1; n <= 2 && (hole = strstr(text, "{}")); n++)
    text = arena_printf(f->arena, "%.*s%s%s", (int)(hole - text), text,
                        describe(f->arena, require->args[n]), hole + 2);
  diag_error(f->diags, require->loc, "%s", text);
  diag_note(f->diags, (Loc){0}, "every launch with these sizes fails, so there is nothing to map");
  f->failed = true;
}

// A loop that holds nothing but another loop is one loop.
static void add_region(Finder *f, Node *node, double trips, Region *parent) {
  double around = f->trips, known = isnan(trips) ? 0 : trips;
  if (isnan(trips)) {
    trips = ASSUMED_TRIPS;
    f->workload->assumptions |= ASSUMES_TRIPS;
  }
  if (trips <= 0) return;
  Region *region = NEW(f->arena, Region, 1);
  *region = (Region){node->loc, ceil(trips), f->workload->tasks.count};
  f->trips *= known;
  FOR_ARGS (part, node, 0) add_statement(f, *part, region);
  f->trips = around;
  region->end = f->workload->tasks.count;
  const Region *inner = region->loops.count ? region->loops.items[0] : NULL;
  if (inner && inner->first == region->first && inner->end == region->end) {
    region->trips *= inner->trips;
    region->loops = inner->loops;
  }
  if (region->end > region->first) PUSH(f->arena, parent->loops, region);
}

// A short loop among the statements of another is laid out trip by trip. The outer loop is then
// one pipeline, which can stay on the chip.
static bool write_out(Finder *f, Node *loop, Region *region) {
  if (loop->op != OP_FOR || region == &f->workload->whole || !is_int(loop->args[2], 1))
    return false;
  Node *index = loop->args[0], *body = loop->args[1];
  Node *trips = minus(f->ir, index->args[1], index->args[0]);
  if (!is_const(trips) || trips->imm > MAX_WRITTEN_OUT ||
      trips->imm * body->count > MAX_WRITTEN_OUT)
    return false;
  FOR_ARGS (statement, body, 0)
    if ((*statement)->op != OP_EACH && (*statement)->op != OP_REQUIRE) return false;
  for (int64_t trip = 0; trip < trips->imm; trip++)
    add_statement(f, replace(f->ir, body, index, plus_imm(f->ir, index->args[0], trip)), region);
  return true;
}

static void add_statement(Finder *f, Node *node, Region *region) {
  if (f->failed) return;
  Node *open = NULL;
  double around = f->trips;
  switch (node->op) {
  case OP_EACH:
    f->reductions = (Map){.arena = f->arena};
    FOR_ARGS (write, node->args[0], 0) add_write(f, *write, args_from(node, 1), node->loc);
    break;
  case OP_WRITE:
    f->reductions = (Map){.arena = f->arena};
    add_write(f, node, (Nodes){0}, node->loc);
    break;
  case OP_FOR:
    add_region(f, node, mean_length(node->args[0], &open) / mean_value(node->args[2], &open),
               region);
    check_fixed(f, open);
    break;
  case OP_WHILE: add_region(f, node, NAN, region); break;
  case OP_IF:
    if (!is_const(node->args[0])) {
      f->workload->assumptions |= ASSUMES_BOTH_ARMS;
      f->trips = 0;
    }
    if (!is_int(node->args[0], 0)) add_statement(f, node->args[1], region);
    if (!is_int(node->args[0], 1)) add_statement(f, node->args[2], region);
    f->trips = around;
    break;
  case OP_BLOCK:
    FOR_ARGS (statement, node, 0)
      if (node->count == 1 || !write_out(f, *statement, region))
        add_statement(f, *statement, region);
    break;
  case OP_REQUIRE:
    if (is_int(node->args[0], 0) && f->trips) refuse_launch(f, node);
    break;
  default: break;
  }
}

// ---- Lifetimes ----

// Whether a trip of the loop reads what an earlier trip left in the tensor.
static bool is_carried(const Workload *w, const Region *loop, int writer) {
  const Node *tensor = w->tasks.items[writer].output.tensor;
  if (writer < loop->first || writer >= loop->end) return false;
  for (int n = loop->first; n <= writer; n++) {
    const Task *task = &w->tasks.items[n];
    if (reads(task, tensor)) return true;
    if (task->output.tensor == tensor && task->covers_output) break;
  }
  FOR_EACH (inner, loop->loops)
    if (is_carried(w, *inner, writer)) return true;
  return false;
}

static void find_lifetime(Workload *w, int writer) {
  Task *task = &w->tasks.items[writer];
  task->last_reader = writer;
  task->overwriter = INT_MAX;
  for (int n = writer + 1; n < w->tasks.count && task->overwriter == INT_MAX; n++) {
    const Task *later = &w->tasks.items[n];
    if (reads(later, task->output.tensor)) task->last_reader = n;
    if (later->output.tensor == task->output.tensor && later->covers_output) task->overwriter = n;
  }
  FOR_EACH (loop, w->whole.loops)
    if (is_carried(w, *loop, writer)) task->last_reader = INT_MAX;
}

static bool check_sizes(Arena *arena, const Kernel *kernel, Diags *diags) {
  if (!kernel->sizes.count) return true;
  const char *flags = "";
  FOR_EACH (size, kernel->sizes)
    flags = arena_printf(arena, "%s -D %s=NUMBER", flags, (*size)->name);
  diag_error(diags, kernel->sizes.items[0]->loc, "size '%s' is left open",
             kernel->sizes.items[0]->name);
  diag_note(diags, (Loc){0}, "a mapping needs every size: add%s", flags);
  return false;
}

bool find_tasks(Arena *arena, const Kernel *kernel, int burst_bytes, Diags *diags, Workload *out) {
  if (!check_sizes(arena, kernel, diags)) return false;
  Finder f = {arena, kernel->ir, diags, burst_bytes, out, .hidden.arena = arena, .trips = 1};
  // The first round finds the fills that the second leaves out.
  for (int round = 0; !round || (round == 1 && f.hidden.count); round++) {
    f.name_counts = (Map){.arena = arena};
    *out = (Workload){.whole = {kernel->loc, 1}};
    add_statement(&f, kernel->body, &out->whole);
  }
  out->whole.end = out->tasks.count;
  for (int n = 0; n < out->tasks.count; n++) find_lifetime(out, n);
  return !f.failed;
}
