#include "tune/contender.h"

#include <stdlib.h>
#include <string.h>

#include "common/compiled_module.h"
#include "common/compiling.h"
#include "common/module_file.h"
#include "tc/module_records.h"

// Overwritten before each launch on a GPU, which empties its caches and hides
// the time that launching takes.
enum { FLUSH_BYTES = 256 << 20 };

void workload_free(workload* work) {
  for (size_t i = 0;
       work->tensors && i < work->argument_count + work->output_count; i++) {
    free(work->tensors[i].data);
  }
  free(work->tensors);
  tc_device_free(work->device);
}

// Takes the status.
static bool succeeds(tc_status status, problem_text* problem) {
  bool ok = !status || REFUSE(problem, "%s", tc_status_message(status));
  tc_status_free(status);
  return ok;
}

// The reason alone: the place is in a spec that the user never sees.
static bool keep_error(void* problem, const void* bytes, size_t size) {
  static const char lead[] = "error: ";
  const char* at = memmem(bytes, size, lead, strlen(lead));
  if (!at) return true;
  at += strlen(lead);
  (void)REFUSE((problem_text*)problem, "%.*s", (int)strcspn(at, ";\n"), at);
  return true;
}

static tc_compile_result compile_module(contender* any, const workload* work,
                                        const tc_compile_options* options) {
  return tc_compile_and_open(options, work->source, work->source_name,
                             &any->loaded.module);
}

bool contender_compile(contender* other, const workload* work, const char* spec,
                       problem_text* problem) {
  tc_compile_options options = work->compile;
  options.messages = (tc_sink){keep_error, problem};
  options.spec = spec;
  options.spec_size = spec ? strlen(spec) : 0;
  (void)REFUSE(problem, "it does not compile");
  return compile_module(other, work, &options) == TC_COMPILE_OK;
}

static bool add_time(void* data, const tc_launch* launch) {
  ((contender*)data)->kernel_ms[launch->kernel] += launch->ms;
  return true;
}

static bool load(contender* any, const workload* work, problem_text* problem) {
  loaded_module* loaded = &any->loaded;
  loaded->device = work->device;
  any->kernel_count =
      tc_module_record_count(loaded->module, TC_SECTION_KERNELS);
  any->kernel_ms = calloc(any->kernel_count + 1, sizeof(double));
  if (!any->kernel_ms) return REFUSE(problem, "out of memory");
  tc_prepare_options options = {.size = sizeof options,
                                .parameters = work->parameters.items,
                                .parameter_count = work->parameters.count};
  const tc_function* function = NULL;
  if (!find_function(loaded->module, work->function_name, &function) ||
      !succeeds(tc_module_prepare(loaded->module, loaded->device, &options,
                                  &loaded->prepared),
                problem) ||
      !succeeds(tc_context_create(loaded->prepared, NULL, &loaded->context),
                problem)) {
    return false;
  }
  tc_observer observer = {sizeof observer, .after = add_time, .data = any};
  size_t flush_bytes = work->is_simulated ? 0 : FLUSH_BYTES;
  return succeeds(tc_context_observe(loaded->context, &observer), problem) &&
         (!work->is_gpu ||
          succeeds(tc_context_time_calls(loaded->context, flush_bytes),
                   problem)) &&
         invocation_create(&any->call, loaded, function);
}

bool contender_call(contender* any, problem_text* problem) {
  memset(any->kernel_ms, 0, any->kernel_count * sizeof(double));
  return succeeds(invocation_run(&any->call), problem);
}

static const tc_buffer* output_buffer(const invocation* call, size_t index) {
  const tc_function* function = call->function;
  if (index < function->result_count) return call->results[index];
  index -= function->result_count;
  return call->arguments[function->updated_arguments[index]];
}

static bool choose_device(const tc_module* module, workload* work,
                          problem_text* problem) {
  const tc_file_target* target =
      tc_module_record(module, TC_SECTION_TARGETS, 0);
  snprintf(work->target, sizeof work->target, "%s",
           tc_module_string(module, target->name));
  work->is_gpu = target->driver != TC_DRIVER_CPU;
  work->is_simulated = target->driver == TC_DRIVER_SIM;
  const tc_device_options* options = &work->device_options;
  return succeeds(
      work->device_name
          ? tc_device_open(work->device_name, options, &work->device)
          : tc_device_open_best(module, options, &work->device),
      problem);
}

