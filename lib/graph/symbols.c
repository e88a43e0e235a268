// Works out which dynamic extents within a kernel are equal, and makes each
// distinct one an argument. Import's checks have seen to it that they are.
#include "graph/graph.h"
#include "ir/control.h"
#include "ir/extents.h"

// A dimension of a tensor in the region, or a scalar argument.
typedef struct {
  int parent;
  int argument;  // at a root: the one that holds the extent, or -1
} Node;

typedef struct {
  Op kernel;
  ARRAY(Node) nodes;
  PointerMap first_node;  // of each value, plus 1
  ValueArray dynamic;     // the tensors that have dynamic extents
} Classes;

static int root_of(Classes* classes, Value value, int dim) {
  MapItem* first = map_insert(&classes->first_node, value.ptr);
  if (first->number == 0) {
    first->number = classes->nodes.count + 1;
    int holder =
        is_tensor(value) ? -1 : (int)mlirBlockArgumentGetArgNumber(value);
    for (int i = 0; i < max64(1, shape_of(type_of(value)).rank); i++) {
      PUSH(classes->nodes, (Node){classes->nodes.count, holder});
    }
  }
  int node = (int)first->number - 1 + dim;
  while (classes->nodes.items[node].parent != node) {
    node = classes->nodes.items[node].parent;
  }
  return node;
}

static bool is_dynamic_dim(Value tensor, int dim) {
  return shape_of(type_of(tensor)).dims[dim] == DYNAMIC;
}

static void unite(Classes* classes, Value x, int x_dim, Value y, int y_dim) {
  int kept = root_of(classes, x, x_dim);
  int joined = root_of(classes, y, y_dim);
  Node* nodes = classes->nodes.items;
  nodes[joined].parent = kept;
  if (nodes[kept].argument < 0) nodes[kept].argument = nodes[joined].argument;
}

static void unite_loops(Classes* classes, Op generic) {
  for (int i = 0; i < operand_count(generic); i++) {
    MlirAffineMap map = indexing_map(generic, i);
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (!mlirAffineExprIsADim(expr)) continue;
      LoopSource source =
          loop_source(generic, (int)mlirAffineDimExprGetPosition(expr));
      if (is_dynamic_dim(source.tensor, source.dim)) {
        unite(classes, source.tensor, source.dim, operand(generic, i), dim);
      }
    }
  }
}

// A tensor.empty has its extents as operands, and a fused reshape keeps each
// dynamic one. Any other op's results have those of its last operands, its
// `outs`.
static void unite_result(Classes* classes, Op op, int index) {
  Value made = result(op, index);
  Shape shape = shape_of(type_of(made));
  for (int dim = 0, next = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] != DYNAMIC) continue;
    if (only_reshapes(op)) {
      Value source = operand(op, 0);
      while (!is_dynamic_dim(source, next)) next++;
      unite(classes, source, next++, made, dim);
      continue;
    }
    if (!op_is(op, "tensor.empty")) {
      int init = operand_count(op) - result_count(op) + index;
      unite(classes, operand(op, init), dim, made, dim);
      continue;
    }
    Value extent = operand(op, next++);
    if (!mlirValueIsABlockArgument(extent)) {
      // A constant that did not fold into the type.
      Builder outside = builder_before(classes->kernel);
      extent = add_kernel_input(classes->kernel,
                                constant(&outside, constant_attr(extent)));
    }
    unite(classes, extent, 0, made, dim);
  }
}

static void find_classes(Classes* classes) {
  MlirBlock body = body_of(classes->kernel);
  for (int i = 0; i < argument_count(body); i++) {
    Value input = argument(body, i);
    if (!is_static(type_of(input))) PUSH(classes->dynamic, input);
  }
  FOR_EACH_OP(op, body) {
    for (int i = 0; i < result_count(op); i++) {
      if (is_static(type_of(result(op, i)))) continue;
      PUSH(classes->dynamic, result(op, i));
      unite_result(classes, op, i);
    }
    if (op_is(op, "linalg.generic") && classes->dynamic.count > 0) {
      unite_loops(classes, op);
    }
  }
}

// A class that no scalar names is first met at an argument, since those come
// first.
static int32_t argument_for(Classes* classes, Value tensor, int dim) {
  int root = root_of(classes, tensor, dim);
  Node* node = &classes->nodes.items[root];
  if (node->argument < 0) {
    Op kernel = classes->kernel;
    Builder b = builder_before(kernel);
    Value outside = operand(kernel, (int)mlirBlockArgumentGetArgNumber(tensor));
    node->argument = (int)mlirBlockArgumentGetArgNumber(
        add_kernel_input(kernel, extent_of(&b, outside, dim)));
  }
  return node->argument;
}

static void encode(Classes* classes, Value tensor) {
  Type type = type_of(tensor);
  Shape shape = shape_of(type);
  MlirContext context = mlirTypeGetContext(type);
  Attr arguments[MAX_DIMS];
  int count = 0;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] != DYNAMIC) continue;
    arguments[count++] = i64_attr(context, argument_for(classes, tensor, dim));
  }
  Attr encoding = mlirArrayAttrGet(context, count, arguments);
  mlirValueSetType(tensor, mlirRankedTensorTypeGet(shape.rank, shape.dims,
                                                   element_of(type), encoding));
}

void list_result_extents(Op kernel) {
  ARRAY(int32_t) arguments = {0};
  Op yield = terminator_of(kernel);
  for (int i = 0; i < operand_count(yield); i++) {
    Sizes sizes = sizes_of(type_of(operand(yield, i)));
    for (int dim = 0; dim < sizes.rank; dim++) {
      if (is_known(sizes.dims[dim])) continue;
      PUSH(arguments, sizes.dims[dim].symbols[0] - 1);
    }
  }
  if (arguments.count > 0) {
    set_attr(
        kernel, "result_extents",
        i32_array_attr(context_of(kernel), arguments.count, arguments.items));
  }
  free(arguments.items);
}

void name_extents(Op kernel) {
  Classes classes = {.kernel = kernel};
  find_classes(&classes);
  for (int i = 0; i < classes.dynamic.count; i++) {
    encode(&classes, classes.dynamic.items[i]);
  }
  list_result_extents(kernel);
  free(classes.nodes.items);
  free(classes.dynamic.items);
  map_free(&classes.first_node);
}
