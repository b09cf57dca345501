// Spells extents and subscripts. After many layers an open extent can be a long formula that uses
// its own parts many times over. Such a one becomes a function of the sizes, with a line for each
// operation, so that the text grows only as the formula does.
#include "frontend/onnx/importer.h"

#include "ir/print.h"
#include "ir/walk.h"
#include <string.h>

enum { SHORT_ENOUGH = 24 }; // letters of a part that stays in place

static bool is_cut(const char *words) { return strstr(words, "...") != NULL; }

static Node *named(const Step *s, const Node *node, const char *name) {
  return make(s->ir, (Node){.op = OP_SCALAR, .type = node->type, .name = name});
}

// The node with stand-ins for those of its arguments that have one, and otherwise just as it is.
static Node *with_stand_ins(const Step *s, Node *node, const Map *stand_ins) {
  if (!has_trait(node, ELEMENTWISE)) return node;
  Node copy = {.op = node->op, .type = node->type, .kind = node->kind, .imm = node->imm};
  copy.args = NEW(s->im->arena, Node *, copy.count = node->count);
  for (int n = 0; n < node->count; n++) {
    Node *stand_in = map_get(stand_ins, node->args[n]->id);
    copy.args[n] = stand_in ? stand_in : node->args[n];
  }
  return make(s->ir, copy);
}

static Node *call_for(const Step *s, Node *extent) {
  Importer *im = s->im;
  Node *call = map_get(&im->long_extents, extent->id);
  if (call) return call;
  const char *params = "", *sizes = "", *body = "";
  Map lines = {.arena = im->arena};
  Nodes parts = all_nodes(im->arena, extent);
  FOR_EACH (part, parts) {
    if ((*part)->op == OP_SIZE) {
      params = listed(s, params, ", ", text(s, "%s: i64", (*part)->name));
      sizes = listed(s, sizes, ", ", (*part)->name);
    }
    if (!(*part)->count) continue;
    const char *words = describe(im->arena, with_stand_ins(s, *part, &lines));
    // No name that is made for a size starts with a low line and a letter.
    const char *name = text(s, "_part%d", (int)(part - parts.items));
    bool has_line = *part == extent || strlen(words) > SHORT_ENOUGH;
    if (has_line)
      body = text(s, "%s  %s %s\n", body, *part == extent ? "return" : text(s, "let %s =", name),
                  words);
    map_put(&lines, (*part)->id,
            has_line ? named(s, *part, name) : with_stand_ins(s, *part, &lines));
  }
  Function *function = NEW(im->arena, Function, 1);
  function->name = claim_name(im, "length", (Meaning){.function = function});
  function->text =
      text(s, "fn %s(%s) -> %s {\n%s}\n\n", function->name, params, type_name(extent->type), body);
  PUSH(im->arena, im->functions, function);
  call = named(s, extent, text(s, "%s(%s)", function->name, sizes));
  map_put(&im->long_extents, extent->id, call);
  return call;
}

static bool is_of_sizes(const Step *s, Node *node) {
  Nodes parts = all_nodes(s->im->arena, node);
  FOR_EACH (part, parts)
    if (!is_const(*part) && (*part)->op != OP_SIZE && !has_trait(*part, ELEMENTWISE)) return false;
  return true;
}

// Puts calls in the place of the largest parts that use nothing but sizes.
static Node *shortened(const Step *s, Node *node, Map *done) {
  Node *result = map_get(done, node->id);
  if (result) return result;
  const char *words = describe(s->im->arena, node);
  if (!has_trait(node, ELEMENTWISE) || (!is_cut(words) && strlen(words) <= SHORT_ENOUGH)) {
    result = node;
  } else if (is_of_sizes(s, node)) {
    result = call_for(s, node);
  } else {
    FOR_ARGS (arg, node, 0) shortened(s, *arg, done);
    result = with_stand_ins(s, node, done);
  }
  map_put(done, node->id, result);
  return result;
}

const char *spell(const Step *s, Node *node) {
  const char *words = describe(s->im->arena, node);
  if (is_cut(words))
    words = describe(s->im->arena, shortened(s, node, &(Map){.arena = s->im->arena}));
  if (is_cut(words))
    refuse(s, "the formula for a shape is too long; fix the sizes with -D NAME=VALUE");
  return words;
}
