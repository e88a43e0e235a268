#include "emit/config.h"

Attr write_config(MlirContext context, const ConfigField* fields,
                  const void* config, NamedAttr extra) {
  return write_config_with(context, fields, config, (NamedAttrs){1, &extra});
}

Attr write_config_with(MlirContext context, const ConfigField* fields,
                       const void* config, NamedAttrs extras) {
  ARRAY(NamedAttr) entries = {0};
  for (int i = 0; i < extras.count; i++) PUSH(entries, extras.items[i]);
  for (const ConfigField* field = fields; field->name; field++) {
    int64_t value;
    memcpy(&value, (const char*)config + field->offset, sizeof value);
    PUSH(entries,
         (NamedAttr){field->name, field->most == 1
                                      ? mlirBoolAttrGet(context, value != 0)
                                      : i64_attr(context, value)});
  }
  Attr dictionary =
      dictionary_attr(context, (NamedAttrs){entries.count, entries.items});
  free(entries.items);
  return dictionary;
}

bool read_config(Op kernel, const ConfigField* fields, void* config) {
  return read_config_part(kernel, get_attr(kernel, "config"), fields, config);
}

bool read_config_part(Op kernel, Attr part, const ConfigField* fields,
                      void* config) {
  for (const ConfigField* field = fields; field->name; field++) {
    int64_t value = dictionary_int(part, field->name, field->fallback);
    if (value < field->least || value > field->most) {
      return error_at(location_of(kernel),
                      "the kernel's config needs '%s', from %lld to %lld",
                      field->name, (long long)field->least,
                      (long long)field->most);
    }
    memcpy((char*)config + field->offset, &value, sizeof value);
  }
  return true;
}

bool require(Op kernel, bool holds, const char* rule) {
  return holds || error_at(location_of(kernel),
                           "the kernel's config cannot work: %s", rule);
}

void append_config(Text* text, Attr config) {
  if (!config.ptr || !mlirAttributeIsADictionary(config)) return;
  for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(config); i++) {
    MlirNamedAttribute entry = mlirDictionaryAttrGetElement(config, i);
    const char* name = mlirIdentifierStr(entry.name).data;
    append_format(text, "%s%s=", i ? " " : "", name);
    if (mlirAttributeIsAString(entry.attribute)) {
      append_format(text, "%s", attr_string(entry.attribute));
    } else if (mlirAttributeIsADictionary(entry.attribute)) {
      append_format(text, "{");
      append_config(text, entry.attribute);
      append_format(text, "}");
    } else {
      append_format(text, "%lld", (long long)dictionary_int(config, name, 0));
    }
  }
}
