// Operators that slide a window over the axes after the batch and the channels: convolutions and
// pooling. A convolution keeps its channels innermost, which makes it a matrix product with long
// unbroken rows, and reads a padded copy of its input, so that its sum holds no test.
#include "frontend/onnx/importer.h"

#include <inttypes.h>

enum { CHANNELS = 1, FIRST_SPATIAL = 2 }; // axes
enum { FEW_TERMS = 49 };                  // the compiler may write out a sum of this many

// The window along one axis.
typedef struct {
  Node *taps, *stride, *dilation;
  Node *before, *after; // padding
  Node *count;          // of its places
} Span;

// The entries of the first two axes are unused.
typedef struct {
  Span at[MAX_RANK];
} Window;

// The entries of a setting with that many for each spatial axis, starting at FIRST_SPATIAL.
static Node **per_axis(Step *s, const char *name, int each, int64_t least) {
  int count = each * (s->inputs[0]->shape.rank - FIRST_SPATIAL);
  Integers given = integers(s, name);
  if (given.count && given.count != count) refuse(s, "'%s' must have %d entries", name, count);
  Node **entries = NEW(s->im->arena, Node *, FIRST_SPATIAL + count);
  for (int n = 0; n < count; n++) {
    int64_t entry = given.count ? given.items[n] : least;
    if (entry < least || entry > INT32_MAX)
      refuse(s, "%" PRId64 " in '%s' is not supported", entry, name);
    entries[FIRST_SPATIAL + n] = number(s, entry);
  }
  return entries;
}

static Node *reach_of(const Step *s, const Span *span) {
  return plus_imm(s->ir, times(s->ir, plus_imm(s->ir, span->taps, -1), span->dilation), 1);
}

static bool pads_to_same(const Step *s) {
  return says(s, "auto_pad", "SAME_UPPER") || says(s, "auto_pad", "SAME_LOWER");
}

static void share_padding(const Step *s, Span *span, Node *total) {
  total = greater(s->ir, total, number(s, 0));
  Node *half = floor_div(s->ir, total, number(s, 2));
  span->before = says(s, "auto_pad", "SAME_UPPER") ? half : minus(s->ir, total, half);
  span->after = minus(s->ir, total, span->before);
}

// All but the counts. `weights` is NULL for pooling.
static Window read_window(Step *s, const Value *weights) {
  int rank = s->inputs[0]->shape.rank;
  need_rank(s, s->inputs[0], FIRST_SPATIAL + 1, MAX_RANK);
  if (weights) need_rank(s, weights, rank, rank);
  if (!weights && !integers(s, "kernel_shape").count)
    refuse(s, "it needs the attribute 'kernel_shape'");
  Node **taps = per_axis(s, "kernel_shape", 1, 1), **strides = per_axis(s, "strides", 1, 1),
       **dilations = per_axis(s, "dilations", 1, 1), **pads = per_axis(s, "pads", 2, 0);
  Window window = {0};
  for (int n = FIRST_SPATIAL; n < rank; n++) {
    Span *span = &window.at[n];
    *span = (Span){taps[n], strides[n], dilations[n], pads[n], pads[n + rank - FIRST_SPATIAL]};
    if (weights)
      span->taps = has(s, "kernel_shape") ? equal_extent(s, taps[n], weights->shape.at[n])
                                          : weights->shape.at[n];
    if (!says(s, "auto_pad", "NOTSET")) span->before = span->after = number(s, 0);
  }
  return window;
}

// Rounding up may add a place, but none that starts in the padding at the end.
static Window sliding_window(Step *s, const Value *weights) {
  Ir *ir = s->ir;
  Window window = read_window(s, weights);
  Dims shape = s->inputs[0]->shape;
  for (int n = FIRST_SPATIAL; n < shape.rank; n++) {
    Span *span = &window.at[n];
    Node *start = plus(ir, shape.at[n], span->before), *reach = reach_of(s, span);
    Node *room = minus(ir, plus(ir, start, span->after), reach);
    if (pads_to_same(s)) {
      span->count = ceil_div(ir, shape.at[n], span->stride);
      Node *last = times(ir, plus_imm(ir, span->count, -1), span->stride);
      share_padding(s, span, minus(ir, plus(ir, last, reach), shape.at[n]));
    } else if (integer(s, "ceil_mode") && says(s, "auto_pad", "NOTSET")) {
      Node *overhang =
          lesser(ir, minus(ir, plus(ir, span->after, span->stride), reach), number(s, 0));
      span->count = ceil_div(ir, plus(ir, start, overhang), span->stride);
    } else {
      span->count = plus_imm(ir, floor_div(ir, room, span->stride), 1);
    }
  }
  return window;
}

