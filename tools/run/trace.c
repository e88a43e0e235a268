#include "run/trace.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/flags.h"
#include "run/invocation.h"
#include "tc/module_records.h"

enum { SHOWN_ELEMENTS = 6, SCALARS_AT_ONCE = 1024 };

static const char* const special_names[SPECIAL_KINDS] = {"NaN", "inf", "-inf"};

typedef struct {
  int64_t count[SPECIAL_KINDS];
  int64_t first[SPECIAL_KINDS];  // element
} specials;

static specials find_specials(const host_tensor* tensor) {
  specials found = {0};
  const tc_element_info* info = tc_element_type_info(tensor->type.element_type);
  if (info->kind != TC_NUMBER_FLOAT && info->kind != TC_NUMBER_COMPLEX)
    return found;
  int64_t total = tc_tensor_type_elements(&tensor->type) * info->scalar_count;
  double values[SCALARS_AT_ONCE];
  for (int64_t start = 0; start < total; start += SCALARS_AT_ONCE) {
    int64_t count = MIN(total - start, SCALARS_AT_ONCE);
    tc_scalars_decode(tensor->type.element_type, tensor->data, start, count,
                      values);
    for (int64_t i = 0; i < count; i++) {
      if (isfinite(values[i])) continue;
      int kind = isnan(values[i]) ? SPECIAL_NAN
                 : values[i] > 0  ? SPECIAL_PLUS_INFINITY
                                  : SPECIAL_MINUS_INFINITY;
      if (found.count[kind]++ == 0)
        found.first[kind] = (start + i) / info->scalar_count;
    }
  }
  return found;
}

// An infinity that follows from one of the other sign, or stands beside a NaN
// that came in, is no news.
static bool is_made_here(const trace* t, int kind) {
  return kind == SPECIAL_NAN ? !(t->in_inputs >> SPECIAL_NAN & 1)
                             : !t->in_inputs;
}

static void remember_first_nan(trace* t, const tc_launch* launch,
                               bool is_output) {
  size_t size = 0;
  FILE* text = open_memstream(&t->first_nan, &size);
  if (!text) return;
  fprintf(text, "the first NaN is %s ",
          is_output ? "made by" : "in an input of");
  launch_print(launch, t->launch_count, text);
  fclose(text);
}

// A kernel is flagged once for each kind, so a mask of -inf that every layer
// makes is pointed out once.
static void flag(trace* t, const tc_launch* launch, int kind, bool is_output) {
  unsigned bit = 1U << kind;
  bool is_news =
      is_output ? is_made_here(t, kind) && !(t->flagged[launch->kernel] & bit)
                : !(t->seen & bit);
  t->seen |= bit;
  if (!is_output) t->in_inputs |= bit;
  if (!is_news) return;
  if (is_output) t->flagged[launch->kernel] |= bit;
  fprintf(t->stream, "  ! %s first appears here: %s\n", special_names[kind],
          !is_output     ? "it came with an argument or a weight"
          : t->in_inputs ? "the kernel made it from inputs with infinities"
                         : "the kernel made it from finite inputs");
  if (kind == SPECIAL_NAN && !t->first_nan)
    remember_first_nan(t, launch, is_output);
}

static bool show_operand(trace* t, const tc_launch* launch, size_t index) {
  size_t inputs = launch_input_count(launch);
  bool is_output = index >= inputs;
  host_tensor tensor;
  bool ok = launch_fetch(launch, index, &tensor);
  specials found = {0};
  if (ok) {
    fprintf(t->stream, "  %s %zu: ", is_output ? "output" : "input",
            is_output ? index - inputs : index);
    host_tensor_print(&tensor, SHOWN_ELEMENTS, t->stream);
    found = find_specials(&tensor);
  }
  for (int kind = 0; kind < SPECIAL_KINDS; kind++) {
    if (found.count[kind] == 0) continue;
    fprintf(t->stream, "    %" PRId64 " %s, the first at [%s]\n",
            found.count[kind], special_names[kind],
            tc_element_position_text(&tensor.type, found.first[kind]).text);
    flag(t, launch, kind, is_output);
  }
  free(tensor.data);
  return ok;
}

bool trace_start(trace* t, const tc_module* module) {
  t->flagged = calloc(tc_module_record_count(module, TC_SECTION_KERNELS) + 1,
                      sizeof *t->flagged);
  if (!t->flagged) tc_tool_error(TOOL, "out of memory");
  return t->flagged != NULL;
}

// It is all written before the kernel runs, in case that crashes.
bool trace_before(trace* t, const tc_launch* launch) {
  if (launch->operand_count == 0 && !t->has_missed_operands) {
    fputs(
        "note: the module does not describe this kernel's operands; compile it "
        "again from its source to see them\n",
        t->stream);
    t->has_missed_operands = true;
  }
  launch_print(launch, t->launch_count, t->stream);
  fputc('\n', t->stream);
  t->in_inputs = 0;
  for (size_t i = 0; i < launch_input_count(launch); i++) {
    if (!show_operand(t, launch, i)) return false;
  }
  fflush(t->stream);
  return true;
}

bool trace_after(trace* t, const tc_launch* launch) {
  for (size_t i = launch_input_count(launch); i < launch->operand_count; i++) {
    if (!show_operand(t, launch, i)) return false;
  }
  fprintf(t->stream, "  time: %.4f ms\n", launch->ms);
  t->launch_count++;
  return true;
}

void trace_finish(trace* t) {
  if (t->first_nan) fprintf(t->stream, "%s\n", t->first_nan);
  free(t->first_nan);
  free(t->flagged);
}
