// An insertion into state becomes a tc.scatter, which touches only the window
// and can do so in place. As a generic it would rewrite the whole tensor, for
// each row that a loop or a call adds.
#include "graph/lifetime.h"
#include "import/decompose.h"
#include "ir/control.h"
#include "ir/order.h"

static bool is_updated_argument(Op function, Value storage) {
  for (int i = 0; i < operand_count(terminator_of(function)); i++) {
    if (in_place_argument(function, i) ==
        mlirBlockArgumentGetArgNumber(storage)) {
      return true;
    }
  }
  return false;
}

bool is_state(Value tensor) {
  Value storage = storage_of(tensor);
  Op op = defining_op(storage);
  if (op.ptr) {
    return op_in_dialect(op, "scf") || op_is(op, "tc.scatter") ||
           op_is(op, "ml_program.global_load");
  }
  op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(storage));
  return !op_is(op, "func.func") || is_updated_argument(op, storage);
}

static Value index_vector(Builder* b, Values components) {
  Type i64 = int_type(b, 64);
  Indexed out = begin_indexed(b, (Values){0},
                              tensor_type((Shape){1, {components.count}}, i64));
  Value picked = components.items[0];
  for (int i = 1; i < components.count; i++) {
    picked = choose(&out.body, compare_const(&out.body, EQUAL, out.at[0], i),
                    components.items[i], picked);
  }
  return end_indexed(&out, convert(&out.body, picked, i64));
}

Value scatter_window(Builder* b, Value part, Value whole,
                     const Extents* offsets, const Projection* part_dims) {
  if (!is_tensor(part)) {
    part = filled_tensor(b, tensor_type((Shape){0}, type_of(part)), part);
  }
  ScatterLayout layout = {0};
  Value components[MAX_DIMS] = {0};
  for (int axis = 0; axis < part_dims->rank; axis++) {
    int dim = part_dims->loop[axis];
    int64_t known = 0;
    if (dim != NO_LOOP) layout.window_axes[dim] = axis;
    // A scatter indexes at least one axis.
    bool is_needed = layout.depth == 0 && axis == part_dims->rank - 1;
    if (dim == NO_LOOP || is_needed ||
        !match_int(offsets->dims[axis], &known) || known != 0) {
      components[layout.depth] = offsets->dims[axis];
      layout.index_axes[layout.depth++] = axis;
    }
  }
  Value indices = index_vector(b, (Values){layout.depth, components});
  Builder body;
  Op scatter = build_scatter(b, VALUES(part), indices, VALUES(whole), &layout,
                             true, &body);
  order_yield(&body, VALUES(argument(body.block, 0)));
  return result(scatter, 0);
}
