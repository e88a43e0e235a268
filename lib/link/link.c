#include "link/link.h"

#include <pthread.h>

#include "bridge/passes.h"
#include "embed/crash_guard.h"
#include "emit/config.h"
#include "emit/gpu_launch.h"
#include "link/binary.h"
#include "link/cache.h"
#include "link/describe.h"
#include "lower/host.h"
#include "steer/user_kernel.h"

bool link_kernels(const Program* program, tc_stage stage, Text* out) {
  OpArray kernels = kernels_in(program->module);
  Unit unit;
  bool ok = open_unit(&unit, &program->target, KERNELS, kernels,
                      location_of(program->module)) &&
            optimize_unit(&unit);
  if (ok && stage == TC_STAGE_LLVM) {
    append_llvm_ir(&unit, out);
  } else if (ok && stage == TC_STAGE_ASM) {
    ok = append_assembly(&unit, out);
  } else if (ok) {
    Binary binary = {0};
    ok = build_binary(&unit, &binary);
    append_bytes(out, binary.code.data, binary.code.length);
    free_binary(&binary);
  }
  close_unit(&unit);
  free(kernels.items);
  return ok;
}

// One kernel, or a target's host program, which follows that target's kernels.
typedef struct {
  const Program* program;
  Op module;
  UnitKind kind;
  Binary binary;
  int op_count;
  bool ok;
} Job;
typedef ARRAY(Job) JobArray;

static void add_jobs(JobArray* jobs, const Program* program) {
  FOR_EACH_OP(op, body_of(program->module)) {
    if (get_attr(op, LAUNCH_ATTR).ptr) {
      PUSH(*jobs, (Job){.program = program, .module = op, .kind = KERNELS});
    } else if (get_attr(op, CONSTANT_COUNT_ATTR).ptr) {
      PUSH(*jobs,
           (Job){.program = program, .module = op, .kind = HOST_PROGRAM});
    }
  }
}

typedef struct {
  Job** jobs;
  size_t count, done;
  const tc_compile_options* options;
  Cache cache;  // with no folder where there is none
  pthread_mutex_t reporting;
} Queue;

static bool compile_unit(Unit* unit, Job* job) {
  return job->kind == KERNELS
             ? optimize_unit(unit) && build_binary(unit, &job->binary)
             : append_object(unit, &job->binary.code);
}

static bool load_or_compile(Unit* unit, Job* job, Cache* cache) {
  if (!cache->folder) return compile_unit(unit, job);
  Digest key = cache_key(cache, unit);
  if (load_binary(cache, key, &job->binary)) return true;
  if (!compile_unit(unit, job)) return false;
  store_binary(cache, key, &job->binary);
  return true;
}

typedef struct {
  Queue* queue;
  Job* job;
} Turn;

static void build_job(void* turn) {
  Queue* queue = ((Turn*)turn)->queue;
  Job* job = ((Turn*)turn)->job;
  Unit unit;
  job->ok = open_unit(&unit, &job->program->target, job->kind,
                      (OpArray){&job->module, 1}, location_of(job->module)) &&
            load_or_compile(&unit, job, &queue->cache);
  close_unit(&unit);
}

static void run_job(size_t index, void* data) {
  Queue* queue = data;
  Job* job = queue->jobs[index];
  Crash crash;
  if (!run_guarded(build_job, &(Turn){queue, job}, &crash)) {
    job->ok = error_at(location_of(job->module), CRASH_MESSAGE, crash.reason);
  }
  const tc_compile_options* options = queue->options;
  if (!options->progress) return;
  pthread_mutex_lock(&queue->reporting);
  options->progress(options->progress_data, ++queue->done, queue->count);
  pthread_mutex_unlock(&queue->reporting);
}

static int longest_first(const void* left, const void* right) {
  return (*(Job* const*)right)->op_count - (*(Job* const*)left)->op_count;
}

