#include "run/npy_header.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "run/file_kind.h"

enum {
  MAGIC_SIZE = sizeof NPY_MAGIC - 1,
  PREFIX_SIZE = MAGIC_SIZE + 2,  // with the version
  MAX_HEADER_SIZE = UINT16_MAX,
  DATA_ALIGNMENT = 64,
};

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
  if (!end || (size_t)(end - *at) >= capacity) return false;
  for (const char* each = *at; each < end; each++) {
    if (!isprint((unsigned char)*each)) return false;
  }
  snprintf(out, capacity, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static bool take_shape(const char** at, npy_header* header) {
  if (!take(at, "(")) return false;
  for (header->rank = 0; !take(at, ")"); header->rank++) {
    if (!isdigit((unsigned char)**at)) return false;
    char* end = NULL;
    errno = 0;
    long long extent = strtoll(*at, &end, 10);
    if (errno) return false;
    if (header->rank < TC_MAX_RANK) header->dims[header->rank] = extent;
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
  if (*at == '[' && !*header->dtype) {
    return REFUSE(
        problem,
        "the array is structured, with named fields; save one of them");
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

static bool refuse_other_file(FILE* stream, const char* prefix,
                              problem_text* problem) {
  char start[32];
  memcpy(start, prefix, PREFIX_SIZE);
  size_t rest =
      fread(start + PREFIX_SIZE, 1, sizeof start - PREFIX_SIZE, stream);
  const char* kind = recognize_file(start, PREFIX_SIZE + rest);
  return REFUSE(
      problem, "not a .npy file; %s",
      kind ? kind : "raw bytes are read from a name that ends in .bin");
}

bool npy_header_read(FILE* stream, npy_header* header, problem_text* problem) {
  *header = (npy_header){0};
  char prefix[PREFIX_SIZE];
  if (!read_exactly(stream, prefix, sizeof prefix, problem)) return false;
  if (memcmp(prefix, NPY_MAGIC, MAGIC_SIZE) != 0) {
    return refuse_other_file(stream, prefix, problem);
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
  char text[MAX_HEADER_SIZE + 1];
  text[size] = '\0';
  return read_exactly(stream, text, size, problem) &&
         parse_header(text, header, problem);
}

void npy_header_write(FILE* stream, const npy_header* header) {
  char text[512];
  int length = snprintf(
      text, sizeof text, "{'descr': '%s', 'fortran_order': %s, 'shape': (",
      header->dtype, header->is_fortran_order ? "True" : "False");
  for (int i = 0; i < header->rank; i++) {
    length += snprintf(text + length, sizeof text - (size_t)length,
                       "%" PRId64 ", ", header->dims[i]);
  }
  int size = length + (int)strlen(")}\n");
  int padding = DATA_ALIGNMENT - ((PREFIX_SIZE + 2 + size) % DATA_ALIGNMENT);
  size += padding;
  fprintf(stream, NPY_MAGIC "%c%c%c%c%s)}%*s\n", 1, 0, size % 256, size / 256,
          text, padding, "");
}
