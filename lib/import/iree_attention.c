// Spells attention out as generics: two contractions around a softmax.
#include <math.h>

#include "import/decompose.h"
#include "import/iree.h"

// A set of the op's loops, as bits.
typedef uint32_t Loops;

// A tensor, and the op's loop along each of its dimensions.
typedef struct {
  Value value;
  Projection axes;
} Labeled;

// Only online_attention has the last two.
enum { QUERY, KEY, VALUE, MASK, OUT, PEAKS, TOTALS, ROLE_COUNT };
static const char* const role_names[] = {"query",  "key",     "value", "mask",
                                         "result", "maximum", "sum"};

typedef struct {
  Builder* b;
  Op op;
  Labeled tensors[ROLE_COUNT];  // the mask may be null
  Value scale;                  // likewise
  Extents extents;
  Loops features;  // contracted first
  Loops keys;      // those of the softmax
  Type real;       // of scores and sums
} Attention;

static Loops loops_of(Labeled tensor) {
  Loops loops = 0;
  for (int i = 0; i < tensor.axes.rank; i++) {
    if (tensor.axes.loop[i] != NO_LOOP) loops |= 1U << tensor.axes.loop[i];
  }
  return loops;
}

// Reading the op.

static bool read_map(Attention* a, Attr maps, int index, Projection* out) {
  Attr attr = mlirArrayAttrGetElement(maps, index);
  if (!mlirAttributeIsAAffineMap(attr)) return false;
  MlirAffineMap map = mlirAffineMapAttrGetValue(attr);
  if (mlirAffineMapGetNumDims(map) > MAX_DIMS ||
      !mlirAffineMapIsProjectedPermutation(map)) {
    return false;
  }
  a->extents.rank = (int)max64(a->extents.rank, mlirAffineMapGetNumDims(map));
  out->rank = (int)mlirAffineMapGetNumResults(map);
  for (int i = 0; i < out->rank; i++) {
    out->loop[i] =
        (int)mlirAffineDimExprGetPosition(mlirAffineMapGetResult(map, i));
  }
  return true;
}

// Older files have no map for the scale.
static bool read_maps(Attention* a, Attr maps) {
  int count = (int)mlirArrayAttrGetNumElements(maps);
  bool ok = count == operand_count(a->op) ||
            (a->scale.ptr && count == operand_count(a->op) - 1);
  for (int role = 0; ok && role < ROLE_COUNT; role++) {
    int index = role < MASK ? role : count - result_count(a->op) + role - OUT;
    ok = !a->tensors[role].value.ptr ||
         read_map(a, maps, index, &a->tensors[role].axes);
  }
  return ok || error_at(blame(a->op),
                        "%s needs an indexing map for each operand, made of "
                        "distinct loops",
                        op_name(a->op));
}

// Batch dimensions, then a sequence and features. A mask broadcasts.
static bool imply_maps(Attention* a) {
  int rank = shape_of(type_of(a->tensors[QUERY].value)).rank;
  if (rank < 2 || rank + 2 > MAX_DIMS) {
    return error_at(blame(a->op), "%s: the query must have 2 to %d dimensions",
                    op_name(a->op), MAX_DIMS - 2);
  }
  enum { ROW, FEATURE, POSITION, COLUMN };
  static const int last_two[ROLE_COUNT][2] = {[QUERY] = {ROW, FEATURE},
                                              [KEY] = {POSITION, FEATURE},
                                              [VALUE] = {POSITION, COLUMN},
                                              [MASK] = {ROW, POSITION},
                                              [OUT] = {ROW, COLUMN}};
  a->extents.rank = rank + 2;
  for (int role = 0; role < ROLE_COUNT; role++) {
    Labeled* tensor = &a->tensors[role];
    if (!tensor->value.ptr) continue;
    Shape shape = shape_of(type_of(tensor->value));
    tensor->axes.rank = role == MASK ? (int)min64(shape.rank, rank) : rank;
    for (int i = 0; i < tensor->axes.rank; i++) {
      int dim = rank - tensor->axes.rank + i;
      int loop =
          dim < rank - 2 ? dim : rank - 2 + last_two[role][dim - (rank - 2)];
      tensor->axes.loop[i] =
          role == MASK && shape.dims[i] == 1 ? NO_LOOP : loop;
    }
  }
  return true;
}

// A static extent wins over a dynamic one, and must equal any other static one.
static bool take_extent(Attention* a, int loop, Value tensor, int dim) {
  int64_t given = shape_of(type_of(tensor)).dims[dim];
  Value* extent = &a->extents.dims[loop];
  int64_t known = 0;
  if (extent->ptr && match_int(*extent, &known)) {
    return given == DYNAMIC || given == known;
  }
  if (!extent->ptr || given != DYNAMIC) *extent = extent_of(a->b, tensor, dim);
  return true;
}

