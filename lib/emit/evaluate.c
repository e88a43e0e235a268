#include "emit/evaluate.h"

// The runtime aligns a GPU's buffers this far.
enum { GPU_BUFFER_ALIGNMENT = 16 };

Evaluator evaluator_at(Emitter* e, const Space* space, Point point) {
  return (Evaluator){.e = e, .space = space, .point = point};
}

void free_evaluator(Evaluator* evaluator) { free(evaluator->known.items); }

static Type lanes_type(const Evaluator* evaluator, Type type) {
  int lanes = evaluator->point.lanes;
  return lanes == 1 ? element_of(type) : vector_type(lanes, element_of(type));
}

static Value spread(Evaluator* evaluator, Value scalar) {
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

static int64_t step_of(const Evaluator* evaluator, const Offset* index) {
  const Point* point = &evaluator->point;
  if (point->lanes == 1) return 0;
  return lane_step(evaluator->space, index, point->lane_group, point->lanes);
}

static Value first_index(Evaluator* evaluator, const Offset* index) {
  return offset_value(evaluator->e, evaluator->space, index, &evaluator->point);
}

// A clipped lane repeats the last one inside.
static Value index_of_lane(Evaluator* evaluator, const Offset* index,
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
  return offset_value(e, evaluator->space, index, &point);
}

static Value index_lanes(Evaluator* evaluator, const Offset* index) {
  Builder* b = &evaluator->e->b;
  int64_t step = step_of(evaluator, index);
  if (step != UNEVEN_STEP) {
    Value first = spread(evaluator, first_index(evaluator, index));
    if (step == 0) return first;
    return add(b, first, mul_const(b, lane_numbers(b, type_of(first)), step));
  }
  ValueArray lanes = {0};
  for (int lane = 0; lane < evaluator->point.lanes; lane++) {
    PUSH(lanes, index_of_lane(evaluator, index, lane));
  }
  Value vector = from_lanes(b, VALUES_IN(lanes));
  free(lanes.items);
  return vector;
}

static int64_t vector_alignment(const Evaluator* evaluator, Type type,
                                const Offset* offset) {
  int64_t bytes = element_bytes(type);
  if (!evaluator->e->target.gpu) return bytes;
  const Point* point = &evaluator->point;
  return min64(GPU_BUFFER_ALIGNMENT,
               bytes * lane_alignment(evaluator->space, offset,
                                      point->lane_group, point->lanes));
}

static Value load_lanes(Evaluator* evaluator, Value tensor,
                        const Offset* offset) {
  Builder* b = &evaluator->e->b;
  Type stored = storage_type(type_of(tensor));
  Value base = address_of(evaluator->e, tensor);
  int64_t step = step_of(evaluator, offset);
  if (step == 0) {
    return spread(evaluator,
                  load_at(b, stored, base, first_index(evaluator, offset)));
  }
  if (step == 1) {
    Value address =
        element_address(b, base, stored, first_index(evaluator, offset));
    return masked_load(
        b, lanes_type(evaluator, stored), address,
        vector_alignment(evaluator, stored, offset),
        lane_mask(evaluator->e, evaluator->space, &evaluator->point));
  }
  ValueArray lanes = {0};
  for (int lane = 0; lane < evaluator->point.lanes; lane++) {
    PUSH(lanes,
         load_at(b, stored, base, index_of_lane(evaluator, offset, lane)));
  }
  Value vector = from_lanes(b, VALUES_IN(lanes));
  free(lanes.items);
  return vector;
}

static void store_lanes(Evaluator* evaluator, Value tensor,
                        const Offset* offset, Value lanes) {
  Builder* b = &evaluator->e->b;
  Type stored = storage_type(type_of(tensor));
  Value base = address_of(evaluator->e, tensor);
  lanes = bit_width(type_of(lanes)) == 1 ? cast(b, "arith.extui", lanes, stored)
                                         : convert(b, lanes, stored);
  if (evaluator->point.lanes == 1) {
    store_at(b, lanes, base, first_index(evaluator, offset));
    return;
  }
  Value mask = lane_mask(evaluator->e, evaluator->space, &evaluator->point);
  if (step_of(evaluator, offset) == 1) {
    Value address =
        element_address(b, base, stored, first_index(evaluator, offset));
    masked_store(b, lanes, address, vector_alignment(evaluator, stored, offset),
                 mask);
    return;
  }
  for (int lane = 0; lane < evaluator->point.lanes; lane++) {
    Branch inside = begin_if(b, mask.ptr ? extract_lane(b, mask, lane) : mask);
    store_at(b, extract_lane(b, lanes, lane), base,
             index_of_lane(evaluator, offset, lane));
    end_if(b, &inside);
  }
}

// Import has clamped the indices, so every lane is in bounds.
static Value gather(Evaluator* evaluator, Op extract,
                    const PointerMap* values) {
  Emitter* e = evaluator->e;
  Builder* b = &e->b;
  Value tensor = operand(extract, 0);
  Type element = element_of(type_of(tensor));
  if (!mlirValueIsABlockArgument(tensor)) {  // a tensor.empty
    return zero(b, lanes_type(evaluator, element));
  }
  Sizes shape = sizes_of(type_of(tensor));
  Type i64 = int_type(b, 64);
  Value offsets = zero(b, vector_type(evaluator->point.lanes, i64));
  for (int dim = 0; dim < shape.rank; dim++) {
    Value index =
        convert(b, mapped_value(values, operand(extract, dim + 1)), i64);
    Value extent = convert(b, size_value(e, shape.dims[dim]), i64);
    offsets = mul(b, offsets, splat(b, extent, evaluator->point.lanes));
    offsets = add(b, offsets, splat(b, index, 1));
  }
  ValueArray lanes = {0};
  for (int lane = 0; lane < evaluator->point.lanes; lane++) {
    PUSH(lanes, load_at(b, storage_type(element), address_of(e, tensor),
                        extract_lane(b, offsets, lane)));
  }
  Value loaded =
      lanes.count == 1 ? lanes.items[0] : from_lanes(b, VALUES_IN(lanes));
  free(lanes.items);
  return convert(b, loaded, element);
}

// Whether `value` is a constant or a scalar argument of the kernel.
static bool is_uniform(const Evaluator* evaluator, Value value) {
  return constant_attr(value).ptr ||
         (!is_tensor(value) && map_find(&evaluator->e->addresses, value.ptr));
}

static Value uniform_lanes(Evaluator* evaluator, Value scalar) {
  Attr value = constant_attr(scalar);
  if (!value.ptr) return spread(evaluator, address_of(evaluator->e, scalar));
  Type type = lanes_type(evaluator, type_of(scalar));
  return constant(&evaluator->e->b,
                  mlirTypeIsAVector(type)
                      ? mlirDenseElementsAttrSplatGet(type, value)
                      : value);
}

static void evaluate_op(Evaluator* evaluator, Op op, const Coordinates* loops,
                        PointerMap* values) {
  Builder* b = &evaluator->e->b;
  MlirLocation outer = b->loc;
  b->loc = location_of(op);
  for (int i = 0; i < operand_count(op); i++) {
    Value input = operand(op, i);
    if (is_uniform(evaluator, input) && !map_find(values, input.ptr)) {
      map_value(values, input, uniform_lanes(evaluator, input));
    }
  }
  if (op_is(op, "linalg.index")) {
    int64_t loop = mlirIntegerAttrGetValueInt(get_attr(op, "dim"));
    Offset index = plain_offset(&loops->dims[loop]);
    Value lanes = index_lanes(evaluator, &index);
    map_value(values, result(op, 0), convert(b, lanes, index_type(b)));
  } else if (op_is(op, "tensor.extract")) {
    map_value(values, result(op, 0), gather(evaluator, op, values));
  } else if (!op_is(op, "arith.constant")) {
    Op copy = clone_op(b, op, values);
    for (int i = 0; i < result_count(copy); i++) {
      Value made = result(copy, i);
      mlirValueSetType(made, lanes_type(evaluator, type_of(made)));
    }
  }
  b->loc = outer;
}

void evaluate_body(Evaluator* evaluator, const Generic* generic,
                   const Coordinates* loops, Values wanted,
                   PointerMap* values) {
  PointerMap needed = find_needed(generic, wanted);
  MlirBlock body = body_of(generic->op);
  for (int i = 0; i < argument_count(body); i++) {
    Value element = argument(body, i);
    if (!map_find(&needed, element.ptr) || map_find(values, element.ptr)) {
      continue;
    }
    Coordinates at = operand_coordinates(generic, i, loops);
    map_value(values, element,
              evaluate(evaluator, operand(generic->op, i), &at));
  }
  FOR_EACH_OP(op, body) {
    bool is_needed = false;
    for (int i = 0; i < result_count(op); i++) {
      is_needed |= map_find(&needed, result(op, i).ptr) != NULL;
    }
    if (is_needed) evaluate_op(evaluator, op, loops, values);
  }
  for (int i = 0; i < wanted.count; i++) {
    if (is_uniform(evaluator, wanted.items[i])) {
      map_value(values, wanted.items[i],
                uniform_lanes(evaluator, wanted.items[i]));
    }
  }
  map_free(&needed);
}

static void remember_result(Evaluator* evaluator, const Generic* generic,
                            const Coordinates* loops, int index, Value lanes) {
  Value tensor = result(generic->op, index);
  Coordinates element =
      operand_coordinates(generic, generic->input_count + index, loops);
  PUSH(evaluator->known,
       (KnownElement){tensor, row_major_offset(type_of(tensor), &element),
                      lanes});
}

static Value evaluate_generic(Evaluator* evaluator, const Generic* generic,
                              int index, const Coordinates* element) {
  Coordinates loops =
      loop_coordinates(generic, generic->input_count + index, element);
  ValueArray yielded = operands_of(terminator_of(generic->op));
  PointerMap values = {0};
  evaluate_body(evaluator, generic, &loops, VALUES_IN(yielded), &values);
  for (int i = 0; i < yielded.count; i++) {
    remember_result(evaluator, generic, &loops, i,
                    mapped_value(&values, yielded.items[i]));
  }
  Value lanes =
      mapped_value(&values, operand(terminator_of(generic->op), index));
  map_free(&values);
  free(yielded.items);
  return lanes;
}

Value evaluate(Evaluator* evaluator, Value tensor, const Coordinates* element) {
  Builder* b = &evaluator->e->b;
  if (!is_tensor(tensor)) return uniform_lanes(evaluator, tensor);
  Offset offset = row_major_offset(type_of(tensor), element);
  for (int i = 0; i < evaluator->known.count; i++) {
    const KnownElement* known = &evaluator->known.items[i];
    if (same_value(known->tensor, tensor) &&
        same_offset(&known->offset, &offset)) {
      return known->lanes;
    }
  }
  Generic producer;
  if (match_generic(defining_op(tensor), &producer)) {
    return evaluate_generic(evaluator, &producer,
                            (int)mlirOpResultGetResultNumber(tensor), element);
  }
  if (!mlirValueIsABlockArgument(tensor)) {  // a tensor.empty
    return zero(b, lanes_type(evaluator, type_of(tensor)));
  }
  Value lanes = convert(b, load_lanes(evaluator, tensor, &offset),
                        element_of(type_of(tensor)));
  PUSH(evaluator->known, (KnownElement){tensor, offset, lanes});
  return lanes;
}

Value evaluate_init(Evaluator* evaluator, const Kernel* kernel, int index) {
  int output = kernel->hero.input_count + index;
  Coordinates element =
      operand_coordinates(&kernel->hero, output, &kernel->hero_loops);
  return evaluate(evaluator, operand(kernel->hero.op, output), &element);
}

void store_results(Evaluator* evaluator, const Kernel* kernel,
                   Values hero_results) {
  for (int i = 0; i < hero_results.count; i++) {
    remember_result(evaluator, &kernel->hero, &kernel->hero_loops, i,
                    hero_results.items[i]);
  }
  const Generic* root = &kernel->root;
  for (int i = 0; i < result_count(root->op); i++) {
    Coordinates element =
        operand_coordinates(root, root->input_count + i, &kernel->root_loops);
    Value lanes = evaluate(evaluator, result(root->op, i), &element);
    Offset offset = result_offset(kernel, i);
    store_lanes(evaluator, result(kernel->op, i), &offset, lanes);
  }
}
