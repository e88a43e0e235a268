// Loads and stores through raw pointers. Alignments are in bytes.
#ifndef TC_IR_MEMORY_H_
#define TC_IR_MEMORY_H_

#include "ir/builder.h"

// Both GPU vendors number these alike.
enum { HOST_MEMORY = 0, GLOBAL_MEMORY = 1, SHARED_MEMORY = 3 };
enum { BUFFER_RESOURCE = 8 };  // AMD's descriptor of a range

// &base[index], for an array of the elements of `type`.
Value element_address(Builder* b, Value base, Type type, Value index);
Value byte_address(Builder* b, Value base, int64_t bytes);

Value load(Builder* b, Type type, Value address, int64_t alignment);
void store(Builder* b, Value value, Value address, int64_t alignment);
// A null mask is all true. Lanes that are off read as zero.
Value masked_load(Builder* b, Type type, Value address, int64_t alignment,
                  Value mask);
void masked_store(Builder* b, Value value, Value address, int64_t alignment,
                  Value mask);
// A scalar or vector at base[index], aligned to its whole size.
Value load_at(Builder* b, Type type, Value base, Value index);
void store_at(Builder* b, Value value, Value base, Value index);

// Into the L2 cache. The address need not be valid.
void prefetch(Builder* b, Value address);

// Defines an llvm.mlir.global in the module at whose end `module` stands. A
// null `value` leaves it undefined.
Op build_global(Builder* module, const char* name, Type type, Attr value,
                unsigned address_space, bool exported);
Value global_address(Builder* b, Op global);

#endif  // TC_IR_MEMORY_H_
