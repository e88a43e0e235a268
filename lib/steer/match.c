#include "steer/match.h"

#include "emit/attention.h"
#include "emit/contraction.h"
#include "emit/window.h"
#include "steer/pins.h"
#include "steer/quiet.h"
#include "steer/spec.h"

enum { ANY_SIZE = -1, MAX_LISTED = 8 };

// What a match can ask about an op.
typedef struct {
  Op op;
  Shape sizes, window;
  Type type, result_type;
} Description;
typedef ARRAY(Description) DescriptionArray;

static void add_size(Shape* shape, Size size) {
  shape->dims[shape->rank++] = is_known(size) ? size.factor : ANY_SIZE;
}

static Type first_input_type(const Generic* generic) {
  return element_of(type_of(operand(generic->op, 0)));
}

static void describe_product(const Generic* generic, Description* out) {
  Contraction c = view_contraction(generic);
  bool swapped = c.lhs.input > c.rhs.input;
  if (!size_is(c.batch, 1)) add_size(&out->sizes, c.batch);
  add_size(&out->sizes, swapped ? c.n : c.m);
  add_size(&out->sizes, swapped ? c.m : c.n);
  add_size(&out->sizes, c.k);
}

static void add_result_shape(const Generic* generic, Description* out) {
  Sizes shape = sizes_of(type_of(result(generic->op, 0)));
  for (int i = 0; i < shape.rank; i++) add_size(&out->sizes, shape.dims[i]);
}

// From the map, since a Window leaves out the taps of a 1x1 convolution.
static void add_window(const Generic* generic, const Window* window,
                       Description* out) {
  MlirAffineMap map = indexing_map(generic->op, window->input);
  for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    MlirAffineExpr index = mlirAffineMapGetResult(map, dim);
    int64_t taps = 0;
    bool slides = false;
    for (int loop = 0; loop < generic->loops.rank; loop++) {
      if (!mlirAffineExprIsFunctionOfDim(index, loop)) continue;
      slides |= !generic->is_reduction[loop];
      if (generic->is_reduction[loop]) taps = generic->loops.dims[loop];
    }
    if (slides && taps > 0) add_size(&out->window, known_size(taps));
  }
}

static void describe_reduction(const Generic* generic, Description* out) {
  Sizes loops = loop_sizes(generic);
  Size counts[] = {known_size(1), known_size(1)};
  for (int i = 0; i < loops.rank; i++) {
    Size* count = &counts[generic->is_reduction[i]];
    *count = size_times(*count, loops.dims[i]);
  }
  add_size(&out->sizes, counts[0]);
  add_size(&out->sizes, counts[1]);
}

// Returns the op's kind.
static const char* describe(const Generic* generic, Description* out) {
  out->type = first_input_type(generic);
  out->result_type = element_of(type_of(result(generic->op, 0)));
  Window window;
  if (!generic->has_reduction) {
    add_result_shape(generic, out);
    return "elementwise";
  }
  if (match_window(generic, &window)) {
    add_result_shape(generic, out);
    add_window(generic, &window, out);
    return is_contraction(generic) ? "convolution" : "pooling";
  }
  if (is_contraction(generic)) {
    describe_product(generic, out);
    return "matmul";
  }
  describe_reduction(generic, out);
  return "reduction";
}

static bool only_fills(const Generic* generic) {
  return !generic->has_reduction &&
         (generic->input_count == 0 || !is_tensor(operand(generic->op, 0)));
}

static void find_ops(OpArray ops, const char* kind, DescriptionArray* found) {
  for (int i = 0; i < ops.count; i++) {
    GenericView view;
    Description each = {.op = ops.items[i]};
    if (open_view(each.op, &view) && !only_fills(&view.generic) &&
        strcmp(describe(&view.generic, &each), kind) == 0) {
      PUSH(*found, each);
    }
    close_view(&view);
  }
}

// `originals` has the op that each line number in the kernel stands for.
static void describe_attention(Op kernel, OpArray originals,
                               const PointerMap* wanted,
                               DescriptionArray* found) {
  Attention* a = read_attention(kernel);
  if (!a) return;
  Description each = {.result_type = element_of(type_of(result(kernel, 0)))};
  for (int group = HEADS; group <= CHANNELS; group++) {
    add_size(&each.sizes, group_extent(&a->scoring.space, group));
  }
  Op products[] = {a->scoring.op, a->mixing.op};
  for (int i = 0; i < COUNT_OF(products); i++) {
    MlirLocation loc = file_location(location_of(products[i]));
    int line = loc.ptr ? mlirLocationFileLineColRangeGetStartLine(loc) : 0;
    if (line < 1 || line > originals.count) continue;
    each.op = originals.items[line - 1];
    if (!each.type.ptr) each.type = element_of(type_of(operand(each.op, 0)));
    if (map_find(wanted, each.op.ptr)) PUSH(*found, each);
  }
  free_attention(a);
}

