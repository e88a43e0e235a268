// Wrapped, lazy and host buffers. Another buffer stands for the caller's memory
// on the device.
#include "fixture.h"

static void count_release(void* count) { ++*(int*)count; }

static uint64_t words[3];

static bool note_words(void* data, const tc_launch* launch) {
  (void)data;
  for (size_t i = 0, found = 0; i < launch->operand_count && found < 3; i++) {
    const tc_launch_operand* operand = &launch->operands[i];
    if (operand->role != TC_OPERAND_SCALAR) words[found++] = operand->word;
  }
  return true;
}

static void test_kernels_work_in_the_memory_itself(const fixture* f) {
  tc_buffer* memory = ramp(f->device, 12, 0);
  char* data = data_of(memory);
  tc_buffer* arguments[] = {wrap(f->device, data, 4),
                            wrap(f->device, data + 16, 4)};
  tc_buffer* results[] = {wrap(f->device, data + 32, 4), NULL};
  REQUIRE(data_of(arguments[1]) == data + 16);
  REQUIRE(tc_buffer_device(arguments[1]) == f->device);

  tc_observer observer = {.size = sizeof observer, .before = note_words};
  REQUIRE_OK(tc_context_observe(f->context, &observer));
  REQUIRE_OK(call(f, "sum_and_product", arguments, results));
  REQUIRE_OK(tc_context_observe(f->context, NULL));
  REQUIRE(words[0] + words[1] == (2 * (uintptr_t)data) + 16);
  float got[12];
  REQUIRE_OK(tc_buffer_read(memory, got, sizeof got));
  REQUIRE(!f->runs_kernels || (got[8] == 0 + 4 && got[11] == 3 + 7));
  for (int i = 0; i < 2; i++) {
    tc_buffer_free(arguments[i]);
    tc_buffer_free(results[i]);
  }
  tc_buffer_free(memory);
}

// Kernels cannot use these addresses: on the CPU they split an element.
static void test_misaligned_memory(const fixture* f) {
  size_t lead = f->is_gpu ? 4 : 1;
  tc_buffer* memory = ramp(f->device, 64, 0);
  tc_buffer* x = wrap(f->device, data_of(memory) + lead, 9);
  tc_buffer* y = wrap(f->device, data_of(memory) + 64 + lead, 9);
  tc_buffer* source = ramp(NULL, 9, 100);
  REQUIRE_OK(tc_buffer_copy(x, source));
  REQUIRE_OK(call(f, "same", &x, &y));
  REQUIRE(is_ramp(y, 9, 100));

  tc_buffer* results[2] = {NULL, NULL};
  REQUIRE_OK(call(f, "sum_and_product", (tc_buffer*[]){x, y}, results));
  float sums[9];
  REQUIRE_OK(tc_buffer_read(results[0], sums, sizeof sums));
  REQUIRE(!f->runs_kernels || (sums[0] == 200 && sums[8] == 216));

  tc_buffer* other = ramp(f->device, 9, 50);
  REQUIRE_OK(call(f, "assign", (tc_buffer*[]){other, y}, NULL));
  REQUIRE(is_ramp(y, 9, 50));
  tc_buffer* all[] = {x, y, source, other, results[0], results[1], memory};
  for (int i = 0; i < 7; i++) tc_buffer_free(all[i]);
}

static void test_release_and_read_only(const fixture* f) {
  tc_buffer* memory = ramp(f->device, 4, 1);
  tc_buffer* other = ramp(f->device, 4, 9);
  int released = 0;
  tc_buffer_options options = {sizeof options, count_release, &released, true};
  tc_tensor_type type = floats(-1);
  tc_buffer* x = NULL;
  REQUIRE_REFUSED(
      tc_buffer_wrap(f->device, &type, data_of(memory), &options, &x),
      "none negative");
  type = floats(4);
  REQUIRE_OK(tc_buffer_wrap(f->device, &type, data_of(memory), &options, &x));
  REQUIRE(tc_buffer_is_read_only(x) && !tc_buffer_is_read_only(other));
  REQUIRE_REFUSED(call(f, "same", &other, &x),
                  "result 0: the buffer is read-only");
  REQUIRE_REFUSED(call(f, "assign", (tc_buffer*[]){other, x}, NULL),
                  "argument 1: the buffer is read-only");
  REQUIRE_REFUSED(tc_buffer_write(x, (float[4]){0}, 16), "read-only");
  REQUIRE_REFUSED(tc_buffer_copy(x, other), "read-only");
  REQUIRE_OK(call(f, "same", &x, &other));
  REQUIRE(is_ramp(other, 4, 1) && released == 0);
  tc_buffer_free(x);
  REQUIRE(released == 1);
  tc_buffer_free(other);
  tc_buffer_free(memory);
}