// The short ones come last, so that the threads end together.
static void run_jobs(JobArray jobs, MlirContext context,
                     const tc_compile_options* options) {
  Queue queue = {.jobs = NEW(Job*, jobs.count),
                 .count = jobs.count,
                 .options = options,
                 .reporting = PTHREAD_MUTEX_INITIALIZER};
  for (int i = 0; i < jobs.count; i++) {
    OpArray ops = collect_ops(jobs.items[i].module, NULL);
    queue.jobs[i] = &jobs.items[i];
    queue.jobs[i]->op_count = ops.count;
    free(ops.items);
  }
  qsort((void*)queue.jobs, jobs.count, sizeof *queue.jobs, longest_first);
  open_cache(&queue.cache, options->cache_folder, options->cache_bytes);
  bridge_parallel_for(context, jobs.count, run_job, &queue);
  close_cache(&queue.cache);
  free((void*)queue.jobs);
}

// Turns the host program's object into a shared one, which on a CPU takes in
// the kernels too.
static bool link_host(const Job* kernels, Job* host) {
  ARRAY(Text) objects = {0};
  for (const Job* job = host->program->target.cpu ? kernels : host; job <= host;
       job++) {
    PUSH(objects, job->binary.code);
  }
  PointerMap user_files = {0};
  for (const Job* job = kernels; host->program->target.cpu && job < host;
       job++) {
    UserCode user = user_code_of(job->module);
    if (user.code.data && !map_insert(&user_files, user.code.data)->number++) {
      PUSH(objects, (Text){(char*)user.code.data, user.code.length, 0});
    }
  }
  LinkInputs inputs = {.objects = objects.items,
                       .object_count = objects.count,
                       .has_users_objects = user_files.count > 0};
  map_free(&user_files);
  Text linked = {0};
  bool ok = link_host_objects(host->program->target.host, inputs,
                              location_of(host->module), &linked);
  free(objects.items);
  free(host->binary.code.data);
  host->binary.code = linked;
  return ok;
}

static tc_file_string take_string(FileWriter* writer, Text* text) {
  tc_file_string added =
      add_string(writer, mlirStringRefCreate(text->data, text->length));
  free(text->data);
  *text = (Text){0};
  return added;
}

static bool touches_error_word(Op module, uint32_t position) {
  FOR_EACH_OP(op, body_of(module)) {
    MlirBlock body = op_is(op, "llvm.func") ? body_of(op) : (MlirBlock){0};
    if (!body.ptr || !get_attr(op, "gpu.kernel").ptr) continue;
    return position >= (uint32_t)argument_count(body) ||
           has_uses(argument(body, (int)position));
  }
  return true;
}

// Describes the kernel that is added next.
static void add_gpu_launch(FileWriter* writer, const Job* job,
                           const LaunchInfo* launch, tc_file_kernel* kernel) {
  if (has_dynamic_shared_memory(launch, job->program->target.gpu)) {
    kernel->dynamic_shared_bytes = kernel->shared_bytes;
    kernel->shared_bytes = 0;
  }
  kernel->cluster_size = launch->cluster_size;
  if (launch->is_persistent) kernel->flags |= TC_KERNEL_PERSISTENT;
  if (!touches_error_word(job->module, kernel->argument_count)) {
    kernel->flags |= TC_KERNEL_NEVER_FAILS;
  }
  for (int i = 0; i < launch->tensor_maps; i++) {
    tc_file_tensor_map map = read_tensor_map(job->module, i);
    map.kernel = record_count(writer, TC_SECTION_KERNELS);
    add_record(writer, TC_SECTION_TENSOR_MAPS, &map);
  }
  writer->has_special_launches |= launch->is_persistent ||
                                  launch->cluster_size > 1 ||
                                  launch->tensor_maps > 0;
}

