#include "emit/lanes.h"

#include "emit/shuffles.h"
#include "emit/streaming.h"

// The runtime aligns a GPU's buffers this far.
enum { GPU_BUFFER_ALIGNMENT = 16 };
// Beyond this, loading the gaps too costs more than a load for each lane.
enum { MAX_SHUFFLED_STEP = 4 };

Type lanes_type(const Evaluator* evaluator, Type type) {
  int lanes = evaluator->point.lanes;
  return lanes == 1 ? element_of(type) : vector_type(lanes, element_of(type));
}

Value spread(Evaluator* evaluator, Value scalar) {
  int lanes = evaluator->point.lanes;
  return lanes == 1 ? scalar : splat(&evaluator->e->b, scalar, lanes);
}

Value lane_mask(Emitter* e, const Space* space, const Point* point) {
  Builder* b = &e->b;
  if (!point->clipped) return (Value){0};
  Value extent = size_value(e, group_extent(space, point->lane_group));
  Value left = sub(b, extent, point->position[point->lane_group]);
  left = convert(b, min_const(b, left, point->lanes), int_type(b, 32));
  left = splat(b, left, point->lanes);
  return compare(b, LESS, lane_numbers(b, type_of(left)), left);
}

static Value mask_of(Evaluator* evaluator) {
  return lane_mask(evaluator->e, evaluator->space, &evaluator->point);
}

int64_t step_of(const Evaluator* evaluator, const Offset* offset) {
  const Point* point = &evaluator->point;
  if (point->lanes == 1) return 0;
  return lane_step(evaluator->space, offset, point->lane_group, point->lanes);
}

Value first_index(Evaluator* evaluator, const Offset* offset) {
  return offset_value(evaluator->e, evaluator->space, offset,
                      &evaluator->point);
}

// A clipped lane repeats the last one inside.
static Value index_of_lane(Evaluator* evaluator, const Offset* offset,
                           int lane) {
  Emitter* e = evaluator->e;
  Point point = evaluator->point;
  Value* position = &point.position[point.lane_group];
  *position = add_const(&e->b, *position, lane);
  if (point.clipped) {
    Value extent =
        size_value(e, group_extent(evaluator->space, point.lane_group));
    *position = minimum(&e->b, *position, add_const(&e->b, extent, -1));
  }
  return offset_value(e, evaluator->space, offset, &point);
}

// The vector of what `make` gives for each lane.
static Value lane_by_lane(Evaluator* evaluator, const Place* place,
                          Value (*make)(Evaluator*, const Place*, int)) {
  ValueArray lanes = {0};
  for (int lane = 0; lane < evaluator->point.lanes; lane++) {
    PUSH(lanes, make(evaluator, place, lane));
  }
  Value vector = from_lanes(&evaluator->e->b, VALUES_IN(lanes));
  free(lanes.items);
  return vector;
}

static Value shifted(Evaluator* evaluator, const Place* place, Value index) {
  return place->shift.ptr ? add(&evaluator->e->b, index, place->shift) : index;
}

static Value offset_of_lane(Evaluator* evaluator, const Place* place,
                            int lane) {
  return shifted(evaluator, place,
                 index_of_lane(evaluator, &place->offset, lane));
}

Value index_lanes(Evaluator* evaluator, const Offset* offset) {
  Builder* b = &evaluator->e->b;
  int64_t step = step_of(evaluator, offset);
  if (step == UNEVEN_STEP || step == DYNAMIC_STEP) {
    return lane_by_lane(evaluator, &(Place){.offset = *offset}, offset_of_lane);
  }
  Value first = spread(evaluator, first_index(evaluator, offset));
  if (step == 0) return first;
  return add(b, first, mul_const(b, lane_numbers(b, type_of(first)), step));
}

static Type stored_type(const Place* place) {
  return storage_type(type_of(place->tensor));
}

static Value address_at(Evaluator* evaluator, const Place* place, Value index) {
  return element_address(&evaluator->e->b,
                         address_of(evaluator->e, place->tensor),
                         stored_type(place), index);
}

static Value first_offset(Evaluator* evaluator, const Place* place) {
  return shifted(evaluator, place, first_index(evaluator, &place->offset));
}

