// What the emitters of tc.scan, tc.sort, tc.top_k and tc.scatter share. Such a
// kernel holds that one op.
#ifndef TC_EMIT_ORDER_H_
#define TC_EMIT_ORDER_H_

#include "emit/emitter.h"
#include "ir/order.h"

// The hero is the op's name within the dialect.
static inline const char* order_hero(Op op) {
  return strchr(op_name(op), '.') + 1;
}

// Each takes an op whose first operand and first result may have elements.
void emit_scan(Emitter* e, Op op);
void emit_cpu_sort(Emitter* e, Op op);
void emit_gpu_sort(Emitter* e, Op op);
void emit_scatter(Emitter* e, Op op);

// A tensor, as the lines of its elements that run along one axis.
typedef struct {
  Size count;
  Size length;
  Size stride;  // between a row's elements
} Rows;
Rows rows_along(Value tensor, int axis);
Value row_start(Emitter* e, const Rows* rows, Value row);
// Row-major.
Value offset_in(Emitter* e, const Sizes* sizes, const Value* at);

// Neighbouring elements of an operand or result of the op: a scalar where
// `lanes` is 1. Only a result is written.
Value load_elements(Emitter* e, Value tensor, Value offset, int lanes);
void store_elements(Emitter* e, Value tensor, Value offset, Value elements);
// The same for any array.
Value load_array(Builder* b, Type element, Value base, Value offset, int lanes);
void store_array(Builder* b, Value base, Value offset, Value elements);

// As inline_region, on scalars or on vectors of one length. An argument that
// has no uses may be null. `results` may be either of the others.
void apply_region(Emitter* e, Op op, const Value* first, const Value* second,
                  Value* results);

// Covers [begin, end) in vectors, and what remains in scalars:
//   for (Strips s = strips(...); next_strips(b, &s);) { ... }
// `carried` is as in begin_for_carrying.
typedef struct {
  Value position;
  int lanes;

  Value end;
  int carried_count;
  Value* carried;
  Value whole_end;  // null until the first loop begins
  Loop loop;
} Strips;
Strips strips(Value begin, Value end, int lanes);
bool next_strips(Builder* b, Strips* s);
// How many of this element a CPU's vector holds.
int vector_lanes(const Emitter* e, Type element);

// These set the kernel's tasks, and begin a loop over this task's share of
// `count` things: on a CPU, each of `work` elements; on a GPU, each for one
// block or one thread. end_for ends it.
Loop begin_cpu_share(Emitter* e, Value count, Value work);
Loop begin_block_share(Emitter* e, Value count, int64_t most_blocks);
Loop begin_thread_share(Emitter* e, Value count);
// HIP needs grid * block to fit 32 bits.
enum { MOST_BLOCKS = 1 << 20 };

// The next part of the block's shared memory.
Value reserve_shared(Emitter* e, int64_t bytes);
// How many of the block's threads before this one have the flag set. `total`
// gets the count over all. The whole block must arrive.
Value count_flags_before(Emitter* e, Value flag, Value* total);

static inline int64_t power_of_two_above(int64_t least) {
  int64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

#endif  // TC_EMIT_ORDER_H_
