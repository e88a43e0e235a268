// Gathers the sections of a .tcm file, and writes them as module_format.h lays
// them out.
#ifndef TC_LINK_FILE_WRITER_H_
#define TC_LINK_FILE_WRITER_H_

#include "core/parameter_files.h"
#include "ir/pointer_map.h"
#include "ir/types.h"
#include "tc/compiler.h"
#include "tc/module_format.h"

// Starts zeroed, but for `parameters`.
typedef struct {
  const tc_parameter_files* parameters;
  Text tables[TC_SECTION_SITES + 1];  // by kind
  ARRAY(MlirStringRef) code;          // borrowed
  ARRAY(Attr) weights;
  uint64_t weight_bytes;
  bool has_dynamic_extents;
  bool has_special_launches;  // as TC_FILE_LAUNCH_VERSION lists them
  PointerMap tensor_number;
} FileWriter;

void free_file_writer(FileWriter* writer);

tc_file_tensor tensor_record(Type type, bool is_unsigned);

// Each returns the index or offset that other records refer to it by.
uint32_t record_count(const FileWriter* writer, tc_section_kind kind);
uint32_t add_record(FileWriter* writer, tc_section_kind kind,
                    const void* record);
tc_file_string add_string(FileWriter* writer, MlirStringRef text);
// A new record, as signatures need; `shared_tensor` reuses an equal one.
uint32_t add_tensor(FileWriter* writer, Type type, bool is_unsigned);
uint32_t shared_tensor(FileWriter* writer, Type type);
uint32_t add_code(FileWriter* writer, const char* bytes, size_t size);
// The data is read, from MLIR's own copy or a parameter file, only when the
// file is written.
uint32_t add_weight(FileWriter* writer, Attr elements);

// False where the sink fails.
bool write_module_file(const FileWriter* writer, tc_sink sink);

#endif  // TC_LINK_FILE_WRITER_H_
