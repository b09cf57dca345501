// Translates a stage's routine into an entry point. Statements are emitted in order. A pure node is
// emitted at its first use and reused until the enclosing block ends, which keeps every use
// dominated by its definition.
#include "backends/spirv/emitter.h"
#include "ir/scalar.h"
#include "ir/walk.h"
#include "runtime/vulkan/shader_abi.h"

static void emit_statement(Emitter *e, Node *node);

// ---- Values ----

static Value define(Emitter *e, Node *node, Value value) {
  map_put(&e->values, node->id, arena_copy(e->arena, &value, sizeof value));
  PUSH(e->arena, e->scope, node);
  return value;
}

// Forgets the values defined since the scope had `count` nodes.
static void close_scope(Emitter *e, int count) {
  while (e->scope.count > count) map_put(&e->values, e->scope.items[--e->scope.count]->id, NULL);
}

static Value single(Emitter *e, Id id) {
  Value value = new_value(e, 1);
  value.ids[0] = id;
  return value;
}

static Id emit_constant(Emitter *e, Type type, Scalar value) {
  uint64_t bits = scalar_to_bits(type, value);
  if (!bits && (type == T_F32 || type == T_F64)) return emit_float_zero(e, type);
  return constant(e->module, type, bits);
}

static Value emit_elementwise(Emitter *e, Node *node) {
  Value args[MAX_OPERANDS];
  int lanes = 1;
  for (int i = 0; i < node->count; i++) {
    args[i] = value_of(e, node->args[i]);
    if (args[i].lanes > lanes) lanes = args[i].lanes;
  }
  Value result = new_value(e, lanes);
  for (int lane = 0; lane < lanes; lane++) {
    Id operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < node->count; i++)
      operands[i] = hide_operand(e, node, node->args[i], lane_of(args[i], lane));
    result.ids[lane] = hide_result(e, node, emit_arithmetic(e, node, operands));
  }
  return result;
}

static Id emit_lane(Emitter *e, Node *node, int lane) {
  switch (node->op) {
  case OP_IOTA: {
    Scalar number = is_float(node->type) ? (Scalar){.real = lane} : (Scalar){.imm = lane};
    return emit_constant(e, node->type, number);
  }
  case OP_VECTOR: return scalar_of(e, node->args[lane]);
  case OP_PERMUTE: return lane_of(value_of(e, node->args[0]), lane ^ (int)node->imm);
  case OP_MIX: {
    int number = (int)node->args[node->count - node->lanes + lane]->imm,
        each = node->args[0]->lanes;
    return lane_of(value_of(e, node->args[number / each]), number % each);
  }
  default: { // OP_OFFSET
    Id base = lane_of(value_of(e, node->args[0]), lane);
    Id bytes = lane_of(value_of(e, node->args[1]), lane);
    bytes = resize_integer(e, T_U64, node->args[1]->type, bytes);
    return emit(e, SpvOpIAdd, T_PTR, WORDS(base, bytes));
  }
  }
}

static Id emit_scalar(Emitter *e, Node *node) {
  Type type = node->type;
  switch (node->op) {
  case OP_CONST: return emit_constant(e, type, (Scalar){.imm = node->imm});
  case OP_PARAM: return emit_param(e, node);
  case OP_TASK: return resize_integer(e, type, T_U64, emit_task(e));
  case OP_WORKERS: return resize_integer(e, type, T_U32, load_axis(e, SpvBuiltInNumWorkgroups, 0));
  case OP_THREAD: return resize_integer(e, type, T_U32, emit_thread(e));
  case OP_SUBGROUP: return resize_integer(e, type, T_U32, emit_subgroup(e));
  case OP_VECTOR: return scalar_of(e, node->args[0]);
  case OP_EXTRACT: return lane_of(value_of(e, node->args[0]), (int)node->imm);
  case OP_ANY: return combine_lanes(e, SpvOpLogicalOr, value_of(e, node->args[0]));
  default: bug("spirv", "'%s' has no value here", op_info(node->op)->spelling);
  }
}

static Value emit_pure(Emitter *e, Node *node) {
  if (has_trait(node, ELEMENTWISE)) return emit_elementwise(e, node);
  bool by_lane = node->op == OP_IOTA || node->op == OP_PERMUTE || node->op == OP_OFFSET ||
                 node->op == OP_MIX || (node->op == OP_VECTOR && node->count > 1);
  if (!by_lane) return single(e, emit_scalar(e, node));
  Value value = new_value(e, node->lanes);
  for (int lane = 0; lane < value.lanes; lane++) value.ids[lane] = emit_lane(e, node, lane);
  return value;
}

