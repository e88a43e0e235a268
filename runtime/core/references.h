// Counts an object's owners, so that they may free it in any order.
#ifndef TC_RUNTIME_CORE_REFERENCES_H_
#define TC_RUNTIME_CORE_REFERENCES_H_

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

// Zeroed, it stands for one owner.
typedef struct {
  atomic_size_t beyond_first;
} tc_references;

// Takes a const object's too: the count is no part of its value.
static inline void tc_retain(const tc_references* references) {
  atomic_fetch_add_explicit(&((tc_references*)references)->beyond_first, 1,
                            memory_order_relaxed);
}

// True for the last owner, who then destroys the object. A sole owner has
// nobody to race with, and so spares itself the locked instruction.
static inline bool tc_release(tc_references* references) {
  return !atomic_load_explicit(&references->beyond_first,
                               memory_order_acquire) ||
         atomic_fetch_sub_explicit(&references->beyond_first, 1,
                                   memory_order_acq_rel) == 0;
}

#endif  // TC_RUNTIME_CORE_REFERENCES_H_
