#include "frontend/lexer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *spelling;
  int precedence;
} TOKENS[] = {
#define TOKEN(id, spelling, precedence) {spelling, precedence},
#include "frontend/tokens.def"
#undef TOKEN
    [TOKEN_NAME] = {"a name", 0},   [TOKEN_INTEGER] = {"a number", 0},
    [TOKEN_REAL] = {"a number", 0}, [TOKEN_STRING] = {"a string", 0},
    [TOKEN_BAD] = {"bad text", 0},  [TOKEN_END] = {"the end of the text", 0},
};

// Operators of other languages, and what to write here.
static const struct {
  const char *spelling, *remedy;
} FOREIGN[] = {
    {"&&", "write 'and'"},
    {"||", "write 'or'"},
    {"!", "write 'not'"},
    {"?", "write 'if c then a else b'"},
    {"**", "write 'pow(x, y)'"},
    {"//", "a comment starts with '#', and '/' on integers already rounds down"},
    {"/*", "a comment starts with '#'"},
    {"-=", "write 'x += -e'"},
    {"*=", "write 'x = x * e'"},
    {"/=", "write 'x = x / e'"},
    {";", "a statement ends at the end of its line"},
};

#define DIGITS "0123456789"
static const char HEX_DIGITS[] = DIGITS "abcdef";

typedef struct {
  Arena *arena;
  Map *names;
  const char *at;
} Lexer;

const char *token_spelling(TokenKind kind) { return TOKENS[kind].spelling; }
int token_precedence(TokenKind kind) { return TOKENS[kind].precedence; }

static bool spells(const char *word, const char *text, size_t length) {
  return word[0] == text[0] && strncmp(word, text, length) == 0 && !word[length];
}

Name *intern_name(Map *names, const char *text, size_t length) {
  uint64_t hash = hash_text(0, text, length);
  Name *first = map_get(names, hash);
  for (Name *name = first; name; name = name->same_hash)
    if (spells(name->text, text, length)) return name;
  Name *name = NEW(names->arena, Name, 1);
  *name = (Name){.text = arena_strndup(names->arena, text, length), .same_hash = first};
  map_put(names, hash, name);
  return name;
}

static bool is_digit(char ch) { return ch >= '0' && ch <= '9'; }
static bool is_letter(char ch) { return ch == '_' || ((ch | 32) >= 'a' && (ch | 32) <= 'z'); }
static bool continues_character(char ch) { return (ch & 0xc0) == 0x80; }

static const char *skip_word(const char *at) {
  while (is_letter(*at) || is_digit(*at)) at++;
  return at;
}

static Token bad_token(const char *message, const char *remedy) {
  return (Token){.kind = TOKEN_BAD, .bad = {message, remedy}};
}

static Token word(Lexer *lexer) {
  const char *start = lexer->at;
  lexer->at = skip_word(start);
  size_t length = (size_t)(lexer->at - start);
  for (TokenKind kind = 0; kind < TOKEN_NAME; kind++)
    if (spells(TOKENS[kind].spelling, start, length)) return (Token){.kind = kind};
  return (Token){.kind = TOKEN_NAME, .name = intern_name(lexer->names, start, length)};
}

static Token integer(const char *start, const char *end, int base) {
  Token token = {.kind = TOKEN_INTEGER, .integer = 0};
  for (const char *at = start; at < end; at++) {
    int digit = (int)(strchr(HEX_DIGITS, *at | 32) - HEX_DIGITS);
    if (__builtin_mul_overflow(token.integer, base, &token.integer) ||
        __builtin_add_overflow(token.integer, digit, &token.integer))
      return bad_token("this integer needs more than 128 bits", "write it as a float, as in 1e40");
  }
  return token;
}

static Token real(Lexer *lexer, const char *start, const char *end) {
  double value = strtod(arena_strndup(lexer->arena, start, (size_t)(end - start)), NULL);
  if (isinf(value)) return bad_token("this number is too large for f64", "infinity is 'inf'");
  return (Token){.kind = TOKEN_REAL, .real = value};
}

static const char *skip_fraction_and_exponent(const char *at) {
  if (at[0] == '.' && at[1] != '.') at += 1 + strspn(at + 1, DIGITS);
  if ((*at | 32) != 'e') return at;
  const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
  return is_digit(*exponent) ? exponent + strspn(exponent, DIGITS) : at;
}

