#include "run/literal.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SEPARATORS ",[]() \t\r\n"
enum { SHOWN_LENGTH = 80 };  // of a value, in a message

typedef struct {
  const char* start;
  size_t length;
} word;

static bool word_is(word text, const char* other) {
  return strlen(other) == text.length &&
         !strncmp(text.start, other, text.length);
}

static tc_element_type find_element_type(word name) {
  if (word_is(name, "index")) return TC_I64;
  if (name.length > 2 && !strncmp(name.start, "si", 2)) {
    name = (word){name.start + 1, name.length - 1};
  }
  for (tc_element_type type = TC_BOOL; tc_element_type_info(type); type++) {
    if (word_is(name, tc_element_type_info(type)->name)) return type;
  }
  return TC_NO_ELEMENT_TYPE;
}

bool literal_parse_type(const char* text, size_t length, tc_tensor_type* out) {
  *out = (tc_tensor_type){0};
  const char* end = text + length;
  while (text < end && isdigit((unsigned char)*text)) {
    char* after = NULL;
    errno = 0;
    long long extent = strtoll(text, &after, 10);
    if (errno || *after != 'x' || out->rank == TC_MAX_RANK) return false;
    out->dims[out->rank++] = extent;
    text = after + 1;
  }
  out->element_type = find_element_type((word){text, (size_t)(end - text)});
  return out->element_type != TC_NO_ELEMENT_TYPE;
}

// The word after `previous`; empty at the end of the text.
static word next_word(word previous) {
  const char* start = previous.start + previous.length;
  start += strspn(start, SEPARATORS);
  return (word){start, strcspn(start, SEPARATORS)};
}

static bool parse_float(word text, tc_element_type type, uint64_t* out_bits) {
  char* end = NULL;
  errno = 0;
  double value = strtod(text.start, &end);
  bool overflows = errno == ERANGE && isinf(value);
  return end == text.start + text.length && !overflows &&
         tc_float_encode(type, value, out_bits);
}

static bool parse_integer(word text, const tc_element_info* info,
                          uint64_t* out_bits) {
  bool is_negative = *text.start == '-';
  const char* digits = text.start + (is_negative || *text.start == '+');
  if (!isdigit((unsigned char)*digits)) return false;
  char* end = NULL;
  errno = 0;
  uint64_t magnitude =
      strtoull(digits, &end, strncmp(digits, "0x", 2) ? 10 : 16);
  uint64_t limit = UINT64_MAX >> (64 - info->bits);
  if (info->kind == TC_NUMBER_SIGNED) {
    limit = (limit / 2) + is_negative;
  } else if (is_negative) {
    limit = 0;
  }
  *out_bits = is_negative ? -magnitude : magnitude;
  return !errno && end == text.start + text.length && magnitude <= limit;
}

static bool parse_scalar(word text, tc_element_type type, uint64_t* out_bits) {
  const tc_element_info* info = tc_element_type_info(type);
  if (info->kind == TC_NUMBER_FLOAT) return parse_float(text, type, out_bits);
  if (info->kind != TC_NUMBER_BOOL) return parse_integer(text, info, out_bits);
  *out_bits =
      word_is(text, "1") || word_is(text, "true") || word_is(text, "True");
  return *out_bits || word_is(text, "0") || word_is(text, "false") ||
         word_is(text, "False");
}

int64_t literal_count_values(const char* text) {
  int64_t count = 0;
  for (word at = next_word((word){text, 0}); at.length; at = next_word(at)) {
    count++;
  }
  return count;
}

bool literal_parse_values(const char* text, host_tensor* tensor,
                          problem_text* problem) {
  const tc_element_info* info = tc_element_type_info(tensor->type.element_type);
  tc_element_type type = info->scalar_type;
  int64_t needed = tc_tensor_type_elements(&tensor->type) * info->scalar_count;
  int64_t given = literal_count_values(text);
  if (given != needed && given != info->scalar_count && given != 0) {
    return REFUSE(problem, "expected %" PRId64 " value%s for %s, got %" PRId64,
                  needed, needed == 1 ? "" : "s",
                  tc_tensor_type_text(&tensor->type).text, given);
  }
  word value = {text, 0};
  for (int64_t i = 0; i < given; i++) {
    value = next_word(value);
    uint64_t bits = 0;
    if (!parse_scalar(value, type, &bits)) {
      return REFUSE(problem, "'%.*s' is not a value that %s can hold",
                    (int)MIN(value.length, (size_t)SHOWN_LENGTH), value.start,
                    tc_element_type_info(type)->name);
    }
    for (int64_t at = i; at < needed; at += given) {
      tc_element_store(type, tensor->data, at, bits);
    }
  }
  return true;
}
