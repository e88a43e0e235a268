// Stores the tensors between convolutions with their channels last. A
// generic reads and writes any layout by its indexing maps, so only other ops
// need a transpose, and that fuses into the kernel before them.
#include "emit/gpu_config.h"
#include "emit/gpu_image.h"
#include "emit/winograd.h"
#include "graph/graph.h"
#include "graph/permute.h"
#include "passes.h"

// The channels lie after `lead` dimensions and before `trail`, with which they
// change places. Nothing moves where `trail` is 0.
typedef struct {
  int lead, trail;
} Move;

typedef struct {
  const CpuModel* cpu;  // null for a GPU
  PointerMap moves;     // of tensors
  PointerMap gainers;   // ops that read a moved operand at least as fast
  PointerMap moved;     // from the transpose that restores a tensor, to it
} Layouts;

static Move move_of(const Layouts* layouts, Value tensor) {
  const MapItem* item = map_find(&layouts->moves, tensor.ptr);
  int number = item ? (int)item->number : 0;
  return (Move){number / MAX_DIMS, number % MAX_DIMS};
}

static void set_move(Layouts* layouts, Value tensor, Move move) {
  map_insert(&layouts->moves, tensor.ptr)->number =
      (move.lead * MAX_DIMS) + move.trail;
}

static bool same_move(Move x, Move y) {
  return x.lead == y.lead && x.trail == y.trail;
}

static int rank_of(Value tensor) { return shape_of(type_of(tensor)).rank; }

// The old dimension at each new place.
static Projection moved_order(Move move, int rank) {
  Projection order = identity_projection(rank);
  for (int i = move.lead; i < rank; i++) {
    order.loop[i] = i < move.lead + move.trail
                        ? rank - move.trail + i - move.lead
                        : i - move.trail;
  }
  return order;
}

// Choosing. From each convolution on, tensors follow their operands' channels.
// Then those go back that lead to nothing that gains by it.

// A bit for each loop that indexes these dimensions of the operand.
static unsigned loops_indexing(Op op, int index, int begin, int end) {
  MlirAffineMap map = indexing_map(op, index);
  unsigned loops = 0;
  for (int dim = begin; dim < end; dim++) {
    for (int loop = 0; loop < mlirAffineMapGetNumDims(map); loop++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (mlirAffineExprIsFunctionOfDim(expr, loop)) loops |= 1U << loop;
    }
  }
  return loops;
}

static unsigned channel_loops(Op op, int index, Move move) {
  return loops_indexing(op, index, move.lead,
                        rank_of(operand(op, index)) - move.trail);
}

// What puts last the dimensions of the operand that these loops index.
static Move move_along(Op op, int index, unsigned loops) {
  Shape shape = shape_of(type_of(operand(op, index)));
  int first = -1;
  int last = -1;
  bool is_followed = false;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (loops_indexing(op, index, dim, dim + 1) & loops) {
      if (first < 0) first = dim;
      last = dim;
      is_followed = false;
    } else {
      is_followed |= first >= 0 && shape.dims[dim] != 1;
    }
  }
  return is_followed ? (Move){first, shape.rank - 1 - last} : (Move){0};
}

static bool fills_a_vector(Value tensor, Move move, const CpuModel* cpu) {
  Sizes sizes = sizes_of(type_of(tensor));
  Size bytes = known_size(element_bytes(type_of(tensor)));
  for (int dim = move.lead; dim < sizes.rank - move.trail; dim++) {
    bytes = size_times(bytes, sizes.dims[dim]);
  }
  return is_known(bytes) &&
         bytes.factor >= (cpu ? cpu->vector_bytes : GPU_ACCESS_BYTES);
}

// The tensor that a pad reads; null for any other op.
static Value pad_source(Op op, Image* image) {
  return match_pad(op, image) ? image->tensor : (Value){0};
}

// A window finds its way in a pad's source by the pad's own dimensions, which
// may be split. So both must move alike.
static bool moves_with_source(Op pad, const Image* image, Move move) {
  Shape padded = shape_of(type_of(result(pad, 0)));
  Shape source = shape_of(type_of(image->tensor));
  bool alike = move.lead + move.trail < min64(padded.rank, source.rank);
  for (int i = -move.trail; alike && i < move.lead; i++) {
    int dim = i < 0 ? padded.rank + i : i;
    int64_t inside = padded.dims[dim];
    if (inside != DYNAMIC) inside -= image->low[dim] + image->high[dim];
    alike = inside == source.dims[i < 0 ? source.rank + i : i];
  }
  return alike;
}

