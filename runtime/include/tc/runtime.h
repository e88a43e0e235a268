// Loads compiled modules and runs their functions.
//
//   module + device -> prepared module -> context -> call
//
// An object keeps alive those that it was made from, so free them in any order.
// A function that makes one sets `*out` to NULL when it fails, and freeing NULL
// does nothing. Threads may share modules, devices, prepared modules and
// events. Calls on one context take turns, so give each thread its own.
//
// A tc_status is NULL for success. Read any other with tc_status_get_code and
// tc_status_message, and pass it to tc_status_free. Nothing aborts or prints.
// A function that returns no status needs a valid object, unless it says so.
#ifndef TC_RUNTIME_H_
#define TC_RUNTIME_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tc/module_format.h"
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
typedef struct tc_observer tc_observer;

// From dlpack.h, which may be included before this header or after it.
struct DLManagedTensorVersioned;
struct DLManagedTensor;

// The release of the library that is loaded, such as "0.1.0".
TC_API const char* tc_runtime_version(void);

// The caller's own source of a device's memory, for all that holds tensors. Any
// thread may call it, several at once, with the device current if it is a GPU
// (but see `restores_current_device`).
//
// tc's handles, lists and messages still come from malloc, as does host memory
// that it passes data through. A GPU's driver still gives pinned memory, each
// context's error word, and what tc_context_time_calls overwrites.
//
// The struct is copied. What `data` points to must last until all memory is
// released, which for a result or an exported tensor may be after its context.
typedef struct {
  size_t size;  // of this struct
  // Returns a multiple of `alignment`, or NULL if there is no memory. `bytes`
  // is not 0. On a GPU, no stream's work may still be using the memory.
  void* (*allocate)(void* data, const tc_device* device, size_t bytes,
                    size_t alignment);
  // No work of tc's still uses the memory. `bytes` is what was asked for.
  void (*release)(void* data, const tc_device* device, void* memory,
                  size_t bytes);
  void* data;
} tc_allocator;

// Options grow at their end. Set `size` to the struct's; a field left zero has
// its default, and NULL stands for all the defaults.
typedef struct {
  size_t size;
  // For tc_module_from_bytes: use the bytes where they are, provided that their
  // address is a multiple of 8. They must stay, unchanged, as long as the
  // module and all that is made from it.
  bool borrows_bytes;
} tc_module_options;

typedef struct {
  size_t size;
  // On the CPU, counting the caller's. Default: one for each processor that
  // the calling thread may run on, or fewer to fit a container's CPU quota.
  size_t thread_count;
  // For the device's buffers, its prepared modules' weights, and any context
  // that has no allocator of its own.
  const tc_allocator* allocator;
  // Using a GPU makes it the thread's current device, with CUDA's primary
  // context. With this, what was current is so again before tc returns, and
  // before it calls an allocator or an observer.
  bool restores_current_device;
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
  // For the context's temporaries, scratch memory, globals and staged operands,
  // and the results that it makes. Default: the device's.
  const tc_allocator* allocator;
  // As tc_context_set_stream, and for the initializers too. NULL leaves the
  // context on a stream of its own, unless `uses_null_stream` is set.
  void* stream;
  bool uses_null_stream;
} tc_context_options;

typedef struct {
  size_t size;
  // Called once, on any thread, when tc is done with the memory: the buffer is
  // freed, and so is each tensor exported from it.
  void (*release)(void* release_data);
  void* release_data;
  // The buffer is never written, so it cannot be a result or updated argument.
  bool is_read_only;
} tc_buffer_options;

// Modules

// Maps and validates a .tcm file, which must not be rewritten in place while it
// is open. A module holds native code: trust it as you would a shared library.
TC_API tc_status tc_module_open(const char* path,
                                const tc_module_options* options,
                                tc_module** out);
// The same for a file's bytes, which by default are copied.
TC_API tc_status tc_module_from_bytes(const void* data, size_t size,
                                      const tc_module_options* options,
                                      tc_module** out);
TC_API void tc_module_free(tc_module* module);
// The whole file, which belongs to the module.
TC_API const void* tc_module_bytes(const tc_module* module, size_t* out_size);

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

// These two also belong to the module, and may gain fields at their end.
typedef struct {
  const char* name;     // such as "cuda:sm_80"
  tc_driver_kind kind;  // of the devices that it is for
} tc_target_info;

// A weight that is outside the module, which tc_module_prepare must be given.
typedef struct {
  const char* scope;  // "" for none
  const char* key;
  const tc_tensor_type* type;
  bool is_elided;  // then it has no name, and only "random" supplies it
} tc_parameter_info;

