// Runs the code in the abstract: integers that follow from the sizes are known, and all else is
// not. A loop's body is visited once, at its middle step, with the weight of all its steps. A pure
// node weighs as much as its heaviest operand, since it will be hoisted that far.
#include "passes/forecast.h"

#include "ir/scalar.h"
#include "ir/structure.h"
#include "passes/statements.h"
#include <math.h>
#include <string.h>

// In issue slots, of which one arithmetic instruction takes one. Round figures for a core with two
// arithmetic units, two loads and one store a cycle, and a latency of four.
static const double ADDRESS = 0.2, LOAD = 0.7, STORE = 2, DIVIDE = 9, GATHERED_LANE = 3, SPILL = 3,
                    STEP = 1, LOOP = 16, LATENCY = 8, TASK = 60, BARRIER = 30, ATOMIC = 30,
                    MATRIX = 16;
enum { UNKNOWN_STEPS = 16, SPARE_REGISTERS = 3, CACHE_ADVANTAGE = 4 };

typedef struct {
  bool is_known;
  int64_t number;
  double weight; // how often it is computed
} Fact;

typedef struct {
  const Compilation *c;
  const Target *rated;
  Ir *ir;
  Arena *arena;
  Nodes routines, from, to; // `to` has the constants that are assumed for `from`
  Map reports;              // by the hash of a name
  Forecast forecast;
} Forecaster;

// Of one routine.
typedef struct {
  Forecaster *f;
  const Fact *params;
  int64_t task;
  Map facts;
  double slots;
  bool streams;
} Visit;

static void visit_statement(Visit *v, Node *node, double weight);

static Fact remember(Visit *v, const Node *node, Fact fact) {
  map_put(&v->facts, node->id, arena_copy(v->facts.arena, &fact, sizeof fact));
  return fact;
}

// The instructions that an operation on all of a node's lanes takes. A GPU's thread computes lane
// by lane, and only moves whole vectors.
static double parts_of(const Visit *v, const Node *node) {
  const Target *target = v->f->rated;
  if (target->group_threads > 1 && has_trait(node, PURE)) return node->lanes;
  int bytes = node->type == T_BOOL ? (int)sizeof(float) : type_bytes(node->type);
  return fmax((double)node->lanes * bytes / target->vector_bytes, 1);
}

static double slots_for(const Node *node) {
  if (!node->count) return 0;
  if (node->op == OP_DIV || node->op == OP_SQRT || node->op == OP_QUOTIENT ||
      node->op == OP_REMAINDER)
    return DIVIDE;
  return node->lanes == 1 && !is_float(node->type) ? ADDRESS : 1;
}

static Fact fact_of(Visit *v, Node *node) {
  const Fact *old = map_get(&v->facts, node->id);
  if (old) return *old;
  if (node->op == OP_PARAM)
    return (Fact){v->params[node->imm].is_known, v->params[node->imm].number, 1};
  if (node->op == OP_CONST || node->op == OP_TASK || node->op == OP_THREAD)
    return (Fact){true, is_const(node) ? node->imm : node->op == OP_TASK ? v->task : 0, 1};
  Fact fact = {has_trait(node, ELEMENTWISE) && node->lanes == 1 && !is_float(node->type), 0, 1};
  if (!has_trait(node, PURE)) return fact;
  Scalar operands[3] = {0};
  for (int n = 0; n < node->count; n++) {
    Fact operand = fact_of(v, node->args[n]);
    fact.is_known &= operand.is_known && !is_float(node->args[n]->type);
    fact.weight = fmax(fact.weight, operand.weight);
    if (fact.is_known) operands[n].imm = operand.number;
  }
  bool divides = node->op == OP_QUOTIENT || node->op == OP_REMAINDER;
  fact.is_known &= !divides || operands[1].imm;
  if (fact.is_known)
    fact.number = apply_op(node->op, node->type, node->args[node->count - 1]->type, operands).imm;
  fact.is_known |= node->op == OP_OFFSET; // every address is taken to be aligned
  v->slots += fact.weight * slots_for(node) * parts_of(v, node);
  return remember(v, node, fact);
}

// The vectors that an innermost loop carries from step to step; -1 if it holds another loop.
static int carried_in(const Visit *v, Node *body) {
  int carried = 0;
  FOR_ARGS (statement, body, 0) {
    if ((*statement)->op == OP_FOR) return -1;
    if ((*statement)->op == OP_SET && is_float((*statement)->args[1]->type))
      carried += (int)parts_of(v, (*statement)->args[1]);
  }
  return carried;
}

