// Finds a kernel's main loops, whose bank conflicts the simulator counts apart.
#ifndef TC_LIB_LINK_SIMULATOR_LOOPS_H_
#define TC_LIB_LINK_SIMULATOR_LOOPS_H_

#include <llvm-c/Types.h>

#include "ir/support.h"

typedef enum { ORDINARY_SITE, MATRIX_SITE, BARRIER_SITE } SiteKind;

// A call to the simulator.
typedef struct {
  LLVMBasicBlockRef block;
  SiteKind kind;
} Site;

// Appends a byte for each site: whether it lies in a main loop. That is the
// innermost loop around a matrix instruction that also has a barrier, or the
// innermost of all if none has.
void tc_mark_main_loops(LLVMValueRef function, const Site* sites, int count,
                        Text* marks);

#endif  // TC_LIB_LINK_SIMULATOR_LOOPS_H_
