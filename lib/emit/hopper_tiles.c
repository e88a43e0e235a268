#include "emit/hopper_tiles.h"

#include "emit/gpu_tile.h"

SharedTile shared_tile(Type element, int64_t rows, int64_t columns) {
  int bytes = element_bytes(element);
  int64_t widths = columns * bytes | WIDEST_PANEL_BYTES;
  return (SharedTile){element, rows, columns, widths & -widths, bytes};
}

Value swizzled_offset(Builder* b, const SharedTile* tile, Value row,
                      Value column) {
  GpuTile layout = gpu_tile(tile->element, tile->rows, tile->columns);
  return tile_offset(b, &layout, row, column);
}

void store_matrices(Builder* b, Value address, const Value words[4]) {
  call_intrinsic(b, "llvm.nvvm.stmatrix.sync.aligned.m8n8.x4.b16", (Type){0},
                 VALUES(address, words[0], words[1], words[2], words[3]));
}
