// A hash is a sum over nodes, as the order of a commutative op's operands follows that of the text.
#include "passes/fingerprint.h"

#include "passes/statements.h"

static uint64_t tensor_hash(const Node *tensor) {
  return hash_mix(hash_mix(tensor->type + 1, (uint64_t)tensor->count), (uint64_t)tensor->kind);
}

// A bit for each of the statement's indices that the subscript uses, and one for any other.
static uint64_t indices_used(const Node *statement, const Node *subscript) {
  uint64_t bits = 0;
  for (int n = 0; statement->op == OP_EACH && n < subscript->free_count; n++)
    bits |= (uint64_t)2 << (position_in(indices_of(statement), subscript->free[n]) + 1);
  return bits | (subscript->uses & USES_MEMORY);
}

static uint64_t node_hash(const Node *statement, const Node *node, bool with_arithmetic) {
  uint64_t hash = hash_mix(node->op, node->type);
  if (node->op == OP_READ || node->op == OP_WRITE) {
    Nodes subscripts = subscripts_of(node);
    FOR_EACH (subscript, subscripts) hash = hash_mix(hash, indices_used(statement, *subscript));
    return hash_mix(hash, tensor_hash(tensor_of(node)));
  }
  if (!(node->uses & USES_MEMORY) || !has_trait(node, PURE)) return 0;
  bool is_outline = !has_trait(node, ELEMENTWISE) || has_trait(node, MATH);
  return is_outline || with_arithmetic ? hash_mix(hash, (uint64_t)node->kind) : 0;
}

static uint64_t statement_hash(Node *statement, bool with_arithmetic) {
  Arena scratch = {0};
  Nodes nodes = all_nodes(&scratch, statement);
  uint64_t sum = 0;
  FOR_EACH (node, nodes) sum += node_hash(statement, *node, with_arithmetic);
  arena_free(&scratch);
  return hash_mix(sum, 0);
}

uint64_t site_fingerprint(Node *node) {
  return node->op == OP_TENSOR ? tensor_hash(node) : statement_hash(node, false);
}

uint64_t stage_fingerprint(Nodes statements) {
  uint64_t hash = 0;
  FOR_EACH (statement, statements) hash = hash_mix(hash, statement_hash(*statement, true));
  return hash;
}
