// RUN: tc-opt %s --tc-import --tc-graph-O0 | FileCheck %s --check-prefix=GRAPH
// RUN: tc-opt %s --tc-import --tc-graph-O0 --tc-emit | FileCheck %s --check-prefix=LOOPS

// GRAPH: hero "loops"
// GRAPH: linalg.matmul
// GRAPH-NOT: tc.kernel

// LOOPS: tasks = 1 : i64, workspace_bytes =
// LOOPS-NOT: vector.
// LOOPS: scf.for
// LOOPS: func.call @expf
// LOOPS-NOT: vector.
func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "mps.matmul"(%x, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = "mps.sigmoid"(%0) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}