static Token number(Lexer *lexer) {
  const char *start = lexer->at;
  bool hex = start[0] == '0' && (start[1] | 32) == 'x';
  if (hex) start += 2;
  const char *whole = start + strspn(start, hex ? DIGITS "abcdefABCDEF" : DIGITS);
  const char *end = hex ? whole : skip_fraction_and_exponent(whole);
  lexer->at = skip_word(end);
  if (lexer->at != end || end == start)
    return bad_token("malformed number", "numbers look like 3, 0xff and 2.5e-3, with no suffix");
  return end == whole ? integer(start, end, hex ? 16 : 10) : real(lexer, start, end);
}

static Token string(Lexer *lexer) {
  static const char ESCAPES[] = "\"\\nt", MEANINGS[] = "\"\\\n\t";
  const char *start = lexer->at + 1, *end = start;
  while (*end && *end != '"' && *end != '\n')
    end += end[0] == '\\' && end[1] && end[1] != '\n' ? 2 : 1;
  lexer->at = end + (*end == '"');
  if (*end != '"') return bad_token("this string has no end", "close it with '\"' on this line");
  char *text = arena_alloc(lexer->arena, (size_t)(end - start) + 1), *out = text;
  for (const char *at = start; at < end; at++) {
    if (*at != '\\') {
      *out++ = *at;
      continue;
    }
    const char *escape = strchr(ESCAPES, *++at);
    if (!escape)
      return bad_token("unknown escape in this string", "the escapes are \\\", \\\\, \\n and \\t");
    *out++ = MEANINGS[escape - ESCAPES];
  }
  return (Token){.kind = TOKEN_STRING, .text = text};
}

// Of a character of UTF-8 that has several bytes.
static unsigned code_point(const char *start, int length) {
  unsigned code = *start & (0x7fU >> (length & 7));
  for (int n = 1; n < length; n++) code = code << 6 | (start[n] & 0x3fU);
  return code;
}

// Outside ASCII it also gives the code point, since a no-break space or a minus sign that was
// pasted looks like the right character.
static Token stray_character(Lexer *lexer) {
  const char *start = lexer->at++;
  while (continues_character(*lexer->at)) lexer->at++;
  int length = (int)(lexer->at - start);
  const char *message =
      (unsigned char)*start < ' ' || *start == 0x7f
          ? arena_printf(lexer->arena, "unexpected control character 0x%02x", *start)
          : arena_printf(lexer->arena, "unexpected character '%.*s'", length, start);
  if (length > 1)
    message = arena_printf(lexer->arena, "%s (U+%04X)", message, code_point(start, length));
  return bad_token(message, "names are made of ASCII letters, digits and '_'");
}

static Token punctuation(Lexer *lexer) {
  for (size_t length = lexer->at[1] ? 2 : 1; length > 0; length--) {
    for (TokenKind kind = 0; kind < TOKEN_NAME; kind++) {
      if (!spells(TOKENS[kind].spelling, lexer->at, length)) continue;
      lexer->at += length;
      return (Token){.kind = kind};
    }
    for (int n = 0; n < COUNT_OF(FOREIGN); n++) {
      if (!spells(FOREIGN[n].spelling, lexer->at, length)) continue;
      lexer->at += length;
      return bad_token(arena_printf(lexer->arena, "Kiln has no '%s'", FOREIGN[n].spelling),
                       FOREIGN[n].remedy);
    }
  }
  return stray_character(lexer);
}

static Token next_token(Lexer *lexer) {
  const char *at = lexer->at;
  if (!*at) return (Token){.kind = TOKEN_END};
  if (is_letter(*at)) return word(lexer);
  if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) return number(lexer);
  return *at == '"' ? string(lexer) : punctuation(lexer);
}

static void skip_blanks(Lexer *lexer, Loc *loc) {
  for (;; lexer->at++, loc->column++) {
    if (*lexer->at == '#') lexer->at += strcspn(lexer->at, "\n");
    if (!*lexer->at || !strchr(" \t\r\f\n", *lexer->at)) return;
    if (*lexer->at == '\n') *loc = (Loc){loc->source, loc->line + 1, 0};
  }
}

const Token *tokenize_source(Arena *arena, Map *names, const Source *source) {
  Lexer lexer = {arena, names, source->text};
  // Each token has a byte at least. Only the pages that are filled cost anything.
  Token *tokens = NEW(arena, Token, strlen(source->text) + 1), *next = tokens;
  Loc loc = {source, 1, 1};
  for (int last_line = 0;; last_line = loc.line) {
    skip_blanks(&lexer, &loc);
    const char *start = lexer.at;
    Token token = next_token(&lexer);
    token.loc = loc;
    token.starts_line = loc.line != last_line || token.kind == TOKEN_END;
    for (const char *at = start; at < lexer.at; at++) token.width += !continues_character(*at);
    loc.column += token.width;
    *next++ = token;
    if (token.kind == TOKEN_END) return tokens;
  }
}