// Winograd's method gains far more than transposing its image costs.
static Move move_for_winograd(const Generic* generic, const CpuModel* cpu) {
  Contraction c = view_contraction(generic);
  Winograd w;
  if (!match_winograd(&c, &w) || !best_output_tile(&w, cpu) ||
      !is_prepared(factor_input(&w.c, &w.c.rhs))) {
    return (Move){0};
  }
  return move_along(generic->op, w.window.input, 1U << w.channel_axis);
}

static Move move_for_gpu(const Generic* generic, const Window* window) {
  int channels = channels_to_turn(generic, window);
  if (channels == NO_LOOP) return (Move){0};
  return move_along(generic->op, window->input, 1U << channels);
}

// Has the pad before a convolution transpose its source, where that pays.
static void offer_to_pad(Layouts* layouts, const Generic* generic,
                         const Window* window) {
  Move move = layouts->cpu ? move_for_winograd(generic, layouts->cpu)
                           : move_for_gpu(generic, window);
  Value padded = operand(generic->op, window->input);
  Image image;
  if (move.trail && !move_of(layouts, padded).trail &&
      pad_source(defining_op(padded), &image).ptr &&
      moves_with_source(defining_op(padded), &image, move)) {
    set_move(layouts, padded, move);
  }
}

// A dense convolution reads any layout, and its vectors lie along its filters.
static bool follow_filters(Layouts* layouts, const Generic* generic) {
  Op op = generic->op;
  Window window;
  if (!match_window(generic, &window) || !is_dense_convolution(&window)) {
    return false;
  }
  unsigned loops = 0;
  for (int i = 0; i < generic->input_count; i++) {
    if (i != window.input) loops |= channel_loops(op, i, (Move){0});
  }
  Move move = move_along(op, generic->input_count, loops);
  if (fills_a_vector(result(op, 0), move, layouts->cpu)) {
    set_move(layouts, result(op, 0), move);
  }
  map_insert(&layouts->gainers, op.ptr);
  offer_to_pad(layouts, generic, &window);
  return true;
}

static bool follow_operands(Layouts* layouts, const Generic* generic) {
  Op op = generic->op;
  for (int i = 0; i < operand_count(op); i++) {
    Move given = move_of(layouts, operand(op, i));
    if (!given.trail) continue;
    unsigned loops = channel_loops(op, i, given);
    Move move = move_along(op, generic->input_count, loops);
    if (!move.trail) {
      map_insert(&layouts->gainers, op.ptr);
      return true;
    }
    // A channel dimension of extent 1 may be read at 0, and by no loop.
    bool keeps = rank_of(operand(op, i)) == rank_of(result(op, 0)) &&
                 move.lead >= given.lead && move.trail >= given.trail;
    set_move(layouts, result(op, 0), keeps ? given : move);
    return true;
  }
  return false;
}

// Pads, concatenations and resizes.
static void follow_extracts(Layouts* layouts, Op op) {
  Image image;
  if (pad_source(op, &image).ptr) {
    Move move = move_of(layouts, image.tensor);
    if (moves_with_source(op, &image, move)) {
      set_move(layouts, result(op, 0), move);
    }
    return;
  }
  FOR_EACH_OP(nested, body_of(op)) {
    if (!op_is(nested, "tensor.extract")) continue;
    Value source = operand(nested, 0);
    Move move = move_of(layouts, source);
    if (move.trail && rank_of(source) == rank_of(result(op, 0))) {
      set_move(layouts, result(op, 0), move);
    }
  }
}

static int group_size(Op reshape, int group) {
  Attr groups = get_attr(reshape, "reassociation");
  return (int)mlirArrayAttrGetNumElements(
      mlirArrayAttrGetElement(groups, group));
}

// What `count` dimensions at one end of a reshape's operand become; -1 where
// they are merged with others.
static int reshaped_count(Op reshape, int count, bool from_back) {
  bool expands = op_is(reshape, "tensor.expand_shape");
  int groups = rank_of(expands ? operand(reshape, 0) : result(reshape, 0));
  int few = 0;
  int many = 0;
  for (; few < groups && (expands ? few : many) < count; few++) {
    many += group_size(reshape, from_back ? groups - 1 - few : few);
  }
  if (expands) return many;
  return many == count ? few : -1;
}

static bool is_regrouping(Op op) {
  return op_is(op, "tensor.expand_shape") || op_is(op, "tensor.collapse_shape");
}

static void follow_reshape(Layouts* layouts, Op op) {
  Move given = move_of(layouts, operand(op, 0));
  Move move = {reshaped_count(op, given.lead, false),
               reshaped_count(op, given.trail, true)};
  if (move.lead >= 0 && move.trail > 0) set_move(layouts, result(op, 0), move);
}

