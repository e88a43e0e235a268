#include "replay/reference.h"

#include <math.h>

#include "emit/attention.h"
#include "emit/winograd.h"
#include "import/steps.h"
#include "ir/control.h"
#include "ir/extents.h"
#include "replay/tensor_bounds.h"

// How much Winograd's larger tile amplifies rounding; see docs/numerics.md.
enum { WINOGRAD_GROWTH = 63 };
// Of a product whose factors are both cut to TF32.
static const double tf32_product_error = 0x1p-9;

Op unpacker_of(Value argument) {
  if (!has_one_use(argument)) return (Op){0};
  Op user = mlirOpOperandGetOwner(mlirValueGetFirstUse(argument));
  return op_is(user, "tc.unpack") ? user : (Op){0};
}

// A function takes a scalar as a tensor of rank 0, and an index as an i64.
static Type boxed_type(Type scalar) {
  Type word = mlirIntegerTypeGet(mlirTypeGetContext(scalar), 64);
  return tensor_type((Shape){0}, mlirTypeIsAIndex(scalar) ? word : scalar);
}

static Value unbox(Builder* b, Value box, Type scalar) {
  return convert(b, element_at(b, box, NULL), scalar);
}

// Merges dimensions as a launch's observer does.
static Type signature_type(Type type) {
  if (!mlirTypeIsATensor(type)) return boxed_type(type);
  Shape shape = shape_of(type);
  for (int64_t* last = &shape.dims[TC_MAX_RANK - 1];
       shape.rank > TC_MAX_RANK;) {
    int64_t extent = shape.dims[--shape.rank];
    *last = *last == DYNAMIC || extent == DYNAMIC ? DYNAMIC : *last * extent;
  }
  return tensor_type(shape, element_of(type));
}

static Value with_signature_type(Builder* b, Value tensor) {
  Type type = type_of(tensor);
  if (shape_of(type).rank <= TC_MAX_RANK) return tensor;
  return regroup(b, tensor, signature_type(type), TC_MAX_RANK - 1, (Values){0});
}

// The scalars, which hold the extents, have been mapped.
static Value with_all_dimensions(Builder* b, Value tensor, Type type,
                                 MlirBlock body, const PointerMap* copies) {
  Sizes sizes = sizes_of(type);
  if (sizes.rank <= TC_MAX_RANK) return tensor;
  ValueArray extents = {0};
  for (int dim = 0; dim < sizes.rank; dim++) {
    int holder = sizes.dims[dim].symbols[0] - 1;
    if (holder < 0 || holder >= argument_count(body)) continue;
    PUSH(extents, mapped_value(copies, argument(body, holder)));
  }
  tensor =
      regroup(b, tensor, plain_type(type), TC_MAX_RANK - 1, VALUES_IN(extents));
  free(extents.items);
  return tensor;
}

static void add_arguments(Builder* b, MlirBlock body, PointerMap* copies) {
  ValueArray given = arguments_of(body);
  for (int i = 0; i < given.count; i++) {
    Op unpack = unpacker_of(given.items[i]);
    if (unpack.ptr) given.items[i] = result(unpack, 0);
    Type type = type_of(given.items[i]);
    Value added = mlirBlockAddArgument(b->block, signature_type(type), b->loc);
    if (!is_tensor(given.items[i]))
      map_value(copies, given.items[i], unbox(b, added, type));
  }
  for (int i = 0; i < given.count; i++) {
    Value tensor = given.items[i];
    if (!is_tensor(tensor)) continue;
    map_value(copies, tensor,
              with_all_dimensions(b, argument(b->block, i), type_of(tensor),
                                  body, copies));
  }
  free(given.items);
}

// Sets the indices that `flat` counts through, and returns whether it is within
// their range.
static Value spread_index(Builder* b, Op pack, const char* group, Value flat,
                          Value* at) {
  Attr dims = get_attr(pack, group);
  Shape shape = shape_of(type_of(operand(pack, 0)));
  for (intptr_t i = mlirDenseArrayGetNumElements(dims) - 1; i >= 0; i--) {
    int dim = mlirDenseI32ArrayGetElement(dims, i);
    if (dim < 0 || dim >= shape.rank) continue;
    at[dim] = mod_const(b, flat, shape.dims[dim]);
    flat = div_const(b, flat, shape.dims[dim]);
  }
  return compare_const(b, EQUAL, flat, 0);
}