// Where a tap falls in the padded input.
static Node *place_of(const Step *s, const Span *span, Node *index, Node *tap) {
  return plus(s->ir, times(s->ir, index, span->stride), times(s->ir, tap, span->dilation));
}

// ---- Convolution ----

static Frame channels_last(const Step *s, Dims shape, int channel_axes) {
  int order[MAX_RANK] = {0};
  for (int n = 1; n < shape.rank; n++) order[n] = (n - 1 + channel_axes) % (shape.rank - 1) + 1;
  return ordered_frame(s, shape, order);
}

static const char *zero_of(const Step *s, Type type) {
  return literal(s, int_const(s->ir, type, 0));
}

// The input with the window's padding, and with `gaps[n] - 1` zeros between its elements.
static const Value *padded(Step *s, const Value *x, const Window *window, Node *const *gaps) {
  Ir *ir = s->ir;
  Dims shape = x->shape;
  for (int n = FIRST_SPATIAL; n < shape.rank; n++) {
    Node *spread = plus_imm(ir, times(ir, plus_imm(ir, shape.at[n], -1), gaps[n]), 1);
    shape.at[n] = plus(ir, spread, plus(ir, window->at[n].before, window->at[n].after));
  }
  Frame frame = channels_last(s, shape, 1);
  Dims at = frame.at;
  const char *inside = "";
  for (int n = FIRST_SPATIAL; n < shape.rank; n++) {
    if (is_int(window->at[n].before, 0) && is_int(window->at[n].after, 0) && is_int(gaps[n], 1))
      continue;
    Node *place = minus(ir, at.at[n], window->at[n].before);
    at.at[n] = floor_div(ir, place, gaps[n]);
    inside = and_inside(s, inside, at.at[n], x->shape.at[n]);
    if (!is_int(gaps[n], 1))
      inside = listed(s, inside, " and ",
                      text(s, "%s == 0", spell(s, binary(ir, OP_MOD, place, gaps[n]))));
  }
  return define(s, "input", x->type, &frame,
                only_if(s, inside, element(s, x, at), zero_of(s, x->type)));
}

// The channels of one group.
typedef struct {
  Node *groups, *in, *out;
  bool is_transposed;
} Channels;

static Channels channels_of(Step *s, const Value *w, bool is_transposed) {
  int64_t groups = integer(s, "group");
  if (groups < 1) refuse(s, "group = %" PRId64 " is impossible", groups);
  Node *count = number(s, groups), *first = floor_div(s->ir, w->shape.at[0], count);
  Channels c = {count, is_transposed ? first : w->shape.at[1],
                is_transposed ? w->shape.at[1] : first, is_transposed};
  equal_extent(s, w->shape.at[0], times(s->ir, first, count));
  equal_extent(s, s->inputs[0]->shape.at[CHANNELS], times(s->ir, c.in, count));
  return c;
}

// The result has an axis for the groups, and one for the channels in each.
static const Value *sum_taps(Step *s, const Value *x, const Value *w, const Window *window,
                             Channels c) {
  Ir *ir = s->ir;
  Dims shape = {3, {x->shape.at[0], c.groups, c.out}};
  for (int n = FIRST_SPATIAL; n < x->shape.rank; n++) add_dim(s, &shape, window->at[n].count);
  Frame frame = channels_last(s, shape, 2);
  Dims in_x = {FIRST_SPATIAL, {frame.at.at[0]}}, in_w = {FIRST_SPATIAL};
  Summed summed = {0};
  for (int n = FIRST_SPATIAL; n < x->shape.rank; n++) {
    const Span *span = &window->at[n];
    Node *tap = summed_index(s, &summed, span->taps);
    add_dim(s, &in_x, place_of(s, span, frame.at.at[n + 1], tap));
    add_dim(s, &in_w, c.is_transposed ? plus_imm(ir, minus(ir, span->taps, tap), -1) : tap);
  }
  Node *group = frame.at.at[1], *out = frame.at.at[2], *in = summed_index(s, &summed, c.in);
  in_x.at[CHANNELS] = plus(ir, times(ir, group, c.in), in);
  in_w.at[0] = c.is_transposed ? in_x.at[CHANNELS] : plus(ir, times(ir, group, c.out), out);
  in_w.at[1] = c.is_transposed ? out : in;
  return define(
      s, "sum", widened(x->type), &frame,
      text(s, "sum%s(%s * %s)", brackets(s, summed), element(s, x, in_x), element(s, w, in_w)));
}

