// Chooses the route. The kernel arrives scheduled for `dispatch`, which gives the counts for the
// evidence and the price to beat. Any other route's form is made by taking the source through the
// earlier passes again with `route` set, so those passes are all that tells the forms apart.
#include "passes/judge.h"
#include "passes/pipeline.h"
#include "passes/statements.h"
#include <math.h>
#include <string.h>

// What one run of a host statement launches. Loops within loops can outgrow any integer.
typedef struct {
  double queue_len, hot_opcode, hot_window, ns;
  double waits; // in a megakernel
  bool is_guessed;
} Tally;

typedef struct {
  Ir *ir;
  Map stages; // their reports, by the hash of a name
  double unknown_trips;
} Counter;

static uint64_t key_of(const char *name) { return hash_text(0, name, strlen(name)); }

// Whether the value follows from constants and the counters of loops over constants.
static bool is_known(Arena *arena, Node *value) {
  Nodes nodes = all_nodes(arena, value);
  FOR_EACH (node, nodes)
    if ((*node)->op == OP_SIZE || (*node)->op == OP_SCALAR || (*node)->op == OP_TENSOR)
      return false;
  return true;
}

// Negative if they are unknown. A loop whose bounds follow an outer counter has its mean.
static double trips_of(Ir *ir, const Node *loop) {
  if (loop->op != OP_FOR) return -1;
  Node *span = minus(ir, hi_of(loop->args[0]), lo_of(loop->args[0]));
  if (!is_known(&ir->arena, span)) return -1;
  if (is_const(span)) return fmax((double)span->imm, 0);
  Node *last = span;
  for (int n = 0; n < span->free_count; n++) // the judge's mean of an index counts its end too
    last = replace(ir, last, span->free[n], plus_imm(ir, span->free[n], -1));
  return fmax((guess_value(span) + guess_value(last)) / 2, 0);
}

static Tally tally(const Counter *counter, Node *node);

// Only one arm of an `if` runs, and it is taken to be the larger.
static Tally tally_parts(const Counter *counter, Node *node) {
  Tally all = {0};
  FOR_ARGS (part, node, 0) {
    Tally one = tally(counter, *part);
    bool is_choice = node->op == OP_IF;
    all = (Tally){is_choice ? fmax(all.queue_len, one.queue_len) : all.queue_len + one.queue_len,
                  fmax(all.hot_opcode, one.hot_opcode),
                  fmax(all.hot_window, one.hot_window),
                  is_choice ? fmax(all.ns, one.ns) : all.ns + one.ns,
                  is_choice ? fmax(all.waits, one.waits) : all.waits + one.waits,
                  all.is_guessed || one.is_guessed};
  }
  return all;
}

static Tally tally_loop(const Counter *counter, Node *loop) {
  Tally body = tally_parts(counter, loop);
  if (!body.queue_len) return body;
  double known = trips_of(counter->ir, loop), trips = known < 0 ? counter->unknown_trips : known;
  if (known < 0 && loop->imm > 0) trips = ceil(trips / (double)loop->imm); // rounds of time tiles
  return (Tally){
      trips * body.queue_len, trips * body.hot_opcode, trips * fmax(body.hot_window, 1),
      trips * body.ns,        trips * body.waits,      known < 0 || (body.is_guessed && known > 0)};
}

// Of a stage's versions, only the usual one counts.
static Tally tally(const Counter *counter, Node *node) {
  if (node->op == OP_FOR || node->op == OP_WHILE) return tally_loop(counter, node);
  if (node->op == OP_BLOCK || node->op == OP_IF || is_megakernel(node))
    return tally_parts(counter, node);
  if (node->op == OP_PHASE) {
    Tally work = tally_parts(counter, node);
    work.waits = work.queue_len > 0;
    return work;
  }
  if (node->op != OP_STAGE) return (Tally){0};
  const StageReport *stage = node->name ? map_get(&counter->stages, key_of(node->name)) : NULL;
  if (stage && !stage->is_usual) return (Tally){0};
  return (Tally){.queue_len = 1, .hot_opcode = 1, .ns = stage ? stage->cost.ns : 0};
}

