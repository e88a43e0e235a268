// Cooperative threads for x86-64. swapcontext makes a system call on each
// switch, which would dominate a simulation.
#ifndef TC_RUNTIME_SIM_FIBER_H_
#define TC_RUNTIME_SIM_FIBER_H_

#include <stdbool.h>

// A zeroed fiber has no stack, and can stand for the OS thread itself.
typedef struct {
  void* stack_pointer;
  char* stack;
} sim_fiber;

// Makes the next switch to `fiber` call `entry`, which must not return.
// Returns false if there is no memory for a stack.
bool sim_fiber_start(sim_fiber* fiber, void (*entry)(void* argument));

// Suspends the caller as `from` and resumes `to`. If `to` has yet to run, its
// entry receives `argument`.
void sim_fiber_switch(sim_fiber* from, sim_fiber* to, void* argument);

void sim_fiber_destroy(sim_fiber* fiber);

#endif  // TC_RUNTIME_SIM_FIBER_H_