Value value_of(Emitter *e, Node *node) {
  const Value *known = map_get(&e->values, node->id);
  return known ? *known : define(e, node, emit_pure(e, node));
}

Id scalar_of(Emitter *e, Node *node) { return value_of(e, node).ids[0]; }

// ---- Variables ----

static Value pointers_to(Emitter *e, const Node *variable) {
  const Value *known = map_get(&e->storage, variable->id);
  if (known) return *known;
  Module *m = e->module;
  Id type = pointer_type(m, SpvStorageClassFunction, type_id(m, variable->type));
  Value pointers = new_value(e, variable->lanes);
  for (int lane = 0; lane < pointers.lanes; lane++) {
    Id id = pointers.ids[lane] = new_id(m);
    append_instruction(m, &e->variables, SpvOpVariable, WORDS(type, id, SpvStorageClassFunction));
  }
  map_put(&e->storage, variable->id, arena_copy(e->arena, &pointers, sizeof pointers));
  return pointers;
}

static Value emit_get(Emitter *e, const Node *variable) {
  Value pointers = pointers_to(e, variable), value = new_value(e, pointers.lanes);
  for (int lane = 0; lane < value.lanes; lane++)
    value.ids[lane] = emit(e, SpvOpLoad, variable->type, WORDS(pointers.ids[lane]));
  return value;
}

void emit_set(Emitter *e, const Node *variable, Value value) {
  Value pointers = pointers_to(e, variable);
  for (int lane = 0; lane < pointers.lanes; lane++)
    emit_void(e, SpvOpStore, WORDS(pointers.ids[lane], lane_of(value, lane)));
}

// ---- Control flow ----

// Leaves the block's values in scope.
static void emit_statements(Emitter *e, Node *block) {
  if (block->op != OP_BLOCK)
    emit_statement(e, block);
  else
    FOR_ARGS (statement, block, 0) emit_statement(e, *statement);
}

static void emit_block(Emitter *e, Node *block) {
  int outer = e->scope.count;
  emit_statements(e, block);
  close_scope(e, outer);
}

static bool ever_touches_global(const Node *statement) {
  if (statement->op != OP_BLOCK && statement->op != OP_IF && statement->op != OP_FOR &&
      statement->op != OP_WHILE)
    return touches_global(statement);
  FOR_ARGS (arg, statement, 0)
    if (ever_touches_global(*arg)) return true;
  return false;
}

// An access late in one round of a loop comes before a barrier early in the next.
static void look_ahead(Emitter *e, const Node *loop) {
  if (e->has_barrier && !e->touched_global) e->touched_global = ever_touches_global(loop);
}

static void emit_for(Emitter *e, Node *node) {
  Node *index = node->args[0];
  Id from = scalar_of(e, index->args[0]);
  Id below = scalar_of(e, index->args[1]);
  Id step = scalar_of(e, node->args[2]);
  look_ahead(e, node);
  int outer = e->scope.count;
  Loop loop = begin_counting(e, index->type, from, below);
  define(e, index, single(e, loop.value));
  emit_statements(e, node->args[1]);
  end_counting(e, &loop, step);
  close_scope(e, outer);
}

// A thread leaves at the top of the next round, not straight after the head. Lavapipe 22.3 goes on
// recomputing the head's values for threads that have left, with zero for what they would load.
static void emit_while(Emitter *e, Node *node) {
  look_ahead(e, node);
  int outer = e->scope.count;
  Loop loop = begin_loop(e, T_BOOL, constant(e->module, T_BOOL, true));
  leave_unless(e, &loop, loop.value);
  emit_statements(e, node->args[0]);
  Id condition = scalar_of(e, node->args[1]);
  Branch branch = begin_then(e, condition);
  emit_statements(e, node->args[2]);
  end_branch(e, &branch);
  end_loop(e, &loop, SpvOpCopyObject, WORDS(condition));
  close_scope(e, outer);
}

static void emit_if(Emitter *e, Node *node) {
  Branch branch = begin_then(e, scalar_of(e, node->args[0]));
  emit_block(e, node->args[1]);
  begin_else(e, &branch);
  emit_block(e, node->args[2]);
  end_branch(e, &branch);
}

