#include "emit/footprint.h"

enum { MATH_FUNCTION_COST = 20 };

typedef struct {
  const Domain* domain;
  PointerMap visited;
  Footprint footprint;
} Survey;

static void note_extract(Footprint* footprint, const Facts* facts, Op extract) {
  Value tensor = operand(extract, 0);
  Coordinates element = {.rank = operand_count(extract) - 1};
  for (int dim = 0; dim < element.rank; dim++) {
    const Fact* index = fact_of(facts, operand(extract, 1 + dim));
    // An unknown index is as badly aligned as 1.
    element.dims[dim] = index->kind ? index->line : (Index){.constant = 1};
    if (index->kind == NO_LINE) footprint->gathered_axes |= index->axes;
  }
  footprint->has_extracts = true;
  PUSH(footprint->accesses,
       (Access){tensor, row_major_offset(type_of(tensor), &element)});
}

static bool is_math_function(Op op) {
  static const char* const instructions[] = {
      "math.absf",  "math.absi", "math.ceil",      "math.copysign",
      "math.floor", "math.fma",  "math.roundeven", "math.rsqrt",
      "math.sqrt",  "math.trunc"};
  bool is_function = op_in_dialect(op, "math");
  for (int i = 0; is_function && i < COUNT_OF(instructions); i++) {
    is_function = !op_is(op, instructions[i]);
  }
  return is_function;
}

static void note_op(Footprint* footprint, const Facts* facts, Op op) {
  if (op_is(op, "tensor.extract")) {
    note_extract(footprint, facts, op);
    return;
  }
  if (result_count(op) > 0) {
    const Fact* made = fact_of(facts, result(op, 0));
    if (made->kind == EXACT_LINE || made->same_as.ptr) return;
    if (made->cut && is_power_of_two(made->axes)) {
      footprint->cuts[__builtin_ctz(made->axes)] = made->cut;
    }
    footprint->has_math |= is_math_function(op);
    footprint->cost += is_math_function(op) ? MATH_FUNCTION_COST : 1;
  }
  for (int i = 0; i < operand_count(op); i++) {
    const Fact* input = fact_of(facts, operand(op, i));
    if (input->kind == EXACT_LINE && input->axes) {
      PUSH(footprint->accesses, (Access){.offset = plain_offset(&input->line)});
    }
  }
}

static void survey_generic(Survey* survey, const Generic* generic,
                           const Coordinates* loops) {
  if (map_insert(&survey->visited, generic->op.ptr)->number++ > 0) return;
  Facts facts = find_facts(generic, loops, survey->domain);
  FOR_EACH_OP(op, body_of(generic->op)) {
    note_op(&survey->footprint, &facts, op);
  }
  free_facts(&facts);
  for (int i = 0; i < operand_count(generic->op); i++) {
    Value tensor = operand(generic->op, i);
    Generic producer;
    if (!match_generic(defining_op(tensor), &producer)) continue;
    Coordinates element = operand_coordinates(generic, i, loops);
    Coordinates inner = loop_coordinates(
        &producer,
        producer.input_count + (int)mlirOpResultGetResultNumber(tensor),
        &element);
    survey_generic(survey, &producer, &inner);
  }
}

Footprint find_footprint(const Kernel* kernel, const Domain* domain) {
  Survey survey = {domain, {0}, {.accesses = find_accesses(kernel)}};
  survey_generic(&survey, &kernel->hero, &kernel->hero_loops);
  survey_generic(&survey, &kernel->root, &kernel->root_loops);
  map_free(&survey.visited);
  return survey.footprint;
}
