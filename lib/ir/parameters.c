#include "ir/parameters.h"

#include <fnmatch.h>

#include "bridge/ir.h"

Attr parameter_attr(Parameter parameter) {
  Text name = {0};
  append_format(&name, "%s ", parameter.is_elided ? "elided" : "parameter");
  mlirTypePrint(parameter.type, append_callback, &name);
  append_format(&name, " %s::%s", parameter.scope, parameter.key);
  Attr attr = bridge_named_resource(parameter.type, string_ref(name.data));
  free(name.data);
  return attr;
}

static const char* interned(MlirContext context, const char* text,
                            size_t length) {
  return attr_string(
      mlirStringAttrGet(context, mlirStringRefCreate(text, length)));
}

bool match_parameter(Attr literal, Parameter* out) {
  if (!literal.ptr || !mlirAttributeIsADenseResourceElements(literal) ||
      bridge_resource_data(literal).data) {
    return false;
  }
  MlirContext context = mlirAttributeGetContext(literal);
  MlirStringRef given = bridge_resource_name(literal);
  const char* name = interned(context, given.data, given.length);
  if (fnmatch("@(parameter|elided) tensor<+([!\\ ])> *([!:])::*", name,
              FNM_EXTMATCH) != 0) {
    return false;
  }
  const char* type = strchr(name, ' ') + 1;
  const char* scope = strchr(type, ' ') + 1;
  const char* key = strstr(scope, "::") + 2;
  *out = (Parameter){
      .scope = interned(context, scope, key - 2 - scope),
      .key = key,
      .type = mlirTypeParseGet(
          context, string_ref(interned(context, type, scope - 1 - type))),
      .is_elided = name[0] == 'e'};
  return out->type.ptr && mlirShapedTypeHasStaticShape(out->type) &&
         mlirShapedTypeGetRank(out->type) <= MAX_DIMS &&
         buffer_element_type(out->type) != TC_NO_ELEMENT_TYPE;
}

int64_t resource_size(Attr resource) {
  Parameter parameter;
  return match_parameter(resource, &parameter)
             ? byte_size(parameter.type)
             : (int64_t)bridge_resource_data(resource).length;
}
