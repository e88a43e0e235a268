#include "run/npy.h"

#include <stdlib.h>
#include <string.h>

#include "run/npy_header.h"

// Without the byte order.
static const char* const dtypes[] = {
    [TC_BOOL] = "b1",      [TC_I8] = "i1",         [TC_I16] = "i2",
    [TC_I32] = "i4",       [TC_I64] = "i8",        [TC_U8] = "u1",
    [TC_U16] = "u2",       [TC_U32] = "u4",        [TC_U64] = "u8",
    [TC_F16] = "f2",       [TC_F32] = "f4",        [TC_F64] = "f8",
    [TC_COMPLEX64] = "c8", [TC_COMPLEX128] = "c16"};
enum { DTYPE_END = sizeof dtypes / sizeof dtypes[0] };

bool npy_has_type(tc_element_type type) {
  return (int)type < DTYPE_END && dtypes[type];
}

// For ml_dtypes' types NumPy writes only a size, except for float8_e5m2. They
// have one type of 2 bytes, and many of 1.
static tc_element_type find_extension_type(const char* dtype,
                                           tc_element_type wanted,
                                           bool is_type_stated) {
  if (!strcmp(dtype, "f1")) return TC_F8E5M2;
  if (!strcmp(dtype, "V2") && wanted == TC_BF16) return TC_BF16;
  bool is_byte = tc_element_type_info(wanted)->bits <= 8 &&
                 !npy_has_type(wanted) && wanted != TC_F8E5M2;
  return !strcmp(dtype, "V1") && is_byte && is_type_stated ? wanted
                                                           : TC_NO_ELEMENT_TYPE;
}

static tc_element_type find_element_type(const char* dtype,
                                         tc_element_type wanted,
                                         bool is_type_stated) {
  for (int type = 0; type < DTYPE_END; type++) {
    if (dtypes[type] && !strcmp(dtypes[type], dtype)) {
      return (tc_element_type)type;
    }
  }
  return find_extension_type(dtype, wanted, is_type_stated);
}

static const char* explain_dtype(const char* dtype, tc_element_type wanted) {
  if (find_extension_type(dtype, wanted, true) != TC_NO_ELEMENT_TYPE) {
    return ", which stands for any of ml_dtypes' small types; say which with "
           "TYPE=@FILE.npy";
  }
  if (!strcmp(dtype, "V2")) return ", which is how bfloat16 is saved";
  if (!strcmp(dtype, "f16") || !strcmp(dtype, "c32")) {
    return ", which is of long doubles; convert it with astype()";
  }
  switch (*dtype) {
    case 'O':
      return ", which holds pickled objects, as a dict or a ragged list gives; "
             "save an array of numbers";
    case 'S':
    case 'U':
      return ", which holds strings; save an array of numbers";
    case 'M':
    case 'm':
      return ", which holds dates or durations; convert it with astype()";
    default:
      return "";
  }
}

static bool settle_type(const npy_header* header, bool is_type_stated,
                        host_tensor* tensor, problem_text* problem) {
  tc_short_text expected = tc_tensor_type_text(&tensor->type);
  tc_element_type wanted = tensor->type.element_type;
  const char* dtype = header->dtype;
  if (*dtype && strchr("<>|=", *dtype)) dtype++;
  tc_tensor_type type = {
      .element_type = find_element_type(dtype, wanted, is_type_stated),
      .rank = header->rank};
  if (type.element_type == TC_NO_ELEMENT_TYPE) {
    return REFUSE(problem, "expected %s, got NumPy's dtype '%s'%s",
                  expected.text, header->dtype, explain_dtype(dtype, wanted));
  }
  if (type.rank > TC_MAX_RANK) {
    return REFUSE(problem, "expected %s, got %d dimensions", expected.text,
                  type.rank);
  }
  memcpy(type.dims, header->dims, (size_t)type.rank * sizeof *type.dims);
  return host_tensor_settle_type(tensor, &type, problem);
}

static void swap_bytes(host_tensor* tensor) {
  const tc_element_info* info = tc_element_type_info(tensor->type.element_type);
  size_t width = (size_t)(info->bits / info->scalar_count / 8);
  for (size_t at = 0; at < tensor->size; at += width) {
    char* scalar = (char*)tensor->data + at;
    for (size_t i = 0; i < width / 2; i++) {
      char low = scalar[i];
      scalar[i] = scalar[width - 1 - i];
      scalar[width - 1 - i] = low;
    }
  }
}

static bool reorder_from_fortran(host_tensor* tensor, problem_text* problem) {
  const tc_tensor_type* type = &tensor->type;
  host_tensor reordered;
  if (!host_tensor_create(&reordered, type, problem)) return false;
  int64_t width = tc_element_type_info(type->element_type)->bits / 8;
  int64_t count = tc_tensor_type_elements(type);
  for (int64_t from = 0; from < count; from++) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < type->rank; axis++) {
      to = (to * type->dims[axis]) + (rest % type->dims[axis]);
      rest /= type->dims[axis];
    }
    memcpy((char*)reordered.data + (to * width),
           (char*)tensor->data + (from * width), (size_t)width);
  }
  free(tensor->data);
  *tensor = reordered;
  return true;
}

// ml_dtypes gives each element a byte, whose high bits are zero or the sign.
static bool pack_bytes(host_tensor* tensor, const tc_tensor_type* type,
                       problem_text* problem) {
  const tc_element_info* info = tc_element_type_info(type->element_type);
  host_tensor packed;
  bool ok = host_tensor_create(&packed, type, problem);
  for (size_t i = 0; ok && i < tensor->size; i++) {
    uint8_t byte = ((const uint8_t*)tensor->data)[i];
    bool is_negative = info->kind == TC_NUMBER_SIGNED &&
                       (uint8_t)~byte >> (info->bits - 1) == 0;
    ok = byte >> info->bits == 0 || is_negative ||
         REFUSE(problem, "element %zu: the byte %d is no %s", i, byte,
                info->name);
    tc_element_store(type->element_type, packed.data, (int64_t)i, byte);
  }
  free(tensor->data);
  *tensor = packed;
  return ok;
}

bool npy_read(FILE* stream, bool is_type_stated, host_tensor* tensor,
              problem_text* problem) {
  npy_header header;
  if (!npy_header_read(stream, &header, problem) ||
      !settle_type(&header, is_type_stated, tensor, problem)) {
    return false;
  }
  tc_tensor_type type = tensor->type;
  bool needs_packing = tc_element_type_info(type.element_type)->bits < 8;
  if (needs_packing) tensor->type.element_type = TC_U8;
  if (!host_tensor_read(tensor, stream, problem)) return false;
  if (header.dtype[0] == '>') swap_bytes(tensor);
  return (!header.is_fortran_order || reorder_from_fortran(tensor, problem)) &&
         (!needs_packing || pack_bytes(tensor, &type, problem));
}

void npy_write_header(FILE* stream, const tc_tensor_type* type) {
  npy_header header = {.rank = type->rank};
  snprintf(header.dtype, sizeof header.dtype, "<%s",
           dtypes[type->element_type]);
  memcpy(header.dims, type->dims, sizeof header.dims);
  npy_header_write(stream, &header);
}
