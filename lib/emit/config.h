// A config is a struct of int64_t in C, and a dictionary on its tc.kernel.
#ifndef TC_EMIT_CONFIG_H_
#define TC_EMIT_CONFIG_H_

#include "ir/ops.h"

typedef struct {
  const char* name;  // null after the last field
  size_t offset;
  int64_t least, most;  // 0 and 1 make it a boolean
  int64_t fallback;     // for a config without it; -1 where it is required
} ConfigField;

#define CONFIG_FIELD(type, field, least, most) \
  OPTIONAL_FIELD(type, field, least, most, -1)
// Stored dumps lack a field that was added after them.
#define OPTIONAL_FIELD(type, field, least, most, fallback) \
  {#field, offsetof(type, field), least, most, fallback}

// `extra` is one more entry, where its value is not null.
Attr write_config(MlirContext context, const ConfigField* fields,
                  const void* config, NamedAttr extra);
Attr write_config_with(MlirContext context, const ConfigField* fields,
                       const void* config, NamedAttrs extras);
// As "tile_m=64 tile_n=32"; nothing for a null config.
void append_config(Text* text, Attr config);
// These return false after an error.
bool read_config(Op kernel, const ConfigField* fields, void* config);
// From a dictionary within the config.
bool read_config_part(Op kernel, Attr part, const ConfigField* fields,
                      void* config);
bool require(Op kernel, bool holds, const char* rule);

#endif  // TC_EMIT_CONFIG_H_
