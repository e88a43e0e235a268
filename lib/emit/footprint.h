// All that a kernel's code needs of its iteration space: what it reads and
// writes, by indexing maps and by tensor.extract, and the indices with which
// it computes. Emitters lay out their lanes and loops to suit.
#ifndef TC_EMIT_FOOTPRINT_H_
#define TC_EMIT_FOOTPRINT_H_

#include "emit/facts.h"
#include "emit/kernel.h"

typedef struct {
  // Extracts are taken to be unclamped. An index that the bodies compute with
  // has a null tensor.
  AccessArray accesses;
  // The axes along which an extract's indices follow no line.
  unsigned gathered_axes;
  bool has_extracts;
  bool has_math;  // such as math.exp, with its long chain of dependent ops
  // Roughly, the instructions for one element.
  int64_t cost;
  // Where above 0, a place along each axis at which a clamp or a comparison
  // comes out differently.
  int64_t cuts[MAX_DIMS];
} Footprint;

// The caller frees the accesses' items.
Footprint find_footprint(const Kernel* kernel, const Domain* domain);

#endif  // TC_EMIT_FOOTPRINT_H_
