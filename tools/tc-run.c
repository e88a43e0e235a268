// tc-run: runs, checks or times a compiled module.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/compiling.h"
#include "common/flags.h"
#include "common/module_file.h"
#include "common/output_file.h"
#include "run/run.h"
#include "run/tensor_spec.h"
#include "run/watch.h"

const char tc_tool_name[] = "tc-run";

typedef struct {
  const char* path;
  const char* device;
  const char* function;
  const char* threads;
  const char* calls;
  const char* flush_mebibytes;
  const char* atol;
  const char* rtol;
  tc_word_list parameters;
  bool check;
  tc_device_options device_options;
  run_options run;
  watch watch;
} command_line;

static bool parse_flags(int argc, char** argv, command_line* line,
                        int* exit_code) {
  run_options* run = &line->run;
  const tc_flag flags[] = {
      {"--device", "DEVICE",
       "cpu, cuda[:N], rocm[:N] or sim[:ARCH]; by default\n"
       "the best that both module and machine have",
       .value = &line->device},
      {"--function", "NAME", "by default the only function, or main",
       .value = &line->function},
      {"--input", "TENSOR",
       "once for each argument, in order; a lone\n--input=random fills them "
       "all",
       .values = &run->inputs},
      {"--output", "@FILE",
       "once for each result: @y.npy, @y.bin for raw bytes,\n"
       "- to print every value, or empty to skip it",
       .values = &run->outputs},
      {"--expect", "TENSOR", "once for each result; exits 1 if one differs",
       .values = &run->expects},
      {"--atol", "X", "--expect allows a difference of up to",
       .value = &line->atol},
      {"--rtol", "X", "atol + rtol * |expected|; defaults go by type",
       .value = &line->rtol},
      {"--params", "[SCOPE=]FILE",
       "a .safetensors file with weights that are outside the\n"
       "module, or random; may be repeated",
       .values = &line->parameters},
      {"--threads", "N", "on the CPU; by default one for each processor",
       .value = &line->threads},
      {"--calls", "N", "call N times on the same buffers, and report the last",
       .value = &line->calls},
      {"--check", NULL,
       "run every function that has no arguments, and\n"
       "count those whose check ops pass",
       .is_on = &line->check},
      {"--trace", NULL,
       "print each launch with its operands and time, and\nflag where NaN and "
       "infinity first appear",
       .is_on = &line->watch.traces},
      {"--profile", NULL,
       "print each kernel's time, GFLOP/s and GB/s, and\nwrite a Perfetto "
       "trace",
       .is_on = &line->watch.profiles},
      {"--profile-file", "FILE", "where that goes; by default tc-profile.json",
       .value = &line->watch.profile.path},
      {"--benchmark", NULL, "warm up, then time calls",
       .is_on = &run->benchmark},
      {"--device-clock", "MIB",
       "on a GPU, time only the device's work, after\n"
       "overwriting so many MiB to empty its caches",
       .value = &line->flush_mebibytes},
      {"--json", NULL, "print the benchmark's figures as JSON",
       .is_on = &run->timing.as_json},
  };
  const tc_command command = {
      .name = TOOL,
      .operand_name = "MODULE.tcm",
      .summary =
          "Runs a function of a module that tc-compile made, and prints each\n"
          "result's type and first values.",
      .epilogue =
          "A TENSOR is one of:\n"
          "  @x.npy                  a NumPy file\n"
          "  2x3xbf16=@x.bin         raw bytes\n"
          "  2x3xf32=1,2,3,4,5,6     every value\n"
          "  2x3xf32=0.5             one value for all\n"
          "  random                  the same values in every run\n\n"
          "Exits 0 on success, 1 for a bad input or failed check, 2 for a "
          "wrong call.",
      .flags = flags,
      .flag_count = sizeof flags / sizeof flags[0]};
  return tc_parse_flags(&command, argc, argv, &line->path, exit_code);
}

static int parse_numbers(command_line* line) {
  run_options* run = &line->run;
  long threads = 0;
  long mebibytes = 0;
  run->calls = 1;
  run->atol = run->rtol = -1;
  if (!tc_parse_number(TOOL, "--atol", line->atol, &run->atol) ||
      !tc_parse_number(TOOL, "--rtol", line->rtol, &run->rtol) ||
      !tc_parse_count(TOOL, "--threads", line->threads, 1, &threads) ||
      !tc_parse_count(TOOL, "--calls", line->calls, 1, &run->calls) ||
      !tc_parse_count(TOOL, "--device-clock", line->flush_mebibytes, 0,
                      &mebibytes)) {
    return TC_EXIT_USAGE;
  }
  run->timing.by_device_clock = line->flush_mebibytes != NULL;
  // A size that saturates fails where it is allocated.
  run->timing.flush_bytes = (size_t)MIN(mebibytes, LONG_MAX >> 20) << 20;
  line->device_options.thread_count = (size_t)threads;
  return TC_EXIT_SUCCESS;
}

