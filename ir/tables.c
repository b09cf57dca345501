// The facts of types.def and ops.def, as functions.
#include "ir/node.h"

#include <limits.h>

static const struct {
  const char *spelling;
  int bytes;
  TypeClass class;
} types[] = {
#define TYPE(id, spelling, bytes, class) {spelling, bytes, class},
#include "ir/types.def"
#undef TYPE
};

const char *type_name(Type type) { return types[type].spelling; }
int type_bytes(Type type) { return types[type].bytes; }
TypeClass type_class(Type type) { return types[type].class; }
bool is_float(Type type) { return type_class(type) == CLASS_FLOAT; }

bool is_integer(Type type) {
  return type_class(type) == CLASS_SIGNED || type_class(type) == CLASS_UNSIGNED;
}

Type unsigned_type(int bytes) {
  return bytes == 1 ? T_U8 : bytes == 2 ? T_U16 : bytes == 4 ? T_U32 : T_U64;
}

#define NO_KINDS NULL
static const char *const ROLES[] = {"temp",  "input", "resident", "inout", "result",
                                    "local", "host",  "prepared", "held",  NULL};
static const char *const STAGES[] = {"", "narrow", "resident", "compact", NULL};
static const char *const COMBINERS[] = {"set", "sum",    "prod",   "max",
                                        "min", "argmax", "argmin", NULL};
static const char *const SAFETIES[] = {"unchecked", "safe", "guarded", NULL};
static const char *const ACCESSES[] = {"plain", "readonly", "stream", NULL};
static const char *const ORDERS[] = {"relaxed", "acquire", "release", NULL};
static const char *const SPREADS[] = {"steps", "masked", "once", "balanced", "few", "matrix", NULL};
static const char *const INSTRUCTIONS[] = {
#define INSTRUCTION(id, spelling) spelling,
#include "ir/instructions.def"
#undef INSTRUCTION
    NULL};

enum {
  INDEX_ONLY = 1 << LEVEL_INDEX,
  TILE_ONLY = 1 << LEVEL_TILE,
  LANE_ONLY = 1 << LEVEL_LANE,
  INDEX_TILE = INDEX_ONLY | TILE_ONLY,
  TILE_LANE = TILE_ONLY | LANE_ONLY,
  ALL_LEVELS = INDEX_TILE | LANE_ONLY,
  ANY_ARITY = -1000,
};

#define LEAST(arity) ((arity) == ANY_ARITY ? 0 : (arity) < 0 ? -(arity) : (arity))
#define MOST(arity) ((arity) < 0 ? INT_MAX : (arity))

static const OpInfo ops[] = {
#define OP(id, spelling, arity, levels, traits, kinds)                                             \
  {spelling, LEAST(arity), MOST(arity), levels, traits, kinds},
#include "ir/ops.def"
#undef OP
};

const OpInfo *op_info(Op op) { return &ops[op]; }
