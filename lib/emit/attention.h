// Recognizes attention among generics, by what they compute:
//   product[batch][query][key] = sum of q[feature] * k[feature]
//   score = any elementwise function of the product, its place and masks
//   result[batch][query][column] = sum of softmax(score)[key] * v[key][column]
// The kernel keeps those generics as they were, and is read by the same code.
#ifndef TC_EMIT_ATTENTION_H_
#define TC_EMIT_ATTENTION_H_

#include "emit/softmax_match.h"

#define HERO_ATTENTION "attention"
// On a GPU the keys may be cut into parts. One kernel then yields this op's
// result, and one of the other hero finishes from that.
#define ATTENTION_PARTS_OP "tc.attention_parts"
#define HERO_ATTENTION_MERGE "attention_merge"

// A key whose score is below the first has no weight beside one above the
// second, whatever their products, short of 2^98.
#define MASKED_SCORE (-0x1p101)
#define UNMASKED_SCORE (-0x1p100)

// The groups of a product's space. Heads that share keys and values are among
// the queries. CHANNELS are the features of the first product, and the columns
// of the second.
enum { HEADS, QUERIES, KEYS, CHANNELS };

// One of the two products. Its axes are the second's loops, then the features.
typedef struct {
  Space space;
  Traced shared;  // the factor that all queries share: a key, or a value
  Op op;
} AttentionProduct;

typedef struct {
  Kernel kernel;  // whose hero is the second product
  AttentionProduct scoring, mixing;
  Traced query;
  TensorElement product;  // the first's result, as the score reads it
  Softmax softmax;
  // The sum of the powers, where the ops after the second product divide by it.
  TensorElement late_sum;
  // Whether the score's mask can be judged with 0 in place of the product.
  bool has_plain_mask;
  OpArray ops;  // the first product, and all that depends on it up to the root
} Attention;

// `mixing` is any op. Null unless it is the second product of an attention
// whose scores and weights nothing else uses. The caller frees the result.
Attention* match_attention(Op mixing);
// Null after an error.
Attention* read_attention(Op kernel);
void free_attention(Attention* attention);

// The largest tensor behind a factor, as far back as indexing maps lead. All
// zeros where there is none.
Access source_of(const Traced* factor);

#endif  // TC_EMIT_ATTENTION_H_
