// RUN: tc-compile %s --target=cpu,rocm:gfx942 -o %t.tcm
// RUN: tc-dump %t.tcm | FileCheck %s
// RUN: tc-dump --dot - < %t.tcm | FileCheck %s --check-prefix=DOT
// RUN: not tc-dump %s 2>&1 | grep 'tc-dump: error: .*not a tc module'

!vector = tensor<4xf32>
func.func @"say \22a&b\22\0A"(%x: !vector) -> !vector {
  %w = arith.constant dense<[10.0, 20.0, 30.0, 40.0]> : !vector
  %empty = tensor.empty() : !vector
  %y = linalg.add ins(%x, %w : !vector, !vector) outs(%empty : !vector) -> !vector
  return %y : !vector
}

// CHECK: function say "a&b"\0A(4xf32) -> (4xf32)
// CHECK: target cpu{{.*}}: 1 kernel
// CHECK:   kernel
// CHECK:     location: {{.*}}tc-dump.mlir:10:
// CHECK: target rocm:gfx942: 1 kernel
// CHECK:     block: {{[1-9][0-9]*}} threads
// CHECK:     registers: {{[1-9]}}
// CHECK:     spills: 0 bytes
// CHECK:     shared memory: 0 bytes
// CHECK: weight 0{{.*}}: 4xf32, 16 bytes

// DOT: digraph module {
// DOT: label="say \"a&amp;b\"  on cpu
// DOT: launch_0 [shape=box
// DOT-DAG: argument_0_0_0 -> launch_0 [label="4xf32"];
// DOT-DAG: weight_0 -> launch_0 [label="4xf32"];
// DOT-DAG: launch_0 -> result_0_0_0 [label="4xf32"];
