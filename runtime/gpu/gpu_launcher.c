#include "gpu/gpu_launcher.h"

#include <stdlib.h>
#include <sys/param.h>

// The error word is followed by the zeros behind the maps of empty tensors.
enum { ZEROS_OFFSET = 16, ZEROED_BYTES = ZEROS_OFFSET + TC_EMPTY_TENSOR_BYTES };
// The error word, the number of blocks, and the maps.
enum { MOST_EXTRA_PARAMETERS = 2 + TC_FILE_MAX_MAPS };

tc_status tc_gpu_launcher_init(tc_gpu_launcher* launcher,
                               const tc_gpu_kernel_set* set) {
  const tc_gpu* gpu = set->gpu;
  *launcher = (tc_gpu_launcher){.gpu = gpu, .set = set};
  GPU_TRY(gpu, "creating a stream",
          StreamCreate(&launcher->own_stream, TC_GPU_STREAM_NON_BLOCKING));
  launcher->stream = launcher->own_stream;
  GPU_TRY(gpu, "allocating the error word",
          MemAlloc(&launcher->error_word, ZEROED_BYTES));
  GPU_TRY(
      gpu, "clearing the error word",
      MemsetD8Async(launcher->error_word, 0, ZEROED_BYTES, launcher->stream));
  // The first call may be on another stream.
  GPU_TRY(gpu, "clearing the error word", StreamSynchronize(launcher->stream));
  if (!set->has_maps) return NULL;
  launcher->maps =
      tc_gpu_map_cache_create(gpu, launcher->error_word + ZEROS_OFFSET);
  return launcher->maps ? NULL : tc_out_of_memory();
}

void tc_gpu_launcher_destroy(tc_gpu_launcher* launcher) {
  if (launcher->own_stream) {
    launcher->gpu->api.StreamSynchronize(launcher->own_stream);
    launcher->gpu->api.StreamDestroy(launcher->own_stream);
  }
  if (launcher->error_word) launcher->gpu->api.MemFree(launcher->error_word);
  free(launcher->maps);
}

size_t tc_gpu_argument_words(const tc_gpu_launcher* launcher,
                             tc_gpu_command command) {
  return command.kind == TC_GPU_LAUNCH
             ? launcher->set->kernels[command.kernel].word_count
             : 0;
}

static tc_status encode_maps(const tc_gpu_launcher* launcher,
                             const tc_gpu_kernel* kernel,
                             const uint64_t* arguments,
                             tc_cuda_tensor_map* out) {
  const uint64_t* words = arguments + kernel->record->argument_count;
  for (size_t i = 0; i < kernel->map_count; i++) {
    const tc_file_tensor_map* map = tc_module_record(
        launcher->set->module, TC_SECTION_TENSOR_MAPS, kernel->first_map + i);
    TC_TRY(tc_gpu_encode_map(launcher->maps, map, arguments[map->argument],
                             words, &out[i]));
    words += tc_file_map_words(map);
  }
  return NULL;
}

// The driver copies the parameters' values before it returns, in a capture too.
static tc_status launch(tc_gpu_launcher* launcher, const tc_gpu_kernel* kernel,
                        const uint64_t* grid, const uint64_t* arguments) {
  const tc_file_kernel* record = kernel->record;
  uint64_t blocks = grid[0];
  tc_cuda_tensor_map maps[TC_FILE_MAX_MAPS];
  TC_TRY(encode_maps(launcher, kernel, arguments, maps));
  void* parameters[TC_GPU_MOST_ARGUMENTS + MOST_EXTRA_PARAMETERS];
  void** next = parameters;
  for (size_t i = 0; i < record->argument_count; i++) {
    *next++ = (void*)&arguments[i];
  }
  *next++ = &launcher->error_word;
  if (record->flags & TC_KERNEL_PERSISTENT) {
    blocks = MIN(blocks, (uint64_t)kernel->resident_blocks);
    *next++ = &blocks;
  }
  for (size_t i = 0; i < kernel->map_count; i++) *next++ = &maps[i];
  if ((blocks | grid[1] | grid[2]) > INT32_MAX) {
    return tc_fail(TC_STATUS_DEVICE_ERROR,
                   "the launch has 2^31 blocks or more along one axis");
  }
  return GPU_CALL(
      launcher->gpu, "launching it",
      LaunchKernel(kernel->function, (unsigned)blocks, (unsigned)grid[1],
                   (unsigned)grid[2], record->block_size, 1, 1,
                   record->dynamic_shared_bytes, launcher->stream, parameters,
                   NULL));
}

tc_status tc_gpu_submit(tc_gpu_launcher* launcher, tc_gpu_command command,
                        const uint64_t* leading, const uint64_t* arguments) {
  const tc_gpu* gpu = launcher->gpu;
  if (command.kind == TC_GPU_COPY) {
    return GPU_CALL(
        gpu, "copying on the device",
        MemcpyDtoDAsync(leading[0], leading[1], leading[2], launcher->stream));
  }
  if (command.kind == TC_GPU_CLEAR) {
    return GPU_CALL(gpu, "clearing memory on the device",
                    MemsetD8Async(leading[0], 0, leading[2], launcher->stream));
  }
  const tc_gpu_kernel* kernel = &launcher->set->kernels[command.kernel];
  tc_status status = launch(launcher, kernel, leading, arguments);
  return status ? tc_add_context(status, "kernel '%s'", kernel->name) : NULL;
}
