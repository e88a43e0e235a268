#include "run/profile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/flags.h"
#include "common/module_file.h"
#include "common/timing.h"
#include "run/invocation.h"
#include "run/json.h"
#include "tc/module_records.h"

static bool fail_to_write(const profile* p) {
  tc_tool_error(TOOL, "cannot write %s: %s", p->path, strerror(errno));
  return false;
}

bool profile_start(profile* p, const tc_module* module) {
  p->row_count = tc_module_record_count(module, TC_SECTION_KERNELS);
  p->rows = calloc(p->row_count + 1, sizeof *p->rows);
  if (!p->rows || !tc_output_file_open(&p->file, p->path))
    return fail_to_write(p);
  fputs(
      "{\"traceEvents\": [\n{\"ph\": \"M\", \"pid\": 1, \"name\": "
      "\"process_name\", \"args\": {\"name\": \"tc-run\"}}",
      p->file.stream);
  p->start_seconds = tc_seconds_now();
  return true;
}

static double operand_bytes(const tc_launch* launch) {
  double bytes = 0;
  for (size_t i = 0; i < launch->operand_count; i++) {
    if (launch->operands[i].role == TC_OPERAND_SCALAR) continue;
    bytes += (double)tc_tensor_type_bytes(&launch->operands[i].type);
  }
  return bytes;
}

// A GPU has another clock than the host, and slices of one track must not
// overlap.
static void write_event(profile* p, const tc_launch* launch, double bytes) {
  FILE* stream = p->file.stream;
  double length_us = launch->ms * 1e3;
  double now_us = (tc_seconds_now() - p->start_seconds) * 1e6;
  double start_us = MAX(now_us - length_us, p->last_end_us + 0.002);
  p->last_end_us = start_us + length_us;
  fprintf(
      stream,
      ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f",
      start_us, length_us);
  json_print_text(stream, "name", launch->name);
  json_print_text(stream, "cat",
                  launch->function ? launch->function->name : "(prepare)");
  fprintf(stream, ", \"args\": {\"kernel\": %zu", launch->kernel);
  json_print_text(stream, "location", launch->location);
  if (launch->operand_count > 0) {
    fprintf(stream, ", \"operations\": %.0f, \"bytes\": %.0f",
            launch->operations, bytes);
  }
  fputs("}}", stream);
}

void profile_add(profile* p, const tc_launch* launch) {
  double bytes = operand_bytes(launch);
  write_event(p, launch, bytes);
  profile_row* row = launch->function ? &p->rows[launch->kernel] : &p->prepare;
  row->name = launch->name;
  row->launches++;
  row->ms += launch->ms;
  row->operations += launch->operations;
  row->bytes += bytes;
  row->is_described = launch->operand_count > 0;
}

void profile_end_warm_up(profile* p) {
  memset(p->rows, 0, p->row_count * sizeof *p->rows);
  p->has_warmed_up = true;
}

static int slowest_first(const void* left, const void* right) {
  double a = ((const profile_row*)left)->ms;
  double b = ((const profile_row*)right)->ms;
  return (a < b) - (a > b);
}

static void print_rate(const profile_row* row, double amount, FILE* stream) {
  if (row->is_described && row->ms > 0 && amount > 0) {
    fprintf(stream, " %9.2f", amount / row->ms * 1e-6);
  } else {
    fprintf(stream, " %9s", "-");
  }
}

static void print_row(const profile_row* row, double total_ms, FILE* stream) {
  fprintf(stream, "%10.4f %5.1f%% %6zu", row->ms,
          total_ms > 0 ? 100 * row->ms / total_ms : 0, row->launches);
  print_rate(row, row->operations, stream);
  print_rate(row, row->bytes, stream);
  fputs("  ", stream);
  tc_print_text(stream, row->name);
  fputc('\n', stream);
}

static void print_notes(const profile* p, const profile_row* total,
                        const char* target, FILE* stream) {
  if (p->prepare.launches > 0) {
    fprintf(stream, "preparing took %.4f ms more, in %zu launch%s\n",
            p->prepare.ms, p->prepare.launches,
            p->prepare.launches == 1 ? "" : "es");
  }
  if (!total->is_described) {
    fputs(
        "note: the module does not describe every kernel's work; compile it "
        "again from its source to see all rates\n",
        stream);
  }
  if (!strncmp(target, "sim:", strlen("sim:"))) {
    fputs(
        "note: these are the simulator's times, which say nothing about a "
        "GPU\n",
        stream);
  } else if (!p->has_warmed_up) {
    fputs(
        "note: a first call is cold; with --calls=N the table leaves it out\n",
        stream);
  }
}

bool profile_report(profile* p, const char* target, FILE* stream) {
  qsort(p->rows, p->row_count, sizeof *p->rows, slowest_first);
  profile_row total = {.name = "total", .is_described = true};
  for (size_t i = 0; i < p->row_count; i++) {
    const profile_row* row = &p->rows[i];
    total.launches += row->launches;
    total.ms += row->ms;
    total.operations += row->operations;
    total.bytes += row->bytes;
    total.is_described &= row->is_described || row->launches == 0;
  }
  fprintf(stream, "%10s %6s %6s %9s %9s  kernel\n", "ms", "share", "calls",
          "GFLOP/s", "GB/s");
  for (size_t i = 0; i < p->row_count; i++) {
    if (p->rows[i].launches > 0) print_row(&p->rows[i], total.ms, stream);
  }
  print_row(&total, total.ms, stream);
  print_notes(p, &total, target, stream);
  fputs("\n]}\n", p->file.stream);
  if (!tc_output_file_commit(&p->file)) return fail_to_write(p);
  fprintf(stream, "wrote %s, which ui.perfetto.dev opens\n", p->path);
  return true;
}

void profile_free(profile* p) {
  tc_output_file_discard(&p->file);
  free(p->rows);
}
