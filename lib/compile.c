// Runs the stages' pipelines in a row, once for each target after import.
#include "compile.h"

#include "dumps.h"
#include "embed/crash_guard.h"
#include "import/read.h"
#include "link/cuda_tools.h"
#include "link/link.h"
#include "link/parameters.h"
#include "mlir-c/RegisterEverything.h"
#include "module_cache.h"
#include "passes.h"
#include "replay/replaced.h"
#include "replay/replay.h"
#include "steer/spec.h"

static const struct {
  const char* name;
  const char* pipeline;  // the one that reaches it from the stage before
} stages[] = {
    [TC_STAGE_MODULE] = {"module", NULL},
    [TC_STAGE_LINALG] = {"linalg", "tc-import"},
    [TC_STAGE_KERNELS] = {"kernels", "tc-graph"},
    [TC_STAGE_VECTOR] = {"vector", "tc-emit"},
    [TC_STAGE_GPU] = {"gpu", "tc-map"},
    [TC_STAGE_LLVM] = {"llvm", "tc-lower"},
    [TC_STAGE_ASM] = {"asm", NULL},
    [TC_STAGE_BINARY] = {"binary", NULL},
};

// The stage of a program that is no dump of ours.
enum { STAGE_INPUT = TC_STAGE_LINALG - 1 };

// MLIR copies a pipeline for each thread that might run it.
enum { MAX_THREADS = 256 };

typedef struct {
  tc_compile_options options;
  Reporter* reporter;
  tc_sink output;
  tc_compile_result outcome;
  const char* being_read;  // the name of the program or the spec, or null
  MlirLlvmThreadPool threads;
  MlirContext context;
  MlirLocation nowhere;
  ARRAY(char*) target_names;
  ARRAY(Program) programs;
  MlirModule input, spec;
  int input_stage;
  tc_parameter_files parameters;
} Compilation;

bool tc_stage_from_name(const char* name, tc_stage* out) {
  for (int i = 0; i < COUNT_OF(stages); i++) {
    if (strcmp(name, stages[i].name) == 0) {
      *out = (tc_stage)i;
      return true;
    }
  }
  return false;
}

static bool emits_ir(tc_stage stage) {
  return stage >= TC_STAGE_LINALG && stage <= TC_STAGE_GPU;
}

// Takes `name`. A target given twice counts once.
static bool add_target(Compilation* c, char* name) {
  Program program = {0};
  bool known = parse_target(name, &program.target);
  bool is_new = known;
  if (!known) {
    char* message = unknown_target_message(name);
    error_at(c->nowhere, "%s", message);
    free(message);
  }
  for (int i = 0; i < c->programs.count; i++) {
    is_new &=
        strcmp(c->programs.items[i].target.name, program.target.name) != 0;
  }
  if (is_new) {
    PUSH(c->target_names, name);
    PUSH(c->programs, program);
  } else {
    free(name);
  }
  return known;
}

// Between them these run on every NVIDIA GPU from Ampere on.
static bool add_every_cuda_target(Compilation* c, const char* host) {
  return add_target(c, format_string("cuda:sm_80%s", host)) &&
         add_target(c, format_string("cuda:sm_90a%s", host));
}

static bool read_options(Compilation* c) {
  for (const char* at = c->options.targets; at;) {
    int length = (int)strcspn(at, ",");
    MlirStringRef name = mlirStringRefCreate(at, length);
    bool added = string_is(name, "cuda") ? add_every_cuda_target(c, "")
                 : string_is(name, "cuda@aarch64")
                     ? add_every_cuda_target(c, "@aarch64")
                     : add_target(c, format_string("%.*s", length, at));
    if (!added) return false;
    at = at[length] ? at + length + 1 : NULL;
  }
  if ((unsigned)c->options.emit >= (unsigned)COUNT_OF(stages)) {
    return error_at(c->nowhere, "unknown stage");
  }
  if (c->options.emit == TC_STAGE_BINARY && c->programs.count > 1) {
    return error_at(c->nowhere, "--emit=binary takes one target");
  }
  return true;
}

