#include "run/host_tensor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool host_tensor_create(host_tensor* tensor, const tc_tensor_type* type,
                        problem_text* problem) {
  tensor->type = *type;
  tensor->size = (size_t)tc_tensor_type_bytes(type);
  tensor->data = calloc(tensor->size + 1, 1);
  return tensor->data || REFUSE(problem, "out of memory for %s",
                                tc_tensor_type_text(type).text);
}

bool host_tensor_settle_type(host_tensor* tensor, const tc_tensor_type* type,
                             problem_text* problem) {
  if (!tc_tensor_type_matches(&tensor->type, type)) {
    return REFUSE(problem, "expected %s, got %s",
                  tc_tensor_type_text(&tensor->type).text,
                  tc_tensor_type_text(type).text);
  }
  tensor->type = *type;
  return tc_tensor_type_bytes(type) >= 0 ||
         REFUSE(problem, "%s is too large", tc_tensor_type_text(type).text);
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

bool host_tensor_read(host_tensor* tensor, FILE* stream,
                      problem_text* problem) {
  // The spare byte that every tensor has shows a stream that is too long.
  size_t size = fread(tensor->data, 1, tensor->size + 1, stream);
  if (ferror(stream)) return REFUSE(problem, "%s", strerror(errno));
  tc_short_text type = tc_tensor_type_text(&tensor->type);
  if (size != tensor->size) {
    bool is_long = size > tensor->size;
    return REFUSE(problem, "expected %zu bytes of data for %s, got %s%zu",
                  tensor->size, type.text, is_long ? "more than " : "",
                  size - is_long);
  }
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
