#include "module_cache.h"

#include "bridge/passes.h"

// A larger module would push out much of what shares its subfolder.
enum { MODULES_PER_CACHE = 64 };

static size_t most_module_bytes(const ModuleCache* modules) {
  return modules->cache.most_bytes / MODULES_PER_CACHE;
}

static bool is_plain(const tc_compile_options* options) {
  return options->emit == TC_STAGE_MODULE && !options->remarks &&
         !options->dump && !options->replay && !options->spec &&
         !options->line_tables && options->parameter_count == 0 &&
         !bridge_has_flags();
}

bool open_module_cache(const tc_compile_options* options, MlirStringRef source,
                       const char* file_name, ModuleCache* out) {
  *out = (ModuleCache){0};
  if (!options->cache_folder || !is_plain(options)) return false;
  open_cache(&out->cache, options->cache_folder, options->cache_bytes);
  out->applies = source.length <= 2 * most_module_bytes(out);
  if (!out->applies) return false;
  char* settings =
      format_string("%d %d %s %s", options->unoptimized, options->allow_tf32,
                    options->targets ? options->targets : "", file_name);
  out->key = source_key(&out->cache, settings, source);
  free(settings);
  return load_binary(&out->cache, out->key, &out->module);
}

static bool write_and_keep(void* data, const void* bytes, size_t size) {
  ModuleCache* modules = data;
  modules->applies &=
      modules->module.code.length + size <= most_module_bytes(modules);
  if (modules->applies) append_bytes(&modules->module.code, bytes, size);
  return modules->output.write(modules->output.data, bytes, size);
}

tc_sink record_module(ModuleCache* modules, tc_sink output) {
  modules->output = output;
  return (tc_sink){write_and_keep, modules};
}

void close_module_cache(ModuleCache* modules, bool should_store) {
  if (modules->applies && should_store) {
    store_binary(&modules->cache, modules->key, &modules->module);
    close_cache(&modules->cache);
  }
  free_binary(&modules->module);
}
