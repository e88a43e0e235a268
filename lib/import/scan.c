#include "import/scan.h"

#include <assert.h>
#include <ctype.h>

#include "import/limits.h"
#include "import/scanner.h"
#include "import/spellings.h"

// MLIR takes a NUL for a blank, but no text has this many in a row.
enum { MAX_NULS = 4096 };

typedef enum { OTHER_ELEMENT, INDEX_ELEMENT, FLOAT_ELEMENT } ElementKind;

static bool is_word_character(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
         (c >= 'A' && c <= 'Z') || c == '_' || c == '.' || c == '$';
}

// Whether the token before starts with this.
static bool follows(const Scanner* s, char first) {
  return s->scan.last_token.data && *s->scan.last_token.data == first;
}

static void refuse(Scanner* s, const char* problem) {
  s->scan.problem = problem;
  s->stopped = true;
}

// Keeps the spans in order and apart. One that encloses others takes their
// place, and one that starts inside another is dropped.
static bool push_span(Scanner* s, Span span) {
  int count = s->scan.spans.count;
  const Span* spans = s->scan.spans.items;
  while (count > 0 && span.kind != RESPELLING &&
         spans[count - 1].text.data >= span.text.data) {
    count--;
  }
  if (count > 0 && spans[count - 1].text.data + spans[count - 1].text.length >
                       span.text.data) {
    return false;
  }
  s->scan.spans.count = count;
  PUSH(s->scan.spans, span);
  return true;
}

static void add_span(Scanner* s, SpanKind kind, const char* start,
                     const char* end) {
  push_span(s, (Span){kind, {start, end - start}, NULL});
}

bool respell(Scanner* s, MlirStringRef text, const char* replacement) {
  return push_span(s, (Span){RESPELLING, text, replacement});
}

// IREE dumps a dispatch inside ops that describe a target and a launch. Only
// the module within them is kept.
static void unwrap_executable(Scanner* s, MlirStringRef word) {
  if (s->depth == 0 && string_is(word, "hal.executable")) {
    s->wrapper_start = word.data;
  } else if (s->wrapper_start &&
             (string_is(word, "builtin.module") || string_is(word, "module"))) {
    add_span(s, DECORATION, s->wrapper_start, word.data);
    s->wrapper_start = NULL;
    s->wrapper_depth = s->depth;
  }
}

// Attributes and resources may have the names of ops.
static bool may_name_op(const Scanner* s, const char* next) {
  next += strspn(next, " \t\r\n");
  return (s->depth == 0 || s->scan.open[s->depth - 1] == '{') &&
         !(*next && strchr("=,:}", *next));
}

// What is left of a word such as 4x8xf32 without its extents.
static MlirStringRef without_extents(MlirStringRef word) {
  size_t length = strspn(word.data, "0123456789x");
  return mlirStringRefCreate(word.data + length, word.length - length);
}

static bool is_float_name(MlirStringRef word) {
  size_t letters = *word.data == 'b' ? 2 : 1;
  return word.length > letters && word.data[letters - 1] == 'f' &&
         strspn(word.data + letters, "0123456789") == word.length - letters;
}

// The element type in the word that ends a tensor's type, such as 4xf32, seen
// through any alias.
static ElementKind element_kind(Scanner* s, MlirStringRef word) {
  const MapItem* found = word.data[0] == '!'
                             ? map_find(&s->alias_elements,
                                        mlirIdentifierGet(s->context, word).ptr)
                             : NULL;
  MlirStringRef name = without_extents(word);
  ElementKind kind = found                      ? (ElementKind)found->number
                     : string_is(name, "index") ? INDEX_ELEMENT
                     : is_float_name(name)      ? FLOAT_ELEMENT
                                                : OTHER_ELEMENT;
  if (s->alias_being_defined && (found || is_word_character(word.data[0]))) {
    map_insert(&s->alias_elements, s->alias_being_defined)->number = kind;
  }
  return kind;
}

