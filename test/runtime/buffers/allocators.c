// The caller's allocator. This one takes buffers of a second device.
#include "fixture.h"

enum { MOST_BLOCKS = 64 };

typedef struct {
  tc_buffer* buffer;
  char* start;
  size_t bytes;
} block;

typedef struct {
  tc_allocator allocator;
  tc_device* source;
  block blocks[MOST_BLOCKS];
  int requests, failing_request;
  size_t live_bytes, largest, misalignment;
} heap;

static void* allocate(void* data, const tc_device* device, size_t bytes,
                      size_t alignment) {
  heap* h = data;
  REQUIRE(bytes > 0 && tc_device_kind(device) == tc_device_kind(h->source));
  if (++h->requests == h->failing_request) return NULL;
  block* made = h->blocks;
  while (made->buffer) REQUIRE(++made < h->blocks + MOST_BLOCKS);
  tc_tensor_type type = {TC_U8, 1, {(int64_t)(bytes + alignment)}};
  REQUIRE_OK(tc_buffer_create(h->source, &type, &made->buffer));
  made->start = data_of(made->buffer);
  made->start += (-(uintptr_t)made->start % alignment) + h->misalignment;
  made->bytes = bytes;
  h->live_bytes += bytes;
  if (bytes > h->largest) h->largest = bytes;
  return made->start;
}

static block* block_at(heap* h, uintptr_t address) {
  for (block* each = h->blocks; each < h->blocks + MOST_BLOCKS; each++) {
    if (address - (uintptr_t)each->start < each->bytes) return each;
  }
  return NULL;
}

static void release(void* data, const tc_device* device, void* memory,
                    size_t bytes) {
  (void)device;
  heap* h = data;
  block* found = block_at(h, (uintptr_t)memory);
  REQUIRE(found && found->start == memory && found->bytes == bytes);
  tc_buffer_free(found->buffer);
  *found = (block){0};
  h->live_bytes -= bytes;
}

static void init_heap(heap* h, const fixture* f) {
  *h = (heap){.allocator = {sizeof h->allocator, allocate, release, h},
              .source = f->device};
}

static tc_device* open_with(const fixture* f, const heap* h) {
  tc_device_options options = {.size = sizeof options,
                               .allocator = &h->allocator};
  tc_device* device = NULL;
  REQUIRE_OK(tc_device_open(f->device_name, &options, &device));
  return device;
}

static bool operands_are_in(void* heaps, const tc_launch* launch) {
  for (size_t i = 0; i < launch->operand_count; i++) {
    const tc_launch_operand* operand = &launch->operands[i];
    REQUIRE(operand->role == TC_OPERAND_SCALAR ||
            block_at(heaps, operand->word) ||
            block_at((heap*)heaps + 1, operand->word));
  }
  return true;
}

static void test_all_tensors_are_in_the_callers_memory(const fixture* f) {
  enum { DEVICE, CONTEXT };
  // On the CPU, tc's own memory would come from a region 32 times as large.
  const int64_t count = f->is_gpu ? 1 << 12 : 1 << 18;
  heap heaps[2];
  init_heap(&heaps[DEVICE], f);
  init_heap(&heaps[CONTEXT], f);
  fixture own = *f;
  own.device = open_with(f, &heaps[DEVICE]);
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(prepare(&own, own.device, &prepared));
  tc_context_options options = {.size = sizeof options,
                                .allocator = &heaps[CONTEXT].allocator};
  REQUIRE_OK(tc_context_create(prepared, &options, &own.context));
  REQUIRE(heaps[DEVICE].live_bytes ==
          tc_context_memory_bytes(own.context, TC_MEMORY_PREPARED));
  size_t working = tc_context_memory_bytes(own.context, TC_MEMORY_WORKING);
  size_t scratch = heaps[CONTEXT].live_bytes - working;
  REQUIRE(working > 0 && (scratch > 0) == !f->is_gpu);

  tc_observer observer = {sizeof observer, operands_are_in, NULL, heaps};
  REQUIRE_OK(tc_context_observe(own.context, &observer));
  tc_buffer* x = ramp(own.device, count, 0);
  tc_buffer* y = NULL;
  REQUIRE_OK(call(&own, "everything", &x, &y));
  REQUIRE(block_at(&heaps[DEVICE], (uintptr_t)data_of(x)) != NULL);
  REQUIRE(block_at(&heaps[CONTEXT], (uintptr_t)data_of(y)) != NULL);
  REQUIRE(heaps[CONTEXT].largest < (1 << 20) + (1 << 19));

  tc_context_free(own.context);
  tc_prepared_module_free(prepared);
  tc_device_free(own.device);
  tc_buffer_free(x);
  REQUIRE(heaps[CONTEXT].live_bytes == count * sizeof(float));
  tc_buffer_free(y);
  REQUIRE(heaps[DEVICE].live_bytes == 0 && heaps[CONTEXT].live_bytes == 0);
}

