// Moves the ops that widen a narrow tensor into the contractions and gathers
// that read the wide one. Left outside, they would make a wide copy of a weight
// when the module is prepared, and every call would read that.
#include "emit/contraction.h"
#include "graph/fold.h"
#include "graph/graph.h"
#include "graph/reads.h"
#include "graph/split_loops.h"
#include "graph/sub_bytes.h"
#include "ir/control.h"
#include "passes.h"

enum {
  MAX_WIDENING_OPS = 24,
  MAX_INPUTS = 12,
  // A wide copy of a smaller table costs less than widening at each read.
  MIN_GATHERED_ELEMENTS = 16 << 10,
};

// Looking for the narrow tensor.

static Op producer_of(Value tensor) {
  Regrouping regrouping;
  return defining_op(match_regrouping(tensor, &regrouping) ? regrouping.source
                                                           : tensor);
}

static bool is_cheap(Op op) {
  return op_in_dialect(op, "arith") || op_in_dialect(op, "linalg") ||
         op_is(op, "tensor.extract") || op_is(op, "math.fma");
}

// The input whose elements pair off with the result's; -1 where the op is not
// cheap arithmetic on such an input.
static int widened_input(Op op, Generic* generic) {
  if (!match_generic(op, generic) || generic->has_reduction ||
      result_count(op) != 1 || !has_free_loops(generic) ||
      has_uses(argument(body_of(op), generic->input_count))) {
    return -1;
  }
  FOR_EACH_OP(nested, body_of(op)) {
    if (!is_cheap(nested)) return -1;
  }
  int found = -1;
  for (int i = generic->input_count - 1; i >= 0; i--) {
    Projection projection;
    if (!match_projection(generic, i, &projection) ||
        !is_static(type_of(operand(op, i)))) {
      return -1;
    }
    if (is_tensor(operand(op, i)) && match_one_to_one(generic, i, &projection))
      found = i;
  }
  return found;
}

// The least memory that a tensor can be computed from, by such ops.
typedef struct {
  int64_t bytes;
  int narrowest;  // the bits of an element, among the largest tensors there
  bool is_constant;
} Sources;

static Sources find_sources(Value tensor, int* budget) {
  Type type = type_of(tensor);
  Op op = producer_of(tensor);
  Sources own = {byte_size(type), storage_bits(type), is_prepared(tensor)};
  Unpacking unpacking;
  Generic generic;
  if (match_unpacking(op, &unpacking)) {
    return (Sources){byte_size(type_of(unpacking.bytes)), unpacking.bits,
                     is_prepared(unpacking.bytes)};
  }
  if (--*budget < 0) return own;
  bool widens = widened_input(op, &generic) >= 0;
  if (!widens && !(match_generic(op, &generic) && is_free_to_repeat(&generic) &&
                   generic.input_count == 1 && result_count(op) == 1 &&
                   is_static(type_of(operand(op, 0))))) {
    return own;
  }
  Sources all = {0, own.narrowest, true};
  for (int i = 0; i < generic.input_count; i++) {
    Value input = operand(op, i);
    if (!is_tensor(input)) continue;
    Sources part = find_sources(input, budget);
    all.bytes += part.bytes;
    if (element_count(type_of(input)) == element_count(type)) {
      all.narrowest = (int)min64(all.narrowest, part.narrowest);
      all.is_constant &= part.is_constant;
    }
  }
  return all.bytes < own.bytes ? all : own;
}

static Sources sources_of(Value tensor) {
  int budget = MAX_WIDENING_OPS;
  return find_sources(tensor, &budget);
}

static bool is_static_tensor(Value value) {
  return is_tensor(value) && element_count(type_of(value)) > 1;
}

// Whether reading what lies behind it saves memory.
static bool has_smaller_sources(Value tensor) {
  return is_static_tensor(tensor) &&
         sources_of(tensor).bytes < byte_size(type_of(tensor));
}

static bool is_widened(Value tensor) {
  if (!is_static_tensor(tensor)) return false;
  Sources sources = sources_of(tensor);
  return sources.narrowest < storage_bits(type_of(tensor)) &&
         sources.bytes <= byte_size(type_of(tensor)) / 4 * 3;
}

// Into a contraction.

static void split_to_match(Generic* generic, int operand_index,
                           const Parts* dims) {
  Parts loops[MAX_DIMS];
  if (plan_split(generic, operand_index, dims, loops))
    split_loops(generic, loops);
}