// A dump from after import is bound to the target that it was made for.
static bool settle_targets(Compilation* c, Op input) {
  if (c->input_stage <= TC_STAGE_LINALG) {
    return c->programs.count > 0 || add_target(c, format_string("cpu"));
  }
  Target recorded;
  if (!target_of(input, &recorded)) return false;
  if (c->programs.count == 0) {
    PUSH(c->programs, (Program){.target = recorded});
  } else if (c->programs.count > 1 ||
             strcmp(c->programs.items[0].target.name, recorded.name) != 0) {
    return error_at(location_of(input),
                    "this dump was made for %s, and compiles for that alone",
                    recorded.name);
  }
  return true;
}

static bool read_stage(Compilation* c, Op input) {
  Attr recorded = get_attr(input, "tc.stage");
  tc_stage stage = TC_STAGE_MODULE;
  c->input_stage = STAGE_INPUT;
  if (!recorded.ptr) return true;
  if (!tc_stage_from_name(attr_string(recorded), &stage) || !emits_ir(stage)) {
    return error_at(
        location_of(input),
        "compiling resumes only from linalg, kernels, vector or gpu");
  }
  if (emits_ir(c->options.emit) && c->options.emit < stage) {
    return error_at(location_of(input), "this dump is past the %s stage",
                    stages[c->options.emit].name);
  }
  c->input_stage = (int)stage;
  return true;
}

static bool run_passes(const Compilation* c, Op module, const char* passes) {
  MlirPassManager manager = mlirPassManagerCreateOnOperation(
      c->context, string_ref("builtin.module"));
  // Verifying after every pass would take a third of the time. The input has
  // been verified, and tc-opt verifies the passes; an edited dump can hold
  // anything.
  mlirPassManagerEnableVerifier(manager, c->input_stage != STAGE_INPUT);
  Text problem = {0};
  bool ok = mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
                mlirPassManagerGetAsOpPassManager(manager), string_ref(passes),
                append_callback, &problem)) ||
            error_at(c->nowhere, "%s", problem.data);
  ok = ok && bridge_apply_flags(manager) &&
       mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, module));
  mlirPassManagerDestroy(manager);
  free(problem.data);
  return ok;
}

static bool append_stage(const Program* program, tc_stage stage, Text* out) {
  if (!emits_ir(stage)) return link_kernels(program, stage, out);
  mlirOperationPrint(program->module, append_callback, out);
  return true;
}

static bool dump_stage(const Compilation* c, const Program* program,
                       int stage) {
  if (!c->options.dump) return true;
  Text text = {0};
  if (!append_stage(program, (tc_stage)stage, &text)) {
    free(text.data);
    return false;
  }
  char* name = format_string("%d-%s", stage, stages[stage].name);
  const char* extension = stage == TC_STAGE_LLVM  ? "ll"
                          : stage == TC_STAGE_ASM ? "s"
                                                  : "mlir";
  bool ok =
      dump_text(&c->options, stage == TC_STAGE_LINALG ? NULL : &program->target,
                name, extension, text);
  free(name);
  return ok &&
         (stage != TC_STAGE_KERNELS ||
          dump_kernel_inputs(&c->options, program)) &&
         (stage != TC_STAGE_ASM || dump_kernel_code(&c->options, program));
}

// PTX with more than directives would be assembled without optimization.
static void append_line_table_pass(const Target* target, Text* passes) {
  if (target->driver == TC_DRIVER_SIM) return;
  append_format(passes,
                ",ensure-debug-info-scope-on-llvm-func{emission-kind=%s}",
                target->driver == TC_DRIVER_CUDA ? "DebugDirectivesOnly"
                                                 : "LineTablesOnly");
}

static void append_target_passes(const Compilation* c, int target,
                                 Text* passes) {
  append_format(passes, "tc-set-target{target=%s allow-tf32=%s}%s",
                c->target_names.items[target],
                c->options.allow_tf32 ? "true" : "false",
                c->spec.ptr ? ",tc-apply-spec" : "");
}

static void append_pipeline(const Compilation* c, int target, int stage,
                            Text* passes) {
  if (passes->length > 0) append_format(passes, ",");
  if (stage != TC_STAGE_KERNELS) {
    append_format(passes, "%s", stages[stage].pipeline);
    if (stage == TC_STAGE_LLVM && c->options.line_tables) {
      append_line_table_pass(&c->programs.items[target].target, passes);
    }
    return;
  }
  append_target_passes(c, target, passes);
  append_format(passes, ",%s%s",
                c->options.unoptimized ? "tc-graph-O0" : stages[stage].pipeline,
                c->options.remarks ? ",tc-remark-kernels" : "");
}

