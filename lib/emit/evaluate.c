#include "emit/evaluate.h"

#include "emit/lanes.h"

Evaluator evaluator_at(Emitter* e, const Space* space, Point point) {
  return (Evaluator){.e = e,
                     .space = space,
                     .point = point,
                     .domain = whole_domain(&space->axes)};
}

void free_evaluator(Evaluator* evaluator) { free(evaluator->known.items); }

static Value scalar_lanes(Evaluator* evaluator, Value scalar) {
  Attr known = constant_attr(scalar);
  return spread(evaluator, known.ptr ? constant(&evaluator->e->b, known)
                                     : address_of(evaluator->e, scalar));
}

void give_element(Evaluator* evaluator, Value tensor,
                  const Coordinates* element, Value lanes) {
  PUSH(evaluator->known,
       (KnownElement){tensor, row_major_offset(type_of(tensor), element),
                      lanes});
}

static void remember_result(Evaluator* evaluator, const Generic* generic,
                            const Coordinates* loops, int index, Value lanes) {
  Value tensor = result(generic->op, index);
  Coordinates element =
      operand_coordinates(generic, generic->input_count + index, loops);
  give_element(evaluator, tensor, &element, lanes);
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
  if (!is_tensor(tensor)) return scalar_lanes(evaluator, tensor);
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
  Value lanes =
      load_lanes(evaluator, &(Place){.tensor = tensor, .offset = offset});
  PUSH(evaluator->known, (KnownElement){tensor, offset, lanes});
  return lanes;
}

Value evaluate_init(Evaluator* evaluator, const Kernel* kernel, int index) {
  int output = kernel->hero.input_count + index;
  Coordinates element =
      operand_coordinates(&kernel->hero, output, &kernel->hero_loops);
  return evaluate(evaluator, operand(kernel->hero.op, output), &element);
}

Value evaluate_result(Evaluator* evaluator, const Kernel* kernel, int index) {
  const Generic* root = &kernel->root;
  Coordinates element =
      operand_coordinates(root, root->input_count + index, &kernel->root_loops);
  return evaluate(evaluator, result(root->op, index), &element);
}

void store_results(Evaluator* evaluator, const Kernel* kernel,
                   Values hero_results) {
  for (int i = 0; i < hero_results.count; i++) {
    remember_result(evaluator, &kernel->hero, &kernel->hero_loops, i,
                    hero_results.items[i]);
  }
  for (int i = 0; i < result_count(kernel->op); i++) {
    Value lanes = evaluate_result(evaluator, kernel, i);
    Place place = {.tensor = result(kernel->op, i),
                   .offset = result_offset(kernel, i)};
    store_lanes(evaluator, &place, lanes);
  }
}