static void remove_reshapes(Generic* hero, int input) {
  Regrouping regrouping;
  Generic producer;
  if (match_regrouping(operand(hero->op, input), &regrouping)) {
    split_to_match(hero, input, regrouping.dims);
  }
  if (match_regrouping(operand(hero->op, input), &regrouping) &&
      widened_input(defining_op(regrouping.source), &producer) >= 0) {
    split_to_match(&producer, producer.input_count, regrouping.source_dims);
    simplify_reads(&producer);
  }
  simplify_reads(hero);
}

// Adds it after the others, and returns its element in the body.
static Value add_input(Generic* generic, Value tensor, MlirAffineMap map) {
  Op op = generic->op;
  MlirContext context = context_of(op);
  int at = generic->input_count++;
  int count = operand_count(op) + 1;
  Value* operands = NEW(Value, count);
  Attr* maps = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    operands[i] = i == at ? tensor : operand(op, i - (i > at));
    maps[i] =
        mlirAffineMapAttrGet(i == at ? map : indexing_map(op, i - (i > at)));
  }
  int32_t segments[] = {generic->input_count, result_count(op)};
  mlirOperationSetOperands(op, count, operands);
  set_attr(op, "indexing_maps", mlirArrayAttrGet(context, count, maps));
  set_attr(op, "operandSegmentSizes", i32_array_attr(context, 2, segments));
  free(maps);
  free(operands);
  return mlirBlockInsertArgument(body_of(op), at, element_of(type_of(tensor)),
                                 location_of(op));
}

// Which of the hero's loops each of the producer's is.
static Projection shared_loops(const Generic* hero, int input,
                               const Generic* producer) {
  Projection read;
  Projection written;
  match_projection(hero, input, &read);
  match_projection(producer, producer->input_count, &written);
  Projection loops = {.rank = producer->loops.rank};
  for (int i = 0; i < loops.rank; i++) loops.loop[i] = NO_LOOP;
  for (int dim = 0; dim < written.rank; dim++) {
    if (written.loop[dim] != NO_LOOP)
      loops.loop[written.loop[dim]] = read.loop[dim];
  }
  return loops;
}

// The scalar that a tensor is filled with, or that an operand is; or null.
static Value filler_of(Value value) {
  Generic fill;
  if (!is_tensor(value)) return value;
  if (!match_generic(producer_of(value), &fill) || fill.input_count != 1 ||
      is_tensor(operand(fill.op, 0)) || result_count(fill.op) != 1 ||
      !same_value(operand(terminator_of(fill.op), 0),
                  argument(body_of(fill.op), 0)) ||
      !is_free_to_repeat(&fill)) {
    return (Value){0};
  }
  return operand(fill.op, 0);
}

// The producer's input `widened` takes the place of its result.
static void inline_producer(Generic* hero, int input, const Generic* producer,
                            int widened) {
  Op op = producer->op;
  Builder b = builder_before(mlirBlockGetFirstOperation(body_of(hero->op)));
  Projection shared = shared_loops(hero, input, producer);
  MlirAffineMap to_producer =
      projection_map(b.context, hero->loops.rank, shared);
  Value loops[MAX_DIMS];
  for (int i = 0; i < shared.rank; i++) {
    loops[i] = shared.loop[i] == NO_LOOP ? zero(&b, index_type(&b))
                                         : iteration_index(&b, shared.loop[i]);
  }
  PointerMap values = {0};
  for (int i = 0; i < producer->input_count; i++) {
    if (i == widened) continue;
    Value element = filler_of(operand(op, i));
    if (!element.ptr) {
      element = add_input(hero, operand(op, i),
                          compose_maps(indexing_map(op, i), to_producer));
    }
    map_value(&values, argument(body_of(op), i), element);
  }
  MlirBlock body = body_of(hero->op);
  Value narrow = argument(body_of(op), widened);
  map_value(&values, narrow,
            mlirBlockInsertArgument(body, input + 1, type_of(narrow), b.loc));
  mlirValueReplaceAllUsesOfWith(argument(body, input),
                                inline_body(&b, op, loops, &values));
  mlirBlockEraseArgument(body, input);
  erase_unused_ops(body);
  replace_input(hero, input, operand(op, widened),
                compose_maps(indexing_map(op, widened), to_producer));
}

