#include "graphs.h"

#include <stdlib.h>

#include "driver.h"

enum { CAPTURE_THREAD_LOCAL = 1 };

typedef struct node {
  struct node* next;
  sim_launch* launch;
} node;

// An executable graph is another reference to the captured one.
struct sim_graph {
  node* first;
  node** end;
  int references;
  bool is_spoilt;
};

struct sim_executable {
  sim_graph* graph;
};

static _Thread_local sim_stream* capturing_stream;
static uint64_t captured_count, replayed_count;

static sim_status out_of_memory(void) {
  return sim_fail(SIM_OUT_OF_MEMORY, "out of memory");
}

static void release(sim_graph* graph) {
  if (--graph->references > 0) return;
  while (graph->first) {
    node* next = graph->first->next;
    free(graph->first->launch);
    free(graph->first);
    graph->first = next;
  }
  free(graph);
}

sim_status sim_capture_refuse(sim_stream* stream, const char* what) {
  stream->capture->is_spoilt = true;
  return sim_fail(SIM_CAPTURE_UNSUPPORTED, "%s is not allowed during a capture",
                  what);
}

sim_status sim_check_not_capturing(const char* what) {
  return capturing_stream ? sim_capture_refuse(capturing_stream, what)
                          : SIM_SUCCESS;
}

static sim_status spoilt(void) {
  return sim_fail(SIM_CAPTURE_INVALIDATED, "an error has spoilt the capture");
}

sim_status sim_capture_launch(sim_stream* stream, const sim_launch* launch) {
  sim_graph* graph = stream->capture;
  if (graph->is_spoilt) return spoilt();
  node* added = calloc(1, sizeof *added);
  sim_status status =
      added ? sim_launch_copy(launch, &added->launch) : out_of_memory();
  if (status != SIM_SUCCESS) {
    free(added);
    graph->is_spoilt = true;
    return status;
  }
  captured_count++;
  *graph->end = added;
  graph->end = &added->next;
  return SIM_SUCCESS;
}

static sim_status begin_capture(sim_stream* stream, int mode) {
  if (sim_is_implicit_stream(stream)) {
    return sim_fail(SIM_CAPTURE_UNSUPPORTED,
                    "only a created stream can capture");
  }
  if (mode != CAPTURE_THREAD_LOCAL) {
    return sim_fail(SIM_INVALID_VALUE,
                    "the simulator captures only in thread-local mode");
  }
  if (stream->capture || capturing_stream) {
    return sim_fail(SIM_ILLEGAL_STATE, "a capture has already begun");
  }
  sim_graph* graph = calloc(1, sizeof *graph);
  if (!graph) return out_of_memory();
  graph->end = &graph->first;
  graph->references = 1;
  stream->capture = graph;
  capturing_stream = stream;
  return SIM_SUCCESS;
}

sim_status tcsimStreamBeginCapture(sim_stream* stream, int mode) {
  sim_status status = sim_enter();
  return sim_leave(status == SIM_SUCCESS ? begin_capture(stream, mode)
                                         : status);
}

static sim_status end_capture(sim_stream* stream, sim_graph** out) {
  if (!sim_is_capturing(stream)) {
    return sim_fail(SIM_ILLEGAL_STATE, "the stream is not capturing");
  }
  if (stream != capturing_stream) {
    return sim_fail(SIM_CAPTURE_WRONG_THREAD,
                    "another thread began the capture");
  }
  sim_graph* graph = stream->capture;
  stream->capture = NULL;
  capturing_stream = NULL;
  if (graph->is_spoilt) {
    release(graph);
    return spoilt();
  }
  *out = graph;
  return SIM_SUCCESS;
}

sim_status tcsimStreamEndCapture(sim_stream* stream, sim_graph** graph) {
  *graph = NULL;
  sim_status status = sim_enter();
  return sim_leave(status == SIM_SUCCESS ? end_capture(stream, graph) : status);
}

sim_status tcsimStreamIsCapturing(sim_stream* stream, int* capture_status) {
  sim_status status = sim_enter();
  *capture_status =
      sim_is_capturing(stream) ? 1 + stream->capture->is_spoilt : 0;
  return sim_leave(status);
}

// Takes the lock, even on failure.
static sim_status enter_with(const void* graph) {
  sim_status status = sim_enter();
  if (status != SIM_SUCCESS || graph) return status;
  return sim_fail(SIM_INVALID_VALUE, "the graph is null");
}

sim_status tcsimGraphInstantiateWithFlags(sim_executable** executable,
                                          sim_graph* graph,
                                          unsigned long long flags) {
  (void)flags;
  sim_status status = enter_with(graph);
  if (status != SIM_SUCCESS) return sim_leave(status);
  *executable = malloc(sizeof **executable);
  if (!*executable) return sim_leave(out_of_memory());
  (*executable)->graph = graph;
  graph->references++;
  return sim_leave(SIM_SUCCESS);
}

sim_status tcsimGraphLaunch(sim_executable* executable, sim_stream* stream) {
  sim_status status = enter_with(executable);
  if (status != SIM_SUCCESS) return sim_leave(status);
  if (sim_is_capturing(stream)) {
    status = sim_capture_refuse(stream, "launching a graph");
  }
  for (const node* next = executable->graph->first;
       next && status == SIM_SUCCESS; next = next->next) {
    replayed_count++;
    status = sim_stream_launch(stream, next->launch);
  }
  return sim_leave(status);
}

sim_status tcsimGraphCounts(uint64_t* captured, uint64_t* replayed) {
  sim_status status = sim_enter();
  *captured = captured_count;
  *replayed = replayed_count;
  return sim_leave(status);
}

sim_status tcsimGraphDestroy(sim_graph* graph) {
  sim_status status = enter_with(graph);
  if (status == SIM_SUCCESS) release(graph);
  return sim_leave(status);
}

sim_status tcsimGraphExecDestroy(sim_executable* executable) {
  sim_status status = enter_with(executable);
  if (status != SIM_SUCCESS) return sim_leave(status);
  release(executable->graph);
  free(executable);
  return sim_leave(SIM_SUCCESS);
}
