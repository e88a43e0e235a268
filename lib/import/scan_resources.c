// The part of a scan that rewrites resources.
#include "import/scanner.h"

enum { LEAST_LARGE_DIGITS = 4096 };

static void insert_resource_prefix(Scanner* s, const char* name) {
  respell(s, mlirStringRefCreate(name + (*name == '"'), 0),
          MPS_RESOURCE_PREFIX);
}

// Makes the mps dialect's resources builtin ones. Each gets the word of
// alignment that MLIR wants, whether or not it has one already.
static void respell_mps_resources(Scanner* s, MlirStringRef token) {
  const char* after = token.data + token.length;
  if (s->depth < s->mps_resource_depth && *token.data == '}') {
    s->mps_resource_depth = 0;
  } else if (s->mps_resource_depth && s->depth == s->mps_resource_depth) {
    if (after[strspn(after, " \t")] == ':') {
      insert_resource_prefix(s, token.data);
    } else if (starts_with(token.data, "\"0x")) {
      respell(s, mlirStringRefCreate(token.data + 3, 0), "08000000");
    }
  } else if (string_is(token, "#mps.buffer_tensor") && *after == '<') {
    respell(s, token, "dense_resource");
    insert_resource_prefix(s, after + 1);
  } else if (s->has_seen_resources && s->depth == 2 &&
             string_is(token, "mps")) {
    respell(s, token, "builtin");
    s->mps_resource_depth = s->depth + 1;
  }
  s->has_seen_resources |= string_is(token, "dialect_resources");
}

static void set_resources_aside(Scanner* s, MlirStringRef token) {
  if (s->depth < 1 || s->depth > RESOURCE_DEPTH) return;
  if (*token.data == ':') s->resource_path[s->depth - 1] = s->scan.last_token;
  const size_t lead = strlen("\"0x08000000");
  if (token.length < lead + LEAST_LARGE_DIGITS || s->depth != RESOURCE_DEPTH)
    return;
  MlirStringRef name = s->resource_path[2];
  MlirStringRef digits = {token.data + lead, token.length - lead - 1};
  if (string_is(s->resource_path[0], "dialect_resources") &&
      string_is(s->resource_path[1], "builtin") && name.data &&
      !memchr(name.data, '\\', name.length) &&
      starts_with(token.data, "\"0x") && digits.data[digits.length] == '"' &&
      digits.length % 2 == 0 && !s->location_start) {
    if (*name.data == '"')
      name = (MlirStringRef){name.data + 1, name.length - 2};
    if (respell(s, digits, ""))
      PUSH(s->scan.resources, (HexResource){name, digits});
  }
}

void see_resources(Scanner* s, MlirStringRef token) {
  if (s->scan.has_mps_ops && !s->location_start)
    respell_mps_resources(s, token);
  set_resources_aside(s, token);
}