// Upstream's parser builds the body of these ops, and crashes where that would
// multiply indices or make floats of them.
static void check_batch_types(Scanner* s, MlirStringRef word) {
  ElementKind element = element_kind(s, word);
  if (s->batch_part == BATCH_INPUTS) {
    s->has_index_input |= element == INDEX_ELEMENT;
    if (string_is(word, "outs")) s->batch_part = BATCH_OUTPUT;
  } else if (s->batch_part == BATCH_OUTPUT &&
             strchr("0123456789x!", *word.data) &&
             without_extents(word).length > 0) {
    s->batch_part = NO_BATCH;
    if (element == INDEX_ELEMENT ||
        (element == FLOAT_ELEMENT && s->has_index_input)) {
      refuse(s, "a batch matmul cannot take index here; cast it to i64 first");
    }
  }
}

static void see_name(Scanner* s, MlirStringRef word, const char* next) {
  if (s->depth == 0 && (memchr(word.data, '.', word.length) ||
                        string_is(word, "module") || string_is(word, "func"))) {
    s->alias_being_defined = NULL;  // An op has started on its line.
  }
  unwrap_executable(s, word);
  const char* problem = outdated_syntax(word, next);
  if (problem) refuse(s, problem);
  s->lacks_output_shape &= !string_is(word, "output_shape");
  if (!may_name_op(s, next)) return;
  if (starts_with(word.data, "linalg.batch_") &&
      memmem(word.data, word.length, "matmul", strlen("matmul"))) {
    s->batch_part = BATCH_INPUTS;
    s->has_index_input = false;
  }
  const char* now = current_spelling(s->context, word, next, s->follows_result);
  if (now) respell(s, word, now);
  if (string_is(now ? string_ref(now) : word, "tensor.expand_shape")) {
    s->lacks_output_shape = true;
    s->expand_depth = s->depth;
  }
}

// The shape is left empty here, and taken from the result's type later.
static void supply_output_shape(Scanner* s, const char* at) {
  if (!s->lacks_output_shape || s->depth != s->expand_depth) return;
  s->lacks_output_shape = false;
  if (!s->location_start) {
    respell(s, mlirStringRefCreate(at, 0), " output_shape [] ");
  }
}

static void reach_depth(Scanner* s, int64_t depth) {
  static_assert(MAX_NESTING == 500, "the message states the limit");
  if (depth > MAX_NESTING) refuse(s, "the text nests more than 500 deep");
  if (s->alias_being_defined) {
    MapItem* deepest = map_insert(&s->alias_depths, s->alias_being_defined);
    deepest->number = max64(deepest->number, depth);
  }
}

static void open_bracket(Scanner* s, char bracket) {
  reach_depth(s, s->depth + 1);
  if (s->stopped) return;
  s->scan.open[s->depth++] = bracket;
  s->has_seen_region |= bracket == '{' && !s->alias_being_defined;
}

static void close_bracket(Scanner* s, char opener, const char* after) {
  // A '<' that was never closed was a comparison.
  while (s->depth > 0 && s->scan.open[s->depth - 1] == '<') s->depth--;
  s->stopped = s->depth <= 0 || s->scan.open[s->depth - 1] != opener;
  if (s->stopped) return;
  s->depth--;
  if (s->depth == 0) s->wrapper_start = NULL;
  if (s->depth < s->wrapper_depth) {
    s->wrapper_depth = s->depth;
    if (!s->location_start) add_span(s, DECORATION, after - 1, after);
  }
  if (s->location_start && s->depth == s->location_depth) {
    add_span(s, LOCATION, s->location_start, after);
    s->location_start = NULL;
  }
}

static void add_alias_parts(Scanner* s, const void* used) {
  static_assert(MAX_PARTS == 1000000, "the message states the limit");
  const MapItem* inner = map_find(&s->alias_parts, used);
  int64_t added = 1 + (inner ? inner->number : 0);
  MapItem* total = map_insert(&s->alias_parts, s->alias_being_defined);
  total->number += added;
  if (total->number > MAX_PARTS) {
    refuse(s, "an alias expands to more than 1000000 parts");
  }
}

