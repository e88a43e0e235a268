// What the files that turn memrefs into tensors share.
#ifndef TC_IMPORT_MEMREFS_H_
#define TC_IMPORT_MEMREFS_H_

#include "import/regions.h"

// memref_views.c

bool is_memref(Value value);
// The tensor type of the same shape and element as a ranked memref.
Type tensor_for(Type memref);
// Whether `op` gives some of the elements of its first operand another name.
bool is_view(Op op);
// The memref of which `memref` is a view, through any number of them.
Value root_of(Value memref);
// The elements of `memref`, where its root holds `contents`.
Value read_view(Builder* b, Value memref, Value contents);
// What the root holds after `elements` are written to `memref`.
Value write_view(Builder* b, Value memref, Value contents, Value elements);

#endif  // TC_IMPORT_MEMREFS_H_
