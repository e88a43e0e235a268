#include "link/describe.h"

#include "graph/graph.h"
#include "ir/control.h"
#include "lower/host.h"

static bool is_unsigned(Op function, const char* list, int index) {
  Attr attrs = get_attr(function, list);
  return attrs.ptr &&
         dictionary_entry(mlirArrayAttrGetElement(attrs, index), "tc.unsigned")
             .ptr;
}

void describe_functions(FileWriter* writer, Op module) {
  OpArray functions = functions_in(module);
  for (int f = 0; f < functions.count; f++) {
    Op function = functions.items[f];
    MlirBlock body = body_of(function);
    Op end = terminator_of(function);
    tc_file_function record = {
        add_string(writer, string_ref(symbol_name(function))),
        record_count(writer, TC_SECTION_TENSORS), argument_count(body),
        operand_count(end)};
    add_record(writer, TC_SECTION_FUNCTIONS, &record);
    for (int i = 0; i < argument_count(body); i++) {
      add_tensor(writer, type_of(argument(body, i)),
                 is_unsigned(function, "arg_attrs", i));
    }
    for (int i = 0; i < operand_count(end); i++) {
      add_tensor(writer, type_of(operand(end, i)),
                 is_unsigned(function, "res_attrs", i));
    }
  }
  free(functions.items);
}

static int weight_number(Op op) {
  Attr number = get_attr(op, WEIGHT_ATTR);
  return number.ptr ? (int)mlirIntegerAttrGetValueInt(number) : -1;
}

bool describe_weights(FileWriter* writer, Op module) {
  OpArray functions = functions_in(module);
  bool ok = true;
  for (int f = 0; f < functions.count; f++) {
    FOR_EACH_OP(op, body_of(functions.items[f])) {
      int number = weight_number(op);
      if (number < 0 || !ok) continue;
      Attr elements = get_attr(op, "value");
      if (number == writer->weights.count) add_weight(writer, elements);
      if (number >= writer->weights.count ||
          !mlirAttributeEqual(writer->weights.items[number], elements)) {
        ok =
            error_at(location_of(op), "the targets disagree about this weight");
      }
    }
  }
  free(functions.items);
  return ok;
}

typedef struct {
  FileWriter* writer;
  uint32_t target, function;
  PointerMap kernel_number;  // by the characters of its name
  PointerMap launch_number;
} Graph;

static void add_edge(Graph* graph, Value tensor, tc_node_kind to_kind,
                     uint32_t to_index) {
  tc_file_edge edge = {.target = graph->target,
                       .function = graph->function,
                       .to_kind = to_kind,
                       .to_index = to_index,
                       .tensor = shared_tensor(graph->writer, type_of(tensor))};
  tensor = storage_of(tensor);
  Op source = defining_op(tensor);
  if (!source.ptr) {
    edge.from_kind = TC_NODE_ARGUMENT;
    edge.from_index = (uint32_t)mlirBlockArgumentGetArgNumber(tensor);
  } else if (weight_number(source) >= 0) {
    edge.from_kind = TC_NODE_WEIGHT;
    edge.from_index = weight_number(source);
  } else if (op_is(source, "tc.launch")) {
    edge.from_kind = TC_NODE_LAUNCH;
    edge.from_index =
        (uint32_t)map_find(&graph->launch_number, source.ptr)->number;
  } else {
    return;
  }
  add_record(graph->writer, TC_SECTION_EDGES, &edge);
}

static void add_launch(Graph* graph, Op op) {
  const char* name = mlirFlatSymbolRefAttrGetValue(get_attr(op, "kernel")).data;
  tc_file_launch launch = {
      graph->target,
      get_attr(op, PREPARE_ATTR).ptr ? TC_FILE_PREPARE : graph->function,
      (uint32_t)map_find(&graph->kernel_number, name)->number};
  uint32_t number = add_record(graph->writer, TC_SECTION_LAUNCHES, &launch);
  map_insert(&graph->launch_number, op.ptr)->number = number;
  for (int i = 0; i < operand_count(op); i++) {
    add_edge(graph, operand(op, i), TC_NODE_LAUNCH, number);
  }
}

void describe_launches(FileWriter* writer, Op module, uint32_t target,
                       uint32_t first_kernel) {
  Graph graph = {.writer = writer, .target = target};
  OpArray kernels = kernels_in(module);
  for (int i = 0; i < kernels.count; i++) {
    map_insert(&graph.kernel_number, symbol_name(kernels.items[i]))->number =
        first_kernel + i;
  }
  OpArray functions = functions_in(module);
  for (int f = 0; f < functions.count; f++) {
    graph.function = f;
    FOR_EACH_OP(op, body_of(functions.items[f])) {
      if (op_is(op, "tc.launch")) add_launch(&graph, op);
    }
    Op end = terminator_of(functions.items[f]);
    for (int i = 0; i < operand_count(end); i++) {
      add_edge(&graph, operand(end, i), TC_NODE_RESULT, i);
    }
  }
  free(functions.items);
  free(kernels.items);
  map_free(&graph.kernel_number);
  map_free(&graph.launch_number);
}
