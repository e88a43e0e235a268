#include <inttypes.h>
#include <stdio.h>

#include "common/module_file.h"
#include "dump/dump.h"

static void print_text(const char* before, const char* text) {
  fputs(before, stdout);
  tc_print_text(stdout, text);
}

// Prints nothing for an empty string.
static void print_field(const tc_module* module, const char* before,
                        tc_file_string value) {
  const char* text = tc_module_string(module, value);
  if (!*text) return;
  print_text(before, text);
  putchar('\n');
}

static void print_types(const tc_tensor_type* types, size_t count) {
  putchar('(');
  for (size_t i = 0; i < count; i++) {
    print_text(i ? ", " : "", tc_tensor_type_text(&types[i]).text);
  }
  putchar(')');
}

static void print_function(const tc_function* function) {
  print_text("function ", function->name);
  print_types(function->arguments, function->argument_count);
  fputs(" -> ", stdout);
  print_types(function->results, function->result_count);
  for (size_t i = 0; i < function->updated_count; i++) {
    printf("%sargument %zu", i ? ", " : ", updates ",
           function->updated_arguments[i]);
  }
  putchar('\n');
}

static void print_resources(const tc_file_target* target,
                            const tc_file_kernel* kernel) {
  if (target->driver == TC_DRIVER_CPU) {
    printf("    scratch: %" PRIu64 " bytes a thread\n", kernel->scratch_bytes);
    return;
  }
  printf("    block: %" PRIu32 " threads\n", kernel->block_size);
  if (kernel->cluster_size > 1) {
    printf("    cluster: %d blocks\n", kernel->cluster_size);
  }
  if (kernel->flags & TC_KERNEL_PERSISTENT) puts("    grid: persistent");
  if (target->driver != TC_DRIVER_SIM) {
    printf("    registers: %" PRIu32 "\n    spills: %" PRIu32 " bytes\n",
           kernel->registers, kernel->spill_bytes);
  }
  printf("    shared memory: %" PRIu64 " bytes\n",
         (uint64_t)kernel->shared_bytes + kernel->dynamic_shared_bytes);
}

static void print_tensor_maps(const tc_module* module, size_t kernel) {
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_TENSOR_MAPS);
       i++) {
    const tc_file_tensor_map* map =
        tc_module_record(module, TC_SECTION_TENSOR_MAPS, i);
    if (map->kernel != kernel) continue;
    printf("    tensor map: argument %" PRIu32 ", box ", map->argument);
    for (uint32_t dim = map->rank; dim-- > 0;) {
      printf("%" PRIu32 "%s", map->box[dim], dim ? "x" : "");
    }
    printf(", swizzle %" PRIu32 " bytes\n", map->swizzle_bytes);
  }
}

static void print_target(const tc_module* module,
                         const tc_file_target* target) {
  print_text("target ", tc_module_string(module, target->name));
  printf(": %" PRIu32 " kernel%s\n", target->kernel_count,
         target->kernel_count == 1 ? "" : "s");
  print_field(module, "  host: ", target->host_arch);
  print_field(module, "  host features: ", target->host_features);
  for (size_t i = 0; i < target->kernel_count; i++) {
    const tc_file_kernel* kernel =
        tc_module_record(module, TC_SECTION_KERNELS, target->first_kernel + i);
    print_field(module, "  kernel ", kernel->name);
    print_field(module, "    location: ", kernel->location);
    print_field(module, "    config: ", kernel->config);
    print_resources(target, kernel);
    print_tensor_maps(module, target->first_kernel + i);
  }
}

// NULL for a weight that is in the module.
static const tc_file_parameter* parameter_for(const tc_module* module,
                                              size_t weight) {
  for (size_t i = 0;; i++) {
    const tc_file_parameter* parameter =
        tc_module_record(module, TC_SECTION_PARAMETERS, i);
    if (!parameter || parameter->weight == weight) return parameter;
  }
}

static void print_weight(const tc_module* module, size_t index) {
  const tc_file_weight* weight =
      tc_module_record(module, TC_SECTION_WEIGHTS, index);
  const char* name = tc_module_string(module, weight->name);
  printf("weight %zu", index);
  print_text(*name ? " " : "", name);
  const tc_file_parameter* parameter = parameter_for(module, index);
  uint32_t tensor = parameter ? parameter->tensor : weight->tensor;
  printf(": %s, %" PRIu64 " bytes",
         tc_tensor_type_text(tc_module_tensor_type(module, tensor)).text,
         weight->size);
  if (parameter) {
    fputs(parameter->is_elided ? ", elided" : ", outside the module", stdout);
  }
  putchar('\n');
}

void dump_listing(const tc_module* module) {
  for (size_t i = 0; i < tc_module_function_count(module); i++) {
    print_function(tc_module_function(module, i));
  }
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_TARGETS);
       i++) {
    print_target(module, tc_module_record(module, TC_SECTION_TARGETS, i));
  }
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_WEIGHTS);
       i++) {
    print_weight(module, i);
  }
}
