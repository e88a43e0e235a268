// Applies `main(tensor<4xf32>) -> tensor<4xf32>` twice, and reads the result,
// with no thread waiting. The module is named by argv[1].
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <tc/runtime.h>

static void check(tc_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", tc_status_message(status));
  exit(1);
}

// Runs on a thread of tc's. A scheduler would resume its coroutine here.
static void wake_loop(void* descriptor, tc_status status) {
  check(status);
  eventfd_write(*(int*)descriptor, 1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  tc_module* module = NULL;
  const tc_function* function = NULL;
  tc_device* device = NULL;
  tc_prepared_module* prepared = NULL;
  tc_context* context = NULL;
  check(tc_module_open(argv[1], NULL, &module));
  check(tc_module_find_function(module, "main", &function));
  check(tc_device_open_best(module, NULL, &device));
  check(tc_module_prepare(module, device, NULL, &prepared));
  check(tc_context_create(prepared, NULL, &context));

  float values[4] = {1, 2, 3, 4};
  struct pollfd loop = {.fd = eventfd(0, 0), .events = POLLIN};
  tc_buffer* x[3] = {NULL};
  tc_event* step[4] = {NULL};
  check(tc_buffer_create_lazy(device, &function->arguments[0], &x[0]));
  check(tc_buffer_write_async(x[0], values, sizeof values, NULL, 0, &step[0]));
  for (int i = 0; i < 2; i++) {
    check(tc_context_call_async(context, function, &x[i], 1, &x[i + 1], 1,
                                &step[i], 1, &step[i + 1]));
  }
  check(
      tc_buffer_read_async(x[2], values, sizeof values, &step[2], 1, &step[3]));
  check(tc_event_add_callback(step[3], wake_loop, &loop.fd));

  // The pending work keeps what it needs.
  for (int i = 0; i < 4; i++) tc_event_free(step[i]);
  for (int i = 0; i < 3; i++) tc_buffer_free(x[i]);
  tc_context_free(context);
  tc_prepared_module_free(prepared);
  tc_device_free(device);
  tc_module_free(module);
  puts("submitted");

  if (poll(&loop, 1, -1) != 1) return 1;
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  return 0;
}