static void visit_loop(Visit *v, Node *loop, double weight) {
  Node *index = loop->args[0];
  Fact lo = fact_of(v, lo_of(index)), hi = fact_of(v, hi_of(index)),
       step = fact_of(v, loop->args[2]);
  bool is_known = lo.is_known && hi.is_known && step.is_known && step.number > 0;
  double stride = fmax((double)step.number, 1), span = (double)hi.number - (double)lo.number;
  double steps = ceil(fmax(is_known ? span : UNKNOWN_STEPS, 0) / stride), all = weight * steps;
  if (!steps) return;
  double middle = (double)lo.number + floor(steps / 2) * stride, before = v->slots;
  remember(v, index, (Fact){is_known && fabs(middle) < 0x1p62, (int64_t)fmod(middle, 0x1p62), all});
  visit_statement(v, loop->args[1], all);
  const Target *target = v->f->rated;
  int carried = carried_in(v, loop->args[1]), room = target->vector_registers - SPARE_REGISTERS;
  if (carried > room) v->slots += all * SPILL * (carried - room);
  v->slots += all * STEP;
  // Other threads hide a GPU's latencies.
  if (target->group_threads > 1) return;
  v->slots = fmax(v->slots, before + (carried > 0 ? all * LATENCY : 0)) + weight * LOOP;
}

static void visit_branch(Visit *v, Node *branch, double weight) {
  Fact condition = fact_of(v, branch->args[0]);
  double taken = condition.is_known ? condition.number != 0 : branch->imm == IS_LIKELY ? 1 : 0.5;
  if (taken > 0) visit_statement(v, branch->args[1], weight * taken);
  if (taken < 1) visit_statement(v, branch->args[2], weight * (1 - taken));
}

static Node *with_assumptions(const Forecaster *f, Node *node) {
  return f->from.count ? substitute(f->ir, node, f->from.count, f->from.items, f->to.items) : node;
}

static void describe_stage(const Forecaster *f, StageForecast *stage) {
  Nodes statements = {0}, locals = {0};
  if (stage->report) {
    const StageReport *report = stage->report;
    // One substitution for both, so that the locals stay the statements' own.
    Node *all =
        with_assumptions(f, block(f->ir, joined(f->ir, report->statements, report->locals)));
    statements = (Nodes){all->args, report->statements.count, 0};
    locals = args_from(all, statements.count);
  }
  stage->cell = cell_of(f->ir, statements, f->rated->backend);
  stage->written = work_of_statements(f->ir, statements, locals);
}

static double time_of(const Target *target, const Visit *task, double tasks, double threads,
                      double bytes) {
  bool is_gpu = target->group_threads > 1;
  double slots = task->slots + (is_gpu ? 0 : TASK),
         width = is_gpu ? threads : target->vector_bytes / 4.0;
  double at_once =
      is_gpu ? fmax(target->workers * (double)target->group_threads / threads, 1) : target->workers;
  // A CPU waits for its last task, and a GPU for the last of its waves.
  double waves = is_gpu ? fmax(tasks / at_once, 1) : ceil(tasks / at_once);
  double computing = waves * at_once * slots * width * 2 / target->ops_per_ns;
  double moving = bytes / target->bytes_per_ns;
  if (bytes <= (double)target->cache_bytes * (is_gpu ? 1 : 8 * target->workers))
    moving /= CACHE_ADVANTAGE;
  else if (!is_gpu && !task->streams)
    moving *= 1.25; // what is written is first fetched
  // The two overlap, but never perfectly.
  return target->launch_ns + hypot(computing, moving);
}

static void visit_launch(Visit *host, Node *launch, double weight) {
  Forecaster *f = host->f;
  Node *routine = launch->args[0];
  Arena scratch = {0};
  Fact *params = NEW(&scratch, Fact, launch->count), tasks = fact_of(host, launch->args[1]);
  uint64_t hash = structural_hash((Nodes){&routine, 1, 1}, WITH_EXTENTS);
  for (int n = 1; n < launch->count; n++) {
    params[n] = fact_of(host, launch->args[n]);
    hash = hash_mix(hash, (uint64_t)params[n].number);
  }
  f->forecast.signature = hash_mix(f->forecast.signature, hash);
  int64_t count = tasks.is_known ? tasks.number : TYPICAL_SIZE;
  Visit task = {f, params + 3, count / 2 + count / 16, {.arena = &scratch}, 0, false};
  visit_statement(&task, routine->args[0], 1);
  const char *name = routine->name ? routine->name : "";
  StageForecast stage = {.number = position_in(f->routines, routine),
                         .report = map_get(&f->reports, hash_text(0, name, strlen(name))),
                         .launches = weight};
  describe_stage(f, &stage);
  stage.ns =
      time_of(f->rated, &task, (double)count, fmax((double)routine->imm, 1), stage.written.bytes);
  f->forecast.ns += weight * stage.ns;
  PUSH(&f->ir->arena, f->forecast.stages, stage);
  arena_free(&scratch);
}