static int64_t vector_alignment(const Evaluator* evaluator,
                                const Place* place) {
  int64_t bytes = element_bytes(stored_type(place));
  if (!evaluator->e->target.gpu) return bytes;
  const Point* point = &evaluator->point;
  int64_t bits =
      place->shift_unit | lane_alignment(evaluator->space, &place->offset,
                                         point->lane_group, point->lanes);
  return min64(GPU_BUFFER_ALIGNMENT,
               storage_bits(type_of(place->tensor)) * (bits & -bits) / 8);
}

// Whether a result may be stored in the memory of this argument of the kernel.
static bool is_donor(Op kernel, Value tensor) {
  Attr donors = get_attr(kernel, OVERWRITES_ATTR);
  if (!donors.ptr || !mlirAttributeIsADenseI32Array(donors)) return false;
  bool found = false;
  for (int i = 0; i < mlirDenseArrayGetNumElements(donors); i++) {
    found |= mlirDenseI32ArrayGetElement(donors, i) ==
             mlirBlockArgumentGetArgNumber(tensor);
  }
  return found;
}

static Value load_whole(Evaluator* evaluator, const Place* place, Type type,
                        Value index, int64_t alignment) {
  Builder* b = &evaluator->e->b;
  Value loaded = load(b, type, address_at(evaluator, place, index), alignment);
  if (evaluator->hoists_loads &&
      !is_donor(evaluator->e->kernel, place->tensor)) {
    set_attr(defining_op(loaded), "invariant", mlirUnitAttrGet(b->context));
  }
  return loaded;
}

static Value load_element(Evaluator* evaluator, const Place* place,
                          Value index) {
  Type stored = stored_type(place);
  return load_whole(evaluator, place, stored, index, element_bytes(stored));
}

static Value load_lane(Evaluator* evaluator, const Place* place, int lane) {
  return load_element(evaluator, place, offset_of_lane(evaluator, place, lane));
}

static Value load_run(Evaluator* evaluator, const Place* place, Value index) {
  Type stored = stored_type(place);
  return load_whole(evaluator, place, lanes_type(evaluator, stored), index,
                    element_bytes(stored));
}

// Loads whole vectors from the lowest lane's element up to the highest one's,
// and no further.
static Value load_strided(Evaluator* evaluator, const Place* place,
                          int64_t step) {
  Builder* b = &evaluator->e->b;
  int lanes = evaluator->point.lanes;
  int64_t lowest = min64(0, (lanes - 1) * step);
  int64_t last_run = lowest + (lanes - 1) * (llabs(step) - 1);
  Value first = first_offset(evaluator, place);
  Value merged = {0};
  for (int i = 0; i < llabs(step); i++) {
    int64_t start = min64(lowest + (int64_t)i * lanes, last_run);
    Value run = load_run(evaluator, place, add_const(b, first, start));
    int64_t mask[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      int64_t within = lane * step - start;
      mask[lane] = within >= 0 && within < lanes ? lanes + within : lane;
    }
    merged = shuffle(b, merged.ptr ? merged : run, run, lanes, mask);
  }
  return merged;
}

static Value load_shared_element(Evaluator* evaluator, const Place* place) {
  Builder* b = &evaluator->e->b;
  Value element =
      load_element(evaluator, place, first_offset(evaluator, place));
  return spread(evaluator,
                convert(b, element, element_of(type_of(place->tensor))));
}

Value take_fields(Builder* b, Value words, Value shifts, Type type) {
  return convert(b, binary(b, "arith.shrui", words, shifts), element_of(type));
}

static Value load_field(Evaluator* evaluator, const Place* place, int lane) {
  Builder* b = &evaluator->e->b;
  Type type = type_of(place->tensor);
  Type word = int_type(b, 32);
  Value index = offset_of_lane(evaluator, place, lane);
  Value field = take_digit(b, &index, 8 / bit_width(type));
  return take_fields(
      b, cast(b, "arith.extui", load_element(evaluator, place, index), word),
      mul_const(b, convert(b, field, word), bit_width(type)), type);
}

