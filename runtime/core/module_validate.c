// Checks a file against module_format.h, so that no other code has to.
#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

#include "core/failure.h"
#include "core/module.h"

enum { SECTION_ALIGNMENT = 8, MAX_SECTIONS = 1 << 20 };

static bool range_fits(uint64_t first, uint64_t count, uint64_t limit) {
  return first <= limit && count <= limit - first;
}

static bool has_record(const tc_module* module, tc_section_kind kind,
                       uint32_t index) {
  return index < tc_module_record_count(module, kind);
}

static bool has_string(const tc_module* module, tc_file_string offset) {
  return tc_module_string(module, offset) != NULL;
}

static bool has_code(const tc_module* module, uint32_t index) {
  const tc_file_section* section = tc_module_section(module, index);
  return section && section->kind == TC_SECTION_CODE && section->size > 0;
}

static bool ends_in_nul(const tc_module* module,
                        const tc_file_section* section) {
  return module->bytes[section->offset + section->size - 1] == '\0';
}

static bool tensor_is_valid(const tc_module* module, const void* record) {
  const tc_file_header* header = (const tc_file_header*)module->bytes;
  tc_tensor_type type = tc_tensor_type_from_record(record);
  if (header->version >= TC_FILE_DYNAMIC_VERSION) {
    type = tc_tensor_type_at_its_emptiest(&type);
  }
  return tc_tensor_type_bytes(&type) >= 0;
}

static bool function_is_valid(const tc_module* module, const void* record) {
  const tc_file_function* function = record;
  return has_string(module, function->name) &&
         range_fits(function->first_tensor,
                    (uint64_t)function->argument_count + function->result_count,
                    tc_module_record_count(module, TC_SECTION_TENSORS));
}

static uint64_t update_order(const tc_file_update* update) {
  return ((uint64_t)update->function << 32) | update->argument;
}

static bool update_is_valid(const tc_module* module, const void* record) {
  const tc_file_update* update = record;
  const tc_file_function* function =
      tc_module_record(module, TC_SECTION_FUNCTIONS, update->function);
  size_t step = module->section_of_kind[TC_SECTION_UPDATES].record_size;
  bool is_in_order =
      record == tc_module_record(module, TC_SECTION_UPDATES, 0) ||
      update_order((const void*)((const char*)record - step)) <
          update_order(update);
  return function && update->argument < function->argument_count && is_in_order;
}

static bool target_is_valid(const tc_module* module, const void* record) {
  const tc_file_target* target = record;
  return has_string(module, target->name) && has_string(module, target->arch) &&
         has_string(module, target->host_arch) &&
         has_string(module, target->host_features) &&
         has_code(module, target->host_code) &&
         range_fits(target->first_kernel, target->kernel_count,
                    tc_module_record_count(module, TC_SECTION_KERNELS));
}

static bool kernel_is_valid(const tc_module* module, const void* record) {
  const tc_file_kernel* kernel = record;
  uint32_t portable = kernel->portable_code;
  return has_string(module, kernel->name) &&
         has_string(module, kernel->config) &&
         has_string(module, kernel->location) &&
         has_code(module, kernel->code) &&
         kernel->cluster_size <= TC_FILE_MAX_CLUSTER &&
         kernel->scratch_bytes <= UINT64_C(1) << 48 &&
         (portable == TC_FILE_NO_SECTION ||
          (has_code(module, portable) &&
           ends_in_nul(module, &module->sections[portable])));
}

static bool tensor_map_is_valid(const tc_module* module, const void* record) {
  const tc_file_tensor_map* map = record;
  const tc_file_kernel* kernel =
      tc_module_record(module, TC_SECTION_KERNELS, map->kernel);
  const char* first = tc_module_record(module, TC_SECTION_TENSOR_MAPS, 0);
  size_t index = (size_t)((const char*)record - first) /
                 module->section_of_kind[TC_SECTION_TENSOR_MAPS].record_size;
  // Before the first record, these indices wrap past the table's end.
  const tc_file_tensor_map* previous =
      tc_module_record(module, TC_SECTION_TENSOR_MAPS, index - 1);
  const tc_file_tensor_map* long_before = tc_module_record(
      module, TC_SECTION_TENSOR_MAPS, index - TC_FILE_MAX_MAPS);
  return kernel && map->argument < kernel->argument_count &&
         !tc_file_map_fault(map) &&
         (!previous || previous->kernel <= map->kernel) &&
         (!long_before || long_before->kernel < map->kernel);
}

