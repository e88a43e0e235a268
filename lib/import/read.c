#include "import/read.h"

#include <ctype.h>

#include "bridge/dialects.h"
#include "bridge/ir.h"
#include "embed/callers_module.h"
#include "embed/crash_guard.h"
#include "import/bytecode.h"
#include "import/complete.h"
#include "import/hex_resources.h"
#include "import/limits.h"
#include "import/old_ops.h"
#include "import/repair.h"
#include "llvm/Config/llvm-config.h"

typedef struct {
  MlirContext context;
  const char* file_name;
  MlirStringRef source;
  Scan scan;
  Repair repair;
  MlirLocation end;  // where the text's last token starts
  // The first error of any step, held back so that it can be reworded.
  MlirLocation error_location;
  Text error;
  long failed_writer;  // the major version of bytecode that did not parse
} Reader;

static const char mid_op[] = "the text stops in the middle of an op";

static bool has_prefix(MlirStringRef text, const char* prefix) {
  return text.length >= strlen(prefix) &&
         memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static MlirLocation location_in(const Reader* r, const char* at) {
  const char* line = r->source.data;
  unsigned number = 1;
  for (const char* newline; (newline = memchr(line, '\n', at - line));) {
    line = newline + 1;
    number++;
  }
  return mlirLocationFileLineColGet(r->context, string_ref(r->file_name),
                                    number, at - line + 1);
}

static MlirLocation start_of_file(const Reader* r) {
  return location_in(r, r->source.data);
}

static bool is_cut(const Reader* r) { return r->scan.open[0] != '\0'; }

static int line_of(MlirLocation position) {
  return mlirLocationFileLineColRangeGetStartLine(position);
}

// The place in the user's file of a place in the repaired text.
static MlirLocation unshifted(const Reader* r, MlirLocation loc) {
  if (!loc.ptr || !mlirLocationIsAFileLineColRange(loc) ||
      !string_is(
          mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(loc)),
          r->file_name)) {
    return loc;
  }
  int line = line_of(loc);
  int column = mlirLocationFileLineColRangeGetStartColumn(loc);
  int64_t original = original_column(&r->repair, line, column);
  return original == column
             ? loc
             : mlirLocationFileLineColGet(r->context, string_ref(r->file_name),
                                          line, original);
}

static void unshift_ops(const Reader* r, Op module) {
  OpArray ops = collect_ops(module, NULL);
  for (int i = 0; i < ops.count; i++) {
    mlirOperationSetLocation(ops.items[i],
                             unshifted(r, location_of(ops.items[i])));
  }
  free(ops.items);
}

// Parsing.

static bool check_ops_are_known(Op module) {
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    MlirStringRef name = string_ref(op_name(ops.items[i]));
    ok = mlirContextIsRegisteredOperation(context_of(module), name) ||
         bridge_is_iree_op(name.data) ||
         refuse_unknown_op(location_of(ops.items[i]), name.data,
                           (int)name.length);
  }
  free(ops.items);
  return ok;
}

// Unknown dialects are let in, so that the error can be about the op and not
// about one of its attributes or types.
static MlirModule parse(const Reader* r, MlirStringRef source,
                        uint64_t most_attempts) {
  bool was_allowed = mlirContextGetAllowUnregisteredDialects(r->context);
  mlirContextSetAllowUnregisteredDialects(r->context, true);
  MlirModule module =
      bridge_parse_unverified(r->context, source, r->file_name, most_attempts);
  mlirContextSetAllowUnregisteredDialects(r->context, was_allowed);
  return keep_within_limits(module);
}

static MlirModule parse_bytecode(Reader* r) {
  BytecodeSurvey survey = survey_bytecode(r->source);
  if (survey.problem) {
    error_at(start_of_file(r), "%s", survey.problem);
    return (MlirModule){0};
  }
  MlirModule module = parse(r, r->source, survey.most_attempts);
  if (!module.ptr) r->failed_writer = survey.major_version;
  return module;
}

static bool check_text(const Reader* r) {
  if (r->scan.problem) return error_at(r->end, "%s", r->scan.problem);
  return r->scan.last_token.length > 0 ||
         error_at(start_of_file(r), "the file is empty: it holds no program");
}

