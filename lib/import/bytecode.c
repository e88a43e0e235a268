#include "import/bytecode.h"

#include <assert.h>

#include "import/scan.h"

static const char magic[] = "ML\xefR";
static const char damaged[] = "the bytecode is cut short or damaged";

enum { SPARE_ATTEMPTS = 1 << 18, ATTEMPTS_PER_ENTRY = 32 };

// The numbers of mlir/Bytecode/Encoding.h.
enum {
  VERSION_WITH_DIALECT_VERSIONS = 1,
  VERSION_WITH_NESTED_SECTIONS = 2,
  VERSION_WITH_USE_ORDERS = 3,
  VERSION_WITH_OPTIONAL_LOCATIONS = 4,
  NEWEST_VERSION = 6
};
enum { STRINGS = 0, DIALECTS = 1, ENTRY_SIZES = 3, OPS = 4, PROPERTIES = 8 };
enum {
  HAS_ATTRIBUTES = 1,
  HAS_RESULTS = 2,
  HAS_OPERANDS = 4,
  HAS_SUCCESSORS = 8,
  HAS_REGIONS = 16,
  HAS_USE_ORDERS = 32,
  HAS_PROPERTIES = 64,
  IS_ALIGNED = 128  // of a section
};

// After a problem it is at its end, where it reads zeros.
typedef struct {
  const unsigned char *at, *end;
  uint64_t version;
  const char* problem;
} Cursor;

static void refuse(Cursor* c, const char* problem) {
  if (!c->problem) c->problem = problem;
  c->at = c->end;
}

static unsigned read_byte(Cursor* c) {
  if (c->at < c->end) return *c->at++;
  refuse(c, damaged);
  return 0;
}

// The first byte has a low zero bit for each byte that follows.
static uint64_t read_number(Cursor* c) {
  unsigned first = read_byte(c);
  int more = __builtin_ctz(first | 0x100);
  uint64_t rest = 0;
  for (int i = 0; i < more; i++) rest |= (uint64_t)read_byte(c) << 8 * i;
  return first ? rest << (7 - more) | first >> (more + 1) : rest;
}

// Each of the things that are counted takes at least a byte.
static uint64_t as_count(Cursor* c, uint64_t number) {
  if (number <= (uint64_t)(c->end - c->at)) return number;
  refuse(c, damaged);
  return 0;
}

static uint64_t read_count(Cursor* c) { return as_count(c, read_number(c)); }

static uint64_t read_flagged_count(Cursor* c, bool* flag) {
  uint64_t number = read_number(c);
  *flag = number & 1;
  return as_count(c, number >> 1);
}

static void skip_numbers(Cursor* c, uint64_t count) {
  for (; count > 0 && !c->problem; count--) read_number(c);
}

static uint64_t skip_list(Cursor* c) {
  uint64_t count = read_count(c);
  skip_numbers(c, count);
  return count;
}

static void skip_use_orders(Cursor* c, uint64_t values) {
  for (uint64_t i = values > 1 ? read_count(c) : 1; i > 0 && !c->problem; i--) {
    if (values > 1) read_number(c);
    bool are_pairs = false;
    skip_numbers(c, read_flagged_count(c, &are_pairs));
  }
}

// Returns its contents, which `c` has then passed.
static Cursor read_section(Cursor* c, unsigned* kind) {
  unsigned first = read_byte(c);
  uint64_t length = read_number(c);
  uint64_t alignment = first & IS_ALIGNED ? read_number(c) : 1;
  if (alignment == 0) {
    refuse(c, damaged);
  } else {
    uint64_t padding = as_count(c, -(uintptr_t)c->at % alignment);
    c->at += padding;
  }
  length = as_count(c, length);
  *kind = first & ~IS_ALIGNED;
  c->at += length;
  return (Cursor){c->at - length, c->at, c->version, c->problem};
}

static void check_block(Cursor* c, int depth);

static void check_regions(Cursor* c, uint64_t count, int depth) {
  for (; count > 0 && !c->problem; count--) {
    uint64_t blocks = read_count(c);
    if (blocks > 0) read_count(c);  // of values
    for (; blocks > 0 && !c->problem; blocks--) check_block(c, depth);
  }
}

