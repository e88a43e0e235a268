#include "run/run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/module_file.h"
#include "run/tensor_spec.h"

enum { SHOWN_ELEMENTS = 16 };

// What tc-run holds for one output.
typedef struct {
  char name[48];  // "result 0", "argument 2"
  tc_buffer* const* buffer;
  host_tensor got;
  host_tensor expected;
  tc_output_file file;
} result_state;

bool find_function(const tc_module* module, const char* name,
                   const tc_function** out) {
  size_t count = tc_module_function_count(module);
  if (count == 0) return FAIL("the module has no public function");
  *out = tc_module_function(module, 0);
  if (count == 1 && !name) return true;
  tc_status status = tc_module_find_function(module, name ? name : "main", out);
  if (!status) return true;
  fprintf(stderr, "%s: error: %s; --function takes", TOOL,
          tc_status_message(status));
  tc_status_free(status);
  for (size_t i = 0; i < count; i++) {
    fputs(i ? ", '" : " '", stderr);
    tc_print_text(stderr, tc_module_function(module, i)->name);
    fputc('\'', stderr);
  }
  fputc('\n', stderr);
  return false;
}

// Names the flag's file too, where it has one.
static bool refuse_spec(const char* role, size_t index, const char* spec,
                        const problem_text* problem) {
  const char* file = strchr(spec, '@');
  if (!file) return FAIL("%s %zu: %s", role, index, problem->text);
  return FAIL("%s %zu (%s): %s", role, index, file + 1, problem->text);
}

static bool check_count(const char* flag, const tc_word_list* given,
                        const tc_tensor_type* types, size_t count) {
  if (given->count == count) return true;
  fprintf(stderr, "%s: error: expected %zu %s flag%s", TOOL, count, flag,
          count == 1 ? "" : "s");
  for (size_t i = 0; i < count; i++) {
    fprintf(stderr, "%s%s", i ? ", " : " (",
            tc_tensor_type_text(&types[i]).text);
  }
  fprintf(stderr, "%s, got %zu\n", count ? ")" : "", given->count);
  return false;
}

bool upload_tensor(tc_device* device, const host_tensor* tensor,
                   tc_buffer** out) {
  return tc_succeeded(TOOL, tc_buffer_create(device, &tensor->type, out)) &&
         tc_succeeded(TOOL, tc_buffer_write(*out, tensor->data, tensor->size));
}

static bool upload_input(invocation* call, size_t index, const char* spec) {
  const tc_tensor_type* declared = &call->function->arguments[index];
  tc_buffer** buffer = &call->arguments[index];
  host_tensor tensor;
  problem_text problem;
  bool ok = spec_read(spec, declared, index, &tensor, &problem) ||
            refuse_spec("input", index, spec, &problem);
  ok = ok && upload_tensor(call->loaded->device, &tensor, buffer);
  free(tensor.data);
  return ok;
}

bool upload_inputs(invocation* call, const tc_word_list* inputs) {
  const tc_function* function = call->function;
  bool all_random = inputs->count == 1 && !strcmp(inputs->items[0], "random");
  bool ok = all_random || check_count("--input", inputs, function->arguments,
                                      function->argument_count);
  for (size_t i = 0; ok && i < function->argument_count; i++) {
    ok = upload_input(call, i, inputs->items[all_random ? 0 : i]);
  }
  return ok;
}

static bool check_outputs(const tc_tensor_type* types, size_t count,
                          const tc_word_list* outputs) {
  if (outputs->count > 0 && !check_count("--output", outputs, types, count)) {
    return false;
  }
  for (size_t i = 0; i < outputs->count; i++) {
    problem_text problem;
    if (!spec_check_output(outputs->items[i], &types[i], &problem)) {
      return refuse_spec("output", i, outputs->items[i], &problem);
    }
  }
  return true;
}

static bool read_expected(const tc_tensor_type* types, size_t count,
                          const tc_word_list* expects, result_state* results) {
  if (expects->count > 0 && !check_count("--expect", expects, types, count)) {
    return false;
  }
  for (size_t i = 0; i < expects->count; i++) {
    problem_text problem;
    if (!spec_read(expects->items[i], &types[i], i, &results[i].expected,
                   &problem)) {
      return refuse_spec("--expect for result", i, expects->items[i], &problem);
    }
  }
  return true;
}

bool download_tensor(const tc_buffer* buffer, host_tensor* out) {
  problem_text problem;
  if (!host_tensor_create(out, tc_buffer_type(buffer), &problem)) {
    return FAIL("%s", problem.text);
  }
  return tc_succeeded(TOOL, tc_buffer_read(buffer, out->data, out->size));
}

static bool download_results(const invocation* call, result_state* results) {
  for (size_t i = 0; i < output_count(call->function); i++) {
    if (!download_tensor(*results[i].buffer, &results[i].got)) return false;
  }
  return true;
}

static tc_tolerance default_tolerance(tc_element_type type) {
  switch (tc_element_type_info(type)->scalar_type) {
    case TC_F32:
    case TC_F64:
      return (tc_tolerance){.atol = 1e-4, .rtol = 1e-5};
    case TC_F16:
      return (tc_tolerance){.atol = 1e-3, .rtol = 1e-3};
    case TC_BF16:
      return (tc_tolerance){.atol = 1e-2, .rtol = 1e-2};
    default:
      return (tc_tolerance){0};
  }
}

tc_tolerance tolerance_for(tc_element_type type, double atol, double rtol) {
  tc_tolerance usual = default_tolerance(type);
  return (tc_tolerance){atol >= 0 ? atol : usual.atol,
                        rtol >= 0 ? rtol : usual.rtol};
}

