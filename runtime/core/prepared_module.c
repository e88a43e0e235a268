#include "core/prepared_module.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/failure.h"
#include "core/observer.h"

static tc_status load_host_code(tc_prepared_module* prepared) {
  const tc_module* module = prepared->module;
  uint32_t section = prepared->target->host_code;
  TC_TRY(tc_host_code_load(&prepared->host_code,
                           tc_module_section_bytes(module, section),
                           module->sections[section].size));
  const uint64_t* api_size = NULL;
  TC_TRY(tc_host_code_find(&prepared->host_code, TC_API_SIZE_SYMBOL,
                           (void*)&api_size));
  if (*api_size > sizeof(tc_host_api)) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "the module needs a runtime newer than tc " TC_VERSION);
  }
  return NULL;
}

static tc_status find_functions(tc_prepared_module* prepared) {
  size_t count = prepared->module->function_count;
  prepared->functions =
      (tc_host_function_fn*)calloc(count + 1, sizeof(tc_host_function_fn));
  if (!prepared->functions) return tc_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    char symbol[sizeof TC_FUNCTION_SYMBOL_PREFIX + 20];
    snprintf(symbol, sizeof symbol, TC_FUNCTION_SYMBOL_PREFIX "%zu", i);
    TC_TRY(tc_host_code_find(&prepared->host_code, symbol,
                             (void*)&prepared->functions[i]));
  }
  return NULL;
}

tc_host_function_fn tc_prepared_module_initializer(
    const tc_prepared_module* prepared, size_t index) {
  char symbol[sizeof TC_INITIALIZER_SYMBOL_PREFIX + 20];
  snprintf(symbol, sizeof symbol, TC_INITIALIZER_SYMBOL_PREFIX "%zu", index);
  tc_host_function_fn code = NULL;
  tc_status_free(tc_host_code_find(&prepared->host_code, symbol, (void*)&code));
  return code;
}

static tc_status compute_constants(tc_prepared_module* prepared) {
  tc_host_prepare_fn prepare = NULL;
  TC_TRY(tc_host_code_find(&prepared->host_code, TC_PREPARE_SYMBOL,
                           (void*)&prepare));
  prepared->constants = calloc((size_t)prepared->target->constant_count + 1,
                               sizeof(tc_device_address));
  if (!prepared->constants) return tc_out_of_memory();
  tc_host_call call;
  tc_status status = tc_host_call_init(&call, prepared, NULL);
  if (!status) {
    call.constant_pool = &prepared->constant_pool;
    status = tc_host_call_prepare(&call, prepare, prepared->constants);
  }
  tc_host_call_destroy(&call);
  return status;
}

static tc_status prepare_target(tc_prepared_module* prepared) {
  TC_TRY(load_host_code(prepared));
  TC_TRY(find_functions(prepared));
  TC_TRY(prepared->device->ops->load_kernels(
      prepared->device, prepared->module, prepared->target,
      &prepared->host_code, &prepared->kernels));
  return compute_constants(prepared);
}

tc_status tc_module_prepare(const tc_module* module, tc_device* device,
                            const tc_prepare_options* options,
                            tc_prepared_module** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(module);
  TC_REQUIRE(device);
  tc_prepare_options given;
  TC_TRY(tc_read_options(options, sizeof given.size, &given, sizeof given));
  if (given.parameter_count > 0) TC_REQUIRE(given.parameters);
  tc_observer observer;
  TC_TRY(tc_observer_copy(given.observer, &observer));
  const tc_file_target* target = NULL;
  TC_TRY(tc_device_select_target(device, module, &target));
  tc_prepared_module* prepared = malloc(sizeof *prepared);
  if (!prepared) return tc_out_of_memory();
  tc_retain(&module->references);
  tc_retain(&device->references);
  *prepared = (tc_prepared_module){
      .module = module,
      .device = device,
      .target = target,
      .observer = observer,
      .constant_pool = {.module = module, .device = device}};
  tc_status status =
      tc_constant_pool_find_parameters(&prepared->constant_pool, &given);
  if (!status) {
    status = prepare_target(prepared);
    if (status) {
      status = tc_add_context(status, "preparing %s",
                              tc_module_string(module, target->name));
    }
  }
  if (status) {
    tc_prepared_module_free(prepared);
    return status;
  }
  *out = prepared;
  return NULL;
}

void tc_prepared_module_free(tc_prepared_module* prepared) {
  if (!prepared || !tc_release(&prepared->references)) return;
  tc_constant_pool_clear(&prepared->constant_pool);
  if (prepared->kernels)
    prepared->device->ops->unload_kernels(prepared->kernels);
  tc_host_code_unload(&prepared->host_code);
  free(prepared->constants);
  free((void*)prepared->functions);
  tc_device_free(prepared->device);
  tc_module_free((tc_module*)prepared->module);
  free(prepared);
}

const char* tc_prepared_module_target(const tc_prepared_module* prepared) {
  return tc_module_string(prepared->module, prepared->target->name);
}
