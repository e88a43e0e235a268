// The table is JSON of one fixed form, so the reader does not recurse.
#include "core/safetensors.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/failure.h"

// The format's own limit.
enum { MAX_TABLE_BYTES = 100000000, LENGTH_BYTES = sizeof(uint64_t) };

#define REFUSE(...) tc_fail(TC_STATUS_INVALID_ARGUMENT, __VA_ARGS__)

typedef struct {
  tc_safetensors* file;
  const char* at;
  const char* end;
  char* next_string;  // no string is longer decoded than it is written
  size_t capacity;    // of the file's tensors
} reader;

// JSON.

static tc_status expected(const reader* r, const char* what) {
  return REFUSE("damaged safetensors file: expected %s at byte %td", what,
                r->at - r->file->file.bytes);
}

static void skip_blanks(reader* r) {
  while (r->at < r->end && *r->at && strchr(" \t\r\n", *r->at)) r->at++;
}

static bool take(reader* r, const char* text) {
  size_t length = strlen(text);
  bool found =
      (size_t)(r->end - r->at) >= length && !memcmp(r->at, text, length);
  if (found) r->at += length;
  return found;
}

static bool accept(reader* r, const char* token) {
  skip_blanks(r);
  return take(r, token);
}

static tc_status expect(reader* r, const char* token) {
  return accept(r, token) ? NULL : expected(r, token);
}

// 0 where it is malformed.
static uint32_t read_code_unit(reader* r) {
  char digits[5] = "";
  if (!take(r, "\\u")) return 0;
  for (size_t i = 0; i < sizeof digits - 1; i++) {
    if (r->at == r->end || !isxdigit((unsigned char)*r->at)) return 0;
    digits[i] = *r->at++;
  }
  return (uint32_t)strtoul(digits, NULL, 16);
}

// 0 where it is malformed, or a NUL.
static uint32_t read_escape(reader* r) {
  static const char letters[] = "\"\\/bfnrt";
  const char* letter =
      r->end - r->at > 1 ? memchr(letters, r->at[1], sizeof letters - 1) : NULL;
  if (letter) {
    r->at += 2;
    return (unsigned char)"\"\\/\b\f\n\r\t"[letter - letters];
  }
  uint32_t high = read_code_unit(r);
  if (high < 0xd800 || high > 0xdfff) return high;
  uint32_t low = read_code_unit(r);
  if (high > 0xdbff || low < 0xdc00 || low > 0xdfff) return 0;
  return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static void append_utf8(reader* r, uint32_t code) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *r->next_string++ = (char)(leads[more] | (code >> (6 * more)));
  while (more-- > 0) {
    *r->next_string++ = (char)(0x80 | ((code >> (6 * more)) & 0x3f));
  }
}

static tc_status read_string(reader* r, const char** out) {
  *out = r->next_string;
  if (!accept(r, "\"")) return expected(r, "a string");
  while (!take(r, "\"")) {
    if (r->at == r->end || (unsigned char)*r->at < ' ') {
      return expected(r, "the end of a string");
    }
    if (*r->at != '\\') {
      *r->next_string++ = *r->at++;
      continue;
    }
    uint32_t code = read_escape(r);
    if (code == 0) return expected(r, "the escape of a character");
    append_utf8(r, code);
  }
  *r->next_string++ = '\0';
  return NULL;
}

static tc_status read_number(reader* r, int64_t* out) {
  skip_blanks(r);
  const char* start = r->at;
  *out = 0;
  for (; r->at < r->end && isdigit((unsigned char)*r->at); r->at++) {
    if (__builtin_mul_overflow(*out, 10, out) ||
        __builtin_add_overflow(*out, *r->at - '0', out)) {
      return expected(r, "a smaller number");
    }
  }
  return r->at > start ? NULL : expected(r, "a whole number");
}

// Counts them all, and keeps the first TC_MAX_RANK.
static tc_status read_numbers(reader* r, int64_t* numbers, int32_t* count) {
  *count = 0;
  TC_TRY(expect(r, "["));
  if (accept(r, "]")) return NULL;
  do {
    int64_t number = 0;
    TC_TRY(read_number(r, &number));
    if (*count < TC_MAX_RANK) numbers[*count] = number;
    ++*count;
  } while (accept(r, ","));
  return expect(r, "]");
}

typedef tc_status member_reader(reader* r, const char* key);

static tc_status read_object(reader* r, member_reader* read_member) {
  TC_TRY(expect(r, "{"));
  if (accept(r, "}")) return NULL;
  do {
    const char* key = NULL;
    TC_TRY(read_string(r, &key));
    TC_TRY(expect(r, ":"));
    TC_TRY(read_member(r, key));
  } while (accept(r, ","));
  return expect(r, "}");
}