static Value load_fields(Evaluator* evaluator, const Place* place) {
  Builder* b = &evaluator->e->b;
  const Point* point = &evaluator->point;
  Type type = type_of(place->tensor);
  int per_byte = 8 / bit_width(type);
  int64_t step = step_of(evaluator, &place->offset);
  if (step == 0) return spread(evaluator, load_field(evaluator, place, 0));
  if (step != 1 || point->clipped || place->shift.ptr ||
      point->lanes > MAX_LANES ||
      lane_alignment(evaluator->space, &place->offset, point->lane_group,
                     point->lanes) < per_byte) {
    return lane_by_lane(evaluator, place, load_field);
  }
  // A GPU would have to take each byte out of its register first.
  int64_t alignment = vector_alignment(evaluator, place);
  int unit_bits = evaluator->e->target.gpu && alignment >= 4 ? 32 : 8;
  int per_unit = unit_bits / bit_width(type);
  Value units = load_whole(
      evaluator, place,
      vector_type(point->lanes / per_unit, int_type(b, unit_bits)),
      div_const(b, first_offset(evaluator, place), per_byte), alignment);
  int64_t mask[MAX_LANES];
  for (int lane = 0; lane < point->lanes; lane++) mask[lane] = lane / per_unit;
  Value words =
      cast(b, "arith.extui", shuffle(b, units, units, point->lanes, mask),
           int_type(b, 32));
  Value fields = mod_const(b, lane_numbers(b, type_of(words)), per_unit);
  return take_fields(b, words, mul_const(b, fields, bit_width(type)), type);
}

Value load_lanes(Evaluator* evaluator, const Place* place) {
  if (is_sub_byte(type_of(place->tensor))) return load_fields(evaluator, place);
  Builder* b = &evaluator->e->b;
  const Point* point = &evaluator->point;
  int64_t step = step_of(evaluator, &place->offset);
  if (step == 0) return load_shared_element(evaluator, place);
  int64_t reach = min64(MAX_SHUFFLED_STEP, point->lanes / 2);
  Value lanes;
  if (step == 1 && !point->clipped) {
    lanes = load_whole(
        evaluator, place, lanes_type(evaluator, stored_type(place)),
        first_offset(evaluator, place), vector_alignment(evaluator, place));
  } else if (step == 1) {
    lanes = masked_load(
        b, lanes_type(evaluator, stored_type(place)),
        address_at(evaluator, place, first_offset(evaluator, place)),
        vector_alignment(evaluator, place), mask_of(evaluator));
  } else if (step >= -reach && step <= reach && !evaluator->e->target.gpu &&
             !point->clipped && point->lanes <= MAX_LANES) {
    lanes = load_strided(evaluator, place, step);
  } else {
    lanes = lane_by_lane(evaluator, place, load_lane);
  }
  return convert(b, lanes, element_of(type_of(place->tensor)));
}

static Value load_each(Builder* b, Type stored, Value base, Value distances) {
  ValueArray lanes = {0};
  for (int i = 0; i < element_count(type_of(distances)); i++) {
    Value distance =
        cast(b, "arith.extui", extract_lane(b, distances, i), int_type(b, 64));
    PUSH(lanes, load_at(b, stored, base, distance));
  }
  Value vector = from_lanes(b, VALUES_IN(lanes));
  free(lanes.items);
  return vector;
}

// No distance is negative. AVX-512's gather instruction gains a tenth at best,
// and is seven times slower than this among stores that pass the caches.
static Value gather(Evaluator* evaluator, const Place* place, Value first,
                    Value distances) {
  return load_each(&evaluator->e->b, stored_type(place),
                   address_at(evaluator, place, first), distances);
}

// Lane i of the result is lane sources[i] of `window`, which has as many
// elements as a register has 32-bit words.
static Value permute(Emitter* e, Value window, Value sources) {
  Builder* b = &e->b;
  Type element = element_of(type_of(window));
  Type bits = int_type(b, bit_width(element));
  int width = (int)element_count(type_of(window));
  int count = (int)element_count(type_of(sources));
  int64_t mask[MAX_LANES];
  for (int i = 0; i < width; i++) mask[i] = i % count;
  Value words = cast(b, "arith.extui", cast(b, "arith.bitcast", window, bits),
                     int_type(b, 32));
  sources =
      convert(b, shuffle(b, sources, sources, width, mask), int_type(b, 32));
  words = call_intrinsic(b, e->target.cpu->permute_words, type_of(words),
                         VALUES(words, sources));
  return cast(b, "arith.bitcast",
              convert(b, slice_lanes(b, words, 0, count), bits), element);
}

