#include "launch.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "block.h"
#include "counters.h"

enum {
  MAX_WORKERS = 8,
  DEFAULT_TIMEOUT_SECONDS = 30,
  PARAMETER_ALIGNMENT = 64
};

typedef struct {
  uint64_t count;
  atomic_uint_fast64_t next;
  atomic_bool failed;
} cluster_queue;

typedef struct {
  sim_cluster* cluster;
  cluster_queue* queue;
  pthread_t thread;
} worker;

static worker workers[MAX_WORKERS];

static sim_status refuse(const sim_launch* launch, const char* quantity,
                         const char* axis, uint64_t value, const char* relation,
                         uint64_t limit) {
  return sim_fail(SIM_INVALID_VALUE,
                  "invalid launch of kernel %s on %s: %s%s is %" PRIu64
                  ", expected %s%" PRIu64,
                  launch->function->kernel->name,
                  launch->function->architecture->name, quantity, axis, value,
                  relation, limit);
}

static sim_status check_axis(const sim_launch* launch, int axis) {
  const sim_architecture* limits = launch->function->architecture;
  const char* name = (const char*[]){" x", " y", " z"}[axis];
  uint64_t grid = launch->grid[axis];
  uint64_t block = launch->block[axis];
  uint64_t max_block = axis == 2 ? limits->max_block_z : SIM_MAX_THREADS;
  uint64_t required = launch->function->kernel->required_block[axis];
  if (grid == 0 || grid > limits->max_grid[axis]) {
    return refuse(launch, "grid size", name, grid, "1 to ",
                  limits->max_grid[axis]);
  }
  if (block == 0 || block > max_block) {
    return refuse(launch, "block size", name, block, "1 to ", max_block);
  }
  if (required != 0 && block != required) {
    return refuse(launch, "block size", name, block, "the declared ", required);
  }
  if (grid % launch->function->cluster[axis]) {
    return refuse(launch, "grid size", name, grid,
                  "a multiple of the cluster's ",
                  launch->function->cluster[axis]);
  }
  if (grid * block > limits->max_threads_per_axis) {
    return refuse(launch, "the thread count along", name, grid * block,
                  "at most ", limits->max_threads_per_axis);
  }
  return SIM_SUCCESS;
}

static uint64_t volume(const uint32_t size[3]) {
  uint64_t product;
  bool overflow =
      __builtin_mul_overflow((uint64_t)size[0] * size[1], size[2], &product);
  return overflow ? UINT64_MAX : product;
}

static sim_status check_limits(const sim_launch* launch) {
  for (int axis = 0; axis < 3; axis++) {
    sim_status status = check_axis(launch, axis);
    if (status != SIM_SUCCESS) return status;
  }
  const sim_function* function = launch->function;
  uint64_t threads = volume(launch->block);
  uint64_t declared = function->kernel->max_threads;
  uint64_t limit = declared ? MIN(declared, SIM_MAX_THREADS) : SIM_MAX_THREADS;
  if (threads > limit) {
    return refuse(launch, "the thread count of a block", "", threads,
                  "at most ", limit);
  }
  if (volume(function->cluster) > function->architecture->max_cluster_blocks) {
    return refuse(launch, "the block count of a cluster", "",
                  volume(function->cluster), "at most ",
                  function->architecture->max_cluster_blocks);
  }
  if (launch->dynamic_shared_bytes > function->max_dynamic_shared_bytes) {
    return refuse(launch, "dynamic shared memory", "",
                  launch->dynamic_shared_bytes, "at most ",
                  function->max_dynamic_shared_bytes);
  }
  return SIM_SUCCESS;
}

static sim_status read_timeout(double* seconds) {
  const char* text = getenv("TC_SIM_TIMEOUT");
  *seconds = DEFAULT_TIMEOUT_SECONDS;
  if (!text || !*text) return SIM_SUCCESS;
  char* end;
  *seconds = strtod(text, &end);
  if (!*end && *seconds > 0) return SIM_SUCCESS;
  return sim_fail(SIM_INVALID_VALUE,
                  "TC_SIM_TIMEOUT: expected a positive number of seconds, got "
                  "'%s'",
                  text);
}

