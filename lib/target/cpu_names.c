#include "target/cpu_names.h"

#include "bridge/toolchain.h"
#include "llvm-c/Core.h"
#include "llvm-c/TargetMachine.h"

// What `uname -m`, Debian and Docker call the baselines.
static const struct {
  const char* name;
  const Architecture* host;
} aliases[] = {{"x86_64", &x86_64},
               {"amd64", &x86_64},
               {"aarch64", &aarch64},
               {"arm64", &aarch64}};

// LLVM gets its generic AArch64 CPU and only these extensions, so it can emit
// no others, and a module requires no others. The rest, such as SVE and
// pointer authentication, would do nothing for the emitters' code.
#define GENERIC_AARCH64 "generic"
static const char* const useful_extensions[] = {"neon", "dotprod"};

void use_baseline(Target* target, const Architecture* host) {
  target->host = host;
  SET_TEXT(target->host_cpu, "%s",
           host == &aarch64 ? GENERIC_AARCH64 : host->baseline);
}

void use_this_machine(Target* target) {
  char* cpu = LLVMGetHostCPUName();
  char* features = LLVMGetHostCPUFeatures();
  target->host = &x86_64;
  SET_TEXT(target->arch, "%s", cpu);
  SET_TEXT(target->host_cpu, "%s", cpu);
  SET_TEXT(target->host_features, "%s", features);
  LLVMDisposeMessage(cpu);
  LLVMDisposeMessage(features);
}

static void add_feature(MlirStringRef feature, void* text) {
  append_format(text, ",+%.*s", (int)feature.length, feature.data);
}

static void add_if_useful(MlirStringRef feature, void* text) {
  for (int i = 0; i < COUNT_OF(useful_extensions); i++) {
    if (string_is(feature, useful_extensions[i])) add_feature(feature, text);
  }
}

// A version of the architecture, such as armv8.2-a, is tuned for no CPU.
static void tune_if_named(MlirStringRef cpu, void* data) {
  Target* target = data;
  MlirStringRef named =
      mlirStringRefCreate(target->arch, strcspn(target->arch, "+"));
  if (mlirStringRefEqual(cpu, named)) {
    SET_TEXT(target->tuned_cpu, "%.*s", (int)cpu.length, cpu.data);
  }
}

static bool use_x86_cpu(Target* target, Text* features) {
  if (!bridge_x86_features(target->arch, add_feature, features)) return false;
  target->host = &x86_64;
  SET_TEXT(target->host_cpu, "%s", target->arch);
  return true;
}

static bool use_aarch64_cpu(Target* target, Text* features) {
  const char* name = target->arch;
  // Whoever writes cpu:generic hardly means another architecture.
  if (strcmp(name, GENERIC_AARCH64) == 0) return false;
  if (strcmp(name, aarch64.baseline) == 0) name = "armv8-a";
  if (!bridge_aarch64_features(name, add_if_useful, features)) return false;
  use_baseline(target, &aarch64);
  bridge_aarch64_cpus(tune_if_named, target);
  return features->data != NULL;  // without NEON, there are none
}

bool use_named_cpu(Target* target, const char* name) {
  for (int i = 0; i < COUNT_OF(aliases); i++) {
    if (strcmp(name, aliases[i].name) == 0) name = aliases[i].host->baseline;
  }
  if (strlen(name) >= sizeof target->arch) return false;
  SET_TEXT(target->arch, "%s", name);
  Text features = {0};
  bool known =
      use_x86_cpu(target, &features) || use_aarch64_cpu(target, &features);
  if (known) SET_TEXT(target->host_features, "%s", features.data + 1);
  free(features.data);
  return known;
}

typedef struct {
  MlirStringRef typed, nearest;
  unsigned distance;
} Search;

static void keep_if_nearer(MlirStringRef cpu, void* data) {
  Search* search = data;
  unsigned distance = bridge_edit_distance(search->typed, cpu);
  if (distance >= search->distance || string_is(cpu, GENERIC_AARCH64)) return;
  search->nearest = cpu;
  search->distance = distance;
}

char* nearest_cpu(const char* name) {
  // One character in four may be wrong.
  Search search = {.typed = string_ref(name), .distance = strlen(name) / 4 + 1};
  keep_if_nearer(string_ref("armv8-a"), &search);
  for (int i = 0; i < COUNT_OF(aliases); i++) {
    keep_if_nearer(string_ref(aliases[i].name), &search);
  }
  bridge_x86_cpus(keep_if_nearer, &search);
  bridge_aarch64_cpus(keep_if_nearer, &search);
  if (!search.nearest.data) return NULL;
  return format_string("%.*s", (int)search.nearest.length, search.nearest.data);
}
