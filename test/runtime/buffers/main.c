// usage: runtime-buffers-test MODULE DEVICE, with the module of buffers.mlir
#include "fixture.h"

tc_status prepare(const fixture* f, tc_device* device,
                  tc_prepared_module** out) {
  const char* random = "random";
  tc_prepare_options options = {
      .size = sizeof options, .parameters = &random, .parameter_count = 1};
  return tc_module_prepare(f->module, device, &options, out);
}

tc_status call(const fixture* f, const char* name, tc_buffer* const* arguments,
               tc_buffer** results) {
  const tc_function* function = NULL;
  REQUIRE_OK(tc_module_find_function(f->module, name, &function));
  return tc_context_call(f->context, function, arguments,
                         function->argument_count, results,
                         function->result_count);
}

tc_buffer* ramp(tc_device* device, int64_t count, float first) {
  float* values = calloc(count + 1, sizeof(float));
  REQUIRE(values != NULL);
  for (int64_t i = 0; i < count; i++) values[i] = first + (float)i;
  tc_tensor_type type = floats(count);
  tc_buffer* buffer = NULL;
  REQUIRE_OK(tc_buffer_create(device, &type, &buffer));
  REQUIRE_OK(tc_buffer_write(buffer, values, count * sizeof(float)));
  free(values);
  return buffer;
}

bool is_ramp(const tc_buffer* buffer, int64_t count, float first) {
  float* values = calloc(count + 1, sizeof(float));
  REQUIRE(values != NULL);
  REQUIRE_OK(tc_buffer_read(buffer, values, count * sizeof(float)));
  bool holds = true;
  for (int64_t i = 0; i < count; i++) holds &= values[i] == first + (float)i;
  free(values);
  return holds;
}

tc_buffer* wrap(tc_device* device, void* data, int64_t count) {
  tc_tensor_type type = floats(count);
  tc_buffer* buffer = NULL;
  REQUIRE_OK(tc_buffer_wrap(device, &type, data, NULL, &buffer));
  return buffer;
}

char* data_of(tc_buffer* buffer) {
  void* data = NULL;
  REQUIRE_OK(tc_buffer_data(buffer, &data));
  return data;
}

static void test_reflection(const fixture* f) {
  REQUIRE(!strcmp(tc_runtime_version(), TC_VERSION));
  REQUIRE(tc_device_ordinal(f->device) == (f->runs_kernels ? 0 : 1));
  REQUIRE(tc_context_has_state(f->context));

  const tc_target_info* target = tc_module_target(f->module, 1);
  REQUIRE(!strcmp(target->name, "sim:sm_80") && target->kind == TC_DRIVER_SIM);
  REQUIRE(!tc_module_target(f->module, tc_module_target_count(f->module)));

  REQUIRE(tc_module_parameter_count(f->module) == 1);
  const tc_parameter_info* weight = tc_module_parameter(f->module, 0);
  REQUIRE(!strcmp(weight->scope, "model") && !strcmp(weight->key, "weight"));
  REQUIRE(!strcmp(tc_tensor_type_text(weight->type).text, "64x64xf32"));
  REQUIRE(!weight->is_elided && !tc_module_parameter(f->module, 1));
}

static void test_null_pointers(const fixture* f) {
  tc_tensor_type type = floats(1);
  tc_buffer* x = ramp(f->device, 1, 0);
  tc_buffer* made = x;
  tc_module* module = NULL;
  tc_device* device = NULL;
  tc_prepared_module* prepared = NULL;
  tc_context* context = NULL;
  const tc_function* function = NULL;
  tc_status statuses[] = {tc_module_open(NULL, NULL, &module),
                          tc_module_open("x", NULL, NULL),
                          tc_module_from_bytes(NULL, 1, NULL, &module),
                          tc_module_find_function(f->module, NULL, &function),
                          tc_device_open(NULL, NULL, &device),
                          tc_device_open_best(NULL, NULL, &device),
                          tc_module_prepare(f->module, NULL, NULL, &prepared),
                          tc_context_create(NULL, NULL, &context),
                          tc_context_call(NULL, NULL, NULL, 0, NULL, 0),
                          call(f, "same", NULL, &x),
                          call(f, "same", &x, NULL),
                          tc_buffer_create(f->device, NULL, &made),
                          tc_buffer_create(f->device, &type, NULL),
                          tc_buffer_wrap(f->device, &type, NULL, NULL, &made),
                          tc_buffer_data(x, NULL),
                          tc_buffer_write(x, NULL, 4),
                          tc_buffer_read(x, NULL, 4),
                          tc_buffer_copy(x, NULL),
                          tc_buffer_from_dlpack(NULL, NULL, &made),
                          tc_buffer_to_dlpack(x, NULL)};
  for (size_t i = 0; i < sizeof statuses / sizeof(tc_status); i++) {
    REQUIRE_REFUSED(statuses[i], "is NULL");
  }
  REQUIRE(made == NULL);
  tc_buffer_free(x);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  fixture f = {.device_name = argv[2]};
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(tc_module_open(argv[1], NULL, &f.module));
  REQUIRE_OK(tc_device_open(f.device_name, NULL, &f.device));
  REQUIRE_OK(prepare(&f, f.device, &prepared));
  REQUIRE_OK(tc_context_create(prepared, NULL, &f.context));
  tc_driver_kind kind = tc_device_kind(f.device);
  f.is_gpu = kind != TC_DRIVER_CPU;
  f.runs_kernels = kind == TC_DRIVER_CPU || kind == TC_DRIVER_SIM;

  test_reflection(&f);
  test_null_pointers(&f);
  test_wrapping(&f);
  test_dlpack(&f);
  test_allocators(&f);

  tc_context_free(f.context);
  tc_prepared_module_free(prepared);
  tc_device_free(f.device);
  tc_module_free(f.module);
  return 0;
}
