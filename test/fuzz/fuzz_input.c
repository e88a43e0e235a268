// A value of --input is refused with a message, or gives a tensor of the
// argument's type that reads the same from what tc-run prints for it.
#include <errno.h>

#include "fuzz/declared_type.h"
#include "fuzz/fuzzer.h"
#include "run/literal.h"
#include "run/tensor_spec.h"

enum { MOST_ELEMENTS = 1024, MOST_PRINTED = 32 };

// What follows the value's NUL stands for every file, so no real one is opened.
static const uint8_t* file_bytes;
static size_t file_size;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's name for it.
__attribute__((visibility("default")))  // ASan's library refers to it too.
FILE* __wrap_fopen(const char* path, const char* mode);
FILE* __real_fopen(const char* path, const char* mode);
FILE* __wrap_fopen(const char* path, const char* mode) {
  if (!file_bytes) return __real_fopen(path, mode);
  errno = ENOENT;
  return file_size ? fmemopen((void*)file_bytes, file_size, mode) : NULL;
}
// NOLINTEND(bugprone-reserved-identifier)

// A few characters may rightly ask for terabytes of one value, or wait on
// input.
static bool is_slow_by_right(const char* spec, tc_tensor_type type) {
  tc_tensor_type stated;
  if (literal_parse_type(spec, strcspn(spec, "="), &stated)) type = stated;
  int64_t bytes = tc_tensor_type_bytes(&type);
  return strstr(spec, "@-") || (bytes >= 0 && bytes < INT64_C(1) << 46 &&
                                tc_tensor_type_elements(&type) > MOST_ELEMENTS);
}

static void check_round_trip(const host_tensor* tensor) {
  char* text = NULL;
  size_t length = 0;
  FILE* stream = open_memstream(&text, &length);
  host_tensor_print(tensor, INT64_MAX, stream);
  fclose(stream);
  host_tensor again;
  problem_text problem = {""};
  require(spec_read(text, &tensor->type, 0, &again, &problem), problem.text,
          __FILE__, __LINE__);
  REQUIRE_OK(tc_tensor_compare(&tensor->type, again.data, tensor->data,
                               &(tc_tolerance){0}));
  free(again.data);
  free(text);
}

static void check_spec(const char* spec, const tc_tensor_type* declared) {
  host_tensor tensor;
  problem_text problem = {""};
  bool ok = spec_read(spec, declared, 0, &tensor, &problem);
  REQUIRE(ok == !*problem.text);
  if (ok) {
    REQUIRE(tc_tensor_type_matches(declared, &tensor.type));
    REQUIRE((int64_t)tensor.size == tc_tensor_type_bytes(&tensor.type));
    if (tc_tensor_type_elements(&tensor.type) <= MOST_PRINTED)
      check_round_trip(&tensor);
  }
  free(tensor.data);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < DECLARATION_BYTES) return 0;
  tc_tensor_type declared = declared_type(data);
  size -= DECLARATION_BYTES;
  data += DECLARATION_BYTES;
  size_t length = strnlen((const char*)data, size);
  char* spec = copy_of(data, length, 1);
  file_bytes = data + length + (length < size);
  file_size = (size_t)(data + size - file_bytes);
  if (!is_slow_by_right(spec, declared)) check_spec(spec, &declared);
  file_bytes = NULL;
  free(spec);
  return 0;
}
