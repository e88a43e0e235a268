#include "emit/attention.h"
#include "emit/contraction.h"
#include "emit/rows.h"
#include "emit/window.h"
#include "graph/graph.h"

enum { MAX_NAMED_OPS = 4 };

static void append_shape(Text* label, Type type) {
  Sizes shape = sizes_of(type);
  for (int i = 0; i < shape.rank; i++) {
    append_format(label, "%c", i ? 'x' : '_');
    append_size(label, shape.dims[i]);
  }
  append_format(label, "_%s", type_name(element_of(type)).text);
}

// "arith.addf" and "arith.addi" are both "add".
static MlirStringRef short_name(const char* full) {
  static const char* const type_suffixes[] = {"si", "ui", "f", "i"};
  MlirStringRef name = string_ref(strchr(full, '.') + 1);
  if (strncmp(full, "arith.", strlen("arith.")) != 0) return name;
  for (int i = 0; i < COUNT_OF(type_suffixes); i++) {
    size_t length = strlen(type_suffixes[i]);
    if (strcmp(name.data + name.length - length, type_suffixes[i]) == 0) {
      name.length -= length;
      break;
    }
  }
  return name;
}

// The first few distinct scalar ops, leaving out those of `skipped`.
static void append_ops(Text* label, Op kernel, Op skipped) {
  MlirStringRef named[MAX_NAMED_OPS];
  int count = 0;
  FOR_EACH_OP(generic, body_of(kernel)) {
    if (!body_of(generic).ptr || same_op(generic, skipped) ||
        pads_only_windows(generic)) {
      continue;
    }
    FOR_EACH_OP(op, body_of(generic)) {
      bool wanted = count < MAX_NAMED_OPS && result_count(op) > 0 &&
                    !op_is(op, "arith.constant");
      for (int i = 0; wanted && i < count; i++) {
        wanted = !mlirStringRefEqual(named[i], short_name(op_name(op)));
      }
      if (wanted) named[count++] = short_name(op_name(op));
    }
  }
  for (int i = 0; i < count; i++) {
    append_format(label, "_%.*s", (int)named[i].length, named[i].data);
  }
}

static void append_contraction(Text* label, const Contraction* c) {
  // The emitters may swap the operands; the label keeps the program's order.
  bool swapped = c->lhs.input > c->rhs.input;
  Size sizes[] = {c->batch, swapped ? c->n : c->m, swapped ? c->m : c->n, c->k};
  int first = size_is(c->batch, 1);
  for (int i = first; i < COUNT_OF(sizes); i++) {
    append_format(label, i == first ? "matmul_" : "x");
    append_size(label, sizes[i]);
  }
  append_format(label, "_%s", type_name(c->lhs.exact_type).text);
  append_ops(label, c->kernel.op, c->kernel.hero.op);
}

// False where the kernel has no window.
static bool append_window(Text* label, Op kernel) {
  Kernel view;
  Window window;
  if ((!has_hero(kernel, HERO_CONTRACT) && !has_hero(kernel, HERO_WINDOW)) ||
      !read_kernel(kernel, &view) || !match_window(&view.hero, &window)) {
    return false;
  }
  append_window_name(label, &view.hero, &window);
  append_shape(label, type_of(result(kernel, 0)));
  append_ops(label, kernel, view.hero.op);
  return true;
}

// The sizes are the number of rows and their length.
static void append_rows(Text* label, Op kernel) {
  Rows* rows = read_rows(kernel, true);
  if (!rows) return;
  const char* kind = rows_kind(rows);
  append_format(label, "%s_", kind);
  append_size(label, group_extent(&rows->space, ROWS));
  append_format(label, "x");
  append_size(label, group_extent(&rows->space, TERMS));
  append_format(label, "_%s",
                type_name(rows->reducers[0].how.term_types[0]).text);
  for (int i = 0; i < rows->reducer_count && !rows->has_wide_results; i++) {
    const Combiner* combiner = rows->reducers[i].how.combiner;
    if (!combiner) continue;
    MlirStringRef name = short_name(combiner->name);
    append_format(label, "_%.*s", (int)name.length, name.data);
  }
  free_rows(rows);
}

// The sizes are heads, queries, keys and features.
static void append_attention(Text* label, Op kernel) {
  Attention* a = read_attention(kernel);
  if (!a) return;
  for (int group = HEADS; group <= CHANNELS; group++) {
    append_format(label, group == HEADS ? "attention_" : "x");
    append_size(label, group_extent(&a->scoring.space, group));
  }
  append_format(label, "_%s",
                type_name(element_of(type_of(result(kernel, 0)))).text);
  free_attention(a);
}

void label_kernel(Op kernel) {
  Text label = {0};
  Contraction c;
  if (has_hero(kernel, HERO_ATTENTION)) append_attention(&label, kernel);
  if (has_hero(kernel, HERO_ROWS)) append_rows(&label, kernel);
  if (!append_window(&label, kernel) && has_hero(kernel, HERO_CONTRACT) &&
      read_contraction(kernel, &c)) {
    append_contraction(&label, &c);
  } else if (!label.data) {
    append_format(&label, "%s",
                  has_hero(kernel, HERO_NONE)
                      ? "elementwise"
                      : attr_string(get_attr(kernel, "hero")));
    append_shape(&label, type_of(result(kernel, 0)));
    append_ops(&label, kernel, (Op){0});
  }
  set_attr(kernel, "label", string_attr(context_of(kernel), label.data));
  free(label.data);
}
