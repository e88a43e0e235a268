// Emits tc.scatter, which updates its result in place. Each place of the result
// has one owner, which takes the updates in order, so nothing is atomic.
#include "emit/order.h"
#include "emit/warp.h"

enum {
  // Slices that a CPU task finds before it applies them.
  CPU_BATCH = 256,
  CPU_PREFETCH_DISTANCE = 4,
  CPU_PREFETCH_BYTES = 256,
  CPU_MOST_PARTS = 8,
  CPU_PART_ELEMENTS = 1 << 15,
  // Reading the indices again costs a part about as much as this many columns.
  CPU_COLUMNS_PER_PART = 12,
  // Places this close, as a power of two, share an owner, and so do cache
  // lines.
  CPU_OWNED_BITS = 10,
  GPU_MOST_PARTS = 512,
  GPU_FEW_STEPS = 16,
};

// Dimensions of the updates that one number counts through.
typedef struct {
  int count;
  int dims[MAX_DIMS];
  Size extent;
} Dims;

// The updates are cut into slices of `columns` elements, which are contiguous
// in the result too. Slices at different positions of `apart` never meet there.
typedef struct {
  Emitter* e;
  Scatter scatter;
  Sizes updates;
  Sizes target;
  Dims apart;
  Dims ordered;
  Size columns;
  bool apart_is_inner;
} Plan;

static bool is_index_dim(const ScatterLayout* layout, int dim) {
  for (int i = 0; i < layout->index_rank; i++) {
    if (layout->index_dims[i] == dim) return true;
  }
  return false;
}

// Returns how many dimensions come before the columns.
static int find_columns(Plan* p) {
  const ScatterLayout* layout = &p->scatter.layout;
  int dim = p->updates.rank - 1;
  for (int axis = p->target.rank - 1; dim >= 0 && axis >= 0; dim--, axis--) {
    if (layout->window_axes[dim] != axis || is_indexed_axis(layout, axis) ||
        is_index_dim(layout, dim)) {
      break;
    }
    p->columns = size_times(p->columns, p->updates.dims[dim]);
    if (!same_size(p->updates.dims[dim], p->target.dims[axis])) return dim;
  }
  return dim + 1;
}

static Plan make_plan(Emitter* e, Op op) {
  Plan p = {.e = e,
            .scatter = read_scatter(op),
            .updates = sizes_of(type_of(operand(op, 0))),
            .target = sizes_of(type_of(result(op, 0))),
            .apart.extent = known_size(1),
            .ordered.extent = known_size(1),
            .columns = known_size(1)};
  const ScatterLayout* layout = &p.scatter.layout;
  for (int dim = 0, end = find_columns(&p); dim < end; dim++) {
    if (size_is(p.updates.dims[dim], 1)) continue;
    int64_t axis = layout->window_axes[dim];
    p.apart_is_inner =
        p.scatter.unique || (axis != NO_AXIS && !is_indexed_axis(layout, axis));
    Dims* dims = p.apart_is_inner ? &p.apart : &p.ordered;
    dims->dims[dims->count++] = dim;
    dims->extent = size_times(dims->extent, p.updates.dims[dim]);
  }
  return p;
}

typedef struct {
  Value source;
  Value destination;
  Value is_valid;  // may be null
} Slice;

static void take_position(const Plan* p, const Dims* dims, Value number,
                          Value* at) {
  for (int i = dims->count - 1; i >= 0; i--) {
    Value extent = size_value(p->e, p->updates.dims[dims->dims[i]]);
    at[dims->dims[i]] =
        i > 0 ? take_dynamic_digit(&p->e->b, &number, extent) : number;
  }
}

static Value load_component(const Plan* p, const Value* at, int component) {
  const ScatterLayout* layout = &p->scatter.layout;
  Value indices = operand(p->scatter.op, p->scatter.count);
  Sizes sizes = sizes_of(type_of(indices));
  Value index_at[MAX_DIMS];
  for (int dim = 0; dim < sizes.rank; dim++) {
    index_at[dim] = dim < layout->index_rank ? at[layout->index_dims[dim]]
                                             : index_constant(p->e, component);
  }
  return load_elements(p->e, indices, offset_in(p->e, &sizes, index_at), 1);
}

