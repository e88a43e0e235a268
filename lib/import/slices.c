// Ops that move a window of a tensor. A static slice is an indexing map. In the
// others, each element of the result works out where it comes from.
#include "import/decompose.h"
#include "ir/control.h"

// Each element of a concatenation reads every piece, so a long one is a tree.
enum { MAX_PIECES = 4 };

// Where a part lies within a whole. The part may lack dimensions of size 1, and
// may be a scalar.
typedef struct {
  Extents whole, sizes, offsets, strides;
  bool
      is_computed[MAX_DIMS];  // a size that is an operand, which the part keeps
} Window;

static Window leading_window(Builder* b, Extents whole, Extents sizes) {
  Window window = {.whole = whole, .sizes = sizes};
  for (int dim = 0; dim < whole.rank; dim++) {
    window.offsets.dims[dim] = int_constant(b, index_type(b), 0);
    window.strides.dims[dim] = int_constant(b, index_type(b), 1);
  }
  return window;
}

// The whole is the last tensor operand.
static Window slice_window(Builder* b, Op op, int whole) {
  Window window = {.whole = extents_of(b, operand(op, whole))};
  int next = whole + 1;
  window.offsets = read_mixed(b, op, "static_offsets", &next);
  window.sizes = read_mixed(b, op, "static_sizes", &next);
  window.strides = read_mixed(b, op, "static_strides", &next);
  for (int dim = 0; dim < window.sizes.rank; dim++) {
    window.is_computed[dim] = mlirDenseI64ArrayGetElement(
                                  get_attr(op, "static_sizes"), dim) == DYNAMIC;
  }
  return window;
}

static bool spans(const Window* window, int dim) {
  int64_t size = 0;
  return same_value(window->sizes.dims[dim], window->whole.dims[dim]) ||
         (match_int(window->sizes.dims[dim], &size) &&
          is_constant(window->whole.dims[dim], size));
}

// The part's dimension for each of the whole's; NO_LOOP for those it lacks.
static Projection part_dims(const Window* window, Type part) {
  Shape shape = shape_of(part);
  Projection dims = {.rank = window->sizes.rank};
  for (int dim = 0, next = 0; dim < dims.rank; dim++) {
    bool kept =
        next < shape.rank &&
        (window->is_computed[dim] || !is_constant(window->sizes.dims[dim], 1) ||
         shape.dims[next] == 1 || shape.rank - next == dims.rank - dim);
    dims.loop[dim] = kept ? next++ : NO_LOOP;
  }
  return dims;
}

static Extents part_extents(const Window* window, Type part) {
  Projection dims = part_dims(window, part);
  Extents extents = {0};
  for (int dim = 0; dim < dims.rank; dim++) {
    if (dims.loop[dim] == NO_LOOP) continue;
    extents.dims[extents.rank++] = window->sizes.dims[dim];
  }
  return extents;
}

// False unless the window is known to stay inside the whole along `dim`, or
// only its extents are dynamic: those of a map are checked on each call.
static bool match_static(const Window* window, int dim, int64_t* offset,
                         int64_t* stride) {
  if (!match_int(window->offsets.dims[dim], offset) ||
      !match_int(window->strides.dims[dim], stride)) {
    return false;
  }
  int64_t size = 0;
  int64_t extent = 0;
  int64_t last = 0;
  if (!match_int(window->sizes.dims[dim], &size) ||
      !match_int(window->whole.dims[dim], &extent)) {
    return *offset >= 0 && *offset <= INT32_MAX && *stride > 0 &&
           *stride <= INT32_MAX;
  }
  return !__builtin_mul_overflow(size - 1, *stride, &last) &&
         !__builtin_add_overflow(last, *offset, &last) &&
         min64(*offset, last) >= 0 && max64(*offset, last) < extent;
}

