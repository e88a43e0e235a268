#include "core/parameter_files.h"

#include <stdlib.h>
#include <string.h>

#include "core/failure.h"
#include "core/safetensors.h"

typedef struct tc_parameter_source {
  char* spec;  // a copy, which the next two point into
  const char* scope;
  const char* path;
  tc_safetensors file;
} source;

static tc_status open_source(const char* spec, source* out) {
  out->path = out->spec = strdup(spec);
  if (!out->spec) return tc_out_of_memory();
  out->scope = "";
  size_t length = strcspn(spec, "=/");
  if (spec[length] == '=') {
    out->spec[length] = '\0';
    out->scope = out->spec;
    out->path += length + 1;
  }
  if (!*out->path) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "parameters: expected FILE or SCOPE=FILE, got '%s'", spec);
  }
  return tc_safetensors_open(out->path, &out->file);
}

tc_status tc_parameter_files_open(const char* const* specs, size_t count,
                                  tc_parameter_files* out) {
  if (count == 0) return NULL;
  out->sources = calloc(count, sizeof(source));
  if (!out->sources) return tc_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(specs[i], "random")) {
      out->has_random = true;
    } else {
      TC_TRY(open_source(specs[i], &out->sources[out->count++]));
    }
  }
  return NULL;
}

void tc_parameter_files_close(tc_parameter_files* files) {
  for (size_t i = 0; i < files->count; i++) {
    tc_safetensors_close(&files->sources[i].file);
    free(files->sources[i].spec);
  }
  free(files->sources);
}

static bool is_integer(const tc_element_info* info) {
  return info->kind == TC_NUMBER_SIGNED || info->kind == TC_NUMBER_UNSIGNED;
}

// Exporters drop integers' signs, and keep packed elements as bytes.
static bool can_stand_for(tc_tensor_type stored, const tc_tensor_type* wanted) {
  const tc_element_info* has = tc_element_type_info(stored.element_type);
  const tc_element_info* needs = tc_element_type_info(wanted->element_type);
  if (is_integer(has) && has->bits == 8 && needs->bits < 8) {
    return tc_tensor_type_bytes(&stored) == tc_tensor_type_bytes(wanted);
  }
  if (is_integer(has) && needs->kind == TC_NUMBER_SIGNED &&
      has->bits == needs->bits) {
    stored.element_type = wanted->element_type;
  }
  return tc_tensor_type_equal(&stored, wanted);
}

tc_status tc_check_parameter_type(const tc_tensor_type* stored,
                                  const tc_tensor_type* wanted,
                                  const char* place) {
  if (can_stand_for(*stored, wanted)) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT, "expected %s, got %s in %s",
                 tc_tensor_type_text(wanted).text,
                 tc_tensor_type_text(stored).text, place);
}

tc_status tc_blame_parameter(tc_status status, const char* scope,
                             const char* key) {
  if (!status) return NULL;
  return tc_add_context(status, "parameter '%s%s%s'", scope, *scope ? "::" : "",
                        key);
}

static tc_status read_from(const source* holder, const char* key,
                           const tc_tensor_type* type, const char** out) {
  const tc_stored_tensor* tensor = tc_safetensors_find(&holder->file, key);
  if (tensor->type.element_type == TC_NO_ELEMENT_TYPE) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "expected %s, got %s of rank %d in %s",
                   tc_tensor_type_text(type).text, tensor->dtype,
                   (int)tensor->type.rank, holder->path);
  }
  TC_TRY(tc_check_parameter_type(&tensor->type, type, holder->path));
  *out = holder->file.data + tensor->begin;
  return NULL;
}

// Leaves `*holder` NULL where no file of exactly this scope has the key.
static tc_status find_holder(const tc_parameter_files* files, const char* scope,
                             const char* key, const source** holder) {
  for (size_t i = 0; i < files->count; i++) {
    const source* each = &files->sources[i];
    if (strcmp(each->scope, scope) != 0 ||
        !tc_safetensors_find(&each->file, key)) {
      continue;
    }
    if (*holder) {
      return tc_fail(TC_STATUS_INVALID_ARGUMENT, "it is in both %s and %s",
                     (*holder)->path, each->path);
    }
    *holder = each;
  }
  return NULL;
}

static tc_status explain_absence(const tc_parameter_files* files,
                                 const char* key) {
  for (size_t i = 0; i < files->count; i++) {
    const source* each = &files->sources[i];
    if (!tc_safetensors_find(&each->file, key)) continue;
    return tc_fail(TC_STATUS_NOT_FOUND,
                   "%s has the key, but was given for the scope '%s'",
                   each->path, each->scope);
  }
  return tc_fail(TC_STATUS_NOT_FOUND, "%s",
                 files->count ? "none of the given files has it"
                              : "it is not in the module; give --params="
                                "FILE.safetensors or --params=random");
}

tc_status tc_parameter_files_find(const tc_parameter_files* files,
                                  const char* scope, const char* key,
                                  const tc_tensor_type* type,
                                  const char** out) {
  const source* holder = NULL;
  tc_status status = find_holder(files, scope, key, &holder);
  if (!status && !holder) status = find_holder(files, "", key, &holder);
  if (!status) {
    status = holder ? read_from(holder, key, type, out)
                    : explain_absence(files, key);
  }
  return tc_blame_parameter(status, scope, key);
}

void tc_parameter_files_drop(const tc_parameter_files* files, const char* bytes,
                             size_t size) {
  for (size_t i = 0; i < files->count; i++) {
    tc_drop_pages_around(files->sources[i].file.file, bytes, size);
  }
}
