#include "emit/window.h"

#include "emit/contraction.h"

enum {
  MIN_DENSE_FILTERS = 4,
  // A CPU copies what a vector of results reads into its scratch.
  MAX_REACH = 1 << 15,
  MAX_STRIDE = 64,
};

static bool read_dim(const Generic* generic, const Index* index, unsigned* seen,
                     WindowDim* out) {
  *out = (WindowDim){NO_LOOP, NO_LOOP, index->constant, 0, 0};
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    int64_t scale = index->per_axis[loop];
    if (scale == 0) continue;
    bool is_tap = generic->is_reduction[loop];
    int* term = is_tap ? &out->tap : &out->axis;
    if (scale < 0 || scale > (is_tap ? MAX_REACH : MAX_STRIDE) ||
        *term != NO_LOOP || *seen >> loop & 1) {
      return false;
    }
    *seen |= 1U << loop;
    *term = loop;
    *(is_tap ? &out->dilation : &out->stride) = scale;
  }
  return true;
}

// As a 1x1 convolution does. Coordinates leave such loops out.
static bool adds_single_tap(const Generic* generic, int input) {
  MlirAffineMap map = indexing_map(generic->op, input);
  for (intptr_t i = 0; i < mlirAffineMapGetNumResults(map); i++) {
    MlirAffineExpr sum = mlirAffineMapGetResult(map, i);
    for (int loop = 0; loop < generic->loops.rank; loop++) {
      if (generic->is_reduction[loop] && generic->loops.dims[loop] == 1 &&
          mlirAffineExprIsAAdd(sum) &&
          mlirAffineExprIsFunctionOfDim(sum, loop)) {
        return true;
      }
    }
  }
  return false;
}

static bool read_dims(const Generic* generic, int input, Window* out) {
  if (!is_tensor(operand(generic->op, input)) ||
      !has_uses(argument(body_of(generic->op), input))) {
    return false;
  }
  Coordinates loops = axis_coordinates(generic->loops);
  Coordinates element = operand_coordinates(generic, input, &loops);
  *out = (Window){.input = input, .rank = element.rank};
  unsigned seen = 0;
  for (int i = 0; i < element.rank; i++) {
    if (!read_dim(generic, &element.dims[i], &seen, &out->dims[i]))
      return false;
  }
  return true;
}

bool is_pointwise(const Window* window) {
  bool slides = false;
  for (int i = 0; i < window->rank; i++) {
    const WindowDim* dim = &window->dims[i];
    slides |= dim->stride > 1 || (dim->stride > 0 && dim->dilation > 0);
  }
  return !slides;
}

static int64_t count_filters(const Generic* generic, int image) {
  if (!is_contraction(generic)) return 0;
  Contraction c = view_contraction(generic);
  if (c.lhs.input == c.rhs.input) return 1;
  if (c.lhs.input == image) return estimate(c.n);
  return c.rhs.input == image ? estimate(c.m) : 1;
}

// A dense convolution takes its channels a few at a time.
static bool has_small_reach(const Generic* generic, const Window* window) {
  double reach = 1;
  for (int i = 0; i < window->rank; i++) {
    const WindowDim* dim = &window->dims[i];
    if (dim->tap == NO_LOOP) continue;
    if (dim->axis == NO_LOOP && dim->dilation == 1 &&
        is_dense_convolution(window)) {
      continue;
    }
    double taps = (double)generic->loops.dims[dim->tap];
    reach *= ((taps - 1) * (double)dim->dilation) + 1;
  }
  return reach <= MAX_REACH;
}

bool match_window(const Generic* generic, Window* out) {
  if (!generic->has_reduction || !is_fusable(generic)) return false;
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    int64_t extent = generic->loops.dims[loop];
    if (extent == 0 || (extent == DYNAMIC && generic->is_reduction[loop])) {
      return false;
    }
  }
  for (int input = 0; input < generic->input_count; input++) {
    if (!read_dims(generic, input, out) ||
        (is_pointwise(out) && !adds_single_tap(generic, input))) {
      continue;
    }
    out->filters = count_filters(generic, input);
    return has_small_reach(generic, out) &&
           (!is_pointwise(out) || is_dense_convolution(out));
  }
  return false;
}

bool is_dense_convolution(const Window* window) {
  // Lanes along the pixels would be gathered.
  return window->filters >= (has_channels_last(window) ? 2 : MIN_DENSE_FILTERS);
}

bool is_lanewise_window(const Generic* generic) {
  Window window;
  return match_window(generic, &window) && !is_dense_convolution(&window);
}

