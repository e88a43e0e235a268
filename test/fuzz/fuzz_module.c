// A module is refused as a bad one, or everything that reflection and tc-dump
// read lies inside it and prints as text. None of its code is loaded.
#include <locale.h>

#include "core/module.h"
#include "dump/dump.h"
#include "fuzz/fuzzer.h"

// Makes the size and the checksums right, so that mutations reach what follows.
static void seal(char* bytes, size_t size) {
  if (size < sizeof(tc_file_header)) return;
  tc_file_header* header = (tc_file_header*)bytes;
  tc_file_section* sections = (tc_file_section*)(header + 1);
  header->file_size = size;
  size_t end = sizeof *header + (header->section_count * sizeof *sections);
  if (end > size) return;
  for (tc_file_section* each = sections; (char*)each < bytes + end; each++) {
    if (each->offset > size || each->size > size - each->offset) continue;
    each->checksum = tc_file_checksum(bytes + each->offset, each->size);
  }
  size_t start = offsetof(tc_file_header, version);
  header->checksum = tc_file_checksum(bytes + start, end - start);
}

// On the heap, where ASan sees more than in a mapping.
static bool is_valid(const char* bytes, size_t size) {
  tc_module module = {.bytes = bytes, .size = size};
  tc_status status = tc_module_validate(&module);
  bool valid = !status;
  REQUIRE(valid || tc_status_get_code(status) == TC_STATUS_BAD_MODULE);
  tc_status_free(status);
  return valid;
}

static void check_types(const tc_tensor_type* types, size_t count) {
  for (size_t i = 0; i < count; i++) {
    tc_tensor_type type = tc_tensor_type_at_its_emptiest(&types[i]);
    REQUIRE(tc_tensor_type_bytes(&type) >= 0);
  }
}

static void check_reflection(const tc_module* module) {
  for (size_t i = 0; i < tc_module_function_count(module); i++) {
    const tc_function* function = tc_module_function(module, i);
    const tc_function* found = NULL;
    REQUIRE_OK(tc_module_find_function(module, function->name, &found));
    check_types(function->arguments, function->argument_count);
    check_types(function->results, function->result_count);
    for (size_t j = 0; j < function->updated_count; j++) {
      REQUIRE(function->updated_arguments[j] < function->argument_count);
    }
  }
  for (size_t i = 0; i < module->section_count; i++) {
    const tc_file_section* section = tc_module_section(module, i);
    REQUIRE(section->size <= module->size &&
            section->offset <= module->size - section->size);
  }
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_WEIGHTS);
       i++) {
    const tc_file_weight* weight =
        tc_module_record(module, TC_SECTION_WEIGHTS, i);
    REQUIRE(weight->offset == TC_FILE_OUTSIDE ||
            (size_t)(tc_module_weight_bytes(module, weight) - module->bytes) +
                    weight->size <=
                module->size);
  }
}

// The caller frees.
static char* printed_by(void (*dump)(const tc_module*),
                        const tc_module* module) {
  char* text = NULL;
  size_t size = 0;
  FILE* real = stdout;
  stdout = open_memstream(&text, &size);
  dump(module);
  fclose(stdout);
  stdout = real;
  for (size_t i = 0; i < size; i++) {
    if ((unsigned char)text[i] < ' ') REQUIRE(text[i] == '\n');
  }
  return text;
}

// No name ends its label early, or is anything but UTF-8.
static void check_graph(const char* text) {
  bool in_label = false;
  for (const char* at = text; *at; at++) {
    in_label ^= *at == '"';
    if (*at == '\n' || *at == '\\') REQUIRE(in_label == (*at == '\\'));
    at += *at == '\\';
  }
  REQUIRE(mbstowcs(NULL, text, 0) != (size_t)-1);
}

static void check_open_module(const char* bytes, size_t size) {
  tc_module* module = NULL;
  REQUIRE_OK(tc_module_from_bytes(bytes, size, NULL, &module));
  const char* mapped = module->bytes;
  module->bytes = bytes;
  check_reflection(module);
  free(printed_by(dump_listing, module));
  char* graph = printed_by(dump_dot, module);
  check_graph(graph);
  free(graph);
  module->bytes = mapped;
  tc_module_free(module);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  if (MB_CUR_MAX == 1) REQUIRE(setlocale(LC_CTYPE, "C.UTF-8"));
  char* bytes = copy_of(data, size, 0);
  if (!is_valid(bytes, size)) seal(bytes, size);
  if (is_valid(bytes, size)) check_open_module(bytes, size);
  free(bytes);
  return 0;
}
