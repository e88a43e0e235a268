// tc-bisect: runs a program, and names the first kernel that differs from -O0.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bisect/checker.h"
#include "common/compiled_module.h"
#include "common/compiling.h"
#include "common/module_file.h"
#include "common/output_file.h"
#include "tc/module_records.h"

const char tc_tool_name[] = "tc-bisect";

typedef struct {
  const char* path;
  const char* reference_path;
  const char* device;
  const char* function;
  const char* threads;
  const char* calls;
  const char* atol;
  const char* rtol;
  tc_word_list inputs, parameters;
  bool without_cache;

  tc_compile_options compile;
  long thread_count, call_count;
  replay_table program, references;
  loaded_module loaded;
  checker checker;
} session;

static bool parse_flags(int argc, char** argv, session* s, int* exit_code) {
  const tc_flag flags[] = {
      {"--target", "T", "one, as for tc-compile; by default this machine's CPU",
       .value = &s->compile.targets},
      {"--input", "TENSOR", "as for tc-run; by default all are random",
       .values = &s->inputs},
      {"--params", "[SCOPE=]FILE",
       "as for tc-run: a .safetensors file, or random",
       .values = &s->parameters},
      {"-o", "DIR", "where the reproducer goes; by default tc-reproducer",
       .value = &s->checker.folder},
      {"--reference", "FILE",
       "what IN's kernels should compute, where IN is an edited\n"
       "dump or one past the kernels stage: its source, or its\n"
       "kernels dump",
       .value = &s->reference_path},
      {"--transform-spec", "FILE",
       "as for tc-compile; a kernel that it puts in is held to\nthe op that it "
       "replaces",
       .value = &s->compile.spec_name},
      {"--atol", "X", "allow floats a difference of up to", .value = &s->atol},
      {"--rtol", "X",
       "atol + rtol * |expected|, in place of the derived bounds",
       .value = &s->rtol},
      {"--verbose", NULL, "report on every launch",
       .is_on = &s->checker.verbose},
      {"--function", "NAME", "by default the only function, or main",
       .value = &s->function},
      {"--calls", "N", "call N times on the same buffers", .value = &s->calls},
      {"--device", "DEVICE", "as for tc-run", .value = &s->device},
      {"--threads", "N", "on the CPU; by default one for each processor",
       .value = &s->threads},
      {"--allow-tf32", NULL, "as for tc-compile",
       .is_on = &s->compile.allow_tf32},
      {"--no-cache", NULL, "as for tc-compile", .is_on = &s->without_cache},
  };
  const tc_command command = {
      .name = TOOL,
      .operand_name = "IN",
      .summary =
          "Runs a program, replays each kernel at -O0 on the inputs that it "
          "got,\n"
          "names the first that differs, and writes a reproducer for it.",
      .epilogue =
          "Example:\n"
          "  tc-bisect model.mlir --target=rocm:gfx942 --input=@x.npy\n\n"
          "Exits 0 if nothing differs, 1 for a wrong kernel or a bad input, 2 "
          "for a\n"
          "wrong call.",
      .flags = flags,
      .flag_count = sizeof flags / sizeof *flags};
  return tc_parse_flags(&command, argc, argv, &s->path, exit_code);
}

static int check_flags(session* s) {
  if (!tc_parse_count(TOOL, "--threads", s->threads, 1, &s->thread_count) ||
      !tc_parse_count(TOOL, "--calls", s->calls, 1, &s->call_count) ||
      !tc_parse_number(TOOL, "--atol", s->atol, &s->checker.atol) ||
      !tc_parse_number(TOOL, "--rtol", s->rtol, &s->checker.rtol)) {
    return TC_EXIT_USAGE;
  }
  const char* target = s->compile.targets;
  if (target && (strchr(target, ',') || !strcmp(target, "cuda"))) {
    return tc_usage_error(TOOL, "give one target, such as cuda:sm_80");
  }
  if (!*s->checker.folder) return tc_usage_error(TOOL, "-o: expected a folder");
  return tc_read_cache_limit(TOOL, &s->compile.cache_bytes);
}

static bool discard(void* data, const void* bytes, size_t size) {
  (void)data, (void)bytes, (void)size;
  return true;
}

// With a null `module`, only the table is wanted.
static int compile_file(tc_compile_options options, const char* path,
                        replay_table* table, tc_module** module) {
  tc_input_file source;
  if (!tc_input_file_open(&source, path)) return tc_cannot_read(TOOL, path);
  options.replay = replay_table_add;
  options.replay_data = table;
  options.emit = module ? TC_STAGE_MODULE : TC_STAGE_KERNELS;
  const char* name = strcmp(path, "-") ? path : "<stdin>";
  tc_compile_result outcome =
      module ? tc_compile_and_open(&options, source, name, module)
             : tc_compile(&options, source.bytes, source.size, name,
                          (tc_sink){discard, NULL});
  tc_input_file_close(&source);
  return (int)outcome;
}

