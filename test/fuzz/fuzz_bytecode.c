// MLIR bytecode is refused with a message, or the work that it may ask of
// MLIR's reader is in proportion to its size.
#include "fuzz/fuzzer.h"
#include "import/bytecode.h"

enum { MOST_SPARE_ATTEMPTS = 1 << 18, MOST_ATTEMPTS_PER_BYTE = 64 };

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  MlirStringRef source = {(const char*)data, size};
  if (!is_bytecode(source)) return 0;
  BytecodeSurvey survey = survey_bytecode(source);
  if (survey.problem) {
    REQUIRE(*survey.problem != '\0');
  } else {
    REQUIRE(survey.most_attempts <=
            MOST_SPARE_ATTEMPTS + (size * MOST_ATTEMPTS_PER_BYTE));
  }
  return 0;
}
