// --remarks: what became of the program's ops.
#include "emit/config.h"
#include "emit/rows.h"
#include "graph/graph.h"
#include "graph/unfused.h"
#include "passes.h"
#include "target/target.h"

static void append_passes(Text* text, Op kernel) {
  Rows* rows = read_rows(
      kernel, dictionary_int(get_attr(kernel, "config"), "online", 0));
  if (!rows) return;
  int passes = rows->passes + rows->has_wide_results;
  append_format(text, ", in %d %s %s rows", passes,
                passes == 1 ? "pass" : "passes",
                rows->is_across ? "across" : "along");
  free_rows(rows);
}

// 0 where there is none.
static int line_of(Op op) {
  MlirLocation position = file_location(location_of(op));
  return position.ptr ? mlirLocationFileLineColRangeGetStartLine(position) : 0;
}

// The least line after `line` that one of the kernel's ops is from, or 0.
static int next_line(Op kernel, int line) {
  int least = 0;
  FOR_EACH_OP(op, body_of(kernel)) {
    int own = op_in_dialect(op, "linalg") ? line_of(op) : 0;
    if (own > line && (least == 0 || own < least)) least = own;
  }
  return least;
}

static void append_fused_lines(Text* text, Op kernel) {
  int first = next_line(kernel, 0);
  if (next_line(kernel, first) == 0) return;
  for (int line = first; line > 0; line = next_line(kernel, line)) {
    append_format(text, line == first ? "; from lines %d" : ", %d", line);
  }
}

static void append_unfused(Text* text, Op kernel) {
  PointerMap seen = {0};
  for (int i = 0; i < operand_count(kernel); i++) {
    Unfused other;
    if (!find_unfused(kernel, i, &other) ||
        map_insert(&seen, other.producer.ptr)->number++) {
      continue;
    }
    append_format(text, "; not fused with %s",
                  attr_string(get_attr(other.producer, "label")));
    if (line_of(other.producer))
      append_format(text, " of line %d", line_of(other.producer));
    append_format(text, ", since %s", other.reason);
  }
  map_free(&seen);
}

static void remark_on(Op kernel, const Target* target) {
  int fused = 0;
  FOR_EACH_OP(op, body_of(kernel)) { fused += op_in_dialect(op, "linalg"); }
  Text text = {0};
  append_format(&text, "%s: kernel %s", target->name,
                attr_string(get_attr(kernel, "label")));
  if (fused > 1) append_format(&text, " fuses %d ops,", fused);
  append_format(&text, " runs %s",
                get_attr(kernel, PREPARE_ATTR).ptr ? "once, on preparing"
                                                   : "on each call");
  if (has_hero(kernel, HERO_LOOPS)) {
    append_format(&text, ", as plain loops on one thread");
  } else if (has_hero(kernel, HERO_POINTS)) {
    append_format(&text, ", as scalar code for each result");
  } else if (has_hero(kernel, HERO_REDUCE)) {
    append_format(&text, ", as a plain loop for each result");
  } else if (has_hero(kernel, HERO_ROWS)) {
    append_passes(&text, kernel);
  }
  append_fused_lines(&text, kernel);
  append_unfused(&text, kernel);
  Attr config = get_attr(kernel, "config");
  if (config.ptr) {
    append_format(&text, "; ");
    append_config(&text, config);
  }
  remark_at(location_of(kernel), "%s", text.data);
  free(text.data);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  if (!target_of(module, &target)) return false;
  OpArray kernels = collect_ops(module, "tc.kernel");
  for (int i = 0; i < kernels.count; i++) remark_on(kernels.items[i], &target);
  free(kernels.items);
  return true;
}

const PassDefinition remark_kernels_pass = {
    .name = "tc-remark-kernels",
    .summary = "Say what each kernel fuses, and how it is tiled",
    .run = run};
