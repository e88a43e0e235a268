#include "graph/sibling_match.h"

#include "bridge/ir.h"
#include "emit/contraction.h"
#include "graph/graph.h"
#include "graph/split_loops.h"
#include "steer/pins.h"

// Results that are needed further apart would be held too long.
enum { MAX_DISTANCE = 64 };

bool is_static_weight(Value value) {
  if (!is_tensor(value) || !is_static(type_of(value))) return false;
  Op op = defining_op(value);
  return only_reshapes(op) ? is_static_weight(operand(op, 0))
                           : is_prepared(value);
}

static bool is_made_of_weights(const Generic* generic, Value term) {
  PointerMap needed = find_needed(generic, VALUES(term));
  MlirBlock body = body_of(generic->op);
  bool is_made = defined_inside(term, generic->op) || constant_attr(term).ptr;
  for (int i = 0; i < argument_count(body); i++) {
    Projection projection;
    is_made &= !map_find(&needed, argument(body, i).ptr) ||
               (i < generic->input_count &&
                is_static_weight(operand(generic->op, i)) &&
                match_projection(generic, i, &projection));
  }
  FOR_EACH_OP(op, body) {
    if (result_count(op) == 0 || !map_find(&needed, result(op, 0).ptr))
      continue;
    is_made &= op_in_dialect(op, "arith");
    for (int i = 0; i < operand_count(op); i++) {
      is_made &= defined_inside(operand(op, i), generic->op) ||
                 constant_attr(operand(op, i)).ptr;
    }
  }
  map_free(&needed);
  return is_made;
}

static bool match_elementwise(MlirOpOperand use, Generic* out,
                              Projection* read) {
  return match_generic(mlirOpOperandGetOwner(use), out) &&
         !out->has_reduction && is_fusable(out) &&
         match_one_to_one(out, (int)mlirOpOperandGetOperandNumber(use), read);
}

// A step runs with the product, ahead of any check that its extents fit.
static bool keeps_extents(const Generic* step, Value input, Projection read) {
  Shape shape = shape_of(type_of(input));
  for (int dim = 0; dim < read.rank; dim++) {
    int64_t extent =
        read.loop[dim] == NO_LOOP ? 1 : step->loops.dims[read.loop[dim]];
    if (extent != shape.dims[dim]) return false;
  }
  return true;
}

// `last` makes the step's result from its input `x`.
static bool match_adjustment(Op last, Value x, Adjustment* step) {
  step->term = (Value){0};
  if (op_is(last, "arith.truncf")) {
    step->name = op_name(last);
    return same_value(operand(last, 0), x) &&
           !get_attr(last, "roundingmode").ptr;
  }
  if (!op_is(last, "arith.addf") && !op_is(last, "arith.mulf")) return false;
  int side = same_value(operand(last, 1), x);
  step->name = op_name(last);
  step->term = operand(last, 1 - side);
  return same_value(operand(last, side), x) &&
         is_made_of_weights(&step->generic, step->term);
}

static bool take_step(Sibling* sibling) {
  MlirOpOperand use = mlirValueGetFirstUse(sibling->end);
  Adjustment* step = &sibling->steps[sibling->step_count];
  Projection read;
  if (sibling->step_count == MAX_STEPS_TAKEN || !has_one_use(sibling->end) ||
      !match_elementwise(use, &step->generic, &read)) {
    return false;
  }
  Op op = step->generic.op;
  Op last = defining_op(operand(terminator_of(op), 0));
  int position = (int)mlirOpOperandGetOperandNumber(use);
  Value x = argument(body_of(op), position);
  if (result_count(op) != 1 || position >= step->generic.input_count ||
      !keeps_extents(&step->generic, sibling->end, read) ||
      mlirOperationGetBlock(op).ptr !=
          mlirOperationGetBlock(sibling->product.op).ptr ||
      !match_adjustment(last, x, step)) {
    return false;
  }
  for (int loop = 0; loop < MAX_DIMS; loop++) step->dim[loop] = NO_LOOP;
  for (int dim = 0; dim < read.rank; dim++) {
    if (read.loop[dim] == NO_LOOP) continue;
    step->dim[read.loop[dim]] = sibling->end_dims.loop[dim];
  }
  match_projection(&step->generic, step->generic.input_count,
                   &sibling->end_dims);
  for (int dim = 0; dim < sibling->end_dims.rank; dim++) {
    int* loop = &sibling->end_dims.loop[dim];
    if (*loop != NO_LOOP) *loop = step->dim[*loop];
  }
  sibling->end = result(op, 0);
  sibling->step_count++;
  return true;
}