static bool record_call(contender* first, workload* work,
                        problem_text* problem) {
  const invocation* call = &first->call;
  work->argument_count = call->function->argument_count;
  work->output_count = output_count(call->function);
  work->tensors = calloc(work->argument_count + work->output_count + 1,
                         sizeof(host_tensor));
  if (!work->tensors) return REFUSE(problem, "out of memory");
  host_tensor* next = work->tensors;
  bool ok = true;
  for (size_t i = 0; ok && i < work->argument_count; i++) {
    ok = download_tensor(call->arguments[i], next++);
  }
  ok = ok && contender_call(first, problem);
  for (size_t i = 0; ok && i < work->output_count; i++) {
    ok = download_tensor(output_buffer(call, i), next++);
  }
  return ok;
}

bool contender_start_first(contender* first, workload* work) {
  tc_compile_options options = work->compile;
  options.messages = (tc_sink){tc_print_message, (void*)TOOL};
  const char* random = "random";
  tc_word_list inputs =
      work->inputs.count > 0 ? work->inputs : (tc_word_list){&random, 1};
  problem_text problem = {""};
  tc_compile_result outcome = compile_module(first, work, &options);
  work->has_bad_options = outcome == TC_COMPILE_BAD_OPTIONS;
  bool ok = outcome == TC_COMPILE_OK &&
            choose_device(first->loaded.module, work, &problem) &&
            load(first, work, &problem) &&
            upload_inputs(&first->call, &inputs) &&
            record_call(first, work, &problem);
  if (*problem.text) tc_tool_error(TOOL, "%s", problem.text);
  return ok;
}

static bool check_output(const invocation* call, const workload* work,
                         size_t index, problem_text* problem) {
  const host_tensor* want = &work->tensors[work->argument_count + index];
  host_tensor got = {0};
  bool ok = download_tensor(output_buffer(call, index), &got) &&
            (tc_tensor_type_equal(&got.type, &want->type) ||
             REFUSE(problem, "output %zu has another shape", index));
  if (ok) {
    tc_tolerance tolerance =
        tolerance_for(want->type.element_type, work->atol, work->rtol);
    tc_status status =
        tc_tensor_compare(&got.type, got.data, want->data, &tolerance);
    ok =
        !status ||
        REFUSE(problem, "output %zu differs %s with --atol=%g --rtol=%g", index,
               tc_status_message(status), tolerance.atol, tolerance.rtol);
    tc_status_free(status);
  }
  free(got.data);
  return ok;
}

bool contender_check(contender* other, const workload* work,
                     problem_text* problem) {
  (void)REFUSE(problem, "it cannot be run");
  bool ok = load(other, work, problem);
  for (size_t i = 0; ok && i < work->argument_count; i++) {
    ok = upload_tensor(work->device, &work->tensors[i],
                       &other->call.arguments[i]);
  }
  ok = ok && contender_call(other, problem);
  for (size_t i = 0; ok && i < work->output_count; i++) {
    ok = check_output(&other->call, work, i, problem);
  }
  return ok;
}

void contender_free(contender* any) {
  invocation_destroy(&any->call);
  tc_context_free(any->loaded.context);
  tc_prepared_module_free(any->loaded.prepared);
  tc_module_free(any->loaded.module);
  free(any->kernel_ms);
  *any = (contender){0};
}

static const tc_file_kernel* kernel_record(const contender* any,
                                           size_t kernel) {
  return tc_module_record(any->loaded.module, TC_SECTION_KERNELS, kernel);
}

// No label ends in a number of its own.
static const char* kernel_name(const contender* any, size_t kernel,
                               size_t* label_length) {
  const char* name =
      tc_module_string(any->loaded.module, kernel_record(any, kernel)->name);
  const char* last = strrchr(name, '_');
  bool is_numbered = last && !last[1 + strspn(last + 1, "0123456789")];
  *label_length = is_numbered ? (size_t)(last - name) : strlen(name);
  return name;
}

char* kernel_label(const contender* any, size_t kernel) {
  size_t length = 0;
  const char* name = kernel_name(any, kernel, &length);
  return strndup(name, length);
}

static bool has_label(const contender* any, size_t kernel, const char* label) {
  size_t length = 0;
  const char* name = kernel_name(any, kernel, &length);
  return strlen(label) == length && !strncmp(name, label, length);
}

double label_ms(const contender* any, const char* label) {
  double ms = 0;
  for (size_t i = 0; i < any->kernel_count; i++) {
    if (has_label(any, i, label)) ms += any->kernel_ms[i];
  }
  return ms;
}

config label_config(const contender* any, const char* label, bool only_first) {
  config shared = {0};
  bool is_first = true;
  for (size_t i = 0; kernel_record(any, i) && (is_first || !only_first); i++) {
    if (!has_label(any, i, label)) continue;
    config own = config_parse(
        tc_module_string(any->loaded.module, kernel_record(any, i)->config));
    if (is_first) shared = own;
    config_filter(&shared, &own, true);
    is_first = false;
  }
  return shared;
}
