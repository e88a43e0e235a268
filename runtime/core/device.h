// What a driver implements.
#ifndef TC_RUNTIME_CORE_DEVICE_H_
#define TC_RUNTIME_CORE_DEVICE_H_

#include "core/heap.h"
#include "core/host_code.h"
#include "core/module.h"
#include "core/references.h"
#include "tc/host_abi.h"

// Each driver has its own of these two: a target's kernels, loaded and ready to
// launch, and the state of one caller's ordered work.
typedef struct tc_kernel_set tc_kernel_set;
typedef struct tc_queue tc_queue;
// A GPU stream's work up to some moment.
typedef struct tc_marker tc_marker;

// Any thread may call any entry, but a queue has one user at a time. What
// `load_kernels` and `create_queue` leave in `*out` is the caller's to destroy,
// after a failure too.
typedef struct {
  void (*destroy)(tc_device* device);
  // Fails if the device cannot run this target of its driver. `*out_rank` is
  // higher for one that suits it better. NULL where the host code's features
  // decide.
  tc_status (*rank_target)(const tc_device* device, const tc_module* module,
                           const tc_file_target* target, int* out_rank);

  tc_status (*allocate)(tc_device* device, size_t size, tc_device_address* out);
  void (*release)(tc_device* device, tc_device_address address, size_t size);
  // These two are done with the host's memory when they return, and all later
  // work sees what was written. They wait for no queue.
  tc_status (*write)(tc_device* device, tc_device_address to, const void* from,
                     size_t size);
  tc_status (*read)(tc_device* device, void* to, tc_device_address from,
                    size_t size);
  // NULL on the CPU. Likewise, and done with both ranges when it returns.
  tc_status (*copy_within)(tc_device* device, tc_device_address to,
                           tc_device_address from, size_t size);
  // NULL on the CPU. Makes the device current, and waits for the writes so far.
  tc_status (*finish_writes)(tc_device* device);

  tc_status (*load_kernels)(tc_device* device, const tc_module* module,
                            const tc_file_target* target,
                            const tc_host_code* host_code, tc_kernel_set** out);
  void (*unload_kernels)(tc_kernel_set* kernels);

  tc_status (*create_queue)(const tc_kernel_set* kernels, tc_queue** out);
  void (*destroy_queue)(tc_queue* queue);
  // On the CPU alone, and before any launch: lets each worker have this much,
  // and what the kernels of static shape need. `heap` outlasts the queue.
  tc_status (*reserve_scratch)(tc_queue* queue, const tc_heap* heap,
                               size_t size);
  // These three may return before the work has begun, and a later entry may
  // report its failure. `kernel` is in range, and the grid is not empty.
  tc_status (*launch)(tc_queue* queue, size_t kernel, const int64_t* grid,
                      const uint64_t* arguments);
  tc_status (*copy)(tc_queue* queue, tc_device_address to,
                    tc_device_address from, size_t size);
  tc_status (*clear)(tc_queue* queue, tc_device_address address, size_t size);
  // Waits for the queue's work, then takes its error word and clears it.
  tc_status (*finish)(tc_queue* queue, uint32_t* out_error_word);

  // The rest are NULL on the CPU. These two enclose the work of a call to one
  // of the module's functions. `finish` follows, even if `end_call` is skipped.
  tc_status (*begin_call)(tc_queue* queue, size_t function);
  tc_status (*end_call)(tc_queue* queue);
  // As tc_context_time_calls and tc_context_last_call_ms.
  tc_status (*time_calls)(tc_queue* queue, size_t flush_bytes);
  tc_status (*last_call_ms)(tc_queue* queue, double* out_ms);

  // A queue starts on a stream of its own, which is not NULL.
  void* (*own_stream)(const tc_queue* queue);
  // Between calls: later work goes to `stream`, and follows the queue's earlier
  // work and `after`, which may be NULL. Nothing waits while the caller is
  // capturing that stream: `finish` then fails.
  tc_status (*use_stream)(tc_queue* queue, void* stream, tc_marker* after,
                          bool* out_is_captured);
  // In place of `finish`, after a call without `begin_call`. Marks the work's
  // end, unless it is captured, or had to be waited for to read the error word.
  tc_status (*flush)(tc_queue* queue, tc_marker** out);
  // Fails if the stream is being captured.
  tc_status (*mark)(tc_device* device, void* stream, tc_marker** out);
  tc_status (*await_marker)(tc_device* device, tc_marker* marker);
  void (*free_marker)(tc_device* device, tc_marker* marker);
} tc_device_ops;

// The first member of each driver's device.
struct tc_device {
  const tc_device_ops* ops;
  tc_references references;
  tc_heap heap;
  tc_driver_kind driver;
  int ordinal;
  size_t thread_count;
  char description[128];
};

// Comes before code that is not tc's gets at the device's memory.
static inline tc_status tc_device_finish_writes(tc_device* device) {
  return device->ops->finish_writes ? device->ops->finish_writes(device) : NULL;
}

// Slack would hide overruns from the simulator's bounds checks.
static inline bool tc_device_wants_exact_sizes(const tc_device* device) {
  return device->driver == TC_DRIVER_SIM;
}

// Waits for the queue's work, and fails if a kernel has failed an assert.
tc_status tc_device_wait(tc_device* device, tc_queue* queue);

// Refuses a call that, say, "waits for the device".
tc_status tc_cannot_capture(const char* reason);

// The best target that both the device and this CPU can run.
tc_status tc_device_select_target(const tc_device* device,
                                  const tc_module* module,
                                  const tc_file_target** out);

// The CPU's addresses are pointers.
static inline void* tc_host_pointer(tc_device_address address) {
  return (void*)(uintptr_t)address;
}

static inline const tc_file_kernel* tc_target_kernel(
    const tc_module* module, const tc_file_target* target, size_t index) {
  return tc_module_record(module, TC_SECTION_KERNELS,
                          target->first_kernel + index);
}

#endif  // TC_RUNTIME_CORE_DEVICE_H_
