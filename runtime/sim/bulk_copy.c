// cp.async.bulk, plain and of a tensor's box (TMA). The bytes move at once, but
// count as being read or written until a wait says that they have.
#include <inttypes.h>
#include <sys/param.h>

#include "access.h"
#include "instructions.h"
#include "numbers.h"
#include "tensor_map.h"

enum { BOX_ALIGNMENT = 128, MAX_ROW_BYTES = 256 * 8 };

// A box of a tensor and its image in shared memory.
typedef struct {
  sim_tensor_map map;
  int64_t origin[SIM_MAX_RANK];
  uint64_t row_bytes;
  uint64_t rows;
  uint64_t shared_address;
} box;

static box read_box(sim_thread* thread, size_t map_word) {
  box b = {.rows = 1, .shared_address = sim_address_operand(thread, 0)};
  memcpy(&b.map,
         sim_read_descriptor(thread, sim_address_operand(thread, map_word),
                             SIM_TENSOR_MAP_BYTES, SIM_TENSOR_MAP_ALIGNMENT),
         sizeof b.map);
  uint32_t rank = thread->modifier & TC_SIM_MODIFIER_VALUE;
  if (b.map.signature != SIM_TENSOR_MAP_SIGNATURE) {
    sim_illegal(thread, "a tensor copy's descriptor is not a tensor map");
  }
  if (b.map.rank != rank) {
    sim_illegal(thread, "a tensor copy of rank %u has a map of rank %u", rank,
                b.map.rank);
  }
  for (uint32_t i = 0; i < rank; i++) {
    b.origin[i] = (int32_t)sim_operand(thread, map_word + 2 + i);
    if (i > 0) b.rows *= b.map.box[i];
  }
  b.row_bytes = b.map.box[0] * b.map.strides[0];
  if (b.origin[0] * b.map.strides[0] % SIM_CHUNK_BYTES) {
    sim_illegal(thread,
                "a tensor copy starts at element %" PRId64
                " of a row, which is not on a multiple of 16 bytes",
                b.origin[0]);
  }
  if (b.map.swizzle_bytes && b.row_bytes != b.map.swizzle_bytes) {
    sim_illegal(thread,
                "rows of %" PRIu64 " bytes in a swizzle of %u are not modelled",
                b.row_bytes, b.map.swizzle_bytes);
  }
  return b;
}

// The part of a row of the box that lies within the tensor, in bytes.
typedef struct {
  uint8_t* data;
  uint64_t start;
  uint64_t size;
} row_part;

static row_part clip_row(sim_thread* thread, const box* b, uint64_t row,
                         sim_access_kind kind) {
  const sim_tensor_map* map = &b->map;
  int64_t first = MAX(b->origin[0], 0);
  int64_t end = MIN(b->origin[0] + map->box[0], (int64_t)map->extents[0]);
  if (first >= end) return (row_part){0};
  uint64_t address = map->address + (first * map->strides[0]);
  for (uint32_t i = 1; i < map->rank; i++) {
    uint64_t coordinate = b->origin[i] + (row % map->box[i] * map->steps[i]);
    if (coordinate >= map->extents[i]) return (row_part){0};
    address += coordinate * map->strides[i];
    row /= map->box[i];
  }
  uint64_t size = (end - first) * map->strides[0];
  return (row_part){sim_access_global_in_bulk(thread, kind, address, size),
                    (first - b->origin[0]) * map->strides[0], size};
}

// Where a chunk of a row lies in the box's image.
static uint64_t image_offset(const box* b, uint64_t row, uint64_t offset) {
  uint64_t address = b->shared_address + (row * b->row_bytes) + offset;
  return sim_swizzle(address, b->map.swizzle_bytes) - b->shared_address;
}

static void load_box(sim_thread* thread, const box* b, uint8_t* image) {
  for (uint64_t row = 0; row < b->rows; row++) {
    uint32_t words[MAX_ROW_BYTES / 4];
    uint8_t* bytes = (uint8_t*)words;
    row_part part = clip_row(thread, b, row, SIM_BULK_READ);
    if (part.size < b->row_bytes)
      memset(bytes, (uint8_t)b->map.fill, b->row_bytes);
    if (part.size) memcpy(bytes + part.start, part.data, part.size);
    for (uint64_t i = 0; b->map.rounds_to_tf32 && i < b->row_bytes / 4; i++) {
      words[i] = sim_narrow(TC_SIM_TF32, sim_float_from_bits(words[i]));
    }
    for (uint64_t i = 0; i < b->row_bytes; i += SIM_CHUNK_BYTES) {
      memcpy(image + image_offset(b, row, i), bytes + i, SIM_CHUNK_BYTES);
    }
  }
}

