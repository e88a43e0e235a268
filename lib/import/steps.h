// The steps of import's passes, and what they share. Those that return a bool
// return false after one error.
#ifndef TC_IMPORT_STEPS_H_
#define TC_IMPORT_STEPS_H_

#include "ir/generic.h"

// common.c

// Visits the ops of all host-level blocks in the order of the text. The body
// may erase `op`, unless that is an scf op.
#define FOR_EACH_HOST_OP(op, function)                                        \
  for (Op op = mlirBlockGetFirstOperation(body_of(function)), op##_next = op; \
       (op).ptr && (op##_next = next_host_op(op), true); (op) = op##_next)
Op next_host_op(Op op);
// Whether `op` is in a function's own block, or only scf ops lie between.
bool is_host_level(Op op);

// An op of arith, math or complex on scalars, or a tensor.extract.
bool is_scalar_op(Op op);
// Runs `step` on each op of `module` but its globals, refusing any that
// check_function does.
bool for_each_function(Op module, bool (*step)(Op function));
// Refuses all but a func.func of one block that ends in a return.
bool check_function(Op function);
bool is_public(Op function);
bool has_op_of(Op function, const char* dialect);
// Makes the function's type that of its block's arguments and its return.
void update_signature(Op function);
// Where to report on `op`. Folding strips constants of their locations.
MlirLocation blame(Op op);
// An integer, a float, dense<...> or dense_resource<...>.
bool is_literal(Attr value);
// Refuses an op whose attribute `value`, if it has one, is anything else.
bool check_literal(Op op);
// A scalar as a tensor of rank 0; a tensor as it is.
Value as_tensor(Builder* b, Value value);
// An arith.constant of `value`, or a fill where that is a splat tensor.
Value constant_or_fill(Builder* b, Attr value);
// How NumPy reads `shape` when it broadcasts it to `full`, whose dimensions are
// the loops.
Projection broadcast_projection(Shape shape, Shape full);
// A generic over a new tensor of `type`, to which `inputs` broadcast, and
// from which it takes its dynamic extents. `body` is as in build_generic.
Value build_elementwise(Builder* b, Values inputs, Type type, Builder* body);
// The same, over `empty`.
Value build_elementwise_into(Builder* b, Values inputs, Value empty,
                             Builder* body);
// A named linalg op, generic, map or reduce.
bool is_structured(Op op);
// As indexing_map, for any structured op.
MlirAffineMap structured_map(Op op, int operand_index);
// Marks the loops of a structured op that index none of its results, and
// returns whether there is one.
bool find_reductions(Op op, bool is_reduction[MAX_DIMS]);
// Replaces a structured op with a generic, which takes over its body. A named
// op's body is implied by its name, so this must come before any change to it.
Op generalize(Op op);

// contract.c

// A scalar or ranked tensor that a kernel can hold. Integers may have a sign.
bool is_supported_type(Type type);
bool check_type(MlirLocation loc, Type type);
bool check_static_type(MlirLocation loc, Type type);
// Refuses what legalizing cannot bring into the form that later stages take.
bool check_before_legalizing(Op function);

// bounds.c

// Refuses a structured op whose indexing maps may reach outside an operand.
// check_dynamic_shapes sees to those that have dynamic operands.
bool check_bounds(Op op);

// state.c

bool is_global(Op op);
// Before `old`, whose name it takes. `value` may be null.
Op build_mutable_global(Op old, Type type, Attr value);
// Adds a result that becomes the contents of the argument `target`.
void return_in_place(Op function, Value target, Value contents);
// An integer of entry `index` of arg_attrs or res_attrs; -1 where absent.
int64_t annotation_of(Op function, const char* list, int index,
                      const char* name);

// serial.c

// Turns each nest of loops that only moves single elements into a tc.serial.
void serialize_scalar_loops(Op function);

// simplify.c

// Runs check_dynamic_shapes, then upstream's canonicalizer. After a check that
// cannot pass, ops may no longer verify.
bool canonicalize_with_checks(Op function);

// signs.c

Type signless_type(Type type);
Attr signless_literal(Attr value);

// structure.c

// Some scalar or tensor of a supported type. Dynamic extents are 0.
Value any_value(Builder* b, Type type);
// An arith.select of whole tensors becomes an scf.if.
void turn_tensor_selects_into_branches(Op function);
// The reverse, for each scf.if within an op's body that holds no loop.
void turn_body_branches_into_selects(Op function);

// asserts.c

// The condition of the cf.assert `check` as a value in the body of `outer`,
// which is true where the scf ops between them never see it fail.
Value lift_condition(Op check, Op outer);
void convert_asserts(Op function);

// complex.c

// One of the ops of its dialect that tc-expand-complex leaves.
bool is_complex_accessor(Op op);

// emulate.c

// Whether the elements are of a type that tc-emulate-types removes.
bool is_emulated(Type type);

// order.c

// Whether each element is its own position along `axis`.
bool counts_along(Value tensor, int axis);
// Recognises argsort and top-k in sorts by a key.
bool simplify_sorts(Op function);

// mps.c

// Of mps or mpsx.
bool is_mps_op(Op op);
bool assigns_variable(Op function);

// The steps of tc-convert-input, in order.

// Leaves only functions and mutable globals, with tensors in place of IREE's
// handles and bindings.
bool unwrap_iree_module(Op module);
// Leaves signs on integer types, even where arith forbids them.
bool convert_mps_ops(Op function);
void infer_ranks(Op function);
void drop_signs(Op function);
void protect_partial_copies(Op function);
bool convert_iree_ops(Op function);

// The steps of tc-simplify that come before the canonicalizer, in order.

// Puts a tc.require before each op for what it needs of its dynamic extents.
// tc-legalize does so again, after which nothing may fold them.
void check_dynamic_shapes(Op function);
// Keeps slices and pads from what upstream's canonicalizer gets wrong.
bool protect_windows(Op function);

// The steps of tc-legalize, in order.

// Makes tc.check compare the static tensors behind casts.
bool settle_check_shapes(Op function);
void place_scalars(Op function);
void guard_against_traps(Op function);
void widen_half_sums(Op function);
// Checks at run time the extents of the ops of ir/order.h, and makes their
// half-precision running sums f32.
void legalize_order_ops(Op function);

#endif  // TC_IMPORT_STEPS_H_
