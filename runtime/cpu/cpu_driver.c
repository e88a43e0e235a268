// The CPU as a device. Its queue does each piece of work at once.
#include "cpu/cpu_driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/device.h"
#include "core/failure.h"
#include "cpu/host_memory.h"
#include "cpu/processors.h"
#include "cpu/thread_pool.h"

enum {
  // Hardware prefetchers run on to the end of a page.
  SCRATCH_ALIGNMENT = 4096,
};

typedef struct {
  tc_device base;
  tc_thread_pool* pool;
} cpu_device;

typedef struct {
  const cpu_device* device;
  const tc_module* module;
  const tc_file_target* target;
  size_t scratch_bytes;  // the most that a kernel of static shape needs
  tc_cpu_kernel_fn functions[];
} cpu_kernel_set;

typedef struct {
  const cpu_kernel_set* kernels;
  const tc_heap* heap;
  tc_allocation scratch;
  size_t scratch_stride;
  uint32_t error_word;
  bool is_in_call;  // from the first work that threads can share, to `finish`
} cpu_queue;

static void destroy(tc_device* device) {
  tc_thread_pool_free(((cpu_device*)device)->pool);
  free(device);
}

static tc_status allocate(tc_device* device, size_t size,
                          tc_device_address* out) {
  (void)device;
  *out = (uintptr_t)tc_host_memory_allocate(size);
  return *out ? NULL : tc_out_of_memory();
}

static void release(tc_device* device, tc_device_address address, size_t size) {
  (void)device;
  tc_host_memory_free(tc_host_pointer(address), size);
}

static tc_status write_memory(tc_device* device, tc_device_address to,
                              const void* from, size_t size) {
  (void)device;
  memcpy(tc_host_pointer(to), from, size);
  return NULL;
}

static tc_status read_memory(tc_device* device, void* to,
                             tc_device_address from, size_t size) {
  (void)device;
  memcpy(to, tc_host_pointer(from), size);
  return NULL;
}

static tc_status load_kernels(tc_device* device, const tc_module* module,
                              const tc_file_target* target,
                              const tc_host_code* host_code,
                              tc_kernel_set** out) {
  cpu_kernel_set* kernels = calloc(
      1, sizeof *kernels + (target->kernel_count * sizeof(tc_cpu_kernel_fn)));
  if (!kernels) return tc_out_of_memory();
  *out = (tc_kernel_set*)kernels;
  kernels->device = (const cpu_device*)device;
  kernels->module = module;
  kernels->target = target;
  kernels->scratch_bytes = 1;
  for (size_t i = 0; i < target->kernel_count; i++) {
    const tc_file_kernel* kernel = tc_target_kernel(module, target, i);
    TC_TRY(tc_host_code_find(host_code, tc_module_string(module, kernel->name),
                             (void*)&kernels->functions[i]));
    if (kernel->scratch_bytes > kernels->scratch_bytes) {
      kernels->scratch_bytes = kernel->scratch_bytes;
    }
  }
  return NULL;
}

static void unload_kernels(tc_kernel_set* kernels) { free(kernels); }

static tc_status reserve_scratch(tc_queue* handle, const tc_heap* heap,
                                 size_t size) {
  cpu_queue* queue = (cpu_queue*)handle;
  size = MAX(size, queue->kernels->scratch_bytes);
  if (size <= queue->scratch_stride) return NULL;
  size_t stride = tc_round_up(size, SCRATCH_ALIGNMENT);
  size_t total = 0;
  if (__builtin_mul_overflow(stride, queue->kernels->device->base.thread_count,
                             &total)) {
    return tc_out_of_memory();
  }
  TC_TRY(tc_heap_reserve_busy(heap, total, &queue->scratch));
  queue->heap = heap;
  queue->scratch_stride = stride;
  return NULL;
}

static tc_status create_queue(const tc_kernel_set* set, tc_queue** out) {
  const cpu_kernel_set* kernels = (const cpu_kernel_set*)set;
  cpu_queue* queue = calloc(1, sizeof *queue);
  if (!queue) return tc_out_of_memory();
  *out = (tc_queue*)queue;
  queue->kernels = kernels;
  return NULL;
}

static void destroy_queue(tc_queue* handle) {
  cpu_queue* queue = (cpu_queue*)handle;
  tc_heap_release(queue->heap, &queue->scratch);
  free(queue);
}

static void run_job(cpu_queue* queue, const tc_cpu_job* job,
                    uint32_t task_count) {
  tc_thread_pool* pool = queue->kernels->device->pool;
  if (task_count > 1 && !queue->is_in_call) {
    queue->is_in_call = true;
    tc_thread_pool_begin_call(pool);
  }
  tc_thread_pool_run(pool, job, task_count);
}

