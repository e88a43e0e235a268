// Tensors whose elements are a function of their position.
#include "import/decompose.h"

static void read_position(Indexed* indexed) {
  Builder* body = &indexed->body;
  for (int dim = 0; dim < shape_of(type_of(indexed->tensor)).rank; dim++) {
    indexed->at[dim] = iteration_index(body, dim);
  }
}

Indexed begin_indexed(Builder* b, Values inputs, Type type) {
  Indexed indexed;
  indexed.tensor = build_elementwise(b, inputs, type, &indexed.body);
  read_position(&indexed);
  return indexed;
}

Indexed begin_indexed_into(Builder* b, Values inputs, Value empty) {
  Indexed indexed;
  indexed.tensor = build_elementwise_into(b, inputs, empty, &indexed.body);
  read_position(&indexed);
  return indexed;
}

Value end_indexed(Indexed* indexed, Value element) {
  linalg_yield(&indexed->body, VALUES(element));
  return indexed->tensor;
}

Value inline_generator(Indexed* indexed, Op op) {
  MlirBlock block = body_of(op);
  Op yield = terminator_of(op);
  PointerMap copies = {0};
  for (int dim = 0; dim < argument_count(block); dim++) {
    map_value(&copies, argument(block, dim), indexed->at[dim]);
  }
  FOR_EACH_OP(nested, block) {
    if (!same_op(nested, yield)) clone_op(&indexed->body, nested, &copies);
  }
  Value element = mapped_value(&copies, operand(yield, 0));
  map_free(&copies);
  return element;
}

Value decompose_generate(Builder* b, Op op) {
  Indexed out = begin_indexed_into(b, (Values){0}, empty_for(b, op, 0));
  return end_indexed(&out, inline_generator(&out, op));
}

// The result's dimensions are those of the indices but the last, then the
// source's, of which the gathered ones have extent 1 or are all left out.
Value decompose_gather(Builder* b, Op op) {
  Value source = operand(op, 0);
  Value indices = operand(op, 1);
  Attr gathered = get_attr(op, "gather_dims");
  Type type = type_of(result(op, 0));
  int source_rank = shape_of(type_of(source)).rank;
  int batch_rank = shape_of(type_of(indices)).rank - 1;
  bool keeps_gathered = shape_of(type).rank == batch_rank + source_rank;

  int loop_of[MAX_DIMS] = {0};
  for (int i = 0; i < mlirDenseArrayGetNumElements(gathered); i++) {
    loop_of[mlirDenseI64ArrayGetElement(gathered, i)] = NO_LOOP;
  }
  Extents extents = extents_of(b, indices);
  for (int dim = 0, loop = batch_rank; dim < source_rank; dim++) {
    if (loop_of[dim] == NO_LOOP) {
      loop += keeps_gathered;
    } else {
      extents.dims[loop] = extent_of(b, source, dim);
      loop_of[dim] = loop++;
    }
  }

  Indexed out =
      begin_indexed_into(b, (Values){0}, sized_empty(b, type, &extents));
  Builder* body = &out.body;
  Value index_at[MAX_DIMS];
  memcpy(index_at, out.at, batch_rank * sizeof(Value));
  Value source_at[MAX_DIMS] = {0};
  for (int i = 0; i < mlirDenseArrayGetNumElements(gathered); i++) {
    index_at[batch_rank] = int_constant(body, index_type(b), i);
    source_at[mlirDenseI64ArrayGetElement(gathered, i)] =
        convert(body, element_at(body, indices, index_at), index_type(b));
  }
  for (int dim = 0; dim < source_rank; dim++) {
    if (loop_of[dim] != NO_LOOP) source_at[dim] = out.at[loop_of[dim]];
  }
  return end_indexed(&out, element_at(body, source, source_at));
}
