// Prints IR text. A first walk counts each node's uses and decides which nodes get a label: those
// with identity, shared ones, and enough others to keep lines shallow. The second walk prints each
// label's definition just before the first line that needs it.
#include "ir/print.h"

#include "ir/scalar.h"
#include "ir/syntax.h"
#include "support/map.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_INLINE_HEIGHT = 12 };

typedef struct {
  int uses;
  int height;        // of the node as nested in one line
  const char *label; // once its definition is printed
  int serial;        // of the label, from 1
} Entry;

typedef struct {
  FILE *out;
  Arena *arena;
  Map entries;    // by node id
  Map name_count; // by the hash of a name
  int labelled, numbered, indent;
  const char *path; // of the last location
} Printer;

static void print_operation(Printer *p, Node *node);
static void define(Printer *p, Node *node);

// ---- Labels -------------------------------------------------------------------------------------

static Entry *entry_of(Printer *p, const Node *node) {
  Entry *entry = map_get(&p->entries, node->id);
  if (!entry) map_put(&p->entries, node->id, entry = NEW(p->arena, Entry, 1));
  return entry;
}

// A shared block is printed at each of its uses, so its statements count each time.
static void count_uses(Printer *p, Node *node) {
  if (entry_of(p, node)->uses++ && node->op != OP_BLOCK) return;
  FOR_ARGS (arg, node, 0) count_uses(p, *arg);
}

static bool needs_label(Printer *p, Node *node) {
  if (node->op == OP_BLOCK) return false;
  if (!has_trait(node, PURE)) return true;
  if (!node->count) return false;
  Entry *entry = entry_of(p, node);
  if (!entry->height) {
    entry->height = 1;
    FOR_ARGS (arg, node, 0) {
      int below = needs_label(p, *arg) ? 0 : entry_of(p, *arg)->height;
      if (below >= entry->height) entry->height = below + 1;
    }
  }
  return entry->uses > 1 || entry->height >= MAX_INLINE_HEIGHT;
}

static bool name_fits_label(const Node *node) {
  if (!node->name || !*node->name || !label_gives_name(node)) return false;
  size_t length = 0;
  while (is_label_character(node->name[length])) length++;
  return !node->name[length] && name_length(node->name, length) == length;
}

static const char *new_label(Printer *p, Node *node) {
  entry_of(p, node)->serial = ++p->labelled;
  if (!name_fits_label(node)) return arena_printf(p->arena, "%d", p->numbered++);
  uint64_t key = hash_text(0, node->name, strlen(node->name));
  int64_t earlier = map_get_int(&p->name_count, key);
  map_put_int(&p->name_count, key, earlier + 1);
  return earlier ? arena_printf(p->arena, "%s.%" PRId64, node->name, earlier) : node->name;
}

// ---- Words --------------------------------------------------------------------------------------

static void start_line(Printer *p) { fprintf(p->out, "%*s", 2 * p->indent, ""); }

static void print_string(Printer *p, const char *text) {
  fputc('"', p->out);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (*c == '"' || *c == '\\') fputc('\\', p->out);
    fprintf(p->out, *c < ' ' ? "\\x%02x" : "%c", *c);
  }
  fputc('"', p->out);
}

static void print_location(Printer *p, Loc loc) {
  if (!loc.source) return;
  fputs(" @", p->out);
  if (!p->path || strcmp(p->path, loc.source->path) != 0) {
    print_string(p, p->path = loc.source->path);
    fputc(':', p->out);
  }
  fprintf(p->out, "%d:%d", loc.line, loc.column);
}

static void print_type(Printer *p, const Node *node, Type type, int lanes) {
  bool lanes_matter = node->type != T_VOID || node->op == OP_STORE || has_trait(node, PURE);
  bool other_lanes = node->lanes != lanes && lanes_matter;
  if (node->type == type && !other_lanes) return;
  fprintf(p->out, ":%s", node->type == T_VOID && type == T_VOID ? "" : type_name(node->type));
  if (other_lanes) fprintf(p->out, "x%d", node->lanes);
}

static void print_constant(Printer *p, const Node *node) {
  fputs(spell_constant(p->arena, node), p->out);
  uint64_t bits = (uint64_t)node->imm;
  if (is_float(node->type) && isnan(node->real) &&
      bits != scalar_to_bits(T_F64, (Scalar){.real = NAN}))
    fprintf(p->out, "<0x%" PRIx64 ">", bits);
  print_type(p, node, node->type == T_BOOL ? T_BOOL : T_I64, 1);
}

// ---- Nodes --------------------------------------------------------------------------------------

