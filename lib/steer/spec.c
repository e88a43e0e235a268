// Reads a spec, runs it, and brings what it leaves back to legal linalg.
#include "steer/spec.h"

#include "bridge/ir.h"
#include "embed/crash_guard.h"
#include "import/read.h"
#include "ir/control.h"
#include "mlir-c/Dialect/Transform/Interpreter.h"
#include "passes.h"
#include "steer/files.h"
#include "steer/pins.h"
#include "steer/quiet.h"
#include "target/target.h"

#define ENTRY_POINT "__transform_main"
#define SCRIPT_ATTR "transform.with_named_sequence"
#define VERSION_ATTR "tc.spec_version"
// What upstream's transform.annotate sets to pin a config.
#define CONFIG_ATTR "tc.config"

enum { SPEC_VERSION = 1 };

static Op entry_point(Op spec) {
  FOR_EACH_OP(op, body_of(spec)) {
    if (op_is(op, "transform.named_sequence") && body_of(op).ptr &&
        strcmp(attr_string(get_attr(op, "sym_name")), ENTRY_POINT) == 0) {
      return op;
    }
  }
  return (Op){0};
}

// Null where `parent` holds none.
static Op nested_spec(Op parent) {
  FOR_EACH_OP(op, body_of(parent)) {
    if (op_is(op, "builtin.module") && body_of(op).ptr && entry_point(op).ptr) {
      return op;
    }
  }
  return (Op){0};
}

// Upstream's examples put the script in a module beside the program. Takes
// `file`.
static MlirModule unwrap_spec(MlirModule file) {
  Op top = mlirModuleGetOperation(file);
  Op spec = entry_point(top).ptr ? (Op){0} : nested_spec(top);
  if (!spec.ptr) return file;
  Op copy = mlirOperationClone(spec);
  mlirModuleDestroy(file);
  return mlirModuleFromOperation(copy);
}

static bool check_version(Op spec) {
  Attr version = get_attr(spec, VERSION_ATTR);
  if (!version.ptr) return true;
  int64_t number = dictionary_int(
      dictionary_attr(context_of(spec), ATTRS({VERSION_ATTR, version})),
      VERSION_ATTR, 0);
  return number == SPEC_VERSION ||
         error_at(location_of(spec),
                  "this tc reads specs whose " VERSION_ATTR " is %d",
                  SPEC_VERSION);
}

static bool check_spec(MlirModule* file, MlirLocation start) {
  Op top = mlirModuleGetOperation(*file);
  set_attr(top, SCRIPT_ATTR, mlirUnitAttrGet(context_of(top)));
  if (!check_version(top) || !verify_on_this_thread(top)) return false;
  *file = unwrap_spec(*file);
  Op spec = mlirModuleGetOperation(*file);
  if (!check_version(spec)) return false;
  Op entry = entry_point(spec);
  if (!entry.ptr) {
    return error_at(start,
                    "the spec has no transform.named_sequence @" ENTRY_POINT);
  }
  return argument_count(body_of(entry)) == 1 ||
         error_at(location_of(entry),
                  "@" ENTRY_POINT " takes one argument: the program");
}

MlirModule read_spec(MlirContext context, MlirStringRef source,
                     const char* file_name) {
  static const char mark[] = "\xef\xbb\xbf";
  if (strncmp(source.data, mark, strlen(mark)) == 0) {
    source.data += strlen(mark);
    source.length -= strlen(mark);
  }
  MlirModule spec = parse_within_limits(context, source, file_name);
  MlirLocation start =
      mlirLocationFileLineColGet(context, string_ref(file_name), 1, 1);
  if (spec.ptr && !check_spec(&spec, start)) {
    mlirModuleDestroy(spec);
    spec.ptr = NULL;
  }
  return spec;
}

void attach_spec(Op program, MlirModule spec) {
  Op copy = mlirOperationClone(mlirModuleGetOperation(spec));
  mlirOperationRemoveAttributeByName(copy, string_ref("sym_name"));
  mlirBlockAppendOwnedOperation(body_of(program), copy);
}

static bool attach_file(Op program, const char* path) {
  Text source = {0};
  MlirModule spec = {0};
  if (read_named_file(path, location_of(program), &source)) {
    spec = read_spec(context_of(program),
                     mlirStringRefCreate(source.data, source.length), path);
  }
  if (spec.ptr) {
    attach_spec(program, spec);
    mlirModuleDestroy(spec);
  }
  free(source.data);
  return spec.ptr != NULL;
}

