#include "passes/phases.h"

bool is_contended(const Node *tensor) {
  return tensor->kind == ROLE_TEMP || tensor->kind == ROLE_INOUT || tensor->kind == ROLE_RESULT;
}

bool is_replicated(Arena *arena, Node *statement) {
  Nodes written = tensors_written(arena, statement);
  return written.count && written.items[0]->kind == ROLE_HOST;
}

bool has_tasks(Arena *arena, Node *statement) {
  Nodes stages = nodes_with_op(arena, statement, OP_STAGE);
  FOR_EACH (stage, stages)
    if (!is_replicated(arena, *stage)) return true;
  return false;
}

bool reads_device(Arena *arena, Node *node) {
  Nodes reads = nodes_with_op(arena, node, OP_READ);
  FOR_EACH (read, reads)
    if (tensor_of(*read)->kind != ROLE_HOST) return true;
  return false;
}

// The counters of the phases that use a set of tensors which swap with each other.
typedef struct Users {
  uint32_t all, writers;
  struct Users *merged;
} Users;

static Users *users_of(Map *by_tensor, const Node *tensor) {
  Users *users = map_get(by_tensor, tensor->id);
  if (!users) map_put(by_tensor, tensor->id, users = NEW(by_tensor->arena, Users, 1));
  while (users->merged) users = users->merged;
  return users;
}

void find_conflicts(Arena *arena, Node *plan, uint32_t conflicts[PHASE_COUNTERS]) {
  Map by_tensor = {.arena = arena};
  Nodes swaps = nodes_with_op(arena, plan, OP_SWAP), phases = nodes_with_op(arena, plan, OP_PHASE);
  FOR_EACH (swap, swaps) {
    Users *a = users_of(&by_tensor, (*swap)->args[0]), *b = users_of(&by_tensor, (*swap)->args[1]);
    if (a != b) b->merged = a;
  }
  FOR_EACH (phase, phases) {
    Nodes nodes = all_nodes(arena, *phase);
    FOR_EACH (node, nodes) {
      if (((*node)->op != OP_READ && (*node)->op != OP_WRITE) || !is_contended(tensor_of(*node)))
        continue;
      Users *users = users_of(&by_tensor, tensor_of(*node));
      users->all |= 1u << (*phase)->imm;
      if ((*node)->op == OP_WRITE) users->writers |= 1u << (*phase)->imm;
    }
  }
  for (int n = 0; n < PHASE_COUNTERS; n++) conflicts[n] = 0;
  Nodes tensors = nodes_with_op(arena, plan, OP_TENSOR);
  FOR_EACH (tensor, tensors) {
    const Users *users = users_of(&by_tensor, *tensor);
    for (int n = 0; n < PHASE_COUNTERS; n++)
      if (users->all >> n & 1)
        conflicts[n] |= users->writers >> n & 1 ? users->all : users->writers;
  }
}
