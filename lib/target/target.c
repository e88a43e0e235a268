#include "target/target.h"

#include "target/cpu_names.h"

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
  for (const CpuModel* model = target->host->models;; model++) {
    bool fits = !model->family || strncmp(target->arch, model->family,
                                          strlen(model->family)) == 0;
    for (int i = 0; i < COUNT_OF(model->needs) && model->needs[i]; i++) {
      fits &= has_feature(target, model->needs[i]);
    }
    if (fits) return model;
  }
}

static const char* driver_name(const GpuModel* gpu) {
  return gpu->vendor == NVIDIA ? "cuda" : "rocm";
}

// What follows "DRIVER:ARCH" in `name`; null where it begins otherwise.
static const char* after_gpu(const char* name, const char* driver,
                             const char* arch) {
  size_t length = strlen(driver);
  if (strncmp(name, driver, length) != 0 || name[length] != ':') return NULL;
  name += length + 1;
  return strncmp(name, arch, strlen(arch)) == 0 ? name + strlen(arch) : NULL;
}

static bool parse_gpu_target(const char* name, Target* target) {
  for (const GpuModel* gpu = gpu_models; gpu->arch; gpu++) {
    const char* simulated = after_gpu(name, "sim", gpu->arch);
    const char* host = after_gpu(name, driver_name(gpu), gpu->arch);
    if (simulated && !*simulated) {
      target->driver = TC_DRIVER_SIM;
      use_this_machine(target);
    } else if (host && (!*host || strcmp(host, "@aarch64") == 0)) {
      target->driver = gpu->vendor == NVIDIA ? TC_DRIVER_CUDA : TC_DRIVER_ROCM;
      use_baseline(target, *host ? &aarch64 : &x86_64);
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
  SET_TEXT(out->name, "cpu:%s", out->arch);
  return true;
}

char* unknown_target_message(const char* name) {
  Text message = {0};
  append_format(&message, "unknown target '%s'; ", name);
  char* nearest = nearest_cpu(strncmp(name, "cpu:", 4) ? name : name + 4);
  if (nearest) append_format(&message, "did you mean cpu:%s? ", nearest);
  append_format(&message,
                "%s targets are cpu, cpu:NAME (an x86-64 or AArch64 CPU as "
                "LLVM names it, such as x86-64-v3, znver4 or neoverse-n1; "
                "x86-64 and aarch64 run on any)",
                nearest ? "The" : "the");
  free(nearest);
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
