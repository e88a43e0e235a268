// Turns IREE's named parameters, and elided constants, into the weights of
// ir/parameters.h. It runs first, before anything can merge two elided ones.
// Their names hold their types, so encodings go before that.
#include "ir/parameters.h"

#include <fnmatch.h>

#include "bridge/ir.h"
#include "import/steps.h"
#include "passes.h"

// Reads the quoted string at `*at`, and moves past it. Null where there is no
// such string, or it holds a NUL.
static const char* read_quoted(MlirContext context, const char** at) {
  const char* start = *at + strspn(*at, " \t\r\n");
  if (*start != '"') return NULL;
  const char* end = start + 1;
  while (*end && *end != '"') end += end[0] == '\\' && end[1] ? 2 : 1;
  if (!*end++) return NULL;
  char* quoted = format_string("%.*s", (int)(end - start), start);
  Attr string = parse_attr(context, quoted);
  free(quoted);
  *at = end + strspn(end, " \t\r\n");
  if (!string.ptr) return NULL;
  MlirStringRef text = mlirStringAttrGetValue(string);
  return strlen(text.data) == text.length ? text.data : NULL;
}

// `text` is what follows `parameter.named<`. A dictionary may follow the key.
static bool read_name(Op op, const char* text, Parameter* out) {
  out->key = read_quoted(context_of(op), &text);
  if (out->key && strncmp(text, "::", 2) == 0) {
    text += 2;
    out->scope = out->key;
    out->key = read_quoted(context_of(op), &text);
  }
  if (!out->key || (*text != '>' && *text != ',' && *text != '{')) {
    return error_at(blame(op),
                    "expected a parameter named <\"KEY\"> or "
                    "<\"SCOPE\"::\"KEY\">");
  }
  return !strchr(out->scope, ':') ||
         error_at(blame(op), "a parameter's scope cannot hold a colon");
}

static bool check_parameter_type(Op op, Type type) {
  if (!check_static_type(blame(op), type)) return false;
  return (mlirTypeIsATensor(type) &&
          buffer_element_type(type) != TC_NO_ELEMENT_TYPE) ||
         error_at(blame(op),
                  "%s is not supported as a parameter: expected a tensor of "
                  "elements that a buffer can hold",
                  type_name(type).text);
}

static bool convert_named(Op op, const char* attribute, Attr value) {
  MlirStringRef data = mlirOpaqueAttrGetData(value);
  char* text = format_string("%.*s", (int)data.length, data.data);
  Parameter parameter = {.scope = "", .type = mlirAttributeGetType(value)};
  bool ok = true;
  if (fnmatch("parameter.named<*", text, 0) == 0) {
    ok = check_parameter_type(op, parameter.type) &&
         read_name(op, strchr(text, '<') + 1, &parameter);
    if (ok) set_attr(op, attribute, parameter_attr(parameter));
  }
  free(text);
  return ok;
}

static bool is_elided(Attr value) {
  return mlirAttributeIsADenseResourceElements(value) &&
         !bridge_resource_data(value).data &&
         string_is(bridge_resource_name(value), "__elided__");
}

static bool convert_elided(Op op, const char* attribute, Type type,
                           int number) {
  if (!check_parameter_type(op, type)) return false;
  char* key = format_string("%d", number);
  set_attr(op, attribute, parameter_attr((Parameter){"", key, type, true}));
  free(key);
  return true;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  bridge_drop_encodings(module);
  OpArray ops = collect_ops(module, NULL);
  Op first_elided = {0};
  int elided = 0;
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    const char* attribute = op_is(op, "tosa.const")      ? "values"
                            : op_is(op, "memref.global") ? "initial_value"
                                                         : "value";
    Attr value = get_attr(op, attribute);
    if (!value.ptr) continue;
    if (mlirAttributeIsAOpaque(value)) {
      ok = convert_named(op, attribute, value);
    } else if (is_elided(value)) {
      if (elided == 0) first_elided = op;
      ok = convert_elided(op, attribute, mlirAttributeGetType(value), elided++);
    }
  }
  if (ok && elided > 0) {
    warning_at(blame(first_elided),
               "the data of %d constant%s was elided; the module runs only "
               "with --params=random",
               elided, elided == 1 ? "" : "s");
  }
  free(ops.items);
  return ok;
}

const PassDefinition name_parameters_pass = {
    .name = "tc-name-parameters",
    .summary = "Drop encodings, and make weights of named and elided constants",
    .run = run,
    .dialects = "",
};
