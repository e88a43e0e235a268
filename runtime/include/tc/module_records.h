// A module's tables as module_format.h lays them out, for tools that describe
// modules. Opening the module has checked every index and string in them.
#ifndef TC_MODULE_RECORDS_H_
#define TC_MODULE_RECORDS_H_

#include "tc/module_format.h"
#include "tc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// `kind` is one that holds records: TC_SECTION_TENSORS to TC_SECTION_EDGES, or
// TC_SECTION_UPDATES to TC_SECTION_SITES.
TC_API size_t tc_module_record_count(const tc_module* module,
                                     tc_section_kind kind);

// Each of these belongs to the module, and is NULL past the end of its table.
TC_API const void* tc_module_record(const tc_module* module,
                                    tc_section_kind kind, size_t index);
TC_API const tc_file_section* tc_module_section(const tc_module* module,
                                                size_t index);
TC_API const tc_tensor_type* tc_module_tensor_type(const tc_module* module,
                                                   size_t index);
TC_API const char* tc_module_string(const tc_module* module,
                                    tc_file_string offset);

#ifdef __cplusplus
}
#endif

#endif  // TC_MODULE_RECORDS_H_
