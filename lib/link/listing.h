// Each kernel's LLVM IR and machine code, as text for people.
#ifndef TC_LINK_LISTING_H_
#define TC_LINK_LISTING_H_

#include "link/link.h"

typedef struct {
  Op kernel;
  Text llvm_ir, assembly;
  Text sass;  // empty without CUDA's ptxas and nvdisasm
  bool ok;    // false after an error
} Listing;
typedef ARRAY(Listing) ListingArray;

// The caller frees the items and their texts.
ListingArray list_kernels(const Program* program);

#endif  // TC_LINK_LISTING_H_
