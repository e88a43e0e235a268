// Makes a scale and a shift of a batch norm: any chain, after a convolution or
// a matmul, that adds, subtracts, multiplies and divides by each channel's
// weights. Those two read only weights, so they are hoisted.
#include "emit/contraction.h"
#include "graph/graph.h"
#include "ir/extents.h"
#include "passes.h"

enum {
  // Fewer steps are no slower as they stand.
  MIN_STEPS = 3,
  // How many ops may lie between the chain and a weight.
  MAX_WEIGHT_DEPTH = 6,
};

typedef struct {
  Value source;
  OpArray links;  // generics, each of which reads the one before
  int channel_dim;
  int steps;
} Chain;

static bool comes_from_weights(Value value, int depth) {
  if (!is_tensor(value)) return constant_attr(value).ptr;
  if (is_prepared(value)) return true;
  Op op = defining_op(value);
  if (only_reshapes(op)) return comes_from_weights(operand(op, 0), depth);
  Generic generic;
  bool found = depth > 0 && match_generic(op, &generic);
  for (int i = 0; found && i < operand_count(op); i++) {
    found = !has_uses(argument(body_of(op), i)) ||
            comes_from_weights(operand(op, i), depth - 1);
  }
  return found;
}

// Whether the input is read at the very place that the result is written.
static bool reads_in_step(const Generic* generic, int input) {
  Projection read;
  Projection written;
  return same_type(type_of(operand(generic->op, input)),
                   type_of(result(generic->op, 0))) &&
         match_projection(generic, input, &read) &&
         match_projection(generic, generic->input_count, &written) &&
         memcmp(&read, &written, sizeof read) == 0;
}

// Whether the input is a weight that varies only along `*channel_dim` of the
// result, which it sets if that is still open.
static bool is_channel_weight(const Generic* generic, int input,
                              int* channel_dim) {
  Value weight = operand(generic->op, input);
  Projection read;
  Projection written;
  if (!is_static(type_of(weight)) ||
      !comes_from_weights(weight, MAX_WEIGHT_DEPTH) ||
      !match_projection(generic, input, &read)) {
    return false;
  }
  match_projection(generic, generic->input_count, &written);
  for (int i = 0; i < read.rank; i++) {
    for (int dim = 0; read.loop[i] != NO_LOOP && dim < written.rank; dim++) {
      if (written.loop[dim] != read.loop[i]) continue;
      if (*channel_dim != NO_LOOP && *channel_dim != dim) return false;
      *channel_dim = dim;
    }
  }
  return true;
}

// Whether a value in the generic's body follows from more than single numbers.
static bool varies(Op generic, Value value, int depth) {
  if (!defined_inside(value, generic)) return false;
  Op op = defining_op(value);
  if (!op.ptr) {
    Value input = operand(generic, (int)mlirBlockArgumentGetArgNumber(value));
    return is_tensor(input) && !size_is(total_size(type_of(input)), 1);
  }
  for (int i = 0; depth > 0 && i < operand_count(op); i++) {
    if (varies(generic, operand(op, i), depth - 1)) return true;
  }
  return false;
}

// Whether `op` is one step of the chain, from `x`. Adding a single number is
// not: a program may add and subtract 2^23 in order to round.
static bool is_step(Op generic, Op op, Value x) {
  if (op_is(op, "arith.addf") || op_is(op, "arith.subf")) {
    Value term = operand(op, same_value(operand(op, 0), x) ? 1 : 0);
    return varies(generic, term, MAX_WEIGHT_DEPTH);
  }
  return op_is(op, "arith.mulf") ||
         (op_is(op, "arith.divf") && same_value(operand(op, 0), x));
}

