// Prints a module's signatures, and calls its `main(tensor<4xf32>) ->
// tensor<4xf32>` in this program's own memory.
#include <stdio.h>
#include <stdlib.h>
#include <tc/runtime.h>

static void print_signatures(const tc_module* module) {
  for (size_t i = 0; i < tc_module_function_count(module); i++) {
    const tc_function* f = tc_module_function(module, i);
    printf("%s:", f->name);
    for (size_t j = 0; j < f->argument_count; j++) {
      printf(" %s", tc_tensor_type_text(&f->arguments[j]).text);
    }
    printf(" ->");
    for (size_t j = 0; j < f->result_count; j++) {
      printf(" %s", tc_tensor_type_text(&f->results[j]).text);
    }
    printf("\n");
  }
}

static void* allocate(void* total, const tc_device* device, size_t bytes,
                      size_t alignment) {
  (void)device;
  *(size_t*)total += bytes;
  return aligned_alloc(alignment, bytes + (-bytes % alignment));
}

static void release(void* total, const tc_device* device, void* memory,
                    size_t bytes) {
  (void)device;
  *(size_t*)total -= bytes;
  free(memory);
}

static void check(tc_status error) {
  if (!error) return;
  fprintf(stderr, "%s\n", tc_status_message(error));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  tc_module* module = NULL;
  const tc_function* function = NULL;
  check(tc_module_open(argv[1], NULL, &module));
  check(tc_module_find_function(module, "main", &function));
  print_signatures(module);

  size_t total = 0;
  tc_allocator allocator = {sizeof allocator, allocate, release, &total};
  tc_device_options options = {.size = sizeof options, .allocator = &allocator};
  tc_device* device = NULL;
  tc_prepared_module* prepared = NULL;
  tc_context* context = NULL;
  check(tc_device_open("cpu", &options, &device));
  check(tc_module_prepare(module, device, NULL, &prepared));
  check(tc_context_create(prepared, NULL, &context));

  float in[4] = {1, 2, 3, 4}, out[4];
  tc_tensor_type type = {.element_type = TC_F32, .rank = 1, .dims = {4}};
  tc_buffer *x = NULL, *y = NULL;
  check(tc_buffer_wrap(NULL, &type, in, NULL, &x));
  check(tc_buffer_wrap(NULL, &type, out, NULL, &y));
  check(tc_context_call(context, function, &x, 1, &y, 1));
  printf("%g %g %g %g, in %zu bytes\n", out[0], out[1], out[2], out[3], total);

  tc_buffer_free(x);
  tc_buffer_free(y);
  tc_context_free(context);
  tc_prepared_module_free(prepared);
  tc_device_free(device);
  tc_module_free(module);
  return total != 0;
}
