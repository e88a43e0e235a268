// One quick pass over MLIR text, before the parser, to see what state it is in.
// It knows tokens and brackets, and no grammar.
#ifndef TC_IMPORT_SCAN_H_
#define TC_IMPORT_SCAN_H_

#include "ir/support.h"
#include "mlir-c/IR.h"

// MLIR parses, verifies and prints by recursion.
enum { MAX_NESTING = 500 };

// An #mps.buffer_tensor<NAME> is read as a dense_resource of this and NAME.
#define MPS_RESOURCE_PREFIX "mps."

typedef enum {
  DECORATION,  // a Markdown fence, a banner, or a hal.executable wrapper
  LOCATION,    // loc(...) on an op or argument
  RESPELLING,  // an older spelling, or the place where something is now needed
} SpanKind;

typedef struct {
  SpanKind kind;
  MlirStringRef text;
  const char* replacement;  // of a RESPELLING; it has no line break
} Span;

// A large resource. Its digits are respelled as nothing, since MLIR's parser
// would take several times as long over them.
typedef struct {
  MlirStringRef name;
  MlirStringRef digits;  // an even number, after the word of alignment
} HexResource;

typedef struct {
  // Why the text cannot be parsed, at `last_token`; null where it may be.
  const char* problem;
  // Empty where the text has none.
  MlirStringRef last_token;
  // The brackets that the text leaves open, outermost first, as a string. Empty
  // where a bracket or quote has no match, which the parser will point out.
  char open[MAX_NESTING + 1];
  bool has_mps_ops;
  // In order, and no two spans overlap. The caller frees the items of both.
  ARRAY(Span) spans;
  ARRAY(HexResource) resources;
} Scan;

// A NUL follows `text`.
Scan scan_text(MlirContext context, MlirStringRef text);

#endif  // TC_IMPORT_SCAN_H_
