#include "diagnostics.h"

#include "bridge/ir.h"
#include "ir/ops.h"

// A line or a message can hold megabytes of weights.
enum { QUOTED_COLUMNS = 160, MAX_MESSAGE_BYTES = 2000 };

static MlirStringRef find_line(MlirStringRef source, int number) {
  const char* at = source.data;
  const char* end = at + source.length;
  for (; at && number > 1; number--) {
    at = memchr(at, '\n', end - at);
    if (at) at++;
  }
  return mlirStringRefCreate(at, at ? strcspn(at, "\r\n") : 0);
}

static void quote_source(Text* text, const Reporter* reporter,
                         MlirLocation loc) {
  MlirLocation position = file_location(loc);
  if (!position.ptr ||
      !string_is(
          mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(position)),
          reporter->file_name)) {
    return;
  }
  MlirStringRef line = find_line(
      reporter->source, mlirLocationFileLineColRangeGetStartLine(position));
  int64_t column = mlirLocationFileLineColRangeGetStartColumn(position) - 1;
  if (line.length == 0 || column < 0 || column > (int64_t)line.length) return;
  int64_t first = max64(0, column - QUOTED_COLUMNS / 2);
  int64_t last = min64((int64_t)line.length, first + QUOTED_COLUMNS);
  for (int64_t i = first; i < last; i++) {
    bool is_control = (unsigned char)line.data[i] < ' ';
    append_bytes(text, is_control ? " " : &line.data[i], 1);
  }
  append_format(text, "\n%*s^\n", (int)(column - first), "");
}

static void append_message(Text* text, const Reporter* reporter,
                           MlirDiagnostic diagnostic) {
  static const char* const severities[] = {[MlirDiagnosticError] = "error",
                                           [MlirDiagnosticWarning] = "warning",
                                           [MlirDiagnosticNote] = "note",
                                           [MlirDiagnosticRemark] = "remark"};
  MlirLocation loc = mlirDiagnosticGetLocation(diagnostic);
  MlirDiagnosticSeverity severity = mlirDiagnosticGetSeverity(diagnostic);
  size_t start = text->length;
  append_location(text, loc);
  Text message = {0};
  append_bytes(&message, "", 0);
  mlirDiagnosticPrint(diagnostic, append_callback, &message);
  append_format(text, "%s%s: %.*s%s\n", text->length > start ? ": " : "",
                severities[severity], MAX_MESSAGE_BYTES, message.data,
                message.length > MAX_MESSAGE_BYTES ? "..." : "");
  free(message.data);
  if (severity == MlirDiagnosticError) quote_source(text, reporter, loc);
}

static MlirLogicalResult report(MlirDiagnostic diagnostic, void* data) {
  Reporter* reporter = data;
  reporter->has_spoken = true;
  if (reporter->has_error) return mlirLogicalResultSuccess();
  reporter->has_error =
      mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError;
  Text text = {0};
  append_message(&text, reporter, diagnostic);
  for (intptr_t i = 0; i < mlirDiagnosticGetNumNotes(diagnostic); i++) {
    append_message(&text, reporter, mlirDiagnosticGetNote(diagnostic, i));
  }
  if (reporter->sink.write) {
    reporter->sink.write(reporter->sink.data, text.data, text.length);
  }
  free(text.data);
  return mlirLogicalResultSuccess();
}

void attach_reporter(MlirContext context, Reporter* reporter) {
  bridge_omit_ops_from_diagnostics(context);
  mlirContextAttachDiagnosticHandler(context, report, reporter, NULL);
}
