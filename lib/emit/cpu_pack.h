// Copies an operand of a contraction into the order in which a CPU's register
// tile reads it. The operand is seen as a matrix of words: x counts along its
// own group, M or N, and each word holds `k_per_word` steps of K.
#ifndef TC_EMIT_CPU_PACK_H_
#define TC_EMIT_CPU_PACK_H_

#include "emit/contraction.h"

typedef struct Operand {
  Emitter* e;
  const Space* space;
  Value batch;
  int group;
  bool k_contiguous;
  int k_per_word;
  int lanes;  // words in a vector
  Value (*read)(const struct Operand* operand, Point point);
  const void* source;  // for `read`
} Operand;

// Neighbours in K, as one scalar each. A lone element is its own word.
Value to_words(Builder* b, Value elements, int k_per_word);

// Vectors of `count` words from (x, word) on. Past the end of K they are zero;
// past the end of x they are some value.
Value read_words_along_k(const Operand* operand, Value x, Value word, int count,
                         bool clipped);
Value read_words_along_x(const Operand* operand, Value x, Value word, int count,
                         bool clipped);

typedef struct {
  Value x_begin, x_end;
  Value word_begin, word_end;
  Value destination;
  Value stride;  // in words, from one row or panel to the next
} PackedBlock;

// [x][word], for all of K. x starts at a multiple of WORDS_PER_STEP, and may be
// padded to one. Rows are padded to whole vectors with zeros.
void pack_rows(const Operand* operand, const PackedBlock* block);
// [x / panel][word][x % panel]. Pads x to whole panels, and may pad words to a
// multiple of WORDS_PER_STEP.
void pack_panels(const Operand* operand, const PackedBlock* block,
                 int64_t panel);

#endif  // TC_EMIT_CPU_PACK_H_
