#include "core/module.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/failure.h"
#include "core/memory_file.h"

const char* tc_runtime_version(void) { return TC_VERSION; }

tc_tensor_type tc_tensor_type_from_record(const tc_file_tensor* record) {
  tc_tensor_type type = {.element_type = (tc_element_type)record->element_type,
                         .rank = (int32_t)record->rank};
  memcpy(type.dims, record->dims, sizeof type.dims);
  return type;
}

tc_tensor_type tc_tensor_type_at_its_emptiest(const tc_tensor_type* declared) {
  tc_tensor_type type = *declared;
  for (int i = 0; i < declared->rank && i < TC_MAX_RANK; i++) {
    if (declared->dims[i] == TC_DYNAMIC) type.dims[i] = 0;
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

static tc_status read_targets(tc_module* module) {
  size_t count = tc_module_target_count(module);
  module->targets = calloc(count + 1, sizeof(tc_target_info));
  if (!module->targets) return tc_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    const tc_file_target* record =
        tc_module_record(module, TC_SECTION_TARGETS, i);
    module->targets[i] =
        (tc_target_info){.name = tc_module_string(module, record->name),
                         .kind = (tc_driver_kind)record->driver};
  }
  return NULL;
}

static tc_status read_parameters(tc_module* module) {
  size_t count = tc_module_parameter_count(module);
  module->parameters = calloc(count + 1, sizeof(tc_parameter_info));
  if (!module->parameters) return tc_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    const tc_file_parameter* record =
        tc_module_record(module, TC_SECTION_PARAMETERS, i);
    module->parameters[i] =
        (tc_parameter_info){.scope = tc_module_string(module, record->scope),
                            .key = tc_module_string(module, record->key),
                            .type = &module->tensor_types[record->tensor],
                            .is_elided = record->is_elided};
  }
  return NULL;
}

static tc_status read_module(tc_module* module) {
  if (module->size == 0) {
    return tc_fail(TC_STATUS_BAD_MODULE, "not a tc module: the file is empty");
  }
  TC_TRY(tc_module_validate(module));
  TC_TRY(read_signatures(module));
  TC_TRY(read_updates(module));
  TC_TRY(read_targets(module));
  return read_parameters(module);
}

// Takes over the mapping, if there is one.
static tc_status load(const char* bytes, size_t size, tc_mapped_file mapping,
                      tc_module** out) {
  tc_module* module = malloc(sizeof *module);
  if (!module) {
    tc_unmap_file(mapping);
    return tc_out_of_memory();
  }
  *module = (tc_module){.bytes = bytes, .size = size, .mapping = mapping};
  tc_status status = read_module(module);
  if (status) {
    tc_module_free(module);
    return status;
  }
  *out = module;
  return NULL;
}

// Closes the descriptor.
static tc_status load_file(int descriptor, tc_module** out) {
  tc_mapped_file file;
  tc_status status = tc_map_file(descriptor, &file);
  close(descriptor);
  return status ? status : load(file.bytes, file.size, file, out);
}

tc_status tc_module_open(const char* path, const tc_module_options* options,
                         tc_module** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(path);
  tc_module_options given;
  TC_TRY(tc_read_options(options, sizeof given.size, &given, sizeof given));
  int descriptor = tc_open_for_mapping(path);
  if (descriptor < 0) return tc_system_failure(path);
  tc_status status = load_file(descriptor, out);
  return status ? tc_add_context(status, "%s", path) : NULL;
}

tc_status tc_module_from_bytes(const void* data, size_t size,
                               const tc_module_options* options,
                               tc_module** out) {
  TC_CLEAR_OUT(out);
  if (size > 0) TC_REQUIRE(data);
  tc_module_options given;
  TC_TRY(tc_read_options(options, sizeof given.size, &given, sizeof given));
  // The records are read where they lie.
  if (given.borrows_bytes && (uintptr_t)data % sizeof(uint64_t) == 0) {
    return load(data, size, (tc_mapped_file){0}, out);
  }
  int descriptor = -1;
  TC_TRY(tc_memory_file_create(data, size, &descriptor));
  return load_file(descriptor, out);
}

void tc_module_free(tc_module* module) {
  if (!module || !tc_release(&module->references)) return;
  tc_unmap_file(module->mapping);
  free(module->tensor_types);
  free(module->functions);
  free(module->updated_arguments);
  free(module->targets);
  free(module->parameters);
  free(module);
}

const void* tc_module_bytes(const tc_module* module, size_t* out_size) {
  *out_size = module->size;
  return module->bytes;
}

size_t tc_module_target_count(const tc_module* module) {
  return tc_module_record_count(module, TC_SECTION_TARGETS);
}

const tc_target_info* tc_module_target(const tc_module* module, size_t index) {
  return index < tc_module_target_count(module) ? &module->targets[index]
                                                : NULL;
}

size_t tc_module_parameter_count(const tc_module* module) {
  return tc_module_record_count(module, TC_SECTION_PARAMETERS);
}

const tc_parameter_info* tc_module_parameter(const tc_module* module,
                                             size_t index) {
  size_t count = tc_module_parameter_count(module);
  return index < count ? &module->parameters[index] : NULL;
}

size_t tc_module_function_count(const tc_module* module) {
  return module->function_count;
}

const tc_function* tc_module_function(const tc_module* module, size_t index) {
  return index < module->function_count ? &module->functions[index] : NULL;
}

tc_status tc_module_find_function(const tc_module* module, const char* name,
                                  const tc_function** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(module);
  TC_REQUIRE(name);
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