static double slots_for_statement(const Visit *v, const Node *node) {
  bool is_access = node->op == OP_LOAD || node->op == OP_STORE;
  if (is_access && node->args[1]->lanes > 1) return GATHERED_LANE * node->args[1]->lanes;
  switch (node->op) {
  case OP_LOAD: return LOAD * parts_of(v, node);
  case OP_STORE: return STORE * parts_of(v, node->args[3]);
  case OP_SHUFFLE: return STORE;
  case OP_BARRIER: return BARRIER;
  case OP_ATOMIC:
  case OP_EXCHANGE: return ATOMIC;
  case OP_INSTRUCTION: return MATRIX;
  default: return 0;
  }
}

static void visit_statement(Visit *v, Node *node, double weight) {
  switch (node->op) {
  case OP_BLOCK:
    FOR_ARGS (statement, node, 0) visit_statement(v, *statement, weight);
    break;
  case OP_FOR: visit_loop(v, node, weight); break;
  case OP_IF: visit_branch(v, node, weight); break;
  case OP_WHILE:
    visit_statement(v, node->args[0], weight * UNKNOWN_STEPS);
    visit_statement(v, node->args[2], weight * UNKNOWN_STEPS);
    break;
  case OP_LAUNCH: visit_launch(v, node, weight); break;
  case OP_SET: remember(v, node->args[0], fact_of(v, node->args[1])); break;
  case OP_GET: {
    Fact held = fact_of(v, node->args[0]);
    remember(v, node, (Fact){held.is_known, held.number, weight});
    break;
  }
  default:
    FOR_ARGS (arg, node, 0) fact_of(v, *arg);
    v->slots += weight * slots_for_statement(v, node);
    v->streams |= node->op == OP_STORE && node->kind == ACCESS_STREAM;
    remember(v, node, (Fact){node->op == OP_RESERVE, 0, weight});
  }
}

// What is known of the host routine's arguments.
static Fact *assume(Forecaster *f, Assumptions assumed) {
  Nodes slots = joined(f->ir, f->c->kernel->sizes, f->c->kernel->params);
  Fact *facts = NEW(f->arena, Fact, slots.count);
  for (int n = 0; n < slots.count; n++) {
    Node *slot = slots.items[n];
    facts[n] = (Fact){slot->op != OP_SCALAR, slot->op == OP_SIZE ? TYPICAL_SIZE : 0, 1};
    FOR_EACH (given, assumed) {
      if (slot->op == OP_TENSOR || is_float(slot->type) || strcmp(given->name, slot->name) != 0)
        continue;
      facts[n] = (Fact){true, given->value, 1};
      PUSH(f->arena, f->from, slot);
      PUSH(f->arena, f->to, int_const(f->ir, slot->type, given->value));
    }
  }
  return facts;
}

Forecast forecast_launch(const Compilation *c, const Target *rated, Assumptions assumed) {
  Arena scratch = {0};
  const Kernel *kernel = c->kernel;
  Forecaster f = {
      c, rated, kernel->ir, &scratch, stages_of(kernel), .reports = {.arena = &scratch}};
  FOR_EACH (stage, c->report.stages)
    map_put(&f.reports, hash_text(0, stage->name, strlen(stage->name)), stage);
  Visit host = {&f, assume(&f, assumed), 0, {.arena = &scratch}, 0, false};
  if (kernel->prepare) visit_statement(&host, kernel->prepare->args[0], 1);
  f.forecast.ns = 0;
  visit_statement(&host, kernel->body->args[0], 1);
  double bytes = 0;
  FOR_EACH (param, kernel->params)
    if ((*param)->op == OP_TENSOR && (*param)->kind != ROLE_RESIDENT)
      bytes +=
          guess_bytes(f.ir, with_assumptions(&f, *param)) * ((*param)->kind == ROLE_INOUT ? 2 : 1);
  f.forecast.moved_bytes = (int64_t)fmin(bytes, 0x1p62);
  arena_free(&scratch);
  return f.forecast;
}