static void follow(Layouts* layouts, Op op) {
  Generic generic;
  if (is_regrouping(op)) {
    follow_reshape(layouts, op);
  } else if (match_generic(op, &generic) && result_count(op) == 1 &&
             is_fusable(&generic) && !follow_filters(layouts, &generic) &&
             !follow_operands(layouts, &generic)) {
    follow_extracts(layouts, op);
  }
}

static bool is_wanted(const Layouts* layouts, Value tensor) {
  FOR_EACH_USE(use, tensor) {
    Op user = mlirOpOperandGetOwner(use);
    if (op_is(user, "tensor.extract")) {
      user = mlirOperationGetParentOperation(user);
    }
    if (map_find(&layouts->gainers, user.ptr) ||
        (result_count(user) == 1 && move_of(layouts, result(user, 0)).trail)) {
      return true;
    }
  }
  return false;
}

// Rewriting.

static Projection order_of(Value tensor, Move move) {
  return moved_order(move, rank_of(tensor));
}

static Value transposed(Builder* b, Value tensor, Move move) {
  return permuted(b, tensor, order_of(tensor, move));
}

static void move_operand(Op op, int index, Value moved, Move move) {
  permute_operand(op, index, moved, order_of(moved, move));
}

static void move_extract(Op extract, Value moved, Move move) {
  Projection order = moved_order(move, rank_of(moved));
  Value operands[1 + MAX_DIMS] = {moved};
  for (int i = 0; i < order.rank; i++) {
    operands[1 + i] = operand(extract, 1 + order.loop[i]);
  }
  mlirOperationSetOperands(extract, 1 + order.rank, operands);
}

static void move_result(const Layouts* layouts, Op op, Move move);

static Value moved_version(const Layouts* layouts, Builder* b, Value tensor,
                           Move move) {
  if (same_move(move_of(layouts, tensor), move)) {
    return mapped_value(&layouts->moved, tensor);
  }
  Op source = defining_op(tensor);
  Generic generic;
  if (op_is(source, "tensor.empty")) {
    return permuted_empty(b, tensor, order_of(tensor, move));
  }
  if (!match_generic(source, &generic) || result_count(source) != 1 ||
      !is_free_to_repeat(&generic) ||
      !op_is(defining_op(operand(source, generic.input_count)),
             "tensor.empty")) {
    return transposed(b, tensor, move);
  }
  Op copy = mlirOperationClone(source);
  insert_op(b, copy);
  move_result(layouts, copy, move);
  return result(copy, 0);
}

static void move_result(const Layouts* layouts, Op op, Move move) {
  Builder b = builder_before(op);
  int output = operand_count(op) - 1;
  Value init = moved_version(layouts, &b, operand(op, output), move);
  move_operand(op, output, init, move);
  mlirValueSetType(result(op, 0), type_of(init));
}

static void move_pad(const Layouts* layouts, Op pad, const Image* image,
                     Move move) {
  Builder b = builder_before(pad);
  Value source = moved_version(layouts, &b, image->tensor, move);
  FOR_EACH_OP(op, body_of(pad)) {
    if (op_is(op, "tensor.extract") &&
        same_value(operand(op, 0), image->tensor)) {
      move_extract(op, source, move);
    }
  }
  Projection order = moved_order(move, image->padded.rank);
  int64_t widths[2 * MAX_DIMS];
  for (int i = 0; i < order.rank; i++) {
    widths[i] = image->low[order.loop[i]];
    widths[order.rank + i] = image->high[order.loop[i]];
  }
  set_attr(pad, PADDING_ATTR,
           i64_array_attr(b.context, 2 * order.rank, widths));
}

// A depthwise convolution's vectors now lie along the channels. Its filters are
// turned to match in a kernel of their own, which fusion cannot undo.
static void move_filters(const Generic* generic, int image, Move move) {
  Op op = generic->op;
  unsigned loops = channel_loops(op, image, move);
  for (int i = 0; i < generic->input_count; i++) {
    Move own = move_along(op, i, loops);
    if (i == image || !own.trail) continue;
    Builder b = builder_before(op);
    Value filters = transposed(&b, operand(op, i), own);
    move_operand(op, i, filters, own);
    Op copy = defining_op(filters);
    build_kernel(&b, (OpArray){&copy, 1}, VALUES(filters), HERO_NONE);
  }
}

