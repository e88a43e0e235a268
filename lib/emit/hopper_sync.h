// How the warps of a Hopper kernel take their roles and wait for each other.
// Numbers here are of type i32.
#ifndef TC_EMIT_HOPPER_SYNC_H_
#define TC_EMIT_HOPPER_SYNC_H_

#include "emit/emitter.h"

enum { WARPGROUP_WARPS = 4, WARPGROUP_THREADS = 128, BARRIER_BYTES = 8 };

// These are in a form that ptxas knows to be the same across the warp, so what
// follows from them stays in uniform registers. The whole warp must arrive.
Value uniform_warp(Emitter* e);
Value warpgroup_number(Emitter* e);
// True in one lane, and always the same one. The whole warp must arrive.
Value elect_one(Builder* b);
// Lets set_register_count take effect, in a kernel that has a multiprocessor to
// itself. Each thread starts with 65536 / block_size, rounded down to 8.
void claim_all_registers(Emitter* e);
// For a whole warpgroup, first in its branch: a multiple of 8 from 24 to 256.
// The block's total may not exceed what it started with.
void set_register_count(Emitter* e, int count);

// Orders the shared memory accesses of a warp's lanes.
void warp_barrier(Builder* b);
// Among `threads` of the block, in whole warps; `number` is from 1 to 15.
void named_barrier(Builder* b, Value number, int threads);
void named_barrier_arrive(Builder* b, Value number, int threads);
// Goes between a thread's stores to shared memory and the barrier after which
// TMA or wgmma reads them.
void fence_async_proxy(Builder* b);

// An mbarrier is BARRIER_BYTES of shared memory. A phase ends once `arrivals`
// have come, and all the bytes that they announced.
void init_barrier(Builder* b, Value barrier, int64_t arrivals);
// For all threads, after the last init_barrier and before any other use.
void publish_barriers(Builder* b, int64_t cluster_size);
void arrive(Builder* b, Value barrier);
void arrive_expecting(Builder* b, Value barrier, int64_t bytes);
// At the same place in another block of the cluster, or in this one.
void arrive_in_block(Builder* b, Value barrier, Value rank);
// Until the last phase to have ended has this parity. Before the first, it
// is 1.
void wait_for_phase(Builder* b, Value barrier, Value parity);

// Buffers that one thread fills in turn, by TMA, and whole warps read. With a
// cluster, a stage is free once the readers of all its blocks have left it.
typedef struct {
  Value barriers;  // ring_bytes of shared memory
  int64_t stages;
  int64_t reading_warps;  // of each stage, in one block
  int64_t cluster_size;   // 0 or 1 where no block fills another's stages
} Ring;

// Each side has its own, which a loop carries as `values`.
typedef union {
  struct {
    Value stage, parity;
  };
  Value values[2];
} RingPlace;

static inline int64_t ring_bytes(int64_t stages) {
  return 2 * stages * BARRIER_BYTES;
}
// By one thread.
void init_ring(Builder* b, const Ring* ring);
RingPlace ring_start(Builder* b);
void ring_advance(Builder* b, const Ring* ring, RingPlace* place);
void ring_skip(Builder* b, const Ring* ring, RingPlace* place, Value count);

// The filler waits until the stage is free, and announces all the bytes that it
// will receive. Returns the barrier for their copies.
Value ring_acquire(Builder* b, const Ring* ring, RingPlace place,
                   int64_t bytes);
// The filler waits until all stages are free, as it must before it leaves a
// block that others still signal.
void ring_drain(Builder* b, const Ring* ring, RingPlace place);
// A reader waits until the stage is full.
void ring_wait(Builder* b, const Ring* ring, RingPlace place);
// A reading warp leaves the stage, unless `condition` is there and false.
void ring_release(Emitter* e, const Ring* ring, Value stage, Value condition);

#endif  // TC_EMIT_HOPPER_SYNC_H_