// Such as an activation, which merging would part from its contraction.
static bool has_more_epilogue(Value tensor) {
  FOR_EACH_USE(use, tensor) {
    Generic user;
    Projection read;
    if (!match_elementwise(use, &user, &read) || is_free_to_repeat(&user)) {
      return false;
    }
  }
  return true;
}

static bool has_room_to_stack(const Generic* product) {
  bool has_room = product->loops.rank <= MAX_SPLIT_RANK;
  for (int i = 0; i < operand_count(product->op); i++) {
    has_room &=
        shape_of(type_of(operand(product->op, i))).rank <= MAX_SPLIT_RANK;
  }
  return has_room;
}

static bool match_sibling(Op op, Sibling* out) {
  Generic* product = &out->product;
  if (!match_generic(op, product) || !is_contraction(product) ||
      !has_free_loops(product) || !has_room_to_stack(product)) {
    return false;
  }
  Generic fill;
  Op init = defining_op(operand(op, product->input_count));
  if (!match_generic(init, &fill) || !is_free_to_repeat(&fill) ||
      result_count(init) != 1 || operand_count(init) != 2 ||
      !constant_attr(operand(init, 0)).ptr || is_tensor(operand(init, 0)) ||
      !same_value(operand(terminator_of(init), 0),
                  argument(body_of(init), 0))) {
    return false;
  }
  out->end = result(op, 0);
  out->end_dims = identity_projection(shape_of(type_of(out->end)).rank);
  out->step_count = out->steps_done = 0;
  while (take_step(out)) continue;
  return out->end_dims.rank <= MAX_SPLIT_RANK && !has_more_epilogue(out->end);
}

static bool differ_in_weights_alone(Op x, Op y) {
  int count = operand_count(x);
  if (!op_is(y, "linalg.generic") || count != operand_count(y)) return false;
  bool shares = false;
  for (int i = 0; i < count - 1; i++) {
    Value first = operand(x, i);
    Value second = operand(y, i);
    if (!is_static_weight(first) && same_value(first, second)) {
      shares = true;
    } else if (!is_static_weight(first) || !is_static_weight(second) ||
               !same_type(type_of(first), type_of(second)) ||
               is_sub_byte(type_of(first))) {
      return false;
    }
  }
  return shares && same_value(operand(x, count - 1), operand(y, count - 1)) &&
         get_attr(x, "indexing_maps").ptr == get_attr(y, "indexing_maps").ptr &&
         get_attr(x, "iterator_types").ptr ==
             get_attr(y, "iterator_types").ptr &&
         bridge_regions_equivalent(mlirOperationGetRegion(x, 0),
                                   mlirOperationGetRegion(y, 0));
}

// The type that the next rounding from step `*at` on gives, or null.
static Type next_rounding(const Sibling* sibling, int* at) {
  while (*at < sibling->step_count) {
    const Adjustment* step = &sibling->steps[(*at)++];
    if (!step->term.ptr)
      return element_of(type_of(result(step->generic.op, 0)));
  }
  return (Type){0};
}

static bool round_alike(const Sibling* x, const Sibling* y) {
  for (int i = 0, j = 0;;) {
    Type type = next_rounding(x, &i);
    if (type.ptr != next_rounding(y, &j).ptr) return false;
    if (!type.ptr) return true;
  }
}

// The first of the result's dimensions along which only the weights vary, so
// that the stacked ones stay one run. -1 where there is none.
static int find_stack_dim(const Generic* product) {
  Contraction c = view_contraction(product);
  if (c.lhs.input < 0 || c.rhs.input < 0 ||
      is_static_weight(factor_input(&c, &c.lhs)) || c.lhs.reads_more ||
      !is_static_weight(factor_input(&c, &c.rhs))) {
    return -1;
  }
  Projection written;
  match_projection(product, product->input_count, &written);
  for (int dim = 0; dim < written.rank; dim++) {
    int loop = written.loop[dim];
    if (loop != NO_LOOP && (c.rhs.axes & ~c.lhs.axes) >> loop & 1) return dim;
  }
  return -1;
}

int find_siblings(Op first, Sibling siblings[MAX_SIBLINGS], int* stack_dim) {
  if (!match_sibling(first, &siblings[0])) return 0;
  *stack_dim = find_stack_dim(&siblings[0].product);
  if (*stack_dim < 0) return 0;
  int count = 1;
  Op op = mlirOperationGetNextInBlock(first);
  for (int seen = 0; op.ptr && seen < MAX_DISTANCE && count < MAX_SIBLINGS;
       op = mlirOperationGetNextInBlock(op)) {
    seen += op_is(op, "linalg.generic");
    count += differ_in_weights_alone(first, op) && have_same_pins(first, op) &&
             match_sibling(op, &siblings[count]) &&
             round_alike(&siblings[0], &siblings[count]);
  }
  return count;
}
