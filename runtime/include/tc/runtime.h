// Loads compiled modules and runs their functions.
//
//   module + device -> prepared module -> context -> call
//
// An object keeps alive those that it was made from, so free them in any order.
// A function that makes one sets `*out` to NULL when it fails, and freeing NULL
// does nothing. Threads may share modules, devices, prepared modules and
// events. Calls on one context take turns, so give each thread its own.
#ifndef TC_RUNTIME_H_
#define TC_RUNTIME_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tc/status.h"
#include "tc/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tc_module tc_module;
typedef struct tc_device tc_device;
typedef struct tc_prepared_module tc_prepared_module;
typedef struct tc_context tc_context;
typedef struct tc_buffer tc_buffer;
typedef struct tc_event tc_event;
typedef struct tc_observer tc_observer;  // see tc/observer.h

// Options grow at their end. Set `size` to the struct's; a field left zero has
// its default, and NULL stands for all the defaults.
typedef struct {
  size_t size;
} tc_module_options;

typedef struct {
  size_t size;
  // On the CPU, counting the caller's. Default: one for each processor that
  // the calling thread may run on, or fewer to fit a container's CPU quota.
  size_t thread_count;
} tc_device_options;

// A named parameter in the caller's host memory.
typedef struct {
  const char* scope;  // NULL for any
  const char* key;
  tc_tensor_type type;
  const void* data;
} tc_parameter;

typedef struct {
  size_t size;
  // Where to find the weights that are outside the module. Each is one of:
  //   "PATH"        a .safetensors file, for any scope
  //   "SCOPE=PATH"  one for that scope alone; "=PATH" takes any path as it is
  //   "random"      seeded values for whatever no file has
  // The files stay mapped, like the module's. The strings are not kept.
  const char* const* parameters;
  size_t parameter_count;
  // Watches the prepare step, and then each context. It is copied.
  const tc_observer* observer;
  // Weights in memory, which come before those in files. The CPU may read their
  // `data` in any call, so it must stay, unchanged, until the prepared module
  // is freed. Other devices are done with it once that is made. The array and
  // its strings are not kept.
  const tc_parameter* memory_parameters;
  size_t memory_parameter_count;
} tc_prepare_options;

typedef struct {
  size_t size;
} tc_context_options;

// Modules

// Maps and validates a .tcm file, which must not be rewritten in place while it
// is open. A module holds native code: trust it as you would a shared library.
TC_API tc_status tc_module_open(const char* path,
                                const tc_module_options* options,
                                tc_module** out);
// The same for a file's bytes, which are copied.
TC_API tc_status tc_module_from_bytes(const void* data, size_t size,
                                      const tc_module_options* options,
                                      tc_module** out);
TC_API void tc_module_free(tc_module* module);

// Belongs to its module, and may gain fields at its end. Its types may have
// TC_DYNAMIC extents.
typedef struct {
  const char* name;
  size_t argument_count;
  const tc_tensor_type* arguments;
  size_t result_count;
  const tc_tensor_type* results;
  // The positions, rising, of the arguments that a call updates in place.
  size_t updated_count;
  const size_t* updated_arguments;
} tc_function;

TC_API size_t tc_module_function_count(const tc_module* module);
// NULL past the last one.
TC_API const tc_function* tc_module_function(const tc_module* module,
                                             size_t index);
TC_API tc_status tc_module_find_function(const tc_module* module,
                                         const char* name,
                                         const tc_function** out);

// Devices

// `name` is "cpu", "cuda[:N]", "rocm[:N]" or "sim[:ARCH]".
TC_API tc_status tc_device_open(const char* name,
                                const tc_device_options* options,
                                tc_device** out);
// Opens the first of cuda, rocm, cpu and sim that can run the module.
TC_API tc_status tc_device_open_best(const tc_module* module,
                                     const tc_device_options* options,
                                     tc_device** out);
TC_API void tc_device_free(tc_device* device);
// "cpu", "sim", or the name that a GPU's driver gives it.
TC_API const char* tc_device_description(const tc_device* device);
// 1 on any device but the CPU.
TC_API size_t tc_device_thread_count(const tc_device* device);

// Buffers: tensors in a device's memory.

// The contents start undefined.
TC_API tc_status tc_buffer_create(tc_device* device, const tc_tensor_type* type,
                                  tc_buffer** out);
TC_API void tc_buffer_free(tc_buffer* buffer);
TC_API const tc_tensor_type* tc_buffer_type(const tc_buffer* buffer);
// These copy the whole buffer, whose size `size` must be, and are done with
// `data` when they return. A write to a GPU may still be on its way then; later
// calls and reads follow it.
TC_API tc_status tc_buffer_write(tc_buffer* buffer, const void* data,
                                 size_t size);
TC_API tc_status tc_buffer_read(const tc_buffer* buffer, void* data,
                                size_t size);

// Running

