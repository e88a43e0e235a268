#ifndef TC_COMPILE_H_
#define TC_COMPILE_H_

#include "diagnostics.h"

// Compiles the reporter's source on this thread, which needs a large stack. A
// NUL follows that source and the spec, and bytecode starts on a page.
tc_compile_result compile_program(const tc_compile_options* options,
                                  Reporter* reporter, tc_sink output);

#endif  // TC_COMPILE_H_
