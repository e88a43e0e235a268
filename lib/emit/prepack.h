// Constant right operands, laid out in panels once, when a module is prepared.
// They keep their element type, so a narrow weight stays narrow in memory.
#ifndef TC_EMIT_PREPACK_H_
#define TC_EMIT_PREPACK_H_

#include "emit/cpu_config.h"

// Builds a tc.pack of `tensor`, which is what the right factor reads.
Op build_pack(Builder* b, const Contraction* c, const CpuConfig* config,
              Value tensor);
// Builds the tc.unpack that undoes `pack`.
Value build_unpack(Builder* b, Op pack, Value packed);

typedef struct {
  Value address;  // of this batch's first panel; null where not prepacked
  Type element;
  int64_t panel_stride;  // in words
} Prepacked;

// False after an error, where the layout is not the one that the config reads.
bool find_prepacked(Emitter* e, const Contraction* c, const CpuConfig* config,
                    Value batch, Prepacked* out);

bool emit_pack_kernel(Emitter* e);

#endif  // TC_EMIT_PREPACK_H_