// Picks the target that suits the device best, loads its code, and uploads or
// packs the weights.
TC_API tc_status tc_module_prepare(const tc_module* module, tc_device* device,
                                   const tc_prepare_options* options,
                                   tc_prepared_module** out);
TC_API void tc_prepared_module_free(tc_prepared_module* prepared);
// The target that was picked, such as "cuda:sm_80".
TC_API const char* tc_prepared_module_target(
    const tc_prepared_module* prepared);

// A context has its own copy of each mutable global, which this initializes.
TC_API tc_status tc_context_create(const tc_prepared_module* prepared,
                                   const tc_context_options* options,
                                   tc_context** out);
TC_API void tc_context_free(tc_context* context);

typedef enum {
  // The prepared module's: weights that are packed or copied to the device.
  TC_MEMORY_PREPARED = 0,
  // Its weights that are read in their files, where only the parts read take
  // memory, or in the caller's memory.
  TC_MEMORY_MAPPED = 1,
  // The context's own: its arena, and the blocks of its pool.
  TC_MEMORY_WORKING = 2
} tc_memory_kind;

// What the context holds now, between calls. 0 for a kind that is not known.
TC_API size_t tc_context_memory_bytes(const tc_context* context,
                                      tc_memory_kind kind);

// Runs a function of the context's module, and returns when the device is done.
//
// Each entry of `results` is a buffer to overwrite, which the call uses for
// nothing else, or NULL to get a new one that the caller then owns. A buffer
// takes on the result's dynamic extents, and grows if it must. Calling again
// with the same array and shapes allocates nothing. The buffer of an updated
// argument cannot be another argument too.
//
// After a failure, the entries that were NULL are NULL. The others' contents
// and dynamic extents are undefined, as are the updated arguments' contents.
TC_API tc_status tc_context_call(tc_context* context,
                                 const tc_function* function,
                                 tc_buffer* const* arguments,
                                 size_t argument_count, tc_buffer** results,
                                 size_t result_count);

// On a GPU: from now on, each call is timed by the device's own clock, from the
// start of its first kernel to the end of its last. Before that it overwrites
// `flush_bytes` of spare memory, which empties the caches and hides the time
// that launching takes.
TC_API tc_status tc_context_time_calls(tc_context* context, size_t flush_bytes);
TC_API tc_status tc_context_last_call_ms(tc_context* context, double* out_ms);

// Events: each is pending at first, and then done, with a status.

#define TC_FOREVER INT64_C(-1)

// Cancels nothing: the work still runs, and so do the callbacks.
TC_API void tc_event_free(tc_event* event);
TC_API bool tc_event_is_done(const tc_event* event);
// Returns a copy of the event's status, or TC_STATUS_TIMED_OUT.
TC_API tc_status tc_event_wait(tc_event* event, int64_t timeout_ns);

// `status` is a copy of the event's, for the callback to free.
typedef void (*tc_event_callback)(void* data, tc_status status);

// Runs the callback once, when the event is done, which it may be already. That
// is on a thread of the runtime's that does nothing else meanwhile, so it may
// block, call anything in tc and free any object. Callbacks may run at the same
// time as each other and as later calls.
TC_API tc_status tc_event_add_callback(tc_event* event,
                                       tc_event_callback callback, void* data);

// An event that is done when it is signaled. `failure` is NULL for success, or
// the message of a TC_STATUS_CANCELLED. Freeing it unsignaled fails it too.
TC_API tc_status tc_event_create(tc_event** out);
TC_API tc_status tc_event_signal(tc_event* event, const char* failure);

// Asynchronous calls and copies
//
// These return at once, with an event in `*out` unless `out` is NULL. The work
// starts when the events in `after` are done, whatever made them. If one has
// failed, the work is skipped, and its event fails with the same code.
//
// Until its event is done, the work keeps its buffers and its context alive,
// though they be freed. Only events order the uses of a buffer: until then, do
// not touch what it writes, even for its type, nor write what it reads.

// As tc_context_call. A context's calls, of any kind, run in the order that
// they were made, and go on after one has failed. A NULL entry of `results`
// gets its buffer at once, for later work to take, and keeps it if the event
// fails. The buffers are checked when the call starts. The arrays are not kept.
TC_API tc_status tc_context_call_async(tc_context* context,
                                       const tc_function* function,
                                       tc_buffer* const* arguments,
                                       size_t argument_count,
                                       tc_buffer** results, size_t result_count,
                                       tc_event* const* after,
                                       size_t after_count, tc_event** out);

// As their synchronous twins. `data` must last until the event is done.
TC_API tc_status tc_buffer_write_async(tc_buffer* buffer, const void* data,
                                       size_t size, tc_event* const* after,
                                       size_t after_count, tc_event** out);
TC_API tc_status tc_buffer_read_async(const tc_buffer* buffer, void* data,
                                      size_t size, tc_event* const* after,
                                      size_t after_count, tc_event** out);

#ifdef __cplusplus
}
#endif

#endif  // TC_RUNTIME_H_
