// Capturing a stream's launches, and running them again. Callers hold the
// driver's lock.
//
// A graph holds kernels alone. Anything else on a capturing stream is an error
// that spoils the capture, and so is allocating or waiting on its thread.
#ifndef TC_RUNTIME_SIM_GRAPHS_H_
#define TC_RUNTIME_SIM_GRAPHS_H_

#include "launch.h"
#include "streams.h"

// Copies the launch, with its parameters' values, into the stream's capture.
sim_status sim_capture_launch(sim_stream* stream, const sim_launch* launch);

// These two spoil a capture and fail: the stream's, and any of this thread's.
sim_status sim_capture_refuse(sim_stream* stream, const char* what);
sim_status sim_check_not_capturing(const char* what);

#endif  // TC_RUNTIME_SIM_GRAPHS_H_
