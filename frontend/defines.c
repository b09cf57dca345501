// `-D name=value`. A constant or a type takes its value where it is declared. Sizes and scalar
// inputs are fixed afterwards, in a copy of the checked kernel, so a spec is valid or not whatever
// values they are given.
#include "frontend/checker.h"
#include "frontend/inliner.h"
#include "frontend/parser.h"
#include <inttypes.h>
#include <string.h>

const Expr *defined_value(Checker *c, const char *name) {
  const Define *last = NULL;
  FOR_EACH (define, c->defines) {
    if (strcmp(define->name, name) != 0) continue;
    c->defines_used[define - c->defines.items] = true;
    last = define;
  }
  if (!last) return NULL;
  Source *source = NEW(c->arena, Source, 1);
  *source = (Source){arena_printf(c->arena, "-D %s", name), last->value};
  SpecParser parser = {.arena = c->arena,
                       .problems = c->problems,
                       .next = tokenize_source(c->arena, &c->names, source)};
  return parse_lone_expression(&parser);
}

static Node *fixed_value(Checker *c, const Node *param) {
  const Expr *text = defined_value(c, param->name);
  if (!text) return NULL;
  c->statement = text;
  const char *place = arena_printf(c->arena, "'%s'", param->name);
  Value value = check_constant(c, text);
  bool is_size = param->op == OP_SIZE;
  if (is_size && value.kind != VALUE_ERROR && !is_integer(type_alone(value))) {
    complain(c->problems, text->loc, "the size %s must be an integer", place);
    return NULL;
  }
  Node *node = stored_value(c->typing, value, param->type, place);
  if (!node || !is_size || (node->imm >= 0 && node->imm <= MAX_SIZE)) return node;
  complain(c->problems, text->loc, "the size %s must be from 0 to %" PRId64, place, MAX_SIZE);
  return NULL;
}

// Returns whether `-D` fixes the size or the scalar input.
static bool fix(Checker *c, Inliner *in, const Node *param, const Kernel *kernel, Spec *spec) {
  Node *value = param->op == OP_TENSOR ? NULL : fixed_value(c, param);
  if (!value) return false;
  bind_argument(in, param, value);
  PUSH(&c->ir->arena, spec->fixed, (Fixed){kernel, param->name, param->op == OP_SIZE, value});
  return true;
}

// Keeps those of `all` that are not fixed, and gives the new position of each, or -1.
static int *keep_open(Checker *c, Inliner *in, Nodes all, Nodes *open, const Kernel *kernel,
                      Spec *spec) {
  int *positions = NEW(c->arena, int, all.count);
  *open = (Nodes){0};
  for (int n = 0; n < all.count; n++) {
    positions[n] = fix(c, in, all.items[n], kernel, spec) ? -1 : open->count;
    if (positions[n] >= 0) PUSH(&c->ir->arena, *open, all.items[n]);
  }
  return positions;
}

static void inline_kernel(Checker *c, Inliner *in, Kernel *kernel) {
  OpenBlock open = open_block(&c->program);
  FOR_EACH (param, kernel->params) {
    *param = inline_value(in, *param);
    FOR_ARGS (extent, *param, 0) {
      Demand demand = extent_demand(&c->program, *extent, (*param)->name, (*param)->loc);
      if (is_const(*extent)) inline_demand(in, demand);
    }
  }
  inline_statements(in, kernel->body);
  kernel->body = close_block(&c->program, open);
}

Kernel *apply_defines(Checker *c, const Kernel *open, Spec *spec) {
  Kernel *kernel = arena_copy(&c->ir->arena, open, sizeof *open);
  int fixed_before = spec->fixed.count;
  Inliner in;
  start_inlining(&in, &c->program, open->name, (Loc){0});
  const int *sizes = keep_open(c, &in, open->sizes, &kernel->sizes, kernel, spec);
  const int *params = keep_open(c, &in, open->params, &kernel->params, kernel, spec);
  memset(&kernel->bindings, 0, sizeof kernel->bindings);
  FOR_EACH (binding, open->bindings) {
    Binding moved = {params[binding->param], binding->axis, sizes[binding->size], binding->offset};
    if (moved.size >= 0) PUSH(&c->ir->arena, kernel->bindings, moved);
  }
  if (spec->fixed.count > fixed_before) inline_kernel(c, &in, kernel);
  finish_inlining(&in);
  return kernel;
}

static void advise_definable(Checker *c, const Spec *spec, const char *name) {
  Spelling spelling = {.typed = name};
  FOR_EACH (symbol, c->globals)
    if ((*symbol)->kind == SYMBOL_CONST || (*symbol)->kind == SYMBOL_TYPE)
      offer_spelling(&spelling, (*symbol)->name->text);
  FOR_EACH (kernel, spec->kernels) {
    FOR_EACH (size, (*kernel)->sizes) offer_spelling(&spelling, (*size)->name);
    FOR_EACH (param, (*kernel)->params)
      if ((*param)->op != OP_TENSOR) offer_spelling(&spelling, (*param)->name);
  }
  advise_spelling(c->problems, &spelling);
}

void report_unused_defines(Checker *c, const Spec *spec) {
  for (int n = 0; n < c->defines.count; n++) {
    if (c->defines_used[n]) continue;
    complain(c->problems, (Loc){0}, "-D %s matches nothing", c->defines.items[n].name);
    advise_definable(c, spec, c->defines.items[n].name);
    advise(c->problems, "it must name a 'const', a 'type', or a size or a scalar input of %s",
           spec->kernels.count == 1 ? arena_printf(c->arena, "'%s'", spec->kernels.items[0]->name)
                                    : "one of the kernels");
  }
}