static void check_op(Cursor* c, int depth) {
  static_assert(MAX_NESTING == 500, "the message states the limit");
  if (depth > MAX_NESTING) refuse(c, "regions nest more than 500 deep");
  read_number(c);  // its name
  unsigned parts = read_byte(c);
  read_number(c);  // its location
  if (parts & HAS_ATTRIBUTES) read_number(c);
  if (parts & HAS_PROPERTIES) read_number(c);
  uint64_t results = parts & HAS_RESULTS ? skip_list(c) : 0;
  if (parts & HAS_OPERANDS) skip_list(c);
  if (parts & HAS_SUCCESSORS) skip_list(c);
  if (parts & HAS_USE_ORDERS && c->version >= VERSION_WITH_USE_ORDERS) {
    if (results == 0) refuse(c, damaged);
    skip_use_orders(c, results);
  }
  bool is_isolated = false;
  uint64_t regions =
      parts & HAS_REGIONS ? read_flagged_count(c, &is_isolated) : 0;
  if (regions && is_isolated && c->version >= VERSION_WITH_NESTED_SECTIONS) {
    unsigned kind = 0;
    Cursor section = read_section(c, &kind);
    check_regions(&section, regions, depth + 1);
    if (section.problem) refuse(c, section.problem);
  } else {
    check_regions(c, regions, depth + 1);
  }
}

static void skip_arguments(Cursor* c) {
  uint64_t count = read_count(c);
  for (uint64_t i = 0; i < count && !c->problem; i++) {
    uint64_t type = read_number(c);
    if (type & 1 || c->version < VERSION_WITH_OPTIONAL_LOCATIONS) {
      read_number(c);
    }
  }
  if (c->version >= VERSION_WITH_USE_ORDERS && read_byte(c)) {
    skip_use_orders(c, count);
  }
}

static void check_block(Cursor* c, int depth) {
  bool has_arguments = false;
  uint64_t ops = read_flagged_count(c, &has_arguments);
  if (has_arguments && depth == 0) refuse(c, damaged);
  if (has_arguments) skip_arguments(c);
  for (; ops > 0 && !c->problem; ops--) check_op(c, depth);
}

static void check_dialects(Cursor* c) {
  for (uint64_t i = read_count(c); i > 0 && !c->problem; i--) {
    unsigned kind = 0;
    if (read_number(c) & 1 && c->version >= VERSION_WITH_DIALECT_VERSIONS) {
      read_section(c, &kind);
    }
  }
  if (c->version >= VERSION_WITH_OPTIONAL_LOCATIONS) read_count(c);  // of ops
}

// They come in groups, one to a dialect. MLIR would let the last group write
// past its table.
static void check_entry_sizes(Cursor* c, uint64_t count) {
  while (count > 0 && !c->problem) {
    read_number(c);  // the dialect
    uint64_t group = skip_list(c);
    if (group > count) refuse(c, damaged);
    count -= group;
  }
}

static void check_section(Cursor* c, unsigned kind, BytecodeSurvey* survey) {
  if (kind == OPS) {
    check_block(c, 0);
  } else if (kind == DIALECTS) {
    check_dialects(c);
  } else if (kind == ENTRY_SIZES) {
    uint64_t attributes = read_count(c);
    uint64_t types = read_count(c);
    check_entry_sizes(c, attributes);
    check_entry_sizes(c, types);
    survey->most_attempts += (attributes + types) * ATTEMPTS_PER_ENTRY;
  } else if (kind == STRINGS || (kind == PROPERTIES && c->at < c->end)) {
    read_count(c);
  }
}

bool is_bytecode(MlirStringRef source) {
  return source.length >= strlen(magic) &&
         memcmp(source.data, magic, strlen(magic)) == 0;
}

BytecodeSurvey survey_bytecode(MlirStringRef bytecode) {
  const unsigned char* start = (const unsigned char*)bytecode.data;
  Cursor c = {.at = start + strlen(magic), .end = start + bytecode.length};
  BytecodeSurvey survey = {.most_attempts = SPARE_ATTEMPTS};
  c.version = read_number(&c);
  const char* producer = (const char*)c.at;
  while (read_byte(&c) != '\0') {
    // Its name, such as "MLIR22.1.8".
  }
  if (!c.problem && strncmp(producer, "MLIR", strlen("MLIR")) == 0) {
    survey.major_version = strtol(producer + strlen("MLIR"), NULL, 10);
  }
  if (c.version > NEWEST_VERSION) return survey;  // as MLIR will say
  while (c.at < c.end) {
    unsigned kind = 0;
    Cursor section = read_section(&c, &kind);
    check_section(&section, kind, &survey);
    if (section.problem) refuse(&c, section.problem);
  }
  survey.problem = c.problem;
  return survey;
}
