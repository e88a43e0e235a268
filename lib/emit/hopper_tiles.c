#include "emit/hopper_tiles.h"

SharedTile shared_tile(Type element, int64_t rows, int64_t columns) {
  int64_t widths = columns * element_bytes(element) | WIDEST_PANEL_BYTES;
  return (SharedTile){element, rows, columns, widths & -widths};
}

Value swizzled_offset(Builder* b, const SharedTile* tile, Value row,
                      Value column) {
  Value byte = mul_const(b, column, element_bytes(tile->element));
  Value line = div_const(b, row, WIDEST_PANEL_BYTES / tile->panel_bytes);
  Value flipped = mul_const(b, mod_const(b, line, tile->panel_bytes / 16), 16);
  Value within =
      binary(b, "arith.xori", mod_const(b, byte, tile->panel_bytes), flipped);
  Value panel =
      mul_const(b, div_const(b, byte, tile->panel_bytes), panel_stride(tile));
  return add(b, add(b, mul_const(b, row, tile->panel_bytes), within), panel);
}

void store_matrices(Builder* b, Value address, const Value words[4]) {
  call_intrinsic(b, "llvm.nvvm.stmatrix.sync.aligned.m8n8.x4.b16", (Type){0},
                 VALUES(address, words[0], words[1], words[2], words[3]));
}
