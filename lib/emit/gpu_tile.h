// A matrix in shared memory, swizzled so that a warp's accesses fall in
// different banks, and the reads that fill a matrix instruction's fragments.
//
// A tile's columns are its contiguous direction. They are cut into panels of up
// to 128 bytes, which lie one after another. Each bit of a row's number, and of
// a panel's, flips some of the address bits that pick 16 bytes among the banks.
#ifndef TC_EMIT_GPU_TILE_H_
#define TC_EMIT_GPU_TILE_H_

#include "emit/emitter.h"

// The widest access, and what the 32 banks serve at once.
enum { GPU_ACCESS_BYTES = 16, BANK_ROW_BYTES = 128 };
// How many low bits of a row's number may flip address bits.
enum { SWIZZLED_ROW_BITS = 7 };

static inline int log2_of(int64_t power_of_two) {
  return __builtin_ctzll((uint64_t)power_of_two);
}

typedef struct {
  Type element;
  int64_t rows, columns;
  int64_t panel_columns;
  // For each bit of the row, and then for the panel's lowest: a mask of bytes.
  int flips[SWIZZLED_ROW_BITS + 1];
} GpuTile;

// Swizzled as NVIDIA's TMA would, which suits accesses of 16 bytes, along a row
// or down a column, on both vendors. The columns need not be a power of two.
GpuTile gpu_tile(Type element, int64_t rows, int64_t columns);
// A multiple of BANK_ROW_BYTES.
int64_t gpu_tile_bytes(const GpuTile* tile);

// One access by a warp: how far each bit of a lane's number moves it.
typedef struct {
  Step lane[MAX_LANE_BITS];
  int bytes;
  bool writes;
} TileAccess;

// Looks for a swizzle under which no such access has a bank conflict. Failing
// that, it serves as many of the first ones as it can.
void avoid_conflicts(GpuTile* tile, const GpuModel* gpu, int count,
                     const TileAccess* accesses);

// In bytes, as an i32. Within 16 aligned bytes, columns stay in order.
Value tile_offset(Builder* b, const GpuTile* tile, Value row, Value column);
// The address of the element that lies `step` beyond that at `offset`, in the
// tile at `shared`. Neither of the two sums may carry. Most of a step then
// becomes the instruction's immediate.
Value tile_address(Builder* b, const GpuTile* tile, Value shared, Value offset,
                   Step step);

// A place in a matrix, or a distance.
typedef struct {
  Value row, column;
} Position;

static inline Step add_steps(Step x, Step y) {
  return (Step){x.row + y.row, x.column + y.column};
}
// Both sum the steps of the low `bits` of `number`.
Step sum_steps(const Step* steps, int bits, int number);
Position step_position(Builder* b, Value number, const Step* steps, int bits);
Step element_step(const Fragment* fragment, int element);
Fragment transposed_fragment(const Fragment* fragment);
// How many of a lane's first elements are neighbours along a row.
int contiguous_elements(const Fragment* fragment);

// The fragment of `depth` instructions in a row, with K dealt out so that each
// lane's elements are one run. Instruction i takes the ith part of that run.
// Both operands must be dealt alike. It is for fragments that are a run along
// K, as AMD's are.
Fragment deep_fragment(const Fragment* fragment, int depth);

// Fragments of an operand, whose own rows are M or N and whose columns are K.
typedef struct {
  const GpuTile* tile;
  Fragment fragment;
  bool transposed;  // the tile's rows are K
  int64_t spacing;  // in the operand's rows, from one fragment to the next
} FragmentReader;

// Whether ldmatrix serves it. Otherwise each lane loads its runs.
bool loads_matrices(const GpuModel* gpu, const FragmentReader* reader);
// For avoid_conflicts.
TileAccess fragment_access(const GpuModel* gpu, const FragmentReader* reader);
// Reads `count` fragments. The first is at the operand's row `row + first.row`
// and K `first.column`. No sum may carry: `row` holds only bits that the
// fragment, `first` and the multiples of the spacing, a power of two, leave
// clear.
void read_tile_fragments(Emitter* e, const FragmentReader* reader, Value shared,
                         Value row, Step first, int count, Value* fragments);

#endif  // TC_EMIT_GPU_TILE_H_