// What the file is, where its first bytes show that it is not MLIR text.
static const char* other_kind_of_file(MlirStringRef source) {
  static const char wide[] = "encoded as UTF-16 or UTF-32; save it as UTF-8";
  static const char* const kinds[][2] = {
      {"\xff\xfe", wide},
      {"\xfe\xff", wide},
      {"\x89TCM", "a compiled module; tc-run and tc-dump take those"},
      {"\x1f\x8b", "compressed with gzip; unpack it"},
      {"PK\3\4", "a zip archive, such as a .pt; export the model as MLIR"},
      {"version https://git-lfs", "a Git LFS pointer; run git lfs pull"},
  };
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    if (has_prefix(source, kinds[i][0])) return kinds[i][1];
  }
  return source.length >= 2 && !source.data[0] != !source.data[1] ? wide : NULL;
}

static MlirModule parse_text(Reader* r) {
  const char* kind = other_kind_of_file(r->source);
  if (kind) {
    error_at(start_of_file(r), "the file is %s", kind);
    return (MlirModule){0};
  }
  if (has_prefix(r->source, "\xef\xbb\xbf")) {
    r->source = mlirStringRefCreate(r->source.data + 3, r->source.length - 3);
  }
  r->scan = scan_text(r->context, r->source);
  if (r->scan.problem || is_cut(r)) {
    r->end = location_in(r, r->scan.last_token.data);
  }
  if (!check_text(r)) return (MlirModule){0};
  Text repaired = repair_text(r->source, &r->scan, &r->repair);
  MlirModule module =
      parse(r,
            repaired.data ? mlirStringRefCreate(repaired.data, repaired.length)
                          : r->source,
            0);
  free(repaired.data);
  if (module.ptr) {
    unshift_ops(r, mlirModuleGetOperation(module));
  } else {
    r->error_location = unshifted(r, r->error_location);
  }
  return module;
}

// Text that stops early.

// `: i3` and `arith.constant 10` parse, but are what is left of something else.
static bool ends_in_whole_token(const Reader* r) {
  static const char* const endings[] = {
      "bf16", "f16", "f32",   "f64",  "false",  "i16",         "i32",
      "i64",  "i8",  "index", "true", "return", "func.return", "util.return",
  };
  MlirStringRef token = r->scan.last_token;
  if (!isalnum((unsigned char)token.data[0])) return true;
  for (int i = 0; i < COUNT_OF(endings); i++) {
    if (string_is(token, endings[i])) return true;
  }
  return string_is(token, "i1") && token.data[token.length] != '\0';
}

// Removes the return that close_regions added. `out` becomes the function in
// which the text stops, or null where it stops between functions.
static bool find_cut_function(const Reader* r, Op module, Op* out) {
  OpArray returns = collect_ops(module, "func.return");
  Op parent = {0};
  if (returns.count > 0) {
    Op marker = returns.items[returns.count - 1];
    parent = mlirOperationGetParentOperation(marker);
    mlirOperationDestroy(marker);
  }
  free(returns.items);
  if (op_is(parent, "func.func")) *out = parent;
  return ((out->ptr || op_is(parent, "builtin.module")) &&
          ends_in_whole_token(r)) ||
         error_at(r->end, mid_op);
}

static void warn_of(const Reader* r, const Assumptions* assumed) {
  if (!is_cut(r) && !assumed->function.ptr) return;
  const struct {
    const char* what;
    int count;
  } parts[] = {
      {"open regions are closed", r->repair.open_regions},
      {"placeholders become arguments in order", assumed->placeholders},
      {"computed tensors that nothing uses become results", assumed->results},
  };
  Text list = {0};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    if (parts[i].count == 0) continue;
    append_format(&list, "%s%s (%d)", list.data ? ", " : "", parts[i].what,
                  parts[i].count);
  }
  warning_at(is_cut(r) ? r->end : location_of(assumed->function),
             "%s; assumed: %s",
             is_cut(r) ? "the text stops early" : "the graph has no return",
             list.data ? list.data : "it returns nothing");
  free(list.data);
}

// The whole module.

static bool check_is_one_program(const Reader* r, Op module) {
  if (get_attr(module, "tc.stage").ptr) return true;
  bool has_function = false;
  Op inner = {0};
  FOR_EACH_OP(op, body_of(module)) {
    bool is_module = op_is(op, "builtin.module");
    if ((is_module && has_function) || inner.ptr) {
      return error_at(location_of(op),
                      "the file holds several modules or IR dumps, and another "
                      "starts here; keep only one");
    }
    if (is_module) inner = op;
    has_function |= op_is(op, "func.func");
  }
  if (inner.ptr) {
    return error_at(location_of(inner), "a nested module is not supported");
  }
  return has_function ||
         error_at(start_of_file(r), "the program has no function");
}

static bool read_resources(const Reader* r) {
  const HexResource* faulty = decode_resources(r->context, &r->scan);
  return !faulty ||
         error_at(location_in(r, faulty->digits.data),
                  "the data of the resource '%.*s' is not hexadecimal",
                  (int)faulty->name.length, faulty->name.data);
}

