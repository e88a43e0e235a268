#include "bisect/replays.h"

#include <stdlib.h>
#include <string.h>

#include "common/compiled_module.h"
#include "common/module_file.h"

static bool make_room(replay_table* table, size_t site) {
  if (site < table->site_count) return true;
  replay** grown =
      (replay**)realloc((void*)table->by_site, (site + 1) * sizeof *grown);
  if (!grown) return false;
  table->by_site = grown;
  while (table->site_count <= site) grown[table->site_count++] = NULL;
  return true;
}

static bool copy_routine(const char* text, routine* out) {
  out->text = text ? strdup(text) : NULL;
  return out->text || !text;
}

static void free_routine(routine* code) {
  tc_prepared_module_free(code->prepared);
  tc_module_free(code->module);
  free(code->text);
}

bool replay_table_add(void* table, const tc_replay* given) {
  replay_table* all = table;
  replay* kernel = malloc(sizeof *kernel);
  if (!kernel) return FAIL("out of memory");
  *kernel = (replay){.program = strdup(given->program),
                     .is_packed = calloc(given->input_count + 1, sizeof(bool)),
                     .input_count = given->input_count,
                     .packs = given->packs,
                     .is_checked_by_reader = given->is_checked_by_reader,
                     .next = all->first};
  all->first = kernel;
  bool ok = kernel->program && kernel->is_packed &&
            copy_routine(given->reference, &kernel->reference) &&
            copy_routine(given->totals, &kernel->totals);
  if (ok)
    memcpy(kernel->is_packed, given->is_packed,
           given->input_count * sizeof(bool));
  for (size_t i = 0; ok && i < given->site_count; i++) {
    ok = make_room(all, given->sites[i]);
    if (ok) all->by_site[given->sites[i]] = kernel;
  }
  return ok || FAIL("out of memory");
}

void replay_table_free(replay_table* table) {
  while (table->first) {
    replay* kernel = table->first;
    table->first = kernel->next;
    free_routine(&kernel->reference);
    free_routine(&kernel->totals);
    free(kernel->program);
    free(kernel->is_packed);
    free(kernel);
  }
  free((void*)table->by_site);
}

static bool compile_once(routine* code, const oracle* with) {
  if (code->prepared) return true;
  tc_input_file source = {code->text, strlen(code->text)};
  return tc_compile_and_open(&with->compile, source, "<reference>",
                             &code->module) == TC_COMPILE_OK &&
         tc_succeeded(TOOL, tc_module_prepare(code->module, with->cpu, NULL,
                                              &code->prepared));
}

// A context of its own for each call, so that no memory stays behind.
bool run_routine(routine* code, const oracle* with, const host_tensor* inputs,
                 host_tensor* results, size_t count) {
  if (!compile_once(code, with)) return false;
  const tc_function* function = tc_module_function(code->module, 0);
  if (function->result_count != count)
    return FAIL("the reference has another number of results");
  loaded_module loaded = {code->module, with->cpu, code->prepared, NULL};
  invocation call = {0};
  bool ok = tc_succeeded(TOOL, tc_context_create(code->prepared, NULL,
                                                 &loaded.context)) &&
            invocation_create(&call, &loaded, function);
  for (size_t i = 0; ok && i < function->argument_count; i++) {
    ok = upload_tensor(with->cpu, &inputs[i], &call.arguments[i]);
  }
  ok = ok && tc_succeeded(TOOL, invocation_run(&call));
  for (size_t i = 0; ok && i < count; i++)
    ok = download_tensor(call.results[i], &results[i]);
  invocation_destroy(&call);
  tc_context_free(loaded.context);
  return ok;
}
