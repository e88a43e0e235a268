// Memory, growable arrays and small arithmetic. Like MLIR, the compiler aborts
// when memory runs out.
#ifndef TC_IR_SUPPORT_H_
#define TC_IR_SUPPORT_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mlir-c/Support.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

// Zeroed; the caller frees.
void* allocate(size_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(type, count) ((type*)allocate(count, sizeof(type)))

// A growable array. It starts zeroed, and ends with free(array.items).
#define ARRAY(type) \
  struct {          \
    type* items;    \
    int count;      \
  }
void* grow_array(void* items, int count, size_t size)
    __attribute__((returns_nonnull));
#define PUSH(array, ...)                                             \
  ((array).items = (__typeof__((array).items))grow_array(            \
       (void*)(array).items, (array).count, sizeof(*(array).items)), \
   (array).items[(array).count] = (__VA_ARGS__), (void)(array).count++)

// Growable bytes, always followed by a NUL once anything has been appended. It
// starts zeroed, and ends with free(text.data).
typedef struct {
  char* data;
  size_t length;
  size_t capacity;
} Text;

void append_bytes(Text* text, const void* bytes, size_t length);
void append_format(Text* text, const char* format, ...) PRINTF_LIKE(2);
// An MlirStringCallback whose data is a Text.
void append_callback(MlirStringRef piece, void* text);
// The caller frees.
char* format_string(const char* format, ...) PRINTF_LIKE(1);

static inline MlirStringRef string_ref(const char* text) {
  return mlirStringRefCreate(text, strlen(text));
}
static inline bool string_is(MlirStringRef ref, const char* text) {
  return mlirStringRefEqual(ref, string_ref(text));
}

static inline int64_t min64(int64_t x, int64_t y) { return x < y ? x : y; }
static inline int64_t max64(int64_t x, int64_t y) { return x > y ? x : y; }
static inline int64_t ceil_div(int64_t x, int64_t y) { return (x + y - 1) / y; }
static inline int64_t round_up(int64_t x, int64_t y) {
  return ceil_div(x, y) * y;
}
static inline bool is_power_of_two(int64_t x) {
  return x > 0 && (x & (x - 1)) == 0;
}

#endif  // TC_IR_SUPPORT_H_
