// The state of a scan, for the files that share its work.
#ifndef TC_IMPORT_SCANNER_H_
#define TC_IMPORT_SCANNER_H_

#include "import/scan.h"
#include "ir/pointer_map.h"

// A resource's string is within a section, a dialect and its own name.
enum { RESOURCE_DEPTH = 3 };

typedef struct {
  Scan scan;
  MlirContext context;
  const char* end;
  int depth;
  bool stopped;

  // Whether the last two tokens were `%name =`.
  bool follows_result;
  // Within a tensor.expand_shape that has shown no output_shape yet.
  bool lacks_output_shape;
  int expand_depth;

  // The part of a batch matmul that is being read, and what its inputs showed.
  enum { NO_BATCH, BATCH_INPUTS, BATCH_OUTPUT } batch_part;
  bool has_index_input;

  // Of a hal.executable whose module has not been reached, if any.
  const char* wrapper_start;
  // How many of the open brackets are that wrapper's.
  int wrapper_depth;

  // Of the braces after `dialect_resources: { mps:`, once that has been seen.
  int mps_resource_depth;
  bool has_seen_resources;
  // The token before each ':' that leads to here, within a `{-#`.
  MlirStringRef resource_path[RESOURCE_DEPTH];

  bool has_seen_region;
  bool in_second_dump;
  // Of the loc(...) that is open, if any.
  const char* location_start;
  int location_depth;
  // An affine expression is a tree as deep as it has operators.
  int operators;
  // Of the shape that is being read.
  int64_t extents;
  // An alias nests its definition wherever it is used.
  PointerMap alias_depths;
  // How many aliases each one expands to, which may double with each line.
  PointerMap alias_parts;
  const void* alias_being_defined;
  // For each type alias, the ElementKind of its last word.
  PointerMap alias_elements;
} Scanner;

static inline bool starts_with(const char* at, const char* prefix) {
  return strncmp(at, prefix, strlen(prefix)) == 0;
}

// Returns false where the text is already part of a span.
bool respell(Scanner* s, MlirStringRef text, const char* replacement);

// Takes each token, before it becomes the last.
void see_resources(Scanner* s, MlirStringRef token);

#endif  // TC_IMPORT_SCANNER_H_
