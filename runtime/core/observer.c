#include "core/observer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "core/buffer.h"
#include "core/failure.h"
#include "core/threads.h"

typedef struct {
  tc_launch launch;  // first, since callbacks hand its address back
  tc_device* device;
} observed_launch;

tc_status tc_observer_copy(const tc_observer* given, tc_observer* out) {
  TC_TRY(tc_check_options(given, sizeof *given));
  *out = given ? *given : (tc_observer){0};
  return NULL;
}

// For a table whose records begin with a number that they are sorted by: the
// first whose number is at least `key`.
static size_t first_record_from(const tc_module* module, tc_section_kind kind,
                                size_t key) {
  size_t low = 0;
  for (size_t high = tc_module_record_count(module, kind); low < high;) {
    size_t middle = low + ((high - low) / 2);
    if (*(const uint32_t*)tc_module_record(module, kind, middle) < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static void find_site(const tc_prepared_module* prepared, const int64_t* grid,
                      tc_launch* launch) {
  const tc_module* module = prepared->module;
  if (tc_module_record_count(module, TC_SECTION_SITES) == 0) return;
  size_t target = 0;
  while (tc_module_record(module, TC_SECTION_TARGETS, target) !=
         prepared->target)
    target++;
  size_t first = first_record_from(module, TC_SECTION_LAUNCHES, target);
  const tc_file_site* site =
      tc_module_record(module, TC_SECTION_SITES, first + (size_t)grid[3]);
  if (!site) return;
  launch->site = (size_t)grid[3];
  launch->location = tc_module_string(module, site->location);
}

static int64_t extent_value(tc_file_extent extent, const uint64_t* arguments) {
  return extent < 0 ? (int64_t)arguments[~extent] : extent;
}

static tc_tensor_type operand_type(const tc_file_operand* record,
                                   const uint64_t* arguments) {
  tc_tensor_type type = {.element_type = (tc_element_type)record->element_type,
                         .rank = (int32_t)MIN(record->rank, TC_MAX_RANK)};
  for (uint32_t i = 0; i < record->rank; i++) {
    int64_t extent = extent_value(record->dims[i], arguments);
    int64_t* dim = &type.dims[MIN(i, TC_MAX_RANK - 1)];
    if (__builtin_mul_overflow(i < TC_MAX_RANK ? 1 : *dim, extent, dim))
      *dim = -1;
  }
  return type;
}

// `operands` has room for each of the kernel's `limit` arguments.
static size_t describe_operands(const tc_module* module, size_t kernel,
                                const uint64_t* arguments, size_t limit,
                                tc_launch_operand* operands) {
  size_t first = first_record_from(module, TC_SECTION_OPERANDS, kernel);
  for (size_t i = 0;; i++) {
    const tc_file_operand* record =
        tc_module_record(module, TC_SECTION_OPERANDS, first + i);
    if (i == limit || !record || record->kernel != kernel) return i;
    operands[i] =
        (tc_launch_operand){(tc_operand_role)record->role,
                            operand_type(record, arguments), arguments[i]};
    if (tc_tensor_type_bytes(&operands[i].type) < 0) return 0;
  }
}

static double count_operations(const tc_module* module, size_t kernel,
                               const uint64_t* arguments) {
  double sum = 0;
  for (size_t i = first_record_from(module, TC_SECTION_WORK, kernel);; i++) {
    const tc_file_work* work = tc_module_record(module, TC_SECTION_WORK, i);
    if (!work || work->kernel != kernel) return sum;
    double product = 1;
    for (uint32_t j = 0; j < work->factor_count; j++) {
      product *= (double)extent_value(work->factors[j], arguments);
    }
    sum += product;
  }
}

// To a GPU it is a call of its own, which is too short to become a graph.
static tc_status run_on_gpu(tc_host_call* call, size_t kernel,
                            const int64_t* grid, const uint64_t* arguments,
                            double* out_ms) {
  const tc_device_ops* ops = call->device->ops;
  if (!call->has_device_clock) TC_TRY(ops->time_calls(call->queue, 0));
  call->has_device_clock = true;
  TC_TRY(ops->begin_call(call->queue, 0));
  TC_TRY(ops->launch(call->queue, kernel, grid, arguments));
  TC_TRY(ops->end_call(call->queue));
  TC_TRY(tc_device_wait(call->device, call->queue));
  return ops->last_call_ms(call->queue, out_ms);
}

// Its launches are over when they return. Waiting as well would send the
// workers to sleep, and their waking would be timed.
static tc_status run_on_cpu(tc_host_call* call, size_t kernel,
                            const int64_t* grid, const uint64_t* arguments,
                            double* out_ms) {
  int64_t start = tc_nanoseconds_now();
  TC_TRY(call->device->ops->launch(call->queue, kernel, grid, arguments));
  *out_ms = (double)(tc_nanoseconds_now() - start) * 1e-6;
  return NULL;
}

static tc_status stopped(void) {
  return tc_fail(TC_STATUS_CHECK_FAILED, "the observer ended the call");
}

static tc_status run_and_report(tc_host_call* call, size_t kernel,
                                const int64_t* grid, const uint64_t* arguments,
                                tc_launch* launch) {
  const tc_observer* observer = &call->observer;
  bool is_gpu = call->device->driver != TC_DRIVER_CPU;
  if (is_gpu) TC_TRY(tc_device_wait(call->device, call->queue));
  if (observer->before && !observer->before(observer->data, launch))
    return stopped();
  TC_TRY((is_gpu ? run_on_gpu : run_on_cpu)(call, kernel, grid, arguments,
                                            &launch->ms));
  if (observer->after && !observer->after(observer->data, launch))
    return stopped();
  return NULL;
}

tc_status tc_launch_observed(tc_host_call* call, size_t kernel,
                             const int64_t* grid, const uint64_t* arguments) {
  const tc_prepared_module* prepared = call->prepared;
  const tc_module* module = prepared->module;
  const tc_file_kernel* record =
      tc_target_kernel(module, prepared->target, kernel);
  tc_launch_operand* operands =
      calloc((size_t)record->argument_count + 1, sizeof *operands);
  if (!operands) return tc_out_of_memory();
  size_t index = prepared->target->first_kernel + kernel;
  observed_launch observed = {
      .launch = {.name = tc_module_string(module, record->name),
                 .location = tc_module_string(module, record->location),
                 .kernel = index,
                 .site = TC_UNKNOWN_SITE,
                 .function = call->function,
                 .operand_count =
                     describe_operands(module, index, arguments,
                                       record->argument_count, operands),
                 .operands = operands,
                 .operations = count_operations(module, index, arguments)},
      .device = call->device};
  find_site(prepared, grid, &observed.launch);
  tc_status status =
      run_and_report(call, kernel, grid, arguments, &observed.launch);
  free(operands);
  return status;
}

tc_status tc_launch_read(const tc_launch* launch, size_t operand, void* data,
                         size_t size) {
  if (operand >= launch->operand_count) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "the launch has no operand %zu",
                   operand);
  }
  const tc_launch_operand* from = &launch->operands[operand];
  TC_TRY(tc_check_tensor_size(&from->type, size));
  if (size == 0) return NULL;
  if (from->role == TC_OPERAND_SCALAR) {
    memcpy(data, &from->word, size);
    return NULL;
  }
  tc_device* device = ((const observed_launch*)launch)->device;
  return device->ops->read(device, data, from->word, size);
}