// An attention shows only once the copies and reshapes within it have been
// folded. So this fuses a copy of the program, whose locations number its ops.
static bool find_attentions(const SpecStep* step, const PointerMap* wanted,
                            DescriptionArray* found) {
  if (!mlirOperationVerify(step->program)) return false;
  Op copy = mlirOperationClone(step->program);
  mlirOperationRemoveAttributeByName(copy, string_ref(PINS_ATTR));
  OpArray originals = collect_ops(step->program, NULL);
  OpArray copies = collect_ops(copy, NULL);
  for (int i = 0; i < copies.count; i++) {
    mlirOperationSetLocation(
        copies.items[i],
        mlirLocationFileLineColGet(context_of(copy), string_ref(""), i + 1, 1));
  }
  Text error = {0};
  bool ok = run_quietly(copy, "tc-check-imported,tc-graph", &error) ||
            error_at(location_of(step->op), "cannot look for attention: %s",
                     error.data);
  OpArray kernels = collect_ops(copy, "tc.kernel");
  for (int i = 0; ok && i < kernels.count; i++) {
    if (has_hero(kernels.items[i], HERO_ATTENTION)) {
      describe_attention(kernels.items[i], originals, wanted, found);
    }
  }
  free(kernels.items);
  free(error.data);
  free(copies.items);
  free(originals.items);
  mlirOperationDestroy(copy);
  return ok;
}

static bool find_kind(const SpecStep* step, const char* kind,
                      DescriptionArray* found) {
  OpArray ops = {0};
  PointerMap in_scope = {0};
  for (int i = 0; i < step->operand_count; i++) {
    OpArray nested = collect_ops(step->operands[i], NULL);
    PUSH(nested, step->operands[i]);
    for (int j = 0; j < nested.count; j++) {
      Op op = nested.items[j];
      if (map_insert(&in_scope, op.ptr)->number++ == 0) PUSH(ops, op);
    }
    free(nested.items);
  }
  bool ok = true;
  if (strcmp(kind, "attention") == 0) {
    ok = find_attentions(step, &in_scope, found);
  } else {
    find_ops(ops, kind, found);
  }
  map_free(&in_scope);
  free(ops.items);
  return ok;
}

static bool fits_sizes(Attr wanted, const Shape* sizes) {
  if (!wanted.ptr) return true;
  bool fits = mlirArrayAttrGetNumElements(wanted) == sizes->rank;
  for (int i = 0; fits && i < sizes->rank; i++) {
    int64_t size =
        mlirIntegerAttrGetValueInt(mlirArrayAttrGetElement(wanted, i));
    fits = size == ANY_SIZE || size == sizes->dims[i];
  }
  return fits;
}

static bool fits_type(Attr wanted, Type type) {
  return !wanted.ptr || same_type(mlirTypeAttrGetValue(wanted), type);
}

static bool fits_line(Attr wanted, Op op) {
  MlirLocation loc = file_location(location_of(op));
  return !wanted.ptr ||
         (loc.ptr && mlirLocationFileLineColRangeGetStartLine(loc) ==
                         mlirIntegerAttrGetValueInt(wanted));
}

static bool fits(Op match, const Description* each) {
  return fits_sizes(get_attr(match, "sizes"), &each->sizes) &&
         fits_sizes(get_attr(match, "window"), &each->window) &&
         fits_type(get_attr(match, "type"), each->type) &&
         fits_type(get_attr(match, "result_type"), each->result_type) &&
         fits_line(get_attr(match, "line"), each->op);
}

static void append_sizes(Text* text, const char* name, const Shape* sizes) {
  append_format(text, "%s = [", name);
  for (int i = 0; i < sizes->rank; i++) {
    append_format(text, "%s%lld", i ? ", " : "", (long long)sizes->dims[i]);
  }
  append_format(text, "], ");
}

static void warn_of_no_match(Op match, const char* kind,
                             DescriptionArray found) {
  Text list = {0};
  append_bytes(&list, "", 0);
  for (int i = 0, listed = 0; i < found.count && listed <= MAX_LISTED; i++) {
    const Description* each = &found.items[i];
    Text item = {0};
    append_format(&item, " {");
    append_sizes(&item, "sizes", &each->sizes);
    if (each->window.rank > 0) append_sizes(&item, "window", &each->window);
    append_format(&item, "type = %s}", type_name(each->type).text);
    if (!strstr(list.data, item.data)) {
      append_format(&list, "%s", listed++ < MAX_LISTED ? item.data : " ...");
    }
    free(item.data);
  }
  warning_at(location_of(match), "this matches no %s; the program has%s", kind,
             found.count ? list.data : " none");
  free(list.data);
}

static bool check_kind(Op match, const char* kind) {
  static const char* const kinds[] = {"matmul",    "convolution",
                                      "attention", "reduction",
                                      "pooling",   "elementwise"};
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    if (strcmp(kind, kinds[i]) == 0) return true;
  }
  return error_at(location_of(match),
                  "unknown kind '%s'; the kinds are matmul, convolution, "
                  "attention, reduction, pooling and elementwise",
                  kind);
}

bool match_ops(SpecStep* step) {
  const char* kind = attr_string(get_attr(step->op, "kind"));
  bool applies = false;
  if (!check_kind(step->op, kind) || !suits_target(step, &applies)) {
    return false;
  }
  if (!applies) return true;
  DescriptionArray found = {0};
  OpArray matched = {0};
  bool ok = find_kind(step, kind, &found);
  for (int i = 0; ok && i < found.count; i++) {
    if (fits(step->op, &found.items[i])) PUSH(matched, found.items[i].op);
  }
  if (ok && matched.count == 0) warn_of_no_match(step->op, kind, found);
  step->results = matched.items;
  step->result_count = matched.count;
  free(found.items);
  return ok;
}
