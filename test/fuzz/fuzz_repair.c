// Whatever tc does to text before MLIR's parser sees it. Repair leaves every
// line where it was, columns lead back to the bytes that they came from, and
// the resources that are set aside decode as their digits say.
#include <ctype.h>

#include "bridge/ir.h"
#include "bridge/passes.h"
#include "fuzz/fuzzer.h"
#include "import/hex_resources.h"
#include "import/repair.h"
#include "mlir-c/Dialect/Arith.h"
#include "mlir-c/Dialect/Math.h"

// This byte repeats the next one, so that a short input has long words, deep
// nesting and resources that are large enough to be set aside.
enum { REPEAT = 1, REPETITIONS = 4100, MOST_REPEATS = 3 };

static Text expanded(const uint8_t* data, size_t size) {
  Text text = {0};
  append_bytes(&text, "", 0);
  const uint8_t* end = data + size;
  for (int i = 0; i < MOST_REPEATS; i++) {
    const uint8_t* mark = memchr(data, REPEAT, end - data);
    if (!mark || mark + 1 == end) break;
    char run[REPETITIONS];
    memset(run, mark[1], sizeof run);
    append_bytes(&text, data, mark - data);
    append_bytes(&text, run, sizeof run);
    data = mark + 2;
  }
  append_bytes(&text, data, end - data);
  return text;
}

// It keeps every name that it has seen, so it is replaced now and then.
static MlirContext current_context(void) {
  enum { USES = 50000 };
  static MlirContext context;
  static int uses;
  if (uses++ % USES != 0) return context;
  if (context.ptr) mlirContextDestroy(context);
  context = mlirContextCreateWithThreading(false);
  mlirDialectHandleRegisterDialect(mlirGetDialectHandle__arith__(), context);
  mlirDialectHandleRegisterDialect(mlirGetDialectHandle__math__(), context);
  return context;
}

static const char* end_of(MlirStringRef text) {
  return text.data + text.length;
}

static void check_spans(MlirStringRef source, const Scan* scan) {
  const char* free_from = source.data;
  for (int i = 0; i < scan->spans.count; i++) {
    MlirStringRef text = scan->spans.items[i].text;
    REQUIRE(text.data >= free_from && text.length <= source.length);
    free_from = end_of(text);
    REQUIRE(free_from <= end_of(source));
  }
  REQUIRE(strlen(scan->open) <= MAX_NESTING);
}

// Walks both texts together, through every byte that no span has.
static void check_places(MlirStringRef source, const Scan* scan,
                         const Text* text, const Repair* repair) {
  const Span* span = scan->spans.items;
  int spans_left = scan->spans.count;
  const char* now = text->data;
  const char* old_line = source.data;
  const char* new_line = now;
  const char* blank_until = source.data;
  int64_t line = 1;
  for (const char* old = source.data; old < end_of(source);) {
    if (spans_left && old == span->text.data) {
      blank_until = end_of(span->text);
      if (span->kind == RESPELLING) {
        REQUIRE(!memchr(old, '\n', span->text.length) &&
                !strchr(span->replacement, '\n'));
        old = blank_until;
        now += strlen(span->replacement);
      }
      span++;
      spans_left--;
      continue;
    }
    if (*now != *old) REQUIRE(old < blank_until && *now == ' ' && *old != '\n');
    if (old == source.data || *old != old[-1]) {
      REQUIRE(original_column(repair, line, now - new_line + 1) ==
              old - old_line + 1);
    }
    now++;
    if (*old++ != '\n') continue;
    line++;
    old_line = old;
    new_line = now;
  }
}

// These two stand in for the bridge.

static const HexResource* next_to_fill;
static const HexResource* first_faulty;

void bridge_parallel_for(MlirContext context, size_t count,
                         void (*body)(size_t index, void* data), void* data) {
  (void)context;
  for (size_t i = 0; i < count; i++) body(i, data);
}

void bridge_fill_resource(MlirContext context, MlirStringRef name, char* data,
                          size_t size) {
  (void)context;
  const HexResource* resource = --next_to_fill;
  const char* digits = resource->digits.data;
  REQUIRE(name.data == resource->name.data &&
          2 * size == resource->digits.length);
  for (size_t i = 0; i < size; i++, digits += 2) {
    if (i > 0 && data[i] == data[i - 1] && digits[0] == digits[-2] &&
        digits[1] == digits[-1])
      continue;
    char pair[] = {digits[0], digits[1], '\0'};
    if (isxdigit((unsigned char)pair[0]) && isxdigit((unsigned char)pair[1])) {
      REQUIRE((unsigned char)data[i] == strtoul(pair, NULL, 16));
    } else {
      first_faulty = resource;
    }
  }
  free(data);
}

static void check_resources(MlirContext context, const Scan* scan) {
  if (scan->resources.count == 0) return;
  next_to_fill = scan->resources.items + scan->resources.count;
  first_faulty = NULL;
  const HexResource* faulty = decode_resources(context, scan);
  REQUIRE(faulty == first_faulty && next_to_fill == scan->resources.items);
}

static void check_repair(MlirStringRef source, const Scan* scan) {
  enum { MOST_GROWTH = 16, ENDING = 64 };
  Repair repair = {0};
  Text text = repair_text(source, scan, &repair);
  REQUIRE(text.length <= (MOST_GROWTH * source.length) + ENDING);
  REQUIRE(text.data || repair.shifts.count == 0);
  if (text.data) check_places(source, scan, &text, &repair);
  free(text.data);
  free(repair.shifts.items);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Text text = expanded(data, size);
  char* bytes = copy_of(text.data, text.length, 1);
  MlirStringRef source = mlirStringRefCreate(bytes, text.length);
  MlirContext context = current_context();
  Scan scan = scan_text(context, source);
  check_spans(source, &scan);
  if (scan.problem || *scan.open) {
    REQUIRE(scan.last_token.data >= bytes &&
            end_of(scan.last_token) <= end_of(source));
  }
  if (!scan.problem) {
    check_repair(source, &scan);
    check_resources(context, &scan);
  }
  free(scan.spans.items);
  free(scan.resources.items);
  free(bytes);
  free(text.data);
  return 0;
}
