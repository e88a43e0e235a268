// The rewrites of tc-decompose. Each takes an op of one result that has
// elements, all of whose types are supported, and returns what replaces it:
// generics and reshapes, or null after an error.
#ifndef TC_IMPORT_DECOMPOSE_H_
#define TC_IMPORT_DECOMPOSE_H_

#include "import/shapes.h"
#include "import/steps.h"

// decompose.c
// The same elements, in the same order.
Value with_shape(Builder* b, Value tensor, Shape shape);
// A tensor.empty like the result of `op`, whose operands from `first` on are
// its dynamic extents.
Value empty_for(Builder* b, Op op, int first);
// Reads a list whose dynamic entries are operands, from `*next` on.
Extents read_mixed(Builder* b, Op op, const char* name, int* next);

// slices.c
Value decompose_extract_slice(Builder* b, Op op);
Value decompose_insert_slice(Builder* b, Op op);
Value decompose_insert(Builder* b, Op op);
Value decompose_pad(Builder* b, Op op);
// Upstream folds away a pad whose result has its source's type, even where it
// crops one side and pads the other.
void keep_cropping_pad(Op pad);
Value decompose_concat(Builder* b, Op op);
Value decompose_from_elements(Builder* b, Op op);
// The part of `tensor` of this shape that starts at its first element.
Value leading_slice(Builder* b, Value tensor, Shape shape);
// Grows `tensor` to `shape`, with the scalar `padding` after its elements.
Value padded_to(Builder* b, Value tensor, Shape shape, Value padding);

// insertions.c
// Whether it is an updated argument, a global's value, what control flow passes
// on, or a scatter's result.
bool is_state(Value tensor);
// Puts `part`, which may be a scalar, into `whole` with strides of 1.
// `part_dims` has the part's dimension for each of the whole's.
Value scatter_window(Builder* b, Value part, Value whole,
                     const Extents* offsets, const Projection* part_dims);

// packs.c
Value decompose_pack(Builder* b, Op op);
Value decompose_unpack(Builder* b, Op op);
// Upstream folds a pack of a splat as if a padding that it does not know were
// that splat's value.
void keep_computed_padding(Op pack);

// softmax.c
Value decompose_softmax(Builder* b, Op op);

// winograd.c
Value decompose_winograd(Builder* b, Op op);

// indexed.c
Value decompose_generate(Builder* b, Op op);
Value decompose_gather(Builder* b, Op op);

// An all-parallel generic under construction, and the position of the element
// that its body computes.
typedef struct {
  Value tensor;
  Builder body;
  Value at[MAX_DIMS];
} Indexed;

// `inputs` are as in build_elementwise.
Indexed begin_indexed(Builder* b, Values inputs, Type type);
Indexed begin_indexed_into(Builder* b, Values inputs, Value empty);
Value end_indexed(Indexed* indexed, Value element);
// What the region of a tensor.generate or tensor.pad yields at the position.
Value inline_generator(Indexed* indexed, Op op);

// What check_dynamic_shapes requires of each op, where all its types are
// supported.
void check_concat(Builder* b, Op op);
void check_insert_slice(Builder* b, Op op);
void check_packing(Builder* b, Op op);
void check_pad(Builder* b, Op op);
void check_reshape(Builder* b, Op op);
void check_softmax(Builder* b, Op op);

#endif  // TC_IMPORT_DECOMPOSE_H_
