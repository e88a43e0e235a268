// What the files that convert IREE's and torch-mlir's ops share. A function
// that returns false, or a null value, has emitted one error.
#ifndef TC_IMPORT_IREE_H_
#define TC_IMPORT_IREE_H_

#include "import/steps.h"

// Builds before `op` what it stands for, and replaces the uses of its results.
// The op has the form that its row in iree.c states.
typedef bool Conversion(Builder* b, Op op);

// iree.c

// Refuses an op that does not have the form of its row. Others pass.
bool check_iree_op(Op op);
// Replaces the uses of a result, through a cast where `value` has a more or
// less static type. False for a null value.
bool replace_result(Builder* b, Op op, int index, Value value);
// Converts early the ops of the function's own block that only pass values on.
bool remove_identities(Op function);
// What the attribute `value` of `holder` stands for, as a literal.
Attr literal_of(Op holder);

// state.c

bool convert_globals(Op module);

// iree_signature.c

// Turns buffer handles and bindings into tensor arguments and results.
bool recover_signature(Op function);
// Whether `type` is !DIALECT.`text`, of a dialect that tc does not have.
bool is_opaque(Type type, const char* text);

// iree_tensor.c

// `value`, or the static tensor of which it is a cast.
Value without_cast(Value value);
// The same bytes as `type`. `dims` has an extent for each `?` in it.
Value reinterpret(Builder* b, Value value, Type type, Values dims);
Conversion convert_barrier, convert_constant, convert_element_load,
    convert_element_store, convert_empty, convert_hidden_constant,
    convert_reshape, convert_slice, convert_splat, convert_update;

// iree_linalg.c

// Gives the op static operands, where they are casts of such.
void drop_operand_casts(Op op);
// Whether the tensor has these elements, and may have this shape in a call.
bool may_fit(Value tensor, Shape shape, Type element);
bool check_operand(Op op, const char* role, Value value, Shape shape,
                   Type element);
// Moves the ops of the region of `op` to the end of `body`, but for its yield,
// which must be of these types, and which it returns.
Op move_region_to_yield(Builder* body, Op op, Values arguments, Types yielded);
// The same for a region that yields one value, which it returns.
Value move_region(Builder* body, Op op, Values arguments, Type type);
Conversion convert_arg_compare, convert_gather, convert_reverse;

// iree_indexed.c

Conversion convert_fft, convert_map_load, convert_map_store, convert_pack;

// iree_order.c

Conversion convert_scan, convert_scatter, convert_sort, convert_tensor_scatter,
    convert_top_k;

// iree_attention.c

Conversion convert_attention;

#endif  // TC_IMPORT_IREE_H_
