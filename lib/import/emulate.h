// Kernels lack complex numbers, small floats and integers of odd widths, so
// tc-emulate-types turns each scalar or tensor of such elements into parts:
//   complex<T>     two of T, real and imaginary
//   anything else  the next of i8 to i64, with its bits at the low end
// The bits above those are arbitrary, which keeps a sum a plain sum.
#ifndef TC_IMPORT_EMULATE_H_
#define TC_IMPORT_EMULATE_H_

#include "import/small_floats.h"
#include "import/steps.h"
#include "ir/extents.h"

typedef struct {
  int count;
  Value items[2];
} Parts;

static inline Parts one_part(Value value) { return (Parts){1, {value}}; }

// emulate.c

// Of the same shape. A type that is not emulated is its own one part.
Type part_type(Type type);
// Of a value whose definition has been visited.
Parts parts_of(Value value);

// arith_forms.c

// Spells `op` in simpler ops, if it is an arith op that no back end compiles.
void expand_arith_form(Op op);

// emulate_reads.c

// Widens the operands that `op` itself reads as numbers: a sort's keys, say.
void widen_direct_reads(Op op);

// emulate_scalars.c

// An emulated integer in its part, or any float in f32 or wider, with the value
// that it stands for. Other scalars stay as they are.
Value exact_scalar(Builder* b, Value part, Type type, bool is_signed);
// The parts of one result of an op of arith, math or complex.
Parts emulate_scalar_op(Builder* b, Op op, int result_index);

// emulate_storage.c

// A generic over a new tensor, with `body` as in build_generic. An input that
// lacks the last dimension is repeated along it. One with a dimension more is
// read there at `first` plus its position among `inputs`.
Value map_tensors(Builder* b, Values inputs, int first, Type type,
                  Extents extents, Builder* body);
// Reads the bytes of `source` as a buffer of `type`.
Parts read_buffer(Builder* b, Value source, Type type, Extents extents);
// A tensor of a type that kernels have, whose bytes are a buffer of `type`.
Value write_buffer(Builder* b, Parts parts, Type type);

// The parts as one tensor: those of a complex tensor along a last dimension.
Type joined_type(Type type);
Value join_parts(Builder* b, Parts parts);
Parts split_parts(Builder* b, Value joined, Type type);
// A dense or dense_resource attribute, as one of its joined_type.
Attr joined_literal(Attr literal);
// A weight, which stays packed.
Parts emulate_weight(Builder* b, Attr literal);

#endif  // TC_IMPORT_EMULATE_H_
