// Puts kernels on a stream, with all that they take beside their arguments.
#ifndef TC_RUNTIME_GPU_GPU_LAUNCHER_H_
#define TC_RUNTIME_GPU_GPU_LAUNCHER_H_

#include "gpu/gpu_kernels.h"
#include "gpu/gpu_tensor_maps.h"

typedef struct {
  const tc_gpu* gpu;
  const tc_gpu_kernel_set* set;
  tc_gpu_stream own_stream;
  tc_gpu_stream stream;  // that work goes to: its own, or the caller's
  tc_gpu_address error_word;
  tc_gpu_map_cache* maps;  // NULL where no kernel has any
} tc_gpu_launcher;

// One piece of work. Its words are those of the comments below.
typedef struct {
  enum {
    TC_GPU_LAUNCH,  // the grid's three sides, then the kernel's words
    TC_GPU_COPY,    // to, from, size
    TC_GPU_CLEAR,   // address, 0, size
  } kind;
  uint32_t kernel;
} tc_gpu_command;
enum { TC_GPU_LEADING_WORDS = 3 };

// All of these need the device to be current. Destroy the launcher after a
// failure too.
tc_status tc_gpu_launcher_init(tc_gpu_launcher* launcher,
                               const tc_gpu_kernel_set* set);
void tc_gpu_launcher_destroy(tc_gpu_launcher* launcher);

// Those that follow its leading words.
size_t tc_gpu_argument_words(const tc_gpu_launcher* launcher,
                             tc_gpu_command command);
tc_status tc_gpu_submit(tc_gpu_launcher* launcher, tc_gpu_command command,
                        const uint64_t* leading, const uint64_t* arguments);

#endif  // TC_RUNTIME_GPU_GPU_LAUNCHER_H_