// Claims a load's target in each block that it goes to, and returns how many.
static int claim_targets(sim_thread* thread, size_t mask_word, uint64_t size,
                         uint32_t alignment,
                         uint8_t* targets[SIM_MAX_CLUSTER_BLOCKS]) {
  uint64_t to = sim_address_operand(thread, 0);
  uint64_t barrier = sim_address_operand(thread, 2);
  uint32_t blocks = thread->block->cluster->block_count;
  uint32_t mask = 1U << sim_locate_mbarrier(thread, barrier).block->rank;
  bool multicast = (thread->modifier & TC_SIM_MULTICAST) &&
                   sim_operand(thread, mask_word + 3);
  if (multicast) mask = sim_operand(thread, mask_word);
  if (mask == 0 || mask >> blocks) {
    sim_illegal(thread, "a multicast to ranks 0x%x in a cluster of %u", mask,
                blocks);
  }
  int count = 0;
  for (; mask; mask &= mask - 1) {
    uint32_t rank = __builtin_ctz(mask);
    sim_stamp stamp = sim_mbarrier_add_load(
        thread, sim_map_address(thread, barrier, rank), size);
    targets[count++] = sim_access_shared_as(
        thread, stamp, multicast ? sim_map_address(thread, to, rank) : to, size,
        alignment);
  }
  return count;
}

void sim_tensor_load(sim_thread* thread) {
  box b = read_box(thread, 4);
  uint64_t size = b.rows * b.row_bytes;
  uint8_t* targets[SIM_MAX_CLUSTER_BLOCKS] = {0};
  int count =
      claim_targets(thread, 6 + b.map.rank, size, BOX_ALIGNMENT, targets);
  load_box(thread, &b, targets[0]);
  for (int i = 1; i < count; i++) memcpy(targets[i], targets[0], size);
}

static uint32_t bulk_size(const sim_thread* thread, size_t word) {
  uint32_t size = sim_operand(thread, word);
  if (size % SIM_CHUNK_BYTES) {
    sim_illegal(thread, "a bulk copy of %u bytes, expected a multiple of 16",
                size);
  }
  return size;
}

void sim_bulk_load(sim_thread* thread) {
  uint32_t size = bulk_size(thread, 6);
  const uint8_t* from = sim_access_global_in_bulk(
      thread, SIM_BULK_READ, sim_address_operand(thread, 4), size);
  uint8_t* targets[SIM_MAX_CLUSTER_BLOCKS];
  int count = claim_targets(thread, 7, size, SIM_CHUNK_BYTES, targets);
  for (int i = 0; i < count; i++) memcpy(targets[i], from, size);
}

static const uint8_t* claim_source(sim_thread* thread, uint64_t address,
                                   uint64_t size, uint32_t alignment) {
  if (!thread->bulk_agent) {
    thread->bulk_agent =
        sim_new_agent(thread->block, SIM_BULK_STORES, thread->index);
  }
  sim_stamp stamp = {thread->bulk_groups + 1, thread->bulk_agent,
                     SIM_SEVERAL_LANES, SIM_BULK_READ};
  return sim_access_shared_as(thread, stamp, address, size, alignment);
}

void sim_tensor_store(sim_thread* thread) {
  box b = read_box(thread, 2);
  for (uint32_t i = 0; i < b.map.rank; i++) {
    if (b.origin[i] >= 0) continue;
    sim_illegal(thread, "a tensor store starts at coordinate %" PRId64,
                b.origin[i]);
  }
  const uint8_t* image = claim_source(thread, b.shared_address,
                                      b.rows * b.row_bytes, BOX_ALIGNMENT);
  for (uint64_t row = 0; row < b.rows; row++) {
    row_part part = clip_row(thread, &b, row, SIM_BULK_WRITE);
    for (uint64_t i = 0; i < part.size; i += SIM_CHUNK_BYTES) {
      memcpy(part.data + i, image + image_offset(&b, row, i),
             MIN(part.size - i, SIM_CHUNK_BYTES));
    }
  }
}

void sim_bulk_store(sim_thread* thread) {
  uint32_t size = bulk_size(thread, 4);
  const uint8_t* from = claim_source(thread, sim_address_operand(thread, 2),
                                     size, SIM_CHUNK_BYTES);
  memcpy(sim_access_global_in_bulk(thread, SIM_BULK_WRITE,
                                   sim_address_operand(thread, 0), size),
         from, size);
}

void sim_bulk_commit(sim_thread* thread) { thread->bulk_groups++; }

void sim_bulk_wait(sim_thread* thread) {
  uint32_t left = sim_operand(thread, 0);
  if (!thread->bulk_agent || left >= thread->bulk_groups) return;
  sim_clock_learn(thread->warp->clock, thread->bulk_agent,
                  thread->bulk_groups - left);
}
