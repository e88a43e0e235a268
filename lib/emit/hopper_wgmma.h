// A warpgroup's asynchronous matrix product: 64 rows by up to 256 columns, over
// 32 bytes of K. Lane l of warp w holds, as element 4j + 2h + c of its sums,
// row 16w + l / 4 + 8h of column 8j + 2(l % 4) + c.
//
//   wgmma_fence(b, 1, &sums);
//   sums = wgmma(b, &(Wgmma){...});  // any number of these
//   wgmma_commit(b);
//   wgmma_wait(b, 0, 1, &sums);
#ifndef TC_EMIT_HOPPER_WGMMA_H_
#define TC_EMIT_HOPPER_WGMMA_H_

#include "emit/hopper_tiles.h"

enum { WGMMA_ROWS = 64, WGMMA_MAX_COLUMNS = 256, WGMMA_K_BYTES = 32 };

// Tells wgmma where an operand lies. With `k_major` the tile's columns are K.
// Otherwise its rows are, which only 16-bit types allow.
typedef struct {
  SharedTile tile;
  bool k_major;
  Value low;  // the i32 that holds the address
} Descriptor;

Descriptor tile_descriptor(Builder* b, const SharedTile* tile, Value address,
                           bool k_major);
// Of the same tile, `count` (an i32) times `bytes` further on.
Descriptor moved_descriptor(Builder* b, Descriptor from, Value count,
                            int64_t bytes);
// In bytes, to the part that starts at step `k`, and at `mn` along M or N. That
// is a multiple of 8 where the tile is K-major, and otherwise of a panel.
int64_t operand_offset(const Descriptor* descriptor, int64_t mn, int64_t k);
// The operand of a Wgmma, for that part.
Value descriptor_at(Builder* b, const Descriptor* descriptor, int64_t mn,
                    int64_t k);

typedef struct {
  // As PTX names them: f16, bf16 or tf32; e4m3 and e5m2, or s8 and u8, in any
  // pairing.
  const char *a_type, *b_type;
  // From descriptor_at. `a` may instead be 16 bytes of registers, which hold
  // the warp's 16 rows as for mma.sync.
  Value a, b;
  bool a_transposed, b_transposed;  // that is, not K-major
  Value sums;                       // f32 or i32; half as many as the columns
  Value accumulates;  // an i1, or null for true; if false, `sums` is not read
} Wgmma;

// PTX's name for what wgmma makes of f16, bf16, f32 or i8.
const char* wgmma_type(Type element);
// Only another wgmma of the same shape may use the result before wgmma_wait.
Value wgmma(Builder* b, const Wgmma* product);

// These two replace `registers`, which are vectors, by values that LLVM cannot
// move across them. The fence goes before a group's first wgmma, and takes the
// sums and register operands that other code has written.
void wgmma_fence(Builder* b, int count, Value* registers);
// Until all but the last `pending` groups are done.
void wgmma_wait(Builder* b, int pending, int count, Value* registers);
// Makes a group of the products since the last.
void wgmma_commit(Builder* b);

#endif  // TC_EMIT_HOPPER_WGMMA_H_
