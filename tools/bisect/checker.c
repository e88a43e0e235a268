#include "bisect/checker.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "bisect/compare.h"
#include "bisect/crash.h"
#include "bisect/reproducer.h"
#include "common/module_file.h"
#include "run/launch.h"

static handover** find_handover(checker* c, uint64_t address) {
  handover** at = &c->handovers;
  while (*at && (*at)->address != address) at = &(*at)->next;
  return at;
}

static void drop_handover(handover** at) {
  handover* old = *at;
  if (!old) return;
  *at = old->next;
  free(old->unpacked.data);
  free(old->unchecked_maker);
  free(old);
}

// Takes what it keeps out of the open launch.
static bool hand_over(checker* c, const tc_launch* launch) {
  open_launch* open = &c->launch;
  for (size_t i = open->input_count; i < launch->operand_count; i++) {
    drop_handover(find_handover(c, launch->operands[i].word));
  }
  if (!open->meant->packs && !open->meant->is_checked_by_reader) return true;
  handover* made = malloc(sizeof *made);
  if (!made) return FAIL("out of memory");
  *made = (handover){.address = launch->operands[open->input_count].word,
                     .next = c->handovers};
  c->handovers = made;
  if (open->meant->packs) {
    made->unpacked = open->inputs[0];
    open->inputs[0].data = NULL;
  }
  if (open->meant->is_checked_by_reader) {
    made->unchecked_maker = open->title;
    open->title = NULL;
  }
  return true;
}

static void close_launch(open_launch* open) {
  for (size_t i = 0;
       open->inputs && i < open->input_count + (3 * open->output_count); i++) {
    free(open->inputs[i].data);
  }
  free(open->inputs);
  free(open->title);
  *open = (open_launch){0};
}

static bool start_launch(checker* c, const tc_launch* launch) {
  open_launch* open = &c->launch;
  size_t size = 0;
  FILE* title = open_memstream(&open->title, &size);
  if (!title) return FAIL("out of memory");
  launch_print(launch, c->launch_count++, title);
  if (fclose(title) != 0) return FAIL("out of memory");
  open->input_count = launch_input_count(launch);
  open->output_count = launch->operand_count - open->input_count;
  if (launch->site >= c->program->site_count || open->output_count == 0) {
    return FAIL(
        "%s: the dump does not describe this kernel's operands; make it again",
        open->title);
  }
  open->own = c->program->by_site[launch->site];
  open->meant = c->references->by_site[launch->site];
  if (open->meant->input_count != open->input_count) {
    return FAIL("%s: the reference has another kernel in its place",
                open->title);
  }
  open->inputs =
      calloc(open->input_count + (3 * open->output_count), sizeof(host_tensor));
  if (!open->inputs) return FAIL("out of memory");
  open->got = open->inputs + open->input_count;
  open->expected = open->got + open->output_count;
  open->bounds = open->expected + open->output_count;
  bool ok = true;
  for (size_t i = 0; ok && i < open->input_count; i++)
    ok = launch_fetch(launch, i, &open->inputs[i]);
  return ok;
}

static bool has_expected_types(const open_launch* open,
                               const tc_launch* launch) {
  for (size_t i = 0; i < open->output_count; i++) {
    const tc_tensor_type* type = &launch->operands[open->input_count + i].type;
    if (tc_tensor_type_equal(type, &open->expected[i].type)) continue;
    return FAIL("output %zu: expected %s, got %s", i,
                tc_tensor_type_text(&open->expected[i].type).text,
                tc_tensor_type_text(type).text);
  }
  return true;
}

static bool compute_expected(checker* c, const tc_launch* launch) {
  open_launch* open = &c->launch;
  host_tensor* borrowed = calloc(open->input_count + 1, sizeof *borrowed);
  if (!borrowed) return FAIL("out of memory");
  for (size_t i = 0; i < open->input_count; i++) {
    const handover* packed = open->meant->is_packed[i]
                                 ? *find_handover(c, launch->operands[i].word)
                                 : NULL;
    borrowed[i] =
        packed && packed->unpacked.data ? packed->unpacked : open->inputs[i];
  }
  bool ok = run_routine(&open->meant->reference, &c->oracle, borrowed,
                        open->expected, 2 * open->output_count) &&
            has_expected_types(open, launch);
  free(borrowed);
  return ok || FAIL("cannot replay %s", open->title);
}

// A packed weight that is an argument cannot be had as it was.
static bool can_check(checker* c, const tc_launch* launch) {
  const replay* meant = c->launch.meant;
  for (size_t i = 0; i < meant->input_count; i++) {
    if (meant->is_packed[i] && !*find_handover(c, launch->operands[i].word))
      return false;
  }
  return meant->reference.text != NULL;
}

static bool before(void* data, const tc_launch* launch) {
  checker* c = data;
  c->has_ended = !start_launch(c, launch) ||
                 (can_check(c, launch) && !compute_expected(c, launch));
  if (!c->has_ended) blame_crashes_on(c->launch.title);
  return !c->has_ended;
}

static void note_unchecked(checker* c, const char* reason) {
  c->unchecked_count++;
  if (!c->launch.meant->has_been_noted)
    printf("not checked: %s: %s\n", c->launch.title, reason);
  c->launch.meant->has_been_noted = true;
}

static void print_difference(const open_launch* open, size_t output,
                             const comparison* found) {
  const host_tensor* got = &open->got[output];
  tc_element_type type = got->type.element_type;
  printf("  output %zu (%s): %" PRId64 " of %" PRId64
         " elements differ from -O0's\n"
         "  the worst is at [%s]: expected %s, got %s, and rounding explains "
         "%.3g\n",
         output, tc_tensor_type_text(&got->type).text, found->wrong,
         tc_tensor_type_elements(&got->type),
         tc_element_position_text(&got->type, found->worst).text,
         tc_element_text(type, open->expected[output].data, found->worst).text,
         tc_element_text(type, got->data, found->worst).text,
         found->worst_allowance);
}

