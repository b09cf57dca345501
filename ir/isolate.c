#include "ir/isolate.h"

#include "ir/walk.h"
#include <stdlib.h>

typedef struct {
  Ir *ir;
  Map copies;
} Copier;

static Node *copy_node(Copier *c, Node *node) {
  if (!node) return NULL;
  Node *copy = map_get(&c->copies, node->id);
  if (copy) return copy;
  Node prototype = *node;
  prototype.args = NEW(c->copies.arena, Node *, node->count);
  for (int n = 0; n < node->count; n++) prototype.args[n] = copy_node(c, node->args[n]);
  copy = make(c->ir, prototype);
  map_put(&c->copies, node->id, copy);
  return copy;
}

static Nodes copy_nodes(Copier *c, Nodes nodes) {
  Nodes copies = {0};
  FOR_EACH (node, nodes) PUSH(&c->ir->arena, copies, copy_node(c, *node));
  return copies;
}

static int oldest_first(const void *a, const void *b) {
  uint32_t first = (*(Node *const *)a)->id, second = (*(Node *const *)b)->id;
  return (first > second) - (first < second);
}

// Keeps the nodes' order of age. Constants, which kernels share, get theirs from their first use.
static void copy_in_order(Copier *c, const Kernel *kernel) {
  Arena *scratch = c->copies.arena;
  Nodes roots = {0};
  FOR_EACH (size, kernel->sizes) PUSH(scratch, roots, *size);
  FOR_EACH (param, kernel->params) PUSH(scratch, roots, *param);
  Node *programs[] = {kernel->prepare, kernel->body, kernel->shapes};
  for (int n = 0; n < COUNT_OF(programs); n++)
    if (programs[n]) PUSH(scratch, roots, programs[n]);
  Nodes nodes =
      all_nodes(scratch, &(Node){.op = OP_BLOCK, .args = roots.items, .count = roots.count});
  nodes.count--; // the block
  qsort(nodes.items, (size_t)nodes.count, sizeof(Node *), oldest_first);
  FOR_EACH (node, nodes) {
    if (!is_const(*node)) copy_node(c, *node);
  }
}

Kernel *isolate_kernel(Ir *ir, const Kernel *kernel) {
  Arena scratch = {0};
  Copier c = {ir, {.arena = &scratch}};
  copy_in_order(&c, kernel);
  Kernel *copy = arena_copy(&ir->arena, kernel, sizeof *kernel);
  copy->ir = ir;
  copy->sizes = copy_nodes(&c, kernel->sizes);
  copy->params = copy_nodes(&c, kernel->params);
  copy->prepare = copy_node(&c, kernel->prepare);
  copy->body = copy_node(&c, kernel->body);
  copy->shapes = copy_node(&c, kernel->shapes);
  arena_free(&scratch);
  return copy;
}
