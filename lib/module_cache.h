// Keeps a whole module in the kernel cache, so that a compile which repeats an
// earlier one runs no pass. That is only for a compile whose one input is its
// source, and whose one output is the module.
#ifndef TC_MODULE_CACHE_H_
#define TC_MODULE_CACHE_H_

#include "link/cache.h"
#include "tc/compiler.h"

typedef struct {
  bool applies;  // the caller may clear it
  Cache cache;
  Digest key;
  tc_sink output;
  Binary module;
} ModuleCache;

// True where `out->module` is now the result. Close it either way.
bool open_module_cache(const tc_compile_options* options, MlirStringRef source,
                       const char* file_name, ModuleCache* out);
// Passes on to `output` what it gets, and keeps a copy.
tc_sink record_module(ModuleCache* modules, tc_sink output);
void close_module_cache(ModuleCache* modules, bool should_store);

#endif  // TC_MODULE_CACHE_H_
