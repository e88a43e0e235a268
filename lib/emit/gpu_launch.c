#include "emit/gpu_launch.h"

// The position of the first map, or of the grid's size before that is added.
static int first_map_position(const Emitter* e) {
  return argument_count(body_of(e->function)) - e->tensor_maps.count;
}

Value persistent_grid(Emitter* e) {
  if (!e->grid_size.ptr) {
    e->grid_size =
        add_gpu_parameter(e, first_map_position(e), int_type(&e->b, 64));
  }
  return convert(&e->b, e->grid_size, e->index);
}

// CUDA counts blocks in 31 bits, and HIP all their threads in 32.
bool fits_one_launch(const Emitter* e) {
  int64_t blocks = 0;
  match_int(e->tasks, &blocks);
  return blocks <= (e->target.gpu->vendor == NVIDIA
                        ? INT32_MAX
                        : UINT32_MAX / e->block_size);
}

Value add_tensor_map(Emitter* e, const TensorMap* map) {
  MlirContext context = e->b.context;
  int64_t steps[TC_FILE_MAP_RANK];
  PUSH(e->map_words, map->offset);
  for (int i = 0; i < map->rank; i++) {
    PUSH(e->map_words, map->extents[i]);
    steps[i] = max64(map->steps[i], 1);
  }
  for (int i = 1; i < map->rank; i++) PUSH(e->map_words, map->strides[i]);
  intptr_t position = mlirBlockArgumentGetArgNumber(address_of(e, map->tensor));
  NamedAttrs entries = ATTRS(
      {"argument", i64_attr(context, position)},
      {"element_bytes", i64_attr(context, element_bytes(type_of(map->tensor)))},
      {"box", i64_array_attr(context, map->rank, map->box)},
      {"steps", i64_array_attr(context, map->rank, steps)},
      {"swizzle_bytes", i64_attr(context, map->swizzle_bytes)},
      {"rounds_to_tf32",
       map->rounds_to_tf32 ? i64_attr(context, 1) : mlirAttributeGetNull()});
  PUSH(e->tensor_maps, dictionary_attr(context, entries));
  return add_gpu_parameter(e, argument_count(body_of(e->function)),
                           pointer_type(context, HOST_MEMORY));
}

// What does not fit stays out of range, for check_gpu_launch to find.
static uint32_t narrow(int64_t value) {
  return value < 0 ? UINT32_MAX : (uint32_t)min64(value, UINT32_MAX);
}

static uint32_t read_list(Attr map, const char* name, uint32_t* out) {
  Attr list = dictionary_entry(map, name);
  if (!list.ptr || !mlirAttributeIsADenseI64Array(list)) return 0;
  intptr_t count = mlirDenseArrayGetNumElements(list);
  for (intptr_t i = 0; i < count && i < TC_FILE_MAP_RANK; i++) {
    out[i] = narrow(mlirDenseI64ArrayGetElement(list, i));
  }
  return narrow(count);
}

tc_file_tensor_map read_tensor_map(Op module, int index) {
  Attr map = mlirArrayAttrGetElement(
      dictionary_entry(get_attr(module, LAUNCH_ATTR), "tensor_maps"), index);
  if (!mlirAttributeIsADictionary(map)) return (tc_file_tensor_map){0};
  tc_file_tensor_map record = {
      .argument = narrow(dictionary_int(map, "argument", -1)),
      .element_bytes = narrow(dictionary_int(map, "element_bytes", 0)),
      .swizzle_bytes = narrow(dictionary_int(map, "swizzle_bytes", 0)),
      .rounds_to_tf32 = narrow(dictionary_int(map, "rounds_to_tf32", 0))};
  record.rank = read_list(map, "box", record.box);
  read_list(map, "steps", record.steps);
  return record;
}

int tensor_map_words(Op module) {
  LaunchInfo launch;
  read_launch_info(module, &launch);
  int words = 0;
  for (int i = 0; i < launch.tensor_maps; i++) {
    tc_file_tensor_map map = read_tensor_map(module, i);
    words += (int)tc_file_map_words(&map);
  }
  return words;
}

bool check_gpu_launch(Op module, const Target* target) {
  MlirLocation loc = location_of(module);
  LaunchInfo launch;
  read_launch_info(module, &launch);
  bool has_clusters = target->gpu && target->gpu->has_clusters;
  if ((launch.tensor_maps > 0 || launch.cluster_size > 1) && !has_clusters) {
    return error_at(loc, "%s has no tensor maps or clusters", target->name);
  }
  if (launch.cluster_size < 0 || launch.cluster_size > TC_FILE_MAX_CLUSTER) {
    return error_at(loc, "a cluster has at most %d blocks",
                    TC_FILE_MAX_CLUSTER);
  }
  if (launch.tensor_maps > TC_FILE_MAX_MAPS) {
    return error_at(loc, "a kernel takes at most %d tensor maps",
                    TC_FILE_MAX_MAPS);
  }
  if (launch.shared_alignment && !is_power_of_two(launch.shared_alignment)) {
    return error_at(loc, "shared_alignment must be a power of two");
  }
  for (int i = 0; i < launch.tensor_maps; i++) {
    tc_file_tensor_map map = read_tensor_map(module, i);
    const char* fault = map.argument < launch.arguments
                            ? tc_file_map_fault(&map)
                            : "names none of the kernel's arguments";
    if (fault) return error_at(loc, "tensor map %d %s", i, fault);
  }
  return true;
}

bool has_dynamic_shared_memory(const LaunchInfo* launch, const GpuModel* gpu) {
  return gpu && gpu->vendor == NVIDIA &&
         launch->shared_bytes > gpu->shared_bytes;
}
