#include "link/file_writer.h"

#include "bridge/ir.h"
#include "core/mapped_file.h"
#include "ir/parameters.h"
#include "link/parameters.h"

enum { TABLE_COUNT = TC_SECTION_CODE - 1, SECTION_ALIGNMENT = 8 };

static const uint32_t record_sizes[] = {
    [TC_SECTION_STRINGS] = 1,
    [TC_SECTION_TENSORS] = sizeof(tc_file_tensor),
    [TC_SECTION_FUNCTIONS] = sizeof(tc_file_function),
    [TC_SECTION_TARGETS] = sizeof(tc_file_target),
    [TC_SECTION_KERNELS] = sizeof(tc_file_kernel),
    [TC_SECTION_WEIGHTS] = sizeof(tc_file_weight),
    [TC_SECTION_LAUNCHES] = sizeof(tc_file_launch),
    [TC_SECTION_EDGES] = sizeof(tc_file_edge),
    [TC_SECTION_CODE] = 1,
    [TC_SECTION_UPDATES] = sizeof(tc_file_update),
    [TC_SECTION_PARAMETERS] = sizeof(tc_file_parameter),
    [TC_SECTION_TENSOR_MAPS] = sizeof(tc_file_tensor_map),
    [TC_SECTION_OPERANDS] = sizeof(tc_file_operand),
    [TC_SECTION_WORK] = sizeof(tc_file_work),
    [TC_SECTION_SITES] = sizeof(tc_file_site)};

void free_file_writer(FileWriter* writer) {
  for (int i = 0; i < COUNT_OF(writer->tables); i++)
    free(writer->tables[i].data);
  free(writer->code.items);
  free(writer->weights.items);
  map_free(&writer->tensor_number);
}

uint32_t record_count(const FileWriter* writer, tc_section_kind kind) {
  return (uint32_t)(writer->tables[kind].length / record_sizes[kind]);
}

uint32_t add_record(FileWriter* writer, tc_section_kind kind,
                    const void* record) {
  append_bytes(&writer->tables[kind], record, record_sizes[kind]);
  return record_count(writer, kind) - 1;
}

tc_file_string add_string(FileWriter* writer, MlirStringRef text) {
  Text* strings = &writer->tables[TC_SECTION_STRINGS];
  if (strings->length == 0) append_bytes(strings, "", 1);
  if (text.length == 0) return 0;
  tc_file_string offset = (tc_file_string)strings->length;
  append_bytes(strings, text.data, text.length);
  append_bytes(strings, "", 1);
  return offset;
}

static tc_element_type as_unsigned(tc_element_type type) {
  if (type == TC_I2) return TC_U2;
  return type >= TC_I4 && type <= TC_I64 ? type + (TC_U4 - TC_I4) : type;
}

tc_file_tensor tensor_record(Type type, bool is_unsigned) {
  Shape shape = shape_of(type);
  tc_element_type element = buffer_element_type(type);
  tc_file_tensor tensor = {is_unsigned ? as_unsigned(element) : element,
                           (uint32_t)min64(shape.rank, TC_MAX_RANK),
                           {0}};
  // Only tensors inside a function have more dimensions, and those merge.
  for (int i = 0; i < shape.rank; i++) {
    int64_t* extent = &tensor.dims[min64(i, TC_MAX_RANK - 1)];
    if (shape.dims[i] < 0 || *extent == TC_DYNAMIC) {
      *extent = TC_DYNAMIC;

    } else {
      *extent = shape.dims[i] * (i < TC_MAX_RANK ? 1 : *extent);
    }
  }
  return tensor;
}

uint32_t add_tensor(FileWriter* writer, Type type, bool is_unsigned) {
  tc_file_tensor tensor = tensor_record(type, is_unsigned);
  writer->has_dynamic_extents |= !is_static(type);
  return add_record(writer, TC_SECTION_TENSORS, &tensor);
}

uint32_t shared_tensor(FileWriter* writer, Type type) {
  MapItem* number = map_insert(&writer->tensor_number, type.ptr);
  if (number->number == 0) number->number = add_tensor(writer, type, false) + 1;
  return (uint32_t)number->number - 1;
}

