#include "link/parameters.h"

#include "bridge/ir.h"
#include "import/steps.h"
#include "ir/parameters.h"
#include "link/file_writer.h"

// Takes `status`.
static bool report(MlirLocation loc, tc_status status) {
  bool ok = !status || error_at(loc, "%s", tc_status_message(status));
  tc_status_free(status);
  return ok;
}

bool open_parameters(const char* const* specs, size_t count, MlirLocation loc,
                     tc_parameter_files* out) {
  return report(loc, tc_parameter_files_open(specs, count, out)) &&
         (!out->has_random ||
          error_at(loc,
                   "--params=random is for tc-run; compile without --params"));
}

static tc_status find_bytes(const tc_parameter_files* files, Attr literal,
                            const char** out) {
  Parameter parameter;
  if (files->count == 0 || !match_parameter(literal, &parameter) ||
      parameter.is_elided) {
    return NULL;
  }
  tc_file_tensor record =
      tensor_record(parameter.type, has_unsigned_elements(parameter.type));
  tc_tensor_type type = {record.element_type, (int32_t)record.rank, {0}};
  memcpy(type.dims, record.dims, sizeof type.dims);
  return tc_parameter_files_find(files, parameter.scope, parameter.key, &type,
                                 out);
}

bool check_parameters(const tc_parameter_files* files, Op module) {
  if (files->count == 0) return true;
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    const char* bytes = NULL;
    tc_status status =
        find_bytes(files, get_attr(ops.items[i], "value"), &bytes);
    ok = !status || report(blame(ops.items[i]), status);
  }
  free(ops.items);
  return ok;
}

const char* resource_bytes(const tc_parameter_files* files, Attr resource) {
  const char* bytes = bridge_resource_data(resource).data;
  tc_status_free(find_bytes(files, resource, &bytes));
  return bytes;
}
