#include "common/utf8.h"

#include <stdint.h>

// 0 where it is malformed.
static size_t character_length(const unsigned char* bytes) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  if (bytes[0] < 0x80) return 1;
  if (bytes[0] < 0xc0 || bytes[0] >= 0xf8) return 0;
  size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
  uint32_t code = bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if (bytes[i] >> 6 != 2) return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  if (code >= 0xd800 && code <= 0xdfff) return 0;
  return code >= least[length] && code <= 0x10ffff ? length : 0;
}

const char* tc_print_character(FILE* stream, const char* text) {
  size_t length = character_length((const unsigned char*)text);
  if (length == 0) {
    fputs("\xef\xbf\xbd", stream);
    return text + 1;
  }
  fwrite(text, 1, length, stream);
  return text + length;
}
