// What a GPU's threads do together.
#ifndef TC_EMIT_WARP_H_
#define TC_EMIT_WARP_H_

#include "emit/emitter.h"

static inline int warp_size(const Emitter* e) {
  return e->target.gpu->warp_size;
}
static inline Value lane_id(Emitter* e) {
  return mod_const(&e->b, e->thread, warp_size(e));
}
static inline Value warp_id(Emitter* e) {
  return div_const(&e->b, e->thread, warp_size(e));
}
static inline void barrier(Builder* b) { BUILD(b, "gpu.barrier"); }

// The scalar `x`, of up to 64 bits, as another lane of the warp has it. The
// whole warp must arrive.
Value from_lane(Emitter* e, Value x, Value lane);
// The same for 32 bits, from the lane whose number differs in the bits of
// `distance`.
Value from_partner(Emitter* e, Value x, int distance);
// An i32, which the back end then knows to be the same in all lanes.
Value from_first_lane(Emitter* e, Value x);

#endif  // TC_EMIT_WARP_H_