TC_API size_t tc_module_target_count(const tc_module* module);
TC_API size_t tc_module_parameter_count(const tc_module* module);
// NULL past the last one.
TC_API const tc_target_info* tc_module_target(const tc_module* module,
                                              size_t index);
TC_API const tc_parameter_info* tc_module_parameter(const tc_module* module,
                                                    size_t index);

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
// TC_DRIVER_CPU, _CUDA, _ROCM or _SIM, and the N of its name or else 0. NULL
// stands for the host, which counts as a CPU.
TC_API tc_driver_kind tc_device_kind(const tc_device* device);
TC_API int tc_device_ordinal(const tc_device* device);

// Buffers: dense, row-major tensors.
//
// One that is made with a CPU device, or with NULL for the device, is a host
// buffer, which a call on any device takes. A GPU's context copies it to and
// from memory of its own. Any other buffer is for its own device's calls alone.
//
// Threads may share a buffer while nothing writes it.

// The contents start undefined.
TC_API tc_status tc_buffer_create(tc_device* device, const tc_tensor_type* type,
                                  tc_buffer** out);
// The same, but it takes memory only when it is first written. Until then,
// asking for its address or exporting it counts as writing it.
TC_API tc_status tc_buffer_create_lazy(tc_device* device,
                                       const tc_tensor_type* type,
                                       tc_buffer** out);
// Uses the caller's memory on that device, with no copy. tc touches no byte
// outside the tensor, and `data` may be NULL if it has none. Kernels work in
// the memory itself if it is aligned: to a whole element on the CPU, and to 16
// bytes on a GPU. Otherwise each call copies it. After a failure the memory is
// still the caller's, and `release` is not called.
TC_API tc_status tc_buffer_wrap(tc_device* device, const tc_tensor_type* type,
                                void* data, const tc_buffer_options* options,
                                tc_buffer** out);
TC_API void tc_buffer_free(tc_buffer* buffer);

TC_API const tc_tensor_type* tc_buffer_type(const tc_buffer* buffer);
// The one that it was made with, which may be NULL.
TC_API tc_device* tc_buffer_device(const tc_buffer* buffer);
TC_API bool tc_buffer_is_read_only(const tc_buffer* buffer);
// The address of its memory on its device, once the writes so far have arrived.
// It holds until the buffer is freed or, as a result, takes on another size.
TC_API tc_status tc_buffer_data(tc_buffer* buffer, void** out);

// These copy the whole buffer, whose size `size` must be, and are done with
// `data` when they return. A write to a GPU may still be on its way then,
// and later calls and reads follow it. It has arrived if others may know the
// address: the buffer is wrapped, exported or captured, or has been asked for
// it.
TC_API tc_status tc_buffer_write(tc_buffer* buffer, const void* data,
                                 size_t size);
TC_API tc_status tc_buffer_read(const tc_buffer* buffer, void* data,
                                size_t size);
// Likewise between buffers of one type, on any two devices. From one GPU to
// another it goes through the host.
TC_API tc_status tc_buffer_copy(tc_buffer* to, const tc_buffer* from);

// Wraps a DLPack tensor, which must be contiguous, and in host memory or on
// `device`. On success the buffer owns it, and calls its deleter in place of
// `release`. After a failure it is still the caller's to delete.
TC_API tc_status tc_buffer_from_dlpack(tc_device* device,
                                       struct DLManagedTensorVersioned* tensor,
                                       tc_buffer** out);
// Shares the buffer's memory until the tensor's deleter is called, even if all
// of tc's objects are freed first. The tensor sees later writes. But if the
// buffer, as a result, has to grow, it moves and leaves the tensor as it was.
TC_API tc_status tc_buffer_to_dlpack(tc_buffer* buffer,
                                     struct DLManagedTensorVersioned** out);
// The same two for the struct from before DLPack 1.0, which cannot be
// read-only.
TC_API tc_status tc_buffer_from_legacy_dlpack(tc_device* device,
                                              struct DLManagedTensor* tensor,
                                              tc_buffer** out);
TC_API tc_status tc_buffer_to_legacy_dlpack(tc_buffer* buffer,
                                            struct DLManagedTensor** out);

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
// Whether it has such globals, so that one call can affect the next.
TC_API bool tc_context_has_state(const tc_context* context);

typedef enum {
  // The prepared module's: weights that are packed or copied to the device.
  TC_MEMORY_PREPARED = 0,
  // Its weights that are read in their files, where only the parts read take
  // memory, or in the caller's memory.
  TC_MEMORY_MAPPED = 1,
  // The context's own: its arena, the blocks of its pool, and staged operands.
  TC_MEMORY_WORKING = 2
} tc_memory_kind;