// Whether the padded tensor, less its padding, is as large as the source.
static bool holds_source(const Image* image) {
  Size inside = known_size(1);
  for (int dim = 0; dim < image->padded.rank; dim++) {
    Size extent = image->padded.dims[dim];
    if (is_known(extent)) extent.factor -= image->low[dim] + image->high[dim];
    inside = size_times(inside, extent);
  }
  Size source = total_size(type_of(image->tensor));
  bool same = inside.factor == source.factor;
  for (int i = 0; i < MAX_DIMS; i++) {
    same &= (inside.symbols[i] == 0) == (source.symbols[i] == 0);
  }
  return same;
}

bool match_pad(Op op, Image* out) {
  if (!op_is(op, "linalg.generic") || result_count(op) != 1) return false;
  Attr widths = get_attr(op, PADDING_ATTR);
  Sizes padded = sizes_of(type_of(result(op, 0)));
  Op choice = defining_op(operand(terminator_of(op), 0));
  if (!widths.ptr || !mlirAttributeIsADenseI64Array(widths) ||
      mlirDenseArrayGetNumElements(widths) != 2L * padded.rank ||
      !op_is(choice, "arith.select")) {
    return false;
  }
  Op extract = defining_op(operand(choice, 1));
  Value padding = operand(choice, 2);
  if (!op_is(extract, "tensor.extract") ||
      (defined_inside(padding, op) && !constant_attr(padding).ptr)) {
    return false;
  }
  *out = (Image){operand(extract, 0), padding, padded, {0}, {0}};
  for (int dim = 0; dim < padded.rank; dim++) {
    out->low[dim] = mlirDenseI64ArrayGetElement(widths, dim);
    out->high[dim] = mlirDenseI64ArrayGetElement(widths, padded.rank + dim);
  }
  return holds_source(out);
}

bool pads_only_windows(Op op) {
  Image image;
  if (!match_pad(op, &image)) return false;
  FOR_EACH_USE(use, result(op, 0)) {
    Generic user;
    Window window;
    if (!match_generic(mlirOpOperandGetOwner(use), &user) ||
        !match_window(&user, &window) ||
        window.input != (int)mlirOpOperandGetOperandNumber(use)) {
      return false;
    }
  }
  return true;
}

bool feeds_convolution(Op op, const Generic* user) {
  for (int i = 0; i < user->input_count; i++) {
    if (!same_op(defining_op(operand(user->op, i)), op)) continue;
    Window window;
    return match_window(user, &window) && is_dense_convolution(&window);
  }
  return false;
}

bool match_image(const Generic* hero, const Window* window, Image* out) {
  Value tensor = operand(hero->op, window->input);
  if (!match_pad(defining_op(tensor), out)) {
    *out = (Image){.tensor = tensor, .padded = sizes_of(type_of(tensor))};
  }
  Type type = type_of(tensor);
  return mlirValueIsABlockArgument(out->tensor) &&
         same_type(element_of(type), storage_type(type));
}

static const char* pool_kind(const Generic* hero) {
  static const struct {
    const char* op_prefix;
    const char* kind;
  } kinds[] = {{"arith.max", "max_pool"},
               {"arith.min", "min_pool"},
               {"arith.add", "sum_pool"}};
  Op last = defining_op(operand(terminator_of(hero->op), 0));
  for (int i = 0; last.ptr && i < COUNT_OF(kinds); i++) {
    const char* prefix = kinds[i].op_prefix;
    if (strncmp(op_name(last), prefix, strlen(prefix)) == 0) {
      return kinds[i].kind;
    }
  }
  return "pool";
}

void append_window_name(Text* text, const Generic* hero, const Window* window) {
  bool sums_channels = false;
  for (int i = 0; i < window->rank; i++) {
    const WindowDim* dim = &window->dims[i];
    sums_channels |= dim->tap != NO_LOOP && dim->axis == NO_LOOP;
  }
  append_format(text, "%s",
                window->filters == 0 ? pool_kind(hero)
                : sums_channels || is_dense_convolution(window)
                    ? "conv"
                    : "depthwise_conv");
  char separator = '_';
  for (int i = 0; i < window->rank; i++) {
    const WindowDim* dim = &window->dims[i];
    bool has_tap = dim->tap != NO_LOOP;
    if (dim->stride <= !has_tap) continue;
    append_format(text, "%c%lld", separator,
                  has_tap ? (long long)hero->loops.dims[dim->tap] : 1);
    separator = 'x';
  }
}