// The running maxima and sums have one element for each row of scores.
static bool has_rows_of_scores(const Attention* a) {
  const Labeled* t = a->tensors;
  Loops rows = (loops_of(t[QUERY]) | loops_of(t[KEY]) | loops_of(t[MASK])) &
               ~a->features & ~a->keys;
  return !t[PEAKS].value.ptr ||
         (loops_of(t[PEAKS]) == rows && loops_of(t[TOTALS]) == rows);
}

static bool find_extents(Attention* a) {
  Loops known = 0;
  for (int role = 0; role < ROLE_COUNT; role++) {
    Labeled tensor = a->tensors[role];
    if (!tensor.value.ptr) continue;
    Type type = type_of(tensor.value);
    Shape shape = shape_of(type);
    bool fits =
        shape.rank == tensor.axes.rank && (role == MASK || is_float(type));
    for (int i = 0; fits && i < shape.rank; i++) {
      int loop = tensor.axes.loop[i];
      fits = loop == NO_LOOP || take_extent(a, loop, tensor.value, i);
    }
    if (!fits) {
      return error_at(blame(a->op),
                      "%s: the %s, %s, does not fit the other operands",
                      op_name(a->op), role_names[role], type_name(type).text);
    }
    known |= loops_of(tensor);
  }
  Loops query = loops_of(a->tensors[QUERY]);
  Loops key = loops_of(a->tensors[KEY]);
  Loops value = loops_of(a->tensors[VALUE]);
  Loops out = loops_of(a->tensors[OUT]);
  a->features = query & key & ~value & ~out & ~loops_of(a->tensors[MASK]);
  a->keys = key & value & ~query & ~out;
  return (known == (out | a->features | a->keys) && has_rows_of_scores(a)) ||
         error_at(blame(a->op),
                  "%s: its indexing maps are not those of an attention",
                  op_name(a->op));
}

static Value implied_scale(const Attention* a) {
  Builder* b = a->b;
  Attr scale = get_attr(a->op, "scale");
  if (scale.ptr) {
    return float_constant(b, a->real, mlirFloatAttrGetValueDouble(scale));
  }
  Projection query = a->tensors[QUERY].axes;
  Value features = a->extents.dims[query.loop[query.rank - 1]];
  int64_t known = 0;
  if (match_int(features, &known)) {
    return float_constant(b, a->real, 1 / sqrt((double)known));
  }
  features = convert(b, features, int_type(b, 64));
  return unary(b, "math.rsqrt", cast(b, "arith.sitofp", features, a->real));
}

static bool read_attention(Attention* a) {
  Op op = a->op;
  int inputs = operand_count(op) - result_count(op);
  for (int i = 0; i < operand_count(op); i++) {
    Value value = operand(op, i);
    if (!is_tensor(value)) {
      a->scale = value;
    } else {
      a->tensors[i < inputs ? min64(i, MASK) : OUT + i - inputs].value = value;
    }
  }
  if (a->scale.ptr && !is_float(type_of(a->scale))) {
    return error_at(blame(op), "%s: the scale must be a float", op_name(op));
  }
  Attr maps = get_attr(op, "indexing_maps");
  if (!(maps.ptr ? read_maps(a, maps) : imply_maps(a)) || !find_extents(a)) {
    return false;
  }
  Type element = element_of(type_of(a->tensors[QUERY].value));
  a->real = mlirTypeIsAF64(element) ? element : f32_type(a->b);
  if (op_in_dialect(op, "tm_tensor")) a->scale = implied_scale(a);
  return true;
}

// Building generics over some of the loops.

// The loops of the softmax come last, so that a row is contiguous.
static Projection axes_for(const Attention* a, Loops loops) {
  Projection axes = {0};
  const Loops parts[] = {loops & ~a->keys, loops & a->keys};
  for (int part = 0; part < COUNT_OF(parts); part++) {
    for (int loop = 0; loop < a->extents.rank; loop++) {
      if (parts[part] >> loop & 1) axes.loop[axes.rank++] = loop;
    }
  }
  return axes;
}

static Labeled new_tensor(const Attention* a, Projection axes, double start) {
  Extents extents = {.rank = axes.rank};
  for (int i = 0; i < axes.rank; i++) {
    extents.dims[i] = a->extents.dims[axes.loop[i]];
  }
  Value empty = empty_of(a->b, &extents, a->real);
  return (Labeled){
      fill_tensor(a->b, empty, float_constant(a->b, a->real, start)), axes};
}

static int position_among(Loops loops, int loop) {
  return __builtin_popcount(loops & ((1U << loop) - 1));
}

