#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/utf8.h"
#include "dump/dump.h"

// The launches of one function, or of the prepare step, for one target.
typedef struct {
  const tc_module* module;
  uint32_t target;
  uint32_t function;
} kernel_graph;

// Inside a quoted label, Graphviz reads backslash escapes and HTML entities.
static void print_label_text(const char* text) {
  while (*text) {
    unsigned char byte = (unsigned char)*text;
    if (byte == '&' || byte < ' ') {
      fputs(byte == '&' ? "&amp;" : " ", stdout);
      text++;
      continue;
    }
    if (byte == '"' || byte == '\\') putchar('\\');
    text = tc_print_character(stdout, text);
  }
}

// A launch is one node wherever it is used: a function reads what prepare made.
static void print_node_name(const kernel_graph* graph, uint32_t kind,
                            uint32_t index) {
  static const char* const prefixes[] = {[TC_NODE_ARGUMENT] = "argument",
                                         [TC_NODE_RESULT] = "result",
                                         [TC_NODE_WEIGHT] = "weight",
                                         [TC_NODE_LAUNCH] = "launch"};
  printf("%s_%" PRIu32, prefixes[kind], index);
  if (kind == TC_NODE_ARGUMENT || kind == TC_NODE_RESULT) {
    printf("_%" PRIu32 "_%" PRIu32, graph->target, graph->function);
  }
}

static void print_node(const kernel_graph* graph, uint32_t kind, uint32_t index,
                       const char* shape, const char* label,
                       const char* detail) {
  fputs("    ", stdout);
  print_node_name(graph, kind, index);
  printf(" [shape=%s, label=\"", shape);
  print_label_text(label);
  if (*detail) fputs("\\n", stdout);
  print_label_text(detail);
  puts("\"];");
}

static void print_numbered_nodes(const kernel_graph* graph, uint32_t kind,
                                 const char* role, size_t count) {
  for (uint32_t i = 0; i < count; i++) {
    char label[32];
    snprintf(label, sizeof label, "%s %" PRIu32, role, i);
    print_node(graph, kind, i, "ellipse", label, "");
  }
}

// Without the file's folders.
static const char* short_location(const char* location) {
  const char* slash = strrchr(location, '/');
  return slash ? slash + 1 : location;
}

static void print_launches(const kernel_graph* graph) {
  const tc_module* module = graph->module;
  for (uint32_t i = 0; i < tc_module_record_count(module, TC_SECTION_LAUNCHES);
       i++) {
    const tc_file_launch* launch =
        tc_module_record(module, TC_SECTION_LAUNCHES, i);
    if (launch->target != graph->target ||
        launch->function != graph->function) {
      continue;
    }
    const tc_file_kernel* kernel =
        tc_module_record(module, TC_SECTION_KERNELS, launch->kernel);
    const tc_file_site* site = tc_module_record(module, TC_SECTION_SITES, i);
    print_node(
        graph, TC_NODE_LAUNCH, i, "box", tc_module_string(module, kernel->name),
        site ? short_location(tc_module_string(module, site->location)) : "");
  }
}

// Graphviz leaves out a cluster that has no nodes.
static void print_cluster(const kernel_graph* graph) {
  const tc_file_target* target =
      tc_module_record(graph->module, TC_SECTION_TARGETS, graph->target);
  const tc_function* function =
      tc_module_function(graph->module, graph->function);
  printf("  subgraph cluster_%" PRIu32 "_%" PRIu32 " {\n    label=\"",
         graph->target, graph->function);
  print_label_text(function ? function->name : "(prepare)");
  fputs(" on ", stdout);
  print_label_text(tc_module_string(graph->module, target->name));
  puts("\";");
  if (function) {
    print_numbered_nodes(graph, TC_NODE_ARGUMENT, "argument",
                         function->argument_count);
    print_numbered_nodes(graph, TC_NODE_RESULT, "result",
                         function->result_count);
  }
  print_launches(graph);
  puts("  }");
}

static void print_weights(const tc_module* module) {
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_WEIGHTS);
       i++) {
    const tc_file_weight* weight =
        tc_module_record(module, TC_SECTION_WEIGHTS, i);
    printf("  weight_%zu [shape=cylinder, label=\"weight %zu\\n", i, i);
    print_label_text(tc_module_string(module, weight->name));
    puts("\"];");
  }
}

static void print_edge(const tc_module* module, const tc_file_edge* edge) {
  const kernel_graph graph = {module, edge->target, edge->function};
  fputs("  ", stdout);
  print_node_name(&graph, edge->from_kind, edge->from_index);
  fputs(" -> ", stdout);
  print_node_name(&graph, edge->to_kind, edge->to_index);
  printf(" [label=\"%s\"];\n",
         tc_tensor_type_text(tc_module_tensor_type(module, edge->tensor)).text);
}

void dump_dot(const tc_module* module) {
  puts("digraph module {");
  print_weights(module);
  for (uint32_t target = 0;
       target < tc_module_record_count(module, TC_SECTION_TARGETS); target++) {
    print_cluster(&(kernel_graph){module, target, TC_FILE_PREPARE});
    for (uint32_t i = 0; i < tc_module_function_count(module); i++) {
      print_cluster(&(kernel_graph){module, target, i});
    }
  }
  for (size_t i = 0; i < tc_module_record_count(module, TC_SECTION_EDGES);
       i++) {
    print_edge(module, tc_module_record(module, TC_SECTION_EDGES, i));
  }
  puts("}");
}
