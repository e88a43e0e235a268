// A matrix in shared memory, as TMA writes it and wgmma reads it. Its columns
// are the axis that is contiguous in global memory, and are cut into panels.
// Within a panel, each 16 bytes move to their offset XOR the low bits of the
// number of their 128-byte line, which spreads a column over all the banks.
#ifndef TC_EMIT_HOPPER_TILES_H_
#define TC_EMIT_HOPPER_TILES_H_

#include "ir/memory.h"

// The swizzle goes by addresses, and repeats at this distance.
enum { TILE_ALIGNMENT = 1024, WIDEST_PANEL_BYTES = 128 };

typedef struct {
  Type element;
  int64_t rows, columns;
  int64_t panel_bytes;  // across: 32, 64 or 128
  int element_bytes;
} SharedTile;

// With the widest panels that divide a row. That is a multiple of 32 bytes, and
// `rows` one of 8.
SharedTile shared_tile(Type element, int64_t rows, int64_t columns);

static inline int64_t panel_columns(const SharedTile* tile) {
  return tile->panel_bytes / tile->element_bytes;
}
static inline int64_t panel_count(const SharedTile* tile) {
  return tile->columns / panel_columns(tile);
}
// In bytes, from one panel to the next.
static inline int64_t panel_stride(const SharedTile* tile) {
  return tile->rows * tile->panel_bytes;
}
static inline int64_t tile_bytes(const SharedTile* tile) {
  return panel_count(tile) * panel_stride(tile);
}

// In bytes from the tile's start, as an i32.
Value swizzled_offset(Builder* b, const SharedTile* tile, Value row,
                      Value column);

// A warp's store of four blocks of 8 rows by 16 bytes. Lane l gives the address
// of row l % 8 of block l / 8, and of each block word l % 4 of row l / 4.
void store_matrices(Builder* b, Value address, const Value words[4]);

#endif  // TC_EMIT_HOPPER_TILES_H_