static void test_overlaps(const fixture* f) {
  tc_buffer* memory = ramp(f->device, 16, 0);
  tc_buffer* low = wrap(f->device, data_of(memory), 8);
  tc_buffer* middle = wrap(f->device, data_of(memory) + 28, 8);
  tc_buffer* high = wrap(f->device, data_of(memory) + 32, 8);
  tc_buffer* apart = ramp(f->device, 8, 0);
  REQUIRE_REFUSED(call(f, "same", &low, &middle), "overlaps argument 0");
  REQUIRE_REFUSED(call(f, "same", &middle, &low), "overlaps argument 0");
  REQUIRE_REFUSED(call(f, "same", &high, &memory), "overlaps argument 0");
  REQUIRE_REFUSED(call(f, "assign", (tc_buffer*[]){low, middle}, NULL),
                  "argument 1: the buffer is updated in place");
  REQUIRE_REFUSED(call(f, "sum_and_product", (tc_buffer*[]){apart, apart},
                       (tc_buffer*[]){high, middle}),
                  "overlaps result 0");
  REQUIRE_REFUSED(tc_buffer_copy(low, middle), "overlap");
  REQUIRE(is_ramp(memory, 16, 0));

  tc_buffer* results[] = {apart, NULL};
  REQUIRE_OK(call(f, "sum_and_product", (tc_buffer*[]){low, middle}, results));
  REQUIRE_OK(call(f, "same", &low, &high));
  REQUIRE(is_ramp(high, 8, 0));
  tc_buffer* all[] = {low, middle, high, apart, results[1], memory};
  for (int i = 0; i < 6; i++) tc_buffer_free(all[i]);
}

static void test_a_wrapped_result_never_grows(const fixture* f,
                                              tc_device* device) {
  tc_buffer* memory = ramp(device, 4, 0);
  tc_buffer* y = wrap(device, data_of(memory), 3);
  for (int count = 0; count <= 4; count++) {
    tc_buffer* x = ramp(f->device, count, 10);
    tc_status status = call(f, "same", &x, &y);
    if (count == 4) {
      REQUIRE_REFUSED(status, "result 0: 16 bytes do not fit in the 12");
    } else {
      REQUIRE_OK(status);
      REQUIRE(is_ramp(y, count, 10) && data_of(y) == data_of(memory));
    }
    tc_buffer_free(x);
  }
  float got[4];
  REQUIRE_OK(tc_buffer_read(memory, got, sizeof got));
  REQUIRE(got[3] == 3);
  tc_buffer_free(y);
  tc_buffer_free(memory);
}

static void test_empty_tensors_need_no_memory(const fixture* f) {
  tc_buffer* empty[4];
  for (int i = 0; i < 4; i++) empty[i] = wrap(f->device, NULL, 0);
  REQUIRE_OK(call(f, "sum_and_product", empty, empty + 2));
  REQUIRE_OK(call(f, "assign", empty, NULL));
  REQUIRE_REFUSED(call(f, "same", empty, empty), "overlaps argument 0");
  tc_buffer* x = ramp(f->device, 1, 0);
  REQUIRE_REFUSED(call(f, "same", &x, empty), "4 bytes do not fit in the 0");
  tc_buffer_free(x);
  for (int i = 0; i < 4; i++) tc_buffer_free(empty[i]);
}

static void test_host_buffers(const fixture* f, tc_device* host) {
  tc_buffer* x = ramp(host, 5, 1);
  tc_buffer* y = ramp(host, 0, 0);
  tc_buffer* made = NULL;
  REQUIRE(tc_buffer_device(x) == host);
  REQUIRE_OK(call(f, "same", &x, &y));
  REQUIRE(is_ramp(y, 5, 1) && ((float*)data_of(y))[4] == 5);
  REQUIRE_OK(call(f, "same", &x, &made));
  REQUIRE(is_ramp(made, 5, 1) && tc_buffer_device(made) == f->device);

  float values[5] = {0};
  tc_buffer* updated = wrap(host, values, 5);
  REQUIRE_OK(call(f, "assign", (tc_buffer*[]){made, updated}, NULL));
  REQUIRE(values[0] == 1 && values[4] == 5);
  tc_buffer* all[] = {x, y, made, updated};
  for (int i = 0; i < 4; i++) tc_buffer_free(all[i]);
}

static void test_copies_between_devices(const fixture* f) {
  enum { COUNT = (1 << 20) + 3 };  // more than one piece
  tc_device* second = NULL;
  REQUIRE_OK(tc_device_open(f->device_name, NULL, &second));
  tc_tensor_type type = floats(COUNT);
  tc_buffer* from = ramp(NULL, COUNT, 0);
  tc_device* route[] = {f->device, f->device, second, NULL};
  for (int i = 0; i < 4; i++) {
    tc_buffer* to = NULL;
    REQUIRE_OK(tc_buffer_create_lazy(route[i], &type, &to));
    REQUIRE_OK(tc_buffer_copy(to, from));
    tc_buffer_free(from);
    from = to;
  }
  REQUIRE(is_ramp(from, COUNT, 0));

  tc_buffer* foreign = ramp(second, 2, 0);
  REQUIRE_REFUSED(tc_buffer_copy(foreign, from),
                  "expected 2xf32, got 1048579xf32");
  if (f->is_gpu) {
    REQUIRE_REFUSED(call(f, "same", &foreign, &from), "another device");
  }
  tc_buffer_free(foreign);
  tc_buffer_free(from);
  tc_device_free(second);
}

void test_wrapping(const fixture* f) {
  test_kernels_work_in_the_memory_itself(f);
  test_misaligned_memory(f);
  test_release_and_read_only(f);
  test_overlaps(f);
  test_a_wrapped_result_never_grows(f, f->device);
  test_a_wrapped_result_never_grows(f, NULL);
  test_empty_tensors_need_no_memory(f);
  test_copies_between_devices(f);

  tc_device* cpu = NULL;
  REQUIRE_OK(tc_device_open("cpu", NULL, &cpu));
  test_host_buffers(f, cpu);
  test_host_buffers(f, NULL);
  tc_device_free(cpu);
}
