// Ops that move a window of a tensor. A static slice is an indexing map. In the
// others, each element of the result works out where it comes from.
#include "import/decompose.h"
#include "ir/control.h"

// Each element of a concatenation reads every piece, so a long one is a tree.
enum { MAX_PIECES = 4 };

// Where a part lies within a whole. The part may lack dimensions of size 1, and
// may be a scalar.
typedef struct {
  Shape whole;
  Shape sizes;
  Value offsets[MAX_DIMS];
  Value strides[MAX_DIMS];
} Window;

static Window leading_window(Builder* b, Shape whole, Shape sizes) {
  Window window = {.whole = whole, .sizes = sizes};
  for (int dim = 0; dim < whole.rank; dim++) {
    window.offsets[dim] = int_constant(b, index_type(b), 0);
    window.strides[dim] = int_constant(b, index_type(b), 1);
  }
  return window;
}

// Reads a list whose dynamic entries are operands, from `*next` on.
static void read_mixed(Builder* b, Op op, const char* name, int* next,
                       Value* out) {
  Attr list = get_attr(op, name);
  for (int i = 0; i < mlirDenseArrayGetNumElements(list); i++) {
    int64_t entry = mlirDenseI64ArrayGetElement(list, i);
    out[i] = mlirShapedTypeIsDynamicSize(entry)
                 ? operand(op, (*next)++)
                 : int_constant(b, index_type(b), entry);
  }
}

// The whole is the last tensor operand. The part's type is static, so no size
// is an operand.
static Window slice_window(Builder* b, Op op, int whole) {
  Window window = {.whole = shape_of(type_of(operand(op, whole)))};
  window.sizes.rank = window.whole.rank;
  for (int dim = 0; dim < window.whole.rank; dim++) {
    window.sizes.dims[dim] =
        mlirDenseI64ArrayGetElement(get_attr(op, "static_sizes"), dim);
  }
  int next = whole + 1;
  read_mixed(b, op, "static_offsets", &next, window.offsets);
  read_mixed(b, op, "static_strides", &next, window.strides);
  return window;
}

// The part's dimension for each of the whole's; NO_LOOP for those it lacks.
static Projection part_dims(const Window* window, Type part) {
  Shape shape = shape_of(part);
  Projection dims = {.rank = window->sizes.rank};
  for (int dim = 0, next = 0; dim < dims.rank; dim++) {
    bool kept =
        next < shape.rank && shape.dims[next] == window->sizes.dims[dim];
    dims.loop[dim] = kept ? next++ : NO_LOOP;
  }
  return dims;
}

// False unless the window is known to stay inside the whole along `dim`.
static bool match_static(const Window* window, int dim, int64_t* offset,
                         int64_t* stride) {
  int64_t extent = window->whole.dims[dim];
  int64_t last = 0;
  return match_int(window->offsets[dim], offset) &&
         match_int(window->strides[dim], stride) &&
         !__builtin_mul_overflow(window->sizes.dims[dim] - 1, *stride, &last) &&
         !__builtin_add_overflow(last, *offset, &last) &&
         min64(*offset, last) >= 0 && max64(*offset, last) < extent;
}

// linalg lets a loop index an operand by itself only if it covers the whole
// dimension. A slice from 0 therefore adds a loop of one iteration, whose
// extent comes from an operand that is never read. Null where there is no map.
static Value slice_by_map(Builder* b, const Window* window, Value whole,
                          Type type) {
  MlirContext context = b->context;
  Projection dims = part_dims(window, type);
  int rank = shape_of(type).rank;
  int loops = rank;
  MlirAffineExpr reads[MAX_DIMS];
  for (int dim = 0; dim < dims.rank; dim++) {
    int64_t offset = 0;
    int64_t stride = 0;
    if (!match_static(window, dim, &offset, &stride)) return (Value){0};
    reads[dim] = mlirAffineConstantExprGet(context, offset);
    if (window->sizes.dims[dim] == 1) continue;
    MlirAffineExpr steps =
        mlirAffineMulExprGet(mlirAffineDimExprGet(context, dims.loop[dim]),
                             mlirAffineConstantExprGet(context, stride));
    reads[dim] = mlirAffineAddExprGet(steps, reads[dim]);
    if (mlirAffineExprIsADim(reads[dim]) &&
        window->sizes.dims[dim] != window->whole.dims[dim]) {
      reads[dim] =
          mlirAffineAddExprGet(reads[dim], mlirAffineDimExprGet(context, rank));
      loops = rank + 1;
    }
  }
  if (loops > MAX_DIMS) return (Value){0};

  Value inputs[2] = {whole};
  MlirAffineMap maps[3] = {
      mlirAffineMapGet(context, loops, 0, dims.rank, reads)};
  int count = 1;
  if (loops > rank) {
    inputs[count] =
        empty_tensor(b, tensor_type((Shape){1, {1}}, element_of(type)));
    maps[count++] = projection_map(context, loops, (Projection){1, {rank}});
  }
  maps[count] = projection_map(context, loops, identity_projection(rank));
  GenericSpec spec = {
      {count, inputs}, VALUES(empty_tensor(b, type)), maps, NULL};
  Builder body;
  Op generic = build_generic(b, spec, &body);
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return result(generic, 0);
}

