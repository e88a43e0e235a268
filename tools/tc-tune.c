// tc-tune: times other configs for a program's kernels, and writes a spec that
// pins the faster ones.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/compiling.h"
#include "common/output_file.h"
#include "tune/search.h"

const char tc_tool_name[] = "tc-tune";

enum { DEFAULT_SECONDS = 60 };

typedef struct {
  const char* input_path;
  const char* output_path;
  const char* seconds;
  const char* candidates;
  const char* threads;
  const char* atol;
  const char* rtol;
  bool without_cache;
  workload work;
  search_options search;
} command_line;

static bool parse_flags(int argc, char** argv, command_line* line,
                        int* exit_code) {
  workload* work = &line->work;
  const tc_flag flags[] = {
      {"-o", "SPEC", "where to write; by default standard output",
       .value = &line->output_path},
      {"--target", "T", "one, as for tc-compile; by default this machine's CPU",
       .value = &work->compile.targets},
      {"--seconds", "S", "start no more candidates after this; by default 60",
       .value = &line->seconds},
      {"--candidates", "N", "the most to run for each kernel",
       .value = &line->candidates},
      {"--pin-all", NULL, "also pin the configs that nothing beats",
       .is_on = &line->search.pin_all},
      {"--verbose", NULL, "report on every candidate",
       .is_on = &line->search.verbose},
      {"--input", "TENSOR", "as for tc-run; by default all are random",
       .values = &work->inputs},
      {"--params", "[SCOPE=]FILE",
       "as for tc-run: a .safetensors file, or random",
       .values = &work->parameters},
      {"--function", "NAME", "by default the only function, or main",
       .value = &work->function_name},
      {"--device", "DEVICE", "as for tc-run", .value = &work->device_name},
      {"--threads", "N", "on the CPU; by default one for each processor",
       .value = &line->threads},
      {"--atol", "X", "a candidate's results may differ by up to",
       .value = &line->atol},
      {"--rtol", "X", "atol + rtol * |usual|; defaults go by type",
       .value = &line->rtol},
      {"--allow-tf32", NULL, "as for tc-compile",
       .is_on = &work->compile.allow_tf32},
      {"--no-cache", NULL, "as for tc-compile", .is_on = &line->without_cache},
  };
  const tc_command command = {
      .name = TOOL,
      .operand_name = "IN",
      .summary =
          "Times other configs for each kernel of a program, checks their\n"
          "results, and writes a transform spec that pins the faster ones.",
      .epilogue =
          "Example:\n"
          "  tc-tune model.mlir -o tuned.mlir\n"
          "  tc-compile model.mlir --transform-spec=tuned.mlir -o model.tcm",
      .flags = flags,
      .flag_count = sizeof flags / sizeof *flags};
  return tc_parse_flags(&command, argc, argv, &line->input_path, exit_code);
}

static bool would_overwrite(const command_line* line) {
  bool would = tc_is_same_file(line->input_path, line->output_path);
  const tc_word_list* parameters = &line->work.parameters;
  for (size_t i = 0; i < parameters->count; i++) {
    would |= tc_is_same_file(tc_parameter_path(parameters->items[i]),
                             line->output_path);
  }
  return would;
}

static int check_flags(command_line* line) {
  workload* work = &line->work;
  search_options* search = &line->search;
  long threads = 0;
  if (!tc_parse_number(TOOL, "--seconds", line->seconds, &search->seconds) ||
      !tc_parse_count(TOOL, "--candidates", line->candidates, 1,
                      &search->candidates) ||
      !tc_parse_count(TOOL, "--threads", line->threads, 1, &threads) ||
      !tc_parse_number(TOOL, "--atol", line->atol, &work->atol) ||
      !tc_parse_number(TOOL, "--rtol", line->rtol, &work->rtol)) {
    return TC_EXIT_USAGE;
  }
  work->device_options.thread_count = (size_t)threads;
  const char* target = work->compile.targets;
  if (target && (strchr(target, ',') || !strcmp(target, "cuda"))) {
    return tc_usage_error(TOOL, "give one target, such as cuda:sm_80");
  }
  if (would_overwrite(line)) {
    return tc_usage_error(TOOL, "the output would overwrite an input");
  }
  return tc_read_cache_limit(TOOL, &work->compile.cache_bytes);
}

static int cannot(const char* verb, const char* path) {
  return tc_tool_error(TOOL, "cannot %s %s: %s", verb, path, strerror(errno));
}

// A path that cannot be written shows before the search, which takes long.
static int tune_and_write(command_line* line) {
  tc_output_file probe = {0};
  if (!tc_output_file_open(&probe, line->output_path)) {
    return cannot("write", line->output_path);
  }
  // A pipe stays open, or its reader would see the end.
  bool is_direct = !probe.path;
  if (!is_direct) tc_output_file_discard(&probe);
  char* spec = tune(&line->work, &line->search);
  int code = line->work.has_bad_options ? TC_EXIT_USAGE : TC_EXIT_FAILURE;
  if (spec) {
    code = tc_write_file(line->output_path, spec, strlen(spec))
               ? TC_EXIT_SUCCESS
               : cannot("write", line->output_path);
  }
  free(spec);
  tc_output_file_discard(&probe);
  return code;
}

static int read_and_tune(command_line* line) {
  workload* work = &line->work;
  if (!tc_input_file_open(&work->source, line->input_path)) {
    return tc_cannot_read(TOOL, line->input_path);
  }
  work->source_name =
      strcmp(line->input_path, "-") ? line->input_path : "<stdin>";
  char* cache_folder = line->without_cache ? NULL : tc_find_cache_folder();
  work->compile.cache_folder = cache_folder;
  int code = tune_and_write(line);
  workload_free(work);
  free(cache_folder);
  tc_input_file_close(&work->source);
  return code;
}

int main(int argc, char** argv) {
  tc_guard_output_files();
  command_line line = {
      .output_path = "-",
      .work = {.compile = {.size = sizeof(tc_compile_options),
                           .survive_crashes = true},
               .device_options = {.size = sizeof(tc_device_options)},
               .atol = -1,
               .rtol = -1},
      .search = {.seconds = DEFAULT_SECONDS, .candidates = LONG_MAX}};
  int code = TC_EXIT_SUCCESS;
  if (parse_flags(argc, argv, &line, &code) &&
      (code = check_flags(&line)) == TC_EXIT_SUCCESS) {
    code = read_and_tune(&line);
  }
  free((void*)line.work.inputs.items);
  free((void*)line.work.parameters.items);
  return code;
}
