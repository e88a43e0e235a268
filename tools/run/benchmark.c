#include "run/benchmark.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/timing.h"
#include "run/json.h"

enum { MIN_SAMPLES = 5, MAX_SAMPLES = 10000 };
static const double warm_up_ms = 100;
static const double measuring_ms = 500;
// Shorter calls are timed in batches, so that reading the clock adds nothing.
static const double shortest_sample_ms = 0.05;

typedef struct {
  size_t batch_size;
  size_t sample_count;
  bool by_device_clock;
  double total_ms, median_ms;
  double call_ms[MAX_SAMPLES];  // sorted
} timings;

static tc_status time_batch(const invocation* call, size_t size,
                            double* out_ms) {
  tc_status status = NULL;
  double start = tc_seconds_now();
  for (size_t i = 0; i < size && !status; i++) status = invocation_run(call);
  *out_ms = (tc_seconds_now() - start) * 1e3;
  return status;
}

static tc_status warm_up(const invocation* call, size_t* out_batch_size) {
  *out_batch_size = 1;
  for (double total_ms = 0; total_ms < warm_up_ms;) {
    double ms = 0;
    tc_status status = time_batch(call, *out_batch_size, &ms);
    if (status) return status;
    total_ms += ms;
    if (ms < shortest_sample_ms) *out_batch_size *= 2;
  }
  return NULL;
}

static tc_status measure(const invocation* call, timings* out) {
  double spent_ms = 0;
  while (out->sample_count < MIN_SAMPLES ||
         (out->sample_count < MAX_SAMPLES && spent_ms < measuring_ms)) {
    double ms = 0;
    tc_status status = time_batch(call, out->batch_size, &ms);
    spent_ms += ms;
    if (!status && out->by_device_clock) {
      status = tc_context_last_call_ms(call->loaded->context, &ms);
    }
    if (status) return status;
    out->total_ms += ms;
    out->call_ms[out->sample_count++] = ms / (double)out->batch_size;
  }
  out->median_ms = tc_median(out->call_ms, out->sample_count);
  return NULL;
}

// getrusage would count the parent's memory too, from before the exec.
static size_t peak_resident_bytes(void) {
  static const char key[] = "VmHWM:";
  FILE* status = fopen("/proc/self/status", "re");
  if (!status) return 0;
  size_t kibibytes = 0;
  for (char line[256]; !kibibytes && fgets(line, sizeof line, status);) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    kibibytes = strtoull(line + strlen(key), NULL, 10);
  }
  fclose(status);
  return kibibytes << 10;
}

static void print_json_memory(const tc_context* context) {
  printf(
      ", \"prepared_bytes\": %zu, \"mapped_bytes\": %zu, \"working_bytes\": "
      "%zu, \"peak_resident_bytes\": %zu",
      tc_context_memory_bytes(context, TC_MEMORY_PREPARED),
      tc_context_memory_bytes(context, TC_MEMORY_MAPPED),
      tc_context_memory_bytes(context, TC_MEMORY_WORKING),
      peak_resident_bytes());
}

static void print_timings(const invocation* call, const timings* times,
                          bool as_json) {
  size_t count = times->sample_count;
  size_t calls = count * times->batch_size;
  const double* ms = times->call_ms;
  double median = times->median_ms;
  const tc_device* device = call->loaded->device;
  const char* target = tc_prepared_module_target(call->loaded->prepared);
  size_t threads = tc_device_thread_count(device);
  if (!as_json) {
    printf(
        "%s: median %.4g ms, min %.4g ms, max %.4g ms (%zu calls, %s, %zu "
        "thread%s)\n",
        call->function->name, median, ms[0], ms[count - 1], calls, target,
        threads, threads == 1 ? "" : "s");
    return;
  }
  printf(
      "{\"median_ms\": %.6g, \"min_ms\": %.6g, \"mean_ms\": %.6g, "
      "\"max_ms\": %.6g, \"calls\": %zu, \"threads\": %zu",
      median, ms[0], times->total_ms / (double)calls, ms[count - 1], calls,
      threads);
  json_print_text(stdout, "function", call->function->name);
  json_print_text(stdout, "target", target);
  json_print_text(stdout, "device", tc_device_description(device));
  print_json_memory(call->loaded->context);
  puts("}");
}

tc_status benchmark(const invocation* call, const benchmark_options* options) {
  timings times = {.by_device_clock = options->by_device_clock};
  tc_status status = NULL;
  if (times.by_device_clock) {
    status = tc_context_time_calls(call->loaded->context, options->flush_bytes);
  }
  if (!status) status = warm_up(call, &times.batch_size);
  if (times.by_device_clock) times.batch_size = 1;
  if (!status) status = measure(call, &times);
  if (!status) print_timings(call, &times, options->as_json);
  return status;
}
