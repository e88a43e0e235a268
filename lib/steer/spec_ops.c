// What the transform.tc ops do.
#include "steer/match.h"
#include "steer/pins.h"
#include "steer/spec.h"
#include "steer/user_kernel.h"
#include "target/target.h"

static const char* family_of(const Target* target) {
  if (!target->gpu) return "cpu";
  return target->gpu->vendor == NVIDIA ? "cuda" : "rocm";
}

// A simulated GPU counts as the real one, so that a spec can be tried on it.
bool suits_target(const SpecStep* step, bool* out) {
  Attr wanted = get_attr(step->op, "target");
  const char* name = attr_string(wanted);
  Target actual;
  Target named;
  if (!target_of(step->program, &actual)) return false;
  if (!wanted.ptr || strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0 ||
      strcmp(name, "rocm") == 0) {
    *out = !wanted.ptr || strcmp(name, family_of(&actual)) == 0;
    return true;
  }
  if (parse_target(name, &named)) {
    *out = strcmp(named.arch, actual.arch) == 0;
    return true;
  }
  char* message = unknown_target_message(name);
  error_at(location_of(step->op), "%s", message);
  free(message);
  return false;
}

bool check_pinned_config(Attr config, MlirLocation loc) {
  if (!mlirAttributeIsADictionary(config) ||
      mlirDictionaryAttrGetNumElements(config) == 0) {
    return error_at(loc, "expected a config, such as {tile_m = 32}");
  }
  for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(config); i++) {
    MlirNamedAttribute entry = mlirDictionaryAttrGetElement(config, i);
    const char* key = mlirIdentifierStr(entry.name).data;
    if (mlirAttributeIsADictionary(entry.attribute)) {
      if (!check_pinned_config(entry.attribute, loc)) return false;
    } else if (!mlirAttributeIsAString(entry.attribute) &&
               dictionary_int(config, key, -1) < 0) {
      return error_at(loc,
                      "'%s' must be a whole number from 0 up, true, false or "
                      "a string",
                      key);
    }
  }
  return true;
}

static bool pin(const SpecStep* step) {
  Attr config = get_attr(step->op, "config");
  MlirLocation loc = location_of(step->op);
  if (!check_pinned_config(config, loc)) return false;
  for (int i = 0; i < step->operand_count; i++) {
    pin_op(step->program, step->operands[i], config, loc);
  }
  return true;
}

static bool pin_kernel(const SpecStep* step) {
  Attr config = get_attr(step->op, "config");
  MlirLocation loc = location_of(step->op);
  bool applies = false;
  if (!check_pinned_config(config, loc) || !suits_target(step, &applies)) {
    return false;
  }
  if (applies) {
    pin_label(step->program, get_attr(step->op, "label"), config, loc);
  }
  return true;
}

static bool use_kernel(const SpecStep* step) {
  for (int i = 0; i < step->operand_count; i++) {
    if (!replace_with_user_kernel(step->operands[i], step->op)) return false;
  }
  return true;
}

bool apply_spec_op(SpecStep* step) {
  if (!refuse_unknown_attributes(step->op)) return false;
  if (op_is(step->op, "transform.tc.match")) return match_ops(step);
  if (op_is(step->op, "transform.tc.pin")) return pin(step);
  if (op_is(step->op, "transform.tc.pin_kernel")) return pin_kernel(step);
  return use_kernel(step);
}
