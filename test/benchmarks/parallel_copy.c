// memcpy on several threads, as a library for the kernel benchmark. The threads
// spin between copies, so waking them costs next to nothing.
#include "parallel_copy.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { kCacheLine = 64 };

typedef struct {
  _Alignas(kCacheLine) atomic_bool busy;
  atomic_bool stopped;
  char* to;
  const char* from;
  size_t size;
  pthread_t thread;
} Part;

struct Copier {
  size_t count;
  Part parts[];
};

static void* serve(void* argument) {
  Part* part = argument;
  while (!part->stopped) {
    if (!part->busy) continue;
    memcpy(part->to, part->from, part->size);
    part->busy = false;
  }
  return NULL;
}

Copier* copier_create(char* to, const char* from, size_t size, size_t threads) {
  Copier* copier =
      aligned_alloc(kCacheLine, sizeof *copier + threads * sizeof(Part));
  if (!copier) return NULL;
  size_t share = size / threads / kCacheLine * kCacheLine;
  for (copier->count = 0; copier->count < threads; copier->count++) {
    size_t start = copier->count * share;
    Part* part = &copier->parts[copier->count];
    *part = (Part){.from = from + start};
    part->to = to + start;
    part->size = copier->count + 1 == threads ? size - start : share;
    if (copier->count > 0 && pthread_create(&part->thread, NULL, serve, part)) {
      copier_free(copier);
      return NULL;
    }
  }
  return copier;
}

void copier_run(Copier* copier) {
  Part* parts = copier->parts;
  for (size_t i = 1; i < copier->count; i++) parts[i].busy = true;
  memcpy(parts[0].to, parts[0].from, parts[0].size);
  for (size_t i = 1; i < copier->count; i++) {
    while (parts[i].busy) continue;
  }
}

void copier_free(Copier* copier) {
  for (size_t i = 1; i < copier->count; i++) {
    copier->parts[i].stopped = true;
    pthread_join(copier->parts[i].thread, NULL);
  }
  free(copier);
}
