#include "run/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum {
  MAGIC_SIZE = sizeof MAGIC - 1,
  PREFIX_SIZE = MAGIC_SIZE + 2,  // with the version
  MAX_HEADER_SIZE = UINT16_MAX,
  DATA_ALIGNMENT = 64,
};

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

typedef struct {
  char dtype[32];
  bool is_fortran_order;
  int rank;  // may be more than `type` holds
  tc_tensor_type type;
} npy_header;

// The header is a Python dict. Each of these moves `*at` past what it reads.

static bool take(const char** at, const char* token) {
  *at += strspn(*at, " \t\r\n");
  size_t length = strlen(token);
  if (strncmp(*at, token, length) != 0) return false;
  *at += length;
  return true;
}

static bool take_string(const char** at, char* out, size_t capacity) {
  if (!take(at, "'") && !take(at, "\"")) return false;
  const char* end = strchr(*at, (*at)[-1]);
  if (!end) return false;
  snprintf(out, capacity, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static bool take_shape(const char** at, npy_header* header) {
  if (!take(at, "(")) return false;
  for (header->rank = 0; !take(at, ")"); header->rank++) {
    if (!isdigit((unsigned char)**at)) return false;
    char* end = NULL;
    long long extent = strtoll(*at, &end, 10);
    if (header->rank < TC_MAX_RANK) header->type.dims[header->rank] = extent;
    *at = end;
    take(at, "L");  // Python 2 wrote long integers so
    if (!take(at, ",") && **at != ')') return false;
  }
  return true;
}

// Returns a different bit for each key, or 0.
static unsigned take_entry(const char** at, npy_header* header) {
  char key[16];
  if (!take_string(at, key, sizeof key) || !take(at, ":")) return 0;
  if (!strcmp(key, "descr")) {
    return take_string(at, header->dtype, sizeof header->dtype) ? 1 : 0;
  }
  if (!strcmp(key, "fortran_order")) {
    header->is_fortran_order = take(at, "True");
    return header->is_fortran_order || take(at, "False") ? 2 : 0;
  }
  return !strcmp(key, "shape") && take_shape(at, header) ? 4 : 0;
}

static bool parse_header(const char* at, npy_header* header,
                         problem_text* problem) {
  unsigned keys = 0;
  for (bool more = take(&at, "{"); more; more = take(&at, ",")) {
    unsigned key = take_entry(&at, header);
    if (!key) break;
    keys |= key;
  }
  if (keys == 7 && take(&at, "}")) return true;
  if (*at == '[') {
    return REFUSE(problem, "the array has named fields; save one of them");
  }
  return REFUSE(problem, "the .npy header is malformed");
}

static bool read_exactly(FILE* stream, void* out, size_t size,
                         problem_text* problem) {
  if (fread(out, 1, size, stream) == size) return true;
  return REFUSE(problem, "%s",
                ferror(stream) ? strerror(errno)
                               : "the file is too short for a .npy header");
}

static bool read_header(FILE* stream, npy_header* header,
                        problem_text* problem) {
  char prefix[PREFIX_SIZE];
  if (!read_exactly(stream, prefix, sizeof prefix, problem)) return false;
  if (memcmp(prefix, MAGIC, MAGIC_SIZE) != 0) {
    return REFUSE(problem, "not a .npy file; %s",
                  memcmp(prefix, "PK\3\4", 4) != 0
                      ? "raw bytes are read from a name that ends in .bin"
                      : "it is an archive, so save one array with numpy.save");
  }
  int version = (unsigned char)prefix[MAGIC_SIZE];
  if (version < 1 || version > 3) {
    return REFUSE(problem, "expected .npy version 1 to 3, got %d", version);
  }
  uint32_t size = 0;
  if (!read_exactly(stream, &size, version == 1 ? 2 : 4, problem)) return false;
  if (size > MAX_HEADER_SIZE) {
    return REFUSE(problem, "the .npy header is longer than %d bytes",
                  MAX_HEADER_SIZE);
  }
  char text[MAX_HEADER_SIZE + 1] = "";
  return read_exactly(stream, text, size, problem) &&
         parse_header(text, header, problem);
}

static tc_element_type find_element_type(const char* dtype) {
  if (*dtype && strchr("<>|=", *dtype)) dtype++;
  for (int type = 0; type < DTYPE_END; type++) {
    if (dtypes[type] && !strcmp(dtypes[type], dtype)) {
      return (tc_element_type)type;
    }
  }
  return TC_NO_ELEMENT_TYPE;
}

static bool create_from_header(npy_header* header, host_tensor* tensor,
                               problem_text* problem) {
  tc_short_text expected = tc_tensor_type_text(&tensor->type);
  if (header->rank > TC_MAX_RANK) {
    return REFUSE(problem, "expected %s, got %d dimensions", expected.text,
                  header->rank);
  }
  header->type.rank = header->rank;
  header->type.element_type = find_element_type(header->dtype);
  if (header->type.element_type != TC_NO_ELEMENT_TYPE) {
    return host_tensor_settle_type(tensor, &header->type, problem) &&
           host_tensor_create(tensor, &header->type, problem);
  }
  return REFUSE(problem, "expected %s, got NumPy's dtype '%s'%s", expected.text,
                header->dtype,
                npy_has_type(tensor->type.element_type)
                    ? ""
                    : "; .npy cannot name this type, so write raw bytes to a "
                      ".bin file with the array's tofile()");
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

bool npy_read(FILE* stream, host_tensor* tensor, problem_text* problem) {
  npy_header header = {0};
  if (!read_header(stream, &header, problem) ||
      !create_from_header(&header, tensor, problem) ||
      !host_tensor_read(tensor, stream, problem)) {
    return false;
  }
  if (header.dtype[0] == '>') swap_bytes(tensor);
  return !header.is_fortran_order || reorder_from_fortran(tensor, problem);
}

void npy_write_header(FILE* stream, const tc_tensor_type* type) {
  char text[512];
  int length = snprintf(text, sizeof text,
                        "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                        dtypes[type->element_type]);
  for (int i = 0; i < type->rank; i++) {
    length += snprintf(text + length, sizeof text - (size_t)length,
                       "%" PRId64 ", ", type->dims[i]);
  }
  int size = length + (int)strlen(")}\n");
  int padding = DATA_ALIGNMENT - ((PREFIX_SIZE + 2 + size) % DATA_ALIGNMENT);
  size += padding;
  fprintf(stream, MAGIC "%c%c%c%c%s)}%*s\n", 1, 0, size % 256, size / 256, text,
          padding, "");
}
