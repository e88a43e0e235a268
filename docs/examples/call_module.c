// Calls `main(tensor<4xf32>) -> tensor<4xf32>` in the module named by argv[1].
#include <stdio.h>
#include <tc/runtime.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  float values[4] = {1, 2, 3, 4};
  tc_tensor_type type = {.element_type = TC_F32, .rank = 1, .dims = {4}};
  tc_module* module = NULL;
  const tc_function* function = NULL;
  tc_device* device = NULL;
  tc_prepared_module* prepared = NULL;
  tc_context* context = NULL;
  tc_buffer* x = NULL;
  tc_buffer* y = NULL;

  tc_status error = tc_module_open(argv[1], NULL, &module);
  if (!error) error = tc_module_find_function(module, "main", &function);
  if (!error) error = tc_device_open_best(module, NULL, &device);
  if (!error) error = tc_module_prepare(module, device, NULL, &prepared);
  if (!error) error = tc_context_create(prepared, NULL, &context);
  if (!error) error = tc_buffer_create(device, &type, &x);
  if (!error) error = tc_buffer_write(x, values, sizeof values);
  if (!error) error = tc_context_call(context, function, &x, 1, &y, 1);
  if (!error) error = tc_buffer_read(y, values, sizeof values);

  int exit_code = error != NULL;
  if (error) {
    fprintf(stderr, "%s\n", tc_status_message(error));
  } else {
    printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  }
  tc_status_free(error);
  tc_buffer_free(y);
  tc_buffer_free(x);
  tc_context_free(context);
  tc_prepared_module_free(prepared);
  tc_device_free(device);
  tc_module_free(module);
  return exit_code;
}
