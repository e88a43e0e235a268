// A .npy file is refused with a message, or read as a tensor of the argument's
// type that is no larger than the file, and that reads the same in every form.
#include "fuzz/declared_type.h"
#include "fuzz/fuzzer.h"
#include "run/npy.h"
#include "run/npy_header.h"

static FILE* open_bytes(const void* data, size_t size) {
  FILE* stream = fmemopen((void*)data, size, "rb");
  if (!stream) abort();
  return stream;
}

static bool read_npy(const void* data, size_t size, bool is_type_stated,
                     host_tensor* tensor) {
  FILE* stream = open_bytes(data, size);
  problem_text problem = {""};
  bool ok = npy_read(stream, is_type_stated, tensor, &problem);
  fclose(stream);
  REQUIRE(ok == !*problem.text && !strchr(problem.text, '\n'));
  return ok;
}

// The elements under one index of the axes after `axis`, as a big-endian file
// in Fortran order has them.
static void write_reversed(FILE* stream, const host_tensor* tensor, int axis,
                           int64_t first, int64_t stride) {
  if (axis >= 0) {
    int64_t extent = tensor->type.dims[axis];
    for (int64_t i = 0; i < extent; i++) {
      write_reversed(stream, tensor, axis - 1, first + (i * stride),
                     stride * extent);
    }
    return;
  }
  const tc_element_info* info = tc_element_type_info(tensor->type.element_type);
  int width = info->bits / 8;
  int last = (width / info->scalar_count) - 1;
  for (int i = 0; i < width; i++) {
    fputc(((const char*)tensor->data)[(first * width) + (i ^ last)], stream);
  }
}

static void check_reads_as(char* file, size_t size, const host_tensor* tensor) {
  host_tensor again = {.type = tensor->type};
  REQUIRE(read_npy(file, size, false, &again));
  REQUIRE(again.size == tensor->size &&
          !memcmp(again.data, tensor->data, again.size));
  free(again.data);
  free(file);
}

static void check_round_trips(const host_tensor* tensor) {
  char* file = NULL;
  size_t size = 0;
  FILE* stream = open_memstream(&file, &size);
  npy_write_header(stream, &tensor->type);
  fwrite(tensor->data, 1, tensor->size, stream);
  fclose(stream);

  npy_header header;
  problem_text problem;
  stream = open_bytes(file, size);
  REQUIRE(npy_header_read(stream, &header, &problem));
  fclose(stream);
  check_reads_as(file, size, tensor);

  header.dtype[0] = '>';
  header.is_fortran_order = true;
  stream = open_memstream(&file, &size);
  npy_header_write(stream, &header);
  if (tensor->size) write_reversed(stream, tensor, header.rank - 1, 0, 1);
  fclose(stream);
  check_reads_as(file, size, tensor);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size <= DECLARATION_BYTES) return 0;
  tc_tensor_type declared = declared_type(data);
  host_tensor tensor = {.type = declared};
  bool is_type_stated = data[2] < 128;
  if (read_npy(data + DECLARATION_BYTES, size - DECLARATION_BYTES,
               is_type_stated, &tensor)) {
    REQUIRE(tc_tensor_type_matches(&declared, &tensor.type));
    REQUIRE((int64_t)tensor.size == tc_tensor_type_bytes(&tensor.type));
    REQUIRE(tensor.size < size);
    if (npy_has_type(declared.element_type)) check_round_trips(&tensor);
  }
  free(tensor.data);
  return 0;
}
