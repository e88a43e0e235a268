#ifndef TC_TEST_BENCHMARKS_PARALLEL_COPY_H_
#define TC_TEST_BENCHMARKS_PARALLEL_COPY_H_

#include <stddef.h>

typedef struct Copier Copier;

// Borrows both ranges. `threads` counts the caller's. NULL on failure.
Copier* copier_create(char* to, const char* from, size_t size, size_t threads);
void copier_run(Copier* copier);
void copier_free(Copier* copier);

#endif  // TC_TEST_BENCHMARKS_PARALLEL_COPY_H_