uint32_t add_code(FileWriter* writer, const char* bytes, size_t size) {
  PUSH(writer->code, mlirStringRefCreate(bytes, size));
  return TABLE_COUNT + writer->code.count - 1;
}

static tc_file_string add_weight_name(FileWriter* writer, Attr elements) {
  Parameter parameter;
  if (!match_parameter(elements, &parameter)) {
    return mlirAttributeIsADenseResourceElements(elements)
               ? add_string(writer, bridge_resource_name(elements))
               : 0;
  }
  if (parameter.is_elided) return 0;
  char* name = format_string("%s%s%s", parameter.scope,
                             *parameter.scope ? "::" : "", parameter.key);
  tc_file_string added = add_string(writer, string_ref(name));
  free(name);
  return added;
}

// For the weight that is added next.
static void add_parameter(FileWriter* writer, const Parameter* parameter) {
  tc_file_parameter record = {
      .weight = record_count(writer, TC_SECTION_WEIGHTS),
      .tensor = add_tensor(writer, parameter->type,
                           has_unsigned_elements(parameter->type)),
      .is_elided = parameter->is_elided};
  if (!parameter->is_elided) {
    record.scope = add_string(writer, string_ref(parameter->scope));
    record.key = add_string(writer, string_ref(parameter->key));
  }
  add_record(writer, TC_SECTION_PARAMETERS, &record);
}

uint32_t add_weight(FileWriter* writer, Attr elements) {
  Type type = mlirAttributeGetType(elements);
  tc_file_weight weight = {.name = add_weight_name(writer, elements),
                           .tensor = shared_tensor(writer, type),
                           .offset = TC_FILE_OUTSIDE,
                           .size = byte_size(type)};
  Parameter parameter;
  if (match_parameter(elements, &parameter) &&
      !resource_bytes(writer->parameters, elements)) {
    add_parameter(writer, &parameter);
  } else {
    weight.offset =
        round_up((int64_t)writer->weight_bytes, TC_FILE_WEIGHT_ALIGNMENT);
    writer->weight_bytes = weight.offset + weight.size;
  }
  PUSH(writer->weights, elements);
  return add_record(writer, TC_SECTION_WEIGHTS, &weight);
}

typedef struct {
  tc_sink sink;
  uint64_t position;
  bool ok;
} Stream;

static void write_at(Stream* stream, uint64_t offset, const void* bytes,
                     size_t size) {
  static const char padding[TC_FILE_PAGE_SIZE] = {0};
  const tc_sink* sink = &stream->sink;
  stream->ok = stream->ok &&
               sink->write(sink->data, padding, offset - stream->position) &&
               (size == 0 || sink->write(sink->data, bytes, size));
  stream->position = offset + size;
}

// A dense attribute keeps one element of a splat, and a bit for each i1.
static void write_dense(Stream* stream, uint64_t offset, Attr elements) {
  Type type = mlirAttributeGetType(elements);
  const char* raw = mlirDenseElementsAttrGetRawData(elements);
  bool is_bool = bit_width(type) == 1;
  if (!is_bool && !mlirDenseElementsAttrIsSplat(elements)) {
    write_at(stream, offset, raw, byte_size(type));
    return;
  }
  for (int64_t i = 0; i < element_count(type); i++) {
    char truth =
        (char)(is_bool && mlirDenseElementsAttrGetBoolValue(elements, i));
    write_at(stream, offset + i * element_bytes(type), is_bool ? &truth : raw,
             element_bytes(type));
  }
}