// Reduces over the loops that `out` lacks. `second` may be null. The body's
// arguments are the elements of `first`, `second` and `out`.
static Labeled combine(const Attention* a, Labeled first, Labeled second,
                       Labeled out, Builder* body) {
  int count = second.value.ptr ? 2 : 1;
  Labeled operands[] = {first, count == 2 ? second : out, out};
  Loops loops = loops_of(first) | loops_of(second) | loops_of(out);
  MlirAffineMap maps[COUNT_OF(operands)];
  for (int i = 0; i <= count; i++) {
    Projection axes = operands[i].axes;
    for (int dim = 0; dim < axes.rank; dim++) {
      if (axes.loop[dim] != NO_LOOP) {
        axes.loop[dim] = position_among(loops, axes.loop[dim]);
      }
    }
    maps[i] = projection_map(a->b->context, __builtin_popcount(loops), axes);
  }
  bool is_reduction[MAX_DIMS] = {0};
  for (int loop = 0; loop < a->extents.rank; loop++) {
    if ((loops & ~loops_of(out)) >> loop & 1) {
      is_reduction[position_among(loops, loop)] = true;
    }
  }
  Value inputs[] = {first.value, second.value};
  GenericSpec spec = {{count, inputs}, VALUES(out.value), maps, is_reduction};
  return (Labeled){result(build_generic(a->b, spec, body), 0), out.axes};
}

static Value real_argument(const Attention* a, Builder* body, int index) {
  return convert(body, argument(body->block, index), a->real);
}

static Labeled contract(const Attention* a, Labeled x, Labeled y,
                        Labeled start) {
  Builder body;
  Labeled sums = combine(a, x, y, start, &body);
  Value left = real_argument(a, &body, 0);
  Value product = mul(&body, left, real_argument(a, &body, 1));
  linalg_yield(&body, VALUES(add(&body, argument(body.block, 2), product)));
  return sums;
}

static Labeled reduce_rows(const Attention* a, Labeled x, const char* name,
                           Labeled start) {
  Builder body;
  Labeled rows = combine(a, x, (Labeled){0}, start, &body);
  linalg_yield(&body, VALUES(binary(&body, name, argument(body.block, 1),
                                    argument(body.block, 0))));
  return rows;
}

// The op `name` of each pair, laid out like `x`, then `last` if that is set.
static Labeled apply(const Attention* a, Labeled x, const char* name, Labeled y,
                     const char* last) {
  Builder body;
  Labeled made = combine(a, x, y, new_tensor(a, x.axes, 0), &body);
  Value left = real_argument(a, &body, 0);
  Value element = binary(&body, name, left, real_argument(a, &body, 1));
  linalg_yield(&body, VALUES(last ? unary(&body, last, element) : element));
  return made;
}

static Labeled converted(const Attention* a, Labeled x, Type element) {
  if (same_type(element_of(type_of(x.value)), element)) return x;
  Builder body;
  Labeled out = {empty_like(a->b, x.value, element), x.axes};
  out = combine(a, x, (Labeled){0}, out, &body);
  linalg_yield(&body, VALUES(convert(&body, argument(body.block, 0), element)));
  return out;
}

// The steps.

static bool renumber_indices(Builder* body, Loops loops) {
  FOR_EACH_OP(op, body->block) {
    if (!op_is(op, "iree_linalg_ext.index")) continue;
    int64_t loop = indexed_loop(op);
    if (loop < 0 || loop >= MAX_DIMS || !(loops >> loop & 1)) {
      return error_at(blame(op), "loop %lld does not index the scores",
                      (long long)loop);
    }
    Builder b = builder_before(op);
    replace_op(op, iteration_index(&b, position_among(loops, (int)loop)));
  }
  return true;
}

static bool works_in_base_2(const Attention* a) {
  Attr use_exp2 =
      dictionary_entry(get_attr(a->op, "decomposition_config"), "use_exp2");
  return !use_exp2.ptr || !mlirAttributeIsABool(use_exp2) ||
         mlirBoolAttrGetValue(use_exp2);
}

// IREE works in base 2, and shows the region a score in those units.
static Value apply_region(const Attention* a, Builder* body, Value score,
                          Loops loops) {
  MlirBlock block = body_of(a->op);
  Type type = a->real;
  bool is_identity = false;
  if (block.ptr && argument_count(block) == 1 &&
      is_supported_type(type_of(argument(block, 0))) &&
      mlirTypeIsAFloat(type_of(argument(block, 0)))) {
    type = type_of(argument(block, 0));
    Op first = mlirBlockGetFirstOperation(block);
    is_identity = op_is(first, "iree_linalg_ext.yield") &&
                  operand_count(first) == 1 &&
                  same_value(operand(first, 0), argument(block, 0));
  }
  if (is_identity) return score;
  double unit = works_in_base_2(a) ? M_LOG2E : 1;
  Value given = convert(
      body, mul(body, score, float_constant(body, a->real, unit)), type);
  Value changed = move_region(body, a->op, VALUES(given), type);
  if (!changed.ptr || !renumber_indices(body, loops)) return (Value){0};
  return mul(body, convert(body, changed, a->real),
             float_constant(body, a->real, 1 / unit));
}