// By the formula in tc.pack's description. Its padding may hold anything.
static void gather_panels(Builder* b, Bounds* bounds, Op pack,
                          PointerMap* copies) {
  enum { BATCHES, PANELS, WORDS, PANEL_WIDTH, K_PER_WORD };
  Type type = type_of(result(pack, 0));
  Shape shape = shape_of(type);
  MlirAffineMap same = mlirAffineMapMultiDimIdentityGet(b->context, shape.rank);
  Value panels = empty_tensor(b, type);
  Value errors = empty_like(b, panels, bound_type(b));
  Builder body;
  Op gather = build_generic(
      b,
      (GenericSpec){
          {0}, VALUES(panels, errors), (MlirAffineMap[]){same, same}, NULL},
      &body);
  Value at[MAX_DIMS];
  for (int i = 0; i < shape_of(type_of(operand(pack, 0))).rank; i++)
    at[i] = zero(&body, index_type(b));
  Value n = add(
      &body,
      mul_const(&body, iteration_index(&body, PANELS), shape.dims[PANEL_WIDTH]),
      iteration_index(&body, PANEL_WIDTH));
  Value k = add(
      &body,
      mul_const(&body, iteration_index(&body, WORDS), shape.dims[K_PER_WORD]),
      iteration_index(&body, K_PER_WORD));
  spread_index(&body, pack, "batch_dims", iteration_index(&body, BATCHES), at);
  Value is_data = spread_index(&body, pack, "n_dims", n, at);
  is_data = both(&body, is_data, spread_index(&body, pack, "k_dims", k, at));
  Value element = element_at(&body, mapped_value(copies, operand(pack, 0)), at);
  Value anything = float_constant(&body, bound_type(b), INFINITY);
  linalg_yield(
      &body, VALUES(element, choose(&body, is_data, zero(&body, bound_type(b)),
                                    anything)));
  map_value(copies, result(pack, 0), result(gather, 0));
  set_error(bounds, result(gather, 0), result(gather, 1));
}

// Winograd's errors go by the largest pixel nearby, not by those in a window.
static void blur_image(Builder* b, Bounds* bounds, Op op,
                       const PointerMap* copies) {
  Generic generic;
  if (!match_generic(op, &generic) || !generic.has_reduction) return;
  for (int i = 0; i < generic.input_count; i++) {
    Value input = operand(op, i);
    if (!is_tensor(input) || op_is(defining_op(input), "tc.unpack")) continue;
    blur(b, bounds, mapped_value(copies, input), WINOGRAD_GROWTH);
  }
}

// A GPU multiplies attention's weights in the type of its operands.
static Type narrowest_float(MlirBlock body) {
  Type narrowest = {0};
  for (int i = 0; i < argument_count(body); i++) {
    Type type = element_of(type_of(argument(body, i)));
    if (is_float(type) &&
        (!narrowest.ptr || bit_width(type) < bit_width(narrowest)))
      narrowest = type;
  }
  return narrowest;
}

static void return_results(Builder* b, const Bounds* bounds, Op yield,
                           const PointerMap* copies) {
  int count = operand_count(yield);
  Value* results = NEW(Value, 2 * (size_t)count);
  for (int i = 0; i < count; i++) {
    Value made = mapped_value(copies, operand(yield, i));
    Value errors = error_of(bounds, made);
    results[i] = with_signature_type(b, made);
    results[count + i] = errors.ptr
                             ? with_signature_type(b, errors)
                             : filled_tensor(b, boxed_type(bound_type(b)),
                                             zero(b, bound_type(b)));
  }
  BUILD(b, "func.return", .operands = {2 * count, results});
  free(results);
}

// Only import can give -O0 elements of under a byte.
static bool is_legal(MlirBlock body) {
  for (int i = 0; i < argument_count(body); i++) {
    if (is_sub_byte(type_of(argument(body, i)))) return false;
  }
  return true;
}

Op build_reference(Op kernel, MlirBlock body, bool allows_tf32) {
  Op module =
      mlirModuleGetOperation(mlirModuleCreateEmpty(location_of(kernel)));
  Builder top = builder_at_end(body_of(module), location_of(kernel));
  Builder b = build_function(&top, "main", (Types){0}, (Types){0});
  bool is_attention = has_hero(kernel, HERO_ATTENTION) ||
                      has_hero(kernel, HERO_ATTENTION_MERGE);
  bool multiplies = is_attention || has_hero(kernel, HERO_CONTRACT);
  Bounds bounds = {
      .product_error = allows_tf32 && multiplies ? tf32_product_error : 0,
      .exp_type = is_attention ? narrowest_float(body) : (Type){0}};
  PointerMap copies = {0};
  add_arguments(&b, body, &copies);
  Op yield = mlirBlockGetTerminator(body);
  FOR_EACH_OP(op, body) {
    if (same_op(op, yield) || op_is(op, "tc.unpack")) continue;
    if (has_hero(kernel, HERO_WINOGRAD)) blur_image(&b, &bounds, op, &copies);
    if (op_is(op, "tc.pack")) {
      gather_panels(&b, &bounds, op, &copies);
    } else {
      clone_with_bounds(&b, &bounds, op, &copies);
    }
  }
  return_results(&b, &bounds, yield, &copies);
  update_signature(parent_of(&b));
  if (is_legal(b.block))
    set_attr(module, "tc.stage", string_attr(b.context, "linalg"));
  map_free(&copies);
  map_free(&bounds.errors);
  return module;
}
