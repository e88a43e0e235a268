// The named parameters that a caller gives from its own memory.
#ifndef TC_RUNTIME_CORE_MEMORY_PARAMETERS_H_
#define TC_RUNTIME_CORE_MEMORY_PARAMETERS_H_

#include "tc/runtime.h"

// Comes first, and refuses any that is malformed, used or not.
tc_status tc_memory_parameters_check(const tc_prepare_options* options);

// Leaves `*out` NULL where none has the name.
tc_status tc_memory_parameters_find(const tc_prepare_options* options,
                                    const char* scope, const char* key,
                                    const tc_tensor_type* type,
                                    const tc_parameter** out);

#endif  // TC_RUNTIME_CORE_MEMORY_PARAMETERS_H_
