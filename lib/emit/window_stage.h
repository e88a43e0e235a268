// Copies the box of an image that a CPU task reads into the worker's scratch,
// with its padding. The loops that follow then check no bounds, and all their
// strides are constants. The box keeps the image's order of dimensions.
#ifndef TC_EMIT_WINDOW_STAGE_H_
#define TC_EMIT_WINDOW_STAGE_H_

#include "emit/emitter.h"
#include "emit/window.h"

typedef struct {
  int64_t tile[MAX_DIMS];    // the steps of each loop that it serves
  int64_t stride[MAX_DIMS];  // of each loop, within the box
  // For each dimension of the image. A step above 1 skips what nothing reads.
  int64_t size[MAX_DIMS], step[MAX_DIMS], pitch[MAX_DIMS];
  int64_t elements;
} Box;

Box plan_box(const Window* window, const int64_t tile[MAX_DIMS]);

typedef struct Stage {
  Emitter* e;
  const Window* window;
  const Image* image;
  Sizes loops;
  Box box;
  Type element;  // in the box
  Value memory;
  // Makes the box's lanes from the image's; null where they are the same.
  Value (*convert)(const struct Stage* stage, Value lanes);
  const void* user;  // for `convert`
} Stage;

// Where a position lies in the box, when it counts through the group's axes
// from `first` on.
Value box_offset(Builder* b, const Box* box, const Group* group, int first,
                 Value position);

// Of the image without its padding.
Value image_extent(Emitter* e, const Image* image, int dim);
// Of an image that has padding.
Value padding_value(Emitter* e, const Image* image);

// `first` holds where the box starts along each loop: a multiple of its tile.
void fill_stage(const Stage* stage, const Value first[MAX_DIMS]);
// Whether the tensor is so large that fetching it ahead pays.
bool exceeds_cache(Value tensor, const CpuModel* cpu);
// Fetches one of `parts` equal parts of what fill_stage would read. The box may
// lie outside the image.
void prefetch_stage(const Stage* stage, const Value first[MAX_DIMS], Value part,
                    int64_t parts);

#endif  // TC_EMIT_WINDOW_STAGE_H_
