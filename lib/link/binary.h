// From machine code to what a driver loads: lld for shared objects and hsaco
// files, and the CUDA Toolkit's ptxas for cubins.
#ifndef TC_LINK_BINARY_H_
#define TC_LINK_BINARY_H_

#include "link/codegen.h"
#include "link/lld.h"

typedef struct {
  Text code;  // an object for a CPU; for a GPU, ready to load
  Text ptx;
  // As the GPU's assembler reports them, for a unit's first kernel.
  int64_t registers, spill_bytes;
} Binary;

void free_binary(Binary* binary);

// These return false after an error.
bool build_binary(Unit* unit, Binary* out);
// A host shared object, which may call libc and libm.
bool link_host_objects(const Architecture* host, LinkInputs inputs,
                       MlirLocation loc, Text* out);

#endif  // TC_LINK_BINARY_H_
