#include "target/target.h"

#include "bridge/toolchain.h"
#include "llvm-c/Core.h"
#include "llvm-c/TargetMachine.h"

#define SET_TEXT(field, ...) (void)snprintf(field, sizeof(field), __VA_ARGS__)

static void use_this_machine(Target* target) {
  char* cpu = LLVMGetHostCPUName();
  char* features = LLVMGetHostCPUFeatures();
  SET_TEXT(target->host_cpu, "%s", cpu);
  SET_TEXT(target->host_features, "%s", features);
  LLVMDisposeMessage(cpu);
  LLVMDisposeMessage(features);
}

static void add_feature(MlirStringRef feature, void* text) {
  append_format(text, ",+%.*s", (int)feature.length, feature.data);
}

static bool use_named_cpu(Target* target, const char* cpu) {
  Text features = {0};
  if (!bridge_x86_features(cpu, add_feature, &features)) return false;
  SET_TEXT(target->host_cpu, "%s", cpu);
  SET_TEXT(target->host_features, "%s", features.data + 1);
  free(features.data);
  return true;
}

bool next_feature(const Target* target, MlirStringRef* feature) {
  const char* plus =
      strchr(feature->data ? feature->data : target->host_features, '+');
  if (plus) *feature = mlirStringRefCreate(plus + 1, strcspn(plus + 1, ","));
  return plus != NULL;
}

static bool has_feature(const Target* target, const char* name) {
  for (MlirStringRef feature = {0}; next_feature(target, &feature);) {
    if (mlirStringRefEqual(feature, string_ref(name))) return true;
  }
  return false;
}

static const CpuModel* best_cpu_model(const Target* target) {
  for (const CpuModel* model = cpu_models;; model++) {
    bool fits = true;
    for (int i = 0; i < COUNT_OF(model->needs) && model->needs[i]; i++) {
      fits &= has_feature(target, model->needs[i]);
    }
    if (fits) return model;
  }
}

static const char* driver_name(const GpuModel* gpu) {
  return gpu->vendor == NVIDIA ? "cuda" : "rocm";
}

static bool is_named(const char* name, const char* driver, const char* arch) {
  size_t length = strlen(driver);
  return strncmp(name, driver, length) == 0 && name[length] == ':' &&
         strcmp(name + length + 1, arch) == 0;
}

static bool parse_gpu_target(const char* name, Target* target) {
  for (const GpuModel* gpu = gpu_models; gpu->arch; gpu++) {
    if (is_named(name, "sim", gpu->arch)) {
      target->driver = TC_DRIVER_SIM;
      use_this_machine(target);
    } else if (is_named(name, driver_name(gpu), gpu->arch)) {
      target->driver = gpu->vendor == NVIDIA ? TC_DRIVER_CUDA : TC_DRIVER_ROCM;
      SET_TEXT(target->host_cpu, "x86-64");
    } else {
      continue;
    }
    target->gpu = gpu;
    SET_TEXT(target->arch, "%s", gpu->arch);
    SET_TEXT(target->name, "%s", name);
    return true;
  }
  return false;
}

bool parse_target(const char* name, Target* out) {
  *out = (Target){.driver = TC_DRIVER_CPU};
  if (strcmp(name, "cpu") == 0) {
    use_this_machine(out);
  } else if (strncmp(name, "cpu:", 4) != 0) {
    return parse_gpu_target(name, out);
  } else if (!use_named_cpu(out, name + 4)) {
    return false;
  }
  out->cpu = best_cpu_model(out);
  SET_TEXT(out->arch, "%s", out->host_cpu);
  SET_TEXT(out->name, "cpu:%s", out->host_cpu);
  return true;
}

char* unknown_target_message(const char* name) {
  Text message = {0};
  append_format(&message,
                "unknown target '%s'; the targets are cpu, cpu:NAME (an x86-64 "
                "CPU as LLVM names it, such as x86-64-v3 or znver4)",
                name);
  for (const GpuModel* gpu = gpu_models; gpu->arch; gpu++) {
    append_format(&message, ", %s:%s", driver_name(gpu), gpu->arch);
  }
  for (const GpuModel* gpu = gpu_models; gpu->arch; gpu++) {
    append_format(&message, ", sim:%s", gpu->arch);
  }
  return message.data;
}

const MatrixInstruction* find_instruction(const GpuModel* gpu,
                                          const char* name) {
  if (strcmp(name, gpu->outer_product->name) == 0) return gpu->outer_product;
  for (const MatrixInstruction* row = gpu->instructions; row->name; row++) {
    if (strcmp(name, row->name) == 0) return row;
  }
  return NULL;
}

Attr inherited_attr(Op op, const char* name) {
  for (; op.ptr; op = mlirOperationGetParentOperation(op)) {
    Attr attr =
        mlirOperationGetDiscardableAttributeByName(op, string_ref(name));
    if (attr.ptr) return attr;
  }
  return mlirAttributeGetNull();
}

bool target_of(Op op, Target* out) {
  Attr attr = inherited_attr(op, "tc.target");
  const char* name = attr.ptr ? attr_string(attr) : "cpu";
  if (parse_target(name, out)) return true;
  char* message = unknown_target_message(name);
  error_at(location_of(op), "%s", message);
  free(message);
  return false;
}