static tc_status launch(tc_queue* handle, size_t kernel, const int64_t* grid,
                        const uint64_t* arguments) {
  cpu_queue* queue = (cpu_queue*)handle;
  const cpu_kernel_set* kernels = queue->kernels;
  uint32_t task_count = 0;
  if (__builtin_mul_overflow(grid[0], grid[1], &task_count) ||
      __builtin_mul_overflow(task_count, grid[2], &task_count)) {
    tc_file_string name =
        tc_target_kernel(kernels->module, kernels->target, kernel)->name;
    return tc_fail(TC_STATUS_DEVICE_ERROR,
                   "kernel '%s': the launch has 2^32 tasks or more",
                   tc_module_string(kernels->module, name));
  }
  tc_cpu_job job = {.kernel = kernels->functions[kernel],
                    .arguments = arguments,
                    .error_word = &queue->error_word,
                    .scratch = tc_host_pointer(queue->scratch.address),
                    .scratch_stride = queue->scratch_stride};
  run_job(queue, &job, task_count);
  return NULL;
}

enum { COPY_TO, COPY_FROM, COPY_SIZE, COPY_PIECE };

static void copy_piece(const uint64_t* arguments, int64_t task,
                       int64_t previous_task, void* scratch,
                       uint32_t* error_word) {  // NOLINT(*-non-const-parameter)
  (void)previous_task, (void)scratch, (void)error_word;
  uint64_t piece = arguments[COPY_PIECE];
  uint64_t start = (uint64_t)task * piece;
  uint64_t rest = arguments[COPY_SIZE] - start;
  memcpy(tc_host_pointer(arguments[COPY_TO] + start),
         tc_host_pointer(arguments[COPY_FROM] + start),
         rest < piece ? rest : piece);
}

// One thread cannot use all of memory's bandwidth, so a large copy is shared.
static tc_status copy(tc_queue* handle, tc_device_address to,
                      tc_device_address from, size_t size) {
  enum { LEAST_PIECE = 1 << 18 };
  cpu_queue* queue = (cpu_queue*)handle;
  const cpu_device* device = queue->kernels->device;
  size_t piece =
      ((size / device->base.thread_count / LEAST_PIECE) + 1) * LEAST_PIECE;
  if (size <= piece || (to < from + size && from < to + size)) {
    memmove(tc_host_pointer(to), tc_host_pointer(from), size);
    return NULL;
  }
  uint64_t arguments[] = {to, from, size, piece};
  tc_cpu_job job = {.kernel = copy_piece, .arguments = arguments};
  run_job(queue, &job, (uint32_t)((size + piece - 1) / piece));
  return NULL;
}

static tc_status clear(tc_queue* queue, tc_device_address address,
                       size_t size) {
  (void)queue;
  memset(tc_host_pointer(address), 0, size);
  return NULL;
}

static tc_status finish(tc_queue* handle, uint32_t* out_error_word) {
  cpu_queue* queue = (cpu_queue*)handle;
  if (queue->is_in_call) tc_thread_pool_end_call(queue->kernels->device->pool);
  queue->is_in_call = false;
  *out_error_word = queue->error_word;
  queue->error_word = 0;
  return NULL;
}

static const tc_device_ops cpu_ops = {
    .destroy = destroy,
    .allocate = allocate,
    .release = release,
    .write = write_memory,
    .read = read_memory,
    .load_kernels = load_kernels,
    .unload_kernels = unload_kernels,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .reserve_scratch = reserve_scratch,
    .launch = launch,
    .copy = copy,
    .clear = clear,
    .finish = finish,
};

tc_device* tc_host_device(void) {
  static tc_device host = {.ops = &cpu_ops,
                           .heap = {.device = &host},
                           .driver = TC_DRIVER_CPU,
                           .description = "cpu"};
  return &host;
}

tc_status tc_cpu_device_open(size_t thread_count, tc_device** out) {
  size_t processor_count = 0;
  TC_TRY(tc_count_processors(&processor_count));
  if (thread_count == 0) thread_count = processor_count;
  if (thread_count > TC_MAX_PROCESSORS) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "expected at most %d threads, got %zu", TC_MAX_PROCESSORS,
                   thread_count);
  }
  cpu_device* device = malloc(sizeof *device);
  if (!device) return tc_out_of_memory();
  device->base = (tc_device){.ops = &cpu_ops,
                             .driver = TC_DRIVER_CPU,
                             .thread_count = thread_count,
                             .description = "cpu"};
  tc_status status =
      tc_thread_pool_create(thread_count, processor_count, &device->pool);
  if (status) {
    free(device);
    return status;
  }
  *out = &device->base;
  return NULL;
}