static bool has_size(const tc_module* module, uint32_t tensor, uint64_t size) {
  if (!has_record(module, TC_SECTION_TENSORS, tensor)) return false;
  tc_tensor_type type = tc_tensor_type_from_record(
      tc_module_record(module, TC_SECTION_TENSORS, tensor));
  return size <= INT64_MAX && (int64_t)size == tc_tensor_type_bytes(&type);
}

static bool parameter_is_valid(const tc_module* module, const void* record) {
  const tc_file_parameter* parameter = record;
  const tc_file_weight* weight =
      tc_module_record(module, TC_SECTION_WEIGHTS, parameter->weight);
  return weight && weight->offset == TC_FILE_OUTSIDE &&
         has_size(module, parameter->tensor, weight->size) &&
         has_string(module, parameter->scope) &&
         has_string(module, parameter->key);
}

static bool weight_is_valid(const tc_module* module, const void* record) {
  const tc_file_header* header = (const tc_file_header*)module->bytes;
  const tc_file_weight* weight = record;
  if (!has_string(module, weight->name) ||
      !has_size(module, weight->tensor, weight->size)) {
    return false;
  }
  if (weight->offset == TC_FILE_OUTSIDE) {
    return header->version >= TC_FILE_PARAMETER_VERSION;
  }
  return weight->offset % TC_FILE_WEIGHT_ALIGNMENT == 0 &&
         range_fits(weight->offset, weight->size,
                    module->section_of_kind[TC_SECTION_WEIGHT_DATA].size);
}

static bool has_graph(const tc_module* module, uint32_t target,
                      uint32_t function) {
  return has_record(module, TC_SECTION_TARGETS, target) &&
         (function == TC_FILE_PREPARE ||
          has_record(module, TC_SECTION_FUNCTIONS, function));
}

static bool launch_is_valid(const tc_module* module, const void* record) {
  const tc_file_launch* launch = record;
  return has_graph(module, launch->target, launch->function) &&
         has_record(module, TC_SECTION_KERNELS, launch->kernel);
}

static bool has_node(const tc_module* module, const tc_file_edge* edge,
                     uint32_t kind, uint32_t index) {
  const tc_file_function* function =
      tc_module_record(module, TC_SECTION_FUNCTIONS, edge->function);
  switch (kind) {
    case TC_NODE_ARGUMENT:
      return function && index < function->argument_count;
    case TC_NODE_RESULT:
      return function && index < function->result_count;
    case TC_NODE_WEIGHT:
      return has_record(module, TC_SECTION_WEIGHTS, index);
    case TC_NODE_LAUNCH:
      return has_record(module, TC_SECTION_LAUNCHES, index);
    default:
      return false;
  }
}

static bool edge_is_valid(const tc_module* module, const void* record) {
  const tc_file_edge* edge = record;
  return has_graph(module, edge->target, edge->function) &&
         has_node(module, edge, edge->from_kind, edge->from_index) &&
         has_node(module, edge, edge->to_kind, edge->to_index) &&
         has_record(module, TC_SECTION_TENSORS, edge->tensor);
}

static bool has_extents(const tc_module* module, uint32_t kernel,
                        const tc_file_extent* extents, uint32_t count) {
  const tc_file_kernel* record =
      tc_module_record(module, TC_SECTION_KERNELS, kernel);
  for (uint32_t i = 0; record && i < count; i++) {
    if (~extents[i] >= (int64_t)record->argument_count) return false;
  }
  return record != NULL;
}

static bool operand_is_valid(const tc_module* module, const void* record) {
  const tc_file_operand* operand = record;
  const tc_element_info* element = tc_element_type_info(operand->element_type);
  bool fits_word = element && element->bits <= 64 && operand->rank == 0;
  return element && operand->role >= TC_OPERAND_INPUT &&
         operand->role <= TC_OPERAND_OUTPUT &&
         (operand->role != TC_OPERAND_SCALAR || fits_word) &&
         operand->rank <= TC_COUNT(operand->dims) &&
         has_extents(module, operand->kernel, operand->dims, operand->rank);
}