static Value apply_mask(const Attention* a, Builder* body, Value score) {
  Value mask = argument(body->block, 1);
  if (is_float(type_of(mask))) {
    return add(body, score, real_argument(a, body, 1));
  }
  return choose(body, convert(body, mask, int_type(body, 1)), score,
                float_constant(body, a->real, -INFINITY));
}

// They come out multiplied by `unit`.
static Labeled find_scores(const Attention* a, double unit) {
  const Labeled* t = a->tensors;
  Loops loops = (loops_of(t[QUERY]) | loops_of(t[KEY])) & ~a->features;
  Labeled products =
      contract(a, t[QUERY], t[KEY], new_tensor(a, axes_for(a, loops), 0));
  loops |= loops_of(t[MASK]);
  Builder body;
  Labeled scores = combine(a, products, t[MASK],
                           new_tensor(a, axes_for(a, loops), 0), &body);
  Value score = argument(body.block, 0);
  if (a->scale.ptr) {
    score = mul(&body, score, convert(&body, a->scale, a->real));
  }
  if (mlirOperationGetNumRegions(a->op)) {
    score = apply_region(a, &body, score, loops);
  }
  if (!score.ptr) return (Labeled){0};
  if (t[MASK].value.ptr) score = apply_mask(a, &body, score);
  linalg_yield(&body,
               VALUES(mul(&body, score, float_constant(&body, a->real, unit))));
  return scores;
}

static bool replace_output(const Attention* a, int role, Labeled made) {
  Type element = element_of(type_of(a->tensors[role].value));
  return replace_result(a->b, a->op, role - OUT,
                        converted(a, made, element).value);
}

static bool attend(const Attention* a) {
  const Labeled* t = a->tensors;
  Labeled scores = find_scores(a, 1);
  if (!scores.value.ptr) return false;
  Projection rows = axes_for(a, loops_of(scores) & ~a->keys);
  Labeled peaks =
      reduce_rows(a, scores, "arith.maximumf", new_tensor(a, rows, -INFINITY));
  Labeled weights = apply(a, scores, "arith.subf", peaks, "math.exp");
  Labeled totals =
      reduce_rows(a, weights, "arith.addf", new_tensor(a, rows, 0));
  Labeled sums = contract(a, weights, t[VALUE], new_tensor(a, t[OUT].axes, 0));
  return replace_output(a, OUT, apply(a, sums, "arith.divf", totals, NULL));
}

// Raises the running maxima, rescales the running sums to them, and adds this
// block's share.
static bool attend_online(const Attention* a) {
  const Labeled* t = a->tensors;
  const char* power = works_in_base_2(a) ? "math.exp2" : "math.exp";
  Labeled scores = find_scores(a, works_in_base_2(a) ? M_LOG2E : 1);
  if (!scores.value.ptr) return false;
  Labeled peaks =
      reduce_rows(a, scores, "arith.maximumf", converted(a, t[PEAKS], a->real));
  Labeled weights = apply(a, scores, "arith.subf", peaks, power);
  Labeled decays = apply(a, t[PEAKS], "arith.subf", peaks, power);
  Labeled totals = reduce_rows(a, weights, "arith.addf",
                               apply(a, t[TOTALS], "arith.mulf", decays, NULL));
  Labeled sums = contract(a, weights, t[VALUE],
                          apply(a, t[OUT], "arith.mulf", decays, NULL));
  return replace_output(a, OUT, sums) && replace_output(a, PEAKS, peaks) &&
         replace_output(a, TOTALS, totals);
}

// The generics would tie most extents together, but folding may drop any.
static void require_agreement(const Attention* a) {
  for (int role = 0; role < ROLE_COUNT; role++) {
    Labeled tensor = a->tensors[role];
    if (!tensor.value.ptr) continue;
    Extents expected = {0};
    for (int i = 0; i < tensor.axes.rank; i++) {
      int loop = tensor.axes.loop[i];
      if (loop != NO_LOOP) expected.dims[i] = a->extents.dims[loop];
    }
    char* what = format_string("%s, the %s", op_name(a->op), role_names[role]);
    require_extents(a->b, tensor.value, &expected, what);
    free(what);
  }
}

bool convert_attention(Builder* b, Op op) {
  Attention a = {.b = b, .op = op};
  drop_operand_casts(op);
  if (!read_attention(&a)) return false;
  require_agreement(&a);
  return result_count(op) == 1 ? attend(&a) : attend_online(&a);
}
