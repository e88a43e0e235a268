// The geometry that mps convolutions, pooling and patches share.
#ifndef TC_IMPORT_MPS_WINDOW_H_
#define TC_IMPORT_MPS_WINDOW_H_

#include "import/mps.h"

enum { IMAGE_RANK = 4, MAX_WINDOW_RANK = 8 };

// How a window moves along each axis of an input.
typedef struct {
  Shape size;
  Extents input;
  Extents positions;
  int64_t strides[MAX_WINDOW_RANK];
  int64_t dilations[MAX_WINDOW_RANK];
  int64_t before[MAX_WINDOW_RANK];
  int64_t after[MAX_WINDOW_RANK];
  bool overhangs;  // ceil_mode has made `after` larger than the padding
} Sliding;

// Reads an attribute with `each` entries for every one of `rank` axes, or only
// for those in the set `moving`; the others then get `still`.
Ints per_axis_attribute(Call* c, const char* name, int rank, unsigned moving,
                        int each, int64_t still);
// `size` is static. The attributes may leave out the axes not in `moving`.
Sliding read_sliding(Call* c, Extents input, Shape size, unsigned moving);
bool is_still(const Sliding* w, int dim);
// Refuses a stride, dilation or padding on an axis of `layout` that is not D, H
// or W.
void require_spatial(Call* c, const Sliding* w, const char* layout);
int64_t window_span(const Sliding* w, int dim);
// The position of the window whose first element is `start` of the padded axis.
// The conditions under which there is one are added to `*is_hit`.
Value window_starting_at(Builder* b, const Sliding* w, int dim, Value start,
                         Value* is_hit);

// The loops of a generic, in the order in which they are added.
typedef struct {
  MlirContext context;
  int count;
  bool is_reduction[MAX_DIMS];
} Nest;

MlirAffineExpr add_nest_loop(Nest* nest, bool is_reduction);
MlirAffineExpr weighted_sum(MlirAffineExpr x, int64_t x_weight,
                            MlirAffineExpr y, int64_t y_weight);
// The place along the padded axis of a window's `tap`, at `position`.
MlirAffineExpr tap_place(const Sliding* w, int dim, MlirAffineExpr position,
                         MlirAffineExpr tap);
MlirAffineMap nest_map(const Nest* nest, int rank, MlirAffineExpr* at);
// The map of an operand that the first `rank` loops index.
MlirAffineMap leading_loops(const Nest* nest, int rank);

#endif  // TC_IMPORT_MPS_WINDOW_H_
