#include "run/json.h"

#include "common/utf8.h"

void json_print_text(FILE* stream, const char* key, const char* text) {
  fprintf(stream, ", \"%s\": \"", key);
  while (*text) {
    unsigned char byte = (unsigned char)*text;
    if (byte < ' ' || byte == '"' || byte == '\\') {
      fprintf(stream, "\\u%04x", byte);
      text++;
    } else {
      text = tc_print_character(stream, text);
    }
  }
  fputc('"', stream);
}
