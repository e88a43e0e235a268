// Builds IR so that an emitter reads like the code that it emits:
//   Value sum = add(b, acc, mul(b, x, y));
// Arithmetic takes scalars and vectors alike, picks the integer or float op by
// type, and folds scalar integer constants.
#ifndef TC_IR_BUILDER_H_
#define TC_IR_BUILDER_H_

#include "ir/ops.h"
#include "ir/pointer_map.h"

typedef struct {
  MlirContext context;
  MlirLocation loc;
  MlirBlock block;
  Op before;  // null: at the block's end
} Builder;

// At the location of `op`.
Builder builder_before(Op op);
Builder builder_at_end(MlirBlock block, MlirLocation loc);

typedef struct {
  int count;
  const Value* items;
} Values;
typedef struct {
  int count;
  const Type* items;
} Types;
#define VALUES(...) LIST_OF(Values, Value, __VA_ARGS__)
#define TYPES(...) LIST_OF(Types, Type, __VA_ARGS__)
#define VALUES_IN(array) ((Values){(array).count, (array).items})
#define TYPES_IN(array) ((Types){(array).count, (array).items})

typedef struct {
  const char* name;
  Values operands;
  Types results;
  NamedAttrs attrs;
  int regions;  // made empty
} OpSpec;

Op build_op(Builder* b, OpSpec spec);
// BUILD(b, "tc.yield", .operands = VALUES(x))
#define BUILD(b, ...) build_op(b, (OpSpec){.name = __VA_ARGS__})
// For an op with one result, of `type`.
#define BUILD_VALUE(b, type, ...) \
  result(BUILD(b, __VA_ARGS__, .results = TYPES(type)), 0)

void insert_op(Builder* b, Op op);
// Appends a block to a region of `op`, and returns a builder at its end.
Builder add_block(Op op, int region, Types arguments);
// Copies `op`, reading through `map` what it and its regions use, and maps its
// results to the copy's.
Op clone_op(Builder* b, Op op, PointerMap* map);

static inline Type int_type(const Builder* b, int bits) {
  return mlirIntegerTypeGet(b->context, bits);
}
static inline Type f32_type(const Builder* b) {
  return mlirF32TypeGet(b->context);
}
static inline Type index_type(const Builder* b) {
  return mlirIndexTypeGet(b->context);
}

// Constants of a scalar or vector type. A complex `value` is an array of two.
Value constant(Builder* b, Attr value);
Value int_constant(Builder* b, Type type, int64_t value);
Value i32_constant(Builder* b, int64_t value);
Value float_constant(Builder* b, Type type, double value);
Value zero(Builder* b, Type type);
// 0, 1, 2 ... in a vector of integers.
Value lane_numbers(Builder* b, Type type);

// An op whose result has the type of its first operand: "math.exp".
Value unary(Builder* b, const char* name, Value x);
Value binary(Builder* b, const char* name, Value x, Value y);
// A cast op to another element type: "arith.extsi". Nothing where `x` has that
// element already.
Value cast(Builder* b, const char* name, Value x, Type element);
// Widens or narrows among floats, or among integers and index, as signed.
Value convert(Builder* b, Value x, Type element);
// The same bits as another scalar or vector type.
Value bitcast(Builder* b, Value x, Type type);

Value add(Builder* b, Value x, Value y);
Value sub(Builder* b, Value x, Value y);
Value mul(Builder* b, Value x, Value y);
// x * y + sum, fused for floats.
Value mul_add(Builder* b, Value x, Value y, Value sum);

// Integers against a constant; division is for x >= 0.
Value add_const(Builder* b, Value x, int64_t y);
Value mul_const(Builder* b, Value x, int64_t y);
Value div_const(Builder* b, Value x, int64_t y);
Value mod_const(Builder* b, Value x, int64_t y);
Value min_const(Builder* b, Value x, int64_t y);
Value max_const(Builder* b, Value x, int64_t y);
Value ceil_div_const(Builder* b, Value x, int64_t y);
Value round_up_const(Builder* b, Value x, int64_t y);
// The same for any `y`, which to divide by must be above 0.
Value divide(Builder* b, Value x, Value y);
Value ceil_divide(Builder* b, Value x, Value y);
Value modulo(Builder* b, Value x, Value y);
Value minimum(Builder* b, Value x, Value y);

// Signed for integers. For floats only NOT_EQUAL holds when an operand is NaN.
typedef enum {
  EQUAL,
  NOT_EQUAL,
  LESS,
  LESS_EQUAL,
  GREATER,
  GREATER_EQUAL
} Comparison;
Value compare(Builder* b, Comparison comparison, Value x, Value y);
Value compare_const(Builder* b, Comparison comparison, Value x, int64_t y);
Value choose(Builder* b, Value condition, Value if_true, Value if_false);
// A null condition is true. One may be a scalar and the other a vector.
Value both(Builder* b, Value first, Value second);

// Nothing where `x` is a vector already.
Value splat(Builder* b, Value x, int64_t lanes);
// Of a scalar too.
Value any_lane(Builder* b, Value condition);
Value extract_lane(Builder* b, Value vector, int64_t lane);
Value from_lanes(Builder* b, Values lanes);
// Lane i of the result is lane mask[i] of `first` followed by `second`.
Value shuffle(Builder* b, Value first, Value second, int count,
              const int64_t* mask);
Value slice_lanes(Builder* b, Value vector, int first, int count);

// Calls an LLVM intrinsic; `type` may be null.
Value call_intrinsic(Builder* b, const char* name, Type type, Values operands);

#endif  // TC_IR_BUILDER_H_