static Tally tally_kernel(const Compilation *c, double unknown_trips) {
  Arena scratch = {0};
  Counter counter = {c->kernel->ir, {.arena = &scratch}, unknown_trips};
  FOR_EACH (stage, c->report.stages) map_put(&counter.stages, key_of(stage->name), stage);
  Tally all = tally(&counter, c->kernel->body);
  arena_free(&scratch);
  return all;
}

static int64_t at_least(double count, int64_t floor) {
  int64_t whole = llround(fmin(count, 0x1p62));
  return whole > floor ? whole : floor;
}

static Counts counts_of(Tally all, Counts floor) {
  return (Counts){at_least(all.queue_len, floor.queue_len),
                  at_least(all.hot_opcode, floor.hot_opcode),
                  at_least(all.hot_window, floor.hot_window)};
}

// A ring kernel's launch is all the messages that it answers, which only a profile can tell.
static Counts count_launch(Compilation *c) {
  Tally all = tally_kernel(c, GUESSED_TRIPS);
  if (c->asked.profile && (all.is_guessed || c->kernel->meta.ring)) {
    c->choice.counted_from = "profile";
    return counts_of(tally_kernel(c, 0), *c->asked.profile);
  }
  c->choice.counted_from = all.is_guessed ? "guess" : "trip counts";
  return counts_of(all, (Counts){0});
}

static int64_t or_default(int64_t given, int64_t usual) { return given ? given : usual; }

void gather_evidence(Compilation *c) {
  Counts given = c->asked.thresholds;
  Counts thresholds = {or_default(given.queue_len, QUEUE_LEN_THRESHOLD),
                       or_default(given.hot_opcode, HOT_OPCODE_THRESHOLD),
                       or_default(given.hot_window, HOT_WINDOW_THRESHOLD)};
  c->choice.counted_from = "given";
  c->promotion =
      c->asked.evidence ? *c->asked.evidence : weigh_promotion(count_launch(c), thresholds);
}

double assumed_trips(const Compilation *c) {
  return c->asked.profile ? (double)c->asked.profile->hot_window : GUESSED_TRIPS;
}

// The interpreter waits at each descriptor for about as long as a replayed launch takes, and has a
// launch of its own besides.
static double price_form(const Compilation *form, Route route) {
  double stages = tally_kernel(form, assumed_trips(form)).ns;
  return route == ROUTE_INTERPRETER ? stages + price(form, (Work){.launches = 1}).ns : stages;
}

// A stage that is one opcode among others cannot start early, and cannot own the copy unit's
// signals, as the widest matrix unit's loops do.
static const Target *target_for(Compilation *c, Route route) {
  if (route != ROUTE_INTERPRETER) return c->target;
  Target *target = arena_copy(&c->kernel->ir->arena, c->target, sizeof *target);
  target->overlaps_launches = false;
  if (target->matrix_unit == MATRIX_WIDE) target->matrix_unit = MATRIX_WARP;
  return target;
}

// `*form` comes zeroed, or as `make_megakernel` fills it in.
static bool make_form(Compilation *c, Route route, Compilation *form) {
  Compilation given = *form;
  *form = *c;
  form->route = route;
  form->is_resident = given.is_resident;
  form->residence = given.residence;
  form->target = target_for(c, route);
  form->kernel = arena_copy(&c->kernel->ir->arena, c->source, sizeof *c->source);
  form->report = given.report;
  int count;
  for (const Pass *pass = all_passes(&count); pass->run != promote; pass++)
    if (pass->level >= form->kernel->level && !run_pass(form, pass)) return false;
  return true;
}

