// What a GPU's emitters need to know of an attention beyond its match: the
// narrow factors that matrix instructions take, and which keys its masks leave
// to each query.
#ifndef TC_EMIT_ATTENTION_FORM_H_
#define TC_EMIT_ATTENTION_FORM_H_

#include "emit/attention.h"

// The program's factor is `scale` times `value`, widened.
typedef struct {
  Traced value;
  double scale;
  const Space* space;
  int group;  // of its rows: QUERIES or KEYS
  // Whether `value` is the element of a kernel's argument at `source`.
  // Otherwise that is only the largest tensor behind it.
  bool is_stored;
  Access source;
} AttentionFactor;

// A comparison that masks all keys on one side of a bound. That bound is, at
// key 0, the other operand less the one at `key_side`, plus `excess`.
typedef struct {
  Traced comparison;
  bool keeps_if;
  bool is_upper;  // the bound is the first masked key, not the first kept one
  int key_side;
  int excess;
} KeyLimit;

enum { MAX_KEY_LIMITS = 4 };

typedef struct {
  const Attention* a;
  // As the attention's, but with every head that shares keys and values among
  // the queries, where it is an inner axis.
  Space scoring, mixing;
  AttentionFactor query, key, value;
  OpArray factor_ops;  // the generics that lie between them and the products

  int limit_count;
  KeyLimit limits[MAX_KEY_LIMITS];
  // Beyond a limit the score is very low, but may be finite. So such keys do
  // count in a row that has no others.
  bool has_finite_mask;
  Traced kept_score;  // it equals the score within all limits
  // Where above 0, the kept score is this times the product of the two
  // factors' values.
  double score_scale;
  // Whether weights are rounded to the type of 16-bit values. Otherwise each is
  // a sum of such terms, which takes more products.
  bool rounds_weights;
  // Whether the second product's result and the late sum are used only to
  // divide the one by the other.
  bool divides_late;
} AttentionForm;

// The caller frees the result.
AttentionForm* find_attention_form(const Attention* a);
void free_attention_form(AttentionForm* form);

static inline Size extent_in(const AttentionForm* form, int group) {
  return group_extent(&form->scoring, group);
}
bool has_key_limit(const AttentionForm* form, bool is_upper);

#endif  // TC_EMIT_ATTENTION_FORM_H_
