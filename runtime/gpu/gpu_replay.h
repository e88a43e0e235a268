// Runs the launches that a function repeats from call to call as graphs.
//
// The host code still runs in every call, and a graph stands in only for
// commands whose every word is as it was captured. So nothing here needs to
// know about buffers, state, shapes or branches.
#ifndef TC_RUNTIME_GPU_GPU_REPLAY_H_
#define TC_RUNTIME_GPU_GPU_REPLAY_H_

#include "gpu/gpu_recording.h"

// What one context has learnt about one function's calls. All of these need the
// device to be current, and the stream to be done with the graphs.
typedef struct tc_gpu_replay tc_gpu_replay;

// Submits all of a call's commands. `*replay` starts as NULL.
tc_status tc_gpu_replay_call(tc_gpu_replay** replay, tc_gpu_launcher* launcher,
                             const tc_gpu_recording* call);
void tc_gpu_replay_free(tc_gpu_replay* replay, const tc_gpu* gpu);

#endif  // TC_RUNTIME_GPU_GPU_REPLAY_H_
