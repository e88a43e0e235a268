#include "emit/streaming.h"

typedef struct {
  Size total;
  Size row;  // one line where there is only one row
} Bytes;

static Bytes result_bytes(const Kernel* kernel, const Space* space, int group,
                          int index) {
  Type type = type_of(result(kernel->root.op, index));
  Size element = known_size(element_bytes(type));
  Bytes bytes = {size_times(total_size(type), element),
                 size_times(group_extent(space, group), element)};
  if (same_size(bytes.row, bytes.total)) {
    bytes.row = known_size(CACHE_LINE_BYTES);
  }
  return bytes;
}

bool may_stream(const Kernel* kernel, const Space* space, int group,
                int64_t least_bytes) {
  bool may =
      !kernel->hero.has_reduction && !get_attr(kernel->op, OVERWRITES_ATTR).ptr;
  for (int i = 0; may && i < result_count(kernel->op); i++) {
    Offset offset = result_offset(kernel, i);
    Bytes bytes = result_bytes(kernel, space, group, i);
    may = lane_step(space, &offset, group, INT32_MAX) == 1 &&
          (!is_known(bytes.total) || bytes.total.factor >= least_bytes) &&
          (!is_known(bytes.row) || is_multiple(bytes.row, CACHE_LINE_BYTES));
  }
  return may;
}

Value result_streams(Emitter* e, Value tensor, Size total_bytes, Size row_bytes,
                     int64_t least_bytes) {
  Builder* b = &e->b;
  Value start = BUILD_VALUE(b, e->index, "llvm.ptrtoint",
                            .operands = VALUES(address_of(e, tensor)));
  Value bits = binary(b, "arith.ori", start, size_value(e, row_bytes));
  Value is_aligned =
      compare_const(b, EQUAL, mod_const(b, bits, CACHE_LINE_BYTES), 0);
  Value is_large =
      compare_const(b, GREATER_EQUAL, size_value(e, total_bytes), least_bytes);
  return both(b, is_aligned, is_large);
}

Value begin_streaming(Emitter* e, const Kernel* kernel, const Space* space,
                      int group, int64_t least_bytes) {
  Builder* b = &e->b;
  Value streams = {0};
  if (!may_stream(kernel, space, group, least_bytes)) return streams;
  for (int i = 0; i < result_count(kernel->op); i++) {
    Bytes bytes = result_bytes(kernel, space, group, i);
    streams = both(b, streams,
                   result_streams(e, result(kernel->op, i), bytes.total,
                                  bytes.row, least_bytes));
  }
  return streams;
}

void end_streaming(Emitter* e, Value streams) {
  const char* fence = e->target.host->store_fence;
  if (!streams.ptr || !fence) return;
  Branch branch = begin_if(&e->b, streams);
  call_intrinsic(&e->b, fence, (Type){0}, (Values){0});
  end_if(&e->b, &branch);
}
