// A mapped .tcm file.
#ifndef TC_RUNTIME_CORE_MODULE_H_
#define TC_RUNTIME_CORE_MODULE_H_

#include "core/mapped_file.h"
#include "core/references.h"
#include "tc/module_records.h"

enum { TC_SECTION_KIND_END = TC_SECTION_SITES + 1 };

struct tc_module {
  tc_references references;
  const char* bytes;  // the whole file
  size_t size;
  tc_mapped_file mapping;  // the same, unless they are the caller's
  const tc_file_section* sections;
  size_t section_count;
  // Zeroed for a kind that is missing, and for code.
  tc_file_section section_of_kind[TC_SECTION_KIND_END];
  tc_tensor_type* tensor_types;
  tc_function* functions;
  size_t function_count;
  size_t* updated_arguments;  // of all the functions
  tc_target_info* targets;
  tc_parameter_info* parameters;
};

// Given `bytes` and `size`, checks the whole file and finds its sections.
tc_status tc_module_validate(tc_module* module);

tc_tensor_type tc_tensor_type_from_record(const tc_file_tensor* record);
// With 0 for each dynamic extent.
tc_tensor_type tc_tensor_type_at_its_emptiest(const tc_tensor_type* declared);

const char* tc_module_section_bytes(const tc_module* module, size_t index);
const char* tc_module_weight_bytes(const tc_module* module,
                                   const tc_file_weight* weight);

#endif  // TC_RUNTIME_CORE_MODULE_H_
