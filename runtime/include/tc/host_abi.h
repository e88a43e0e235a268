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

// Errors are sticky: after an entry fails, all of them do nothing and return
// zero, so host code needs no branches. Work on a GPU is queued in order.
typedef struct {
  uint64_t size;  // of this table, in bytes

  // Runs a kernel, counted from the target's first. `grid` holds a GPU's blocks
  // along x, y and z; the CPU runs their product as tasks. Each argument is an
  // address or an extent.
  void (*launch)(tc_host_call* call, int64_t kernel, const int64_t* grid,
                 const uint64_t* arguments);
  // Memory for temporaries until the host function returns. Asked for at most
  // once, before any launch.
  tc_device_address (*arena)(tc_host_call* call, int64_t bytes);
  // Where to write a result that has these extents.
  tc_device_address (*result)(tc_host_call* call, int64_t index,
                              const int64_t* dims);
  void (*copy)(tc_host_call* call, tc_device_address to, tc_device_address from,
               int64_t bytes);
  // A mismatch fails the call once it has run to its end; it is not sticky.
  void (*check)(tc_host_call* call, const tc_host_check* check,
                tc_device_address got, tc_device_address want);

  // The next three are for prepare alone. Their memory lives as long as the
  // prepared module. `weight` is asked at most once for each index.
  tc_device_address (*weight)(tc_host_call* call, int64_t index);
  tc_device_address (*allocate_constant)(tc_host_call* call, int64_t bytes);
  // Lets go of what one of those two returned, once the launches so far end.
  void (*release_constant)(tc_host_call* call, tc_device_address address);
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

// A kernel that fails an assert stores a nonzero number in its error word. A
// GPU kernel takes each argument as an 8-byte parameter, then the address of
// that word. A CPU kernel runs one task:
//   previous_task  what this worker ran last in this launch, or -1. It tells
//                  the kernel what `scratch` still holds, so workers should
//                  take runs of consecutive tasks.
//   scratch        the worker's own, aligned to 64 bytes.
typedef void (*tc_cpu_kernel_fn)(const uint64_t* arguments, int64_t task,
                                 int64_t previous_task, void* scratch,
                                 uint32_t* error_word);

#endif  // TC_HOST_ABI_H_
