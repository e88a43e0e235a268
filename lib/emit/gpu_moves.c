#include "emit/gpu_moves.h"

#include "emit/shuffles.h"

enum { WORD_BYTES = 4 };

void copy_async(Builder* b, Value shared, Value global, int bytes,
                Value valid) {
  Value operands[] = {shared, global, valid};
  BUILD(b, "tc.copy_async", .operands = {valid.ptr ? 3 : 2, operands},
        .attrs = ATTRS({"bytes", i32_attr(b->context, bytes)}));
}

void commit_copies(Builder* b) { BUILD(b, "tc.commit_copies"); }

void wait_for_copies(Builder* b, int pending) {
  BUILD(b, "tc.wait_for_copies",
        .attrs = ATTRS({"pending", i32_attr(b->context, pending)}));
}

Value open_buffer(Builder* b, Value base, Value valid) {
  Value bytes = int_constant(b, int_type(b, 64), MAX_BUFFER_BYTES);
  if (valid.ptr) bytes = choose(b, valid, bytes, zero(b, type_of(bytes)));
  return BUILD_VALUE(b, pointer_type(b->context, BUFFER_RESOURCE), "tc.buffer",
                     .operands = VALUES(base, bytes));
}

Value load_from_buffer(Builder* b, Type type, Value buffer, Value offset,
                       Value valid) {
  return load_past_offset(b, type, buffer, offset, zero(b, type_of(offset)),
                          valid);
}

Value load_past_offset(Builder* b, Type type, Value buffer, Value offset,
                       Value step, Value valid) {
  Type i32 = int_type(b, 32);
  offset = mul_const(b, convert(b, offset, i32), element_bytes(type));
  step = mul_const(b, convert(b, step, i32), element_bytes(type));
  if (valid.ptr) {
    offset = choose(b, valid, offset, int_constant(b, i32, INT32_MIN));
  }
  int64_t bytes = byte_size(type);
  Type loaded = bytes > WORD_BYTES ? vector_type(bytes / WORD_BYTES, i32)
                                   : int_type(b, (int)bytes * 8);
  return bitcast(b,
                 BUILD_VALUE(b, loaded, "tc.buffer_load",
                             .operands = VALUES(buffer, offset, step)),
                 type);
}

Value in_words(Builder* b, Value x) {
  Type type = type_of(x);
  int64_t bits = element_count(type) * bit_width(type);
  if (bit_width(type) >= 32 || bit_width(type) < 8 || bits % 32 != 0) return x;
  return bitcast(b, x, vector_type(bits / 32, int_type(b, 32)));
}

static Value pick_bytes(Builder* b, Value low, Value high, int selector) {
  return BUILD_VALUE(
      b, type_of(low), "tc.pick_bytes", .operands = VALUES(low, high),
      .attrs = ATTRS({"selector", i32_attr(b->context, selector)}));
}

// Transposes the square whose rows are these words, of `count` elements each.
static void transpose_words(Builder* b, Value* words, int count) {
  static const int zip_halves[] = {0x5410, 0x7632};
  static const int zip_bytes[] = {0x5140, 0x7362};
  for (int round = 1; round < count; round *= 2) {
    Value zipped[WORD_BYTES];
    for (int i = 0; i < count; i++) {
      zipped[i] = pick_bytes(b, words[i / 2], words[i / 2 + count / 2],
                             (count == 2 ? zip_halves : zip_bytes)[i % 2]);
    }
    memcpy(words, zipped, count * sizeof *words);
  }
}

// A back end would take narrow elements apart and put them together again.
void transpose_vectors(Builder* b, const Value* vectors, int count,
                       Value* out) {
  Type element = element_of(type_of(vectors[0]));
  int lanes = (int)element_count(type_of(vectors[0]));
  int per_word = (int)max64(1, WORD_BYTES / element_bytes(element));
  int side = lanes >= per_word && count >= per_word ? per_word : 1;
  Value rows[MAX_LANES];
  for (int i = 0; i < count; i++) {
    rows[i] = side > 1 ? in_words(b, vectors[i]) : splat(b, vectors[i], 1);
  }
  for (int lane = 0; lane < lanes; lane += side) {
    Value columns[WORD_BYTES][MAX_LANES];
    for (int row = 0; row < count; row += side) {
      Value square[WORD_BYTES];
      for (int i = 0; i < side; i++) {
        square[i] = extract_lane(b, rows[row + i], lane / side);
      }
      transpose_words(b, square, side);
      for (int i = 0; i < side; i++) columns[i][row / side] = square[i];
    }
    for (int i = 0; i < side; i++) {
      out[lane + i] =
          bitcast(b, from_lanes(b, (Values){count / side, columns[i]}),
                  vector_type(count, element));
    }
  }
}

void schedule_fence(Builder* b) { BUILD(b, "tc.schedule_fence"); }

void schedule_group(Builder* b, InstructionKind kind, int count) {
  static const char* const names[] = {"matrix", "shared_store"};
  if (count == 0) return;
  BUILD(b, "tc.schedule_group",
        .attrs = ATTRS({"kind", string_attr(b->context, names[kind])},
                       {"count", i32_attr(b->context, count)}));
}
