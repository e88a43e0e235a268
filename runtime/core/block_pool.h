// A context's device memory for tensors whose size or lifetime is known only
// at run time. Blocks are counted references, and are kept for reuse.
#ifndef TC_RUNTIME_CORE_BLOCK_POOL_H_
#define TC_RUNTIME_CORE_BLOCK_POOL_H_

#include "core/regions.h"

typedef struct tc_block {
  struct tc_block* next;
  tc_allocation memory;
  tc_piece piece;  // all zero unless the memory is part of a region
  int64_t references;
  int64_t abandoned;   // of those, how many will never read it again
  uint64_t last_call;  // in which it was used
  bool is_lent;        // the caller's buffer, which is never reused or freed
} tc_block;

typedef struct {
  const tc_heap* heap;
  tc_queue* queue;
  tc_block* live;  // newest first, as is `idle`
  tc_block* idle;
  tc_block* spare;  // without memory, for pieces of regions
  tc_region* regions;
  // The buffers that this call writes. The pool's owner sets these.
  tc_block* lent;
  size_t lent_count;
  uint64_t call_number;
} tc_block_pool;

// The block has one reference.
tc_status tc_block_pool_allocate(tc_block_pool* pool, size_t size,
                                 tc_block** out);
// NULL for memory that is neither a live block nor a lent one.
tc_block* tc_block_pool_find(const tc_block_pool* pool,
                             tc_device_address address);
void tc_block_pool_release(tc_block_pool* pool, tc_block* block);

// Between calls: the first forgets every reference, the caller then counts
// again those that last, and the second takes back the other blocks.
void tc_block_pool_forget_references(tc_block_pool* pool);
void tc_block_pool_collect(tc_block_pool* pool);

size_t tc_block_pool_bytes(const tc_block_pool* pool);

// No queued work may still use the memory.
void tc_block_pool_clear(tc_block_pool* pool);

#endif  // TC_RUNTIME_CORE_BLOCK_POOL_H_
