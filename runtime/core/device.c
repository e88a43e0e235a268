#include "core/device.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/failure.h"
#include "cpu/cpu_driver.h"
#include "cpu/cpu_features.h"
#include "gpu/gpu_driver.h"

// Best first.
static const struct {
  const char* name;
  tc_driver_kind kind;
} drivers[] = {{"cuda", TC_DRIVER_CUDA},
               {"rocm", TC_DRIVER_ROCM},
               {"cpu", TC_DRIVER_CPU},
               {"sim", TC_DRIVER_SIM}};

static tc_status unknown_device(const char* name) {
  return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                 "unknown device '%s'; expected cpu, cuda[:N], rocm[:N] or "
                 "sim[:ARCH]",
                 name);
}

// `detail` is what follows the colon in `name`, or NULL.
static tc_status open_driver(tc_driver_kind kind, const char* name,
                             const char* detail,
                             const tc_device_options* options,
                             tc_device** out) {
  if (detail && (!*detail || kind == TC_DRIVER_CPU)) {
    return unknown_device(name);
  }
  if (kind == TC_DRIVER_CPU)
    return tc_cpu_device_open(options->thread_count, out);
  if (kind == TC_DRIVER_SIM)
    return tc_gpu_device_open(kind, 0, detail, options, out);
  long ordinal = detail ? strtol(detail, NULL, 10) : 0;
  if (ordinal > INT_MAX || (detail && detail[strspn(detail, "0123456789")])) {
    return unknown_device(name);
  }
  return tc_gpu_device_open(kind, (int)ordinal, NULL, options, out);
}

static tc_status open_named(const char* name, const tc_device_options* options,
                            tc_device** out) {
  size_t length = strcspn(name, ":");
  for (size_t i = 0; i < TC_COUNT(drivers); i++) {
    if (strlen(drivers[i].name) == length &&
        !strncmp(drivers[i].name, name, length)) {
      return open_driver(drivers[i].kind, name,
                         name[length] ? name + length + 1 : NULL, options, out);
    }
  }
  return unknown_device(name);
}

tc_status tc_device_open(const char* name, const tc_device_options* options,
                         tc_device** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(name);
  tc_device_options given;
  TC_TRY(tc_read_options(options, offsetof(tc_device_options, allocator),
                         &given, sizeof given));
  tc_allocator allocator = {0};
  TC_TRY(tc_allocator_copy(given.allocator, &allocator));
  tc_status status = open_named(name, &given, out);
  if (*out) (*out)->heap = (tc_heap){*out, allocator};
  return status;
}

static bool has_target_for(const tc_module* module, tc_driver_kind driver) {
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_TARGETS);
       i++) {
    const tc_file_target* target =
        tc_module_record(module, TC_SECTION_TARGETS, i);
    if (target->driver == driver) return true;
  }
  return false;
}

tc_status tc_device_open_best(const tc_module* module,
                              const tc_device_options* options,
                              tc_device** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(module);
  tc_status reasons = NULL;
  for (size_t i = 0; i < TC_COUNT(drivers); i++) {
    if (!has_target_for(module, drivers[i].kind)) continue;
    const tc_file_target* target = NULL;
    tc_status status = tc_device_open(drivers[i].name, options, out);
    if (*out) status = tc_device_select_target(*out, module, &target);
    if (!status) {
      tc_status_free(reasons);
      return NULL;
    }
    tc_device_free(*out);
    *out = NULL;
    reasons = tc_join_failures(reasons, status);
  }
  return reasons
             ? reasons
             : tc_fail(TC_STATUS_UNAVAILABLE,
                       "the module has no target that tc " TC_VERSION " knows");
}

void tc_device_free(tc_device* device) {
  if (device && tc_release(&device->references)) device->ops->destroy(device);
}

const char* tc_device_description(const tc_device* device) {
  return device->description;
}

size_t tc_device_thread_count(const tc_device* device) {
  return device->thread_count;
}

tc_driver_kind tc_device_kind(const tc_device* device) {
  return device ? device->driver : TC_DRIVER_CPU;
}

int tc_device_ordinal(const tc_device* device) {
  return device ? device->ordinal : 0;
}

tc_status tc_device_wait(tc_device* device, tc_queue* queue) {
  uint32_t error_word = 0;
  TC_TRY(device->ops->finish(queue, &error_word));
  if (error_word == 0) return NULL;
  return tc_fail(TC_STATUS_ASSERT_FAILED, "a kernel failed assert number %u",
                 (unsigned)error_word);
}

tc_status tc_cannot_capture(const char* reason) {
  return tc_fail(
      TC_STATUS_INVALID_ARGUMENT,
      "the stream is capturing a graph, which cannot hold a call that %s",
      reason);
}

static tc_status rank_target(const tc_device* device, const tc_module* module,
                             const tc_file_target* target, int* out_rank) {
  if (target->driver != device->driver) {
    return tc_fail(TC_STATUS_UNAVAILABLE, "is for another kind of device");
  }
  int host_rank = 0;
  TC_TRY(tc_cpu_check_features(tc_module_string(module, target->host_arch),
                               tc_module_string(module, target->host_features),
                               target->driver != TC_DRIVER_CPU, &host_rank));
  if (!device->ops->rank_target) {
    *out_rank = host_rank;
    return NULL;
  }
  return device->ops->rank_target(device, module, target, out_rank);
}

tc_status tc_device_select_target(const tc_device* device,
                                  const tc_module* module,
                                  const tc_file_target** out) {
  *out = NULL;
  int best_rank = -1;
  tc_status reasons = NULL;
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_TARGETS);
       i++) {
    const tc_file_target* target =
        tc_module_record(module, TC_SECTION_TARGETS, i);
    int rank = 0;
    tc_status status = rank_target(device, module, target, &rank);
    if (status) {
      reasons = tc_join_failures(reasons,
                                 tc_fail(TC_STATUS_UNAVAILABLE, "%s %s",
                                         tc_module_string(module, target->name),
                                         tc_status_message(status)));
      tc_status_free(status);
    } else if (rank > best_rank) {
      best_rank = rank;
      *out = target;
    }
  }
  if (*out) {
    tc_status_free(reasons);
    return NULL;
  }
  if (!reasons) reasons = tc_fail(TC_STATUS_UNAVAILABLE, "it has none at all");
  return tc_add_context(reasons, "the module has no target for device '%s'",
                        device->description);
}
