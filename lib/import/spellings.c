#include "import/spellings.h"

#include "import/scanner.h"

#define MATMUL(a, b)                                           \
  "linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (" a \
  ")>, affine_map<(m, n, k) -> (" b ")>, affine_map<(m, n, k) -> (m, n)>]"
#define BATCH_MATMUL(a, b)                                                 \
  "linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, " a \
  ")>, affine_map<(b, m, n, k) -> (b, " b                                  \
  ")>, affine_map<(b, m, n, k) -> (b, m, n)>]"

static const struct {
  const char* old;
  const char* now;
} renames[] = {
    {"arith.maxf", "arith.maximumf"},
    {"arith.minf", "arith.minimumf"},
    {"bufferization.to_memref", "bufferization.to_buffer"},
    {"linalg.batch_matmul_transpose_a", BATCH_MATMUL("k, m", "k, n")},
    {"linalg.batch_matmul_transpose_b", BATCH_MATMUL("m, k", "n, k")},
    {"linalg.matmul_transpose_a", MATMUL("k, m", "k, n")},
    {"linalg.matmul_transpose_b", MATMUL("m, k", "n, k")},
    {"linalg.pad_tensor", "tensor.pad"},
    {"linalg.tensor_collapse_shape", "tensor.collapse_shape"},
    {"linalg.tensor_expand_shape", "tensor.expand_shape"},
    {"math.abs", "math.absf"},
    {"scf.foreach_thread", "scf.forall"},
    {"scf.foreach_thread.perform_concurrently", "scf.forall.in_parallel"},
    {"tensor.pack", "linalg.pack"},
    {"tensor.unpack", "linalg.unpack"},
};

static const char* renamed(MlirStringRef name) {
  for (int i = 0; i < COUNT_OF(renames); i++) {
    if (string_is(name, renames[i].old)) return renames[i].now;
  }
  return NULL;
}

// The ops of arith and math once needed no prefix.
static const char* prefixed(MlirContext context, MlirStringRef word) {
  static const char* const dialects[] = {"arith", "math"};
  const char* found = NULL;
  for (int i = 0; !found && i < COUNT_OF(dialects); i++) {
    mlirContextGetOrLoadDialect(context, string_ref(dialects[i]));
    char* name =
        format_string("%s.%.*s", dialects[i], (int)word.length, word.data);
    found = renamed(string_ref(name));
    if (mlirContextIsRegisteredOperation(context, string_ref(name))) {
      found =
          mlirIdentifierStr(mlirIdentifierGet(context, string_ref(name))).data;
    }
    free(name);
  }
  return found;
}

const char* current_spelling(MlirContext context, MlirStringRef word,
                             const char* next, bool follows_result) {
  if (memchr(word.data, '.', word.length)) return renamed(word);
  if (string_is(word, "func") &&
      (*next == '@' || starts_with(next, "private ") ||
       starts_with(next, "public "))) {
    return "func.func";
  }
  if (string_is(word, "assert") && *next == '%') return "cf.assert";
  return follows_result && *next != '@' ? prefixed(context, word) : NULL;
}

const char* current_generic_name(MlirStringRef name) {
  const char* now = renamed(name);
  return now && !strchr(now, ' ') ? now : NULL;
}

const char* outdated_syntax(MlirStringRef word, const char* next) {
  static const struct {
    const char* word;
    const char* next;
    const char* message;
  } forms[] = {
      {"linalg.fill", "(",
       "linalg.fill(%s, %t) is now written linalg.fill ins(%s : f32) outs(%t : "
       "T) -> T"},
      {"opaque", "<\"",
       "opaque<...> is now written dense_resource<__elided__>; it has no data, "
       "so print the file again with its constants"},
      {"operand_segment_sizes", "= dense<",
       "operand_segment_sizes = dense<...> is now written operandSegmentSizes "
       "= array<i32: ...>"},
  };
  for (int i = 0; i < COUNT_OF(forms); i++) {
    if (string_is(word, forms[i].word) && starts_with(next, forms[i].next)) {
      return forms[i].message;
    }
  }
  return NULL;
}
