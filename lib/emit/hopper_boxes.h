// Covers a contraction's groups with boxes, and sees its tensors as TMA does.
//
// A group is a few pieces, over each of which both operands' offsets grow
// evenly. A tile is a box of those. Most groups are one piece; a convolution's
// pixels are three, and its tile is then a patch of the image.
#ifndef TC_EMIT_HOPPER_BOXES_H_
#define TC_EMIT_HOPPER_BOXES_H_

#include "emit/gpu_image.h"
#include "emit/gpu_launch.h"
#include "emit/hopper_tiles.h"

enum { MAX_PIECES = TC_FILE_MAP_RANK, MAP_ALIGNMENT = 16 };

typedef ARRAY(Size) SizeArray;

typedef struct {
  Size extent;
  int axis;  // the innermost; NO_LOOP in a group that has none
  int64_t box;
} Piece;

typedef struct {
  int count;
  Piece pieces[MAX_PIECES];  // innermost first
} Tiling;

// For two tensors at these offsets; where the first is null, each axis is a
// piece. False where there are too many. The boxes start as 1.
bool cut_group(const Space* space, int group, const Offset* first,
               const Offset* second, Tiling* out);
// Gives the first piece the whole tile.
void line_boxes(Tiling* tiling, int64_t tile);
// Shapes the tile so that the fewest cover the group. The first box is a
// multiple of `unit`.
void fit_boxes(Tiling* tiling, int64_t tile, int64_t unit);
int64_t estimate_tiles(const Tiling* tiling);
// As `e->index`, and fit for the host to compute.
Value count_tiles(Emitter* e, const Tiling* tiling);

// A position in each piece, as i32. It may lie outside the group.
typedef struct {
  Value at[MAX_PIECES];
} Corner;

Corner corner_of_tile(Emitter* e, const Tiling* tiling, Value number);
// Of the position that comes `within` places into the tile.
Corner corner_within(Builder* b, const Tiling* tiling, Corner tile,
                     Value within);
// The position in the group, as `e->index`.
Value corner_position(Emitter* e, const Tiling* tiling, const Corner* corner);
// Null where that always holds, among a multiple of `tiles_at_once` tiles.
Value corner_is_inside(Emitter* e, const Tiling* tiling, const Corner* corner,
                       int64_t tiles_at_once);

// `scale` times the position in a piece.
typedef struct {
  int group, piece;
  int64_t scale;
} Term;

// Its coordinate is `first + along + tap`, and a box extends `along`.
typedef struct {
  Size extent, stride;
  int64_t first;
  Term along, tap;
} ViewDim;

// A tile of it has the `inner` group for columns and the `outer` for rows.
typedef struct {
  Value tensor;
  Offset start;  // only its constants count
  int inner, outer;
  int rank;
  ViewDim dims[TC_FILE_MAP_RANK];
} View;

// These take a tiling for each group, and the two groups that a tile spans, in
// either order. They return false where TMA cannot address the tensor.
bool view_tensor(const Space* space, const Tiling* tilings, Value tensor,
                 const Offset* offset, const int spanned[2], View* out);
// With the next two, dynamic strides may yet turn out not to be aligned.
bool view_tensor_if_aligned(const Space* space, const Tiling* tilings,
                            Value tensor, const Offset* offset,
                            const int spanned[2], View* out);
// TMA's zeros stand in for the padding.
bool view_image(const Tiling* tilings, const GpuImage* image,
                const int spanned[2], View* out);

// Whether its strides are multiples of MAP_ALIGNMENT on every call. Those that
// may not be are added to `doubts`, in bytes, unless that is null.
bool has_aligned_strides(const View* view, SizeArray* doubts);

// Whether one copy can move so many of a tile's rows.
bool can_copy_rows(const Tiling* tilings, const View* view, int64_t rows);
// For copies of `rows` rows of one panel.
Value map_view(Emitter* e, const Tiling* tilings, const View* view,
               const SharedTile* tile, int64_t rows, bool rounds_to_tf32);
// Takes a corner for each group, and fills `view->rank` coordinates.
void view_coordinates(Builder* b, const View* view, const Corner* corners,
                      Value* coordinates);

#endif  // TC_EMIT_HOPPER_BOXES_H_
