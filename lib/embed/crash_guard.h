// Abandons work in which MLIR or LLVM has crashed, so that the process goes on.
#ifndef TC_EMBED_CRASH_GUARD_H_
#define TC_EMBED_CRASH_GUARD_H_

#include "mlir-c/IR.h"

// Takes a Crash's reason.
#define CRASH_MESSAGE "the compiler failed on this input (%s); please report it"

typedef struct {
  char reason[256];
} Crash;

// Between these, which nest and overlap, tc handles the process's fatal signals
// and LLVM's fatal errors. Those of unguarded threads take their usual course.
void begin_catching_crashes(void);
void end_catching_crashes(void);

// False where a crash of `body` on this thread was caught. Nothing is unwound,
// so what it had allocated or was changing must be left alone.
bool run_guarded(void (*body)(void* data), void* data, Crash* crash);

// MLIR would verify functions on threads that no guard covers.
bool verify_on_this_thread(MlirOperation op);

#endif  // TC_EMBED_CRASH_GUARD_H_
