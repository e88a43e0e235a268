#include "run/json.h"

void json_print_text(FILE* stream, const char* key, const char* text) {
  fprintf(stream, ", \"%s\": \"", key);
  for (; *text; text++) {
    unsigned char byte = (unsigned char)*text;
    if (byte < ' ' || byte == '"' || byte == '\\') {
      fprintf(stream, "\\u%04x", byte);
    } else {
      fputc(byte, stream);
    }
  }
  fputc('"', stream);
}