// From `x` to the yield. 0 unless all else in the body follows from weights.
static int count_steps(Op generic, Value x) {
  FOR_EACH_OP(op, body_of(generic)) {
    if (op_is(op, "linalg.index")) return 0;
    for (int i = 0; i < operand_count(op); i++) {
      Value used = operand(op, i);
      if (!defined_inside(used, generic) &&
          (is_tensor(used) || !constant_attr(used).ptr)) {
        return 0;
      }
    }
  }
  for (int steps = 0; has_one_use(x); steps++) {
    Op user = mlirOpOperandGetOwner(mlirValueGetFirstUse(x));
    if (op_is(user, "linalg.yield")) return steps;
    if (!is_step(generic, user, x)) break;
    x = result(user, 0);
  }
  return 0;
}

static Value end_of(const Chain* chain) {
  return chain->links.count == 0
             ? chain->source
             : result(chain->links.items[chain->links.count - 1], 0);
}

static bool extend(Chain* chain) {
  if (!has_one_use(end_of(chain))) return false;
  MlirOpOperand use = mlirValueGetFirstUse(end_of(chain));
  Op op = mlirOpOperandGetOwner(use);
  int position = (int)mlirOpOperandGetOperandNumber(use);
  Generic generic;
  if (!match_generic(op, &generic) || generic.has_reduction ||
      result_count(op) != 1 || !is_fusable(&generic) ||
      position >= generic.input_count || !reads_in_step(&generic, position) ||
      has_uses(argument(body_of(op), generic.input_count))) {
    return false;
  }
  int dim = chain->channel_dim;
  for (int i = 0; i < generic.input_count; i++) {
    if (i != position && !is_channel_weight(&generic, i, &dim)) return false;
  }
  int steps = count_steps(op, argument(body_of(op), position));
  if (steps == 0) return false;
  PUSH(chain->links, op);
  chain->channel_dim = dim;
  chain->steps += steps;
  return true;
}

// x * scale + shift. The shift is null until there is one, since a 0 would turn
// an infinite scale into NaN.
typedef struct {
  Value scale, shift;
} Line;

static Value shift_or_zero(Builder* b, Line x) {
  return x.shift.ptr ? x.shift : float_constant(b, type_of(x.scale), -0.0);
}

static Line take_step(Builder* b, Op step, bool x_is_first, Line x,
                      Value weight) {
  const char* name = op_name(step);
  if (op_is(step, "arith.mulf") || op_is(step, "arith.divf")) {
    return (Line){binary(b, name, x.scale, weight),
                  x.shift.ptr ? binary(b, name, x.shift, weight) : x.shift};
  }
  Value shift = shift_or_zero(b, x);
  if (x_is_first || op_is(step, "arith.addf")) {
    return (Line){x.scale, binary(b, name, shift, weight)};
  }
  return (Line){unary(b, "arith.negf", x.scale), sub(b, weight, shift)};
}

// `values` holds the link's weights.
static Line follow_link(Builder* b, Op link, Value x, Line line,
                        PointerMap* values) {
  FOR_EACH_OP(op, body_of(link)) {
    if (op_is(op, "linalg.yield")) break;
    MlirOpOperand use = mlirValueGetFirstUse(x);
    if (!same_op(mlirOpOperandGetOwner(use), op)) {
      clone_op(b, op, values);
      continue;
    }
    int side = (int)mlirOpOperandGetOperandNumber(use);
    line = take_step(b, op, side == 0, line,
                     mapped_value(values, operand(op, 1 - side)));
    x = result(op, 0);
  }
  return line;
}

static bool is_chained(const Chain* chain, int link, int input) {
  return same_value(
      operand(chain->links.items[link], input),
      link == 0 ? chain->source : result(chain->links.items[link - 1], 0));
}

typedef ARRAY(MlirAffineMap) MapArray;

// The weights of all links, read by one loop over the channels.
static void list_weights(const Chain* chain, ValueArray* weights,
                         MapArray* maps) {
  for (int i = 0; i < chain->links.count; i++) {
    Generic link;
    match_generic(chain->links.items[i], &link);
    for (int j = 0; j < link.input_count; j++) {
      if (is_chained(chain, i, j)) continue;
      Projection read;
      match_projection(&link, j, &read);
      for (int dim = 0; dim < read.rank; dim++) {
        if (read.loop[dim] != NO_LOOP) read.loop[dim] = 0;
      }
      PUSH(*weights, operand(link.op, j));
      PUSH(*maps, projection_map(context_of(link.op), 1, read));
    }
  }
}

