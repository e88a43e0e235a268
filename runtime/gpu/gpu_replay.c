#include "gpu/gpu_replay.h"

#include <stdlib.h>
#include <string.h>

// A lone kernel starts no sooner from a graph.
enum { SHORTEST_GRAPH = 2, FIRST_PATIENCE = 8 };

typedef struct {
  bool varies;  // its words have changed between calls, so it stays outside
  tc_gpu_executable graph;  // of the entries from this one up to `graph_end`
  size_t graph_end;
} step;

struct tc_gpu_replay {
  tc_gpu_recording last;
  step* steps;  // one for each of its entries
  size_t step_capacity;
  bool is_captured;
  // After `patience` equal calls in a row, what once varied is trusted again.
  uint64_t equal_calls, patience;
};

static void drop_graphs(tc_gpu_replay* replay, const tc_gpu* gpu) {
  for (size_t i = 0; i < replay->last.count; i++) {
    step* at = &replay->steps[i];
    if (at->graph) gpu->api.GraphExecDestroy(at->graph);
    at->graph = NULL;
  }
  replay->is_captured = false;
}

void tc_gpu_replay_free(tc_gpu_replay* replay, const tc_gpu* gpu) {
  if (!replay) return;
  drop_graphs(replay, gpu);
  tc_gpu_recording_free(&replay->last);
  free(replay->steps);
  free(replay);
}

static bool has_same_commands(const tc_gpu_recording* x,
                              const tc_gpu_recording* y) {
  if (x->count != y->count) return false;
  for (size_t i = 0; i < x->count; i++) {
    tc_gpu_command left = x->entries[i].command;
    tc_gpu_command right = y->entries[i].command;
    if (left.kind != right.kind || left.kernel != right.kernel) return false;
  }
  return true;
}

static tc_status start_over(tc_gpu_replay* replay, const tc_gpu* gpu,
                            const tc_gpu_recording* call) {
  drop_graphs(replay, gpu);
  tc_gpu_recording_clear(&replay->last);
  if (call->count > replay->step_capacity) {
    step* steps = realloc(replay->steps, call->count * sizeof(step));
    if (!steps) return tc_out_of_memory();
    replay->steps = steps;
    replay->step_capacity = call->count;
  }
  for (size_t i = 0; i < call->count; i++) replay->steps[i] = (step){0};
  replay->equal_calls = 0;
  return tc_gpu_recording_copy(&replay->last, call);
}

// Takes over the call's words. True if one changed that had not before.
static bool note_changes(tc_gpu_replay* replay, const tc_gpu_recording* call) {
  bool is_news = false;
  replay->equal_calls++;
  for (size_t i = 0; i < call->count; i++) {
    const tc_gpu_entry* entry = &call->entries[i];
    uint64_t* old = replay->last.words + entry->first_word;
    const uint64_t* words = call->words + entry->first_word;
    size_t bytes = entry->word_count * sizeof *words;
    if (!memcmp(old, words, bytes)) continue;
    memcpy(old, words, bytes);
    replay->equal_calls = 0;
    is_news |= !replay->steps[i].varies;
    replay->steps[i].varies = true;
  }
  return is_news;
}

// True if anything had varied. Patience grows, so that a caller who changes
// buffers now and then does not pay for a capture each time.
static bool forgive_changes(tc_gpu_replay* replay) {
  bool had_any = false;
  for (size_t i = 0; i < replay->last.count; i++) {
    had_any |= replay->steps[i].varies;
    replay->steps[i].varies = false;
  }
  if (had_any) replay->patience *= 2;
  return had_any;
}

// NULL where the driver refuses, as when another library waits for the whole
// device meanwhile. Nothing has run then, and the launches go one by one.
static tc_gpu_executable capture(tc_gpu_launcher* launcher,
                                 const tc_gpu_recording* call, size_t first,
                                 size_t end) {
  const tc_gpu_api* api = &launcher->gpu->api;
  if (api->StreamBeginCapture(launcher->stream, TC_GPU_CAPTURE_THREAD_LOCAL)) {
    return NULL;
  }
  tc_status refusal = tc_gpu_submit_entries(launcher, call, first, end);
  tc_gpu_graph graph = NULL;
  tc_gpu_executable executable = NULL;
  if (api->StreamEndCapture(launcher->stream, &graph) == TC_GPU_SUCCESS) {
    if (refusal || api->GraphInstantiateWithFlags(&executable, graph, 0)) {
      executable = NULL;
    }
    api->GraphDestroy(graph);
  }
  tc_status_free(refusal);
  return executable;
}

// Graphs hold only kernels. To a driver a kernel's addresses are mere numbers,
// but a copy's name allocations, which may since have been freed and made anew.
static void capture_steady_runs(tc_gpu_replay* replay,
                                const tc_gpu_launcher* original) {
  replay->is_captured = true;
  // The call's stream may be one that cannot capture, or that other threads
  // put work on.
  tc_gpu_launcher aside = *original;
  const tc_gpu_api* api = &aside.gpu->api;
  if (api->StreamCreate(&aside.stream, TC_GPU_STREAM_NON_BLOCKING)) return;
  const tc_gpu_recording* call = &replay->last;
  size_t first = 0;
  for (size_t end = 0; end <= call->count; end++) {
    if (end < call->count && !replay->steps[end].varies &&
        call->entries[end].command.kind == TC_GPU_LAUNCH) {
      continue;
    }
    if (end - first >= SHORTEST_GRAPH) {
      replay->steps[first].graph = capture(&aside, call, first, end);
      replay->steps[first].graph_end = end;
    }
    first = end + 1;
  }
  api->StreamDestroy(aside.stream);
}

static tc_status submit_steps(const tc_gpu_replay* replay,
                              tc_gpu_launcher* launcher) {
  for (size_t i = 0; i < replay->last.count;) {
    const step* at = &replay->steps[i];
    TC_TRY(at->graph
               ? GPU_CALL(launcher->gpu, "launching a graph",
                          GraphLaunch(at->graph, launcher->stream))
               : tc_gpu_submit_entries(launcher, &replay->last, i, i + 1));
    i = at->graph ? at->graph_end : i + 1;
  }
  return NULL;
}

static tc_status learn(tc_gpu_replay* replay, tc_gpu_launcher* launcher,
                       const tc_gpu_recording* call) {
  if (!has_same_commands(&replay->last, call)) {
    return start_over(replay, launcher->gpu, call);
  }
  if (note_changes(replay, call)) {
    drop_graphs(replay, launcher->gpu);
    return NULL;
  }
  if (replay->equal_calls == replay->patience && forgive_changes(replay)) {
    drop_graphs(replay, launcher->gpu);
  }
  if (!replay->is_captured) capture_steady_runs(replay, launcher);
  return NULL;
}

tc_status tc_gpu_replay_call(tc_gpu_replay** replay, tc_gpu_launcher* launcher,
                             const tc_gpu_recording* call) {
  if (call->count < SHORTEST_GRAPH) {
    return tc_gpu_submit_entries(launcher, call, 0, call->count);
  }
  if (!*replay) {
    *replay = calloc(1, sizeof **replay);
    if (!*replay) return tc_out_of_memory();
    (*replay)->patience = FIRST_PATIENCE;
  }
  TC_TRY(learn(*replay, launcher, call));
  return submit_steps(*replay, launcher);
}