// For %x#N, MLIR's parser makes room for N values before it knows of any.
static void see_result_number(Scanner* s, MlirStringRef word) {
  if (strtoull(word.data + 1, NULL, 10) >= MAX_PARTS) {
    refuse(s, "a result's number is 1000000 or more");
  }
}

static void see_alias(Scanner* s, MlirStringRef name, const char* next) {
  const void* key = mlirIdentifierGet(s->context, name).ptr;
  const MapItem* depth = map_find(&s->alias_depths, key);
  if (s->depth == 0 && *next == '=') {
    s->alias_being_defined = key;
    return;
  }
  if (depth) reach_depth(s, s->depth + depth->number);
  if (s->alias_being_defined) add_alias_parts(s, key);
}

// MLIR's lexer reads the rest of a shape again for each of its extents.
static void count_extents(Scanner* s, MlirStringRef word) {
  static_assert(MAX_PARSED_RANK == 256, "the message states the limit");
  if (s->depth <= 0 || s->scan.open[s->depth - 1] != '<') return;
  const char* end = without_extents(word).data;
  for (const char* at = word.data; at < end; at++) s->extents += *at == 'x';
  if (s->extents > MAX_PARSED_RANK)
    refuse(s, "a type has more than 256 dimensions");
}

static void see_word(Scanner* s, MlirStringRef word) {
  const char* after = word.data + word.length;
  check_batch_types(s, word);
  count_extents(s, word);
  if (word.data[0] <= '9' && word.data[0] >= '0') return;
  const char* next = after + strspn(after, " \t");
  if (word.data[0] == '#' && isdigit((unsigned char)word.data[1]) &&
      follows(s, '%')) {
    see_result_number(s, word);
  } else if (word.data[0] == '#' || word.data[0] == '!') {
    see_alias(s, word, next);
  } else if (string_is(word, "loc") && *next == '(') {
    if (s->location_start || s->alias_being_defined) return;
    s->location_start = word.data;
    s->location_depth = s->depth;
  } else if (string_is(word, "mod") || string_is(word, "floordiv") ||
             string_is(word, "ceildiv")) {
    reach_depth(s, ++s->operators);
  } else if (!s->location_start && isalpha((unsigned char)word.data[0])) {
    see_name(s, word, next);
  }
}

static void see_punctuation(Scanner* s, const char* at) {
  if (*at == ':' || *at == '{') supply_output_shape(s, at);
  if (*at == '<' || *at == ',') s->extents = 0;
  switch (*at) {
    case '(':
    case '[':
    case '{':
    case '<':
      open_bracket(s, *at);
      break;
    case ')':
      close_bracket(s, '(', at + 1);
      break;
    case ']':
      close_bracket(s, '[', at + 1);
      break;
    case '}':
      close_bracket(s, '{', at + 1);
      break;
    case '>':
      s->depth -= s->depth > 0 && s->scan.open[s->depth - 1] == '<';
      break;
    case '+':
    case '-':
    case '*':
      reach_depth(s, ++s->operators);
      break;
    case ',':
    case ':':
    case '=':
      s->operators = 0;
      break;
    case '\033':
      refuse(s, "the text holds terminal colour codes; save it without them");
      break;
    default:
      if ((unsigned char)*at < 0x80) break;
      refuse(s,
             "a character that is not ASCII is outside any string; copying "
             "from a web page can bring in no-break spaces and curly quotes");
  }
}

static const char* skip_nuls(Scanner* s, const char* at) {
  const char* after = at;
  while (after < s->end && !*after && after - at < MAX_NULS) after++;
  if (after - at == MAX_NULS) {
    s->scan.last_token = mlirStringRefCreate(at, 1);
    refuse(s,
           "the file holds binary data; it is neither MLIR text nor bytecode");
  }
  return after;
}

