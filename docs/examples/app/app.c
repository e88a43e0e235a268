// Squares four numbers. ../call_module.c also shows how to free what it makes.
#include <stdio.h>
#include <stdlib.h>
#include <tc/runtime.h>

static void check(tc_status error) {
  if (!error) return;
  fprintf(stderr, "%s\n", tc_status_message(error));
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  float values[4] = {1, 2, 3, 4};
  tc_module* module = NULL;
  const tc_function* square = NULL;
  tc_device* device = NULL;
  tc_prepared_module* prepared = NULL;
  tc_context* context = NULL;
  tc_buffer *x = NULL, *y = NULL;
  check(tc_module_open(argc > 1 ? argv[1] : "square.tcm", NULL, &module));
  check(tc_module_find_function(module, "square", &square));
  check(tc_device_open_best(module, NULL, &device));
  check(tc_module_prepare(module, device, NULL, &prepared));
  check(tc_context_create(prepared, NULL, &context));
  check(tc_buffer_create(device, &square->arguments[0], &x));
  check(tc_buffer_write(x, values, sizeof values));
  check(tc_context_call(context, square, &x, 1, &y, 1));
  check(tc_buffer_read(y, values, sizeof values));
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
}
