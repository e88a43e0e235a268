// The extents of tensors, static or dynamic, as index values on the host.
#ifndef TC_IR_EXTENTS_H_
#define TC_IR_EXTENTS_H_

#include "ir/builder.h"

// A constant where the extent is static. Otherwise it looks through the ops
// that pass an extent on, so that asking does not keep them from fusing.
Value extent_of(Builder* b, Value tensor, int dim);

typedef struct {
  int rank;
  Value dims[MAX_DIMS];
} Extents;

Extents extents_of(Builder* b, Value tensor);
Extents constant_extents(Builder* b, Shape shape);
// Static where the extent is a constant.
Shape shape_with(const Extents* extents);
Value total_extent(Builder* b, const Extents* extents);
// Where a dynamic tensor turns out empty, all are 0: the runtime keeps that
// place readable.
Extents last_indices(Builder* b, Value tensor);

// These read only those of `extents` that are dynamic in `type`.
Value sized_empty(Builder* b, Type type, const Extents* extents);
// A tc.view; nothing where a static `tensor` has that type already.
Value sized_view(Builder* b, Value tensor, Type type, const Extents* extents);

// A tensor.empty, static where the extent is a constant.
Value empty_of(Builder* b, const Extents* extents, Type element);
// A tensor.empty of the same extents.
Value empty_like(Builder* b, Value tensor, Type element);
// A tensor.expand_shape and a collapse_shape, in which dimension `i` of the
// lower rank stands for `widths[i]` of the higher.
Value expand_dims(Builder* b, Value tensor, Type type, const int* widths,
                  const Extents* extents);
Value collapse_dims(Builder* b, Value tensor, Type type, const int* widths);
// A tensor.expand_shape or collapse_shape, in which dimension `dim` of the
// lower rank stands for all that the higher one has more; nothing where the
// ranks are equal. `dynamic` are the extents that an expanded `type` does not
// state.
Value regroup(Builder* b, Value tensor, Type type, int dim, Values dynamic);
// A tensor.cast; nothing where `tensor` has that type already.
Value cast_tensor(Builder* b, Value tensor, Type type);

#endif  // TC_IR_EXTENTS_H_
