// The arithmetic of reordered reductions. A tally stands for some of a row's
// terms, in a few scalars or vectors. Tallies of any two sets of terms merge.
#ifndef TC_EMIT_TALLY_H_
#define TC_EMIT_TALLY_H_

#include "emit/combiner.h"

typedef enum {
  COMBINED,  // the combined terms
  SELECTED,  // the best key, its position, and its payloads
  // These two give a sum over f(x - shift), for a shift that is not known yet.
  SQUARES,  // Welford's count, mean, and sum of squares about that mean
  POWERS,   // online softmax's largest x, and sum of exp(x - that)
} TallyKind;

enum { SELECTED_KEY, SELECTED_POSITION, SELECTED_PAYLOADS };
enum { MAX_TALLY_VALUES = SELECTED_PAYLOADS + MAX_REDUCED_RESULTS };

typedef struct {
  TallyKind kind;
  const Combiner* combiner;    // for COMBINED
  const Selection* selection;  // for SELECTED
  // A term is one scalar, or for SELECTED as many as the tally has.
  int term_size;
  Type term_types[MAX_TALLY_VALUES];
  // One instruction gives the maximum or minimum of two f32, NaN and -0
  // included.
  bool has_float_extremes;
} Tallying;

typedef struct {
  int count;
  Value values[MAX_TALLY_VALUES];
} Tally;

typedef struct {
  Value values[MAX_TALLY_VALUES];
  Value counts;  // which lanes hold terms; null where all do
} Term;

enum { MAX_BATCH = 32 };

int tally_size(const Tallying* how);
Tally empty_tally(Builder* b, const Tallying* how, int lanes);
// Of 1 to MAX_BATCH terms, in order of position.
Tally tally_terms(Builder* b, const Tallying* how, const Term* terms,
                  int count);
// `in_order` promises that the second's terms come after the first's.
Tally merge_tallies(Builder* b, const Tallying* how, const Tally* first,
                    const Tally* second, bool in_order);
// Lane i of the result merges all lanes of tallies[i], which it overwrites. The
// count is a power of two, at most the lanes; for 1 the result is scalar.
Tally merge_lanes(Builder* b, const Tallying* how, Tally* tallies, int count);

// Where `doubt` is not null and holds, the tally cannot tell the result: the
// terms include a NaN or an infinity whose effect depends on the body.
typedef struct {
  Value value;  // the combined terms; for SELECTED, whether the winner wins
  Value doubt;
} Outcome;

// `given` is the shift, or for SELECTED the key to beat.
Outcome outcome_of(Builder* b, const Tallying* how, const Tally* tally,
                   Value given);

#endif  // TC_EMIT_TALLY_H_