// The caller destroys it. Null where there is none.
static Op detach_spec(Op program) {
  Op spec = nested_spec(program);
  if (spec.ptr) mlirOperationRemoveFromParent(spec);
  return spec;
}

// The first transform.annotate that sets a config; null where none does.
static Op find_annotation(Op spec) {
  OpArray ops = collect_ops(spec, "transform.annotate");
  Op found = {0};
  for (int i = ops.count - 1; i >= 0; i--) {
    if (strcmp(attr_string(get_attr(ops.items[i], "name")), CONFIG_ATTR) == 0) {
      found = ops.items[i];
    }
  }
  free(ops.items);
  return found;
}

static bool pin_annotated(Op program, Op spec) {
  Op annotation = find_annotation(spec);
  OpArray ops = collect_ops(program, NULL);
  bool ok = true;
  bool found = false;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    Attr config = get_attr(op, CONFIG_ATTR);
    if (!config.ptr) continue;
    found = true;
    ok = check_pinned_config(config, location_of(op));
    if (ok) pin_op(program, op, config, location_of(op));
    mlirOperationRemoveAttributeByName(op, string_ref(CONFIG_ATTR));
  }
  if (annotation.ptr && !found) {
    warning_at(location_of(annotation),
               "no op has " CONFIG_ATTR
               " when the spec ends: none matched, or a rewrite dropped it");
  }
  free(ops.items);
  return ok;
}

static bool interpret(Op program, Op spec) {
  MlirTransformOptions options = mlirTransformOptionsCreate();
  mlirTransformOptionsEnableExpensiveChecks(options, true);
  bool ok = mlirLogicalResultIsSuccess(mlirTransformApplyNamedSequence(
      program, entry_point(spec), spec, options));
  mlirTransformOptionsDestroy(options);
  return ok;
}

// Upstream's rewrites leave slices, pads and affine ops, which import removes.
static bool legalize_again(Op program, RunningPass* pass) {
  if (!mlirOperationVerify(program)) return false;
  Text error = {0};
  MlirDiagnosticHandlerID quiet = begin_quiet(context_of(program), &error);
  bool is_legal = check_imported_pass.run(program, pass);
  end_quiet(context_of(program), quiet);
  free(error.data);
  return is_legal || (bridge_run_nested(pass, program, "tc-import") &&
                      mlirOperationVerify(program));
}

static MlirLogicalResult note_warning(MlirDiagnostic diagnostic, void* data) {
  *(bool*)data |=
      mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticWarning;
  return mlirLogicalResultFailure();
}

static bool apply(Op program, Op spec, RunningPass* pass) {
  Target target;
  if (!target_of(program, &target)) return false;
  Attr target_name = get_attr(program, "tc.target");
  uint64_t before = bridge_fingerprint(program);
  bool has_warned = false;
  MlirDiagnosticHandlerID listener = mlirContextAttachDiagnosticHandler(
      context_of(program), note_warning, &has_warned, NULL);
  bool ok = interpret(program, spec) && pin_annotated(program, spec);
  mlirContextDetachDiagnosticHandler(context_of(program), listener);
  if (!ok) return false;
  if (get_attr(program, "tc.target").ptr != target_name.ptr) {
    return error_at(location_of(entry_point(spec)),
                    "a spec cannot change the target; give --target");
  }
  if (bridge_fingerprint(program) != before) {
    return legalize_again(program, pass);
  }
  if (!has_warned) {
    warning_at(location_of(entry_point(spec)),
               "the spec changes nothing in this program for %s", target.name);
  }
  return true;
}

static bool run(Op program, RunningPass* pass) {
  const char* path = bridge_pass_option(pass, 0);
  if (*path && !attach_file(program, path)) return false;
  Op spec = detach_spec(program);
  if (!spec.ptr) {
    return error_at(location_of(program), "tc-apply-spec needs file=SPEC");
  }
  bool ok = apply(program, spec, pass);
  mlirOperationDestroy(spec);
  return ok;
}

const PassDefinition apply_spec_pass = {
    .name = "tc-apply-spec",
    .summary = "Run a transform spec, and legalize what it rewrites",
    .run = run,
    .dialects = "arith linalg tc tensor transform",
    .options = {{"file", "The spec; by default a module within the program"}}};
