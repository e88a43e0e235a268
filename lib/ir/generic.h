// Reads and builds linalg.generic ops on tensors.
#ifndef TC_IR_GENERIC_H_
#define TC_IR_GENERIC_H_

#include "ir/builder.h"
#include "mlir-c/AffineExpr.h"
#include "mlir-c/AffineMap.h"

typedef struct {
  Op op;
  int input_count;  // the operands after these are the `outs`
  Shape loops;      // DYNAMIC where no operand gives a static extent
  bool is_reduction[MAX_DIMS];
  bool has_reduction;
} Generic;

// On the generic that a tensor.pad of static widths becomes: the width before
// each dimension, then that after each. The body says the same, at length.
#define PADDING_ATTR "tc.padding"
// On a generic that gives each of a buffer's elements of this many bits a byte
// of its own, in the same order.
#define UNPACKS_ATTR "tc.unpacks"

// False for any other op, a null one included.
bool match_generic(Op op, Generic* out);
MlirAffineMap indexing_map(Op generic, int operand_index);
void set_indexing_map(Op generic, int operand_index, MlirAffineMap map);
// Adds a last input, and returns its element in the body.
Value add_generic_input(Op op, Value input, MlirAffineMap map);
// `first`, then `second`.
MlirAffineMap compose_maps(MlirAffineMap second, MlirAffineMap first);

// A dimension that the loop indexes on its own: a static one where there is
// any.
typedef struct {
  Value tensor;
  int dim;
} LoopSource;
LoopSource loop_source(Op generic, int loop);

// An indexing map each of whose results is one loop, or the constant 0.
enum { NO_LOOP = -1 };
typedef struct {
  int rank;
  int loop[MAX_DIMS];
} Projection;

Projection identity_projection(int rank);
MlirAffineMap projection_map(MlirContext context, int loop_count,
                             Projection projection);
// False where the operand's map is anything else. Loops of extent 1 come out as
// NO_LOOP, so that `d0` and `0` compare equal on them.
bool match_projection(const Generic* generic, int operand_index,
                      Projection* out);
// Whether the operand's elements pair off with the iterations of the parallel
// loops. `out` is then its projection.
bool match_one_to_one(const Generic* generic, int operand_index,
                      Projection* out);

typedef struct {
  Values inputs;
  Values outputs;
  const MlirAffineMap* maps;  // one for each input, then each output
  const bool* is_reduction;   // one for each loop; null where none is
} GenericSpec;

// `body` gets a builder in the new op's block, whose arguments are the
// operands' elements. The caller ends it with linalg_yield.
Op build_generic(Builder* b, GenericSpec spec, Builder* body);
void linalg_yield(Builder* body, Values values);
// A generic that only moves elements. It has a map for each of the two tensors.
Op build_copy(Builder* b, Value source, Value into, const MlirAffineMap* maps);
Value iteration_index(Builder* body, int loop);
// Of a linalg.index.
int indexed_loop(Op index);
// `at` has an index for each dimension. Legalizing clamps them; after that,
// they must be in range.
Value element_at(Builder* body, Value tensor, const Value* at);
Value empty_tensor(Builder* b, Type type);
// A linalg.fill of `tensor`, or of a new one of a static type.
Value fill_tensor(Builder* b, Value tensor, Value scalar);
Value filled_tensor(Builder* b, Type type, Value scalar);

#endif  // TC_IR_GENERIC_H_
