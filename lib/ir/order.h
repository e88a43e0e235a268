// Reads and builds tc.scan, tc.sort, tc.top_k and tc.scatter, whose meanings
// dialects/tc/order.td gives. Extents may be dynamic. Legalizing checks that
// they agree, so whoever builds one of these ops need not.
#ifndef TC_IR_ORDER_H_
#define TC_IR_ORDER_H_

#include "ir/builder.h"

// The most tensors that one op works on together.
enum { MAX_ORDERED = 32 };

// False for a null op.
bool is_order_op(Op op);
// What ODS leaves unchecked. False after an error.
bool verify_order_op(Op op);

// The read_* functions take an op that has been verified. Its first `count`
// operands are the tensors that it scans, sorts or scatters.

typedef struct {
  Op op;
  int count;
  int axis;
  bool reverse;
  bool exclusive;  // then the next `count` operands are the first results
} Scan;
Scan read_scan(Op op);
// Whether each result is one op, of its own pair of arguments, that is known to
// be associative.
bool is_associative(const Scan* scan);

typedef struct {
  bool descending;
  bool as_unsigned;
  bool nan_first;
} KeyOrder;

// A tc.sort or tc.top_k.
typedef struct {
  Op op;
  int count;
  int axis;
  bool has_positions;  // as result `count`
  bool has_comparator;
  KeyOrder order;  // where it has none
} Sort;
Sort read_sort(Op op);

// For a target of rank 2, NumPy's
//   t[i] = u               {1, {0}, 1, {0},    {NO_AXIS, 1}}
//   t[:, i] = u            {1, {1}, 1, {1},    {0, NO_AXIS}}
//   t[i[:,0], i[:,1]] = u  {2, {0, 1}, 1, {0}, {NO_AXIS}}
//   put_along_axis(.., 1)  {1, {1}, 2, {0, 1}, {0, NO_AXIS}}
enum { NO_AXIS = -1 };
typedef struct {
  int depth;
  int64_t index_axes[MAX_DIMS];
  int index_rank;  // without the dimension that counts components
  int64_t index_dims[MAX_DIMS];
  int64_t window_axes[MAX_DIMS];  // one for each dimension of the updates
} ScatterLayout;

typedef struct {
  Op op;
  int count;  // the indices come next, and then the targets
  ScatterLayout layout;
  bool unique;
} Scatter;
Scatter read_scatter(Op op);
// Whether a component of the indices moves along this axis of the target.
bool is_indexed_axis(const ScatterLayout* layout, int64_t axis);

// An extent of one operand that must equal, or not exceed, one of another.
typedef struct {
  Value tensor;
  int dim;
  Value other;  // where null, the other extent is `other_dim` itself
  int other_dim;
  bool may_be_less;
} ExtentRule;
typedef ARRAY(ExtentRule) ExtentRules;
// The caller frees the items.
ExtentRules extent_rules(Op op);

// order_build.c. `body` gets a builder in the new op's region, whose arguments
// come in pairs. The caller ends it with order_yield.

void order_yield(Builder* body, Values values);
// Copies the ops of the region of `op`, on these scalars for each pair of its
// arguments, and puts what they yield in `results`.
void inline_region(Builder* b, Op op, const Value* first, const Value* second,
                   Value* results);

// Exclusive where there are `firsts`, which lack the axis.
Op build_scan(Builder* b, Values inputs, Values firsts, int axis, bool reverse,
              Builder* body);

typedef struct {
  Values inputs;
  int axis;
  Value k;         // an index, which makes it a tc.top_k; or null
  Type positions;  // the element of one more result; or null
  KeyOrder order;
} SortSpec;
// With a null `body`, the order is the spec's, of the first input.
Op build_sort(Builder* b, SortSpec spec, Builder* body);
// Whether the scalar `x` goes strictly before `y`.
Value key_precedes(Builder* b, KeyOrder order, Value x, Value y);

Op build_scatter(Builder* b, Values updates, Value indices, Values targets,
                 const ScatterLayout* layout, bool unique, Builder* body);

#endif  // TC_IR_ORDER_H_