static void emit_statement(Emitter *e, Node *node) {
  switch (node->op) {
  case OP_BLOCK: emit_block(e, node); break;
  case OP_FOR: emit_for(e, node); break;
  case OP_WHILE: emit_while(e, node); break;
  case OP_IF: emit_if(e, node); break;
  case OP_GET: define(e, node, emit_get(e, node->args[0])); break;
  case OP_SET: emit_set(e, node->args[0], value_of(e, node->args[1])); break;
  case OP_LOAD: define(e, node, emit_load(e, node)); break;
  case OP_STORE: emit_store(e, node); break;
  case OP_ATOMIC: emit_atomic(e, node); break;
  case OP_EXCHANGE: define(e, node, single(e, emit_exchange(e, node))); break;
  case OP_ADVANCE:
  case OP_OBSERVE: define(e, node, single(e, emit_counter_access(e, node))); break;
  case OP_SHUFFLE: define(e, node, single(e, emit_shuffle(e, node))); break;
  case OP_BARRIER: emit_barrier(e, SpvScopeWorkgroup); break;
  case OP_INSTRUCTION: emit_matrix_instruction(e, node); break;
  case OP_FAULT: emit_fault(e, node); break;
  case OP_FAULTED: define(e, node, single(e, emit_faulted(e))); break;
  case OP_CLOCK: define(e, node, single(e, emit_clock(e))); break;
  case OP_PREFETCH: break; // Vulkan has no such hint
  default: bug("spirv", "'%s' is not a statement of a stage", op_info(node->op)->spelling);
  }
}

// ---- The entry point ----

static void survey(Emitter *e) {
  Nodes nodes = all_nodes(e->arena, e->routine);
  FOR_EACH (node, nodes) {
    e->has_barrier |= (*node)->op == OP_BARRIER;
    e->has_matrices |= (*node)->op == OP_INSTRUCTION;
    e->uses_subgroups |=
        (*node)->op == OP_SHUFFLE || (*node)->op == OP_SUBGROUP || (*node)->op == OP_INSTRUCTION;
  }
  if (e->uses_subgroups) e->module->needs |= KILN_NEEDS_SUBGROUPS;
  declare_shared(e, nodes);
}

static Id add_function(Emitter *e, Id first_label) {
  Module *m = e->module;
  Id nothing = type_id(m, T_VOID);
  Id type = plain_type(m, SpvOpTypeFunction, WORDS(nothing));
  Id function = new_id(m);
  Words *out = &m->sections[SECTION_FUNCTIONS];
  append_instruction(m, out, SpvOpFunction, WORDS(nothing, function, 0, type));
  append_instruction(m, out, SpvOpLabel, WORDS(first_label));
  append_words(m, out, e->variables);
  append_words(m, out, e->code);
  append_instruction(m, out, SpvOpReturn, NO_WORDS);
  append_instruction(m, out, SpvOpFunctionEnd, NO_WORDS);
  return function;
}

static void add_entry_point(Emitter *e, Id function, const char *name) {
  static const struct {
    unsigned need;
    uint32_t bits;
  } floats[] = {{KILN_NEEDS_FLOAT16, 16}, {KILN_NEEDS_FLOAT32, 32}, {KILN_NEEDS_FLOAT64, 64}};

  Module *m = e->module;
  Words entry = {0};
  append_words(m, &entry, WORDS(SpvExecutionModelGLCompute, function));
  append_text(m, &entry, name);
  append_words(m, &entry, e->interface);
  add_to_section(m, SECTION_ENTRIES, SpvOpEntryPoint, entry);
  add_name(m, function, name);
  add_to_section(m, SECTION_MODES, SpvOpExecutionMode,
                 WORDS(function, SpvExecutionModeLocalSize, group_width(e), 1, 1));
  for (int i = 0; i < COUNT_OF(floats); i++) {
    if (!(m->needs & floats[i].need)) continue;
    add_to_section(m, SECTION_MODES, SpvOpExecutionMode,
                   WORDS(function, SpvExecutionModeSignedZeroInfNanPreserve, floats[i].bits));
    add_to_section(m, SECTION_MODES, SpvOpExecutionMode,
                   WORDS(function, SpvExecutionModeRoundingModeRTE, floats[i].bits));
  }
}

SpirvModule emit_stage(Module *module, Node *routine, const char *name, const Map *sites) {
  Arena *arena = module->arena;
  Id first_label = new_id(module);
  Emitter e = {
      .module = module, .arena = arena, .routine = routine, .sites = sites, .label = first_label};
  e.values.arena = e.storage.arena = e.builtins.arena = arena;
  module->needs = 0;
  survey(&e);
  bool has_spare = group_width(&e) > routine->imm;
  Branch branch = has_spare ? begin_then(&e, emit_is_thread(&e)) : (Branch){0};
  emit_block(&e, routine->args[0]);
  if (has_spare) end_branch(&e, &branch);
  if (e.has_loop) emit_loop_probe(&e);
  add_entry_point(&e, add_function(&e, first_label), name);
  module->all_needs |= module->needs;
  return (SpirvModule){.name = name,
                       .arg_count = e.arg_count,
                       .threads = (int32_t)routine->imm,
                       .shared_bytes = e.shared_bytes,
                       .needs = (int32_t)module->needs};
}
