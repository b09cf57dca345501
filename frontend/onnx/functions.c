// The functions that formulas use and the language lacks. A spec defines those that it calls, once
// for each type.
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <string.h>

// `$T` is the type, and `@name` another of these.
static const struct {
  const char *name, *text;
} FUNCTIONS[] = {
    {"from_end", "(at: i64, extent: i64) -> i64 = if at < 0 then at + extent else at"},
    {"quotient", "(a: $T, b: $T) -> $T = a / b + $T(a % b != 0 and (a < 0) != (b < 0))"},
    {"remainder", "(a: $T, b: $T) -> $T = a - @quotient(a, b) * b"},
    {"power", "(base: $T, exponent: i64) -> $T {\n"
              "  var result = $T(exponent >= 0 or abs(base) == 1)\n"
              "  var square = base\n"
              "  var bits = u64(abs(exponent))\n"
              "  while bits != 0 {\n"
              "    result = if (bits & 1) == 1 then result * square else result\n"
              "    square = square * square\n"
              "    bits = bits >> 1\n"
              "  }\n"
              "  return result\n}"},
    {"fmod", "(a: $T, b: $T) -> $T {\n"
             "  # Long division, in which every step is exact.\n"
             "  var rest = if abs(a) < inf and abs(b) > 0.0 then abs(a) else nan\n"
             "  var part = abs(b)\n"
             "  while part * 2.0 <= rest {\n"
             "    part = part * 2.0\n"
             "  }\n"
             "  while rest >= abs(b) {\n"
             "    rest = if rest >= part then rest - part else rest\n"
             "    part = part * 0.5\n"
             "  }\n"
             "  return if a < 0.0 then -rest else rest\n}"},
    {"log1p",
     "(x: $T) -> $T {\n"
     "  let u = 1.0 + x\n"
     "  return if u == 1.0 then x else if u > 2.0 then log(u) else log(u) * (x / (u - 1.0))"
     "\n}"},
    {"expm1", "(x: $T) -> $T {\n"
              "  let t = tanh(0.5 * x)\n"
              "  return if abs(x) < 0.5 then 2.0 * t / (1.0 - t) else exp(x) - 1.0\n}"},
    {"softplus", "(x: $T) -> $T = max(x, 0.0) + @log1p(exp(-abs(x)))"},
    {"cosh", "(x: $T) -> $T {\n"
             "  let e = exp(0.5 * abs(x))\n"
             "  return 0.5 * e * e + 0.5 / (e * e)\n}"},
    {"asinh", "(x: $T) -> $T {\n"
              "  let a = abs(x)\n"
              "  let y = if a > 1e9 then log(a) + 0.6931471805599453 else\n"
              "    @log1p(a + a * a / (1.0 + sqrt(1.0 + a * a)))\n"
              "  return if x < 0.0 then -y else y\n}"},
    {"acosh", "(x: $T) -> $T = if x < 1.0 then nan else\n"
              "  if x > 1e9 then log(x) + 0.6931471805599453 else\n"
              "  @log1p(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)))"},
    {"nearer_atan", "(t: $T, y: $T) -> $T = y + (t * cos(y) - sin(y)) / (cos(y) + t * sin(y))"},
    {"atan", "(x: $T) -> $T {\n"
             "  # The guess is within 0.005, and each step cubes the error.\n"
             "  let t = if abs(x) > 1.0 then 1.0 / abs(x) else abs(x)\n"
             "  let near = @nearer_atan(t, @nearer_atan(t, t / (1.0 + 0.28 * t * t)))\n"
             "  let y = if abs(x) > 1.0 then 1.5707963267948966 - near else near\n"
             "  return if x < 0.0 then -y else y\n}"},
    {"cubic", "(d: $T, a: $T) -> $T = if d >= 2.0 then 0.0 else\n"
              "  if d > 1.0 then a * (((d - 5.0) * d + 8.0) * d - 4.0) else\n"
              "  ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0"},
};

const char *expand_typed(const Step *s, const char **at, Type type) {
  const char *start = *at;
  if (!strncmp(start, "$T", 2)) {
    *at += 2;
    return type_name(type);
  }
  if (*start != '@') return NULL;
  do ++*at;
  while (isalnum((unsigned char)**at) || **at == '_');
  return use_function(s, text(s, "%.*s", (int)(*at - start - 1), start + 1), widened(type));
}

static const char *instantiate(const Step *s, const char *at, Type type) {
  const char *result = "";
  while (*at) {
    int plain = (int)strcspn(at, "$@");
    const char *piece = plain ? text(s, "%.*s", plain, at) : expand_typed(s, &at, type);
    at += plain;
    result = listed(s, result, "", piece);
  }
  return result;
}

const char *use_function(const Step *s, const char *name, Type type) {
  Importer *im = s->im;
  const char *key = text(s, "%s_%s", name, type_name(type));
  Function *function = find_named(&im->instances, key, strlen(key));
  if (function) return function->name;
  int row = 0;
  while (strcmp(FUNCTIONS[row].name, name) != 0)
    if (++row == COUNT_OF(FUNCTIONS)) bug("onnx", "there is no function '%s'", name);
  const char *body = instantiate(s, FUNCTIONS[row].text, type);
  function = NEW(im->arena, Function, 1);
  function->name =
      claim_name(im, type == T_F32 || type == T_I64 ? name : key, (Meaning){.function = function});
  function->text = text(s, "fn %s%s\n\n", function->name, body);
  put_named(&im->instances, key, function);
  PUSH(im->arena, im->functions, function);
  return function->name;
}
