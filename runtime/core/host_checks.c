// The entries by which host code checks values and shapes, and their messages.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/failure.h"
#include "core/host_entries.h"

// A check in a loop could otherwise grow the message without bound.
enum { MOST_REPORTED_CHECKS = 100 };

static void record_mismatch(tc_host_call* call, const tc_host_check* request,
                            tc_status mismatch) {
  if (!mismatch) return;
  if (call->failed_check_count++ >= MOST_REPORTED_CHECKS) {
    tc_status_free(mismatch);
    return;
  }
  call->failed_checks = tc_join_failures(
      call->failed_checks,
      tc_add_context(mismatch, "%s: check failed", request->location));
}

// Reads both tensors into `staging`, one after the other, and compares them.
static tc_status compare(tc_host_call* call, const tc_host_check* request,
                         const tc_tensor_type* type, char* staging,
                         const tc_device_address operands[2]) {
  size_t size = (size_t)tc_tensor_type_bytes(type);
  TC_TRY(tc_device_wait(call->device, call->queue));
  for (size_t i = 0; i < 2; i++) {
    TC_TRY(call->device->ops->read(call->device, staging + (i * size),
                                   operands[i], size));
  }
  tc_tolerance tolerance = {request->atol, request->rtol};
  record_mismatch(call, request,
                  tc_tensor_compare(type, staging, staging + size,
                                    request->exact ? NULL : &tolerance));
  return NULL;
}

static tc_tensor_type checked_type(tc_host_call* call,
                                   const tc_host_check* request,
                                   const int64_t* dims) {
  tc_tensor_type type = {.element_type = (tc_element_type)request->element_type,
                         .rank = (int32_t)request->rank};
  for (int i = 0; i < type.rank && i < TC_MAX_RANK; i++) type.dims[i] = dims[i];
  if (tc_tensor_type_bytes(&type) < 0) tc_host_stop_at_misuse(call, "check");
  return type;
}

void tc_host_compare(tc_host_call* call, const tc_host_check* request,
                     tc_device_address got, tc_device_address want) {
  tc_tensor_type type = checked_type(call, request, request->dims);
  size_t size = (size_t)tc_tensor_type_bytes(&type);
  if (size == 0) return;
  char* staging = malloc(2 * size);
  tc_status status = staging ? compare(call, request, &type, staging,
                                       (tc_device_address[]){got, want})
                             : tc_out_of_memory();
  free(staging);
  tc_host_try(call, status);
}

void tc_host_compare_dynamic(tc_host_call* call, const tc_host_check* request,
                             tc_device_address got, tc_device_address want,
                             const int64_t* want_dims) {
  tc_tensor_type got_type = checked_type(call, request, request->dims);
  tc_tensor_type want_type = checked_type(call, request, want_dims);
  if (tc_tensor_type_equal(&got_type, &want_type)) {
    tc_host_compare(call, request, got, want);
    return;
  }
  record_mismatch(call, request,
                  tc_fail(TC_STATUS_CHECK_FAILED, "expected %s, got %s",
                          tc_tensor_type_text(&want_type).text,
                          tc_tensor_type_text(&got_type).text));
}

static void print_failure(FILE* stream, const tc_host_failure* failure) {
  if (*failure->location) fprintf(stream, "%s: ", failure->location);
  const char* rest = failure->message;
  for (int64_t i = 0; i < failure->value_count; i++) {
    const char* gap = strstr(rest, "{}");
    if (!gap) break;
    fprintf(stream, "%.*s%" PRId64, (int)(gap - rest), rest,
            failure->values[i]);
    rest = gap + strlen("{}");
  }
  fputs(rest, stream);
}

void tc_host_fail(tc_host_call* call, const tc_host_failure* failure) {
  char* text = NULL;
  size_t length = 0;
  FILE* stream = open_memstream(&text, &length);
  if (!stream) tc_host_stop(call, tc_out_of_memory());
  print_failure(stream, failure);
  tc_status_code code = failure->about_shapes ? TC_STATUS_INVALID_ARGUMENT
                                              : TC_STATUS_ASSERT_FAILED;
  tc_status status = fclose(stream) == 0 && text ? tc_fail(code, "%s", text)
                                                 : tc_out_of_memory();
  free(text);
  tc_host_stop(call, status);
}

static _Noreturn void refuse_shape(tc_host_call* call, tc_status_code code,
                                   const char* fault, int64_t rank,
                                   const int64_t* dims) {
  char shape[TC_HOST_MAX_RANK * sizeof "x-9223372036854775808"] = "";
  for (int64_t i = 0; i < rank && i < TC_HOST_MAX_RANK; i++) {
    size_t length = strlen(shape);
    snprintf(shape + length, sizeof shape - length, "%s%" PRId64, i ? "x" : "",
             dims[i]);
  }
  tc_host_stop(call, tc_fail(code, "a tensor of shape %s %s", shape, fault));
}

int64_t tc_host_measure(tc_host_call* call, int64_t element_bits, int64_t rank,
                        const int64_t* dims) {
  // Zeros are left out of the product: kernels multiply the other extents.
  int64_t bits = element_bits;
  bool is_empty = false;
  for (int64_t i = 0; i < rank; i++) {
    is_empty |= dims[i] == 0;
    if (dims[i] < 0) {
      refuse_shape(call, TC_STATUS_INVALID_ARGUMENT, "has a negative extent",
                   rank, dims);
    }
    if (dims[i] > 0 && __builtin_mul_overflow(bits, dims[i], &bits)) {
      refuse_shape(call, TC_STATUS_OUT_OF_MEMORY, "is too large to address",
                   rank, dims);
    }
  }
  return is_empty ? 0 : (bits / 8) + (bits % 8 != 0);
}