// Hex weights are most of a large file, and strcspn crosses them quickly.
static const char* skip_string(Scanner* s, const char* at) {
  for (at++; at < s->end && !s->stopped;) {
    at += strcspn(at, "\"\\\n");
    if (*at == '"') return at + 1;
    if (*at == '\n') {
      s->stopped = true;
      return at;
    }
    // No escape hides the end of a line or of the text.
    at = *at ? at + 1 + (at[1] && at[1] != '\n') : skip_nuls(s, at);
  }
  return at;
}

// Returns the end of the token that starts at `at`.
static const char* scan_token(Scanner* s, const char* at) {
  const char* after = at + 1;
  if (s->in_second_dump) {
    refuse(s,
           "the file holds several IR dumps, and another starts here; keep "
           "only one");
  } else if (*at == '"') {
    s->scan.has_mps_ops |=
        starts_with(after, "mps.") || starts_with(after, "mpsx.");
    after = skip_string(s, at);
    if (s->depth == 0 && *after == '(') s->alias_being_defined = NULL;
    bool is_symbol =
        s->scan.last_token.length == 1 && *s->scan.last_token.data == '@';
    const char* now =
        !s->stopped && *after == '(' && !is_symbol && may_name_op(s, after)
            ? current_generic_name(mlirStringRefCreate(at + 1, after - at - 2))
            : NULL;
    if (now) respell(s, mlirStringRefCreate(at + 1, after - at - 2), now);
  } else if (is_word_character(*at) || *at == '%' || *at == '#' || *at == '!' ||
             *at == '^' || *at == '@') {
    bool takes_dashes = strchr("%^#!", *at) && !isdigit((unsigned char)*after);
    while (is_word_character(*after) || (takes_dashes && *after == '-')) {
      after++;
    }
    see_word(s, mlirStringRefCreate(at, after - at));
  } else if (s->scan.has_mps_ops && !s->location_start &&
             starts_with(at, "<{") &&
             starts_with(at + 2 + strspn(at + 2, " "), "}>")) {
    // MLIR refuses even empty properties on an op that declares none.
    after = strchr(at, '>') + 1;
    add_span(s, DECORATION, at, after);
  } else if (*at == '-' && *after == '>') {
    after++;
  } else {
    see_punctuation(s, at);
  }
  see_resources(s, mlirStringRefCreate(at, after - at));
  s->follows_result = *at == '=' && follows(s, '%');
  s->scan.last_token = mlirStringRefCreate(at, after - at);
  return after;
}

static const char* skip_line(Scanner* s, const char* at) {
  const char* after = at + strcspn(at, "\r\n");
  while (after < s->end && !*after && !s->stopped) {
    after = skip_nuls(s, after);
    after += strcspn(after, "\r\n");
  }
  static const char banner[] = "IR Dump ";
  if (s->has_seen_region && memmem(at, after - at, banner, strlen(banner))) {
    s->in_second_dump = true;
  }
  if (*at != '/') add_span(s, DECORATION, at, after);
  return after;
}

Scan scan_text(MlirContext context, MlirStringRef text) {
  Scanner s = {.context = context, .end = text.data + text.length};
  for (const char* at = text.data; at < s.end && !s.stopped;) {
    if (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') {
      if (*at == '\n' && s.depth == 0 && !follows(&s, '='))
        s.alias_being_defined = NULL;
      at++;
    } else if (!*at) {
      at = skip_nuls(&s, at);
    } else if ((*at == '/' && at[1] == '/') ||
               (*at == '`' && starts_with(at, "```")) ||
               (*at == '*' && starts_with(at, "*** IR Dump "))) {
      at = skip_line(&s, at);
    } else {
      at = scan_token(&s, at);
    }
  }
  int open = s.stopped ? 0 : (int)max64(s.depth - s.wrapper_depth, 0);
  memmove(s.scan.open, s.scan.open + s.wrapper_depth, open);
  s.scan.open[open] = '\0';
  map_free(&s.alias_depths);
  map_free(&s.alias_parts);
  map_free(&s.alias_elements);
  return s.scan;
}