static void print_head(Printer *p, const Node *node) {
  const OpInfo *info = op_info(node->op);
  fputs(info->spelling, p->out);
  if (info->kinds && *info->kinds[node->kind]) fprintf(p->out, ".%s", info->kinds[node->kind]);
  bool is_position = node->op == OP_PARAM || node->op == OP_PICK || node->op == OP_EXTRACT;
  if (node->op == OP_WRITE && node->imm >= UNCHECKED && node->imm <= GUARDED)
    fprintf(p->out, ".%s", op_info(OP_READ)->kinds[node->imm]);
  else if (node->imm || is_position)
    fprintf(p->out, "<%" PRId64 ">", node->imm);
  bool converts = node->op == OP_CAST || node->op == OP_BITCAST;
  bool implies = node->count >= info->min_args && !converts;
  print_type(p, node, implies ? implied_type(node) : T_VOID, implied_lanes(node));
}

static void print_notes(Printer *p, const Node *node) {
  bool in_label = entry_of(p, node)->label && name_fits_label(node);
  if (node->name && !in_label) {
    fputc(' ', p->out);
    print_string(p, node->name);
  }
  print_location(p, node->loc);
}

// The builder sorts a commuting op's operands by age, which the text cannot keep: a labelled node
// is parsed before the line that uses it, and a leaf wherever it first appears. So they are printed
// in an order that asks their age only where parsing a kernel by itself keeps it.
static bool goes_before(Printer *p, Node *a, Node *b) {
  if (is_const(a) || is_const(b)) return !is_const(a);
  if (needs_label(p, a) != needs_label(p, b)) return needs_label(p, a);
  int serials[] = {entry_of(p, a)->serial, entry_of(p, b)->serial};
  if (serials[0] || serials[1]) return !serials[1] || (serials[0] && serials[0] < serials[1]);
  if (needs_label(p, a) || (a->count && b->count)) return a->id < b->id;
  if (a->count || b->count) return !a->count;
  return a->op != b->op ? a->op < b->op : a->imm < b->imm;
}

// The arguments in the order of the text, less those that it leaves out.
static Nodes written_args(Printer *p, const Node *node) {
  Nodes args = {0};
  if (has_trait(node, COMMUTES) && goes_before(p, node->args[1], node->args[0])) {
    PUSH(p->arena, args, node->args[1]);
    PUSH(p->arena, args, node->args[0]);
    return args;
  }
  int body = body_position(node->op), count = node->count;
  Node *last = count == 3 ? node->args[2] : NULL;
  if (last && node->op == OP_FOR && last->type == T_I64 && is_int(last, 1)) count--;
  if (last && node->op == OP_IF && last->op == OP_BLOCK && !last->count) count--;
  for (int n = 0; n < count; n++)
    if (n != body) PUSH(p->arena, args, node->args[n]);
  if (body >= 0 && body < count) PUSH(p->arena, args, node->args[body]);
  return args;
}

// Defines the labels of the arguments that come before the next block.
static void define_args(Printer *p, Nodes args, int first) {
  for (int n = first; n < args.count && args.items[n]->op != OP_BLOCK; n++)
    define(p, args.items[n]);
}

static void print_line(Printer *p, const char *prefix, Node *node, bool labelled) {
  Entry *entry = entry_of(p, node);
  if (!entry->label && node->op != OP_BLOCK) define_args(p, written_args(p, node), 0);
  start_line(p);
  fputs(prefix, p->out);
  if (labelled && !entry->label) {
    entry->label = new_label(p, node);
    fprintf(p->out, "%%%s = ", entry->label);
  } else if (entry->label) {
    fprintf(p->out, "%%%s\n", entry->label);
    return;
  }
  print_operation(p, node);
  fputc('\n', p->out);
}

static void define(Printer *p, Node *node) {
  if (entry_of(p, node)->label) return;
  if (needs_label(p, node))
    print_line(p, "", node, true);
  else if (node->op != OP_BLOCK)
    define_args(p, written_args(p, node), 0);
}

// Arguments that follow the block may use its values, so their labels are defined at its end.
static void print_block(Printer *p, Node *body, Nodes args, int following) {
  fputs("{\n", p->out);
  p->indent++;
  FOR_ARGS (line, body, 0) {
    bool labelled = (*line)->type != T_VOID || entry_of(p, *line)->uses > 1;
    print_line(p, "", *line, labelled && (*line)->op != OP_BLOCK);
  }
  define_args(p, args, following);
  p->indent--;
  start_line(p);
  fputc('}', p->out);
}

static void print_operand(Printer *p, Node *node) {
  const char *label = entry_of(p, node)->label;
  if (label)
    fprintf(p->out, "%%%s", label);
  else
    print_operation(p, node);
}

// Prints the arguments from `n` up to the next block, and returns the position after them.
static int print_operands(Printer *p, Nodes args, int n) {
  const char *separator = n ? " (" : "(";
  int first = n;
  for (; n < args.count && args.items[n]->op != OP_BLOCK; n++, separator = ", ") {
    fputs(separator, p->out);
    print_operand(p, args.items[n]);
  }
  if (n > first) fputc(')', p->out);
  return n;
}

