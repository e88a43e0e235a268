#include "emit/hopper_boxes.h"

// cuTensorMapEncodeTiled's limits.
enum { MAX_BOX = 256, MAX_STEP = 8, STRIDE_BITS = 40 };

static bool continues(const Offset* offset, const Piece* piece, int axis) {
  return same_size(axis_stride(offset, axis),
                   size_times(axis_stride(offset, piece->axis), piece->extent));
}

bool cut_group(const Space* space, int group, const Offset* first,
               const Offset* second, Tiling* out) {
  const Group* members = &space->groups[group];
  *out = (Tiling){0};
  for (int i = members->count - 1; i >= 0; i--) {
    int axis = members->axes[i];
    Size extent = space->axes.dims[axis];
    Piece* last = out->count > 0 ? &out->pieces[out->count - 1] : NULL;
    if (first && last && continues(first, last, axis) &&
        continues(second, last, axis)) {
      last->extent = size_times(last->extent, extent);
    } else if (out->count < MAX_PIECES) {
      out->pieces[out->count++] = (Piece){extent, axis, 1};
    } else {
      return false;
    }
  }
  if (out->count == 0) *out = (Tiling){1, {{known_size(1), NO_LOOP, 1}}};
  return true;
}

void line_boxes(Tiling* tiling, int64_t tile) {
  for (int i = 0; i < tiling->count; i++) tiling->pieces[i].box = i ? 1 : tile;
}

int64_t estimate_tiles(const Tiling* tiling) {
  int64_t tiles = 1;
  for (int i = 0; i < tiling->count; i++) {
    const Piece* piece = &tiling->pieces[i];
    tiles *= ceil_div(estimate(piece->extent), piece->box);
  }
  return tiles;
}

// On average, where extents are dynamic. A group of several such pieces is most
// often a few small images.
static double likely_tiles(const Tiling* tiling) {
  enum { LIKELY_SIDE = 48, LIKELY_IMAGES = 2 };
  double tiles = 1;
  for (int i = 0; i < tiling->count; i++) {
    const Piece* piece = &tiling->pieces[i];
    int64_t extent = i + 1 < tiling->count ? LIKELY_SIDE : LIKELY_IMAGES;
    tiles *= is_known(piece->extent)
                 ? (double)ceil_div(piece->extent.factor, piece->box)
                 : (double)(extent + piece->box - 1) / (double)piece->box;
  }
  return tiles;
}

static void try_boxes(Tiling trial, int at, int64_t left, int64_t least,
                      Tiling* best) {
  if (at + 1 >= trial.count || at + 1 >= MAX_PIECES) {
    trial.pieces[at].box = left;
    if (likely_tiles(&trial) < likely_tiles(best)) *best = trial;
    return;
  }
  for (int64_t box = left; box >= least; box /= 2) {
    trial.pieces[at].box = box;
    try_boxes(trial, at + 1, left / box, 1, best);
  }
}

// With powers of two, each half or quarter of a tile is a box too.
void fit_boxes(Tiling* tiling, int64_t tile, int64_t unit) {
  line_boxes(tiling, tile);
  if (is_power_of_two(tile)) try_boxes(*tiling, 0, tile, unit, tiling);
}

Value count_tiles(Emitter* e, const Tiling* tiling) {
  Value tiles = index_constant(e, 1);
  for (int i = 0; i < tiling->count; i++) {
    const Piece* piece = &tiling->pieces[i];
    tiles = mul(&e->b, tiles, tile_count(e, piece->extent, piece->box));
  }
  return tiles;
}

Corner corner_of_tile(Emitter* e, const Tiling* tiling, Value number) {
  Builder* b = &e->b;
  Corner corner = {0};
  for (int i = 0; i < tiling->count; i++) {
    const Piece* piece = &tiling->pieces[i];
    Value digit = number;
    if (i + 1 < tiling->count) {
      Value tiles = max_const(b, tile_count(e, piece->extent, piece->box), 1);
      digit = take_dynamic_digit(b, &number, convert(b, tiles, type_of(digit)));
    }
    corner.at[i] = mul_const(b, digit, piece->box);
  }
  return corner;
}

Corner corner_within(Builder* b, const Tiling* tiling, Corner tile,
                     Value within) {
  for (int i = 0; i < tiling->count; i++) {
    Value digit = i + 1 < tiling->count
                      ? take_digit(b, &within, tiling->pieces[i].box)
                      : within;
    tile.at[i] = add(b, tile.at[i], digit);
  }
  return tile;
}

Value corner_position(Emitter* e, const Tiling* tiling, const Corner* corner) {
  Builder* b = &e->b;
  Value position = index_constant(e, 0);
  for (int i = tiling->count - 1; i >= 0; i--) {
    position = add(b, mul(b, size_value(e, tiling->pieces[i].extent), position),
                   cast(b, "arith.extui", corner->at[i], e->index));
  }
  return position;
}

