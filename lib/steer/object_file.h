// Looks into the ELF file of a user's kernel, which may hold anything.
#ifndef TC_STEER_OBJECT_FILE_H_
#define TC_STEER_OBJECT_FILE_H_

#include "target/target.h"

// Whether it is the kind of file that the target's driver loads, for that
// architecture. Appends what it is: "a cubin for sm_80".
bool object_suits(const Text* file, const Target* target, Text* description);

// Whether it defines a global function of this name. Appends the names of the
// first few that it has.
bool object_has_function(const Text* file, const char* name, Text* names);

#endif  // TC_STEER_OBJECT_FILE_H_
