#include "run/host_tensor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "run/file_kind.h"

// The compiler's limit too.
enum { SIZE_BITS = 46 };

static bool has_allowed_size(const tc_tensor_type* type,
                             problem_text* problem) {
  return (uint64_t)tc_tensor_type_bytes(type) >> SIZE_BITS == 0 ||
         REFUSE(problem, "%s is too large: a tensor must be under 2^%d bytes",
                tc_tensor_type_text(type).text, SIZE_BITS);
}

// One byte is spare.
static bool allocate(host_tensor* tensor, size_t size, problem_text* problem) {
  tensor->data = calloc(size + 1, 1);
  return tensor->data || REFUSE(problem, "out of memory for %s",
                                tc_tensor_type_text(&tensor->type).text);
}

bool host_tensor_create(host_tensor* tensor, const tc_tensor_type* type,
                        problem_text* problem) {
  tensor->type = *type;
  tensor->size = (size_t)tc_tensor_type_bytes(type);
  tensor->data = NULL;
  return has_allowed_size(type, problem) &&
         allocate(tensor, tensor->size, problem);
}

bool host_tensor_settle_type(host_tensor* tensor, const tc_tensor_type* type,
                             problem_text* problem) {
  if (!tc_tensor_type_matches(&tensor->type, type)) {
    return REFUSE(problem, "expected %s, got %s",
                  tc_tensor_type_text(&tensor->type).text,
                  tc_tensor_type_text(type).text);
  }
  tensor->type = *type;
  return has_allowed_size(type, problem);
}

static bool check_bools(const host_tensor* tensor, problem_text* problem) {
  const uint8_t* bytes = tensor->data;
  for (size_t i = 0; i < tensor->size; i++) {
    if (bytes[i] > 1) {
      return REFUSE(problem, "element %zu: expected 0 or 1, got %d", i,
                    bytes[i]);
    }
  }
  return true;
}

// SIZE_MAX where the stream cannot tell.
static size_t bytes_left(FILE* stream) {
  off_t here = ftello(stream);
  if (here < 0 || fseeko(stream, 0, SEEK_END) != 0) return SIZE_MAX;
  off_t end = ftello(stream);
  // A device's end is at 0.
  bool is_known = fseeko(stream, here, SEEK_SET) == 0 && end > 0 && end >= here;
  return is_known ? (size_t)(end - here) : SIZE_MAX;
}

static bool refuse_size(const host_tensor* tensor, size_t size, size_t read,
                        problem_text* problem) {
  bool is_long = size > tensor->size;
  const char* kind = recognize_file(tensor->data, read);
  return REFUSE(problem, "expected %zu bytes of data for %s, got %s%zu%s%s",
                tensor->size, tc_tensor_type_text(&tensor->type).text,
                is_long ? "more than " : "", is_long ? tensor->size : size,
                kind ? "; " : "", kind ? kind : "");
}

bool host_tensor_read(host_tensor* tensor, FILE* stream,
                      problem_text* problem) {
  enum { ENOUGH_TO_RECOGNIZE = 32 };
  if (!has_allowed_size(&tensor->type, problem)) return false;
  tensor->size = (size_t)tc_tensor_type_bytes(&tensor->type);
  // A file of the wrong size costs no memory or time, whatever it claims.
  size_t left = bytes_left(stream);
  bool is_wrong = left != SIZE_MAX && left != tensor->size;
  size_t room = MAX(is_wrong ? 0 : tensor->size, (size_t)ENOUGH_TO_RECOGNIZE);
  if (!allocate(tensor, room, problem)) return false;
  // The spare byte shows a stream that is too long.
  size_t read = fread(tensor->data, 1, room + 1, stream);
  if (ferror(stream)) return REFUSE(problem, "%s", strerror(errno));
  size_t size = is_wrong ? left : read;
  if (size != tensor->size) return refuse_size(tensor, size, read, problem);
  return tensor->type.element_type != TC_BOOL || check_bools(tensor, problem);
}

void host_tensor_print(const host_tensor* tensor, int64_t limit, FILE* stream) {
  int64_t count = tc_tensor_type_elements(&tensor->type);
  fprintf(stream, "%s=", tc_tensor_type_text(&tensor->type).text);
  for (int64_t i = 0; i < count && i < limit; i++) {
    fprintf(stream, "%s%s", i ? "," : "",
            tc_element_text(tensor->type.element_type, tensor->data, i).text);
  }
  fputs(count > limit ? ",...\n" : "\n", stream);
}
