// Constant right operands, laid out in panels once, when a module is prepared.
// They keep their element type, so a narrow weight stays narrow in memory. Its
// scales and zero points get panels of their own.
#ifndef TC_EMIT_PREPACK_H_
#define TC_EMIT_PREPACK_H_

#include "emit/cpu_config.h"

// Elements of under a byte are packed in words of this many steps along K.
enum { FIELDS_PER_WORD = 4 };

// Whether tc.pack can lay the right factor's largest input out ahead of time.
bool can_prepack(const Contraction* c);
// Whether it can do so with this input of the hero.
bool can_prepack_input(const Contraction* c, int input);
// Whether the right factor takes more than converting one whole element.
bool is_dequantized(const Contraction* c);

// Builds a tc.pack of `tensor`, which is what this input of the hero reads.
Op build_pack(Builder* b, const Contraction* c, int input,
              const CpuConfig* config, Value tensor);
// Builds the tc.unpack that undoes `pack`.
Value build_unpack(Builder* b, Op pack, Value packed);

typedef struct {
  Value address;  // of this batch's first panel; null where not prepacked
  Type element;
  int64_t panel_stride;  // in words
  Offset depth;          // the step along K, of those that the input has
} Prepacked;

// Of the right factor's largest input. False after an error, where the layout
// of any input is not the one that the config reads.
bool find_prepacked(Emitter* e, const Contraction* c, const CpuConfig* config,
                    Value batch, Prepacked* out);
// Of any input, once that has succeeded.
Prepacked prepacked_input(Emitter* e, const Contraction* c, int input,
                          Value batch);

bool emit_pack_kernel(Emitter* e);

#endif  // TC_EMIT_PREPACK_H_
