#include "tune/config.h"

#include <stdlib.h>
#include <string.h>

// Files that users keep depend on it.
enum { SPEC_VERSION = 1 };

static const char* skip_braces(const char* at) {
  int depth = 0;
  do {
    depth += (*at == '{') - (*at == '}');
    at++;
  } while (*at && depth > 0);
  return at;
}

config config_parse(const char* text) {
  config parsed = {0};
  for (const char* equals; (equals = strchr(text, '=')) != NULL;) {
    const char* value = equals + 1;
    const char* end =
        *value == '{' ? skip_braces(value) : value + strcspn(value, " ");
    if (*value != '{') {
      setting each = {0};
      snprintf(each.key, MAX_WORD, "%.*s", (int)(equals - text), text);
      snprintf(each.value, MAX_WORD, "%.*s", (int)(end - value), value);
      config_set(&parsed, &each);
    }
    text = end + strspn(end, " ");
  }
  return parsed;
}

void config_set(config* into, const setting* given) {
  size_t at = 0;
  while (at < into->count && strcmp(into->settings[at].key, given->key) != 0) {
    at++;
  }
  if (at == MAX_SETTINGS) return;
  into->settings[at] = *given;
  if (at == into->count) into->count++;
}

static bool has_setting(const config* within, const setting* wanted) {
  for (size_t i = 0; i < within->count; i++) {
    if (!strcmp(within->settings[i].key, wanted->key)) {
      return !strcmp(within->settings[i].value, wanted->value);
    }
  }
  return false;
}

void config_filter(config* into, const config* other, bool keep_shared) {
  size_t kept = 0;
  for (size_t i = 0; i < into->count; i++) {
    if (has_setting(other, &into->settings[i]) == keep_shared) {
      into->settings[kept++] = into->settings[i];
    }
  }
  into->count = kept;
}

bool config_equal(const config* x, const config* y) {
  bool equal = x->count == y->count;
  for (size_t i = 0; equal && i < x->count; i++) {
    equal = has_setting(y, &x->settings[i]);
  }
  return equal;
}

void config_print(const config* shown, FILE* stream) {
  for (size_t i = 0; i < shown->count; i++) {
    fprintf(stream, "%s%s=%s", i ? " " : "", shown->settings[i].key,
            shown->settings[i].value);
  }
}

static bool is_number(const char* text) {
  return *text && !text[strspn(text, "0123456789")];
}

// A module spells a switch as 0 or 1, so a 1 may be a switch or a size.
size_t setting_neighbours(const setting* from, setting out[MAX_NEIGHBOURS]) {
  enum { LARGEST_COUNT = 8 };
  if (!is_number(from->value)) return 0;
  long long old = strtoll(from->value, NULL, 10);
  bool is_count = old > 1 && old <= LARGEST_COUNT;
  const long long values[MAX_NEIGHBOURS] = {
      old / 2,
      old ? 2 * old : 1,
      is_count ? old + 1 : old / 4 * 3,
      is_count ? old - 1 : old / 2 * 3,
      old / 4,
      4 * old,
  };
  size_t count = 0;
  for (size_t i = 0; i < MAX_NEIGHBOURS; i++) {
    bool is_new = values[i] != old && (values[i] > 0 || old == 1);
    for (size_t j = 0; j < i; j++) is_new &= values[j] != values[i];
    if (!is_new) continue;
    out[count] = *from;
    snprintf(out[count++].value, MAX_WORD, "%lld", values[i]);
  }
  return count;
}

static void print_quoted(const char* text, FILE* stream) {
  fputc('"', stream);
  for (; *text; text++) {
    unsigned char byte = (unsigned char)*text;
    bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    fprintf(stream, is_plain ? "%c" : "\\%02X", byte);
  }
  fputc('"', stream);
}

static void print_pin(const char* target, const kernel_pin* pin, FILE* stream) {
  if (pin->ratio > 0) {
    fprintf(stream, "    // %.2f of the time of the cost model's config\n",
            pin->ratio);
  }
  fputs("    transform.tc.pin_kernel ", stream);
  print_quoted(pin->label, stream);
  fputs(" for ", stream);
  print_quoted(target, stream);
  fputs(" {", stream);
  for (size_t i = 0; i < pin->pinned.count; i++) {
    const setting* each = &pin->pinned.settings[i];
    fprintf(stream, "%s%s = ", i ? ", " : "", each->key);
    if (is_number(each->value)) {
      fputs(each->value, stream);
    } else {
      print_quoted(each->value, stream);
    }
  }
  fputs("}\n", stream);
}

char* spec_text(const char* target, const kernel_pin* pins, size_t count) {
  char* text = NULL;
  size_t size = 0;
  FILE* stream = open_memstream(&text, &size);
  if (!stream) return NULL;
  fprintf(stream,
          "// Written by tc-tune. Compile with --transform-spec.\n"
          "module attributes {transform.with_named_sequence, "
          "tc.spec_version = %d} {\n"
          "  transform.named_sequence @__transform_main(%%program: "
          "!transform.any_op) {\n",
          SPEC_VERSION);
  for (size_t i = 0; i < count; i++) {
    if (pins[i].pinned.count > 0) print_pin(target, &pins[i], stream);
  }
  fputs("    transform.yield\n  }\n}\n", stream);
  if (fclose(stream) == 0) return text;
  free(text);
  return NULL;
}
