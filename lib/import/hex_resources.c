#include "import/hex_resources.h"

#include "bridge/ir.h"
#include "bridge/passes.h"

typedef struct {
  MlirStringRef digits;
  unsigned char* bytes;
  bool is_hex;
} Decoding;

// These two have no branch, so that the loop is vectorized.
static unsigned char is_not_hex(unsigned char c) {
  return ((unsigned char)(c - '0') > 9) &
         ((unsigned char)((c | ' ') - 'a') > 5);
}

static unsigned char digit_value(unsigned char c) {
  return (c & 15) + (c > '9' ? 9 : 0);
}

static void decode(size_t index, void* all) {
  Decoding* decoding = (Decoding*)all + index;
  const unsigned char* digits = (const unsigned char*)decoding->digits.data;
  size_t size = decoding->digits.length / 2;
  unsigned char* bytes = NEW(unsigned char, size);
  unsigned char faults = 0;
  for (size_t i = 0; i < size; i++) {
    unsigned char high = digits[2 * i];
    unsigned char low = digits[2 * i + 1];
    faults |= is_not_hex(high) | is_not_hex(low);
    bytes[i] = digit_value(high) << 4 | digit_value(low);
  }
  decoding->bytes = bytes;
  decoding->is_hex = !faults;
}

const HexResource* decode_resources(MlirContext context, const Scan* scan) {
  const HexResource* resources = scan->resources.items;
  int count = scan->resources.count;
  Decoding* all = NEW(Decoding, count);
  for (int i = 0; i < count; i++) all[i].digits = resources[i].digits;
  bridge_parallel_for(context, count, decode, all);
  const HexResource* faulty = NULL;
  // As in the parser, the last of a name wins.
  for (int i = count - 1; i >= 0; i--) {
    if (!all[i].is_hex) faulty = &resources[i];
    bridge_fill_resource(context, resources[i].name, (char*)all[i].bytes,
                         all[i].digits.length / 2);
  }
  free(all);
  return faulty;
}
