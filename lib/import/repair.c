#include "import/repair.h"

// A cut dump has lost the definitions of its location aliases, and those of an
// mps graph point into the framework's sources.
static bool is_repaired(const Scan* scan, Span span) {
  return span.kind != LOCATION || *scan->open || scan->has_mps_ops;
}

static void append_repaired(Text* text, Span span) {
  if (span.kind == RESPELLING) {
    append_bytes(text, span.replacement, strlen(span.replacement));
    return;
  }
  for (size_t i = 0; i < span.text.length; i++) {
    append_bytes(text, span.text.data[i] == '\n' ? "\n" : " ", 1);
  }
}

// Takes each open bracket for a region's. A func.return goes first: where it
// lands tells what was open, and it keeps a cut op from reading on.
static int close_regions(const char* open, Text* text) {
  append_format(text, "\n\"func.return\"() : () -> ()\n");
  int count = 0;
  for (int i = (int)strlen(open) - 1; i >= 0; i--) {
    if (open[i] != '{') continue;
    bool is_generic = i > 0 && open[i - 1] == '(';
    append_format(text, is_generic ? "}) : () -> ()\n" : "}\n");
    count++;
  }
  return count;
}

static void record_shifts(MlirStringRef source, const Scan* scan, Repair* out) {
  Shift shift = {.line = 1};
  const char* line = source.data;
  const char* searched = line;
  int64_t growth = 0;
  for (int i = 0; i < scan->spans.count; i++) {
    Span span = scan->spans.items[i];
    if (span.kind != RESPELLING) continue;
    for (const char* newline;
         (newline = memchr(searched, '\n', span.text.data - searched));) {
      searched = line = newline + 1;
      shift.line++;
      growth = 0;
    }
    searched = span.text.data + span.text.length;
    shift.old_column = span.text.data - line + 1;
    shift.old_width = (int64_t)span.text.length;
    shift.column = shift.old_column + growth;
    shift.width = (int64_t)strlen(span.replacement);
    growth += shift.width - shift.old_width;
    PUSH(out->shifts, shift);
  }
}

Text repair_text(MlirStringRef source, const Scan* scan, Repair* out) {
  Text text = {0};
  const char* copied = source.data;
  for (int i = 0; i < scan->spans.count; i++) {
    Span span = scan->spans.items[i];
    if (!is_repaired(scan, span)) continue;
    append_bytes(&text, copied, span.text.data - copied);
    append_repaired(&text, span);
    copied = span.text.data + span.text.length;
  }
  if (text.data || *scan->open) {
    append_bytes(&text, copied, source.data + source.length - copied);
  }
  if (*scan->open) out->open_regions = close_regions(scan->open, &text);
  record_shifts(source, scan, out);
  return text;
}

int64_t original_column(const Repair* repair, int64_t line, int64_t column) {
  int count = 0;  // of the shifts that start here or before
  for (int limit = repair->shifts.count; count < limit;) {
    int middle = count + (limit - count) / 2;
    const Shift* shift = &repair->shifts.items[middle];
    if (shift->line < line ||
        (shift->line == line && shift->column <= column)) {
      count = middle + 1;
    } else {
      limit = middle;
    }
  }
  const Shift* last = count > 0 ? &repair->shifts.items[count - 1] : NULL;
  if (!last || last->line != line) return column;
  int64_t past = column - last->column - last->width;
  return last->old_column + (past < 0 ? 0 : last->old_width + past);
}
