// What is known at compile time about the integers in a generic's body: their
// ranges, and which are linear in the kernel's axes. That settles most of the
// clamps and comparisons with which pads, slices and gathers are spelled.
#ifndef TC_EMIT_FACTS_H_
#define TC_EMIT_FACTS_H_

#include "emit/space.h"

// Inclusive. A finite bound is an exact integer. An i1 is 0 or 1.
typedef struct {
  double low, high;
} Interval;

// The values that each axis may take.
typedef struct {
  Interval axes[MAX_DIMS];
} Domain;

Domain whole_domain(const Sizes* axes);
Interval interval_of(const Index* line, const Domain* domain);
bool fits_bits(Interval interval, int bits);
// A bit for each axis on which it depends.
unsigned axes_of(const Index* line);
// x + scale * y, unless that is too large to be an index.
bool combine_lines(const Index* x, const Index* y, int64_t scale, Index* out);

typedef enum {
  NO_LINE,
  CLAMPED_LINE,  // it equals `line` unless a minimum or a maximum takes effect
  EXACT_LINE
} LineKind;

typedef struct {
  Interval range;
  unsigned axes;  // on which it may depend
  LineKind kind;
  Index line;
  Value same_as;  // the operand that it always equals; may be null
  // Where above 0: the op's outcome changes here, along its one axis.
  int64_t cut;
} Fact;

typedef struct {
  ARRAY(Fact) all;
  PointerMap numbers;
} Facts;

Facts find_facts(const Generic* generic, const Coordinates* loops,
                 const Domain* domain);
void free_facts(Facts* facts);
// Of an argument of the body, or an operand or result of one of its ops.
const Fact* fact_of(const Facts* facts, Value value);
static inline bool is_settled(const Fact* fact) {
  return fact->range.low == fact->range.high;
}

// False unless `op` is an arith.cmpi for equality or signed order.
bool match_comparison(Op op, Comparison* out);

#endif  // TC_EMIT_FACTS_H_