static void save_reproducer(const checker* c, bool has_run, double atol) {
  const open_launch* open = &c->launch;
  bool has_reference = open->expected[0].data != NULL;
  reproducer r = {
      .program = open->own->program,
      .reference = has_reference ? open->meant->reference.text : NULL,
      .input_count = open->input_count,
      .output_count = open->output_count,
      .inputs = open->inputs,
      .expected = has_reference ? open->expected : NULL,
      .got = has_run ? open->got : NULL,
      .atol = atol};
  if (write_reproducer(c->folder, &r))
    printf("wrote %s/run.sh, which runs this kernel alone\n", c->folder);
}

static void name_accomplices(checker* c, const tc_launch* launch) {
  for (size_t i = 0; i < c->launch.input_count; i++) {
    const handover* input = *find_handover(c, launch->operands[i].word);
    if (!input || !input->unchecked_maker) continue;
    printf("  the fault may also be in %s, which made input %zu\n",
           input->unchecked_maker, i);
  }
}

static comparison compare(const checker* c, size_t output) {
  const open_launch* open = &c->launch;
  tc_tolerance given =
      tolerance_for(open->got[output].type.element_type, c->atol, c->rtol);
  return compare_output(&open->got[output], &open->expected[output],
                        &open->bounds[output],
                        c->atol >= 0 || c->rtol >= 0 ? &given : NULL);
}

// tc-run takes one tolerance for all elements. The largest would pass a right
// kernel, but it must fail this one.
static bool agrees(checker* c, const tc_launch* launch) {
  const open_launch* open = &c->launch;
  comparison wrong = {0};
  double share = 0;
  double atol = 0;
  bool is_bounded = true;
  for (size_t i = 0; i < open->output_count; i++) {
    comparison found = compare(c, i);
    share = fmax(share, found.worst_share);
    atol = fmax(atol, found.largest_allowance);
    is_bounded &= found.unbounded == 0 ||
                  found.unbounded < tc_tensor_type_elements(&open->got[i].type);
    if (found.wrong == 0) continue;
    if (wrong.wrong == 0) printf("wrong kernel: %s\n", open->title);
    print_difference(open, i, &found);
    wrong = found;
  }
  if (wrong.wrong > 0) {
    name_accomplices(c, launch);
    save_reproducer(
        c, true,
        wrong.largest_difference > atol ? atol : wrong.worst_allowance);
  } else if (!is_bounded) {
    note_unchecked(c, "no bound is known for one of its outputs");
  } else if (c->verbose) {
    printf("%s: agrees, using %.2g of its tolerance\n", open->title, share);
  }
  return wrong.wrong == 0;
}

static bool add_up_parts(checker* c) {
  open_launch* open = &c->launch;
  host_tensor* totals = calloc(open->output_count + 1, sizeof *totals);
  if (!totals) return FAIL("out of memory");
  bool ok = run_routine(&open->meant->totals, &c->oracle, open->got, totals,
                        open->output_count);
  for (size_t i = 0; i < open->output_count; i++) {
    free(open->got[i].data);
    open->got[i] = totals[i];
  }
  free(totals);
  return ok;
}

static bool check_launch(checker* c, const tc_launch* launch) {
  open_launch* open = &c->launch;
  if (!open->expected[0].data) {
    if (!open->meant->is_checked_by_reader)
      note_unchecked(c, "the program does not say what it computes");
    return true;
  }
  for (size_t i = 0; i < open->output_count; i++) {
    if (!launch_fetch(launch, open->input_count + i, &open->got[i]))
      return false;
  }
  return (!open->meant->totals.text || add_up_parts(c)) && agrees(c, launch);
}

static bool after(void* data, const tc_launch* launch) {
  checker* c = data;
  blame_crashes_on(NULL);
  c->has_ended = !check_launch(c, launch) || !hand_over(c, launch);
  close_launch(&c->launch);
  return !c->has_ended;
}

tc_observer checker_observer(checker* c) {
  return (tc_observer){
      .size = sizeof(tc_observer), .before = before, .after = after, .data = c};
}

static double largest_allowance(const open_launch* open) {
  double largest = 0;
  for (size_t i = 0; i < open->output_count && open->expected[i].data; i++) {
    host_tensor* expected = &open->expected[i];
    largest =
        fmax(largest, compare_output(expected, expected, &open->bounds[i], NULL)
                          .largest_allowance);
  }
  return largest;
}

bool checker_report(checker* c, tc_status status) {
  blame_crashes_on(NULL);
  bool has_faulted =
      c->launch.title && tc_status_get_code(status) == TC_STATUS_DEVICE_ERROR;
  if (!c->has_ended && has_faulted) {
    printf("wrong kernel: %s\n  it failed: %s\n", c->launch.title,
           tc_status_message(status));
    save_reproducer(c, false, largest_allowance(&c->launch));
  }
  if (c->has_ended || has_faulted) {
    tc_status_free(status);
    return false;
  }
  size_t checked = c->launch_count - c->unchecked_count;
  if (status) printf("the call failed, though ");
  printf("no kernel differs: %zu of %zu launches checked\n", checked,
         c->launch_count);
  return tc_succeeded(TOOL, status);
}

void checker_free(checker* c) {
  close_launch(&c->launch);
  while (c->handovers) drop_handover(&c->handovers);
}
