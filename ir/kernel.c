#include "ir/kernel.h"

#include "ir/walk.h"
#include <string.h>

Meta default_meta(const char *kernel_name) {
  return (Meta){.id = kernel_name,
                .domain = "Core",
                .description = "",
                .expected_throughput = 10000,
                .target_latency_us = 50,
                .version = 1};
}

const char *param_label(const Kernel *kernel, const Node *param) {
  FOR_EACH (label, kernel->labels)
    if (!strcmp(label->name, param->name)) return label->text;
  return param->name;
}

Tolerance tolerance_for(const Kernel *kernel, Type type) {
  if (kernel->tolerance.given) return kernel->tolerance;
  switch (type) {
  case T_F16: return (Tolerance){.abs = 2e-3, .rel = 2e-3};
  case T_BF16: return (Tolerance){.abs = 2e-2, .rel = 2e-2};
  case T_F64: return (Tolerance){.abs = 1e-10, .rel = 1e-10};
  default: return (Tolerance){.abs = 1e-5, .rel = 1e-4};
  }
}

static Nodes find_nodes(const Kernel *kernel, bool (*wanted)(const Node *)) {
  Arena scratch = {0};
  Nodes found = {0};
  Node *roots[] = {kernel->body, kernel->prepare ? kernel->prepare : kernel->body};
  Nodes nodes = all_nodes(&scratch, &(Node){.op = OP_BLOCK, .args = roots, .count = 2});
  FOR_EACH (node, nodes)
    if (node < &nodes.items[nodes.count - 1] && wanted(*node))
      PUSH(&kernel->ir->arena, found, *node);
  arena_free(&scratch);
  return found;
}

static bool is_stage(const Node *node) { return node->op == OP_ROUTINE && node->imm > 0; }
static bool is_site(const Node *node) { return node->op == OP_REQUIRE || node->op == OP_FAULT; }

Nodes stages_of(const Kernel *kernel) { return find_nodes(kernel, is_stage); }
Nodes sites_of(const Kernel *kernel) { return find_nodes(kernel, is_site); }
