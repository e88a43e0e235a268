// Reads every prefix of a file. Those that end, but for blanks, where a line
// marked `// whole` does must be read with one warning. All others but the
// whole program must be refused with one error.
#include "import/read.h"
#include "ir/ops.h"
#include "mlir-c/Diagnostics.h"
#include "passes.h"

typedef struct {
  int errors;
  int warnings;
} Counts;

static MlirLogicalResult count(MlirDiagnostic diagnostic, void* data) {
  Counts* counts = data;
  bool is_error = mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError;
  counts->errors += is_error;
  counts->warnings += !is_error;
  return mlirLogicalResultSuccess();
}

static Counts expected_for(const char* text, size_t length) {
  while (length > 0 && strchr(" \n", text[length - 1])) length--;
  const char* rest = text + length + strspn(text + length, " \n");
  if (!*rest) return (Counts){0};
  bool is_whole = strncmp(rest, "// whole", strlen("// whole")) == 0;
  return (Counts){.errors = !is_whole, .warnings = is_whole};
}

static bool check_prefix(MlirContext context, const char* text, size_t length,
                         Counts want) {
  Text prefix = {0};
  append_bytes(&prefix, text, length);
  Counts got = {0};
  MlirDiagnosticHandlerID handler =
      mlirContextAttachDiagnosticHandler(context, count, &got, NULL);
  MlirModule module =
      read_program(context, mlirStringRefCreate(prefix.data, length), "cut");
  mlirContextDetachDiagnosticHandler(context, handler);
  bool ok = got.errors == want.errors && got.warnings == want.warnings &&
            (module.ptr != NULL) == (want.errors == 0);
  if (!ok) {
    printf("%d errors and %d warnings for:\n%s\n", got.errors, got.warnings,
           prefix.data);
  }
  if (module.ptr) mlirModuleDestroy(module);
  free(prefix.data);
  return ok;
}

int main(void) {
  char* text = NULL;
  size_t capacity = 0;
  if (getdelim(&text, &capacity, '\0', stdin) <= 0) abort();
  MlirDialectRegistry registry = create_registry();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  bool ok = true;
  for (size_t length = 0; length <= strlen(text); length++) {
    ok &= check_prefix(context, text, length, expected_for(text, length));
    if (text[length] != '/') continue;
    // A cut in or after a comment is the same as one before it.
    length += strcspn(text + length, "\n");
    length += strspn(text + length, " \n");
  }
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  free(text);
  return !ok;
}