static void write_weights(Stream* stream, const FileWriter* writer,
                          uint64_t start) {
  for (int i = 0; i < writer->weights.count; i++) {
    tc_file_weight weight;
    memcpy(&weight, writer->tables[TC_SECTION_WEIGHTS].data + i * sizeof weight,
           sizeof weight);
    Attr elements = writer->weights.items[i];
    if (weight.offset == TC_FILE_OUTSIDE) continue;
    write_at(stream, start + weight.offset, NULL, 0);
    if (mlirAttributeIsADenseResourceElements(elements)) {
      const char* bytes = resource_bytes(writer->parameters, elements);
      write_at(stream, stream->position, bytes, weight.size);
      Parameter parameter;
      if (match_parameter(elements, &parameter))
        tc_drop_pages(bytes, weight.size);
    } else {
      write_dense(stream, stream->position, elements);
    }
  }
}

// Of any section but the weights' data, which comes last.
static tc_section_kind section_kind(const FileWriter* writer, int index) {
  if (index < TABLE_COUNT) return index + 1;
  int past_code = index - TABLE_COUNT - writer->code.count;
  return past_code < 0 ? TC_SECTION_CODE : TC_SECTION_UPDATES + past_code;
}

static MlirStringRef section_bytes(const FileWriter* writer, int index) {
  tc_section_kind kind = section_kind(writer, index);
  if (kind == TC_SECTION_CODE) return writer->code.items[index - TABLE_COUNT];
  const Text* table = &writer->tables[kind];
  return mlirStringRefCreate(table->data, table->length);
}

// Those that follow the code, up to the last that has a record.
static int late_table_count(const FileWriter* writer) {
  int count = COUNT_OF(writer->tables) - TC_SECTION_UPDATES;
  while (count > 0 && !writer->tables[TC_SECTION_UPDATES + count - 1].length) {
    count--;
  }
  return count;
}

// The oldest that will do, so that older runtimes read what they can.
static uint32_t format_version(const FileWriter* writer) {
  if (writer->has_special_launches) return TC_FILE_LAUNCH_VERSION;
  if (record_count(writer, TC_SECTION_PARAMETERS) > 0) {
    return TC_FILE_PARAMETER_VERSION;
  }
  bool has_updates = record_count(writer, TC_SECTION_UPDATES) > 0;
  return has_updates || writer->has_dynamic_extents ? TC_FILE_DYNAMIC_VERSION
                                                    : TC_FILE_VERSION;
}

bool write_module_file(const FileWriter* writer, tc_sink sink) {
  int plain_count = TABLE_COUNT + writer->code.count + late_table_count(writer);
  int count = plain_count + (writer->weights.count > 0);
  size_t head_size = sizeof(tc_file_header) + count * sizeof(tc_file_section);
  tc_file_header* header = allocate(1, head_size);
  tc_file_section* sections = (tc_file_section*)(header + 1);
  int64_t end = (int64_t)head_size;
  for (int i = 0; i < count; i++) {
    if (i < plain_count) {
      tc_section_kind kind = section_kind(writer, i);
      MlirStringRef bytes = section_bytes(writer, i);
      sections[i] = (tc_file_section){
          kind, record_sizes[kind], round_up(end, SECTION_ALIGNMENT),
          bytes.length, tc_file_checksum(bytes.data, bytes.length)};
    } else {
      sections[i] = (tc_file_section){TC_SECTION_WEIGHT_DATA, 1,
                                      round_up(end, TC_FILE_PAGE_SIZE),
                                      writer->weight_bytes, 0};
    }
    end = (int64_t)(sections[i].offset + sections[i].size);
  }
  memcpy(header->magic, TC_FILE_MAGIC, sizeof header->magic);
  header->version = format_version(writer);
  header->section_count = count;
  header->file_size = end;
  size_t unsummed = offsetof(tc_file_header, version);
  header->checksum =
      tc_file_checksum((const char*)header + unsummed, head_size - unsummed);

  Stream stream = {.sink = sink, .ok = true};
  write_at(&stream, 0, header, head_size);
  for (int i = 0; i < plain_count; i++) {
    write_at(&stream, sections[i].offset, section_bytes(writer, i).data,
             sections[i].size);
  }
  if (count > plain_count) {
    write_at(&stream, sections[plain_count].offset, NULL, 0);
    write_weights(&stream, writer, sections[plain_count].offset);
  }
  free(header);
  return stream.ok;
}
