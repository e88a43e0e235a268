#include "core/module.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/failure.h"
#include "core/mapped_file.h"
#include "core/memory_file.h"

static tc_status map_file(tc_module* module, int descriptor) {
  tc_mapped_file file;
  TC_TRY(tc_map_file(descriptor, &file));
  if (file.size == 0) {
    return tc_fail(TC_STATUS_BAD_MODULE, "not a tc module: the file is empty");
  }
  module->bytes = file.bytes;
  module->size = file.size;
  return NULL;
}

tc_tensor_type tc_tensor_type_from_record(const tc_file_tensor* record) {
  tc_tensor_type type = {.element_type = (tc_element_type)record->element_type,
                         .rank = (int32_t)record->rank};
  memcpy(type.dims, record->dims, sizeof type.dims);
  return type;
}

tc_tensor_type tc_tensor_type_at_its_emptiest(const tc_tensor_type* declared) {
  tc_tensor_type type = *declared;
  for (int i = 0; i < TC_MAX_RANK; i++) {
    if (type.dims[i] == TC_DYNAMIC) type.dims[i] = 0;
  }
  return type;
}

static tc_status read_signatures(tc_module* module) {
  size_t tensor_count = tc_module_record_count(module, TC_SECTION_TENSORS);
  module->function_count = tc_module_record_count(module, TC_SECTION_FUNCTIONS);
  module->tensor_types = calloc(tensor_count + 1, sizeof(tc_tensor_type));
  module->functions = calloc(module->function_count + 1, sizeof(tc_function));
  if (!module->tensor_types || !module->functions) return tc_out_of_memory();
  for (size_t i = 0; i < tensor_count; i++) {
    module->tensor_types[i] = tc_tensor_type_from_record(
        tc_module_record(module, TC_SECTION_TENSORS, i));
  }
  for (size_t i = 0; i < module->function_count; i++) {
    const tc_file_function* record =
        tc_module_record(module, TC_SECTION_FUNCTIONS, i);
    const tc_tensor_type* types = module->tensor_types + record->first_tensor;
    module->functions[i] =
        (tc_function){.name = tc_module_string(module, record->name),
                      .argument_count = record->argument_count,
                      .arguments = types,
                      .result_count = record->result_count,
                      .results = types + record->argument_count};
  }
  return NULL;
}

static tc_status read_updates(tc_module* module) {
  size_t count = tc_module_record_count(module, TC_SECTION_UPDATES);
  module->updated_arguments = calloc(count + 1, sizeof(size_t));
  if (!module->updated_arguments) return tc_out_of_memory();
  size_t next = 0;
  for (size_t i = 0; i < module->function_count; i++) {
    tc_function* function = &module->functions[i];
    function->updated_arguments = module->updated_arguments + next;
    for (; next < count; next++) {
      const tc_file_update* update =
          tc_module_record(module, TC_SECTION_UPDATES, next);
      if (update->function != i) break;
      module->updated_arguments[next] = update->argument;
      function->updated_count++;
    }
  }
  return NULL;
}

static tc_status load(int descriptor, tc_module** out) {
  tc_module* module = calloc(1, sizeof *module);
  if (!module) return tc_out_of_memory();
  tc_status status = map_file(module, descriptor);
  if (!status) status = tc_module_validate(module);
  if (!status) status = read_signatures(module);
  if (!status) status = read_updates(module);
  if (status) {
    tc_module_free(module);
    return status;
  }
  *out = module;
  return NULL;
}

tc_status tc_module_open(const char* path, const tc_module_options* options,
                         tc_module** out) {
  *out = NULL;
  TC_TRY(tc_check_options(options, sizeof *options));
  int descriptor = tc_open_for_mapping(path);
  if (descriptor < 0) return tc_system_failure(path);
  tc_status status = load(descriptor, out);
  close(descriptor);
  return status ? tc_add_context(status, "%s", path) : NULL;
}

tc_status tc_module_from_bytes(const void* data, size_t size,
                               const tc_module_options* options,
                               tc_module** out) {
  *out = NULL;
  TC_TRY(tc_check_options(options, sizeof *options));
  int descriptor = -1;
  TC_TRY(tc_memory_file_create(data, size, &descriptor));
  tc_status status = load(descriptor, out);
  close(descriptor);
  return status;
}

void tc_module_free(tc_module* module) {
  if (!module || !tc_release(&module->references)) return;
  tc_unmap_file((tc_mapped_file){module->bytes, module->size});
  free(module->tensor_types);
  free(module->functions);
  free(module->updated_arguments);
  free(module);
}

size_t tc_module_function_count(const tc_module* module) {
  return module->function_count;
}

const tc_function* tc_module_function(const tc_module* module, size_t index) {
  return index < module->function_count ? &module->functions[index] : NULL;
}

tc_status tc_module_find_function(const tc_module* module, const char* name,
                                  const tc_function** out) {
  *out = NULL;
  for (size_t i = 0; i < module->function_count; i++) {
    if (!strcmp(module->functions[i].name, name)) {
      *out = &module->functions[i];
      return NULL;
    }
  }
  return tc_fail(TC_STATUS_NOT_FOUND, "the module has no function '%s'", name);
}

size_t tc_module_record_count(const tc_module* module, tc_section_kind kind) {
  if ((kind < TC_SECTION_TENSORS || kind > TC_SECTION_EDGES) &&
      (kind < TC_SECTION_UPDATES || kind > TC_SECTION_SITES)) {
    return 0;
  }
  const tc_file_section* section = &module->section_of_kind[kind];
  return section->size ? section->size / section->record_size : 0;
}

const void* tc_module_record(const tc_module* module, tc_section_kind kind,
                             size_t index) {
  if (index >= tc_module_record_count(module, kind)) return NULL;
  const tc_file_section* section = &module->section_of_kind[kind];
  return module->bytes + section->offset + (index * section->record_size);
}

const tc_file_section* tc_module_section(const tc_module* module,
                                         size_t index) {
  return index < module->section_count ? &module->sections[index] : NULL;
}

const tc_tensor_type* tc_module_tensor_type(const tc_module* module,
                                            size_t index) {
  size_t count = tc_module_record_count(module, TC_SECTION_TENSORS);
  return index < count ? &module->tensor_types[index] : NULL;
}

const char* tc_module_string(const tc_module* module, tc_file_string offset) {
  const tc_file_section* strings = &module->section_of_kind[TC_SECTION_STRINGS];
  if (offset >= strings->size) return NULL;
  return module->bytes + strings->offset + offset;
}

const char* tc_module_section_bytes(const tc_module* module, size_t index) {
  return module->bytes + module->sections[index].offset;
}

const char* tc_module_weight_bytes(const tc_module* module,
                                   const tc_file_weight* weight) {
  return module->bytes +
         module->section_of_kind[TC_SECTION_WEIGHT_DATA].offset +
         weight->offset;
}