Value corner_is_inside(Emitter* e, const Tiling* tiling, const Corner* corner,
                       int64_t tiles_at_once) {
  Builder* b = &e->b;
  Value inside = {0};
  for (int i = 0; i < tiling->count; i++) {
    const Piece* piece = &tiling->pieces[i];
    int64_t unit = piece->box * (i + 1 < tiling->count ? 1 : tiles_at_once);
    if (is_multiple(piece->extent, unit)) continue;
    Value at = cast(b, "arith.extui", corner->at[i], e->index);
    inside =
        both(b, inside, compare(b, LESS, at, size_value(e, piece->extent)));
  }
  return inside;
}

typedef struct {
  int count;
  ViewDim dims[MAX_GROUPS * MAX_PIECES + MAX_DIMS];
} Dims;

static bool runs_along(const ViewDim* dim, int group, int piece) {
  return dim->along.scale != 0 && dim->along.group == group &&
         dim->along.piece == piece;
}

// Moves that piece's dimension from `dims` to the end of the view.
static bool take_dim(Dims* dims, int group, int piece, View* view) {
  for (int i = 0; i < dims->count && view->rank < TC_FILE_MAP_RANK; i++) {
    if (!runs_along(&dims->dims[i], group, piece)) continue;
    view->dims[view->rank++] = dims->dims[i];
    dims->dims[i] = dims->dims[--dims->count];
    return true;
  }
  return false;
}

static bool is_aligned(Size elements, int bytes) {
  return elements.symbols[0] != UNNAMED_SYMBOL &&
         is_multiple(elements, MAP_ALIGNMENT / bytes);
}

static bool is_addressable(const View* view) {
  int bytes = element_bytes(type_of(view->tensor));
  const ViewDim* columns = &view->dims[0];
  bool can = size_is(columns->stride, 1) && columns->along.scale == 1 &&
             columns->tap.scale == 0 &&
             is_aligned(known_size(columns->first), bytes);
  for (int i = 0; i < view->start.count; i++) {
    Size steps = known_size(view->start.parts[i].index.constant);
    can &= steps.factor == 0 ||
           is_aligned(size_times(view->start.parts[i].scale, steps), bytes);
  }
  for (int i = 0; i < view->rank; i++) {
    const ViewDim* dim = &view->dims[i];
    can &= dim->extent.factor > 0 && dim->extent.factor <= INT32_MAX / 2;
    if (i == 0) continue;
    can &= dim->stride.factor > 0 &&
           dim->stride.factor < (1LL << STRIDE_BITS) / bytes &&
           dim->stride.symbols[0] != UNNAMED_SYMBOL &&
           (!is_known(dim->stride) || is_aligned(dim->stride, bytes));
  }
  return can;
}

bool has_aligned_strides(const View* view, SizeArray* doubts) {
  int bytes = element_bytes(type_of(view->tensor));
  bool aligned = true;
  for (int i = 1; i < view->rank; i++) {
    Size stride = view->dims[i].stride;
    if (is_aligned(stride, bytes)) continue;
    aligned = false;
    if (doubts) PUSH(*doubts, size_times(stride, known_size(bytes)));
  }
  return aligned;
}

// A box lands in shared memory in the order of the map's dimensions.
static bool order_dims(Dims dims, const Tiling* tilings, View* view) {
  view->rank = 0;
  bool found = take_dim(&dims, view->inner, 0, view);
  for (int piece = 0; found && piece < tilings[view->outer].count; piece++) {
    found = take_dim(&dims, view->outer, piece, view);
  }
  if (!found || view->rank + dims.count > TC_FILE_MAP_RANK) return false;
  for (int i = 0; i < dims.count; i++) view->dims[view->rank++] = dims.dims[i];
  return is_addressable(view);
}

static bool orient(Dims* dims, const Tiling* tilings, const int spanned[2],
                   View* view) {
  for (int i = 0; i < 2; i++) {
    // A lone row still needs a dimension, so that the rest of a box is outside.
    if (tilings[spanned[i]].pieces[0].axis != NO_LOOP) continue;
    dims->dims[dims->count++] = (ViewDim){.extent = known_size(1),
                                          .stride = known_size(MAP_ALIGNMENT),
                                          .along = {spanned[i], 0, 1}};
  }
  for (int i = 0; i < 2; i++) {
    view->inner = spanned[i];
    view->outer = spanned[1 - i];
    if (order_dims(*dims, tilings, view)) return true;
  }
  return false;
}

// Whether the offset too grows evenly over each of the group's pieces.
static bool follows_pieces(const Space* space, const Tiling* tiling,
                           const Offset* offset, int group) {
  Run runs[MAX_DIMS];
  int count = find_runs(space, offset, group, runs);
  int matched = 0;
  for (int i = 0; i < tiling->count && matched < count; i++) {
    matched += tiling->pieces[i].axis == runs[matched].axis;
  }
  return matched == count;
}