// An upsampling, or a clamped border, finds all its elements in one window.
static Value gather_nearby(Evaluator* evaluator, const Place* place,
                           Value first, Value distances) {
  Emitter* e = evaluator->e;
  Builder* b = &e->b;
  Type stored = stored_type(place);
  int width = e->target.cpu->vector_bytes / 4;
  int count = (int)element_count(type_of(distances));
  if (count > width) {
    Value halves[2];
    for (int i = 0; i < 2; i++) {
      halves[i] =
          gather_nearby(evaluator, place, first,
                        slice_lanes(b, distances, i * count / 2, count / 2));
    }
    return concatenate(b, halves, 2);
  }
  Value nearest = extract_lane(b, distances, 0);
  Value sources = sub(b, distances, splat(b, nearest, count));
  Value start = add(b, first, convert(b, nearest, e->index));
  Value size = size_value(e, total_size(type_of(place->tensor)));
  Value beyond = binary(b, "arith.andi", sources,
                        int_constant(b, type_of(sources), -width));
  Value is_far = binary(b, "arith.ori",
                        any_lane(b, compare_const(b, NOT_EQUAL, beyond, 0)),
                        compare(b, GREATER, start, add_const(b, size, -width)));
  Branch branch = begin_choice(b, is_far, vector_type(count, stored));
  otherwise(b, &branch, gather(evaluator, place, first, distances));
  Value window = load_whole(evaluator, place, vector_type(width, stored), start,
                            element_bytes(stored));
  return end_choice(b, &branch, permute(e, window, sources));
}

Value gather_lanes(Evaluator* evaluator, const Place* place, Value distances) {
  Emitter* e = evaluator->e;
  Builder* b = &e->b;
  const Point* point = &evaluator->point;
  Value first = index_constant(e, 0);
  if (step_of(evaluator, &place->offset) == 0 && !point->clipped) {
    first = first_offset(evaluator, place);
  } else {
    Value offsets = index_lanes(evaluator, &place->offset);
    if (place->shift.ptr) {
      offsets = add(b, offsets, spread(evaluator, place->shift));
    }
    distances = add(b, offsets, convert(b, distances, e->index));
  }
  if (point->clipped) {
    distances =
        choose(b, mask_of(evaluator), distances, zero(b, type_of(distances)));
  }
  const CpuModel* cpu = e->target.cpu;
  bool permutes = cpu && cpu->permute_words && !point->clipped &&
                  point->lanes >= 4 && point->lanes <= MAX_LANES &&
                  is_power_of_two(point->lanes) &&
                  element_bytes(stored_type(place)) <= 4;
  Value lanes = permutes ? gather_nearby(evaluator, place, first, distances)
                         : gather(evaluator, place, first, distances);
  return convert(b, lanes, element_of(type_of(place->tensor)));
}

Value to_storage(Builder* b, Value lanes) {
  Type stored = storage_type(type_of(lanes));
  return bit_width(type_of(lanes)) == 1 ? cast(b, "arith.extui", lanes, stored)
                                        : convert(b, lanes, stored);
}

static void store_run(Evaluator* evaluator, const Place* place, Value lanes,
                      Value mask) {
  enum { LEAST_STREAMED_BYTES = 16 };
  Builder* b = &evaluator->e->b;
  Value address = address_at(evaluator, place, first_offset(evaluator, place));
  int64_t bytes = byte_size(type_of(lanes));
  Branch branch = {0};
  if (evaluator->streams.ptr && !mask.ptr && bytes >= LEAST_STREAMED_BYTES) {
    branch = begin_if(b, evaluator->streams);
    BUILD(b, "llvm.store", .operands = VALUES(lanes, address),
          .attrs = ATTRS({"alignment",
                          i64_attr(b->context, min64(bytes, CACHE_LINE_BYTES))},
                         {"nontemporal", mlirUnitAttrGet(b->context)}));
    begin_else(b, &branch);
  }
  masked_store(b, lanes, address, vector_alignment(evaluator, place), mask);
  end_if(b, &branch);
}

void store_lanes(Evaluator* evaluator, const Place* place, Value lanes) {
  Builder* b = &evaluator->e->b;
  int64_t bytes = element_bytes(stored_type(place));
  lanes = to_storage(b, lanes);
  if (evaluator->point.lanes == 1) {
    store(b, lanes,
          address_at(evaluator, place, first_offset(evaluator, place)), bytes);
    return;
  }
  Value mask = mask_of(evaluator);
  if (step_of(evaluator, &place->offset) == 1) {
    store_run(evaluator, place, lanes, mask);
    return;
  }
  for (int lane = 0; lane < evaluator->point.lanes; lane++) {
    Branch inside = begin_if(b, mask.ptr ? extract_lane(b, mask, lane) : mask);
    store(b, extract_lane(b, lanes, lane),
          address_at(evaluator, place, offset_of_lane(evaluator, place, lane)),
          bytes);
    end_if(b, &inside);
  }
}
