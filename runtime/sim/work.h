// The work that streams have put off. It runs only when something waits for it,
// so that a missing wait gives wrong data. Callers hold their driver's lock.
#ifndef TC_RUNTIME_SIM_WORK_H_
#define TC_RUNTIME_SIM_WORK_H_

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A stream's work up to some moment. The stream is only compared, since it may
// have been destroyed. Zeroed, it is no work.
typedef struct {
  const void* stream;
  uint64_t last;
} sim_mark;

// Does whichever of these are set.
typedef struct {
  bool is_pause;  // nothing passes it until the stream is resumed
  sim_mark after;
  // A copy, or without `from` a fill.
  void* to;
  const void* from;
  unsigned char value;
  size_t size;
  // Returns an error number. `data` is from malloc, and freed afterwards.
  int (*run)(void* data);
  void* data;
} sim_work;

// What stands for the stream with this handle: the legacy one has two handles,
// and the per-thread one's means another on each thread.
const void* sim_work_stream(const void* handle);
bool sim_is_implicit_stream(const void* handle);

// All the stream's work so far.
sim_mark sim_work_mark(const void* handle);
// False without memory.
bool sim_work_put_off(const void* handle, sim_work work);
// Whether any work that is put off copies from or to these bytes.
bool sim_work_uses(const void* data, size_t size);

// Runs the marked work, and what that waits for. False if it came to a pause.
// `*error` gets the first error, unless it holds one.
bool sim_work_run(sim_mark mark, int* error);
// The same, but it sleeps through pauses, without the lock. Returns the error.
int sim_work_wait(sim_mark mark, pthread_mutex_t* lock);
void sim_work_resume(const void* handle);

#endif  // TC_RUNTIME_SIM_WORK_H_
