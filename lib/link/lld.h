// Runs lld in this process, with no file on any disk.
#ifndef TC_LINK_LLD_H_
#define TC_LINK_LLD_H_

#include "ir/ops.h"

typedef struct {
  const Text* objects;
  int object_count;
  const Text* archive;     // searched for what the objects lack; may be NULL
  const char* flag;        // may be NULL
  bool has_users_objects;  // which may be damaged
} LinkInputs;

// Appends a shared object to `out`. False after an error.
bool link_shared_object(LinkInputs inputs, MlirLocation loc, Text* out);

#endif  // TC_LINK_LLD_H_
