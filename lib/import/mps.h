// What the converters of mps and mpsx ops share. The ops are verified against
// dialects/mps/*.td, so their operands and attributes are there as declared.
//
// A converter reads operands and attributes, checks them, and builds the op's
// replacement. Only the first refusal is reported, and readers then return
// harmless values, so one test of `failed` before building is enough.
//
// Extents are index values, which are constants where a shape is static.
//
// Integer types keep their signs here, since the sign picks the arith op. Until
// drop_signs has run, only the widths of an op's integer types agree.
#ifndef TC_IMPORT_MPS_H_
#define TC_IMPORT_MPS_H_

#include "import/decompose.h"

typedef struct MpsOp MpsOp;

// One op being converted.
typedef struct {
  Op op;
  const MpsOp* row;
  Builder* b;  // before the op
  // Operand 0, if there is one.
  Value x;
  Extents extents;
  Type element;
  ValueArray later_results;  // those after the one that the converter returns
  bool failed;
} Call;

// Kinds of element.
enum {
  FLOATS = 1,
  SIGNED = 2,
  UNSIGNED = 4,
  BOOLS = 8,
  COMPLEX = 16,
  INTEGERS = SIGNED | UNSIGNED,
  NUMBERS = FLOATS | INTEGERS,
  ORDERED = NUMBERS | BOOLS,
  ANY = ORDERED | COMPLEX,
};

// The arith or math op for each kind of element; i1 counts as unsigned.
typedef struct {
  const char* for_floats;
  const char* for_signed;
  const char* for_unsigned;
  const char* for_complex;
} ScalarOps;

// The last two let a NaN through.
extern const ScalarOps sum_ops, difference_ops, product_ops, quotient_ops,
    minimum_ops, maximum_ops;

struct MpsOp {
  const char* name;  // null ends a table
  Value (*convert)(Call* c);
  int takes;  // the kinds that operand 0 may hold
  // For converters that serve several ops.
  int variant;
  const ScalarOps* ops;
  Value (*emit)(Builder* b, const Value* x);
};

// Starts a row, which may go on with designated fields.
#define MPS_OP(op_name, converter, kinds) \
  .name = (op_name), .convert = (converter), .takes = (kinds)

extern const MpsOp mps_conv_ops[];
extern const MpsOp mps_elementwise_ops[];
extern const MpsOp mps_index_ops[];
extern const MpsOp mps_matmul_ops[];
extern const MpsOp mps_order_ops[];
extern const MpsOp mps_pool_ops[];
extern const MpsOp mps_quantize_ops[];
extern const MpsOp mps_reduce_ops[];
extern const MpsOp mps_sample_ops[];
extern const MpsOp mps_shape_ops[];
extern const MpsOp mps_slice_ops[];
extern const MpsOp mps_source_ops[];

// For a row: OPS(.for_floats = "math.erf").
#define OPS(...) (&(const ScalarOps){__VA_ARGS__})
#define NO_VALUE ((Value){0})
#define NO_VALUES ((Values){0})

// mps_extents.c

// Above any extent or number of elements that is allowed.
#define SATURATED (INT64_C(1) << 47)

static inline Value index_value(Builder* b, int64_t x) {
  return int_constant(b, index_type(b), x);
}
static inline bool has_axis(uint64_t set, int axis) { return set >> axis & 1; }
Extents sub_extents(Extents extents, int first, int count);
// `extents` with `removed` of them from `at` on replaced by `inserted`. The
// caller sees to it that the rank stays within MAX_DIMS.
Extents spliced(Extents extents, int at, int removed, Extents inserted);
Extents without_axes(Extents extents, unsigned axes);
// These two are false where only a call can tell.
bool is_known_as(Value x, int64_t wanted);
bool is_same_extent(Value x, Value y);
// Products of constants saturate.
int64_t extent_product(int64_t x, int64_t y);
Value extent_times(Builder* b, Value x, Value y);
Value count_of(Builder* b, Extents extents);

// Conditions, which are constants where that is plain.
Value test_extent(Builder* b, Value x, Comparison comparison, Value y);
Value test_const(Builder* b, Value x, Comparison comparison, int64_t y);
// Inclusive.
Value lies_within(Builder* b, Value x, Value low, Value high);
Value all_hold(Builder* b, Values conditions);
Value either_holds(Builder* b, Value first, Value second);
Value pick(Builder* b, Value condition, Value if_true, Value if_false);