// The table.

static tc_element_type element_named(const char* dtype) {
  static const char* const dtypes[] = {
      [TC_BOOL] = "BOOL",
      [TC_I8] = "I8",
      [TC_I16] = "I16",
      [TC_I32] = "I32",
      [TC_I64] = "I64",
      [TC_U8] = "U8",
      [TC_U16] = "U16",
      [TC_U32] = "U32",
      [TC_U64] = "U64",
      [TC_F4E2M1FN] = "F4",
      [TC_F8E4M3FN] = "F8_E4M3",
      [TC_F8E5M2] = "F8_E5M2",
      [TC_F8E8M0FNU] = "F8_E8M0",
      [TC_F8E4M3FNUZ] = "F8_E4M3FNUZ",
      [TC_F8E5M2FNUZ] = "F8_E5M2FNUZ",
      [TC_F16] = "F16",
      [TC_BF16] = "BF16",
      [TC_F32] = "F32",
      [TC_F64] = "F64",
      [TC_COMPLEX64] = "C64",
  };
  for (size_t i = 0; i < TC_COUNT(dtypes); i++) {
    if (dtypes[i] && !strcmp(dtypes[i], dtype)) return (tc_element_type)i;
  }
  return TC_NO_ELEMENT_TYPE;
}

// What a tensor's fields hold until they are read.
#define NO_RANK (-1)
#define NO_OFFSET UINT64_MAX

static tc_status read_field(reader* r, const char* key) {
  tc_stored_tensor* tensor = &r->file->tensors[r->file->count - 1];
  if (!strcmp(key, "dtype") && !tensor->dtype) {
    return read_string(r, &tensor->dtype);
  }
  if (!strcmp(key, "shape") && tensor->type.rank == NO_RANK) {
    return read_numbers(r, tensor->type.dims, &tensor->type.rank);
  }
  if (strcmp(key, "data_offsets") != 0 || tensor->end != NO_OFFSET) {
    return expected(r, "dtype, shape and data_offsets once each");
  }
  int64_t offsets[TC_MAX_RANK] = {0};
  int32_t count = 0;
  TC_TRY(read_numbers(r, offsets, &count));
  if (count != 2 || offsets[0] > offsets[1]) {
    return expected(r, "two offsets in order");
  }
  tensor->begin = (uint64_t)offsets[0];
  tensor->end = (uint64_t)offsets[1];
  return NULL;
}

static tc_status read_tensor(reader* r, tc_stored_tensor* tensor) {
  TC_TRY(read_object(r, read_field));
  if (!tensor->dtype || tensor->type.rank == NO_RANK ||
      tensor->end == NO_OFFSET) {
    return expected(r, "dtype, shape and data_offsets");
  }
  if (tensor->type.rank > TC_MAX_RANK) return NULL;
  tensor->type.element_type = element_named(tensor->dtype);
  uint64_t size = tensor->end - tensor->begin;
  if (tensor->type.element_type == TC_NO_ELEMENT_TYPE ||
      (int64_t)size == tc_tensor_type_bytes(&tensor->type)) {
    return NULL;
  }
  return REFUSE("damaged safetensors file: '%s' is %s, but has %" PRIu64
                " bytes",
                tensor->name, tc_tensor_type_text(&tensor->type).text, size);
}

// Unlike a name, a note may hold any character.
static tc_status skip_note(reader* r, const char* key) {
  (void)key;
  if (!accept(r, "\"")) return expected(r, "a string");
  while (!take(r, "\"")) {
    take(r, "\\");
    if (r->at == r->end) return expected(r, "the end of a string");
    r->at++;
  }
  return NULL;
}

static tc_status read_entry(reader* r, const char* key) {
  if (!strcmp(key, "__metadata__")) {
    return accept(r, "null") ? NULL : read_object(r, skip_note);
  }
  tc_safetensors* file = r->file;
  if (file->count == r->capacity) {
    r->capacity = (2 * r->capacity) + 1;
    void* grown = realloc(file->tensors, r->capacity * sizeof *file->tensors);
    if (!grown) return tc_out_of_memory();
    file->tensors = grown;
  }
  tc_stored_tensor* tensor = &file->tensors[file->count++];
  *tensor =
      (tc_stored_tensor){.name = key, .type.rank = NO_RANK, .end = NO_OFFSET};
  return read_tensor(r, tensor);
}