// What the context held when its last call ended. Any thread may ask at any
// time. 0 for a kind that is not known.
TC_API size_t tc_context_memory_bytes(const tc_context* context,
                                      tc_memory_kind kind);

// Runs a function of the context's module, and returns when the device is done.
//
// Each entry of `results` is a buffer to overwrite, or NULL to get a new one on
// the context's device, which the caller then owns. A buffer takes on the
// result's dynamic extents, and grows if it must; a wrapped one that is too
// small fails the call. Calling again with the same array and shapes allocates
// nothing. The memory of a result or an updated argument cannot overlap that of
// any other argument or result.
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
// that launching takes. Both of these take a turn, as a call does.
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
// though they be freed. Until then, do not touch what it writes, even for its
// type, nor write what it reads, except in work that follows it: by an event,
// or as a later call of the same context.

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
TC_API tc_status tc_buffer_copy_async(tc_buffer* to, const tc_buffer* from,
                                      tc_event* const* after,
                                      size_t after_count, tc_event** out);

// Streams, on a GPU

// Each later call follows what is on `stream` when the call is made. That is a
// CUstream of the device's primary context or a hipStream_t, and may be NULL or
// the per-thread stream. It stays the caller's, who may destroy it whenever no
// call is being made on it. A context's calls keep their order across streams.
// Copies of buffers use none of them.
TC_API tc_status tc_context_set_stream(tc_context* context, void* stream);
TC_API void tc_context_use_own_stream(tc_context* context);
// The caller's, or the context's own, which the caller may then use like any
// other until it frees the context. NULL on the CPU.
TC_API void* tc_context_stream(const tc_context* context);

// As tc_context_call, but it returns when the work is on the context's stream,
// so that the caller's next work there follows it. The results then have their
// extents and addresses. The event and the buffers are as an asynchronous
// call's, except that work which follows on the stream needs no event.
//
// It does wait for earlier asynchronous calls; and for the device where the
// program reads a tensor's element, where memory must be replaced, or for an
// operand that is copied. While the stream is being captured, which no other
// kind of call allows, it fails instead. On the CPU it runs the whole call.
TC_API tc_status tc_context_enqueue(tc_context* context,
                                    const tc_function* function,
                                    tc_buffer* const* arguments,
                                    size_t argument_count, tc_buffer** results,
                                    size_t result_count, tc_event** out);

// Observers: watching each launch of a kernel, for tracing, profiling and
// checking.
//
// While an observer is set, each launch runs alone, and a GPU replays no
// graphs. Launches that have nothing to do are not reported.

#define TC_UNKNOWN_SITE SIZE_MAX

// Dimensions past TC_MAX_RANK are merged into the last.
typedef struct {
  tc_operand_role role;  // TC_OPERAND_INPUT, _SCALAR or _OUTPUT
  tc_tensor_type type;
  uint64_t word;  // a tensor's address on the device, or a scalar's bits
} tc_launch_operand;

// Valid during a callback, and may gain fields at its end. The strings belong
// to the module.
typedef struct {
  const char* name;
  const char* location;  // "file:line:column", or ""
  size_t kernel;         // its record in the module's TC_SECTION_KERNELS
  // Which of the target's launches it is, counted in the program's text; or
  // TC_UNKNOWN_SITE. Then `location` is that of the kernel's first.
  size_t site;
  // NULL in the prepare step and in a context's initializers.
  const tc_function* function;
  // Inputs, then outputs. A module from an older compiler describes none.
  size_t operand_count;
  const tc_launch_operand* operands;
  double operations;  // arithmetic, as the program spells it
  // Once it has run: by a GPU's own clock, or on the CPU by the host's.
  double ms;
} tc_launch;

// Either callback may be NULL. They run on the call's thread, and must not
// use the context. One that returns false ends the call, which then fails with
// TC_STATUS_CHECK_FAILED. A launch that fails has no `after`.
struct tc_observer {
  size_t size;  // of this struct
  bool (*before)(void* data, const tc_launch* launch);
  bool (*after)(void* data, const tc_launch* launch);
  void* data;
};

// Within a callback: copies all of an operand as it is now, whose size `size`
// must be. A kernel may overwrite an input, so read those before it runs.
TC_API tc_status tc_launch_read(const tc_launch* launch, size_t operand,
                                void* data, size_t size);

// Replaces the observer that the context has from tc_prepare_options. It is
// copied; NULL is none. On a GPU, tc_context_time_calls applies to each launch
// of an observed call. It takes a turn, as a call does.
TC_API tc_status tc_context_observe(tc_context* context,
                                    const tc_observer* observer);

#ifdef __cplusplus
}
#endif

#endif  // TC_RUNTIME_H_