static int compile_program(session* s) {
  tc_compile_options options = s->compile;
  char* spec = NULL;
  if (options.spec_name &&
      !tc_read_file(options.spec_name, &spec, &options.spec_size)) {
    return tc_cannot_read(TOOL, options.spec_name);
  }
  options.spec = spec;
  int code = compile_file(options, s->path, &s->program, &s->loaded.module);
  free(spec);
  return code;
}

static bool is_all_emitted(const replay_table* table) {
  for (const replay* kernel = table->first; kernel; kernel = kernel->next) {
    if (kernel->reference.text) return false;
  }
  return table->first != NULL;
}

static int find_references(session* s) {
  s->checker.program = s->checker.references = &s->program;
  if (!s->reference_path) {
    if (!is_all_emitted(&s->program)) return TC_EXIT_SUCCESS;
    return tc_tool_error(TOOL,
                         "%s does not say what its kernels compute; name its "
                         "source with --reference",
                         s->path);
  }
  s->checker.references = &s->references;
  tc_compile_options options = s->compile;
  const tc_file_target* target =
      tc_module_record(s->loaded.module, TC_SECTION_TARGETS, 0);
  if (!options.targets)
    options.targets = tc_module_string(s->loaded.module, target->name);
  int code = compile_file(options, s->reference_path, &s->references, NULL);
  if (code != TC_EXIT_SUCCESS ||
      s->references.site_count == s->program.site_count)
    return code;
  return tc_tool_error(
      TOOL, "the reference is another program: expected %zu launches, got %zu",
      s->program.site_count, s->references.site_count);
}

static bool open_oracle(session* s) {
  oracle* with = &s->checker.oracle;
  with->compile = (tc_compile_options){.size = sizeof with->compile,
                                       .unoptimized = true,
                                       .messages = s->compile.messages,
                                       .cache_folder = s->compile.cache_folder,
                                       .cache_bytes = s->compile.cache_bytes};
  tc_device_options options = {.size = sizeof options, .thread_count = 1};
  return tc_succeeded(TOOL, tc_device_open("cpu", &options, &with->cpu));
}

static bool observe(session* s, invocation* call) {
  loaded_module* loaded = &s->loaded;
  tc_observer observer = checker_observer(&s->checker);
  tc_prepare_options options = {.size = sizeof options,
                                .parameters = s->parameters.items,
                                .parameter_count = s->parameters.count,
                                .observer = &observer};
  tc_status status = tc_module_prepare(loaded->module, loaded->device, &options,
                                       &loaded->prepared);
  if (!status)
    status = tc_context_create(loaded->prepared, NULL, &loaded->context);
  for (long i = 0; !status && i < s->call_count; i++)
    status = invocation_run(call);
  return checker_report(&s->checker, status);
}

static int run(session* s) {
  tc_device_options options = {.size = sizeof options,
                               .thread_count = (size_t)s->thread_count};
  int code = open_device(s->device, &options, &s->loaded);
  if (code != TC_EXIT_SUCCESS) return code;
  const char* random = "random";
  tc_word_list inputs =
      s->inputs.count > 0 ? s->inputs : (tc_word_list){&random, 1};
  const tc_function* function = NULL;
  invocation call = {0};
  bool ok = find_function(s->loaded.module, s->function, &function) &&
            invocation_create(&call, &s->loaded, function) &&
            upload_inputs(&call, &inputs) && open_oracle(s) &&
            observe(s, &call);
  invocation_destroy(&call);
  return ok ? TC_EXIT_SUCCESS : TC_EXIT_FAILURE;
}

int main(int argc, char** argv) {
  tc_guard_output_files();
  session s = {.compile = {.size = sizeof(tc_compile_options),
                           .survive_crashes = true,
                           .messages = {tc_print_message, (void*)TOOL}},
               .call_count = 1,
               .checker = {.atol = -1, .rtol = -1, .folder = "tc-reproducer"}};
  char* cache_folder = NULL;
  int code = TC_EXIT_SUCCESS;
  if (parse_flags(argc, argv, &s, &code)) {
    s.compile.cache_folder = cache_folder =
        s.without_cache ? NULL : tc_find_cache_folder();
    code = check_flags(&s);
    if (code == TC_EXIT_SUCCESS) code = compile_program(&s);
    if (code == TC_EXIT_SUCCESS) code = find_references(&s);
    if (code == TC_EXIT_SUCCESS) code = run(&s);
  }
  checker_free(&s.checker);
  replay_table_free(&s.program);
  replay_table_free(&s.references);
  tc_device_free(s.checker.oracle.cpu);
  unload_module(&s.loaded);
  free(cache_folder);
  free((void*)s.inputs.items);
  free((void*)s.parameters.items);
  return tc_finish_output(TOOL, code);
}