static void print_operation(Printer *p, Node *node) {
  if (node->op == OP_CONST) {
    print_constant(p, node);
    return;
  }
  if (node->op == OP_BLOCK) {
    print_block(p, node, (Nodes){0}, 0);
    return;
  }
  Nodes args = written_args(p, node);
  print_head(p, node);
  int n = print_operands(p, args, 0);
  print_notes(p, node);
  for (; n < args.count; n = print_operands(p, args, n + 1)) {
    fputs(node->op == OP_IF && n == 2 ? " else " : " ", p->out);
    print_block(p, args.items[n], args, n + 1);
  }
}

// ---- Kernels ------------------------------------------------------------------------------------

static const char *spell_field(Printer *p, const MetaField *field, const Meta *meta) {
  const void *value = (const char *)meta + field->offset;
  switch (field->kind) {
  case FIELD_FLAG: return *(const bool *)value ? "true" : "false";
  case FIELD_REAL: return spell_real(p->arena, T_F64, *(const double *)value);
  case FIELD_INTEGER: return arena_printf(p->arena, "%" PRId64, *(const int64_t *)value);
  default: return *(const char *const *)value;
  }
}

static void print_meta(Printer *p, const Kernel *kernel) {
  Meta usual = default_meta(kernel->name);
  int printed = 0;
  for (const MetaField *field = META_FIELDS; field->name; field++) {
    const char *value = spell_field(p, field, &kernel->meta);
    if (!value || !strcmp(value, spell_field(p, field, &usual))) continue;
    fprintf(p->out, "%s%s = ", printed++ ? ", " : "  meta(", field->name);
    if (field->kind == FIELD_TEXT)
      print_string(p, value);
    else
      fputs(value, p->out);
  }
  if (printed) fputs(")\n", p->out);
  if (kernel->tolerance.given)
    fprintf(p->out, "  tolerance(%s, %s)\n", spell_real(p->arena, T_F64, kernel->tolerance.abs),
            spell_real(p->arena, T_F64, kernel->tolerance.rel));
}

static bool bindings_are_implied(Printer *p, const Kernel *kernel) {
  Kernel implied = with_implied_bindings(p->arena, kernel);
  if (implied.bindings.count != kernel->bindings.count) return false;
  for (int n = 0; n < kernel->bindings.count; n++) {
    Binding a = kernel->bindings.items[n], b = implied.bindings.items[n];
    if (a.param != b.param || a.axis != b.axis || a.size != b.size || a.offset != b.offset)
      return false;
  }
  return true;
}

static void print_signature(Printer *p, const Kernel *kernel) {
  FOR_EACH (size, kernel->sizes) {
    fprintf(p->out, "  size %%%s", entry_of(p, *size)->label = new_label(p, *size));
    print_notes(p, *size);
    fputc('\n', p->out);
  }
  FOR_EACH (param, kernel->params) print_line(p, "param ", *param, true);
  if (bindings_are_implied(p, kernel)) return;
  fputs("  bindings", p->out);
  FOR_EACH (b, kernel->bindings)
    fprintf(p->out, " (%d, %d, %d, %" PRId64 ")", b->param, b->axis, b->size, b->offset);
  fputc('\n', p->out);
}

static Printer new_printer(FILE *out, Arena *arena) {
  return (Printer){out, arena, .entries = {.arena = arena}, .name_count = {.arena = arena}};
}

void print_kernel(FILE *out, const Kernel *kernel) {
  Arena arena = {0};
  Printer p = new_printer(out, &arena);
  const struct {
    const char *prefix;
    Node *node;
  } roots[] = {{"prepare ", kernel->prepare}, {"body ", kernel->body}, {"shapes ", kernel->shapes}};
  FOR_EACH (param, kernel->params) count_uses(&p, *param);
  for (int n = 0; n < COUNT_OF(roots); n++)
    if (roots[n].node) count_uses(&p, roots[n].node);

  fprintf(out, "kernel @%s %s", kernel->name, level_name(kernel->level));
  print_location(&p, kernel->loc);
  fputs(" {\n", out);
  p.indent = 1;
  print_meta(&p, kernel);
  print_signature(&p, kernel);
  for (int n = 0; n < COUNT_OF(roots); n++)
    if (roots[n].node) print_line(&p, roots[n].prefix, roots[n].node, false);
  fputs("}\n", out);
  arena_free(&arena);
}

void print_node(FILE *out, Node *node) {
  Arena arena = {0};
  Printer p = new_printer(out, &arena);
  count_uses(&p, node);
  print_line(&p, "", node, has_trait(node, DECLARED));
  arena_free(&arena);
}
