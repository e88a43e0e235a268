#ifndef TC_STEER_FILES_H_
#define TC_STEER_FILES_H_

#include "ir/ops.h"

// Appends all of a regular file that the user named. False after an error.
bool read_named_file(const char* path, MlirLocation loc, Text* out);

#endif  // TC_STEER_FILES_H_
