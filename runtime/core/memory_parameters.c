#include "core/memory_parameters.h"

#include <string.h>

#include "core/failure.h"
#include "core/parameter_files.h"

static const char* scope_of(const tc_parameter* parameter) {
  return parameter->scope ? parameter->scope : "";
}

static tc_status check_contents(const tc_parameter* parameter) {
  int64_t bytes = tc_tensor_type_bytes(&parameter->type);
  if (bytes < 0) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "its type is malformed, dynamic or too large");
  }
  if (bytes > 0 && !parameter->data) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "its data is NULL");
  }
  return NULL;
}

tc_status tc_memory_parameters_check(const tc_prepare_options* options) {
  const tc_parameter* given = options->memory_parameters;
  for (size_t i = 0; i < options->memory_parameter_count; i++) {
    if (!given || !given[i].key) {
      return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                     "memory parameter %zu has no key", i);
    }
    TC_TRY(tc_blame_parameter(check_contents(&given[i]), scope_of(&given[i]),
                              given[i].key));
  }
  return NULL;
}

static tc_status find_in_scope(const tc_prepare_options* options,
                               const char* scope, const char* key,
                               const tc_parameter** out) {
  for (size_t i = 0; i < options->memory_parameter_count; i++) {
    const tc_parameter* each = &options->memory_parameters[i];
    if (strcmp(each->key, key) != 0 || strcmp(scope_of(each), scope) != 0) {
      continue;
    }
    if (*out) return tc_fail(TC_STATUS_INVALID_ARGUMENT, "it is given twice");
    *out = each;
  }
  return NULL;
}

tc_status tc_memory_parameters_find(const tc_prepare_options* options,
                                    const char* scope, const char* key,
                                    const tc_tensor_type* type,
                                    const tc_parameter** out) {
  *out = NULL;
  tc_status status = find_in_scope(options, scope, key, out);
  if (!status && !*out) status = find_in_scope(options, "", key, out);
  if (!status && *out) {
    status = tc_check_parameter_type(&(*out)->type, type, "memory");
  }
  return tc_blame_parameter(status, scope, key);
}