static const Value *merge_groups(Step *s, const Value *y, Channels c) {
  if (is_int(c.groups, 1) || is_int(c.out, 1))
    return without_axes(s, y, is_int(c.groups, 1) ? 1U << 1 : 1U << 2);
  Dims shape = {2, {y->shape.at[0], times(s->ir, c.groups, c.out)}};
  for (int n = 3; n < y->shape.rank; n++) add_dim(s, &shape, y->shape.at[n]);
  Frame frame = channels_last(s, shape, 1);
  Node *channel = frame.at.at[CHANNELS];
  Dims at = {
      3, {frame.at.at[0], floor_div(s->ir, channel, c.out), binary(s->ir, OP_MOD, channel, c.out)}};
  for (int n = FIRST_SPATIAL; n < shape.rank; n++) add_dim(s, &at, frame.at.at[n]);
  return define(s, "merged", y->type, &frame, element(s, y, at));
}

static const Value *convolve(Step *s, const Value *x, const Value *w, const Window *window,
                             Channels c) {
  // Vectors run along the result's channels, and the compiler repacks only a product's weights.
  bool is_product =
      !is_int(c.out, 1) && product(s, w->shape, 1, w->shape.rank)->range.hi > FEW_TERMS;
  if (!is_product && !c.is_transposed) w = with_first_axis_innermost(s, w);
  const Value *y = merge_groups(s, sum_taps(s, x, w, window, c), c), *bias = input(s, "bias");
  if (bias) return APPLY(s, NULL, x->type, "$0 + $1", {y, along(s, bias, CHANNELS, y->shape.rank)});
  return cast_to(s, y, x->type);
}

const Value *translate_conv(Step *s) {
  const Value *x = s->inputs[0], *w = s->inputs[1];
  Window window = sliding_window(s, w);
  if (is_integer(s->type)) {
    x = less_zero_point(s, x, "x_zero_point", CHANNELS);
    w = less_zero_point(s, w, "w_zero_point", 0);
  }
  Node *gaps[MAX_RANK];
  for (int n = 0; n < MAX_RANK; n++) gaps[n] = number(s, 1);
  return convolve(s, padded(s, x, &window, gaps), w, &window, channels_of(s, w, false));
}

// It is a convolution with the taps reversed, over the input spread out by the strides.
const Value *translate_conv_transpose(Step *s) {
  Ir *ir = s->ir;
  const Value *x = s->inputs[0], *w = s->inputs[1];
  Window window = read_window(s, w);
  Node **extra = per_axis(s, "output_padding", 1, 0), **wanted = per_axis(s, "output_shape", 1, 1),
       *gaps[MAX_RANK];
  for (int n = FIRST_SPATIAL; n < x->shape.rank; n++) {
    Span *span = &window.at[n];
    Node *last = times(ir, plus_imm(ir, x->shape.at[n], -1), span->stride),
         *reach = reach_of(s, span);
    Node *whole = plus(ir, plus(ir, last, reach), extra[n]);
    span->count = minus(ir, whole, plus(ir, span->before, span->after));
    if (has(s, "output_shape") || pads_to_same(s)) {
      span->count = has(s, "output_shape") ? wanted[n] : times(ir, x->shape.at[n], span->stride);
      share_padding(s, span, minus(ir, whole, span->count));
    }
    span->after = plus_imm(ir, minus(ir, plus(ir, span->count, span->before), last), -1);
    span->before = plus_imm(ir, minus(ir, reach, span->before), -1);
    gaps[n] = span->stride;
    span->stride = number(s, 1);
  }
  return convolve(s, padded(s, x, &window, gaps), w, &window, channels_of(s, w, true));
}

// ---- Pooling ----

