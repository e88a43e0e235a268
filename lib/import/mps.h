// What the converters of mps and mpsx ops share. The ops are verified against
// dialects/mps/*.td, so their operands and attributes are there as declared.
//
// A converter reads operands and attributes, checks them, and builds the op's
// replacement. Only the first refusal is reported, and readers then return
// harmless values, so one test of `failed` before building is enough.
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
  Shape shape;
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
  INTEGERS = SIGNED | UNSIGNED,
  NUMBERS = FLOATS | INTEGERS,
  ANY = NUMBERS | BOOLS,
};

// The arith or math op for each kind of element; i1 counts as unsigned.
typedef struct {
  const char* for_floats;
  const char* for_signed;
  const char* for_unsigned;
} ScalarOps;

struct MpsOp {
  const char* name;  // null ends a table
  Value (*convert)(Call* c);
  int takes;  // the kinds that operand 0 may hold
  // For converters that serve several ops.
  int variant;
  ScalarOps ops;
  Value (*emit)(Builder* b, const Value* x);
};

// Starts a row, which may go on with designated fields.
#define MPS_OP(op_name, converter, kinds) \
  .name = (op_name), .convert = (converter), .takes = (kinds)

extern const MpsOp mps_elementwise_ops[];
extern const MpsOp mps_index_ops[];
extern const MpsOp mps_matmul_ops[];
extern const MpsOp mps_quantize_ops[];
extern const MpsOp mps_reduce_ops[];
extern const MpsOp mps_shape_ops[];
extern const MpsOp mps_slice_ops[];
extern const MpsOp mps_window_ops[];

#define NO_VALUE ((Value){0})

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
// Refuses a shape that no tensor may have.
bool require_shape(Call* c, Shape shape);
// Grows `full` so that `shape` broadcasts to it; false where it cannot.
bool broadcast_into(Shape* full, Shape shape);
Shape common_shape(Call* c, Values values);
// Of extents. It saturates above any that is allowed.
int64_t extent_product(int64_t x, int64_t y);

// The readers saturate too, so that sums of what they return cannot overflow.
enum { MAX_INTS = 256 };
typedef struct {
  int count;
  int64_t at[MAX_INTS];
} Ints;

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
Shape read_shape(Call* c, int index);
// Axes come back counted from the front of `rank` dimensions.
int checked_axis(Call* c, int64_t axis, int rank);
int read_axis(Call* c, int index, int rank);
// A bit for each axis.
unsigned read_axis_set(Call* c, int index, int rank);
static inline bool has_axis(uint64_t set, int axis) { return set >> axis & 1; }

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

// mps_build.c

static inline Shape dims_of(Value x) { return shape_of(type_of(x)); }
static inline Type elements_of(Value x) { return element_of(type_of(x)); }
// 0 for a type that mps does not have.
int kind_of(Type type);
bool same_dims(Shape x, Shape y);
// `shape` with `removed` dimensions from `at` on replaced by `inserted`. The
// caller sees to it that the rank stays within MAX_DIMS.
Shape spliced(Shape shape, int at, int removed, Shape inserted);
Shape sub_shape(Shape shape, int first, int count);
Shape without_axes(Shape shape, unsigned axes);

// f32 for the half types; any other as it is.
Type working_type(const Builder* b, Type element);
Value to_working_type(Builder* b, Value x);
// As NumPy's astype; to and from index too.
Value astype(Builder* b, Value x, Type element);
// Of one or two scalars.
Value apply_scalar_op(Builder* b, ScalarOps ops, Values x);
Value compare_by_sign(Builder* b, Comparison comparison, Value x, Value y);
// Infinite for floats.
Value extreme_value(Builder* b, Type element, bool highest);

// The inside of a generic.
enum { MAX_BODY_ARGUMENTS = 6 };
typedef struct {
  Builder b;
  Value x[MAX_BODY_ARGUMENTS];  // an element of each operand
  Value tensor;                 // the first result
} Body;

Body begin_generic(Builder* b, GenericSpec spec);
// A new tensor, to whose shape the inputs broadcast.
Body begin_map(Builder* b, Values inputs, Shape shape, Type element);
// Yields `scalar` as the result's element type, and returns the result.
Value end_body(Body* body, Value scalar);

// Of a type that is_int_list.
Value ints_constant(Builder* b, Type type, const int64_t* values);
Value tensor_astype(Builder* b, Value x, Type element);
// Dimension i of the result is dimension order[i] of `x`.
Value with_axis_order(Builder* b, Value x, const int64_t* order);
Value with_padding(Builder* b, Value x, const int64_t* before,
                   const int64_t* after, Value scalar);
Value with_axes_reversed(Builder* b, Value x, unsigned axes);
// Adds the products of two inputs to one output.
Value sum_of_products(Builder* b, GenericSpec spec);

// mps_fold.c

// A constant in place of `converted`, one of the op's results, where that is
// arithmetic on shapes; otherwise `converted`.
Value fold_integers(Call* c, Value converted);

// mps_reduce.c

Value softmax_along(Builder* b, Value x, int axis);

// mps_quantize.c

// Dequantizes the four operands from `first` on. Null after a refusal.
Value dequantize_operands(Call* c, int first, const char* axis_name,
                          Type element);

#endif  // TC_IMPORT_MPS_H_