static void add_kernel(FileWriter* writer, const Job* job, uint32_t host_code) {
  const Binary* binary = &job->binary;
  LaunchInfo launch;
  read_launch_info(job->module, &launch);
  tc_file_kernel kernel = {
      .name = add_string(writer, string_ref(symbol_name(job->module))),
      .code = host_code,
      .portable_code = TC_FILE_NO_SECTION,
      .argument_count = launch.arguments + (launch.workspace_bytes > 0),
      .block_size = launch.block_size,
      .scratch_bytes = launch.scratch_bytes,
      .registers = binary->registers,
      .spill_bytes = binary->spill_bytes,
      .shared_bytes = launch.shared_bytes};
  Text text = {0};
  append_config(&text,
                dictionary_entry(get_attr(job->module, LAUNCH_ATTR), "config"));
  kernel.config = take_string(writer, &text);
  append_location(&text, location_of(job->module));
  kernel.location = take_string(writer, &text);
  UserCode user = user_code_of(job->module);
  if (job->program->target.gpu && user.code.data) {
    kernel.name = add_string(writer, user.symbol);
    kernel.code = add_code(writer, user.code.data, user.code.length);
    kernel.dynamic_shared_bytes = user.shared_bytes;
    kernel.registers = 0;
  } else if (job->program->target.gpu) {
    kernel.code = add_code(writer, binary->code.data, binary->code.length);
    add_gpu_launch(writer, job, &launch, &kernel);
  }
  if (binary->ptx.data && !user.code.data) {
    kernel.portable_code =
        add_code(writer, binary->ptx.data, binary->ptx.length + 1);
  }
  add_record(writer, TC_SECTION_KERNELS, &kernel);
}

static void append_enabled_features(Text* text, const Target* target) {
  for (MlirStringRef feature = {0}; next_feature(target, &feature);) {
    append_format(text, "%s%.*s", text->length ? "," : "", (int)feature.length,
                  feature.data);
  }
}

static bool add_target(FileWriter* writer, const Job* kernels, Job* host) {
  const Program* program = host->program;
  if (!link_host(kernels, host) || !describe_weights(writer, program->module)) {
    return false;
  }
  const Text* code = &host->binary.code;
  tc_file_target target = {
      .driver = program->target.driver,
      .host_code = add_code(writer, code->data, code->length),
      .first_kernel = record_count(writer, TC_SECTION_KERNELS),
      .kernel_count = host - kernels,
      .constant_count = mlirIntegerAttrGetValueInt(
          get_attr(host->module, CONSTANT_COUNT_ATTR))};
  target.name = add_string(writer, string_ref(program->target.name));
  target.arch = add_string(writer, string_ref(program->target.arch));
  target.host_arch = add_string(writer, string_ref(program->target.host->name));
  Text features = {0};
  append_enabled_features(&features, &program->target);
  target.host_features = take_string(writer, &features);
  for (const Job* job = kernels; job < host; job++) {
    add_kernel(writer, job, target.host_code);
  }
  describe_launches(writer, program->module,
                    add_record(writer, TC_SECTION_TARGETS, &target),
                    target.first_kernel);
  return true;
}

bool link_module(const Program* programs, int count,
                 const tc_parameter_files* parameters,
                 const tc_compile_options* options, tc_sink sink) {
  JobArray jobs = {0};
  for (int i = 0; i < count; i++) add_jobs(&jobs, &programs[i]);
  run_jobs(jobs, context_of(programs[0].module), options);
  bool ok = true;
  for (int i = 0; i < jobs.count; i++) ok &= jobs.items[i].ok;

  FileWriter writer = {.parameters = parameters};
  describe_functions(&writer, programs[0].module);
  for (int i = 0, first = 0; ok && i < jobs.count; i++) {
    if (jobs.items[i].kind != HOST_PROGRAM) continue;
    ok = add_target(&writer, &jobs.items[first], &jobs.items[i]);
    first = i + 1;
  }
  ok = ok && write_module_file(&writer, sink);
  free_file_writer(&writer);
  for (int i = 0; i < jobs.count; i++) free_binary(&jobs.items[i].binary);
  free(jobs.items);
  return ok;
}
