#ifndef TC_RUNTIME_CORE_CONTEXT_H_
#define TC_RUNTIME_CORE_CONTEXT_H_

#include "core/operands.h"
#include "core/turns.h"

struct tc_context {
  // Released under tc_lock, so that the context outlasts a worker that has let
  // go of it but has yet to pass the turn.
  tc_references references;
  tc_turns turns;

  // The rest is for whoever has the turn.
  tc_host_call call;
  tc_operands operands;
};

// For its last owner.
void tc_context_destroy(tc_context* context);

// The two halves of tc_context_call. The second needs the turn.
tc_status tc_context_check_call(const tc_context* context,
                                const tc_function* function,
                                size_t argument_count, size_t result_count);
tc_status tc_context_run(tc_context* context, const tc_function* function,
                         tc_buffer* const* arguments, tc_buffer** results);

#endif  // TC_RUNTIME_CORE_CONTEXT_H_