static bool replay_kernels(const Compilation* c, Op program, Op kept) {
  return !c->options.replay || report_replays(&c->options, program, kept);
}

// One pass manager runs all the stages, unless the IR between them is wanted.
static bool run_stages(const Compilation* c, int target, Op kept) {
  const Program* program = &c->programs.items[target];
  int first = (int)max64(c->input_stage, TC_STAGE_LINALG) + 1;
  int last = emits_ir(c->options.emit) ? (int)c->options.emit : TC_STAGE_LLVM;
  Text passes = {0};
  bool ok = c->input_stage < TC_STAGE_KERNELS ||
            replay_kernels(c, program->module, kept);
  for (int stage = first; ok && stage <= last; stage++) {
    append_pipeline(c, target, stage, &passes);
    bool replays = stage == TC_STAGE_KERNELS && c->options.replay;
    if (stage < last && !c->options.dump && !replays) continue;
    ok = run_passes(c, program->module, passes.data) &&
         dump_stage(c, program, stage) &&
         (!replays || replay_kernels(c, program->module, kept));
    passes.length = 0;
  }
  free(passes.data);
  return ok && (last != TC_STAGE_LLVM || dump_stage(c, program, TC_STAGE_ASM));
}

static bool compile_target(const Compilation* c, int target) {
  if (!c->options.replay || !c->spec.ptr) return run_stages(c, target, (Op){0});
  Text passes = {0};
  append_target_passes(c, target, &passes);
  Op kept = keep_replaced_ops(c->programs.items[target].module, passes.data);
  bool ok = run_stages(c, target, kept);
  mlirOperationDestroy(kept);
  free(passes.data);
  return ok;
}

static bool write_output(const Compilation* c, tc_sink output) {
  tc_stage emit = c->options.emit;
  if (emit == TC_STAGE_MODULE) {
    return link_module(c->programs.items, c->programs.count, &c->parameters,
                       &c->options, output);
  }
  Text text = {0};
  bool ok = true;
  int count = emit == TC_STAGE_LINALG ? 1 : c->programs.count;
  for (int i = 0; ok && i < count; i++) {
    if (i > 0) append_format(&text, emits_ir(emit) ? "// -----\n" : "\n");
    ok = append_stage(&c->programs.items[i], emit, &text);
  }
  ok = ok && output.write(output.data, text.data, text.length);
  free(text.data);
  return ok;
}

static bool import(const Compilation* c, Op input) {
  if (c->input_stage > TC_STAGE_LINALG) return true;
  return run_passes(c, input,
                    c->input_stage == STAGE_INPUT
                        ? stages[TC_STAGE_LINALG].pipeline
                        : "tc-check-imported") &&
         mlirOperationVerify(input) &&
         dump_stage(c, &(Program){.module = input}, TC_STAGE_LINALG);
}

static bool open_spec(Compilation* c, Op input) {
  const tc_compile_options* options = &c->options;
  if (!options->spec) return true;
  if (c->input_stage > TC_STAGE_LINALG || options->emit == TC_STAGE_LINALG) {
    return error_at(location_of(input),
                    "a spec runs between the linalg and kernels stages, which "
                    "this compile does not pass through");
  }
  c->being_read = options->spec_name ? options->spec_name : "<spec>";
  c->spec = read_spec(c->context,
                      mlirStringRefCreate(options->spec, options->spec_size),
                      c->being_read);
  c->being_read = NULL;
  return c->spec.ptr != NULL;
}

