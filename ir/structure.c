#include "ir/structure.h"

#include "support/map.h"

typedef struct {
  Arena *arena;
  Extents extents;
  Map outlines, numbers;
  int64_t count;
  Structure words;
} Speller;

static int args_that_count(const Speller *s, const Node *node) {
  if (s->extents == WITH_EXTENTS) return node->count;
  return node->op == OP_TENSOR || node->op == OP_INDEX ? 0 : node->count;
}

static uint64_t head_of(const Node *node) {
  return (uint64_t)node->op | (uint64_t)node->type << 8 | (uint64_t)node->kind << 16 |
         (uint64_t)node->lanes << 32;
}

// A hash that does not tell declared nodes of one form apart. It only orders commuting operands.
static uint64_t outline_of(Speller *s, const Node *node) {
  uint64_t hash = (uint64_t)map_get_int(&s->outlines, node->id);
  if (hash) return hash;
  hash = hash_mix(head_of(node), (uint64_t)node->imm);
  for (int n = 0; n < args_that_count(s, node); n++) {
    uint64_t arg = outline_of(s, node->args[n]);
    hash = has_trait(node, COMMUTES) ? hash + hash_mix(1, arg) : hash_mix(hash + 1, arg);
  }
  map_put_int(&s->outlines, node->id, (int64_t)(hash | 1));
  return hash | 1;
}

// Of two operands with one outline, one that is spelled already goes first.
static bool goes_first(Speller *s, const Node *a, const Node *b) {
  if (outline_of(s, a) != outline_of(s, b)) return outline_of(s, a) < outline_of(s, b);
  return (uint64_t)map_get_int(&s->numbers, a->id) - 1 <
         (uint64_t)map_get_int(&s->numbers, b->id) - 1;
}

// Gives the node's number, from 1.
static uint64_t spell(Speller *s, const Node *node) {
  int64_t number = map_get_int(&s->numbers, node->id);
  if (number) return (uint64_t)number;
  int count = args_that_count(s, node);
  int swap = has_trait(node, COMMUTES) && goes_first(s, node->args[1], node->args[0]);
  for (int n = 0; n < count; n++) spell(s, node->args[n ^ swap]);
  PUSH(s->arena, s->words, head_of(node));
  PUSH(s->arena, s->words, (uint64_t)node->imm);
  PUSH(s->arena, s->words, (uint64_t)node->count);
  for (int n = 0; n < count; n++) PUSH(s->arena, s->words, spell(s, node->args[n ^ swap]));
  map_put_int(&s->numbers, node->id, ++s->count);
  return (uint64_t)s->count;
}

Structure structure_of(Arena *arena, Nodes roots, Extents extents) {
  Arena scratch = {0};
  Speller s = {arena, extents, {.arena = &scratch}, {.arena = &scratch}};
  FOR_EACH (root, roots) {
    if (*root) spell(&s, *root);
  }
  FOR_EACH (root, roots) PUSH(arena, s.words, *root ? spell(&s, *root) : 0);
  PUSH(arena, s.words, (uint64_t)roots.count);
  arena_free(&scratch);
  return s.words;
}

Structure structure_of_kernel(Arena *arena, const Kernel *kernel) {
  Nodes roots = {0};
  FOR_EACH (size, kernel->sizes) PUSH(arena, roots, *size);
  FOR_EACH (param, kernel->params) PUSH(arena, roots, *param);
  PUSH(arena, roots, kernel->prepare);
  PUSH(arena, roots, kernel->body);
  return structure_of(arena, roots, WITH_EXTENTS);
}

uint64_t structural_hash(Nodes roots, Extents extents) {
  Arena scratch = {0};
  Structure words = structure_of(&scratch, roots, extents);
  uint64_t hash = 0;
  FOR_EACH (word, words) hash = hash_mix(hash + 1, *word);
  arena_free(&scratch);
  return hash ? hash : 1;
}