static void test_lazy_and_staged_memory_is_taken_once(const fixture* f) {
  heap h;
  init_heap(&h, f);
  fixture own = *f;
  own.device = open_with(f, &h);
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(prepare(&own, own.device, &prepared));
  REQUIRE_OK(tc_context_create(prepared, NULL, &own.context));
  tc_tensor_type type = floats(100);
  tc_buffer* lazy[3];
  h.requests = 0;
  for (int i = 0; i < 3; i++) {
    REQUIRE_OK(tc_buffer_create_lazy(own.device, &type, &lazy[i]));
  }
  float values[100] = {0};
  REQUIRE_OK(tc_buffer_read(lazy[0], values, sizeof values));
  REQUIRE(h.requests == 0);
  REQUIRE_OK(tc_buffer_write(lazy[0], values, sizeof values));
  REQUIRE_OK(call(&own, "same", &lazy[0], &lazy[1]));
  REQUIRE(h.requests == 2);
  REQUIRE_OK(call(&own, "same", &lazy[2], &lazy[1]));
  REQUIRE_OK(call(&own, "assign", (tc_buffer*[]){lazy[0], lazy[2]}, NULL));

  tc_buffer* x = ramp(NULL, 100, 0);
  tc_buffer* y = wrap(NULL, values, 100);
  REQUIRE_OK(call(&own, "same", &x, &y));
  h.requests = 0;
  REQUIRE_OK(call(&own, "same", &x, &y));
  REQUIRE(h.requests == 0 && values[99] == 99);

  tc_buffer* all[] = {lazy[0], lazy[1], lazy[2], x, y};
  for (int i = 0; i < 5; i++) tc_buffer_free(all[i]);
  tc_context_free(own.context);
  tc_prepared_module_free(prepared);
  tc_device_free(own.device);
  REQUIRE(h.live_bytes == 0);
}

static tc_status run_everything(fixture own) {
  tc_prepared_module* prepared = NULL;
  tc_buffer* x = ramp(NULL, 10, 0);
  tc_buffer* y = NULL;
  own.context = NULL;
  tc_status status = prepare(&own, own.device, &prepared);
  if (!status) status = tc_context_create(prepared, NULL, &own.context);
  if (!status) status = call(&own, "everything", &x, &y);
  REQUIRE((y == NULL) == (status != NULL));
  tc_buffer_free(x);
  tc_buffer_free(y);
  tc_context_free(own.context);
  tc_prepared_module_free(prepared);
  return status;
}

// The pool tries again after a failure, so not each one ends the run.
static void test_failing_each_request(const fixture* f) {
  heap h;
  init_heap(&h, f);
  fixture own = *f;
  own.device = open_with(f, &h);
  int failures = 0;
  while (h.requests >= h.failing_request) {
    h.requests = 0;
    h.failing_request++;
    tc_status status = run_everything(own);
    failures += status != NULL;
    REQUIRE(!status || tc_status_get_code(status) == TC_STATUS_OUT_OF_MEMORY);
    REQUIRE(h.live_bytes == 0);
    tc_status_free(status);
  }
  REQUIRE(failures >= 4);

  h.failing_request = 0;
  h.misalignment = 16;
  REQUIRE_REFUSED(run_everything(own), "not a multiple of 64");
  REQUIRE(h.live_bytes == 0);
  tc_device_free(own.device);

  h.allocator.release = NULL;
  tc_device_options options = {.size = sizeof options,
                               .allocator = &h.allocator};
  REQUIRE_REFUSED(tc_device_open(f->device_name, &options, &own.device),
                  "needs both");
}

void test_allocators(const fixture* f) {
  test_all_tensors_are_in_the_callers_memory(f);
  test_lazy_and_staged_memory_is_taken_once(f);
  test_failing_each_request(f);
}
