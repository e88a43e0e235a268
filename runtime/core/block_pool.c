#include "core/block_pool.h"

#include <stdlib.h>

#include "core/failure.h"

enum {
  SMALLEST_BLOCK = 256,
  SIZES_PER_DOUBLING = 4,
  CALLS_TO_KEEP = 16,
  SMALLEST_PIECE = 1 << 20
};

// Sizes grow geometrically, so that however shapes vary the idle blocks stay
// within a constant factor of the largest demand.
static size_t block_size(size_t size) {
  size_t step = SMALLEST_BLOCK;
  while (size / step >= (size_t)2 * SIZES_PER_DOUBLING) step *= 2;
  return size ? (size + step - 1) / step * step : step;
}

static tc_block* unlink_block(tc_block** link) {
  tc_block* block = *link;
  *link = block->next;
  return block;
}

static void push_block(tc_block** list, tc_block* block) {
  block->next = *list;
  *list = block;
}

static void free_block(const tc_block_pool* pool, tc_block* block) {
  if (block->piece.region) {
    tc_regions_give_back(&block->piece);
  } else {
    tc_heap_release(pool->heap, &block->memory);
  }
  free(block);
}

// Frees the idle blocks that none of the last `age` calls has used.
static tc_status trim(tc_block_pool* pool, uint64_t age) {
  for (tc_block** link = &pool->idle; *link;) {
    if (pool->call_number - (*link)->last_call < age) {
      link = &(*link)->next;
      continue;
    }
    TC_TRY(tc_device_wait(pool->heap->device, pool->queue));
    free_block(pool, unlink_block(link));
  }
  return NULL;
}

static tc_status free_all_idle(tc_block_pool* pool) {
  tc_regions_free_empty(&pool->regions, pool->heap);
  return trim(pool, 0);
}

static tc_status allocate_memory(tc_block_pool* pool, size_t size,
                                 tc_allocation* out) {
  TC_TRY(trim(pool, tc_device_wants_exact_sizes(pool->heap->device)
                        ? 0
                        : CALLS_TO_KEEP));
  tc_status status = tc_heap_allocate(pool->heap, size, out);
  if (!status) return NULL;
  tc_status_free(status);
  TC_TRY(free_all_idle(pool));
  return tc_heap_allocate(pool->heap, size, out);
}

static tc_block* take_idle(tc_block_pool* pool, size_t size) {
  for (tc_block** link = &pool->idle; *link; link = &(*link)->next) {
    if ((*link)->memory.size == size) return unlink_block(link);
  }
  return NULL;
}

static void make_live(tc_block_pool* pool, tc_block* block) {
  block->references = 1;
  push_block(&pool->live, block);
}

// This and take_piece put a block at the head of the live ones.
static tc_status take_whole(tc_block_pool* pool, size_t size) {
  tc_block* block = NULL;
  if (!tc_device_wants_exact_sizes(pool->heap->device)) {
    size = block_size(size);
    block = take_idle(pool, size);
  }
  if (!block) {
    block = calloc(1, sizeof *block);
    if (!block) return tc_out_of_memory();
    tc_status status = allocate_memory(pool, size, &block->memory);
    if (status) {
      free(block);
      return status;
    }
  }
  make_live(pool, block);
  return NULL;
}

static tc_status add_region(tc_block_pool* pool, size_t size) {
  TC_TRY(trim(pool, CALLS_TO_KEEP));
  tc_status status = tc_regions_add(&pool->regions, pool->heap, size);
  if (!status) return NULL;
  tc_status_free(status);
  TC_TRY(free_all_idle(pool));
  return tc_regions_add(&pool->regions, pool->heap, size);
}

static tc_status take_piece(tc_block_pool* pool, size_t size) {
  if (!pool->spare) pool->spare = calloc(1, sizeof *pool->spare);
  if (!pool->spare) return tc_out_of_memory();
  tc_piece* piece = &pool->spare->piece;
  tc_device_address address = tc_regions_cut(pool->regions, size, piece);
  if (!address) {
    TC_TRY(add_region(pool, size));
    address = tc_regions_cut(pool->regions, size, piece);
  }
  pool->spare->memory = (tc_allocation){address, size};
  make_live(pool, unlink_block(&pool->spare));
  return NULL;
}

tc_status tc_block_pool_allocate(tc_block_pool* pool, size_t size,
                                 tc_block** out) {
  bool is_piece = tc_heap_is_paged(pool->heap) && size >= SMALLEST_PIECE;
  TC_TRY(is_piece ? take_piece(pool, size) : take_whole(pool, size));
  *out = pool->live;
  return NULL;
}

tc_block* tc_block_pool_find(const tc_block_pool* pool,
                             tc_device_address address) {
  for (tc_block* block = pool->live; block; block = block->next) {
    if (block->memory.address == address) return block;
  }
  for (size_t i = 0; i < pool->lent_count; i++) {
    if (pool->lent[i].memory.address == address) return &pool->lent[i];
  }
  return NULL;
}

static void retire(tc_block_pool* pool, tc_block** link) {
  tc_block* block = unlink_block(link);
  block->last_call = pool->call_number;
  if (!block->piece.region) {
    push_block(&pool->idle, block);
    return;
  }
  tc_regions_give_back(&block->piece);
  block->memory = (tc_allocation){0};
  push_block(&pool->spare, block);
}

void tc_block_pool_release(tc_block_pool* pool, tc_block* block) {
  if (--block->references > 0 || block->is_lent) return;
  tc_block** link = &pool->live;
  while (*link != block) link = &(*link)->next;
  retire(pool, link);
}

void tc_block_pool_forget_references(tc_block_pool* pool) {
  for (tc_block* block = pool->live; block; block = block->next) {
    block->references = block->abandoned = 0;
  }
  pool->lent_count = 0;
}

void tc_block_pool_collect(tc_block_pool* pool) {
  for (tc_block** link = &pool->live; *link;) {
    if ((*link)->references > 0) {
      link = &(*link)->next;
    } else {
      retire(pool, link);
    }
  }
  pool->call_number++;
}

static size_t list_bytes(const tc_block* block) {
  size_t bytes = 0;
  for (; block; block = block->next) {
    if (!block->piece.region) bytes += block->memory.size;
  }
  return bytes;
}

size_t tc_block_pool_bytes(const tc_block_pool* pool) {
  return list_bytes(pool->live) + list_bytes(pool->idle) +
         tc_regions_used_bytes(pool->regions);
}

void tc_block_pool_clear(tc_block_pool* pool) {
  while (pool->live) free_block(pool, unlink_block(&pool->live));
  while (pool->idle) free_block(pool, unlink_block(&pool->idle));
  while (pool->spare) free(unlink_block(&pool->spare));
  tc_regions_free_empty(&pool->regions, pool->heap);
}
