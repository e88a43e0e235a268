#include "link/simulator_loops.h"

#include <llvm-c/Core.h>

typedef struct {
  LLVMBasicBlockRef block;
  ARRAY(int) predecessors;
  ARRAY(int) latches;  // the blocks that branch back to it
  bool visited, on_path;
  bool multiplies, waits;
  // The best loop so far around a block that multiplies.
  int header;
  int cost;
  bool in_main_loop;
} Node;

typedef struct {
  Node* nodes;  // by address
  int count;
} Graph;

static int compare_nodes(const void* x, const void* y) {
  uintptr_t first = (uintptr_t)((const Node*)x)->block;
  uintptr_t second = (uintptr_t)((const Node*)y)->block;
  return (first > second) - (first < second);
}

static Node* node_of(Graph graph, LLVMBasicBlockRef block) {
  return bsearch(&(Node){.block = block}, graph.nodes, graph.count,
                 sizeof(Node), compare_nodes);
}

static void find_edges(Graph graph, Node* node) {
  node->visited = node->on_path = true;
  int index = (int)(node - graph.nodes);
  LLVMValueRef terminator = LLVMGetBasicBlockTerminator(node->block);
  for (unsigned i = 0; i < LLVMGetNumSuccessors(terminator); i++) {
    Node* next = node_of(graph, LLVMGetSuccessor(terminator, i));
    PUSH(next->predecessors, index);
    if (next->on_path) PUSH(next->latches, index);
    if (!next->visited) find_edges(graph, next);
  }
  node->on_path = false;
}

static void add_with_ancestors(Graph graph, int index, bool* inside) {
  if (inside[index]) return;
  inside[index] = true;
  const Node* node = &graph.nodes[index];
  for (int i = 0; i < node->predecessors.count; i++) {
    add_with_ancestors(graph, node->predecessors.items[i], inside);
  }
}

static void find_body(Graph graph, int header, bool* inside) {
  memset(inside, 0, graph.count);
  inside[header] = true;
  const Node* node = &graph.nodes[header];
  for (int i = 0; i < node->latches.count; i++) {
    add_with_ancestors(graph, node->latches.items[i], inside);
  }
}

static void offer_loop(Graph graph, int header, const bool* inside) {
  int size = 0;
  bool waits = false;
  for (int i = 0; i < graph.count; i++) {
    size += inside[i];
    waits |= inside[i] && graph.nodes[i].waits;
  }
  int cost = waits ? size : graph.count + size;
  for (int i = 0; i < graph.count; i++) {
    Node* node = &graph.nodes[i];
    if (!inside[i] || !node->multiplies) continue;
    if (node->cost && node->cost <= cost) continue;
    node->header = header;
    node->cost = cost;
  }
}

// A loop over tiles multiplies too, where a turn of its main loop is peeled.
static bool surrounds_another(Graph graph, int header, const bool* inside) {
  for (int i = 0; i < graph.count; i++) {
    const Node* node = &graph.nodes[i];
    if (node->cost && node->header != header && inside[node->header])
      return true;
  }
  return false;
}

static void mark_blocks(Graph graph) {
  bool* inside = NEW(bool, graph.count);
  for (int i = 0; i < graph.count; i++) {
    if (!graph.nodes[i].latches.count) continue;
    find_body(graph, i, inside);
    offer_loop(graph, i, inside);
  }
  for (int i = 0; i < graph.count; i++) {
    if (!graph.nodes[i].cost) continue;
    find_body(graph, graph.nodes[i].header, inside);
    if (surrounds_another(graph, graph.nodes[i].header, inside)) continue;
    for (int j = 0; j < graph.count; j++)
      graph.nodes[j].in_main_loop |= inside[j];
  }
  free(inside);
}

void tc_mark_main_loops(LLVMValueRef function, const Site* sites, int count,
                        Text* marks) {
  Graph graph = {NEW(Node, LLVMCountBasicBlocks(function)), 0};
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block)) {
    graph.nodes[graph.count++].block = block;
  }
  qsort(graph.nodes, graph.count, sizeof(Node), compare_nodes);
  bool multiplies = false;
  for (int i = 0; i < count; i++) {
    Node* node = node_of(graph, sites[i].block);
    node->multiplies |= sites[i].kind == MATRIX_SITE;
    node->waits |= sites[i].kind == BARRIER_SITE;
    multiplies |= node->multiplies;
  }
  if (multiplies) {
    find_edges(graph, node_of(graph, LLVMGetEntryBasicBlock(function)));
    mark_blocks(graph);
  }
  for (int i = 0; i < count; i++) {
    append_bytes(marks, &node_of(graph, sites[i].block)->in_main_loop, 1);
  }
  for (int i = 0; i < graph.count; i++) {
    free(graph.nodes[i].predecessors.items);
    free(graph.nodes[i].latches.items);
  }
  free(graph.nodes);
}