// Refuses the op where the condition is known to fail, and otherwise has each
// call check it. Each {} in the message stands for the next of `values`. Like
// REQUIRE, these return whether all is well so far.
bool expect(Call* c, Value condition, Values values, const char* format, ...)
    PRINTF_LIKE(4);
// A refusal gives the types of `first` and `second`.
bool expect_same(Call* c, Extents x, Extents y, const char* reason, Value first,
                 Value second);
// That a tensor may have them.
bool expect_valid(Call* c, Extents extents);
// As in NumPy, except that a dynamic extent of 1 fails the call.
Extents broadcast_extents(Call* c, Extents x, Extents y, const char* reason,
                          Value first, Value second);
Extents common_extents(Call* c, Values tensors);

// mps_read.c

void refuse_call(Call* c, const char* format, ...) PRINTF_LIKE(2);
static inline bool all_is_well(const Call* c, bool holds) {
  return holds && !c->failed;
}
// Refuses the op unless `holds`, and returns whether all is well so far.
#define REQUIRE(c, holds, ...) \
  all_is_well(c, (holds) || (refuse_call(c, __VA_ARGS__), false))
// The same, with the types of two values after the reason.
bool require_of(Call* c, bool holds, const char* reason, Value x, Value y);
bool require_kind(Call* c, Value x, int kinds);
bool require_same_elements(Call* c, Value x, Value y);
bool require_rank(Call* c, Value x, int fewest, int most);
bool require_static_extents(Call* c, Extents extents, const char* what);
// That the integer type `element` holds `most`.
bool expect_fits(Call* c, Value most, Type element);
// The element of a result that holds positions or extents: the declared one, or
// si32.
Type declared_integer(const Call* c, int index);

// The readers saturate, so that sums of what they return cannot overflow.
enum { MAX_INTS = 256 };
typedef struct {
  int count;
  int64_t at[MAX_INTS];
} Ints;
// The same, as index values.
typedef struct {
  int count;
  Value at[MAX_INTS];
} List;

// Whether an Ints can hold a tensor of this type: 32 or 64 bits, and few
// enough.
bool is_int_list(Type type);
// False for anything but such a dense<...>. The caller sees to it that there is
// room.
bool append_dense_ints(Ints* out, Attr dense);

// These read constant operands.
Ints read_ints(Call* c, int index, const char* what);
// Exactly `count` of them.
Ints read_n_ints(Call* c, int index, const char* what, int count);
int64_t read_int(Call* c, int index, const char* what);
// Axes come back counted from the front of `rank` dimensions.
int checked_axis(Call* c, int64_t axis, int rank);
int read_axis(Call* c, int index, int rank);
// A bit for each axis.
unsigned read_axis_set(Call* c, int index, int rank);

// These read operands that may be computed at run time.
List read_n_numbers(Call* c, int index, const char* what, int count);
Value read_number(Call* c, int index, const char* what);
Extents read_extents(Call* c, int index);

// These read attributes. Only a flag, or one with a fallback, may be absent.
bool has_attribute(const Call* c, const char* name);
bool flag_attribute(const Call* c, const char* name);
int64_t int_attribute(const Call* c, const char* name);
int64_t int_attribute_or(const Call* c, const char* name, int64_t fallback);
double float_attribute(const Call* c, const char* name);
Type type_attribute(Call* c, const char* name, int kinds);
Ints ints_attribute(Call* c, const char* name, int count);
// For #mps.MNEMONIC<KEYWORD>: the keyword's place in a list that ends in null.
int enum_attribute(Call* c, const char* name, const char* mnemonic,
                   const char* const* keywords);
// "NCHW" or "NHWC".
const char* read_image_layout(Call* c, const char* name);
// Refuses any other operandSegmentSizes.
void require_segments(Call* c, int count, const int32_t* wanted);

// mps_build.c

static inline Shape dims_of(Value x) { return shape_of(type_of(x)); }
static inline Type elements_of(Value x) { return element_of(type_of(x)); }
// 0 for a type that mps does not have.
int kind_of(Type type);
bool same_dims(Shape x, Shape y);
// A signless integer is the same as a signed one.
bool same_element(Type x, Type y);
// Whether two ranked types agree wherever both are static.
bool may_be(Type x, Type y);
// Whether a static extent is 0.
bool is_empty(Value x);