// Its results are each channel's scale and shift.
static Op build_lines(Builder* b, const Chain* chain) {
  ValueArray weights = {0};
  MapArray maps = {0};
  list_weights(chain, &weights, &maps);
  Type element = element_of(type_of(chain->source));
  Shape shape = {1,
                 {shape_of(type_of(chain->source)).dims[chain->channel_dim]}};
  Value empty = empty_tensor(b, tensor_type(shape, element));
  for (int i = 0; i < 2; i++) {
    PUSH(maps, mlirAffineMapMultiDimIdentityGet(b->context, 1));
  }
  Builder body;
  Op lines = build_generic(
      b,
      (GenericSpec){VALUES_IN(weights), VALUES(empty, empty), maps.items, NULL},
      &body);
  Line line = {.scale = float_constant(&body, element, 1)};
  PointerMap values = {0};
  for (int i = 0, next = 0; i < chain->links.count; i++) {
    Op link = chain->links.items[i];
    Value x = {0};
    for (int j = 0; j < operand_count(link) - 1; j++) {
      Value element_of_input = argument(body_of(link), j);
      if (is_chained(chain, i, j)) {
        x = element_of_input;
      } else {
        map_value(&values, element_of_input, argument(body.block, next++));
      }
    }
    line = follow_link(&body, link, x, line, &values);
  }
  linalg_yield(&body, VALUES(line.scale, shift_or_zero(&body, line)));
  map_free(&values);
  free(weights.items);
  free(maps.items);
  return lines;
}

static void fold(const Chain* chain) {
  Builder b = builder_before(defining_op(end_of(chain)));
  Op lines = build_lines(&b, chain);
  Type type = type_of(chain->source);
  int rank = shape_of(type).rank;
  MlirAffineMap each = mlirAffineMapMultiDimIdentityGet(b.context, rank);
  MlirAffineMap channel =
      projection_map(b.context, rank, (Projection){1, {chain->channel_dim}});
  MlirAffineMap maps[] = {each, channel, channel, each};
  Extents extents = extents_of(&b, chain->source);
  Value empty = sized_empty(&b, type, &extents);
  Builder body;
  Op folded = build_generic(
      &b,
      (GenericSpec){VALUES(chain->source, result(lines, 0), result(lines, 1)),
                    VALUES(empty), maps, NULL},
      &body);
  MlirBlock block = body.block;
  // math.fma would be a call on a CPU that lacks the instruction.
  Value scaled = mul(&body, argument(block, 0), argument(block, 1));
  linalg_yield(&body, VALUES(add(&body, scaled, argument(block, 2))));
  mlirValueReplaceAllUsesOfWith(end_of(chain), result(folded, 0));
}

// A grouped convolution's result is reshaped first.
static Value past_reshapes(Value tensor) {
  while (has_one_use(tensor)) {
    Op user = mlirOpOperandGetOwner(mlirValueGetFirstUse(tensor));
    if (!only_reshapes(user)) break;
    tensor = result(user, 0);
  }
  return tensor;
}

static void fold_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (!match_generic(op, &generic) || !is_contraction(&generic)) continue;
    Chain chain = {past_reshapes(result(op, 0)), .channel_dim = NO_LOOP};
    while (extend(&chain)) continue;
    if (chain.steps >= MIN_STEPS && chain.channel_dim != NO_LOOP &&
        shape_of(type_of(chain.source)).dims[chain.channel_dim] != DYNAMIC) {
      fold(&chain);
    }
    free(chain.links.items);
  }
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, fold_in);
}

const PassDefinition fold_batch_norms_pass = {
    .name = "tc-fold-batch-norms",
    .summary = "Make a scale and a shift of per-channel ops after a product",
    .run = run,
    .dialects = "arith linalg tensor"};
