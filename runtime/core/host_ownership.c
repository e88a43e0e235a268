// The entries that count references to blocks, and the globals that hold some
// from call to call.
#include <stdlib.h>
#include <string.h>

#include "core/failure.h"
#include "core/host_entries.h"

static tc_block* new_block(tc_host_call* call, int64_t bytes) {
  if (bytes < 0) tc_host_stop(call, tc_out_of_memory());
  tc_block* block = NULL;
  tc_host_try(call, tc_block_pool_allocate(&call->pool, (size_t)bytes, &block));
  return block;
}

tc_device_address tc_host_allocate(tc_host_call* call, int64_t bytes) {
  return new_block(call, bytes)->memory.address;
}

void tc_host_retain(tc_host_call* call, tc_device_address address) {
  tc_block* block = tc_block_pool_find(&call->pool, address);
  if (block) block->references++;
}

void tc_host_release(tc_host_call* call, tc_device_address address) {
  tc_block* block = tc_block_pool_find(&call->pool, address);
  if (block) tc_block_pool_release(&call->pool, block);
}

tc_device_address tc_host_claim(tc_host_call* call, tc_device_address address,
                                int64_t bytes, int64_t held) {
  tc_block* block = tc_block_pool_find(&call->pool, address);
  if (!block || block->references - block->abandoned != held ||
      block->memory.size < (size_t)bytes) {
    return tc_host_allocate(call, bytes);
  }
  block->references++;
  return address;
}

static tc_global* stored_global(tc_host_call* call, int64_t index,
                                const char* entry) {
  if ((uint64_t)index >= call->global_count || !call->globals[index].block) {
    tc_host_stop_at_misuse(call, entry);
  }
  return &call->globals[index];
}

const tc_host_tensor* tc_host_load_global(tc_host_call* call, int64_t index) {
  tc_global* global = stored_global(call, index, "load_global");
  global->block->references++;
  global->value = (tc_host_tensor){global->block->memory.address, global->dims};
  return &global->value;
}

void tc_host_abandon_global(tc_host_call* call, int64_t index) {
  tc_global* global = stored_global(call, index, "abandon_global");
  global->block->abandoned += !global->is_abandoned;
  global->is_abandoned = true;
}

static void add_global(tc_host_call* call) {
  tc_global* globals =
      realloc(call->globals, (call->global_count + 1) * sizeof *globals);
  if (!globals) tc_host_stop(call, tc_out_of_memory());
  globals[call->global_count++] = (tc_global){0};
  call->globals = globals;
}

// A reference to a block that holds these contents and outlasts the call.
static tc_block* lasting_block(tc_host_call* call, tc_device_address data,
                               int64_t bytes) {
  tc_block* block = data ? tc_block_pool_find(&call->pool, data) : NULL;
  if (block && !block->is_lent) {
    block->references++;
    return block;
  }
  block = new_block(call, bytes);
  if (data) {
    tc_host_copy(call, block->memory.address, data, bytes);
  } else if (bytes > 0) {
    tc_host_try(call, call->device->ops->clear(
                          call->queue, block->memory.address, (size_t)bytes));
  }
  return block;
}

void tc_host_store_global(tc_host_call* call, int64_t index,
                          tc_device_address data, int64_t bytes, int64_t rank,
                          const int64_t* dims) {
  if ((uint64_t)index > call->global_count ||
      (uint64_t)rank > TC_HOST_MAX_RANK) {
    tc_host_stop_at_misuse(call, "store_global");
  }
  // A replay would not move the global, as the host does here.
  if (call->is_captured &&
      stored_global(call, index, "store_global")->block->memory.address !=
          data) {
    tc_host_stop(call, tc_cannot_capture("moves a global"));
  }
  if ((uint64_t)index == call->global_count) add_global(call);
  tc_block* block = lasting_block(call, data, bytes);
  tc_global* global = &call->globals[index];
  if (global->block) {
    global->block->abandoned -= global->is_abandoned;
    tc_block_pool_release(&call->pool, global->block);
  }
  global->block = block;
  global->is_abandoned = false;
  memcpy(global->dims, dims, (size_t)rank * sizeof *dims);
}

void tc_host_end_ownership(tc_host_call* call) {
  tc_block_pool_forget_references(&call->pool);
  for (size_t i = 0; i < call->global_count; i++) {
    tc_global* global = &call->globals[i];
    if (global->block) global->block->references++;
    global->is_abandoned = false;
  }
  tc_block_pool_collect(&call->pool);
}
