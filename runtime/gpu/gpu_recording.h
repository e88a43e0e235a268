// Commands that have been asked for, and are not on a stream yet.
#ifndef TC_RUNTIME_GPU_GPU_RECORDING_H_
#define TC_RUNTIME_GPU_GPU_RECORDING_H_

#include "gpu/gpu_launcher.h"

typedef struct {
  tc_gpu_command command;
  size_t first_word, word_count;
} tc_gpu_entry;

// Starts zeroed.
typedef struct {
  tc_gpu_entry* entries;
  size_t count, capacity;
  uint64_t* words;
  size_t word_count, word_capacity;
} tc_gpu_recording;

void tc_gpu_recording_free(tc_gpu_recording* recording);
// Keeps its memory.
void tc_gpu_recording_clear(tc_gpu_recording* recording);

tc_status tc_gpu_record(tc_gpu_recording* recording, tc_gpu_command command,
                        const uint64_t* leading, const uint64_t* arguments,
                        size_t argument_words);
tc_status tc_gpu_recording_copy(tc_gpu_recording* to,
                                const tc_gpu_recording* from);

// Submits the entries from `first` up to `end`.
tc_status tc_gpu_submit_entries(tc_gpu_launcher* launcher,
                                const tc_gpu_recording* recording, size_t first,
                                size_t end);

#endif  // TC_RUNTIME_GPU_GPU_RECORDING_H_
