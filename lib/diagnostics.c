#include "diagnostics.h"

#include <stdarg.h>

#include "bridge/ir.h"
#include "import/bytecode.h"
#include "ir/ops.h"

// A line or a message can hold megabytes of weights.
enum { QUOTED_COLUMNS = 160, MAX_MESSAGE_BYTES = 2000 };

static MlirStringRef find_line(MlirStringRef source, int number) {
  if (source.length == 0) return source;
  const char* at = source.data;
  const char* end = at + source.length;
  for (; at && number > 1; number--) {
    at = memchr(at, '\n', end - at);
    if (at) at++;
  }
  return mlirStringRefCreate(at, at ? strcspn(at, "\r\n") : 0);
}

static void quote_source(Text* text, const Reporter* reporter,
                         const tc_diagnostic* at) {
  if (at->line == 0 || is_bytecode(reporter->source) ||
      strcmp(at->file, reporter->file_name) != 0) {
    return;
  }
  MlirStringRef line = find_line(reporter->source, (int)at->line);
  int64_t column = (int64_t)at->column - 1;
  if (line.length == 0 || column < 0 || column > (int64_t)line.length) return;
  int64_t first = max64(0, column - QUOTED_COLUMNS / 2);
  int64_t last = min64((int64_t)line.length, first + QUOTED_COLUMNS);
  for (int64_t i = first; i < last; i++) {
    bool is_control = (unsigned char)line.data[i] < ' ';
    append_bytes(text, is_control ? " " : &line.data[i], 1);
  }
  append_format(text, "\n%*s^\n", (int)(column - first), "");
}

static tc_diagnostic placed_at(MlirLocation loc, tc_severity severity) {
  MlirLocation at = file_location(loc);
  if (!at.ptr) return (tc_diagnostic){.severity = severity, .file = ""};
  return (tc_diagnostic){
      .severity = severity,
      .file =
          mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(at)).data,
      .line = mlirLocationFileLineColRangeGetStartLine(at),
      .column = mlirLocationFileLineColRangeGetStartColumn(at)};
}

// It is cut between characters. The caller frees.
static char* shortened(const char* message) {
  int length = (int)strnlen(message, MAX_MESSAGE_BYTES);
  while (length > 0 && (message[length] & 0xc0) == 0x80) length--;
  return format_string("%.*s%s", length, message, message[length] ? "..." : "");
}

// Passes the diagnostic to its callback, and appends its line for the sink.
static void say(const Reporter* reporter, tc_diagnostic diagnostic,
                const char* message, Text* text) {
  static const char* const severities[] = {[TC_SEVERITY_ERROR] = "error",
                                           [TC_SEVERITY_WARNING] = "warning",
                                           [TC_SEVERITY_REMARK] = "remark",
                                           [TC_SEVERITY_NOTE] = "note"};
  const tc_compile_options* options = reporter->options;
  char* brief = shortened(message);
  diagnostic.message = brief;
  if (options->diagnostic) {
    options->diagnostic(options->diagnostic_data, &diagnostic);
  }
  if (diagnostic.line > 0) {
    append_format(text, "%s:%u:%u: ", diagnostic.file, diagnostic.line,
                  diagnostic.column);
  } else if (*diagnostic.file) {
    append_format(text, "%s: ", diagnostic.file);
  }
  append_format(text, "%s: %s\n", severities[diagnostic.severity], brief);
  free(brief);
  if (diagnostic.severity == TC_SEVERITY_ERROR) {
    quote_source(text, reporter, &diagnostic);
  }
}

static void say_diagnostic(const Reporter* reporter, MlirDiagnostic diagnostic,
                           Text* text) {
  static const tc_severity severities[] = {
      [MlirDiagnosticError] = TC_SEVERITY_ERROR,
      [MlirDiagnosticWarning] = TC_SEVERITY_WARNING,
      [MlirDiagnosticNote] = TC_SEVERITY_NOTE,
      [MlirDiagnosticRemark] = TC_SEVERITY_REMARK};
  Text message = {0};
  append_bytes(&message, "", 0);
  mlirDiagnosticPrint(diagnostic, append_callback, &message);
  say(reporter,
      placed_at(mlirDiagnosticGetLocation(diagnostic),
                severities[mlirDiagnosticGetSeverity(diagnostic)]),
      message.data, text);
  free(message.data);
}

// Takes `text`.
static void send(Reporter* reporter, Text text, bool is_error) {
  tc_sink sink = reporter->options->messages;
  if (sink.write) sink.write(sink.data, text.data, text.length);
  free(text.data);
  reporter->has_spoken = true;
  reporter->has_error = is_error;
}

static MlirLogicalResult report(MlirDiagnostic diagnostic, void* data) {
  Reporter* reporter = data;
  if (reporter->has_error) return mlirLogicalResultSuccess();
  Text text = {0};
  say_diagnostic(reporter, diagnostic, &text);
  for (intptr_t i = 0; i < mlirDiagnosticGetNumNotes(diagnostic); i++) {
    say_diagnostic(reporter, mlirDiagnosticGetNote(diagnostic, i), &text);
  }
  send(reporter, text,
       mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError);
  return mlirLogicalResultSuccess();
}

static void send_error(Reporter* reporter, tc_diagnostic error,
                       const char* message) {
  if (reporter->has_error) return;
  Text text = {0};
  say(reporter, error, message, &text);
  send(reporter, text, true);
}

void report_error_at(Reporter* reporter, MlirLocation loc,
                     const char* message) {
  send_error(reporter, placed_at(loc, TC_SEVERITY_ERROR), message);
}

void report_failure(Reporter* reporter, const char* file, const char* format,
                    ...) {
  char message[MAX_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  send_error(reporter,
             (tc_diagnostic){TC_SEVERITY_ERROR, .file = file ? file : ""},
             message);
}

void attach_reporter(MlirContext context, Reporter* reporter) {
  bridge_omit_ops_from_diagnostics(context);
  mlirContextAttachDiagnosticHandler(context, report, reporter, NULL);
}