static int compare_places(const void* first, const void* second) {
  const tc_stored_tensor* x = first;
  const tc_stored_tensor* y = second;
  if (x->begin != y->begin) return x->begin < y->begin ? -1 : 1;
  return (x->end > y->end) - (x->end < y->end);
}

static int compare_names(const void* first, const void* second) {
  return strcmp(((const tc_stored_tensor*)first)->name,
                ((const tc_stored_tensor*)second)->name);
}

static void sort_tensors(tc_safetensors* file,
                         int (*compare)(const void*, const void*)) {
  if (file->count == 0) return;
  qsort(file->tensors, file->count, sizeof *file->tensors, compare);
}

// The tensors must fill the data exactly. Leaves them in order of name.
static tc_status check_tensors(tc_safetensors* file) {
  sort_tensors(file, compare_places);
  uint64_t end = 0;
  for (size_t i = 0; i < file->count; end = file->tensors[i++].end) {
    if (file->tensors[i].begin == end) continue;
    return REFUSE("damaged safetensors file: '%s' follows a gap or an overlap",
                  file->tensors[i].name);
  }
  size_t size = file->file.size;
  end += (uint64_t)(file->data - file->file.bytes);
  if (end != size) {
    return REFUSE("%s safetensors file: expected %" PRIu64 " bytes, got %zu",
                  size < end ? "truncated" : "damaged", end, size);
  }
  sort_tensors(file, compare_names);
  for (size_t i = 1; i < file->count; i++) {
    if (compare_names(&file->tensors[i - 1], &file->tensors[i])) continue;
    return REFUSE("damaged safetensors file: '%s' appears twice",
                  file->tensors[i].name);
  }
  return NULL;
}

static tc_status refuse_other_format(reader* r) {
  static const char* const formats[][2] = {
      {"IRPA", "it is an IREE parameter archive; convert it"},
      {"GGUF", "it is a GGUF file; convert it"},
      {"\x93NUMPY", "it is a .npy file; convert it"},
      {"PK\3\4", "it is a zip archive, such as a .pt or .npz; convert it"},
      {"version https://git-lfs", "it is a Git LFS pointer; run git lfs pull"},
      {"{", "it is JSON; in place of an index, name each file that it lists"},
  };
  for (size_t i = 0; i < TC_COUNT(formats); i++) {
    if (take(r, formats[i][0])) {
      return REFUSE("not a safetensors file: %s", formats[i][1]);
    }
  }
  return REFUSE("not a safetensors file");
}

tc_status tc_safetensors_parse(tc_safetensors* file) {
  const char* bytes = file->file.bytes;
  size_t size = file->file.size;
  if (size == 0) return REFUSE("not a safetensors file: it is empty");
  reader r = {.file = file, .at = bytes, .end = bytes + size};
  uint64_t length = UINT64_MAX;
  if (size >= LENGTH_BYTES) memcpy(&length, bytes, LENGTH_BYTES);
  if (length > MAX_TABLE_BYTES) {
    if (size <= LENGTH_BYTES || length > size - LENGTH_BYTES)
      return refuse_other_format(&r);
    return REFUSE("the safetensors table has %" PRIu64
                  " bytes, and the limit is %d",
                  length, MAX_TABLE_BYTES);
  }
  if (length > size - LENGTH_BYTES) {
    return REFUSE("truncated safetensors file: expected at least %" PRIu64
                  " bytes, got %zu",
                  LENGTH_BYTES + length, size);
  }
  r.at += LENGTH_BYTES;
  r.end = file->data = r.at + length;
  r.next_string = file->strings = calloc(length + 1, 1);
  if (!file->strings) return tc_out_of_memory();
  TC_TRY(read_object(&r, read_entry));
  skip_blanks(&r);
  return r.at < r.end ? expected(&r, "the table's end") : check_tensors(file);
}

tc_status tc_safetensors_open(const char* path, tc_safetensors* out) {
  int descriptor = tc_open_for_mapping(path);
  if (descriptor < 0) return tc_system_failure(path);
  tc_status status = tc_map_file(descriptor, &out->file);
  close(descriptor);
  if (!status) status = tc_safetensors_parse(out);
  return status ? tc_add_context(status, "%s", path) : NULL;
}

void tc_safetensors_close(tc_safetensors* file) {
  tc_unmap_file(file->file);
  free(file->tensors);
  free(file->strings);
}

const tc_stored_tensor* tc_safetensors_find(const tc_safetensors* file,
                                            const char* name) {
  if (file->count == 0) return NULL;
  tc_stored_tensor wanted = {.name = name};
  return bsearch(&wanted, file->tensors, file->count, sizeof wanted,
                 compare_names);
}