static bool work_is_valid(const tc_module* module, const void* record) {
  const tc_file_work* work = record;
  return work->factor_count <= TC_COUNT(work->factors) &&
         has_extents(module, work->kernel, work->factors, work->factor_count);
}

static bool site_is_valid(const tc_module* module, const void* record) {
  const tc_file_site* site = record;
  return has_string(module, site->location);
}

typedef struct {
  const char* name;
  size_t record_size;
  size_t record_alignment;
  bool (*record_is_valid)(const tc_module* module, const void* record);
} section_rules;

#define RECORDS_OF(name) \
  {#name, sizeof(tc_file_##name), alignof(tc_file_##name), name##_is_valid}
static const section_rules rules_of_kind[TC_SECTION_KIND_END] = {
    [TC_SECTION_STRINGS] = {"string", 1, 1, NULL},
    [TC_SECTION_TENSORS] = RECORDS_OF(tensor),
    [TC_SECTION_FUNCTIONS] = RECORDS_OF(function),
    [TC_SECTION_TARGETS] = RECORDS_OF(target),
    [TC_SECTION_KERNELS] = RECORDS_OF(kernel),
    [TC_SECTION_WEIGHTS] = RECORDS_OF(weight),
    [TC_SECTION_LAUNCHES] = RECORDS_OF(launch),
    [TC_SECTION_EDGES] = RECORDS_OF(edge),
    [TC_SECTION_CODE] = {"code", 1, 1, NULL},
    [TC_SECTION_WEIGHT_DATA] = {"weight data", 1, 1, NULL},
    [TC_SECTION_UPDATES] = RECORDS_OF(update),
    [TC_SECTION_PARAMETERS] = RECORDS_OF(parameter),
    [TC_SECTION_TENSOR_MAPS] = RECORDS_OF(tensor_map),
    [TC_SECTION_OPERANDS] = RECORDS_OF(operand),
    [TC_SECTION_WORK] = RECORDS_OF(work),
    [TC_SECTION_SITES] = RECORDS_OF(site),
};

static uint64_t alignment_of(const tc_file_section* section) {
  return section->kind == TC_SECTION_WEIGHT_DATA ? TC_FILE_PAGE_SIZE
                                                 : SECTION_ALIGNMENT;
}

// What is wrong with a section of a known kind, or NULL.
static const char* section_fault(const tc_module* module,
                                 const tc_file_section* section) {
  const section_rules* rules = &rules_of_kind[section->kind];
  bool is_weight_data = section->kind == TC_SECTION_WEIGHT_DATA;
  if (module->section_of_kind[section->kind].kind) return "appears twice";
  if (section->size == 0) return NULL;
  if (section->offset % alignment_of(section)) return "is misaligned";
  if (section->record_size < rules->record_size ||
      section->record_size % rules->record_alignment ||
      section->size % section->record_size) {
    return "has a wrong record size";
  }
  if (!is_weight_data &&
      section->checksum !=
          tc_file_checksum(module->bytes + section->offset, section->size)) {
    return "fails its checksum";
  }
  if (section->kind == TC_SECTION_STRINGS && !ends_in_nul(module, section)) {
    return "is not terminated";
  }
  return NULL;
}

// No checksum covers the bytes that align a section after the one before it.
static bool padding_is_zero(const tc_module* module, uint64_t previous_end,
                            const tc_file_section* section) {
  uint64_t size = section->offset - previous_end;
  if (size >= alignment_of(section)) return true;
  char bits = 0;
  for (uint64_t i = 0; i < size; i++) bits |= module->bytes[previous_end + i];
  return bits == 0;
}

// Sections of every kind. Their total bounds the work of checking them.
static tc_status validate_layout(const tc_module* module) {
  uint64_t end = sizeof(tc_file_header) +
                 (module->section_count * sizeof(tc_file_section));
  uint64_t unused = module->size - end;
  for (size_t i = 0; i < module->section_count; i++) {
    const tc_file_section* section = &module->sections[i];
    const char* fault = NULL;
    if (!range_fits(section->offset, section->size, module->size)) {
      fault = "lies outside the file";
    } else if (section->size > unused) {
      fault = "overlaps another";
    } else if (!padding_is_zero(module, end, section)) {
      fault = "follows padding that is not zero";
    }
    if (fault) {
      return tc_fail(TC_STATUS_BAD_MODULE, "damaged module: section %zu %s", i,
                     fault);
    }
    unused -= section->size;
    end = section->offset + section->size;
  }
  return NULL;
}

static tc_status validate_sections(tc_module* module) {
  for (size_t i = 0; i < module->section_count; i++) {
    const tc_file_section* section = &module->sections[i];
    if (section->kind == 0 || section->kind >= TC_SECTION_KIND_END) continue;
    const char* fault = section_fault(module, section);
    if (fault) {
      return tc_fail(TC_STATUS_BAD_MODULE, "damaged module: a %s section %s",
                     rules_of_kind[section->kind].name, fault);
    }
    if (section->kind != TC_SECTION_CODE) {
      module->section_of_kind[section->kind] = *section;
    }
  }
  return NULL;
}

static tc_status validate_records(const tc_module* module) {
  for (tc_section_kind kind = TC_SECTION_TENSORS; kind <= TC_SECTION_SITES;
       kind++) {
    const section_rules* rules = &rules_of_kind[kind];
    for (size_t i = 0; i < tc_module_record_count(module, kind); i++) {
      if (!rules->record_is_valid(module, tc_module_record(module, kind, i))) {
        return tc_fail(TC_STATUS_BAD_MODULE,
                       "damaged module: %s %zu has a field out of range",
                       rules->name, i);
      }
    }
  }
  return NULL;
}

static tc_status validate_magic(const tc_module* module) {
  size_t length = sizeof TC_FILE_MAGIC - 1;
  if (module->size < length) length = module->size;
  if (!memcmp(module->bytes, TC_FILE_MAGIC, length)) return NULL;
  static const char lfs[] = "version https://git-lfs";
  if (module->size >= sizeof lfs &&
      !memcmp(module->bytes, lfs, sizeof lfs - 1)) {
    return tc_fail(
        TC_STATUS_BAD_MODULE,
        "not a tc module: it is a Git LFS pointer; run git lfs pull");
  }
  // The magic's line ends are there to show this.
  if (memmem(module->bytes, length, "TCM", 3)) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "damaged module: it seems to have been copied as text");
  }
  return tc_fail(TC_STATUS_BAD_MODULE,
                 "not a tc module; tc-compile makes one from MLIR");
}

