// A module is refused as a bad one, or everything that reflection and tc-dump
// read lies inside it and prints as text. None of its code is loaded.
#include <locale.h>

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

// NULL where it is refused. It stays on the heap, where ASan sees more than in
// a mapping.
static tc_module* open_module(const char* bytes, size_t size) {
  tc_module_options options = {.size = sizeof options, .borrows_bytes = true};
  tc_module* module = NULL;
  tc_status status = tc_module_from_bytes(bytes, size, &options, &module);
  REQUIRE(tc_status_get_code(status) ==
          (module ? TC_STATUS_OK : TC_STATUS_BAD_MODULE));
  tc_status_free(status);
  return module;
}

static void check_types(const tc_tensor_type* types, size_t count) {
  for (size_t i = 0; i < count; i++) {
    tc_tensor_type type = types[i];
    for (int axis = 0; axis < TC_MAX_RANK; axis++) {
      type.dims[axis] += type.dims[axis] == TC_DYNAMIC;
    }
    REQUIRE(tc_tensor_type_bytes(&type) >= 0);
  }
}

static void check_reflection(const tc_module* module, size_t size) {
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
  for (size_t i = 0; i < tc_module_target_count(module); i++) {
    REQUIRE(strlen(tc_module_target(module, i)->name) < size);
  }
  for (size_t i = 0; i < tc_module_parameter_count(module); i++) {
    const tc_parameter_info* parameter = tc_module_parameter(module, i);
    REQUIRE(strlen(parameter->scope) < size && strlen(parameter->key) < size);
    REQUIRE(tc_tensor_type_bytes(parameter->type) >= 0);
  }
}

static void check_extents(const tc_module* module, size_t size) {
  uint64_t weight_bytes = 0;
  for (size_t i = 0; tc_module_section(module, i); i++) {
    const tc_file_section* section = tc_module_section(module, i);
    REQUIRE(section->size <= size && section->offset <= size - section->size);
    if (section->kind == TC_SECTION_WEIGHT_DATA) weight_bytes = section->size;
  }
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_WEIGHTS);
       i++) {
    const tc_file_weight* weight =
        tc_module_record(module, TC_SECTION_WEIGHTS, i);
    REQUIRE(weight->offset == TC_FILE_OUTSIDE ||
            (weight->size <= weight_bytes &&
             weight->offset <= weight_bytes - weight->size));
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

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (MB_CUR_MAX == 1) REQUIRE(setlocale(LC_CTYPE, "C.UTF-8"));
  char* bytes = copy_of(data, size, 0);
  tc_module* module = open_module(bytes, size);
  if (!module) {
    seal(bytes, size);
    module = open_module(bytes, size);
  }
  if (module) {
    check_reflection(module, size);
    check_extents(module, size);
    free(printed_by(dump_listing, module));
    char* graph = printed_by(dump_dot, module);
    check_graph(graph);
    free(graph);
  }
  tc_module_free(module);
  free(bytes);
  return 0;
}