static bool finish(const Reader* r, Op module, Assumptions* assumed) {
  Op cut_function = {0};
  return read_resources(r) &&
         (!is_cut(r) || find_cut_function(r, module, &cut_function)) &&
         (!is_bytecode(r->source) || restore_properties(module)) &&
         check_ops_are_known(module) && check_is_one_program(r, module) &&
         update_old_ops(module) &&
         complete_functions(module, cut_function, assumed) &&
         verify_on_this_thread(module);
}

// Errors.

static MlirLogicalResult hold_first_error(MlirDiagnostic diagnostic,
                                          void* data) {
  Reader* r = data;
  if (!r->error_location.ptr &&
      mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError) {
    r->error_location = mlirDiagnosticGetLocation(diagnostic);
    mlirDiagnosticPrint(diagnostic, append_callback, &r->error);
  }
  return mlirLogicalResultSuccess();
}

static bool is_before(MlirLocation first, MlirLocation second) {
  if (line_of(first) != line_of(second)) {
    return line_of(first) < line_of(second);
  }
  return mlirLocationFileLineColRangeGetStartColumn(first) <
         mlirLocationFileLineColRangeGetStartColumn(second);
}

// The op that the parser's `message` says it does not know; null where it says
// something else.
static const char* unknown_custom_op(const char* message) {
  static const char lead[] = "custom op '";
  const char* name = strstr(message, lead);
  return name && (strstr(message, "' is unknown") ||
                  strstr(message, "not found for custom op"))
             ? name + strlen(lead)
             : NULL;
}

static void report_error(const Reader* r) {
  const char* message = r->error.data ? r->error.data : "cannot read the file";
  MlirLocation loc = r->error_location.ptr ? file_location(r->error_location)
                                           : r->error_location;
  if (!loc.ptr) loc = start_of_file(r);
  const char* unknown = unknown_custom_op(message);
  if (is_cut(r) && !is_before(loc, r->end)) {
    error_at(r->end, mid_op);
  } else if (r->failed_writer > LLVM_VERSION_MAJOR) {
    error_at(loc,
             "%s; MLIR %ld wrote this bytecode, and tc has MLIR %d: give it "
             "the program as text",
             message, r->failed_writer, LLVM_VERSION_MAJOR);
  } else if (unknown) {
    refuse_unknown_op(loc, unknown, (int)strcspn(unknown, "'"));
  } else if (strstr(message, "redefinition of symbol")) {
    error_at(loc, "%s; if the file holds several IR dumps, keep only one",
             message);
  } else if (is_cut(r) && (line_of(loc) == line_of(r->end) ||
                           strstr(message, "an operation with no results"))) {
    error_at(loc, "%s; perhaps %s", message, mid_op);
  } else if (advice_on_error(message)) {
    error_at(loc, "%s; %s", message, advice_on_error(message));
  } else {
    error_at(loc, "%s", message);
  }
}

static void free_reader(Reader* r) {
  free(r->scan.spans.items);
  free(r->scan.resources.items);
  free(r->repair.shifts.items);
  free(r->error.data);
}

MlirModule read_program(MlirContext context, MlirStringRef source,
                        const char* file_name) {
  Reader r = {.context = context, .file_name = file_name, .source = source};
  MlirDiagnosticHandlerID handler =
      mlirContextAttachDiagnosticHandler(context, hold_first_error, &r, NULL);
  MlirModule module = is_bytecode(source) ? parse_bytecode(&r) : parse_text(&r);
  Assumptions assumed = {0};
  bool ok = module.ptr && finish(&r, mlirModuleGetOperation(module), &assumed);
  mlirContextDetachDiagnosticHandler(context, handler);
  if (ok) {
    warn_of(&r, &assumed);
  } else {
    report_error(&r);
    if (module.ptr) mlirModuleDestroy(module);
    module.ptr = NULL;
  }
  free_reader(&r);
  return module;
}

MlirModule parse_within_limits(MlirContext context, MlirStringRef source,
                               const char* file_name) {
  Reader r = {.context = context, .file_name = file_name, .source = source};
  if (is_bytecode(source)) return parse_bytecode(&r);
  r.scan = scan_text(context, source);
  MlirModule module = {0};
  if (r.scan.problem) {
    error_at(location_in(&r, r.scan.last_token.data), "%s", r.scan.problem);
  } else {
    module = bridge_parse_unverified(context, source, file_name, 0);
  }
  free_reader(&r);
  return keep_within_limits(module);
}
