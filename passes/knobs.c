#include "passes/knobs.h"

#include "passes/fingerprint.h"
#include "passes/statements.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int compare_moves(const Move *a, const Move *b) {
  int order = strcmp(a->knob, b->knob);
  return order ? order : (a->site > b->site) - (a->site < b->site);
}

const Move *find_move(Schedule schedule, const char *name, uint32_t site) {
  FOR_EACH (move, schedule)
    if (!compare_moves(move, &(Move){name, site, 0})) return move;
  return NULL;
}

Schedule with_move(Arena *arena, Schedule schedule, Move move) {
  Schedule out = {0};
  FOR_EACH (old, schedule)
    if (compare_moves(old, &move) < 0) PUSH(arena, out, *old);
  PUSH(arena, out, move);
  FOR_EACH (old, schedule)
    if (compare_moves(old, &move) > 0) PUSH(arena, out, *old);
  return out;
}

static int value_for(const Tuning *tuning, Move usual, Settables values) {
  const Move *forced = find_move(tuning->forced, usual.knob, usual.site);
  if (!forced) forced = find_move(tuning->forced, usual.knob, 0);
  for (int n = 0; forced && n < values.count; n++)
    if (values.items[n] == forced->value) return forced->value;
  if (!tuning->seed) return usual.value;
  uint64_t bits = hash_text(hash_mix(tuning->seed, usual.site), usual.knob, strlen(usual.knob));
  return values.items[hash_mix(bits, 1) % (uint64_t)values.count];
}

int knob(const Compilation *c, const char *name, Node *site, int usual, Settables values) {
  if (!c->tuning) return usual;
  Arena *arena = &c->kernel->ir->arena;
  Move move = {name, site ? (uint32_t)site_fingerprint(site) : 0, usual};
  move.value = value_for(c->tuning, move, values);
  values.items = arena_copy(arena, values.items, sizeof(int) * (size_t)values.count);
  const Node *tensor = site && site->op == OP_EACH ? tensor_of(first_write(site)) : site;
  PUSH(arena, c->tuning->met, (Knob){move, usual, values, tensor ? tensor->name : NULL});
  return move.value;
}

bool switch_knob(const Compilation *c, const char *name, Node *site, bool usual) {
  return knob(c, name, site, usual, ONE_OF(false, true));
}

Schedule moves_taken(Arena *arena, const Tuning *tuning) {
  Schedule taken = {0};
  FOR_EACH (met, tuning->met)
    if (met->move.value != met->usual) taken = with_move(arena, taken, met->move);
  return taken;
}

const char *spell_schedule(Arena *arena, Schedule schedule) {
  const char *text = "";
  FOR_EACH (move, schedule) {
    text = arena_printf(arena, "%s%s%s@%08" PRIx32 "=%d", text, *text ? " " : "", move->knob,
                        move->site, move->value);
  }
  return text;
}

bool parse_schedule(Arena *arena, const char *text, Schedule *schedule) {
  enum { MAX_MOVES = 1024 };
  *schedule = (Schedule){0};
  for (int count = 0; *text; count++) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (!length || text[length] != '@' || count == MAX_MOVES) return false;
    char *end;
    Move move = {arena_strndup(arena, text, length), (uint32_t)strtoul(text + length + 1, &end, 16),
                 0};
    if (*end != '=') return false;
    move.value = (int)strtol(end + 1, &end, 10);
    if (*end && *end != ' ') return false;
    *schedule = with_move(arena, *schedule, move);
    text = end + (*end == ' ');
  }
  return true;
}
