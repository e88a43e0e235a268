// Copies into, out of and between buffers.
#include <stdlib.h>
#include <sys/param.h>

#include "core/buffer.h"
#include "core/failure.h"

tc_status tc_check_tensor_size(const tc_tensor_type* type, size_t size) {
  size_t expected = (size_t)tc_tensor_type_bytes(type);
  if (size == expected) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                 "expected %zu bytes for %s, got %zu", expected,
                 tc_tensor_type_text(type).text, size);
}

static tc_status begin_writing(tc_buffer* buffer, size_t size) {
  TC_TRY(tc_buffer_check_writable(buffer));
  return buffer->memory.address ? NULL : tc_buffer_reserve(buffer, size);
}

// Only tc's own work knows to follow a write that is on its way.
static tc_status end_writing(const tc_buffer* buffer) {
  if (!buffer->is_wrapped && !buffer->is_exposed) return NULL;
  return tc_device_finish_writes(buffer->heap.device);
}

tc_status tc_buffer_write(tc_buffer* buffer, const void* data, size_t size) {
  TC_REQUIRE(buffer);
  TC_TRY(tc_check_tensor_size(&buffer->type, size));
  if (size > 0) TC_REQUIRE(data);
  TC_TRY(begin_writing(buffer, size));
  if (size == 0) return NULL;
  tc_device* device = buffer->heap.device;
  TC_TRY(device->ops->write(device, buffer->memory.address, data, size));
  return end_writing(buffer);
}

tc_status tc_buffer_read(const tc_buffer* buffer, void* data, size_t size) {
  TC_REQUIRE(buffer);
  TC_TRY(tc_check_tensor_size(&buffer->type, size));
  // An untouched buffer's contents are undefined, so those of `data` will do.
  if (size == 0 || !buffer->memory.address) return NULL;
  TC_REQUIRE(data);
  tc_device* device = buffer->heap.device;
  return device->ops->read(device, data, buffer->memory.address, size);
}

static tc_status copy_through_host(tc_buffer* to, const tc_buffer* from,
                                   size_t size) {
  enum { PIECE_BYTES = 4 << 20 };
  tc_device* source = from->heap.device;
  tc_device* target = to->heap.device;
  void* piece = malloc(MIN(size, PIECE_BYTES));
  tc_status status = piece ? NULL : tc_out_of_memory();
  for (size_t done = 0; !status && done < size; done += PIECE_BYTES) {
    size_t bytes = MIN(size - done, PIECE_BYTES);
    status =
        source->ops->read(source, piece, from->memory.address + done, bytes);
    if (status) break;
    status =
        target->ops->write(target, to->memory.address + done, piece, bytes);
  }
  free(piece);
  return status;
}

tc_status tc_buffer_copy(tc_buffer* to, const tc_buffer* from) {
  TC_REQUIRE(to);
  TC_REQUIRE(from);
  if (!tc_tensor_type_equal(&to->type, &from->type)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "expected %s, got %s",
                   tc_tensor_type_text(&to->type).text,
                   tc_tensor_type_text(&from->type).text);
  }
  size_t size = tc_buffer_bytes(from);
  TC_TRY(begin_writing(to, size));
  tc_device_address source = from->memory.address;
  tc_device_address target = to->memory.address;
  if (size == 0 || !source || source == target) return NULL;
  if (source < target + size && target < source + size) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "the two buffers overlap");
  }
  if (tc_buffer_is_on_host(from)) {
    return tc_buffer_write(to, tc_host_pointer(source), size);
  }
  if (tc_buffer_is_on_host(to)) {
    return tc_buffer_read(from, tc_host_pointer(target), size);
  }
  tc_device* device = to->heap.device;
  if (device == from->heap.device) {
    return device->ops->copy_within(device, target, source, size);
  }
  TC_TRY(copy_through_host(to, from, size));
  return end_writing(to);
}
