// How a task goes through each of its tensors: how much of it, in what order, and with what stride
// from lane to lane. Order decides tiling: where a task's outer loops follow a tensor's leading
// axes, it needs only one piece of that tensor at a time.
#include "backends/rdu/ratio.h"
#include "backends/rdu/tasks.h"
#include "ir/algebra.h"
#include "ir/walk.h"
#include <stdlib.h>

// What an expression names, leaving aside the bounds of its indices.
typedef struct {
  Nodes indices;
  bool has_data;
} Mentions;

// One subscript, over all of an operand's taps.
typedef struct {
  Node *subscript;
  int first_loop, last_loop; // of those that it names; -1 if none
  bool is_indirect;
  double extent, count, halo, step; // `step` is the distance between its values
  double low;
} Axis;

static void mention(Arena *arena, Map *seen, Node *node, Mentions *found) {
  if (map_get(seen, node->id) || node->op == OP_TENSOR) return;
  map_put(seen, node->id, node);
  found->has_data |= node->op == OP_READ || node->op == OP_FOLD;
  if (node->op == OP_INDEX) {
    PUSH(arena, found->indices, node);
    return;
  }
  FOR_ARGS (arg, node, 0) mention(arena, seen, *arg, found);
}

static Mentions mentions_in(Arena *arena, Node *node) {
  Mentions found = {0};
  if (node->op == OP_INDEX)
    PUSH(arena, found.indices, node);
  else if (!is_const(node))
    mention(arena, &(Map){.arena = arena}, node, &found);
  return found;
}

bool operand_uses(Arena *arena, const Operand *operand, const Node *index) {
  FOR_EACH (subscript, operand->taps.items[0])
    if (position_in(mentions_in(arena, *subscript).indices, index) >= 0) return true;
  return false;
}

// What one step of the index adds to a subscript that names it; 1 if that is not a constant.
static int64_t coefficient_of(Ir *ir, Node *subscript, Node *index) {
  Linear linear;
  if (!linear_in(ir, subscript, index, &linear) || !is_const(linear.coefficient)) return 1;
  return larger(-MAX_SIZE, smaller(linear.coefficient->imm, MAX_SIZE));
}

static bool is_task_index(const Task *task, const Node *index) {
  FOR_EACH (loop, task->loops)
    if (loop->index == index) return true;
  return false;
}

static Axis study_axis(Ir *ir, const Task *task, Operand *o, int position) {
  Node *subscript = o->taps.items[0].items[position];
  Mentions mentions = mentions_in(&ir->arena, subscript);
  Axis axis = {subscript, -1, -1, .extent = mean_extent(o->tensor, position), .step = INFINITY};
  double values = 1, below = 0, above = 0;
  for (int n = 0; n < task->loops.count; n++) {
    const Loop *loop = &task->loops.items[n];
    if (loop->length == 1 || !depends_on(subscript, loop->index)) continue;
    values *= loop->length;
    if (position_in(mentions.indices, loop->index) < 0) continue;
    if (axis.first_loop < 0) axis.first_loop = n;
    axis.last_loop = n;
    axis.step = fmin(axis.step, fabs((double)coefficient_of(ir, subscript, loop->index)));
  }
  FOR_EACH (tap, o->taps) {
    int64_t offset = 0;
    constant_difference(ir, tap->items[position], subscript, &offset);
    below = fmin(below, (double)offset);
    above = fmax(above, (double)offset);
  }
  axis.is_indirect = mentions.has_data && axis.first_loop >= 0;
  axis.step = isinf(axis.step) || axis.is_indirect ? 1 : fmax(axis.step, 1);
  axis.halo = above - below;
  Range range = range_of(subscript);
  axis.low = fmin(fmax((double)range.lo + below, 0), axis.extent - 1);
  double width = fmin((double)range.hi + above + 1, axis.extent) - axis.low;
  if (o->tensor->kind == ROLE_LOCAL) width = axis.extent;
  axis.count = fmax(1, ceil(fmin(width, fmin(values + axis.halo, values * o->taps.count))));
  if (axis.is_indirect) axis.count = fmax(width, 1); // any of them may be asked for
  o->moves |= mentions.has_data && !axis.is_indirect;
  FOR_EACH (index, mentions.indices) o->moves |= !is_task_index(task, *index);
  return axis;
}

static void count_bursts(Operand *o, const Axis *axes, int rank, double burst) {
  double bytes = type_bytes(o->tensor->type), run = bytes, runs = 1;
  bool is_contiguous = true;
  for (int n = rank - 1; n >= 0; n--) {
    const Axis *axis = &axes[n];
    double reach = fmin(axis->count * axis->step, axis->extent);
    is_contiguous &= axis->step == 1 || axis->step * run <= burst;
    *(is_contiguous ? &run : &runs) *= is_contiguous ? reach : axis->count;
    is_contiguous &= (axis->extent - reach) * run / reach < burst;
  }
  // Elements that the trips of a loop take one after another share their bursts.
  bool creeps = rank && axes[rank - 1].first_loop < 0 && axes[rank - 1].subscript->free_count;
  o->dram_bytes = runs * (creeps ? run : ceil(run / burst) * burst);
  o->dram_bytes = fmin(o->dram_bytes, o->elements * ceil(bytes / burst) * burst);
}

// The outermost loop from `next` on that moves by itself. A loop that only says where an inner one
// starts, as a row does for its ragged range, is part of that one.
static int next_loop(const Task *task, int next, const Axis *axis) {
  Node *start = task->loops.items[axis->first_loop].index->args[0];
  while (next < axis->first_loop &&
         (task->loops.items[next].length == 1 || depends_on(start, task->loops.items[next].index)))
    next++;
  return next;
}

