// The left factors of a register tile, each of which multiplies whole vectors.
// x86 broadcasts one as it loads it. NEON loads a vector of consecutive steps
// of K, and each multiply names its lane.
#ifndef TC_EMIT_CPU_FACTORS_H_
#define TC_EMIT_CPU_FACTORS_H_

#include "emit/emitter.h"

// One of the steps of K that a turn of a loop takes.
typedef struct {
  int index, count;
} TurnStep;

// Whether the turn's factors, if they are contiguous, are loaded as vectors.
bool loads_factors_together(const Emitter* e, Type vector, TurnStep step);
// The step at which the vector that holds this one's factor begins.
int first_loaded_step(Type vector, TurnStep step);
// In all lanes, from that vector.
Value factor_in(Builder* b, Value loaded, TurnStep step);

// The factor at `address` in all lanes of a `vector`. The turn's other factors
// lie around it.
Value load_factor(Emitter* e, Type vector, Value address, TurnStep step);

#endif  // TC_EMIT_CPU_FACTORS_H_
