// Recognizes the reductions whose terms may be taken in any order, by what
// their bodies compute.
#ifndef TC_EMIT_COMBINER_H_
#define TC_EMIT_COMBINER_H_

#include "emit/kernel.h"

typedef enum { ZERO, ONE, ALL_ONES, LEAST, GREATEST, NOT_A_NUMBER } Identity;
typedef enum { SEEKS_NEITHER, SEEKS_LEAST, SEEKS_GREATEST } Seeking;

// An associative and commutative op.
typedef struct {
  const char* name;
  Identity identity;
  Seeking seeks;
  bool is_unsigned;
} Combiner;

Value identity_of(Builder* b, const Combiner* combiner, Type type);

enum { MAX_REDUCED_RESULTS = 8 };

// Results that all come from the one term whose key is best, as in an argmax.
// This describes the body only where no key is NaN.
typedef struct {
  Value key;
  int best;  // the result that holds the best key so far
  Seeking seeks;
  bool is_unsigned;
  bool takes_last;  // of equal keys
  int count;        // 0 where there is no selection
  int results[MAX_REDUCED_RESULTS];
  Value payloads[MAX_REDUCED_RESULTS];  // what the winner gives each
} Selection;

// A result that nothing needs has no combiner, and is in no selection.
typedef struct {
  const Combiner* combiners[MAX_REDUCED_RESULTS];
  Selection selection;
} Combining;

// False where the order of the terms may matter, rounding aside.
bool match_combining(const Generic* generic, Combining* out);

static inline Value accumulator_for(const Generic* generic, int index) {
  return argument(body_of(generic->op), generic->input_count + index);
}
static inline Value yielded_for(const Generic* generic, int index) {
  return operand(terminator_of(generic->op), index);
}

#endif  // TC_EMIT_COMBINER_H_