static Value slice(Builder* b, const Window* window, Value whole, Type type) {
  Value mapped = slice_by_map(b, window, whole, type);
  if (mapped.ptr) return mapped;
  Projection dims = part_dims(window, type);
  Indexed out = begin_indexed(b, (Values){0}, type);
  Value at[MAX_DIMS];
  for (int dim = 0; dim < dims.rank; dim++) {
    at[dim] = window->offsets[dim];
    if (dims.loop[dim] == NO_LOOP) continue;
    Value steps = mul(&out.body, out.at[dims.loop[dim]], window->strides[dim]);
    at[dim] = add(&out.body, steps, at[dim]);
  }
  return end_indexed(&out, element_at(&out.body, whole, at));
}

Value decompose_extract_slice(Builder* b, Op op) {
  Window window = slice_window(b, op, 0);
  return slice(b, &window, operand(op, 0), type_of(result(op, 0)));
}

Value leading_slice(Builder* b, Value tensor, Shape shape) {
  Type type = tensor_type(shape, element_of(type_of(tensor)));
  if (same_type(type, type_of(tensor))) return tensor;
  Window window = leading_window(b, shape_of(type_of(tensor)), shape);
  return slice(b, &window, tensor, type);
}

static bool is_constant(Value value, int64_t wanted) {
  int64_t known = 0;
  return match_int(value, &known) && known == wanted;
}

// Returns the part's index for the whole's `index`, and adds the conditions
// under which there is one to `*inside`.
static Value index_in_part(Builder* body, const Window* window, int dim,
                           Value index, Value* inside) {
  Value stride = window->strides[dim];
  int64_t size = window->sizes.dims[dim];
  if (is_constant(window->offsets[dim], 0) && is_constant(stride, 1) &&
      size == window->whole.dims[dim]) {
    return index;
  }
  index = sub(body, index, window->offsets[dim]);
  if (!is_constant(stride, 1)) {
    Value distance = index;
    index = binary(body, "arith.divsi", distance, stride);
    *inside = both(body, *inside,
                   compare(body, EQUAL, mul(body, index, stride), distance));
  }
  *inside = both(body, *inside, compare_const(body, GREATER_EQUAL, index, 0));
  *inside = both(body, *inside, compare_const(body, LESS, index, size));
  return index;
}

// The element of `part` that lies at the position, or else `beneath`. Where
// that is null, the element may be any of the part's.
static Value overlay(Indexed* out, const Window* window, Value part,
                     Value beneath) {
  Builder* body = &out->body;
  Projection dims = part_dims(window, type_of(part));
  Value inside = {0};
  Value at[MAX_DIMS];
  for (int dim = 0; dim < dims.rank; dim++) {
    Value index = index_in_part(body, window, dim, out->at[dim], &inside);
    if (dims.loop[dim] != NO_LOOP) at[dims.loop[dim]] = index;
  }
  Value element = is_tensor(part) ? element_at(body, part, at) : part;
  return inside.ptr && beneath.ptr ? choose(body, inside, element, beneath)
                                   : element;
}

// Puts the op's first operand into its second.
static Value insert(Builder* b, const Window* window, Op op) {
  Value whole = operand(op, 1);
  Indexed out = begin_indexed(b, VALUES(whole), type_of(whole));
  return end_indexed(
      &out, overlay(&out, window, operand(op, 0), argument(out.body.block, 0)));
}

Value decompose_insert_slice(Builder* b, Op op) {
  Window window = slice_window(b, op, 1);
  return insert(b, &window, op);
}

Value decompose_insert(Builder* b, Op op) {
  Shape whole = shape_of(type_of(operand(op, 1)));
  Window window = leading_window(b, whole, whole);
  for (int dim = 0; dim < whole.rank; dim++) {
    window.sizes.dims[dim] = 1;
    window.offsets[dim] = operand(op, 2 + dim);
  }
  return insert(b, &window, op);
}

Value decompose_pad(Builder* b, Op op) {
  Value source = operand(op, 0);
  Type type = type_of(result(op, 0));
  Window window = leading_window(b, shape_of(type), shape_of(type_of(source)));
  int next = 1;
  read_mixed(b, op, "static_low", &next, window.offsets);
  Indexed out = begin_indexed(b, (Values){0}, type);
  return end_indexed(
      &out, overlay(&out, &window, source, inline_generator(&out, op)));
}

Value padded_to(Builder* b, Value tensor, Shape shape, Value padding) {
  Type type = tensor_type(shape, type_of(padding));
  if (same_type(type, type_of(tensor))) return tensor;
  Window window = leading_window(b, shape, shape_of(type_of(tensor)));
  Indexed out = begin_indexed(b, (Values){0}, type);
  return end_indexed(&out, overlay(&out, &window, tensor, padding));
}

