// Writes LANE statements by hand, for the passes that wrap code around whole stages.
#ifndef KILN_PASSES_LANE_CODE_H
#define KILN_PASSES_LANE_CODE_H

#include "ir/node.h"

// A block under construction. Start one as `Code code = {ir};`.
typedef struct {
  Ir *ir;
  Nodes statements;
} Code;

static inline Node *code_add(Code *code, Node prototype) {
  Node *statement = make(code->ir, prototype);
  PUSH(&code->ir->arena, code->statements, statement);
  return statement;
}

static inline Node *code_block(Code code) { return block(code.ir, code.statements); }

static inline void code_if(Code *code, Node *condition, Code then) {
  code_add(code,
           (Node){.op = OP_IF, ARGS(condition, code_block(then), code_block((Code){then.ir}))});
}

static inline Node *code_get(Code *code, Node *variable) {
  return code_add(code, (Node){.op = OP_GET, .type = variable->type, ARGS(variable)});
}

static inline void code_set(Code *code, Node *variable, Node *value) {
  code_add(code, (Node){.op = OP_SET, ARGS(variable, value)});
}

static inline Node *code_variable(Code *code, Node *initial) {
  Node *variable = make(code->ir, (Node){.op = OP_VARIABLE, .type = initial->type, .lanes = 1});
  code_set(code, variable, initial);
  return variable;
}

static inline Node *code_load(Code *code, Type type, Access access, Node *base, Node *offset) {
  return code_add(code, (Node){.op = OP_LOAD,
                               .type = type,
                               .kind = (int)access,
                               .lanes = 1,
                               ARGS(base, offset, bool_const(code->ir, true))});
}

static inline void code_store(Code *code, Node *base, Node *offset, Node *value) {
  code_add(code, (Node){.op = OP_STORE, ARGS(base, offset, bool_const(code->ir, true), value)});
}

static inline Node *code_advance(Code *code, Order order, Node *counters, int which, Node *by) {
  return code_add(code, (Node){.op = OP_ADVANCE,
                               .type = T_U32,
                               .kind = (int)order,
                               ARGS(counters, index_const(code->ir, which), by)});
}

static inline Node *is_first_thread(Ir *ir, int64_t threads) {
  return binary_imm(ir, OP_EQ, make(ir, (Node){.op = OP_THREAD, .type = T_I64, .imm = threads}), 0);
}

#endif
