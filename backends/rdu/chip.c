// Reads and checks chip files, and lays their units out on the grid.
#include "backends/rdu/chip.h"

#include "support/json_file.h"
#include <ctype.h>
#include <string.h>
#include <unistd.h>

enum { CHIP_VERSION = 1 };

static const struct {
  const char *name;
  size_t offset;
  int least, most;
  unsigned use;
} FIGURES[] = {
#define FIGURE(name, least, most, use) {#name, offsetof(Chip, name), least, most, use},
#include "backends/rdu/chip.def"
#undef FIGURE
};

static const struct {
  const char *name, *text;
} BUILT_IN[] = {
#include "chips.inc"
};

static const char *const GRADES[] = {"published", "derived", "assumed"};

typedef struct {
  Arena *arena;
  Diags *diags;
  Loc file;
  Chip *chip;
} Reader;

#define REFUSE(r, ...) (diag_error((r)->diags, (r)->file, __VA_ARGS__), false)

static int figure_of(const Chip *chip, int figure) {
  return *(const int *)((const char *)chip + FIGURES[figure].offset);
}

static json_t *built_in(const char *name) {
  for (int n = 0; name && n < COUNT_OF(BUILT_IN); n++)
    if (!strcmp(BUILT_IN[n].name, name)) return json_loads(BUILT_IN[n].text, 0, NULL);
  return NULL;
}

static void note_built_in(const Reader *r) {
  const char *names = BUILT_IN[0].name;
  for (int n = 1; n < COUNT_OF(BUILT_IN); n++)
    names = arena_printf(r->arena, "%s, %s", names, BUILT_IN[n].name);
  diag_note(r->diags, (Loc){0}, "the built-in chips are %s; --chip also takes a chip file", names);
}

// A bare number is an assumed figure.
static bool read_figure(const Reader *r, int figure, json_t *entry) {
  const char *name = FIGURES[figure].name, *grade = "assumed", *note;
  json_t *value = entry;
  if (json_is_object(entry) &&
      json_unpack(entry, "{s:o, s:s, s?s !}", "value", &value, "grade", &grade, "note", &note))
    return REFUSE(
        r, "'%s' must be a number, or have a \"value\", a \"grade\" and perhaps a \"note\"", name);
  double number = json_number_value(value);
  if (!json_is_number(value) || number != floor(number) || number < FIGURES[figure].least ||
      number > FIGURES[figure].most)
    return REFUSE(r, "'%s' must be a whole number from %d to %d", name, FIGURES[figure].least,
                  FIGURES[figure].most);
  *(int *)((char *)r->chip + FIGURES[figure].offset) = (int)number;
  for (Grade known = 0; known < GRADE_COUNT; known++) {
    r->chip->grades[figure] = known;
    if (!strcmp(grade, GRADES[known])) return true;
  }
  return REFUSE(r, "the grade of '%s' must be published, derived or assumed, not '%s'", name,
                grade);
}

static bool check_names(const Reader *r, json_t *figures) {
  const char *key;
  json_t *entry;
  json_object_foreach(figures, key, entry) {
    const char *names = "";
    int n = 0;
    for (; n < FIGURE_COUNT && strcmp(key, FIGURES[n].name) != 0; n++)
      names = arena_printf(r->arena, "%s %s", names, FIGURES[n].name);
    if (n < FIGURE_COUNT) continue;
    diag_error(r->diags, r->file, "a chip has no figure '%s'", key);
    diag_note(r->diags, (Loc){0}, "the figures are:%s", names);
    return false;
  }
  return true;
}

static bool is_one_line(const char *text) {
  for (const char *c = text; *c; c++)
    if (iscntrl((unsigned char)*c)) return false;
  return *text;
}

