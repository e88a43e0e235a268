#include "link/describe.h"

#include "emit/summary.h"
#include "graph/lifetime.h"
#include "ir/control.h"
#include "lower/host.h"

static bool is_unsigned(Op function, const char* list, int index) {
  Attr attrs = get_attr(function, list);
  return attrs.ptr &&
         dictionary_entry(mlirArrayAttrGetElement(attrs, index), "tc.unsigned")
             .ptr;
}

static void describe_function(FileWriter* writer, Op function) {
  MlirBlock body = body_of(function);
  Outputs outputs = outputs_of(function);
  tc_file_function record = {
      add_string(writer, string_ref(symbol_name(function))),
      record_count(writer, TC_SECTION_TENSORS), argument_count(body),
      outputs.result_count};
  uint32_t number = add_record(writer, TC_SECTION_FUNCTIONS, &record);
  for (int i = 0; i < argument_count(body); i++) {
    add_tensor(writer, type_of(argument(body, i)),
               is_unsigned(function, "arg_attrs", i));
  }
  for (int i = 0; i < outputs.positions.count; i++) {
    int at = outputs.positions.items[i];
    if (i < outputs.result_count) {
      add_tensor(writer, type_of(operand(terminator_of(function), at)),
                 is_unsigned(function, "res_attrs", at));
    } else {
      add_record(writer, TC_SECTION_UPDATES,
                 &(tc_file_update){number, in_place_argument(function, at)});
    }
  }
  free(outputs.positions.items);
}

void describe_functions(FileWriter* writer, Op module) {
  OpArray functions = functions_in(module);
  for (int f = 0; f < functions.count; f++) {
    Op function = functions.items[f];
    if (!is_initializer(function)) describe_function(writer, function);
  }
  free(functions.items);
}

static int weight_number(Op op) {
  Attr number = get_attr(op, WEIGHT_ATTR);
  return number.ptr ? (int)mlirIntegerAttrGetValueInt(number) : -1;
}

bool describe_weights(FileWriter* writer, Op module) {
  OpArray ops = host_ops_in(module);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    int number = weight_number(op);
    if (number < 0) continue;
    Attr elements = get_attr(op, "value");
    if (number == writer->weights.count) add_weight(writer, elements);
    if (number >= writer->weights.count ||
        !mlirAttributeEqual(writer->weights.items[number], elements)) {
      ok = error_at(location_of(op), "the targets disagree about this weight");
    }
  }
  free(ops.items);
  return ok;
}

typedef struct {
  FileWriter* writer;
  uint32_t target, function, first_kernel;
  PointerMap kernel_number;
  PointerMap launch_number;
} Graph;

// False where the graph has no node for it.
static bool set_source(const Graph* graph, Value storage, tc_file_edge* edge) {
  Op source = defining_op(storage);
  if (!source.ptr) {
    edge->from_kind = TC_NODE_ARGUMENT;
    edge->from_index = (uint32_t)mlirBlockArgumentGetArgNumber(storage);
    return op_is(
        mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(storage)),
        "func.func");
  }
  if (weight_number(source) >= 0) {
    edge->from_kind = TC_NODE_WEIGHT;
    edge->from_index = weight_number(source);
    return true;
  }
  const MapItem* launch = map_find(&graph->launch_number, source.ptr);
  edge->from_kind = TC_NODE_LAUNCH;
  edge->from_index = launch ? (uint32_t)launch->number : 0;
  return launch != NULL;
}

static void add_edges(Graph* graph, Value tensor, tc_node_kind to_kind,
                      uint32_t to_index) {
  if (!is_tensor(tensor)) return;
  tc_file_edge edge = {.target = graph->target,
                       .function = graph->function,
                       .to_kind = to_kind,
                       .to_index = to_index,
                       .tensor = shared_tensor(graph->writer, type_of(tensor))};
  ValueArray origins = {0};
  PointerMap visits = {0};
  PUSH(origins, tensor);
  for (int i = 0; i < origins.count; i++) {
    Value storage = storage_of(origins.items[i]);
    if (map_insert(&visits, storage.ptr)->number++ > 0) continue;
    append_origins(storage, &origins);
    if (set_source(graph, storage, &edge)) {
      add_record(graph->writer, TC_SECTION_EDGES, &edge);
    }
  }
  map_free(&visits);
  free(origins.items);
}

static void add_launch(Graph* graph, Op op) {
  tc_file_launch launch = {
      graph->target,
      get_attr(op, PREPARE_ATTR).ptr ? TC_FILE_PREPARE : graph->function,
      graph->first_kernel +
          (uint32_t)symbol_number(&graph->kernel_number, op, "kernel")};
  uint32_t number = add_record(graph->writer, TC_SECTION_LAUNCHES, &launch);
  map_insert(&graph->launch_number, op.ptr)->number = number;
  Text location = {0};
  append_location(&location, location_of(op));
  tc_file_site site = {add_string(
      graph->writer, mlirStringRefCreate(location.data, location.length))};
  add_record(graph->writer, TC_SECTION_SITES, &site);
  free(location.data);
}

static void add_function_graph(Graph* graph, Op function) {
  OpArray launches = collect_ops(function, "tc.launch");
  uint32_t first = record_count(graph->writer, TC_SECTION_LAUNCHES);
  for (int i = 0; i < launches.count; i++) add_launch(graph, launches.items[i]);
  for (int i = 0; i < launches.count; i++) {
    Op launch = launches.items[i];
    for (int j = 0; j < operand_count(launch); j++) {
      add_edges(graph, operand(launch, j), TC_NODE_LAUNCH, first + i);
    }
  }
  Outputs outputs = outputs_of(function);
  for (int i = 0; i < outputs.positions.count; i++) {
    int at = outputs.positions.items[i];
    bool is_result = i < outputs.result_count;
    add_edges(graph, operand(terminator_of(function), at),
              is_result ? TC_NODE_RESULT : TC_NODE_ARGUMENT,
              is_result ? i : in_place_argument(function, at));
  }
  free(outputs.positions.items);
  free(launches.items);
}

static void describe_kernel(FileWriter* writer, Op module, uint32_t kernel) {
  Summary summary = read_summary(module);
  for (int i = 0; i < summary.operands.count; i++) {
    summary.operands.items[i].kernel = kernel;
    add_record(writer, TC_SECTION_OPERANDS, &summary.operands.items[i]);
  }
  for (int i = 0; i < summary.work.count; i++) {
    summary.work.items[i].kernel = kernel;
    add_record(writer, TC_SECTION_WORK, &summary.work.items[i]);
  }
  free(summary.operands.items);
  free(summary.work.items);
}

void describe_launches(FileWriter* writer, Op module, uint32_t target,
                       uint32_t first_kernel) {
  OpArray kernels = kernels_in(module);
  for (int i = 0; i < kernels.count; i++) {
    describe_kernel(writer, kernels.items[i], first_kernel + i);
  }
  Graph graph = {.writer = writer,
                 .target = target,
                 .first_kernel = first_kernel,
                 .kernel_number = number_symbols(kernels)};
  OpArray functions = functions_in(module);
  uint32_t exported = 0;
  for (int f = 0; f < functions.count; f++) {
    Op function = functions.items[f];
    graph.function = is_initializer(function) ? TC_FILE_PREPARE : exported++;
    add_function_graph(&graph, function);
  }
  free(functions.items);
  free(kernels.items);
  map_free(&graph.kernel_number);
  map_free(&graph.launch_number);
}