static Slice locate(const Plan* p, Value apart, Value ordered) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  const ScatterLayout* layout = &p->scatter.layout;
  Value at[MAX_DIMS];
  Value place[MAX_DIMS];
  for (int i = 0; i < MAX_DIMS; i++) at[i] = place[i] = index_constant(e, 0);
  take_position(p, &p->apart, apart, at);
  take_position(p, &p->ordered, ordered, at);
  for (int dim = 0; dim < p->updates.rank; dim++) {
    if (layout->window_axes[dim] != NO_AXIS)
      place[layout->window_axes[dim]] = at[dim];
  }
  Slice slice = {.source = offset_in(e, &p->updates, at)};
  Type i64 = int_type(b, 64);
  for (int i = 0; i < layout->depth; i++) {
    int64_t axis = layout->index_axes[i];
    Value index = convert(b, load_component(p, at, i), i64);
    Value room = sub(b, size_value(e, p->target.dims[axis]), place[axis]);
    slice.is_valid = both(b, slice.is_valid,
                          both(b, compare_const(b, GREATER_EQUAL, index, 0),
                               compare(b, LESS, index, convert(b, room, i64))));
    place[axis] = add(b, place[axis], convert(b, index, e->index));
  }
  slice.destination = offset_in(e, &p->target, place);
  return slice;
}

// Whether the slice is valid, and this part of `parts`, a power of two, owns
// it.
static Value is_owned(const Plan* p, const Slice* slice, int shared_bits,
                      Value part, int64_t parts) {
  if (parts == 1) {
    return slice->is_valid.ptr
               ? slice->is_valid
               : int_constant(&p->e->b, int_type(&p->e->b, 1), -1);
  }
  // Fibonacci hashing spreads any regular pattern of places.
  enum { GOLDEN_RATIO = -1640531535 };
  Builder* b = &p->e->b;
  Type i32 = int_type(b, 32);
  Value place =
      convert(b, div_const(b, slice->destination, 1 << shared_bits), i32);
  Value owner = binary(b, "arith.shrui", mul_const(b, place, GOLDEN_RATIO),
                       int_constant(b, i32, 32 - __builtin_ctzll(parts)));
  return both(b, slice->is_valid,
              compare(b, EQUAL, owner, convert(b, part, i32)));
}

static void load_each(const Plan* p, Value (*tensor_of)(Op op, int index),
                      Value offset, int lanes, Value* out) {
  for (int i = 0; i < p->scatter.count; i++) {
    out[i] = load_elements(p->e, tensor_of(p->scatter.op, i), offset, lanes);
  }
}

static void store_each(const Plan* p, Value offset, const Value* elements) {
  for (int i = 0; i < p->scatter.count; i++) {
    store_elements(p->e, result(p->scatter.op, i), offset, elements[i]);
  }
}

static void update_columns(const Plan* p, const Slice* slice, Value column,
                           int lanes) {
  Builder* b = &p->e->b;
  Value destination = add(b, slice->destination, column);
  Value incoming[MAX_ORDERED];
  Value present[MAX_ORDERED];
  load_each(p, operand, add(b, slice->source, column), lanes, incoming);
  load_each(p, result, destination, lanes, present);
  apply_region(p->e, p->scatter.op, incoming, present, present);
  store_each(p, destination, present);
}

// CPU.

typedef struct {
  Value sources;
  Value destinations;
  Value count;
} Batch;

static Slice slice_in(const Plan* p, const Batch* batch, Value at) {
  Emitter* e = p->e;
  return (Slice){
      .source = load_at(&e->b, e->index, batch->sources, at),
      .destination = load_at(&e->b, e->index, batch->destinations, at)};
}

// The hardware follows a slice once it has begun.
static void prefetch_start(const Plan* p, Value tensor, Value offset) {
  Builder* b = &p->e->b;
  Type stored = storage_type(type_of(tensor));
  Value start = element_address(b, address_of(p->e, tensor), stored, offset);
  int64_t bytes =
      min64(estimate(p->columns) * element_bytes(stored), CPU_PREFETCH_BYTES);
  for (int64_t line = 0; line < bytes; line += 64) {
    prefetch(b, byte_address(b, start, line));
  }
}

static void apply_batch(const Plan* p, const Batch* batch) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  int lanes = vector_lanes(e, type_of(operand(p->scatter.op, 0)));
  while (lanes > estimate(p->columns)) lanes /= 2;
  Loop each = begin_for(b, index_constant(e, 0), batch->count, 1);
  if (lanes > 1) {
    Slice coming =
        slice_in(p, batch,
                 minimum(b, add_const(b, each.index, CPU_PREFETCH_DISTANCE),
                         add_const(b, batch->count, -1)));
    prefetch_start(p, result(e->kernel, 0), coming.destination);
  }
  Slice slice = slice_in(p, batch, each.index);
  for (Strips columns =
           strips(index_constant(e, 0), size_value(e, p->columns), lanes);
       next_strips(b, &columns);) {
    update_columns(p, &slice, columns.position, columns.lanes);
  }
  end_for(b, &each);
}

