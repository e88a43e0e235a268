#include "emit/gpu_source.h"

#include <math.h>

#include "emit/gpu_guard.h"
#include "emit/gpu_moves.h"

static int64_t slab_extent(const Slab* slab, int group) {
  return group == GROUP_K ? slab->depth : slab->rows;
}

// Whether the offset grows evenly along the group, within each slab.
static bool is_even(const Slab* slab, int group) {
  Run runs[MAX_DIMS];
  return find_runs(&slab->c->space, &slab->offset, group, runs) <= 1 ||
         is_multiple(runs[0].extent, slab_extent(slab, group));
}

static bool rows_overhang(const Slab* slab) {
  return !is_multiple(row_count(slab), slab->rows) && !moves_last_tile(slab);
}

bool shares_one_offset(const Slab* slab) {
  return is_even(slab, GROUP_K) && is_even(slab, slab->factor->group) &&
         !rows_overhang(slab);
}

// Where the group's last line begins.
static Value last_position(const Slab* slab, int group) {
  Value extent = size_value(slab->e, group_extent(&slab->c->space, group));
  return add_const(&slab->e->b, extent,
                   group == lane_group(slab) ? -slab->lanes : -1);
}

static Value line_k(const Slab* slab, const Line* line) {
  Builder* b = &slab->e->b;
  return add(b, line->start.k,
             add_const(b, line->own.column, line->step.column));
}

// Rows past the operand's end repeat its last ones, and nothing that they add
// to is stored. So no load needs a branch.
static Value line_row(const Slab* slab, const Line* line) {
  Builder* b = &slab->e->b;
  Value row =
      add(b, slab->first_row, add_const(b, line->own.row, line->step.row));
  if (!rows_overhang(slab)) return row;
  return minimum(b, row, last_position(slab, slab->factor->group));
}

Value is_within_k(const Slab* slab, const Line* line) {
  if (!line->start.overhangs) return (Value){0};
  return compare(&slab->e->b, LESS, line_k(slab, line),
                 size_value(slab->e, slab->c->k));
}

Point line_point(const Slab* slab, const Line* line) {
  Value k = line_k(slab, line);
  if (line->start.overhangs) {
    k = minimum(&slab->e->b, k, last_position(slab, GROUP_K));
  }
  Point point = {.position = {[BATCH] = slab->batch, [GROUP_K] = k},
                 .lane_group = lane_group(slab),
                 .lanes = slab->lanes};
  point.position[slab->factor->group] = line_row(slab, line);
  return point;
}

static Value is_valid(const Slab* slab, const Line* line) {
  Value valid = is_within_k(slab, line);
  if (!slab->is_padded) return valid;
  Point point = {.position = {[BATCH] = slab->batch}};
  point.position[slab->factor->group] = line_row(slab, line);
  // Where it can be, the tap is worked out once for the whole warp.
  point.position[GROUP_K] =
      keeps_tap(&slab->image, slab->depth) ? line->start.k : line_k(slab, line);
  return both(&slab->e->b, valid,
              is_inside_image(slab->e, &slab->image, &point));
}

Source locate_line(const Slab* slab, const Line* line) {
  Emitter* e = slab->e;
  Builder* b = &e->b;
  int rows = slab->factor->group;
  Value none = index_constant(e, 0);
  Point first = {.position = {slab->batch, none, none, none}};
  Point own = {.position = {none, none, none, none}};
  Point uniform = own;
  Point step = own;
  if (is_even(slab, GROUP_K)) {
    uniform.position[GROUP_K] = line->start.k;
    own.position[GROUP_K] = line->own.column;
    step.position[GROUP_K] = index_constant(e, line->step.column);
  } else {
    own.position[GROUP_K] = line_k(slab, line);
  }
  if (!is_even(slab, rows)) {
    own.position[rows] = line_row(slab, line);
  } else if (rows_overhang(slab)) {
    first.position[rows] = slab->first_row;
    own.position[rows] = sub(b, line_row(slab, line), slab->first_row);
  } else {
    first.position[rows] = slab->first_row;
    own.position[rows] = line->own.row;
    step.position[rows] = index_constant(e, line->step.row);
  }
  const Space* space = &slab->c->space;
  Offset strides = slab->offset;
  for (int i = 0; i < strides.count; i++) strides.parts[i].index.constant = 0;
  Source source = {.valid = is_valid(slab, line)};
  source.first = offset_value(e, space, &slab->offset, &first);
  source.uniform = offset_value(e, space, &strides, &uniform);
  source.own = offset_value(e, space, &strides, &own);
  source.step = offset_value(e, space, &strides, &step);
  return source;
}

static double largest_value(const Space* space, Size size) {
  double value = (double)size.factor;
  for (int i = 0; i < MAX_DIMS && size.symbols[i]; i++) {
    if (!is_aligned_symbol(space, size.symbols[i])) return INFINITY;
    value *= MAX_GUARDED_EXTENT;
  }
  return value;
}

bool fits_buffer(const Slab* slab) {
  // An image's offsets reach into its padding.
  Type tensor = type_of(slab->is_padded ? factor_input(slab->c, slab->factor)
                                        : slab->stored);
  bool is_small = is_static(tensor) && byte_size(tensor) <= MAX_BUFFER_BYTES;
  const int groups[] = {slab->factor->group, GROUP_K};
  double reach = 0;
  for (int i = 0; i < COUNT_OF(groups); i++) {
    Run runs[MAX_DIMS];
    int count = find_runs(&slab->c->space, &slab->offset, groups[i], runs);
    for (int run = 0; run < count; run++) {
      if (runs[run].stride.factor < 0) return false;
    }
    if (is_small || count == 0) continue;
    if (!is_even(slab, groups[i])) return false;
    reach += largest_value(&slab->c->space, runs[0].stride) *
             (double)slab_extent(slab, groups[i]);
  }
  return reach * element_bytes(tensor) <= MAX_BUFFER_BYTES;
}