static void find_pieces(Ir *ir, const Task *task, Operand *o, const Axis *axes, int rank) {
  int next = 0, n = 0;
  o->pieces = 1;
  for (; n < rank && !o->halo; n++) {
    const Axis *axis = &axes[n];
    if (axis->first_loop < 0 && axis->count == 1) continue;
    if (axis->first_loop < 0 || axis->is_indirect ||
        next_loop(task, next, axis) != axis->first_loop ||
        coefficient_of(ir, axis->subscript, task->loops.items[axis->first_loop].index) < 0)
      break;
    o->pieces *= axis->count;
    o->halo = fmin(axis->halo, axis->count - 1);
    next = axis->first_loop + 1;
    if (axis->last_loop == axis->first_loop) continue;
    // A window that slides, as in x[i + k].
    if (axis->step == 1 && axis->last_loop >= task->outer_loops)
      o->halo = fmin(axis->count - 1, o->halo + task->loops.items[axis->last_loop].length);
    else
      next = axis->last_loop + 1;
  }
  o->pieces = fmin(o->pieces, o->elements);
  double piece = o->elements / o->pieces;
  o->window = piece > 1 || o->halo ? ceil(piece * (1 + o->halo)) * type_bytes(o->tensor->type) : 0;
  for (int loop = task->loops.count - 1; loop >= next; loop--)
    if (operand_uses(&ir->arena, o, task->loops.items[loop].index))
      o->first_loop = task->loops.items[loop].index;
}

static void find_strides(Ir *ir, const Task *task, Operand *o, const Axis *axes, int rank) {
  int lane = task->loops.count - 1;
  while (lane > 0 && task->loops.items[lane].length == 1) lane--;
  double pitch = 1, stride = 0;
  for (int n = rank - 1; n >= 0; pitch *= axes[n--].extent) {
    if (lane < 0 || axes[n].last_loop != lane) continue;
    int64_t step = coefficient_of(ir, axes[n].subscript, task->loops.items[lane].index);
    o->has_random_lanes |= axes[n].is_indirect;
    stride += (double)step * pitch;
    o->diagonal_stride += step;
  }
  o->stride = round_up(fabs(stride));
  o->diagonal_stride = llabs(o->diagonal_stride);
}

static int count_tap_rows(const Operand *o, int rank) {
  int rows = 0;
  FOR_EACH (tap, o->taps) {
    bool is_new = true;
    for (const Nodes *earlier = o->taps.items; earlier < tap && is_new; earlier++) {
      int axis = 0;
      while (axis < rank - 1 && earlier->items[axis] == tap->items[axis]) axis++;
      is_new = axis < rank - 1;
    }
    rows += is_new;
  }
  return rows;
}

static void study_operand(Ir *ir, const Task *task, Operand *o, int burst_bytes) {
  int rank = o->tensor->count, innermost = -1;
  Axis *axes = NEW(&ir->arena, Axis, rank);
  o->elements = o->visits = 1;
  o->region = o->tensor->id;
  for (int n = 0; n < rank; n++) {
    const Axis *axis = &axes[n];
    axes[n] = study_axis(ir, task, o, n);
    o->elements *= axis->count;
    o->is_indirect |= axis->is_indirect;
    innermost = (int)larger(innermost, axis->last_loop);
    o->region = hash_mix(hash_mix(o->region, (uint64_t)axis->low), (uint64_t)axis->count);
    if (axis->first_loop < 0 || axis->is_indirect)
      o->region = hash_mix(o->region, axis->subscript->id);
  }
  for (int n = 0; n <= innermost; n++) o->visits *= task->loops.items[n].length;
  o->visits = fmax(o->visits, 1);
  if (!o->is_indirect) o->elements = fmin(o->elements, ceil(o->visits) * o->taps.count);
  o->tap_rows = count_tap_rows(o, rank);
  count_bursts(o, axes, rank, burst_bytes);
  find_pieces(ir, task, o, axes, rank);
  find_strides(ir, task, o, axes, rank);
}

// Copies share out the index that divides the largest window, so that no copy needs all of that.
static void choose_split(Arena *arena, Task *task) {
  double largest = 0;
  for (int n = 0; n < task->outer_loops && !task->m; n++) {
    const Loop *loop = &task->loops.items[n];
    if (!task->split && loop->length > 1) task->split = loop->index;
    FOR_EACH (input, task->inputs) {
      if (input->first_loop != loop->index || input->window <= largest || input->is_indirect)
        continue;
      largest = input->window;
      task->split = loop->index;
    }
  }
  task->split_length = task->m ? task->n : task->points;
  FOR_EACH (loop, task->loops)
    if (loop->index == task->split && !task->m) task->split_length = loop->length;
  FOR_EACH (input, task->inputs)
    input->is_shared = task->split ? !operand_uses(arena, input, task->split) : input->visits == 1;
}

void study_operands(Ir *ir, Task *task, int burst_bytes) {
  FOR_EACH (input, task->inputs) {
    study_operand(ir, task, input, burst_bytes);
    if (input->is_indirect) task->assumptions |= input->updates ? ASSUMES_SCATTER : ASSUMES_GATHER;
    task->value_bytes = (int)larger(task->value_bytes, type_bytes(input->tensor->type));
  }
  Node *tensor = task->output.tensor;
  if (!task->value_bytes) task->value_bytes = type_bytes(tensor->type);
  study_operand(ir, task, &task->output, burst_bytes);
  double elements = 1;
  for (int axis = 0; axis < tensor->count; axis++) elements *= mean_extent(tensor, axis);
  task->covers_output = tensor->kind == ROLE_LOCAL || task->output.elements >= elements;
  choose_split(&ir->arena, task);
}