// Parts share the slices of one position of `apart`, by where they go.
static int64_t choose_cpu_parts(const Plan* p) {
  int64_t columns = estimate(p->columns);
  int64_t parts = CPU_MOST_PARTS;
  while (parts > 1 &&
         (parts * CPU_COLUMNS_PER_PART > columns ||
          parts * estimate(p->apart.extent) > 2 * (int64_t)CPU_MOST_PARTS ||
          parts > estimate(p->ordered.extent) ||
          parts * CPU_PART_ELEMENTS / columns > estimate(p->ordered.extent))) {
    parts /= 2;
  }
  return parts;
}

// Applies the slices that `part` owns, of `width` positions of `apart`. They
// are found with no branch, since a part's are scattered among the others.
static void scatter_range(const Plan* p, Batch batch, Value first, Value width,
                          Value part, int64_t parts) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Value steps = size_value(e, p->ordered.extent);
  Value end = mul(b, width, steps);
  Loop batches = begin_for(b, index_constant(e, 0), end, CPU_BATCH);
  batch.count = index_constant(e, 0);
  Loop each = begin_for_carrying(
      b, batches.index, minimum(b, add_const(b, batches.index, CPU_BATCH), end),
      1, 1, &batch.count);
  Value outer = each.index;
  bool interleaves = p->apart_is_inner && p->ordered.count > 0;
  Slice slice;
  if (p->apart.count == 0) {
    slice = locate(p, first, outer);
  } else {
    Value inner = take_dynamic_digit(b, &outer, interleaves ? width : steps);
    slice = locate(p, add(b, first, interleaves ? inner : outer),
                   interleaves ? outer : inner);
  }
  store_at(b, slice.source, batch.sources, batch.count);
  store_at(b, slice.destination, batch.destinations, batch.count);
  Value owned = is_owned(p, &slice, CPU_OWNED_BITS, part, parts);
  batch.count = add(b, batch.count, cast(b, "arith.extui", owned, e->index));
  end_for(b, &each);
  apply_batch(p, &batch);
  end_for(b, &batches);
}

static void scatter_on_cpu(const Plan* p) {
  enum { CACHE_LINE_ELEMENTS = 64 };
  Emitter* e = p->e;
  Builder* b = &e->b;
  Value bytes = index_constant(e, CPU_BATCH * sizeof(int64_t));
  Batch batch;
  batch.sources = reserve_scratch(e, bytes);
  batch.destinations = reserve_scratch(e, bytes);
  int64_t parts = choose_cpu_parts(p);
  Size work = size_times(p->ordered.extent, p->columns);
  int64_t width = max64(
      CPU_PART_ELEMENTS / estimate(work),
      p->apart_is_inner ? ceil_div(CACHE_LINE_ELEMENTS, estimate(p->columns))
                        : 1);
  Value apart = size_value(e, p->apart.extent);
  e->tasks = mul_const(b, ceil_div_const(b, apart, width), parts);
  Value task = e->task;
  Value part = take_digit(b, &task, parts);
  Value first = mul_const(b, task, width);
  scatter_range(p, batch, first, min_const(b, sub(b, apart, first), width),
                part, parts);
}

// GPU.

// A thread owns one column at one position of `apart`.
static void scatter_by_threads(const Plan* p) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Loop share = begin_thread_share(
      e, size_value(e, size_times(p->apart.extent, p->columns)));
  Value apart = share.index;
  Value column = take_dynamic_digit(b, &apart, size_value(e, p->columns));
  Loop steps =
      begin_for(b, index_constant(e, 0), size_value(e, p->ordered.extent), 1);
  Slice slice = locate(p, apart, steps.index);
  Branch valid = begin_if(b, slice.is_valid);
  update_columns(p, &slice, column, 1);
  end_if(b, &valid);
  end_for(b, &steps);
  end_for(b, &share);
}