// f32 for the half types; any other as it is.
Type working_type(const Builder* b, Type element);
Value to_working_type(Builder* b, Value x);
// As NumPy's astype; to and from index too.
Value astype(Builder* b, Value x, Type element);
Value number_of(Builder* b, Type type, double value);
Value complex_of(Builder* b, Value real, Value imaginary);
Value complex_part(Builder* b, Value z, bool is_imaginary);
// Of one or two scalars.
Value apply_scalar_op(Builder* b, ScalarOps ops, Values x);
Value compare_by_sign(Builder* b, Comparison comparison, Value x, Value y);
// Whether 0 <= at < extent.
Value is_index_of(Builder* b, Value at, Value extent);
// Infinite for floats.
Value extreme_value(Builder* b, Type element, bool highest);

// The inside of a generic.
enum { MAX_BODY_ARGUMENTS = 8 };
typedef struct {
  Builder b;
  Value x[MAX_BODY_ARGUMENTS];  // an element of each operand
  Value tensor;                 // the first result
} Body;

Body begin_generic(Builder* b, GenericSpec spec);
// A new tensor, to whose shape the inputs broadcast.
Body begin_map(Builder* b, Values inputs, Extents extents, Type element);
// Puts the indices of `count` loops in `at`, and returns their end.
Value* take_loops(Builder* b, Value* at, int first_loop, int count);
// Yields `scalar` as the result's element type, and returns the result.
Value end_body(Body* body, Value scalar);

Value filled(Builder* b, Extents extents, Value scalar);
// The caller sees to it that these two keep the number of elements.
Value reshaped(Builder* b, Value x, Extents extents);
Value with_static_dims(Builder* b, Value x, Shape shape);
Value broadcast_copy(Builder* b, Value x, Extents extents);
// np.tile, or np.repeat. Null after a refusal.
typedef enum { WHOLE_AXES, EACH_ELEMENT } Repetition;
Value repeated(Call* c, Value x, Extents times, Repetition what);
Value tensor_astype(Builder* b, Value x, Type element);
// Dimension i of the result is dimension order[i] of `x`.
Value with_axis_order(Builder* b, Value x, const int64_t* order);
Value with_padding(Builder* b, Value x, const int64_t* before,
                   const int64_t* after, Value scalar);
Value with_axes_reversed(Builder* b, Value x, unsigned axes);
// Adds the products of two inputs to one output.
Value sum_of_products(Builder* b, GenericSpec spec);

// mps_fold.c

// False, unless the host has the integers of `tensor`: a dense<...>, or what
// list_tensor made. The caller sees to it that there is room.
bool append_host_list(Builder* b, List* out, Value tensor);
// Of a type that is_int_list.
Value list_tensor(Call* c, Type type, const Value* items);
// Such a list in place of `converted`, one of the op's results, where that is
// arithmetic on shapes; otherwise `converted`.
Value fold_integers(Call* c, Value converted);

// mps_index.c

// How indices pick slices of operand 0.
typedef struct {
  int batch;        // leading axes that both share
  int axis, depth;  // the first axis that is indexed, and how many are
  Extents extents;  // of the indices, without batch axes or that of coordinates
} Picks;
Picks read_coordinates(Call* c, Value indices);
// The extents of indices that must be those of operand 0 outside `axis`.
Extents indices_along(Call* c, Value indices, int axis);

// mps_slice.c

typedef enum { CONSTANT, REFLECT, SYMMETRIC, EDGE } PaddingMode;
PaddingMode read_padding_mode(Call* c, const char* name);
// The one element of an operand, which must be of the type of operand 0's.
Value read_filler(Call* c, int index);
// Where to read for `at`, which may lie up to one mirror image outside.
Value folded_index(Builder* b, Value at, Value extent, PaddingMode mode);

// mps_reduce.c

Value softmax_along(Builder* b, Value x, int axis);

// mps_quantize.c

// Dequantizes the four operands from `first` on. Null after a refusal.
Value dequantize_operands(Call* c, int first, const char* axis_name,
                          Type element);

#endif  // TC_IMPORT_MPS_H_
