#include "run/tensor_spec.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "run/literal.h"
#include "run/npy.h"

static bool has_extension(const char* path, const char* extension) {
  const char* dot = strrchr(path, '.');
  return dot && !strcasecmp(dot, extension);
}

static bool has_static_type(const host_tensor* tensor, problem_text* problem) {
  return tc_tensor_type_bytes(&tensor->type) >= 0 ||
         REFUSE(problem,
                "%s has dynamic extents; put the whole type first, as in "
                "TYPE=random or TYPE=@FILE.bin",
                tc_tensor_type_text(&tensor->type).text);
}

// These two take a tensor that has only its type.
static bool read_file(const char* path, bool is_type_stated,
                      host_tensor* tensor, problem_text* problem) {
  bool is_raw = is_type_stated ? !has_extension(path, ".npy")
                               : has_extension(path, ".bin");
  bool is_file = strcmp(path, "-") != 0;
  FILE* stream = is_file ? fopen(path, "rb") : stdin;
  if (!stream) return REFUSE(problem, "%s", strerror(errno));
  bool read = is_raw ? has_static_type(tensor, problem) &&
                           host_tensor_read(tensor, stream, problem)
                     : npy_read(stream, is_type_stated, tensor, problem);
  if (is_file) fclose(stream);
  return read;
}

// What follows "TYPE=".
static bool read_contents(const char* text, uint64_t seed, host_tensor* tensor,
                          problem_text* problem) {
  if (*text == '@') return read_file(text + 1, true, tensor, problem);
  if (!has_static_type(tensor, problem) ||
      !host_tensor_create(tensor, &tensor->type, problem)) {
    return false;
  }
  if (strcmp(text, "random") != 0) {
    return literal_parse_values(text, tensor, problem);
  }
  tc_tensor_randomize(&tensor->type, tensor->data, seed);
  return true;
}

bool spec_read(const char* spec, const tc_tensor_type* declared, uint64_t seed,
               host_tensor* tensor, problem_text* problem) {
  *tensor = (host_tensor){.type = *declared};
  if (*spec == '@') return read_file(spec + 1, false, tensor, problem);
  if (!strcmp(spec, "random"))
    return read_contents(spec, seed, tensor, problem);
  size_t length = strcspn(spec, "=");
  tc_tensor_type type;
  if (literal_parse_type(spec, length, &type)) {
    return host_tensor_settle_type(tensor, &type, problem) &&
           read_contents(spec + length + (spec[length] == '='), seed, tensor,
                         problem);
  }
  tc_short_text expected = tc_tensor_type_text(&tensor->type);
  if (spec[length]) {
    return REFUSE(problem, "expected %s, got '%.*s', which is not a type",
                  expected.text, (int)length, spec);
  }
  bool is_file = has_extension(spec, ".npy") || has_extension(spec, ".bin");
  if (tensor->type.rank == 0 && literal_count_values(spec) && !is_file) {
    return read_contents(spec, seed, tensor, problem);
  }
  if (strchr(expected.text, '?')) {
    return REFUSE(
        problem,
        "expected @FILE or %s=VALUES, with a number for each ?, got '%s'",
        expected.text, spec);
  }
  return REFUSE(problem, "expected @FILE, %s=VALUES or random, got '%s'",
                expected.text, spec);
}

bool spec_check_output(const char* spec, const tc_tensor_type* type,
                       problem_text* problem) {
  if (!*spec || !strcmp(spec, "-")) return true;
  if (*spec != '@') {
    return REFUSE(problem, "expected @FILE.npy, @FILE.bin or -, got '%s'",
                  spec);
  }
  return has_extension(spec, ".bin") || npy_has_type(type->element_type) ||
         REFUSE(problem, ".npy has no %s; write raw bytes with @FILE.bin",
                tc_element_type_info(type->element_type)->name);
}

bool spec_is_standard_output(const char* spec) {
  return !strcmp(spec, "-") || !strcmp(spec, "@-") ||
         !strcmp(spec, "@/dev/stdout");
}

bool spec_write(const char* spec, const host_tensor* tensor,
                tc_output_file* file, problem_text* problem) {
  if (*spec != '@') {
    if (*spec) host_tensor_print(tensor, INT64_MAX, stdout);
    return true;
  }
  if (tc_output_file_open(file, spec + 1)) {
    if (!has_extension(spec, ".bin")) {
      npy_write_header(file->stream, &tensor->type);
    }
    fwrite(tensor->data, 1, tensor->size, file->stream);
    if (tc_output_file_finish(file)) return true;
  }
  return REFUSE(problem, "%s", strerror(errno));
}