// linalg lets a loop index an operand by itself only if it covers the whole
// dimension. A slice from 0 therefore adds a loop of one iteration, whose
// extent comes from an operand that is never read. Null where there is no map.
static Value slice_by_map(Builder* b, const Window* window, Value whole,
                          Value empty) {
  MlirContext context = b->context;
  Type type = type_of(empty);
  Projection dims = part_dims(window, type);
  int rank = shape_of(type).rank;
  int loops = rank;
  MlirAffineExpr reads[MAX_DIMS];
  for (int dim = 0; dim < dims.rank; dim++) {
    int64_t offset = 0;
    int64_t stride = 0;
    if (!match_static(window, dim, &offset, &stride)) return (Value){0};
    reads[dim] = mlirAffineConstantExprGet(context, offset);
    if (dims.loop[dim] == NO_LOOP || shape_of(type).dims[dims.loop[dim]] == 1)
      continue;
    MlirAffineExpr steps =
        mlirAffineMulExprGet(mlirAffineDimExprGet(context, dims.loop[dim]),
                             mlirAffineConstantExprGet(context, stride));
    reads[dim] = mlirAffineAddExprGet(steps, reads[dim]);
    if (mlirAffineExprIsADim(reads[dim]) && !spans(window, dim)) {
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
  GenericSpec spec = {{count, inputs}, VALUES(empty), maps, NULL};
  Builder body;
  Op generic = build_generic(b, spec, &body);
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return result(generic, 0);
}

static Value slice(Builder* b, const Window* window, Value whole, Type type) {
  Extents extents = part_extents(window, type);
  Value empty = sized_empty(b, type, &extents);
  Value mapped = slice_by_map(b, window, whole, empty);
  if (mapped.ptr) return mapped;
  Projection dims = part_dims(window, type);
  Indexed out = begin_indexed_into(b, (Values){0}, empty);
  Value at[MAX_DIMS];
  for (int dim = 0; dim < dims.rank; dim++) {
    at[dim] = window->offsets.dims[dim];
    if (dims.loop[dim] == NO_LOOP) continue;
    Value steps =
        mul(&out.body, out.at[dims.loop[dim]], window->strides.dims[dim]);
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
  Window window =
      leading_window(b, extents_of(b, tensor), constant_extents(b, shape));
  return slice(b, &window, tensor, type);
}

static bool is_moved(const Window* window, int dim) {
  return !is_constant(window->offsets.dims[dim], 0) ||
         !is_constant(window->strides.dims[dim], 1) || !spans(window, dim);
}

// Returns the part's index for the whole's `index`, and adds the conditions
// under which there is one to `*inside`.
static Value index_in_part(Builder* body, const Window* window, int dim,
                           Value index, Value* inside) {
  Value stride = window->strides.dims[dim];
  if (!is_moved(window, dim)) return index;
  index = sub(body, index, window->offsets.dims[dim]);
  if (!is_constant(stride, 1)) {
    Value distance = index;
    index = binary(body, "arith.divsi", distance, stride);
    *inside = both(body, *inside,
                   compare(body, EQUAL, mul(body, index, stride), distance));
  }
  *inside = both(body, *inside, compare_const(body, GREATER_EQUAL, index, 0));
  *inside =
      both(body, *inside, compare(body, LESS, index, window->sizes.dims[dim]));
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

// Whether writing the part alone beats a pass over the whole, with which other
// ops could fuse. What only a call knows is taken to be a small share.
static bool is_small_part(const Window* window) {
  enum { LEAST_WHOLE = 1024, SHARE_OF_ROWS = 4, SHARE_OF_ELEMENTS = 32 };
  int rank = window->whole.rank;
  Shape whole = shape_with(&window->whole);
  Shape sizes = shape_with(&window->sizes);
  double count = 1;
  double share = 1;
  for (int dim = 0; dim < rank; dim++) {
    count *= whole.dims[dim] == DYNAMIC ? LEAST_WHOLE : (double)whole.dims[dim];
    if (spans(window, dim)) continue;
    bool is_known = whole.dims[dim] != DYNAMIC && sizes.dims[dim] != DYNAMIC;
    share *= is_known
                 ? (double)whole.dims[dim] / (double)max64(sizes.dims[dim], 1)
                 : SHARE_OF_ROWS;
    if (whole.dims[dim] == DYNAMIC && sizes.dims[dim] != DYNAMIC) {
      share *= SHARE_OF_ELEMENTS;
    }
  }
  return count >= LEAST_WHOLE &&
         share >=
             (is_moved(window, rank - 1) ? SHARE_OF_ELEMENTS : SHARE_OF_ROWS);
}

// Puts the op's first operand into its second.
static Value insert(Builder* b, const Window* window, Op op) {
  Value whole = operand(op, 1);
  bool scatters =
      window->whole.rank > 0 && (is_state(whole) || is_small_part(window));
  for (int dim = 0; dim < window->whole.rank; dim++) {
    scatters &= is_constant(window->strides.dims[dim], 1);
  }
  if (scatters) {
    Projection dims = part_dims(window, type_of(operand(op, 0)));
    return scatter_window(b, operand(op, 0), whole, &window->offsets, &dims);
  }
  Indexed out = begin_indexed(b, VALUES(whole), type_of(whole));
  return end_indexed(
      &out, overlay(&out, window, operand(op, 0), argument(out.body.block, 0)));
}

Value decompose_insert_slice(Builder* b, Op op) {
  Window window = slice_window(b, op, 1);
  return insert(b, &window, op);
}

void check_insert_slice(Builder* b, Op op) {
  Window window = slice_window(b, op, 1);
  Extents sizes = part_extents(&window, type_of(operand(op, 0)));
  require_extents(b, operand(op, 0), &sizes, op_name(op));
}

Value decompose_insert(Builder* b, Op op) {
  Extents whole = extents_of(b, operand(op, 1));
  Window window = leading_window(b, whole, whole);
  for (int dim = 0; dim < whole.rank; dim++) {
    window.sizes.dims[dim] = int_constant(b, index_type(b), 1);
    window.offsets.dims[dim] = operand(op, 2 + dim);
  }
  return insert(b, &window, op);
}

static void note_padding(Op generic, const Extents* low, const Extents* high) {
  int64_t widths[2 * MAX_DIMS];
  for (int dim = 0; dim < low->rank; dim++) {
    if (!match_int(low->dims[dim], &widths[dim]) ||
        !match_int(high->dims[dim], &widths[low->rank + dim])) {
      return;
    }
  }
  set_attr(generic, PADDING_ATTR,
           i64_array_attr(context_of(generic), 2 * low->rank, widths));
}

// Where the source of a tensor.pad lies in its result.
static Window pad_window(Builder* b, Op op, Extents* high) {
  Extents sizes = extents_of(b, operand(op, 0));
  Window window = leading_window(b, sizes, sizes);
  int next = 1;
  window.offsets = read_mixed(b, op, "static_low", &next);
  *high = read_mixed(b, op, "static_high", &next);
  for (int dim = 0; dim < sizes.rank; dim++) {
    window.whole.dims[dim] = add(
        b, sizes.dims[dim], add(b, window.offsets.dims[dim], high->dims[dim]));
  }
  return window;
}

void check_pad(Builder* b, Op op) {
  Extents high;
  Window window = pad_window(b, op, &high);
  require_result_extents(b, op, &window.whole);
}

Value decompose_pad(Builder* b, Op op) {
  Value source = operand(op, 0);
  Type type = type_of(result(op, 0));
  Extents high;
  Window window = pad_window(b, op, &high);
  Indexed out =
      begin_indexed_into(b, (Values){0}, sized_empty(b, type, &window.whole));
  note_padding(defining_op(out.tensor), &window.offsets, &high);
  return end_indexed(
      &out, overlay(&out, &window, source, inline_generator(&out, op)));
}

Value padded_to(Builder* b, Value tensor, Shape shape, Value padding) {
  Type type = tensor_type(shape, type_of(padding));
  if (same_type(type, type_of(tensor))) return tensor;
  Window window =
      leading_window(b, constant_extents(b, shape), extents_of(b, tensor));
  Indexed out = begin_indexed(b, (Values){0}, type);
  return end_indexed(&out, overlay(&out, &window, tensor, padding));
}

// A scalar counts as a vector of one element.
static Extents piece_extents(Builder* b, Value piece) {
  return is_tensor(piece) ? extents_of(b, piece)
                          : constant_extents(b, (Shape){1, {1}});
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
  Extents sizes[MAX_PIECES] = {piece_extents(b, pieces.items[0])};
  Extents whole = sizes[0];
  Value offsets[MAX_PIECES] = {int_constant(b, index_type(b), 0)};
  for (int i = 1; i < pieces.count; i++) {
    sizes[i] = whole;
    sizes[i].dims[axis] = piece_extents(b, pieces.items[i]).dims[axis];
    offsets[i] = whole.dims[axis];
    whole.dims[axis] = add(b, offsets[i], sizes[i].dims[axis]);
  }
  Type type =
      tensor_type(shape_with(&whole), element_of(type_of(pieces.items[0])));
  Indexed out =
      begin_indexed_into(b, (Values){0}, sized_empty(b, type, &whole));
  Value element = {0};
  for (int i = 0; i < pieces.count; i++) {
    Window window = leading_window(&out.body, whole, sizes[i]);
    window.offsets.dims[axis] = offsets[i];
    element = overlay(&out, &window, pieces.items[i], element);
  }
  return end_indexed(&out, element);
}

static Value concatenate_operands(Builder* b, Op op, int axis) {
  ValueArray pieces = operands_of(op);
  Value whole = concatenate(b, VALUES_IN(pieces), axis);
  free(pieces.items);
  return whole;
}

void check_concat(Builder* b, Op op) {
  int axis = (int)mlirIntegerAttrGetValueInt(get_attr(op, "dim"));
  Extents whole = extents_of(b, operand(op, 0));
  Extents across = whole;
  across.dims[axis] = (Value){0};
  for (int i = 1; i < operand_count(op); i++) {
    require_extents(b, operand(op, i), &across, op_name(op));
    whole.dims[axis] =
        add(b, whole.dims[axis], extent_of(b, operand(op, i), axis));
  }
  require_result_extents(b, op, &whole);
}

Value decompose_concat(Builder* b, Op op) {
  Value whole = concatenate_operands(
      b, op, (int)mlirIntegerAttrGetValueInt(get_attr(op, "dim")));
  return cast_tensor(b, whole, type_of(result(op, 0)));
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
    int64_t known = 0;
    if (!mlirTypeIsAIndex(type_of(entry))) continue;
    if (match_int(entry, &known) && known != DYNAMIC) continue;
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
// if nothing were cropped and every stride were 1.
static bool protect_pad(Op pad) {
  Type type = type_of(result(pad, 0));
  if (!check_type(blame(pad), type) ||
      !check_type(blame(pad), type_of(operand(pad, 0)))) {
    return false;
  }
  Builder b = builder_before(pad);
  replace_op(pad, decompose_pad(&b, pad));
  return true;
}

// When an operand folds, upstream drops the first dimensions of size 1, and not
// those that were written. That moves any which lie between.
static bool may_drop_wrong_dim(const Window* window, Type part) {
  Projection dims = part_dims(window, part);
  bool may_keep_unit = false;
  bool moves = false;
  for (int dim = 0; dim < dims.rank; dim++) {
    if (dims.loop[dim] == NO_LOOP) {
      if (moves) return true;
      continue;
    }
    int64_t extent = shape_of(part).dims[dims.loop[dim]];
    moves |= may_keep_unit && extent != 1;
    may_keep_unit |= extent == 1 || extent == DYNAMIC;
  }
  return false;
}

static void protect_slice(Op op) {
  bool inserts = op_is(op, "tensor.insert_slice");
  Type part = type_of(inserts ? operand(op, 0) : result(op, 0));
  avoid_dynamic_mark(op);
  if (!is_supported_type(type_of(operand(op, inserts))) ||
      !is_supported_type(part)) {
    return;
  }
  Builder b = builder_before(op);
  Window window = slice_window(&b, op, inserts);
  if (!may_drop_wrong_dim(&window, part)) return;
  replace_op(op, inserts ? insert(&b, &window, op)
                         : slice(&b, &window, operand(op, 0), part));
}

bool protect_windows(Op function) {
  bool has_strided_insert = false;
  FOR_EACH_HOST_OP(op, function) {
    has_strided_insert |= is_strided_insert(op);
  }
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "tensor.extract_slice") || op_is(op, "tensor.insert_slice")) {
      protect_slice(op);
    } else if (op_is(op, "tensor.pad") &&
               (has_strided_insert || may_crop(op, "static_low") ||
                may_crop(op, "static_high")) &&
               !protect_pad(op)) {
      return false;
    }
  }
  return true;
}

void keep_cropping_pad(Op pad) {
  if (may_crop(pad, "static_low") || may_crop(pad, "static_high")) {
    set_attr(pad, "nofold", mlirUnitAttrGet(context_of(pad)));
  }
}