// A scalar counts as a vector of one element.
static Shape piece_shape(Value piece) {
  return is_tensor(piece) ? shape_of(type_of(piece)) : (Shape){1, {1}};
}

static Value concatenate(Builder* b, Values pieces, int axis) {
  Value groups[MAX_PIECES];
  if (pieces.count > MAX_PIECES) {
    int size = (int)ceil_div(pieces.count, MAX_PIECES);
    int count = 0;
    for (int first = 0; first < pieces.count; first += size) {
      Values group = {(int)min64(size, pieces.count - first),
                      pieces.items + first};
      groups[count++] =
          group.count == 1 ? group.items[0] : concatenate(b, group, axis);
    }
    pieces = (Values){count, groups};
  }
  Shape whole = piece_shape(pieces.items[0]);
  for (int i = 1; i < pieces.count; i++) {
    whole.dims[axis] += piece_shape(pieces.items[i]).dims[axis];
  }
  Indexed out = begin_indexed(
      b, (Values){0}, tensor_type(whole, element_of(type_of(pieces.items[0]))));
  Value element = {0};
  int64_t offset = 0;
  for (int i = 0; i < pieces.count; i++) {
    Window window =
        leading_window(&out.body, whole, piece_shape(pieces.items[i]));
    window.offsets[axis] = int_constant(&out.body, index_type(b), offset);
    element = overlay(&out, &window, pieces.items[i], element);
    offset += window.sizes.dims[axis];
  }
  return end_indexed(&out, element);
}

static Value concatenate_operands(Builder* b, Op op, int axis) {
  ValueArray pieces = operands_of(op);
  Value whole = concatenate(b, VALUES_IN(pieces), axis);
  free(pieces.items);
  return whole;
}

Value decompose_concat(Builder* b, Op op) {
  return concatenate_operands(
      b, op, (int)mlirIntegerAttrGetValueInt(get_attr(op, "dim")));
}

Value decompose_from_elements(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  if (operand_count(op) == 1) return filled_tensor(b, type, operand(op, 0));
  return with_shape(b, concatenate_operands(b, op, 0), shape_of(type));
}

static bool may_crop(Op pad, const char* side) {
  Attr list = get_attr(pad, side);
  bool found = false;
  for (int i = 0; i < mlirDenseArrayGetNumElements(list); i++) {
    found |= mlirDenseI64ArrayGetElement(list, i) < 0;
  }
  return found;
}

// INT64_MIN is the mark of a dynamic entry. Its neighbour is as far outside.
static void avoid_dynamic_mark(Op slice_op) {
  Builder b = builder_before(slice_op);
  for (int i = 0; i < operand_count(slice_op); i++) {
    Value entry = operand(slice_op, i);
    if (!mlirTypeIsAIndex(type_of(entry))) continue;
    Value least = int_constant(&b, index_type(&b), INT64_MIN + 1);
    mlirOperationSetOperand(slice_op, i,
                            binary(&b, "arith.maxsi", entry, least));
  }
}

static bool is_strided_insert(Op op) {
  if (!op_is(op, "tensor.insert_slice")) return false;
  Attr strides = get_attr(op, "static_strides");
  bool found = false;
  for (int i = 0; i < mlirDenseArrayGetNumElements(strides); i++) {
    found |= mlirDenseI64ArrayGetElement(strides, i) != 1;
  }
  return found;
}

// Upstream merges a pad into the next pad, or into an insertion into a fill, as
// if nothing were cropped and every stride were 1. `nofold` stops only the
// first.
static bool protect_pad(Op pad, bool has_insert) {
  Type type = type_of(result(pad, 0));
  bool is_static =
      is_supported_type(type) && is_supported_type(type_of(operand(pad, 0)));
  if (!is_static && has_insert) {
    return error_at(blame(pad),
                    "in a function with a tensor.insert_slice, this tensor.pad "
                    "needs static types");
  }
  if (is_static && element_count(type) > 0) {
    Builder b = builder_before(pad);
    replace_op(pad, decompose_pad(&b, pad));
  } else {
    set_attr(pad, "nofold", mlirUnitAttrGet(context_of(pad)));
  }
  return true;
}

bool protect_windows(Op function) {
  bool has_insert = false;
  bool has_strided_insert = false;
  FOR_EACH_HOST_OP(op, function) {
    has_insert |= op_is(op, "tensor.insert_slice");
    has_strided_insert |= is_strided_insert(op);
  }
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "tensor.extract_slice") || op_is(op, "tensor.insert_slice")) {
      avoid_dynamic_mark(op);
    } else if (op_is(op, "tensor.pad") &&
               (has_strided_insert || may_crop(op, "static_low") ||
                may_crop(op, "static_high")) &&
               !protect_pad(op, has_insert)) {
      return false;
    }
  }
  return true;
}