static bool take(Compilation *c, Compilation *form, const char *reason) {
  *c->kernel = *form->kernel;
  form->kernel = c->kernel;
  form->choice = c->choice;
  form->choice.reason = reason;
  *c = *form;
  return true;
}

static bool stay(Compilation *c, const char *reason) {
  c->choice.reason = reason;
  return false;
}

// A CPU's workers stay between stages on every route, and one stage has nothing to wait for. A
// megakernel is one routine, whose time to compile grows faster than its length.
static bool can_be_resident(const Compilation *c) {
  enum { MOST_STAGES = 512 };
  int stages = 0;
  FOR_EACH (stage, c->report.stages) stages += stage->is_usual;
  return c->target->group_threads > 1 && stages <= MOST_STAGES &&
         tally_kernel(c, GUESSED_TRIPS).queue_len > 1;
}

// A megakernel's loops run outside its tasks, so it is no match for a form that has them all
// inside.
static bool has_only_sunk_loops(const Compilation *form) {
  Nodes loops = nodes_with_op(&form->kernel->ir->arena, form->kernel->body, OP_FOR);
  bool has_sunk = false;
  FOR_EACH (loop, loops) has_sunk |= (*loop)->imm == IS_SUNK;
  return has_sunk && tally_kernel(form, GUESSED_TRIPS).queue_len == tally_kernel(form, 1).queue_len;
}

static bool lacks_certificate(const Compilation *c) {
  return c->target->backend == BACKEND_VULKAN && !c->asked.is_certified && !c->asked.is_forced;
}

// The work is taken to cost what it does in `apart`, with waits in place of its launches.
static double price_resident(const Compilation *together, const Compilation *apart) {
  double trips = assumed_trips(apart), launches = tally_kernel(apart, trips).queue_len;
  return price_form(apart, ROUTE_FUSED) - price(apart, (Work){.launches = launches}).ns +
         price(apart, (Work){.launches = 2}).ns +
         tally_kernel(together, trips).waits * apart->target->wait_ns;
}

// Makes the form run the megakernel in place of its own body, where the condition holds.
static void join_forms(Compilation *form, const Compilation *together, Node *condition,
                       const char *words) {
  Ir *ir = form->kernel->ir;
  Report report = together->report;
  if (!is_const(condition)) {
    FOR_EACH (stage, report.stages) add_phrase(&ir->arena, &stage->when, words);
    FOR_EACH (stage, form->report.stages) {
      stage->is_usual = false;
      add_phrase(&ir->arena, &stage->unless, words);
      PUSH(&ir->arena, report.stages, *stage);
    }
  }
  Node *body = together->kernel->body;
  if (!is_const(condition))
    body = block(ir, one_node(ir, new_if(ir, condition, args_from(body, 0),
                                         args_from(form->kernel->body, 0))));
  form->kernel->body = body;
  Node *prepare = together->kernel->prepare;
  if (prepare && form->kernel->prepare)
    prepare = block(ir, joined(ir, args_from(prepare, 0), args_from(form->kernel->prepare, 0)));
  if (prepare) form->kernel->prepare = prepare;
  form->report = report;
}

static void keep_dispatch_for_small(Compilation *c, Compilation *form) {
  Compilation tiled = *form;
  if (is_int(tiled.residence.prefers, 0)) c->choice.promoted_ns = c->choice.dispatch_ns;
  if (is_const(tiled.residence.prefers)) return;
  form->kernel = arena_copy(&c->kernel->ir->arena, c->kernel, sizeof *c->kernel);
  form->report = c->report;
  join_forms(form, &tiled, tiled.residence.prefers, "the stencil outgrows the caches");
}

// Its stages get names that those of the other form do not have.
static bool make_megakernel(Compilation *c, const Compilation *other, bool is_general,
                            Compilation *form) {
  *form = (Compilation){.is_resident = true, .residence.is_general = is_general};
  form->report.stages_named = other->report.stages_named;
  return make_form(c, ROUTE_FUSED, form);
}

