#ifndef TC_RUNTIME_CORE_CONTEXT_H_
#define TC_RUNTIME_CORE_CONTEXT_H_

#include "core/operands.h"
#include "core/turns.h"

struct tc_context {
  // Released under tc_lock, so that the context outlasts a worker that has let
  // go of it but has yet to pass the turn.
  tc_references references;
  tc_turns turns;
  tc_turns completions;  // of the calls that are enqueued
  void* own_stream;      // NULL on the CPU
  _Atomic(void*) stream;
  // Set for good once the caller has given a stream, asked for one or enqueued.
  // Until then, the only work on its stream is that of the call that is
  // running.
  atomic_bool shares_streams;
  atomic_size_t working_bytes;  // as the last call left them

  // The rest is for whoever has the turn.
  tc_host_call call;
  tc_operands operands;
  size_t staging_bytes;
};

// For its last owner.
void tc_context_destroy(tc_context* context);

// The steps of tc_context_call. All but the first need the turn.
tc_status tc_context_check_call(const tc_context* context,
                                const tc_function* function,
                                tc_buffer* const* arguments,
                                size_t argument_count,
                                tc_buffer* const* results, size_t result_count);
// Where it shares streams. `after` may be NULL.
tc_status tc_context_begin_on(tc_context* context, void* stream,
                              tc_marker* after);
tc_status tc_context_run(tc_context* context, const tc_function* function,
                         tc_buffer* const* arguments, tc_buffer** results);

#endif  // TC_RUNTIME_CORE_CONTEXT_H_