static tc_status validate_header(tc_module* module) {
  const tc_file_header* header = (const tc_file_header*)module->bytes;
  if (module->size < sizeof *header) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "truncated module: expected at least %zu bytes, got %zu",
                   sizeof *header, module->size);
  }
  if (header->version < TC_FILE_VERSION ||
      header->version > TC_FILE_LAUNCH_VERSION) {
    return tc_fail(
        TC_STATUS_BAD_MODULE,
        "the module has format version %" PRIu32 ", and tc " TC_VERSION
        " reads versions %d to %d; upgrade tc or compile the module again",
        header->version, TC_FILE_VERSION, TC_FILE_LAUNCH_VERSION);
  }
  if (header->file_size != module->size) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "%s module: expected %" PRIu64 " bytes, got %zu",
                   module->size < header->file_size ? "truncated" : "damaged",
                   header->file_size, module->size);
  }
  if (header->section_count > MAX_SECTIONS) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "damaged module: it has %" PRIu32
                   " sections, and the limit is %d",
                   header->section_count, MAX_SECTIONS);
  }
  size_t start = offsetof(tc_file_header, version);
  size_t end =
      sizeof *header + (header->section_count * sizeof(tc_file_section));
  if (end > module->size ||
      header->checksum !=
          tc_file_checksum(module->bytes + start, end - start)) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "damaged module: the header fails its checksum");
  }
  module->sections = (const tc_file_section*)(header + 1);
  module->section_count = header->section_count;
  return NULL;
}

tc_status tc_module_validate(tc_module* module) {
  TC_TRY(validate_magic(module));
  TC_TRY(validate_header(module));
  TC_TRY(validate_layout(module));
  TC_TRY(validate_sections(module));
  return validate_records(module);
}
