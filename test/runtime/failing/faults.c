#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../require.h"
#include "../stand_in.h"

enum {
  MOST_HELD = 8192,
  MOST_DESCRIPTORS = 64,
  PATIENCE_MS = 20000,
  DRIVER_ERROR = 999
};

static fault plan;
static void* driver;
static atomic_bool is_watching, is_failing;
// Before that, what a thread allocates is a sanitizer's.
static _Thread_local bool has_started;
static atomic_long request_count;
static atomic_long mapped_bytes;
static int first_descriptor_count;

static struct {
  _Atomic(void*) memory;
  void* taker;
} held[MOST_HELD];

static bool is_in(void* code, const char* library) {
  struct dl_find_object object;
  return _dl_find_object(code, &object) == 0 &&
         strstr(object.dlfo_link_map->l_name, library);
}

// The stand-in's memory is the driver's, which has faults of its own.
static bool refuses(void* taker) {
  if (!is_failing || !has_started || is_in(taker, "stand-ins/")) return false;
  long number = ++request_count;
  if (number < plan.first || (number > plan.first && !plan.is_permanent)) {
    return false;
  }
  errno = ENOMEM;
  return true;
}

// The dynamic loader keeps what it takes for threads and for drivers.
static void* hold(void* memory, void* taker) {
  if (!memory || !is_watching || is_in(taker, "ld-linux")) return memory;
  for (int i = 0; i < MOST_HELD; i++) {
    if (atomic_compare_exchange_strong(&held[i].memory, &(void*){0}, memory)) {
      held[i].taker = taker;
      return memory;
    }
  }
  abort();
}

static void let_go(void* memory) {
  for (int i = 0; memory && is_watching && i < MOST_HELD; i++) {
    if (held[i].memory != memory) continue;
    held[i].memory = NULL;
    return;
  }
}

#define TAKER __builtin_return_address(0)

typedef struct {
  __typeof__(malloc)* malloc;
  __typeof__(calloc)* calloc;
  __typeof__(aligned_alloc)* aligned_alloc;
  __typeof__(realloc)* realloc;
  __typeof__(free)* free;
  __typeof__(mmap)* mmap;
  __typeof__(munmap)* munmap;
  __typeof__(mprotect)* mprotect;
  __typeof__(memfd_create)* memfd_create;
  __typeof__(pthread_create)* pthread_create;
} originals;

#define FIND(name) found.name = (__typeof__(name)*)dlsym(RTLD_NEXT, #name)

// All at once: a later dlsym would disturb the loader's report of an error.
static const originals* original(void) {
  static originals found;
  if (found.malloc) return &found;
  FIND(malloc);
  FIND(calloc);
  FIND(aligned_alloc);
  FIND(realloc);
  FIND(free);
  FIND(mmap);
  FIND(munmap);
  FIND(mprotect);
  FIND(memfd_create);
  FIND(pthread_create);
  return &found;
}

TC_API void* malloc(size_t size) {
  return refuses(TAKER) ? NULL : hold(original()->malloc(size), TAKER);
}

TC_API void* calloc(size_t nmemb, size_t size) {
  return refuses(TAKER) ? NULL : hold(original()->calloc(nmemb, size), TAKER);
}

TC_API void* aligned_alloc(size_t alignment, size_t size) {
  return refuses(TAKER)
             ? NULL
             : hold(original()->aligned_alloc(alignment, size), TAKER);
}

TC_API void* realloc(void* ptr, size_t size) {
  if (refuses(TAKER)) return NULL;
  let_go(ptr);
  return hold(original()->realloc(ptr, size), TAKER);
}

TC_API void free(void* ptr) {
  let_go(ptr);
  original()->free(ptr);
}

static long in_pages(size_t length) {
  size_t page = (size_t)getpagesize();
  return (long)((length + page - 1) / page * page);
}

TC_API void* mmap(void* addr, size_t len, int prot, int flags, int fd,
                  off_t offset) {
  if (refuses(TAKER)) return MAP_FAILED;
  void* mapping = original()->mmap(addr, len, prot, flags, fd, offset);
  if (mapping != MAP_FAILED && !(flags & MAP_FIXED)) {
    mapped_bytes += in_pages(len);
  }
  return mapping;
}

TC_API int munmap(void* addr, size_t len) {
  int result = original()->munmap(addr, len);
  if (result == 0) mapped_bytes -= in_pages(len);
  return result;
}

TC_API int mprotect(void* addr, size_t len, int prot) {
  return refuses(TAKER) ? -1 : original()->mprotect(addr, len, prot);
}

TC_API int memfd_create(const char* name, unsigned flags) {
  return refuses(TAKER) ? -1 : original()->memfd_create(name, flags);
}

typedef struct {
  void* (*run)(void*);
  void* argument;
} thread_start;

static void* run_thread(void* data) {
  thread_start start = *(thread_start*)data;
  original()->free(data);
  has_started = true;
  return start.run(start.argument);
}

TC_API int pthread_create(pthread_t* newthread, const pthread_attr_t* attr,
                          void* (*start_routine)(void*), void* arg) {
  if (refuses(TAKER)) return EAGAIN;
  thread_start* start = original()->malloc(sizeof *start);
  *start = (thread_start){start_routine, arg};
  return original()->pthread_create(newthread, attr, run_thread, start);
}

#define STAND_IN(name) ((__typeof__(name)*)dlsym(driver, #name))

static int count_descriptors(void) {
  int count = 0;
  for (int i = 0; i < MOST_DESCRIPTORS; i++) count += fcntl(i, F_GETFD) >= 0;
  return count;
}

void start_fault(fault planned) {
  plan = planned;
  mapped_bytes = 0;
  first_descriptor_count = count_descriptors();
  if (plan.driver) {
    driver = dlopen(plan.driver, RTLD_NOW);
    REQUIRE(driver);
    STAND_IN(stand_in_fail_call)(plan.first, DRIVER_ERROR);
  }
  is_watching = true;
  is_failing = !driver;
}

void end_fault(void) { is_failing = false; }

bool fault_has_struck(void) {
  return driver ? STAND_IN(stand_in_has_failed)() : request_count >= plan.first;
}

static bool holds_anything(void) {
  for (int i = 0; i < MOST_HELD; i++) {
    if (held[i].memory) return true;
  }
  if (driver && STAND_IN(stand_in_live_objects)() != 0) return true;
  return mapped_bytes != 0 || count_descriptors() != first_descriptor_count;
}

bool all_comes_back(void) {
  for (int waited = 0; waited < PATIENCE_MS; waited++) {
    if (!holds_anything()) return true;
    usleep(1000);
  }
  fprintf(stderr, "left: %ld mapped bytes, %d descriptors\n",
          (long)mapped_bytes, count_descriptors() - first_descriptor_count);
  for (int i = 0; i < MOST_HELD; i++) {
    Dl_info taker;
    if (!held[i].memory || !dladdr(held[i].taker, &taker)) continue;
    fprintf(stderr, "left: memory taken at %s %#tx\n", taker.dli_fname,
            (char*)held[i].taker - (char*)taker.dli_fbase);
  }
  return false;
}