typedef struct {
  Frame frame;
  Dims at;                    // of a tap, in the input
  const char *taps, *element; // the brackets of a reduction over them, and the input at one
  const char *is_inside, *is_in_padding; // the second takes in the first
} Pool;

static Pool start_pool(Step *s) {
  const Value *x = s->inputs[0];
  Window window = sliding_window(s, NULL);
  Dims shape = x->shape;
  for (int n = FIRST_SPATIAL; n < shape.rank; n++) shape.at[n] = window.at[n].count;
  Pool pool = {new_frame(s, shape, x), .is_inside = "", .is_in_padding = ""};
  pool.at = pool.frame.at;
  Summed summed = {0};
  for (int n = FIRST_SPATIAL; n < shape.rank; n++) {
    const Span *span = &window.at[n];
    Node *place = place_of(s, span, pool.at.at[n], summed_index(s, &summed, span->taps));
    pool.at.at[n] = minus(s->ir, place, span->before);
    bool overhangs = integer(s, "ceil_mode");
    if (overhangs || !is_int(span->before, 0) || !is_int(span->after, 0))
      pool.is_inside = and_inside(s, pool.is_inside, pool.at.at[n], x->shape.at[n]);
    if (overhangs)
      pool.is_in_padding =
          and_inside(s, pool.is_in_padding, place,
                     plus(s->ir, x->shape.at[n], plus(s->ir, span->before, span->after)));
  }
  pool.taps = brackets(s, summed);
  pool.element = element(s, x, pool.at);
  return pool;
}

const Value *translate_average_pool(Step *s) {
  Pool pool = start_pool(s);
  const char *counts = integer(s, "count_include_pad") ? pool.is_in_padding : pool.is_inside;
  return define(s, NULL, s->type, &pool.frame,
                text(s, "sum%s(%s) / sum%s(%s(%s))", pool.taps,
                     only_if(s, pool.is_inside, pool.element, "0.0"), pool.taps,
                     type_name(widened(s->type)), *counts ? counts : "1"));
}

const Value *translate_lp_pool(Step *s) {
  Pool pool = start_pool(s);
  int64_t p = integer(s, "p");
  const char *term = text(s, "pow(abs(%s), %" PRId64 ".0)", pool.element, p);
  return define(s, NULL, s->type, &pool.frame,
                text(s, "pow(sum%s(%s), 1.0 / %" PRId64 ".0)", pool.taps,
                     only_if(s, pool.is_inside, term, "0.0"), p));
}

// Where the first of the greatest elements is, with the spatial axes in the storage order.
static const Value *max_positions(Step *s, const Pool *pool, const Value *y) {
  Ir *ir = s->ir;
  Dims shape = s->inputs[0]->shape;
  Node *flat = number(s, 0);
  for (int n = 0; n < shape.rank; n++)
    flat = plus(ir, times(ir, flat, shape.at[n]), pool->at.at[n]);
  const char *is_best = text(s, "not (%s < %s)", pool->element, element(s, y, pool->frame.at));
  const Value *first =
      define(s, "position", T_I64, &pool->frame,
             text(s, "min%s(%s)", pool->taps,
                  only_if(s, listed(s, pool->is_inside, " and ", is_best), spell(s, flat),
                          spell(s, product(s, shape, 0, shape.rank)))));
  if (!integer(s, "storage_order")) return first;
  Node *area = product(s, shape, FIRST_SPATIAL, shape.rank);
  const char *formula = text(s, "$0 - $0 %% (%s)", spell(s, area));
  for (int n = FIRST_SPATIAL; n < shape.rank; n++)
    formula = text(s, "%s + $0 / (%s) %% (%s) * (%s)", formula,
                   spell(s, product(s, shape, n + 1, shape.rank)), spell(s, shape.at[n]),
                   spell(s, product(s, shape, FIRST_SPATIAL, n)));
  return APPLY(s, "position", T_I64, formula, {first});
}

const Value *translate_max_pool(Step *s) {
  Pool pool = start_pool(s);
  const char *lowest = literal(s, identity_of(s->ir, COMBINE_MAX, s->type));
  const Value *y =
      define(s, NULL, s->type, &pool.frame,
             text(s, "max%s(%s)", pool.taps, only_if(s, pool.is_inside, pool.element, lowest)));
  if (wants_output(s, 1)) set_output(s, 1, max_positions(s, &pool, y));
  return y;
}