static bool read_chip(const Reader *r, json_t *file) {
  int version;
  const char *name, *source = "", *base = NULL;
  json_t *figures;
  json_error_t error;
  // A later version may have any other members.
  if (!json_unpack(file, "{s:i}", "schema_version", &version) && version != CHIP_VERSION)
    return REFUSE(r, "its schema_version is %d, but this Kiln reads %d", version, CHIP_VERSION);
  if (json_unpack_ex(file, &error, 0, "{s:i, s:s, s?s, s?s, s:o !}", "schema_version", &version,
                     "name", &name, "source", &source, "base", &base, "figures", &figures)) {
    diag_error(r->diags, r->file, "this is not a chip file: %s", error.text);
    diag_note(r->diags, (Loc){0}, "the smallest one is %s",
              "{\"schema_version\": 1, \"name\": \"mine\", \"base\": \"plasticine\", "
              "\"figures\": {\"lanes\": 32}}");
    return false;
  }
  if (!is_one_line(name)) return REFUSE(r, "\"name\" must be one line of printable text");
  if (!json_is_object(figures)) return REFUSE(r, "\"figures\" must be an object");
  if (base) {
    json_t *inherited = built_in(base);
    if (!inherited) {
      diag_error(r->diags, r->file, "its base, '%s', is not a built-in chip", base);
      note_built_in(r);
      return false;
    }
    json_object_update_missing(figures, json_object_get(inherited, "figures"));
    json_decref(inherited);
  }
  r->chip->name = arena_printf(r->arena, "%s", name);
  r->chip->source = arena_printf(r->arena, "%s", source);
  if (!check_names(r, figures)) return false;
  for (int n = 0; n < FIGURE_COUNT; n++) {
    json_t *entry = json_object_get(figures, FIGURES[n].name);
    if (!entry)
      return REFUSE(r, "the figure '%s' is missing: give it, or a \"base\" chip to take it from",
                    FIGURES[n].name);
    if (!read_figure(r, n, entry)) return false;
  }
  return true;
}

static bool check_together(const Reader *r) {
  const Chip *c = r->chip;
  if (c->pcus + c->pmus != c->columns * c->rows)
    return REFUSE(r, "pcus + pmus is %d, but must equal columns x rows, which is %d",
                  c->pcus + c->pmus, c->columns * c->rows);
  if (c->ags > 2 * (c->columns + c->rows))
    return REFUSE(r, "ags is %d, but the edge of the mesh has room for %d", c->ags,
                  2 * (c->columns + c->rows));
  if (!c->systolic_rows != !c->systolic_columns)
    return REFUSE(r, "systolic_rows and systolic_columns must both be 0, or neither");
  return true;
}

// The sites around the mesh, clockwise from the top left.
static int ring_site(const Chip *c, int n) {
  if (n < c->columns) return site_at(c, n, -1);
  n -= c->columns;
  if (n < c->rows) return site_at(c, c->columns, n);
  n -= c->rows;
  if (n < c->columns) return site_at(c, c->columns - 1 - n, c->rows);
  return site_at(c, -1, c->rows - 1 - (n - c->columns));
}

// Spreads the PCUs evenly, staggering the rows: equal numbers make a checkerboard.
static void lay_out(Arena *arena, Chip *c) {
  c->width = c->columns + 2;
  c->sites = c->width * (c->rows + 2);
  c->kinds = NEW(arena, UnitKind, c->sites);
  for (int site = 0; site < c->sites; site++) c->kinds[site] = UNIT_NONE;
  int units = c->pcus + c->pmus, ring = 2 * (c->columns + c->rows);
  int stagger = c->columns * c->pcus % units == 0;
  for (int y = 0; y < c->rows; y++)
    for (int x = 0; x < c->columns; x++) {
      int n = y * c->columns + (x + y * stagger) % c->columns;
      c->kinds[site_at(c, x, y)] = n * c->pcus % units < c->pcus ? UNIT_PCU : UNIT_PMU;
    }
  for (int n = 0; n < c->ags; n++) c->kinds[ring_site(c, n * ring / c->ags)] = UNIT_AG;
}

bool load_chip(Arena *arena, const char *name, Diags *diags, Chip *chip) {
  Reader r = {arena, diags, {&(Source){name}}, chip};
  json_t *file = built_in(name);
  if (!file && !strpbrk(name, "./") && access(name, F_OK)) {
    diag_error(diags, (Loc){0}, "there is no chip '%s'", name);
    note_built_in(&r);
    return false;
  }
  if (!file) file = read_json_file(name, diags);
  bool ok = file && read_chip(&r, file) && check_together(&r);
  json_decref(file);
  if (ok) lay_out(arena, chip);
  return ok;
}

json_t *figures_json(const Chip *chip) {
  json_t *figures = json_object();
  for (int n = 0; n < FIGURE_COUNT; n++)
    json_object_set_new(
        figures, FIGURES[n].name,
        json_pack("{s:i, s:s}", "value", figure_of(chip, n), "grade", GRADES[chip->grades[n]]));
  return figures;
}

json_t *assumed_figures_json(const Chip *chip, unsigned uses) {
  json_t *names = json_array();
  for (int n = 0; n < FIGURE_COUNT; n++)
    if (chip->grades[n] == GRADE_ASSUMED && FIGURES[n].use & uses)
      json_array_append_new(names, json_string(FIGURES[n].name));
  return names;
}
