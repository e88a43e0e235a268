#include "core/buffer.h"

#include <stdlib.h>

#include "core/failure.h"

tc_status tc_buffer_create(tc_device* device, const tc_tensor_type* type,
                           tc_buffer** out) {
  *out = NULL;
  int64_t size = tc_tensor_type_bytes(type);
  if (size < 0) {
    return tc_fail(
        TC_STATUS_INVALID_ARGUMENT,
        "a buffer needs a known element type, at most %d dimensions, "
        "none negative, and fewer than 2^60 bytes",
        TC_MAX_RANK);
  }
  tc_buffer* buffer = malloc(sizeof *buffer);
  if (!buffer) return tc_out_of_memory();
  *buffer = (tc_buffer){.device = device, .type = *type};
  tc_status status = tc_device_allocate(device, (size_t)size, &buffer->memory);
  if (status) {
    free(buffer);
    return status;
  }
  tc_retain(&device->references);
  *out = buffer;
  return NULL;
}

void tc_buffer_free(tc_buffer* buffer) {
  if (!buffer || !tc_release(&buffer->references)) return;
  tc_device_release(buffer->device, &buffer->memory);
  tc_device_free(buffer->device);
  free(buffer);
}

const tc_tensor_type* tc_buffer_type(const tc_buffer* buffer) {
  return &buffer->type;
}

tc_status tc_check_tensor_size(const tc_tensor_type* type, size_t size) {
  size_t expected = (size_t)tc_tensor_type_bytes(type);
  if (size == expected) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                 "expected %zu bytes for %s, got %zu", expected,
                 tc_tensor_type_text(type).text, size);
}

tc_status tc_buffer_write(tc_buffer* buffer, const void* data, size_t size) {
  TC_TRY(tc_check_tensor_size(&buffer->type, size));
  if (size == 0) return NULL;
  return buffer->device->ops->write(buffer->device, buffer->memory.address,
                                    data, size);
}

tc_status tc_buffer_read(const tc_buffer* buffer, void* data, size_t size) {
  TC_TRY(tc_check_tensor_size(&buffer->type, size));
  if (size == 0) return NULL;
  return buffer->device->ops->read(buffer->device, data, buffer->memory.address,
                                   size);
}
