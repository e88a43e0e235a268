#include "emit/cpu_factors.h"

bool loads_factors_together(const Emitter* e, Type vector, TurnStep step) {
  return e->target.cpu->multiplies_by_lane &&
         step.count % element_count(vector) == 0;
}

static int lane_of(Type vector, TurnStep step) {
  return step.index % (int)element_count(vector);
}

int first_loaded_step(Type vector, TurnStep step) {
  return step.index - lane_of(vector, step);
}

Value factor_in(Builder* b, Value loaded, TurnStep step) {
  Type vector = type_of(loaded);
  return splat(b, extract_lane(b, loaded, lane_of(vector, step)),
               element_count(vector));
}

// Each step asks for the same vector, which LLVM then loads once.
Value load_factor(Emitter* e, Type vector, Value address, TurnStep step) {
  Builder* b = &e->b;
  int64_t bytes = element_bytes(vector);
  if (!loads_factors_together(e, vector, step)) {
    return splat(b, load(b, element_of(vector), address, bytes),
                 element_count(vector));
  }
  address = byte_address(b, address, -bytes * lane_of(vector, step));
  return factor_in(b, load(b, vector, address, bytes), step);
}
