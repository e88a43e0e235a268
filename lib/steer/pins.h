// A pin asks for some keys of a kernel's config, before there are kernels.
//
// Passes drop the attributes of the ops that they rebuild, but keep their
// locations. So an op's pins ride in its location. The module lists all pins as
// well, which is how one that reaches no kernel is noticed.
#ifndef TC_STEER_PINS_H_
#define TC_STEER_PINS_H_

#include "ir/generic.h"

#define PINS_ATTR "tc.pins"

// A pass gives an op's location to its helpers too: the sum of a product's
// parts, a fill, a copy of its weights. Their roles tell them apart.
typedef enum { ROLE_OTHER, ROLE_PRODUCT, ROLE_REDUCTION } Role;
Role role_of(Op op);

typedef struct {
  int number;  // its place in the module's list
  Attr config;
  MlirLocation asked_at;  // in the spec
  // It is for the kernels of this name, or else for the op at this place.
  Attr label;
  MlirLocation op;
  Role role;
} Pin;
typedef ARRAY(Pin) PinArray;

void pin_op(Op module, Op op, Attr config, MlirLocation asked_at);
void pin_label(Op module, Attr label, Attr config, MlirLocation asked_at);

// The caller frees the items.
PinArray module_pins(Op module);
// Appends those of the op's pins that are meant for it.
void append_op_pins(Op op, PinArray* pins);
// Whether one op can stand for both.
bool have_same_pins(Op x, Op y);
// `loc`, with the pins of `op` too.
MlirLocation with_pins_of(MlirLocation loc, Op op);

// A structured op of any name, seen as a generic. Where that took a copy,
// close_view erases it.
typedef struct {
  Generic generic;
  Op copy;
} GenericView;
// False where the op is anything else, or is not one that tc can compile.
bool open_view(Op op, GenericView* out);
void close_view(const GenericView* view);

#endif  // TC_STEER_PINS_H_
