// Streams, and the order of the work on them. Callers hold the driver's lock.
//
// Copies and fills are put off until something waits for them. A kernel runs
// when it is launched, unless it follows a pause.
#ifndef TC_RUNTIME_SIM_STREAMS_H_
#define TC_RUNTIME_SIM_STREAMS_H_

#include "launch.h"
#include "work.h"

typedef struct sim_graph sim_graph;
typedef struct sim_event sim_event;

typedef struct sim_stream {
  sim_graph* capture;  // NULL unless it is capturing
} sim_stream;

// Takes the lock, even on failure, and checks that a context is current.
sim_status sim_enter(void);
sim_status sim_leave(sim_status status);
// Lets go of the lock while a pause keeps it waiting.
sim_status sim_wait_for(sim_mark mark);

static inline bool sim_is_capturing(const sim_stream* stream) {
  return stream && !sim_is_implicit_stream(stream) && stream->capture;
}

// Runs the launch after the stream's earlier work, or else puts it off.
sim_status sim_stream_launch(sim_stream* stream, const sim_launch* launch);
// Fails if a pending copy would touch the device allocation at `address`.
sim_status sim_check_no_copy_uses(uint64_t address);

#endif  // TC_RUNTIME_SIM_STREAMS_H_
