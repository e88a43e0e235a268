// Takes named parameters from the files that were given at compile time.
#ifndef TC_LINK_PARAMETERS_H_
#define TC_LINK_PARAMETERS_H_

#include "core/parameter_files.h"
#include "ir/ops.h"

// Close the files even after an error.
bool open_parameters(const char* const* specs, size_t count, MlirLocation loc,
                     tc_parameter_files* out);
// If there are files, refuses a named parameter that they do not supply.
bool check_parameters(const tc_parameter_files* files, Op module);
// Of a dense_resource that has been checked. Null for a parameter that stays
// outside the module.
const char* resource_bytes(const tc_parameter_files* files, Attr resource);

#endif  // TC_LINK_PARAMETERS_H_