bool view_tensor_if_aligned(const Space* space, const Tiling* tilings,
                            Value tensor, const Offset* offset,
                            const int spanned[2], View* out) {
  Dims dims = {0};
  for (int group = 0; group < MAX_GROUPS; group++) {
    if (!follows_pieces(space, &tilings[group], offset, group)) return false;
    for (int i = 0; i < tilings[group].count; i++) {
      const Piece* piece = &tilings[group].pieces[i];
      if (piece->axis == NO_LOOP) continue;
      Size stride = axis_stride(offset, piece->axis);
      if (size_is(stride, 0)) continue;
      dims.dims[dims.count++] = (ViewDim){
          .extent = piece->extent, .stride = stride, .along = {group, i, 1}};
    }
  }
  *out = (View){.tensor = tensor, .start = *offset};
  return orient(&dims, tilings, spanned, out);
}

bool view_tensor(const Space* space, const Tiling* tilings, Value tensor,
                 const Offset* offset, const int spanned[2], View* out) {
  return view_tensor_if_aligned(space, tilings, tensor, offset, spanned, out) &&
         has_aligned_strides(out, NULL);
}

static Term term_of(const Tiling* tilings, int axis, int64_t scale) {
  for (int group = 0; axis != NO_LOOP && group < MAX_GROUPS; group++) {
    for (int i = 0; i < tilings[group].count; i++) {
      if (tilings[group].pieces[i].axis == axis) return (Term){group, i, scale};
    }
  }
  return (Term){0};
}

bool view_image(const Tiling* tilings, const GpuImage* image,
                const int spanned[2], View* out) {
  Dims dims = {0};
  Size stride = known_size(1);
  for (int i = image->window.rank - 1; i >= 0; i--) {
    const WindowDim* read = &image->window.dims[i];
    Term axis = term_of(tilings, read->axis, read->stride);
    Term tap = term_of(tilings, read->tap, read->dilation);
    ViewDim dim = {image->extents.dims[i], stride,
                   read->first - image->image.low[i], axis.scale ? axis : tap,
                   axis.scale ? tap : (Term){0}};
    // Past the last channel there must be zeros, and no more of the image.
    if (!axis.scale && tap.scale && tap.piece == 0 &&
        (dim.first != 0 ||
         !same_size(dim.extent, tilings[tap.group].pieces[0].extent))) {
      return false;
    }
    if (!size_is(dim.extent, 1) || dim.first != 0 || dim.along.scale != 0) {
      dims.dims[dims.count++] = dim;
    }
    stride = size_times(stride, dim.extent);
  }
  *out = (View){.tensor = image->image.tensor};
  return orient(&dims, tilings, spanned, out);
}

// The elements that a copy of `rows` rows takes along each dimension past the
// first.
static int64_t box_side(const Tiling* tilings, const View* view, int dim,
                        int64_t rows) {
  const Tiling* outer = &tilings[view->outer];
  if (dim > outer->count) return 1;
  for (int i = 1; i < dim; i++) rows /= min64(rows, outer->pieces[i - 1].box);
  return min64(rows, outer->pieces[dim - 1].box);
}

// TMA counts the elements that it steps over as part of the box.
static int64_t box_step(const View* view, int dim, int64_t side) {
  return side > 1 ? view->dims[dim].along.scale : 1;
}

bool can_copy_rows(const Tiling* tilings, const View* view, int64_t rows) {
  bool can = rows % 8 == 0;
  for (int dim = 1; dim < view->rank; dim++) {
    int64_t side = box_side(tilings, view, dim, rows);
    int64_t step = box_step(view, dim, side);
    can &= step <= MAX_STEP && side * step <= MAX_BOX;
  }
  return can;
}

Value map_view(Emitter* e, const Tiling* tilings, const View* view,
               const SharedTile* tile, int64_t rows, bool rounds_to_tf32) {
  TensorMap map = {.tensor = view->tensor,
                   .offset = index_constant(e, 0),
                   .rank = view->rank,
                   .box = {panel_columns(tile)},
                   .swizzle_bytes = (int)tile->panel_bytes,
                   .rounds_to_tf32 = rounds_to_tf32};
  for (int i = 0; i < view->start.count; i++) {
    Size steps = known_size(view->start.parts[i].index.constant);
    map.offset =
        add(&e->b, map.offset,
            size_value(e, size_times(view->start.parts[i].scale, steps)));
  }
  for (int dim = 0; dim < view->rank; dim++) {
    map.extents[dim] = size_value(e, view->dims[dim].extent);
    map.strides[dim] = size_value(e, view->dims[dim].stride);
    if (dim == 0) continue;
    int64_t side = box_side(tilings, view, dim, rows);
    map.steps[dim] = box_step(view, dim, side);
    map.box[dim] = side * map.steps[dim];
  }
  return add_tensor_map(e, &map);
}

void view_coordinates(Builder* b, const View* view, const Corner* corners,
                      Value* coordinates) {
  for (int i = 0; i < view->rank; i++) {
    const ViewDim* dim = &view->dims[i];
    const Term terms[] = {dim->along, dim->tap};
    coordinates[i] = int_constant(b, int_type(b, 32), dim->first);
    for (int j = 0; j < COUNT_OF(terms); j++) {
      if (terms[j].scale == 0) continue;
      Value at = corners[terms[j].group].at[terms[j].piece];
      coordinates[i] = add(b, coordinates[i], mul_const(b, at, terms[j].scale));
    }
  }
}
