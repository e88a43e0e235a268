#include "steer/pins.h"

#include "emit/contraction.h"
#include "import/steps.h"

bool open_view(Op op, GenericView* out) {
  *out = (GenericView){0};
  if (!is_structured(op) || result_count(op) == 0 ||
      mlirAffineMapGetNumDims(structured_map(op, 0)) > MAX_DIMS) {
    return false;
  }
  // A kernel's types name their dynamic extents, which a program's may not.
  bool in_kernel = op_is(mlirOperationGetParentOperation(op), "tc.kernel");
  for (int i = 0; !in_kernel && i < operand_count(op); i++) {
    if (!is_supported_type(type_of(operand(op, i)))) return false;
  }
  if (match_generic(op, &out->generic)) return true;
  Builder b = builder_before(op);
  Op copy = mlirOperationClone(op);
  insert_op(&b, copy);
  out->copy = generalize(copy);
  return match_generic(out->copy, &out->generic);
}

void close_view(const GenericView* view) {
  if (view->copy.ptr) mlirOperationDestroy(view->copy);
}

Role role_of(Op op) {
  GenericView view;
  Role role = ROLE_OTHER;
  if (open_view(op, &view) && view.generic.has_reduction) {
    role = is_contraction(&view.generic) ? ROLE_PRODUCT : ROLE_REDUCTION;
  }
  close_view(&view);
  return role;
}

static Attr location_attr(MlirLocation loc) {
  return loc.ptr ? mlirLocationGetAttribute(loc) : mlirAttributeGetNull();
}

static MlirLocation location_entry(Attr dictionary, const char* name) {
  Attr entry = dictionary_entry(dictionary, name);
  return entry.ptr && mlirAttributeIsALocation(entry)
             ? mlirLocationFromAttribute(entry)
             : (MlirLocation){0};
}

static bool read_pin(Attr attr, Pin* out) {
  *out = (Pin){.number = (int)dictionary_int(attr, "tc.pin", -1),
               .config = dictionary_entry(attr, "config"),
               .asked_at = location_entry(attr, "asked_at"),
               .label = dictionary_entry(attr, "label"),
               .op = location_entry(attr, "op"),
               .role = (Role)dictionary_int(attr, "role", ROLE_OTHER)};
  return out->number >= 0 && out->asked_at.ptr && out->config.ptr &&
         mlirAttributeIsADictionary(out->config) &&
         (out->label.ptr || out->op.ptr);
}

static int listed_count(Attr list) {
  return list.ptr && mlirAttributeIsAArray(list)
             ? (int)mlirArrayAttrGetNumElements(list)
             : 0;
}

static Attr add_pin(Op module, const Pin* pin) {
  MlirContext context = context_of(module);
  Attr list = get_attr(module, PINS_ATTR);
  int count = listed_count(list);
  Attr added = dictionary_attr(
      context,
      ATTRS({"tc.pin", i64_attr(context, count)}, {"config", pin->config},
            {"asked_at", location_attr(pin->asked_at)}, {"label", pin->label},
            {"op", location_attr(pin->op)},
            {"role", i64_attr(context, pin->role)}));
  Attr* all = NEW(Attr, count + 1);
  for (int i = 0; i < count; i++) all[i] = mlirArrayAttrGetElement(list, i);
  all[count] = added;
  set_attr(module, PINS_ATTR, mlirArrayAttrGet(context, count + 1, all));
  free(all);
  return added;
}

void pin_op(Op module, Op op, Attr config, MlirLocation asked_at) {
  MlirLocation loc = location_of(op);
  MlirLocation place = file_location(loc);
  Attr pin = add_pin(module, &(Pin){.config = config,
                                    .asked_at = asked_at,
                                    .op = place.ptr ? place : loc,
                                    .role = role_of(op)});
  mlirOperationSetLocation(op,
                           mlirLocationFusedGet(context_of(op), 1, &loc, pin));
}

void pin_label(Op module, Attr label, Attr config, MlirLocation asked_at) {
  add_pin(module,
          &(Pin){.config = config, .asked_at = asked_at, .label = label});
}

PinArray module_pins(Op module) {
  PinArray pins = {0};
  Attr list = get_attr(module, PINS_ATTR);
  for (int i = 0; i < listed_count(list); i++) {
    Pin pin;
    if (read_pin(mlirArrayAttrGetElement(list, i), &pin)) PUSH(pins, pin);
  }
  return pins;
}

// Earlier pins lie deeper, and come first.
static void append_pins_in(MlirLocation loc, PinArray* pins) {
  if (!mlirLocationIsAFused(loc)) return;
  unsigned count = mlirLocationFusedGetNumLocations(loc);
  MlirLocation* parts = NEW(MlirLocation, count);
  mlirLocationFusedGetLocations(loc, parts);
  for (unsigned i = 0; i < count; i++) append_pins_in(parts[i], pins);
  free(parts);
  Pin pin;
  if (read_pin(mlirLocationFusedGetMetadata(loc), &pin)) PUSH(*pins, pin);
}

void append_op_pins(Op op, PinArray* pins) {
  PinArray all = {0};
  append_pins_in(location_of(op), &all);
  for (int i = 0; i < all.count; i++) {
    if (all.items[i].role == role_of(op)) PUSH(*pins, all.items[i]);
  }
  free(all.items);
}

bool have_same_pins(Op x, Op y) {
  PinArray first = {0};
  PinArray second = {0};
  append_op_pins(x, &first);
  append_op_pins(y, &second);
  bool same = first.count == second.count;
  for (int i = 0; same && i < first.count; i++) {
    same = first.items[i].config.ptr == second.items[i].config.ptr;
  }
  free(first.items);
  free(second.items);
  return same;
}

MlirLocation with_pins_of(MlirLocation loc, Op op) {
  PinArray pins = {0};
  append_op_pins(op, &pins);
  free(pins.items);
  if (pins.count == 0) return loc;
  MlirLocation parts[] = {loc, location_of(op)};
  return mlirLocationFusedGet(context_of(op), 2, parts, mlirAttributeGetNull());
}
