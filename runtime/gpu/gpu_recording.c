#include "gpu/gpu_recording.h"

#include <stdlib.h>
#include <string.h>

void tc_gpu_recording_free(tc_gpu_recording* recording) {
  free(recording->entries);
  free(recording->words);
}

void tc_gpu_recording_clear(tc_gpu_recording* recording) {
  recording->count = recording->word_count = 0;
}

static tc_status reserve(tc_gpu_recording* recording, size_t count,
                         size_t word_count) {
  if (count > recording->capacity) {
    void* entries =
        realloc(recording->entries, 2 * count * sizeof(tc_gpu_entry));
    if (!entries) return tc_out_of_memory();
    recording->entries = entries;
    recording->capacity = 2 * count;
  }
  if (word_count > recording->word_capacity) {
    void* words = realloc(recording->words, 2 * word_count * sizeof(uint64_t));
    if (!words) return tc_out_of_memory();
    recording->words = words;
    recording->word_capacity = 2 * word_count;
  }
  return NULL;
}

tc_status tc_gpu_record(tc_gpu_recording* recording, tc_gpu_command command,
                        const uint64_t* leading, const uint64_t* arguments,
                        size_t argument_words) {
  tc_gpu_entry entry = {command, recording->word_count,
                        TC_GPU_LEADING_WORDS + argument_words};
  TC_TRY(reserve(recording, recording->count + 1,
                 recording->word_count + entry.word_count));
  uint64_t* words = recording->words + entry.first_word;
  memcpy(words, leading, TC_GPU_LEADING_WORDS * sizeof *words);
  for (size_t i = 0; i < argument_words; i++) {
    words[TC_GPU_LEADING_WORDS + i] = arguments[i];
  }
  recording->entries[recording->count++] = entry;
  recording->word_count += entry.word_count;
  return NULL;
}

tc_status tc_gpu_recording_copy(tc_gpu_recording* to,
                                const tc_gpu_recording* from) {
  tc_gpu_recording_clear(to);
  if (from->count == 0) return NULL;
  TC_TRY(reserve(to, from->count, from->word_count));
  memcpy(to->entries, from->entries, from->count * sizeof(tc_gpu_entry));
  memcpy(to->words, from->words, from->word_count * sizeof(uint64_t));
  to->count = from->count;
  to->word_count = from->word_count;
  return NULL;
}

tc_status tc_gpu_submit_entries(tc_gpu_launcher* launcher,
                                const tc_gpu_recording* recording, size_t first,
                                size_t end) {
  for (size_t i = first; i < end; i++) {
    const tc_gpu_entry* entry = &recording->entries[i];
    const uint64_t* words = recording->words + entry->first_word;
    TC_TRY(tc_gpu_submit(launcher, entry->command, words,
                         words + TC_GPU_LEADING_WORDS));
  }
  return NULL;
}
