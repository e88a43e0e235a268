// Streams, and the order of the work on them. Callers hold the driver's lock.
//
// Kernels run when they are launched. A copy from or to pinned memory is put
// off until something waits for it, so that a missing wait gives wrong data.
#ifndef TC_RUNTIME_SIM_STREAMS_H_
#define TC_RUNTIME_SIM_STREAMS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "status.h"

typedef struct sim_graph sim_graph;
typedef struct sim_event sim_event;

typedef struct sim_stream {
  sim_graph* capture;  // NULL unless it is capturing
} sim_stream;

// Takes the lock, even on failure, and checks that a context is current.
sim_status sim_enter(void);
sim_status sim_leave(sim_status status);

// Readies a stream, which may be NULL, for work that cannot be captured: runs
// its pending copies. `what` names the work in an error.
sim_status sim_stream_catch_up(sim_stream* stream, const char* what);
// Fails if a pending copy would touch the device allocation at `address`.
sim_status sim_check_no_copy_uses(uint64_t address);

#endif  // TC_RUNTIME_SIM_STREAMS_H_
