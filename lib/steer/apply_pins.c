// Gives each kernel that has pins its whole config, which tc-configure-kernels
// then keeps, and warns of the pins that reach no kernel.
#include "emit/config.h"
#include "graph/graph.h"
#include "passes.h"
#include "steer/completion.h"
#include "steer/pins.h"

// All layers of a model ask the same question.
typedef struct {
  Choice model;
  Attr pinned, config;
} Answer;

typedef struct {
  Target target;
  PinArray pins;
  bool* is_used;  // by place in `pins`
  ARRAY(Answer) answers;
} Pinning;

static void append_kernel_pins(Op kernel, PinArray* pins) {
  FOR_EACH_OP(op, body_of(kernel)) {
    if (op_in_dialect(op, "linalg")) append_op_pins(op, pins);
  }
}

static bool has_pin(PinArray pins, int number) {
  for (int i = 0; i < pins.count; i++) {
    if (pins.items[i].number == number) return true;
  }
  return false;
}

// Such as the kernel that combines the parts of a long reduction.
static bool only_finishes(Op kernel, const Pin* pin) {
  PinArray earlier = {0};
  for (int i = 0; pin->role == ROLE_REDUCTION && i < operand_count(kernel);
       i++) {
    Op producer = defining_op(storage_of(operand(kernel, i)));
    if (op_is(producer, "tc.kernel")) append_kernel_pins(producer, &earlier);
  }
  bool finishes = has_pin(earlier, pin->number);
  free(earlier.items);
  return finishes;
}

static bool has_label_pins(const Pinning* p, Op kernel) {
  for (int i = 0; i < p->pins.count; i++) {
    Attr label = p->pins.items[i].label;
    // Such a kernel may yet be named a transpose.
    if (label.ptr && (label.ptr == get_attr(kernel, "label").ptr ||
                      has_hero(kernel, HERO_NONE))) {
      return true;
    }
  }
  return false;
}

static void warn_of_conflict(const Pin* earlier, const Pin* later, Attr label) {
  if (!earlier->op.ptr || !later->op.ptr || earlier->op.ptr == later->op.ptr ||
      overlay(later->config, earlier->config).ptr ==
          overlay(earlier->config, later->config).ptr) {
    return;
  }
  Text place = {0};
  append_location(&place, later->asked_at);
  warning_at(earlier->asked_at,
             "this config's op shares the kernel %s with another, whose config "
             "at %s overrides it",
             attr_string(label), place.data ? place.data : "another place");
  free(place.data);
}

static Attr answer(Pinning* p, Op kernel, const Choice* model, Attr pinned,
                   Text* reason) {
  for (int i = 0; i < p->answers.count; i++) {
    const Answer* known = &p->answers.items[i];
    if (known->pinned.ptr == pinned.ptr &&
        known->model.config.ptr == model->config.ptr &&
        known->model.label.ptr == model->label.ptr) {
      return known->config;
    }
  }
  Attr config = complete_config(kernel, &p->target, model, pinned, reason);
  PUSH(p->answers, (Answer){*model, pinned, config});
  return config;
}

static bool set_config(Pinning* p, Op kernel, const Choice* model, Attr pinned,
                       const Pin* last) {
  static const char lead[] = "the kernel's config cannot work: ";
  const char* label = attr_string(model->label);
  if (!model->config.ptr) {
    return error_at(last->asked_at, "the kernel %s takes no config", label);
  }
  Text reason = {0};
  append_bytes(&reason, "", 0);
  Attr config = answer(p, kernel, model, pinned, &reason);
  if (config.ptr) {
    set_attr(kernel, "config", config);
    set_attr(kernel, "hero", model->hero);
    set_attr(kernel, "label", model->label);
  } else {
    bool has_lead = strncmp(reason.data, lead, strlen(lead)) == 0;
    error_at(last->asked_at, "this config cannot work for %s on %s: %s", label,
             p->target.name, reason.data + (has_lead ? strlen(lead) : 0));
  }
  free(reason.data);
  return config.ptr != NULL;
}

// Where pins share a key, the later one's value holds.
static bool pin_kernel(Pinning* p, Op kernel, PinArray carried) {
  Choice model;
  if (!ask_cost_model(kernel, &p->target, &model)) return false;
  Attr pinned = {0};
  const Pin* last = NULL;
  for (int i = 0; i < p->pins.count; i++) {
    const Pin* pin = &p->pins.items[i];
    if (pin->label.ptr
            ? pin->label.ptr != model.label.ptr
            : !has_pin(carried, pin->number) || only_finishes(kernel, pin)) {
      continue;
    }
    if (last) warn_of_conflict(last, pin, model.label);
    pinned = overlay(pinned, pin->config);
    p->is_used[i] = true;
    last = pin;
  }
  return !last || set_config(p, kernel, &model, pinned, last);
}

static void warn_of_lost(const Pin* pin, const Target* target) {
  if (pin->label.ptr) {
    warning_at(pin->asked_at, "no kernel for %s is named %s", target->name,
               attr_string(pin->label));
    return;
  }
  Text place = {0};
  append_location(&place, pin->op);
  warning_at(pin->asked_at,
             "this config has no effect for %s on the op at %s, which was "
             "folded away or is in no kernel that takes one",
             target->name, place.data ? place.data : "an unknown place");
  free(place.data);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  if (!get_attr(module, PINS_ATTR).ptr) return true;
  Pinning p = {.pins = module_pins(module)};
  p.is_used = NEW(bool, p.pins.count);
  mlirOperationRemoveAttributeByName(module, string_ref(PINS_ATTR));
  bool ok = target_of(module, &p.target);
  OpArray kernels = collect_ops(module, "tc.kernel");
  for (int i = 0; ok && i < kernels.count; i++) {
    Op kernel = kernels.items[i];
    if (get_attr(kernel, "config").ptr || has_hero(kernel, HERO_LOOPS)) {
      continue;
    }
    PinArray carried = {0};
    append_kernel_pins(kernel, &carried);
    if (carried.count > 0 || has_label_pins(&p, kernel)) {
      ok = pin_kernel(&p, kernel, carried);
    }
    free(carried.items);
  }
  for (int i = 0; ok && i < p.pins.count; i++) {
    if (!p.is_used[i]) warn_of_lost(&p.pins.items[i], &p.target);
  }
  free(kernels.items);
  free(p.answers.items);
  free(p.is_used);
  free(p.pins.items);
  return ok;
}

const PassDefinition apply_pins_pass = {
    .name = "tc-apply-pins",
    .summary = "Complete and check the configs that a spec has pinned",
    .run = run,
    .dialects = EMITTER_DIALECTS};