// The fused route has two steps: time tiles, and then one launch for all. Left to itself it takes
// the second only at sizes where that pays.
static bool make_fused(Compilation *c, Compilation *form) {
  Ir *ir = c->kernel->ir;
  Compilation together;
  form->report.stages_named = c->report.stages_named;
  if (!make_form(c, ROUTE_FUSED, form)) return false;
  c->choice.promoted_ns = price_form(form, ROUTE_FUSED);
  if (form->residence.prefers && !c->asked.is_forced) keep_dispatch_for_small(c, form);
  if (!can_be_resident(c) || lacks_certificate(c)) return true;
  if (!c->asked.is_forced && has_only_sunk_loops(form)) return true;
  if (!make_megakernel(c, form, false, &together)) return false;
  Node *needs = together.residence.needs ? together.residence.needs : bool_const(ir, true);
  Node *pays =
      together.residence.prefers ? binary(ir, OP_AND, needs, together.residence.prefers) : needs;
  double ns = price_resident(&together, form);
  if (c->asked.is_forced) {
    if (!is_const(needs) && !make_megakernel(c, &together, true, form)) return false;
    join_forms(form, &together, needs, "sizes are modest, with aligned rows");
  } else if (!is_int(pays, 0) && switch_knob(c, "megakernel", NULL, ns < c->choice.promoted_ns)) {
    join_forms(form, &together, pays, "every stage is short, with aligned rows");
  } else {
    return true;
  }
  c->choice.promoted_ns = ns;
  return true;
}

static bool force_route(Compilation *c) {
  static const char reason[] = "it was asked for";
  Compilation form = {0};
  if (c->asked.route == ROUTE_DISPATCH) return stay(c, reason);
  if (c->asked.route == ROUTE_FUSED) return make_fused(c, &form) && take(c, &form, reason);
  c->choice.promoted_ns = price_form(c, ROUTE_INTERPRETER);
  return make_form(c, ROUTE_INTERPRETER, &form) && take(c, &form, reason);
}

// Loops inside tasks and time tiles need no group to wait for another. Each stage is still a
// launch.
static bool dispatch_alone(Compilation *c, Compilation *form) {
  static const char reason[] = "a Vulkan megakernel needs a certificate for its device";
  bool gains = form->kernel && c->choice.promoted_ns < c->choice.dispatch_ns;
  if (gains) c->choice.dispatch_ns = c->choice.promoted_ns;
  c->choice.promoted_ns = 0;
  form->route = ROUTE_DISPATCH;
  return gains ? take(c, form, reason) : stay(c, reason);
}

static bool choose_route(Compilation *c) {
  bool is_hot = is_promoted(&c->promotion);
  Compilation form = {0};
  if (is_hot && !make_fused(c, &form)) return false;
  if (lacks_certificate(c)) return dispatch_alone(c, &form);
  if (!is_hot) c->choice.promoted_ns = price_form(c, ROUTE_INTERPRETER);
  if (c->choice.promoted_ns >= c->choice.dispatch_ns)
    return stay(c, is_hot ? "the fused form is no cheaper"
                          : "nothing is hot, and the interpreter is no cheaper");
  if (!is_hot && !make_form(c, ROUTE_INTERPRETER, &form)) return false;
  return take(c, &form, "it is cheaper than dispatch");
}

bool promote(Compilation *c) {
  gather_evidence(c);
  c->choice.dispatch_ns = price_form(c, ROUTE_DISPATCH);
  return c->asked.is_forced ? force_route(c) : choose_route(c);
}

bool accept_evidence(Compilation *c) {
  const char *flaw = flaw_in_promotion(&c->promotion);
  if (flaw)
    diag_error(c->diags, c->kernel->loc,
               "cannot lower kernel '%s': its promotion evidence is incomplete: %s",
               c->kernel->name, flaw);
  return !flaw;
}