static void read_moved(const Layouts* layouts, const Generic* generic) {
  Op op = generic->op;
  Window window;
  int image = match_window(generic, &window) && !is_dense_convolution(&window)
                  ? window.input
                  : -1;
  Move image_move = {0};
  for (int i = 0; i < generic->input_count; i++) {
    Value input = operand(op, i);
    Move move = move_of(layouts, input);
    if (!move.trail) continue;
    move_operand(op, i, mapped_value(&layouts->moved, input), move);
    if (i == image) image_move = move;
  }
  if (image_move.trail) {
    move_filters(generic, image, (Move){image_move.lead + image_move.trail, 0});
  }
  FOR_EACH_OP(nested, body_of(op)) {
    if (!op_is(nested, "tensor.extract")) continue;
    Value source = operand(nested, 0);
    Move move = move_of(layouts, source);
    if (move.trail) {
      move_extract(nested, mapped_value(&layouts->moved, source), move);
    }
  }
}

// Those who read `old` get a transpose of `moved`, until it is their turn.
static void restore_for_users(Layouts* layouts, Value old, Value moved,
                              Move move) {
  Op op = defining_op(old);
  Builder b = builder_before(mlirOperationGetNextInBlock(op));
  b.loc = location_of(op);
  Move back = {move.lead, rank_of(moved) - move.lead - move.trail};
  Value restored = transposed(&b, moved, back);
  Op copy = defining_op(restored);
  mlirValueReplaceAllUsesExcept(old, restored, 1, &copy);
  set_move(layouts, old, (Move){0});
  set_move(layouts, restored, move);
  map_value(&layouts->moved, restored, moved);
}

static void rewrite_generic(Layouts* layouts, const Generic* generic) {
  Op op = generic->op;
  Move move = result_count(op) ? move_of(layouts, result(op, 0)) : (Move){0};
  Image image;
  if (!pad_source(op, &image).ptr) {
    read_moved(layouts, generic);
  } else if (move.trail) {
    move_pad(layouts, op, &image, move);
  }
  if (!move.trail) return;
  move_result(layouts, op, move);
  restore_for_users(layouts, result(op, 0), result(op, 0), move);
}

static void rewrite_reshape(Layouts* layouts, Op op) {
  Value made = result(op, 0);
  Move move = move_of(layouts, made);
  if (!move.trail) return;
  Builder b = builder_before(op);
  Projection order = order_of(made, move);
  Extents extents = permuted_extents(&b, made, order);
  Value moved = sized_view(&b, mapped_value(&layouts->moved, operand(op, 0)),
                           permuted_type(type_of(made), order), &extents);
  restore_for_users(layouts, made, moved, move);
}

// Asking for an extent must not keep a transpose alive.
static void rewrite_dim(const Layouts* layouts, Op op) {
  int64_t dim = 0;
  Value tensor = operand(op, 0);
  if (!move_of(layouts, tensor).trail || !match_int(operand(op, 1), &dim) ||
      dim < 0 || dim >= rank_of(tensor)) {
    return;
  }
  Builder b = builder_before(op);
  mlirValueReplaceAllUsesOfWith(result(op, 0), extent_of(&b, tensor, (int)dim));
}

static void rewrite(Layouts* layouts, Op op) {
  Generic generic;
  if (match_generic(op, &generic)) rewrite_generic(layouts, &generic);
  if (is_regrouping(op)) rewrite_reshape(layouts, op);
  if (op_is(op, "tensor.dim")) rewrite_dim(layouts, op);
}

static void lay_out(MlirBlock block) {
  Target target;
  if (!target_of(mlirBlockGetParentOperation(block), &target)) return;
  Layouts layouts = {.cpu = target.cpu};
  OpArray ops = {0};
  FOR_EACH_OP(op, block) {
    PUSH(ops, op);
    follow(&layouts, op);
  }
  bool changes = false;
  for (int i = ops.count - 1; i >= 0; i--) {
    if (result_count(ops.items[i]) != 1) continue;
    Value made = result(ops.items[i], 0);
    if (!move_of(&layouts, made).trail) continue;
    if (!is_wanted(&layouts, made)) set_move(&layouts, made, (Move){0});
    changes |= move_of(&layouts, made).trail > 0;
  }
  for (int i = 0; changes && i < ops.count; i++)
    rewrite(&layouts, ops.items[i]);
  if (changes) erase_unused_ops(block);
  free(ops.items);
  map_free(&layouts.moves);
  map_free(&layouts.gainers);
  map_free(&layouts.moved);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  return target_of(module, &target) && on_each_block(module, lay_out);
}

const PassDefinition channels_last_pass = {
    .name = "tc-channels-last",
    .summary = "Put channels last between convolutions",
    .run = run,
    .dialects = "arith linalg tc tensor"};