// A bit for each lane of the warp, set where it has the flag.
static Value ballot(Emitter* e, Value flag) {
  Builder* b = &e->b;
  Type type = int_type(b, warp_size(e));
  Value bits = binary(b, "arith.shli", cast(b, "arith.extui", flag, type),
                      convert(b, lane_id(e), type));
  for (int distance = 1; distance < warp_size(e); distance *= 2) {
    Value other =
        binary(b, "arith.xori", lane_id(e), index_constant(e, distance));
    bits = binary(b, "arith.ori", bits, from_lane(e, bits, other));
  }
  return bits;
}

// The warp takes the lanes' slices in turn. A column always falls to one lane.
static void apply_slices(const Plan* p, const Slice* own, Value owned) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Value pending = ballot(e, owned);
  SetBits lanes = begin_set_bits(b, 1, &pending, e->index);
  Slice slice = {.source = from_lane(e, own->source, lanes.bit)};
  slice.destination = from_lane(e, own->destination, lanes.bit);
  Loop columns =
      begin_for(b, lane_id(e), size_value(e, p->columns), warp_size(e));
  update_columns(p, &slice, columns.index, 1);
  end_for(b, &columns);
  end_for(b, &lanes.loop);
}

// Each lane has one element. Those that share a place all combine each other's,
// in order, and so store the same.
static void apply_elements(const Plan* p, const Slice* own, Value owned) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  int count = p->scatter.count;
  Value incoming[MAX_ORDERED];
  Value state[MAX_ORDERED + 1];
  load_each(p, operand, own->source, 1, incoming);
  for (int i = 0; i < count; i++) state[i] = incoming[i];
  Branch reads = begin_if_carrying(b, owned, count, state);
  load_each(p, result, own->destination, 1, state);
  end_if(b, &reads);
  barrier(b);
  state[count] = ballot(e, owned);
  SetBits lanes = begin_set_bits(b, count + 1, state, e->index);
  Value combined[MAX_ORDERED];
  for (int i = 0; i < count; i++)
    combined[i] = from_lane(e, incoming[i], lanes.bit);
  apply_region(e, p->scatter.op, combined, state, combined);
  Value meets = compare(b, EQUAL, from_lane(e, own->destination, lanes.bit),
                        own->destination);
  for (int i = 0; i < count; i++)
    state[i] = choose(b, meets, combined[i], state[i]);
  end_for(b, &lanes.loop);
  Branch writes = begin_if(b, owned);
  store_each(p, own->destination, state);
  end_if(b, &writes);
  barrier(b);
}

// A block of one warp owns a part of the places at one position of `apart`. Its
// lanes read the indices side by side.
static void scatter_by_warps(const Plan* p) {
  enum { WARPS_PER_MULTIPROCESSOR = 16, STEPS_PER_PART = 8 };
  Emitter* e = p->e;
  Builder* b = &e->b;
  int64_t wanted =
      (int64_t)WARPS_PER_MULTIPROCESSOR * e->target.gpu->multiprocessors;
  int64_t parts = power_of_two_above(
      min64(min64(wanted / estimate(p->apart.extent), GPU_MOST_PARTS),
            estimate(p->ordered.extent) / STEPS_PER_PART));
  e->block_size = warp_size(e);
  Loop share = begin_block_share(
      e, mul_const(b, size_value(e, p->apart.extent), parts), MOST_BLOCKS);
  Value apart = share.index;
  Value part = take_digit(b, &apart, parts);
  Value steps = size_value(e, p->ordered.extent);
  Loop chunks = begin_for(b, index_constant(e, 0), steps, warp_size(e));
  Value step = add(b, chunks.index, e->thread);
  Slice slice = locate(p, apart, minimum(b, step, add_const(b, steps, -1)));
  Value owned = both(b, compare(b, LESS, step, steps),
                     is_owned(p, &slice, 0, part, parts));
  (size_is(p->columns, 1) ? apply_elements : apply_slices)(p, &slice, owned);
  end_for(b, &chunks);
  end_for(b, &share);
}

void emit_scatter(Emitter* e, Op op) {
  Plan plan = make_plan(e, op);
  if (!e->target.gpu) {
    scatter_on_cpu(&plan);
    return;
  }
  int64_t steps = estimate(plan.ordered.extent);
  int64_t threads = estimate(size_times(plan.apart.extent, plan.columns));
  bool is_wide = plan.apart_is_inner || estimate(plan.columns) >= warp_size(e);
  if (steps <= GPU_FEW_STEPS || (is_wide && threads >= steps * warp_size(e))) {
    scatter_by_threads(&plan);
  } else {
    scatter_by_warps(&plan);
  }
}
