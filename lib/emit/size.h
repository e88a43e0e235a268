// An extent or a stride: a constant, times dynamic extents that only a call
// knows. With static shapes there are none of those, and all code folds.
#ifndef TC_EMIT_SIZE_H_
#define TC_EMIT_SIZE_H_

#include "ir/generic.h"

// A symbol is one more than the position of a kernel's argument. Outside a
// kernel, extents have no names.
enum { UNNAMED_SYMBOL = UINT16_MAX };

typedef struct {
  int64_t factor;
  uint16_t symbols[MAX_DIMS];  // falling, then zeros
} Size;

typedef struct {
  int rank;
  Size dims[MAX_DIMS];
} Sizes;

static inline Size known_size(int64_t value) { return (Size){.factor = value}; }
// If so, `factor` is its value.
static inline bool is_known(Size size) { return size.symbols[0] == 0; }
Size size_times(Size x, Size y);

// These hold only where they do so on every call.
bool same_size(Size x, Size y);
static inline bool size_is(Size size, int64_t value) {
  return is_known(size) && size.factor == value;
}
static inline bool is_multiple(Size size, int64_t unit) {
  return size.factor % unit == 0;
}

// For cost models: exact where the size is known, and otherwise that of a large
// problem. Code must be right for any value, 0 included.
int64_t estimate(Size size);

// Reads the symbols from the type's encoding.
Sizes sizes_of(Type type);
Size total_size(Type type);
Sizes loop_sizes(const Generic* generic);
// As a kernel's name has it: "64", or "D" where dynamic.
void append_size(Text* text, Size size);

#endif  // TC_EMIT_SIZE_H_