static bool compare_results(const result_state* results,
                            const run_options* options) {
  bool all_match = true;
  for (size_t i = 0; i < options->expects.count; i++) {
    const host_tensor* got = &results[i].got;
    const tc_tensor_type* expected = &results[i].expected.type;
    if (!tc_tensor_type_equal(&got->type, expected)) {
      all_match = FAIL("%s: expected %s, got %s", results[i].name,
                       tc_tensor_type_text(expected).text,
                       tc_tensor_type_text(&got->type).text);
      continue;
    }
    tc_tolerance tolerance =
        tolerance_for(got->type.element_type, options->atol, options->rtol);
    tc_status status = tc_tensor_compare(&got->type, got->data,
                                         results[i].expected.data, &tolerance);
    if (status) {
      all_match =
          FAIL("%s %s with --atol=%g --rtol=%g", results[i].name,
               tc_status_message(status), tolerance.atol, tolerance.rtol);
    }
    tc_status_free(status);
  }
  return all_match;
}

// Every file is complete before the first one gets its name.
static bool write_outputs(result_state* results, const tc_word_list* outputs) {
  for (size_t i = 0; i < outputs->count; i++) {
    problem_text problem;
    if (!spec_write(outputs->items[i], &results[i].got, &results[i].file,
                    &problem)) {
      return refuse_spec("output", i, outputs->items[i], &problem);
    }
  }
  if (tc_finish_output(TOOL, TC_EXIT_SUCCESS) != TC_EXIT_SUCCESS) return false;
  for (size_t i = 0; i < outputs->count; i++) {
    if (!tc_output_file_commit(&results[i].file)) {
      return FAIL("%s: %s", outputs->items[i] + 1, strerror(errno));
    }
  }
  return true;
}

static void show_results(const tc_function* function,
                         const result_state* results,
                         const run_options* options) {
  if (options->benchmark) return;
  for (size_t i = 0; i < options->outputs.count; i++) {
    if (spec_is_standard_output(options->outputs.items[i])) return;
  }
  for (size_t i = 0; i < output_count(function); i++) {
    printf("%s: ", results[i].name);
    host_tensor_print(&results[i].got, SHOWN_ELEMENTS, stdout);
  }
}

static void describe_outputs(const invocation* call, result_state* results,
                             tc_tensor_type* types) {
  const tc_function* function = call->function;
  for (size_t i = 0; i < output_count(function); i++) {
    bool is_result = i < function->result_count;
    size_t at =
        is_result ? i : function->updated_arguments[i - function->result_count];
    snprintf(results[i].name, sizeof results[i].name, "%s %zu",
             is_result ? "result" : "argument", at);
    results[i].buffer = is_result ? &call->results[at] : &call->arguments[at];
    types[i] = is_result ? function->results[at] : function->arguments[at];
  }
}

static tc_status call_repeatedly(const invocation* call,
                                 const run_options* options) {
  tc_status status = NULL;
  for (long i = 0; i < options->calls && !status; i++) {
    if (i == 1 && options->profile) profile_end_warm_up(options->profile);
    status = invocation_run(call);
  }
  return status;
}

static bool run_and_report(invocation* call, result_state* results,
                           tc_tensor_type* types, const run_options* options) {
  size_t count = output_count(call->function);
  bool needs_results = !options->benchmark || options->expects.count > 0 ||
                       options->outputs.count > 0;
  describe_outputs(call, results, types);
  if (!check_outputs(types, count, &options->outputs) ||
      !upload_inputs(call, &options->inputs) ||
      !read_expected(types, count, &options->expects, results) ||
      !tc_succeeded(TOOL, call_repeatedly(call, options)) ||
      (needs_results && !download_results(call, results))) {
    return false;
  }
  show_results(call->function, results, options);
  return compare_results(results, options) &&
         (!options->benchmark ||
          tc_succeeded(TOOL, benchmark(call, &options->timing))) &&
         write_outputs(results, &options->outputs);
}

bool run_function(const loaded_module* loaded, const tc_function* function,
                  const run_options* options) {
  size_t count = output_count(function);
  result_state* results = calloc(count + 1, sizeof *results);
  if (!results) return FAIL("out of memory");
  tc_tensor_type* types = calloc(count + 1, sizeof *types);
  invocation call = {0};
  bool ok = (types || FAIL("out of memory")) &&
            invocation_create(&call, loaded, function) &&
            run_and_report(&call, results, types, options);
  invocation_destroy(&call);
  free(types);
  for (size_t i = 0; i < count; i++) {
    free(results[i].got.data);
    free(results[i].expected.data);
    tc_output_file_discard(&results[i].file);
  }
  free(results);
  return ok;
}

static bool run_check(const loaded_module* loaded,
                      const tc_function* function) {
  invocation call;
  if (!invocation_create(&call, loaded, function)) return false;
  tc_status status = invocation_run(&call);
  invocation_destroy(&call);
  bool passed = status == NULL;
  fputs(passed ? "PASS " : "FAIL ", stdout);
  tc_print_text(stdout, function->name);
  printf("%s%s\n", passed ? "" : ": ", tc_status_message(status));
  tc_status_free(status);
  return passed;
}

bool run_checks(const loaded_module* loaded, const tc_function* only) {
  size_t passed = 0;
  size_t total = 0;
  for (size_t i = 0; i < tc_module_function_count(loaded->module); i++) {
    const tc_function* function = tc_module_function(loaded->module, i);
    if (function->argument_count > 0 || (only && function != only)) continue;
    passed += run_check(loaded, function);
    total++;
  }
  printf("%zu passed, %zu failed\n", passed, total - passed);
  if (total == 0) return FAIL("--check found no function without arguments");
  return passed == total;
}