// Takes one step towards the narrow tensor. False where there is none.
static bool narrow_input(Generic* hero, int input) {
  Value tensor = operand(hero->op, input);
  Unpacking unpacking;
  if (!has_smaller_sources(tensor)) return false;
  if (match_unpacking(producer_of(tensor), &unpacking)) {
    read_sub_bytes(hero->op, input, &unpacking);
    return false;
  }
  remove_reshapes(hero, input);
  Generic producer;
  Projection projection;
  if (!has_smaller_sources(operand(hero->op, input)) ||
      !match_projection(hero, input, &projection)) {
    return false;
  }
  int widened = widened_input(defining_op(operand(hero->op, input)), &producer);
  if (widened < 0) return !same_value(tensor, operand(hero->op, input));
  if (hero->input_count + producer.input_count > MAX_INPUTS) return false;
  inline_producer(hero, input, &producer, widened);
  return true;
}

// What is smaller than the weight, such as its scales, is left to be hoisted.
static void narrow_operand(Generic* hero, int input) {
  int64_t count = element_count(type_of(operand(hero->op, input)));
  for (int i = input, added = hero->input_count; i < hero->input_count;
       i = added++) {
    for (int step = 0; step < MAX_WIDENING_OPS &&
                       element_count(type_of(operand(hero->op, i))) == count &&
                       narrow_input(hero, i);) {
      step++;
    }
  }
}

static bool is_float_product(const Generic* generic) {
  if (!is_contraction(generic) || !is_float(type_of(result(generic->op, 0))))
    return false;
  for (int i = 0; i < generic->input_count; i++) {
    Projection projection;
    if (!match_projection(generic, i, &projection)) return false;
  }
  return !is_row_reduction(generic);
}

static void narrow_contraction(Generic* hero) {
  int count = hero->input_count;
  for (int i = 0; i < count; i++) {
    if (!is_widened(operand(hero->op, i)) || !is_float_product(hero)) continue;
    Contraction c = view_contraction(hero);
    if (i != c.lhs.input && i != c.rhs.input) continue;
    narrow_operand(hero, i);
    repack_nibbles(hero->op, i);
  }
}

// Into a gather.

static void extract_past_reshapes(Op extract) {
  Regrouping regrouping;
  if (!match_regrouping(operand(extract, 0), &regrouping)) return;
  Builder b = builder_before(extract);
  Value digits[MAX_DIMS];
  for (int dim = 0; dim + 1 < operand_count(extract); dim++) {
    Parts parts = regrouping.dims[dim];
    Value index = operand(extract, 1 + dim);
    for (int i = parts.count - 1; i >= 0; i--) {
      digits[&parts.items[i] - regrouping.factors] =
          i > 0 ? take_digit(&b, &index, parts.items[i].factor) : index;
    }
  }
  Value at[MAX_DIMS + 1] = {regrouping.source};
  int rank = shape_of(type_of(regrouping.source)).rank;
  for (int dim = 0; dim < rank; dim++) {
    Parts parts = regrouping.source_dims[dim];
    at[1 + dim] = zero(&b, index_type(&b));
    for (int i = 0; i < parts.count; i++) {
      at[1 + dim] = add(&b, mul_const(&b, at[1 + dim], parts.items[i].factor),
                        digits[&parts.items[i] - regrouping.factors]);
    }
  }
  mlirOperationSetOperands(extract, 1 + rank, at);
}

static bool is_widened_weight(Value table) {
  return element_count(type_of(table)) >= MIN_GATHERED_ELEMENTS &&
         is_widened(table) && sources_of(table).is_constant;
}

// Takes one step towards each narrow table. False where there is none.
static bool narrow_extracts(Op reader) {
  bool changed = false;
  FOR_EACH_OP(op, body_of(reader)) {
    Generic producer;
    if (!op_is(op, "tensor.extract") || !is_widened_weight(operand(op, 0)))
      continue;
    extract_past_reshapes(op);
    if (!match_generic(defining_op(operand(op, 0)), &producer)) continue;
    inline_copy(reader, op, &producer);
    changed = true;
  }
  return changed;
}

static bool run(Op module, RunningPass* pass) {
  OpArray ops = collect_ops(module, "linalg.generic");
  bool has_new_extracts = false;
  for (int i = 0; i < ops.count; i++) {
    Generic generic;
    if (!match_generic(ops.items[i], &generic)) continue;
    if (generic.has_reduction) narrow_contraction(&generic);
    while (!get_attr(generic.op, PADDING_ATTR).ptr &&
           narrow_extracts(generic.op)) {
      has_new_extracts = true;
    }
  }
  free(ops.items);
  on_each_block(module, erase_unused_ops);
  return !has_new_extracts || bridge_run_nested(pass, module, "lower-affine");
}

const PassDefinition inline_dequantization_pass = {
    .name = "tc-inline-dequantization",
    .summary = "Widen narrow weights inside the ops that read them",
    .run = run,
    .dialects = "affine arith linalg tc tensor"};
