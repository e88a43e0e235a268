// How a module's native code and the runtime call each other. Stored modules
// depend on every line: the table only ever grows, at its end.
#ifndef TC_HOST_ABI_H_
#define TC_HOST_ABI_H_

#include <stdint.h>

// The runtime's state for one prepare or one call.
typedef struct tc_host_call tc_host_call;

// An address in the device's memory. Every one that the runtime hands out is a
// multiple of 64, but for a caller's own memory: that is aligned to its element
// on the CPU, and to 16 bytes on a GPU.
typedef uint64_t tc_device_address;

// Kernels may read this much of an empty tensor: indices are clamped to 0.
#define TC_EMPTY_TENSOR_BYTES 16

// Of a tensor inside a function.
#define TC_HOST_MAX_RANK 16

typedef struct {
  tc_device_address data;
  const int64_t* dims;
} tc_host_tensor;

typedef struct {
  const char* location;  // "file:line:column"
  int64_t element_type;  // tc_element_type
  int64_t rank;
  const int64_t* dims;
  // Nonzero: the bytes must be equal. Zero: each pair is equal, or both NaN, or
  // `want` is finite and |got - want| <= atol + rtol * |want|.
  int64_t exact;
  double atol;
  double rtol;
} tc_host_check;

typedef struct {
  const char* location;  // "file:line:column", or ""
  const char* message;   // each "{}" stands for the next of `values`
  int64_t value_count;
  const int64_t* values;
  int64_t about_shapes;  // nonzero: the caller's arguments are at fault
} tc_host_failure;

// An entry that fails does not return: the runtime jumps out of the host code,
// which therefore holds nothing of its own. Work on a GPU is queued in order.
typedef struct {
  uint64_t size;  // of this table, in bytes

  // Runs a kernel, counted from the target's first. `grid` holds a GPU's blocks
  // along x, y and z; the CPU runs their product as tasks. Each argument is an
  // address or a scalar's bits. The words of the kernel's tensor maps follow.
  // In a module that has TC_SECTION_SITES, `grid[3]` is the launch's position
  // among the target's records there.
  void (*launch)(tc_host_call* call, int64_t kernel, const int64_t* grid,
                 const uint64_t* arguments);
  // Memory for temporaries until the host function returns. Asked for at most
  // once, before any launch.
  tc_device_address (*arena)(tc_host_call* call, int64_t bytes);
  // Where to write a result of static shape, for code without `deliver`.
  tc_device_address (*result)(tc_host_call* call, int64_t index,
                              const int64_t* dims);
  // Does nothing where the two are the same.
  void (*copy)(tc_host_call* call, tc_device_address to, tc_device_address from,
               int64_t bytes);
  // A mismatch fails the call once it has run to its end.
  void (*check)(tc_host_call* call, const tc_host_check* check,
                tc_device_address got, tc_device_address want);

  // The next three are for prepare alone. Their memory lives as long as the
  // prepared module. `weight` is asked at most once for each index.
  tc_device_address (*weight)(tc_host_call* call, int64_t index);
  tc_device_address (*allocate_constant)(tc_host_call* call, int64_t bytes);
  // Lets go of what one of those two returned, once the launches so far end.
  void (*release_constant)(tc_host_call* call, tc_device_address address);

  void (*fail)(tc_host_call* call, const tc_host_failure* failure);
  // `check`, where `want` may have other extents. That is a mismatch too.
  void (*check_dynamic)(tc_host_call* call, const tc_host_check* check,
                        tc_device_address got, tc_device_address want,
                        const int64_t* want_dims);
  // A tensor's bytes. Fails for a negative extent, or a size that overflows.
  int64_t (*measure)(tc_host_call* call, int64_t element_bits, int64_t rank,
                     const int64_t* dims);
  // Waits for the launches so far, and fetches up to 8 bytes.
  uint64_t (*read)(tc_host_call* call, tc_device_address address,
                   int64_t bytes);
  // On the CPU: gives each worker at least this much scratch from now on.
  void (*reserve_scratch)(tc_host_call* call, int64_t bytes);

  // Counted memory: what these entries return, and each updated argument, comes
  // with one reference. Those left when the host function ends are dropped.
  // `retain` and `release` ignore all other memory.
  tc_device_address (*allocate)(tc_host_call* call, int64_t bytes);
  void (*retain)(tc_host_call* call, tc_device_address address);
  void (*release)(tc_host_call* call, tc_device_address address);
  // Memory to write: `address`, if it is counted and has no references but the
  // `held` ones of the asker. Otherwise new memory.
  tc_device_address (*claim)(tc_host_call* call, tc_device_address address,
                             int64_t bytes, int64_t held);
  // A result's buffer, grown to this size. Asked at most once for each.
  tc_device_address (*reserve_result)(tc_host_call* call, int64_t index,
                                      int64_t bytes);
  // A function's last call. Takes its results, then the new contents of the
  // arguments that it updates, and copies those that are not in their buffers
  // yet. It may change `values`.
  void (*deliver)(tc_host_call* call, tc_host_tensor* values);

  // The context's globals. The record is valid until the next entry is called.
  const tc_host_tensor* (*load_global)(tc_host_call* call, int64_t index);
  // Shares counted memory and copies any other; an address of 0 gives zeros.
  // The first stores go in order of their indices.
  void (*store_global)(tc_host_call* call, int64_t index,
                       tc_device_address data, int64_t bytes, int64_t rank,
                       const int64_t* dims);
  // Says that the global is stored before it is next loaded, so that `claim`
  // need not count its reference.
  void (*abandon_global)(tc_host_call* call, int64_t index);
} tc_host_api;

// A uint64_t: the size of the table that the code was compiled against. A
// runtime whose table is shorter refuses the module.
#define TC_API_SIZE_SYMBOL "tc_host_api_size"

// Fills `constants`, which every later call reads.
#define TC_PREPARE_SYMBOL "tc_host_prepare"
typedef void (*tc_host_prepare_fn)(const tc_host_api* api, tc_host_call* call,
                                   tc_device_address* constants);

// The runtime has checked the arguments against the signature.
#define TC_FUNCTION_SYMBOL_PREFIX "tc_host_function_"
typedef void (*tc_host_function_fn)(const tc_host_api* api, tc_host_call* call,
                                    const tc_device_address* constants,
                                    const tc_host_tensor* arguments);

// Functions without arguments or results, numbered from 0 with no gap. Each new
// context runs them in that order.
#define TC_INITIALIZER_SYMBOL_PREFIX "tc_host_initializer_"

// A kernel that fails an assert stores a nonzero number in its error word. A
// GPU kernel takes each argument as an 8-byte parameter, then the address of
// that word, then if it is persistent the number of blocks in 8 bytes, then
// each tensor map in 128. A CPU kernel runs one task:
//   previous_task  what this worker ran last in this launch, or -1. It tells
//                  the kernel what `scratch` still holds, so workers should
//                  take runs of consecutive tasks.
//   scratch        the worker's own, aligned to 64 bytes.
typedef void (*tc_cpu_kernel_fn)(const uint64_t* arguments, int64_t task,
                                 int64_t previous_task, void* scratch,
                                 uint32_t* error_word);

#endif  // TC_HOST_ABI_H_