static const char* repeated_output_file(const tc_word_list* outputs) {
  for (size_t i = 0; i < outputs->count; i++) {
    const char* spec = outputs->items[i];
    if (*spec != '@' || !strcmp(spec, "@-") || !strncmp(spec, "@/dev/", 6)) {
      continue;
    }
    for (size_t earlier = 0; earlier < i; earlier++) {
      if (!strcmp(outputs->items[earlier], spec)) return spec + 1;
    }
  }
  return NULL;
}

static int check_combination(const command_line* line) {
  const run_options* run = &line->run;
  if ((run->timing.as_json || line->flush_mebibytes) && !run->benchmark) {
    return tc_usage_error(TOOL, "%s needs --benchmark",
                          run->timing.as_json ? "--json" : "--device-clock");
  }
  const watch* w = &line->watch;
  if (run->benchmark && (w->traces || w->profiles)) {
    return tc_usage_error(TOOL, "--benchmark takes no --trace or --profile");
  }
  if (w->profile.path && !w->profiles)
    return tc_usage_error(TOOL, "--profile-file needs --profile");
  if (w->profile.path && !strcmp(w->profile.path, "-")) {
    return tc_usage_error(TOOL, "--profile-file: expected a file, got '-'");
  }
  if (w->profile.path && tc_is_same_file(w->profile.path, line->path)) {
    return tc_usage_error(TOOL, "the profile would overwrite the module");
  }
  if (line->check && line->calls) {
    return tc_usage_error(TOOL, "--check takes no --calls");
  }
  if (line->check && (run->benchmark || run->inputs.count ||
                      run->outputs.count || run->expects.count)) {
    return tc_usage_error(
        TOOL, "--check takes no --input, --output, --expect or --benchmark");
  }
  const char* repeated = repeated_output_file(&run->outputs);
  if (repeated) {
    return tc_usage_error(TOOL, "two results would go to '%s'", repeated);
  }
  return TC_EXIT_SUCCESS;
}

// Standard output, unless data goes there.
static FILE* report_stream(const command_line* line) {
  bool is_taken = false;
  for (size_t i = 0; i < line->run.outputs.count; i++) {
    is_taken |= spec_is_standard_output(line->run.outputs.items[i]);
  }
  return is_taken ? stderr : stdout;
}

static int load_and_run(command_line* line, loaded_module* loaded) {
  loaded->module = tc_load_module(TOOL, line->path);
  if (!loaded->module) return TC_EXIT_FAILURE;
  int exit_code = open_device(line->device, &line->device_options, loaded);
  if (exit_code != TC_EXIT_SUCCESS) return exit_code;
  watch* w = &line->watch;
  if (!w->profile.path) w->profile.path = "tc-profile.json";
  if (w->profiles) line->run.profile = &w->profile;
  tc_prepare_options options = {.size = sizeof options,
                                .parameters = line->parameters.items,
                                .parameter_count = line->parameters.count,
                                .observer = &w->observer};
  const tc_function* function = NULL;
  bool ok = (line->check && !line->function) ||
            find_function(loaded->module, line->function, &function);
  ok = ok && watch_start(w, loaded->module, report_stream(line)) &&
       tc_succeeded(TOOL, tc_module_prepare(loaded->module, loaded->device,
                                            &options, &loaded->prepared)) &&
       tc_succeeded(
           TOOL, tc_context_create(loaded->prepared, NULL, &loaded->context)) &&
       (line->check ? run_checks(loaded, function)
                    : run_function(loaded, function, &line->run));
  ok &= watch_finish(w, ok ? loaded->prepared : NULL);
  return ok ? TC_EXIT_SUCCESS : TC_EXIT_FAILURE;
}

int main(int argc, char** argv) {
  tc_guard_output_files();
  command_line line = {.device_options = {.size = sizeof(tc_device_options)}};
  loaded_module loaded = {0};
  int exit_code = TC_EXIT_SUCCESS;
  if (parse_flags(argc, argv, &line, &exit_code)) {
    exit_code = parse_numbers(&line);
    if (exit_code == TC_EXIT_SUCCESS) exit_code = check_combination(&line);
    if (exit_code == TC_EXIT_SUCCESS) exit_code = load_and_run(&line, &loaded);
  }
  unload_module(&loaded);
  free((void*)line.parameters.items);
  free((void*)line.run.inputs.items);
  free((void*)line.run.outputs.items);
  free((void*)line.run.expects.items);
  return tc_finish_output(TOOL, exit_code);
}