// Clusters are claimed in order and a claimed one always runs, so the lowest
// faulty one is found whatever the timing.
static void* run_clusters(void* argument) {
  worker* self = argument;
  while (!self->queue->failed) {
    uint64_t index = self->queue->next++;
    if (index >= self->queue->count) break;
    if (!sim_cluster_run(self->cluster, index)) self->queue->failed = true;
  }
  return NULL;
}

static int count_workers(uint64_t cluster_count) {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return 1;
  int available = MIN(CPU_COUNT(&cpus), MAX_WORKERS);
  return (int)MIN((uint64_t)available, cluster_count);
}

static void run_workers(int count) {
  int started = 1;
  while (started < count &&
         pthread_create(&workers[started].thread, NULL, run_clusters,
                        &workers[started]) == 0) {
    started++;
  }
  run_clusters(&workers[0]);
  for (int i = 1; i < started; i++) pthread_join(workers[i].thread, NULL);
}

static sim_status first_fault(int worker_count) {
  const sim_cluster* first = NULL;
  for (int i = 0; i < worker_count; i++) {
    const sim_cluster* cluster = workers[i].cluster;
    if (cluster->status == SIM_SUCCESS) continue;
    if (!first || cluster->index < first->index) first = cluster;
  }
  return first ? sim_fail(first->status, "%s", first->report) : SIM_SUCCESS;
}

static sim_status write_counters(const sim_launch* launch, int worker_count,
                                 const char* path) {
  for (int i = 1; i < worker_count; i++) {
    sim_counters_add(workers[0].cluster->counters,
                     workers[i].cluster->counters);
  }
  return sim_counters_write(workers[0].cluster->counters, launch, path);
}

sim_status sim_launch_run(const sim_launch* launch) {
  double timeout = 0;
  sim_status status = check_limits(launch);
  if (status == SIM_SUCCESS) status = read_timeout(&timeout);
  if (status != SIM_SUCCESS) return status;

  const char* counters_path = getenv("TC_SIM_COUNTERS");
  bool counting = counters_path && *counters_path;
  cluster_queue queue = {.count = volume(launch->grid) /
                                  volume(launch->function->cluster)};
  int worker_count = count_workers(queue.count);
  for (int i = 0; i < worker_count; i++) {
    workers[i].queue = &queue;
    if (!workers[i].cluster)
      workers[i].cluster = calloc(1, sizeof(sim_cluster));
    if (!workers[i].cluster ||
        !sim_cluster_prepare(workers[i].cluster, launch, timeout, counting)) {
      return sim_fail(SIM_OUT_OF_MEMORY, "out of memory launching kernel %s",
                      launch->function->kernel->name);
    }
  }
  run_workers(worker_count);
  status = first_fault(worker_count);
  if (status != SIM_SUCCESS || !counting) return status;
  return write_counters(launch, worker_count, counters_path);
}

// The launch, a pointer to each parameter, then their values.
sim_status sim_launch_copy(const sim_launch* launch, sim_launch** out) {
  const unsigned char* sizes = launch->function->parameter_sizes;
  if (!sizes) {
    return sim_fail(SIM_CAPTURE_UNSUPPORTED,
                    "a kernel from an older compiler cannot be run later");
  }
  size_t count = strlen((const char*)sizes);
  size_t bytes = sizeof *launch;
  for (size_t i = 0; i < count; i++) {
    bytes += sizeof(void*) + PARAMETER_ALIGNMENT + sizes[i];
  }
  sim_launch* copy = *out = malloc(bytes);
  if (!copy) return sim_fail(SIM_OUT_OF_MEMORY, "out of memory");
  void** parameters = (void**)(copy + 1);
  *copy = *launch;
  copy->parameters = parameters;
  char* value = (char*)&parameters[count];
  for (size_t i = 0; i < count; i++) {
    value += -(uintptr_t)value % PARAMETER_ALIGNMENT;
    parameters[i] = memcpy(value, launch->parameters[i], sizes[i]);
    value += sizes[i];
  }
  return SIM_SUCCESS;
}

void sim_launch_free_workers(void) {
  for (int i = 0; i < MAX_WORKERS; i++) {
    sim_cluster_destroy(workers[i].cluster);
    workers[i].cluster = NULL;
  }
}
