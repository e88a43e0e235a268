#ifndef TC_TEST_FUZZ_FUZZER_H_
#define TC_TEST_FUZZ_FUZZER_H_

#include <stdint.h>
#include <string.h>

#include "runtime/require.h"

// libFuzzer's entry. It takes the exit of a failed REQUIRE for a finding.
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// Exactly as large as `size` and `zeros` more, so that ASan sees a read past
// it.
static inline char* copy_of(const void* data, size_t size, size_t zeros) {
  char* copy = calloc(size + zeros ? size + zeros : 1, 1);
  if (!copy) abort();
  memcpy(copy, data, size);
  return copy;
}

#endif  // TC_TEST_FUZZ_FUZZER_H_
