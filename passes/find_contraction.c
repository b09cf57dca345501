// Finds in a statement a fold whose terms join an operand that has one index, the column, with an
// operand that has another, the row. A tile of rows and columns then loads each operand only once.
#include "passes/schedule.h"

// Below this side, a tile would be mostly padding. Above this work, a term is not bound by its
// loads.
enum { MIN_SIDE = 4, MAX_JOINING_WORK = 4 };

typedef enum { PLAIN, MASKED, LOOSE } Latitude;

static bool is_own(Ir *ir, Node *each, Node *index) {
  return is_parallel(ir, &(Group){0}, each, index);
}

// Finds the largest parts of the term that have the row or the column, and gives the work of
// joining them. There must be one of each.
static double take_apart(Ir *ir, Node *term, Contraction *c) {
  bool has_column = mentions(ir, term, c->column), has_row = mentions(ir, term, c->row);
  if (has_column != has_row) {
    Node **operand = has_row ? &c->row_operand : &c->column_operand;
    bool is_new = *operand && *operand != term;
    *operand = term;
    return is_new ? MAX_JOINING_WORK + 1 : 0;
  }
  if (!has_row) return term->uses ? MAX_JOINING_WORK + 1 : 0;
  if (!has_trait(term, ELEMENTWISE) || term->depth > 64) return MAX_JOINING_WORK + 1;
  double work = operations_in(term) ? operations_in(term) : MAX_JOINING_WORK + 1;
  for (int n = 0; n < term->count && work <= MAX_JOINING_WORK; n++)
    if (!n || term->args[n] != term->args[n - 1]) work += take_apart(ir, term->args[n], c);
  return work;
}

static bool has_operands(Ir *ir, Contraction *c, bool is_loose) {
  Node *term = c->product;
  c->row_operand = c->column_operand = NULL;
  c->is_plain = true;
  if (term->op == OP_MUL && c->site.node->kind == COMBINE_SUM) {
    bool left = mentions(ir, term->args[0], c->column);
    c->column_operand = term->args[!left];
    c->row_operand = term->args[left];
    if (left != mentions(ir, term->args[1], c->column))
      return mentions(ir, c->row_operand, c->row) && !mentions(ir, c->column_operand, c->row);
    c->row_operand = c->column_operand = NULL;
  }
  c->is_plain = false;
  return is_loose && !(term->uses & USES_GUARD) && term->type == c->site.node->type &&
         type_bytes(term->type) >= 4 && take_apart(ir, term, c) <= MAX_JOINING_WORK &&
         c->row_operand && c->column_operand && c->row_operand->uses && c->column_operand->uses &&
         uses_any(c->row_operand, c->site.chain) && uses_any(c->column_operand, c->site.chain);
}

// Takes the innermost index that can be the row.
static bool find_row(Ir *ir, Node *each, Contraction *c, Latitude latitude) {
  Node *mask = mask_of(c);
  for (int n = c->site.around.count - 1; n >= 0; n--) {
    c->row = c->site.around.items[n];
    bool is_free = position_in(indices_of(each), c->row) < 0 || is_own(ir, each, c->row);
    if (mask && mentions(ir, mask, c->column) && mentions(ir, mask, c->row)) continue;
    if (is_free && guess_length(ir, c->row) >= MIN_SIDE && !depends_on(c->column, c->row) &&
        has_operands(ir, c, latitude == LOOSE))
      return true;
  }
  return false;
}

static Node *unmasked(Ir *ir, const FoldSite *site, const Node *column, Latitude latitude) {
  Node *term = site->operand;
  bool is_masked = latitude != PLAIN && site->node->kind == COMBINE_SUM && term->op == OP_SELECT &&
                   !term->args[0]->uses && term->args[2] == int_const(ir, term->type, 0) &&
                   (latitude == MASKED || !mentions(ir, term->args[0], column));
  return is_masked ? term->args[1] : term;
}

static bool find(Ir *ir, Node *each, Nodes columns, Latitude latitude, Contraction *c) {
  FoldSites sites = folds_in(ir, each);
  if (running_index(ir, each) || nodes_with_op(&ir->arena, each, OP_LOOP).count) return false;
  FOR_EACH (column, columns) {
    if (guess_length(ir, *column) < MIN_SIDE || !is_own(ir, each, *column)) continue;
    FOR_EACH (site, sites) {
      bool can_tile = site->node->op == OP_FOLD && site->node->kind < COMBINE_ARGMAX &&
                      !(site->operand->uses & USES_LOOP);
      FOR_EACH (index, site->chain) can_tile &= !lo_of(*index)->uses && !hi_of(*index)->uses;
      *c = (Contraction){
          .site = *site, .column = *column, .product = unmasked(ir, site, *column, latitude)};
      if (can_tile && find_row(ir, each, c, latitude)) return true;
    }
  }
  return false;
}

bool find_contraction(Ir *ir, Node *each, Nodes columns, Contraction *out) {
  return find(ir, each, columns, PLAIN, out);
}

bool find_masked_contraction(Ir *ir, Node *each, Nodes columns, Contraction *out) {
  return find(ir, each, columns, MASKED, out);
}

bool find_loose_contraction(Ir *ir, Node *each, Nodes columns, Contraction *out) {
  return find(ir, each, columns, LOOSE, out);
}