static bool compile(Compilation* c, tc_sink output) {
  Op input = mlirModuleGetOperation(c->input);
  if (!read_stage(c, input) || !settle_targets(c, input)) return false;
  if (!open_spec(c, input)) return false;
  tc_stage emit = c->options.emit;
  bool assembles = emit == TC_STAGE_MODULE || emit == TC_STAGE_BINARY;
  for (int i = 0; assembles && i < c->programs.count; i++) {
    if (!check_assembler(&c->programs.items[i].target, c->nowhere))
      return false;
  }
  if (!open_parameters(c->options.parameters, c->options.parameter_count,
                       c->nowhere, &c->parameters) ||
      !import(c, input) || !check_parameters(&c->parameters, input)) {
    return false;
  }
  for (int i = 0; i < c->programs.count; i++) {
    bool is_last = i + 1 == c->programs.count;
    c->programs.items[i].module = is_last ? input : mlirOperationClone(input);
    if (is_last) c->input = (MlirModule){0};
    if (c->spec.ptr) attach_spec(c->programs.items[i].module, c->spec);
    if (!compile_target(c, i)) return false;
  }
  return write_output(c, output);
}

static bool names_other_files(Op input) {
  OpArray calls = collect_ops(input, "tc.user_kernel");
  free(calls.items);
  return calls.count > 0;
}

static bool recall_or_compile(Compilation* c, tc_sink output) {
  const Reporter* reporter = c->reporter;
  ModuleCache modules;
  if (open_module_cache(&c->options, reporter->source, reporter->file_name,
                        &modules)) {
    const Text* module = &modules.module.code;
    bool ok = output.write(output.data, module->data, module->length);
    close_module_cache(&modules, false);
    return ok;
  }
  c->being_read = reporter->file_name;
  c->input = read_program(c->context, reporter->source, reporter->file_name);
  c->being_read = NULL;
  modules.applies = modules.applies && c->input.ptr &&
                    !names_other_files(mlirModuleGetOperation(c->input));
  bool ok = c->input.ptr && compile(c, record_module(&modules, output));
  close_module_cache(&modules, ok && !reporter->has_spoken);
  return ok;
}

static void free_compilation(Compilation* c) {
  for (int i = 0; i < c->programs.count; i++) {
    Op module = c->programs.items[i].module;
    if (module.ptr) mlirOperationDestroy(module);
  }
  for (int i = 0; i < c->target_names.count; i++)
    free(c->target_names.items[i]);
  free((void*)c->target_names.items);
  free(c->programs.items);
  tc_parameter_files_close(&c->parameters);
  if (c->spec.ptr) mlirModuleDestroy(c->spec);
  if (c->input.ptr) mlirModuleDestroy(c->input);
  mlirContextDestroy(c->context);
}

static void compile_in_new_context(void* compilation) {
  Compilation* c = compilation;
  MlirDialectRegistry registry = create_registry();
  c->context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  if (c->threads.ptr) mlirContextSetThreadPool(c->context, c->threads);
  mlirRegisterAllLLVMTranslations(c->context);
  c->nowhere = mlirLocationUnknownGet(c->context);
  attach_reporter(c->context, c->reporter);
  if (!read_options(c)) {
    c->outcome = TC_COMPILE_BAD_OPTIONS;
  } else if (recall_or_compile(c, c->output)) {
    c->outcome = TC_COMPILE_OK;
  }
  free_compilation(c);
}

static void report_crash(const Compilation* c, const Crash* crash) {
  if (c->being_read) {
    report_failure(c->reporter, c->being_read,
                   "the file is damaged or malformed, and MLIR gave up reading "
                   "it (%s)",
                   crash->reason);
  } else {
    report_failure(c->reporter, c->reporter->file_name, CRASH_MESSAGE,
                   crash->reason);
  }
}

tc_compile_result compile_program(const tc_compile_options* options,
                                  Reporter* reporter, tc_sink output) {
  Compilation c = {.options = *options,
                   .reporter = reporter,
                   .output = output,
                   .outcome = TC_COMPILE_FAILED};
  size_t threads = options->thread_count;
  if (threads != 1) {
    c.threads = bridge_create_thread_pool(threads < MAX_THREADS ? threads
                                                                : MAX_THREADS);
  }
  if (options->survive_crashes) begin_catching_crashes();
  // This thread only waits while the pool works, so a crash finds that idle.
  Crash crash;
  if (!run_guarded(compile_in_new_context, &c, &crash)) {
    c.outcome = TC_COMPILE_FAILED;
    report_crash(&c, &crash);
  }
  if (options->survive_crashes) end_catching_crashes();
  if (c.threads.ptr) mlirLlvmThreadPoolDestroy(c.threads);
  return c.outcome;
}
