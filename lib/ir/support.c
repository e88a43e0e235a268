#include "ir/support.h"

#include <stdarg.h>

static void* checked(void* memory) {
  if (!memory) abort();
  return memory;
}

void* allocate(size_t count, size_t size) {
  return checked(calloc(count ? count : 1, size));
}

// The capacity is not stored: it is the next power of two.
void* grow_array(void* items, int count, size_t size) {
  if (items && count > 0 && !is_power_of_two(count)) return items;
  return checked(realloc(items, (size_t)max64(1, 2LL * count) * size));
}

void append_bytes(Text* text, const void* bytes, size_t length) {
  if (text->length + length >= text->capacity) {
    text->capacity = 2 * text->length + length + 1;
    text->data = checked(realloc(text->data, text->capacity));
  }
  if (length > 0) memcpy(text->data + text->length, bytes, length);
  text->length += length;
  text->data[text->length] = '\0';
}

static char* format_list(const char* format, va_list arguments) {
  char* result = NULL;
  if (vasprintf(&result, format, arguments) < 0) abort();
  return result;
}

void append_format(Text* text, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* piece = format_list(format, arguments);
  va_end(arguments);
  append_bytes(text, piece, strlen(piece));
  free(piece);
}

void append_callback(MlirStringRef piece, void* text) {
  append_bytes(text, piece.data, piece.length);
}

char* format_string(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* result = format_list(format, arguments);
  va_end(arguments);
  return result;
}
