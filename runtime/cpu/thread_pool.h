// Runs the tasks of a launch on several threads, the caller's among them.
#ifndef TC_RUNTIME_CPU_THREAD_POOL_H_
#define TC_RUNTIME_CPU_THREAD_POOL_H_

#include <stddef.h>

#include "tc/host_abi.h"
#include "tc/status.h"

typedef struct tc_thread_pool tc_thread_pool;

typedef struct {
  tc_cpu_kernel_fn kernel;
  const uint64_t* arguments;
  uint32_t* error_word;
  char* scratch;  // the caller's; each further thread's is a stride further on
  size_t scratch_stride;
} tc_cpu_job;

// `thread_count` is at least 1, and counts the thread that will launch.
// `processor_count` is how many threads of the process can run at once.
tc_status tc_thread_pool_create(size_t thread_count, size_t processor_count,
                                tc_thread_pool** out);
void tc_thread_pool_free(tc_thread_pool* pool);

// Between these two, workers wait for the next launch without a system call,
// if there are processors enough. Several callers may be in a call at once.
void tc_thread_pool_begin_call(tc_thread_pool* pool);
void tc_thread_pool_end_call(tc_thread_pool* pool);

// Returns once every task has run. Any thread may call it; one that finds the
// pool busy works alone until it comes free.
void tc_thread_pool_run(tc_thread_pool* pool, const tc_cpu_job* job,
                        uint32_t task_count);

#endif  // TC_RUNTIME_CPU_THREAD_POOL_H_
