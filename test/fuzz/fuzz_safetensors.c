// A safetensors file is refused with a message, or its tensors fill its data
// exactly, each is found by its name, and the table reads the same rewritten.
#include <inttypes.h>

#include "core/safetensors.h"
#include "fuzz/fuzzer.h"

static void check_tensors(const tc_safetensors* file) {
  size_t size = (size_t)(file->file.bytes + file->file.size - file->data);
  char* is_used = copy_of("", 0, size);
  for (size_t i = 0; i < file->count; i++) {
    const tc_stored_tensor* tensor = &file->tensors[i];
    REQUIRE(tc_safetensors_find(file, tensor->name) == tensor);
    REQUIRE(tensor->begin <= tensor->end && tensor->end <= size);
    size_t bytes = tensor->end - tensor->begin;
    REQUIRE(tensor->type.element_type == TC_NO_ELEMENT_TYPE ||
            tc_tensor_type_bytes(&tensor->type) == (int64_t)bytes);
    REQUIRE(!memchr(is_used + tensor->begin, 1, bytes));
    memset(is_used + tensor->begin, 1, bytes);
  }
  REQUIRE(!memchr(is_used, 0, size));
  free(is_used);
}

static void write_string(FILE* stream, const char* text) {
  fputc('"', stream);
  for (const unsigned char* at = (const unsigned char*)text; *at; at++) {
    fprintf(stream, *at < 0x80 ? "\\u%04x" : "%c", *at);
  }
  fputc('"', stream);
}

static void write_tensor(FILE* stream, const tc_stored_tensor* tensor) {
  write_string(stream, tensor->name);
  fprintf(stream, ":{\"data_offsets\":[%" PRIu64 ",%" PRIu64 "],\"shape\":[",
          tensor->begin, tensor->end);
  for (int i = 0; i < tensor->type.rank; i++) {
    fprintf(stream, "%s%" PRId64, i ? "," : "",
            tensor->type.dims[i % TC_MAX_RANK]);
  }
  fputs("],\"dtype\":", stream);
  write_string(stream, tensor->dtype);
  fputc('}', stream);
}

static void check_round_trip(const tc_safetensors* file) {
  char* bytes = NULL;
  size_t size = 0;
  FILE* stream = open_memstream(&bytes, &size);
  fputs("(length){", stream);
  for (size_t i = file->count; i-- > 0;) {
    write_tensor(stream, &file->tensors[i]);
    if (i) fputc(',', stream);
  }
  fputc('}', stream);
  uint64_t length = (uint64_t)ftell(stream) - sizeof length;
  fwrite(file->data, 1,
         (size_t)(file->file.bytes + file->file.size - file->data), stream);
  fclose(stream);
  memcpy(bytes, &length, sizeof length);
  tc_safetensors again = {.file = {bytes, size}};
  REQUIRE_OK(tc_safetensors_parse(&again));
  REQUIRE(again.count == file->count);
  for (size_t i = 0; i < again.count; i++) {
    const tc_stored_tensor* x = &again.tensors[i];
    const tc_stored_tensor* y = &file->tensors[i];
    REQUIRE(!strcmp(x->name, y->name) && x->begin == y->begin &&
            x->end == y->end);
    REQUIRE(!memcmp(x->type.dims, y->type.dims, sizeof x->type.dims));
  }
  again.file = (tc_mapped_file){0};
  tc_safetensors_close(&again);
  free(bytes);
}

static void check_file(const char* bytes, size_t size) {
  tc_safetensors file = {.file = {bytes, size}};
  tc_status status = tc_safetensors_parse(&file);
  if (status) {
    REQUIRE(tc_status_get_code(status) == TC_STATUS_INVALID_ARGUMENT);
    REQUIRE(strstr(tc_status_message(status), "safetensors"));
  } else {
    check_tensors(&file);
    check_round_trip(&file);
  }
  tc_status_free(status);
  file.file = (tc_mapped_file){0};
  tc_safetensors_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  char* bytes = copy_of(data, size, 0);
  check_file(bytes, size);
  // Again with a table that runs to the first NUL, however it has been mutated.
  uint64_t length = 0;
  if (size >= sizeof length) {
    length = strnlen(bytes + sizeof length, size - sizeof length);
    memcpy(bytes, &length, sizeof length);
    check_file(bytes, size);
  }
  free(bytes);
  return 0;
}
