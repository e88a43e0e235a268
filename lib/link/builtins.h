// What LLVM leaves to a compiler's own library: division and conversions of
// 128-bit integers, and on x86-64 conversions of 16-bit floats. An installed tc
// reads no such library from disk.
#ifndef TC_LINK_BUILTINS_H_
#define TC_LINK_BUILTINS_H_

#include "ir/support.h"
#include "llvm-c/Core.h"

// The bytes of compiler-rt's archive for x86-64, which are not to be freed.
Text x86_64_builtins(void);

// For other architectures: rewrites optimized code so that it needs none.
void avoid_builtins(LLVMModuleRef module);

#endif  // TC_LINK_BUILTINS_H_
